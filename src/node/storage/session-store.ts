import { randomBytes } from "node:crypto";
import { mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, UsageError } from "../../core/errors.js";
import type { Log } from "../../core/session/journal.js";
import type { JournalEvent } from "../../protocol/events.js";
import { unlessMissing } from "../missing.js";
import { openLog, readLog } from "./json-lines.js";
import { clearIfDead, ownerOf, tryLock } from "./lock.js";

const FORMAT = { format: "skein-journal", version: 1 };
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

export class SessionStore {
  private readonly root: string;

  constructor(skeinHome: string) {
    this.root = join(skeinHome, "sessions");
  }

  async ids(): Promise<string[]> {
    const entries = (await unlessMissing(readdir(this.root, { withFileTypes: true }))) ?? [];
    return entries.filter((entry) => entry.isDirectory()).map(({ name }) => name);
  }

  /** The one session whose id starts so. */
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
    const { records, log } = await openLog<JournalEvent>(join(dir, JOURNAL), FORMAT).catch(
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
    return (await readLog<JournalEvent>(join(this.root, id, JOURNAL), FORMAT)).records;
  }

  /** Where it began, if the start of its journal says. */
  async folderOf(id: string): Promise<string | undefined> {
    const start = await readLog<JournalEvent>(join(this.root, id, JOURNAL), FORMAT, 0, START_BYTES).catch(
      () => undefined,
    );
    const first = start?.records[0];
    return first?.type === "session.started" ? first.cwd : undefined;
  }

  async isInUse(id: string): Promise<boolean> {
    return (await ownerOf(join(this.root, id, LOCK))) !== undefined;
  }

  /** For a session that nobody will open again, and so take over its dead owner's lock. */
  async clearLock(id: string): Promise<void> {
    await clearIfDead(join(this.root, id, LOCK)).catch(() => undefined);
  }

  async remove(id: string): Promise<void> {
    await this.lock(id);
    await rm(join(this.root, id), { recursive: true, force: true });
  }

  private async lock(id: string): Promise<() => Promise<void>> {
    const { release, owner } = await tryLock(join(this.root, id, LOCK));
    if (release) return release;
    throw new SessionInUse(`Session ${id} is open in process ${owner.pid}. Close it there first.`);
  }
}
