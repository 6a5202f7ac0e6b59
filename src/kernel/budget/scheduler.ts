import { randomUUID } from "node:crypto";
import { COORDINATOR, promptTokens, type WaitReason } from "../../protocol/agent.js";
import type { Journal } from "../journal/journal.js";
import type { Settlement } from "../model/model.js";
import { apiOf, isClaudeProvider, locateModel } from "../setup/providers.js";
import type { Settings } from "../setup/settings.js";
import { explainCap, fitAttempt, type RequestSize } from "./cap.js";
import type { Pacing, PacingShare, RateLimits } from "./backoff.js";
import { chargeFor, hasPrice, costAgainstCap } from "./prices.js";

export interface Grant {
  attemptId: string;
  maxTokens: number;
  searches?: number;
  /** The cap at the time when the request was admitted. */
  maxCostUsd: number;
}

export interface QueuedRequest extends RequestSize {
  agentId: string;
  /** The model that the agent had when the request was built. A tool's own request may be for another. */
  agentModel: string;
  aside: boolean;
  /** Called each time that the scheduler finds that the request cannot start yet. */
  onHold: (state: "running" | "paused", hold: WaitReason) => void;
}

interface Waiter extends QueuedRequest {
  grant: (grant: Grant | undefined) => void;
}

/**
 * Sees every model request of a session: admits each attempt within the one cap and its own provider's rate limits,
 * and charges it.
 */
export class Scheduler {
  private waiters: Waiter[] = [];
  private readonly inFlight = new Map<string, QueuedRequest>();
  private readonly pacings = new Map<string, PacingShare>();
  private isClosed = false;
  /** The providers that have ever answered this session, including before it was resumed. */
  private readonly reached: Set<string>;

  constructor(
    private readonly journal: Journal,
    private readonly settings: () => Settings,
    private readonly rateLimits: RateLimits,
    /** The base URL of a model's provider. Two projects may give one provider's name to different endpoints. */
    private readonly addressOf: (model: string) => string | undefined,
  ) {
    const answered = journal.tree.agents.filter(({ contextTokens }) => contextTokens > 0);
    this.reached = new Set(answered.map(({ model }) => this.providerOf(model)));
    journal.subscribe((event) => {
      // The cap may have been raised, a reservation given back, or a waiting agent moved to another model.
      if (
        event.type === "agent.modelChanged" ||
        event.type === "session.changed" ||
        event.type === "request.ended" ||
        event.type.startsWith("remote.")
      )
        this.serve();
    });
  }

