import type { EndStatus, Worktree } from "../../protocol/agent.js";
import { describeLeftBehind } from "../../protocol/landing.js";
import { element } from "../../platform/text.js";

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
