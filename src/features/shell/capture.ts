import { createWriteStream, type WriteStream } from "node:fs";
import { open } from "node:fs/promises";
import type { Readable } from "node:stream";
import { finished } from "node:stream/promises";
import { colourStripper } from "../../platform/process/colours.js";
import { excerpt, type ExcerptLimits } from "./excerpt.js";
import { messageOf } from "../../platform/errors.js";
import type { Secrets } from "../../platform/secrets.js";
import type { Settings } from "../../kernel/setup/settings.js";
import { head } from "../../platform/text.js";
import { Tail } from "../../platform/process/tail.js";

type Limits = ExcerptLimits & Pick<Settings, "outputFileBytes">;

/** A command's output: its end in memory, and its start in a file once there is too much for the model. */
export class Capture {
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
    // Colours go first: the model may read the file, and a colour inside a key would keep it from being redacted.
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

  /** From now on there is a file. */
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

export async function readCapture(path: string, limits: Limits): Promise<string> {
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
