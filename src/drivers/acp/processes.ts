import { readdir, readFile } from "node:fs/promises";
import { journalProcess } from "../../features/processes/index.js";
import type { SessionCore } from "../../kernel/session/feature.js";
import type { Environment } from "../../platform/environment.js";
import { startGroup, type ProcessGroup } from "../../platform/process/process-group.js";
import { runCommand } from "../../platform/process/run-command.js";
import { openShell } from "../../platform/process/shells.js";
import { startWatchdog, type Watchdog } from "../../platform/process/watchdog.js";

/** Every process that an external agent starts inherits this variable, which says whose it is. */
const OWNER = "SKEIN_EXTERNAL_AGENT";
/** Disables editors and prompts, which nobody can answer, and unsets the flag that makes Electron apps run as Node. */
const UNATTENDED = { GIT_EDITOR: "true", GIT_TERMINAL_PROMPT: "0", ELECTRON_RUN_AS_NODE: undefined };
/** A process may start another while the list is being read, so the search is repeated. */
const MOST_SEARCHES = 5;

interface ProcessRequest {
  agentId: string;
  command: string;
  cwd: string;
  env: Environment;
  /** The agent's own program keeps its input, and its errors apart from its output. A terminal's command does not. */
  isProgram: boolean;
}

/** Starts external agents' programs and terminals, and ends them with all that they started. */
export class AgentProcesses {
  private watchdog?: Promise<Watchdog | undefined>;

  constructor(private readonly context: Pick<SessionCore, "journal" | "env" | "settings" | "sessionId">) {}

  /** The command runs only once its process is in the journal. */
  async start({ agentId, command, cwd, env: added, isProgram }: ProcessRequest): Promise<ProcessGroup> {
    const { journal, env, settings } = this.context;
    if (command.includes("\0")) throw new Error("A command cannot hold a NUL character.");
    if (process.platform !== "win32") this.watchdog ??= startWatchdog(env).catch(() => undefined);
    const watchdog = await this.watchdog;
    const shell = await openShell("bash", env, {
      input: isProgram,
      merged: !isProgram,
      endsLeftovers: process.platform === "win32",
    });
    const started = await startGroup({
      ...shell,
      cwd,
      env: { ...env, ...UNATTENDED, ...added, [OWNER]: this.ownerOf(agentId) },
      provider: settings().provider,
    });
    const group = journalProcess(journal, agentId, started);
    watchdog?.watch(group.pid);
    const end = (): Promise<void> => group.end().finally(() => watchdog?.forget(group.pid));
    try {
      await group.recorded;
      await journal.flush();
    } catch (error) {
      await end();
      throw error;
    }
    group.stdin.write(shell.encode(command));
    return { ...group, end };
  }

  /** Agents put their commands in process groups of their own, which the end of the agent's group does not reach. */
  async endDescendants(agentId: string): Promise<void> {
    const mark = `${OWNER}=${this.ownerOf(agentId)}`;
    for (let search = 0; search < MOST_SEARCHES; search++) {
      const pids = await processesWith(mark, this.context.env);
      if (pids.length === 0) return;
      for (const pid of pids) {
        try {
          process.kill(pid, "SIGKILL");
        } catch {
          // It has ended by itself.
        }
      }
    }
  }

  async close(): Promise<void> {
    await (await this.watchdog)?.close();
  }

  private ownerOf(agentId: string): string {
    return `${this.context.sessionId}/${agentId}`;
  }
}

/** The processes whose environment has this entry. On Windows, ending a process already ends its tree. */
async function processesWith(entry: string, env: Environment): Promise<number[]> {
  const others = (pids: number[]): number[] => pids.filter((pid) => pid > 1 && pid !== process.pid);
  if (process.platform === "darwin") {
    const command = `/bin/ps -xEww -o pid=,command= | awk '{ for (i = 2; i <= NF; i++) if ($i == ENVIRON["NAME"] "=" ENVIRON["VALUE"]) print $1 }'`;
    const [NAME, VALUE] = entry.split("=");
    const { stdout } = await runCommand({ command, cwd: "/", env: { PATH: env.PATH, NAME, VALUE } });
    return others(stdout.split("\n").map(Number));
  }
  if (process.platform !== "linux") return [];
  const found: number[] = [];
  for (const pid of others((await readdir("/proc")).map(Number))) {
    const variables = await readFile(`/proc/${pid}/environ`, "latin1").catch(() => "");
    if (variables.split("\0").includes(entry)) found.push(pid);
  }
  return found;
}
