import { readFile } from "node:fs/promises";
import type { Environment } from "../environment.js";
import { deferred, within } from "../async.js";
import { startGroup, type ProcessGroup } from "../process/process-group.js";
import { findBash, findProgram } from "../process/shells.js";

const START_MS = 30_000;
const CLOSE_MS = 2000;
const LISTENING = "0A";

/** Programs are run by their full paths, since an agent's PATH may lead into its worktree. */
type Programs = Record<"bash" | "bwrap" | "nsenter" | "socat", string>;

/**
 * The Linux namespaces that one agent's commands share: one localhost, and one list of processes. Their first
 * process only waits for its input to close. When it does, even because Skein was killed, the kernel ends all
 * the others. Nothing here restricts files: each command runs in a further bubblewrap of its own for that, which
 * also keeps it from looking into the processes started here.
 */
export class Namespaces {
  private constructor(
    readonly programs: Programs,
    private readonly env: Environment,
    private readonly first: ProcessGroup,
    private readonly pid: number,
  ) {}

  static async open({ PATH }: Environment): Promise<Namespaces> {
    const env = { PATH };
    const find = async (name: string): Promise<string> => {
      const path = await findProgram(env, name);
      if (path === undefined) throw new Error(`${name} is not installed.`);
      return path;
    };
    const [bash, bwrap, nsenter, socat] = await Promise.all([
      findBash(env),
      find("bwrap"),
      find("nsenter"),
      find("socat"),
    ]);
    const args = [
      ...["--norc", "-c", 'exec "$@" 3>&1', "bash", bwrap, "--info-fd", "3"],
      // Mounting in these namespaces requires uid 0. Outside them, that uid is still the ordinary user.
      ...["--unshare-user", "--uid", "0", "--gid", "0", "--unshare-net", "--unshare-ipc", "--unshare-pid"],
      ...["--as-pid-1", "--dev-bind", "/", "/", "--proc", "/proc"],
      ...[bash, "--norc", "-c", "echo ready; read", "skein-sandbox"],
    ];
    const first = await startGroup({ file: bash, args, cwd: "/", env });
    const output = await waitForOutput(first, /^ready$/m);
    const pid = Number(/"child-pid": *(\d+)/.exec(output)?.[1]);
    return new Namespaces({ bash, bwrap, nsenter, socat }, env, first, pid);
  }

  /** The command prefix that runs a program inside the namespaces. */
  get entry(): string[] {
    const namespaces = ["--user", "--mount", "--net", "--ipc", "--pid"];
    return [this.programs.nsenter, "--target", String(this.pid), ...namespaces, "--preserve-credentials"];
  }

  /** Starts one of Skein's own helpers inside, where it sees all of the user's files. */
  start(program: "bash" | "socat", args: string[]): Promise<ProcessGroup> {
    const [file = "", ...entry] = this.entry;
    return startGroup({ file, args: [...entry, this.programs[program], ...args], cwd: "/", env: this.env });
  }

  /** The TCP ports that something listens on inside, each with the loopback address that reaches it. */
  async listeners(): Promise<Map<number, string>> {
    const listed = async (table: string, address: string): Promise<[number, string][]> => {
      const text = await readFile(`/proc/${this.pid}/net/${table}`, "utf8").catch(() => "");
      return text.split("\n").flatMap((line): [number, string][] => {
        const [, local = "", , state] = line.trim().split(/\s+/);
        return state === LISTENING ? [[parseInt(local.slice(-4), 16), address]] : [];
      });
    };
    return new Map((await Promise.all([listed("tcp6", "[::1]"), listed("tcp", "127.0.0.1")])).flat());
  }

  isAlive(): boolean {
    return !this.first.hasExited();
  }

  async close(): Promise<void> {
    this.first.stdin.end();
    await within(this.first.exited, CLOSE_MS);
    await this.first.end();
  }
}

/** Resolves to a helper's output once that matches. If it never does, the helper is ended, and this throws. */
export async function waitForOutput(helper: ProcessGroup, pattern: RegExp): Promise<string> {
  const streams = [helper.stdout, helper.stderr];
  const matched = deferred();
  let output = "";
  const collect = (chunk: Buffer): void => {
    output += String(chunk);
    if (pattern.test(output)) matched.resolve();
  };
  for (const stream of streams) stream.on("data", collect);
  await within(Promise.race([matched.promise, helper.exited]), START_MS);
  for (const stream of streams) stream.off("data", collect).resume();
  if (pattern.test(output)) return output;
  helper.stdin.end();
  await helper.end();
  throw new Error(output.replace(/\{[^}]*\}/, "").trim() || "A part of the sandbox did not start.");
}
