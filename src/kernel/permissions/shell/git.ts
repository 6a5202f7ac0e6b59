import { isAbsolute } from "node:path";
import {
  among,
  has,
  HERE,
  names,
  plainWord,
  readArguments,
  valuesOf,
  type Arguments,
  type ReadOnlyUse,
  type Word,
} from "./words.js";

const GLOBAL_VALUED = "-C -c --git-dir --work-tree --namespace --config-env";
const HARMLESS_GLOBALS = names("-C -P --no-pager --no-optional-locks --literal-pathspecs");
const REFUSED =
  "--output --ext-diff --textconv --filters --open-files-in-pager -O --show-signature --help --batch-all-objects";

const ALWAYS_READ =
  names(`status diff log show blame grep shortlog describe rev-parse rev-list ls-files ls-tree
  cat-file merge-base name-rev show-ref for-each-ref diff-tree check-ignore count-objects cherry`);

/** By subcommand: the options whose value is a file that git reads. */
const FILE_OPTIONS = new Map(
  Object.entries({ grep: "-f", blame: "-S --contents --ignore-revs-file", "ls-files": "-X --exclude-from" }),
);

const FILTERS = "--contains --no-contains --merged --no-merged --points-at --sort --format";

function onlyLists(flags: string): (given: Arguments) => boolean {
  const known = names(`-l --list ${FILTERS} ${flags}`);
  return ({ options, operands }) =>
    options.every(({ name }) => known.includes(name)) && (operands.length === 0 || has(options, "-l --list"));
}

const verb =
  (...verbs: (string | undefined)[]) =>
  ({ operands }: Arguments): boolean =>
    verbs.includes(operands[0]?.value);

const SOMETIMES_READ = new Map<string, (given: Arguments) => boolean>([
  ["branch", onlyLists("-a -r -v --all --remotes --verbose --show-current --no-color")],
  ["tag", onlyLists("-n")],
  ["remote", verb(undefined, "get-url")],
  ["worktree", verb("list")],
  ["reflog", verb(undefined, "show")],
  ["stash", verb("list", "show")],
  [
    "config",
    ({ options }) =>
      options.some(({ name }) => /^(-l|--list|--get(-all|-regexp)?)$/.test(name)) &&
      options.every(({ name }) => /^(-l|--list|--get(-all|-regexp)?|--local|--show-origin)$/.test(name)),
  ],
]);

/** Git's arguments from the subcommand on. */
export function subcommandOf(rest: Word[]): Word[] {
  return readArguments(rest, GLOBAL_VALUED, true).operands;
}

function changesStash(rest: Word[]): boolean {
  const [subcommand, action] = subcommandOf(rest);
  return subcommand?.value === "stash" && !["list", "show", "create"].includes(action?.value ?? "");
}

export function readOnlyUseOfGit(rest: Word[]): ReadOnlyUse | undefined {
  const { options: globals, operands } = readArguments(rest, GLOBAL_VALUED, true);
  const [{ value: subcommand } = plainWord(""), ...own] = operands;
  const folders = valuesOf(among(globals, "-C"));
  if (folders.length > 1 || !globals.every(({ name }) => HARMLESS_GLOBALS.includes(name))) return undefined;

  // In `git stash -m list`, "list" is the message and not the subcommand.
  if (changesStash(rest)) return undefined;
  const searches = subcommand === "grep";
  const given = readArguments(own, searches ? "-e -f -A -B -C -m" : `${FILTERS} -L -S -G -X --contents`);
  // Parse again with no option values, so that a refused option is found even if it looked like another's value.
  const asFlags = readArguments(own.filter(({ value }) => !/^-[SG]/.test(value))).options;
  if (has([...given.options, ...asFlags], REFUSED)) return undefined;
  if (!ALWAYS_READ.includes(subcommand) && !SOMETIMES_READ.get(subcommand)?.(given)) return undefined;

  const named = searches && !has(given.options, "-e -f") ? given.operands.slice(1) : given.operands;
  const files = valuesOf(among(given.options, `-L ${FILE_OPTIONS.get(subcommand) ?? ""}`));
  const [folder = HERE] = folders;
  // `HEAD:src/a.ts` names a file too.
  const paths = [...named, ...files].map((word) => {
    const path = isAbsolute(word.value) ? word.value : `${folder.value}/${word.value.replace(/^.*:/s, "")}`;
    return { ...word, value: path };
  });
  const deep = searches || has(given.options, "--no-index");
  const isNarrow = deep && (searches ? namesOnlyPaths(own) : named.length > 0);
  return { paths: isNarrow ? paths : [folder, ...paths], deep, repository: folder };
}

