import { isDeepStrictEqual } from "node:util";
import { sleep } from "../../platform/async.js";
import { promptTokens } from "../../protocol/agent.js";
import { plural } from "../../protocol/format.js";
import type { AgentNode } from "../../protocol/tree.js";
import { backoffMs, RateLimits } from "../budget/backoff.js";
import { Scheduler } from "../budget/scheduler.js";
import { Stagger } from "../budget/cache-stagger.js";
import { ask, type Connect } from "../loop/ask-model.js";
import type { Admission, RequestLink } from "../loop/host-link.js";
import { sizeOf, wellFormed } from "../model/messages.js";
import {
  NOT_SENT,
  type AdmitRequest,
  type Answer,
  type Attempt,
  type Fault,
  type ModelRequest,
  type Route,
  type Settlement,
  type StreamWatcher,
} from "../model/model.js";
import type { InFlightWork } from "./concurrency.js";
import type { SessionCore } from "./feature.js";
import { cacheMissCause, isFork } from "./fork.js";

const CONSULT_MAX_TOKENS = 4096;

/** An endpoint that has never answered is more likely mistyped than down. */
const ATTEMPTS_AT_FIRST_CONTACT = 3;
/** An attempt that breaks off is charged at its worst case, so it is retried fewer times. */
const BROKEN_ATTEMPTS = { atFirstContact: 2, later: 5 };
const TRANSIENT: readonly Fault["kind"][] = ["busy", "broken", "unreachable"];

type RequestPauses = Pick<SessionCore["pauses"], "show" | "pause" | "flush">;

interface OpenAttempt {
  attemptId: string;
  size: AdmitRequest;
  agentModel: string;
  route: Route;
  idleMs: number | undefined;
  end: () => void;
}

/** A tool's own request to the model. It is admitted, retried and charged to the agent like any other. */
export type Consult = (agent: AgentNode, request: ModelRequest, signal: AbortSignal) => Promise<Answer>;

/** What all of a session's model requests share, such as the scheduler that enforces the cap. */
export class ModelRequests {
  readonly scheduler: Scheduler;
  readonly stagger = new Stagger();
  /** When each agent's latest request started. */
  readonly sentAt = new Map<string, number>();

  constructor(
    readonly core: Pick<SessionCore, "journal" | "pauses" | "settings" | "models">,
    readonly inFlight: InFlightWork,
    rateLimits = new RateLimits(),
  ) {
    this.scheduler = new Scheduler(
      core.journal,
      () => core.models.pricing(),
      rateLimits,
      (model) => core.models.route(model).baseUrl,
    );
  }

  forAgent(agent: AgentNode, signal: AbortSignal): AgentRequests {
    return new AgentRequests(this, agent, signal, this.core.pauses);
  }

  /** With `isUnseen`, the agent's state does not change, since it may not be at work. The request fails where it would pause. */
  consultWith(connect: Connect, isUnseen = false): Consult {
    const unseen: RequestPauses = {
      show: () => undefined,
      pause: (_, reason) => Promise.reject(new Error(reason)),
      flush: () => this.core.journal.flush(),
    };
    return async (agent, request, signal) => {
      const requests = new AgentRequests(this, agent, signal, isUnseen ? unseen : this.core.pauses);
      const host: RequestLink = {
        admit: async (size) => {
          const admission = await requests.admit(size, agent.model);
          if (!admission) throw new Error("The agent's model has changed, so this was not done.");
          return admission;
        },
        relay: (params) => requests.relay(params),
        settle: (settlement) => requests.settle(settlement),
        tell: (news) => news.type === "responding" && requests.noteResponse(news.rateLimitResetMs),
      };
      const size = {
        promptTokens: sizeOf(request).most,
        maxTokens: CONSULT_MAX_TOKENS,
        cachedTokens: 0,
        aside: true,
        searches: request.webSearch?.maxSearches,
      };
      const attempt = await ask({ host, connect, signal }, wellFormed(request), size);
      if ("fault" in attempt) throw new Error(attempt.fault.message);
      return attempt.answer;
    };
  }
}

