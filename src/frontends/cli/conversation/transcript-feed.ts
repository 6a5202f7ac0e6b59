import { Semaphore } from "../../../platform/async.js";
import { messageOf } from "../../../platform/errors.js";
import type { Call } from "../../../protocol/conversation-text.js";
import type { JournalEvent, LiveEvent } from "../../../protocol/events.js";
import type { Session } from "../../../protocol/session.js";
import type { Entry } from "../../../protocol/transcript.js";
import { paragraph } from "./ui/text.js";
import { drawReply, EntryPrinter, type EntryLook } from "./views/entries.js";
import { finishedLength } from "./views/markdown.js";

/** The most entries of earlier history that are printed at once. The pager has the rest. */
const SHOWN_AT_ONCE = 60;
/** A longer block of a streaming reply is shown as plain text until it is finished, so that frames stay quick. */
const MAX_LIVE_MARKDOWN = 4000;

/** A reply that has streamed, and how much of it has been printed. */
interface Reply {
  text: string;
  printed: number;
}

/** Prints one agent's conversation as it grows. A reply is printed block by block while it streams, and only once. */
export class TranscriptFeed {
  private readonly printer = new EntryPrinter();
  /** Everything is printed in turn, so that nothing overtakes entries that are still being read. */
  private readonly turns = new Semaphore(1);
  private next = 0;
  private unread = 0;
  private isShown = false;
  private reply: Reply = { text: "", printed: 0 };
  /** Replies that have ended, and whose entries are being read. */
  private ended: Reply[] = [];
  /** A read can find the reply that is streaming, before the events that end it have arrived. */
  private readAhead = "";
  private live: { text: string; width: number; lines: string[] } | undefined;

  constructor(
    private readonly session: Pick<Session, "transcript">,
    readonly agentId: string,
    private readonly look: () => EntryLook,
    private readonly print: (lines: string[]) => void,
  ) {}

  /** The calls that have no result yet. */
  get openCalls(): Call[] {
    return [...this.printer.openCalls.values()];
  }

  /** Starts to print, beginning with what has happened since it last did. */
  show(heading: string[] = []): void {
    this.isShown = true;
    this.say(heading);
    this.read(SHOWN_AT_ONCE);
  }

  /** Makes the next `show` print the conversation again. */
  rewind(): void {
    this.next = 0;
    this.ended = [];
    this.reply.printed = 0;
  }

  hide(): void {
    this.isShown = false;
  }

  /** Prints lines after the entries that have been written so far. */
  say(lines: string[]): void {
    void this.turns.run(() => Promise.resolve(this.print(lines)));
  }

  take(event: JournalEvent | LiveEvent): void {
    if (!("agentId" in event) || event.agentId !== this.agentId) return;
    if (event.type === "stream" && event.kind === "text") {
      this.reply.text += event.text;
      if (this.isShown && this.reply.text.slice(-event.text.length - 1).includes("\n"))
        this.printFinishedBlocks();
    } else if (event.type === "transcript.grew") {
      if (this.reply.text && !this.isReadAhead && (this.isShown || this.reply.printed > 0))
        this.ended.push(this.reply);
      this.reply = { text: "", printed: 0 };
      if (this.isShown) this.read();
    } else if (["request.started", "agent.ended", "agent.state"].includes(event.type)) {
      if (event.type === "agent.state" && event.state === "running") return;
      this.abandonReply();
      this.readAhead = "";
    }
  }

  /** The end of the reply that is streaming. */
  render(height: number): string[] {
    const replies = [...this.ended, ...(this.isReadAhead ? [] : [this.reply])];
    const text = replies.map((reply) => reply.text.slice(reply.printed)).join("\n\n");
    const look = this.look();
    if (text !== this.live?.text || look.width !== this.live.width) {
      const lines =
        text.length > MAX_LIVE_MARKDOWN
          ? paragraph(text.slice(-MAX_LIVE_MARKDOWN / 2), look, undefined, "  ")
          : drawReply(text, look, (replies[0]?.printed ?? 0) > 0, false);
      this.live = { text, width: look.width, lines };
    }
    return height > 0 ? this.live.lines.slice(-height) : [];
  }

  private get isReadAhead(): boolean {
    return this.readAhead.startsWith(this.reply.text);
  }

  private printFinishedBlocks(): void {
    const { reply } = this;
    if (this.unread > 0 || this.isReadAhead) return;
    const rest = reply.text.slice(reply.printed);
    const length = finishedLength(rest);
    if (length === 0) return;
    this.print(drawReply(rest.slice(0, length), this.look(), reply.printed > 0));
    reply.printed += length;
  }

  /** The user has seen this text, but it never reaches the transcript. */
  private abandonReply(): void {
    const { text, printed } = this.reply;
    const wasSeen = this.isShown && !this.isReadAhead;
    this.reply = { text: "", printed: 0 };
    if (!wasSeen) return;
    const look = this.look();
    const note = paragraph("This reply was cut off, and is not kept.", look, "dim", "  ");
    this.say([...drawReply(text.slice(printed), look, printed > 0), ...note]);
  }

  private read(most = Infinity): void {
    this.unread++;
    void this.turns.run(async () => {
      const { ended } = this;
      const count = ended.length;
      try {
        const page = await this.session.transcript(this.agentId, this.next);
        if (!this.isShown) return;
        this.next = page.next;
        this.printEntries(page.entries, page.entries.length - most);
        ended.splice(0, count);
      } catch (error) {
        this.print(["", ...paragraph(messageOf(error), this.look(), "red")]);
      } finally {
        this.unread--;
      }
    });
  }

  private printEntries(entries: Entry[], skipped: number): void {
    const look = this.look();
    const lines = entries.flatMap((entry, index) => {
      if (index < skipped) {
        this.printer.skip(entry);
        return [];
      }
      if (entry.type !== "text") return this.printer.draw(entry, look);
      const rest = this.unprintedPartOf(entry.text);
      return rest === entry.text ? this.printer.draw(entry, look) : drawReply(rest, look, true);
    });
    const note = skipped > 0 ? ["", look.paint("dim", "… Earlier messages are in Ctrl-O")] : [];
    this.print([...note, ...lines]);
  }

  /** Takes a text entry off the start of the reply that streamed it. A reply can have several. */
  private unprintedPartOf(text: string): string {
    const reply = [...this.ended, this.reply].find(
      (one) =>
        one.text !== "" &&
        (one.text.startsWith(text) || text.startsWith(one.text.slice(0, one.printed || undefined))),
    );
    const rest = text.slice(reply?.printed ?? 0);
    if (!reply || reply === this.reply) this.readAhead = text;
    else
      Object.assign(reply, {
        text: reply.text.slice(text.length),
        printed: Math.max(reply.printed - text.length, 0),
      });
    return rest;
  }
}
