import { randomUUID } from "node:crypto";
import { Semaphore } from "../../platform/async.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import { COORDINATOR, type Message } from "../../protocol/agent.js";
import type { Command } from "../../protocol/commands.js";
import type { JournalEvent, LiveEvent } from "../../protocol/events.js";
import { formatCost } from "../../protocol/format.js";
import type { CloseReason, Session } from "../../protocol/session.js";
import { isResting } from "../../protocol/team.js";
import type { EntryPage } from "../../protocol/transcript.js";
import {
  capHoldOf,
  findAgent,
  inFlightUsd,
  isAtCap,
  isLive,
  stoppedAfterEnd,
  stoppedByFault,
  totalsOf,
  type AgentNode,
  type Tree,
} from "../../protocol/tree.js";
import type { Scheduler } from "../budget/scheduler.js";
import type { Journal } from "../journal/journal.js";
import { entriesOf, type Transcripts } from "../loop/transcript.js";
import type { CredentialSource } from "../model/model.js";
import type { SetupSource } from "../setup/setup.js";
import type { Agents } from "./agents.js";
import type { Dispatcher } from "./dispatcher.js";
import type { AgentEndings } from "./agent-endings.js";
import { Features } from "./feature.js";
import { checkMode } from "./options.js";
import type { Pauses } from "./pauses.js";
import type { Questions } from "./questions.js";
import { checkMessage, findRecipient, type Tasks } from "./tasks.js";
import type { InFlightWork } from "./concurrency.js";

/** The editor gives an extension five seconds to deactivate. */
const DRAIN_MS = 2500;

export interface SessionParts {
  journal: Journal;
  credentials: CredentialSource;
  agents: Agents;
  dispatcher: Dispatcher;
  tasks: Tasks;
  endings: AgentEndings;
  scheduler: Scheduler;
  inFlight: InFlightWork;
  pauses: Pauses;
  questions: Questions;
  transcripts: Transcripts;
  features: Features;
  setup: SetupSource;
  /** Somebody can raise the cap. */
  interactive: boolean;
  /** Closes the journal and gives up the lock. */
  unlock: () => Promise<void>;
}

/** A session that this process owns. It turns the front ends' commands into what the agents do. */
export class LiveSession implements Session {
  private closing: Promise<void> | undefined;
  private capCheck: NodeJS.Immediate | undefined;
  /** Features may take a while over a message. Messages still arrive in order, and none undoes a later stop. */
  private readonly messageTurns = new Semaphore(1);
  private stops = 0;

  constructor(private readonly parts: SessionParts) {
    if (!parts.interactive) parts.journal.subscribe(() => this.watchCap());
  }

  get id(): string {
    return this.tree.sessionId;
  }

  get tree(): Tree {
    return this.parts.journal.tree;
  }

  subscribe(listener: (event: JournalEvent | LiveEvent) => void): () => void {
    return this.parts.journal.subscribe(listener);
  }

  async transcript(agentId: string, from = 0): Promise<EntryPage> {
    if (!findAgent(this.tree, agentId)) return { entries: [], next: from };
    const { records, end } = await this.parts.transcripts.read(agentId, from);
    return { entries: records.flatMap(entriesOf), next: end };
  }

  async send(command: Command): Promise<void> {
    await this.carryOut(command);
    // A crash must not undo what the user was told is done. If the disk refuses, agents pause and say so.
    await this.parts.journal.flush().catch(() => undefined);
  }

  private async carryOut(command: Command): Promise<void> {
    const { journal, agents, tasks, dispatcher, questions, features, setup } = this.parts;
    this.checkOpen();
    switch (command.type) {
      case "message":
        return this.message(command);
      case "runAgent":
        checkMessage(command.text, setup.current.settings);
        await dispatcher.runForUser(command.agentType, command.text);
        return this.goOn();
      case "interrupt":
        return agents.interrupt();
      case "stop":
        if ((command.taskId ?? COORDINATOR) === COORDINATOR) this.stops++;
        if (this.tree.agents.length > 0)
          await tasks.stop(command.taskId ?? COORDINATOR, "Stopped by the user.");
        return;
      case "background":
        // One that has ended will send no notification, so its parent must still get the report from its call.
        if (isLive(journal.agent(command.agentId))) agents.moveToBackground(command.agentId);
        return;
      case "resume":
        return this.resume(command.agentId);
      case "answerQuestion":
        return questions.answer(command.requestId, command.answers);
      case "setCap":
        return this.setCap(command.maxCostUsd);
      case "setApiKey":
        return this.setApiKey(command.apiKey);
      default:
        if (command.type === "setPermissionMode") checkMode(command.permissionMode, setup.current);
        return features.handle(command);
    }
  }

