import * as vscode from "vscode";
import type { Command } from "../../../protocol/commands.js";
import type { JournalEvent, LiveEvent } from "../../../protocol/events.js";
import { isBusy } from "../../../protocol/session-list.js";
import type { Session } from "../../../protocol/session.js";
import type { CommandTarget } from "../../../protocol/sidebar.js";
import type { Tree } from "../../../protocol/tree.js";

/** Commands that act on a session, by id without the `skein.` prefix. */
export type SessionCommands = Record<string, (session: EditorSession, target: CommandTarget) => unknown>;

/** A session that is open in the editor. Its listeners, and whatever it owns, are disposed when it closes. */
export class EditorSession {
  private readonly events = new vscode.EventEmitter<JournalEvent>();
  private readonly liveEvents = new vscode.EventEmitter<LiveEvent>();
  private readonly owned: vscode.Disposable[] = [this.events, this.liveEvents];
  private readonly askedAt = new Map<string, number>();

  readonly onEvent = this.events.event;
  readonly onLive = this.liveEvents.event;
  isClosed = false;

  constructor(
    readonly engine: Session,
    /** Unlike `engine.send`, this still works after the session has been reopened with new settings. */
    readonly send: (command: Command) => Promise<void>,
  ) {
    const unsubscribe = engine.subscribe((event) =>
      "time" in event ? this.events.fire(event) : this.liveEvents.fire(event),
    );
    this.own({ dispose: unsubscribe });
    this.onEvent((event) => {
      if (event.type === "permission.asked" || event.type === "question.asked")
        this.askedAt.set(event.requestId, performance.now());
      else if ("requestId" in event) this.askedAt.delete(event.requestId);
    });
  }

  get tree(): Tree {
    return this.engine.tree;
  }

  get isBusy(): boolean {
    return isBusy(this.tree);
  }

  /** Orders the requests and questions of all sessions by their arrival. */
  turnOf(requestId: string): number {
    return this.askedAt.get(requestId) ?? 0;
  }

  own(disposable: vscode.Disposable): void {
    this.owned.push(disposable);
  }

  close(): Promise<void> {
    this.isClosed = true;
    for (const disposable of this.owned) disposable.dispose();
    return this.engine.close("suspend");
  }
}
