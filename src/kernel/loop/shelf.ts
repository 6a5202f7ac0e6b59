import type { Conversation } from "./conversation.js";

const ROOM = 16;

/** What a transcript's first `offset` bytes add up to. */
export interface Shelved {
  conversation: Conversation;
  offset: number;
}

/**
 * The conversations of agents that are woken often, so that a wake reads only what is new. A transcript only
 * grows, so what is kept here stays true though the agent has since run elsewhere.
 */
export class Shelf {
  private readonly kept = new Map<string, Shelved>();

  take(agentId: string): Shelved | undefined {
    const shelved = this.kept.get(agentId);
    this.kept.delete(agentId);
    return shelved;
  }

  put(agentId: string, shelved: Shelved): void {
    this.kept.set(agentId, shelved);
    const [oldest] = this.kept.keys();
    if (this.kept.size > ROOM && oldest !== undefined) this.kept.delete(oldest);
  }
}
