import {
  formatCost,
  formatDuration,
  formatShare,
  formatTokens,
  plural,
  costOf,
  spentOf,
} from "../../../protocol/format.js";
import {
  workingTimeOf,
  agentStatusOf,
  statusesByUrgency,
  statusLabels,
  type AgentStatus,
} from "../../../protocol/status.js";
import { cacheShare, inFlightUsd, labelOf, type AgentNode, type Tree } from "../../../protocol/tree.js";
import {
  describeCounts,
  describeLeft,
  workflowProgress,
  type PhaseProgress,
} from "../../../protocol/workflow.js";
import { sanitizeLine } from "./sanitize.js";
import { fit, pad, widest } from "./layout.js";
import type { Paint, Style } from "./output.js";

export interface Canvas {
  columns: number;
  rows: number;
  paint: Paint;
}

/** An agent, a job or a phase of a workflow. */
interface Row {
  /** Absent for a phase. */
  agent?: AgentNode;
  label: string;
  /** The box-drawing prefix that connects the row to its parent. */
  branch: string;
  status: AgentStatus;
  /** The counts of a workflow or a phase, which take the place of an agent's activity and figures. */
  progress?: string;
  /** Where not all rows fit, the lowest ranks are shown. */
  rank: number;
}

const LOOKS: Record<AgentStatus, { mark: string; style: Style }> = {
  asking: { mark: "?", style: "yellow" },
  stuck: { mark: "!", style: "yellow" },
  failed: { mark: "✗", style: "red" },
  running: { mark: "●", style: "cyan" },
  paused: { mark: "‖", style: "yellow" },
  queued: { mark: "·", style: "dim" },
  idle: { mark: "○", style: "dim" },
  stopped: { mark: "■", style: "dim" },
  done: { mark: "✓", style: "green" },
};
const SPINNER = [..."⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"];
const MIN_ACTIVITY = 30;

/** The ranks of the coordinator, and of a live job and its phases. Only an agent that asks comes between them. */
const [ROOT_RANK, JOB_RANK] = [-1, 0.5];

export function spinnerAt(now: number): string {
  return SPINNER[Math.floor(now / 100) % SPINNER.length] ?? "";
}

/** Renders the tree to fit the canvas, with one line per agent and the totals last. */
export function drawTree(tree: Tree, now: number, canvas: Canvas): string[] {
  const rows = drawRows(tree, now, { ...canvas, rows: canvas.rows - 1 });
  return [...rows.map(({ line }) => line), canvas.paint("bold", fit(totals(tree), canvas.columns))];
}

/** The rows that fit: those around the agent `selected`, or else the most urgent. */
export function drawRows(
  tree: Tree,
  now: number,
  { columns, rows: height, paint }: Canvas,
  selected?: string,
): { id?: string; line: string }[] {
  const all = treeRows(tree);
  const count = all.length <= height ? all.length : Math.max(height - 1, 1);
  const at = selected === undefined ? -1 : all.findIndex(({ agent }) => agent?.agentId === selected);
  const from = Math.max(0, Math.min(at - Math.floor(count / 2), all.length - count));
  const shown = at < 0 ? mostUrgent(all, count) : all.slice(from, from + count);
  const names = shown.map(({ label, branch }) => `${branch}  ${sanitizeLine(label)}`);
  const nameWidth = Math.min(widest(names), Math.floor(columns * 0.4));
  const figures = figureColumns(shown, now, columns - nameWidth - Math.min(MIN_ACTIVITY, columns * 0.35));
  const activityWidth = Math.min(columns - nameWidth - widest(figures) - 2, 70);

  const lines = shown.map(({ agent, label, branch, status, progress }, index) => {
    const { mark, style } = LOOKS[status];
    const room = Math.max(nameWidth - branch.length - 2, 0);
    const name = pad(fit(sanitizeLine(label), room), room);
    const activity =
      agent && progress === undefined
        ? pad(fit(sanitizeLine(activityOf(tree, agent, status, now)), activityWidth), activityWidth)
        : fit(sanitizeLine(progress ?? ""), columns - nameWidth - 2);
    const line = [
      `${paint("dim", branch)}${paint(style, status === "running" ? spinnerAt(now) : mark)} `,
      `${agent && agent.agentId === selected ? paint("inverse", name) : name}  `,
      status === "running" ? activity : paint(style === "green" ? "dim" : style, activity),
      progress === undefined ? paint("dim", figures[index] ?? "") : "",
    ].join("");
    return { id: agent?.agentId, line };
  });
  const more = { line: paint("dim", fit(`… and ${all.length - shown.length} more`, columns)) };
  return shown.length < all.length ? [...lines, more] : lines;
}

