import { messageOf } from "../../platform/errors.js";
import { oneLine } from "../../platform/text.js";
import { COORDINATOR, strictestMode, type AgentSpec } from "../../protocol/agent.js";
import { childrenOf, findAgent, isLive, type AgentNode } from "../../protocol/tree.js";
import type { Definition } from "../setup/setup.js";
import type { Access } from "../tools/access.js";
import { coordinatorTools, filterTools } from "../tools/filter.js";
import { locate, type Place } from "../tools/working-folder.js";
import type { HostContext, ToolResult } from "../tools/tool.js";
import type { Agents } from "./agents.js";
import { isVerifier, listDefinitions } from "./built-in-agents.js";
import {
  checkDispatch,
  DEFAULT_TYPE,
  findDefinition,
  kindOfDispatch,
  type DispatchInput,
  type DispatchKind,
} from "./dispatch-rules.js";
import type { NewAgent, SessionCore } from "./feature.js";
import { checkMessage, type Tasks } from "./tasks.js";
import type { Snapshot, WorktreesPort } from "./worktrees-port.js";

interface DispatcherDeps extends Pick<
  SessionCore,
  "journal" | "setup" | "settings" | "pool" | "features" | "models"
> {
  agents: Agents;
  tasks: Tasks;
  worktrees: WorktreesPort;
  /** Makes a snapshot of the user's checkout with these branches merged in. */
  snapshotWithBranches: (branches: string[]) => Promise<Snapshot>;
  isFolder: (path: string) => Promise<boolean>;
  placeOf: (agentId: string) => Place;
}

type Origin = Partial<Pick<HostContext, "callId" | "offset" | "signal">> &
  Pick<AgentSpec, "effort"> & { agent: AgentNode };

/** What a job may set on an agent, beyond what an Agent call can. `isolation` gives several agents one base. */
export type SpecForJob = Required<Pick<AgentSpec, "callId">> &
  Pick<AgentSpec, "phase" | "outputSchema" | "effort" | "isolation">;

const EVERY_TOOL: Pick<Definition, "tools" | "disallowedTools"> = { tools: "*", disallowedTools: [] };

/** Carries out the Agent tool: creates the agent, then waits for its report or returns at once. */
export class Dispatcher {
  constructor(private readonly deps: DispatcherDeps) {}

  /** Returns the coordinator, which is created on first use. */
  coordinator(): AgentNode {
    const { journal, agents, pool } = this.deps;
    const { model, cwd, mode } = journal.tree;
    if (!findAgent(journal.tree, COORDINATOR)) {
      agents.create({
        agentId: COORDINATOR,
        parentId: null,
        agentType: COORDINATOR,
        path: "root",
        description: "Coordinator",
        brief: "",
        model,
        cwd,
        depth: 0,
        readOnly: false,
        ...coordinatorTools(pool.all(), mode),
      });
    }
    return journal.agent(COORDINATOR);
  }

  /** Describes a dispatch to the permission gate. */
  accessesOf(input: DispatchInput): Access[] {
    const definitions = listDefinitions(this.deps.setup.current);
    const definition = findDefinition(definitions, input.subagent_type ?? DEFAULT_TYPE);
    const inWorktree = this.getsWorktree(input, definition);
    // Starting an agent in a folder needs the same permission as `cd` to it.
    const folder = input.cwd === undefined ? [] : [{ kind: "read", path: input.cwd } as const];
    return [{ kind: "dispatch", agentType: definition.name, inWorktree }, ...folder];
  }

  private getsWorktree(input: DispatchInput, definition: Definition | undefined): boolean {
    return (
      (input.isolation ?? definition?.isolation) === "worktree" ||
      (definition !== undefined && isVerifier(definition) && this.deps.worktrees.checkout !== undefined)
    );
  }

  private kindOf(input: DispatchInput, caller: AgentSpec): DispatchKind {
    const { journal, setup, features } = this.deps;
    const { forks, background } = setup.current.settings;
    return kindOfDispatch(input, {
      caller: caller.path,
      callerIsPersistent: features.persistenceOf(caller) !== undefined,
      addedPaths: features.routing.flatMap(({ path }) => path?.name ?? []),
      mode: journal.tree.mode,
      forks,
      background,
      definitions: listDefinitions(setup.current),
    });
  }

