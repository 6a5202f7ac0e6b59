import * as vscode from "vscode";
import type { LineComment } from "../../../protocol/landing.js";
import type { CommandTarget } from "../../../protocol/sidebar.js";
import type { Commands } from "../commands/table.js";
import { Refusal } from "../window/reporter.js";
import type { CurrentSession } from "../session/window-sessions.js";
import { Storage } from "../window/storage.js";
import { authorOf } from "./revisions.js";

interface Unsent extends LineComment {
  uri: string;
  sessionId: string;
  agentId: string;
}

/** Comments on lines of an agent's diff. They wait, through reloads too, until they go as one message. */
export class ReviewComments implements vscode.Disposable {
  private readonly controller = vscode.comments.createCommentController("skein", "Skein");
  private readonly key = Storage.ofWindow("comments");
  private readonly threads = new Map<vscode.CommentThread, Unsent>();
  private readonly changed = new vscode.EventEmitter<void>();

  readonly onChange = this.changed.event;

  readonly commands: Commands<never> = {
    addComment: (reply: vscode.CommentReply) => this.add(reply),
    addCommentAndSend: async (reply: vscode.CommentReply) => this.send((await this.add(reply))?.agentId),
    deleteComment: (thread: vscode.CommentThread) => this.remove([thread]),
    sendComments: ({ agentId }: CommandTarget) => this.send(agentId),
  };

  constructor(
    private readonly current: CurrentSession,
    private readonly storage: Storage,
  ) {
    this.controller.options = {
      prompt: "Comment for the agent",
      placeHolder: "What should the agent change here?",
    };
    this.controller.commentingRangeProvider = {
      provideCommentingRanges: ({ uri, lineCount }) =>
        authorOf(uri) ? [new vscode.Range(0, 0, lineCount - 1, 0)] : [],
    };
  }

  async restore(): Promise<void> {
    for (const comment of (await this.storage.read<Unsent[]>(this.key)) ?? []) {
      const range = new vscode.Range(comment.line - 1, 0, comment.line - 1, 0);
      this.fill(this.controller.createCommentThread(vscode.Uri.parse(comment.uri), range, []), comment);
    }
  }

  /** How many wait for each agent of the open session. */
  get counts(): Record<string, number> {
    const counts: Record<string, number> = {};
    for (const [, { agentId }] of this.ofSession()) counts[agentId] = (counts[agentId] ?? 0) + 1;
    return counts;
  }

  dispose(): void {
    this.controller.dispose();
  }

  private ofSession(): [vscode.CommentThread, Unsent][] {
    return [...this.threads].filter(([, { sessionId }]) => sessionId === this.current.session?.id);
  }

  private async add({ thread, text }: vscode.CommentReply): Promise<Unsent | undefined> {
    const author = authorOf(thread.uri);
    if (!author) return undefined;
    const { start, end } = thread.range ?? new vscode.Range(0, 0, 0, 0);
    const document = await vscode.workspace.openTextDocument(thread.uri);
    const quote = document.getText(new vscode.Range(start.line, 0, end.line, Number.MAX_SAFE_INTEGER));
    const { sessionId, agentId } = author;
    const comment = {
      sessionId,
      agentId,
      uri: thread.uri.toString(),
      path: thread.uri.path.slice(1),
      line: start.line + 1,
      quote,
      text,
    };
    this.fill(thread, comment);
    await this.save();
    return comment;
  }

  private fill(thread: vscode.CommentThread, comment: Unsent): void {
    thread.comments = [{ author: { name: "You" }, body: comment.text, mode: vscode.CommentMode.Preview }];
    thread.label = "Not sent yet";
    thread.canReply = false;
    this.threads.set(thread, comment);
  }

  /** To one agent, or to each that has some. */
  private async send(only: string | undefined): Promise<void> {
    await this.current.requireTree();
    const agentIds = Object.keys(this.counts).filter((agentId) => only === undefined || agentId === only);
    if (agentIds.length === 0)
      throw new Refusal("No comment is waiting. Open an agent's diff, and press + beside a line.");
    for (const agentId of agentIds) {
      const own = this.ofSession().filter(([, comment]) => comment.agentId === agentId);
      const comments = own.map(([, { path, line, quote, text }]) => ({ path, line, quote, text }));
      await this.current.send({ type: "comment", agentId, comments });
      await this.remove(own.map(([thread]) => thread));
    }
  }

  private async remove(threads: vscode.CommentThread[]): Promise<void> {
    for (const thread of threads) {
      this.threads.delete(thread);
      thread.dispose();
    }
    await this.save();
  }

  private async save(): Promise<void> {
    await this.storage.write(this.key, [...this.threads.values()]);
    this.changed.fire();
  }
}
