import type { Usage as ReportedUsage, UsageUpdate } from "@agentclientprotocol/sdk/unstable";
import * as z from "zod";
import { costAgainstCap } from "../../kernel/budget/prices.js";
import type { SessionCore } from "../../kernel/session/feature.js";
import { abortable, deferred } from "../../platform/async.js";
import type { Usage } from "../../protocol/agent.js";
import type { ExternalEvent } from "../../protocol/external.js";
import { formatCost } from "../../protocol/format.js";

type Ledger = Pick<SessionCore, "journal" | "settings" | "pauses">;

const tokens = z.number().nonnegative().catch(0);
/** The SDK checks requests and notifications, but not responses. The cap must never see a negative number. */
const reportedUsage = z.object({
  totalTokens: tokens,
  inputTokens: tokens,
  outputTokens: tokens,
  thoughtTokens: tokens,
  cachedReadTokens: tokens,
  cachedWriteTokens: tokens,
});

/** Charges an external agent for what it reports, and marks its cost as unknown while it has more to report. */
export class Spending {
  private turn?: { hasCost: boolean };

  constructor(
    private readonly ledger: Ledger,
    private readonly agentId: string,
  ) {}

  /** A new session counts its cost from zero. */
  beginSession(): void {
    const hasLostCost = this.ledger.journal.agent(this.agentId).costUnknown;
    this.change({ state: { reportedUsd: 0, hasLostCost } });
  }

  beginTurn(): void {
    this.turn = { hasCost: false };
    this.change({ costUnknown: true });
  }

  take({ used, cost }: UsageUpdate): void {
    const { journal } = this.ledger;
    const { agentId } = this;
    const { agentType, external } = journal.agent(agentId);
    const { reportedUsd = 0, hasLostCost = false } = external ?? {};
    const isInDollars = cost?.currency.toUpperCase() === "USD";
    if (cost && !isInDollars)
      journal.notice(
        "warning",
        `${agentType} reports its cost in ${cost.currency}, which the cap cannot count.`,
        agentId,
      );
    const contextTokens = Math.max(0, used);
    // Agents report zero when they know no price for their model, so a zero says nothing.
    if (!cost || !isInDollars || !(cost.amount > 0)) return this.change({ contextTokens });
    // The figure is the session's total, but some agents start again from zero in a new process.
    const costUsd = cost.amount >= reportedUsd ? cost.amount - reportedUsd : cost.amount;
    // A total that has not grown says nothing of what this turn costs.
    if (this.turn && costUsd > 0) this.turn.hasCost = true;
    if (costUsd > 0) this.charge({ costUsd, unpricedTokens: 0 });
    this.change({
      contextTokens,
      state: { reportedUsd: cost.amount },
      ...(!this.turn && { costUnknown: hasLostCost }),
    });
  }

  /** Call this only if the agent answered the prompt. Otherwise it may have spent more after its last report. */
  endTurn(reported: ReportedUsage | null | undefined): void {
    const { journal } = this.ledger;
    const hasCost = this.turn?.hasCost ?? false;
    this.turn = undefined;
    const usage = usageOf(reported);
    if (usage) {
      const { inputTokens, outputTokens, cacheWriteTokens, cacheReadTokens } = usage;
      const counted = inputTokens + outputTokens + cacheWriteTokens + Math.ceil(cacheReadTokens / 10);
      this.charge({ costUsd: 0, unpricedTokens: hasCost ? 0 : counted, usage });
    }
    if (hasCost) this.change({ costUnknown: journal.agent(this.agentId).external?.hasLostCost ?? false });
  }

  private charge(charge: { costUsd: number; unpricedTokens: number; usage?: Usage }): void {
    const request = { agentId: this.agentId, attemptId: "external", estimated: false, aside: true };
    this.ledger.journal.record({ type: "request.ended", ...request, ...charge });
  }

  private change(changes: Omit<ExternalEvent, "type" | "agentId">): void {
    this.ledger.journal.record({ type: "external.changed", agentId: this.agentId, ...changes });
  }
}

function usageOf(given: unknown): Usage | undefined {
  const reported = reportedUsage.safeParse(given).data;
  if (!reported) return undefined;
  const { totalTokens, inputTokens, outputTokens, thoughtTokens } = reported;
  const cached = reported.cachedReadTokens + reported.cachedWriteTokens;
  // Agents differ in whether their input includes the cached tokens. The total shows which it is.
  const includesCached = totalTokens < inputTokens + outputTokens + cached;
  return {
    inputTokens: Math.max(0, inputTokens - (includesCached ? cached : 0)),
    cacheReadTokens: reported.cachedReadTokens,
    cacheWriteTokens: reported.cachedWriteTokens,
    outputTokens: outputTokens + thoughtTokens,
  };
}

export function hasReachedCap({ journal, settings }: Ledger): boolean {
  return costAgainstCap(journal.tree, settings()) >= journal.tree.maxCostUsd;
}

/** Shows the agent as paused until some of the cap is free. */
export async function waitForHigherCap(ledger: Ledger, agentId: string, signal: AbortSignal): Promise<void> {
  const { journal, pauses, settings } = ledger;
  const used = costAgainstCap(journal.tree, settings());
  const neededCapUsd = Math.floor(used * 100 + 1) / 100;
  const reason = `${formatCost(used)} of ${formatCost(journal.tree.maxCostUsd)} is used. To go on it needs a cap of at least ${formatCost(neededCapUsd)}`;
  const raised = deferred();
  const unsubscribe = journal.subscribe(() => hasReachedCap(ledger) || raised.resolve());
  pauses.show(agentId, "paused", { cause: "cap", reason, neededCapUsd });
  await abortable(raised.promise, signal).finally(unsubscribe);
}
