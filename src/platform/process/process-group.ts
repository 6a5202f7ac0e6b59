import { execFile, spawn, type ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import { stat } from "node:fs/promises";
import type { Socket } from "node:net";
import { constants } from "node:os";
import { withoutKeys, type Environment } from "../environment.js";
import { messageOf } from "../errors.js";
import { sleep, within } from "../async.js";

const GRACE_MS = 2000;
const DRAIN_MS = 2000;
const POLL_MS = 20;
const isWindows = process.platform === "win32";

export interface Launch {
  file: string;
  args: string[];
  cwd: string;
  env: Environment;
  /** The provider of the models. Its credentials are removed from `env`, as Anthropic's keys always are. */
  provider?: string;
  /** Variables that the user has set for this program. They are passed on even if they hold keys. */
  granted?: Environment;
}

/** A child process, and whatever it starts. */
export interface ProcessGroup extends Pick<ChildProcessWithoutNullStreams, "stdin" | "stdout" | "stderr"> {
  pid: number;
  /** Resolves to the first process's exit code once its output is read. Death by signal gives 128 plus its number. */
  exited: Promise<number>;
  hasExited(): boolean;
  /** Whether anything in the group still runs. */
  isAlive(): boolean;
  /** Sends SIGTERM, then SIGKILL. Resolves when the whole group has ended. */
  end(): Promise<void>;
}

/** The one place where Skein starts a command. */
export async function startGroup({ file, args, cwd, env, provider, granted }: Launch): Promise<ProcessGroup> {
  let child: ChildProcessWithoutNullStreams;
  try {
    child = spawn(file, args, {
      cwd,
      // Desktop VS Code sets this flag for its extensions, and it would make any Electron app run as Node.
      env: { ...withoutKeys(env, provider), ELECTRON_RUN_AS_NODE: undefined, ...granted },
      detached: !isWindows,
      windowsHide: true,
    });
    await once(child, "spawn");
  } catch (error) {
    const folder = await stat(cwd).catch(() => undefined);
    const cause = folder?.isDirectory() ? messageOf(error) : `the folder ${cwd} does not exist`;
    throw new Error(`Could not start ${file}: ${cause}.`, { cause: error });
  }
  const { pid = 0, stdin, stdout, stderr } = child;
  // A process may exit without reading its input.
  stdin.on("error", () => undefined);
  const exited = drained(child);

  // Once a group has been seen empty its id is free for reuse, and is never signalled again.
  let gone = false;
  const hasExited = (): boolean => child.exitCode !== null || child.signalCode !== null;
  const isAlive = (): boolean => {
    gone ||= hasExited() && (isWindows || !signalGroup(pid, 0));
    return !gone;
  };
  let ending: Promise<void> | undefined;
  const end = (): Promise<void> => (ending ??= endGroup(pid, isAlive).then(() => void (gone = true)));
  return { pid, stdin, stdout, stderr, exited, hasExited, isAlive, end };
}

async function drained(child: ChildProcessWithoutNullStreams): Promise<number> {
  const closed = once(child, "close");
  const [code, signal] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
  // A process that the child left running may hold the pipes open forever.
  await within(closed, DRAIN_MS);
  // Discard later output but keep the pipes open, or a leftover server would crash on its next log line.
  for (const pipe of [child.stdout, child.stderr] as Socket[])
    pipe.unpipe().removeAllListeners("data").resume().unref();
  return code ?? 128 + constants.signals[signal];
}

/** The caller must know that `pid` leads a group which Skein started. */
export async function endGroup(
  pid: number,
  isAlive = (): boolean => isWindows || signalGroup(pid, 0),
): Promise<void> {
  if (!isAlive()) return;
  if (isWindows) {
    const args = ["/pid", String(pid), "/T", "/F"];
    return new Promise((resolve) => execFile("taskkill", args, { windowsHide: true }, () => resolve()));
  }
  for (const signal of ["SIGTERM", "SIGKILL"] as const) {
    signalGroup(pid, signal);
    // An unreaped zombie stays in the group, so the wait needs a time limit even after SIGKILL.
    for (let waited = 0; waited < GRACE_MS; waited += POLL_MS) {
      await sleep(POLL_MS);
      if (!isAlive()) return;
    }
  }
}

function signalGroup(pid: number, signal: NodeJS.Signals | 0): boolean {
  // To kill(2), 0 is our own group and -1 is every process of the user's.
  if (!Number.isInteger(pid) || pid <= 1) return false;
  try {
    return process.kill(-pid, signal);
  } catch {
    return false;
  }
}
