import type { Image, PermissionMode } from "./agent.js";
import type { LandingCommand } from "./landing.js";
import type { PermissionAnswer } from "./requests.js";
import type { TeamCommand } from "./team.js";

export type SteeringCommand =
  /** To the coordinator unless `to` names an agent. An ended agent is resumed with its history. */
  | { type: "message"; text: string; to?: string; context?: string[]; images?: Image[] }
  /** Runs a definition directly. Its report goes to the coordinator. */
  | { type: "runAgent"; agentType: string; text: string }
  /** Ends the coordinator's current step and its foreground children. */
  | { type: "interrupt" }
  /** Ends a task and all below it: the whole session unless `taskId` is given. */
  | { type: "stop"; taskId?: string }
  | { type: "background"; agentId: string }
  /** Goes on with whatever is paused, was cut off, or failed on a fault of the endpoint; with `agentId`, also retries that failed or stopped agent. */
  | { type: "resume"; agentId?: string }
  | { type: "answerPermission"; requestId: string; answer: PermissionAnswer }
  /** An empty list declines to answer. */
  | { type: "answerQuestion"; requestId: string; answers: string[] }
  | { type: "setCap"; maxCostUsd: number }
  /** Each agent's next request uses it. It is never stored. Without `apiKey`, the environment's key holds again. */
  | { type: "setApiKey"; apiKey?: string }
  | { type: "setPermissionMode"; permissionMode: PermissionMode }
  /** Takes back a rule that a flag or an answer gave this session. */
  | { type: "revokeRule"; rule: string };

export type Command = SteeringCommand | LandingCommand | TeamCommand;
