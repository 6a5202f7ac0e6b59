import { constants, createReadStream } from "node:fs";
import { copyFile, open, readFile, stat, writeFile, type FileHandle } from "node:fs/promises";
import { basename, dirname } from "node:path";
import * as z from "zod";
import { codeOf, UsageError } from "../errors.js";
import { rename } from "./files.js";

/** `format` and `version` are the first line of every stored log. */
export interface Format {
  format: string;
  version: number;
  /** A record that fails this test counts as damaged, like a line that is not valid JSON. */
  isSound?: (record: { type: string }) => boolean;
}

class DamagedSession extends UsageError {
  override readonly name = "DamagedSession";
}

const NEWLINE = 0x0a;
/** How long a record may stay queued when nobody flushes it, so that it can be written together with later ones. */
const LINGER_MS = 20;
const header = z.object({ format: z.string(), version: z.number() });
const record = z.looseObject({ type: z.string() });

/** Reads the complete records between two offsets, and says where they end. An incomplete last line is ignored. */
export async function readLog<Record>(
  file: string,
  format: Format,
  from = 0,
  to = Infinity,
): Promise<{ records: Record[]; end: number }> {
  const records: Record[] = [];
  let end = from;
  let partial: Buffer[] = [];
  try {
    // In chunks, so that a long file does not block the thread.
    for await (const chunk of createReadStream(file, {
      start: from,
      end: to - 1,
      highWaterMark: 256 * 1024,
    }) as AsyncIterable<Buffer>) {
      let start = 0;
      for (let stop; (stop = chunk.indexOf(NEWLINE, start)) >= 0; start = stop + 1) {
        const line = Buffer.concat([...partial, chunk.subarray(start, stop)]);
        partial = [];
        const value =
          end === 0 ? parseHeader(file, format, line.toString()) : parseRecord(format, line.toString());
        if (!value) throw damageIn(file, end);
        if (end > 0) records.push(value as Record);
        end += line.length + 1;
      }
      partial.push(chunk.subarray(start));
    }
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
  }
  return { records, end };
}

function damageIn(file: string, offset: number): DamagedSession {
  return new DamagedSession(
    `${file} is damaged at byte ${offset}, and has been left as it is. To repair it: skein sessions repair ${basename(dirname(file))}`,
  );
}

function parseLine<T>(line: string, schema: z.ZodType<T>): T | undefined {
  try {
    // Return the parsed value rather than zod's copy, which may reorder keys and so change the serialized bytes.
    const value: unknown = JSON.parse(line);
    return schema.safeParse(value).success ? (value as T) : undefined;
  } catch {
    return undefined;
  }
}

function parseRecord({ isSound }: Format, line: string): { type: string } | undefined {
  const value = parseLine(line, record);
  return value && isSound?.(value) !== false ? value : undefined;
}

/** Returns undefined if the header is damaged. Throws if it names another format or a newer version. */
function parseHeader(file: string, { format, version }: Format, line: string): Format | undefined {
  const found = parseLine(line, header);
  if (found && found.format !== format) throw new UsageError(`${file} is not a ${format} file.`);
  if (found && found.version > version) {
    throw new UsageError(
      `${file} has format version ${found.version}, and this Skein reads up to ${version}. Update Skein to open it.`,
    );
  }
  return found;
}

function headerOf({ format, version }: Format): Format {
  return { format, version };
}

export interface Salvage<Record> {
  /** Every record that can be read. The first `sound` of them come before any damaged record. */
  records: Record[];
  sound: number;
  /** The lines that cannot be read. */
  damaged: string[];
}

/** Reads every record that is still readable, for a repair. */
export async function salvageLog<Record>(file: string, format: Format): Promise<Salvage<Record>> {
  const lines = (await readFile(file, "utf8")).split("\n").slice(0, -1);
  const records: Record[] = [];
  const damaged: string[] = [];
  let sound: number | undefined;
  for (const [index, line] of lines.entries()) {
    if (index === 0 && parseHeader(file, format, line)) continue;
    const value = parseRecord(format, line);
    if (value) records.push(value as Record);
    if (!value || index === 0) damaged.push(line);
    if (!value && index > 0 && line.trim()) sound ??= records.length;
  }
  return { records, damaged, sound: sound ?? records.length };
}

/** Replaces a log in one step. Resolves to the path of a copy of what it held. */
export async function rewriteLog(file: string, format: Format, records: readonly unknown[]): Promise<string> {
  const copy = `${file}.damaged-${Date.now()}`;
  await copyFile(file, copy, constants.COPYFILE_EXCL);
  const text = [headerOf(format), ...records].map((value) => `${JSON.stringify(value)}\n`).join("");
  await writeFile(`${file}.new`, text, { mode: 0o600, flush: true });
  await rename(`${file}.new`, file);
  return copy;
}

/** Opens a log for its only writer. A new file is readable by the user alone. */
export async function openLog<Record>(
  file: string,
  format: Format,
  from = 0,
  redact = <T>(record: T): T => record,
): Promise<{ records: Record[]; log: Log<Record> }> {
  if (from > 0 && (await stat(file)).size < from)
    throw new UsageError(`${file} has become shorter while its session was open. Resume the session.`);
  const { records, end } = await readLog<Record>(file, format, from);
  const handle = await open(file, constants.O_WRONLY | constants.O_CREAT, 0o600);
  await handle.truncate(end);
  const log = new FileLog<Record | Format>(handle, end, redact);
  if (end === 0) log.append(headerOf(format));
  return { records, log };
}

class FileLog<Record> {
  private queued: string[] = [];
  private written: number;
  private synced: number;
  private turn: Promise<unknown> = Promise.resolve();
  private soon: NodeJS.Timeout | undefined;
  private isClosed = false;

  constructor(
    private readonly handle: FileHandle,
    /** The file's length, including what is queued. */
    public size: number,
    private readonly redact: (record: Record) => Record,
  ) {
    this.written = this.synced = size;
  }

  /** Queues a record. Records reach the file in order. */
  append(value: Record): void {
    if (this.isClosed) return;
    const line = `${JSON.stringify(this.redact(value))}\n`;
    this.queued.push(line);
    this.size += Buffer.byteLength(line);
    this.soon ??= setTimeout(() => {
      this.soon = undefined;
      // A write that keeps failing is reported by the next flush that a caller awaits.
      this.flush(false).catch(() => undefined);
    }, LINGER_MS);
  }

  /**
   * Resolves when all that was queued is in the file, and with `durable` on the disk. If it rejects, nothing is
   * dropped: the next call tries again. Callers that arrive during a write share the next one.
   */
  flush(durable: boolean): Promise<void> {
    const target = this.size;
    const flushing = this.turn.then(async () => {
      if ((durable ? this.synced : this.written) >= target) return;
      await this.write();
      if (!durable) return;
      await this.handle.datasync();
      this.synced = this.written;
    });
    this.turn = flushing.catch(() => undefined);
    return flushing;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.soon);
    await this.flush(true).catch(() => undefined);
    await this.handle.close();
  }

  /** Writes at a fixed position, so that a write which failed half-way can be repeated. */
  private async write(): Promise<void> {
    const count = this.queued.length;
    const bytes = Buffer.from(this.queued.join(""));
    for (let done = 0; done < bytes.length;) {
      done += (await this.handle.write(bytes, done, bytes.length - done, this.written + done)).bytesWritten;
    }
    this.queued = this.queued.slice(count);
    this.written += bytes.length;
  }
}

/** A JSON Lines file that only grows. */
export type Log<Record> = Pick<FileLog<Record>, "append" | "flush" | "size" | "close">;