  /**
   * Resolves once the attempt's worst case is recorded. The caller flushes the journal, and must `settle`. It resolves
   * to undefined if the agent has been moved to another model since.
   */
  admit(request: QueuedRequest, signal: AbortSignal): Promise<Grant | undefined> {
    signal.throwIfAborted();
    if (this.isOutdated(request)) return Promise.resolve(undefined);
    this.noteUnknownPrice(request.model);
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        this.waiters = this.waiters.filter((other) => other !== waiter);
        reject(signal.reason as Error);
      };
      const waiter: Waiter = {
        ...request,
        grant: (grant) => {
          signal.removeEventListener("abort", leave);
          resolve(grant);
        },
      };
      signal.addEventListener("abort", leave, { once: true });
      this.waiters[request.agentId === COORDINATOR ? "unshift" : "push"](waiter);
      this.serve();
    });
  }

  noteResponse(model: string, rateLimitResetMs: number | undefined): void {
    this.reached.add(this.providerOf(model));
    if (rateLimitResetMs === undefined) this.pacingOf(model).noteResponse();
    else this.pacingOf(model).hold("The rate limit is used up", rateLimitResetMs);
  }

  hasReached(model: string): boolean {
    return this.reached.has(this.providerOf(model));
  }

  settle({ attemptId, usage, fault, lacksOutputCount }: Settlement, retryable = false): void {
    const attempt = this.journal.tree.attempts.find((one) => one.attemptId === attemptId);
    if (!attempt) return;
    const request = this.inFlight.get(attemptId);
    this.inFlight.delete(attemptId);
    if (request && fault?.kind === "busy")
      this.pacingOf(request.model).hold(fault.message, fault.retryAfterMs);

    // A prompt is never empty, so a count of zero means that the endpoint did not report usage.
    const isReported = usage !== undefined && promptTokens(usage) > 0;
    const estimated = fault ? fault.mayBeBilled : !isReported || lacksOutputCount === true;
    let charge = estimated ? attempt.reserved : { costUsd: 0, unpricedTokens: 0 };
    let spentUsd = 0;
    if (isReported && request) {
      // A broken stream has reported the size of its prompt, but not how much the model wrote.
      const outputTokens = estimated ? request.maxTokens : usage.outputTokens;
      charge = chargeFor(request.model, { ...usage, outputTokens }, this.settings());
      // The stream has also not reported how much its searches added to the prompt.
      if (
        estimated &&
        request.searches &&
        costAgainstCap(attempt.reserved, this.settings()) > costAgainstCap(charge, this.settings())
      )
        charge = attempt.reserved;
      spentUsd = chargeFor(request.model, usage, this.settings()).costUsd;
    }
    const { agentId } = attempt;
    const aside = request?.aside || undefined;
    this.journal.record({
      type: "request.ended",
      agentId,
      attemptId,
      usage,
      estimated,
      reservedUsd: estimated ? Math.max(0, charge.costUsd - spentUsd) : undefined,
      fault: fault?.message,
      retryable: retryable || undefined,
      needsKey: request && fault?.needsKey ? this.providerOf(request.model) : undefined,
      aside,
      ...charge,
    });
  }

  /** Charges the worst case for an attempt whose thread or process is gone. */
  forfeit(attemptId: string): void {
    this.settle({
      attemptId,
      fault: { kind: "broken", message: "The request was cut off.", mayBeBilled: true },
    });
  }

  /** Stops admitting requests. */
  close(): void {
    this.isClosed = true;
    for (const { leave } of this.pacings.values()) leave();
  }

  private providerOf(model: string): string {
    return locateModel(model, this.settings()).provider;
  }

  private pacingOf(model: string): Pacing {
    const provider = this.providerOf(model);
    const share =
      this.pacings.get(provider) ??
      this.rateLimits.join(
        `${provider} ${this.addressOf(model)}`,
        () => this.settings().retryDelayMs,
        () => this.serve(),
      );
    if (this.isClosed) share.leave();
    this.pacings.set(provider, share);
    return share.pacing;
  }

  private isOutdated({ agentId, agentModel }: QueuedRequest): boolean {
    return this.journal.agent(agentId).model !== agentModel;
  }

  private serve(): void {
    if (this.isClosed) return;
    let isBlocked = false;
    for (const waiter of [...this.waiters]) {
      if (!this.waiters.includes(waiter)) continue;
      const { tree } = this.journal;
      const fit = fitAttempt(tree, waiter, this.settings());
      const pacing = this.pacingOf(waiter.model);
      const isFree = fit.fit === "go" && costAgainstCap(fit.reserved, this.settings()) === 0;
      if (this.isOutdated(waiter)) {
        this.waiters = this.waiters.filter((other) => other !== waiter);
        waiter.grant(undefined);
      } else if (fit.fit === "pause") {
        const { neededCapUsd } = fit;
        const reason = explainCap(tree, neededCapUsd, this.settings());
        waiter.onHold("paused", { cause: "cap", reason, neededCapUsd });
      } else if (!pacing.isOpen) {
        waiter.onHold("running", { cause: "rate-limit", reason: pacing.reason });
      } else if (fit.fit === "wait" || (isBlocked && !isFree)) {
        // Smaller requests must not overtake this one, or a large request would never start.
        isBlocked = true;
        waiter.onHold("running", {
          cause: "cap",
          reason: "Requests in flight hold the rest of the cost cap",
        });
      } else {
        const { agentId } = waiter;
        const { maxTokens, searches, reserved } = fit;
        const attemptId = randomUUID().slice(0, 13);
        this.waiters = this.waiters.filter((other) => other !== waiter);
        this.inFlight.set(attemptId, { ...waiter, maxTokens });
        pacing.noteStart();
        this.journal.record({ type: "request.started", agentId, attemptId, reserved });
        waiter.grant({ attemptId, maxTokens, searches, maxCostUsd: tree.maxCostUsd });
      }
    }
  }

  private noteUnknownPrice(model: string): void {
    const settings = this.settings();
    if (hasPrice(model, settings)) return;
    const provider = this.providerOf(model);
    const counts = `the cap counts ${settings.tokensPerDollar.toLocaleString("en-US")} of its tokens as a dollar`;
    if (apiOf(provider, settings) === "editor")
      return this.journal.notice("info", `The editor does not say what ${model} costs, so ${counts}.`);
    const ifFree = isClaudeProvider(provider)
      ? ""
      : ` If it costs nothing, set "providers": {"${provider}": {"free": true}}.`;
    this.journal.notice(
      "warning",
      `Skein's prices have none for ${model}, so costs leave it out, and ${counts}. Give its price in the "models" setting.${ifFree}`,
    );
  }
}
