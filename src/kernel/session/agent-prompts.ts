import { oneLine } from "../../platform/text.js";
import {
  COORDINATOR,
  strictestMode,
  type Message,
  type Mode,
  type PermissionMode,
} from "../../protocol/agent.js";
import {
  childrenOf,
  isLive,
  labelOf,
  lineageOf,
  runningShells,
  type AgentNode,
} from "../../protocol/tree.js";
import type { Opening } from "../loop/transcript.js";
import type { Frame } from "../model/model.js";
import type { Definition } from "../setup/setup.js";
import { canWork, mayCall } from "../tools/filter.js";
import type { Place } from "../tools/working-folder.js";
import { listDefinitions } from "./built-in-agents.js";
import { findDefinition } from "./dispatch-rules.js";
import type { Feature, SessionCore } from "./feature.js";
import { forkDirective, forkOpening, isFork } from "./fork.js";
import { outputToolFor } from "./output-schema.js";
import coordinating from "./prompts/coordinating.md";
import delegate from "./prompts/delegate.md";
import lead from "./prompts/lead.md";
import subagent from "./prompts/subagent.md";
import working from "./prompts/working.md";

interface PromptDeps extends Pick<
  SessionCore,
  "journal" | "setup" | "pool" | "features" | "inboxes" | "traitsOf" | "interactive"
> {
  placeOf: (agentId: string) => Place;
  isRepository: boolean;
}

const PLANNING =
  "Plan mode is on, for every agent: nothing can be changed. Study the task, then give your plan.";

const MODES: Record<PermissionMode, string> = {
  plan: "You cannot change anything.",
  dontAsk: "Edits, and commands that are not read-only, are denied unless a rule allows them.",
  default: "Edits, and commands that are not read-only, need approval unless a rule allows them.",
  acceptEdits:
    "Edits in the project are allowed. Commands that are not read-only need approval unless a rule allows them.",
  bypassPermissions: "Nothing needs approval, but deny rules hold.",
};

/** Builds system prompts and first messages. Whatever varies goes in messages, so that agents of one type share a cache entry. */
export class AgentPrompts {
  constructor(private readonly deps: PromptDeps) {}

  async open(agentId: string): Promise<Opening> {
    const { journal, setup, features } = this.deps;
    const agent = journal.agent(agentId);
    if (agent.parentId !== null && agent.forkOffset !== undefined)
      return forkOpening(agent.parentId, agent.forkOffset);

    const definition =
      agentId === COORDINATOR ? undefined : findDefinition(listDefinitions(setup.current), agent.agentType);
    const { instructions } = setup.current;
    const common = instructions && !definition?.omitInstructions ? [instructions] : [];
    const own = [
      ...(await features.firstMessage(agent)),
      ...(mayCall(agent, "Agent") ? [this.agentTypes()] : []),
      this.describeEnvironment(agent),
    ];
    const frame = this.frameOf(agent, definition);
    return definition ? { frame, shared: common, own } : { frame, shared: [], own: [...common, ...own] };
  }

  /** What an agent that has moved to another model sends to it, besides the system prompt that it keeps. */
  frameAfterChange(agentId: string): Omit<Frame, "system"> {
    const agent = this.deps.journal.agent(agentId);
    const definition = listDefinitions(this.deps.setup.current).find(({ name }) => name === agent.agentType);
    const { system, ...frame } = this.frameOf(agent, definition);
    return frame;
  }

  /** Returns a message as the agent gets it. A fork's brief also describes its environment. */
  prepareMessage(agentId: string, message: Message): Message {
    const agent = this.deps.journal.agent(agentId);
    return message.kind === "brief" && isFork(agent)
      ? { ...message, text: forkDirective(message.text, this.describeEnvironment(agent)) }
      : message;
  }

  /** What the agent must be told again after it has compacted its history. */
  reminders(agentId: string): string[] {
    const { journal, features } = this.deps;
    const agent = journal.agent(agentId);
    const children = childrenOf(journal.tree, agentId).map((child) => {
      const state = isLive(child) ? "at work" : child.end?.status;
      return `- ${child.agentId} (${child.agentType}), ${labelOf(child)}: ${state}${child.worktree ? `, branch ${child.worktree.branch}` : ""}`;
    });
    const shells = runningShells(journal.tree, agentId);
    const tasks = [
      ...children,
      ...shells.map(({ taskId, command }) => `- ${taskId}, the command ${oneLine(command)}: running`),
    ];
    return [
      ...(tasks.length > 0 ? [`The tasks that you started:\n${tasks.join("\n")}`] : []),
      ...features.prompts.flatMap((hooks) => hooks.afterCompaction?.(agent) ?? []),
      `As things stand now:\n${this.describeEnvironment(agent)}`,
    ];
  }

