import { mkdir, readdir, stat } from "node:fs/promises";
import { delimiter, isAbsolute, join, relative } from "node:path";
import type { AgentRights } from "../../kernel/permissions/decide.js";
import type { PathPattern } from "../../kernel/permissions/path-pattern.js";
import { governs } from "../../kernel/permissions/rules.js";
import { inCheckout, PROTECTED_NAMES, type PermissionRoots } from "../../kernel/permissions/roots.js";
import type { Environment } from "../../platform/environment.js";
import { isInside } from "../../platform/paths.js";
import type { FilePolicy } from "../../platform/sandbox/confinement.js";
import { GitDirectories, GUARDED_FILES } from "../worktrees/index.js";

/** Settings in these take effect at once, so a command in the checkout must not be able to create them. */
const SETTINGS_FOLDERS = [".skein", ".claude", ".vscode"];
/** The variables that lead to programs, libraries and certificates. */
const TOOL_VARIABLES = /PATH$|CERT|CA_BUNDLE|CAINFO|^GIT_CONFIG_(GLOBAL|SYSTEM)$|^VIRTUAL_ENV$/;
const SYSTEM_HIDDEN = ["/tmp", "/var/tmp", "/run"];

/** What a command may write, and what rules keep it from reading. With no worktree, it runs in the checkout. */
export async function policyFor({ roots, rules, readOnly }: AgentRights): Promise<FilePolicy> {
  const { checkout, worktree, additional, outputDir } = roots;
  const top = worktree ?? checkout;
  const restricted = (kind: "read" | "write"): Promise<string[]> => {
    const patterns = rules.flatMap(
      (rule) => (rule.effect !== "allow" && governs(rule, kind) && rule.path) || [],
    );
    return filesMatching(patterns, roots, top);
  };
  const denyRead = await existing(await restricted("read"));
  const git = worktree ? await gitPolicy(top) : { allowWrite: [], denyWrite: [], allowRead: [] };
  const allowRead = [top, checkout, ...additional, ...(outputDir ? [outputDir] : []), ...git.allowRead];
  if (readOnly) return { allowWrite: [], denyWrite: [], denyRead, allowRead };

  const project = join(top, relative(checkout, roots.project));
  // Bubblewrap can protect only a path that exists. In a worktree, new settings files are checked when they land.
  if (!worktree && process.platform === "linux")
    await Promise.allSettled(SETTINGS_FOLDERS.map((name) => mkdir(join(project, name))));
  const configuration = [top, project].flatMap((folder) => PROTECTED_NAMES.map((name) => join(folder, name)));
  const denyWrite = [...git.denyWrite, ...configuration, ...(await restricted("write"))];
  return { allowWrite: [top, ...git.allowWrite], denyWrite: [...new Set(denyWrite)], denyRead, allowRead };
}

/**
 * The paths in `env` that tools need and the sandbox would hide, such as a version manager's folder in /run.
 * One in a `writable` folder is left out, since a command could make it a link to anywhere.
 */
export function toolPaths(env: Environment, skeinHome: string, writable: string[]): string[] {
  const holds = (folders: string[], path: string): boolean =>
    folders.some((folder) => isInside(folder, path));
  return Object.entries(env)
    .flatMap(([name, value = ""]) => (TOOL_VARIABLES.test(name) ? value.split(delimiter) : []))
    .filter(
      (path) => isAbsolute(path) && holds([...SYSTEM_HIDDEN, skeinHome], path) && !holds(writable, path),
    );
}

async function existing(paths: string[]): Promise<string[]> {
  const checked = [...new Set(paths)].map((path) =>
    stat(path).then(
      () => [path],
      () => [],
    ),
  );
  return (await Promise.all(checked)).flat();
}

/** A command in the worktree at `top` writes that worktree's own git directory, and only reads the user's. */
async function gitPolicy(top: string): Promise<Record<"allowWrite" | "denyWrite" | "allowRead", string[]>> {
  const directories = new GitDirectories(top);
  const [{ path }, borrowed] = [directories.agent, await directories.borrowedFrom()];
  return {
    allowWrite: [path],
    denyWrite: GUARDED_FILES.map((name) => join(path, name)),
    allowRead: borrowed ? [path, borrowed] : [],
  };
}

const UNSEARCHED = [".git", "node_modules"];

interface SearchPattern {
  pattern: PathPattern;
  hint: string;
}

/** Text that every matching path contains. Looking for it first avoids the slow match for nearly all files. */
function hintOf({ glob = "" }: PathPattern): string {
  const literals = glob
    .normalize("NFC")
    .toLowerCase()
    .split(/\\.|\[.*\]|[*?[/]|[^!-~]/s);
  return literals.reduce((a, b) => (b.length > a.length ? b : a));
}

/**
 * Expands the patterns to the paths that they match now, since a sandbox does not accept gitignore patterns. `top` is
 * the agent's worktree. Each match in the checkout is also listed for every worktree, even if it does not exist there.
 */
export async function filesMatching(
  patterns: PathPattern[],
  permissionRoots: PermissionRoots,
  top: string,
): Promise<string[]> {
  const { checkout, worktrees } = permissionRoots;
  const copyIn = (worktree: string, path: string): string[] =>
    isInside(checkout, path) ? [join(worktree, relative(checkout, path))] : [];

  // Each folder is searched once, for all the patterns that start there.
  const searches = new Map<string, { depth: number; patterns: SearchPattern[] }>();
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

  const search = async (folder: string, depth: number, wanted: SearchPattern[]): Promise<void> => {
    const entries = await readdir(folder, { withFileTypes: true }).catch(() => []);
    const original = inCheckout(permissionRoots, folder);
    const isMatch = (name: string): boolean =>
      wanted.some(
        ({ hint, pattern }) =>
          `${folder}/${original}/${name}`.toLowerCase().includes(hint) &&
          [folder, original].some((one) => pattern.matches(join(one, name))),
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
