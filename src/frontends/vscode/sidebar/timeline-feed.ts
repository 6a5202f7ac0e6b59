import type { JournalEvent } from "../../../protocol/events.js";
import type { ToSidebar } from "../../../protocol/sidebar.js";

const UPDATE_MS = 1500;
/** Each update reads the whole journal, so updates are spaced to take a twentieth of the time at most. */
const DELAY_FACTOR = 20;

/** Sends a session's journal to a timeline. The webview computes the audit, off the extension host's thread. */
export class TimelineFeed {
  private sent = 0;
  private isBusy = false;
  private isBehind = false;
  private isClosed = false;

  constructor(
    private readonly sessionId: string,
    private readonly read: () => Promise<JournalEvent[]>,
    private readonly post: (message: ToSidebar) => void,
    private readonly onError: (error: unknown) => void,
  ) {
    this.update();
  }

  /** Reads the journal now, or as soon as the pause after the last read is over. */
  update(): void {
    this.isBehind = this.isBusy;
    if (this.isBusy || this.isClosed) return;
    this.isBusy = true;
    const start = performance.now();
    void this.read()
      .then((events) => {
        const from = this.sent;
        this.sent = events.length;
        // An event is announced before it is written, so the journal is read until it stops growing.
        this.isBehind ||= from < events.length;
        if (!this.isClosed && (from < events.length || from === 0))
          this.post({ type: "timeline", sessionId: this.sessionId, from, events: events.slice(from) });
      })
      .catch(this.onError)
      .finally(() => {
        const pause = Math.max(UPDATE_MS, (performance.now() - start) * DELAY_FACTOR);
        setTimeout(() => {
          this.isBusy = false;
          if (this.isBehind) this.update();
        }, pause);
      });
  }

  close(): void {
    this.isClosed = true;
  }
}
