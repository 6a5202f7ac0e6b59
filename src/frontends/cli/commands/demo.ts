import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { demoOptions, loadDemo, startSession } from "../../../app/index.js";
import type { ExitCode } from "../exit.js";
import { projectOptions } from "../flags.js";
import type { Call } from "../program.js";
import { drive } from "../session/run-session.js";

/** The sample project goes in a new folder, which stays so that the user can look at the result. */
export async function demo(call: Call): Promise<ExitCode> {
  const { startDemo } = await loadDemo();
  const sample = await startDemo({ dir: await mkdtemp(join(call.flags.cwd ?? tmpdir(), "skein-demo-")) });
  const { cwd, label, task } = sample;
  const options = demoOptions(sample, projectOptions(call.flags));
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
