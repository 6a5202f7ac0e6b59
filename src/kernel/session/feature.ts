import type { Environment } from "../../platform/environment.js";
import { UsageError } from "../../platform/errors.js";
import type { AgentPath, AgentSpec, Message, Worktree } from "../../protocol/agent.js";
import type { Command } from "../../protocol/commands.js";
import type { AgentNode } from "../../protocol/tree.js";
import { Journal } from "../journal/journal.js";
import type { LoopRunner, Outcome } from "../loop/host-link.js";
import type { Models, ModelTraits } from "../model/model.js";
import type { HookAdvice } from "../permissions/decide.js";
import type { Settings } from "../setup/settings.js";
import type { Definition, SetupSource } from "../setup/setup.js";
import { ToolPool } from "../tools/pool.js";
import type { Amendment, HostContext, Tool, ToolResult } from "../tools/tool.js";
import type { DispatchInput } from "./dispatch-rules.js";
import type { SaveOutput } from "./long-output.js";
import { Pauses } from "./pauses.js";
import { Questions } from "./questions.js";

/** The session information that is available to every feature. */
export interface SessionContext {
  sessionId: string;
  journal: Journal;
  setup: SetupSource;
  inboxes: Inboxes;
  cwd: string;
  /** The environment for child processes. It holds no provider's key. */
  env: Environment;
  userHome: string;
  skeinHome: string;
  /** Where long tool output is saved. */
  outputDir: string;
  /** Whether a user is present to answer requests. */
  interactive: boolean;
}

/** The kernel's own services. They are made first, and each later part picks those that it uses. */
export interface SessionCore extends SessionContext {
  features: Features;
  pool: ToolPool;
  pauses: Pauses;
  questions: Questions;
  settings: () => Settings;
  models: Models;
  traitsOf: (model: string) => ModelTraits;
  saveOutput: SaveOutput;
}

export interface Inboxes {
  /**
   * Queues a message, which reaches the agent at its next step. With `wakes` it also starts an idle or ended
   * agent. A message whose id is still in the inbox is not queued again.
   */
  deliver(agentId: string, message: Omit<Message, "id"> & { id?: string }, wakes: boolean): void;
}

/** What a feature can contribute to a session. */
export interface Feature {
  /** Called at each dispatch and each tool call, so the list may grow. An agent's own list is fixed when it starts. */
  tools?(): Tool[];
  prompts?: PromptHooks;
  calls?: CallHooks;
  agents?: AgentHooks;
  routing?: Routing;
  persistent?: PersistentAgents;
  /** Carries out a front end's command. Returns undefined if the command is not this feature's. */
  handle?(command: Command): Promise<void> | undefined;
  /** Called once, before any agent runs. In a resumed session the tree already holds the earlier events. */
  start?(): Promise<void>;
  close?(): Promise<void>;
}

/** Text that a feature adds to what an agent is told. */
export interface PromptHooks {
  /** For the agent's first message. A fork inherits its parent's instead. */
  firstMessage?(agent: AgentNode): Promise<string[]>;
  /** About the environment that the agent works in. Forks get it too, and so does an agent that has compacted. */
  environment?(agent: AgentNode): string[];
  /** What the agent must still know after it has compacted. */
  afterCompaction?(agent: AgentNode): string[];
}

export interface ToolCall {
  callId: string;
  tool: string;
  input: unknown;
  /** How long the tool ran, once it has. */
  durationMs?: number;
}

/** Text to append to a tool's result. `replacement` takes the place of the result's own text. */
export type CallNote = string | (Amendment & { replacement?: string });

/** With `isHandled`, a feature has already started what the message asks for, so the message wakes nobody. */
export type UserMessage = Message & { isHandled?: boolean };

export interface CallAdvice {
  decision?: "allow" | "ask" | "deny";
  reason?: string;
  /** Replaces the call's input. It is validated and gated like the model's own. */
  input?: unknown;
}

/** What the gate is told of the hooks' decision. It throws if they deny the call, which then never reaches the gate. */
export function adviceForGate({ decision, reason }: CallAdvice): HookAdvice | undefined {
  if (decision === "deny") throw new UsageError(reason ?? "A hook refused this call.");
  return decision && { decision, reason: reason ?? "A hook said so." };
}

