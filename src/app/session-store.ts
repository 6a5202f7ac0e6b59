import { randomBytes } from "node:crypto";
import { mkdir, readdir, rm, stat, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { homesOf } from "../features/config/index.js";
import { JOURNAL_FORMAT } from "../kernel/journal/format.js";
import type { TranscriptRecord } from "../kernel/loop/transcript.js";
import type { Environment } from "../platform/environment.js";
import { messageOf, unlessMissing, UsageError } from "../platform/errors.js";
import { openLog, readLog, rewriteLog, salvageLog, type Log } from "../platform/storage/json-lines.js";
import { clearIfDead, ownerOf, tryLock } from "../platform/storage/lock.js";
import type { JournalEvent } from "../protocol/events.js";
import { TRANSCRIPT_FORMAT } from "./loop-setup.js";
import type { SalvagedSession } from "./repair-journal.js";

const JOURNAL = "journal.jsonl";
const LOCK = "owner.lock";
const START_BYTES = 8192;

export class SessionInUse extends UsageError {
  override readonly name = "SessionInUse";
}

/** A session's folder, which this process owns until it unlocks it. */
export interface OwnedSession {
  id: string;
  dir: string;
  /** Long outputs and reports, which agents may read. */
  outputDir: string;
  events: JournalEvent[];
  log: Log<JournalEvent>;
  saveOutput: (name: string, text: string | Uint8Array) => Promise<string>;
  unlock: () => Promise<void>;
}

/** The sessions on disk: one folder each, with a journal, transcripts, long outputs and a lock. */
export class SessionStore {
  private readonly root: string;

  constructor(env: Environment = process.env) {
    this.root = join(homesOf(env).skeinHome, "sessions");
  }

  async ids(): Promise<string[]> {
    const entries = (await unlessMissing(readdir(this.root, { withFileTypes: true }))) ?? [];
    return entries.filter((entry) => entry.isDirectory()).map(({ name }) => name);
  }

  /** The ids, by when each journal was last written. */
  async newestFirst(): Promise<string[]> {
    const times = await Promise.all(
      (await this.ids()).map(async (id) => ({
        id,
        at: (await unlessMissing(stat(this.journalOf(id))))?.mtimeMs ?? 0,
      })),
    );
    return times.sort((a, b) => b.at - a.at).map(({ id }) => id);
  }

  directoryOf(id: string): string {
    return join(this.root, id);
  }

  /** Finds the one session whose id starts with `prefix`. */
  async find(prefix: string): Promise<string> {
    const ids = prefix ? (await this.ids()).filter((id) => id.startsWith(prefix)) : [];
    const [only, ...others] = ids;
    if (only === undefined)
      throw new UsageError(`There is no session "${prefix}". "skein sessions" lists them.`);
    if (others.length > 0)
      throw new UsageError(`"${prefix}" is the start of several sessions: ${ids.join(", ")}.`);
    return only;
  }

  async create(): Promise<OwnedSession> {
    const id = randomBytes(6).toString("hex");
    await mkdir(join(this.root, id, "output"), { recursive: true, mode: 0o700 }).catch((error: unknown) => {
      throw new UsageError(
        `Skein cannot keep sessions in ${this.root}: ${messageOf(error)}. Set SKEIN_HOME to a folder that you can write to.`,
      );
    });
    return this.own(id);
  }

  async own(id: string): Promise<OwnedSession> {
    const dir = join(this.root, id);
    const unlock = await this.lock(id);
    const { records, log } = await openLog<JournalEvent>(this.journalOf(id), JOURNAL_FORMAT).catch(
      async (error: unknown) => {
        await unlock();
        throw error;
      },
    );
    const outputDir = join(dir, "output");
    const saveOutput = async (name: string, text: string | Uint8Array): Promise<string> => {
      const file = join(outputDir, `${name.replace(/[^\w-]/g, "_")}.txt`);
      await writeFile(file, text, { mode: 0o600 });
      return file;
    };
    return { id, dir, outputDir, events: records, log, saveOutput, unlock };
  }

  async events(id: string): Promise<JournalEvent[]> {
    return (await readLog<JournalEvent>(this.journalOf(id), JOURNAL_FORMAT)).records;
  }

  /** The events that can be read in a journal that may be damaged. */
  async readableEvents(id: string): Promise<JournalEvent[]> {
    return (await salvageLog<JournalEvent>(this.journalOf(id), JOURNAL_FORMAT)).records;
  }

  /**
   * Replaces the journal with what `repair` makes of the readable records, and cuts each damaged transcript off
   * where the damage starts. Resolves to the copies that are kept of the files that changed.
   */
  async repair(
    id: string,
    repair: (salvaged: SalvagedSession) => Promise<JournalEvent[]>,
  ): Promise<string[]> {
    const dir = join(this.root, id);
    const unlock = await this.lock(id);
    try {
      const { records: events, damaged } = await salvageLog<JournalEvent>(this.journalOf(id), JOURNAL_FORMAT);
      const names = (await readdir(dir)).filter((name) => name.endsWith(".jsonl") && name !== JOURNAL);
      const logs = await Promise.all(
        names.map(async (name) => ({
          name,
          ...(await salvageLog<TranscriptRecord>(join(dir, name), TRANSCRIPT_FORMAT)),
        })),
      );
      const transcripts = new Map(
        logs.map(({ name, records }) => [decodeURIComponent(basename(name, ".jsonl")), records]),
      );
      const repaired = await repair({ events, damaged, transcripts });
      const copies: string[] = [];
      // The journal goes first, since cutting a transcript loses the replies that it was repaired from.
      if (repaired.length > events.length)
        copies.push(await rewriteLog(this.journalOf(id), JOURNAL_FORMAT, repaired));
      for (const { name, records, sound } of logs.filter((log) => log.damaged.length > 0))
        copies.push(await rewriteLog(join(dir, name), TRANSCRIPT_FORMAT, records.slice(0, sound)));
      return copies;
    } finally {
      await unlock();
    }
  }

  /** The folder in which the session began. Only the start of its journal is read. */
  async folderOf(id: string): Promise<string | undefined> {
    const start = await readLog<JournalEvent>(this.journalOf(id), JOURNAL_FORMAT, 0, START_BYTES).catch(
      () => undefined,
    );
    const first = start?.records[0];
    return first?.type === "session.started" ? first.cwd : undefined;
  }

  async isInUse(id: string): Promise<boolean> {
    return (await ownerOf(join(this.root, id, LOCK))) !== undefined;
  }

  /** Removes a dead owner's lock from a session that nobody will open again. */
  async clearLock(id: string): Promise<void> {
    await clearIfDead(join(this.root, id, LOCK)).catch(() => undefined);
  }

  async remove(id: string): Promise<void> {
    await this.lock(id);
    await rm(join(this.root, id), { recursive: true, force: true });
  }

  private journalOf(id: string): string {
    return join(this.root, id, JOURNAL);
  }

  private async lock(id: string): Promise<() => Promise<void>> {
    const { release, owner } = await tryLock(join(this.root, id, LOCK));
    if (release) return release;
    throw new SessionInUse(`Session ${id} is open in process ${owner.pid}. Close it there first.`);
  }
}
