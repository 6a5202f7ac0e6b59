import { resumeSession, sessionFolder, startSession } from "../../../app/index.js";
import type { ProjectOptions } from "../../../kernel/setup/setup.js";
import { UsageError } from "../../../platform/errors.js";
import type { ExitCode } from "../exit.js";
import { projectOptions } from "../flags.js";
import type { Call } from "../program.js";
import { drive } from "../session/run-session.js";
import { readSetup } from "../setup.js";

export async function run(call: Call): Promise<ExitCode> {
  const options = projectOptions(call.flags);
  const text = await textOf(call, call.args[0] ?? "", options);
  if (!text)
    throw new UsageError('The task is empty. Say what to do, as in: skein run "Fix the failing tests"');
  return drive(call, { options, open: startSession, command: { type: "message", text }, resumable: true });
}

export async function resume(call: Call): Promise<ExitCode> {
  const [id = "", message] = call.args;
  const given = projectOptions(call.flags);
  const options = { ...given, cwd: (await sessionFolder(id, [given.cwd], given)) ?? given.cwd };
  const text = message && (await textOf(call, message, options));
  if (text === "")
    throw new UsageError("The message is empty. Leave it out to go on from where the session stopped.");
  return drive(call, {
    options,
    open: (all) => resumeSession(id, all),
    command: text ? { type: "message", text } : { type: "resume" },
    resumable: true,
  });
}

/** The argument itself, or for `-` all of standard input. */
async function textOf({ input, err }: Call, argument: string, options: ProjectOptions): Promise<string> {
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
