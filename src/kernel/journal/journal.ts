import { messageOf } from "../../platform/errors.js";
import { Secrets } from "../../platform/secrets.js";
import type { Log } from "../../platform/storage/json-lines.js";
import type { EventBody, JournalEvent, LiveEvent } from "../../protocol/events.js";
import { foldTree } from "../../protocol/fold.js";
import { findAgent, type AgentNode, type Tree } from "../../protocol/tree.js";

type Listener = (event: JournalEvent | LiveEvent) => void;

/** Append first, derive state: whatever happens in a session is recorded here, and the tree follows. */
export class Journal {
  /** No event holds any of these, on the disk or on its way to a screen. */
  readonly secrets = new Secrets();
  private readonly listeners = new Set<Listener>();
  private readonly unannounced: JournalEvent[] = [];

  constructor(
    private readonly log: Log<JournalEvent>,
    private folded: Tree,
  ) {}

  get tree(): Tree {
    return this.folded;
  }

  agent(agentId: string): AgentNode {
    const agent = findAgent(this.folded, agentId);
    if (!agent) throw new Error(`This session has no agent ${agentId}.`);
    return agent;
  }

  /** The tree changes at once; the file follows. */
  record(body: EventBody): void {
    const event = { ...this.secrets.redactData(body), time: new Date().toISOString() };
    this.log.append(event);
    this.folded = foldTree(this.folded, event);
    // A listener may record in its turn. Every listener still sees the events in the journal's order.
    if (this.unannounced.push(event) > 1) return;
    for (const next of this.unannounced) this.show(next);
    this.unannounced.length = 0;
  }

  /** Await this between a record and the spending or side effect that it announces. */
  flush(durable = true): Promise<void> {
    return this.log.flush(durable);
  }

  notice(level: "info" | "warning" | "error", text: string, agentId?: string): void {
    const shown = this.secrets.redact(text);
    const told = this.folded.notices.some((notice) => notice.text === shown && notice.agentId === agentId);
    if (!told) this.record({ type: "notice", level, text, agentId });
  }

  /** A listener that throws must not break off the work that the event tells of, nor keep it from the others. */
  show(event: JournalEvent | LiveEvent): void {
    for (const listener of this.listeners) {
      try {
        listener(event);
      } catch (error) {
        if (event.type !== "notice")
          this.notice("error", `A listener to the session failed: ${messageOf(error)}`);
      }
    }
  }

  subscribe(listener: Listener): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  close(): Promise<void> {
    return this.log.close();
  }
}
