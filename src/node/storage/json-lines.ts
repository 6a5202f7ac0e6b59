import { constants, createReadStream } from "node:fs";
import { open, stat, type FileHandle } from "node:fs/promises";
import * as z from "zod";
import { codeOf, UsageError } from "../../core/errors.js";
import type { Log } from "../../core/session/journal.js";

/** The first line of every stored log. */
export interface Format {
  format: string;
  version: number;
}

const NEWLINE = 0x0a;
/** How long a record that nobody waits for may stay unwritten, so that it can go with the next. */
const LINGER_MS = 20;
const header = z.object({ format: z.string(), version: z.number() });
const record = z.looseObject({ type: z.string() });

/** The whole records between two offsets, and where they end. A torn last line is no record. */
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
        if (end === 0) checkHeader(file, format, parseLine(file, end, line, header));
        else records.push(parseLine(file, end, line, record) as Record);
        end += line.length + 1;
      }
      partial.push(chunk.subarray(start));
    }
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
  }
  return { records, end };
}

function parseLine<T>(file: string, offset: number, line: Buffer, schema: z.ZodType<T>): T {
  try {
    // The value itself, not zod's copy: the order of a block's keys is part of its bytes.
    const value: unknown = JSON.parse(line.toString());
    schema.parse(value);
    return value as T;
  } catch {
    throw new UsageError(
      `${file} is damaged at byte ${offset}. It has been left as it is: restore it, or cut it off there.`,
    );
  }
}

function checkHeader(file: string, { format, version }: Format, found: Format): void {
  if (found.format !== format) throw new UsageError(`${file} is not a ${format} file.`);
  if (found.version > version) {
    throw new UsageError(
      `${file} has format version ${found.version}, and this Skein reads up to ${version}. Update Skein to open it.`,
    );
  }
}

/** For the one writer of a log. It is made, readable by the user alone, if it is not there. */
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
  if (end === 0) log.append(format);
  return { records, log };
}

class FileLog<Record> implements Log<Record> {
  private queued: string[] = [];
  private written: number;
  private synced: number;
  private turn: Promise<unknown> = Promise.resolve();
  private soon: NodeJS.Timeout | undefined;
  private isClosed = false;

  constructor(
    private readonly handle: FileHandle,
    public size: number,
    private readonly redact: (record: Record) => Record,
  ) {
    this.written = this.synced = size;
  }

  append(value: Record): void {
    if (this.isClosed) return;
    const line = `${JSON.stringify(this.redact(value))}\n`;
    this.queued.push(line);
    this.size += Buffer.byteLength(line);
    this.soon ??= setTimeout(() => {
      this.soon = undefined;
      // A failure shows at the next flush that somebody waits for.
      this.flush(false).catch(() => undefined);
    }, LINGER_MS);
  }

  /** Callers that come while one write is under way share the next. */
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

  /** At a fixed position, so that a write which failed half-way is simply made again. */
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
