import type { Charge } from "../../protocol/events.js";
import { formatCost, formatTokens } from "../../protocol/format.js";
import { heldRemotely } from "../../protocol/remote.js";
import { isLive, totalsOf, type Tree } from "../../protocol/tree.js";
import type { AdmitRequest } from "../model/model.js";
import { costAgainstCap, worstCase, type PriceSettings } from "./prices.js";

/** If the cap leaves room for fewer output tokens than this, the request is not worth sending. */
const LEAST_REPLY = 1024;

export type RequestSize = Pick<AdmitRequest, "model" | "promptTokens" | "maxTokens" | "searches">;

export type Fit =
  | { fit: "go"; maxTokens: number; searches?: number; reserved: Charge }
  /**
   * Running requests or remote agents have reserved the budget that this request needs, and will release most of it.
   */
  | { fit: "wait" }
  | { fit: "pause"; neededCapUsd: number };

type Ledger = Pick<Tree, "maxCostUsd" | "costUsd" | "unpricedTokens" | "attempts"> &
  Partial<Pick<Tree, "remote">>;

/** In dollars: what is `left` under the cap, how much of that is `reserved`, and the part that remote agents have `held`. */
export function budgetOf(
  ledger: Ledger,
  settings: PriceSettings,
): Record<"left" | "reserved" | "held", number> {
  const held = ledger.remote ? heldRemotely(ledger.remote) : 0;
  const reserved = ledger.attempts.reduce(
    (sum, attempt) => sum + costAgainstCap(attempt.reserved, settings),
    held,
  );
  return { left: ledger.maxCostUsd - costAgainstCap(ledger, settings), reserved, held };
}

/** An attempt starts only if its worst-case cost fits in the cap together with everything spent and reserved. */
export function fitAttempt(ledger: Ledger, want: RequestSize, settings: PriceSettings): Fit {
  const { model, promptTokens, maxTokens, searches } = want;
  const worst = (tokens: number): Charge => worstCase(model, promptTokens, tokens, settings, searches);
  const cost = (tokens: number): number => costAgainstCap(worst(tokens), settings);
  const go = (tokens: number): Fit => ({
    fit: "go",
    maxTokens: tokens,
    reserved: worst(tokens),
    ...(searches !== undefined && { searches }),
  });
  const { left, held, reserved } = budgetOf(ledger, settings);

  // A free request goes even if the cap has been lowered below what is spent.
  if (cost(maxTokens) <= Math.max(0, left - reserved)) return go(maxTokens);
  const least = Math.min(LEAST_REPLY, maxTokens);
  if (cost(least) > left) {
    if (searches && searches > 1) return fitAttempt(ledger, { ...want, searches: searches - 1 }, settings);
    const neededCapUsd = Math.floor((costAgainstCap(ledger, settings) + cost(least)) * 100 + 1) / 100;
    return { fit: "pause", neededCapUsd };
  }
  if (ledger.attempts.length > 0 || cost(least) > left - held) return { fit: "wait" };
  const perToken = (cost(maxTokens) - cost(0)) / maxTokens;
  return go(Math.max(least, Math.floor((left - held - cost(0)) / perToken) - 1));
}

/** What has used the cap, and how much more the next request needs. */
export function explainCap(tree: Tree, neededCapUsd: number, settings: PriceSettings): string {
  const { maxCostUsd, unpricedTokens } = tree;
  const { spentUsd, reservedUsd } = totalsOf(tree);
  const uses = [
    reservedUsd > 0 && `${formatCost(reservedUsd)} is reserved for requests that never reported their usage`,
    unpricedTokens > 0 &&
      `${formatTokens(unpricedTokens)} tokens with no known price count as ${formatCost(unpricedTokens / settings.tokensPerDollar)}`,
  ].filter(Boolean);
  const used =
    uses.length === 0
      ? `${formatCost(spentUsd)} of ${formatCost(maxCostUsd)} is spent`
      : `Of ${formatCost(maxCostUsd)}, ${[...(spentUsd > 0 ? [`${formatCost(spentUsd)} is spent`] : []), ...uses].join(", and ")}`;
  return `${used}. The next request needs ${formatCost(neededCapUsd - maxCostUsd)} more: a cap of at least ${formatCost(neededCapUsd)}`;
}

/** What resuming a stored session would cost to write its agents' histories to the prompt cache again. */
export function coldCacheCost(tree: Tree, settings: PriceSettings): number {
  return tree.agents
    .filter((agent) => isLive(agent) || agent.parentId === null)
    .reduce((sum, { model, contextTokens }) => sum + worstCase(model, contextTokens, 0, settings).costUsd, 0);
}
