import * as vscode from "vscode";
import type { EditorSession } from "../session/editor-session.js";
import { loadEngine } from "../window/engine.js";

const SCHEME = "skein";

/** Either a commit, or an agent's latest work, which an open diff follows as the agent revises it. */
export type Revision = { cwd: string } & ({ commit: string } | { sessionId: string; agentId: string });

/** `path` is relative to the top of the checkout. */
export function uriOf(path: string, revision: Revision): vscode.Uri {
  return vscode.Uri.from({ scheme: SCHEME, path: `/${path}`, query: JSON.stringify(revision) });
}

function revisionOf(uri: vscode.Uri): Revision {
  if (!uri.query) throw vscode.FileSystemError.FileNotFound(uri);
  return JSON.parse(uri.query) as Revision;
}

/** The agent whose work a document shows. */
export function authorOf(uri: vscode.Uri): { sessionId: string; agentId: string } | undefined {
  const revision = uri.scheme === SCHEME ? revisionOf(uri) : undefined;
  return revision && "agentId" in revision ? revision : undefined;
}

function readOnly(uri: vscode.Uri): never {
  throw vscode.FileSystemError.NoPermissions(uri);
}

/** Serves both sides of a diff from git, so that a diff needs no folder and shows just what would land. */
export class RevisionFileSystem implements vscode.FileSystemProvider {
  private readonly changed = new vscode.EventEmitter<vscode.FileChangeEvent[]>();
  /** Each agent's latest commit. It is kept after a landing, for the diffs that are still open. */
  private readonly tips = new Map<string, { commit: string; at: number }>();

  readonly onDidChangeFile = this.changed.event;
  readonly createDirectory = readOnly;
  readonly writeFile = readOnly;
  readonly delete = readOnly;
  readonly rename = readOnly;

  constructor(
    context: vscode.ExtensionContext,
    /** After a reload, the editor asks for its open diffs before their session has been opened. */
    private readonly restoreSession: () => Promise<void>,
  ) {
    const options = { isReadonly: true, isCaseSensitive: true };
    context.subscriptions.push(vscode.workspace.registerFileSystemProvider(SCHEME, this, options));
  }

  /** Keeps open diffs up to date as the session's agents commit. */
  track({ tree, onEvent }: EditorSession): void {
    const setTip = (agentId: string, commit: string): void => {
      this.tips.set(`${tree.sessionId} ${agentId}`, { commit, at: Date.now() });
      const open = vscode.workspace.textDocuments.filter(({ uri }) => authorOf(uri)?.agentId === agentId);
      this.changed.fire(open.map(({ uri }) => ({ type: vscode.FileChangeType.Changed, uri })));
    };
    for (const [agentId, { tip }] of Object.entries(tree.landing.changes)) setTip(agentId, tip);
    onEvent((event) => event.type === "worktree.changed" && setTip(event.agentId, event.tip));
  }

  async stat(uri: vscode.Uri): Promise<vscode.FileStat> {
    const { at } = await this.resolve(uri);
    return { type: vscode.FileType.File, ctime: 0, mtime: at, size: (await this.readFile(uri)).length };
  }

  /** A file that is not in the commit reads as empty, so that an open diff keeps working after it is deleted. */
  async readFile(uri: vscode.Uri): Promise<Uint8Array> {
    const { commit } = await this.resolve(uri);
    const { Git, fileAt } = await loadEngine();
    const git = new Git(revisionOf(uri).cwd, process.env);
    return (await fileAt(git, commit, uri.path.slice(1))) ?? new Uint8Array();
  }

  readDirectory(): [] {
    return [];
  }

  watch(): vscode.Disposable {
    return vscode.Disposable.from();
  }

  private async resolve(uri: vscode.Uri): Promise<{ commit: string; at: number }> {
    const revision = revisionOf(uri);
    if ("commit" in revision) return { commit: revision.commit, at: 0 };
    await this.restoreSession();
    const tip = this.tips.get(`${revision.sessionId} ${revision.agentId}`);
    if (!tip) throw vscode.FileSystemError.FileNotFound("This work has landed, or its session is not open.");
    return tip;
  }
}
