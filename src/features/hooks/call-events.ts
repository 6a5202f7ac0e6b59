import { parseRule } from "../../kernel/permissions/rules.js";
import type { CallAdvice, CallHooks, CallNote, ToolCall } from "../../kernel/session/feature.js";
import type { ToolResult } from "../../kernel/tools/tool.js";
import type { AgentNode } from "../../protocol/tree.js";
import { isRecord } from "../config/index.js";
import { watchEdit } from "./edited-file.js";
import type { HookOutcome } from "./outcome.js";
import type { HookContext, HookRunner, HookTrigger } from "./runner.js";
import { errorOf, textOfOutput, toolInputOf, toolResponseOf } from "./tool-fields.js";

/** What hooks have said about an agent's current batch of calls. */
interface Batch {
  /** By call: the text that a PreToolUse hook wants added to the result. */
  context: Map<string, string>;
  /** Why the agent must stop before its next request. */
  halt?: string;
}

/** Runs the hooks around tool calls. */
export class CallEvents implements CallHooks {
  private readonly batches = new Map<string, Batch>();

  constructor(
    private readonly session: HookContext,
    private readonly runner: HookRunner,
  ) {}

  async beforeCall(agent: AgentNode, call: ToolCall, signal: AbortSignal): Promise<CallAdvice | undefined> {
    const batch = this.batchOf(agent);
    if (batch.halt !== undefined)
      return { decision: "deny", reason: `A hook has stopped you: ${batch.halt}` };
    const said = await this.runner.fire({ event: "PreToolUse", agent, subject: call.tool, call, signal });
    if (said.context !== undefined) batch.context.set(call.callId, said.context);
    const advice = this.adviceOf(agent, said);
    if (advice?.decision === "deny") return advice;
    const board = this.boardEvent(agent, { ...call, input: said.input ?? call.input });
    const onBoard = board && (await this.runner.fire({ ...board, agent, signal }));
    // A hook cannot stop an agent for creating a task.
    const objection = this.adviceOf(agent, {
      ...onBoard,
      ...(board?.event === "TaskCreated" && { halt: undefined }),
    });
    return objection?.decision === "deny" ? objection : advice;
  }

  /** For a command that a skill runs. Nobody is asked about those, and they run as written or not at all. */
  async guardCommand(agent: AgentNode, call: ToolCall, signal: AbortSignal): Promise<string | undefined> {
    const said = await this.runner.fire({ event: "PreToolUse", agent, subject: call.tool, call, signal });
    const { decision, reason, input } = this.adviceOf(agent, said) ?? {};
    if (decision === "deny" || decision === "ask") return `A hook objects: ${reason}`;
    return isRecord(input) && isRecord(call.input) && input.command !== call.input.command
      ? "A hook would change it."
      : undefined;
  }

  async beforeAsking(
    agent: AgentNode,
    call: ToolCall,
    rules: string[],
    signal: AbortSignal,
  ): Promise<CallAdvice | undefined> {
    const fields = (): object => {
      const suggested = rules
        .map(parseRule)
        .map(({ tool, pattern }) => ({ toolName: tool, ruleContent: pattern }));
      const entry = { type: "addRules", rules: suggested, behavior: "allow", destination: "localSettings" };
      return { tool_use_id: undefined, permission_suggestions: rules.length > 0 ? [entry] : [] };
    };
    const said = await this.runner.fire({
      event: "PermissionRequest",
      agent,
      subject: call.tool,
      call,
      fields,
      signal,
    });
    const advice = this.adviceOf(agent, said);
    return advice?.decision === "allow" || advice?.decision === "deny" ? advice : undefined;
  }

