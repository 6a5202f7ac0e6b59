import { subcommandOf } from "./git.js";
import { isHarmlessSed, isReader } from "./read-only.js";
import { among, has, HERE, names, orHere, programOf, readArguments, valuesOf, type Word } from "./words.js";

export interface FileUse {
  kind: "read" | "write";
  word: Word;
  /** If the word names a folder: whether the command works on all of its files or only on some. */
  reach?: "all" | "some";
}

/** A copy or move. With `exact`, the target is the destination itself, never a folder to put the sources in. */
export interface Transfer {
  sources: Word[];
  target: Word;
  exact: boolean;
}

const OTHER_READERS = names("source . less more bat");

const uses = (kind: FileUse["kind"], words: Word[], reach?: FileUse["reach"]): FileUse[] =>
  words.map((word) => ({ kind, word, reach }));

/** The files that a well-known command uses, so that path rules apply even if a rule allows the command. */
export function filesOf(words: Word[]): { files: FileUse[]; transfer?: Transfer } {
  const program = programOf(words);
  const rest = words.slice(1);
  const { options, operands } = readArguments(rest);
  const recursive = has(options, "-r -R --recursive");
  const picks = has(options, "--exclude --exclude-from --include --filter");
  switch (program) {
    case "rmdir":
    case "unlink":
    case "mkdir":
    case "touch":
    case "tee":
    case "truncate":
    case "shred":
      return { files: uses("write", operands) };
    case "rm":
    case "chmod":
    case "chown":
    case "chgrp":
      return { files: uses("write", operands, recursive ? "all" : undefined) };
    case "gzip":
    case "bzip2":
    case "xz":
    case "zstd": {
      const reach = recursive ? "all" : undefined;
      const replaced = has(options, "-c -k --stdout --keep") ? [] : operands;
      return { files: [...uses("read", operands, reach), ...uses("write", replaced, reach)] };
    }
    case "cp":
    case "mv":
    case "ln":
    case "install":
    case "rsync":
    case "scp":
      return transferOf(program, rest, picks ? "some" : "all");
    case "tar":
      return { files: filesOfTar(rest, picks ? "some" : "all") };
    case "zip": {
      const reach = has(options, "-x -i") || picks ? "some" : "all";
      return { files: [...uses("write", operands.slice(0, 1)), ...uses("read", operands.slice(1), reach)] };
    }
    case "find": {
      const end = rest.findIndex(({ value }) => /^(-[a-z]|[(!]$)/.test(value));
      const searched = orHere(readArguments(rest.slice(0, Math.max(end, 0))).operands);
      const values = rest.map(({ value }) => value);
      const runs = values.some((value) => /^-(exec|ok)/.test(value));
      const deletes = values.includes("-delete") || (runs && values.includes("rm"));
      return { files: deletes || runs ? uses(deletes ? "write" : "read", searched, "some") : [] };
    }
    case "git": {
      const command = subcommandOf(rest);
      const isOnFiles = ["rm", "mv"].includes(programOf(command)) && command.length === rest.length;
      return isOnFiles && !has(options, "--cached") ? filesOf(command) : { files: [] };
    }
    case "sed":
    case "perl": {
      const given = readArguments(rest, "-e -f --expression --file");
      const files = given.operands.slice(has(given.options, "-e -f --expression --file") ? 0 : 1);
      return {
        files: [...uses("read", files), ...uses("write", has(given.options, "-i --in-place") ? files : [])],
      };
    }
    case "sort": {
      const given = readArguments(rest, "-o -k -t --output");
      const written = valuesOf(among(given.options, "-o --output"));
      return { files: [...uses("read", given.operands), ...uses("write", written)] };
    }
    case "dd": {
      const operand = (key: string): Word[] =>
        rest
          .filter(({ value }) => value.startsWith(key))
          .map((word) => ({ ...word, value: word.value.slice(3) }));
      return { files: [...uses("read", operand("if=")), ...uses("write", operand("of="))] };
    }
    case "grep":
    case "egrep":
    case "fgrep":
    case "rg":
    case "diff": {
      const descends = recursive || program === "rg" || program === "diff";
      const here = descends && operands.length < 2 ? [HERE] : [];
      return { files: uses("read", [...here, ...operands], descends ? "some" : undefined) };
    }
    default:
      return { files: isReader(program) || OTHER_READERS.includes(program) ? uses("read", operands) : [] };
  }
}

function transferOf(program: string, rest: Word[], reach: FileUse["reach"]): ReturnType<typeof filesOf> {
  const into = ["rsync", "scp"].includes(program) ? "" : "-t --target-directory";
  const { options, operands } = readArguments(rest, into);
  const target = valuesOf(among(options, into))[0] ?? operands.at(-1);
  if (!target) return { files: [] };
  const sources = operands.filter((word) => word !== target);
  const removed = program === "mv" ? uses("write", sources, reach) : [];
  // Rsync treats `folder/` as the folder's contents.
  const exact =
    has(options, "-T --no-target-directory") ||
    (program === "rsync" && sources.some(({ value }) => value.endsWith("/")));
  const emptied = has(options, "--delete") ? "some" : undefined;
  return {
    files: [...uses("read", sources, reach), ...removed, ...uses("write", [target], emptied)],
    transfer: { sources, target, exact },
  };
}

function filesOfTar([first, ...others]: Word[], reach: FileUse["reach"]): FileUse[] {
  if (!first) return [];
  // In `tar czf out.tgz src` the first word is options, though it has no dash.
  const dashed = { ...first, value: first.value.replace(/^(?!-)/, "-") };
  const { options, operands } = readArguments([dashed, ...others], "-f -C --file --directory --exclude");
  const archive = valuesOf(among(options, "-f --file"));
  if (!has(options, "-c -r -u --create --append --update")) return uses("read", archive);
  const inFolders = valuesOf(among(options, "-C --directory")).flatMap((folder) =>
    operands.map((word) => ({ ...word, value: `${folder.value}/${word.value}` })),
  );
  // A `-C` applies only to the operands after it.
  const moveAt = others.findIndex(({ value }) => /^(-C|--dir)/.test(value));
  const unmoved = /^(-C|--dir)/.test(first.value)
    ? []
    : operands.filter((word) => moveAt < 0 || others.indexOf(word) < moveAt);
  return [...uses("write", archive), ...uses("read", [...unmoved, ...inFolders], reach)];
}

/** The commands that `acceptEdits` covers, with the options that make them touch nothing but what they name. */
const EDITING_OPTIONS = new Map(
  Object.entries({
    mkdir: "-p -v --parents --verbose",
    touch: "-a -c -m",
    rm: "-r -R -f -d -v --recursive --force --verbose",
    rmdir: "-v --verbose",
    mv: "-f -n -v --force --no-clobber --verbose",
    cp: "-r -R -a -p -f -n -v --recursive --archive --force --no-clobber --verbose",
    sed: "-i -e -n -E -r --in-place",
  }),
);

/** Whether all that a command does is to change the files that `filesOf` finds in it. */
export function onlyEditsFiles([program, ...rest]: Word[]): boolean {
  const harmless = EDITING_OPTIONS.get(program?.value ?? "");
  if (harmless === undefined || rest.some(({ kind }) => kind === "unknown")) return false;
  const { options, operands } = readArguments(rest, "-e");
  if (!options.every(({ name, value }) => names(harmless).includes(name) && (!value || name === "-e")))
    return false;
  if (program?.value !== "sed") return true;
  // Sed reads the letters after `-i` as a backup suffix, so the `e` in `-ie` does not introduce a script.
  if (rest.some(({ value }) => /^-[a-zA-Z]*i./.test(value))) return false;
  const scripts = has(options, "-e") ? valuesOf(options) : operands.slice(0, 1);
  return scripts.every(({ kind, value }) => kind === "plain" && isHarmlessSed(value));
}
