import { randomUUID } from "node:crypto";
import { Semaphore } from "../../platform/async.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import { COORDINATOR, type PermissionMode } from "../../protocol/agent.js";
import type { Command } from "../../protocol/commands.js";
import type { JournalEvent, LiveEvent } from "../../protocol/events.js";
import { formatCost } from "../../protocol/format.js";
import type { CloseReason, Session } from "../../protocol/session.js";
import type { EntryPage } from "../../protocol/transcript.js";
import {
  capHoldOf,
  findAgent,
  inFlightUsd,
  isAtCap,
  isLive,
  labelOf,
  rootJobOf,
  stoppedAfterEnd,
  stoppedByFault,
  totalsOf,
  type AgentNode,
  type Tree,
} from "../../protocol/tree.js";
import { entriesOf, type Transcripts } from "../loop/transcript.js";
import type { Setup } from "../setup/setup.js";
import type { AgentEndings } from "./agent-endings.js";
import type { Agents } from "./agents.js";
import { changeModel } from "./change-model.js";
import type { Dispatcher } from "./dispatcher.js";
import { firstOf, type SessionCore, type UserMessage } from "./feature.js";
import { ModelRequests } from "./model-requests.js";
import { checkMessage, checkRecipient, findRecipient, type Tasks } from "./tasks.js";

/** The editor gives an extension five seconds to deactivate. */
const DRAIN_MS = 2500;

interface SessionDeps extends Pick<
  SessionCore,
  "journal" | "setup" | "features" | "pauses" | "questions" | "interactive" | "models" | "settings"
> {
  agents: Agents;
  endings: AgentEndings;
  dispatcher: Dispatcher;
  tasks: Tasks;
  requests: ModelRequests;
  transcripts: Transcripts;
  /** Releases this process's lock on the session. */
  unlock: () => Promise<void>;
}

/** A session that this process owns. It turns the front ends' commands into what the agents do. */
export class LiveSession implements Session {
  private closing: Promise<void> | undefined;
  private capCheck: NodeJS.Immediate | undefined;
  /** Until some agent has paused, no event needs a search of all agents for one that is at the cap. */
  private mayBeAtCap = false;
  /** Keeps messages in order while the features' `beforeUserMessage` hooks run. */
  private readonly messageQueue = new Semaphore(1);
  /** A message that was sent before a stop, and is delivered after it, must not restart the agent. */
  private stopCount = 0;

  constructor(private readonly deps: SessionDeps) {
    if (!deps.interactive) deps.journal.subscribe((event) => this.watchCap(event));
  }

  get id(): string {
    return this.tree.sessionId;
  }

  get tree(): Tree {
    return this.deps.journal.tree;
  }

  subscribe(listener: (event: JournalEvent | LiveEvent) => void): () => void {
    return this.deps.journal.subscribe(listener);
  }

  async transcript(agentId: string, from = 0): Promise<EntryPage> {
    if (!findAgent(this.tree, agentId)) return { entries: [], next: from };
    const { records, end } = await this.deps.transcripts.read(agentId, from);
    return { entries: records.flatMap(entriesOf), next: end };
  }

  async send(command: Command): Promise<void> {
    await this.carryOut(command);
    // Flush, so that a crash cannot lose a confirmed command. If the write fails, agents pause and report the error.
    await this.deps.journal.flush().catch(() => undefined);
  }

  private async carryOut(command: Command): Promise<void> {
    const { journal, agents, tasks, dispatcher, questions, features, setup } = this.deps;
    this.checkOpen();
    switch (command.type) {
      case "message":
        return this.message(command);
      case "runAgent":
        checkMessage(command.text, setup.current.settings);
        await dispatcher.runForUser(command.agentType, command.text);
        return this.resumeAll();
      case "interrupt":
        return agents.interrupt();
      case "stop":
        if ((command.taskId ?? COORDINATOR) === COORDINATOR) this.stopCount++;
        if (this.tree.agents.length > 0)
          await tasks.stop(command.taskId ?? COORDINATOR, "Stopped by the user.");
        return;
      case "background":
        // An agent that has ended will send no notification, so its parent must still get the report from its call.
        if (isLive(journal.agent(command.agentId))) agents.moveToBackground(command.agentId);
        return;
      case "pause":
        return this.pause(command.agentId);
      case "resume":
        return this.resume(command.agentId);
      case "answerQuestion":
        return questions.answer(command.requestId, command.answers);
      case "setCap":
        return this.setCap(command.maxCostUsd);
      case "setApiKey":
        return this.setApiKey(command.apiKey, command.provider ?? "anthropic");
      case "setModel":
        return changeModel(this.deps, command.model, command.agentId);
      default:
        if (command.type === "setPermissionMode") checkMode(command.permissionMode, setup.current);
        return features.handle(command);
    }
  }

  close(reason: CloseReason = "suspend"): Promise<void> {
    return (this.closing ??= this.shutDown(reason));
  }

  private setCap(maxCostUsd: number): void {
    const { journal } = this.deps;
    if (!(maxCostUsd > 0 && Number.isFinite(maxCostUsd)))
      throw new UsageError("The cap must be an amount above $0.");
    journal.record({ type: "session.changed", changes: { maxCostUsd } });
    const inFlight = inFlightUsd(this.tree);
    if (inFlight === 0 || this.tree.costUsd + inFlight <= maxCostUsd) return;
    journal.notice(
      "warning",
      `The cap is now ${formatCost(maxCostUsd)}, and no new request starts past it. Those in flight can still add up to ${formatCost(inFlight)}, unless you stop their agents.`,
    );
  }

