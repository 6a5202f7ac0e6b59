import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";

const SAMPLE_MS = 100;

/** Resident memory of a process and all below it, in MB. A process that has just ended has none. */
function residentMb(pid, parentCommand) {
  try {
    // Until a new child starts its own program, the memory that it shows is its parent's.
    const command = readFileSync(`/proc/${pid}/cmdline`, "utf8");
    if (command === parentCommand) return 0;
    const own = Number(/^VmRSS:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1] ?? 0) / 1024;
    const children = readdirSync(`/proc/${pid}/task`).flatMap(
      (thread) => readFileSync(`/proc/${pid}/task/${thread}/children`, "utf8").match(/\d+/g) ?? [],
    );
    return children.reduce((sum, child) => sum + residentMb(child, command), own);
  } catch {
    return 0;
  }
}

/** Runs a command to its end, under a cap on time. Memory is measured on Linux only. */
export async function measure({ command, args, cwd, env }, capMs) {
  const isPosix = process.platform !== "win32";
  const start = performance.now();
  const child = spawn(command, args, { cwd, env, stdio: ["ignore", "pipe", "pipe"], detached: isPosix });
  let output = "";
  for (const stream of [child.stdout, child.stderr])
    stream.on("data", (data) => (output = (output + data).slice(-600)));

  const kill = () => {
    const isOurs = child.pid && child.exitCode === null && child.signalCode === null;
    if (isOurs) process.kill(isPosix ? -child.pid : child.pid, "SIGKILL");
  };
  let peakMb = 0;
  const sampler = setInterval(() => (peakMb = Math.max(peakMb, residentMb(child.pid))), SAMPLE_MS);
  const cap = setTimeout(kill, capMs);
  process.once("SIGINT", kill);
  try {
    const [code] = await once(child, "exit");
    const wallMs = performance.now() - start;
    if (wallMs >= capMs) throw new Error(`it passed the cap of ${capMs / 1000} s (--cap-s)`);
    if (code === null) throw new Error("it was killed");
    if (code !== 0) throw new Error(`it exited with ${code}: ${output.trim()}`);
    return { wallMs, peakMb: peakMb || NaN };
  } finally {
    clearInterval(sampler);
    clearTimeout(cap);
    // With its child gone, a Ctrl-C that came meanwhile goes on to end this process.
    if (!process.listeners("SIGINT").includes(kill)) process.kill(process.pid, "SIGINT");
    process.off("SIGINT", kill);
  }
}
