import { relative, resolve } from "node:path";
import type {
  AgentHooks,
  CallAdvice,
  CallHooks,
  Feature,
  PromptHooks,
  SessionContext,
  ToolCall,
} from "../../kernel/session/feature.js";
import type { Hook, HookEvent } from "../../kernel/setup/setup.js";
import type { Amendment, ToolResult } from "../../kernel/tools/tool.js";
import { locate, placeOf } from "../../kernel/tools/working-folder.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import { runCommand, type CommandOptions } from "../../platform/process/run-command.js";
import { quoteWord } from "../../platform/text.js";
import { COORDINATOR, strictestMode, type Message } from "../../protocol/agent.js";
import { findAgent, lineageOf, type AgentNode } from "../../protocol/tree.js";
import { isRecord } from "../config/index.js";
import { watchEdit } from "./edited-file.js";
import { hooksFor, meetsRule } from "./matching.js";
import { combine, nameOf, outcomeOf, type HookExit, type HookOutcome } from "./outcome.js";

type HookContext = Pick<SessionContext, "journal" | "setup" | "inboxes" | "sessionId" | "cwd" | "env">;

/** Runs the user's hooks at the events that they name. */
export function hooksFeature(session: HookContext): Feature {
  return new Hooks(session);
}

interface HookTrigger {
  event: HookEvent;
  agent?: AgentNode;
  /** The text that a hook's matcher is tested against. */
  subject?: string;
  call?: ToolCall;
  fields?: Record<string, unknown>;
  signal?: AbortSignal;
}

class Hooks implements Feature, PromptHooks, CallHooks, AgentHooks {
  readonly prompts = this;
  readonly calls = this;
  readonly agents = this;
  private readonly closing = new AbortController();
  private readonly running = new Set<Promise<unknown>>();
  /** By agent: how many times in a row hooks have sent it back to work. */
  private readonly stopBlocks = new Map<string, number>();
  /** By agent and call: the text that a PreToolUse hook wants added to the result. */
  private readonly pendingContext = new Map<string, Map<string, string>>();
  private startupContext?: string;
  private unsubscribe?: () => void;

  constructor(private readonly session: HookContext) {}

  async start(): Promise<void> {
    const { journal } = this.session;
    this.unsubscribe = journal.subscribe((event) => {
      if (event.type !== "agent.compacted" || event.agentId !== COORDINATOR) return;
      // `sessionStart` rejects only when the session closes, so the error can be ignored.
      this.sessionStart("compact").catch(() => undefined);
    });
    const isResumed = findAgent(journal.tree, COORDINATOR)?.startedAt !== undefined;
    await this.sessionStart(isResumed ? "resume" : "startup");
  }

  async firstMessage(agent: AgentNode): Promise<string[]> {
    if (agent.parentId === null) return this.startupContext === undefined ? [] : [this.startupContext];
    const { context } = await this.fireAndNotify({ event: "SubagentStart", agent, subject: agent.agentType });
    return context === undefined ? [] : [context];
  }

  async beforeUserMessage(agent: AgentNode, message: Message): Promise<Message> {
    const said = await this.fire({ event: "UserPromptSubmit", agent, fields: { prompt: message.text } });
    const refusal = said.decision === "deny" ? said.reason : said.halt;
    if (refusal !== undefined) throw new UsageError(`A hook refused this message: ${refusal}`);
    this.stopBlocks.delete(agent.agentId);
    return said.context === undefined
      ? message
      : { ...message, context: [...(message.context ?? []), said.context] };
  }

  async beforeCall(agent: AgentNode, call: ToolCall, signal: AbortSignal): Promise<CallAdvice | undefined> {
    const trigger: HookTrigger = { event: "PreToolUse", agent, subject: call.tool, call, signal };
    const { decision, reason, halt, input, context } = await this.fire(trigger);
    if (decision === "deny") return { decision, reason };
    if (halt !== undefined) return { decision: "deny", reason: `${halt} Stop work, and report.` };
    if (context !== undefined) {
      const pendingContext = this.pendingContext.get(agent.agentId) ?? new Map<string, string>();
      this.pendingContext.set(agent.agentId, pendingContext.set(call.callId, context));
    }
    return decision || input ? { decision, reason, input } : undefined;
  }

