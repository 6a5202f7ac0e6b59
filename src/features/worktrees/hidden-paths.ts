import { compileRules, governs } from "../../kernel/permissions/rules.js";
import type { RuleText } from "../../kernel/setup/setup.js";
import { homesOf } from "../config/index.js";
import { gateDisk } from "../permissions/index.js";

/** Gives a test of whether a deny or ask rule restricts reading an absolute path. `cwd` is the project's folder. */
export async function hiddenBy(
  rules: RuleText[],
  cwd: string,
  env: Record<string, string | undefined>,
): Promise<(path: string) => boolean> {
  const restricting = rules.filter(({ effect }) => effect !== "allow");
  const compiled = await compileRules(restricting, { cwd, home: homesOf(env).userHome }, gateDisk);
  const patterns = compiled.flatMap((rule) => (governs(rule, "read") && rule.path) || []);
  return (path) => patterns.some((pattern) => pattern.matches(path));
}
