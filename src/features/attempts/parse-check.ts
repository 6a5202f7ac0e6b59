/** Reads a check's command line, to find the tools that it uses and the files that it runs. */
import { posix } from "node:path";
import * as z from "zod";

export interface CheckCommands {
  /** Every word of the check, and of the scripts that it may come to run. */
  words: Set<string>;
  /** The files that it runs as programs, from the top of the repository. Some may not exist. */
  executed: Set<string>;
}

const WRAPPER =
  /^(\w+=.*|-.*|[\d.]+[smh]?|npx|bunx|env|cross-env|time|timeout|nice|exec|run|c8|nyc|uv|poetry|pipenv|bundle|pnpm|yarn)$/;
const INTERPRETER = /^(node|tsx|ts-node|bun|deno|bash|sh|zsh|source|pwsh|python[\d.]*|ruby|perl|php)$/;
const TEST_RUNNER = /^(mocha|jest|vitest|ava|tap|tape|pytest|unittest|rspec|phpunit|bats)$/;
const PACKAGE_MANAGER = /^(npm|pnpm|yarn|bun)$/;
const FOLDER_FLAG = /^(--prefix|--dir|--cwd|-C)$/;
const PRELOAD_FLAG = /^(-r|--require|--import|--loader|--experimental-loader)$/;

const manifest = z.looseObject({ scripts: z.record(z.string(), z.string()).catch({}) });

export function parseManifest(text: string): z.infer<typeof manifest> {
  try {
    return manifest.parse(JSON.parse(text.trim()));
  } catch {
    return { scripts: {} };
  }
}

/** `read` gives a file's text in the base, or nothing if it is not there. */
export async function readCheck(
  check: string,
  folder: string,
  read: (path: string) => Promise<string>,
): Promise<CheckCommands> {
  const found: CheckCommands = { words: new Set(["test"]), executed: new Set() };
  const seen = new Set<string>();
  const isNew = (key: string): boolean => !seen.has(key) && Boolean(seen.add(key));

  async function follow(line: string, start: string, isShellScript = false): Promise<void> {
    if (!isNew(JSON.stringify([line, start]))) return;
    // A `cd` may have been in a subshell, so the earlier folders still count.
    let folders = [start];
    const within = (path: string): string[] =>
      folders.map((one) => posix.join(one, path)).filter((one) => !/^(\/|\.\.(\/|$))/.test(one));
    for (const words of line.split(/[;&|\n]+/).map(wordsOf)) {
      for (const word of words) found.words.add(word);
      const entered = words.find(
        (_word, at) => FOLDER_FLAG.test(words[at - 1] ?? "") || (at === 1 && words[0] === "cd"),
      );
      if (entered) folders = [...new Set([...folders, ...within(entered)])].slice(0, 16);
      // A shell script often runs the very program that the task is to change, so only its package scripts count.
      if (isShellScript && !words.some((word) => PACKAGE_MANAGER.test(word))) continue;
      for (const path of within("package.json"))
        for (const [name, script] of Object.entries(await scriptsOf(path)))
          if (namesScript(words, name)) {
            found.words.add(name);
            await follow(script, posix.dirname(path));
          }
      for (const path of programsOf(words).flatMap(within)) {
        found.executed.add(path);
        if (/\.(ba|z)?sh$/.test(path))
          await follow((await read(path)).replace(/^\s*#.*/gm, ""), folders.at(-1) ?? start, true);
      }
    }
  }

  const manifests = new Map<string, Record<string, string>>();
  async function scriptsOf(path: string): Promise<Record<string, string>> {
    const scripts = manifests.get(path) ?? parseManifest(await read(path)).scripts;
    manifests.set(path, scripts);
    return scripts;
  }

  await follow(check, folder || ".");
  return found;
}

/** The names of the scripts that these words may come to run, directly or through one another. */
export function scriptsUsed(words: Iterable<string>, scripts: Record<string, string>): string[] {
  const all = [...words];
  const used: string[] = [];
  for (;;) {
    const next = Object.keys(scripts).find((name) => !used.includes(name) && namesScript(all, name));
    if (next === undefined) return used;
    used.push(next);
    all.push(...wordsOf(scripts[next] ?? ""));
  }
}

function namesScript(words: string[], script: string): boolean {
  const names = [script, script.replace(/^(pre|post)/, "")];
  return words.some((word) =>
    /:\*+$/.test(word)
      ? script.startsWith(word.replace(/\*+$/, ""))
      : names.includes(word === "t" ? "test" : word),
  );
}

function wordsOf(command: string): string[] {
  return command.split(/[\s;&|()'"]+/).filter(Boolean);
}

/** The files that one command runs as programs. A file that it only reads may be what the task is to change. */
function programsOf(words: string[]): string[] {
  const start = words.findIndex((word) => !WRAPPER.test(word));
  const [program = "", ...rest] = start < 0 ? [] : words.slice(start);
  const name = posix.basename(program);
  const args = rest.flatMap((word) => word.split(/(?<=^--[\w-]+)=/));
  if (TEST_RUNNER.test(name) || (name === "node" && args.includes("--test"))) return args;
  if (!INTERPRETER.test(name)) return program.includes("/") ? [program] : [];
  if (name === "node" && /^(-c|--check)$/.test(args[0] ?? "")) return [];

  const isPreloaded = (at: number): boolean => PRELOAD_FLAG.test(args[at - 1] ?? "");
  const at = args.findIndex((word, index) => !word.startsWith("-") && word !== "run" && !isPreloaded(index));
  const script = args[at] ?? "";
  if (INTERPRETER.test(script) || TEST_RUNNER.test(script)) return programsOf(args.slice(at));
  const file = args[at - 1] === "-m" ? `${script.replaceAll(".", "/")}.py` : script;
  const preloaded = args.filter((_word, index) => isPreloaded(index));
  return [file, ...preloaded].flatMap((path) => (name === "node" ? [path, `${path}.js`] : path));
}