/** Runs around every tool call. */
export interface CallHooks {
  beforeCall?(agent: AgentNode, call: ToolCall, signal: AbortSignal): Promise<CallAdvice | undefined>;
  /** The user is about to be asked, and offered these rules. A decision answers in the user's place. */
  beforeAsking?(
    agent: AgentNode,
    call: ToolCall,
    rules: string[],
    signal: AbortSignal,
  ): Promise<CallAdvice | undefined>;
  afterCall?(
    agent: AgentNode,
    call: ToolCall,
    result: ToolResult,
    signal: AbortSignal,
  ): Promise<CallNote | undefined>;
  /** The thread that ran this call has died. The call still holds its locks. */
  afterLostCall?(agent: AgentNode, callId: string): Promise<void>;
}

/** Runs at the stages of an agent's life. They are listed in the order in which they happen. */
export interface AgentHooks {
  /** Throws, with a message for the model, if the definition cannot be dispatched. */
  beforeDispatch?(definition: Definition): Promise<void>;
  /** Called before each run of a local agent's loop, a resumed one too. An error fails the agent. */
  beforeRun?(agent: AgentNode, signal: AbortSignal): Promise<void>;
  /** Called before the user's message is queued. It may change the message, or throw to refuse it. */
  beforeUserMessage?(agent: AgentNode, message: Message): Promise<UserMessage>;
  /** A local agent's calls have all ended, and it is about to read its messages. An error fails the agent. */
  beforeStep?(agent: AgentNode, signal: AbortSignal): Promise<void>;
  /** A local agent is about to compact its history. Returns an objection, if it must not. */
  beforeCompact?(agent: AgentNode, signal: AbortSignal): Promise<string | undefined>;
  /** The agent is about to complete. If this returns text, the agent gets it and works on. An error fails the agent. */
  beforeComplete?(agent: AgentNode, report: string, signal: AbortSignal): Promise<string | undefined>;
  /** The agent has ended, in whatever way. With `continues`, a resumed session will run it again. */
  cleanUp?(agent: AgentNode, continues: boolean): Promise<void>;
  /** Called after every `cleanUp`. Commits the agent's work and returns its worktree if that is kept. Never rejects. */
  saveWork?(agentId: string): Promise<Worktree | undefined>;
}

/** An agent that is about to be dispatched. It gets a numbered id unless it has one. */
export type NewAgent = Omit<AgentSpec, "agentId"> & { agentId?: string };

/** Runs an agent until it has nothing more to say, fails, or the signal is aborted. */
export interface Driver {
  run(agentId: string, abandonCalls: boolean, signal: AbortSignal): Promise<Outcome>;
}

/** Where agents run and where messages go. The first feature that gives an answer decides. */
export interface Routing {
  /** A dispatch path that the feature adds. `admit` completes the new agent's spec, or throws to refuse it. */
  path?: {
    name: AgentPath;
    admit(draft: NewAgent, input: DispatchInput, signal?: AbortSignal): Promise<NewAgent>;
  };
  driverFor?(agent: AgentNode): Driver | undefined;
  /** For a local agent whose loop runs outside the worker pool. */
  runnerFor?(agent: AgentNode): LoopRunner | undefined;
  /** Resolves to true if the user's text for the coordinator is a command that the feature has carried out itself. */
  takeMessage?(text: string): Promise<boolean> | undefined;
  /** Delivers a SendMessage call and resolves to its result. Returns undefined for another feature's address. */
  sendMessage?(message: OutgoingMessage, context: HostContext): Promise<string> | undefined;
}

/**
 * Makes the agents of one dispatch path persistent: after a turn they wait idle for the next message, where other
 * agents report and end. An idle one does not keep the session running. Their subagents always run in the foreground.
 */
export interface PersistentAgents {
  path: AgentPath;
  /** Replaces the section of the system prompt that asks a subagent for a report. */
  prompt: string;
  /** Names that no agent may take, because the feature uses them as addresses. */
  reservedNames: readonly string[];
  /** The result of the Agent call that started the agent. */
  describeStart(agentId: string): string;
  /** What follows a turn that left the agent nothing to do. If undefined, it ends like any other agent. */
  afterTurn(agentId: string): "wait" | "shut down" | undefined;
  /** What the agent said at the end of its latest turn. */
  lastOutput(agentId: string): string | undefined;
  /** The message that ExitPlanMode sends, since another agent approves these agents' plans. */
  planRequest(plan: string): OutgoingMessage;
}

/** The input of SendMessage. */
export interface OutgoingMessage {
  to: string;
  message: string | { type: string };
  summary?: string;
}

