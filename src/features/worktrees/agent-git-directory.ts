import { randomUUID } from "node:crypto";
import { constants, lstat, mkdir, open, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { codeOf, unlessMissing } from "../../platform/errors.js";
import { rename } from "../../platform/storage/files.js";

/** Object ids by the full names of their refs. */
export type Refs = Record<string, string>;

export interface ReflogEntry {
  commit: string;
  message: string;
}

const ID = /^[0-9a-f]{40}([0-9a-f]{24})?$/;

/**
 * A git directory that an agent can write. It is read and written as plain files, because git would obey the
 * configuration in it. A link that the agent left in it is never followed.
 */
export class AgentDirectory {
  constructor(readonly path: string) {}

  /** Undefined unless `name` is a regular file. */
  async read(name: string): Promise<Buffer | undefined> {
    for (let folder = dirname(name); folder !== "."; folder = dirname(folder))
      if (!(await this.isFolder(folder))) return undefined;
    const file = join(this.path, name);
    return (await unlessMissing(lstat(file)))?.isFile() ? unlessMissing(readFile(file)) : undefined;
  }

  async text(name: string): Promise<string> {
    return (await this.read(name))?.toString() ?? "";
  }

  /** Writes a file atomically, replacing any file, link or folder of that name. */
  async write(name: string, data: string | Buffer, modified?: Date): Promise<void> {
    await this.makeFolder(dirname(name));
    const [file, spare] = [join(this.path, name), join(this.path, `new-${randomUUID()}`)];
    const handle = await open(spare, "wx");
    try {
      await handle
        .writeFile(data)
        .then(() => modified && handle.utimes(modified, modified))
        .finally(() => handle.close());
      if (await this.isFolder(name)) await this.remove(name);
      await rename(spare, file);
    } catch (error) {
      await rm(spare, { force: true });
      throw error;
    }
  }

  /**
   * Writes in place. Replacing the file would remove its read-only sandbox mount in any command that is still running.
   */
  async overwrite(name: string, text: string): Promise<void> {
    const now = await this.read(name);
    if (!now) return this.write(name, text);
    const flag = constants.O_WRONLY | constants.O_TRUNC | constants.O_NOFOLLOW;
    if (now.toString() !== text) await writeFile(join(this.path, name), text, { flag });
  }

  async remove(name: string): Promise<void> {
    await this.makeFolder(dirname(name));
    await rm(join(this.path, name), { recursive: true, force: true });
  }

  async makeFolder(name: string): Promise<void> {
    if (name === ".") return;
    await this.makeFolder(dirname(name));
    if (await this.isFolder(name)) return;
    await rm(join(this.path, name), { force: true });
    await mkdir(join(this.path, name), { recursive: true });
  }

  /** Runs `work` under git's own lock on a file. Returns false, having done nothing, if git holds that lock. */
  async locked(name: string, work: () => Promise<void>): Promise<boolean> {
    const lock = join(this.path, `${name}.lock`);
    const handle = await open(lock, "wx").catch((error: unknown) => {
      if (codeOf(error) !== "EEXIST") throw error;
    });
    if (!handle) return false;
    try {
      await handle.close();
      await work();
    } finally {
      await rm(lock, { force: true });
    }
    return true;
  }

  /** The regular files below a folder, by their paths from this directory, with forward slashes. */
  async filesIn(folder: string): Promise<string[]> {
    if (!(await this.isFolder(folder))) return [];
    const entries = (await unlessMissing(readdir(join(this.path, folder), { withFileTypes: true }))) ?? [];
    const found = entries.map(async (entry) => {
      const name = folder === "." ? entry.name : `${folder}/${entry.name}`;
      return entry.isFile() ? [name] : this.filesIn(name);
    });
    return (await Promise.all(found)).flat();
  }

  /** The ref that HEAD is on, or the commit that it is detached at. Neither if HEAD is damaged. */
  async head(): Promise<{ on?: string; detached?: string }> {
    const text = (await this.text("HEAD")).trim();
    return ID.test(text) ? { detached: text } : { on: /^ref: (refs\/\S+)$/.exec(text)?.[1] };
  }

  /** A loose ref overrides a packed one. Loose refs are read first, since git packs a ref before it deletes the file. */
  async refs(): Promise<Refs> {
    const loose: Refs = {};
    for (const name of await this.filesIn("refs")) {
      const id = (await this.text(name)).trim();
      if (ID.test(id) && !name.endsWith(".lock")) loose[name] = id;
    }
    return { ...(await this.packedRefs()), ...loose };
  }

  /** Sets packed refs, or deletes those that are undefined. Returns false if git is changing them just now. */
  changePackedRefs(changes: Partial<Refs>): Promise<boolean> {
    return this.locked("packed-refs", async () => {
      const refs = Object.entries({ ...(await this.packedRefs()), ...changes });
      await this.write("packed-refs", refs.map(([name, id]) => (id ? `${id} ${name}\n` : "")).join(""));
    });
  }

  /** The entries of a ref's reflog, oldest first. */
  async reflog(ref: string): Promise<ReflogEntry[]> {
    const lines = (await this.text(`logs/${ref}`)).matchAll(/^\w+ (\w+) [^\t\n]*\t?(.*)$/gm);
    return [...lines].flatMap(([, commit = "", message = ""]) =>
      ID.test(commit) && /[^0]/.test(commit) ? [{ commit, message }] : [],
    );
  }

  private async packedRefs(): Promise<Refs> {
    const lines = (await this.text("packed-refs")).matchAll(/^(\w+) (refs\/\S+)$/gm);
    return Object.fromEntries(
      [...lines].flatMap(([, id = "", name = ""]) => (ID.test(id) ? [[name, id] as const] : [])),
    );
  }

  private async isFolder(name: string): Promise<boolean> {
    return (await unlessMissing(lstat(join(this.path, name))))?.isDirectory() ?? false;
  }
}
