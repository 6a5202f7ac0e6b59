import * as z from "zod";
import { loadUpTo, type Files } from "./files-port.js";
import { finishStamp, stampOf, startStamp } from "./known.js";
import { attachmentOf, PDF_BYTES } from "./media.js";
import { parseNotebook, showCells } from "./notebook.js";
import { Page } from "./page.js";
import { locate } from "../../kernel/tools/place.js";
import { defineLoopTool, type LoopContext, type LoopTool, type ToolResult } from "../../kernel/tools/tool.js";
import { plural } from "../../protocol/format.js";

const FOOTER_BYTES = 200;

const input = z.object({
  file_path: z.string().min(1).describe("Absolute, or relative to your directory."),
  offset: z
    .number()
    .int()
    .nonnegative()
    .optional()
    .describe("The first line, from 1. In a notebook, the first cell."),
  limit: z.number().int().positive().optional().describe("How many lines, or cells."),
});

interface Part {
  path: string;
  first: number;
  limit: number;
}

export function readTool(files: Files): LoopTool<z.infer<typeof input>> {
  return defineLoopTool({
    name: "Read",
    description:
      "Read a file. Each line of text comes after its number and a tab, which are not part of the file. A long " +
      "file comes a page at a time. Also shows images, PDFs and Jupyter notebooks. To read several files, " +
      "call it several times in one turn.",
    input,
    access: ({ file_path }) => [{ kind: "read", path: file_path }],
    subject: ({ file_path }) => file_path,
    repeatable: true,
    async run({ file_path, offset, limit = Infinity }, context) {
      const part = { path: locate(context.place, file_path), first: offset || 1, limit };
      const size = await files.sizeOf(part.path);
      if (size === undefined) throw new Error(`${part.path} does not exist. Use Glob to find the file.`);
      if (context.isRehearsal) return { text: "" };
      const result = (await readRich(files, part, context)) ?? (await readText(files, part, context));
      return { ...result, view: { path: part.path, line: part.first } };
    },
  });
}

/** Undefined for a file that is not what its name says, such as a Git LFS pointer: that is read as text. */
async function readRich(
  files: Files,
  part: Part,
  { limits, signal }: LoopContext,
): Promise<ToolResult | undefined> {
  const { path, first, limit } = part;
  if (/\.ipynb$/i.test(path)) {
    const content = await loadUpTo(files, path, limits.maxEditBytes, signal);
    const book = content && parseNotebook(content);
    return book && { ...showCells(book, first, limit), known: { [path]: stampOf(content) } };
  }
  if (!/\.(png|jpe?g|gif|webp|pdf)$/i.test(path)) return undefined;
  const content = await loadUpTo(files, path, PDF_BYTES, signal);
  if (!content)
    throw new Error(`${path} is over 10 MB. Use a command to make a smaller copy, or to get its text.`);
  const attachment = attachmentOf(content);
  return attachment && { text: path, attachments: [attachment], known: { [path]: stampOf(content) } };
}

async function readText(files: Files, part: Part, { limits, signal }: LoopContext): Promise<ToolResult> {
  const { path, first, limit } = part;
  const page = new Page(
    first,
    Math.min(limit, Math.max(limits.outputLines - 1, 1)),
    Math.max(limits.outputBytes - FOOTER_BYTES, FOOTER_BYTES),
  );
  const [decoder, stamp] = [new TextDecoder(), startStamp()];
  let bytes = 0;
  for await (const chunk of files.chunks(path, signal)) {
    if (bytes === 0 && chunk.subarray(0, 8000).includes(0))
      throw new Error(
        `${path} is binary, or UTF-16 text. Use a command, such as file, xxd or iconv, to see it.`,
      );
    bytes += chunk.length;
    if (!page.hasMore) page.add(decoder.decode(chunk, { stream: true }));
    // Only a file that can be edited needs a stamp, and so a reading to its end.
    if (bytes <= limits.maxEditBytes) stamp.update(chunk);
    else if (page.hasMore) break;
  }
  page.add(decoder.decode());
  page.finish();
  const known = bytes <= limits.maxEditBytes ? { [path]: finishStamp(stamp) } : undefined;
  if (page.count === 0) return { text: "The file is empty.", known };
  if (page.lines.length === 0)
    throw new Error(`The file has only ${plural(page.count, "line")}. Lower the offset.`);
  const footer = page.hasMore ? [`[There is more. Go on with offset ${first + page.lines.length}.]`] : [];
  return { text: [...page.lines, ...footer].join("\n"), known };
}
