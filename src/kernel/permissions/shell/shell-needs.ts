import { basename, dirname, join } from "node:path";
import type { Disk } from "../disk.js";
import { fileNeed, type CommandNeed, type FileNeed, type Need } from "../needs.js";
import { filesOf, onlyEditsFiles, type FileUse, type Transfer } from "./file-commands.js";
import { isInBareRepository, printedByGit, repositoryOf, subcommandOf } from "./git.js";
import { pathsOf } from "./globs.js";
import { names } from "./options.js";
import { readingOf, type Reading } from "./read-only.js";
import { stepsOf, type Folders, type Run, type Step } from "./script.js";
import type { ParseBash } from "./syntax.js";
import { plainWord, programOf, type Word } from "./words.js";
import { needsExactRule } from "./wrappers.js";

export interface ShellSurroundings {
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

export async function shellNeeds(
  text: string,
  dialect: "bash" | "powershell",
  around: ShellSurroundings,
): Promise<Need[]> {
  const steps =
    dialect === "bash" ? stepsOf(text, around.cwd, around.home, await around.parser()) : undefined;
  if (!steps) return [{ kind: "source", dialect, text: text.trim(), guesses: guessCommands(text, dialect) }];
  return withoutBlindEdits(await Promise.all(steps.map((step) => stepNeeds(step, around.disk)))).flat();
}

/**
 * A folder that is moved or copied may hold links, so the paths of the script's other steps may lead somewhere
 * else by the time that they run. Such a move is no plain edit.
 */
function withoutBlindEdits(steps: Need[][]): Need[][] {
  const namesFiles = (needs: Need[]): boolean =>
    needs.some((need) => "real" in need) &&
    !needs.some((need) => need.kind === "command" && need.program === "mkdir");
  if (steps.filter(namesFiles).length < 2) return steps;
  return steps.map((needs) =>
    needs.some((need) => need.kind === "write" && need.contents?.from !== undefined)
      ? needs.map((need) => (need.kind === "command" ? { ...need, onlyEdits: false } : need))
      : needs,
  );
}

/** Cuts at everything that may separate commands. Only deny and ask rules are held against the pieces. */
function guessCommands(source: string, dialect: "bash" | "powershell"): string[] {
  return source.split(/[;&|\r\n(){}`]/).flatMap((piece) => {
    const command = piece.replace(/["']/g, "").trim().replace(/\s+/g, " ");
    const bare = command.replace(/^((if|then|else|do|sudo|time|\$?\w+ ?=\S*) )*(\S*[/\\])?/, "");
    if (dialect === "bash") return [command, bare];
    const lower = bare.replace(/^\S+/, (name) => name.toLowerCase().replace(/\.exe$/, ""));
    return [command, lower, ...POWERSHELL_NAMES.map(([aliases, usual]) => lower.replace(aliases, usual))];
  });
}

async function stepNeeds(step: Step, disk: Disk): Promise<Need[]> {
  if (step.kind === "run") return runNeeds(step, disk);
  const files = await fileNeeds(step.kind, [step.target], step.folders, disk);
  if (files.every((file) => file !== undefined)) return files;
  const words = [plainWord(step.kind === "write" ? ">" : "<"), plainWord(step.target.raw)];
  const run: Run = { kind: "run", words, spellings: [], altered: false, folders: step.folders };
  return [{ ...commandNeed(run, false), readsUnknownFile: step.kind === "read" }];
}

/** Undefined stands for a word whose paths cannot be known. */
async function fileNeeds(
  kind: FileNeed["kind"],
  words: Word[],
  folders: Folders,
  disk: Disk,
): Promise<(FileNeed | undefined)[]> {
  const named = words.filter(({ kind, value }) => kind !== "plain" || !DEVICE.test(value));
  const paths = (await Promise.all(named.map((word) => pathsOf(word, folders, disk)))).flat();
  return Promise.all(
    paths.map(async (path) => (path === undefined ? undefined : fileNeed(kind, path, disk))),
  );
}

const known = (files: (FileNeed | undefined)[]): FileNeed[] => files.filter((file) => file !== undefined);

async function useNeeds(uses: FileUse[], folders: Folders, disk: Disk): Promise<(FileNeed | undefined)[]> {
  const needs = uses.map(async ({ kind, word, reach }) => {
    const files = await fileNeeds(kind, [word], folders, disk);
    for (const file of reach ? known(files) : [])
      if (await disk.list(file.real)) file.contents = { all: reach === "all" };
    return files;
  });
  return (await Promise.all(needs)).flat();
}

/** The places where the sources of a copy or a move arrive, each with all that its source holds. */
async function arrivals(
  { sources, target, exact }: Transfer,
  folders: Folders,
  disk: Disk,
): Promise<FileNeed[]> {
  const origins = (await Promise.all(sources.map((word) => pathsOf(word, folders, disk)))).flat();
  const needs: FileNeed[] = [];
  for (const place of (await pathsOf(target, folders, disk)) ?? []) {
    // An earlier part of the script may make the folder, so a target that is missing now counts both ways.
    const mayBeExact = exact || !(await disk.list(place));
    for (const origin of origins.filter((path) => path !== undefined)) {
      const from = await disk.realPath(origin);
      const contents = (await disk.list(from)) && { all: true, from };
      for (const path of [`${place}/${basename(origin)}`, ...(mayBeExact ? [place] : [])])
        needs.push({ ...(await fileNeed("write", path, disk)), contents });
    }
  }
  return needs;
}

async function gitNeeds({ words, folders }: Run, disk: Disk): Promise<FileNeed[]> {
  const printed = programOf(words) === "git" ? printedByGit(words.slice(1)) : undefined;
  if (!printed) return [];
  const { folder, scope, paths, objects } = printed;
  const needs: FileNeed[] = [];
  for (const { real } of known(await fileNeeds("read", [folder], folders, disk))) {
    const top = await repositoryOf(real, disk);
    if (top === undefined) continue;
    const trees = known(await fileNeeds("read", paths ?? [plainWord(top)], [real], disk));
    const named = known(await fileNeeds("read", objects, [top], disk));
    needs.push(
      ...named,
      ...trees.map((tree) => ({
        ...tree,
        contents: { all: false, ...(scope && { git: scope, from: top }) },
      })),
    );
  }
  return needs.map((need) => ({ ...need, implied: true }));
}

async function runNeeds(run: Run, disk: Disk): Promise<Need[]> {
  const { words, folders } = run;
  const reading = readingOf(words);
  const reach = reading?.deep ? "some" : undefined;
  const reads = await useNeeds(
    (reading?.paths ?? []).map((word) => ({ kind: "read", word, reach })),
    folders,
    disk,
  );
  for (const file of programOf(words) === "cd" ? known(reads) : []) file.revealsNothing = true;
  const inGit = await gitNeeds(run, disk);
  if (reading && !reads.includes(undefined) && (await isAsItSeems(run, reading, disk))) {
    return [commandNeed(run, true), ...known(reads), ...inGit];
  }

  const { files: uses, transfer } = filesOf(words);
  const named = reading ? reads : await useNeeds(uses, folders, disk);
  const files = [...known(named), ...(transfer ? await arrivals(transfer, folders, disk) : [])];
  const leading = words
    .slice(1)
    .map((word) => ({ ...word, value: word.value.replace(/^[\w-]+=/, "") }))
    .filter(({ value }) => /^(\/|[a-z]:|\.\.)|\/\.\./i.test(value));
  const realPaths = async (named: Word[]): Promise<string[]> =>
    known(await fileNeeds("read", named, folders, disk)).map(({ real }) => real);
  const read = reading
    ? reads
    : await useNeeds(
        uses.filter(({ kind }) => kind === "read"),
        folders,
        disk,
      );
  const command = {
    ...commandNeed(run, false),
    folders: await realPaths([plainWord(".")]),
    mentions: await realPaths(leading),
    removes: await realPaths(removalsOf(words)),
    files,
    readsUnknownFile: read.includes(undefined) && !SHOW_NO_CONTENT.includes(programOf(words)),
    onlyEdits:
      onlyEditsFiles(words) &&
      !named.includes(undefined) &&
      (await isAsItSeems(run, { paths: [] }, disk)) &&
      !(await Promise.all(files.map((file) => isLink(file, disk)))).includes(true),
  };
  return [command, ...files.map((file) => ({ ...file, implied: true })), ...inGit];
}

/** A command may work on a link itself, and not on the file that the gate has judged. */
async function isLink({ given, real }: FileNeed, disk: Disk): Promise<boolean> {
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
    return bare === "$PWD" ? [plainWord(".")] : [];
  });
}

/** Whether nothing around a command that only reads can make it do more. */
async function isAsItSeems(run: Run, { repository }: Reading, disk: Disk): Promise<boolean> {
  if (run.altered || (await mayExpandToOption(run, disk))) return false;
  for (const folder of await fileNeeds("read", repository ? [repository] : [], run.folders, disk)) {
    if (!folder || (await isInBareRepository(folder.real, disk))) return false;
  }
  return true;
}

/** `sort *` writes a file if the folder holds one named `-oout`. */
async function mayExpandToOption({ words, folders }: Run, disk: Disk): Promise<boolean> {
  const globs = words.filter(({ kind, value }) => kind === "glob" && /^-*[^/=]*[*?[]/.test(value));
  const paths = (await Promise.all(globs.map((word) => pathsOf(word, folders, disk)))).flat();
  return paths.some((path) => path === undefined || /^-[^*?[]*$/.test(basename(path)));
}

const asWritten = (words: Word[]): string => words.map(({ raw }) => raw).join(" ");

/** Without the quotes that make no difference. */
const tidied = (words: Word[]): string =>
  words
    .map(({ kind, raw, value }) => (kind === "plain" && /^[\w@%+=:,./-]+$/.test(value) ? value : raw))
    .join(" ");

const unquoted = (words: Word[]): string =>
  words.map(({ kind, raw, value }) => (kind === "unknown" ? raw : value)).join(" ");

function commandNeed({ words, spellings, altered }: Run, readOnly: boolean): CommandNeed {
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
