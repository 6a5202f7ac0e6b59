import { randomUUID } from "node:crypto";
import { appendFile, mkdir, readFile, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import lockfile from "proper-lockfile";
import * as z from "zod";
import { abortable, deferred, Semaphore, sleep, type Deferred } from "../../platform/async.js";
import { codeOf, messageOf, unlessMissing } from "../../platform/errors.js";
import { rename, writeFileAtomic } from "../../platform/storage/files.js";
import { lock, ownerOf } from "../../platform/storage/lock.js";

export const MAX_MAILBOX_BYTES = 16 * 1024 * 1024;
export const SET_ASIDE = ".corrupt-";
/** This is the shortest time that proper-lockfile allows. A writer holds the lock for milliseconds. */
const STALE_MS = 2000;
const LOCK_WAIT_MS = 30_000;

/** One message in a mailbox file. Other programs write these too. */
export const mailSchema = z.looseObject({
  version: z.literal(1).default(1),
  id: z.string().min(1).max(200),
  from: z.string().min(1).max(200),
  text: z.string(),
  summary: z.string().default(""),
  timestamp: z.string().default(() => new Date().toISOString()),
  read: z.boolean().default(false),
});
export type Mail = z.infer<typeof mailSchema>;

class CorruptMailbox extends Error {}

interface Batch {
  mails: Mail[];
  written: Deferred;
}

/** `inboxes/MEMBER.json`: a list of the messages that are not yet in the member's transcript. */
export class FileMailbox {
  private readonly file: string;
  private readonly ownLock: string;
  private readonly queue = new Semaphore(1);
  private unlocked?: Promise<void>;
  private batch?: Batch;

  constructor(
    private readonly teamDir: string,
    private readonly member: string,
    private readonly report: (problem: string) => void,
    /** Ends every wait for a lock. */
    private readonly closed: AbortSignal = new AbortController().signal,
  ) {
    this.file = join(teamDir, "inboxes", `${member}.json`);
    this.ownLock = join(teamDir, "locks", member);
  }

  /**
   * Resolves once the message is on the disk. An id that is already there is skipped. Messages that arrive while
   * the lock is awaited share one write, and one whose `signal` aborts before that write is dropped.
   */
  append(mail: Mail, signal?: AbortSignal): Promise<void> {
    const batch = this.batch ?? this.startBatch();
    batch.mails.push(mail);
    if (!signal) return batch.written.promise;
    return abortable(batch.written.promise, signal).catch((error: unknown) => {
      if (this.batch !== batch) return batch.written.promise;
      batch.mails = batch.mails.filter((other) => other !== mail);
      throw error;
    });
  }

  private startBatch(): Batch {
    const batch: Batch = (this.batch = { mails: [], written: deferred() });
    const seal = (): void => void (this.batch === batch && (this.batch = undefined));
    this.locked(async () => {
      const all = await this.readOrSetAside();
      seal();
      const ids = new Set(all.map(({ id }) => id));
      await this.write([...all, ...batch.mails.filter(({ id }) => !ids.has(id) && ids.add(id))]);
    })
      .finally(seal)
      .then(batch.written.resolve, batch.written.reject);
    return batch;
  }

  /** Writers replace the whole file, so reading needs the lock only to recheck a file that looks corrupt. */
  async read(): Promise<Mail[]> {
    await (this.unlocked ??= this.clearLocks().catch(() => undefined));
    return this.parse().catch((error: unknown) => {
      if (error instanceof CorruptMailbox) return this.locked(() => this.readOrSetAside());
      throw error;
    });
  }

  /** Resolves once every write that has been asked for is over, even one whose sender has stopped waiting. */
  settled(): Promise<void> {
    return this.queue.run(() => Promise.resolve());
  }

  /** Marks these messages as read, and moves them to the archive file. */
  archive(ids: ReadonlySet<string>): Promise<void> {
    return this.locked(async () => {
      const all = await this.readOrSetAside();
      const lines = all
        .filter(({ id }) => ids.has(id))
        .map((mail) => `${JSON.stringify({ ...mail, read: true })}\n`);
      if (lines.length === 0) return;
      const archive = join(this.teamDir, "archive", `${this.member}.jsonl`);
      await mkdir(dirname(archive), { recursive: true, mode: 0o700 });
      await appendFile(archive, lines.join(""), { mode: 0o600 });
      await this.write(all.filter(({ id }) => !ids.has(id)));
    });
  }

  /**
   * `proper-lockfile` is the lock that other programs share. A waiter takes it over once it is old, so two
   * waiters can take it at once, or take it from a holder that is only asleep. Skein's processes therefore first
   * take a lock of their own, which is held for as long as its owner lives.
   */
  private locked<T>(work: () => Promise<T>): Promise<T> {
    return this.queue.run(async () => {
      const giveUp = AbortSignal.any([AbortSignal.timeout(LOCK_WAIT_MS), this.closed]);
      const explain = (error: unknown): never => {
        throw giveUp.aborted ? new Error(`Another process holds the lock on ${this.file}.`) : error;
      };
      const release = await lock(this.ownLock, giveUp).catch(explain);
      try {
        await mkdir(dirname(this.file), { recursive: true, mode: 0o700 });
        const unlock = await this.takeSharedLock(giveUp).catch(explain);
        return await work().finally(() => unlock().catch(() => undefined));
      } finally {
        await release();
      }
    });
  }

  /** The library's own retries cannot be cancelled. */
  private async takeSharedLock(signal: AbortSignal): Promise<() => Promise<void>> {
    const onCompromised = (error: Error): void =>
      this.report(`The lock on ${this.file} was lost: ${error.message}`);
    for (let pause = 2; ; pause = Math.min(pause * 2, 50)) {
      try {
        return await lockfile.lock(this.file, { realpath: false, stale: STALE_MS, onCompromised });
      } catch (error) {
        if (codeOf(error) !== "ELOCKED") throw error;
      }
      await sleep(pause, signal);
    }
  }

  /** Removes the locks that a killed process has left, by taking and releasing them. */
  private async clearLocks(): Promise<void> {
    if ((await unlessMissing(stat(this.ownLock))) && !(await ownerOf(this.ownLock)))
      await this.locked(() => Promise.resolve());
  }

  private async parse(): Promise<Mail[]> {
    const { size = 0 } = (await unlessMissing(stat(this.file))) ?? {};
    if (size > MAX_MAILBOX_BYTES) throw new CorruptMailbox(`it has more than ${MAX_MAILBOX_BYTES} bytes`);
    const text = new TextDecoder().decode(await unlessMissing(readFile(this.file)));
    try {
      return text.trim() ? z.array(mailSchema).parse(JSON.parse(text)) : [];
    } catch (error) {
      const issue = error instanceof z.ZodError ? error.issues[0] : undefined;
      throw new CorruptMailbox(issue ? `${issue.message}, at [${issue.path.join(".")}]` : messageOf(error));
    }
  }

  private async readOrSetAside(): Promise<Mail[]> {
    try {
      return await this.parse();
    } catch (error) {
      if (!(error instanceof CorruptMailbox)) throw error;
      const aside = `${this.file}${SET_ASIDE}${randomUUID().slice(0, 8)}`;
      await rename(this.file, aside);
      this.report(
        `The mailbox of ${this.member} is corrupt (${error.message}). It is set aside as ${aside}.`,
      );
      return [];
    }
  }

  private async write(mails: Mail[]): Promise<void> {
    const text = `${JSON.stringify(mails)}\n`;
    if (Buffer.byteLength(text) > MAX_MAILBOX_BYTES)
      throw new Error(
        `The mailbox of ${this.member} is full: it takes ${MAX_MAILBOX_BYTES} bytes of unread messages.`,
      );
    await writeFileAtomic(this.file, text, { mode: 0o600 });
  }
}
