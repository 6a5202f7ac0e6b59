import { shorten } from "../../platform/text.js";
import type { Todo } from "../../protocol/agent.js";
import {
  countAttachments,
  sizeOf,
  textBlocks,
  textOf,
  withoutAttachments,
  withoutReasoning,
  type ContentBlock,
  type Size,
  type ToolCallBlock,
  type Turn,
} from "../model/messages.js";
import type { Frame, ModelRequest, Position } from "../model/model.js";
import { RepeatDetector } from "./repeat-detector.js";
import { resultBlock, type Opening, type Reply, type TranscriptRecord } from "./transcript.js";

/** The start of the text that gives a fork its rules. */
export const FORK_MARKER = "<fork-rules>";
const CONTEXT_BYTES = 16_000;

/** A message's text, preceded by the start of each piece of context that came with it, such as a /command's text. */
function askOf(blocks: ContentBlock[]): string {
  const texts = blocks.map((block) => textOf([block]));
  const context = texts.slice(0, -1).map((text) => shorten(text, CONTEXT_BYTES));
  return [...context, texts.at(-1)].filter(Boolean).join("\n\n");
}

type ResultRecord = Extract<TranscriptRecord, { type: "result" }>;

/** The state that results from applying a transcript's records. The history only grows, until it is compacted. */
export class Conversation {
  frame: Frame = { model: "", system: "", tools: [], thinking: false };
  turns: Turn[] = [];
  isFork = false;
  /** The text that the conversation began with. It is repeated after each compaction. */
  opening: string[] = [];
  /** The agent's instructions, from the user or, for a subagent, from other agents. */
  asks: string[] = [];
  /** Messages that no reply has followed yet. */
  unanswered: { content: ContentBlock[]; ask?: string }[] = [];
  readonly delivered = new Set<string>();
  readonly known = new Map<string, string>();
  todos: Todo[] = [];
  /** The id of every tool call so far, including those before a compaction. */
  readonly callIds = new Set<string>();
  readonly repeats = new RepeatDetector();

  /** The latest reply. It is cleared when anything is added after it. */
  lastReply: Reply | undefined;
  /** The latest reply's text, with the parts before it if they were cut off. */
  report = "";
  /** The conversation ends with the result of a call that finished the agent's work. */
  isFinished = false;
  /** The agent's most recent non-empty text. */
  lastText = "";
  /** How often the loop has prompted the agent since its last tool call or message. */
  nudges = 0;

  /** The size of the latest prompt, as the service reported it. */
  reportedTokens = 0;
  /** Where the latest answered prompt ended, and so where the cache has an entry. */
  answeredAt: Position | undefined;
  /** The end of the text that sibling agents share. It is cleared by the first reply. */
  sharedAt: Position | undefined;

  private calls: ToolCallBlock[] = [];
  private readonly results = new Map<string, ResultRecord>();
  private cutOff = false;
  private hasBrief = false;
  /** These are measured lazily, because while a transcript is loading each reply discards the earlier ones. */
  private additions: (() => Size)[] = [];

  /** What has been added since the size of a prompt was last reported. */
  get added(): Size {
    const total = { most: 0, likely: 0 };
    for (const { most, likely } of this.additions.map((measure) => measure())) {
      total.most += most;
      total.likely += likely;
    }
    this.additions = [() => total];
    return total;
  }

  /** The latest reply's calls that have no result yet. */
  get openCalls(): ToolCallBlock[] {
    return this.calls.filter(({ id }) => !this.results.has(id));
  }

  /** A second guard against a fork that forks, which relies only on the history. */
  get hasForkMarker(): boolean {
    const isMarker = (block: ContentBlock): boolean =>
      block.type === "text" && block.text.startsWith(FORK_MARKER);
    return this.turns.some(({ role, content }) => role === "user" && content.some(isMarker));
  }

  /** The request for the next reply. */
  get request(): ModelRequest {
    const { frame, turns, answeredAt, sharedAt, isFork } = this;
    return { ...frame, messages: turns, prefixes: { answeredAt, sharedAt, isFork } };
  }

  /** The last block of the last user turn. */
  private get end(): Position {
    const turn = this.turns.findLastIndex(({ role }) => role === "user");
    return { turn, block: (this.turns[turn]?.content.length ?? 0) - 1 };
  }

