import { messageOf } from "../../platform/errors.js";
import { Secrets } from "../../platform/secrets.js";
import type { Log } from "../../platform/storage/json-lines.js";
import type { EventBody, JournalEvent, LiveEvent } from "../../protocol/events.js";
import { foldTree } from "../../protocol/fold.js";
import { findAgent, type AgentNode, type Tree } from "../../protocol/tree.js";

type Listener = (event: JournalEvent | LiveEvent) => void;

/** Records everything that happens in a session. The tree of agents is derived from these events. */
export class Journal {
  /** These are redacted from every event before it is stored or shown. */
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

  /** Updates the tree at once. The event reaches the file later: see `flush`. */
  record(body: EventBody): void {
    const event = { ...this.secrets.redactData(body), time: new Date().toISOString() };
    this.log.append(event);
    this.folded = foldTree(this.folded, event);
    // A listener may itself record events. They are queued, so that every listener sees the journal's order.
    if (this.unannounced.push(event) > 1) return;
    for (const next of this.unannounced) this.show(next);
    this.unannounced.length = 0;
  }

  /** Await this after recording an event and before the spending or side effect that the event describes. */
  flush(durable = true): Promise<void> {
    return this.log.flush(durable);
  }

  notice(level: "info" | "warning" | "error", text: string, agentId?: string, about?: "team"): void {
    const shown = this.secrets.redact(text);
    const told = this.folded.notices.some((notice) => notice.text === shown && notice.agentId === agentId);
    if (!told) this.record({ type: "notice", level, text, agentId, ...(about && { about }) });
  }

  /** Sends an event to the listeners. One that throws must not interrupt the caller or the other listeners. */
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
