import { randomUUID } from "node:crypto";
import { backoffMs } from "../../kernel/budget/pacing.js";
import { messageRecord } from "../../kernel/loop/transcript.js";
import { textBlocks, wellFormed } from "../../kernel/model/messages.js";
import { abortable, deferred, sharedController, sleep } from "../../platform/async.js";
import type { Message, WaitReason } from "../../protocol/agent.js";
import type { RemoteOutcome } from "../../protocol/remote.js";
import { asksOf, Confirmations } from "./confirmations.js";
import { hasExpired, SAVE_COMMAND } from "./container.js";
import { postingOf, type RemoteParts } from "./context.js";
import { sharesPassCap, type Shares } from "./cost-shares.js";
import { Feed } from "./feed.js";
import { briefingOf } from "./prompts.js";
import { chargeAside, type Recorder } from "./recorder.js";
import { isKind, type Errand, type Order } from "./service.js";
import { GO_ON, labelFor, SAVE_REQUEST, type Course } from "./session-state.js";
import { nextStep, type Step } from "./steps.js";

/** The service takes no budget that is not above what is spent. */
const LAST_CENTS = 1;
const SAVE_NOTE = `Do nothing else now. Run exactly this with bash, then end your turn:\n${SAVE_COMMAND}`;
const GO_ON_NOTE =
  "You were cut off. Go on with your task from where you were. Your last call may have run in part.";

/** One spell of following a remote session and steering it, from its first event until it has come to its end. */
export class Attendance {
  private readonly course: Course;
  private readonly leaving = sharedController();
  private readonly errand: Errand;
  private readonly feed: Feed;
  private readonly confirmations: Confirmations;
  private news = deferred();
  private hold: WaitReason | undefined;
  private isPaused = false;
  private wasAskedToSave = false;
  /** How many changes of status there had been when it was last interrupted. */
  private interruptedAt = -1;
  /** The same, for when a message was last refused. */
  private refusedAt = -1;

  /** With `ending`, the agent is only brought to rest and made to save. */
  constructor(
    private readonly parts: RemoteParts,
    private readonly shares: Shares,
    private readonly agentId: string,
    private readonly remoteId: string,
    private readonly recorder: Recorder,
    private ending?: RemoteOutcome,
  ) {
    const onHold = (hold: WaitReason | undefined): void => {
      this.hold = hold;
      this.showState();
    };
    const ring = (): void => this.news.resolve();
    this.course = recorder.course;
    this.errand = { signal: this.leaving.signal, onHold };
    this.feed = new Feed(parts, agentId, remoteId, recorder, this.errand, ring);
    this.confirmations = new Confirmations(parts, agentId, this.course, ring);
  }

  async run(signal: AbortSignal): Promise<RemoteOutcome> {
    const { journal, setup } = this.parts;
    const ring = (): void => this.news.resolve();
    const subscriptions = [
      setup.onChange(ring),
      journal.subscribe((event) => {
        if (
          event.type === "session.changed" ||
          (event.type === "message.queued" && event.agentId === this.agentId)
        )
          ring();
      }),
    ];
    const steering = this.steer();
    try {
      return await abortable(Promise.race([steering, this.feed.run().then(() => steering)]), signal);
    } finally {
      this.leaving.abort(signal.reason);
      this.confirmations.close();
      for (const unsubscribe of subscriptions) unsubscribe();
      await steering.catch(() => undefined);
    }
  }

  private async steer(): Promise<RemoteOutcome> {
    const { settings } = this.parts;
    const { signal } = this.errand;
    for (let failures = 0; ;) {
      signal.throwIfAborted();
      const { promise } = (this.news = deferred());
      try {
        const step = this.feed.isCaughtUp ? await this.act() : "wait";
        if (step === "end") return this.outcome();
        if (step === "wait") await abortable(promise, signal);
        else failures = 0;
      } catch (error) {
        // It may have moved on, or have got what was sent. The history tells, so nothing is sent twice.
        if (!isKind(error, "unsure", "conflict", "missing") || ++failures >= settings().maxAttempts)
          throw error;
        await sleep(backoffMs(failures, settings().retryDelayMs), signal);
        await this.feed.catchUp();
        if (error.kind === "conflict") await this.checkIfOver();
      }
    }
  }

