import { deferred, within } from "../../platform/async.js";
import { UsageError } from "../../platform/errors.js";
import { COORDINATOR } from "../../protocol/agent.js";
import { costOf, plural } from "../../protocol/format.js";
import { describeLeftBehind, someOf } from "../../protocol/landing.js";
import { findAgent, isLive, labelOf, stateOf, type AgentNode, type Tree } from "../../protocol/tree.js";
import type { Journal } from "../journal/journal.js";
import type { Settings } from "../setup/settings.js";
import type { Agents } from "./agents.js";
import { Features } from "./feature.js";

/** Finds an agent by id or by name, ignoring letter case. */
function lookUp({ agents }: Tree, name: string): AgentNode | undefined {
  const wanted = name.toLowerCase();
  return (
    agents.find(({ agentId }) => agentId === wanted) ??
    agents.find((agent) => agent.name?.toLowerCase() === wanted)
  );
}

export function findRecipient(tree: Tree, to: string): AgentNode {
  const agent = lookUp(tree, to);
  if (agent) return agent;
  const known = tree.agents.map(({ agentId, name }) => (name ? `${name} (${agentId})` : agentId));
  throw new UsageError(`There is no agent "${to}". The agents are: ${someOf(known, 60)}.`);
}

export function checkRecipient(agent: AgentNode): void {
  if (agent.path === "job")
    throw new UsageError(
      `${labelOf(agent)} has no model, so it takes no messages. Write to one of its agents.`,
    );
}

export function checkMessage(text: string, { maxMessageBytes }: Settings): void {
  if (!text.trim()) throw new UsageError("The task or message is empty. Say what should be done.");
  const bytes = Buffer.byteLength(text);
  if (bytes <= maxMessageBytes) return;
  throw new UsageError(
    `The message has ${bytes} bytes, and "maxMessageBytes" allows ${maxMessageBytes}. Put the long part in a file, and give its path.`,
  );
}

/** Waits for, describes and stops tasks. A task is an agent or a background command. */
export class Tasks {
  constructor(
    private readonly journal: Journal,
    private readonly features: Features,
    private readonly agents: Agents,
    private readonly commands: CommandsPort,
  ) {}

  /** Resolves a task's name or id. A subagent may only refer to tasks that it started. */
  resolve(caller: AgentNode, task: string): string {
    const { tree } = this.journal;
    const reaches = (owner: string | null): boolean =>
      owner !== null && (caller.agentId === COORDINATOR || owner === caller.agentId);
    const ids = [
      ...tree.agents.filter(({ parentId }) => reaches(parentId)).map(({ agentId }) => agentId),
      ...tree.shells.filter(({ agentId }) => reaches(agentId)).map(({ taskId }) => taskId),
    ];
    const taskId = lookUp(tree, task)?.agentId ?? task;
    if (ids.includes(taskId)) return taskId;
    throw new Error(
      `You have no task "${task}". ${ids.length > 0 ? `Yours are: ${ids.join(", ")}.` : "You have started none."}`,
    );
  }

  hasEnded(taskId: string): boolean {
    const { tree } = this.journal;
    const agent = findAgent(tree, taskId);
    return agent ? !isLive(agent) : tree.shells.some((shell) => shell.taskId === taskId && shell.end);
  }

  /** Whether the task has ended, or is a persistent agent with nothing to do. */
  isDoneOrIdle(taskId: string): boolean {
    const agent = findAgent(this.journal.tree, taskId);
    return this.hasEnded(taskId) || (agent !== undefined && this.features.isOnStandby(agent));
  }

  /** The tree at the moment when `condition` first holds, or undefined if it does not within `ms`. */
  async until(condition: () => boolean, ms: number, signal: AbortSignal): Promise<Tree | undefined> {
    if (condition()) return this.journal.tree;
    const met = deferred<Tree>();
    const unsubscribe = this.journal.subscribe(({ type }) => {
      if (["agent.ended", "agent.backgrounded", "agent.state", "shell.ended"].includes(type) && condition())
        met.resolve(this.journal.tree);
    });
    return (await within(met.promise, ms, signal).finally(unsubscribe)) ? met.promise : undefined;
  }

  async describe(taskId: string): Promise<string> {
    const { tree } = this.journal;
    const shell = tree.shells.find((one) => one.taskId === taskId);
    if (!shell) return this.describeAgent(this.journal.agent(taskId));
    const state = shell.end ? `${shell.end.status}: ${shell.end.summary}` : "is running";
    return `${await this.commands.output(taskId)}\n\n[${taskId} ${state}. All its output is in ${shell.outputFile}]`;
  }

  /** Describes an agent to its parent: its report if it has ended, and otherwise its progress. */
  describeAgent(agent: AgentNode): string {
    const { tree } = this.journal;
    const { agentId, end, worktree, toolUses, hold, activities } = agent;
    const figures = `${plural(toolUses, "tool call")}, ${costOf(agent)}`;
    const said = this.features.isOnStandby(agent) && this.features.persistenceOf(agent)?.lastOutput(agentId);
    if (said) return `${said}\n\n[${agentId} is idle: ${figures}.]`;
    if (!end || end.continues) {
      const latest = activities.map(({ tool, subject }) => `\n- ${tool} ${subject}`).join("");
      return `${agentId} (${labelOf(agent)}) is ${stateOf(tree, agent)}${hold ? `: ${hold.reason}` : ""}. ${figures}.${latest}`;
    }
    const work = worktree
      ? ` Its changes are in the worktree ${worktree.path}, on the branch ${worktree.branch}`
      : "";
    const left = worktree?.leftBehind ? `\n[${describeLeftBehind(worktree.leftBehind)}]` : "";
    return `${end.result}\n\n[${agentId} ${end.status}: ${figures}.${work}]${left}`;
  }

  stop(taskId: string, why: string): Promise<void> {
    const { tree } = this.journal;
    if (tree.shells.some((shell) => shell.taskId === taskId)) return this.commands.stop(taskId);
    return this.agents.stop(findRecipient(tree, taskId).agentId, why);
  }
}

/** What the kernel needs from the feature that runs agents' shell commands. */
export interface CommandsPort {
  /** The end of a background command's output so far. */
  output(taskId: string): Promise<string>;
  /** Resolves when the background command has ended, and its notification is queued. */
  stop(taskId: string): Promise<void>;
}
