import type { Environment } from "../../platform/environment.js";
import type { Journal } from "../../kernel/journal/journal.js";
import type { Settings } from "../../kernel/setup/settings.js";
import type { McpServer } from "../../kernel/setup/setup.js";
import { startGroup, type ProcessGroup } from "../../platform/process/process-group.js";
import { findBash } from "../../platform/process/shells.js";
import { journalProcess } from "../processes/index.js";

export interface Launcher {
  journal: Journal;
  env: Environment;
  provider: Settings["provider"];
}

/** Starts a server's process, and journals it, so that a resume ends it if this process crashes. */
export async function launchServer(
  { command, args, cwd, env: granted }: Extract<McpServer, { type: "stdio" }>,
  agentId: string,
  { journal, env, provider }: Launcher,
): Promise<ProcessGroup> {
  const common = { cwd, env, provider, granted };
  // On Windows `npx` and its kind are scripts, which only a shell starts.
  const group = await startGroup(
    process.platform === "win32"
      ? {
          ...common,
          file: await findBash(env),
          args: ["-c", 'exec "$0" "$@"', command, ...args],
          env: { ...env, MSYS2_ARG_CONV_EXCL: "*" },
        }
      : { ...common, file: command, args },
  );
  return journalProcess(journal, agentId, group);
}
