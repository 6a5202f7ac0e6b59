import { tooLarge } from "./change-file.js";
import { describeNearest } from "./nearest-match.js";

/** Edits use latin1 strings (one character per byte), so that bytes that are not valid UTF-8 are preserved. */
const bytesOf = (text: string): string => Buffer.from(text).toString("latin1");
const BOM = "\uFEFF";

export interface Replacement {
  from: string;
  to: string;
  all: boolean;
  maxBytes: number;
}

/** A line break in `from` matches LF and CRLF alike, unless `from` itself holds a CR. */
export function replaceText(content: Buffer, edit: Replacement): { content: Buffer; count: number } {
  const file = content.toString("latin1");
  const isExact = edit.from.includes("\r");
  const flatten = (text: string): string => (isExact ? text : text.replaceAll("\r\n", "\n"));
  const [view, from, to] = [flatten(file), bytesOf(edit.from), flatten(bytesOf(edit.to))];
  const matches = findMatches(view, from, edit);
  if (file.length + matches.length * (to.length - from.length) > edit.maxBytes)
    throw tooLarge("The result", edit.maxBytes);

  // The prefix and suffix that both texts share only locate the edit, so their bytes are left unchanged.
  const [lead, trail] = sharedEnds(from, to);
  const inserted = to.slice(lead, to.length - trail);
  const inFile = isExact ? (offset: number) => offset : offsetsIn(file);
  const endingAfter = endingsIn(file);
  const parts: string[] = [];
  let copied = 0;
  for (const match of matches) {
    const [start, end] = [inFile(match + lead), inFile(match + from.length - trail)];
    const endings: string[] = file.slice(start, end).match(/\r?\n/g) ?? [];
    let line = 0;
    const text = isExact ? inserted : inserted.replaceAll("\n", () => endings[line++] ?? endingAfter(end));
    parts.push(file.slice(copied, start), text);
    copied = end;
  }
  return { content: Buffer.from(parts.join("") + file.slice(copied), "latin1"), count: matches.length };
}

/** New text for a whole file, with the BOM and the line endings that the old one had. */
export function inStyleOf(old: Buffer, text: string): Buffer {
  const before = old.toString();
  const isCrlf = before.includes("\r\n") && !/(?<!\r)\n/.test(before);
  const bom = before.startsWith(BOM) && !text.startsWith(BOM) ? BOM : "";
  return Buffer.from(bom + (isCrlf ? text.replace(/\r?\n/g, "\r\n") : text));
}

function findMatches(view: string, from: string, edit: Replacement): number[] {
  const first = view.indexOf(from);
  if (first < 0) throw new Error(`old_string is not in the file. ${adviceFor(view, edit.from)}`);
  const matches: number[] = [];
  for (let at = first; at >= 0; at = view.indexOf(from, at + from.length)) matches.push(at);
  // Matches that overlap are ambiguous too.
  if (!edit.all && view.includes(from, first + 1))
    throw new Error(
      `old_string is in the file ${Math.max(matches.length, 2)} times. ` +
        "Add nearby lines until it matches once, or set replace_all.",
    );
  return matches;
}

function adviceFor(view: string, from: string): string {
  if (from.includes("\uFFFD"))
    return "Read shows \uFFFD for bytes that are not UTF-8. Choose an old_string that leaves them out.";
  if (/^ *\d+\t/.test(from)) return "Leave out the line numbers that Read adds.";
  const squeeze = (text: string): string => text.replace(/[ \t\r\n]+/g, "");
  const advice = squeeze(view).includes(squeeze(bytesOf(from)))
    ? "It differs only in white space: copy the file's tabs, spaces and line breaks exactly."
    : undefined;
  const nearest = describeNearest(Buffer.from(view, "latin1").toString(), from);
  return [advice, nearest].filter(Boolean).join(" ") || "Read the file again, and copy the text exactly.";
}

function sharedEnds(a: string, b: string): [number, number] {
  const most = Math.min(a.length, b.length);
  let [lead, trail] = [0, 0];
  while (lead < most && a[lead] === b[lead]) lead++;
  while (lead + trail < most && a.at(-1 - trail) === b.at(-1 - trail)) trail++;
  return [lead, trail];
}

/** Maps offsets in the file with CRLF turned into LF to offsets in the real file. Offsets must come in rising order. */
function offsetsIn(file: string): (offset: number) => number {
  let [skipped, next] = [0, file.indexOf("\r\n")];
  return (offset) => {
    while (next >= 0 && next < offset + skipped)
      [skipped, next] = [skipped + 1, file.indexOf("\r\n", next + 2)];
    return offset + skipped;
  };
}

/** Gives the line ending at each offset, in rising order. A last line without one uses the previous line's. */
function endingsIn(file: string): (offset: number) => string {
  const last = file.lastIndexOf("\n");
  let next = -1;
  return (offset) => {
    if (next < offset) next = offset > last ? last : file.indexOf("\n", offset);
    return file[next - 1] === "\r" ? "\r\n" : "\n";
  };
}
