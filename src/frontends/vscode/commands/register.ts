import * as vscode from "vscode";
import type { CommandTarget } from "../../../protocol/sidebar.js";
import type { SessionCommands } from "../session/editor-session.js";
import type { WindowSessions } from "../session/window-sessions.js";
import type { Reporter } from "../window/reporter.js";

/** Commands by id, without the `skein.` prefix. */
export type Commands<Argument = CommandTarget> = Record<
  string,
  (argument: Argument, ...more: never[]) => unknown
>;

/**
 * Registers the commands and reports their errors. Each of `sessionCommands` is given the session that its target
 * names, or else the one on screen.
 */
export function registerCommands(
  sessions: WindowSessions,
  reporter: Reporter,
  windowCommands: Commands<never>,
  sessionCommands: SessionCommands,
): vscode.Disposable[] {
  const commands = { ...windowCommands };
  for (const [id, run] of Object.entries(sessionCommands))
    commands[id] = async (target: CommandTarget) => run(await sessions.require(target.sessionId), target);

  return Object.entries(commands).map(([id, run]) =>
    vscode.commands.registerCommand(`skein.${id}`, async (argument?: unknown, ...more: never[]) => {
      try {
        await run((argument ?? {}) as never, ...more);
      } catch (error) {
        reporter.fail(error);
      }
    }),
  );
}
