import { stat } from "node:fs/promises";
import { join, relative } from "node:path";
import type { Standing } from "../../core/permissions/decide.js";
import { governs } from "../../core/permissions/rulebook.js";
import { PROTECTED_NAMES } from "../../core/permissions/territory.js";
import type { FilePolicy } from "./confinement.js";
import { gitPolicy } from "./git-policy.js";
import { filesMatching } from "./restricted.js";

/** What a worktree agent's command may write, and what it may not read. */
export async function policyFor(standing: Standing, top: string, temp: string): Promise<FilePolicy> {
  const { territory, rules, readOnly } = standing;
  const restricted = (kind: "read" | "write"): Promise<string[]> => {
    const patterns = rules.flatMap(
      (rule) => (rule.effect !== "allow" && governs(rule, kind) && rule.path) || [],
    );
    return filesMatching(patterns, territory, top);
  };
  // The tokens in `sockets` let their holder send messages to any of the user's sessions.
  const denyRead = await existing([join(territory.skeinHome, "sockets"), ...(await restricted("read"))]);
  if (readOnly) return { allowWrite: [temp], denyWrite: [], denyRead };

  const git = await gitPolicy(top);
  const project = join(top, relative(territory.checkout, territory.project));
  const configuration = [top, project].flatMap((folder) => PROTECTED_NAMES.map((name) => join(folder, name)));
  // To deny a path that does not exist, bubblewrap would put a placeholder there. Landing guards those.
  const denyWrite = await existing([...git.denyWrite, ...configuration, ...(await restricted("write"))]);
  return { allowWrite: [top, temp, ...git.allowWrite], denyWrite, denyRead };
}

async function existing(paths: string[]): Promise<string[]> {
  const checked = [...new Set(paths)].map((path) =>
    stat(path).then(
      () => [path],
      () => [],
    ),
  );
  return (await Promise.all(checked)).flat();
}
