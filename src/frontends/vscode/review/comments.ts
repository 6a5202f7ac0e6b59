import * as vscode from "vscode";
import { Semaphore } from "../../../platform/async.js";
import type { LineComment } from "../../../protocol/landing.js";
import { unlandedWork } from "../../../protocol/review.js";
import { findAgent, labelOf, type Tree } from "../../../protocol/tree.js";
import type { EditorSession } from "../session/editor-session.js";
import { loadEngine } from "../window/engine.js";
import { Refusal } from "../window/reporter.js";
import type { OpenReviews, ReviewParts } from "./open-reviews.js";
import { sideOf } from "./revisions.js";

/** `path`, `line` and `commit` say where the comment was written. Its thread moves from there as the file changes. */
interface UnsentComment extends LineComment {
  uri: string;
  sessionId: string;
  agentId: string;
  branch?: string;
}

/** Comments on lines of a review. They survive reloads until they are sent, as one message for each agent. */
export class ReviewComments {
  private readonly controller = vscode.comments.createCommentController("skein", "Skein");
  private readonly threads = new Map<vscode.CommentThread, UnsentComment>();
  private readonly restored = new Set<string>();
  private readonly turn = new Semaphore(1);
  private readonly changed = new vscode.EventEmitter<void>();

  readonly onChange = this.changed.event;

  constructor(
    context: vscode.ExtensionContext,
    private readonly parts: ReviewParts,
    private readonly reviews: OpenReviews,
  ) {
    this.controller.options = {
      prompt: "Comment for the agent",
      placeHolder: "What should the agent change here?",
    };
    this.controller.commentingRangeProvider = {
      provideCommentingRanges: ({ uri, lineCount }) =>
        sideOf(uri) ? [new vscode.Range(0, 0, lineCount - 1, 0)] : [],
    };
    const followIn = ({ uri }: vscode.TextDocument): void =>
      void (sideOf(uri) && this.follow((other) => other.toString() === uri.toString()));
    context.subscriptions.push(
      this.controller,
      // The editor shifts a thread when it reads new text, so a thread in such a document is placed after that.
      reviews.onChange(({ live, reloading }) =>
        this.follow(
          (uri) => live.shows(uri) && !reloading.some((other) => other.toString() === uri.toString()),
        ),
      ),
      vscode.workspace.onDidChangeTextDocument(({ document }) => followIn(document)),
    );
  }

  /** Version 1 stored the comments of all a folder's sessions together. */
  restore({ tree }: EditorSession): Promise<void> {
    const { storage } = this.parts;
    const { sessionId } = tree;
    return this.turn.run(async () => {
      if (this.restored.has(sessionId)) return;
      this.restored.add(sessionId);
      const oldKey = storage.windowKey("comments");
      const old = (await storage.read<UnsentComment[]>(oldKey)) ?? [];
      const moved = old.filter((comment) => comment.sessionId === sessionId);
      const saved = (await storage.read<UnsentComment[]>(`comments ${sessionId}`)) ?? moved;
      if (saved.length === 0) return;
      for (const comment of saved)
        this.fill(
          this.controller.createCommentThread(vscode.Uri.parse(comment.uri), rangeAt(comment.line), []),
          comment,
          tree,
        );
      await this.save(sessionId);
      if (moved.length > 0)
        await storage.write(
          oldKey,
          old.filter((comment) => !moved.includes(comment)),
        );
      this.follow((uri) => sideOf(uri)?.sessionId === sessionId);
    });
  }

  /** How many unsent comments each agent of the session has. */
  countsByAgent(sessionId: string | undefined): Record<string, number> {
    const counts: Record<string, number> = {};
    for (const comment of this.threads.values())
      if (comment.sessionId === sessionId) counts[comment.agentId] = (counts[comment.agentId] ?? 0) + 1;
    return counts;
  }

