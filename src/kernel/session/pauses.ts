import type { WaitReason } from "../../protocol/agent.js";
import { messageOf } from "../../platform/errors.js";
import { abortable, deferred } from "../../platform/async.js";
import { lineageOf } from "../../protocol/tree.js";
import type { Journal } from "../journal/journal.js";

/** Records why an agent is waiting, and pauses it when only the user can help. */
export class Pauses {
  private resumed = deferred();
  private unpaused = deferred();
  /** One entry for each wait for the user. Several calls of one agent can each meet a fault. */
  private readonly waits = new Set<{ agentId: string }>();

  constructor(
    private readonly journal: Journal,
    private readonly interactive: boolean,
  ) {}

  /** Records only a change, so that the agent's `since` time stays correct. */
  show(agentId: string, state: "queued" | "running" | "paused", hold?: WaitReason): void {
    // The agent's other calls go on meanwhile, and must not hide that it needs the user.
    if (state !== "paused" && [...this.waits].some((wait) => wait.agentId === agentId)) return;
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
    const wait = { agentId };
    this.waits.add(wait);
    await abortable(promise, signal).finally(() => this.waits.delete(wait));
    this.show(agentId, "running");
  }

  /** Pauses or resumes a job and all below it, at the user's request. */
  setPaused(agentId: string, paused: boolean): void {
    if (paused === (this.journal.agent(agentId).isPaused ?? false)) return;
    this.journal.record({ type: "agent.paused", agentId, paused });
    this.unpaused.resolve();
    this.unpaused = deferred();
  }

  /** Whether the user has paused the agent, or a job above it. */
  isPaused(agentId: string): boolean {
    return lineageOf(this.journal.tree, agentId).some(({ isPaused }) => isPaused);
  }

  async untilResumed(agentId: string, signal: AbortSignal): Promise<void> {
    while (this.isPaused(agentId)) {
      if (!this.journal.agent(agentId).isPaused)
        this.show(agentId, "paused", { cause: "pause", reason: "Paused by the user" });
      await abortable(this.unpaused.promise, signal);
    }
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
