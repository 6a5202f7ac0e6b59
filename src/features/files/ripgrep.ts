import { stat } from "node:fs/promises";
import { dirname } from "node:path";
import { PassThrough } from "node:stream";
import type { Environment } from "../../platform/environment.js";
import type { Found, Search, TextQuery } from "./search.js";
import { afterAwake } from "../../platform/async.js";
import { unlessMissing } from "../../platform/errors.js";
import { startGroup } from "../../platform/process/process-group.js";
import { Tail } from "../../platform/text.js";

const TIMEOUT_MS = 60_000;
const BATCH = 1000;
const BUFFER_BYTES = 16 * 1024 * 1024;
/** Few enough for Windows' command line. */
const PATHS_A_CALL = 100;

export function ripgrepSearch(env: Environment): Search {
  /** Its output, in batches of whole records. The process ends when the caller stops reading. */
  async function* ripgrep(
    args: string[],
    cwd: string,
    record: RegExp,
    signal: AbortSignal,
  ): AsyncIterable<string[][]> {
    const { rgPath } = await import("@vscode/ripgrep");
    const group = await startGroup({
      file: rgPath,
      args: ["--no-config", "--no-messages", ...args],
      cwd,
      env,
    });
    const errors = new Tail(2000);
    group.stderr.setEncoding("utf8").on("data", (text: string) => errors.add(text));
    group.stdin.end();
    const stop = (): void => void group.end();
    const cancel = afterAwake(TIMEOUT_MS, stop);
    signal.addEventListener("abort", stop);
    try {
      signal.throwIfAborted();
      let rest = "";
      // Through a stream of its own, since the pipe is closed soon after ripgrep exits, read or not.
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
      if (exitCode > 2)
        throw new Error("The search did not finish within a minute. Give it a narrower path.");
      if (exitCode === 2 && errors.text) throw new Error(errors.text.trim());
    } finally {
      cancel();
      signal.removeEventListener("abort", stop);
      await group.end();
    }
  }

  return {
    async *find(root, text, signal): AsyncIterable<Found[]> {
      const stats = await unlessMissing(stat(root));
      if (!stats) throw new Error(`${root} does not exist.`);
      if (!stats.isDirectory() && !stats.isFile()) throw new Error(`${root} is neither a file nor a folder.`);
      const mode = text ? ["--count", "--with-filename", ...flagsOf(text)] : ["--files"];
      const args = [...mode, "--null", "--hidden", "--glob=!.git", "--", root];
      const record = text ? /([^\0]*)\0(\d+)\r?\n/gy : /([^\0]*)\0/gy;
      for await (const records of ripgrep(args, dirname(root), record, signal))
        yield records.map(([, path = "", count = "0"]) => ({ path, count: Number(count) }));
    },

    async *lines(paths, query, signal) {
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
        for await (const records of ripgrep(args, query.cwd, /([^\n]*?)\r?\n/gy, signal))
          yield records.map(([, line = ""]) => line);
      }
    },

    async newestFirst(paths) {
      const dated = await Promise.all(
        paths
          .toSorted()
          .map(async (path) => ({ path, at: (await stat(path).catch(() => undefined))?.mtimeMs ?? 0 })),
      );
      return dated.sort((a, b) => b.at - a.at).map(({ path }) => path);
    },
  };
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
