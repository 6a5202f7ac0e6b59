import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { loadDemo, startSession } from "../../engine/index.js";
import type { ExitCode } from "../exit.js";
import { projectOptions } from "../flags.js";
import type { Call } from "../program.js";
import { drive } from "../session/drive.js";

/** The sample project goes in a new folder, which stays so that the user can look at the result. */
export async function demo(call: Call): Promise<ExitCode> {
  const { startDemo } = await loadDemo();
  const sample = await startDemo({ dir: await mkdtemp(join(call.flags.cwd ?? tmpdir(), "skein-demo-")) });
  const { cwd, apiKey, label, task } = sample;
  const given = projectOptions(call.flags);
  const options = {
    ...given,
    cwd,
    apiKey,
    label,
    // Whatever the user has set up for a live model, the demo goes straight to its own server.
    env: { ...given.env, ANTHROPIC_AUTH_TOKEN: undefined, NO_PROXY: "*", no_proxy: "*" },
    settings: { ...given.settings, provider: "anthropic" as const, baseUrl: sample.url },
    allow: [...sample.allow, ...(given.allow ?? [])],
  };
  try {
    if (!call.flags.json) call.err.say(`Task: ${task}`, "bold");
    const code = await drive(call, {
      options,
      open: startSession,
      command: { type: "message", text: task },
      resumable: false,
    });
    if (!call.flags.json) call.err.say(`${label}\nTo see what changed: git -C "${cwd}" diff`);
    return code;
  } finally {
    await sample.close();
  }
}