/** A word before `--` may be a revision, and one after it a pattern. Either way git searches the whole folder. */
function namesOnlyPaths(words: Word[]): boolean {
  const start = words.findIndex(({ value }) => value === "--") + 1;
  const paths = start > 0 ? words.slice(start) : [];
  return paths.length > 0 && paths.every(({ value }) => !/^:|[*?[]/.test(value));
}

/** The files that a git command may print out of the repository, whether or not they are on disk. */
export interface Printed {
  folder: Word;
  /** If absent, the command prints files on disk, including ignored ones. */
  scope?: GitScope;
  /** Relative to `folder`. If absent, the command covers the whole repository. */
  paths?: Word[];
  /** The files named as `REVISION:path`, from the top of the repository. */
  objects: Word[];
}

const PRINTS_FILES = names(`diff show cat-file diff-tree diff-index diff-files range-diff whatchanged
  format-patch archive fast-export`);
const PATCH =
  /^(-[puUcLW]|--(patch|unified|cc|dd|word-diff|color-words|diff-merges|remerge-diff|binary|function-context))/;
const SUMMARY = /^(-s|--(no-patch|quiet|name-only|name-status|raw|(short|num)?stat))$/;
const OBJECT = /^(?:[^:{]+|:[0-3])?:([^/].*)$/s;

/** Options that are known not to take the next word for their value. */
const SWITCH =
  /^(--(cached|staged|oneline|no-color|no-ext-diff|no-renames|summary)|-[rwM]|-\d+|--[^=]+=.*)$/s;

/** Git has too many options with values to list them, so each word is judged by itself. */
function asksForPatch(word: Word): boolean {
  const { options } = readArguments([word], "-n -S -G -e");
  return options.some(({ name }) => PATCH.test(name) || name === "--check");
}

/** In `git diff --src-prefix --stat`, the last word is a prefix, and the whole patch is printed. */
function asksForSummary(words: Word[]): boolean {
  const options = words.map(({ value }) => value.replace(/^--stat=.*/s, "--stat"));
  return options.some((option, at) => {
    const previous = options[at - 1] ?? "";
    return SUMMARY.test(option) && (!previous.startsWith("-") || SWITCH.test(previous));
  });
}

export function printedByGit(rest: Word[]): Printed | undefined {
  const { options: globals, operands: command } = readArguments(rest, GLOBAL_VALUED, true);
  const [{ value: subcommand } = plainWord(""), ...own] = command;
  const folder = valuesOf(among(globals, "-C")).at(-1) ?? HERE;
  const end = own.findIndex(({ value }) => value === "--");
  const before = end < 0 ? own : own.slice(0, end);
  const { options, operands } = readArguments(before, "-n -S -G -e");
  const isUnclear = own.some(({ kind }) => kind === "unknown");
  const patches = isUnclear || before.some(asksForPatch);
  const summarises = !patches && asksForSummary(before);
  const narrowed =
    !isUnclear && namesOnlyPaths(own) && !has(options, "--full-diff --follow")
      ? own.slice(end + 1)
      : undefined;

  const mayNameRevision = operands.length > (has(options, "-e") ? 0 : 1) || has(options, "--cached");
  if (subcommand === "grep" && (!mayNameRevision || has(options, "--untracked --no-index"))) {
    // A pathspec such as `:/` or `../*` leads out of the folder that git starts in.
    const mayLeave = isUnclear || own.some(({ value }) => /^(:|\/|.*\.\.)/s.test(value));
    return { folder, paths: narrowed ?? (mayLeave ? undefined : [HERE]), objects: [] };
  }
  const prints =
    (PRINTS_FILES.includes(subcommand) && !(summarises && subcommand.startsWith("diff"))) ||
    (patches && ["log", "reflog", "stash"].includes(subcommand)) ||
    (subcommand === "status" && has(options, "-v --verbose")) ||
    subcommand === "grep";
  if (!prints) return undefined;

  const named = isUnclear
    ? []
    : operands.map((word) => ({ ...word, value: OBJECT.exec(word.value)?.[1] ?? "" }));
  const objects = named.filter(({ value }) => value !== "");
  if (["show", "cat-file"].includes(subcommand) && objects.length > 0 && objects.length === named.length)
    return { folder, scope: "ever", paths: [], objects };
  // `git show --stat ID` still prints a whole file if the id is a blob's.
  if (subcommand === "show" && summarises && operands.every(({ value }) => value.startsWith("HEAD")))
    return undefined;
  const comparesHead =
    ["diff", "status"].includes(subcommand) && !isUnclear && operands.every(({ value }) => value === "HEAD");
  return {
    folder,
    scope: comparesHead ? "changed" : "ever",
    paths: objects.length === 0 ? narrowed : undefined,
    objects,
  };
}

/** `changed` files differ from the last commit, `present` ones could be committed, and `ever` adds all history. */
export type GitScope = "changed" | "present" | "ever";
