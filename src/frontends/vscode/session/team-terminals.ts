import * as vscode from "vscode";
import type { PaneBackend } from "../../../drivers/panes/index.js";

const COLORS: Record<string, string> = {
  blue: "Blue",
  green: "Green",
  orange: "Yellow",
  purple: "Magenta",
  cyan: "Cyan",
  pink: "BrightMagenta",
  yellow: "BrightYellow",
  red: "Red",
};

/** Opens an editor terminal for each teammate. */
export const teamTerminals: PaneBackend = {
  open({ title, color, command: [shellPath, ...shellArgs], env }) {
    const terminal = vscode.window.createTerminal({
      name: title,
      shellPath,
      shellArgs,
      // The editor saves a terminal's environment, so pass only the essentials. The rest goes over the socket.
      env: { ...essentials(), ...env },
      strictEnv: true,
      iconPath: new vscode.ThemeIcon("person"),
      color: new vscode.ThemeColor(`terminal.ansi${COLORS[color] ?? "White"}`),
    });
    terminal.show(true);
    return Promise.resolve(() => Promise.resolve(terminal.dispose()));
  },
};

function essentials(): Record<string, string | undefined> {
  const isEssential = /^(PATH|HOME|USERPROFILE|SYSTEMROOT|TEMP|TMPDIR|LANG|(DY)?LD_LIBRARY_PATH)$/i;
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => isEssential.test(name)));
}
