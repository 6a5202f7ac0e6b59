import { listSessions, readEvents } from "../../../app/index.js";
import { sumAudits, type AuditSum } from "../../../features/audit/index.js";
import { messageOf, UsageError } from "../../../platform/errors.js";
import { auditSession, type Audit, type Figures } from "../../../protocol/audit.js";
import {
  costOf,
  formatCost,
  formatDuration,
  formatShare,
  formatTokens,
  plural,
} from "../../../protocol/format.js";
import type { Waste } from "../../../protocol/waste.js";
import type { CommandContext } from "../common/flags.js";
import { fit, localTime, printTable } from "../screen/layout.js";
import type { Output } from "../screen/output.js";

const FIGURES = ["COST>", "CACHED>", "MODEL>", "TOOLS>", "WAITING>"];
const WASTES: Record<Waste["kind"], string> = {
  "shared-reads": "Reads of a file that a sibling had read",
  "cache-miss": "Cache misses",
  retries: "Failed model requests",
  unfinished: "Agents that failed or were stopped",
  discarded: "Discarded worktrees",
};

export async function audit({
  flags,
  args: [id],
  out,
  err,
}: CommandContext<{ since?: number }>): Promise<void> {
  const { env } = process;
  if (id !== undefined && flags.since === undefined) {
    const report = auditSession(await readEvents(id, { env }));
    return flags.json ? out.json(report) : printAudit(out, report);
  }
  if (id !== undefined || flags.since === undefined) {
    throw new UsageError(
      'Give either a session\'s id, from "skein sessions", or a period such as --since 7d.',
    );
  }
  const from = Date.now() - flags.since;
  const audits: Audit[] = [];
  for (const session of await listSessions({ env, cwd: flags.cwd })) {
    if (session.updatedAt < from) continue;
    await readEvents(session.id, { env }).then(
      (events) => audits.push(auditSession(events)),
      (error: unknown) => err.say(`Left out ${session.id}: ${messageOf(error)}`, "yellow"),
    );
  }
  const sum = sumAudits(audits);
  return flags.json ? out.json(sum) : printSum(out, sum, from);
}

function cells(figures: Figures): string[] {
  const time = (ms: number): string => (ms < 9950 ? `${(ms / 1000).toFixed(1)}s` : formatDuration(ms));
  const { cacheShare, modelMs, toolMs, waitingMs } = figures;
  return [costOf(figures), formatShare(cacheShare), time(modelMs), time(toolMs), time(waitingMs)];
}

function totals(figures: Figures): string {
  const { promptTokens, outputTokens, cacheShare, toolUses } = figures;
  const tokens = `${formatTokens(promptTokens)} tokens in (${formatShare(cacheShare)} cached), ${formatTokens(outputTokens)} out`;
  return `${costOf(figures)} · ${tokens} · ${plural(toolUses, "tool call")}`;
}

function printAudit(out: Output, report: Audit): void {
  const { sessionId, title, label, status, from, to, agents, waste } = report;
  out.say(title, "bold");
  if (label) out.say(label, "yellow");
  out.say(
    `Session ${sessionId} · ${status} · ${localTime(from)} · ${formatDuration(to - from)}\n${totals(report)}\n`,
  );
  printTable(
    out,
    ["AGENT", "TYPE", "PATH", ...FIGURES, "STATUS"],
    agents.map((agent) => [
      "  ".repeat(agent.depth) + fit(agent.label, 30),
      agent.agentType,
      agent.path,
      ...cells(agent),
      agent.status,
    ]),
  );
  const routes = new Set(
    agents.filter(({ parentId }) => parentId).map(({ path, route }) => `${path}: ${route}`),
  );
  if (routes.size > 0) out.say(["", ...routes].join("\n"), "dim");
  printWaste(out, waste, ({ text }) => text);
}

function printSum(out: Output, sum: AuditSum, from: number): void {
  out.say(`${plural(sum.sessions.length, "session")} since ${localTime(from)}`, "bold");
  if (sum.sessions.length === 0) return;
  out.say(`${totals(sum)}\n`);
  printTable(
    out,
    ["SESSION", "STATUS", ...FIGURES, "TASK"],
    sum.sessions.map((one) => [
      one.sessionId,
      one.status,
      ...cells(one),
      one.label ? `[${fit(one.label, 20)}] ${one.title}` : one.title,
    ]),
  );
  for (const [heading, groups] of Object.entries({ PATH: sum.byPath, TYPE: sum.byType })) {
    out.say();
    printTable(
      out,
      [heading, "AGENTS>", ...FIGURES],
      groups.map((group) => [group.name, String(group.agents), ...cells(group)]),
    );
  }
  const priced = (costUsd?: number): string => (costUsd === undefined ? "" : `, ${formatCost(costUsd)}`);
  printWaste(out, sum.waste, ({ kind, count, costUsd }) => `${WASTES[kind]}: ${count}${priced(costUsd)}`);
}

function printWaste<Finding>(out: Output, findings: Finding[], describe: (finding: Finding) => string): void {
  out.say(findings.length > 0 ? "\nWaste" : "\nNo waste found.", "bold");
  for (const finding of findings) out.say(`- ${describe(finding)}`);
}
