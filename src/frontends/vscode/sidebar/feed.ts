import { COORDINATOR } from "../../../protocol/agent.js";
import type { JournalEvent, LiveEvent } from "../../../protocol/events.js";
import type { Session } from "../../../protocol/session.js";
import type { Streamed, ToSidebar } from "../../../protocol/sidebar.js";
import type { Entry } from "../../../protocol/transcript.js";
import { findAgent } from "../../../protocol/tree.js";

const BATCH_MS = 50;
/** A long transcript is sent in parts, so that no single message blocks the webview. */
const ENTRIES_AT_ONCE = 500;
const nothingStreamed: Streamed = { text: "", thinking: "" };

/** How much of the displayed conversation has been sent to the webview. */
interface ReadPosition {
  agentId: string;
  /** Absent until the first page has been sent. */
  next?: number;
  grew: boolean;
  sent?: Streamed;
  /** The reply with which the entries that were sent end, if they end with one. */
  lastReply?: Streamed;
}

function replyAtEndOf(entries: Entry[]): Streamed {
  const start = entries.findLastIndex(({ type }) => !["text", "thinking", "call"].includes(type)) + 1;
  const reply = { ...nothingStreamed };
  for (const entry of entries.slice(start))
    if (entry.type === "text" || entry.type === "thinking") reply[entry.type] += entry.text;
  return reply;
}

/** A read can find a reply before the events that end its stream have arrived. It must not then show twice. */
function withoutWritten({ text, thinking }: Streamed, written = nothingStreamed): Streamed {
  return {
    text: written.text.includes(text) ? "" : text,
    thinking: written.thinking.includes(thinking) ? "" : thinking,
  };
}

/** Turns a session into messages for a webview: a snapshot, then batches of events and one agent's text. */
export class Feed {
  /** Absent while no webview listens. */
  private reading: ReadPosition | undefined;
  private events: JournalEvent[] = [];
  /** Kept for every agent, so that a page opened in mid-reply shows the reply from its start. */
  private readonly streams = new Map<string, Streamed>();
  private busy = false;

  constructor(
    private readonly session: Session,
    private readonly post: (message: ToSidebar) => void,
    private readonly onError: (error: unknown) => void,
  ) {}

  /** Starts to feed a webview, which shows this agent's conversation. `open` has the ids of the window's sessions. */
  attach(agentId = COORDINATOR, open?: string[]): void {
    this.events = [];
    this.post({ type: "snapshot", tree: this.session.tree, open });
    this.reading = { agentId, grew: true };
    this.schedule();
  }

  detach(): void {
    this.reading = undefined;
  }

  watch(agentId: string): void {
    if (!this.reading || this.reading.agentId === agentId) return;
    this.reading = { agentId, grew: true };
    this.schedule(0);
  }

  record(event: JournalEvent): void {
    if (event.type === "request.started" || event.type === "agent.ended") this.streams.delete(event.agentId);
    if (!this.reading) return;
    this.events.push(event);
    this.schedule();
  }

  stream(event: LiveEvent): void {
    const { agentId } = event;
    const soFar = this.streams.get(agentId) ?? nothingStreamed;
    if (event.type === "stream")
      this.streams.set(agentId, { ...soFar, [event.kind]: soFar[event.kind] + event.text });
    else this.streams.delete(agentId);
    if (this.reading?.agentId !== agentId) return;
    this.reading.grew ||= event.type === "transcript.grew";
    this.schedule();
  }

  private schedule(delayMs = BATCH_MS): void {
    if (this.busy) return;
    this.busy = true;
    setTimeout(() => {
      void this.flush()
        .catch(this.onError)
        .finally(() => {
          this.busy = false;
          if (this.isBehind()) this.schedule();
        });
    }, delayMs);
  }

  private isBehind(): boolean {
    const { reading } = this;
    if (!reading) return false;
    return this.events.length > 0 || reading.grew || reading.sent !== this.streamOf(reading);
  }

  private streamOf({ agentId }: ReadPosition): Streamed {
    return this.streams.get(agentId) ?? nothingStreamed;
  }

  private async flush(): Promise<void> {
    const { session, reading } = this;
    if (!reading) return;
    if (this.events.length > 0) this.post({ type: "events", events: this.events.splice(0) });

    const { agentId, grew, sent } = reading;
    Object.assign(reading, { grew: false, sent: this.streamOf(reading) });
    if (!findAgent(session.tree, agentId) || (!grew && reading.sent === sent)) return;
    const fresh = reading.next === undefined;
    const page = grew || fresh ? await session.transcript(agentId, reading.next) : undefined;
    if (this.reading !== reading) return;

    // A reply that ended during the read may be in the page, and its streamed text would show it twice.
    reading.sent = this.streamOf(reading);
    reading.next = page?.next ?? reading.next;
    const all = page?.entries ?? [];
    if (all.length > 0) reading.lastReply = replyAtEndOf(all);
    const streamed = withoutWritten(reading.sent, reading.lastReply);
    for (let start = 0; start === 0 || start < all.length; start += ENTRIES_AT_ONCE) {
      const entries = all.slice(start, start + ENTRIES_AT_ONCE);
      this.post({ type: "conversation", agentId, fresh: fresh && start === 0, entries, streamed });
    }
  }
}
