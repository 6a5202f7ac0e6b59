import * as vscode from "vscode";
import { Semaphore } from "../../../platform/async.js";
import { pathsOf } from "../../../protocol/landing.js";
import { unlandedWork, type Review, type UnlandedWork } from "../../../protocol/review.js";
import type { Tree } from "../../../protocol/tree.js";
import { editorLink } from "../session/editor-link.js";
import type { EditorSession } from "../session/editor-session.js";
import { loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";
import { sideOf, type Subject } from "./revisions.js";

export const keyOf = ({ sessionId, agentId, branch }: Subject): string =>
  JSON.stringify([sessionId, agentId, branch]);

/** Attempts at one task are not meant to land together, so a session's combined work has none of them. */
export function workOf(tree: Tree, { agentId, branch }: Omit<Subject, "sessionId">): UnlandedWork[] {
  return unlandedWork(tree).filter((work) => {
    if (branch !== undefined) return work.branch === branch;
    return agentId === undefined ? !work.isAlternative : work.agentId === agentId && !work.isEarlier;
  });
}

/** What landing a subject's work would change, computed again whenever that may have changed. */
export class LiveReview {
  /** It is kept after a landing, for the diffs that are still open. */
  latest: (Review & { at: number }) | undefined;
  isStale = true;
  /** The agent of each branch, which the tree no longer says once the branch has landed. */
  readonly authors = new Map<string, string>();
  private readonly turn = new Semaphore(1);

  constructor(
    readonly subject: Subject,
    public session: EditorSession,
    private readonly project: Project,
    /** Called after each new result, with the open documents whose text it changes. */
    private readonly onChange: (review: LiveReview, documents: vscode.Uri[]) => void,
  ) {}

  shows(uri: vscode.Uri): boolean {
    const side = sideOf(uri);
    return side !== undefined && keyOf(side) === keyOf(this.subject);
  }

  /** Resolves to the review as it is now, or to undefined if the subject has no work left. */
  update(): Promise<Review | undefined> {
    return this.turn.run(async () => {
      const { tree } = this.session;
      const works = workOf(tree, this.subject);
      const branches = works.map(({ branch }) => branch);
      for (const { branch, agentId } of works) this.authors.set(branch, agentId);
      const wasStale = this.isStale;
      this.isStale = false;
      if (branches.length === 0) return undefined;
      if (!wasStale && this.latest) return this.latest;

      const { reviewBranches, changesBetween } = await loadEngine();
      const options = this.project.options(tree.cwd);
      const watch = { unsavedFiles: () => editorLink.unsavedFiles() };
      const review = await reviewBranches(options, { branches }, watch).catch((error: unknown) => {
        this.isStale = true;
        throw error;
      });
      // Every snapshot is a new commit, so the commits' ids do not tell which files have changed.
      const git = await this.project.git(tree.cwd);
      const before = this.latest ?? review;
      const changes = await Promise.all([
        changesBetween(git, before.base, review.base),
        changesBetween(git, before.tip, review.tip),
      ]);
      const changed = new Set(changes.flat().flatMap(pathsOf));
      const at = this.latest && changed.size === 0 ? this.latest.at : Date.now();
      this.latest = { ...review, at };
      const documents = vscode.workspace.textDocuments.map(({ uri }) => uri);
      this.onChange(
        this,
        documents.filter((uri) => this.shows(uri) && changed.has(uri.path.slice(1))),
      );
      return review;
    });
  }
}
