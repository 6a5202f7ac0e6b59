import { mkdtemp, readFile, realpath, rm } from "node:fs/promises";
import type { Environment } from "../environment.js";
import { messageOf } from "../errors.js";
import { runCommand } from "../process/run-command.js";
import { oneLine, quoteWord } from "../text.js";
import { openBubblewrap } from "./bubblewrap.js";
import type { Confinement, ConfinementOptions } from "./confinement.js";
import { openSeatbelt } from "./seatbelt.js";

const TRIAL_MS = 30_000;
const APPARMOR_SETTING = "kernel.apparmor_restrict_unprivileged_userns";

/** How to make the sandbox work on Linux. `sysctl` is the folder of the kernel's settings. */
export async function linuxAdvice(sysctl = "/proc/sys"): Promise<string> {
  const install = "Install the bubblewrap, socat and util-linux packages";
  const value = await readFile(`${sysctl}/${APPARMOR_SETTING.replace(".", "/")}`, "utf8").catch(() => "");
  if (value.trim() !== "1") return `${install}, and allow unprivileged user namespaces.`;
  const fix = `echo ${APPARMOR_SETTING}=0 | sudo tee /etc/sysctl.d/60-userns.conf && sudo sysctl --system`;
  return `${install}. AppArmor also forbids user namespaces here, as on Ubuntu 24.04. To allow them for all programs, run: ${fix}`;
}

export function openConfinement(options: ConfinementOptions): Promise<Confinement> {
  return process.platform === "linux" ? openBubblewrap(options) : openSeatbelt(options);
}

/**
 * The folder is in /tmp whatever TMPDIR says, because commands do not see the real /tmp and a socket's path must be
 * short.
 */
export async function makeSandboxFolder(): Promise<string> {
  return realpath(await mkdtemp("/tmp/skein-"));
}

/** What cannot be removed is left for the system, which clears /tmp. */
export async function removeSandboxFolder(folder: string, env: Environment): Promise<void> {
  const remove = (): Promise<void> => rm(folder, { recursive: true, force: true });
  // Go makes the folders in its cache read-only.
  const unlock = { command: `chmod -R u+rwX ${quoteWord(folder)}`, cwd: "/", env };
  await remove()
    .catch(() => runCommand(unlock).then(remove))
    .catch(() => undefined);
}

/** Runs a command in the sandbox. Undefined if that works; otherwise why not, and what to do. */
export async function sandboxProblem(env: Environment): Promise<string | undefined> {
  if (process.platform !== "linux" && process.platform !== "darwin")
    return "This system has neither bubblewrap nor Seatbelt.";
  let folder: string | undefined;
  let confinement: Confinement | undefined;
  try {
    folder = await makeSandboxFolder();
    confinement = await openConfinement({
      env: { PATH: env.PATH },
      home: folder,
      folder,
      onProxyConnection: (socket) => socket.destroy(),
      onForwardedConnection: (socket) => socket.destroy(),
      onServer: () => undefined,
    });
    const files = { allowWrite: [], denyWrite: [], denyRead: [], allowRead: [], hidden: [], redacted: [] };
    const command = await confinement.wrap({ script: "true", cwd: "/", files, forwarded: [] });
    const { exitCode, output } = await runCommand({ command, cwd: "/", env, timeoutMs: TRIAL_MS });
    if (exitCode !== 0) throw new Error(output || "A trial command did not succeed.");
    return undefined;
  } catch (error) {
    const advice = process.platform === "linux" ? ` ${await linuxAdvice()}` : "";
    return `${oneLine(messageOf(error)).replace(/\.$/, "")}.${advice}`;
  } finally {
    await confinement?.close();
    if (folder) await removeSandboxFolder(folder, env);
  }
}
