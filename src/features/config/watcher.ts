import { watch, type FSWatcher } from "node:fs";
import { stat } from "node:fs/promises";
import { basename, dirname } from "node:path";
import type { DiskFiles } from "./config-reader.js";

/** Changes are debounced, because an editor saves a file in several steps. */
const SETTLE_MS = 80;

interface Interest {
  /** Changes when a folder is replaced, after which its old watcher gets no events. */
  identity: string;
  names: Set<string>;
  anyName: boolean;
}

/**
 * Watches the paths that the last load looked for. Most do not exist, so each is watched from the nearest folder that
 * does. Nothing is watched recursively.
 */
export class ConfigWatcher {
  private readonly watchers = new Map<string, { identity: string; watcher: FSWatcher }>();
  private interests = new Map<string, Interest>();
  private timer?: NodeJS.Timeout;
  private closed = false;

  constructor(private readonly onChange: () => void) {}

  async follow({ filesSought, foldersListed }: DiskFiles): Promise<void> {
    const interests = new Map<string, Interest>();
    const add = async (folder: string, name?: string): Promise<void> => {
      let interest = interests.get(folder);
      if (!interest) {
        const stats = await stat(folder).catch(() => undefined);
        if (!stats?.isDirectory())
          return dirname(folder) === folder ? undefined : add(dirname(folder), basename(folder));
        interest = { identity: `${stats.ino}:${stats.birthtimeMs}`, names: new Set(), anyName: false };
        interests.set(folder, interest);
      }
      if (name === undefined) interest.anyName = true;
      else interest.names.add(name.toLowerCase());
    };
    for (const folder of foldersListed) await add(folder);
    for (const file of filesSought) await add(dirname(file), basename(file));
    if (this.closed) return;

    const isNew = ([folder, { identity, names, anyName }]: [string, Interest]): boolean => {
      const old = this.interests.get(folder);
      return (
        old?.identity !== identity ||
        anyName !== old.anyName ||
        [...names].some((name) => !old.names.has(name))
      );
    };
    // A change between the load and now raised no event, so a newly watched path causes one more load.
    if ([...interests].some(isNew)) this.changed();
    this.interests = interests;
    for (const [folder, { identity }] of this.watchers) {
      if (interests.get(folder)?.identity !== identity) this.drop(folder);
    }
    for (const [folder, { identity }] of interests)
      if (!this.watchers.has(folder)) this.start(folder, identity);
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.timer);
    for (const folder of this.watchers.keys()) this.drop(folder);
  }

  private start(folder: string, identity: string): void {
    try {
      const watcher = watch(folder, { persistent: false }, (_, name) => {
        const interest = this.interests.get(folder);
        const isItself = name === null || name === basename(folder);
        if (isItself || interest?.anyName || interest?.names.has(name.toLowerCase())) this.changed();
      });
      this.watchers.set(folder, { identity, watcher: watcher.on("error", () => this.drop(folder)) });
    } catch {
      // The folder has just been removed, or cannot be watched. The next load tries again.
    }
  }

  private drop(folder: string): void {
    this.watchers.get(folder)?.watcher.close();
    this.watchers.delete(folder);
  }

  private changed(): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(this.onChange, SETTLE_MS).unref();
  }
}
