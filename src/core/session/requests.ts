import { promptTokens } from "../../protocol/agent.js";
import { plural } from "../../protocol/format.js";
import type { AgentNode } from "../../protocol/tree.js";
import type { AdmitRequest, Settlement } from "../agent/link.js";
import type { Fault } from "../agent/model.js";
import { backoffMs } from "../budget/pacing.js";
import type { Grant, Scheduler } from "../budget/scheduler.js";
import type { Stagger } from "../budget/stagger.js";
import { cacheMissCause, isFork } from "../dispatch/fork.js";
import type { Settings } from "../setup/settings.js";
import { sleep } from "../waiting.js";
import type { Journal } from "./journal.js";
import type { Pauses } from "./pauses.js";
import type { Underway } from "./underway.js";

export interface RequestParts {
  journal: Journal;
  scheduler: Scheduler;
  stagger: Stagger;
  pauses: Pauses;
  underway: Underway;
  settings: () => Settings;
  /** When each agent's latest request started. */
  sentAt: Map<string, number>;
}

/** An endpoint that has never answered is more likely mistyped than down. */
const ATTEMPTS_AT_FIRST_CONTACT = 3;

/** The host's side of one running agent's model requests, which come one at a time. */
export class Requests {
  private open:
    { attemptId: string; size: AdmitRequest; idleMs: number | undefined; end: () => void } | undefined;
  private failures = 0;
  private hasBeenAnswered = false;
  /** What it has in common with its siblings, if this is its first run. */
  private readonly prefix: string | undefined;

  constructor(
    private readonly parts: RequestParts,
    private readonly agent: AgentNode,
    private readonly signal: AbortSignal,
  ) {
    const { parentId, contextTokens, forkOffset, agentType, model, tools } = agent;
    if (parentId === null || contextTokens > 0) return;
    this.prefix = JSON.stringify(isFork(agent) ? [parentId, forkOffset] : [agentType, model, tools]);
  }

  async admit(size: AdmitRequest): Promise<Grant> {
    const { scheduler, stagger, pauses, underway, sentAt } = this.parts;
    const { agentId, parentId, model } = this.agent;
    const { prefix, signal } = this;
    if (prefix && !this.hasBeenAnswered) {
      const hold = { cause: "cache", reason: "A sibling is writing the cache that they share" } as const;
      await stagger.follow(prefix, agentId, signal, () => pauses.show(agentId, "running", hold));
    }
    const grant = await scheduler.admit(
      { ...size, agentId, model, onHold: (state, hold) => pauses.show(agentId, state, hold) },
      signal,
    );
    const { attemptId } = grant;
    const fault = { kind: "lasting", message: "The request was not sent.", mayBeBilled: false } as const;
    // At once, for a loop whose thread has died waits for nothing more, and nobody would settle the attempt.
    const withdraw = (): void => scheduler.settle({ attemptId, fault });
    signal.addEventListener("abort", withdraw);
    let end: (() => void) | undefined;
    try {
      signal.throwIfAborted();
      pauses.show(agentId, "running");
      await pauses.flush(agentId, signal);
      end = await underway.begin(signal);
      signal.throwIfAborted();
      const last = sentAt.get(agentId) ?? sentAt.get(parentId ?? "");
      this.open = { attemptId, size, idleMs: last && Date.now() - last, end };
      sentAt.set(agentId, Date.now());
      return grant;
    } catch (error) {
      end?.();
      withdraw();
      throw error;
    } finally {
      signal.removeEventListener("abort", withdraw);
    }
  }

  noteResponse(spentForMs: number | undefined): void {
    this.parts.scheduler.noteResponse(spentForMs);
    if (this.prefix) this.parts.stagger.noteResponse(this.prefix);
  }

  /** Whether to try again, once it is time to. */
  async settle(settlement: Settlement): Promise<boolean> {
    const { open } = this;
    if (open?.attemptId !== settlement.attemptId) return false;
    this.open = undefined;
    this.parts.scheduler.settle(settlement);
    open.end();
    const { usage, fault } = settlement;
    if (fault) return this.retry(fault);

    if (usage && promptTokens(usage) > 0 && isFork(this.agent) && !this.hasBeenAnswered && !open.size.aside) {
      const use = {
        expectedTokens: open.size.cachedTokens,
        readTokens: usage.cacheReadTokens,
        writtenTokens: usage.cacheWriteTokens,
      };
      const cause = cacheMissCause({ ...use, idleMs: open.idleMs });
      if (cause) this.parts.journal.record({ type: "agent.cacheMissed", agentId: this.agent.agentId, cause });
    }
    this.hasBeenAnswered = true;
    this.failures = 0;
    return false;
  }

  /** An attempt that is still open lost its thread. */
  close(): void {
    if (this.prefix) this.parts.stagger.leave(this.prefix, this.agent.agentId);
    if (!this.open) return;
    this.parts.scheduler.forfeit(this.open.attemptId);
    this.open.end();
    this.open = undefined;
  }

  private async retry({ kind, message }: Fault): Promise<boolean> {
    const { scheduler, pauses, settings } = this.parts;
    const { agentId } = this.agent;
    if (this.signal.aborted || !["busy", "broken", "unreachable"].includes(kind)) return false;
    const { maxAttempts, retryDelayMs } = settings();
    this.failures++;
    if (
      kind === "unreachable" &&
      !scheduler.hasReached &&
      this.failures >= Math.min(maxAttempts, ATTEMPTS_AT_FIRST_CONTACT)
    )
      return false;
    if (this.failures >= maxAttempts) {
      this.failures = 0;
      await pauses.pause(
        agentId,
        `${message} (${plural(maxAttempts, "attempt")} failed: the "maxAttempts" setting)`,
        this.signal,
      );
    } else {
      pauses.show(agentId, "running", { cause: kind === "busy" ? "rate-limit" : "network", reason: message });
      await sleep(backoffMs(this.failures, retryDelayMs), this.signal);
    }
    return true;
  }
}
