import { randomUUID } from "node:crypto";
import { join } from "node:path";
import type { AgentHooks, Feature, PromptHooks } from "../../kernel/session/feature.js";
import type { InstructionFile } from "../../kernel/setup/setup.js";
import type { Skill } from "../../kernel/setup/skill.js";
import type { Environment } from "../../platform/environment.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import { head } from "../../platform/text.js";
import { COORDINATOR, type Message } from "../../protocol/agent.js";
import { findAgent, isLive, type AgentNode, type Tree } from "../../protocol/tree.js";
import { CallEvents } from "./call-events.js";
import { EnvironmentFile } from "./environment-file.js";
import { Notices } from "./notices.js";
import type { HookOutcome } from "./outcome.js";
import { HookRunner, type HookContext, type HookTrigger } from "./runner.js";

export { hooksFor } from "./matching.js";

/** The longest that a session waits for its SessionEnd hooks, whatever their timeouts. */
const END_MS = 60_000;
const COMMAND_SOURCES = {
  managed: "policySettings",
  user: "userSettings",
  project: "projectSettings",
  plugin: "plugin",
};
const MEMORY_TYPES = { managed: "Managed", user: "User", project: "Project", local: "Local" };

/** Runs the user's hooks at the events of a session and its agents. `CallEvents` has those of tool calls. */
export class Hooks implements Feature, PromptHooks, AgentHooks {
  readonly prompts = this;
  readonly agents = this;
  readonly calls: CallEvents;
  private readonly runner: HookRunner;
  private readonly notices: Notices;
  private readonly exports: EnvironmentFile;
  /** By agent: how many times in a row hooks have sent it back to work. */
  private readonly stopBlocks = new Map<string, number>();
  /** How many times background hooks have woken an agent since the user's latest message. */
  private rewakes = 0;
  /** What hooks have said for a coordinator that has not started yet. */
  private readonly startupContext: string[] = [];
  private unsubscribe?: () => void;

  constructor(private readonly session: HookContext) {
    this.runner = new HookRunner(session, (trigger, outcome) => this.takeLateOutcome(trigger, outcome));
    this.calls = new CallEvents(session, this.runner);
    this.notices = new Notices(session, this.runner);
    this.exports = new EnvironmentFile(join(session.folder, "environment.sh"), session.env);
  }

  async start(): Promise<void> {
    const { journal } = this.session;
    this.unsubscribe = journal.subscribe((event) => {
      if ("time" in event) this.notices.follow(event);
      if (event.type === "agent.compacted") this.afterCompacting(journal.agent(event.agentId));
    });
    const isResumed = findAgent(journal.tree, COORDINATOR)?.startedAt !== undefined;
    this.instructionsAtStart("session_start");
    await this.sessionStart(isResumed ? "resume" : "startup");
  }

  /** The variables for an agent's commands: its own, and those that SessionStart hooks have exported. */
  withExports(own: Environment | undefined): Environment {
    return this.exports.applyTo(own);
  }

  async firstMessage(agent: AgentNode): Promise<string[]> {
    if (agent.parentId === null) return [...this.startupContext];
    const { context } = await this.fireAndNotify({ event: "SubagentStart", agent, subject: agent.agentType });
    return context === undefined ? [] : [context];
  }

  async beforeUserMessage(agent: AgentNode, message: Message): Promise<Message> {
    this.runner.promptId = message.id;
    const context = await this.checkMessage({
      event: "UserPromptSubmit",
      agent,
      fields: () => ({ prompt: message.text }),
    });
    this.stopBlocks.delete(agent.agentId);
    this.rewakes = 0;
    return context === undefined ? message : { ...message, context: [...(message.context ?? []), context] };
  }

  /** The user has typed a command that a feature carries out itself. Rejects if a hook refuses it. */
  async beforeCommand(agent: AgentNode, text: string): Promise<void> {
    const { context = [] } = await this.beforeUserMessage(agent, { id: randomUUID(), kind: "user", text });
    for (const added of context) this.tell(agent.agentId, added, false);
  }

  /** The user has typed a skill's name. Resolves to text for the agent, or rejects if a hook refuses. */
  beforeExpansion(agent: AgentNode, skill: Skill, args: string, prompt: string): Promise<string | undefined> {
    const fields = (): object => ({
      expansion_type: "slash_command",
      command_name: skill.name,
      command_args: args,
      command_source: COMMAND_SOURCES[skill.source],
      prompt,
    });
    return this.checkMessage({ event: "UserPromptExpansion", agent, subject: skill.name, fields });
  }

