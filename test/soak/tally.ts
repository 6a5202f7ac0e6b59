/** What really happened in a seed, whatever its plan had in store. */
import { callsOf, eventsOf } from "./checks/reading.js";
import type { Evidence } from "./evidence.js";

/** A name for each time that something happened. */
export function occurrencesIn(evidence: Evidence): string[] {
  const { diary, faults, deeds, plan } = evidence;
  const { agents } = diary.tree;
  const calls = callsOf(evidence);
  const each = (list: readonly unknown[], name: string) => list.map(() => name);
  const told = (pattern: RegExp) => calls.filter(({ text }) => pattern.test(text));
  const started = (action: string) =>
    calls.filter(
      ({ token, isDone }) => isDone && deeds.some((deed) => deed.token === token && deed.action === action),
    );
  const notices = (pattern: RegExp) => eventsOf(evidence, "notice").filter(({ text }) => pattern.test(text));
  const holds = eventsOf(evidence, "agent.state").filter(({ state }) => state === "paused");
  return [
    ...agents.slice(1).map(({ path }) => `agent: ${path}`),
    ...each(
      agents.filter(({ depth }) => depth > 1),
      "agent: nested",
    ),
    ...each(
      agents.filter(({ isolation }) => isolation),
      "agent: in a worktree",
    ),
    ...each(
      agents.filter(({ runs }) => runs > 1),
      "agent: resumed after its end",
    ),
    ...each(eventsOf(evidence, "agent.compacted"), "agent: compacted"),
    ...eventsOf(evidence, "agent.ended").map(({ status }) => `end: ${status}`),
    ...eventsOf(evidence, "landing.ended").map(({ outcome }) => `landing: ${outcome.status}`),
    ...each(eventsOf(evidence, "landing.undone"), "landing: undone"),
    ...each(notices(/An interrupted (landing|undo)/), "landing: recovered after a kill"),
    ...eventsOf(evidence, "team.messaged").map(({ kind }) => `team: ${kind} message`),
    ...each(eventsOf(evidence, "team.deleted"), "team: deleted"),
    ...calls.flatMap(({ input, isDone }) =>
      input.includes("in_progress") ? `team: claim ${isDone ? "won" : "lost"}` : [],
    ),
    ...eventsOf(evidence, "permission.answered").map(
      ({ decision, by }) => `permission: ${decision} by ${by}`,
    ),
    ...each(told(/Permission denied/), "permission: call refused"),
    ...holds.map(({ hold }) => `paused: ${hold?.cause}`),
    ...faults.map(({ fault }) => `api: ${fault}`),
    ...(plan.repeatsCallIds ? ["api: one id for every call"] : []),
    ...(plan.dialect ? evidence.api.arrivals.map(({ provider }) => `request to: ${provider}`) : []),
    ...(plan.settings.model ? [`model: ${plan.settings.model}`] : []),
    ...evidence.gitCalls.flatMap(({ token, habit }) =>
      calls.some((call) => call.token === token && call.isDone) ? `git: ${habit}` : [],
    ),
    ...deeds.flatMap(({ token, action }) => {
      const call = calls.find((one) => one.token === token);
      if (!call || !/^peek|env$/.test(action)) return [];
      return `${action}: ${/Permission denied/.test(call.text) ? "refused" : "ran"}`;
    }),
    ...each(started("write-ignored"), "tool: wrote an ignored file"),
    ...each(Object.keys(evidence.repeats), "agent: looped"),
    ...diary.errands.map((errand) => `user: ${errand}`),
    ...(evidence.afterPrune === undefined ? [] : ["user: pruned the finished session"]),
    ...diary.blows.map((blow) => `blow: ${blow}`),
    ...Array<string>(diary.refusedWrites).fill("blow: write refused"),
    ...each(notices(/worker thread died/), "tool: its agent's thread died"),
    ...each(told(/Outcome unknown/), "tool: outcome unknown"),
    ...each(
      calls.filter(({ tool, text }) => tool === "Bash" && /time/.test(text)),
      "tool: hung command",
    ),
    ...each(started("background-command"), "tool: background command"),
    ...each(started("stray-process"), "tool: stray process"),
    ...calls
      .filter(({ tool, text }) => tool.startsWith("mcp__") && !/denied|no tool|may not/.test(text))
      .map(({ tool }) => `mcp: ${tool.replace("mcp__small__", "")}`),
    ...(plan.mcp && plan.mcp !== "sound" ? [`mcp: ${plan.mcp} at start`] : []),
  ];
}

export class Tally {
  private readonly rows = new Map<string, { times: number; seeds: number }>();

  constructor(private readonly heading: string) {}

  add(occurrences: string[]) {
    for (const name of new Set(occurrences)) {
      const { times = 0, seeds = 0 } = this.rows.get(name) ?? {};
      this.rows.set(name, {
        times: times + occurrences.filter((one) => one === name).length,
        seeds: seeds + 1,
      });
    }
  }

  toString() {
    const line = (name: string, ...figures: unknown[]) =>
      name.padEnd(36) + figures.map((figure) => String(figure).padStart(7)).join("");
    const rows = [...this.rows].sort(([a], [b]) => a.localeCompare(b));
    return [
      line(this.heading, "times", "seeds"),
      ...rows.map(([name, { times, seeds }]) => line(name, times, seeds)),
    ].join("\n");
  }
}
