import { randomUUID } from "node:crypto";
import { sharedController } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import { COORDINATOR, type AgentSpec, type Message } from "../../protocol/agent.js";
import {
  childrenOf,
  descendantsOf,
  failedAgents,
  isLive,
  labelOf,
  lineageOf,
  rootJobOf,
  runningShells,
  stoppedAfterEnd,
  stoppedByFault,
  totalsOf,
  waitingJobOf,
  type AgentNode,
} from "../../protocol/tree.js";
import type { Journal } from "../journal/journal.js";
import type { Outcome } from "../loop/host-link.js";
import type { AgentEndings, Ending } from "./agent-endings.js";
import { Features, firstOf, Halt, haltOf, hasWakingMessage, type Driver, type Inboxes } from "./feature.js";

interface Run {
  controller: AbortController;
  done: Promise<void>;
  isEnding: boolean;
  /** A message arrived too late for this run, so another run must follow. */
  isWoken: boolean;
  /** A requested stop. It takes precedence over an interrupt that aborted the signal earlier. */
  stop?: Halt;
}

/** Starts, wakes, stops and ends agents. An idle agent has no run and no thread. */
export class Agents implements Inboxes {
  private readonly runs = new Map<string, Run>();
  private isSuspended = false;
  /** A restored session waits for the user. Notifications and agents' messages start nothing until then. */
  private waitsForUser: boolean;

  constructor(
    private readonly journal: Journal,
    private readonly features: Features,
    private readonly endings: AgentEndings,
    /** If true, the coordinator does not end while one of its background commands is running. */
    private readonly staysOpen: boolean,
  ) {
    this.waitsForUser = journal.tree.agents.length > 0;
  }

  create(spec: AgentSpec): void {
    this.journal.record({ type: "agent.created", ...spec });
    if (spec.brief) this.wake(spec.agentId);
  }

  deliver(
    agentId: string,
    { id = randomUUID(), ...message }: Omit<Message, "id"> & { id?: string },
    wakes: boolean,
  ): void {
    const { journal } = this;
    if (journal.agent(agentId).inbox.some((queued) => queued.id === id)) return;
    // A message that was already being sent must not restart an agent that is being stopped.
    if (this.runs.get(agentId)?.stop && message.kind !== "user") wakes = false;
    journal.record({ type: "message.queued", agentId, message: { id, ...message }, wakes });
    if (!wakes || (this.waitsForUser && ["notification", "agent"].includes(message.kind))) return;
    this.wake(agentId);
    if (this.waitsForUser) this.resume();
  }

  /** Starts every agent that has work but is not running, such as those that a restart cut off. */
  resume(): void {
    this.waitsForUser = false;
    const { tree } = this.journal;
    // A job resumes its own agents.
    for (const agent of tree.agents) if (!waitingJobOf(tree, agent)) this.resumeOne(agent);
  }

  resumeOne(agent: AgentNode): void {
    if (this.isRunning(agent.agentId)) return;
    const waits =
      this.features.isOnStandby(agent) ||
      (agent.state === "idle" && !hasWakingMessage(agent) && this.hasWork(agent));
    if (isLive(agent) ? !waits : hasWakingMessage(agent) && agent.end?.status === "completed")
      this.wake(agent.agentId);
  }

  isRunning(agentId: string): boolean {
    return this.runs.has(agentId);
  }

  /** Starts an agent that failed or was stopped. If its job has ended, that runs again too, to take its report. */
  retry(agentId: string): void {
    const agent = this.journal.agent(agentId);
    const parent = this.journal.agent(agent.parentId ?? agentId);
    if (parent.path === "job" && !isLive(parent)) this.retry(parent.agentId);
    // It never began, so its first message is still waiting, and it has nothing to go on from.
    if (agent.startedAt === undefined && hasWakingMessage(agent)) return this.wake(agentId);
    const text = "You were stopped, or a fault cut you off. Go on with your task from where you were.";
    this.deliver(agentId, { kind: "note", text }, true);
  }

  /** Restarts every agent that failed on an endpoint error, and tells its parent, which saw it fail. */
  retryAfterFault(): void {
    for (const { agentId, parentId } of stoppedByFault(this.journal.tree)) {
      if (parentId !== null) {
        const text = `${agentId} failed on a fault of the endpoint, and is now going on. Its report will arrive as a notification. Do not dispatch its task again.`;
        this.deliver(parentId, { kind: "note", text }, false);
      }
      this.retry(agentId);
    }
  }

  moveToBackground(agentId: string): void {
    const agent = this.journal.agent(agentId);
    if (agent.parentId !== null && !agent.background && !waitingJobOf(this.journal.tree, agent))
      this.journal.record({ type: "agent.backgrounded", agentId });
  }