  close(reason: CloseReason = "suspend"): Promise<void> {
    return (this.closing ??= this.shutDown(reason));
  }

  private setCap(maxCostUsd: number): void {
    const { journal } = this.parts;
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

  private setApiKey(apiKey: string | undefined): void {
    const { credentials, journal } = this.parts;
    credentials.setApiKey(apiKey);
    if (apiKey && credentials.current().authToken)
      journal.notice(
        "info",
        "This session's gateway is sent ANTHROPIC_AUTH_TOKEN, so the new key is not used.",
      );
  }

  private async message({ text, to, context, images }: Extract<Command, { type: "message" }>): Promise<void> {
    const { agents, dispatcher, features, setup } = this.parts;
    if (!images?.length || text.trim()) checkMessage(text, setup.current.settings);
    const agent =
      to === undefined || to === COORDINATOR ? dispatcher.coordinator() : findRecipient(this.tree, to);
    const { stops } = this;
    await this.messageTurns.run(async () => {
      let message: Message = { id: randomUUID(), kind: "user", text, context, images };
      for (const hooks of features.agents)
        message = (await hooks.beforeUserMessage?.(agent, message)) ?? message;
      this.checkOpen();
      const wakes = stops === this.stops;
      agents.deliver(agent.agentId, message, wakes);
      if (wakes) this.goOn();
    });
  }

  private checkOpen(): void {
    if (this.closing) throw new UsageError("This session is closed. Resume it to go on.");
  }

  private resume(agentId: string | undefined): void {
    const { agents } = this.parts;
    const agent = findAgent(this.tree, agentId ?? COORDINATOR);
    if (!agent) throw new UsageError("There is nothing to resume. Give the session a task.");
    const hasFailed = !isLive(agent) && agent.end?.status !== "completed";
    if (hasFailed && !stoppedByFault(this.tree).includes(agent)) agents.retry(agent.agentId);
    if (agent.agentId === COORDINATOR)
      for (const one of stoppedAfterEnd(this.tree)) agents.retry(one.agentId);
    this.goOn();
    agents.endSessionIfOver();
  }

  /** Whatever the user says to a session also lets all that was paused, cut off or stopped by a fault go on. */
  private goOn(): void {
    this.parts.pauses.resume();
    this.parts.agents.retryAfterFault();
    this.parts.agents.resume();
  }

  /** With nobody to raise the cap, the session ends once every agent has come to rest against it. */
  private watchCap(): void {
    if (this.capCheck || !isAtCap(this.tree)) return;
    const isStill = (agent: AgentNode): boolean =>
      ["ended", "idle", "paused"].includes(agent.state) ||
      agent.hold?.cause === "slot" ||
      agent.hold?.cause === "agents";
    this.capCheck = setImmediate(() => {
      this.capCheck = undefined;
      if (this.tree.status === "running" && isAtCap(this.tree) && this.tree.agents.every(isStill))
        this.closing ??= this.shutDown("cap");
    });
  }

  private async shutDown(reason: CloseReason | "cap"): Promise<void> {
    const { journal, agents, scheduler, inFlight, endings, features, setup, unlock } = this.parts;
    const wasRunning = this.tree.status === "running";
    const capHold = capHoldOf(this.tree);
    try {
      scheduler.close();
      await inFlight.drain(reason === "interrupt" ? 0 : DRAIN_MS);
      await agents.suspend();
      const live = wasRunning ? this.tree.agents.filter(isLive) : [];
      if (reason === "interrupt") {
        const depths = [...new Set(live.map(({ depth }) => depth))].sort((a, b) => b - a);
        for (const depth of depths)
          await Promise.all(
            live.filter((agent) => agent.depth === depth).map(({ agentId }) => endings.cutShort(agentId)),
          );
      }
      await features.close((error) => journal.notice("warning", messageOf(error)));
      await setup.close();
      // An idle teammate never ends, so nothing else would commit its work or remove a worktree that holds none.
      for (const { agentId } of this.tree.agents.filter(isResting)) await endings.saveWork(agentId);
      if (live.length === 0) return;
      const ended = { type: "session.ended", sessionId: this.id, ...totalsOf(this.tree) } as const;
      if (reason === "suspend") journal.record({ type: "session.suspended" });
      else if (reason === "cap")
        journal.record({ ...ended, status: "paused", result: `Paused at the cost cap: ${capHold?.reason}.` });
      else journal.record({ ...ended, status: "interrupted", result: "Interrupted." });
    } finally {
      await unlock();
    }
  }
}
