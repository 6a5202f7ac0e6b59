import { readOnlyUseOfGit } from "./git.js";
import {
  among,
  has,
  HERE,
  names,
  orHere,
  readArguments,
  valuesOf,
  type Arguments,
  type ReadOnlyUse,
  type Word,
} from "./words.js";

interface Reader {
  /** The options that take a value. */
  valued?: string;
  /** Options whose value is a file. They take a value too. */
  files?: string;
  /** Options that write, run something, follow links or read files that the command does not name. */
  refused?: string;
  /** Picks the paths that are read; by default, all operands. Returns undefined if the command is not read-only. */
  read?(given: Arguments): ReadOnlyUse | undefined;
}

const listing = ({ operands }: Arguments): ReadOnlyUse => ({ paths: orHere(operands) });
/** A second operand is a file to write, and a glob may become two. */
const oneInput = ({ operands }: Arguments): ReadOnlyUse | undefined =>
  operands.length <= 1 && operands[0]?.kind !== "glob" ? { paths: operands } : undefined;

const SEARCH_SWITCHES = names(`--recursive --hidden --line-number --ignore-case --smart-case --fixed-strings
  --word-regexp --count --files-with-matches --no-heading --no-ignore`);

function search({ options, operands }: Arguments, deep: boolean): ReadOnlyUse {
  const hasPattern = has(options, "-e -f --regexp --file") || operands[0]?.kind === "glob";
  const paths = operands.slice(hasPattern ? 0 : 1);
  // In `rg --context 2 KEY`, what looks like a path is the pattern, and the whole folder is searched.
  const mayTakeValue = options.filter(
    ({ name, value }) => name.startsWith("--") && !value && !SEARCH_SWITCHES.includes(name),
  );
  return { paths: deep && paths.length <= mayTakeValue.length ? [HERE, ...paths] : paths, deep };
}

/** For a program whose first operand is a script, unless `-e` gives it. */
function scripted(isHarmless: (script: string) => boolean): Reader["read"] {
  return ({ options, operands }) => {
    const given = valuesOf(among(options, "-e --expression"));
    const scripts = given.length > 0 ? given : operands.slice(0, 1);
    if (!scripts.every(({ kind, value }) => kind === "plain" && isHarmless(value))) return undefined;
    return { paths: operands.slice(given.length > 0 ? 0 : 1) };
  };
}

// A bracket that holds a slash ends the expression for some versions of sed and not for others.
const SED_REGEX = String.raw`(?:[^/\\[\n]|\\.|\[\^?[^\]/[\n^][^\]/[\n]*\])*`;
const SED_ADDRESS = String.raw`(?:\+?\d+|\$|/${SED_REGEX}/)`;
const SED_ACTION = String.raw`(?:[pdq=]|s/${SED_REGEX}/(?:[^/\\\n]|\\.)*/[gpiI\d]*)`;
const SED_SCRIPT = new RegExp(`^ *(?:(?:${SED_ADDRESS}(?:,${SED_ADDRESS})? *)?!?${SED_ACTION} *(?:; *|$))+$`);

/** Whether a sed script only picks and rewrites lines, and opens no file of its own. */
export const isHarmlessSed = (script: string): boolean => SED_SCRIPT.test(script);

const grep: Reader = {
  valued: "-e -A -B -C -m -d -D --regexp --include --exclude --exclude-dir --max-count",
  files: "-f --file --exclude-from",
  refused: "-R --dereference-recursive",
  read: (given) => search(given, has(given.options, "-r -d --recursive --directories")),
};
const each = (programs: string, reader: Reader): [string, Reader][] =>
  names(programs).map((name) => [name, reader]);