  private async act(): Promise<Step> {
    const { parts, agentId, course } = this;
    await this.recorder.noteDeliveries();
    // The service would give it an empty container, whose save would undo its earlier work.
    if (course.rest !== undefined && hasExpired(postingOf(parts, agentId), parts.service))
      course.over ??= "expired";
    const { estimatedUsd } = postingOf(parts, agentId);
    if (estimatedUsd > 0 && course.over !== "deleted") chargeAside(parts, agentId, -estimatedUsd, true);
    await this.followLoweredCap();
    const wanted = await asksOf(parts, agentId);

    const { inbox, tools, readOnly, turns, maxTurns = Infinity } = parts.journal.agent(agentId);
    const isAtWork = course.rest === undefined || course.rest === "requires_action";
    if (isAtWork && course.saveRequests === 0 && turns + Number(course.isInRequest) > maxTurns)
      this.fail("It reached its turn limit before it had finished.");
    this.showState();
    const { heldUsd, asks: asked } = postingOf(parts, agentId);
    const asks = [...new Set([...asked, ...wanted, ...(this.ending ? tools : [])])].sort();
    const mail = inbox.filter(({ id }) => !course.received.has(id));
    const step = nextStep(course, {
      hasMail: mail.some(({ wakes }) => wakes),
      refusesMail: this.refusedAt === course.counts.statuses,
      hasShare: heldUsd > 0,
      mustTighten: asks.length > asked.length,
      mayChange: !readOnly,
      isWindingUp: this.ending !== undefined,
      wasAskedToSave: this.wasAskedToSave,
      isInterrupting: this.interruptedAt === course.counts.statuses,
    });

    const answers = course.over ? [] : this.confirmations.gather(this.ending !== undefined);
    if (answers.length > 0 && step !== "tighten") {
      await this.send(answers);
      for (const { callId, refusal } of answers) course.noteAnswer(callId, refusal === undefined);
      return "go-on";
    }
    await this.take(step, mail, asks);
    return step;
  }

  /** Takes back a share that no longer fits. The agent then stops at its budget, and asks for one that does. */
  private async followLoweredCap(): Promise<void> {
    const { parts, agentId, remoteId, course, errand } = this;
    const { journal, service, settings } = parts;
    const heldUsd = LAST_CENTS / 100;
    if (this.ending || course.over || course.isAtBudget || postingOf(parts, agentId).heldUsd <= heldUsd)
      return;
    if (!sharesPassCap(journal.tree, settings())) return;
    try {
      const spent = Math.max(course.spentCents, (await service.status(remoteId, errand)).totals.cents);
      await service.update(remoteId, { budgetCents: spent + LAST_CENTS }, errand);
      journal.record({ type: "remote.share", agentId, heldUsd });
    } catch (error) {
      // A request that ended meanwhile has passed the new budget. Its event brings another try.
      if (!isKind(error, "conflict")) throw error;
    }
  }