  /** Stops an agent and all its descendants. Resolves when they have ended. */
  async stop(agentId: string, why: string, kind: "stop" | "fail" = "stop"): Promise<void> {
    const { journal } = this;
    const top = journal.agent(agentId);
    const agents = [top, ...descendantsOf(journal.tree, agentId)].filter(
      (agent) => isLive(agent) || this.runs.has(agent.agentId),
    );
    const runs = agents.map((agent) => {
      const above = lineageOf(journal.tree, agent.agentId).slice(top.depth, -1);
      const isQuiet = above.some(isLive) || (agentId === COORDINATOR && agent !== top);
      const halt = new Halt(agent === top ? kind : "stop", why, isQuiet);
      const run = this.runs.get(agent.agentId) ?? this.begin(agent.agentId, halt);
      run.stop ??= halt;
      run.isWoken = false;
      run.controller.abort(halt);
      return run;
    });
    await Promise.all(runs.map(({ done }) => done));
  }

  /** Ends the coordinator's current step and its foreground children. */
  async interrupt(): Promise<void> {
    const why = "Interrupted by the user.";
    const run = this.runs.get(COORDINATOR);
    run?.controller.abort(new Halt("interrupt", why));
    const waitedFor = childrenOf(this.journal.tree, COORDINATOR).filter(
      (child) => isLive(child) && !child.background,
    );
    await Promise.all([...waitedFor.map(({ agentId }) => this.stop(agentId, why)), run?.done]);
  }

  /** Halts every run and starts no more. The agents' states in the journal do not change. */
  async suspend(): Promise<void> {
    this.isSuspended = true;
    const runs = [...this.runs.values()];
    for (const { controller } of runs) controller.abort(new Halt("suspend", "Skein is closing."));
    await Promise.all(runs.map(({ done }) => done));
  }

  /** Records the session's end if no agent is still working. */
  endSessionIfOver(): void {
    const { journal } = this;
    const { agents, sessionId } = journal.tree;
    const end = agents[0]?.end;
    if (
      !end ||
      this.runs.size > 0 ||
      agents.some((agent) => isLive(agent) && !this.features.isOnStandby(agent))
    )
      return;
    const failed = failedAgents(journal.tree).map(({ agentId }) => agentId);
    const ended = {
      type: "session.ended",
      sessionId,
      ...totalsOf(journal.tree),
      ...(failed.length > 0 && { failedAgents: failed }),
    } as const;
    const stopped = stoppedAfterEnd(journal.tree).map(labelOf);
    if (stopped.length > 0)
      return journal.record({
        ...ended,
        status: "interrupted",
        result: `Stopped before it had finished: ${stopped.join(", ")}.`,
      });
    const undone = end.status === "completed" ? stoppedByFault(journal.tree).map(labelOf) : [];
    if (undone.length === 0)
      return journal.record({
        ...ended,
        status: end.status === "killed" ? "interrupted" : end.status,
        result: end.result,
      });
    const result = `A fault of the endpoint left work undone: ${undone.join(", ")}. Resume the session to go on with it.\n\n${end.result}`;
    journal.record({ ...ended, status: "failed", result });
  }

  /**
   * Persistent agents send no notification when they go idle, and a root job's wakes nobody, so nothing would wake a
   * coordinator that waits for them. It is run once more, and ends without a model request.
   */
  private finishIfAllAreIdle(): void {
    const { tree } = this.journal;
    const [coordinator] = tree.agents;
    if (this.waitsForUser || this.runs.size > 0 || coordinator?.state !== "idle" || this.hasWork(coordinator))
      return;
    if (rootJobOf(tree) || tree.agents.some((agent) => this.features.persistenceOf(agent)))
      this.wake(COORDINATOR);
  }

  private wake(agentId: string): void {
    if (this.isSuspended) return;
    const run = this.runs.get(agentId);
    if (!run) this.begin(agentId);
    else if (run.isEnding || run.controller.signal.aborted) run.isWoken = true;
  }

  private begin(agentId: string, halt?: Halt): Run {
    const { journal } = this;
    const agent = journal.agent(agentId);
    const controller = sharedController();
    if (halt) controller.abort(halt);
    const abandonCalls = !isLive(agent) || agent.state === "idle";
    // The work starts a moment later, so that a stop can reach all of its agents before any of them acts on it.
    const done = Promise.resolve().then(async () => {
      await this.runUntilDone(agentId, abandonCalls, run).catch((error: unknown) =>
        journal.notice("error", messageOf(error), agentId),
      );
      this.runs.delete(agentId);
      // If a stop arrived while the agent was going idle, the agent still has to be ended.
      if (run.stop && journal.agent(agentId).state === "idle" && !this.isSuspended)
        return this.begin(agentId, run.stop).done;
      if (run.isWoken && hasWakingMessage(journal.agent(agentId))) this.wake(agentId);
      this.finishIfAllAreIdle();
      this.endSessionIfOver();
    });
    const run: Run = { controller, done, isEnding: false, isWoken: false };
    this.runs.set(agentId, run);
    // An ended agent's Agent call has already returned, so its next report must go as a notification.
    if (!isLive(agent)) this.moveToBackground(agentId);
    if (!halt && (agent.state !== "queued" || journal.tree.status !== "running"))
      journal.record({ type: "agent.state", agentId, state: "queued" });
    const isRootJob = agent.path === "job" && rootJobOf(journal.tree) !== undefined;
    if (isRootJob && !halt && !this.isRunning(COORDINATOR) && journal.agent(COORDINATOR).state !== "idle")
      journal.record({ type: "agent.state", agentId: COORDINATOR, state: "idle" });
    return run;
  }

