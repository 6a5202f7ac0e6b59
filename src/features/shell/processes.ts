import { randomUUID } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import type { Environment } from "../../platform/environment.js";
import type { HeldShell, Processes, ShellRequest } from "./processes-port.js";
import type { Secrets } from "../../platform/secrets.js";
import type { Settings } from "../../kernel/setup/settings.js";
import { startTimeOf } from "../../platform/process/identity.js";
import { Capture, readCapture } from "./capture.js";
import { endGroup } from "../../platform/process/process-group.js";
import { holdCommand } from "../../platform/process/run-command.js";
import { startWarden, type Warden } from "../../platform/process/watchdog.js";

/** Nobody is there to answer an editor or a prompt. And the extension host's own flag would turn Electron apps into Node. */
const UNATTENDED = { GIT_EDITOR: "true", GIT_TERMINAL_PROMPT: "0", ELECTRON_RUN_AS_NODE: undefined };

export function openProcesses(
  outputDir: string,
  env: Environment,
  settings: () => Settings,
  secrets: Secrets,
): Processes {
  const outputFile = (name: string): string => join(outputDir, `${name}.log`);
  let started: Promise<Warden | undefined> | undefined;

  async function hold(request: ShellRequest): Promise<HeldShell> {
    // Commands can do without it, as on Windows they must: the journal still lets a resume end them.
    if (process.platform !== "win32") started ??= startWarden(env).catch(() => undefined);
    const [warden] = await Promise.all([started, mkdir(outputDir, { recursive: true, mode: 0o700 })]);
    const held = await holdCommand({
      ...request,
      env: { ...env, ...UNATTENDED, ...request.env },
      provider: settings().provider,
      merged: true,
    });
    const { group } = held;
    warden?.watch(group.pid);
    let capture: Capture | undefined;
    return {
      pid: group.pid,
      startTime: (await startTimeOf(group.pid).catch(() => undefined)) ?? "",
      async go(file) {
        capture = new Capture(
          [group.stdout, group.stderr],
          file ?? outputFile(randomUUID()),
          settings(),
          secrets,
        );
        if (file) capture.save();
        const end = await held.go();
        await capture.finish();
        return end;
      },
      output: () => capture?.text ?? "",
      isAlive: () => group.isAlive(),
      async end() {
        await group.end();
        warden?.forget(group.pid);
      },
    };
  }

  return {
    hold,
    outputFile,
    savedOutput: (file) => readCapture(file, settings()),
    async endSurvivor({ pid, startTime }) {
      if ((await startTimeOf(pid).catch(() => undefined)) === startTime) await endGroup(pid);
    },
    close: async () => (await started)?.close(),
  };
}
