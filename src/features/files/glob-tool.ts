import { stat } from "node:fs/promises";
import { isAbsolute, join } from "node:path";
import * as z from "zod";
import { Gate } from "../../kernel/permissions/gate.js";
import { locate } from "../../kernel/tools/working-folder.js";
import { defineHostTool, type HostTool } from "../../kernel/tools/tool.js";
import type { Environment } from "../../platform/environment.js";
import { findReadable, shownPath } from "./find-readable.js";

const SHOWN = 500;

const input = z.object({
  pattern: z
    .string()
    .min(1)
    .describe("Such as src/**/*.{ts,tsx}. One with no slash matches names at any depth."),
  path: z.string().optional().describe("The folder to search. Default: your directory."),
});
type Input = z.infer<typeof input>;

export function globTool(env: Environment, gate: Gate): HostTool<Input> {
  return defineHostTool({
    name: "Glob",
    description:
      "List the files whose paths match a pattern, newest first. It leaves out what git ignores, unless you " +
      "name the ignored folder.",
    input,
    access: (call) => [{ kind: "read", path: split(call).folder }],
    subject: ({ pattern }) => pattern,
    repeatable: true,
    async run(call, context) {
      const { folder, glob } = split(call);
      const root = locate(context.place, folder);
      const { found, isPartial } = await findReadable({ env, gate, root, globs: [glob] }, context);
      const paths = await newestFirst(found.map(({ path }) => path));
      const lines = paths.slice(0, SHOWN).map((path) => shownPath(context.place.cwd, path));
      if (paths.length > SHOWN)
        lines.push(`[${SHOWN} of ${isPartial ? "over " : ""}${paths.length} files. Narrow the pattern.]`);
      return { text: lines.join("\n") || "No file matches.", view: { count: paths.length } };
    },
  });
}

/** Splits off the pattern's leading folders. The search starts there, and the gate checks that path. */
function split({ pattern, path = "." }: Input): { folder: string; glob: string } {
  const start = /^[^*?[{(!\\]*\//.exec(pattern)?.[0];
  if (start === undefined) return { folder: path, glob: pattern };
  return {
    folder: isAbsolute(start) ? start : join(path, start),
    glob: `./${pattern.slice(start.length) || "**"}`,
  };
}

async function newestFirst(paths: string[]): Promise<string[]> {
  const modifiedAt = async (path: string): Promise<number> =>
    (await stat(path).catch(() => undefined))?.mtimeMs ?? 0;
  const dated = await Promise.all(
    paths.toSorted().map(async (path) => ({ path, at: await modifiedAt(path) })),
  );
  return dated.sort((a, b) => b.at - a.at).map(({ path }) => path);
}