  apply(record: TranscriptRecord): void {
    switch (record.type) {
      case "opening":
        return this.open(record);
      case "message": {
        this.hasBrief ||= record.kind === "brief";
        const isAsk = record.kind === "user" || (this.hasBrief && ["brief", "agent"].includes(record.kind));
        const ask = isAsk ? askOf(record.blocks) : undefined;
        this.delivered.add(record.id);
        this.unanswered.push({ content: record.blocks, ask });
        this.nudges = 0;
        this.cutOff = false;
        this.repeats.reset();
        return this.add(record.blocks);
      }
      case "nudge":
        if (record.repeats === "warn") this.repeats.warned();
        else if (record.repeats === "pause") this.repeats.reset();
        else this.nudges++;
        return this.add(textBlocks([record.text]));
      case "reply":
        return this.answer(record);
      case "result":
        this.results.set(record.block.tool_use_id, record);
        if (this.results.size === this.calls.length) this.closeCalls();
        return;
      case "compaction":
        this.turns = [];
        this.answeredAt = this.sharedAt = undefined;
        this.measureAfresh();
        return this.add(record.blocks);
      case "model":
        return this.changeModel(record.frame);
      case "detach":
        return this.detach(record.note, record.earlier);
      case "unthink":
        return this.dropThinking(record.from);
    }
  }

  /** The new model has no cache entry, counts tokens in its own way, and cannot check the old one's signatures. */
  private changeModel({ model, ...rest }: Omit<Frame, "system">): void {
    this.frame = { model, system: this.frame.system, ...rest };
    this.answeredAt = this.sharedAt = undefined;
    this.dropThinking(0);
    this.measureAfresh();
    const size = sizeOf(this.turns);
    this.additions.push(() => size);
  }

  private detach(note: string, earlier = false): void {
    // A thinking block's signature covers everything before it, so removing an attachment invalidates later ones.
    if (earlier) this.dropThinking(this.turns.findIndex(({ content }) => countAttachments(content) > 0));
    for (const part of earlier ? this.turns.slice(0, -1) : [...this.turns.slice(-1), ...this.unanswered])
      part.content = part.content.map((block) => withoutAttachments(block, note));
  }

  private dropThinking(from: number): void {
    this.turns = this.turns.map((turn, index) =>
      index < from ? turn : { ...turn, content: withoutReasoning(turn.content) },
    );
  }

  private open(opening: Opening): void {
    if ("frame" in opening) {
      this.frame = opening.frame;
      this.measureAfresh();
    } else {
      // Every fork of this turn gets the same placeholder results, whichever real results the parent has by now.
      this.add(this.calls.map(({ id }) => resultBlock(id, { text: opening.parent.placeholder })));
      this.calls = [];
      this.results.clear();
      this.isFork = true;
      this.asks = [];
      this.todos = [];
      this.lastText = "";
    }
    this.opening.push(...opening.shared, ...opening.own);
    this.add(textBlocks(opening.shared));
    if (opening.shared.length > 0) this.sharedAt = this.end;
    this.add(textBlocks(opening.own));
  }

  private answer(reply: Reply): void {
    const text = textOf(reply.content);
    this.report = (this.cutOff ? this.report : "") + text;
    this.lastText = this.report || this.lastText;
    this.calls = reply.content.filter((block) => block.type === "tool_use");
    for (const { id } of this.calls) this.callIds.add(id);
    this.cutOff = reply.stopReason === "max_tokens" && this.calls.length === 0;
    this.asks.push(...this.unanswered.flatMap(({ ask }) => ask ?? []));
    this.unanswered = [];
    this.answeredAt = this.end;
    this.sharedAt = undefined;
    const { content, promptTokens, outputTokens } = reply;
    if (promptTokens > 0) {
      this.reportedTokens = promptTokens;
      // Thinking is returned as a summary, but its full length counts toward the context.
      this.additions = [() => ({ most: Math.max(sizeOf(content).most, outputTokens), likely: outputTokens })];
    } else this.additions.push(() => sizeOf(content));
    this.extend("assistant", reply.content);
    this.lastReply = reply;
  }

  private closeCalls(): void {
    const finished = this.calls.flatMap((call) => {
      const record = this.results.get(call.id);
      return record ? [{ call, result: record.block, record }] : [];
    });
    const results = finished.map(({ record }) => record);
    this.repeats.addTurn(finished);
    for (const { known = {}, todos } of results) {
      for (const [path, stamp] of Object.entries(known)) this.known.set(path, stamp);
      this.todos = todos ?? this.todos;
    }
    this.nudges = this.lastReply?.stopReason === "max_tokens" ? this.nudges + 1 : 0;
    this.calls = [];
    this.results.clear();
    this.add(results.map(({ block }) => block));
    this.isFinished = results.some(({ isFinal }) => isFinal);
  }

  private add(blocks: ContentBlock[]): void {
    this.additions.push(() => sizeOf(blocks));
    this.lastReply = undefined;
    this.isFinished = false;
    this.extend("user", blocks);
  }

  private extend(role: Turn["role"], blocks: ContentBlock[]): void {
    const last = this.turns.at(-1);
    if (last?.role === role) last.content.push(...blocks);
    else if (blocks.length > 0) this.turns.push({ role, content: [...blocks] });
  }

  private measureAfresh(): void {
    this.reportedTokens = 0;
    this.additions = [() => sizeOf(this.frame)];
  }
}
