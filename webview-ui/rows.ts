import { overlapsOf, type FileChange } from "../src/protocol/landing.js";
import { agentStatusOf, statusesByUrgency, type AgentStatus } from "../src/protocol/status.js";
import { labelOf, type AgentNode, type ShellTask, type Tree } from "../src/protocol/tree.js";

/** One row of the tree. It has all the data that it displays, so a shallow comparison decides whether to redraw. */
export type Row = {
  id: string;
  parentId: string | null;
  level: number;
  position: number;
  siblings: number;
} & Item;

interface AgentItem {
  kind: "agent";
  agent: AgentNode;
  status: AgentStatus;
  /** The agent's changed files that have not landed. */
  files?: readonly FileChange[];
  fate?: "landed" | "discarded";
  /** Another agent changes one of its files. */
  overlaps: boolean;
  /** Absent where there is nothing to unfold. */
  expanded?: boolean;
}

type Item =
  | AgentItem
  | { kind: "shell"; shell: ShellTask }
  | { kind: "file"; agentId: string; file: FileChange; leftOut: boolean; overlaps: boolean };

export interface Filter {
  text: string;
  status?: AgentStatus;
}

/** Sort ranks by agent id. Among siblings, lower ranks come first and agents without a rank come last. */
export type Ranks = ReadonlyMap<string, number>;

/** With this many agents or more, the tree gets a filter and is sorted by urgency. */
export const MANY_AGENTS = 8;

/** Ranks each agent by the most urgent status among itself and its descendants. */
export function ranksOf(tree: Tree): Ranks {
  const ranks = new Map<string, number>();
  if (tree.agents.length < MANY_AGENTS) return ranks;
  for (const agent of tree.agents.toReversed()) {
    const rank = statusesByUrgency.indexOf(agentStatusOf(tree, agent));
    const own = Math.min(rank, ranks.get(agent.agentId) ?? rank);
    ranks.set(agent.agentId, own);
    if (agent.parentId !== null) ranks.set(agent.parentId, Math.min(own, ranks.get(agent.parentId) ?? own));
  }
  return ranks;
}

/** Builds the rows. `unfolded` has the user's choices; by default only agents with subagents or commands expand. */
export function rowsOf(
  tree: Tree,
  unfolded: Readonly<Record<string, boolean>>,
  filter: Filter,
  ranks: Ranks,
): Row[] {
  const { changes, leftOut, landed, discarded } = tree.landing;
  const rankOf = ({ agentId }: AgentNode): number => ranks.get(agentId) ?? statusesByUrgency.length;
  const ranked = matching(tree, filter).toSorted((a, b) => rankOf(a) - rankOf(b));
  const children = new Map<string | null, AgentNode[]>();
  for (const agent of ranked) {
    const siblings = children.get(agent.parentId) ?? [];
    children.set(agent.parentId, siblings);
    siblings.push(agent);
  }
  const shared = new Set(overlapsOf(tree.landing).map(({ path }) => path));
  const filtering = filter.text !== "" || filter.status !== undefined;

  const agentItem = (agent: AgentNode): [string, Item] => {
    const { agentId } = agent;
    const files = changes[agentId]?.files;
    const fate = landed.includes(agentId) ? "landed" : discarded[agentId] ? "discarded" : undefined;
    const overlaps = files?.some(({ path }) => shared.has(path)) ?? false;
    return [agentId, { kind: "agent", agent, status: agentStatusOf(tree, agent), files, fate, overlaps }];
  };
  const fileItems = (agentId: string): [string, Item][] =>
    (changes[agentId]?.files ?? []).map((file) => [
      `${agentId}/${file.path}`,
      {
        kind: "file",
        agentId,
        file,
        leftOut: leftOut[agentId]?.includes(file.path) ?? false,
        overlaps: shared.has(file.path),
      },
    ]);
  const itemsBelow = (agentId: string | null): [string, Item][] => [
    ...(children.get(agentId) ?? []).map(agentItem),
    ...tree.shells
      .filter((shell) => shell.agentId === agentId)
      .map((shell): [string, Item] => [shell.taskId, { kind: "shell", shell }]),
    ...(agentId === null ? [] : fileItems(agentId)),
  ];

  const below = (parentId: string | null, level: number): Row[] =>
    itemsBelow(parentId).flatMap(([id, item], index, all): Row[] => {
      const place = { id, parentId, level, position: index + 1, siblings: all.length };
      if (item.kind !== "agent") return [{ ...place, ...item }];
      const hasTasks = children.has(id) || tree.shells.some((shell) => shell.agentId === id);
      if (!hasTasks && !item.files) return [{ ...place, ...item }];
      const expanded = (filtering && children.has(id)) || (unfolded[id] ?? hasTasks);
      return [{ ...place, ...item, expanded }, ...(expanded ? below(id, level + 1) : [])];
    });
  return below(null, 1);
}

/** The agents that pass the filter, with their ancestors. */
function matching(tree: Tree, { text, status }: Filter): readonly AgentNode[] {
  const words = text.trim().toLowerCase();
  if (!words && !status) return tree.agents;
  const shown = new Set<string | null>();
  for (const agent of tree.agents.toReversed()) {
    const passes =
      `${labelOf(agent)} ${agent.description} ${agent.agentType}`.toLowerCase().includes(words) &&
      (!status || agentStatusOf(tree, agent) === status);
    if (passes || shown.has(agent.agentId)) shown.add(agent.agentId).add(agent.parentId);
  }
  return tree.agents.filter((agent) => shown.has(agent.agentId));
}

/** A list of up to this many rows is drawn in full. */
const MAX_ROWS_WITHOUT_GAPS = 50;
/** Rows are drawn this far beyond the view, so that scrolling shows no gap even if estimated heights are off. */
const MARGIN_PX = 250;

/** The rows in or near the view, and the row `kept`. A number is the height of a run of rows that are left out. */
export function visibleRows(rows: readonly Row[], top: number, height: number, kept?: Row): (Row | number)[] {
  if (rows.length <= MAX_ROWS_WITHOUT_GAPS) return [...rows];
  const heightOf = ({ kind }: Row): number => (kind === "agent" ? 38 : 22);
  // The list may have become shorter since it was scrolled.
  const from = Math.min(top, rows.reduce((sum, row) => sum + heightOf(row), 0) - height);
  const parts: (Row | number)[] = [];
  let at = 0;
  for (const row of rows) {
    const last = parts.at(-1);
    if (row === kept || (at >= from - MARGIN_PX && at <= from + height + MARGIN_PX)) parts.push(row);
    else if (typeof last === "number") parts[parts.length - 1] = last + heightOf(row);
    else parts.push(heightOf(row));
    at += heightOf(row);
  }
  return parts;
}
