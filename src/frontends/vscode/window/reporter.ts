import * as vscode from "vscode";
import { messageOf } from "../../../platform/errors.js";
import { runCommand } from "../commands/table.js";

/** A button's title, and the command that it runs. */
export type Offers = Record<string, string>;

/** A refusal whose remedy is a press away. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly offers: Offers = {},
  ) {
    super(message);
  }
}

/** A notification or a prompt makes `[text](command:…)` a live link, and a model or a project may have written it. */
export function inert(text: string): string {
  return text.replaceAll("](", "] (");
}

const CONFIRMATION_MS = 8000;

/** A quiet word that something has been done. */
export function confirm(text: string): void {
  vscode.window.setStatusBarMessage(`$(check) ${text}`, CONFIRMATION_MS);
}

const show = {
  info: vscode.window.showInformationMessage,
  warning: vscode.window.showWarningMessage,
  error: vscode.window.showErrorMessage,
};

/** Tells the user, and the log. */
export class Reporter {
  constructor(readonly log: vscode.LogOutputChannel) {}

  tell(level: keyof typeof show, text: string, offers: Offers = {}): void {
    void show[level](inert(text), ...Object.keys(offers)).then(async (title) => {
      const command = title && offers[title];
      if (command) await runCommand(command);
    });
  }

  fail(error: unknown): void {
    this.log.error(error instanceof Error ? error : String(error));
    if (error instanceof Refusal) this.tell("warning", error.message, error.offers);
    // The engine is another bundle, so its errors are known by name.
    else if (error instanceof Error && error.name === "MissingKey") {
      const text =
        "Skein needs an Anthropic API key, or a provider in its settings. Your task is kept in the sidebar.";
      this.tell("warning", text, { "Set API Key": "setApiKey", "Run the Demo": "demo" });
    } else this.tell("error", messageOf(error));
  }

  /** For work that nobody awaits. */
  run(work: () => PromiseLike<unknown>): void {
    new Promise((resolve) => resolve(work())).catch((error: unknown) => this.fail(error));
  }
}
