import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { promisify } from "node:util";
import * as z from "zod";
import { codeOf } from "../errors.js";

/** A pid can be reused, but a pid with its start time identifies one process. */
export const processIdentity = z.object({ pid: z.number().int().positive(), startTime: z.string() });
export type ProcessIdentity = z.infer<typeof processIdentity>;

const run = promisify(execFile);

/** A process's start time as an opaque string, or undefined if it is gone or a zombie. Rejects if that is unknown. */
export async function startTimeOf(pid: number): Promise<string | undefined> {
  if (!Number.isSafeInteger(pid) || pid <= 0 || !exists(pid)) return undefined;
  try {
    if (process.platform === "linux") return await onLinux(pid);
    return await (process.platform === "win32" ? onWindows(pid) : fromPs(pid));
  } catch (error) {
    if (exists(pid)) throw error;
    return undefined;
  }
}

let own: ProcessIdentity | undefined;

export async function thisProcess(): Promise<ProcessIdentity> {
  return (own ??= { pid: process.pid, startTime: (await startTimeOf(process.pid)) ?? "" });
}

/** False only for a process that is proven dead. */
export function isAlive({ pid, startTime }: ProcessIdentity): Promise<boolean> {
  return startTimeOf(pid).then(
    (found) => found === startTime,
    () => true,
  );
}

function exists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
}

async function onLinux(pid: number): Promise<string | undefined> {
  const [stat, boot] = await Promise.all([
    readFile(`/proc/${pid}/stat`, "utf8"),
    readFile("/proc/sys/kernel/random/boot_id", "utf8").catch(() => ""),
  ]);
  // The command's name comes before these fields, and may hold spaces and brackets.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return fields[0] === "Z" || fields[0] === "X" ? undefined : `${boot.trim()}:${fields[19]}`;
}

async function fromPs(pid: number): Promise<string | undefined> {
  // The stamp must not change with the user's language or time zone.
  const env = { LC_ALL: "C", TZ: "UTC" };
  const { stdout } = await run("/bin/ps", ["-o", "state=", "-o", "lstart=", "-p", String(pid)], { env });
  const [state, ...time] = stdout.trim().split(/\s+/);
  return state?.startsWith("Z") ? undefined : time.join(" ");
}

async function onWindows(pid: number): Promise<string> {
  const script = `(Get-Process -Id ${pid} -ErrorAction Stop).StartTime.ToFileTimeUtc()`;
  const args = ["-NoProfile", "-NonInteractive", "-Command", script];
  return (await run("powershell.exe", args, { windowsHide: true })).stdout.trim();
}
