import type { PromptHooks } from "../../kernel/session/feature.js";
import { Git } from "../../platform/git/git.js";

const MOST_LINES = 30;
/** In a huge repository, the first request does not wait for the status. */
const TIMEOUT_MS = 3000;

/** Tells the coordinator the branch and the uncommitted changes, which it would otherwise spend a turn on. */
export function gitStatus(env: NodeJS.ProcessEnv): PromptHooks {
  return {
    async firstMessage({ parentId, cwd }) {
      if (parentId !== null) return [];
      const args = [
        "-c",
        "color.status=false",
        "-c",
        "core.quotePath=false",
        "status",
        "--short",
        "--branch",
      ];
      const status = await new Git(cwd, env)
        .text(args, { signal: AbortSignal.timeout(TIMEOUT_MS) })
        .catch(() => undefined);
      if (status === undefined) return [];
      const [branch = "", ...files] = status.split("\n");
      const more = files.length > MOST_LINES ? [`… and ${files.length - MOST_LINES} more`] : [];
      const changes =
        files.length > 0
          ? ["Uncommitted changes:", ...files.slice(0, MOST_LINES), ...more]
          : ["No uncommitted changes."];
      return [[`Git branch when the session began: ${branch.replace(/^## /, "")}`, ...changes].join("\n")];
    },
  };
}
