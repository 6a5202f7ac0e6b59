import { plural } from "../../protocol/format.js";
import type { Journal } from "../../kernel/journal/journal.js";
import { Semaphore } from "../../platform/async.js";

/** Keeps sixteen agents from starting sixteen builds on two cores. */
export class CommandQueue {
  private readonly slots: Semaphore;

  constructor(
    private readonly journal: Journal,
    private readonly limit: number,
  ) {
    this.slots = new Semaphore(limit);
  }

  /** Resolves to the release. While the agent waits, the tree says what for. */
  async enter(agentId: string, signal: AbortSignal): Promise<() => void> {
    const { state, hold: before } = this.journal.agent(agentId);
    if (!this.slots.isFull || state === "ended") return this.slots.acquire(signal);
    const reason = `Waiting to run a command: maxCommands allows ${plural(this.limit, "command")} at once`;
    this.journal.record({ type: "agent.state", agentId, state, hold: { cause: "slot", reason } });
    try {
      return await this.slots.acquire(signal);
    } finally {
      if (this.journal.agent(agentId).hold?.reason === reason)
        this.journal.record({ type: "agent.state", agentId, state, hold: before });
    }
  }
}
