import type { FileChange } from "../src/protocol/landing.js";
import { standingOf, type Standing } from "../src/protocol/standing.js";
import { labelOf, type AgentNode, type ShellTask, type Tree } from "../src/protocol/tree.js";

/** One line of the tree. `expanded` is absent where there is nothing to unfold. */
export type Row = {
  id: string;
  parentId: string | null;
  level: number;
  position: number;
  siblings: number;
} & Item;

type Item =
  | { kind: "agent"; agent: AgentNode; standing: Standing; expanded?: boolean }
  | { kind: "shell"; shell: ShellTask }
  | { kind: "file"; agentId: string; file: FileChange };

export interface Filter {
  text: string;
  standing?: Standing;
}

/** The lines to draw. `unfolded` holds the user's own choices; else agents are shown and files are not. */
export function rowsOf(tree: Tree, unfolded: Readonly<Record<string, boolean>>, filter: Filter): Row[] {
  const children = new Map<string | null, AgentNode[]>();
  for (const agent of matching(tree, filter)) {
    const siblings = children.get(agent.parentId) ?? [];
    children.set(agent.parentId, siblings);
    siblings.push(agent);
  }
  const filtering = filter.text !== "" || filter.standing !== undefined;

  const itemsBelow = (agentId: string | null): [string, Item][] => [
    ...(children.get(agentId) ?? []).map((agent): [string, Item] => [
      agent.agentId,
      { kind: "agent", agent, standing: standingOf(tree, agent) },
    ]),
    ...tree.shells
      .filter((shell) => shell.agentId === agentId)
      .map((shell): [string, Item] => [shell.taskId, { kind: "shell", shell }]),
    ...(agentId === null
      ? []
      : (tree.landing.changes[agentId]?.files ?? []).map((file): [string, Item] => [
          `${agentId}/${file.path}`,
          { kind: "file", agentId, file },
        ])),
  ];

  const below = (parentId: string | null, level: number): Row[] =>
    itemsBelow(parentId).flatMap(([id, item], index, all): Row[] => {
      const place = { id, parentId, level, position: index + 1, siblings: all.length };
      if (item.kind !== "agent") return [{ ...place, ...item }];
      const hasTasks = children.has(id) || tree.shells.some((shell) => shell.agentId === id);
      if (!hasTasks && !tree.landing.changes[id]) return [{ ...place, ...item }];
      const expanded = (filtering && children.has(id)) || (unfolded[id] ?? hasTasks);
      return [{ ...place, ...item, expanded }, ...(expanded ? below(id, level + 1) : [])];
    });
  return below(null, 1);
}

/** The agents that pass the filter, with their ancestors. */
function matching(tree: Tree, { text, standing }: Filter): readonly AgentNode[] {
  const words = text.trim().toLowerCase();
  if (!words && !standing) return tree.agents;
  const shown = new Set<string | null>();
  for (const agent of tree.agents.toReversed()) {
    const passes =
      `${labelOf(agent)} ${agent.description} ${agent.agentType}`.toLowerCase().includes(words) &&
      (!standing || standingOf(tree, agent) === standing);
    if (passes || shown.has(agent.agentId)) shown.add(agent.agentId).add(agent.parentId);
  }
  return tree.agents.filter((agent) => shown.has(agent.agentId));
}
