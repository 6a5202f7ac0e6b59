import { COORDINATOR } from "../../../protocol/agent.js";
import type { Call } from "../../../protocol/conversation-text.js";
import type { JournalEvent, LiveEvent } from "../../../protocol/events.js";
import type { Session } from "../../../protocol/session.js";
import { describeFailures } from "../../../protocol/status.js";
import { findAgent, labelOf, rootJobOf } from "../../../protocol/tree.js";
import { describeEvent, type ProgressLine } from "../screen/progress.js";
import { sanitizeLine } from "../screen/sanitize.js";
import { TranscriptFeed } from "./transcript-feed.js";
import type { Page } from "./ui/pager.js";
import { cut, paragraph } from "./ui/text.js";
import { drawTranscript, type EntryLook } from "./views/entries.js";

/** Prints a session into the terminal's history: the conversation of one agent at a time, and notices. */
export class SessionView {
  /** Every agent at work has one, so that an agent that is opened in mid-reply shows the reply from its start. */
  private readonly feeds = new Map<string, TranscriptFeed>();
  private feed: TranscriptFeed;
  private reportedFailures: string | undefined;

  constructor(
    private readonly session: Session,
    private readonly look: () => EntryLook,
    private readonly write: (lines: string[]) => void,
  ) {
    this.feed = this.feedOf(COORDINATOR);
    const { agents, sessionId, title } = session.tree;
    this.feed.show(agents.length > 0 ? this.heading(`Session ${sessionId}: ${title}`) : []);
  }

  get shown(): string {
    return this.feed.agentId;
  }

  get openCalls(): Call[] {
    return this.feed.openCalls;
  }

  render(height: number): string[] {
    return this.feed.render(height);
  }

  /** Prints lines after all that the agent on screen has said so far. */
  print(lines: string[]): void {
    this.feed.say(["", ...lines]);
  }

  say({ text, style }: ProgressLine): void {
    this.print(paragraph(text, this.look(), style));
  }

  /** The coordinator's conversation goes on from where it was left. Any other starts again. */
  open(agentId: string): void {
    const agent = findAgent(this.session.tree, agentId);
    if (!agent || agentId === this.shown) return;
    this.feed.hide();
    if (agentId !== COORDINATOR) this.feedOf(agentId).rewind();
    this.feed = this.feedOf(agentId);
    this.feed.show(this.heading(labelOf(agent)));
  }

  close(): void {
    this.feed.hide();
  }

  take(event: JournalEvent | LiveEvent): void {
    const agentId = "agentId" in event ? event.agentId : undefined;
    if (agentId !== undefined)
      (event.type === "stream" ? this.feedOf(agentId) : this.feeds.get(agentId))?.take(event);
    if (event.type === "agent.ended" && ![COORDINATOR, this.shown].includes(event.agentId))
      this.feeds.delete(event.agentId);
    const line = "time" in event ? this.describe(event) : undefined;
    if (line) this.say(line);
  }

  /** The whole conversation on screen, with nothing folded. */
  async page(): Promise<Page> {
    const agent = findAgent(this.session.tree, this.shown);
    const { entries } = await this.session.transcript(this.shown);
    const { cwd } = this.look();
    return {
      title: agent ? labelOf(agent) : "",
      section: "message",
      startsAtEnd: true,
      draw: (look) => drawTranscript(entries, { ...look, cwd }),
    };
  }

  private describe(event: JournalEvent): ProgressLine | undefined {
    const { tree } = this.session;
    switch (event.type) {
      case "agent.ended": {
        if (event.agentId === COORDINATOR && event.status === "failed")
          return { text: `${event.result}\nTo try again: /continue`, style: "red" };
        // The coordinator has had no message, so it will not report what the user's job found.
        if (rootJobOf(tree)?.agentId === event.agentId && !event.continues)
          return { text: event.result, style: event.status === "failed" ? "red" : undefined };
        if (event.agentId !== this.shown || event.agentId === COORDINATOR) break;
        return describeEvent(event, tree);
      }
      case "session.ended": {
        const text = describeFailures(tree);
        const isNews = text !== this.reportedFailures;
        this.reportedFailures = text;
        return text && isNews ? { text, style: "yellow" } : undefined;
      }
      case "workflow.defined":
        return { text: `The workflow ${event.name} has started. ${event.description}`, style: "dim" };
      case "workflow.logged":
        return { text: `[${tree.workflows[event.runId]?.name}] ${event.text}`, style: "dim" };
      // The command that the user gave, or the coordinator's call, reports the outcome.
      case "landing.ended":
        return undefined;
      default:
    }
    const line = describeEvent(event, tree);
    return line?.inTree ? undefined : line;
  }

  private heading(text: string): string[] {
    const { width, paint } = this.look();
    return ["", paint("cyan", cut(`── ${sanitizeLine(text)} ──`, width))];
  }

  private feedOf(agentId: string): TranscriptFeed {
    const feed = this.feeds.get(agentId) ?? new TranscriptFeed(this.session, agentId, this.look, this.write);
    this.feeds.set(agentId, feed);
    return feed;
  }
}
