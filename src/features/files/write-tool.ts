import * as z from "zod";
import { defineLoopTool } from "../../kernel/tools/tool.js";
import { changeFile, sketchDiff } from "./change-file.js";
import { inStyleOf } from "./replace-text.js";

const input = z.object({
  file_path: z.string().min(1).describe("Absolute, or relative to your directory."),
  content: z.string(),
});

export const writeTool = defineLoopTool({
  name: "Write",
  description:
    "Create a file, with any missing folders, or replace all of one that you have read. A replaced file " +
    "keeps its line endings. To change part of a file, Edit is cheaper and safer.",
  input,
  access: ({ file_path }) => [{ kind: "write", path: file_path }],
  subject: ({ file_path }) => file_path,
  preview: ({ content }) => `The whole file becomes:\n${sketchDiff("", content) || "(empty)"}`,
  run: ({ file_path, content }, context) =>
    changeFile(file_path, context, (old, path) =>
      old
        ? { content: inStyleOf(old, content), text: `Replaced ${path}.` }
        : { content: Buffer.from(content), text: `Created ${path}.` },
    ),
});