  /** `cause` is the file whose use made the agent get these instructions, or else the moment at which it got them. */
  instructionsLoaded(
    { file, source, scope, importedBy }: InstructionFile,
    cause: { agent: AgentNode; path: string } | "session_start" | "compact",
  ): void {
    const lazy = typeof cause === "string" ? undefined : cause;
    const usual = typeof cause === "string" ? cause : scope?.globs ? "path_glob_match" : "nested_traversal";
    const reason = importedBy === undefined ? usual : "include";
    const fields = (): object => ({
      file_path: file,
      memory_type: MEMORY_TYPES[source],
      load_reason: reason,
      globs: reason === "path_glob_match" ? scope?.globs : undefined,
      trigger_file_path: lazy?.path,
      parent_file_path: importedBy,
    });
    this.runner.announce({ event: "InstructionsLoaded", agent: lazy?.agent, subject: reason, fields });
  }

  beforeStep(agent: AgentNode, signal: AbortSignal): Promise<void> {
    return this.calls.endBatch(agent, signal);
  }

  async beforeCompact(agent: AgentNode, signal: AbortSignal): Promise<string | undefined> {
    const fields = (): object => ({ trigger: "auto", custom_instructions: "" });
    const { decision, reason } = await this.runner.fire({
      event: "PreCompact",
      agent,
      subject: "auto",
      fields,
      signal,
    });
    return decision === "deny" ? `A PreCompact hook objects: ${reason}` : undefined;
  }

  async beforeComplete(agent: AgentNode, report: string, signal: AbortSignal): Promise<string | undefined> {
    const { journal, setup } = this.session;
    const before = this.stopBlocks.get(agent.agentId) ?? 0;
    const isRoot = agent.parentId === null;
    const fields: HookTrigger["fields"] = ({ file }) => ({
      stop_hook_active: before > 0 || (isRoot && this.rewakes > 0),
      last_assistant_message: report,
      agent_transcript_path: isRoot ? undefined : file,
      background_tasks: backgroundTasks(journal.tree, agent),
      session_crons: [],
    });
    let trigger: HookTrigger = isRoot
      ? { event: "Stop", fields }
      : { event: "SubagentStop", subject: agent.agentType, fields };
    let said = await this.runner.fire({ ...trigger, agent, signal });
    if (agent.path === "teammate" && said.decision !== "deny" && !said.context && !said.halt) {
      trigger = {
        event: "TeammateIdle",
        fields: () => ({ teammate_name: agent.name, team_name: journal.tree.team?.name }),
      };
      said = await this.runner.fire({ ...trigger, agent, signal });
      if (said.halt !== undefined) throw new Error(`A hook stopped it: ${said.halt}`);
    }
    this.stopBlocks.delete(agent.agentId);
    if (said.halt !== undefined)
      journal.notice("info", `A ${trigger.event} hook says: ${said.halt}`, agent.agentId);
    const objects = said.decision === "deny";
    if (said.halt !== undefined || (!objects && !said.context)) return undefined;
    if (before >= setup.current.settings.maxStopHooks) {
      if (!objects) return undefined;
      // The hook still says that the work is unfinished, so the agent must not be shown as completed.
      throw new Error(
        `A ${trigger.event} hook still objects after ${before} more turns, the limit maxStopHooks: ${said.reason}`,
      );
    }
    this.stopBlocks.set(agent.agentId, before + 1);
    const objection = objects && `A ${trigger.event} hook says that you are not finished: ${said.reason}`;
    return [objection, said.context].filter(Boolean).join("\n\n");
  }

  cleanUp({ agentId }: AgentNode): Promise<void> {
    this.stopBlocks.delete(agentId);
    this.calls.forget(agentId);
    this.runner.forget(agentId);
    return Promise.resolve();
  }

  async close(): Promise<void> {
    const hasStarted = this.unsubscribe !== undefined;
    this.unsubscribe?.();
    this.notices.close();
    const fields = (): object => ({ reason: "other" });
    const trigger = {
      event: "SessionEnd",
      subject: "other",
      fields,
      signal: AbortSignal.timeout(END_MS),
    } as const;
    if (hasStarted) await this.fireAndNotify(trigger).catch(() => undefined);
    await this.runner.close();
  }

