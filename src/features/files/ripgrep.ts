import { stat } from "node:fs/promises";
import { dirname } from "node:path";
import { PassThrough } from "node:stream";
import type { Environment } from "../../platform/environment.js";
import { afterAwake } from "../../platform/async.js";
import { unlessMissing } from "../../platform/errors.js";
import { startGroup } from "../../platform/process/process-group.js";
import { Tail } from "../../platform/text.js";

const TIMEOUT_MS = 60_000;
const BATCH = 1000;
const BUFFER_BYTES = 16 * 1024 * 1024;
/** This many paths fit in a Windows command line. */
const PATHS_A_CALL = 100;

export interface TextQuery {
  pattern: string;
  ignoreCase?: boolean;
  multiline?: boolean;
  /** A file type that ripgrep knows, such as `py`. */
  type?: string;
}

export interface Found {
  path: string;
  /** Matching lines, if text was searched for. */
  count: number;
}

/** Runs ripgrep and yields its output in batches of whole records. The process ends when the caller stops reading. */
async function* ripgrep(
  env: Environment,
  args: string[],
  cwd: string,
  record: RegExp,
  signal: AbortSignal,
): AsyncIterable<string[][]> {
  const { rgPath } = await import("@vscode/ripgrep");
  const group = await startGroup({ file: rgPath, args: ["--no-config", "--no-messages", ...args], cwd, env });
  const errors = new Tail(2000);
  group.stderr.setEncoding("utf8").on("data", (text: string) => errors.add(text));
  group.stdin.end();
  const stop = (): void => void group.end();
  const cancel = afterAwake(TIMEOUT_MS, stop);
  signal.addEventListener("abort", stop);
  try {
    signal.throwIfAborted();
    let rest = "";
    // The output is buffered in another stream, because the pipe closes soon after ripgrep exits, even if unread.
    const output = group.stdout
      .setEncoding("utf8")
      .pipe(new PassThrough({ encoding: "utf8", highWaterMark: BUFFER_BYTES }));
    group.stdout.on("close", () => output.end());
    for await (const text of output as AsyncIterable<string>) {
      const records = [...(rest += text).matchAll(record)];
      rest = rest.slice(records.reduce((length, [whole]) => length + whole.length, 0));
      for (let start = 0; start < records.length; start += BATCH) yield records.slice(start, start + BATCH);
    }
    const exitCode = await group.exited;
    signal.throwIfAborted();
    if (exitCode > 2) throw new Error("The search did not finish within a minute. Give it a narrower path.");
    if (exitCode === 2 && errors.text) throw new Error(errors.text.trim());
  } finally {
    cancel();
    signal.removeEventListener("abort", stop);
    await group.end();
  }
}

/**
 * The files under `root`, or those that match `text`, in batches and in no order. Hidden files are included, but
 * not `.git` or what git ignores.
 */
export async function* findFiles(
  env: Environment,
  root: string,
  text: TextQuery | undefined,
  signal: AbortSignal,
): AsyncIterable<Found[]> {
  const stats = await unlessMissing(stat(root));
  if (!stats) throw new Error(`${root} does not exist.`);
  if (!stats.isDirectory() && !stats.isFile()) throw new Error(`${root} is neither a file nor a folder.`);
  const mode = text ? ["--count", "--with-filename", ...flagsOf(text)] : ["--files"];
  const args = [...mode, "--null", "--hidden", "--glob=!.git", "--", root];
  const record = text ? /([^\0]*)\0(\d+)\r?\n/gy : /([^\0]*)\0/gy;
  for await (const records of ripgrep(env, args, dirname(root), record, signal))
    yield records.map(([, path = "", count = "0"]) => ({ path, count: Number(count) }));
}

/** The matching lines of these files, in order and in batches. Each line starts with its path as given. */
export async function* matchingLines(
  env: Environment,
  paths: string[],
  query: TextQuery & { cwd: string; before: number; after: number; numbered: boolean },
  signal: AbortSignal,
): AsyncIterable<string[]> {
  const layout = [
    "--with-filename",
    "--no-heading",
    "--max-columns=500",
    "--max-columns-preview",
    "--threads=1",
  ];
  const context = [`--before-context=${query.before}`, `--after-context=${query.after}`];
  const flags = [...layout, ...context, query.numbered ? "-n" : "-N", ...flagsOf(query)];
  for (let start = 0; start < paths.length; start += PATHS_A_CALL) {
    const args = [...flags, "--", ...paths.slice(start, start + PATHS_A_CALL)];
    for await (const records of ripgrep(env, args, query.cwd, /([^\n]*?)\r?\n/gy, signal))
      yield records.map(([, line = ""]) => line);
  }
}

function flagsOf({ pattern, ignoreCase, multiline, type }: TextQuery): string[] {
  return [
    "--crlf",
    "--engine=auto",
    `--regexp=${pattern}`,
    ...(ignoreCase ? ["--ignore-case"] : []),
    ...(multiline ? ["--multiline", "--multiline-dotall"] : []),
    ...(type ? [`--type=${type}`] : []),
  ];
}
