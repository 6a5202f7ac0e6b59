import { tail } from "../text.js";

/** The end of a stream of text, in bounded memory. */
export class Tail {
  private kept = "";

  constructor(private readonly bytes: number) {}

  add(text: string): void {
    this.kept += text;
    if (this.kept.length > 2 * this.bytes) this.kept = tail(this.kept, this.bytes);
  }

  get text(): string {
    return tail(this.kept, this.bytes);
  }
}