  /** A dry run: throws if the dispatch would be refused. */
  async dryRun(input: DispatchInput, context: Pick<HostContext, "agent" | "callId">): Promise<void> {
    if (this.findChildOfCall(input, context)) return;
    this.kindOf(input, context.agent);
    this.checkLimits(input, context.agent);
    await this.folderFor(input, context.agent);
  }

  private checkLimits({ prompt, name }: DispatchInput, parent: AgentSpec): void {
    const { journal, settings, features } = this.deps;
    const reserved = features.persistent.flatMap(({ reservedNames }) => reservedNames);
    checkMessage(prompt, settings());
    checkDispatch(journal.tree, parent, name, settings(), reserved);
  }

  /** The agent that this call created before it was cut off. */
  findChildOfCall(
    { prompt }: DispatchInput,
    { agent, callId }: Pick<HostContext, "agent" | "callId">,
  ): AgentNode | undefined {
    return childrenOf(this.deps.journal.tree, agent.agentId).find(
      (child) => child.callId === callId && child.brief === prompt,
    );
  }

  /** A call that is repeated after a crash finds the agent that it created the first time. */
  async dispatch(
    input: DispatchInput,
    context: HostContext & Pick<AgentSpec, "effort">,
  ): Promise<ToolResult> {
    const { journal, tasks, agents, features } = this.deps;
    const { agent: caller, settings, signal } = context;
    const earlier = this.findChildOfCall(input, context);
    const agentId = earlier?.agentId ?? (await this.create(input, this.kindOf(input, caller), context));

    const isDoneWaiting = (): boolean => journal.agent(agentId).background || !isLive(journal.agent(agentId));
    if (!isDoneWaiting()) context.yieldSlot();
    const mayRunInBackground = settings.background && !features.persistenceOf(caller);
    const tree = await tasks
      .until(isDoneWaiting, mayRunInBackground ? settings.backgroundAfterMs : Infinity, signal)
      .catch((error: unknown) => {
        const text = `${messageOf(error)} ${agentId} was stopped with it. SendMessage would resume it with its history.`;
        return { stopped: text };
      });
    const view = { agentId };
    if (tree && "stopped" in tree) return { text: tree.stopped, isError: true, view };
    if (!tree) agents.moveToBackground(agentId);

    const child = findAgent(tree ?? journal.tree, agentId) ?? journal.agent(agentId);
    if (!child.background)
      return { text: tasks.describeAgent(child), isError: child.end?.status !== "completed", view };
    const persistence = features.persistenceOf(child);
    if (persistence) return { text: persistence.describeStart(agentId), view };
    const started =
      child.path === "foreground"
        ? "has moved to the background, and goes on"
        : "has started in the background";
    return { text: `${agentId} ${started}. Its report will come by itself, as a notification.`, view };
  }

  /** Runs a definition for the user, in the background, below the coordinator. Resolves to the agent's id. */
  async runForUser(
    agentType: string,
    prompt: string,
    { effort, ...own }: Partial<Pick<AgentSpec, "description" | "model" | "effort">> = {},
  ): Promise<string> {
    const { journal, agents } = this.deps;
    const agent = this.coordinator();
    const { initialPrompt } = findDefinition(listDefinitions(this.deps.setup.current), agentType);
    const input = {
      description: oneLine(prompt, 60),
      prompt: [initialPrompt, prompt].filter(Boolean).join("\n\n"),
      subagent_type: agentType,
      ...own,
    };
    const kind = this.kindOf(input, agent);
    const detached: DispatchKind = kind.path === "foreground" ? { ...kind, path: "background" } : kind;
    const agentId = await this.create(input, detached, { agent, effort });
    const text = `The user has run the ${agentType} agent directly, as ${agentId}, on this task:\n\n${prompt}`;
    agents.deliver(COORDINATOR, { kind: "note", text }, false);
    if (journal.agent(COORDINATOR).startedAt === undefined)
      journal.record({ type: "agent.state", agentId: COORDINATOR, state: "idle" });
    return agentId;
  }