  private afterCompacting(agent: AgentNode): void {
    const fields: HookTrigger["fields"] = ({ summary }) => ({ trigger: "auto", compact_summary: summary });
    this.runner.announce({ event: "PostCompact", agent, subject: "auto", fields });
    if (agent.agentId !== COORDINATOR) return;
    this.instructionsAtStart("compact");
    // `sessionStart` rejects only when the session closes, so the error can be ignored.
    this.sessionStart("compact").catch(() => undefined);
  }

  private instructionsAtStart(moment: "session_start" | "compact"): void {
    for (const file of this.session.setup.current.instructionFiles)
      if (!file.scope) this.instructionsLoaded(file, moment);
  }

  private async sessionStart(source: "startup" | "resume" | "compact"): Promise<void> {
    const { context, reloadSkills } = await this.fireAndNotify({
      event: "SessionStart",
      subject: source,
      fields: () => ({ source, model: this.session.journal.tree.model }),
      env: { CLAUDE_ENV_FILE: this.exports.path },
    });
    if (reloadSkills) await this.session.reload();
    await this.loadExports();
    if (context !== undefined) this.tell(COORDINATOR, context, false);
  }

  private loadExports(): Promise<void> {
    const { journal, cwd } = this.session;
    return this.exports
      .load(cwd)
      .catch((error: unknown) =>
        journal.notice("warning", `CLAUDE_ENV_FILE could not be read: ${messageOf(error)}`),
      );
  }

  private async takeLateOutcome(
    { event, agent }: HookTrigger,
    { decision, reason, context }: HookOutcome,
  ): Promise<void> {
    const { journal, setup } = this.session;
    if (event === "SessionStart") await this.loadExports();
    const objection = decision === "deny" && `A ${event} hook that ran in the background objects: ${reason}`;
    const text = [objection, context].filter(Boolean).join("\n\n");
    if (text === "") return;
    // The work of a subagent that has ended is now the coordinator's.
    const to = agent && isLive(journal.agent(agent.agentId)) ? agent.agentId : COORDINATOR;
    const status = findAgent(journal.tree, to)?.end?.status ?? "completed";
    const wakes =
      objection !== false && status === "completed" && this.rewakes++ < setup.current.settings.maxStopHooks;
    if (objection && !wakes) journal.notice("warning", objection);
    this.tell(to, text, wakes);
  }

  private tell(agentId: string, text: string, wakes: boolean): void {
    const { journal, inboxes } = this.session;
    if (agentId === COORDINATOR && findAgent(journal.tree, agentId)?.startedAt === undefined)
      this.startupContext.push(text);
    else inboxes.deliver(agentId, { kind: "note", text }, wakes);
  }

  private async checkMessage(trigger: HookTrigger): Promise<string | undefined> {
    const said = await this.runner.fire(trigger);
    const refusal = said.decision === "deny" ? said.reason : said.halt;
    if (refusal !== undefined) throw new UsageError(`A hook refused this message: ${refusal}`);
    return said.context;
  }

  /** Runs the hooks of an event that cannot be blocked, and shows any objection to the user. */
  private async fireAndNotify(trigger: HookTrigger): Promise<HookOutcome> {
    const said = await this.runner.fire(trigger);
    const objection = said.decision === "deny" ? said.reason : said.halt;
    if (objection) this.session.journal.notice("warning", `A ${trigger.event} hook says: ${objection}`);
    return said;
  }
}

/** The work that goes on in the background, apart from the agent that is about to stop. */
function backgroundTasks({ agents, shells }: Tree, stopping: AgentNode): object[] {
  const kinds: Partial<Record<AgentNode["path"], string>> = { teammate: "teammate", job: "workflow" };
  const running = agents.filter(
    (agent) => agent.background && isLive(agent) && agent.agentId !== stopping.agentId,
  );
  return [
    ...running.map(({ agentId: id, path, description, agentType }) => ({
      ...{ id, type: kinds[path] ?? "subagent", status: "running", description },
      agent_type: agentType,
    })),
    ...shells
      .filter(({ end }) => !end)
      .map(({ taskId: id, command }) => ({
        id,
        type: "shell",
        status: "running",
        description: head(command, 1000),
        command: head(command, 1000),
      })),
  ];
}
