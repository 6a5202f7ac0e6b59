import type { VNode } from "preact";
import { COORDINATOR } from "../../src/protocol/agent.js";
import type { AgentNode } from "../../src/protocol/tree.js";
import { host } from "../host.js";
import { IconButton } from "./controls.js";

/** The same buttons on an agent's row and on its page. */
export function AgentActions(props: { agent: AgentNode; hasChanges: boolean; tabIndex?: number }): VNode {
  const { agent, hasChanges, tabIndex } = props;
  const { agentId, end } = agent;
  const action = (icon: string, label: string, onPress: () => void): VNode => (
    <IconButton icon={icon} label={label} tabIndex={tabIndex} onPress={onPress} />
  );
  const isCoordinator = agentId === COORDINATOR;
  const isJob = agent.path === "job";
  const isWorkflow = isJob && agent.agentType === "workflow";
  return (
    <>
      {hasChanges && action("diff-multiple", "Open Diff", () => host.run("openDiff", { agentId }))}
      {agent.worktree &&
        action("folder-opened", "Open Worktree", () => host.run("openWorktree", { agentId }))}
      {isWorkflow && action("file-code", "Open Script", () => host.run("openScript", { agentId }))}
      {isWorkflow && action("save", "Save Workflow…", () => host.run("saveWorkflow", { agentId }))}
      {isJob &&
        !end &&
        (agent.isPaused
          ? action("debug-continue", "Resume", () => host.send({ type: "resume", agentId }))
          : action("debug-pause", "Pause", () => host.send({ type: "pause", agentId })))}
      {!end &&
        !isJob &&
        !agent.background &&
        !isCoordinator &&
        action("debug-step-over", "Move to Background", () => host.send({ type: "background", agentId }))}
      {end?.status === "failed" &&
        action("debug-restart", "Retry", () => host.send({ type: "resume", agentId }))}
      {end?.status === "killed" &&
        action("debug-continue", "Resume", () => host.send({ type: "resume", agentId }))}
      {!end &&
        action("debug-stop", isCoordinator ? "Stop All" : "Stop", () =>
          host.send({ type: "stop", taskId: agentId }),
        )}
    </>
  );
}
