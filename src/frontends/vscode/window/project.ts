import * as vscode from "vscode";
import type { OpenSetup } from "../../../features/config/index.js";
import type { Settings } from "../../../kernel/setup/settings.js";
import type { ProjectOptions } from "../../../kernel/setup/setup.js";
import type { Git } from "../../../platform/git/git.js";
import type { PastSession } from "../../../protocol/sidebar.js";
import { loadEngine } from "./engine.js";
import { Refusal, type Reporter } from "./reporter.js";
import { StoredKeys } from "./stored-keys.js";

/** A worktree that Skein adds to the window is named after its branch. */
export function isWorktreeFolder(folder: vscode.WorkspaceFolder): boolean {
  return folder.index > 0 && folder.name.startsWith("skein/");
}

/** The window's folders, with their configuration from files, the editor's settings and its secrets. */
export class Project {
  private readonly changed = new vscode.EventEmitter<void>();
  private readonly sources = new Map<string, Promise<OpenSetup>>();

  /** A folder, a setting or a configuration file has changed. */
  readonly onChange = this.changed.event;
  readonly keys: StoredKeys;

  constructor(
    context: vscode.ExtensionContext,
    private readonly reporter: Reporter,
  ) {
    this.keys = new StoredKeys(context.secrets);
    context.subscriptions.push(
      vscode.workspace.onDidGrantWorkspaceTrust(() => this.reload()),
      vscode.workspace.onDidChangeWorkspaceFolders(() => this.changed.fire()),
      vscode.workspace.onDidChangeConfiguration((change) => {
        if (change.affectsConfiguration("skein") || change.affectsConfiguration("http.proxy")) this.reload();
      }),
      { dispose: () => this.closeSources() },
    );
  }

  get folderPaths(): string[] {
    return this.folders.map(({ uri }) => uri.fsPath);
  }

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

  /** Asks only if the window has several folders. Returns undefined if the user cancels. */
  async pickFolder(): Promise<string | undefined> {
    if (this.folders.length < 2) return this.requireFolder();
    // The picker ignores a loss of focus, since a sidebar that is still loading takes the focus when it is ready.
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

  /** A folder's configuration, for display: a broken file is listed as a problem. It is read once, then watched. */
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

  async git(cwd: string): Promise<Git> {
    const [{ openGit }, setup] = await Promise.all([loadEngine(), this.setup(cwd)]);
    return openGit({ cwd }, setup.current);
  }

  /** The stored sessions of this window's folders, newest first. */
  async pastSessions(): Promise<PastSession[]> {
    const { listSessions } = await loadEngine();
    const lists = await Promise.all(this.folderPaths.map((cwd) => listSessions({ cwd })));
    return lists.flat().sort((a, b) => b.updatedAt - a.updatedAt);
  }

  /** Whether a deny rule hides this file from the agents that work in `cwd`. */
  async hides(cwd: string, file: string): Promise<boolean> {
    const { checkPermission } = await loadEngine();
    return (await checkPermission(this.options(cwd), "Read", file)).decision === "deny";
  }

  /** Whether any folder's configuration has been read yet. */
  get isInUse(): boolean {
    return this.sources.size > 0;
  }

  private reload(): void {
    this.closeSources();
    this.changed.fire();
  }

  private closeSources(): void {
    for (const opening of this.sources.values())
      opening.then((source) => source.close()).catch(this.reporter.logWarning);
    this.sources.clear();
  }
}

/** The engine's settings that the editor offers too, as `skein.NAME`. */
const sharedSettings = [
  "model",
  "mode",
  "permissionMode",
  "provider",
  "baseUrl",
  "maxCostUsd",
  "maxConcurrent",
  "checkCommand",
] as const satisfies (keyof Settings)[];

/** Returns only what the user has set, so that a default here never overrides Skein's settings files. */
function editorSettings(cwd: string): Partial<Settings> {
  const scope = vscode.Uri.file(cwd);
  const configuration = vscode.workspace.getConfiguration("skein", scope);
  const set = sharedSettings.map((name): [string, unknown] => {
    const found = configuration.inspect(name);
    const isSet = (found?.workspaceFolderValue ?? found?.workspaceValue ?? found?.globalValue) !== undefined;
    return [name, isSet ? configuration.get(name) : undefined];
  });
  // The editor's proxy applies only to its own thread, so it is passed to the engine explicitly.
  set.push(["proxy", vscode.workspace.getConfiguration("http").get("proxy")]);
  return Object.fromEntries(set.filter(([, value]) => value !== undefined && value !== null && value !== ""));
}

export function isOn(setting: "permissionDialogs" | "notifications"): boolean {
  return vscode.workspace.getConfiguration("skein").get(setting, true);
}
