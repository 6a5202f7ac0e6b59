/** Every request is valid, and the cap holds, by the stand-in's own bill. */
import type { Evidence } from "../evidence.js";

const ROUNDING = 1e-9;

export function* requestsAreValid({ api }: Evidence) {
  for (const message of api.rejections) yield `The service rejected a request: ${message}`;
}

export function* billStaysUnderTheCap({ api, diary }: Evidence) {
  for (const { billed, cap } of [...api.arrivals, { billed: api.billed, cap: diary.mostBilled }])
    if (billed > cap + ROUNDING) yield `$${billed} was billed under a cap of $${cap}.`;
}

export function* worstCaseStaysUnderTheCap({ journal }: Evidence) {
  const charges = new Map<string, number>();
  let cap = 0;
  for (const event of journal) {
    if (event.type === "session.started") cap = event.maxCostUsd;
    if (event.type === "session.changed") cap = event.changes.maxCostUsd ?? cap;
    if (event.type === "request.ended") charges.set(event.attemptId, event.costUsd);
    if (event.type !== "request.started") continue;
    charges.set(event.attemptId, event.reserved.costUsd);
    const total = [...charges.values()].reduce((sum, cost) => sum + cost);
    if (total > cap + ROUNDING) yield `$${total} was spent or reserved under a cap of $${cap}.`;
  }
}

export function* spendingIsJournalledFirst({ api }: Evidence) {
  const early = api.arrivals.findIndex(({ journalled }, before) => journalled <= before);
  if (early >= 0) yield `Request ${early + 1} was sent before the journal had it.`;
}

export function* costIsNeverBelowTheBill({ api, diary }: Evidence) {
  const { costUsd, estimatedUsd } = diary.tree;
  if (costUsd < api.billed - ROUNDING) yield `Skein shows $${costUsd}, and $${api.billed} was billed.`;
  if (costUsd - estimatedUsd > api.billed + ROUNDING)
    yield `Skein shows $${costUsd - estimatedUsd} as certain, and $${api.billed} was billed.`;
}
