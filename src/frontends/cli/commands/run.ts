import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { demoOptions, loadDemo, resumeSession, sessionFolder, startSession } from "../../../app/index.js";
import { readSetup } from "../../../features/config/index.js";
import type { ProjectOptions } from "../../../kernel/setup/setup.js";
import { UsageError } from "../../../platform/errors.js";
import type { ExitCode } from "../common/exit.js";
import { projectOptions, type CommandContext } from "../common/flags.js";
import { runSession } from "../session/run-session.js";

export async function run(call: CommandContext): Promise<ExitCode> {
  const options = projectOptions(call.flags);
  const text = await textOf(call, call.args[0] ?? "", options);
  if (!text)
    throw new UsageError('The task is empty. Say what to do, as in: skein run "Fix the failing tests"');
  return runSession(call, {
    options,
    open: startSession,
    command: { type: "message", text },
    resumable: true,
  });
}

export async function resume(call: CommandContext<{ retry?: string }>): Promise<ExitCode> {
  const [id = "", message] = call.args;
  const given = projectOptions(call.flags);
  const options = { ...given, cwd: (await sessionFolder(id, [given.cwd], given)) ?? given.cwd };
  const text = message && (await textOf(call, message, options));
  if (text && call.flags.retry) throw new UsageError("Give a message or --retry, not both.");
  if (text === "")
    throw new UsageError("The message is empty. Leave it out to go on from where the session stopped.");
  return runSession(call, {
    options,
    open: (all) => resumeSession(id, all),
    command: text ? { type: "message", text } : { type: "resume", agentId: call.flags.retry },
    resumable: true,
  });
}

/** The sample project goes in a new folder, which stays so that the user can look at the result. */
export async function demo(call: CommandContext): Promise<ExitCode> {
  const { startDemo } = await loadDemo();
  const sample = await startDemo({ dir: await mkdtemp(join(call.flags.cwd ?? tmpdir(), "skein-demo-")) });
  const { cwd, label, task } = sample;
  const options = demoOptions(sample, projectOptions(call.flags));
  try {
    if (!call.flags.json) call.err.say(`Task: ${task}`, "bold");
    const command = { type: "message", text: task } as const;
    const code = await runSession(call, { options, open: startSession, command, resumable: false });
    if (!call.flags.json) call.err.say(`${label}\nTo see what changed: git -C "${cwd}" diff`);
    return code;
  } finally {
    await sample.close();
  }
}

/** The argument itself, or for `-` all of standard input. */
export async function textOf(
  { input, err }: CommandContext,
  argument: string,
  options: ProjectOptions,
): Promise<string> {
  if (argument !== "-") return argument.trim();
  if (input.isTTY) err.say("Type the text, and end it with Ctrl-D.", "dim");
  const { maxMessageBytes } = (await readSetup(options)).settings;
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of input as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > maxMessageBytes) {
      throw new UsageError(
        `Standard input has more than ${maxMessageBytes} bytes. Save it in a file and name that in the task, or raise the maxMessageBytes setting.`,
      );
    }
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString("utf8").trim();
}
