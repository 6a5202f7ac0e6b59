import { sumBy, sumFigures, type Audit, type Figures } from "../../protocol/audit.js";
import type { Waste } from "../../protocol/waste.js";

type Group = Figures & { name: string; agents: number };

export interface AuditSum extends Figures {
  /** Sessions and groups are sorted by cost, the highest first. */
  sessions: (Pick<Audit, "sessionId" | "title" | "label" | "status" | "from"> & Figures)[];
  byPath: Group[];
  byType: Group[];
  waste: Pick<Waste, "kind" | "count" | "costUsd">[];
}

/** Sums up many sessions in one report. One session's audit is in protocol, because the webview draws it too. */
export function sumAudits(audits: readonly Audit[]): AuditSum {
  const agents = audits.flatMap((audit) => audit.agents);
  const waste = audits.flatMap((audit) => audit.waste);
  const groupBy = (field: "path" | "agentType"): Group[] =>
    [...new Set(agents.map((agent) => agent[field]))]
      .map((name) => {
        const members = agents.filter((agent) => agent[field] === name);
        return { name, agents: members.length, ...sumFigures(members) };
      })
      .sort(costliestFirst);
  return {
    ...sumFigures(agents),
    sessions: audits.map(({ agents, waste, to, ...session }) => session).sort(costliestFirst),
    byPath: groupBy("path"),
    byType: groupBy("agentType"),
    waste: [...new Set(waste.map(({ kind }) => kind))].map((kind) => {
      const alike = waste.filter((found) => found.kind === kind);
      const priced = alike.some(({ costUsd }) => costUsd !== undefined);
      const costUsd = priced ? sumBy(alike, (found) => found.costUsd ?? 0) : undefined;
      return { kind, count: sumBy(alike, (found) => found.count), costUsd };
    }),
  };
}

function costliestFirst(a: Figures, b: Figures): number {
  return b.costUsd - a.costUsd;
}