/** Admits, settles and retries one running agent's model requests, which come one at a time. */
export class AgentRequests {
  private open: OpenAttempt | undefined;
  /** The transient errors since the agent's last answer or pause. */
  private failures: Fault[] = [];
  private hasBeenAnswered = false;
  /** A key for the prompt prefix that the agent shares with its siblings. Only set on its first run. */
  private readonly prefix: string | undefined;

  constructor(
    private readonly shared: ModelRequests,
    private readonly agent: AgentNode,
    private readonly signal: AbortSignal,
    private readonly pauses: RequestPauses,
  ) {
    const { parentId, contextTokens, forkOffset, agentType, model, tools, outputSchema } = agent;
    if (parentId === null || contextTokens > 0) return;
    this.prefix = JSON.stringify(
      isFork(agent) ? [parentId, forkOffset] : [agentType, model, tools, outputSchema],
    );
  }

  /** Resolves to undefined if the agent has been moved from `agentModel` to another. */
  async admit(size: AdmitRequest, agentModel = size.model): Promise<Admission | undefined> {
    const { scheduler, stagger, inFlight, sentAt } = this.shared;
    const { journal, models } = this.shared.core;
    const { agentId, parentId } = this.agent;
    const { prefix, signal, pauses } = this;
    // An agent that is retrying has already waited for its sibling once.
    const isFirst = !this.hasBeenAnswered && this.failures.length === 0;
    if (prefix && isFirst && models.traitsOf(size.model).reportsCache) {
      const hold = { cause: "cache", reason: "A sibling is writing the cache that they share" } as const;
      await stagger.follow(prefix, agentId, signal, () => pauses.show(agentId, "running", hold));
    }
    const grant = await scheduler.admit(
      { ...size, agentId, agentModel, onHold: (state, hold) => pauses.show(agentId, state, hold) },
      signal,
    );
    if (!grant) return undefined;
    const { attemptId } = grant;
    // An abort withdraws the attempt at once. If the loop's thread has died, nobody else would settle it.
    const withdraw = (): void => scheduler.settle({ attemptId, fault: NOT_SENT });
    signal.addEventListener("abort", withdraw);
    let end: (() => void) | undefined;
    try {
      signal.throwIfAborted();
      pauses.show(agentId, "running");
      await pauses.flush(agentId, signal);
      end = await inFlight.begin(signal);
      signal.throwIfAborted();
      if (journal.tree.maxCostUsd < grant.maxCostUsd) {
        // The cap was lowered while the journal was written, so the request must fit again.
        end();
        end = undefined;
        withdraw();
        return await this.admit(size, agentModel);
      }
      const route = models.route(size.model);
      const last = sentAt.get(agentId) ?? sentAt.get(parentId ?? "");
      this.open = { attemptId, size, agentModel, route, idleMs: last && Date.now() - last, end };
      sentAt.set(agentId, Date.now());
      return { ...grant, route };
    } catch (error) {
      end?.();
      withdraw();
      throw error;
    } finally {
      signal.removeEventListener("abort", withdraw);
    }
  }

  /** Makes the admitted attempt for a loop, because the editor's models can be reached only from this thread. */
  relay({ request, maxTokens }: Parameters<RequestLink["relay"]>[0]): Promise<Attempt> {
    const { journal, models } = this.shared.core;
    const { open, agent, signal } = this;
    if (!models.editor || open?.route.api !== "editor")
      return Promise.reject(new Error("No request to the editor's models has been admitted."));
    const watcher: StreamWatcher = {
      onStart: () => this.noteResponse(undefined),
      onText: (kind, text) =>
        open.size.aside || journal.show({ type: "stream", agentId: agent.agentId, kind, text }),
    };
    return models.editor.attempt(journal.secrets.redactData(request), maxTokens, watcher, signal);
  }

  noteResponse(rateLimitResetMs: number | undefined): void {
    if (this.open) this.shared.scheduler.noteResponse(this.open.size.model, rateLimitResetMs);
    if (this.prefix) this.shared.stagger.noteResponse(this.prefix);
  }

