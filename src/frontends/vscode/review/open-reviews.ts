import * as vscode from "vscode";
import { Semaphore, sleep } from "../../../platform/async.js";
import { oneLine } from "../../../platform/text.js";
import type { JournalEvent } from "../../../protocol/events.js";
import { describeReview, type Review } from "../../../protocol/review.js";
import type { KeyboardUse } from "../../../protocol/sidebar.js";
import type { EditorSession } from "../session/editor-session.js";
import type { WindowSessions } from "../session/window-sessions.js";
import type { Project } from "../window/project.js";
import { Refusal, type Reporter } from "../window/reporter.js";
import type { Storage } from "../window/storage.js";
import { closeTabs, findTabs, showFiles, tabFor, type DiffTab } from "./diff-tabs.js";
import { keyOf, LiveReview, workOf } from "./live-review.js";
import { RevisionFileSystem, type Subject } from "./revisions.js";

/** The sidebar, or the wide view. */
interface Keyboard {
  readonly keyboard: KeyboardUse;
  readonly onFocusChange: vscode.Event<void>;
  reveal(): Promise<void>;
}

export interface ReviewParts {
  sessions: WindowSessions;
  project: Project;
  storage: Storage;
  reporter: Reporter;
}

const CHANGES_WORK = /^(worktree\.|agent\.moved|landing\.(ended|undone)|checkpoint\.taken)/;
const MIN_PAUSE_MS = 100;
/** The pause after an update is this many times its length, so git takes a bounded share of the machine. */
const PAUSE_RATIO = 2;

/** Keeps each open diff equal to what a landing would apply, as agents and the user change files. */
export class OpenReviews {
  private readonly reviews = new Map<string, LiveReview>();
  /** Keyed as `reviews` is. They are stored, because the editor restores its tabs after a reload. */
  private readonly tabs = new Map<string, DiffTab>();
  /** For each tab, the newer list of files that the user has been told of. */
  private readonly announced = new WeakMap<DiffTab, string>();
  private readonly files: RevisionFileSystem;
  private readonly opening = new Semaphore(1);
  private readonly changed = new vscode.EventEmitter<{ live: LiveReview; reloading: vscode.Uri[] }>();
  private view: Keyboard | undefined;
  private activeTab: vscode.Tab | undefined;
  private isWanted = false;
  private isSweeping = false;

  /** `reloading` are the documents whose new text the editor has yet to read. */
  readonly onChange = this.changed.event;

  constructor(
    context: vscode.ExtensionContext,
    private readonly parts: ReviewParts,
  ) {
    this.files = new RevisionFileSystem(context, parts.project, (subject) => this.commitsOf(subject));
    const { window, workspace } = vscode;
    const edited = (uris: readonly vscode.Uri[]): void =>
      this.afterEdit(uris.filter(({ scheme }) => scheme === "file"));
    context.subscriptions.push(
      workspace.onDidSaveTextDocument(({ uri }) => edited([uri])),
      workspace.onDidSaveNotebookDocument(({ uri }) => edited([uri])),
      workspace.onDidCreateFiles(({ files }) => edited(files)),
      workspace.onDidDeleteFiles(({ files }) => edited(files)),
      workspace.onDidRenameFiles(({ files }) =>
        edited(files.flatMap(({ oldUri, newUri }) => [oldUri, newUri])),
      ),
      workspace.onDidCloseTextDocument(({ uri }) => uri.scheme === "comment" && this.schedule()),
      // Files may have been edited in another window, or by another program.
      window.onDidChangeWindowState(({ focused }) => focused && this.markStale()),
      window.tabGroups.onDidChangeTabs(() => this.followActiveTab()),
      window.tabGroups.onDidChangeTabGroups(() => this.followActiveTab()),
    );
  }

  watchKeyboard(view: Keyboard): void {
    this.view = view;
    view.onFocusChange(() => this.schedule());
  }

  async track(session: EditorSession): Promise<void> {
    const { sessionId } = session.tree;
    for (const live of this.reviews.values())
      if (live.subject.sessionId === sessionId) live.session = session;
    session.onEvent((event) => this.afterEvent(sessionId, event));
    for (const tab of (await this.parts.storage.read<DiffTab[]>(`diffs ${sessionId}`)) ?? []) {
      if (this.tabs.has(keyOf(tab.subject))) continue;
      this.tabs.set(keyOf(tab.subject), tab);
      this.reviewOf(session, tab.subject);
    }
    this.schedule();
  }