/** Every row, from the top down. A workflow's agents are under their phases. */
export function treeRows(tree: Tree): Row[] {
  const children = new Map<string | null, AgentNode[]>();
  for (const agent of tree.agents) {
    const siblings = children.get(agent.parentId) ?? [];
    children.set(agent.parentId, siblings);
    siblings.push(agent);
  }
  const rows: Row[] = [];

  function addBelow(items: (AgentNode | PhaseProgress)[], indent: string, jobStatus?: AgentStatus): void {
    items.forEach((item, index) => {
      const [branch, below] = index === items.length - 1 ? ["└─", "  "] : ["├─", "│ "];
      if ("agentId" in item) return addAgent(item, indent + branch, indent + below);
      const status = phaseStatusOf(item, jobStatus ?? "running");
      const rank = jobStatus === "done" ? statusesByUrgency.length : JOB_RANK;
      const progress = item.total > 0 ? describeCounts(item) : "";
      rows.push({ label: item.title, branch: indent + branch, status, progress, rank });
      addBelow(item.agents, indent + below);
    });
  }

  function addAgent(agent: AgentNode, branch: string, indent: string): void {
    const status = agentStatusOf(tree, agent);
    const isLiveJob = agent.path === "job" && !agent.end;
    const rank =
      agent.parentId === null ? ROOT_RANK : isLiveJob ? JOB_RANK : statusesByUrgency.indexOf(status);
    const row: Row = { agent, label: labelOf(agent), branch, status, rank };
    rows.push(row);
    const run = agent.path === "job" ? workflowProgress(tree, agent.agentId) : undefined;
    if (!run) return addBelow(children.get(agent.agentId) ?? [], indent);
    const state = status === "running" ? describeLeft(run) : activityOf(tree, agent, status, agent.since);
    row.progress = [describeCounts(run), state].filter(Boolean).join(" · ");
    const items = run.phases.flatMap((phase): (AgentNode | PhaseProgress)[] =>
      phase.title ? [phase] : phase.agents,
    );
    addBelow(items, indent, agent.end ? "done" : status);
  }

  for (const root of children.get(null) ?? []) addAgent(root, "", "");
  return rows;
}

function phaseStatusOf({ state, failed, stopped }: PhaseProgress, jobStatus: AgentStatus): AgentStatus {
  if (state === "ahead") return "queued";
  if (state === "active") return jobStatus === "paused" || jobStatus === "done" ? "paused" : "running";
  return failed > 0 ? "failed" : stopped > 0 ? "stopped" : "done";
}

function mostUrgent(rows: Row[], count: number): Row[] {
  if (rows.length <= count) return rows;
  const kept = new Set(rows.toSorted((a, b) => a.rank - b.rank).slice(0, count));
  return rows.filter((row) => kept.has(row));
}

function activityOf(tree: Tree, agent: AgentNode, status: AgentStatus, now: number): string {
  const word = statusLabels[status];
  if (status === "failed") return `${word}: ${agent.end?.result.slice(0, 300)}`;
  if (agent.end) {
    const files = tree.landing.changes[agent.agentId]?.files.length;
    const landed = tree.landing.landed.includes(agent.agentId) && "landed";
    const missed = agent.cacheMiss && "missed the cache";
    return [word, agent.verdict?.verdict, files && `${plural(files, "file")} changed`, landed, missed]
      .filter(Boolean)
      .join(", ");
  }
  if (status === "asking" || status === "paused") return word;
  if (agent.hold) return `${agent.hold.reason} (${formatDuration(now - agent.since)})`;
  if (status !== "running") return word;
  const call = agent.activities.findLast(({ state }) => state === "running");
  return call ? `${call.tool} ${call.subject}` : agent.path === "job" ? word : "thinking";
}

/** Aligned figures for each row. On a narrow screen the leftmost columns are dropped first. */
function figureColumns(rows: Row[], now: number, room: number): string[] {
  const columns: ((agent: AgentNode, status: AgentStatus) => string)[] = [
    ({ path, agentType }) =>
      path === "root" ? "" : path === "fork" || path === "remote" ? path : fit(sanitizeLine(agentType), 16),
    ({ contextTokens, usage }) => `${formatTokens(contextTokens)} in ${formatTokens(usage.outputTokens)} out`,
    ({ toolUses }) => plural(toolUses, "tool"),
    ({ usage }) => `${formatShare(cacheShare(usage))} cached`,
    (agent, status) => {
      const clock = workingTimeOf(agent, status);
      return clock ? formatDuration((clock.until ?? now) - clock.since) : "";
    },
    costOf,
  ];
  let lines = rows.map(() => "");
  for (const figure of columns.toReversed()) {
    const cells = rows.map(({ agent, status }) =>
      agent && agent.path !== "job" ? figure(agent, status) : "",
    );
    const width = widest(cells) + 2;
    if (width > room) break;
    room -= width;
    lines = lines.map((line, index) => pad(cells[index] ?? "", width, "right") + line);
  }
  return lines;
}

function totals(tree: Tree): string {
  const statuses = tree.agents.map((agent) => agentStatusOf(tree, agent));
  const counts = statusesByUrgency.flatMap((status) => {
    const count = statuses.filter((one) => one === status).length;
    return count > 0 ? [`${count} ${statusLabels[status]}`] : [];
  });
  const shells = tree.shells.filter(({ end }) => !end).length;
  if (shells > 0) counts.push(plural(shells, "background command"));
  return `${describeSpending(tree)} · ${counts.join(", ")}`;
}

export function describeSpending(tree: Tree): string {
  const { maxCostUsd, estimatedUsd, unpricedTokens } = tree;
  const inFlight = inFlightUsd(tree);
  return [
    `${spentOf(tree)} of ${formatCost(maxCostUsd)}`,
    estimatedUsd > 0 && `${formatCost(estimatedUsd)} reserved`,
    inFlight > 0 && tree.costUsd + inFlight > maxCostUsd && `up to ${formatCost(inFlight)} in flight`,
    unpricedTokens > 0 && `${formatTokens(unpricedTokens)} tokens with no known price`,
  ]
    .filter(Boolean)
    .join(", and ");
}
