import { budgetOf } from "../../kernel/budget/cap.js";
import { costAgainstCap } from "../../kernel/budget/prices.js";
import type { SessionCore } from "../../kernel/session/feature.js";
import type { Settings } from "../../kernel/setup/settings.js";
import { abortable, deferred, type Deferred } from "../../platform/async.js";
import type { WaitReason } from "../../protocol/agent.js";
import { formatCost } from "../../protocol/format.js";
import { heldRemotely } from "../../protocol/remote.js";
import { isLive, type Tree } from "../../protocol/tree.js";

/** A smaller share would not cover one request, so it would only be overspent. */
const LEAST_CENTS = 10;
/** The part of the free budget that remote agents get. The rest is for the coordinator and local agents. */
const PORTION = 0.8;

/** The size of the next share, in whole cents: an equal part for each remote agent that has none. */
export function fitShare(tree: Tree, settings: Settings): number | "wait" | "pause" {
  const cents = (usd: number): number => Math.floor(usd * 100 + 1e-6);
  const { left, reserved } = budgetOf(tree, settings);
  const free = cents(left - reserved);
  const most = Math.max(1, cents(settings.remoteShareUsd));
  const least = Math.min(LEAST_CENTS, most);
  if (cents(left) < least) return "pause";
  if (free < least) return "wait";
  const wanting = tree.agents.filter(
    (agent) => agent.path === "remote" && isLive(agent) && !tree.remote.postings[agent.agentId]?.heldUsd,
  );
  return Math.min(most, Math.max(least, Math.floor((free * PORTION) / Math.max(1, wanting.length))));
}

/** Whether the shares no longer fit in the cap, as after it is lowered. */
export function sharesPassCap(tree: Tree, settings: Settings): boolean {
  return costAgainstCap(tree, settings) + heldRemotely(tree.remote) > tree.maxCostUsd + 1e-6;
}

/** Reserves remote agents' shares of the cap, in order of asking. */
export class CostShares {
  private readonly waiters = new Map<string, Deferred<number>>();
  private isServing = false;

  constructor(private readonly core: SessionCore) {
    const freeing = ["session.changed", "request.ended", "remote.fetched", "remote.closed", "remote.share"];
    core.journal.subscribe(({ type }) => freeing.includes(type) && this.serve());
  }

  /** Releases what is left of the agent's share, and resolves to the cents of a new one once that is journalled. */
  async reserve(agentId: string, signal: AbortSignal): Promise<number> {
    const { journal, pauses } = this.core;
    const granted = deferred<number>();
    if (journal.tree.remote.postings[agentId]?.heldUsd)
      journal.record({ type: "remote.share", agentId, heldUsd: 0 });
    this.waiters.set(agentId, granted);
    this.serve();
    const cents = await abortable(granted.promise, signal).finally(() => this.waiters.delete(agentId));
    pauses.show(agentId, "running");
    await pauses.flush(agentId, signal);
    return cents;
  }

  private serve(): void {
    if (this.isServing) return;
    this.isServing = true;
    const { journal, pauses, settings } = this.core;
    let fit: ReturnType<typeof fitShare> | undefined;
    for (const [agentId, granted] of this.waiters) {
      if (typeof fit !== "string") fit = fitShare(journal.tree, settings());
      if (typeof fit === "string")
        pauses.show(agentId, fit === "pause" ? "paused" : "queued", this.holdFor(fit));
      else {
        this.waiters.delete(agentId);
        journal.record({ type: "remote.share", agentId, heldUsd: fit / 100 });
        granted.resolve(fit);
      }
    }
    this.isServing = false;
  }

  private holdFor(fit: "wait" | "pause"): WaitReason {
    const reason =
      fit === "wait"
        ? "Other agents hold the rest of the cost cap"
        : `Its next request could pass the cost cap of ${formatCost(this.core.journal.tree.maxCostUsd)}`;
    return { cause: "cap", reason };
  }
}
