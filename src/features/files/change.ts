import type { ToolView } from "../../protocol/transcript.js";
import { head } from "../../platform/text.js";
import { locate } from "../../kernel/tools/place.js";
import type { LoopContext, ToolResult } from "../../kernel/tools/tool.js";
import { loadUpTo, type Files } from "./files-port.js";
import { assertKnown, stampOf } from "./known.js";

const DIFF_BYTES = 64 * 1024;
const DIFF_LINES = 1000;

export interface Change {
  content: Buffer;
  /** For the model. */
  text: string;
}

/** The steps that every editing tool shares. `change` gets undefined for a file that does not exist. */
export async function changeFile(
  files: Files,
  given: string,
  context: LoopContext,
  change: (old: Buffer | undefined, path: string) => Change | Promise<Change>,
): Promise<ToolResult> {
  const { place, limits, signal } = context;
  const path = locate(place, given);
  let old: Buffer | undefined;
  if ((await files.sizeOf(path)) !== undefined) {
    old = await loadUpTo(files, path, limits.maxEditBytes, signal);
    if (!old) throw tooLarge(path, limits.maxEditBytes);
    // An empty file holds nothing that could be lost.
    if (old.length > 0) assertKnown(path, old, context);
  }
  const { content, text } = await change(old, path);
  if (content.length > limits.maxEditBytes) throw tooLarge("The result", limits.maxEditBytes);
  signal.throwIfAborted();
  const isChanged = !old?.equals(content);
  if (context.isRehearsal) {
    if (isChanged) await files.checkWritable(path);
    return { text };
  }
  if (isChanged) await files.replace(path, content);
  return { text, known: { [path]: stampOf(content) }, view: await viewOf(path, old, content) };
}

export function tooLarge(what: string, limit: number): Error {
  return new Error(
    `${what} is over ${limit} bytes, the maxEditBytes setting. Use a command for a file so large.`,
  );
}

export async function viewOf(path: string, old: Buffer | undefined, content: Buffer): Promise<ToolView> {
  const { structuredPatch, formatPatch } = await import("diff");
  const [before, after] = [old?.toString() ?? "", content.toString()];
  const patch = structuredPatch(path, path, before, after, undefined, undefined, {
    context: 3,
    maxEditLength: DIFF_LINES,
  });
  if (!patch) return { path, line: 1, diff: head(sketchDiff(before, after), DIFF_BYTES) };
  const [hunk] = patch.hunks;
  const line = hunk ? hunk.newStart + hunk.lines.findIndex((text) => !text.startsWith(" ")) : 1;
  const diff = formatPatch(patch).replace(/^[^]*?(?=^--- )/m, "");
  return { path, line: Math.max(line, 1), diff: head(diff, DIFF_BYTES) };
}

/** All of one text out and all of another in, marked as a diff marks them. It needs no file. */
export function sketchDiff(before: string, after: string): string {
  const mark = (sign: string, text: string): string[] =>
    text === "" ? [] : [sign + text.replace(/\r?\n$/, "").replace(/\r?\n/g, `\n${sign}`)];
  return [...mark("-", before), ...mark("+", after)].join("\n");
}
