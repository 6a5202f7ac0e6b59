// This file and what it imports are all that loads before the first prompt, so they must stay light.
import { realpathSync } from "node:fs";
import { homedir } from "node:os";
import { relative, sep } from "node:path";
import { isInside } from "../../../platform/paths.js";
import { catchInterrupts, type ExitCode } from "../common/exit.js";
import { projectOptions, type CommandContext } from "../common/flags.js";
import type { Opening } from "../conversation/conversation.js";
import { MessageBox } from "../conversation/ui/message-box.js";
import { Screen } from "../conversation/ui/screen.js";
import { sanitizeLine } from "../screen/sanitize.js";

/** Opens a conversation in this terminal, and returns when the user has left it and its session is closed. */
export async function converse(
  { flags, out }: CommandContext,
  opening: Opening,
  version: string,
): Promise<ExitCode> {
  const given = projectOptions(flags);
  const cwd = realpathSync(given.cwd);
  const { signal, stop } = catchInterrupts();
  const { paint } = out;
  const screen = new Screen();
  const box = new MessageBox(screen, paint);
  // Text is echoed while the engine loads. Any other key waits for it, and so do the keys that follow.
  const early: string[] = [];
  screen.show({
    render: (width) => ["", ...box.render(width), ""],
    handleInput: (key) =>
      early.length > 0 || /\p{Cc}/u.test(key) ? void early.push(key) : box.handleInput(key),
  });
  const folder = isInside(homedir(), cwd) ? `~${sep}${relative(homedir(), cwd)}` : cwd;
  screen.print([
    `${paint("bold", "Skein")} ${paint("dim", `${version} in ${sanitizeLine(folder)} · /help`)}`,
  ]);
  screen.start();
  screen.renderNow();

  const stopAndThrow = (error: unknown): never => {
    screen.stop();
    throw error;
  };
  const [Conversation, leave] = await Promise.all([
    import("../conversation/conversation.js").then(({ Conversation }) => Conversation),
    import("../conversation/leave.js").then(({ leave }) => leave),
  ]).catch(stopAndThrow);
  const options = { ...given, cwd, interactive: true, staysOpen: true, allowUpload: flags.allowUpload };
  const conversation = new Conversation(screen, box, paint, options, signal);
  try {
    const ended = conversation.run(opening);
    for (const key of early) conversation.handleInput(key);
    return await ended;
  } finally {
    // A key's release can still be on its way, and would be typed into the shell.
    await screen.terminal.drainInput(200, 20);
    screen.stop();
    // From here on, one more Ctrl-C ends the process.
    stop();
    await leave(conversation.current, out);
  }
}
