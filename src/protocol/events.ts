import type {
  AgentSpec,
  AgentState,
  EndStatus,
  WaitReason,
  Message,
  Mode,
  PermissionMode,
  Todo,
  Usage,
  Verdict,
  Worktree,
} from "./agent.js";
import type { AttemptsEvent } from "./attempts.js";
import type { ExternalEvent } from "./external.js";
import type { LandingEvent } from "./landing.js";
import type { RemoteEvent } from "./remote.js";
import type { PermissionRequest, Question } from "./requests.js";
import type { SkillEvent } from "./skills.js";
import type { TeamEvent } from "./team.js";
import type { WorkflowEvent } from "./workflow.js";

/** `paused` means that the session has reached its cost cap. */
export type SessionStatus = "completed" | "failed" | "paused" | "interrupted";

/** What a session was started or resumed with. It also applies to later resumes unless they change it. */
export interface SessionConfig {
  cwd: string;
  mode: Mode;
  model: string;
  permissionMode: PermissionMode;
  maxCostUsd: number;
  maxConcurrent: number;
  allow: string[];
  ask: string[];
  deny: string[];
  /** The model id that each of `opus`, `sonnet` and the like stands for in this session. */
  aliases?: Record<string, string>;
  /** The names of the user's own providers, so that a model of one that is later removed goes to no other. */
  providers?: string[];
  /** The context size of each model whose endpoint has named it in a refusal. */
  contextSizes?: Record<string, number>;
  /** A caveat that is shown with the session, such as that a demo's replies are scripted. */
  label?: string;
}

export interface Charge {
  costUsd: number;
  /** Tokens of a model whose price is unknown. The cap counts these tokens in place of their cost. */
  unpricedTokens: number;
}

type SessionEvent =
  | ({ type: "session.started"; sessionId: string; resumed: boolean } & SessionConfig)
  | { type: "session.changed"; changes: Partial<SessionConfig> }
  /** No agent is at work any more. A message starts the session again. */
  | {
      type: "session.ended";
      sessionId: string;
      status: SessionStatus;
      result: string;
      /** The sum of `spentUsd`, which is known, and `reservedUsd`, which may or may not have been billed. */
      costUsd: number;
      spentUsd?: number;
      reservedUsd?: number;
      /** An external agent has not reported all its cost, so the total is more than `costUsd`. */
      costUnknown?: boolean;
      /** The ids of the agents that failed, if any did. The coordinator may have completed without their work. */
      failedAgents?: string[];
    }
  /** The process closed a session that still has work to do. */
  | { type: "session.suspended" }
  /** A notice `about` the team leaves the tree when there is a newer one, or when the team is deleted. */
  | { type: "notice"; level: "info" | "warning" | "error"; text: string; agentId?: string; about?: "team" };

type AgentEvent =
  | ({ type: "agent.created" } & AgentSpec)
  | ({ type: "agent.started"; threadId: number } & Pick<
      AgentSpec,
      "agentId" | "parentId" | "agentType" | "path" | "cwd"
    >)
  | {
      type: "agent.state";
      agentId: string;
      state: Exclude<AgentState, "waiting" | "ended">;
      hold?: WaitReason;
    }
  /** The agent has been given a worktree, or has lost it. */
  | { type: "agent.moved"; agentId: string; cwd: string; worktree?: Worktree }
  | { type: "agent.backgrounded"; agentId: string }
  /** The user has paused a job, or resumed it. */
  | { type: "agent.paused"; agentId: string; paused: boolean }
  | { type: "agent.modelChanged"; agentId: string; model: string }
  | { type: "agent.compacted"; agentId: string }
  | { type: "agent.todos"; agentId: string; todos: Todo[] }
  | ({ type: "agent.verdict"; agentId: string } & Verdict)
  /** Data for the agent's parent, as JSON. It is sent with the agent's report. */
  | { type: "agent.output"; agentId: string; json: string }
  | { type: "agent.cacheMissed"; agentId: string; cause: string }
  | {
      type: "agent.ended";
      agentId: string;
      status: EndStatus;
      /** The agent's report, or else why it ended and then its partial work. */
      result: string;
      costUsd: number;
      /** It is an external agent that has not reported all its cost. `costUsd` is only what it did report. */
      costUnknown?: boolean;
      worktree?: Worktree;
      /** The agent ended only because the process was interrupted, and goes on when the session is resumed. */
      continues?: boolean;
    }
  | { type: "message.queued"; agentId: string; message: Message; wakes: boolean }
  | { type: "message.delivered"; agentId: string; ids: string[] };

type WorkEvent =
  /** One attempt at a model request, with the most that it can cost. */
  | { type: "request.started"; agentId: string; attemptId: string; reserved: Charge }
  | ({
      type: "request.ended";
      agentId: string;
      attemptId: string;
      usage?: Usage;
      /** The attempt never reported all its usage, and is charged its worst case. */
      estimated: boolean;
      /** The part of `costUsd` that is not known to be spent. If absent, all of an estimate is. */
      reservedUsd?: number;
      fault?: string;
      /** The endpoint, the network or the key caused the error, so the same request may work later. */
      retryable?: boolean;
      /** The provider whose key is missing or was rejected. */
      needsKey?: string;
      /** The request was a compaction summary or a tool's own request, not a turn of the agent's conversation. */
      aside?: boolean;
    } & Charge)
  /** `subject` is the path, command or pattern, on one line. */
  | { type: "tool.started"; agentId: string; callId: string; tool: string; subject: string }
  | { type: "tool.ended"; agentId: string; callId: string; tool: string; isError: boolean }
  | { type: "process.started"; agentId: string; pid: number; startTime: string }
  | { type: "process.ended"; pid: number }
  /** A command in the background. */
  | { type: "shell.started"; agentId: string; taskId: string; command: string; outputFile: string }
  | { type: "shell.ended"; taskId: string; status: EndStatus; summary: string };

type RequestEvent =
  | ({ type: "permission.asked" } & PermissionRequest)
  | {
      type: "permission.answered";
      requestId: string;
      agentId: string;
      tool: string;
      decision: "allow" | "deny";
      /** Who settled it: `stop` means that the agent stopped waiting. */
      by: "user" | "rule" | "nobody" | "stop";
    }
  | ({ type: "question.asked" } & Question)
  | { type: "question.answered"; requestId: string; agentId: string; answers: string[] };

export type EventBody =
  | SessionEvent
  | AgentEvent
  | WorkEvent
  | RequestEvent
  | LandingEvent
  | RemoteEvent
  | ExternalEvent
  | AttemptsEvent
  | TeamEvent
  | SkillEvent
  | WorkflowEvent;

/** A record of the journal, and a line of `--json`. `time` is ISO 8601. */
export type JournalEvent = EventBody & { time: string };

/** Events for the screen only. They are not stored, and do not change the tree. */
export type LiveEvent =
  /** Streamed text is discarded once the agent's next `request.started` or `transcript.grew` arrives. */
  | { type: "stream"; agentId: string; kind: "text" | "thinking"; text: string }
  | { type: "transcript.grew"; agentId: string };