  /** A system prompt never changes, so changes to plan mode or the agent types are sent to the coordinator as notes. */
  announceChanges(): Feature {
    const { journal, setup, inboxes } = this.deps;
    const tell = (text: string): void => {
      if (journal.tree.agents[0]?.startedAt !== undefined)
        inboxes.deliver(COORDINATOR, { kind: "note", text }, false);
    };
    let types = this.agentTypes();
    let isPlanning = journal.tree.permissionMode === "plan";
    journal.subscribe(() => {
      if (isPlanning === (journal.tree.permissionMode === "plan")) return;
      isPlanning = !isPlanning;
      tell(isPlanning ? PLANNING : "Plan mode is off: changes can be made.");
    });
    const unsubscribe = setup.onChange(() => {
      const before = types;
      types = this.agentTypes();
      if (types !== before) tell(types);
    });
    return { close: () => Promise.resolve(unsubscribe()) };
  }

  private frameOf(agent: AgentNode, definition: Definition | undefined): Frame {
    const { journal, setup, pool, features, traitsOf, isRepository, interactive } = this.deps;
    const { thinking, efforts, webSearch } = traitsOf(agent.model);
    const persistence = features.persistenceOf(agent);
    const conditions = {
      isRepository,
      canAsk: interactive || persistence !== undefined,
      hasWebSearch: webSearch,
      denied: [
        ...journal.tree.deny,
        ...setup.current.rules.flatMap(({ effect, text }) => (effect === "deny" ? text : [])),
      ],
    };
    const effort =
      efforts.find((level) => level === agent.effort) ??
      (definition ? definition.effort : setup.current.settings.effort);
    return {
      model: agent.model,
      system: systemPrompt(definition, journal.tree.mode, persistence?.prompt ?? subagent),
      tools: pool
        .offeredTo(agent)
        .filter((tool) => canWork(tool, conditions))
        .map((tool) =>
          agent.outputSchema && tool.name === "StructuredOutput"
            ? outputToolFor(agent.outputSchema)
            : pool.schemaOf(tool),
        ),
      thinking,
      ...(effort && efforts.includes(effort) ? { effort } : {}),
    };
  }

  private agentTypes(): string {
    const types = listDefinitions(this.deps.setup.current).map(
      ({ name, description }) => `- ${name}: ${oneLine(description, 600)}`,
    );
    return `The agent types that you can give as subagent_type:\n${types.join("\n")}`;
  }

  private describeMode(agent: AgentNode, inWorktree: boolean): string {
    const { tree } = this.deps.journal;
    const modes = [tree.permissionMode, ...lineageOf(tree, agent.agentId).map((one) => one.permissionMode)];
    const mode = strictestMode(modes) ?? tree.permissionMode;
    if (mode === "plan" && agent.parentId === null) return PLANNING;
    if (agent.readOnly) return MODES.plan;
    const mayAsk = mode === "default" || mode === "acceptEdits";
    return [
      `Permission mode: ${mode}.`,
      MODES[mode],
      mayAsk && inWorktree && "Inside your worktree, edits and sandboxed commands need no approval.",
      mayAsk && !this.deps.interactive && "Nobody is there to approve, so what needs approval is denied.",
    ]
      .filter(Boolean)
      .join(" ");
  }

  private describeEnvironment(agent: AgentNode): string {
    const { setup, placeOf, isRepository } = this.deps;
    const { cwd, worktree } = placeOf(agent.agentId);
    const { forks, checkCommand } = setup.current.settings;
    const lines = [
      `Working directory: ${cwd}`,
      worktree &&
        `It is in a git worktree, a copy of ${worktree.copyOf.join(" and ")}. File tools take a path there to mean ` +
          "the same file in the copy; in commands, use relative paths. Stay on this branch.",
      !isRepository && "It is not in a git repository, so there are no worktrees.",
      agent.parentId === null &&
        !forks &&
        "Forks are turned off: an agent with no subagent_type starts from its brief alone.",
      ...this.deps.features.prompts.flatMap((hooks) => hooks.environment?.(agent) ?? []),
      checkCommand && `The user's check, which must pass before work lands: ${checkCommand}`,
      this.describeMode(agent, worktree !== undefined),
      `Platform: ${process.platform}. Date: ${new Date().toISOString().slice(0, 10)}.`,
    ];
    return lines.filter(Boolean).join("\n");
  }
}

function systemPrompt(definition: Definition | undefined, mode: Mode, role: string): string {
  const coordinator = mode === "lead" ? [lead, coordinating, working] : [delegate, coordinating];
  return (definition ? [definition.prompt, working, role] : coordinator)
    .map((part) => part.trim())
    .join("\n\n")
    .trim();
}
