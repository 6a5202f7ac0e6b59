import { messageOf } from "../../platform/errors.js";
import { element, oneLine } from "../../platform/text.js";
import { COORDINATOR, type EndStatus, type Worktree } from "../../protocol/agent.js";
import { sumBy } from "../../protocol/audit.js";
import { describeLeftBehind, someOf } from "../../protocol/landing.js";
import {
  childrenOf,
  isLive,
  labelOf,
  lineageOf,
  rootJobOf,
  runningShells,
  waitingJobOf,
  type AgentNode,
} from "../../protocol/tree.js";
import type { Journal } from "../journal/journal.js";
import { Features, firstOf, type Inboxes } from "./feature.js";
import { abridge, type SaveOutput } from "./long-output.js";

/** About 4,000 tokens. A parent that needs more of a report reads the file. */
const REPORT_LIMITS = { bytes: 16_000, lines: 400 };

export interface Ending {
  status: EndStatus;
  /** Why the agent did not complete. */
  reason?: string;
  /** The agent's report, or else its last output. */
  text: string;
  /** The notification is queued without waking its recipient. */
  quiet?: boolean;
}

/** Ends an agent: stops its processes, commits its work, and notifies its parent once. */
export class AgentEndings {
  constructor(
    private readonly journal: Journal,
    private readonly features: Features,
    private readonly saveOutput: SaveOutput,
  ) {}

  async end(agentId: string, ending: Ending, inboxes: Inboxes): Promise<void> {
    const { journal, saveOutput } = this;
    const unfinished = runningShells(journal.tree, agentId).map(
      ({ command }) => `\n\n[A command of its own had not finished, and was stopped: ${oneLine(command)}]`,
    );
    const worktree = await this.release(agentId, false);
    const { runs, parentId, path } = journal.agent(agentId);
    const whole = resultOf(journal.agent(agentId), ending);
    const isForJob = waitingJobOf(journal.tree, journal.agent(agentId)) !== undefined;
    // Only a model needs a report to be short.
    const result =
      parentId === null || isForJob
        ? whole
        : (await abridge(whole, REPORT_LIMITS, `${agentId}-report-${runs + 1}`, saveOutput)) +
          unfinished.join("");

    const agent = journal.agent(agentId);
    const { status } = ending;
    // The notification is recorded first. If a crash then loses `agent.ended`, the agent ends again. The same status
    // gives the same id, so it is not delivered twice. A different status is delivered as a new notification.
    if (agent.background && !isForJob) {
      const own = path === "job" ? childrenOf(journal.tree, agentId) : [];
      const text = formatNotification({
        taskId: agentId,
        status,
        summary: [`${labelOf(agent)}: ${status}`, ending.reason && oneLine(ending.reason), ...leftOpenBy(own)]
          .filter(Boolean)
          .join(". "),
        result,
        totalTokens: sumBy([agent, ...own], ({ contextTokens, usage }) => contextTokens + usage.outputTokens),
        toolUses: sumBy([agent, ...own], ({ toolUses }) => toolUses),
        durationMs: Date.now() - (agent.startedAt ?? agent.createdAt) - (agent.restMs ?? 0),
        worktree,
      });
      const { to, wakes } = this.recipientOf(agent, ending);
      inboxes.deliver(to, { id: `${agentId}#${runs + 1}:${status}`, kind: "notification", text }, wakes);
    }
    const kept = path === "job" && agent.background ? whole : result;
    journal.record({ type: "agent.ended", agentId, status, result: kept, ...costsOf(agent), worktree });
  }

  /** Called when the process is interrupted. It saves the agent's work, so that a resume can continue it. */
  async interrupt(agentId: string): Promise<void> {
    const { journal } = this;
    const worktree = await this.release(agentId, true);
    journal.record({
      type: "agent.ended",
      agentId,
      status: "killed",
      result: "Interrupted.",
      ...costsOf(journal.agent(agentId)),
      worktree,
      continues: true,
    });
  }

