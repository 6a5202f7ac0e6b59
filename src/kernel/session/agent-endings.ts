import { messageOf } from "../../platform/errors.js";
import { element, oneLine } from "../../platform/text.js";
import { COORDINATOR, type EndStatus, type Worktree } from "../../protocol/agent.js";
import { describeLeftBehind } from "../../protocol/landing.js";
import { isLive, labelOf, lineageOf, runningShells, type AgentNode } from "../../protocol/tree.js";
import type { Journal } from "../journal/journal.js";
import { Features, firstOf, type Inboxes } from "./feature.js";
import { abridge, type SaveOutput } from "./long-output.js";

/** About 4,000 tokens. A parent that needs more of a report reads the file. */
const REPORT_LIMITS = { bytes: 16_000, lines: 400 };

export interface Ending {
  status: EndStatus;
  /** Why it did not complete. */
  reason?: string;
  /** Its report, or its last words. */
  text: string;
  /** Its notification wakes nobody. */
  quiet?: boolean;
}

/** What happens when an agent ends: its processes go, its work is committed, and its parent is told, once. */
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
    const { runs, parentId } = journal.agent(agentId);
    const whole = resultOf(journal.agent(agentId), ending);
    const result =
      parentId === null
        ? whole
        : (await abridge(whole, REPORT_LIMITS, `${agentId}-report-${runs + 1}`, saveOutput)) +
          unfinished.join("");

    const agent = journal.agent(agentId);
    const { status } = ending;
    // The notification comes first. If its end is then lost, the agent ends again: the same end has the same id, and
    // another, such as a report after a full disk, is news.
    if (agent.background) {
      const text = formatNotification({
        taskId: agentId,
        status,
        summary: `${labelOf(agent)}: ${status}${ending.reason ? `. ${oneLine(ending.reason)}` : ""}`,
        result,
        totalTokens: agent.contextTokens + agent.usage.outputTokens,
        toolUses: agent.toolUses,
        durationMs: Date.now() - (agent.startedAt ?? agent.createdAt) - (agent.restMs ?? 0),
        worktree,
      });
      const { to, wakes } = this.recipientOf(agent, ending);
      inboxes.deliver(to, { id: `${agentId}#${runs + 1}:${status}`, kind: "notification", text }, wakes);
    }
    journal.record({ type: "agent.ended", agentId, status, result, costUsd: agent.costUsd, worktree });
  }

  /** For a process that is interrupted: the agent's work is made safe, and a resume goes on with it. */
  async cutShort(agentId: string): Promise<void> {
    const { journal } = this;
    const worktree = await this.release(agentId, true);
    const { costUsd } = journal.agent(agentId);
    journal.record({
      type: "agent.ended",
      agentId,
      status: "killed",
      result: "Interrupted.",
      costUsd,
      worktree,
      continues: true,
    });
  }

  /** Resolves to its worktree, if that is kept. */
  private async release(agentId: string, continues: boolean): Promise<Worktree | undefined> {
    const { journal } = this;
    const complain = (error: unknown): void => journal.notice("warning", messageOf(error), agentId);
    for (const { command } of runningShells(journal.tree, agentId)) {
      journal.notice(
        "info",
        `A background command was still running, and ended with its agent: ${oneLine(command)}`,
        agentId,
      );
    }
    for (const hooks of this.features.agents)
      await hooks.cleanUp?.(journal.agent(agentId), continues).catch(complain);
    return this.saveWork(agentId);
  }

  async saveWork(agentId: string): Promise<Worktree | undefined> {
    return firstOf(this.features.agents, (hooks) => hooks.saveWork?.(agentId));
  }

  /** Its parent, or the nearest ancestor that has not ended. News wakes no coordinator that the user stopped. */
  private recipientOf({ agentId, parentId }: AgentNode, { quiet }: Ending): { to: string; wakes: boolean } {
    const { journal } = this;
    if (quiet) return { to: parentId ?? COORDINATOR, wakes: false };
    const ancestor = lineageOf(journal.tree, agentId).slice(0, -1).findLast(isLive);
    return {
      to: ancestor?.agentId ?? COORDINATOR,
      wakes: ancestor !== undefined || journal.agent(COORDINATOR).end?.status !== "killed",
    };
  }
}

function resultOf({ verdict, output }: AgentNode, { reason, text }: Ending): string {
  if (reason !== undefined)
    return text.trim() ? `${reason}\n\nIts last words, which are no report:\n${text}` : reason;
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

/** What a background task tells its parent when it ends. */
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
