import { createHash } from "node:crypto";
import { mkdir, readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { applyEdits, findNodeAtLocation, modify, parseTree, type JSONPath, type Node } from "jsonc-parser";
import type { RuleText } from "../../kernel/setup/setup.js";
import { unlessMissing } from "../../platform/errors.js";
import { writeFileAtomic } from "../../platform/storage/files.js";
import { lock } from "../../platform/storage/lock.js";
import { spelledLike } from "./field-schemas.js";

const BOM = "\uFEFF";

/** Edits a file atomically, under a lock shared by all Skein processes. A missing file counts as empty. */
export async function editFile(
  file: string,
  skeinHome: string,
  edit: (text: string) => string,
): Promise<void> {
  const release = await lock(
    join(skeinHome, "locks", createHash("sha256").update(file).digest("hex").slice(0, 16)),
  );
  try {
    const old = (await unlessMissing(readFile(file, "utf8"))) ?? "";
    const mark = old.startsWith(BOM) ? BOM : "";
    const text = mark + edit(old.slice(mark.length));
    if (text === old) return;
    await mkdir(dirname(file), { recursive: true });
    await writeFileAtomic(file, text);
  } finally {
    await release();
  }
}

// The functions below edit a settings file's text, and keep its comments, order, indentation and line ends.

export function withRule(text: string, effect: RuleText["effect"], rule: string): string {
  const { path, node } = listOf(text, effect);
  if (node?.type !== "array")
    return change(text, path, node?.type === "string" ? [node.value, rule] : [rule]);
  return node.children?.some((item) => holds(item, rule)) ? text : change(text, [...path, -1], rule);
}

export function withoutRule(text: string, effect: RuleText["effect"], rule: string): string {
  const { path, node } = listOf(text, effect);
  if (node && holds(node, rule)) return change(text, path, []);
  const item = node?.children?.find((child) => holds(child, rule));
  if (!item) return text;
  // Remove the item, one adjacent comma, and its line if nothing else is on it.
  let [before, after] = [text.slice(0, item.offset), text.slice(item.offset + item.length)];
  const comma = /^((?:\s|\/\/.*\n|\/\*[^]*?\*\/)*), ?/;
  const previous = node?.children?.findLast(({ offset }) => offset < item.offset);
  if (comma.test(after)) after = after.replace(comma, "$1");
  else if (previous) {
    const end = previous.offset + previous.length;
    before = before.slice(0, end) + before.slice(end).replace(comma, "$1");
  }
  return withoutRule(
    (/^[ \t]*\r?\n/.test(after) ? before.replace(/\r?\n[ \t]*$/, "") : before) + after,
    effect,
    rule,
  );
}

/** Sets a top-level key, or a field inside it, under the spelling that the file already uses for the key. */
export function withSetting(text: string, name: string, value: unknown, inner: JSONPath = []): string {
  const keys = parseTree(text, [], { allowTrailingComma: true })?.children?.map(({ children }) =>
    String(children?.[0]?.value),
  );
  // A file that is empty, or holds only comments, has no object to edit.
  const start = keys ? text : `${text.trimEnd()}\n{ "version": 1 }\n`.trimStart();
  return change(start, [spelledLike(keys ?? [], name) ?? name, ...inner], value);
}

function holds(node: Node, rule: string): boolean {
  return node.type === "string" && String(node.value).trim() === rule;
}

function listOf(text: string, effect: string): { path: JSONPath; node: Node | undefined } {
  let node = parseTree(text, [], { allowTrailingComma: true });
  const path = ["permissions", effect].map((name) => {
    const key =
      spelledLike(node?.children?.map(({ children }) => String(children?.[0]?.value)) ?? [], name) ?? name;
    node = node && findNodeAtLocation(node, [key]);
    return key;
  });
  return { path, node };
}

function change(text: string, path: JSONPath, value: unknown): string {
  const indent = /^[ \t]+(?=")/m.exec(text)?.[0] ?? "  ";
  const formattingOptions = {
    insertSpaces: !indent.startsWith("\t"),
    tabSize: indent.length,
    eol: text.includes("\r\n") ? "\r\n" : "\n",
  };
  return applyEdits(text, modify(text, path, value, { formattingOptions }));
}