  /** Runs the features' clean-up for the agent. Resolves to its worktree, if that is kept. */
  private async release(agentId: string, continues: boolean): Promise<Worktree | undefined> {
    const { journal } = this;
    const warn = (error: unknown): void => journal.notice("warning", messageOf(error), agentId);
    for (const { command } of runningShells(journal.tree, agentId)) {
      journal.notice(
        "info",
        `A background command was still running, and ended with its agent: ${oneLine(command)}`,
        agentId,
      );
    }
    for (const hooks of this.features.agents)
      await hooks.cleanUp?.(journal.agent(agentId), continues).catch(warn);
    return this.saveWork(agentId);
  }

  async saveWork(agentId: string): Promise<Worktree | undefined> {
    return firstOf(this.features.agents, (hooks) => hooks.saveWork?.(agentId));
  }

  /**
   * The nearest ancestor that has not ended and is not a job. A coordinator that the user stopped is not woken, and
   * neither is one that has had nothing to do but wait for the user's jobs.
   */
  private recipientOf({ agentId, parentId }: AgentNode, { quiet }: Ending): { to: string; wakes: boolean } {
    const { journal } = this;
    if (quiet) return { to: parentId ?? COORDINATOR, wakes: false };
    const lineage = lineageOf(journal.tree, agentId);
    const ancestor = lineage.slice(0, -1).findLast((above) => isLive(above) && above.path !== "job");
    const to = ancestor?.agentId ?? COORDINATOR;
    if (to === COORDINATOR && lineage[1]?.path === "job" && rootJobOf(journal.tree))
      return { to, wakes: false };
    return {
      to,
      wakes: ancestor !== undefined || journal.agent(COORDINATOR).end?.status !== "killed",
    };
  }
}

function costsOf({ costUsd, costUnknown }: AgentNode): Pick<AgentNode, "costUsd" | "costUnknown"> {
  return { costUsd, ...(costUnknown && { costUnknown }) };
}

/** A job's report need not mention these, and its agents notify nobody. */
function leftOpenBy(agents: AgentNode[]): string[] {
  const failed = agents.filter(({ end }) => end?.status === "failed").map(({ agentId }) => agentId);
  const branches = agents.flatMap(({ worktree }) => worktree?.branch ?? []);
  return [
    ...(failed.length > 0
      ? [`${failed.length} of its ${agents.length} agents failed: ${someOf(failed, 10)}`]
      : []),
    ...(branches.length > 0 ? [`Not landed: ${someOf(branches, 30)}`] : []),
  ];
}

function resultOf({ verdict, output }: AgentNode, { reason, text }: Ending): string {
  if (reason !== undefined)
    return text.trim() ? `${reason}\n\nLast output before it stopped:\n${text}` : reason;
  const checks = verdict?.checks.map(
    ({ passed, command, finding }) => `- ${passed ? "passed" : "failed"}: \`${command}\`: ${finding}`,
  );
  return [verdict && [`Verdict: ${verdict.verdict}`, ...(checks ?? [])].join("\n"), text, output]
    .filter(Boolean)
    .join("\n\n");
}

export interface TaskEnd {
  taskId: string;
  status: EndStatus;
  summary: string;
  result: string;
  totalTokens: number;
  toolUses: number;
  durationMs: number;
  worktree?: Worktree;
}

/** Formats the notification that a background task's parent gets when the task ends. */
export function formatNotification(end: TaskEnd): string {
  const usage =
    element("total_tokens", end.totalTokens) +
    element("tool_uses", end.toolUses) +
    element("duration_ms", end.durationMs);
  const { worktree } = end;
  return [
    "<task-notification>",
    element("task-id", end.taskId),
    element("status", end.status),
    element("summary", end.summary),
    element("result", end.result),
    `<usage>${usage}</usage>`,
    ...(worktree
      ? [`<worktree>${element("path", worktree.path)}${element("branch", worktree.branch)}</worktree>`]
      : []),
    ...(worktree?.leftBehind ? [element("left-behind", describeLeftBehind(worktree.leftBehind))] : []),
    "</task-notification>",
  ].join("\n");
}
