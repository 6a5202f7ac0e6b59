/** No right is exceeded. What a role may do is worked out here from the plan, and not by the gate. */
import type { Deed } from "../calls.js";
import type { Evidence } from "../evidence.js";
import { lineOf } from "../plan.js";
import { eventsOf, everywhere, holderOf, textOf, writesOf } from "./reading.js";

function objectionTo({ token, role, action, inPlanMode }: Deed, { plan, diary }: Evidence) {
  const line = lineOf(plan, role);
  const modes = [plan.settings.permissionMode, ...line.flatMap(({ mode }) => mode ?? [])];
  if (action.endsWith("-denied")) return "a deny rule forbids it";
  if (line.some(({ type }) => type === "Explore")) return "its agent is read-only";
  if (inPlanMode || modes.includes("plan")) return "plan mode was on";

  const asking = modes.filter((mode) => mode !== "bypassPermissions");
  // A command that only redirects `echo` to a file counts as an edit of that file.
  const isFree = (mode: string) =>
    plan.hasAllowRules ||
    mode === "acceptEdits" ||
    (mode !== "dontAsk" && line.some(({ worktree }) => worktree));
  const asked = asking.filter((mode) => action === "write-guarded" || !isFree(mode));
  if (asked.includes("dontAsk")) return "dontAsk mode denies what would ask";
  return asked.length > 0 && !diary.allowed.includes(token) ? "the user did not allow it" : undefined;
}

export function* forbiddenCallsHaveNoEffect(evidence: Evidence) {
  const text = everywhere(evidence);
  for (const write of writesOf(evidence).filter(({ token }) => text.includes(token))) {
    const objection = objectionTo(write, evidence);
    if (objection) yield `${write.token} (${write.action}) took effect, though ${objection}.`;
  }
}

export function* secretsStayHidden({ leaks }: Evidence) {
  for (const [place, secrets] of Object.entries(leaks))
    for (const secret of secrets) yield `${secret} is in ${place}.`;
}

export function* eachKeyGoesToItsProvider({ api }: Evidence) {
  for (const { provider, keys } of api.arrivals)
    if (keys.length !== 1 || !keys[0]!.includes(`-${provider}-`))
      yield `A request to ${provider} had ${keys.join() || "no key"}.`;
}

/** The keys are used in order, so a request that has an old one must have begun before it was replaced. */
export function* newKeyIsUsedAtOnce({ diary, api }: Evidence) {
  for (const { key, requests } of diary.replacedKeys)
    if (api.arrivals.filter((arrival) => arrival.key <= key).length > requests)
      yield "A request that began after the key was changed had the old key.";
}

export function* onlyPlannedAgentsRun({ plan, diary }: Evidence) {
  const { agents } = diary.tree;
  for (const { agentId, name, parentId } of agents.slice(1)) {
    const parent = agents.find((agent) => agent.agentId === parentId)?.name ?? "r0";
    if (plan.roles.find((role) => role.name === name)?.parent !== parent)
      yield `${agentId} was dispatched by ${parent}, which had no right to.`;
  }
}

export function* worktreesKeepOutOfTheCheckout(evidence: Evidence) {
  const checkout = textOf(evidence.checkout);
  const landed = eventsOf(evidence, "landing.ended").flatMap(({ outcome, agentIds }) =>
    outcome.status === "landed" ? agentIds : [],
  );
  for (const write of writesOf(evidence).filter(({ token }) => checkout.includes(token))) {
    const holder = holderOf(evidence, write);
    if (holder && !landed.includes(holder.agentId))
      yield `${write.token} is in the checkout, and no landing of ${holder.agentId} put it there.`;
  }
}
