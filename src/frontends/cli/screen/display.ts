import { createLogUpdate } from "log-update";
import type { JournalEvent, LiveEvent } from "../../../protocol/events.js";
import type { Tree } from "../../../protocol/tree.js";
import { fit, heightOf } from "./layout.js";
import type { Output, Terminal } from "./output.js";
import { describeEvent, Narration, type ProgressLine } from "./progress.js";
import { sanitize, sanitizeLine } from "./sanitize.js";
import { drawTree } from "./tree-view.js";
import { WorkflowLines } from "./workflow-lines.js";

const FRAME_MS = 100;

/** Shows a session's progress as permanent log lines and, on a terminal, a live agent tree below them. */
export class Display {
  private readonly narration = new Narration();
  private readonly workflows = new WorkflowLines();
  private readonly output: Output;
  private readonly live: boolean;
  private readonly redraw;
  private timer: NodeJS.Timeout | undefined;
  private frame: string[] = [];
  /** The lines that are held back while a prompt has the screen. */
  private held: string[] | undefined;

  constructor(
    { out, err: output }: Terminal,
    readonly tree: () => Tree,
  ) {
    this.output = output;
    this.live = out.isTerminal && output.isTerminal && process.env.TERM !== "dumb";
    // The cursor is never hidden, so not even a kill leaves the terminal in a bad state.
    this.redraw = createLogUpdate(output.stream, { showCursor: true });
    this.timer = this.live ? setInterval(() => this.draw(), FRAME_MS) : undefined;
  }

  show(event: JournalEvent | LiveEvent): void {
    const remark = this.narration.take(event, this.tree());
    if (remark) this.say({ text: this.live ? `${remark}\n` : `[Coordinator] ${remark}` });
    if (!("time" in event)) return;
    for (const line of [describeEvent(event, this.tree()), ...this.workflows.take(event, this.tree())])
      if (line && !(line.inTree && this.live)) this.say(line);
  }

  say({ text, style }: ProgressLine): void {
    const line = style ? this.output.paint(style, sanitize(text)) : sanitize(text);
    if (this.held) return void this.held.push(line);
    this.erase();
    this.output.print([line]);
  }

  /** Holds back output while a prompt has the screen. */
  async pauseFor<T>(prompt: () => Promise<T>): Promise<T> {
    this.erase();
    const held: string[] = (this.held = []);
    try {
      return await prompt();
    } finally {
      this.held = undefined;
      this.output.print(held);
    }
  }

  /** Leaves the whole tree on the screen. */
  close(): void {
    if (!this.timer) return;
    clearInterval(this.timer);
    this.timer = undefined;
    this.erase();
    if (this.tree().agents.length < 2) return;
    const canvas = { columns: this.output.columns - 1, rows: Infinity, paint: this.output.paint };
    this.output.print([...drawTree(this.tree(), Date.now(), canvas), ""]);
  }

  private erase(): void {
    if (!this.live) return;
    const wrapped = this.wrappedRows();
    this.redraw.clear();
    this.frame = [];
    if (wrapped === 0) return;
    this.output.stream.moveCursor(0, -wrapped);
    this.output.stream.clearScreenDown();
  }

  /** Counts the extra rows that the last frame wraps onto in a narrowed window. `redraw` does not clear them. */
  private wrappedRows(): number {
    return heightOf(this.frame, this.output.columns) - this.frame.length;
  }

  private draw(): void {
    if (this.held || this.tree().agents.length === 0) return;
    const { paint } = this.output;
    const columns = this.output.columns - 1;
    const saying = sanitize(this.narration.current.slice(-2000))
      .split("\n")
      .map((line) => fit(sanitizeLine(line), columns))
      .filter(Boolean)
      .slice(-3);
    const rows = this.output.rows - saying.length - 2;
    if (this.wrappedRows() > 0) this.erase();
    this.frame = [...saying, ...drawTree(this.tree(), Date.now(), { columns, rows, paint })];
    this.redraw(this.frame.join("\n"));
  }
}
