import * as vscode from "vscode";
import type { Settings } from "../../../kernel/setup/settings.js";

/** The engine's settings that the editor offers too, as `skein.NAME`. */
export const sharedSettings = [
  "model",
  "mode",
  "permissionMode",
  "provider",
  "baseUrl",
  "maxCostUsd",
  "maxConcurrent",
  "checkCommand",
] as const satisfies (keyof Settings)[];

/** Only what the user really set, so that a default here never beats Skein's settings files. */
export function editorSettings(cwd: string): Partial<Settings> {
  const scope = vscode.Uri.file(cwd);
  const configuration = vscode.workspace.getConfiguration("skein", scope);
  const set = sharedSettings.map((name): [string, unknown] => {
    const found = configuration.inspect(name);
    const isSet = (found?.workspaceFolderValue ?? found?.workspaceValue ?? found?.globalValue) !== undefined;
    return [name, isSet ? configuration.get(name) : undefined];
  });
  // The editor applies its proxy to its own thread alone, so the engine must be told.
  set.push(["proxy", vscode.workspace.getConfiguration("http").get("proxy")]);
  return Object.fromEntries(set.filter(([, value]) => value !== undefined && value !== null && value !== ""));
}

export function isOn(setting: "permissionDialogs" | "notifications"): boolean {
  return vscode.workspace.getConfiguration("skein").get(setting, true);
}
