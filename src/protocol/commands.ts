import type { Image, PermissionMode } from "./agent.js";
import type { AttemptsCommand } from "./attempts.js";
import type { LandingCommand } from "./landing.js";
import type { PermissionAnswer } from "./requests.js";
import type { TeamCommand } from "./team.js";
import type { WorkflowCommand } from "./workflow.js";

type SteeringCommand =
  /** Goes to the coordinator unless `to` names an agent. An ended agent is resumed with its history. */
  | { type: "message"; text: string; to?: string; context?: string[]; images?: Image[] }
  /** Runs a definition directly. Its report goes to the coordinator. */
  | { type: "runAgent"; agentType: string; text: string }
  /** Ends the coordinator's current step and its foreground children. */
  | { type: "interrupt" }
  /** Stops a task and its descendants, or the whole session if `taskId` is absent. */
  | { type: "stop"; taskId?: string }
  | { type: "background"; agentId: string }
  /** Pauses a job. Its agents finish the step that they are in, and send no more model requests. */
  | { type: "pause"; agentId: string }
  /**
   * Resumes all that was cut off, or that an error paused or failed, and also the paused or ended agent `agentId`.
   * Without `agentId`, it resumes every paused job too.
   */
  | { type: "resume"; agentId?: string }
  | { type: "answerPermission"; requestId: string; answer: PermissionAnswer }
  /** An empty list declines to answer. */
  | { type: "answerQuestion"; requestId: string; answers: string[] }
  | { type: "setCap"; maxCostUsd: number }
  /**
   * Each agent's next request to the provider (by default Anthropic) uses the key, which is never stored. Without one,
   * the environment's key applies.
   */
  | { type: "setApiKey"; apiKey?: string; provider?: string }
  /** Moves an agent, or by default the session, to another model from its next request on. */
  | { type: "setModel"; model: string; agentId?: string }
  | { type: "setPermissionMode"; permissionMode: PermissionMode }
  /** Removes a rule that a flag or an answer gave this session. */
  | { type: "revokeRule"; rule: string };

export type Command = SteeringCommand | AttemptsCommand | LandingCommand | TeamCommand | WorkflowCommand;