  /** Resolves to whether the loop should try again, after any back-off or pause. */
  async settle(settlement: Settlement): Promise<boolean> {
    const { open } = this;
    if (open?.attemptId !== settlement.attemptId) return false;
    this.open = undefined;
    const { usage, fault } = settlement;
    const retryable = fault !== undefined && (TRANSIENT.includes(fault.kind) || fault.needsUser === true);
    this.shared.scheduler.settle(settlement, retryable);
    open.end();
    const { model, aside } = open.size;
    if (fault) {
      if (fault.contextTokens) this.rememberContext(model, fault.contextTokens);
      if (!retryable || this.signal.aborted) return false;
      if (this.shared.core.journal.agent(this.agent.agentId).model !== open.agentModel) return true;
      return fault.needsUser ? this.awaitFix(fault, open) : this.retry(fault, model);
    }

    const isFirstOfFork = isFork(this.agent) && !this.hasBeenAnswered && !aside;
    if (
      isFirstOfFork &&
      usage &&
      promptTokens(usage) > 0 &&
      this.shared.core.models.traitsOf(model).reportsCache
    ) {
      const cause = cacheMissCause({
        expectedTokens: open.size.cachedTokens,
        readTokens: usage.cacheReadTokens,
        writtenTokens: usage.cacheWriteTokens,
        idleMs: open.idleMs,
      });
      if (cause)
        this.shared.core.journal.record({ type: "agent.cacheMissed", agentId: this.agent.agentId, cause });
    }
    this.hasBeenAnswered = true;
    this.failures = [];
    return false;
  }

  /** If an attempt is still open here, its thread has died, so it is charged at its worst case. */
  close(): void {
    if (this.prefix) this.shared.stagger.leave(this.prefix, this.agent.agentId);
    if (!this.open) return;
    this.shared.scheduler.forfeit(this.open.attemptId);
    this.open.end();
    this.open = undefined;
  }

  /** Agents that start later, and a resumed session, then compact before the endpoint has to refuse them. */
  private rememberContext(model: string, contextTokens: number): void {
    const { journal } = this.shared.core;
    const { contextSizes } = journal.tree;
    if (contextSizes?.[model] === contextTokens) return;
    journal.record({
      type: "session.changed",
      changes: { contextSizes: { ...contextSizes, [model]: contextTokens } },
    });
  }

  /**
   * Handles an error that only the user can fix. A subagent pauses without notifying its parent. The coordinator fails,
   * so that the user is offered a retry.
   */
  private async awaitFix({ message, needsKey }: Fault, { route }: OpenAttempt): Promise<boolean> {
    const { core } = this.shared;
    if (!isDeepStrictEqual(route.credentials, core.models.credentialsOf(route.provider))) return true;
    if (this.agent.parentId === null) return false;
    await this.pauses.pause(this.agent.agentId, message, this.signal, needsKey);
    return true;
  }

  private async retry(fault: Fault, model: string): Promise<boolean> {
    const { settings } = this.shared.core;
    const { pauses } = this;
    const { agentId } = this.agent;
    const { kind, message } = fault;
    const { maxAttempts, retryDelayMs } = settings();
    const failed = this.failures.push(fault);
    const broken = this.failures.filter(({ mayBeBilled }) => mayBeBilled).length;
    const hasReached = this.shared.scheduler.hasReached(model);
    if (kind === "unreachable" && !hasReached && failed >= Math.min(maxAttempts, ATTEMPTS_AT_FIRST_CONTACT))
      return false;

    let giveUp: string | undefined;
    if (broken >= BROKEN_ATTEMPTS[hasReached ? "later" : "atFirstContact"]) {
      const cause = hasReached
        ? "A proxy, a VPN or a gateway may be cutting long replies, or the service may be in trouble."
        : `It may not be ${this.shared.core.models.route(model).api === "anthropic" ? "a Messages API" : "the API that the provider's settings name"}: check the base URL, its port and http or https, and any proxy.`;
      giveUp = `${message} That happened ${broken} times, and each may be billed. ${cause}`;
    } else if (failed >= maxAttempts) {
      giveUp = `${message} (${plural(maxAttempts, "attempt")} failed: the "maxAttempts" setting)`;
    }
    if (giveUp) {
      this.failures = [];
      await pauses.pause(agentId, giveUp, this.signal);
    } else {
      pauses.show(agentId, "running", { cause: kind === "busy" ? "rate-limit" : "network", reason: message });
      await sleep(backoffMs(failed, retryDelayMs), this.signal);
    }
    return true;
  }
}
