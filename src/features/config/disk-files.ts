import { readdir, readFile, realpath, stat } from "node:fs/promises";
import { join } from "node:path";
import { codeOf } from "../../platform/errors.js";
import type { ConfigFiles } from "./reading.js";
import { Semaphore } from "../../platform/async.js";

const utf8 = new TextDecoder("utf-8", { fatal: true });
/** Prose such as `@a-very-long-word` is looked for as an import, too. */
const ABSENT = ["ENOENT", "ENOTDIR", "ENAMETOOLONG", "ELOOP", "ERR_INVALID_ARG_VALUE"];

function absent(error: unknown): undefined {
  if (ABSENT.includes(codeOf(error) ?? "")) return undefined;
  throw error;
}

/** Configuration on disk. It remembers where it looked, so that a watcher knows what matters. */
export class DiskFiles implements ConfigFiles {
  readonly filesSought = new Set<string>();
  readonly foldersListed = new Set<string>();
  private readonly open = new Semaphore(32);

  async read(path: string, maxBytes: number): Promise<{ text: string; realPath: string } | undefined> {
    this.filesSought.add(path);
    const stats = await stat(path).catch(absent);
    if (!stats?.isFile()) return undefined;
    if (stats.size > maxBytes) {
      throw new Error(
        `It has ${stats.size} bytes, and the limit is ${maxBytes}. Shorten it, or raise maxConfigBytes.`,
      );
    }
    const [bytes, realPath] = await Promise.all([this.open.run(() => readFile(path)), this.realPath(path)]);
    this.filesSought.add(realPath);
    try {
      return { text: utf8.decode(bytes).replace(/\r\n?/g, "\n"), realPath };
    } catch {
      throw new Error("It is not UTF-8 text. Save it again with the encoding UTF-8.");
    }
  }

  async list(folder: string, depth: number, above: string[] = []): Promise<string[]> {
    this.foldersListed.add(folder);
    const entries = await readdir(folder, { withFileTypes: true }).catch(absent);
    if (!entries) return [];
    const real = await this.realPath(folder);
    if (above.includes(real)) return [];
    const visible = entries.filter(({ name }) => !name.startsWith(".") && name !== "node_modules");
    const found = visible.map(async (entry) => {
      const path = join(folder, entry.name);
      const target = entry.isSymbolicLink() ? await stat(path).catch(absent) : entry;
      if (!target?.isDirectory()) return [path];
      return depth > 0 ? this.list(path, depth - 1, [...above, real]) : [];
    });
    return (await Promise.all(found)).flat().sort();
  }

  async realPath(path: string): Promise<string> {
    return (await realpath(path).catch(absent)) ?? path;
  }
}
