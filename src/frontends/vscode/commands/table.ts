import * as vscode from "vscode";
import type { CommandTarget } from "../../../protocol/sidebar.js";
import type { Reporter } from "../window/reporter.js";

/** By id, without the `skein.` prefix. */
export type Commands<Argument = CommandTarget> = Record<
  string,
  (argument: Argument, ...more: never[]) => unknown
>;

export function registerCommands(reporter: Reporter, commands: Commands<never>): vscode.Disposable {
  return vscode.Disposable.from(
    ...Object.entries(commands).map(([id, run]) =>
      vscode.commands.registerCommand(`skein.${id}`, async (argument?: unknown, ...more: never[]) => {
        try {
          await run((argument ?? {}) as never, ...more);
        } catch (error) {
          reporter.fail(error);
        }
      }),
    ),
  );
}

export async function runCommand(id: string, target?: CommandTarget): Promise<void> {
  await vscode.commands.executeCommand(`skein.${id}`, target);
}