/** A session's features. Their hooks run in the order in which the features were added. */
export class Features {
  readonly prompts: PromptHooks[] = [];
  readonly calls: CallHooks[] = [];
  readonly agents: AgentHooks[] = [];
  readonly routing: Routing[] = [];
  readonly persistent: PersistentAgents[] = [];
  private readonly all: Feature[] = [];

  add(...features: Feature[]): void {
    for (const feature of features) {
      this.all.push(feature);
      if (feature.prompts) this.prompts.push(feature.prompts);
      if (feature.calls) this.calls.push(feature.calls);
      if (feature.agents) this.agents.push(feature.agents);
      if (feature.routing) this.routing.push(feature.routing);
      if (feature.persistent) this.persistent.push(feature.persistent);
    }
  }

  tools(): Tool[] {
    return this.all.flatMap((feature) => feature.tools?.() ?? []);
  }

  /** The rules for this agent, if it is persistent. */
  persistenceOf({ path }: Pick<AgentSpec, "path">): PersistentAgents | undefined {
    return this.persistent.find((rules) => rules.path === path);
  }

  /** Whether this is a persistent agent that has nothing to do until it gets a message. */
  isOnStandby(agent: AgentNode): boolean {
    return agent.state === "idle" && !hasWakingMessage(agent) && this.persistenceOf(agent) !== undefined;
  }

  async firstMessage(agent: AgentNode): Promise<string[]> {
    return (
      await Promise.all(this.prompts.map(async (hooks) => (await hooks.firstMessage?.(agent)) ?? []))
    ).flat();
  }

  /** Asks every `beforeCall` hook. The strictest decision wins, and each hook sees the input that the last one gave. */
  async adviseCall(agent: AgentNode, call: ToolCall, signal: AbortSignal): Promise<CallAdvice> {
    const strictness = ({ decision }: CallAdvice): number => ["allow", "ask", "deny"].indexOf(decision ?? "");
    let advice: CallAdvice = {};
    for (const hooks of this.calls) {
      const own = await hooks.beforeCall?.(agent, { ...call, input: advice.input ?? call.input }, signal);
      if (!own) continue;
      advice = { ...(strictness(own) > strictness(advice) ? own : advice), input: own.input ?? advice.input };
    }
    return advice;
  }

  /** Asks the `beforeAsking` hooks, until one answers. */
  async answerForUser(
    agent: AgentNode,
    call: ToolCall,
    rules: string[],
    signal: AbortSignal,
  ): Promise<CallAdvice | undefined> {
    for (const hooks of this.calls) {
      const answer = await hooks.beforeAsking?.(agent, call, rules, signal);
      if (answer) return answer;
    }
    return undefined;
  }

  async objectionToCompacting(agent: AgentNode, signal: AbortSignal): Promise<string | null> {
    const objections = await Promise.all(
      this.agents.map(async (hooks) => hooks.beforeCompact?.(agent, signal)),
    );
    return objections.find((objection) => objection !== undefined) ?? null;
  }

  async handle(command: Command): Promise<void> {
    const handling = firstOf(this.all, (feature) => feature.handle?.(command));
    if (!handling) throw new UsageError(`This session cannot carry out "${command.type}".`);
    await handling;
  }

  async start(): Promise<void> {
    await Promise.all(this.all.map(async (feature) => feature.start?.()));
  }

  async close(onError: (error: unknown) => void): Promise<void> {
    await Promise.all(this.all.map(async (feature) => feature.close?.().catch(onError)));
  }
}

export function hasWakingMessage({ inbox }: AgentNode): boolean {
  return inbox.some(({ wakes }) => wakes);
}

/** The first answer that is not undefined. Later items are not asked. */
export function firstOf<Item, Answer>(
  items: readonly Item[],
  ask: (item: Item) => Answer | undefined,
): Answer | undefined {
  for (const item of items) {
    const answer = ask(item);
    if (answer !== undefined) return answer;
  }
  return undefined;
}

/** Why a run's signal was aborted. */
export class Halt extends Error {
  /**
   * - `stop` ends the agent. With `quiet`, an ancestor is also ending, so the notification wakes nobody.
   * - `fail` ends it too, because of a fault outside its loop.
   * - `interrupt` ends only its current step.
   * - `suspend` leaves the agent unfinished, so that another process or thread can resume it.
   */
  constructor(
    readonly kind: "stop" | "fail" | "interrupt" | "suspend",
    message: string,
    readonly quiet = false,
  ) {
    super(message);
  }
}

export function haltOf(signal: AbortSignal): Halt | undefined {
  return signal.reason instanceof Halt ? signal.reason : undefined;
}
