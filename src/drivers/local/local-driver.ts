import {
  RunnerLost,
  type HostLink,
  type Launch,
  type LoopEvent,
  type LoopRunner,
  type Outcome,
} from "../../kernel/loop/host-link.js";
import type { AgentPrompts } from "../../kernel/session/agent-prompts.js";
import { Slot } from "../../kernel/session/concurrency.js";
import { outOfTurns } from "../../kernel/session/dispatch-rules.js";
import { Halt, hasWakingMessage, type Driver, type SessionCore } from "../../kernel/session/feature.js";
import { AgentRequests, ModelRequests } from "../../kernel/session/model-requests.js";
import type { ToolCallsFor } from "../../kernel/session/tool-calls.js";
import type { WorktreesPort } from "../../kernel/session/worktrees-port.js";
import { sharedController, type Semaphore } from "../../platform/async.js";
import { limitsFor } from "../../kernel/tools/tool.js";
import { COORDINATOR } from "../../protocol/agent.js";
import { isLive, type AgentNode } from "../../protocol/tree.js";

export interface LocalDriverDeps extends Pick<
  SessionCore,
  "journal" | "features" | "pauses" | "inboxes" | "settings" | "traitsOf"
> {
  requests: ModelRequests;
  toolCallsFor: ToolCallsFor;
  prompts: AgentPrompts;
  worktrees: WorktreesPort;
  /** The `maxConcurrent` places, which every driver on this machine shares. */
  slots: Semaphore;
}

/** Runs agents on this machine: gets each a slot, a worktree and a thread, and handles its loop's requests. */
export class LocalDriver implements Driver {
  /** Agents that were on a thread when it died. Each then gets its own thread, so a second crash identifies the cause. */
  private readonly isolated = new Set<string>();
  private readonly threads = new Map<string, number>();

  constructor(
    private readonly deps: LocalDriverDeps,
    private readonly runnerFor: (agent: AgentNode) => LoopRunner,
  ) {}

  async run(agentId: string, abandonCalls: boolean, signal: AbortSignal): Promise<Outcome> {
    const { journal, pauses, features, worktrees, inboxes } = this.deps;
    const onQueued = (): void => {
      const reason = `${journal.tree.maxConcurrent} agents are running, the most that "maxConcurrent" allows`;
      pauses.show(agentId, "queued", { cause: "slot", reason });
    };
    const slot = new Slot(agentId === COORDINATOR ? undefined : this.deps.slots, signal, onQueued);
    try {
      await slot.take();
      // `agent.created` must be on disk first, or after a crash the next agent could get this id and its files.
      await pauses.flush(agentId, signal);
      const note = await worktrees.prepare(agentId, signal);
      if (note) inboxes.deliver(agentId, { kind: "note", text: note }, false);
      for (const hooks of features.agents) await hooks.beforeRun?.(journal.agent(agentId), signal);
      return await this.launch(agentId, abandonCalls, slot, signal).catch((error: unknown) => {
        if (!(error instanceof RunnerLost) || signal.aborted || this.isolated.has(agentId)) throw error;
        this.isolated.add(agentId);
        journal.notice(
          "warning",
          `${error.message} The agent goes on from its transcript, on a thread of its own.`,
          agentId,
        );
        return this.launch(agentId, false, slot, signal);
      });
    } finally {
      slot.give();
    }
  }

  private async launch(
    agentId: string,
    abandonCalls: boolean,
    slot: Slot,
    runSignal: AbortSignal,
  ): Promise<Outcome> {
    const { journal, features, settings, pauses, traitsOf, prompts } = this.deps;
    runSignal.throwIfAborted();
    const agent = journal.agent(agentId);
    const sizesFor = (model: string): Pick<Launch, "model" | "limits"> => {
      const traits = traitsOf(model);
      return { model: traits, limits: limitsFor(settings(), traits) };
    };
    // A persistent agent is woken by every message, and so is the coordinator that it talks to.
    const related = agentId === COORDINATOR ? journal.tree.agents : [agent];
    const launch: Launch = {
      agentId,
      abandonCalls,
      wakesOften: related.some((one) => isLive(one) && features.persistenceOf(one)),
      turnLimit: agent.maxTurns
        ? { left: agent.maxTurns - agent.turns, reason: outOfTurns(agent) }
        : undefined,
      maxTokens: settings().maxTokens,
      ...sizesFor(agent.model),
    };

    // This signal is aborted when the loop ends, so that calls from a thread that has died are settled.
    const loop = sharedController();
    const { signal } = loop;
    const passOn = (): void => loop.abort(runSignal.reason);
    runSignal.addEventListener("abort", passOn, { once: true });
    const requests = this.deps.requests.forAgent(agent, signal);
    const calls = this.deps.toolCallsFor(agentId, slot, signal);
    const link: HostLink = {
      opening: () => prompts.open(agentId),
      inbox: async ({ atRest }) => {
        for (const hooks of features.agents) await hooks.beforeStep?.(journal.agent(agentId), signal);
        const current = journal.agent(agentId);
        const messages = atRest && !hasWakingMessage(current) ? [] : current.inbox;
        return messages.map((message) => prompts.prepareMessage(agentId, message));
      },
      admit: async (size) => {
        await slot.take();
        while (pauses.isPaused(agentId)) {
          slot.give();
          await pauses.untilResumed(agentId, signal);
          await slot.take();
        }
        const admission = await requests.admit(size);
        if (admission) return admission;
        const frame = prompts.frameAfterChange(agentId);
        return { change: { frame, ...sizesFor(frame.model) } };
      },
      relay: (params) => requests.relay(params),
      settle: (settlement) => requests.settle(settlement),
      call: (request) => calls.call(request),
      finish: ({ callId, result }) => calls.finish(callId, result),
      beforeCompact: () => features.objectionToCompacting(journal.agent(agentId), signal),
      reminders: () => Promise.resolve(prompts.reminders(agentId)),
      stall: ({ reason }) => pauses.pause(agentId, reason, signal),
      tell: (event) => this.onLoopEvent(agentId, event, requests),
    };
    try {
      const onPlaced = (threadId: number): void => this.recordStart(agentId, threadId);
      return await this.runnerFor(agent).run(launch, link, {
        signal,
        alone: this.isolated.has(agentId),
        onPlaced,
      });
    } finally {
      runSignal.removeEventListener("abort", passOn);
      loop.abort(new Halt("suspend", "Its loop is gone."));
      await calls.close();
      requests.close();
    }
  }

  /** Records `agent.started`, unless the agent is only waking from idle on the same thread. */
  private recordStart(agentId: string, threadId: number): void {
    const { journal, pauses } = this.deps;
    const { parentId, agentType, path, cwd, runs, turns } = journal.agent(agentId);
    if (this.threads.get(`${agentId}#${runs}`) === threadId && turns > 0)
      return pauses.show(agentId, "running");
    this.threads.set(`${agentId}#${runs}`, threadId);
    journal.record({ type: "agent.started", agentId, parentId, agentType, path, cwd, threadId });
  }

  private onLoopEvent(agentId: string, event: LoopEvent, requests: AgentRequests): void {
    const { journal } = this.deps;
    switch (event.type) {
      case "responding":
        return requests.noteResponse(event.rateLimitResetMs);
      case "stream":
        return journal.show({ ...event, agentId });
      case "grew":
        return journal.show({ type: "transcript.grew", agentId });
      case "delivered":
        return journal.record({ type: "message.delivered", agentId, ids: event.ids });
      case "compacted":
        return journal.record({ type: "agent.compacted", agentId });
    }
  }
}