  reviewOf(session: EditorSession, { sessionId, agentId, branch }: Subject): LiveReview {
    const subject = { sessionId, agentId, branch };
    const live =
      this.reviews.get(keyOf(subject)) ??
      new LiveReview(subject, session, this.parts.project, (changed, reloading) => {
        this.files.reload(reloading);
        this.changed.fire({ live: changed, reloading });
      });
    this.reviews.set(keyOf(subject), live);
    return live;
  }

  /** Computes a review from the files as they are now. The sidebar's list is brought up to date with it. */
  async compute(session: EditorSession, subject: Subject): Promise<Review> {
    const live = this.reviewOf(session, subject);
    const agentIds = workOf(session.tree, subject).map(({ agentId }) => agentId);
    live.isStale = true;
    this.parts.reporter.run(() => session.send({ type: "refreshChanges", agentIds }));
    const review = await live.update();
    if (!review) throw new Refusal("No agent has changes to show.");
    return review;
  }

  /** Opens all of a review's files in one tab, and says what the diff cannot show. */
  async show(session: EditorSession, subject: Subject, name: string): Promise<void> {
    const review = await this.compute(session, subject);
    const live = this.reviewOf(session, subject);
    if (review.files.length === 0)
      throw new Refusal(["Landing this work would change no file.", ...describeReview(review)].join(" "));
    await this.open(live, review, name);
    // The title and the sidebar name the files that do not land, and the tree shows who is still at work.
    const isReady = workOf(session.tree, subject).every((work) => work.isReady);
    const warnings = describeReview({
      ...review,
      leftOut: {},
      leftBehind: {},
      refusal: isReady ? review.refusal : undefined,
    });
    if (warnings.length > 0) this.parts.reporter.tell("warning", warnings.join(" "));
  }

  private open(live: LiveReview, review: Review, wanted: string): Promise<void> {
    return this.opening.run(async () => {
      const { subject, session } = live;
      const key = keyOf(subject);
      const old = this.tabs.get(key);
      const isTaken = (name: string): boolean =>
        [...this.tabs].some(([other, tab]) => other !== key && tab.name === name && findTabs(tab).length > 0);
      let name = wanted;
      for (let count = 1; isTaken(name); count++)
        name = `${wanted}: ${oneLine(session.tree.title, 30)}${count > 1 ? ` ${count}` : ""}`;
      for (const [other, tab] of this.tabs) if (tab.name === name) this.tabs.delete(other);

      const { activeTextEditor, visibleTextEditors } = vscode.window;
      const onScreen = [activeTextEditor ?? [], ...visibleTextEditors]
        .flat()
        .find(({ document }) => live.shows(document.uri));
      const tab = tabFor(subject, name, review);
      const side = { cwd: session.tree.cwd, ...subject };
      const reveal = old && findTabs(old).length > 0 ? onScreen?.document.uri.path.slice(1) : undefined;
      this.tabs.set(key, tab);
      await showFiles(tab.title, review.files, [{ ...side, isOld: true }, side], reveal);
      // As a preview, the tab would give way to the next file that the user looks at.
      await vscode.commands.executeCommand("workbench.action.keepEditor");
      await closeTabs(old ? findTabs(old).filter(({ isActive, group }) => !isActive || !group.isActive) : []);
      const own = [...this.tabs.values()].filter((one) => one.subject.sessionId === subject.sessionId);
      await this.parts.storage.write(
        `diffs ${subject.sessionId}`,
        own.filter((one) => one === tab || findTabs(one).length > 0),
      );
    });
  }

  /** After a reload, the editor asks for its open diffs before their session has been opened. */
  private async commitsOf(subject: Subject): Promise<Review & { at: number }> {
    const session = await this.parts.sessions.settled(subject.sessionId);
    const live = session ? this.reviewOf(session, subject) : this.reviews.get(keyOf(subject));
    if (!live?.latest) await live?.update();
    if (!live?.latest)
      throw vscode.FileSystemError.FileNotFound("This work has landed, or its session is not open.");
    return live.latest;
  }

  private afterEvent(sessionId: string, event: JournalEvent): void {
    // A landing changes the checkout, which every session's work is compared with.
    if (CHANGES_WORK.test(event.type))
      this.markStale(event.type.startsWith("landing.") ? undefined : sessionId);
  }

