import { backoffMs } from "../../kernel/budget/pacing.js";
import { sleep } from "../../platform/async.js";
import type { RemoteParts } from "./context.js";
import type { Recorder } from "./recorder.js";
import { isKind, type Errand, type Happening } from "./service.js";

/** How long a session may take to start on a message that an interrupt left unread. */
const RESTART_MS = 10_000;

/** Keeps a recorder up with a remote session: by its stream, and by polling while there is no stream. */
export class Feed {
  /** The history has been read once, so the course can be acted on. */
  isCaughtUp = false;

  constructor(
    private readonly parts: RemoteParts,
    private readonly agentId: string,
    private readonly remoteId: string,
    private readonly recorder: Recorder,
    private readonly errand: Errand,
    private readonly onNews: () => void,
  ) {}

  /** Goes on until the session is over or the signal is aborted. */
  async run(): Promise<void> {
    await Promise.race([this.follow(), this.watchSilence()]);
  }

  /** Reads all of the history, with the messages that are only queued. */
  catchUp(since?: string): Promise<void> {
    return this.unlessDeleted(async () => {
      this.take(await this.parts.service.history(this.remoteId, since, this.errand));
    });
  }

  take(events: Happening[]): void {
    for (const event of events) this.recorder.take(event);
    this.recorder.show();
    this.onNews();
  }

  private async follow(): Promise<void> {
    const { service, journal, settings } = this.parts;
    const { agentId, errand } = this;
    const { course } = this.recorder;
    const onText = (text: string): void => journal.show({ type: "stream", agentId, kind: "text", text });
    for (let polls = 1; !course.over; polls++) {
      const before = course.latest;
      // The stream opens first, so that an event which is too new for the history comes on it.
      const stream = await service.stream(this.remoteId, onText, errand).catch(() => undefined);
      await this.catchUp(stream ? undefined : course.latest);
      this.isCaughtUp = true;
      this.onNews();
      try {
        for await (const event of stream ?? []) this.take([event]);
      } catch {
        // Whatever it dropped is in the history.
      }
      if (course.latest !== before) polls = 1;
      await sleep(backoffMs(polls, settings().retryDelayMs * 2), errand.signal);
    }
  }

  /** No event tells that a session was archived, and a stream can stay open and say nothing. */
  private async watchSilence(): Promise<void> {
    const { service, settings } = this.parts;
    const { course } = this.recorder;
    for (let silentMs = 0; !course.over;) {
      const [statuses, latest] = [course.counts.statuses, course.latest];
      const { streamIdleMs } = settings();
      const waitMs = Math.min(RESTART_MS, streamIdleMs);
      await sleep(waitMs, this.errand.signal);
      silentMs = this.isCaughtUp && course.latest === latest ? silentMs + waitMs : 0;
      if (silentMs < (course.isDueToRestart ? waitMs : streamIdleMs)) continue;
      silentMs = 0;
      await this.unlessDeleted(async () => {
        const { state } = await service.status(this.remoteId, this.errand);
        if (state === (course.rest === undefined ? "running" : "idle")) return;
        await this.catchUp();
        if (state === "over") this.take([{ type: "terminated", id: "over" }]);
        if (state === "idle" && course.counts.statuses === statuses && course.latest === latest)
          course.noteStill();
        this.onNews();
      });
    }
  }

  private async unlessDeleted(read: () => Promise<void>): Promise<void> {
    await read().catch((error: unknown) => {
      if (!isKind(error, "missing")) throw error;
      this.take([{ type: "deleted", id: "deleted" }]);
    });
  }
}
