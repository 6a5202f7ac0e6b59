import * as vscode from "vscode";
import type { Command } from "../../../protocol/commands.js";
import type { JournalEvent, LiveEvent } from "../../../protocol/events.js";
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
  }

  get tree(): Tree {
    return this.engine.tree;
  }

  /** The session is running, or a landing is under way. */
  get isBusy(): boolean {
    const landing = this.tree.landing.landings.at(-1);
    return this.tree.status === "running" || (landing !== undefined && !landing.outcome);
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