  /** A job waits for each of its agents, whatever the agent's definition says. */
  createForJob(jobId: string, input: DispatchInput, spec: SpecForJob, signal: AbortSignal): Promise<string> {
    const agent = this.deps.journal.agent(jobId);
    const kind = this.kindOf(input, agent);
    const waited: DispatchKind = kind.path === "background" ? { ...kind, path: "foreground" } : kind;
    return this.create(input, waited, { agent, signal }, spec);
  }

  private async create(
    input: DispatchInput,
    kind: DispatchKind,
    { agent: parent, callId, offset, effort, signal }: Origin,
    forJob?: SpecForJob,
  ): Promise<string> {
    const { journal, setup, pool, agents, features } = this.deps;
    const { settings } = setup.current;
    const definition = kind.path === "fork" ? undefined : kind.definition;
    this.checkLimits(input, parent);
    for (const hooks of features.agents) if (definition) await hooks.beforeDispatch?.(definition);
    const cwd = await this.folderFor(input, parent);
    const isolation = forJob?.isolation ?? (await this.isolationFor(input, definition, cwd, parent));
    const model = definition && this.modelFor(input, definition, parent);
    const background = kind.path !== "foreground";
    const draft: NewAgent = {
      parentId: parent.agentId,
      callId,
      agentType: definition?.name ?? "fork",
      path: kind.path,
      waitedFor: kind.path === "fork" && !settings.background ? true : undefined,
      name: input.name,
      description: oneLine(input.description, 120),
      brief: input.prompt,
      model: model === undefined ? parent.model : await this.deps.models.resolve(model, parent.model),
      cwd,
      depth: parent.depth + 1,
      ...filterTools(pool.all(), {
        definition: definition ?? EVERY_TOOL,
        background,
        teammate: features.persistenceOf(kind) !== undefined,
      }),
      permissionMode: strictestMode([input.mode, definition?.permissionMode]),
      readOnly: definition?.readOnly ?? false,
      maxTurns: definition ? definition.maxTurns : settings.forkTurns,
      color: definition?.color,
      effort,
      isolation,
      forkOffset: definition ? undefined : offset,
      owesVerdict: definition && isVerifier(definition) ? true : undefined,
    };
    if (forJob) Object.assign(draft, forJob, { isolation, waitedFor: background || undefined });
    if (draft.outputSchema) draft.tools = [...new Set([...draft.tools, "StructuredOutput"])];
    const path = features.routing.find((routing) => routing.path?.name === kind.path)?.path;
    const spec = (await path?.admit(draft, input, signal)) ?? draft;
    signal?.throwIfAborted();
    // The limits are checked again, because siblings may have been dispatched in the meantime.
    this.checkLimits(input, parent);
    const { agentId = `agent-${journal.tree.agents.length}` } = spec;
    agents.create({ agentId, ...spec });
    return agentId;
  }

  /** Undefined means the parent's model. One that a job names stays, since attempts are compared by their models. */
  private modelFor({ model }: DispatchInput, definition: Definition, parent: AgentNode): string | undefined {
    const written = model ?? definition.model;
    const name = written === "inherit" ? undefined : written;
    return parent.path === "job" && model ? name : this.deps.models.forSubagent(name, parent.model);
  }

  private async folderFor({ cwd }: DispatchInput, parent: AgentNode): Promise<string> {
    const place = this.deps.placeOf(parent.agentId);
    if (cwd === undefined) return place.cwd;
    const folder = locate(place, cwd);
    if (await this.deps.isFolder(folder)) return folder;
    throw new Error(`${folder} is not a folder. Give "cwd" a folder that exists, or leave it out.`);
  }

  private async isolationFor(
    input: DispatchInput,
    definition: Definition | undefined,
    cwd: string,
    parent: AgentNode,
  ): Promise<AgentSpec["isolation"]> {
    const { worktrees, snapshotWithBranches } = this.deps;
    const throwaway = definition !== undefined && isVerifier(definition);
    if (input.branches?.length) {
      // A job lands branches in order, so one of its agents may build on the work of others.
      if (!throwaway && parent.path !== "job")
        throw new Error(
          '"branches" is for the verification agent. To go on with an agent\'s work, send it a message.',
        );
      return { ...(await snapshotWithBranches(input.branches)), throwaway };
    }
    return this.getsWorktree(input, definition)
      ? { ...(await worktrees.snapshot(cwd)), throwaway }
      : undefined;
  }
}
