import { isAbsolute, parse } from "node:path";
import type { Disk } from "../disk.js";
import { matchesWildcards } from "../wildcards.js";
import type { Folders } from "./script.js";
import type { Word } from "./words.js";

const MAX_MATCHES = 2000;

/** Not `join`: after a symlink, `..` leads somewhere else than it seems to. */
const below = (folder: string, path: string): string => (isAbsolute(path) ? path : `${folder}/${path}`);

/** Every path that a word may name, and perhaps a few more. Undefined if that cannot be known. */
export async function pathsOf(word: Word, folders: Folders, disk: Disk): Promise<string[] | undefined> {
  if (word.kind === "unknown") return undefined;
  // Git Bash writes C:\ as /c/.
  const path = process.platform === "win32" ? word.value.replace(/^\/([a-z])(\/|$)/i, "$1:/") : word.value;
  const { root } = parse(path);
  const starts = root ? [root] : folders.filter((folder) => folder !== undefined);
  if (!root && starts.length < folders.length) return undefined;
  const written = starts.map((start) => below(start, path));
  if (word.kind === "plain") return written;

  let found = starts;
  for (const segment of path.slice(root.length).split("/").filter(Boolean)) {
    // Before Bash 5.2, `.*` matches `..`.
    const wide = segment.replace(/\[.*\]|\?/gs, "*");
    const matching = async (folder: string): Promise<string[]> => {
      if (!wide.includes("*")) return [below(folder, segment)];
      return ["..", ...((await disk.list(folder)) ?? []).map(({ name }) => name)]
        .filter((name) => (wide.startsWith(".") || !name.startsWith(".")) && matchesWildcards(wide, name))
        .map((name) => below(folder, name));
    };
    found = (await Promise.all(found.map(matching))).flat();
    if (found.length > MAX_MATCHES) return undefined;
  }
  return found.length > 0 ? found : written;
}
