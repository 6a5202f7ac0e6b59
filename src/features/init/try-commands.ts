/** Tries a project's check in its checkout and in scratch worktrees, and finds what a worktree lacks. */
import { existsSync } from "node:fs";
import { cp } from "node:fs/promises";
import { join, posix } from "node:path";
import type { ProjectOptions, Setup } from "../../kernel/setup/setup.js";
import { someOf, type FileChange } from "../../protocol/landing.js";
import { checkRunner, failureOf, openCheckout, type UserCheckout, type Failure } from "../landing/index.js";
import { hiddenBy, ignoredIn } from "../worktrees/index.js";
import { joinParts, type CheckPart, type FoundCommands } from "./find-commands.js";

/** What a worktree is given beyond the defaults. `include` lists ignored paths, from the top of the checkout. */
interface Additions {
  setup?: string;
  include: string[];
}

interface Runners {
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

/** Tries the commands, and adds notes on what could go wrong at a landing. */
export async function runTrial(
  project: ProjectOptions,
  { settings, rules }: Pick<Setup, "settings" | "rules">,
  found: FoundCommands,
  { onStep, signal }: { onStep: (text: string) => void; signal: AbortSignal },
): Promise<InitReport> {
  const open = (worktreeSetup?: string): Promise<UserCheckout> =>
    openCheckout(project, { settings: { ...settings, worktreeSetup }, rules });
  const checkout = await open();
  const { git, top, options } = checkout;
  const isHidden = await hiddenBy(rules, options.cwd, options.env);
  const [before, subfolder] = [await checkout.snapshot(), await checkout.subfolder()];
  const check = { run: checkRunner(options), signal };
  // Pretend that every Python file changed, so that a warning about untested changes appears now, not at a landing.
  const pythonFiles = await git.fields(["ls-files", "-z", "--", "*.py"]);
  const pythonChanges = pythonFiles.map((path): FileChange => ({ path, status: "modified" }));
  let doubt: string | undefined;

  const report = await tryCommands(found, settings.worktreeSetup, {
    inCheckout(command) {
      onStep(`Running ${command} in your checkout`);
      return failureOf(check, command, { root: top, folder: subfolder });
    },
    async inWorktree(command, { setup, include }) {
      const extras = [include.length > 0 && `, with ${someOf(include)}`, setup && `, after ${setup}`];
      onStep(`Running the check in a scratch worktree${extras.filter(Boolean).join("")}`);
      const scratch = await (await open(setup)).store.scratch(before, signal);
      const run = (one: string, folder: string): Promise<Failure | undefined> =>
        failureOf(check, one, { root: scratch.path, folder, env: scratch.environment() });
      try {
        // No worktree gets a file that a rule hides, so the trial must not pass because of one.
        const filter = (path: string): boolean => !isHidden(path);
        for (const path of include)
          await cp(join(top, path), join(scratch.path, path), { recursive: true, filter });
        const failure = (await scratch.setUp(run)) ?? (await run(command, subfolder));
        doubt = await scratch.doubt(pythonChanges, command);
        const ignored = await ignoredIn(git);
        return { failure, missing: ignored.filter((path) => !existsSync(join(scratch.path, path))) };
      } finally {
        await scratch.remove();
      }
    },
  });
  if (doubt) report.notes.push(doubt);
  const { files } = await checkout.compare(before, await checkout.snapshot());
  if (files.length > 0)
    report.notes.push(
      `${someOf(files.map(({ path }) => path))} changed in your checkout while the check ran. Have git ignore what the check writes, or it lands as agents' work.`,
    );
  return report;
}

const isEnvFile = (path: string): boolean => /^\.env(\.|$)|^\.dev\.vars$/.test(posix.basename(path));

/**
 * Picks the missing files most likely to explain a failure: those that its output names, then environment files. A
 * folder may be huge, so it is picked only if the output names it.
 */
function suspectsAmong(missing: string[], { output }: Failure): string[] {
  const named = missing.filter((path) =>
    output.includes(posix.basename(path) + (path.endsWith("/") ? "/" : "")),
  );
  const files = missing.filter((path) => !path.endsWith("/"));
  return [...new Set([...named, ...files.filter(isEnvFile), ...files])].slice(0, MOST_SUSPECTS);
}

/** Finds the fewest additions that make the check pass in a worktree. Undefined if none does. */
async function findAdditions(
  passes: (additions: Additions) => Promise<boolean>,
  suspects: string[],
  setups: (string | undefined)[],
): Promise<Additions | undefined> {
  for (const [at, setup] of setups.entries()) {
    // The first set-up without extra files is the combination that just failed.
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
async function tryCommands(
  found: FoundCommands,
  setup: string | undefined,
  runners: Runners,
): Promise<InitReport> {
  const notes = [...found.skipped];
  const empty = { include: [], missing: [], notes };
  const passing: CheckPart[] = [];
  let failure: Failure | undefined;
  for (const part of found.parts) {
    failure = await runners.inCheckout(part.command);
    if (!failure) passing.push(part);
    else if (part.isEssential || (passing.length === 0 && part === found.parts.at(-1))) {
      const summary = `\`${part.command}\` fails in your checkout. Fix that, or name another check.`;
      return { ...empty, status: "fails-in-checkout", summary, failure };
    } else notes.push(`\`${part.command}\` fails in your checkout, so the check leaves it out.`);
  }
  const checkCommand = joinParts(passing);
  if (!checkCommand)
    return { ...empty, status: "no-check", summary: "Skein found no command that tests this project." };

  const first = await runners.inWorktree(checkCommand, { setup, include: [] });
  const notable = (paths: string[]): string[] => paths.filter((path) => !NEVER_NEEDED.test(path));
  let lacking = first.missing;
  const passes = async (tried: Additions): Promise<boolean> => {
    const result = await runners.inWorktree(checkCommand, tried);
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
  const passed = `\`${checkCommand}\` passes in your checkout`;
  if (additions) return { ...result, status: "ready", summary: `${passed} and in a worktree.` };
  const summary = `${passed}, but fails in a worktree. Name a set-up command that supplies what is missing.`;
  return { ...result, status: "fails-in-worktree", summary, failure: first.failure };
}
