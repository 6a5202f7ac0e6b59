import { clearScreenDown, createInterface, moveCursor, type Interface } from "node:readline";
import { styleText } from "node:util";
import type { PaneStart } from "../../../drivers/panes/index.js";
import { entriesOf, type Transcripts } from "../../../kernel/loop/transcript.js";
import { messageOf } from "../../../platform/errors.js";
import { oneLine } from "../../../platform/text.js";
import { readableText } from "../../../protocol/team-message-text.js";
import type { Entry } from "../../../protocol/transcript.js";
import { sanitize } from "../screen/sanitize.js";

type Style = Parameters<typeof styleText>[0];

/** The most entries of earlier history that a pane shows when it opens. */
const SHOWN_AT_ONCE = 60;
const COLORS: Record<string, Style> = {
  blue: "blue",
  green: "green",
  orange: "yellow",
  purple: "magenta",
  cyan: "cyan",
  pink: "magentaBright",
  yellow: "yellowBright",
  red: "red",
};

/** A teammate's conversation as it grows, above a prompt that shows its state. */
export class PaneScreen {
  private readonly prompt: Interface;
  private reading = Promise.resolve();
  private offset = 0;
  private why?: string;

  constructor(
    private readonly who: PaneStart,
    private readonly transcripts: Transcripts,
    onTyped: (text: string) => void,
  ) {
    this.prompt = createInterface({ input: process.stdin, output: process.stdout });
    this.prompt.on("line", (text) => {
      if (text.trim()) onTyped(text);
      this.prompt.prompt();
    });
    this.prompt.on("close", () => process.exit(0));
    this.prompt.on("SIGINT", () =>
      this.print("Ctrl-D closes this pane, and its teammate then fails.", "dim"),
    );
    process.stdout.write(`\x1b]2;${who.name}\x07`);
    this.showStatus("starting");
    this.print(`${who.agentId}. Type a message to it, and press Enter.`, "dim");
  }

  showStatus(state: string, why?: string): void {
    if (why && why !== this.why) this.print(why, "yellow");
    this.why = why;
    this.prompt.setPrompt(`${paint(this.who.name, COLORS[this.who.color])} ${paint(`(${state})`, "dim")} > `);
    this.prompt.prompt(true);
  }

  catchUp(): void {
    this.reading = this.reading
      .then(async () => {
        const { records, end } = await this.transcripts.read(this.who.agentId, this.offset);
        const entries = records.flatMap(entriesOf);
        for (const entry of this.offset === 0 ? entries.slice(-SHOWN_AT_ONCE) : entries) this.show(entry);
        this.offset = end;
      })
      .catch((error: unknown) => this.print(messageOf(error), "red"));
  }

  /** Prints above the line that the user is typing. */
  print(text: string, style?: Style): void {
    const { rows, cols } = this.prompt.getCursorPos();
    moveCursor(process.stdout, -cols, -rows);
    clearScreenDown(process.stdout);
    // Readline moves the cursor up by `rows` before redrawing, so add that many blank lines.
    process.stdout.write(`${paint(sanitize(text), style)}\n${"\n".repeat(rows)}`);
    this.prompt.prompt(true);
  }

  private show(entry: Entry): void {
    switch (entry.type) {
      case "message": {
        const from = entry.from ?? { user: "you", brief: "brief" }[entry.kind as string] ?? "skein";
        return this.print(`${from}: ${readableText(entry)}`, "cyan");
      }
      case "text":
        return this.print(entry.text);
      case "call":
        return this.print(`• ${entry.tool} ${oneLine(JSON.stringify(entry.input), 160)}`, "bold");
      case "result":
        return this.print(`  ${oneLine(entry.text, 160)}`, entry.isError ? "red" : "dim");
      case "compaction":
        return this.print("It compacted its conversation.", "dim");
      case "thinking":
        return;
    }
  }
}

function paint(text: string, style: Style | undefined): string {
  return style && !process.env.NO_COLOR ? styleText(style, text) : text;
}
