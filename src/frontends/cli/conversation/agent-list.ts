import { parseKey } from "@earendil-works/pi-tui/dist/keys.js";
import { COORDINATOR } from "../../../protocol/agent.js";
import { plural } from "../../../protocol/format.js";
import { unlandedWork } from "../../../protocol/review.js";
import { countByStatus, statusLabels } from "../../../protocol/status.js";
import { findAgent, type AgentNode, type Tree } from "../../../protocol/tree.js";
import { drawRows, treeRows } from "../screen/tree-view.js";
import { cut, type Look } from "./ui/text.js";

/** What the user asks of the selected agent. */
export type AgentAction = "open" | "stop" | "pause" | "resume";

const ACTIONS: Record<string, AgentAction> = { enter: "open", x: "stop", p: "pause", r: "resume" };

/** What the keys do to this agent. */
function actionsFor(agent: AgentNode | undefined): Partial<Record<AgentAction, string>> {
  const hasFailed = agent?.end && agent.end.status !== "completed";
  return {
    open: "Enter opens",
    ...(!agent?.end && { stop: "x stops" }),
    ...(agent?.path === "job" && !agent.end && !agent.isPaused && { pause: "p pauses" }),
    ...(agent?.isPaused ? { resume: "r resumes" } : hasFailed && { resume: "r retries" }),
  };
}

/** The tree of agents below the message box. It takes the keys while an agent is selected. */
export class AgentList {
  selected: string | undefined;
  private drawn: { key: string; lines: string[] } | undefined;

  constructor(private readonly act: (action: AgentAction, agentId: string) => void) {}

  /** Selects the first agent that is not on screen already. Says whether there is one. */
  enter(tree: Tree, shown: string): boolean {
    if (tree.agents.length < 2) return false;
    this.selected =
      shown === COORDINATOR ? treeRows(tree).filter((row) => row.agent)[1]?.agent?.agentId : shown;
    return true;
  }

  /** Returns false for a key that is not the list's. The list is then left, and the key is for the message box. */
  handleInput(data: string, tree: Tree): boolean {
    const { selected } = this;
    if (selected === undefined) return false;
    const key = parseKey(data) ?? "";
    const step = { down: 1, up: -1, pageDown: 10, pageUp: -10 }[key];
    if (step) {
      const ids = treeRows(tree).flatMap(({ agent }) => agent?.agentId ?? []);
      const at = ids.indexOf(selected);
      this.selected =
        at === 0 && step < 0 ? undefined : ids[Math.max(0, Math.min(at + step, ids.length - 1))];
      return true;
    }
    this.selected = undefined;
    const action = ACTIONS[key];
    if (!action || !actionsFor(findAgent(tree, selected))[action]) return key === "escape";
    if (action === "pause" || action === "resume") this.selected = selected;
    this.act(action, selected);
    return true;
  }

  /** The lines are reused for a tenth of a second, so that echoing a key does not wait for a large tree. */
  render(tree: Tree, look: Look, height: number, now: number): string[] {
    const key = [Math.floor(now / 100), tree.status, look.width, height, this.selected].join();
    if (key !== this.drawn?.key) this.drawn = { key, lines: this.draw(tree, look, height, now) };
    return this.drawn.lines;
  }

  private draw(tree: Tree, { width, paint }: Look, height: number, now: number): string[] {
    if (tree.agents.length < 2 || height < 1) return [];
    const { selected } = this;
    const counts = countByStatus(tree).map(([status, count]) => `${count} ${statusLabels[status]}`);
    const shells = tree.shells.filter(({ end }) => !end).length;
    const unlanded = unlandedWork(tree).filter(({ isReady }) => isReady).length;
    const summary = [
      paint("dim", [...counts, ...(shells > 0 ? [plural(shells, "command")] : [])].join(", ")),
      ...(unlanded > 0 ? [paint("green", `${unlanded} to review: /diff, /land`)] : []),
      paint("dim", "↓ agents"),
    ].join(paint("dim", " · "));
    const keys = (agentId: string): string =>
      paint(
        "dim",
        ["↑↓ select", ...Object.values(actionsFor(findAgent(tree, agentId))), "Esc goes back"].join(" · "),
      );
    const last = cut(`  ${selected === undefined ? summary : keys(selected)}`, width);
    const isOver = tree.agents.every(({ parentId, end }) => parentId === null || end);
    if (height < 3 || (isOver && selected === undefined)) return [last];
    const canvas = { columns: width - 3, rows: height - 1, paint };
    const rows = drawRows(tree, now, canvas, selected);
    return [
      ...rows.map(({ id, line }) => `${id && id === selected ? paint("cyan", "›") : " "} ${line}`),
      last,
    ];
  }
}
