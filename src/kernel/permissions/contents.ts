import { join, relative, sep } from "node:path";
import { isInside } from "../../platform/paths.js";
import type { Call, Standing } from "./decide.js";
import type { Disk, GitScope, ListGitFiles } from "./disk.js";
import { covers, mightCover } from "./matching.js";
import type { FileNeed, Need } from "./needs.js";
import type { ActiveRule } from "./rulebook.js";
import { inCheckout, isProtected, type Territory } from "./territory.js";

const MAX_ENTRIES = 100_000;

export interface Lookups {
  disk: Disk;
  gitFiles?: ListGitFiles;
}

/**
 * Replaces each folder that a command works through with the restricted files that are really in it. A folder that
 * cannot be searched stays as it is, and the decision then treats it as one that may hold such files.
 */
export async function withContents(call: Call, standing: Standing, lookups: Lookups): Promise<Call> {
  const needs = await Promise.all(
    call.needs.map((need) =>
      "contents" in need && need.contents
        ? contentsOf(need, call, standing, lookups)
        : Promise.resolve([need]),
    ),
  );
  return { ...call, needs: needs.flat() };
}

async function contentsOf(
  need: FileNeed,
  call: Call,
  { rules: all, territory }: Standing,
  lookups: Lookups,
): Promise<Need[]> {
  const { contents, ...folder } = need;
  const sandboxed = call.sandbox === "inside";
  const rules = all.filter((rule) => rule.effect !== "allow" && mightCover(rule, need, territory, sandboxed));
  const guarded = need.kind === "write" && !sandboxed ? await protectedIn(need, territory, lookups.disk) : [];
  if (rules.length === 0) return [folder, ...guarded];

  const files = contents?.git
    ? await filesInGit(need, scopeOf(contents.git, call), territory, lookups)
    : filesOnDisk(need, rules, lookups.disk);
  if (!files) return [need];
  const found = new Map<ActiveRule, FileNeed>();
  let seen = 0;
  for await (const file of files) {
    if (++seen > MAX_ENTRIES && !contents?.git) return [need, ...guarded];
    for (const rule of rules)
      if (!found.has(rule) && covers(rule, file, call.tool, territory)) found.set(rule, file);
    if (found.size === rules.length) break;
  }
  if (found.size > 0 && !contents?.all) return [need];
  return [folder, ...guarded, ...[...found.values()].map((file) => ({ ...file, within: need.given }))];
}

function fileIn(need: FileNeed, path: string): FileNeed {
  return { kind: need.kind, given: join(need.given, path), real: join(need.real, path), implied: true };
}

/** Deeper levels are not searched, because packages and fixtures often hold such names and configure nothing. */
async function protectedIn(need: FileNeed, territory: Territory, disk: Disk): Promise<FileNeed[]> {
  const entries = (await disk.list(need.contents?.from ?? need.real)) ?? [];
  return entries.map(({ name }) => fileIn(need, name)).filter(({ real }) => isProtected(territory, real));
}

async function* filesOnDisk(need: FileNeed, rules: ActiveRule[], disk: Disk): AsyncIterable<FileNeed> {
  const start = need.contents?.from ?? need.real;
  // Packages ship files with names such as `.env`, which must not stop `rm -rf node_modules`.
  const skips = (path: string): boolean =>
    need.kind === "write" &&
    path.split(sep).includes("node_modules") &&
    !rules.some(({ text }) => text.includes("node_modules"));
  const queue = [{ folder: start, path: "" }];
  const visited = new Set([start]);
  for (const { folder, path } of queue) {
    const entries = skips(folder) ? [] : ((await disk.list(folder)) ?? []);
    for (const { name, kind } of entries) {
      const file = fileIn(need, join(path, name));
      // Archivers and `diff` read through links. Nothing that writes a folder does.
      const follows = kind === "link" && need.kind === "read";
      const place = follows ? await disk.realPath(join(folder, name)) : join(folder, name);
      yield need.kind === "read" ? { ...file, real: place } : file;
      if ((kind !== "folder" && !follows) || visited.has(place)) continue;
      visited.add(place);
      queue.push({ folder: place, path: join(path, name) });
    }
  }
}

/** An earlier part of the command, such as `git add -A`, may turn any file into a changed one. */
function scopeOf(scope: GitScope, { needs }: Call): GitScope {
  return scope === "changed" && needs.some((need) => need.kind === "command" && !need.readOnly)
    ? "present"
    : scope;
}

/**
 * Git is run only in the user's checkout, because an agent can write a repository whose settings start a program.
 * A worktree shares the checkout's history. Any other repository is judged by the files that it has on disk.
 */
async function filesInGit(
  need: FileNeed,
  scope: GitScope,
  territory: Territory,
  { disk, gitFiles }: Lookups,
): Promise<Iterable<FileNeed> | AsyncIterable<FileNeed> | undefined> {
  const top = need.contents?.from ?? need.real;
  const original = inCheckout(territory, top);
  if (!isInside(original, territory.checkout)) return filesOnDisk({ ...need, contents: undefined }, [], disk);
  const paths = await gitFiles?.(
    territory.checkout,
    scope === "changed" && original !== top ? "present" : scope,
  );
  const wanted = inCheckout(territory, need.real);
  return paths?.filter((path) => isInside(wanted, path)).map((path) => fileIn(need, relative(wanted, path)));
}