  async afterCall(
    agent: AgentNode,
    call: ToolCall,
    result: ToolResult,
    signal: AbortSignal,
  ): Promise<string | Amendment | undefined> {
    const pendingContext = this.pendingContext.get(agent.agentId);
    const earlier = pendingContext?.get(call.callId);
    pendingContext?.delete(call.callId);
    if (result.isError) return earlier;
    const { text, view } = result;
    const fields = { tool_response: { success: true, content: text, stdout: text, filePath: view?.path } };
    const { setup } = this.session;
    const mayRun = hooksFor(setup.current, "PostToolUse", agent, call.tool).length > 0;
    const findChange = mayRun ? await watchEdit(result, setup.current.settings, signal) : undefined;
    const said = await this.fire({ event: "PostToolUse", agent, subject: call.tool, call, fields, signal });
    const complaint = said.decision === "deny" && `A hook objects: ${said.reason}`;
    const halt = said.halt && `${said.halt} Stop work, and report.`;
    const change = await findChange?.();
    const note = [earlier, complaint, halt, said.context, change?.text].filter(Boolean).join("\n\n");
    return change ? { ...change, text: note } : note || undefined;
  }

  async beforeComplete(agent: AgentNode, report: string, signal: AbortSignal): Promise<string | undefined> {
    const before = this.stopBlocks.get(agent.agentId) ?? 0;
    const fields = { stop_hook_active: before > 0, last_assistant_message: report };
    const trigger: HookTrigger =
      agent.parentId === null ? { event: "Stop" } : { event: "SubagentStop", subject: agent.agentType };
    const { decision, reason, halt } = await this.fire({ ...trigger, agent, fields, signal });
    this.stopBlocks.delete(agent.agentId);
    if (decision !== "deny" || halt !== undefined) return undefined;
    // The hook still says that the work is unfinished, so the agent must not be shown as completed.
    if (before >= this.session.setup.current.settings.maxStopHooks) {
      throw new Error(
        `A ${trigger.event} hook still objects after ${before} more turns, the limit maxStopHooks: ${reason}`,
      );
    }
    this.stopBlocks.set(agent.agentId, before + 1);
    return `A ${trigger.event} hook says that you are not finished: ${reason}`;
  }

  cleanUp({ agentId }: AgentNode): Promise<void> {
    this.stopBlocks.delete(agentId);
    this.pendingContext.delete(agentId);
    return Promise.resolve();
  }

  async close(): Promise<void> {
    this.unsubscribe?.();
    this.closing.abort(new Error("The session has closed."));
    await Promise.allSettled(this.running);
  }

  private async sessionStart(source: "startup" | "resume" | "compact"): Promise<void> {
    const { context } = await this.fireAndNotify({
      event: "SessionStart",
      subject: source,
      fields: { source },
    });
    if (source === "startup") this.startupContext = context;
    else if (context !== undefined)
      this.session.inboxes.deliver(COORDINATOR, { kind: "note", text: context }, false);
  }

  /** Runs the hooks of an event that cannot be blocked, and shows any objection to the user. */
  private async fireAndNotify(trigger: HookTrigger): Promise<HookOutcome> {
    const said = await this.fire(trigger);
    const objection = said.decision === "deny" ? said.reason : said.halt;
    if (objection) this.session.journal.notice("warning", `A ${trigger.event} hook says: ${objection}`);
    return said;
  }

