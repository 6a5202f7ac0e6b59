import { readdir } from "node:fs/promises";
import { join, relative } from "node:path";
import type { PathPattern } from "../../kernel/permissions/path-pattern.js";
import { inCheckout, type Territory } from "../../kernel/permissions/territory.js";
import { isInside } from "../../platform/paths.js";

const UNSEARCHED = [".git", "node_modules"];

interface Wanted {
  pattern: PathPattern;
  hint: string;
}

/** Text that every matching path holds. To look for it first spares nearly all files the slow match. */
function hintOf({ glob = "" }: PathPattern): string {
  const literals = glob
    .normalize("NFC")
    .toLowerCase()
    .split(/\\.|\[.*\]|[*?[/]|[^!-~]/s);
  return literals.reduce((a, b) => (b.length > a.length ? b : a));
}

/**
 * The files and folders that the patterns match now, since a sandbox takes no gitignore patterns. `top` is the
 * agent's worktree. What is found in the checkout is named in every worktree too, where it may not exist.
 */
export async function filesMatching(
  patterns: PathPattern[],
  territory: Territory,
  top: string,
): Promise<string[]> {
  const { checkout, worktrees } = territory;
  const copyIn = (worktree: string, path: string): string[] =>
    isInside(checkout, path) ? [join(worktree, relative(checkout, path))] : [];

  // Each folder is searched once, for all the patterns that start there.
  const searches = new Map<string, { depth: number; patterns: Wanted[] }>();
  const plan = (folder: string, depth: number, pattern: PathPattern): void => {
    const { depth: before = 0, patterns: others = [] } = searches.get(folder) ?? {};
    searches.set(folder, {
      depth: Math.max(before, depth),
      patterns: [...others, { pattern, hint: hintOf(pattern) }],
    });
  };
  const found: string[] = [];
  for (const pattern of patterns) {
    const { roots, glob } = pattern;
    if (glob === undefined) found.push(...roots);
    else {
      const levels = glob.split("/").filter((segment) => segment !== "" && segment !== "**").length;
      const depth = glob.includes("**") ? Infinity : levels;
      for (const root of roots) {
        // To search all of a home folder or a disk before each command would take minutes.
        const isWide = root !== checkout && isInside(root, checkout);
        if (isWide) plan(root, levels, pattern);
        const start = isWide ? checkout : root;
        for (const folder of [start, ...copyIn(top, start)]) plan(folder, depth, pattern);
      }
    }
  }

  const search = async (folder: string, depth: number, wanted: Wanted[]): Promise<void> => {
    const entries = await readdir(folder, { withFileTypes: true }).catch(() => []);
    const twin = inCheckout(territory, folder);
    const isMatch = (name: string): boolean =>
      wanted.some(
        ({ hint, pattern }) =>
          `${folder}/${twin}/${name}`.toLowerCase().includes(hint) &&
          [folder, twin].some((one) => pattern.matches(join(one, name))),
      );
    const below = entries.flatMap((entry) => {
      if (isMatch(entry.name)) found.push(join(folder, entry.name));
      else if (depth > 1 && entry.isDirectory() && !UNSEARCHED.includes(entry.name))
        return search(join(folder, entry.name), depth - 1, wanted);
      return [];
    });
    await Promise.all(below);
  };
  await Promise.all([...searches].map(([folder, one]) => search(folder, one.depth, one.patterns)));
  return found.flatMap((path) => [path, ...worktrees.flatMap((worktree) => copyIn(worktree, path))]);
}