  private async runUntilDone(agentId: string, abandonCalls: boolean, run: Run): Promise<void> {
    const { journal, endings } = this;
    const { signal } = run.controller;
    let next: Ending | "again" | "idle" | "suspended" = "again";
    for (let abandon = abandonCalls; next === "again"; abandon = false) {
      const agent = journal.agent(agentId);
      const job = agentId === COORDINATOR && !signal.aborted ? rootJobOf(journal.tree) : undefined;
      if (job) {
        next = job.end && !this.hasWork(agent) ? { status: job.end.status, text: job.end.result } : "idle";
        break;
      }
      let outcome: Outcome = { status: "halted", text: "" };
      try {
        if (!signal.aborted) outcome = await this.driverFor(agent).run(agentId, abandon, signal);
        if (outcome.status === "reported" && !signal.aborted && agent.path !== "job")
          await this.runCompletionHooks(agentId, outcome.text, signal);
      } catch (error) {
        outcome = { status: "failed", reason: messageOf(error), text: outcome.text };
      }
      // Let the children that the interrupt stopped end first, or they would count as pending work.
      if (haltOf(signal)?.kind === "interrupt") await this.awaitHaltedDescendants(agentId);
      next = this.nextState(journal.agent(agentId), outcome, run.stop ?? haltOf(signal));
    }
    run.isEnding = true;
    // Messages that were queued during the interrupted step are read in a new run.
    if (haltOf(signal)?.kind === "interrupt" && !run.stop) run.isWoken = true;
    if (next === "suspended") return;
    if (next === "idle") {
      this.detachChildren(agentId);
      return journal.record({ type: "agent.state", agentId, state: "idle" });
    }

    // Stopped children end first. The others keep running, and report to their nearest live ancestor.
    await this.awaitHaltedDescendants(agentId);
    this.detachChildren(agentId);
    await endings.end(agentId, next, this);
  }

  /** Once an agent's loop is over, no call waits for its children, so they must report by notification. */
  private detachChildren(agentId: string): void {
    for (const child of childrenOf(this.journal.tree, agentId).filter(isLive))
      this.moveToBackground(child.agentId);
  }

  private driverFor(agent: AgentNode): Driver {
    const driver = firstOf(this.features.routing, (routing) => routing.driverFor?.(agent));
    if (!driver) throw new Error(`This session cannot run a ${agent.path} agent.`);
    return driver;
  }

  private async awaitHaltedDescendants(agentId: string): Promise<void> {
    const below = descendantsOf(this.journal.tree, agentId).flatMap(
      (one) => this.runs.get(one.agentId) ?? [],
    );
    await Promise.all(below.filter(({ controller }) => controller.signal.aborted).map(({ done }) => done));
  }

  private nextState(
    agent: AgentNode,
    outcome: Outcome,
    halt: Halt | undefined,
  ): Ending | "again" | "idle" | "suspended" {
    const { text } = outcome;
    if (halt?.kind === "suspend") return "suspended";
    if (halt?.kind === "interrupt" && (this.hasWork(agent) || hasWakingMessage(agent))) return "idle";
    if (halt?.kind === "fail") return { status: "failed", reason: halt.message, text };
    if (halt) return { status: "killed", reason: halt.message, text, quiet: halt.quiet };
    if (outcome.status === "failed") return { status: "failed", reason: outcome.reason, text };
    if (hasWakingMessage(agent)) return "again";
    const next = this.features.persistenceOf(agent)?.afterTurn(agent.agentId);
    if (this.hasWork(agent) || next === "wait") return "idle";
    if (next === "shut down") return { status: "completed", text: text || "It has shut down." };
    return outcome.status === "reported"
      ? { status: "completed", text }
      : { status: "failed", reason: "It ended without a report.", text };
  }

  /** Lets each feature send the agent back to work before it completes. */
  private async runCompletionHooks(agentId: string, report: string, signal: AbortSignal): Promise<void> {
    for (const hooks of this.features.agents) {
      const agent = this.journal.agent(agentId);
      if (hasWakingMessage(agent) || this.hasWork(agent)) return;
      const text = await hooks.beforeComplete?.(agent, report, signal);
      if (text) this.deliver(agentId, { kind: "note", text }, true);
    }
  }

  /** Whether a running descendant or background command will wake the agent later. */
  private hasWork({ agentId }: AgentNode): boolean {
    const { tree } = this.journal;
    const willReport = (below: AgentNode): boolean =>
      isLive(below) && !this.features.isOnStandby(below) && (below.background || below.parentId !== agentId);
    const keepsShells = agentId === COORDINATOR && this.staysOpen;
    return (
      descendantsOf(tree, agentId).some(willReport) ||
      (keepsShells && runningShells(tree, agentId).length > 0)
    );
  }
}
