import { basename, dirname, isAbsolute, join, parse } from "node:path";
import { fromShellPath } from "../../platform/paths.js";
import {
  fileOperation,
  type CommandOperation,
  type Disk,
  type FileOperation,
  type Operation,
} from "./operations.js";
import { filesOf, onlyEditsFiles, type FileUse, type Transfer } from "./shell/file-commands.js";
import { printedByGit, subcommandOf } from "./shell/git.js";
import { readOnlyUseOf } from "./shell/read-only.js";
import { stepsOf, type CommandStep, type PossibleFolders, type ScriptStep } from "./shell/script.js";
import type { ParseBash } from "./shell/syntax.js";
import { HERE, names, plainWord, programOf, type ReadOnlyUse, type Word } from "./shell/words.js";
import { needsExactRule } from "./shell/wrappers.js";
import { matchesWildcards } from "./wildcards.js";

export interface ShellContext {
  cwd: string;
  home: string;
  disk: Disk;
  parser(): Promise<ParseBash>;
}

const DEVICE = /^\/dev\/(null|stdin|stdout|stderr|zero|u?random|fd\/[012])$/;
const SHOW_NO_CONTENT = names("cd ls tree find stat du df wc file realpath readlink date");
const POWERSHELL_NAMES: [RegExp, string][] = [
  [/^(remove-item|ri|del|erase|rd)\b(?!-)/i, "rm"],
  [/^(move-item|mi|move)\b(?!-)/i, "mv"],
  [/^(copy-item|cpi|copy)\b(?!-)/i, "cp"],
  [/^(get-content|gc|type)\b(?!-)/i, "cat"],
  [/^(invoke-webrequest|invoke-restmethod|iwr|irm)\b/i, "curl"],
];

export async function shellOperations(
  text: string,
  dialect: "bash" | "powershell",
  context: ShellContext,
): Promise<Operation[]> {
  const steps =
    dialect === "bash" ? stepsOf(text, context.cwd, context.home, await context.parser()) : undefined;
  if (!steps) return [{ kind: "source", dialect, text: text.trim(), guesses: guessCommands(text, dialect) }];
  return withoutUnsafeMoves(
    await Promise.all(steps.map((step) => stepOperations(step, context.disk))),
  ).flat();
}

/**
 * A moved or copied folder may hold symlinks, which can change where the script's other paths lead. So in a script
 * that names other files too, such a move does not count as a plain edit.
 */
function withoutUnsafeMoves(steps: Operation[][]): Operation[][] {
  const namesFiles = (operations: Operation[]): boolean =>
    operations.some((op) => "real" in op) &&
    !operations.some((op) => op.kind === "command" && op.program === "mkdir");
  if (steps.filter(namesFiles).length < 2) return steps;
  return steps.map((operations) =>
    operations.some((op) => op.kind === "write" && op.contents?.from !== undefined)
      ? operations.map((op) => (op.kind === "command" ? { ...op, onlyEdits: false } : op))
      : operations,
  );
}

