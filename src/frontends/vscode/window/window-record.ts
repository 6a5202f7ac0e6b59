import { createHash, randomUUID } from "node:crypto";
import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { deferred, Semaphore, sleep, within } from "../../../platform/async.js";
import { codeOf, unlessMissing } from "../../../platform/errors.js";
import { rename } from "../../../platform/storage/files.js";

export const HEARTBEAT_MS = 30_000;
/** After a longer gap, the window was closed and opened again, not reloaded. */
const RELOAD_MS = 90_000;
const KEPT_MS = 30 * 24 * 3_600_000;
const SIDEBAR_LOAD_MS = 20_000;
const RELEASE_MS = 5000;
const POLL_MS = 250;

export interface SessionList {
  /** A `running` session goes on by itself after a reload. */
  sessions: { id: string; running: boolean }[];
  /** The session on screen. */
  current?: string;
  /** The list's extension host stopped a moment ago, and may still hold the sessions' locks. */
  reloaded?: boolean;
}

interface SavedList extends SessionList {
  /** The editor's process, which outlives a reload but not a restart. */
  editorPid: number;
  seenAt: number;
}

interface Saved extends SavedList {
  version: 2;
  hostPid: number;
  /** The extension host has let go of the sessions. */
  released: boolean;
  /** What the sidebar keeps in its `sessionStorage`. */
  windowId?: string;
}

type Found = Saved & { file: string; state: "open" | "reloaded" | "closed" };

const noSessions: SessionList = { sessions: [] };
const hasSessions = ({ sessions }: SessionList): boolean => sessions.length > 0;

/**
 * Passes a window's list of sessions from one extension host to the next. The editor gives a window no id that
 * outlives a reload, so each host writes a file of its own, and the next one takes it over. Where several windows have
 * one folder open, the sidebar tells them apart: its `sessionStorage` outlives a reload, and no other window sees it.
 */
export class WindowRecord {
  private readonly dir: string;
  private readonly file: string;
  private readonly writes = new Semaphore(1);
  private readonly identified = deferred();
  private readonly atStart: Promise<{ taken?: SessionList; others: Found[] }>;
  private own: SessionList & Pick<Saved, "released" | "windowId"> = { ...noSessions, released: false };

  /** `folder` is the window's first, which stays first when others are added. */
  constructor(storageDir: string, folder: string) {
    this.dir = join(storageDir, "windows", createHash("sha256").update(folder).digest("hex").slice(0, 16));
    this.file = join(this.dir, `${randomUUID()}.json`);
    this.atStart = this.start();
    // The error is reported to whoever asks for the sessions.
    this.atStart.catch(() => undefined);
  }

  /** Whether a reload has just cut off work, which may be this window's. */
  async hasInterruptedWork(): Promise<boolean> {
    const { taken, others } = await this.atStart;
    const lists = taken ? [taken] : others.filter(({ state }) => state === "reloaded");
    return lists.some(({ sessions }) => sessions.some(({ running }) => running));
  }

  identify(windowId: string | undefined): Promise<void> {
    this.own.windowId = windowId;
    this.identified.resolve();
    return this.atStart.then(() => this.write());
  }

  /** The sessions that this window had. `showSidebar` is called if only the sidebar can tell which those are. */
  async inherit(showSidebar: () => void): Promise<SessionList> {
    const { taken, others } = await this.atStart;
    if (taken || !others.some(hasSessions)) return taken ?? noSessions;
    if (this.own.windowId === undefined) showSidebar();
    await within(this.identified.promise, SIDEBAR_LOAD_MS);
    const found = (await this.findById()) ?? others.find(isAbandoned);
    return (found && (await this.take(found))) ?? noSessions;
  }

  save({ sessions, current }: SessionList): Promise<void> {
    if (this.own.released) return Promise.resolve();
    Object.assign(this.own, { sessions, current });
    return this.write();
  }

  /** Leaves the list as it is now to the next extension host. */
  async release(): Promise<void> {
    await this.atStart;
    if (this.own.released) return;
    this.own.released = true;
    await this.write();
  }

