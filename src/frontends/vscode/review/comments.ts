import * as vscode from "vscode";
import type { LineComment } from "../../../protocol/landing.js";
import type { EditorSession } from "../session/editor-session.js";
import { Refusal } from "../window/reporter.js";
import type { Storage } from "../window/storage.js";
import { authorOf } from "./revisions.js";

interface UnsentComment extends LineComment {
  uri: string;
  sessionId: string;
  agentId: string;
}

/** Comments on lines of an agent's diff. They survive reloads until they are sent, as one message. */
export class ReviewComments {
  private readonly controller = vscode.comments.createCommentController("skein", "Skein");
  private readonly threads = new Map<vscode.CommentThread, UnsentComment>();
  private readonly changed = new vscode.EventEmitter<void>();

  readonly onChange = this.changed.event;

  constructor(
    context: vscode.ExtensionContext,
    private readonly storage: Storage,
  ) {
    context.subscriptions.push(this.controller);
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
    const saved = await this.storage.read<UnsentComment[]>(this.storage.windowKey("comments"));
    for (const comment of saved ?? []) {
      const range = new vscode.Range(comment.line - 1, 0, comment.line - 1, 0);
      this.fill(this.controller.createCommentThread(vscode.Uri.parse(comment.uri), range, []), comment);
    }
  }

  /** How many unsent comments each agent of the session has. */
  countsByAgent(sessionId: string | undefined): Record<string, number> {
    const counts: Record<string, number> = {};
    for (const comment of this.threads.values())
      if (comment.sessionId === sessionId) counts[comment.agentId] = (counts[comment.agentId] ?? 0) + 1;
    return counts;
  }

  /** Returns the id of the agent that the comment is for. */
  async add({ thread, text }: vscode.CommentReply): Promise<string | undefined> {
    const author = authorOf(thread.uri);
    if (!author) return undefined;
    const { start, end } = thread.range ?? new vscode.Range(0, 0, 0, 0);
    const document = await vscode.workspace.openTextDocument(thread.uri);
    const quote = document.getText(new vscode.Range(start.line, 0, end.line, Number.MAX_SAFE_INTEGER));
    const { sessionId, agentId } = author;
    const place = { uri: thread.uri.toString(), path: thread.uri.path.slice(1), line: start.line + 1 };
    this.fill(thread, { sessionId, agentId, ...place, quote, text });
    await this.save();
    return agentId;
  }

  private fill(thread: vscode.CommentThread, comment: UnsentComment): void {
    thread.comments = [{ author: { name: "You" }, body: comment.text, mode: vscode.CommentMode.Preview }];
    thread.label = "Not sent yet";
    thread.canReply = false;
    this.threads.set(thread, comment);
  }

  /** Sends the comments of one agent, or of every agent that has some. */
  async send(session: EditorSession, only: string | undefined): Promise<void> {
    const { id } = session.engine;
    const agentIds = Object.keys(this.countsByAgent(id)).filter((agentId) => (only ?? agentId) === agentId);
    if (agentIds.length === 0)
      throw new Refusal("No comment is waiting. Open an agent's diff, and press + beside a line.");
    for (const agentId of agentIds) {
      const own = [...this.threads].filter(([, one]) => one.sessionId === id && one.agentId === agentId);
      const comments = own.map(([, { path, line, quote, text }]) => ({ path, line, quote, text }));
      await session.send({ type: "comment", agentId, comments });
      await this.remove(own.map(([thread]) => thread));
    }
  }

  async remove(threads: vscode.CommentThread[]): Promise<void> {
    for (const thread of threads) {
      this.threads.delete(thread);
      thread.dispose();
    }
    await this.save();
  }

  private async save(): Promise<void> {
    await this.storage.write(this.storage.windowKey("comments"), [...this.threads.values()]);
    this.changed.fire();
  }
}