  private async take(step: Step, mail: Message[], asks: string[]): Promise<void> {
    const { parts, agentId, remoteId, course, errand } = this;
    const { journal, service, pauses } = parts;
    const note = (kind: string, text: string): Message[] => [{ id: kind + randomUUID(), kind: "note", text }];
    const { statuses } = course.counts;
    switch (step) {
      case "wait":
      case "end":
        return;
      case "interrupt":
        await this.send([{ type: "interrupt" }]);
        this.interruptedAt = statuses;
        return;
      case "tighten":
        await service.update(remoteId, { tools: journal.agent(agentId).tools, asks }, errand);
        return journal.record({ type: "remote.asks", agentId, asks });
      case "top-up": {
        const cents = await this.whilePaused(() => this.shares.reserve(agentId, errand.signal));
        const spent = Math.max(course.spentCents, (await service.status(remoteId, errand)).totals.cents);
        await service.update(remoteId, { budgetCents: spent + cents }, errand);
        if (course.counts.statuses === statuses) course.noteRaise();
        return;
      }
      case "send-mail":
        return this.say(mail).catch((error: unknown) => {
          if (isKind(error, "conflict")) this.refusedAt = statuses;
          throw error;
        });
      case "go-on":
        return this.say(note(GO_ON, GO_ON_NOTE));
      case "ask-to-save":
        await this.say(note(SAVE_REQUEST, SAVE_NOTE));
        this.wasAskedToSave = this.ending !== undefined;
        return;
      case "retry": {
        const reason = `The service gave up retrying: ${course.trouble ?? "it gave no reason."}`;
        if (course.saveRequests > 0 || !parts.questions.canAsk) return this.fail(reason);
        await this.whilePaused(() => pauses.pause(agentId, reason, errand.signal));
        return parts.inboxes.deliver(agentId, { kind: "note", text: GO_ON_NOTE }, true);
      }
      case "fail": {
        const what =
          course.rest === "refusal" ? "The model refused" : `The service stopped it (${course.rest})`;
        return this.fail(`${what}${course.trouble ? `: ${course.trouble}` : "."}`);
      }
    }
  }

  private async say(messages: Message[]): Promise<void> {
    const { parts, agentId, course } = this;
    const isFirst = course.received.size === 0;
    const briefing = isFirst
      ? await briefingOf(parts, parts.journal.agent(agentId), this.recorder.earlier)
      : [];
    await parts.pauses.flush(agentId, this.errand.signal);
    await this.send(
      messages.map((message, at) => {
        const record = messageRecord(message);
        const own = record.type === "message" ? record.blocks : [];
        return {
          type: "message",
          blocks: [...textBlocks([labelFor(message.id), ...(at ? [] : briefing)]), ...own],
        };
      }),
    );
    if (!messages.every(({ id }) => course.received.has(id))) await this.feed.catchUp();
  }

  private async send(orders: Order[]): Promise<void> {
    this.feed.take(await this.parts.service.send(this.remoteId, wellFormed(orders), this.errand));
  }

  /** An archived session refuses everything, and no event says why. */
  private async checkIfOver(): Promise<void> {
    if (this.course.over) return;
    const { state } = await this.parts.service.status(this.remoteId, this.errand);
    if (state === "over") this.feed.take([{ type: "terminated", id: "over" }]);
  }

  private fail(reason: string): void {
    this.ending ??= { status: "failed", reason, text: "" };
  }

  private outcome(): RemoteOutcome {
    const { over, trouble, report, lastWords, rest, wasInterrupted } = this.course;
    const hadFinished = rest === "end_turn" && !wasInterrupted && report !== "";
    if (over && !hadFinished)
      this.fail(
        over === "expired"
          ? "Its container has expired. A message starts it again in a new one."
          : `Its remote session was ${over}${over === "terminated" && trouble ? `: ${trouble}` : "."}`,
      );
    if (this.ending) return { ...this.ending, text: report || lastWords };
    return report ? { status: "reported", text: report } : { status: "silent", text: lastWords };
  }

  /** For a wait that shows a state of its own. */
  private async whilePaused<T>(wait: () => Promise<T>): Promise<T> {
    this.isPaused = true;
    return wait().finally(() => (this.isPaused = false));
  }

  private showState(): void {
    if (this.isPaused || this.leaving.signal.aborted) return;
    const { retrying } = this.course;
    const theirs: WaitReason | undefined = retrying && {
      cause: retrying.isRateLimit ? "rate-limit" : "network",
      reason: retrying.reason,
    };
    this.parts.pauses.show(this.agentId, "running", this.hold ?? theirs);
  }
}
