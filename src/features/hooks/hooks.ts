import { relative, resolve } from "node:path";
import type { Journal } from "../../kernel/journal/journal.js";
import type {
  AgentHooks,
  CallAdvice,
  CallHooks,
  Inboxes,
  PromptHooks,
  ToolCall,
} from "../../kernel/session/feature.js";
import type { Hook, HookEvent, SetupSource } from "../../kernel/setup/setup.js";
import { locate, placeOf } from "../../kernel/tools/place.js";
import type { Amendment, ToolResult } from "../../kernel/tools/tool.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import { COORDINATOR, type Message } from "../../protocol/agent.js";
import { findAgent, type AgentNode } from "../../protocol/tree.js";
import { isRecord } from "../config/index.js";
import { watchEdit } from "./edited-file.js";
import { hooksFor } from "./matching.js";
import { combine, nameOf, outcomeOf, type HookExit, type Outcome } from "./outcome.js";

export interface HookPorts {
  journal: Journal;
  setup: Pick<SetupSource, "current">;
  inboxes: Inboxes;
  sessionId: string;
  cwd: string;
  run(hook: Hook, cwd: string, stdin: string, signal: AbortSignal): Promise<HookExit>;
  /** Whether a call meets a hook's `if`. Undefined where that cannot be told. */
  meets(condition: string, call: ToolCall, agent: AgentNode): Promise<boolean | undefined>;
}

interface Occasion {
  event: HookEvent;
  agent?: AgentNode;
  /** What matchers are tried on. */
  subject?: string;
  call?: ToolCall;
  fields?: Record<string, unknown>;
  signal?: AbortSignal;
}

/** Runs the user's hooks at the points of a session that they name. */
export class Hooks implements PromptHooks, CallHooks, AgentHooks {
  private readonly closing = new AbortController();
  private readonly running = new Set<Promise<unknown>>();
  /** By agent: how many times in a row hooks have sent it back to work. */
  private readonly objections = new Map<string, number>();
  /** By agent and call: what a PreToolUse hook wants said with the result. */
  private readonly remarks = new Map<string, Map<string, string>>();
  private opening?: string;
  private unsubscribe?: () => void;

  constructor(private readonly ports: HookPorts) {}

  async start(): Promise<void> {
    const { journal } = this.ports;
    this.unsubscribe = journal.subscribe((event) => {
      if (event.type !== "agent.compacted" || event.agentId !== COORDINATOR) return;
      // It rejects only when the session closes.
      this.sessionStart("compact").catch(() => undefined);
    });
    const isResumed = findAgent(journal.tree, COORDINATOR)?.startedAt !== undefined;
    await this.sessionStart(isResumed ? "resume" : "startup");
  }

  async firstMessage(agent: AgentNode): Promise<string[]> {
    if (agent.parentId === null) return this.opening === undefined ? [] : [this.opening];
    const { context } = await this.announce({ event: "SubagentStart", agent, subject: agent.agentType });
    return context === undefined ? [] : [context];
  }

  async beforeUserMessage(agent: AgentNode, message: Message): Promise<Message> {
    const said = await this.fire({ event: "UserPromptSubmit", agent, fields: { prompt: message.text } });
    const refusal = said.decision === "deny" ? said.reason : said.halt;
    if (refusal !== undefined) throw new UsageError(`A hook refused this message: ${refusal}`);
    this.objections.delete(agent.agentId);
    return said.context === undefined
      ? message
      : { ...message, context: [...(message.context ?? []), said.context] };
  }

  async beforeCall(agent: AgentNode, call: ToolCall, signal: AbortSignal): Promise<CallAdvice | undefined> {
    const { decision, reason, halt, input, context } = await this.fire({
      event: "PreToolUse",
      agent,
      subject: call.tool,
      call,
      signal,
    });
    if (decision === "deny") return { decision, reason };
    if (halt !== undefined) return { decision: "deny", reason: `${halt} Stop work, and report.` };
    if (context !== undefined) {
      const remarks = this.remarks.get(agent.agentId) ?? new Map<string, string>();
      this.remarks.set(agent.agentId, remarks.set(call.callId, context));
    }
    return decision || input ? { decision, reason, input } : undefined;
  }

  async afterCall(
    agent: AgentNode,
    call: ToolCall,
    result: ToolResult,
    signal: AbortSignal,
  ): Promise<string | Amendment | undefined> {
    const remarks = this.remarks.get(agent.agentId);
    const earlier = remarks?.get(call.callId);
    remarks?.delete(call.callId);
    if (result.isError) return earlier;
    const { text, view } = result;
    const fields = { tool_response: { success: true, content: text, stdout: text, filePath: view?.path } };
    const { setup } = this.ports;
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
    const before = this.objections.get(agent.agentId) ?? 0;
    const fields = { stop_hook_active: before > 0, last_assistant_message: report };
    const occasion: Occasion =
      agent.parentId === null ? { event: "Stop" } : { event: "SubagentStop", subject: agent.agentType };
    const { decision, reason, halt } = await this.fire({ ...occasion, agent, fields, signal });
    this.objections.delete(agent.agentId);
    if (decision !== "deny" || halt !== undefined) return undefined;
    // The hook still holds the work to be unfinished, so the agent must not be shown as completed.
    if (before >= this.ports.setup.current.settings.maxStopHooks) {
      throw new Error(
        `A ${occasion.event} hook still objects after ${before} more turns, the limit maxStopHooks: ${reason}`,
      );
    }
    this.objections.set(agent.agentId, before + 1);
    return `A ${occasion.event} hook says that you are not finished: ${reason}`;
  }

