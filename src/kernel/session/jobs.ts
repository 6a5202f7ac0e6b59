import { abortable, deferred, type Deferred } from "../../platform/async.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import { COORDINATOR, type AgentSpec } from "../../protocol/agent.js";
import { childrenOf, isLive, type AgentNode } from "../../protocol/tree.js";
import type { Outcome } from "../loop/host-link.js";
import type { Gate } from "../permissions/gate.js";
import type { Agents } from "./agents.js";
import type { DispatchInput } from "./dispatch-rules.js";
import type { Dispatcher, SpecForJob } from "./dispatcher.js";
import { adviceForGate, type Driver, type SessionCore } from "./feature.js";
import { compileSchema } from "./output-schema.js";
import { dispatchInput } from "./tools/agent.js";

interface JobsDeps extends Pick<SessionCore, "journal" | "pauses" | "features"> {
  agents: Agents;
  dispatcher: Dispatcher;
  gate: Gate;
}

/** `brief` is the task in words, for the user. It must not be empty. */
type NewJob = Pick<AgentSpec, "agentType" | "description" | "brief" | "repeatable">;

const WAITING = { cause: "agents", reason: "Waiting for its agents" } as const;

/**
 * A job is a task that a feature's code runs, with no model of its own. It is a node in the tree, with the agents that
 * it dispatches below it, and it is stopped, paused, resumed and reported like any agent.
 */
export class Jobs {
  private readonly endings = new Map<string, Deferred<AgentNode>>();
  /** By job: how many pieces of work of its own are under way. */
  private readonly ownWork = new Map<string, number>();

  constructor(private readonly deps: JobsDeps) {
    deps.journal.subscribe((event) => {
      if (event.type !== "agent.ended" || event.continues) return;
      this.endings.get(event.agentId)?.resolve(deps.journal.agent(event.agentId));
      this.endings.delete(event.agentId);
    });
  }

  /**
   * Adds a job to the tree, and returns its id. It runs a moment later, so the caller can first record its own events.
   * Without `caller` it is the user's, and if the coordinator has had no message, the job's result is the session's.
   */
  start(job: NewJob, caller?: { agent: AgentNode; callId: string; waits: boolean }): string {
    const { journal, agents, dispatcher } = this.deps;
    const { agentId: parentId, model, cwd, depth } = caller?.agent ?? dispatcher.coordinator();
    const agentId = `agent-${journal.tree.agents.length}`;
    const origin = caller && { callId: caller.callId, waitedFor: caller.waits || undefined };
    const place = { agentId, parentId, model, cwd, depth: depth + 1 };
    agents.create({ ...job, ...place, ...origin, path: "job", tools: [], readOnly: false });
    if (caller) return agentId;
    const text = `The user has started a job (${job.agentType}) as ${agentId}: ${job.brief}`;
    agents.deliver(COORDINATOR, { kind: "note", text }, false);
    agents.resume();
    return agentId;
  }

  /**
   * Makes the driver for a feature's jobs. `work` resolves to the job's report, or rejects to fail it. It is called
   * again, from the start, after each restart, resume or retry, and must then find what it had done in the tree.
   */
  driver(work: (jobId: string, signal: AbortSignal) => Promise<string>): Driver {
    const { journal, pauses, agents } = this.deps;
    return {
      run: async (jobId, _abandonCalls, signal): Promise<Outcome> => {
        const { parentId, agentType, path, cwd, inbox } = journal.agent(jobId);
        const unfinished = (): AgentNode[] => childrenOf(journal.tree, jobId).filter(isLive);
        const readInbox = (ids: string[]): void => {
          if (ids.length > 0) journal.record({ type: "message.delivered", agentId: jobId, ids });
        };
        journal.record({
          type: "agent.started",
          agentId: jobId,
          parentId,
          agentType,
          path,
          cwd,
          threadId: 0,
        });
        readInbox(inbox.map(({ id }) => id));
        // The agents that a restart cut off go on only if the job still wants them.
        for (const { agentId } of unfinished().filter((child) => !agents.isRunning(child.agentId)))
          pauses.show(agentId, "queued", { cause: "agents", reason: "Waiting for its job" });

        const outcome = await pauses
          .flush(jobId, signal)
          .then(() => work(jobId, signal))
          .then(
            (text): Outcome => ({ status: "reported", text }),
            (error: unknown): Outcome => ({ status: "failed", reason: messageOf(error), text: "" }),
          );
        if (signal.aborted) return { status: "halted", text: "" };
        await Promise.all(unfinished().map(({ agentId }) => agents.stop(agentId, "Its job has ended.")));
        readInbox(journal.agent(jobId).inbox.map(({ id }) => id));
        return outcome;
      },
    };
  }

  /**
   * Starts an agent below a job, and resolves to its id. It passes the hooks and the gate as an Agent call of the job
   * would. Give `spec.callId` a value by which the job can find the agent again.
   */
  async dispatch(
    jobId: string,
    given: DispatchInput,
    spec: SpecForJob,
    signal: AbortSignal,
  ): Promise<string> {
    const { journal, pauses, features, dispatcher, gate } = this.deps;
    await pauses.untilResumed(jobId, signal);
    const call = { callId: spec.callId, tool: "Agent", input: given };
    const hooks = await features.adviseCall(journal.agent(jobId), call, signal);
    const advice = adviceForGate(hooks);
    const input = hooks.input === undefined ? given : dispatchInput.parse(hooks.input);
    const accesses = dispatcher.accessesOf(input);
    const permission = await gate.authorize(
      { agentId: jobId, tool: "Agent", accesses, input, advice },
      signal,
    );
    if (!permission.allowed) throw new UsageError(permission.reason);
    if (spec.outputSchema) await compileSchema(spec.outputSchema);
    // The job may have been paused while the user was being asked, and no pause holds a remote agent once it exists.
    await pauses.untilResumed(jobId, signal);
    return dispatcher.createForJob(jobId, input, spec, signal);
  }

  /**
   * Resolves to the agent once it has ended, with its whole report in `end.result`. One that a restart cut off goes on
   * from its transcript.
   */
  wait(agentId: string, signal: AbortSignal): Promise<AgentNode> {
    const { journal, agents, pauses } = this.deps;
    signal.throwIfAborted();
    const agent = journal.agent(agentId);
    if (!isLive(agent)) return Promise.resolve(agent);
    const ending = this.endings.get(agentId) ?? deferred<AgentNode>();
    this.endings.set(agentId, ending);
    const parent = journal.agent(agent.parentId ?? COORDINATOR);
    if (parent.path === "job") {
      agents.resumeOne(agent);
      if (!this.ownWork.get(parent.agentId)) pauses.show(parent.agentId, "running", WAITING);
    }
    return abortable(ending.promise, signal);
  }

  /** Has an agent that failed or was stopped go on from its transcript, or runs a job that has ended again. */
  retry(agentId: string): void {
    this.deps.agents.retry(agentId);
  }

  /** Shows the job as working, not waiting, while `work` runs, so that the cost cap does not close the session under it. */
  async working<T>(jobId: string, work: () => Promise<T>, signal: AbortSignal): Promise<T> {
    const { pauses } = this.deps;
    await pauses.untilResumed(jobId, signal);
    const count = (change: number): void => {
      const left = (this.ownWork.get(jobId) ?? 0) + change;
      this.ownWork.set(jobId, left);
      if (!signal.aborted) pauses.show(jobId, "running", left > 0 ? undefined : WAITING);
    };
    count(1);
    return work().finally(() => count(-1));
  }
}
