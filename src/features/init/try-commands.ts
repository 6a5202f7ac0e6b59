/** Tries a project's check in its checkout and in scratch worktrees, and finds what a worktree lacks. */
import { posix } from "node:path";
import { someOf } from "../../protocol/landing.js";
import type { Failure } from "../landing/index.js";
import { joinParts, type CheckPart, type FoundCommands } from "./find-commands.js";

/** What a worktree is given beyond the defaults. `include` lists ignored paths, from the top of the checkout. */
export interface Additions {
  setup?: string;
  include: string[];
}

export interface Places {
  inCheckout(command: string): Promise<Failure | undefined>;
  /** Each call makes a new worktree. `missing` lists the checkout's ignored paths that it lacked; a folder ends in a slash. */
  inWorktree(command: string, additions: Additions): Promise<{ failure?: Failure; missing: string[] }>;
}

export interface InitReport {
  status: "ready" | "no-check" | "fails-in-checkout" | "fails-in-worktree";
  /** The result, in one sentence or two. */
  summary: string;
  checkCommand?: string;
  worktreeSetup?: string;
  /** The ignored paths that the check needs, for `.worktreeinclude`. */
  include: string[];
  /** The ignored paths that a worktree would still lack. */
  missing: string[];
  notes: string[];
  failure?: Failure;
}

/** Each file beyond the first costs one more run of the check to rule out. */
const MOST_SUSPECTS = 6;
const NEVER_NEEDED =
  /(^|\/)(node_modules|__pycache__|coverage|\.(DS_Store|idea|vscode|skein|claude|git|turbo|cache|\w+_cache|eslintcache))(\/|$)|\.(log|pyc|swp|tsbuildinfo)$/;

const isEnvFile = (path: string): boolean => /^\.env(\.|$)|^\.dev\.vars$/.test(posix.basename(path));

/** Those that the failure names come first, then environment files. A folder may be huge, so it must be named. */
function suspectsAmong(missing: string[], { output }: Failure): string[] {
  const named = missing.filter((path) =>
    output.includes(posix.basename(path) + (path.endsWith("/") ? "/" : "")),
  );
  const files = missing.filter((path) => !path.endsWith("/"));
  return [...new Set([...named, ...files.filter(isEnvFile), ...files])].slice(0, MOST_SUSPECTS);
}

/** The least that makes the check pass in a worktree. Undefined if nothing does. */
async function findAdditions(
  passes: (additions: Additions) => Promise<boolean>,
  suspects: string[],
  setups: (string | undefined)[],
): Promise<Additions | undefined> {
  for (const [at, setup] of setups.entries()) {
    // The first set-up, with no files, is what has just failed.
    if (at === 0 && suspects.length === 0) continue;
    if (!(await passes({ setup, include: suspects }))) continue;
    let include = suspects;
    for (const suspect of suspects) {
      const fewer = include.filter((path) => path !== suspect);
      if ((at > 0 || fewer.length > 0) && (await passes({ setup, include: fewer }))) include = fewer;
    }
    return { setup, include };
  }
  return undefined;
}

/** `setup` is the set-up command that the user has already chosen. No other is tried then. */
export async function tryCommands(
  found: FoundCommands,
  setup: string | undefined,
  places: Places,
): Promise<InitReport> {
  const notes = [...found.skipped];
  const empty = { include: [], missing: [], notes };
  const passing: CheckPart[] = [];
  let failure: Failure | undefined;
  for (const part of found.parts) {
    failure = await places.inCheckout(part.command);
    if (!failure) passing.push(part);
    else if (part.isEssential || (passing.length === 0 && part === found.parts.at(-1))) {
      const summary = `\`${part.command}\` fails in your checkout. Fix that, or name another check.`;
      return { ...empty, status: "fails-in-checkout", summary, failure };
    } else notes.push(`\`${part.command}\` fails in your checkout, so the check leaves it out.`);
  }
  const checkCommand = joinParts(passing);
  if (!checkCommand)
    return { ...empty, status: "no-check", summary: "Skein found no command that tests this project." };

  const first = await places.inWorktree(checkCommand, { setup, include: [] });
  const notable = (paths: string[]): string[] => paths.filter((path) => !NEVER_NEEDED.test(path));
  let lacking = first.missing;
  const passes = async (tried: Additions): Promise<boolean> => {
    const result = await places.inWorktree(checkCommand, tried);
    if (!result.failure) lacking = result.missing;
    return !result.failure;
  };
  const setups = setup ? [setup] : [undefined, ...found.setups];
  const additions = first.failure
    ? await findAdditions(passes, suspectsAmong(notable(lacking), first.failure), setups)
    : { setup, include: [] };
  const { include = [], setup: worktreeSetup = setup } = additions ?? {};
  const missing = notable(lacking);

  if (include.length > 0)
    notes.push(`The check needs ${someOf(include)}, which git ignores and a worktree lacks.`);
  if (worktreeSetup !== setup)
    notes.push(`In a new worktree, the check passes only after \`${worktreeSetup}\`.`);
  if (missing.length > 0) {
    const shown = someOf([...new Set([...missing.filter(isEnvFile), ...missing])]);
    notes.push(
      `Git ignores ${shown}, so a worktree goes without. List what agents need in .worktreeinclude.`,
    );
  }
  const result = { checkCommand, worktreeSetup, include, missing, notes };
  if (additions)
    return {
      ...result,
      status: "ready",
      summary: `\`${checkCommand}\` passes in your checkout and in a worktree.`,
    };
  const summary = `\`${checkCommand}\` passes in your checkout, but fails in a worktree. Name a set-up command that supplies what is missing.`;
  return { ...result, status: "fails-in-worktree", summary, failure: first.failure };
}
