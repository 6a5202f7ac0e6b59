import { randomUUID } from "node:crypto";
import type { JSONPath } from "jsonc-parser";
import * as z from "zod";
import { defineLoopTool } from "../../kernel/tools/tool.js";
import { oneLine } from "../../platform/text.js";
import { changeFile, sketchDiff } from "./change-file.js";
import { cellIds, parseNotebook, type Notebook } from "./notebook.js";
import { inStyleOf } from "./replace-text.js";

const input = z.object({
  notebook_path: z.string().min(1),
  cell_id: z.string().optional().describe("As Read shows it. A new cell goes after it, or first without it."),
  new_source: z.string().optional().describe("The cell's whole text. Not needed to delete."),
  cell_type: z
    .enum(["code", "markdown"])
    .optional()
    .describe("Default: the cell's own, or code for a new one."),
  edit_mode: z.enum(["replace", "insert", "delete"]).optional().describe("Default: replace."),
});
type Input = z.infer<typeof input>;

/** An undefined value removes what is at the path. */
type JsonEdit = [path: JSONPath, value: unknown];

export const notebookEditTool = defineLoopTool({
  name: "NotebookEdit",
  description:
    "Replace, insert or delete one cell of a Jupyter notebook that you have read. A replaced cell loses its outputs.",
  input,
  access: ({ notebook_path }) => [{ kind: "write", path: notebook_path }],
  subject: ({ notebook_path }) => notebook_path,
  preview({ edit_mode = "replace", cell_id, new_source = "" }) {
    const cell = cell_id === undefined ? "the start" : `cell ${cell_id}`;
    if (edit_mode === "delete") return `Delete ${cell}`;
    return `${edit_mode === "insert" ? "Insert after" : "Replace"} ${cell}:\n${sketchDiff("", new_source)}`;
  },
  run: (call, context) =>
    changeFile(call.notebook_path, context, async (old, path) => {
      if (!old) throw new Error(`${path} does not exist. Use Write to create it.`);
      const book = parseNotebook(old);
      if (!book) throw new Error(`${path} is not a valid Jupyter notebook. Use Edit to fix it.`);
      const { edits, text } = plan(book, call);
      const json = await apply(new TextDecoder().decode(old), edits, call.edit_mode === "insert");
      return { content: inStyleOf(old, json), text };
    }),
});

function plan(book: Notebook, call: Input): { edits: JsonEdit[]; text: string } {
  const { cell_id, new_source, edit_mode = "replace" } = call;
  const ids = cellIds(book);
  const index = cell_id === undefined ? -1 : ids.indexOf(cell_id);
  if (index < 0 && (cell_id !== undefined || edit_mode !== "insert"))
    throw new Error(`cell_id must be one of: ${oneLine(ids.join(", "), 2000)}.`);
  if (edit_mode === "delete")
    return { edits: [[["cells", index], undefined]], text: `Deleted cell ${cell_id}.` };
  if (new_source === undefined) throw new Error("Give the cell's text as new_source.");

  const cell_type = call.cell_type ?? (edit_mode === "replace" ? book.cells[index]?.cell_type : "code");
  const isCode = cell_type === "code";
  const fields = {
    cell_type,
    execution_count: isCode ? null : undefined,
    outputs: isCode ? [] : undefined,
    source: new_source.match(/[^\n]*\n|[^\n]+/g) ?? [],
  };
  if (edit_mode === "replace") {
    const changes = Object.entries(isCode ? { ...fields, attachments: undefined } : fields);
    const edits = changes.map(([name, value]): JsonEdit => [["cells", index, name], value]);
    return { edits, text: `Replaced cell ${cell_id}.` };
  }
  const id = book.nbformat_minor >= 5 ? randomUUID().slice(0, 8) : undefined;
  return {
    edits: [[["cells", index + 1], { id, metadata: {}, ...fields }]],
    text: `Inserted cell ${id ?? `cell-${index + 1}; the ids of later cells have gone up by one`}.`,
  };
}

/** Edits the text in place. Parsing and printing it would rewrite other cells' numbers, such as 1.0. */
async function apply(json: string, edits: JsonEdit[], isArrayInsertion: boolean): Promise<string> {
  const { applyEdits, modify } = await import("jsonc-parser");
  const indent = /\n([ \t]+)"/.exec(json)?.[1];
  const formattingOptions = indent ? { insertSpaces: indent !== "\t", tabSize: indent.length } : undefined;
  return edits.reduce(
    (text, [path, value]) =>
      applyEdits(text, modify(text, path, value, { isArrayInsertion, formattingOptions })),
    json,
  );
}