  /** In a combined diff, the comment is for the agent that wrote the line. With `sends`, it goes at once. */
  async add({ thread, text }: vscode.CommentReply, sends = false): Promise<void> {
    const side = sideOf(thread.uri);
    if (!side) return;
    if (!text.trim()) throw new Refusal("The comment is empty. Say what the agent should change.");
    const { cwd, sessionId, isOld } = side;
    const session = await this.parts.sessions.require(sessionId);
    const live = this.reviews.reviewOf(session, side);
    const review = live.latest;
    const { start, end } = thread.range ?? rangeAt(1);
    const place = { path: thread.uri.path.slice(1), line: start.line + 1, isOld };
    const { branchAtLine } = await loadEngine();
    const branch =
      review &&
      ((await branchAtLine(await this.parts.project.git(cwd), review, place)) ?? review.branches[0]);
    const agentId = branch && live.authors.get(branch);
    if (!review || !agentId) throw new Refusal("This diff is out of date. Open it again.");

    const document = await vscode.workspace.openTextDocument(thread.uri);
    const quote = side.asText
      ? undefined
      : document.getText(new vscode.Range(start.line, 0, end.line, Number.MAX_SAFE_INTEGER));
    const commit = isOld ? review.base : review.tip;
    this.fill(
      thread,
      { uri: thread.uri.toString(), sessionId, agentId, branch, ...place, commit, quote, text },
      session.tree,
    );
    await this.save(sessionId);
    if (sends) await this.send(session, agentId);
  }

  /** Sends the comments of one agent, or of every agent that has some. */
  send(session: EditorSession, only: string | undefined): Promise<void> {
    return this.turn.run(async () => {
      const { tree } = session;
      const waiting = [...this.threads].filter(
        ([, one]) => one.sessionId === tree.sessionId && (only ?? one.agentId) === one.agentId,
      );
      if (waiting.length === 0)
        throw new Refusal("No comment is waiting. Open a diff, and press + beside a line.");
      const earlier = unlandedWork(tree).filter(({ isEarlier }) => isEarlier);
      const targetOf = ({ agentId, branch }: UnsentComment): [string, string | undefined] => [
        agentId,
        earlier.find((work) => work.branch === branch)?.branch,
      ];
      for (const [agentId, branch] of new Map(
        waiting.map(([, one]) => [targetOf(one).join(), targetOf(one)]),
      ).values()) {
        const own = waiting.filter(([, one]) => targetOf(one).join() === [agentId, branch].join());
        const comments = own.map(([, { path, line, commit, isOld, quote, text }]) => ({
          path,
          line,
          commit,
          isOld,
          quote,
          text,
        }));
        await session.send({ type: "comment", agentId, branch, comments });
        await this.remove(own.map(([thread]) => thread));
      }
    });
  }

  async remove(threads: vscode.CommentThread[]): Promise<void> {
    const sessionIds = new Set(threads.flatMap((thread) => this.threads.get(thread)?.sessionId ?? []));
    for (const thread of threads) {
      this.threads.delete(thread);
      thread.dispose();
    }
    for (const sessionId of sessionIds) await this.save(sessionId);
  }

  private fill(thread: vscode.CommentThread, comment: UnsentComment, tree: Tree): void {
    const agent = findAgent(tree, comment.agentId);
    thread.comments = [{ author: { name: "You" }, body: comment.text, mode: vscode.CommentMode.Preview }];
    thread.label = agent ? `For ${labelOf(agent)}, not sent yet` : "Not sent yet";
    thread.canReply = false;
    thread.collapsibleState = vscode.CommentThreadCollapsibleState.Expanded;
    this.threads.set(thread, comment);
  }

  /** Moves the threads of some documents to where their lines are now. */
  private follow(isIn: (uri: vscode.Uri) => boolean): void {
    const { sessions, reporter } = this.parts;
    const place = async (thread: vscode.CommentThread, comment: UnsentComment): Promise<void> => {
      const side = sideOf(thread.uri);
      const session = await sessions.settled(comment.sessionId);
      const live = side && session && this.reviews.reviewOf(session, side);
      const review = live?.latest;
      if (!side || !review || !comment.commit) return;
      const { followLine } = await loadEngine();
      const { line } = await followLine(
        await this.parts.project.git(side.cwd),
        comment.commit,
        side.isOld ? review.base : review.tip,
        comment,
      );
      if (this.threads.has(thread) && live.latest?.at === review.at) thread.range = rangeAt(line);
    };
    for (const [thread, comment] of this.threads)
      if (isIn(thread.uri)) place(thread, comment).catch(reporter.logWarning);
  }

  private async save(sessionId: string): Promise<void> {
    const own = [...this.threads.values()].filter((comment) => comment.sessionId === sessionId);
    await this.parts.storage.write(`comments ${sessionId}`, own.length > 0 ? own : undefined);
    this.changed.fire();
  }
}

function rangeAt(line: number): vscode.Range {
  return new vscode.Range(line - 1, 0, line - 1, 0);
}
