import { join, relative, sep } from "node:path";
import { isInside } from "../../platform/paths.js";
import type { AgentRights, ResolvedCall } from "./decide.js";
import type { Disk, FileOperation, ListGitFiles, Operation } from "./operations.js";
import { inCheckout, isProtected, type PermissionRoots } from "./roots.js";
import { covers, mightCover } from "./rule-matching.js";
import type { CompiledRule } from "./rules.js";
import type { GitScope } from "./shell/git.js";

const MAX_ENTRIES = 100_000;

export interface Lookups {
  disk: Disk;
  gitFiles?: ListGitFiles;
}

/**
 * Replaces each folder that a command works on with the restricted files inside it. A folder that cannot be searched
 * is kept, and `decide` assumes that it holds such files.
 */
export async function withContents(
  call: ResolvedCall,
  rights: AgentRights,
  lookups: Lookups,
): Promise<ResolvedCall> {
  const expand = async (op: Operation): Promise<Operation[]> =>
    "contents" in op && op.contents ? contentsOf(op, call, rights, lookups) : [op];
  const operations = await Promise.all(call.operations.map(expand));
  return { ...call, operations: operations.flat() };
}

async function contentsOf(
  op: FileOperation,
  call: ResolvedCall,
  { rules: all, roots }: AgentRights,
  lookups: Lookups,
): Promise<Operation[]> {
  const { contents, ...folder } = op;
  const sandboxed = call.sandbox === "inside";
  const rules = all.filter((rule) => rule.effect !== "allow" && mightCover(rule, op, roots, sandboxed));
  const guarded = op.kind === "write" && !sandboxed ? await protectedIn(op, roots, lookups.disk) : [];
  if (rules.length === 0) return [folder, ...guarded];

  const files = contents?.git
    ? await filesInGit(op, scopeOf(contents.git, call), roots, lookups)
    : filesOnDisk(op, rules, lookups.disk);
  if (!files) return [op];
  const found = new Map<CompiledRule, FileOperation>();
  let seen = 0;
  for await (const file of files) {
    if (++seen > MAX_ENTRIES && !contents?.git) return [op, ...guarded];
    for (const rule of rules)
      if (!found.has(rule) && covers(rule, file, call.tool, roots)) found.set(rule, file);
    if (found.size === rules.length) break;
  }
  if (found.size > 0 && !contents?.all) return [op];
  return [folder, ...guarded, ...[...found.values()].map((file) => ({ ...file, within: op.given }))];
}

function fileIn(op: FileOperation, path: string): FileOperation {
  return { kind: op.kind, given: join(op.given, path), real: join(op.real, path), implied: true };
}

/** Deeper levels are not searched, because packages and fixtures often hold such names and configure nothing. */
async function protectedIn(op: FileOperation, roots: PermissionRoots, disk: Disk): Promise<FileOperation[]> {
  const entries = (await disk.list(op.contents?.from ?? op.real)) ?? [];
  return entries.map(({ name }) => fileIn(op, name)).filter(({ real }) => isProtected(roots, real));
}

async function* filesOnDisk(
  op: FileOperation,
  rules: CompiledRule[],
  disk: Disk,
): AsyncIterable<FileOperation> {
  const start = op.contents?.from ?? op.real;
  // Packages ship files with names such as `.env`, which must not stop `rm -rf node_modules`.
  const skips = (path: string): boolean =>
    op.kind === "write" &&
    path.split(sep).includes("node_modules") &&
    !rules.some(({ text }) => text.includes("node_modules"));
  const queue = [{ folder: start, path: "" }];
  const visited = new Set([start]);
  for (const { folder, path } of queue) {
    const entries = skips(folder) ? [] : ((await disk.list(folder)) ?? []);
    for (const { name, kind } of entries) {
      const file = fileIn(op, join(path, name));
      // Archivers and `diff` follow symlinks when they read a folder. Commands that write a folder do not.
      const follows = kind === "link" && op.kind === "read";
      const place = follows ? await disk.realPath(join(folder, name)) : join(folder, name);
      yield op.kind === "read" ? { ...file, real: place } : file;
      if ((kind !== "folder" && !follows) || visited.has(place)) continue;
      visited.add(place);
      queue.push({ folder: place, path: join(path, name) });
    }
  }
}

/** An earlier part of the command, such as `git add -A`, may turn any file into a changed one. */
function scopeOf(scope: GitScope, { operations }: ResolvedCall): GitScope {
  return scope === "changed" && operations.some((op) => op.kind === "command" && !op.readOnly)
    ? "present"
    : scope;
}

/**
 * Git is run only in the user's checkout, because an agent can write a repository whose settings start a program.
 * A worktree shares the checkout's history. Any other repository is judged by the files that it has on disk.
 */
async function filesInGit(
  op: FileOperation,
  scope: GitScope,
  roots: PermissionRoots,
  { disk, gitFiles }: Lookups,
): Promise<Iterable<FileOperation> | AsyncIterable<FileOperation> | undefined> {
  const top = op.contents?.from ?? op.real;
  const original = inCheckout(roots, top);
  if (!isInside(original, roots.checkout)) return filesOnDisk({ ...op, contents: undefined }, [], disk);
  const paths = await gitFiles?.(roots.checkout, scope === "changed" && original !== top ? "present" : scope);
  const wanted = inCheckout(roots, op.real);
  return paths?.filter((path) => isInside(wanted, path)).map((path) => fileIn(op, relative(wanted, path)));
}
