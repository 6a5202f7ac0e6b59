import { createWriteStream, type WriteStream } from "node:fs";
import { open } from "node:fs/promises";
import type { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { stripVTControlCharacters } from "node:util";
import type { Settings } from "../../kernel/setup/settings.js";
import { messageOf } from "../../platform/errors.js";
import type { Secrets } from "../../platform/secrets.js";
import { head, tail, Tail } from "../../platform/text.js";

type Limits = Pick<Settings, "outputLines" | "outputBytes" | "outputFileBytes">;

/**
 * Collects a command's output. Its end is kept in memory, and it is saved to a file once it is too long for the model.
 */
export class CommandOutput {
  private readonly tail: Tail;
  private readonly redacting: ReturnType<Secrets["redactStream"]>;
  private readonly stripping = colourStripper();
  private bytes = 0;
  private file?: WriteStream;
  private fault?: string;

  constructor(
    private readonly sources: Readable[],
    private readonly path: string,
    private readonly limits: Limits,
    secrets: Secrets,
  ) {
    this.tail = new Tail(limits.outputBytes);
    this.redacting = secrets.redactStream();
    // Strip colours before redacting: a colour code inside a key would hide it, and the model may read the file.
    const take = (text: string): void => this.add(this.redacting.write(this.stripping.write(text)));
    for (const source of sources) source.setEncoding("utf8").on("data", take);
  }

  get text(): string {
    const { text, isWhole } = excerpt(this.tail.text, this.limits);
    if (isWhole && this.bytes <= this.limits.outputBytes) return text;
    if (this.fault) return `[Earlier output is lost, since it could not be saved: ${this.fault}]\n${text}`;
    const { outputFileBytes } = this.limits;
    const part =
      this.bytes > outputFileBytes ? `The first ${outputFileBytes} (outputFileBytes) are` : "All of it is";
    return `[This is the end of ${this.bytes} bytes of output. ${part} in ${this.path}]\n${text}`;
  }

  /** Starts saving the output to its file. */
  save(): void {
    if (this.file) return;
    const resume = (): void => this.sources.forEach((source) => source.resume());
    this.file = createWriteStream(this.path, { mode: 0o600, highWaterMark: 1024 * 1024 });
    this.file.on("drain", resume).on("error", (error) => {
      this.fault = messageOf(error);
      resume();
    });
    this.file.write(head(this.tail.text, this.limits.outputFileBytes));
  }

  async finish(): Promise<void> {
    this.add(this.redacting.write(this.stripping.end()) + this.redacting.end());
    if (!excerpt(this.tail.text, this.limits).isWhole) this.save();
    if (this.file) await finished(this.file.end()).catch(() => undefined);
  }

  private add(text: string): void {
    const room = this.limits.outputFileBytes - this.bytes;
    this.bytes += Buffer.byteLength(text);
    if (this.bytes > this.limits.outputBytes) this.save();
    if (room > 0 && !this.fault && this.file?.write(head(text, room)) === false)
      this.sources.forEach((source) => source.pause());
    this.tail.add(text);
  }
}

export async function readSavedOutput(path: string, limits: Limits): Promise<string> {
  const file = await open(path).catch(() => undefined);
  if (!file) return "";
  try {
    const position = Math.max((await file.stat()).size - limits.outputBytes, 0);
    const { buffer, bytesRead } = await file.read({ buffer: Buffer.alloc(limits.outputBytes), position });
    const { text, isWhole } = excerpt(buffer.toString("utf8", 0, bytesRead), limits);
    return isWhole && position === 0 ? text : `[Earlier output is in ${path}]\n${text}`;
  } finally {
    await file.close();
  }
}

/** Room for the text around the output. Without it, the result would be truncated again and lose its end. */
const SPARE_BYTES = 2048;
const SPARE_LINES = 10;

/** As much of the end of a command's output as the model may get, without colour codes. */
function excerpt(output: string, limits: Limits): { text: string; isWhole: boolean } {
  const bytes = Math.max(limits.outputBytes - SPARE_BYTES, Math.ceil(limits.outputBytes / 2));
  const lines = Math.max(limits.outputLines - SPARE_LINES, Math.ceil(limits.outputLines / 2));
  const whole = output.trimEnd();
  const kept = tail(whole, bytes).split("\n").slice(-lines).join("\n");
  return { text: stripVTControlCharacters(kept), isWhole: kept === whole };
}

/** A longer escape sequence is treated as text, so that a stray escape character cannot hold back output. */
const LONGEST_CODE = 2048;
// eslint-disable-next-line no-control-regex -- Terminal codes are made of control characters.
const UNFINISHED_CODE = /\x1b(\[[0-?]*|\][^\x07\x1b\n]*\x1b?|[()])?$/;

/** Removes terminal codes from chunked text. A code split across two chunks is held until the second arrives. */
export function colourStripper(): { write(chunk: string): string; end(): string } {
  let held = "";
  return {
    write(chunk) {
      const text = held + chunk;
      held = UNFINISHED_CODE.exec(text.slice(-LONGEST_CODE))?.[0] ?? "";
      return stripVTControlCharacters(text.slice(0, text.length - held.length));
    },
    end: () => stripVTControlCharacters(held),
  };
}
