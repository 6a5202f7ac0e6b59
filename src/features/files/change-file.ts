import { isUtf8 } from "node:buffer";
import { createHash, type Hash } from "node:crypto";
import { join, relative } from "node:path";
import { locate } from "../../kernel/tools/working-folder.js";
import type { LoopContext, ToolResult } from "../../kernel/tools/tool.js";
import { isInside } from "../../platform/paths.js";
import { head } from "../../platform/text.js";
import type { ToolView } from "../../protocol/transcript.js";
import { checkWritable, loadUpTo, replaceFile, sizeOfFile } from "./disk.js";

const DIFF_BYTES = 64 * 1024;
const DIFF_LINES = 1000;

export interface Change {
  content: Buffer;
  /** For the model. */
  text: string;
}

/** The steps that every editing tool shares. `change` gets undefined for a file that does not exist. */
export async function changeFile(
  given: string,
  context: LoopContext,
  change: (old: Buffer | undefined, path: string) => Change | Promise<Change>,
): Promise<ToolResult> {
  const { place, limits, signal } = context;
  const path = locate(place, given);
  let old: Buffer | undefined;
  if ((await sizeOfFile(path)) !== undefined) {
    old = await loadUpTo(path, limits.maxEditBytes, signal);
    if (!old) throw tooLarge(path, limits.maxEditBytes);
    // An empty file has nothing to lose, so the agent need not have read it.
    if (old.length > 0) assertKnown(path, old, context);
  }
  const { content, text } = await change(old, path);
  if (content.length > limits.maxEditBytes) throw tooLarge("The result", limits.maxEditBytes);
  signal.throwIfAborted();
  const isChanged = !old?.equals(content);
  if (context.isDryRun) {
    if (!isChanged) return { text };
    await checkWritable(path);
    const view = isUtf8(content) && (!old || isUtf8(old)) ? await viewOf(path, old, content) : undefined;
    // The user approves what this diff shows, so one that may have been cut short is not given.
    const isWhole = view?.diff?.includes("\n@@") && Buffer.byteLength(view.diff) < DIFF_BYTES - 4;
    return { text, view: isWhole ? view : undefined };
  }
  if (isChanged) await replaceFile(path, content);
  return { text, known: { [path]: contentHash(content) }, view: await viewOf(path, old, content) };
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

/** Formats the removal of one text and the addition of another like a diff, without reading a file. */
export function sketchDiff(before: string, after: string): string {
  const mark = (sign: string, text: string): string[] =>
    text === "" ? [] : [sign + text.replace(/\r?\n$/, "").replace(/\r?\n/g, `\n${sign}`)];
  return [...mark("-", before), ...mark("+", after)].join("\n");
}

export const startHash = (): Hash => createHash("sha1");
export const finishHash = (hash: Hash): string => hash.digest("base64url");
export const contentHash = (content: Buffer): string => finishHash(startHash().update(content));

/** Throws unless the agent has read exactly this content, at this path or in a checkout that its worktree copies. */
function assertKnown(
  path: string,
  content: Buffer,
  { known, place: { worktree } }: Pick<LoopContext, "known" | "place">,
): void {
  const originals =
    worktree && isInside(worktree.path, path)
      ? worktree.copyOf.map((checkout) => join(checkout, relative(worktree.path, path)))
      : [];
  const stamps = [path, ...originals].flatMap((name) => known.get(name) ?? []);
  if (stamps.length === 0) throw new Error(`You have not read ${path}. Read it, then make the change.`);
  if (!stamps.includes(contentHash(content)))
    throw new Error(`${path} has changed since you read it. Read it again, then make the change.`);
}
