import {
  RunnerLost,
  type HostLink,
  type Launch,
  type LoopEvent,
  type LoopRunner,
  type Outcome,
} from "../../kernel/loop/host-link.js";
import type { ModelTraits } from "../../kernel/model/model.js";
import type { AgentPrompts } from "../../kernel/session/agent-prompts.js";
import { Slot } from "../../kernel/session/concurrency.js";
import { outOfTurns } from "../../kernel/session/dispatch-rules.js";
import { Halt, type Driver, type Inboxes } from "../../kernel/session/feature.js";
import { Requests, type RequestParts } from "../../kernel/session/model-requests.js";
import { ToolCalls, type CallParts } from "../../kernel/session/tool-calls.js";
import type { WorktreesPort } from "../../kernel/session/worktrees-port.js";
import { Semaphore, sharedController } from "../../platform/async.js";
import { COORDINATOR } from "../../protocol/agent.js";
import type { AgentNode } from "../../protocol/tree.js";

export interface DriverParts {
  requests: RequestParts;
  calls: CallParts;
  /** Where an agent's loop runs. */
  runnerFor: (agent: AgentNode) => LoopRunner;
  worktrees: WorktreesPort;
  prompts: AgentPrompts;
  inboxes: Inboxes;
  traitsOf: (model: string) => ModelTraits;
}

/** Runs agents on this machine: finds each a slot, its worktree and a thread, and serves its loop. */
export class LocalDriver implements Driver {
  /** Agents that were on a thread when it died. Each runs apart from then on, so a second death is its own. */
  private readonly suspects = new Set<string>();
  private readonly threads = new Map<string, number>();

  private readonly slots: Semaphore;

  constructor(private readonly parts: DriverParts) {
    this.slots = new Semaphore(parts.calls.journal.tree.maxConcurrent);
  }

  async run(agentId: string, abandonCalls: boolean, signal: AbortSignal): Promise<Outcome> {
    const { worktrees, inboxes } = this.parts;
    const { journal, pauses, features } = this.parts.calls;
    const onQueued = (): void => {
      const reason = `${journal.tree.maxConcurrent} agents are running, the most that "maxConcurrent" allows`;
      pauses.show(agentId, "queued", { cause: "slot", reason });
    };
    const slot = new Slot(agentId === COORDINATOR ? undefined : this.slots, signal, onQueued);
    try {
      await slot.take();
      // Otherwise a crash could leave a transcript or worktree under an id that the next agent is given.
      await pauses.flush(agentId, signal);
      const news = await worktrees.prepare(agentId, signal);
      if (news) inboxes.deliver(agentId, { kind: "note", text: news }, false);
      for (const hooks of features.agents) await hooks.beforeRun?.(journal.agent(agentId), signal);
      return await this.launch(agentId, abandonCalls, slot, signal).catch((error: unknown) => {
        if (!(error instanceof RunnerLost) || signal.aborted || this.suspects.has(agentId)) throw error;
        this.suspects.add(agentId);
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
    const { traitsOf, runnerFor, prompts } = this.parts;
    const { journal, settings, pauses } = this.parts.calls;
    runSignal.throwIfAborted();
    const agent = journal.agent(agentId);
    const { maxTokens, outputLines, outputBytes, maxEditBytes } = settings();
    const launch: Launch = {
      agentId,
      abandonCalls,
      wakesOften: journal.tree.team && (agent.path === "teammate" || agentId === COORDINATOR),
      turnLimit: agent.maxTurns
        ? { left: agent.maxTurns - agent.turns, reason: outOfTurns(agent) }
        : undefined,
      maxTokens,
      model: traitsOf(agent.model),
      limits: { outputLines, outputBytes, maxEditBytes },
    };

    // It ends with this loop, so that whatever a lost thread was waiting for settles.
    const loop = sharedController();
    const { signal } = loop;
    const passOn = (): void => loop.abort(runSignal.reason);
    runSignal.addEventListener("abort", passOn, { once: true });
    const requests = new Requests(this.parts.requests, agent, signal);
    const calls = new ToolCalls(this.parts.calls, agentId, slot, signal);
    const link: HostLink = {
      opening: () => prompts.open(agentId),
      inbox: ({ atRest }) => {
        const { inbox } = journal.agent(agentId);
        return Promise.resolve(
          atRest && !inbox.some(({ wakes }) => wakes)
            ? []
            : inbox.map((message) => prompts.dress(agentId, message)),
        );
      },
      admit: (size) => slot.take().then(() => requests.admit(size)),
      settle: (settlement) => requests.settle(settlement),
      call: (request) => calls.call(request),
      finish: ({ callId, result }) => calls.finish(callId, result),
      reminders: () => Promise.resolve(prompts.reminders(agentId)),
      stall: ({ reason }) => pauses.pause(agentId, reason, signal),
      tell: (news) => this.hear(agentId, news, requests),
    };
    try {
      const onPlaced = (threadId: number): void => this.place(agentId, threadId);
      return await runnerFor(agent).run(launch, link, {
        signal,
        alone: this.suspects.has(agentId),
        onPlaced,
      });
    } finally {
      runSignal.removeEventListener("abort", passOn);
      loop.abort(new Halt("suspend", "Its loop is gone."));
      await calls.close();
      requests.close();
    }
  }

  /** Waking from idle on the same thread is no new start. */
  private place(agentId: string, threadId: number): void {
    const { journal, pauses } = this.parts.calls;
    const { parentId, agentType, path, cwd, runs, turns } = journal.agent(agentId);
    if (this.threads.get(`${agentId}#${runs}`) === threadId && turns > 0)
      return pauses.show(agentId, "running");
    this.threads.set(`${agentId}#${runs}`, threadId);
    journal.record({ type: "agent.started", agentId, parentId, agentType, path, cwd, threadId });
  }

  private hear(agentId: string, news: LoopEvent, requests: Requests): void {
    const { journal } = this.parts.calls;
    switch (news.type) {
      case "responding":
        return requests.noteResponse(news.spentForMs);
      case "stream":
        return journal.show({ ...news, agentId });
      case "grew":
        return journal.show({ type: "transcript.grew", agentId });
      case "delivered":
        return journal.record({ type: "message.delivered", agentId, ids: news.ids });
      case "compacted":
        return journal.record({ type: "agent.compacted", agentId });
    }
  }
}