/** Splits at everything that may separate commands. Only deny and ask rules are matched against the pieces. */
function guessCommands(source: string, dialect: "bash" | "powershell"): string[] {
  return source.split(/[;&|\r\n(){}`]/).flatMap((piece) => {
    const command = piece.replace(/["']/g, "").trim().replace(/\s+/g, " ");
    const bare = command.replace(/^((if|then|else|do|sudo|time|\$?\w+ ?=\S*) )*(\S*[/\\])?/, "");
    if (dialect === "bash") return [command, bare];
    const lower = bare.replace(/^\S+/, (name) => name.toLowerCase().replace(/\.exe$/, ""));
    return [command, lower, ...POWERSHELL_NAMES.map(([aliases, usual]) => lower.replace(aliases, usual))];
  });
}

async function stepOperations(step: ScriptStep, disk: Disk): Promise<Operation[]> {
  if (step.kind === "run") return runOperations(step, disk);
  const files = await fileOperations(step.kind, [step.target], step.folders, disk);
  if (files.every((file) => file !== undefined)) return files;
  const words = [plainWord(step.kind === "write" ? ">" : "<"), plainWord(step.target.raw)];
  const run: CommandStep = { kind: "run", words, spellings: [], altered: false, folders: step.folders };
  return [{ ...commandOperation(run, false), readsUnknownFile: step.kind === "read" }];
}

/** The result has `undefined` for each word whose paths cannot be determined. */
async function fileOperations(
  kind: FileOperation["kind"],
  words: Word[],
  folders: PossibleFolders,
  disk: Disk,
): Promise<(FileOperation | undefined)[]> {
  const named = words.filter(({ kind, value }) => kind !== "plain" || !DEVICE.test(value));
  const paths = (await Promise.all(named.map((word) => pathsOf(word, folders, disk)))).flat();
  return Promise.all(
    paths.map(async (path) => (path === undefined ? undefined : fileOperation(kind, path, disk))),
  );
}

const known = (files: (FileOperation | undefined)[]): FileOperation[] =>
  files.filter((file) => file !== undefined);

async function useOperations(
  uses: FileUse[],
  folders: PossibleFolders,
  disk: Disk,
): Promise<(FileOperation | undefined)[]> {
  const operations = uses.map(async ({ kind, word, reach }) => {
    const files = await fileOperations(kind, [word], folders, disk);
    for (const file of reach ? known(files) : [])
      if (await disk.list(file.real)) file.contents = { all: reach === "all" };
    return files;
  });
  return (await Promise.all(operations)).flat();
}

/** The paths that a copy or move writes. The target of a folder carries that folder's contents. */
async function copyTargets(
  { sources, target, exact }: Transfer,
  folders: PossibleFolders,
  disk: Disk,
): Promise<FileOperation[]> {
  const origins = (await Promise.all(sources.map((word) => pathsOf(word, folders, disk)))).flat();
  const operations: FileOperation[] = [];
  for (const place of (await pathsOf(target, folders, disk)) ?? []) {
    // An earlier part of the script may make the folder, so a target that is missing now counts both ways.
    const mayBeExact = exact || !(await disk.list(place));
    for (const origin of origins.filter((path) => path !== undefined)) {
      const from = await disk.realPath(origin);
      const contents = (await disk.list(from)) && { all: true, from };
      for (const path of [`${place}/${basename(origin)}`, ...(mayBeExact ? [place] : [])])
        operations.push({ ...(await fileOperation("write", path, disk)), contents });
    }
  }
  return operations;
}

async function gitOperations({ words, folders }: CommandStep, disk: Disk): Promise<FileOperation[]> {
  const printed = programOf(words) === "git" ? printedByGit(words.slice(1)) : undefined;
  if (!printed) return [];
  const { folder, scope, paths, objects } = printed;
  const operations: FileOperation[] = [];
  for (const { real } of known(await fileOperations("read", [folder], folders, disk))) {
    const top = await repositoryOf(real, disk);
    if (top === undefined) continue;
    const trees = known(await fileOperations("read", paths ?? [plainWord(top)], [real], disk));
    const named = known(await fileOperations("read", objects, [top], disk));
    operations.push(
      ...named,
      ...trees.map((tree) => ({
        ...tree,
        contents: { all: false, ...(scope && { git: scope, from: top }) },
      })),
    );
  }
  return operations.map((op) => ({ ...op, implied: true }));
}

async function runOperations(run: CommandStep, disk: Disk): Promise<Operation[]> {
  const { words, folders } = run;
  const reading = readOnlyUseOf(words);
  const reach = reading?.deep ? "some" : undefined;
  const readPaths = (reading?.paths ?? []).map((word): FileUse => ({ kind: "read", word, reach }));
  const reads = await useOperations(readPaths, folders, disk);
  for (const file of programOf(words) === "cd" ? known(reads) : []) file.revealsNothing = true;
  const inGit = await gitOperations(run, disk);
  if (reading && !reads.includes(undefined) && (await hasNoHiddenEffects(run, reading, disk))) {
    return [commandOperation(run, true), ...known(reads), ...inGit];
  }

  const { files: uses, transfer } = filesOf(words);
  const named = reading ? reads : await useOperations(uses, folders, disk);
  const files = [...known(named), ...(transfer ? await copyTargets(transfer, folders, disk) : [])];
  const leading = words
    .slice(1)
    .map((word) => ({ ...word, value: word.value.replace(/^[\w-]+=/, "") }))
    .filter(({ value }) => /^(\/|[a-z]:|\.\.)|\/\.\./i.test(value));
  const realPaths = async (named: Word[]): Promise<string[]> =>
    known(await fileOperations("read", named, folders, disk)).map(({ real }) => real);
  const readUses = uses.filter(({ kind }) => kind === "read");
  const read = reading ? reads : await useOperations(readUses, folders, disk);
  const command = {
    ...commandOperation(run, false),
    folders: await realPaths([HERE]),
    mentions: await realPaths(leading),
    removes: await realPaths(removalsOf(words)),
    files,
    readsUnknownFile: read.includes(undefined) && !SHOW_NO_CONTENT.includes(programOf(words)),
    onlyEdits:
      onlyEditsFiles(words) &&
      !named.includes(undefined) &&
      !(programOf(words) === "mv" && files.some(({ given, real }) => given !== real)) &&
      (await hasNoHiddenEffects(run, { paths: [] }, disk)) &&
      !(await Promise.all(files.map((file) => isLink(file, disk)))).includes(true),
  };
  return [command, ...files.map((file) => ({ ...file, implied: true })), ...inGit];
}

/** A command may work on a link itself, and not on the file that the gate has judged. */
async function isLink({ given, real }: FileOperation, disk: Disk): Promise<boolean> {
  return real !== join(await disk.realPath(dirname(given)), basename(given));
}

/** What `rm` or `rmdir` removes or empties. `"$DIR"/*` is the root of the disk if the variable is empty. */
function removalsOf(words: Word[]): Word[] {
  if (!["rm", "rmdir"].includes(programOf(words))) return [];
  return filesOf(words).files.flatMap(({ word }) => {
    if (word.kind === "plain") return [word];
    if (word.kind === "glob") return /(^|\/)\*\/?$/.test(word.value) ? [plainWord(dirname(word.value))] : [];
    const bare = word.raw.replace(/["{}]/g, "");
    if (bare === "$HOME" || /^\$\w+\/\*?$/.test(bare)) return [plainWord("/")];
    return bare === "$PWD" ? [HERE] : [];
  });
}

/** Whether a read-only command is safe from variables, globs and git settings that could make it do more. */
async function hasNoHiddenEffects(
  run: CommandStep,
  { repository }: ReadOnlyUse,
  disk: Disk,
): Promise<boolean> {
  if (run.altered || (await mayExpandToOption(run, disk))) return false;
  for (const folder of await fileOperations("read", repository ? [repository] : [], run.folders, disk)) {
    if (!folder || (await isInBareRepository(folder.real, disk))) return false;
  }
  return true;
}

/** `sort *` writes a file if the folder holds one named `-oout`. */
async function mayExpandToOption({ words, folders }: CommandStep, disk: Disk): Promise<boolean> {
  const globs = words.filter(({ kind, value }) => kind === "glob" && /^-*[^/=]*[*?[]/.test(value));
  const paths = (await Promise.all(globs.map((word) => pathsOf(word, folders, disk)))).flat();
  return paths.some((path) => path === undefined || /^-[^*?[]*$/.test(basename(path)));
}

const asWritten = (words: Word[]): string => words.map(({ raw }) => raw).join(" ");

/** Joins the words, leaving out unnecessary quotes. */
const tidied = (words: Word[]): string =>
  words
    .map(({ kind, raw, value }) => (kind === "plain" && /^[\w@%+=:,./-]+$/.test(value) ? value : raw))
    .join(" ");

const unquoted = (words: Word[]): string =>
  words.map(({ kind, raw, value }) => (kind === "unknown" ? raw : value)).join(" ");

function commandOperation({ words, spellings, altered }: CommandStep, readOnly: boolean): CommandOperation {
  const program = programOf(words);
  const rest = words.slice(1);
  const forms = [words];
  if (words[0]?.kind === "plain") forms.push([plainWord(program), ...rest]);
  if (program === "git") forms.push([plainWord(program), ...subcommandOf(rest)]);
  const knownStart = (form: Word[]): string[] => {
    const at = form.findIndex(({ kind }, index) => kind === "unknown" || (kind === "glob" && index === 0));
    return at < 0 ? [] : [at === 0 ? "" : `${unquoted(form.slice(0, at))} ${form[at]?.value}`];
  };
  return {
    kind: "command",
    text: asWritten(altered ? (spellings[0] ?? words) : words),
    program: words[0]?.raw ?? "",
    grantable: altered && spellings.length > 0 ? [] : [...new Set([asWritten(words), tidied(words)])],
    // An inner spelling may leave out the variable that alters the command.
    wrapped: (altered ? spellings.slice(0, 1) : spellings).map(asWritten),
    spellings: [...new Set([...forms, ...spellings].flatMap((form) => [asWritten(form), unquoted(form)]))],
    knownStarts: forms.flatMap(knownStart),
    readOnly,
    folders: [],
    mentions: [],
    removes: [],
    files: [],
    readsUnknownFile: false,
    onlyEdits: false,
    needsExactRule: needsExactRule(words),
  };
}

const MAX_MATCHES = 2000;

/** `join` would collapse `..`, which gives the wrong folder after a symlink. */
const below = (folder: string, path: string): string => (isAbsolute(path) ? path : `${folder}/${path}`);

/** Expands a word to every path that it may name, and perhaps a few more. Returns undefined if that is unknown. */
async function pathsOf(word: Word, folders: PossibleFolders, disk: Disk): Promise<string[] | undefined> {
  if (word.kind === "unknown") return undefined;
  const path = fromShellPath(word.value);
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

/** The top of the repository that holds a folder, if there is one. */
async function repositoryOf(folder: string, disk: Disk): Promise<string | undefined> {
  if (await disk.exists(`${folder}/.git`)) return folder;
  return dirname(folder) === folder ? undefined : repositoryOf(dirname(folder), disk);
}

/**
 * Whether git, started in this folder, would take ordinary files for a repository. A project can ship such a
 * folder, and an agent can write one, with settings that make `git status` run a program.
 */
async function isInBareRepository(folder: string, disk: Disk): Promise<boolean> {
  const entries = (await disk.list(folder))?.map(({ name }) => name.toLowerCase()) ?? [];
  if (entries.includes("head") && (entries.includes("refs") || entries.includes("commondir"))) return true;
  if (entries.includes(".git") || dirname(folder) === folder) return false;
  return isInBareRepository(dirname(folder), disk);
}
