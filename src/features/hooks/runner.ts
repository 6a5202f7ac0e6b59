import { randomUUID } from "node:crypto";
import { join, relative, resolve } from "node:path";
import type { Transcripts } from "../../kernel/loop/transcript.js";
import type { SessionCore, ToolCall } from "../../kernel/session/feature.js";
import { abridge } from "../../kernel/session/long-output.js";
import type { Hook, HookEvent } from "../../kernel/setup/hooks.js";
import { placeOf, type Place } from "../../kernel/tools/working-folder.js";
import { within } from "../../platform/async.js";
import type { Environment } from "../../platform/environment.js";
import { messageOf } from "../../platform/errors.js";
import { COORDINATOR, strictestMode } from "../../protocol/agent.js";
import { findAgent, lineageOf, type AgentNode } from "../../protocol/tree.js";
import { runHook, type ActionContext, type HookRun } from "./actions.js";
import { hooksFor, meetsRule } from "./matching.js";
import { combine, type HookOutcome } from "./outcome.js";
import { toolInputOf } from "./tool-fields.js";
import { TranscriptCopy } from "./transcript-copy.js";

/** A longer text from a hook is saved to a file, and the agent gets its start and the path. */
const TEXT_LIMITS = { bytes: 10_000, lines: 10_000 };
/** How long a session that closes waits for the hooks that nobody else waits for. */
const GRACE_MS = 1500;

export interface HookContext
  extends
    ActionContext,
    Pick<SessionCore, "journal" | "inboxes" | "sessionId" | "saveOutput" | "interactive"> {
  transcripts: Transcripts;
  /** A folder of the session's own, for the files that hooks are given. */
  folder: string;
  /** Reads the configuration again. */
  reload: () => Promise<void>;
}

export interface HookTrigger {
  event: HookEvent;
  agent?: AgentNode;
  /** The text that a hook's matcher is tested against. */
  subject?: string;
  call?: ToolCall;
  /** The event's own input. It is built only if a hook will get it. */
  fields?: (own: TranscriptCopy) => object | Promise<object>;
  env?: Environment;
  signal?: AbortSignal;
}

interface Chosen {
  hook: Hook;
  mayAllow: boolean;
}

/** Finds the hooks of an event, gives them their input, and combines what they say. */
export class HookRunner {
  /** The id of the user's latest message. */
  promptId?: string;
  private readonly closing = new AbortController();
  private readonly running = new Set<Promise<unknown>>();
  private readonly copies = new Map<string, TranscriptCopy>();
  /** The hooks with `once` that have run. */
  private readonly spent = new Set<string>();

  constructor(
    private readonly session: HookContext,
    /** Takes what a hook said that ran in the background. */
    private readonly onLateOutcome: (trigger: HookTrigger, outcome: HookOutcome) => Promise<void>,
  ) {}

  has({ event, agent, subject }: HookTrigger): boolean {
    return hooksFor(this.session.setup.current, this.session.journal.tree, event, agent, subject).length > 0;
  }

  placeOf({ agentId }: AgentNode): Place {
    return placeOf(this.session.journal.tree, agentId, this.session.cwd);
  }

  /** Runs the matching hooks side by side. Rejects only if the trigger's signal aborts or the session closes. */
  async fire(trigger: HookTrigger): Promise<HookOutcome> {
    return this.has(trigger) ? this.track(this.runAll(trigger)) : {};
  }

  /** Runs the hooks of an event that nothing waits for. */
  announce(trigger: HookTrigger): void {
    // `fire` rejects only when the session closes, so the error can be ignored.
    this.fire(trigger).catch(() => undefined);
  }

  forget(agentId: string): void {
    if (agentId !== COORDINATOR) this.copies.delete(agentId);
  }

  async close(): Promise<void> {
    const settled = async (): Promise<void> => {
      while (this.running.size > 0) await Promise.allSettled(this.running);
    };
    if (this.running.size > 0) await within(settled(), GRACE_MS);
    this.closing.abort(new Error("The session has closed."));
    await settled();
  }

  private track<T>(work: Promise<T>): Promise<T> {
    this.running.add(work);
    return work.finally(() => this.running.delete(work));
  }

  private async runAll(trigger: HookTrigger): Promise<HookOutcome> {
    const chosen = await this.choose(trigger);
    if (chosen.length === 0) return {};
    const { agent } = trigger;
    const own = await this.updateCopies(agent);
    const effort = this.effortOf(agent);
    const input = { ...this.commonInput(trigger, effort), ...(await trigger.fields?.(own)) };
    const common = {
      agent,
      // A file, a command's output or the user's message may hold a model's key.
      input: this.session.journal.secrets.redactData(input),
      env: { ...(effort && { CLAUDE_EFFORT: effort }), ...trigger.env },
      conversation: own.conversation.text,
    };
    const signal = AbortSignal.any([this.closing.signal, ...(trigger.signal ? [trigger.signal] : [])]);
    const outcomes = chosen.map(async ({ hook, mayAllow }): Promise<HookOutcome> => {
      const run = { ...common, hook, cwd: this.folderFor(hook, agent) };
      if (hook.action.type === "command" && hook.action.background) {
        const late = this.runOne(run, this.closing.signal).then((said) => this.onLateOutcome(trigger, said));
        this.track(late).catch(() => undefined);
        return {};
      }
      const outcome = await this.showing(hook, agent, this.runOne(run, signal));
      return outcome.decision === "allow" && !mayAllow ? { ...outcome, decision: undefined } : outcome;
    });
    const said = combine(await Promise.all(outcomes));
    signal.throwIfAborted();
    return said;
  }