  private setApiKey(apiKey: string | undefined, provider: string): void {
    const { models, journal } = this.deps;
    models.setApiKey(apiKey, provider);
    if (apiKey && models.credentialsOf(provider).authToken)
      journal.notice(
        "info",
        "This session's gateway is sent ANTHROPIC_AUTH_TOKEN, so the new key is not used.",
      );
  }

  private async message({ text, to, context, images }: Extract<Command, { type: "message" }>): Promise<void> {
    const { agents, dispatcher, features, setup } = this.deps;
    if (!images?.length || text.trim()) checkMessage(text, setup.current.settings);
    const isForCoordinator = to === undefined || to === COORDINATOR;
    const agent = isForCoordinator ? dispatcher.coordinator() : findRecipient(this.tree, to);
    checkRecipient(agent);
    const { stopCount } = this;
    await this.messageQueue.run(async () => {
      if (isForCoordinator && (await firstOf(features.routing, (routing) => routing.takeMessage?.(text))))
        return;
      let message: UserMessage = { id: randomUUID(), kind: "user", text, context, images };
      for (const hooks of features.agents)
        message = (await hooks.beforeUserMessage?.(agent, message)) ?? message;
      this.checkOpen();
      const wakes = stopCount === this.stopCount;
      const { isHandled, ...queued } = message;
      agents.deliver(agent.agentId, queued, wakes && !isHandled);
      if (wakes) this.resumeAll();
    });
  }

  private checkOpen(): void {
    if (this.closing) throw new UsageError("This session is closed. Resume it to go on.");
  }

  private pause(agentId: string): void {
    const agent = findRecipient(this.tree, agentId);
    if (agent.path !== "job" || !isLive(agent))
      throw new UsageError(`${labelOf(agent)} is not a job that is under way, so it cannot be paused.`);
    this.deps.pauses.setPaused(agent.agentId, true);
  }

  private resume(agentId: string | undefined): void {
    const { agents, pauses } = this.deps;
    if (this.tree.agents.length === 0)
      throw new UsageError("There is nothing to resume. Give the session a task.");
    const agent = findRecipient(this.tree, agentId ?? COORDINATOR);
    for (const one of agentId === undefined ? this.tree.agents : [agent])
      if (one.isPaused) pauses.setPaused(one.agentId, false);
    const target = (agent.agentId === COORDINATOR && rootJobOf(this.tree)) || agent;
    const mayRunAgain = !isLive(target) && (target.end?.status !== "completed" || target.repeatable);
    if (mayRunAgain && !stoppedByFault(this.tree).includes(target)) agents.retry(target.agentId);
    if (agent.agentId === COORDINATOR)
      for (const one of stoppedAfterEnd(this.tree)) agents.retry(one.agentId);
    this.resumeAll();
    agents.endSessionIfOver();
  }

  /** Any input from the user also resumes every agent that was paused, cut off or stopped by an endpoint error. */
  private resumeAll(): void {
    this.deps.pauses.resume();
    this.deps.agents.retryAfterFault();
    this.deps.agents.resume();
  }

  /** With nobody to raise the cap, the session ends once no agent can make progress under it. */
  private watchCap(event: JournalEvent | LiveEvent): void {
    this.mayBeAtCap ||= event.type === "agent.state" && event.state === "paused";
    if (this.capCheck || !this.mayBeAtCap) return;
    const isBlocked = (agent: AgentNode): boolean =>
      ["ended", "idle", "paused"].includes(agent.state) ||
      agent.hold?.cause === "slot" ||
      agent.hold?.cause === "agents";
    this.capCheck = setImmediate(() => {
      this.capCheck = undefined;
      if (this.tree.status === "running" && isAtCap(this.tree) && this.tree.agents.every(isBlocked))
        this.closing ??= this.shutDown("cap");
    });
  }

  private async shutDown(reason: CloseReason | "cap"): Promise<void> {
    const { journal, agents, requests, endings, features, setup, unlock } = this.deps;
    const wasRunning = this.tree.status === "running";
    const capHold = capHoldOf(this.tree);
    try {
      requests.scheduler.close();
      await requests.inFlight.drain(reason === "interrupt" ? 0 : DRAIN_MS);
      await agents.suspend();
      const live = wasRunning ? this.tree.agents.filter(isLive) : [];
      if (reason === "interrupt") {
        const depths = [...new Set(live.map(({ depth }) => depth))].sort((a, b) => b - a);
        for (const depth of depths)
          await Promise.all(
            live.filter((agent) => agent.depth === depth).map(({ agentId }) => endings.interrupt(agentId)),
          );
      }
      await features.close((error) => journal.notice("warning", messageOf(error)));
      await setup.close();
      // A persistent agent that is idle never ends, so nothing else would commit its work or remove its empty worktree.
      for (const agent of this.tree.agents)
        if (features.isOnStandby(agent)) await endings.saveWork(agent.agentId);
      if (live.length === 0) return;
      const ended = { type: "session.ended", sessionId: this.id, ...totalsOf(this.tree) } as const;
      if (reason === "suspend") journal.record({ type: "session.suspended" });
      else if (reason === "cap")
        journal.record({ ...ended, status: "paused", result: `Paused at the cost cap: ${capHold?.reason}.` });
      else journal.record({ ...ended, status: "interrupted", result: "Interrupted." });
    } finally {
      await journal.close().finally(unlock);
    }
  }
}

export function checkMode(mode: PermissionMode, { bypassForbidden }: Setup): void {
  if (mode === "bypassPermissions" && bypassForbidden)
    throw new UsageError("Your settings forbid bypassPermissions. Choose another permission mode.");
}
