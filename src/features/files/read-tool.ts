import * as z from "zod";
import { locate } from "../../kernel/tools/working-folder.js";
import { defineLoopTool, type LoopContext, type ToolResult } from "../../kernel/tools/tool.js";
import { head } from "../../platform/text.js";
import { plural } from "../../protocol/format.js";
import { finishHash, contentHash, startHash } from "./change-file.js";
import { loadUpTo, readChunks, sizeOfFile } from "./disk.js";
import { attachmentOf, PDF_BYTES } from "./attachments.js";
import { parseNotebook, showCells } from "./notebook.js";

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

export const readTool = defineLoopTool({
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
    const size = await sizeOfFile(part.path);
    if (size === undefined) throw new Error(`${part.path} does not exist. Use Glob to find the file.`);
    if (context.isDryRun) return { text: "" };
    const result = (await readRich(part, context)) ?? (await readText(part, context));
    return { ...result, view: { path: part.path, line: part.first } };
  },
});

/** Undefined for a file that is not what its name says, such as a Git LFS pointer: that is read as text. */
async function readRich(part: Part, { limits, signal }: LoopContext): Promise<ToolResult | undefined> {
  const { path, first, limit } = part;
  if (/\.ipynb$/i.test(path)) {
    const content = await loadUpTo(path, limits.maxEditBytes, signal);
    const book = content && parseNotebook(content);
    return book && { ...showCells(book, first, limit), known: { [path]: contentHash(content) } };
  }
  if (!/\.(png|jpe?g|gif|webp|pdf)$/i.test(path)) return undefined;
  const content = await loadUpTo(path, PDF_BYTES, signal);
  if (!content)
    throw new Error(`${path} is over 10 MB. Use a command to make a smaller copy, or to get its text.`);
  const attachment = attachmentOf(content);
  return attachment && { text: path, attachments: [attachment], known: { [path]: contentHash(content) } };
}

async function readText(part: Part, { limits, signal }: LoopContext): Promise<ToolResult> {
  const { path, first, limit } = part;
  const page = new Page(
    first,
    Math.min(limit, Math.max(limits.outputLines - 1, 1)),
    Math.max(limits.outputBytes - FOOTER_BYTES, FOOTER_BYTES),
  );
  const [decoder, stamp] = [new TextDecoder(), startHash()];
  let bytes = 0;
  for await (const chunk of readChunks(path, signal)) {
    if (bytes === 0 && chunk.subarray(0, 8000).includes(0))
      throw new Error(
        `${path} is binary, or UTF-16 text. Use a command, such as file, xxd or iconv, to see it.`,
      );
    bytes += chunk.length;
    if (!page.hasMore) page.add(decoder.decode(chunk, { stream: true }));
    // Only a file small enough to edit needs a hash, so larger files are not read to the end.
    if (bytes <= limits.maxEditBytes) stamp.update(chunk);
    else if (page.hasMore) break;
  }
  page.add(decoder.decode());
  page.finish();
  const known = bytes <= limits.maxEditBytes ? { [path]: finishHash(stamp) } : undefined;
  if (page.count === 0) return { text: "The file is empty.", known };
  if (page.lines.length === 0)
    throw new Error(`The file has only ${plural(page.count, "line")}. Lower the offset.`);
  const footer = page.hasMore ? [`[There is more. Go on with offset ${first + page.lines.length}.]`] : [];
  return { text: [...page.lines, ...footer].join("\n"), known };
}

const LINE_BYTES = 5000;

/** Numbered lines from one part of a text. Its memory is bounded, however long the text or its lines. */
export class Page {
  readonly lines: string[] = [];
  /** A line did not fit on the page. */
  hasMore = false;
  /** The number of lines seen so far. */
  count = 0;
  private partial = "";
  private bytes = 0;

  constructor(
    private readonly first: number,
    private readonly maxLines: number,
    private readonly maxBytes: number,
  ) {}

  add(text: string): void {
    for (let start = 0; start < text.length && !this.hasMore;) {
      const end = text.indexOf("\n", start);
      if (this.partial.length <= LINE_BYTES + 1) this.partial += text.slice(start, end < 0 ? undefined : end);
      if (end < 0) return;
      this.endLine();
      start = end + 1;
    }
  }

  finish(): void {
    if (this.partial !== "" && !this.hasMore) this.endLine();
  }

  private endLine(): void {
    const whole = this.partial.replace(/\r$/, "");
    this.partial = "";
    if (++this.count < this.first) return;
    const shown = head(whole, Math.min(LINE_BYTES, this.maxBytes));
    const line = `${this.count}\t${shown}${shown === whole ? "" : " [the rest of this line is left out]"}`;
    this.bytes += Buffer.byteLength(line) + 1;
    this.hasMore =
      this.lines.length >= this.maxLines || (this.lines.length > 0 && this.bytes > this.maxBytes);
    if (!this.hasMore) this.lines.push(line);
  }
}