  /** A hook that several settings files have runs once. A plugin's copy of it is another hook. */
  private async choose({ event, agent, subject, call }: HookTrigger): Promise<Chosen[]> {
    const { setup, journal, env } = this.session;
    const chosen = new Map<string, Chosen>();
    for (const hook of hooksFor(setup.current, journal.tree, event, agent, subject)) {
      const met =
        hook.condition === undefined ||
        (call && agent
          ? await meetsRule(hook.condition, call, agent.cwd, env).catch(() => undefined)
          : false);
      const key = JSON.stringify([event, hook.action, hook.folder, hook.plugin?.id, hook.once && hook.file]);
      if (met === false || this.spent.has(key)) continue;
      if (hook.once) this.spent.add(key);
      // A definition's hook can only restrict, or its agent would have more rights than the parent.
      const isDefinitions = setup.current.definitions.some(({ file }) => file === hook.file);
      if (!chosen.get(key)?.mayAllow) chosen.set(key, { hook, mayAllow: met === true && !isDefinitions });
    }
    return [...chosen.values()];
  }

  private async runOne(run: HookRun, signal: AbortSignal): Promise<HookOutcome> {
    const { journal, saveOutput } = this.session;
    const outcome = await runHook(run, this.session, signal);
    if (signal.aborted) return {};
    const limited = async (text: string | undefined): Promise<string | undefined> =>
      text && abridge(journal.secrets.redact(text), TEXT_LIMITS, `hook-${randomUUID()}`, saveOutput);
    const [context, reason, halt, message] = await Promise.all(
      [outcome.context, outcome.reason, outcome.halt, outcome.message].map(limited),
    );
    for (const text of [outcome.fault, message]) if (text) journal.notice("warning", text);
    return { ...outcome, context, reason, halt };
  }

  /** Shows a hook's `statusMessage` beside its agent, unless the agent already shows why it waits. */
  private async showing<T>(
    { statusMessage: reason }: Hook,
    agent: AgentNode | undefined,
    work: Promise<T>,
  ): Promise<T> {
    const { journal } = this.session;
    const now = agent && journal.agent(agent.agentId);
    if (reason === undefined || now?.state !== "running" || now.hold) return work;
    const shown = { type: "agent.state", agentId: now.agentId, state: "running" } as const;
    journal.record({ ...shown, hold: { cause: "hook", reason } });
    return work.finally(() => journal.agent(now.agentId).hold?.cause === "hook" && journal.record(shown));
  }

  /** Brings the coordinator's copy and the agent's own up to date, and returns the agent's. */
  private async updateCopies(agent: AgentNode | undefined): Promise<TranscriptCopy> {
    const { journal } = this.session;
    const own = agent?.agentId ?? COORDINATOR;
    // A guard must run even if the disk is full.
    const updates = [...new Set([COORDINATOR, own])].map((agentId) =>
      this.copyOf(agentId)
        .update(findAgent(journal.tree, agentId))
        .catch((error: unknown) =>
          journal.notice("warning", `Hooks get an incomplete transcript: ${messageOf(error)}`),
        ),
    );
    await Promise.all(updates);
    return this.copyOf(own);
  }

  private copyOf(agentId: string): TranscriptCopy {
    const { folder, sessionId, transcripts } = this.session;
    const file = join(folder, `${encodeURIComponent(agentId)}.jsonl`);
    const copy = this.copies.get(agentId) ?? new TranscriptCopy(file, sessionId, transcripts);
    this.copies.set(agentId, copy);
    return copy;
  }

  /** A hook defined in a parent folder runs in that folder, because its script paths are relative to it. */
  private folderFor({ folder }: Hook, agent: AgentNode | undefined): string {
    const { cwd } = this.session;
    if (folder === undefined) return agent?.cwd ?? cwd;
    return resolve(agent && this.placeOf(agent).worktree ? agent.cwd : cwd, relative(cwd, folder));
  }

  private effortOf(agent: AgentNode | undefined): string | undefined {
    if (!agent) return undefined;
    const { settings, definitions } = this.session.setup.current;
    const definition = agent.parentId ? definitions.find(({ name }) => name === agent.agentType) : undefined;
    const isCoordinators = !agent.parentId || agent.path === "fork";
    // A Claude model that is given no effort uses high. Other models' defaults are not known.
    const usual = agent.model.includes("claude") ? "high" : undefined;
    const level = agent.effort ?? (isCoordinators ? settings.effort : definition?.effort) ?? usual;
    return this.session.models.traitsOf(agent.model).efforts.find((one) => one === level);
  }

  private commonInput(
    { event, agent, call }: HookTrigger,
    effort: string | undefined,
  ): Record<string, unknown> {
    const { journal, sessionId, cwd, models } = this.session;
    const modes = agent ? lineageOf(journal.tree, agent.agentId).map((one) => one.permissionMode) : [];
    return {
      session_id: sessionId,
      prompt_id: this.promptId,
      transcript_path: this.copyOf(COORDINATOR).file,
      cwd: agent?.cwd ?? cwd,
      hook_event_name: event,
      permission_mode: strictestMode([journal.tree.permissionMode, ...modes]),
      effort: effort && { level: effort },
      model: agent?.model,
      context_window: agent && { context_window_size: models.traitsOf(agent.model).contextTokens },
      ...(agent?.parentId && { agent_id: agent.agentId, agent_type: agent.agentType }),
      ...(call &&
        agent && {
          tool_name: call.tool,
          tool_input: toolInputOf(call, this.placeOf(agent)),
          tool_use_id: call.callId,
        }),
    };
  }
}
