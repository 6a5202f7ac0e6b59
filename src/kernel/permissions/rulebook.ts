import type { SessionConfig } from "../../protocol/events.js";
import type { RuleText } from "../setup/setup.js";
import type { Disk } from "./disk.js";
import { compilePath, namesOneFolder, type Anchors, type PathPattern } from "./path-pattern.js";
import {
  parseRule,
  READING_TOOLS,
  ruleProblem,
  toolNamedBy,
  whyIgnored,
  WRITING_TOOLS,
  type Rule,
} from "./rules.js";

export type Effect = RuleText["effect"];

/** A rule that is ready to match. */
export interface ActiveRule extends Rule, RuleText {
  path?: PathPattern;
}

export const EFFECTS = ["deny", "ask", "allow"] as const;

/** The rules that flags and answers have given a session. */
export function sessionRules(terms: Pick<SessionConfig, Effect | "cwd">): RuleText[] {
  return EFFECTS.flatMap((effect) =>
    terms[effect].map((text) => ({ effect, text, source: "this session", base: terms.cwd })),
  );
}

export async function compileRules(
  texts: RuleText[],
  anchors: Omit<Anchors, "base">,
  disk: Pick<Disk, "realPath">,
): Promise<ActiveRule[]> {
  const compile = async (written: RuleText): Promise<ActiveRule[]> => {
    const restricts = written.effect !== "allow";
    // Nobody knows what a malformed rule meant: it grants nothing, and restricts its whole tool.
    if (ruleProblem(written.text)) return restricts ? [{ ...written, tool: toolNamedBy(written.text) }] : [];
    if (whyIgnored(written.effect, written.text)) return [];
    const rule = { ...written, ...parseRule(written.text) };
    const { pattern, base, folder } = rule;
    if (pattern === undefined || ![...READING_TOOLS, ...WRITING_TOOLS].includes(rule.tool)) return [rule];
    const own = { ...anchors, base };
    // A file above the session's folder was written for sessions in its own. Its restrictions hold from both.
    const starts =
      folder === undefined ? [own] : [{ ...anchors, cwd: folder, base: folder }, ...(restricts ? [own] : [])];
    // Only the fixed form follows a link, and the folder at the top may be one.
    const forms = restricts && namesOneFolder(pattern) ? [`./${pattern}`, pattern] : [pattern];
    const paths = starts.flatMap((start) => forms.map((form) => compilePath(form, start, restricts, disk)));
    return (await Promise.all(paths)).map((path) => ({ ...rule, path }));
  };
  return (await Promise.all(texts.map(compile))).flat();
}

/** `Read` speaks for all reading and `Edit` for all writing. So does any restriction on a path. */
export function governs(rule: ActiveRule, kind: "read" | "write", tool?: string): boolean {
  const family = kind === "read" ? READING_TOOLS : WRITING_TOOLS;
  if (!family.includes(rule.tool)) return false;
  return (
    rule.tool === family[0] || rule.tool === tool || (rule.effect !== "allow" && rule.path !== undefined)
  );
}

/** Whether a rule bears on a read or a write of a path. A file that may not be read may not be replaced either. */
export function bearsOn(rule: ActiveRule, kind: "read" | "write", tool?: string): boolean {
  return (
    governs(rule, kind, tool) || (rule.effect === "deny" && rule.path !== undefined && governs(rule, "read"))
  );
}

export function nameOf({ effect, text, source }: RuleText): string {
  return `${effect} rule ${text} (from ${source})`;
}
