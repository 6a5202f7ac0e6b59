import { styleText } from "node:util";
import { sanitize, sanitizedJson } from "./sanitize.js";

type Color = "red" | "green" | "yellow" | "blue" | "magenta" | "cyan";
export type Style = Color | "bold" | "dim" | "italic" | "underline" | "strikethrough" | "inverse";
export type Paint = (style: Style, text: string) => string;

/** The colour of a line of a diff. */
export function diffStyleOf(line: string): Style | undefined {
  return line.startsWith("+") ? "green" : line.startsWith("-") ? "red" : undefined;
}

/** Standard output or standard error. A closed pipe does not crash the process. */
export class Output {
  /** Resolves if the pipe or the terminal closes. */
  readonly gone: Promise<void>;
  hasPrinted = false;
  private hasColors: boolean | undefined;

  constructor(readonly stream: NodeJS.WriteStream) {
    this.gone = new Promise((resolve) => stream.on("error", () => resolve()));
  }

  get isTerminal(): boolean {
    return this.stream.isTTY === true;
  }

  get columns(): number {
    return this.isTerminal ? this.stream.columns || 80 : Infinity;
  }

  get rows(): number {
    return this.isTerminal ? this.stream.rows || 24 : Infinity;
  }

  /** `hasColors` honours NO_COLOR and TERM. */
  readonly paint: Paint = (style, text) =>
    text && (this.hasColors ??= this.isTerminal && this.stream.hasColors())
      ? styleText(style, text, { validateStream: false })
      : text;

  /** Prints untrusted text, without its control sequences. */
  say(text = "", style?: Style): void {
    this.print([style ? this.paint(style, sanitize(text)) : sanitize(text)]);
  }

  /** Prints lines that are already sanitized, and may be coloured. */
  print(lines: readonly string[]): void {
    if (lines.length === 0) return;
    this.hasPrinted = true;
    this.stream.write(`${lines.join("\n")}\n`);
  }

  json(value: unknown): void {
    this.print([sanitizedJson(value)]);
  }

  drained(): Promise<void> {
    return new Promise((resolve) => this.stream.write("", () => resolve()));
  }
}

/** Results go to `out`. Progress, prompts and errors go to `err`. */
export interface Terminal {
  input: NodeJS.ReadStream;
  out: Output;
  err: Output;
}
