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
import {
  cacheShare,
  childrenOf,
  inFlightUsd,
  labelOf,
  type AgentNode,
  type Tree,
} from "../../../protocol/tree.js";
import { sanitizeLine } from "./sanitize.js";
import { fit, pad, widest } from "./layout.js";
import type { Paint, Style } from "./output.js";

export interface Canvas {
  columns: number;
  rows: number;
  paint: Paint;
}

interface Row {
  agent: AgentNode;
  /** The box-drawing prefix that connects the row to its parent. */
  branch: string;
  status: AgentStatus;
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

/** Renders the tree to fit the canvas, with one line per agent and the totals last. */
export function drawTree(tree: Tree, now: number, { columns, rows: height, paint }: Canvas): string[] {
  const all = tree.agents.filter(({ parentId }) => parentId === null).flatMap((root) => rowsOf(tree, root));
  const shown = all.length < height ? all : mostUrgent(all, Math.max(height - 2, 1));
  const names = shown.map(({ agent, branch }) => `${branch}  ${sanitizeLine(labelOf(agent))}`);
  const nameWidth = Math.min(widest(names), Math.floor(columns * 0.4));
  const figures = figureColumns(shown, now, columns - nameWidth - Math.min(MIN_ACTIVITY, columns * 0.35));
  const activityWidth = Math.min(columns - nameWidth - widest(figures) - 2, 70);

  const lines = shown.map(({ agent, branch, status }, index) => {
    const { mark, style } = LOOKS[status];
    const spin = status === "running" ? SPINNER[Math.floor(now / 100) % SPINNER.length] : undefined;
    const room = Math.max(nameWidth - branch.length - 2, 0);
    const activity = pad(
      fit(sanitizeLine(activityOf(tree, agent, status, now)), activityWidth),
      activityWidth,
    );
    return [
      `${paint("dim", branch)}${paint(style, spin ?? mark)} ${pad(fit(sanitizeLine(labelOf(agent)), room), room)}  `,
      status === "running" ? activity : paint(style === "green" ? "dim" : style, activity),
      paint("dim", figures[index] ?? ""),
    ].join("");
  });
  if (shown.length < all.length)
    lines.push(paint("dim", fit(`… and ${all.length - shown.length} more`, columns)));
  return [...lines, paint("bold", fit(totals(tree, all), columns))];
}

function rowsOf(tree: Tree, agent: AgentNode, branch = "", indent = ""): Row[] {
  const children = childrenOf(tree, agent.agentId);
  return [
    { agent, branch, status: agentStatusOf(tree, agent) },
    ...children.flatMap((child) =>
      child === children.at(-1)
        ? rowsOf(tree, child, `${indent}└─`, `${indent}  `)
        : rowsOf(tree, child, `${indent}├─`, `${indent}│ `),
    ),
  ];
}

function mostUrgent(rows: Row[], count: number): Row[] {
  const rank = ({ agent, status }: Row): number =>
    agent.parentId === null ? -1 : statusesByUrgency.indexOf(status);
  const kept = new Set(rows.toSorted((a, b) => rank(a) - rank(b)).slice(0, count));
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
  return call ? `${call.tool} ${call.subject}` : "thinking";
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
    const cells = rows.map(({ agent, status }) => figure(agent, status));
    const width = widest(cells) + 2;
    if (width > room) break;
    room -= width;
    lines = lines.map((line, index) => pad(cells[index] ?? "", width, "right") + line);
  }
  return lines;
}

function totals(tree: Tree, rows: Row[]): string {
  const counts = statusesByUrgency.flatMap((status) => {
    const count = rows.filter((row) => row.status === status).length;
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
