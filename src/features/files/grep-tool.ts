import * as z from "zod";
import { Gate } from "../../kernel/permissions/gate.js";
import { locate } from "../../kernel/tools/working-folder.js";
import { defineHostTool, type HostTool } from "../../kernel/tools/tool.js";
import type { Environment } from "../../platform/environment.js";
import { findReadable, MAX_FILES, shownPath } from "./find-readable.js";
import { matchingLines } from "./ripgrep.js";

const HEAD_LIMIT = 250;

const count = z.number().int().nonnegative().optional();
const input = z.object({
  pattern: z.string().min(1).describe("A regular expression, in ripgrep's syntax."),
  path: z.string().optional().describe("The file or folder to search. Default: your directory."),
  glob: z
    .string()
    .optional()
    .describe("Only files that match, such as *.{ts,tsx}; with ! in front, all others."),
  type: z.string().optional().describe("Only files of a type that ripgrep knows, such as py."),
  output_mode: z
    .enum(["files_with_matches", "content", "count"])
    .optional()
    .describe("Default: files_with_matches. content gives the lines."),
  "-i": z.boolean().optional().describe("Ignore case."),
  "-n": z.boolean().optional().describe("Number the lines. Default: true."),
  "-C": count.describe("Lines around each match."),
  "-A": count.describe("Lines after."),
  "-B": count.describe("Lines before."),
  multiline: z.boolean().optional().describe("Let a match span lines."),
  head_limit: count.describe(`Lines of results. Default: ${HEAD_LIMIT}.`),
  offset: count.describe("Lines of results to skip."),
});

export function grepTool(env: Environment, gate: Gate): HostTool<z.infer<typeof input>> {
  return defineHostTool({
    name: "Grep",
    description:
      "Search the text of files. It leaves out binary files and what git ignores, unless path names them. " +
      "With output_mode content and -C you often need no Read to see what you are looking for.",
    input,
    access: ({ path = "." }) => [{ kind: "read", path }],
    subject: ({ pattern }) => pattern,
    repeatable: true,
    async run(call, context) {
      const { pattern, multiline, type, head_limit = HEAD_LIMIT, offset = 0, "-C": around = 0 } = call;
      const { place, settings, signal } = context;
      const text = { pattern, multiline, type, ignoreCase: call["-i"] };
      const root = locate(place, call.path ?? ".");
      const globs = globsOf(call.glob);
      const { found, isPartial } = await findReadable({ env, gate, root, text, globs }, context);
      if (found.length === 0) return { text: "No match.", view: { count: 0 } };

      const files = found.map((file) => ({ ...file, path: shownPath(place.cwd, file.path) }));
      files.sort((a, b) => (a.path < b.path ? -1 : 1));
      const paths = files.map(({ path }) => path);
      const layout = {
        before: call["-B"] ?? around,
        after: call["-A"] ?? around,
        numbered: call["-n"] ?? true,
      };
      const results =
        call.output_mode === "content"
          ? matchingLines(env, paths, { ...text, ...layout, cwd: place.cwd }, signal)
          : [call.output_mode === "count" ? files.map(({ path, count }) => `${path}:${count}`) : paths];
      const lines = await pageOf(
        results,
        offset,
        Math.min(head_limit || Infinity, Math.max(settings.outputLines - 2, 1)),
      );
      if (isPartial) lines.push(`[The search stopped at ${MAX_FILES} files. Narrow it.]`);
      return { text: lines.join("\n") || "No more results.", view: { count: found.length } };
    },
  });
}

/** Models separate globs with commas or spaces. A comma inside braces is part of the glob. */
function globsOf(list = ""): string[] {
  return list.match(/(?:\{[^}]*\}|[^\s,])+/g) ?? [];
}

async function pageOf(
  batches: AsyncIterable<string[]> | string[][],
  offset: number,
  limit: number,
): Promise<string[]> {
  const lines: string[] = [];
  let seen = 0;
  for await (const batch of batches) {
    lines.push(...batch.slice(Math.max(offset - seen, 0), offset + limit - seen));
    seen += batch.length;
    if (seen > offset + limit) return [...lines, `[There is more. Go on with offset ${offset + limit}.]`];
  }
  return lines;
}