  /** Runs the matching hooks side by side, each distinct command once. */
  private async fire(trigger: HookTrigger): Promise<HookOutcome> {
    const { event, agent, subject, call } = trigger;
    const chosen = new Map<string, { hook: Hook; mayAllow: boolean }>();
    for (const hook of hooksFor(this.session.setup.current, event, agent, subject)) {
      const met =
        hook.condition === undefined ||
        (call && agent
          ? await meetsRule(hook.condition, call, agent.cwd, this.session.env).catch(() => undefined)
          : false);
      const key = JSON.stringify([hook.command, hook.args, hook.shell, hook.folder]);
      // A definition's hook can only restrict, or its agent would have more rights than the parent.
      const mayAllow = met === true && this.session.setup.current.hooks.includes(hook);
      if (met !== false && !chosen.get(key)?.mayAllow) chosen.set(key, { hook, mayAllow });
    }
    if (chosen.size === 0) return {};

    const stdin = `${JSON.stringify(this.inputFor(trigger))}\n`;
    const signal = AbortSignal.any([this.closing.signal, ...(trigger.signal ? [trigger.signal] : [])]);
    const outcomes = [...chosen.values()].map(async ({ hook, mayAllow }): Promise<HookOutcome> => {
      const outcome = await this.run(hook, agent, stdin, signal).then(
        (exit) => outcomeOf(hook, exit),
        (error: unknown): HookOutcome => ({ notice: `${nameOf(hook)} could not run: ${messageOf(error)}` }),
      );
      if (outcome.notice && !signal.aborted) this.session.journal.notice("warning", outcome.notice);
      return outcome.decision === "allow" && !mayAllow ? { ...outcome, decision: undefined } : outcome;
    });
    const all = Promise.all(outcomes);
    this.running.add(all);
    const said = combine(await all.finally(() => this.running.delete(all)));
    signal.throwIfAborted();
    return said;
  }

  private run(
    hook: Hook,
    agent: AgentNode | undefined,
    stdin: string,
    signal: AbortSignal,
  ): Promise<HookExit> {
    const { setup, env, cwd } = this.session;
    const project = hook.folder ?? cwd;
    return runCommand({
      ...commandOf(hook, project),
      cwd: this.folderFor(hook, agent),
      stdin,
      timeoutMs: hook.timeoutMs,
      signal,
      env: { ...env, CLAUDE_PROJECT_DIR: project },
      provider: setup.current.settings.provider,
      keepLeftovers: true,
    });
  }

  /** A hook defined in a parent folder runs in that folder, because its script paths are relative to it. */
  private folderFor({ folder }: Hook, agent: AgentNode | undefined): string {
    const { journal, cwd } = this.session;
    if (folder === undefined) return agent?.cwd ?? cwd;
    const moved = agent && placeOf(journal.tree, agent.agentId, cwd).worktree ? agent.cwd : cwd;
    return resolve(moved, relative(cwd, folder));
  }

  private inputFor({ event, agent, call, fields }: HookTrigger): Record<string, unknown> {
    const { journal, sessionId, cwd } = this.session;
    const modes = agent ? lineageOf(journal.tree, agent.agentId).map((one) => one.permissionMode) : [];
    return {
      session_id: sessionId,
      cwd: agent?.cwd ?? cwd,
      hook_event_name: event,
      permission_mode: strictestMode([journal.tree.permissionMode, ...modes]),
      ...(agent?.parentId && { agent_id: agent.agentId, agent_type: agent.agentType }),
      ...(call &&
        agent && {
          tool_name: call.tool,
          tool_input: this.withRealPaths(call, agent),
          tool_use_id: call.callId,
        }),
      ...fields,
    };
  }

  /** Resolves paths into the agent's worktree, so that a formatter hook does not edit the user's checkout. */
  private withRealPaths({ tool, input }: ToolCall, agent: AgentNode): unknown {
    if (!isRecord(input) || tool.startsWith("mcp__")) return input;
    const place = placeOf(this.session.journal.tree, agent.agentId, this.session.cwd);
    const pairs = Object.entries(input).map(([key, value]) => [
      key,
      /^(file_|notebook_)?path$/.test(key) && typeof value === "string" ? locate(place, value) : value,
    ]);
    return Object.fromEntries(pairs);
  }
}

/** With `args`, every word is quoted, so the shell only starts the program and interprets nothing. */
function commandOf(
  { command, args, shell }: Hook,
  project: string,
): Pick<CommandOptions, "command" | "dialect"> {
  if (!args) return { command, dialect: shell };
  const words = [command, ...args].map((word) => word.replaceAll("${CLAUDE_PROJECT_DIR}", () => project));
  return { command: `exec -- ${words.map(quoteWord).join(" ")}` };
}
