import { names, programOf, readArguments, unknownWord, type Word } from "./words.js";

/** What a wrapper such as `timeout` or `bash -c` runs. */
export interface Wrapped {
  commands: Word[][];
  /** Environment variables that the wrapper sets for the commands. */
  assignments?: Word[];
  /** Shell source that the wrapper runs. */
  script?: Word;
  /** The wrapper has no effect of its own, so only the wrapped command needs permission. */
  transparent: boolean;
}

interface Wrapper {
  valued?: string;
  /** The options with which the wrapper is still transparent. Without this field it is never transparent. */
  harmless?: string;
  /** How many of the wrapper's own operands come before the command. */
  skip?: number;
}

const XARGS_VALUED = "-I -n -L -P -d -E -s --max-args --max-procs --delimiter";
const WRAPPERS = new Map<string, Wrapper>(
  Object.entries({
    timeout: {
      valued: "-s -k --signal --kill-after",
      harmless: "-s -k -v --signal --kill-after --foreground --preserve-status",
      skip: 1,
    },
    nice: { valued: "-n --adjustment", harmless: "-n --adjustment -0 -1 -2 -3 -4 -5 -6 -7 -8 -9" },
    ionice: { valued: "-c -n" },
    stdbuf: { valued: "-i -o -e", harmless: "-i -o -e" },
    time: { valued: "-f -o --format --output", harmless: "-p -v -f" },
    nohup: { harmless: "" },
    command: { harmless: "-p" },
    builtin: { harmless: "" },
    exec: { valued: "-a", harmless: "" },
    "!": { harmless: "" },
    env: { valued: "-u -C --unset --chdir", harmless: "-i -u --unset --ignore-environment" },
    xargs: {
      valued: `${XARGS_VALUED} -a --arg-file`,
      harmless: `${XARGS_VALUED} -0 -r -t --null --no-run-if-empty`,
    },
    sudo: { valued: "-u -g -h -p -C -D -R -T -U --user --group" },
    doas: { valued: "-u -C" },
    setsid: {},
    noglob: {},
    coproc: {},
    busybox: {},
    flock: { valued: "-w -E", skip: 1 },
    npx: { valued: "-p --package" },
  }),
);

const SHELLS = names("sh bash dash zsh ksh");

/** Whether a rule must give the exact command, because a wildcard rule for this program would allow any other. */
export function needsExactRule(words: Word[]): boolean {
  const program = programOf(words);
  if (program === "find") return words.some(({ value }) => /^-(exec|ok|delete)/.test(value));
  return names("watch setsid ionice flock").includes(program);
}

export function unwrap(words: Word[]): Wrapped | undefined {
  const program = programOf(words);
  const rest = words.slice(1);
  // `./timeout` could be any program, so only the system's wrappers count as transparent.
  const isSystems = /^(\/usr)?(\/bin\/)?[^/]+$/.test(words[0]?.value ?? "");
  if (SHELLS.includes(program)) return shell(rest, isSystems && program !== "zsh");
  if (program === "find") return find(rest);
  if (program === "eval") return { commands: [], script: joined(rest), transparent: false };
  if (program === "trap")
    return { commands: [], script: readArguments(rest).operands[0], transparent: false };
  if (program === "watch") {
    const script = joined(readArguments(rest, "-n --interval", true).operands);
    return { commands: [], script, transparent: false };
  }

  const wrapper = WRAPPERS.get(program);
  if (!wrapper) return undefined;
  const { options, operands } = readArguments(rest, wrapper.valued, true);
  if (program === "command" && options.some(({ name }) => /^-v$/i.test(name))) return undefined;
  if (program === "env" && options.some(({ name }) => /^(-S|--s)/.test(name))) {
    return { commands: [[unknownWord(joined(rest).raw)]], transparent: false };
  }
  const start = operands.findIndex((word, at) => at >= (wrapper.skip ?? 0) && !/^\w+=/.test(word.raw));
  if (start < 0) return undefined;
  const command = operands.slice(start);
  const own = rest.slice(0, -command.length);
  const harmless = wrapper.harmless === undefined ? undefined : names(wrapper.harmless);
  return {
    commands: [
      program === "xargs" ? withInput(command, options.find(({ name }) => name === "-I")?.value) : command,
    ],
    assignments: operands.slice(wrapper.skip ?? 0, start),
    transparent:
      isSystems &&
      harmless !== undefined &&
      options.every(({ name }) => harmless.includes(name)) &&
      own.every(({ kind }) => kind === "plain"),
  };
}

function joined(words: Word[]): Word {
  const raw = words.map((word) => word.raw).join(" ");
  if (words.some(({ kind }) => kind !== "plain")) return unknownWord(raw);
  return { raw, value: words.map(({ value }) => value).join(" "), kind: "plain" };
}

function shell(rest: Word[], known: boolean): Wrapped | undefined {
  const { options, operands } = readArguments(rest, "-o -O --rcfile --init-file", true);
  if (options.some(({ name }) => name === "-c")) {
    const transparent = known && options.every(({ name }) => "ceux".includes(name.slice(1)));
    return operands[0] && { commands: [], script: operands[0], transparent };
  }
  const readsInput = options.some(({ name }) => name === "-s") || operands.length === 0;
  if (!readsInput || rest[0]?.value === "--version") return undefined;
  return { commands: [], script: unknownWord("(its input)"), transparent: false };
}

function find(rest: Word[]): Wrapped | undefined {
  const commands: Word[][] = [];
  let open: Word[] | undefined;
  for (const word of rest) {
    if (!open) {
      if (/^-(exec|ok)(dir)?$/.test(word.value)) commands.push((open = []));
    } else if (word.value === ";" || word.value === "+") open = undefined;
    else open.push(word.value.includes("{}") ? unknownWord(word.raw) : word);
  }
  return commands.length > 0 ? { commands, transparent: false } : undefined;
}

/** The command with an unknown word wherever xargs inserts its input. */
function withInput(command: Word[], mark: Word | undefined): Word[] {
  if (!mark) return [...command, unknownWord("…")];
  return command.map((word) => (word.value.includes(mark.value) ? unknownWord(word.raw) : word));
}
