import * as vscode from "vscode";
import type { OpenSetup } from "../../../features/config/index.js";
import type { ProjectOptions } from "../../../kernel/setup/setup.js";
import { loadEngine } from "./engine.js";
import { Refusal, type Reporter } from "./reporter.js";
import { editorSettings } from "./settings.js";

/** A worktree that Skein adds to the window is named after its branch. */
export function isWorktreeFolder(folder: vscode.WorkspaceFolder): boolean {
  return folder.index > 0 && folder.name.startsWith("skein/");
}

/** The window's folders, and what their files and the editor's settings say. */
export class Project implements vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<void>();
  private readonly sources = new Map<string, Promise<OpenSetup>>();
  private readonly subscriptions = [
    vscode.workspace.onDidGrantWorkspaceTrust(() => this.reopen()),
    vscode.workspace.onDidChangeWorkspaceFolders(() => this.changed.fire()),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("skein") || change.affectsConfiguration("http.proxy")) this.reopen();
    }),
  ];

  /** A folder, a setting or a configuration file has changed. */
  readonly onChange = this.changed.event;

  constructor(private readonly reporter: Reporter) {}

  get folders(): vscode.WorkspaceFolder[] {
    const all = vscode.workspace.workspaceFolders ?? [];
    return all.filter((folder) => folder.uri.scheme === "file" && !isWorktreeFolder(folder));
  }

  /** The folder of the active file, or else the first. */
  get folder(): string | undefined {
    const uri = vscode.window.activeTextEditor?.document.uri;
    const active = uri && vscode.workspace.getWorkspaceFolder(uri);
    return (this.folders.find(({ index }) => index === active?.index) ?? this.folders[0])?.uri.fsPath;
  }

  requireFolder(): string {
    if (this.folder !== undefined) return this.folder;
    throw new Refusal("Skein works in a folder. Open one first.", {
      "Open Folder": "openFolder",
      "Run the Demo": "demo",
    });
  }

  /** Asks only where there are several. Undefined if the user changes their mind. */
  async pickFolder(): Promise<string | undefined> {
    if (this.folders.length < 2) return this.requireFolder();
    // It ignores a loss of focus, since a sidebar that is still loading takes the focus when it is ready.
    const items = this.folders.map(({ name, uri }) => ({ label: name, description: uri.fsPath }));
    return (
      await vscode.window.showQuickPick(items, {
        title: "Which folder should Skein work in?",
        ignoreFocusOut: true,
      })
    )?.description;
  }

  options(cwd: string): ProjectOptions {
    return { cwd, settings: editorSettings(cwd), trust: vscode.workspace.isTrusted };
  }

  /** For showing, so a broken file is only a problem here. Read on first use, and watched from then on. */
  setup(cwd: string): Promise<OpenSetup> {
    const known = this.sources.get(cwd);
    if (known) return known;
    const opening = loadEngine().then((engine) =>
      engine.openSetup(this.options(cwd), { watch: true, lenient: true }),
    );
    this.sources.set(cwd, opening);
    opening.then(
      (source) => {
        source.onChange(() => this.changed.fire());
        this.changed.fire();
      },
      () => this.sources.delete(cwd),
    );
    return opening;
  }

  /** Whether a deny rule hides this file from the agents that work in `cwd`. */
  async hides(cwd: string, file: string): Promise<boolean> {
    const { checkPermission } = await loadEngine();
    return (await checkPermission(this.options(cwd), "Read", file)).decision === "deny";
  }

  /** Whether anything has needed the set-up yet. */
  get isInUse(): boolean {
    return this.sources.size > 0;
  }

  dispose(): void {
    for (const subscription of this.subscriptions) subscription.dispose();
    this.closeSources();
  }

  private reopen(): void {
    this.closeSources();
    this.changed.fire();
  }

  private closeSources(): void {
    for (const opening of this.sources.values()) {
      opening
        .then((source) => source.close())
        .catch((error: unknown) => this.reporter.log.warn(String(error)));
    }
    this.sources.clear();
  }
}
