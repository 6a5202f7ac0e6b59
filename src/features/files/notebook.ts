import { stripVTControlCharacters } from "node:util";
import * as z from "zod";
import type { Attachment } from "../../kernel/model/messages.js";
import { head } from "../../platform/text.js";
import { attachmentOf } from "./attachments.js";

const OUTPUT_BYTES = 4000;
const IMAGES = 8;

const lines = z.union([z.string(), z.array(z.string()).transform((parts) => parts.join(""))]);
const output = z.object({
  text: lines.optional(),
  traceback: z.array(z.string()).optional(),
  data: z.object({ "text/plain": lines, "image/png": lines, "image/jpeg": lines }).partial().optional(),
});
const notebook = z.object({
  nbformat_minor: z.number().default(0),
  cells: z.array(
    z.object({
      id: z.string().optional(),
      cell_type: z.string(),
      source: lines,
      outputs: z.array(output).default([]),
    }),
  ),
});

export type Notebook = z.infer<typeof notebook>;

/** Undefined for what is not a Jupyter notebook of format 4. */
export function parseNotebook(content: Buffer): Notebook | undefined {
  try {
    return notebook.parse(JSON.parse(new TextDecoder().decode(content)));
  } catch {
    return undefined;
  }
}

/** Cells have ids of their own only since format 4.5. */
export function cellIds({ cells }: Notebook): string[] {
  return cells.map(({ id }, index) => id ?? `cell-${index}`);
}

/** `first` counts from 1. */
export function showCells(
  book: Notebook,
  first: number,
  count: number,
): { text: string; attachments: Attachment[] } {
  const ids = cellIds(book);
  const attachments: Attachment[] = [];
  const showImage = (data: string): string => {
    try {
      const image = attachments.length < IMAGES && attachmentOf(Buffer.from(data, "base64"));
      return image ? `[image ${attachments.push(image)}]` : "[an image, left out]";
    } catch {
      return "[an image too large to show]";
    }
  };
  const showOutput = ({ text, traceback, data }: z.infer<typeof output>): string => {
    const image = data?.["image/png"] ?? data?.["image/jpeg"];
    if (image) return showImage(image);
    const whole = stripVTControlCharacters(
      text ?? traceback?.join("\n") ?? data?.["text/plain"] ?? "",
    ).trimEnd();
    const shown = head(whole, OUTPUT_BYTES);
    return shown === whole ? whole : `${shown} [the rest is left out]`;
  };
  const shown = book.cells
    .slice(first - 1, first - 1 + count)
    .map(({ cell_type, source, outputs }, index) =>
      [
        `[${cell_type} cell, id ${ids[first - 1 + index]}]`,
        source,
        ...(outputs.length > 0 ? ["[output]", ...outputs.map(showOutput)] : []),
      ].join("\n"),
    );
  return { text: shown.join("\n\n") || `No cells here. The notebook has ${ids.length}.`, attachments };
}
