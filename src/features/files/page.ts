import { head } from "../../platform/text.js";

const LINE_BYTES = 5000;

/** Numbered lines from one part of a text. Its memory is bounded, however long the text or its lines. */
export class Page {
  readonly lines: string[] = [];
  /** A line came that did not fit. */
  hasMore = false;
  /** The lines that have gone by. */
  count = 0;
  private partial = "";
  private bytes = 0;

  constructor(
    private readonly first: number,
    private readonly maxLines: number,
    private readonly maxBytes: number,
  ) {}

  add(text: string): void {
    for (let start = 0; start < text.length && !this.hasMore;) {
      const end = text.indexOf("\n", start);
      if (this.partial.length <= LINE_BYTES + 1) this.partial += text.slice(start, end < 0 ? undefined : end);
      if (end < 0) return;
      this.endLine();
      start = end + 1;
    }
  }

  finish(): void {
    if (this.partial !== "" && !this.hasMore) this.endLine();
  }

  private endLine(): void {
    const whole = this.partial.replace(/\r$/, "");
    this.partial = "";
    if (++this.count < this.first) return;
    const shown = head(whole, Math.min(LINE_BYTES, this.maxBytes));
    const line = `${this.count}\t${shown}${shown === whole ? "" : " [the rest of this line is left out]"}`;
    this.bytes += Buffer.byteLength(line) + 1;
    this.hasMore =
      this.lines.length >= this.maxLines || (this.lines.length > 0 && this.bytes > this.maxBytes);
    if (!this.hasMore) this.lines.push(line);
  }
}
