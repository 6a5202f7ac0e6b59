import type { JournalEvent } from "./events.js";
import { formatCost, formatDuration, plural } from "./format.js";
import { agentStatusOf, workingTimeOf, type AgentStatus } from "./status.js";
import type { AgentNode, Tree } from "./tree.js";

/** A script, with what its `meta` says. */
export interface WorkflowScript {
  name: string;
  description: string;
  /** The phases that the script declares. It may use others too. */
  phases: string[];
  script: string;
  /** The file that it was read from. A script that the coordinator wrote has none. */
  file?: string;
}

/** A workflow that can be run by name, as `/NAME`. */
export interface SavedWorkflow extends WorkflowScript {
  source: "built-in" | "user" | "project" | "plugin";
}

/** A run's id is that of its node in the tree of agents, whose `path` is `job`. Its agents are that node's children. */
export type WorkflowEvent =
  /**
   * The script and input that the run uses from now on. `seed` starts its random numbers. With `followsFile`, a resume
   * reads its file again.
   */
  | ({
      type: "workflow.defined";
      runId: string;
      args?: unknown;
      seed: number;
      followsFile: boolean;
    } & WorkflowScript)
  | { type: "workflow.phase"; runId: string; title: string }
  | { type: "workflow.logged"; runId: string; text: string }
  /** By phase, how many agents the script has asked for that are not yet in the tree. */
  | { type: "workflow.queued"; runId: string; counts: Record<string, number> }
  /**
   * The script was given a call's result. An agent's result is that of `childId` at this point of the journal.
   * `now` and `spent` are the script's clock and its agents' output tokens from then on.
   */
  | {
      type: "workflow.answered";
      runId: string;
      key: string;
      childId?: string;
      value?: unknown;
      error?: string;
      branch?: string;
      now: number;
      spent: number;
    }
  | { type: "workflow.saved"; runId: string; file: string };

/** A run is paused with `pause`, and it or one of its agents is resumed or retried with `resume`. */
export type WorkflowCommand =
  /** `workflow` is a saved workflow's name or a file's path. Sending this is the user's consent. */
  | { type: "runWorkflow"; workflow: string; args?: unknown }
  /** Writes the run's script to `.claude/workflows`. It refuses to replace another script, unless `replace` is set. */
  | { type: "saveWorkflow"; runId: string; scope: "project" | "user"; replace?: boolean };

export interface WorkflowRun extends WorkflowScript {
  /** The phase that the script entered last. */
  phase?: string;
  queued: Readonly<Record<string, number>>;
  /** The last twenty lines that the script logged. */
  log: readonly string[];
  savedAs?: string;
}

/** Keyed by run id. */
export type WorkflowRuns = Readonly<Record<string, WorkflowRun>>;

const KEPT_LINES = 20;

export function foldWorkflows(runs: WorkflowRuns, event: JournalEvent): WorkflowRuns {
  const amend = (runId: string, change: (run: WorkflowRun) => Partial<WorkflowRun>): WorkflowRuns => {
    const run = runs[runId];
    return run ? { ...runs, [runId]: { ...run, ...change(run) } } : runs;
  };
  switch (event.type) {
    case "workflow.defined": {
      const { runId, name, description, phases, script, file } = event;
      const log = runs[runId]?.log ?? [];
      return { ...runs, [runId]: { name, description, phases, script, file, queued: {}, log } };
    }
    case "workflow.phase":
      return amend(event.runId, ({ phases }) => ({
        phase: event.title,
        phases: phases.includes(event.title) ? phases : [...phases, event.title],
      }));
    case "workflow.logged":
      return amend(event.runId, ({ log }) => ({ log: [...log, event.text].slice(-KEPT_LINES) }));
    case "workflow.queued":
      return amend(event.runId, () => ({ queued: event.counts }));
    case "workflow.saved":
      return amend(event.runId, () => ({ savedAs: event.file }));
    case "agent.created": {
      const { parentId, phase = "" } = event;
      return amend(parentId ?? "", ({ queued }) =>
        Object.hasOwn(queued, phase)
          ? { queued: { ...queued, [phase]: Math.max(0, (queued[phase] ?? 0) - 1) } }
          : {},
      );
    }
    default:
      return runs;
  }
}

export interface WorkCounts {
  /** Every agent that the script has asked for so far. */
  total: number;
  done: number;
  failed: number;
  stopped: number;
  /** Begun and not ended, whether or not they are making progress. */
  running: number;
  queued: number;
  /** It includes the cost of the agents' own subagents. */
  costUsd: number;
}

export interface PhaseProgress extends WorkCounts {
  /** Empty for the agents that are in no phase. */
  title: string;
  /** `ahead` has had no agent yet. `active` has agents left, or is the phase that a live script is in. */
  state: "ahead" | "active" | "over";
  /** The agents that are in the tree, in order of dispatch. Most queued ones are not there yet. */
  agents: AgentNode[];
}

export interface WorkflowProgress extends WorkCounts {
  run: WorkflowRun;
  status: AgentStatus;
  phases: PhaseProgress[];
  /**
   * What the agents that are left will take, if they are like those that are done. With `atLeast`, later phases
   * will add to it. Absent until one agent is done, and once none is left.
   */
  left?: { agents: number; costUsd: number; ms: number; atLeast: boolean };
}

