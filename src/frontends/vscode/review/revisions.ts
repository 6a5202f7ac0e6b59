import * as vscode from "vscode";
import { loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";

const SCHEME = "skein";
/** Git calls a file binary if it has a NUL byte this near its start. */
const SNIFFED_BYTES = 8000;

/** Whose work a review shows: one branch, an agent's present worktree, or with neither all of a session's. */
export interface Subject {
  sessionId: string;
  agentId?: string;
  branch?: string;
}

/**
 * Either a commit, or one side of a review, which an open diff follows as the work changes. With `asText`, a binary
 * file reads as a line that describes it, because the multi-file diff leaves out a file that is not text.
 */
export type Revision = { cwd: string; asText?: true } & ({ commit: string } | (Subject & { isOld?: true }));

/** `path` is relative to the top of the checkout. */
export function uriOf(path: string, revision: Revision): vscode.Uri {
  return vscode.Uri.from({ scheme: SCHEME, path: `/${path}`, query: JSON.stringify(revision) });
}

function revisionOf(uri: vscode.Uri): Revision {
  if (!uri.query) throw vscode.FileSystemError.FileNotFound(uri);
  return JSON.parse(uri.query) as Revision;
}

/** The side of a review that a document shows. */
export function sideOf(uri: vscode.Uri): Exclude<Revision, { commit: string }> | undefined {
  const revision = uri.scheme === SCHEME && uri.query ? revisionOf(uri) : undefined;
  return revision && "sessionId" in revision ? revision : undefined;
}

function readOnly(uri: vscode.Uri): never {
  throw vscode.FileSystemError.NoPermissions(uri);
}

/** Serves both sides of a diff from git, so that a diff needs no folder and shows just what would land. */
export class RevisionFileSystem implements vscode.FileSystemProvider {
  private readonly changed = new vscode.EventEmitter<vscode.FileChangeEvent[]>();

  readonly onDidChangeFile = this.changed.event;
  readonly createDirectory = readOnly;
  readonly writeFile = readOnly;
  readonly delete = readOnly;
  readonly rename = readOnly;

  constructor(
    context: vscode.ExtensionContext,
    private readonly project: Project,
    /** Gives a review's two commits, and when they last changed. */
    private readonly commitsOf: (subject: Subject) => Promise<{ base: string; tip: string; at: number }>,
  ) {
    const options = { isReadonly: true, isCaseSensitive: true };
    context.subscriptions.push(vscode.workspace.registerFileSystemProvider(SCHEME, this, options));
  }

  /** Has the editor read these documents again. */
  reload(uris: vscode.Uri[]): void {
    this.changed.fire(uris.map((uri) => ({ type: vscode.FileChangeType.Changed, uri })));
  }

  async stat(uri: vscode.Uri): Promise<vscode.FileStat> {
    const { at } = await this.resolve(uri);
    return { type: vscode.FileType.File, ctime: 0, mtime: at, size: (await this.readFile(uri)).length };
  }

  /** A file that is not in the commit reads as empty, so that an open diff keeps working after it is deleted. */
  async readFile(uri: vscode.Uri): Promise<Uint8Array> {
    const { commit } = await this.resolve(uri);
    const { cwd, asText } = revisionOf(uri);
    const { fileAt } = await loadEngine();
    const bytes = (await fileAt(await this.project.git(cwd), commit, uri.path.slice(1))) ?? Buffer.alloc(0);
    if (!asText || !bytes.subarray(0, SNIFFED_BYTES).includes(0)) return bytes;
    // The hash makes the two sides differ when their sizes do not.
    const hash = Buffer.from(await crypto.subtle.digest("SHA-256", new Uint8Array(bytes))).toString(
      "hex",
      0,
      4,
    );
    return Buffer.from(`Binary file, ${bytes.length.toLocaleString("en")} bytes (${hash})`);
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
    const { base, tip, at } = await this.commitsOf(revision);
    return { commit: revision.isOld ? base : tip, at };
  }
}
