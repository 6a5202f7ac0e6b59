import * as vscode from "vscode";
import { confirm } from "./reporter.js";

const SECRET = "skein.apiKey";

/** The key in the editor's secret storage. It beats the one in the environment. */
export class ApiKey {
  constructor(private readonly secrets: vscode.SecretStorage) {}

  async get(): Promise<string | undefined> {
    return this.secrets.get(SECRET);
  }

  onChange(listener: () => void): vscode.Disposable {
    return this.secrets.onDidChange(({ key }) => key === SECRET && listener());
  }

  async ask(): Promise<void> {
    const key = await vscode.window.showInputBox({
      title: "Skein: Set API Key",
      prompt: "An Anthropic API key, or your gateway's. It is kept in the editor's secret storage.",
      password: true,
      ignoreFocusOut: true,
      validateInput: (text) =>
        /^[!-~]+$/.test(text.trim()) ? undefined : "Paste the key alone, with no spaces.",
    });
    if (key === undefined) return;
    await this.secrets.store(SECRET, key.trim());
    confirm("Skein's key is saved");
  }

  async remove(): Promise<void> {
    await this.secrets.delete(SECRET);
    confirm("Skein's key is removed");
  }
}
