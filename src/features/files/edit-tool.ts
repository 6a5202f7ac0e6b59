import * as z from "zod";
import { defineLoopTool } from "../../kernel/tools/tool.js";
import { changeFile, sketchDiff } from "./change-file.js";
import { replaceText } from "./replace-text.js";

const input = z.object({
  file_path: z.string().min(1).describe("Absolute, or relative to your directory."),
  old_string: z.string().describe("The exact text, white space included, without Read's line numbers."),
  new_string: z.string(),
  replace_all: z.boolean().optional().describe("Replace every match."),
});

export const editTool = defineLoopTool({
  name: "Edit",
  description:
    "Replace text in a file that you have read. old_string must match exactly once, unless replace_all is " +
    "set; keep it as short as that allows. Edits in one turn apply in order. A failed edit changes nothing, " +
    "and one that succeeds needs no second Read.",
  input,
  access: ({ file_path }) => [{ kind: "write", path: file_path }],
  subject: ({ file_path }) => file_path,
  preview: ({ old_string, new_string, replace_all }) =>
    (replace_all ? "At every match:\n" : "") + sketchDiff(old_string, new_string),
  run: ({ file_path, old_string: from, new_string: to, replace_all: all = false }, context) =>
    changeFile(file_path, context, (old, path) => {
      if (from === to) throw new Error("old_string and new_string are the same. Say what should change.");
      if (from === "" && old?.length) throw new Error("old_string is empty. Give the text to replace.");
      if (from === "") return { content: Buffer.from(to), text: `Created ${path}.` };
      if (!old) throw new Error(`${path} does not exist. Use Write to create it.`);
      const { content, count } = replaceText(old, { from, to, all, maxBytes: context.limits.maxEditBytes });
      if (content.equals(old))
        throw new Error("That changes nothing: an edit keeps the file's line endings.");
      return { content, text: `Edited ${path}${count > 1 ? ` in ${count} places` : ""}.` };
    }),
});