const READERS = new Map<string, Reader>([
  ...each("cat head tail nl tac rev comm cmp od hexdump strings stat realpath readlink fold df", {}),
  ...each("md5sum sha1sum sha256sum sha512sum shasum cksum", { refused: "-c --check" }),
  ...each("grep egrep fgrep", grep),
  ...Object.entries<Reader>({
    rg: {
      valued: "-e -g -t -T -A -B -C -m -M -r -j -d -E --regexp --glob --iglob --type --type-not --max-count",
      files: "-f --file --ignore-file",
      refused: "--pre --hostname-bin -z --search-zip -L --follow",
      read: (given) =>
        given.options.some(({ name }) => name === "--files") ? listing(given) : search(given, true),
    },
    ls: { refused: "-L --dereference", read: listing },
    cd: {
      read: ({ operands }) => (operands[0] && operands[0].value !== "-" ? { paths: operands } : undefined),
    },
    du: { files: "-X", refused: "-L --dereference --files0-from", read: listing },
    tree: { valued: "-L -I -P", refused: "-o -R -l --fromfile", read: listing },
    wc: { refused: "--files0-from" },
    file: { refused: "-C --compile -f --files-from -m --magic-file -z -Z" },
    cut: { valued: "-d -f -b -c --delimiter" },
    paste: { valued: "-d" },
    column: { valued: "-s" },
    base64: { files: "-i", refused: "-o --output" },
    sort: {
      valued: "-k -t -S",
      refused: "-o --output -T --temporary-directory --compress-program --files0-from",
    },
    uniq: { valued: "-f -s -w", read: oneInput },
    xxd: { valued: "-l -s -c -g", read: oneInput },
    diff: {
      files: "-X --from-file --to-file",
      refused: "-l --paginate",
      read: ({ operands }) => ({ paths: operands, deep: true }),
    },
    date: {
      valued: "-d --date",
      files: "-r -f --file --reference",
      refused: "-s --set",
      read: ({ operands }) =>
        operands.every(({ value }) => value.startsWith("+")) ? { paths: [] } : undefined,
    },
    sed: {
      valued: "-e --expression",
      refused: "-i -I --in-place -f --file -l --line-length",
      read: scripted(isHarmlessSed),
    },
    awk: {
      valued: "-F -v",
      read: (given) =>
        given.options.every(({ name }) => name === "-F" || name === "-v")
          ? scripted(
              (script) => !/system|getline|ARGV|SYMTAB|[|>@\\]/.test(script.replace(/\\[nt]|>=|\|\|/g, " ")),
            )?.(given)
          : undefined,
    },
    jq: {
      refused: "-f --from-file -L --library-path --rawfile --slurpfile --run-tests",
      read: (given) =>
        given.operands.some(({ value }) => /\b(import|include)\b/.test(value))
          ? undefined
          : { paths: given.operands.slice(given.operands[0]?.kind === "glob" ? 0 : 1) },
    },
  }),
]);

/** Whether the program's operands are, as a rule, files that it reads. */
export const isReader = (program: string): boolean => READERS.has(program) && program !== "cd";

/** No argument makes these open or change a file. */
const INERT = names(
  "echo true false : pwd whoami id uname basename dirname seq sleep which type tr nproc exit",
);
const TELL_VERSION = names("node npm git python python3 ruby java rustc gcc make bash");
const FIND_REFUSED = /^-(exec|ok|delete|fprint|fls|files0-from|follow|[A-Z]*L|f$)/;

/** Undefined unless the command is known to change nothing, with these arguments. */
export function readOnlyUseOf([first, ...rest]: Word[]): ReadOnlyUse | undefined {
  if (first?.kind !== "plain") return undefined;
  const program = first.value;
  const nothing = { paths: [] };
  if (INERT.includes(program)) return nothing;
  if (program === "printf")
    return rest[0]?.kind === "plain" && !rest[0].value.startsWith("-v") ? nothing : undefined;
  // A word that the shell expands could turn out to be any option.
  if (rest.some(({ kind }) => kind === "unknown")) return undefined;

  const line = rest.map(({ value }) => value).join(" ");
  if (TELL_VERSION.includes(program) && line === "--version") return nothing;
  switch (program) {
    case "node":
    case "npm":
      return line === "-v" ? nothing : undefined;
    case "hostname":
      return line === "" ? nothing : undefined;
    case "command":
      return /^-v /i.test(line) ? nothing : undefined;
    case "set":
      return /^([-+][eux]*(o pipefail)?( |$))+$/.test(line) ? nothing : undefined;
    case "test":
      return /(^| )-[vR] /.test(line) ? undefined : nothing;
    case "git":
      return readOnlyUseOfGit(rest);
    case "xxd":
      // xxd has multi-letter options. Parsed letter by letter, `-ps` would take the input file as the value of `-s`.
      if (rest.some(({ value }) => /^-[a-z]{2}/i.test(value))) return undefined;
      break;
    case "find": {
      if (rest.some(({ value }) => FIND_REFUSED.test(value))) return undefined;
      const given = rest.filter(({ value }) => !/^(-[HPEXdsx]+|-O\d|--)$/.test(value));
      if (given[0]?.value === "-D") return undefined;
      const end = given.findIndex(({ value }) => /^(-|[(!]$)/.test(value));
      return { paths: orHere(end < 0 ? given : given.slice(0, end)) };
    }
  }

  const reader = READERS.get(program);
  if (!reader) return undefined;
  const given = readArguments(rest, `${reader.valued ?? ""} ${reader.files ?? ""}`);
  if (has(given.options, reader.refused)) return undefined;
  // A glob in an option's value may become several words, and all but the first are operands.
  const spilled = valuesOf(given.options).filter(({ kind, raw }) => kind === "glob" && !raw.startsWith("-"));
  const reading = reader.read ? reader.read(given) : { paths: given.operands };
  const files = valuesOf(among(given.options, reader.files));
  return reading && { ...reading, paths: [...reading.paths, ...files, ...spilled] };
}
