import * as vscode from "vscode";
import { messageOf } from "../../../platform/errors.js";
import type { CommandTarget } from "../../../protocol/sidebar.js";
import { isEngineError } from "./engine.js";

/** Maps each button's title to the command that it runs, with a target if it needs one. */
export type Buttons = Record<string, string | [id: string, target: CommandTarget]>;

/** A request that cannot be carried out. It is shown as a warning, with buttons that help. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly buttons: Buttons = {},
  ) {
    super(message);
  }
}

/** Notifications and prompts turn `[text](command:…)` into a link, and a model or a project may have written it. */
export function escapeLinks(text: string): string {
  return text.replaceAll("](", "] (");
}

const CONFIRMATION_MS = 8000;
const TEXT_SCHEME = "skein-text";

/** Says in the status bar that something has been done. */
export function showConfirmation(text: string): void {
  vscode.window.setStatusBarMessage(`$(check) ${text}`, CONFIRMATION_MS);
}

/** A Uri decodes its query, which changes an address that has `%26` or `%2B` in it. The editor takes text as it is. */
export async function openPage(address: string): Promise<void> {
  await vscode.env.openExternal(address as unknown as vscode.Uri);
}

export async function runCommand(id: string, target?: CommandTarget): Promise<void> {
  await vscode.commands.executeCommand(`skein.${id}`, target);
}

const show = {
  info: vscode.window.showInformationMessage,
  warning: vscode.window.showWarningMessage,
  error: vscode.window.showErrorMessage,
};

/** Shows the user notifications, errors and read-only text, and owns the log. */
export class Reporter {
  readonly log = vscode.window.createOutputChannel("Skein", { log: true });
  private readonly texts = new Map<string, string>();

  /** For an error that the user need not see. */
  readonly logWarning = (error: unknown): undefined => void this.log.warn(String(error));

  constructor(context: vscode.ExtensionContext) {
    context.subscriptions.push(
      this.log,
      vscode.workspace.registerTextDocumentContentProvider(TEXT_SCHEME, {
        provideTextDocumentContent: ({ query }) => this.texts.get(query) ?? "",
      }),
      vscode.workspace.onDidCloseTextDocument(
        ({ uri }) => uri.scheme === TEXT_SCHEME && this.texts.delete(uri.query),
      ),
    );
  }

  /** Opens the text in an editor that cannot change it. */
  async showText(name: string, text: string): Promise<void> {
    const query = crypto.randomUUID();
    this.texts.set(query, text);
    await vscode.window.showTextDocument(vscode.Uri.from({ scheme: TEXT_SCHEME, path: `/${name}`, query }));
  }

  tell(level: keyof typeof show, text: string, buttons: Buttons = {}): void {
    void show[level](escapeLinks(text), ...Object.keys(buttons)).then(async (title) => {
      const command = title && buttons[title];
      if (command) await (typeof command === "string" ? runCommand(command) : runCommand(...command));
    });
  }

  fail(error: unknown): void {
    this.log.error(error instanceof Error ? error : String(error));
    if (error instanceof Refusal) this.tell("warning", error.message, error.buttons);
    else if (isEngineError(error, "MissingKey")) {
      const { provider } = error as { provider: string };
      const isAnthropic = provider === "anthropic";
      const text = isAnthropic ? "Skein needs an Anthropic API key, or another model." : messageOf(error);
      this.tell("warning", `${text} Your task is kept in the sidebar.`, {
        "Choose Model": "chooseModel",
        "Set API Key": ["setApiKey", isAnthropic ? {} : { provider }],
        "Run the Demo": "demo",
      });
    } else this.tell("error", messageOf(error));
  }

  /** Runs work that nobody awaits, and reports its error. */
  run(work: () => PromiseLike<unknown>): void {
    new Promise((resolve) => resolve(work())).catch((error: unknown) => this.fail(error));
  }
}