  /** Takes the list back, when no new extension host has started after all. */
  async reclaim(): Promise<SessionList> {
    this.own.released = false;
    await this.write();
    return this.own;
  }

  private async start(): Promise<{ taken?: SessionList; others: Found[] }> {
    const all = await this.readOthers();
    const isStale = (one: Found): boolean =>
      one.state === "closed" && (!hasSessions(one) || Date.now() - one.seenAt > KEPT_MS);
    await Promise.all(all.filter(isStale).map(({ file }) => rm(file, { force: true })));
    const others = all.filter((one) => !isStale(one));
    const recent = others.filter(({ state }) => state !== "closed");
    const [only, rival] = recent.length > 0 ? recent : others;
    const taken = only && !rival && only.state !== "open" ? await this.take(only) : undefined;
    // Even a window with no sessions leaves a file, so that it is not mistaken for another after both reload.
    await this.write();
    return { taken: taken && hasSessions(taken) ? taken : undefined, others };
  }

  private async findById(): Promise<Found | undefined> {
    const { windowId } = this.own;
    if (windowId === undefined) return undefined;
    // The last host may still be shutting down. If it never does, this window is a copy of another browser tab.
    for (const deadline = Date.now() + RELEASE_MS; ; await sleep(POLL_MS)) {
      const same = (await this.readOthers()).filter((one) => one.windowId === windowId);
      const left = same.find(({ state }) => state !== "open");
      if (left || same.length === 0 || Date.now() > deadline) return left;
    }
  }

  /** Of two windows that want the same file, only one can rename it. */
  private async take(found: Found): Promise<SessionList | undefined> {
    const moved = this.writes.run(() => rename(found.file, this.file).then(() => true));
    if (!(await unlessMissing(moved))) return undefined;
    const list = afterRestart(found);
    // The sidebar may stay hidden until the next reload.
    if (hasSessions(list)) this.own.windowId ??= found.windowId;
    await this.save(list);
    return list;
  }

  /** Newest first. A file that cannot be read is left out, and its sessions are still in the history. */
  private async readOthers(): Promise<Found[]> {
    const files = ((await unlessMissing(readdir(this.dir))) ?? [])
      .map((name) => join(this.dir, name))
      .filter((file) => file.endsWith(".json") && file !== this.file);
    const read = async (file: string): Promise<Found[]> => {
      const saved = JSON.parse(await readFile(file, "utf8")) as Saved;
      return saved.version === 2 ? [{ ...saved, file, state: stateOf(saved) }] : [];
    };
    const found = await Promise.all(files.map((file) => read(file).catch(() => [])));
    return found.flat().sort((a, b) => b.seenAt - a.seenAt);
  }

  private write(): Promise<void> {
    return this.writes.run(async () => {
      const { pid: hostPid, ppid: editorPid } = process;
      const saved: Saved = { version: 2, hostPid, editorPid, ...this.own, seenAt: Date.now() };
      await mkdir(this.dir, { recursive: true });
      await writeFile(`${this.file}.new`, JSON.stringify(saved), { mode: 0o600 });
      await rename(`${this.file}.new`, this.file);
    });
  }
}

function wasReloaded({ editorPid, seenAt }: SavedList): boolean {
  return editorPid === process.ppid && Date.now() - seenAt < RELOAD_MS;
}

/** Only a reload resumes work by itself. */
export function afterRestart(saved: SavedList): SessionList {
  const reloaded = wasReloaded(saved);
  const sessions = saved.sessions.map(({ id, running }) => ({ id, running: running && reloaded }));
  return { sessions, current: saved.current, reloaded };
}

function stateOf(saved: Saved): Found["state"] {
  if (!saved.released && Date.now() - saved.seenAt < RELOAD_MS && isRunning(saved.hostPid)) return "open";
  return wasReloaded(saved) ? "reloaded" : "closed";
}

/** No window that is loading now will ask for this list by its id. */
function isAbandoned(found: Found): boolean {
  const { state, windowId } = found;
  return hasSessions(found) && (state === "closed" || (state === "reloaded" && windowId === undefined));
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
}
