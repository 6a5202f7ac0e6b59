import type { WaitReason } from "../../protocol/agent.js";
import { messageOf } from "../../platform/errors.js";
import { abortable, deferred } from "../../platform/async.js";
import type { Journal } from "../journal/journal.js";

/** Records why an agent is waiting, and pauses it when only the user can help. */
export class Pauses {
  private resumed = deferred();

  constructor(
    private readonly journal: Journal,
    private readonly interactive: boolean,
  ) {}

  /** Records only a change, so that the agent's `since` time stays correct. */
  show(agentId: string, state: "queued" | "running" | "paused", hold?: WaitReason): void {
    const agent = this.journal.agent(agentId);
    if (agent.state !== state || agent.hold?.reason !== hold?.reason) {
      this.journal.record({ type: "agent.state", agentId, state, hold });
    }
  }

  /** Waits for the user to resume. If there is no user, it throws the reason instead. */
  async pause(agentId: string, reason: string, signal: AbortSignal, needsKey?: boolean): Promise<void> {
    if (!this.interactive) throw new Error(reason);
    const { promise } = this.resumed;
    this.show(agentId, "paused", { cause: "fault", reason, ...(needsKey && { needsKey }) });
    await abortable(promise, signal);
    this.show(agentId, "running");
  }

  resume(): void {
    this.resumed.resolve();
    this.resumed = deferred();
  }

  /** Flushes the journal before the agent spends or changes anything. The agent pauses while that fails. */
  async flush(agentId: string, signal: AbortSignal): Promise<void> {
    for (;;) {
      try {
        return await this.journal.flush();
      } catch (error) {
        await this.pause(agentId, `The session's journal cannot be written: ${messageOf(error)}`, signal);
      }
    }
  }
}