  async afterCall(
    agent: AgentNode,
    call: ToolCall,
    result: ToolResult,
    signal: AbortSignal,
  ): Promise<CallNote | undefined> {
    const { setup, journal } = this.session;
    const { settings } = setup.current;
    const pending = this.batches.get(agent.agentId)?.context;
    const earlier = pending?.get(call.callId);
    pending?.delete(call.callId);
    const fields = async (): Promise<object> => {
      const context = {
        tree: journal.tree,
        place: this.runner.placeOf(agent),
        maxBytes: settings.maxEditBytes,
        signal,
      };
      const own = result.isError
        ? { error: errorOf(result), is_interrupt: false }
        : { tool_response: await toolResponseOf(call, result, context) };
      return { ...own, duration_ms: call.durationMs };
    };
    const event = result.isError ? "PostToolUseFailure" : "PostToolUse";
    const trigger: HookTrigger = { event, agent, subject: call.tool, call, fields, signal };
    if (!this.runner.has(trigger)) return earlier;

    const findChange = await watchEdit(result, settings, signal);
    const said = await this.runner.fire(trigger);
    if (said.halt !== undefined) this.batchOf(agent).halt = said.halt;
    const complaint = said.decision === "deny" && `A hook objects: ${said.reason}`;
    const change = await findChange?.();
    const text = [earlier, complaint, said.context, change?.text].filter(Boolean).join("\n\n");
    const replacement = said.output === undefined || result.isError ? undefined : textOfOutput(said.output);
    return change || replacement !== undefined
      ? { text, known: change?.known, replacement }
      : text || undefined;
  }

  /** Runs the hooks for a whole batch of calls. Throws if any hook of the batch has said that the agent must stop. */
  async endBatch(agent: AgentNode, signal: AbortSignal): Promise<void> {
    const batch = this.batches.get(agent.agentId);
    if (!batch) return;
    this.forget(agent.agentId);
    const fields: HookTrigger["fields"] = ({ calls }) => ({
      tool_calls: calls.map((call) => ({
        tool_name: call.tool,
        tool_input: toolInputOf(call, this.runner.placeOf(agent)),
        tool_use_id: call.callId,
        tool_response: call.response,
      })),
    });
    const said =
      batch.halt === undefined
        ? await this.runner.fire({ event: "PostToolBatch", agent, fields, signal })
        : {};
    const halt = batch.halt ?? said.halt ?? (said.decision === "deny" ? said.reason : undefined);
    if (halt !== undefined) throw new Error(`A hook stopped it: ${halt}`);
    // A call that was refused has no result to carry what a hook said before it.
    const text = [...batch.context.values(), said.context].filter(Boolean).join("\n\n");
    if (text) this.session.inboxes.deliver(agent.agentId, { kind: "note", text }, false);
  }

  forget(agentId: string): void {
    this.batches.delete(agentId);
  }

  private batchOf({ agentId }: AgentNode): Batch {
    const batch = this.batches.get(agentId) ?? { context: new Map() };
    this.batches.set(agentId, batch);
    return batch;
  }

  private adviceOf(agent: AgentNode, { decision, reason, halt, input }: HookOutcome): CallAdvice | undefined {
    if (halt !== undefined) this.batchOf(agent).halt = halt;
    if (decision === "deny") return { decision, reason };
    if (halt !== undefined) return { decision: "deny", reason: halt };
    return decision || input ? { decision, reason, input } : undefined;
  }

  /** The event that a call is about to cause on the task board, if any. */
  private boardEvent(agent: AgentNode, { tool, input }: ToolCall): HookTrigger | undefined {
    if (!isRecord(input)) return undefined;
    const { board, team } = this.session.journal.tree;
    const about = (
      id: string,
      { subject, description }: { subject?: unknown; description?: unknown },
    ): object => ({
      task_id: id,
      task_subject: subject,
      task_description: description || undefined,
      teammate_name: agent.path === "teammate" ? agent.name : undefined,
      team_name: team?.name,
    });
    if (tool === "TaskCreate")
      return { event: "TaskCreated", fields: () => about(String(board.count + 1), input) };
    const task =
      tool === "TaskUpdate" && board.tasks.find(({ id }) => id === String(input.taskId).replace(/^#/, ""));
    if (!task || task.status === "completed" || input.status !== "completed") return undefined;
    return { event: "TaskCompleted", fields: () => about(task.id, task) };
  }
}