const noWork: WorkCounts = { total: 0, done: 0, failed: 0, stopped: 0, running: 0, queued: 0, costUsd: 0 };

/** A run's progress by phase, in one pass over the agents. Undefined if `runId` is not a workflow's. */
export function workflowProgress(tree: Tree, runId: string): WorkflowProgress | undefined {
  const run = Object.hasOwn(tree.workflows, runId) ? tree.workflows[runId] : undefined;
  const node = run && tree.agents.find(({ agentId }) => agentId === runId);
  if (!run || !node) return undefined;
  const byTitle = new Map<string, PhaseProgress>();
  const phaseOf = (title = ""): PhaseProgress => {
    const phase = byTitle.get(title) ?? { ...noWork, title, state: "ahead", agents: [] };
    byTitle.set(title, phase);
    return phase;
  };
  run.phases.forEach((title) => phaseOf(title));

  const below = new Map<string | null, PhaseProgress>();
  for (const agent of tree.agents) {
    const phase = agent.parentId === runId ? phaseOf(agent.phase) : below.get(agent.parentId);
    if (!phase) continue;
    below.set(agent.agentId, phase);
    phase.costUsd += agent.costUsd;
    if (agent.parentId !== runId) continue;
    phase.agents.push(agent);
    phase[stageOf(agent)]++;
  }
  const isLive = node.end?.continues !== false;
  for (const [title, count] of Object.entries(isLive ? run.queued : {}))
    if (count) phaseOf(title).queued += count;

  const phases = [...byTitle.values()];
  const current = phases.findIndex(({ title }) => title === run.phase);
  const sum = { ...noWork };
  for (const [index, phase] of phases.entries()) {
    phase.total = phase.done + phase.failed + phase.stopped + phase.running + phase.queued;
    if (phase.running + phase.queued > 0 || (isLive && index === current)) phase.state = "active";
    else if (phase.total > 0 || index <= current) phase.state = "over";
    for (const key of Object.keys(sum) as (keyof WorkCounts)[]) sum[key] += phase[key];
  }
  const left = isLive ? estimate(phases, tree.maxConcurrent) : undefined;
  return { ...sum, run, status: agentStatusOf(tree, node), phases, left };
}

function stageOf({ end, startedAt }: AgentNode): "done" | "failed" | "stopped" | "running" | "queued" {
  if (!end || end.continues) return startedAt === undefined ? "queued" : "running";
  return ({ completed: "done", failed: "failed", killed: "stopped" } as const)[end.status];
}

function meanOf(agents: AgentNode[]): { costUsd: number; ms: number } | undefined {
  const all = agents.filter((agent) => stageOf(agent) === "done");
  if (all.length === 0) return undefined;
  // The first agent pays to write the cache that the others read, so it is the least like them.
  const done = all.slice(all.length > 1 ? 1 : 0);
  const mean = (valueOf: (agent: AgentNode) => number): number =>
    done.reduce((sum, agent) => sum + valueOf(agent), 0) / done.length;
  const timeOf = (agent: AgentNode): number => {
    const { since = 0, until = since } = workingTimeOf(agent, "done") ?? {};
    return until - since;
  };
  return { costUsd: mean(({ costUsd }) => costUsd), ms: mean(timeOf) };
}

/** A running agent counts as half done. A phase with no finished agent is taken to be like the whole run. */
function estimate(phases: PhaseProgress[], maxConcurrent: number): WorkflowProgress["left"] {
  const overall = meanOf(phases.flatMap(({ agents }) => agents));
  const left = { agents: 0, costUsd: 0, ms: 0, atLeast: phases.some(({ state }) => state === "ahead") };
  if (!overall) return undefined;
  for (const { agents, running, queued } of phases) {
    const mean = meanOf(agents) ?? overall;
    left.agents += running + queued;
    left.costUsd += (running / 2 + queued) * mean.costUsd;
    left.ms += (running / 2 + queued) * mean.ms;
  }
  if (left.agents === 0) return undefined;
  return { ...left, ms: left.ms / Math.max(1, Math.min(maxConcurrent, left.agents)) };
}

/** Such as "12 of 40 done, 1 failed, 8 running · $0.31". */
export function describeCounts({ total, done, failed, stopped, running, costUsd }: WorkCounts): string {
  if (total === 0) return "no agents";
  const others = Object.entries({ failed, stopped, running }).flatMap(([word, count]) =>
    count > 0 ? `${count} ${word}` : [],
  );
  return `${[`${done} of ${total} done`, ...others].join(", ")} · ${formatCost(costUsd)}`;
}

/** Such as "28 agents left: about 1m 10s and $0.72". */
export function describeLeft({ left }: WorkflowProgress): string | undefined {
  if (!left) return undefined;
  const later = left.atLeast ? ", before later phases" : "";
  return `${plural(left.agents, "agent")} left: about ${formatDuration(Math.max(1000, left.ms))} and ${formatCost(left.costUsd)}${later}`;
}