  cleanUp({ agentId }: AgentNode): Promise<void> {
    this.objections.delete(agentId);
    this.remarks.delete(agentId);
    return Promise.resolve();
  }

  async close(): Promise<void> {
    this.unsubscribe?.();
    this.closing.abort(new Error("The session has closed."));
    await Promise.allSettled(this.running);
  }

  private async sessionStart(source: "startup" | "resume" | "compact"): Promise<void> {
    const { context } = await this.announce({ event: "SessionStart", subject: source, fields: { source } });
    if (source === "startup") this.opening = context;
    else if (context !== undefined)
      this.ports.inboxes.deliver(COORDINATOR, { kind: "note", text: context }, false);
  }

  /** For the events that nothing can block: an objection goes to the user. */
  private async announce(occasion: Occasion): Promise<Outcome> {
    const said = await this.fire(occasion);
    const objection = said.decision === "deny" ? said.reason : said.halt;
    if (objection) this.ports.journal.notice("warning", `A ${occasion.event} hook says: ${objection}`);
    return said;
  }

  /** Runs the matching hooks side by side, each distinct command once. */
  private async fire(occasion: Occasion): Promise<Outcome> {
    const { event, agent, subject, call } = occasion;
    const chosen = new Map<string, { hook: Hook; isSure: boolean }>();
    for (const hook of hooksFor(this.ports.setup.current, event, agent, subject)) {
      const met =
        hook.condition === undefined ||
        (call && agent ? await this.ports.meets(hook.condition, call, agent) : false);
      const key = JSON.stringify([hook.command, hook.args, hook.shell, hook.folder]);
      if (met !== false && !chosen.get(key)?.isSure) chosen.set(key, { hook, isSure: met === true });
    }
    if (chosen.size === 0) return {};

    const stdin = `${JSON.stringify(this.inputFor(occasion))}\n`;
    const signal = AbortSignal.any([this.closing.signal, ...(occasion.signal ? [occasion.signal] : [])]);
    const outcomes = [...chosen.values()].map(async ({ hook, isSure }): Promise<Outcome> => {
      const outcome = await this.ports.run(hook, this.folderFor(hook, agent), stdin, signal).then(
        (exit) => outcomeOf(hook, exit),
        (error: unknown): Outcome => ({ notice: `${nameOf(hook)} could not run: ${messageOf(error)}` }),
      );
      if (outcome.notice && !signal.aborted) this.ports.journal.notice("warning", outcome.notice);
      return outcome.decision === "allow" && !isSure ? { ...outcome, decision: undefined } : outcome;
    });
    const all = Promise.all(outcomes);
    this.running.add(all);
    const said = combine(await all.finally(() => this.running.delete(all)));
    signal.throwIfAborted();
    return said;
  }

  /** A hook from above the session's folder names its scripts from its own folder, so it starts there. */
  private folderFor({ folder }: Hook, agent: AgentNode | undefined): string {
    const { journal, cwd } = this.ports;
    if (folder === undefined) return agent?.cwd ?? cwd;
    const moved = agent && placeOf(journal.tree, agent.agentId, cwd).worktree ? agent.cwd : cwd;
    return resolve(moved, relative(cwd, folder));
  }

  private inputFor({ event, agent, call, fields }: Occasion): Record<string, unknown> {
    const { journal, sessionId, cwd } = this.ports;
    return {
      session_id: sessionId,
      cwd: agent?.cwd ?? cwd,
      hook_event_name: event,
      permission_mode: agent?.permissionMode ?? journal.tree.permissionMode,
      ...(agent?.parentId && { agent_id: agent.agentId, agent_type: agent.agentType }),
      ...(call &&
        agent && { tool_name: call.tool, tool_input: this.located(call, agent), tool_use_id: call.callId }),
      ...fields,
    };
  }

  /** A hook gets the file that is really touched, so a formatter does not go to work on the user's checkout. */
  private located({ tool, input }: ToolCall, agent: AgentNode): unknown {
    if (!isRecord(input) || tool.startsWith("mcp__")) return input;
    const place = placeOf(this.ports.journal.tree, agent.agentId, this.ports.cwd);
    const pairs = Object.entries(input).map(([key, value]) => [
      key,
      /^(file_|notebook_)?path$/.test(key) && typeof value === "string" ? locate(place, value) : value,
    ]);
    return Object.fromEntries(pairs);
  }
}