  /** A hand edit in a worktree is part of its agent's work. One in the checkout changes what any work merges with. */
  private afterEdit(uris: readonly vscode.Uri[]): void {
    if (uris.length === 0) return;
    for (const { tree, send } of this.parts.sessions.all) {
      const branches = [
        ...tree.agents.map(({ worktree }) => worktree?.branch),
        ...Object.keys(tree.landing.earlier),
      ];
      const edited = branches.filter((branch) => branch && uris.some((uri) => isInWorktree(uri, branch)));
      const agentIds = tree.agents
        .filter(({ worktree }) => worktree && edited.includes(worktree.branch))
        .map(({ agentId }) => agentId);
      if (edited.length > 0) this.parts.reporter.run(() => send({ type: "refreshChanges", agentIds }));
    }
    this.markStale();
  }

  private followActiveTab(): void {
    const { activeTab } = vscode.window.tabGroups.activeTabGroup;
    if (activeTab === this.activeTab) return;
    this.activeTab = activeTab;
    if (this.opening.isUnused) this.markStale();
  }

  private markStale(sessionId?: string): void {
    for (const live of this.reviews.values())
      if ((sessionId ?? live.subject.sessionId) === live.subject.sessionId) live.isStale = true;
    this.schedule();
  }

  private schedule(): void {
    this.isWanted = true;
    if (this.isSweeping || this.reviews.size === 0) return;
    this.isSweeping = true;
    void this.sweep();
  }

  private async sweep(): Promise<void> {
    for (let took = 0; this.isWanted;) {
      await sleep(Math.max(MIN_PAUSE_MS, PAUSE_RATIO * took));
      this.isWanted = false;
      const began = performance.now();
      for (const live of [...this.reviews.values()])
        await this.bringUpToDate(live).catch(this.parts.reporter.logWarning);
      took = performance.now() - began;
    }
    this.isSweeping = false;
  }

  /** Only a review that is on screen is computed. The others are when they come on screen. */
  private async bringUpToDate(live: LiveReview): Promise<void> {
    const { session, subject } = live;
    const tab = this.tabs.get(keyOf(subject));
    const isShown = tab !== undefined && findTabs(tab).some(({ isActive }) => isActive);
    const latest = session.tree.landing.landings.at(-1);
    if (session.isClosed || (latest && !latest.outcome && latest.step === "applying")) return;
    if (!isShown && !vscode.window.visibleTextEditors.some(({ document }) => live.shows(document.uri)))
      return;
    const review = await live.update();
    if (!tab || !isShown || tab !== this.tabs.get(keyOf(subject))) return;
    if (!review?.files.length) {
      // After a landing the diff shows what landed. After a discard it would show work that is gone.
      const hasLanded = session.tree.landing.landings.some(
        ({ outcome, undone, branches }) =>
          outcome?.status === "landed" &&
          !undone &&
          branches.some((branch) => live.latest?.branches.includes(branch)),
      );
      return review || !hasLanded ? closeTabs(findTabs(tab)) : undefined;
    }
    const next = tabFor(subject, tab.name, review);
    if (next.title !== tab.title || next.listing !== tab.listing) await this.replace(live, review, tab, next);
  }

  /** A new tab takes the keyboard, so it must not open while the user may be typing. */
  private async replace(live: LiveReview, review: Review, tab: DiffTab, next: DiffTab): Promise<void> {
    const { window, workspace } = vscode;
    const keyboard = this.view?.keyboard ?? "elsewhere";
    if (keyboard === "busy") return;
    const isCommenting = workspace.textDocuments.some(
      (one) => one.uri.scheme === "comment" && one.getText() !== "",
    );
    // An extension cannot tell whether a terminal has the keyboard.
    const mayBeInTerminal = keyboard === "elsewhere" && window.terminals.length > 0;
    if (
      !isCommenting &&
      !mayBeInTerminal &&
      findTabs(tab).some(({ isActive, group }) => isActive && group.isActive)
    ) {
      await this.open(live, review, tab.name);
      if (keyboard === "idle") await this.view?.reveal();
    } else if (this.announced.get(tab) !== next.listing) {
      this.announced.set(tab, next.listing);
      const command = (live.subject.agentId ?? live.subject.branch) ? "openDiff" : "openCombinedDiff";
      this.parts.reporter.tell("warning", `"${tab.name}" no longer lists the files that would land.`, {
        "Update the Diff": [command, live.subject],
      });
    }
  }
}

/** A worktree's folder is named after its branch. */
export function isInWorktree({ scheme, path }: vscode.Uri, branch: string): boolean {
  return scheme === "file" && path.includes(`${branch.slice(branch.indexOf("/"))}/`);
}
