import { plural } from "../../../../protocol/format.js";
import type { FileChange } from "../../../../protocol/landing.js";
import { revealHidden } from "../../../../protocol/request-display.js";
import { diffStyleOf } from "../../screen/output.js";
import { exactLine } from "../../screen/sanitize.js";
import { breakLines, type Look } from "../ui/text.js";

const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@/;
const WORD_OR_CHARACTER = /\w+|[^]/gu;

/** For each line of a run of removed lines that as many added ones follow, the line that it is paired with. */
function pairsOf(lines: string[]): Map<number, number> {
  const pairs = new Map<number, number>();
  const signs = lines.map((line) => (line.startsWith("-") ? "-" : line.startsWith("+") ? "+" : " ")).join("");
  for (const { index, 1: removed = "", 2: added = "" } of signs.matchAll(/(-+)(\+*)/g)) {
    if (removed.length !== added.length) continue;
    for (let at = index; at < index + removed.length; at++)
      pairs.set(at, at + added.length).set(at + added.length, at);
  }
  return pairs;
}

/** Where a line differs from its pair, in whole words. Undefined if that is most of it. */
function changedPartOf(text: string, other: string): [from: number, to: number] | undefined {
  const [mine, theirs] = [text.match(WORD_OR_CHARACTER) ?? [], other.match(WORD_OR_CHARACTER) ?? []];
  const shortest = Math.min(mine.length, theirs.length);
  let [start, end] = [0, 0];
  while (start < shortest && mine[start] === theirs[start]) start++;
  while (start + end < shortest && mine.at(-1 - end) === theirs.at(-1 - end)) end++;
  const [from, to] = [mine.slice(0, start).join("").length, mine.slice(0, mine.length - end).join("").length];
  return to - from < text.trim().length * 0.6 ? [from, to] : undefined;
}

function lineNumbersOf(lines: string[]): number[] {
  let [before, after] = [NaN, NaN];
  return lines.map((line) => {
    const header = HUNK.exec(line);
    if (header) [before, after] = [Number(header[1]), Number(header[2])];
    if (line.startsWith("-")) return before++;
    if (line.startsWith(" ")) before++;
    return /^[+ ]/.test(line) ? after++ : NaN;
  });
}

/** Draws the hunks of a unified diff with line numbers. Invisible characters are shown, as in a request. */
export function drawHunks(hunks: string, { width, paint }: Look): string[] {
  const lines = hunks.replace(/\n$/, "").split("\n");
  const [numbers, pairs] = [lineNumbersOf(lines), pairsOf(lines)];
  const digits = String(numbers.reduce((most, number) => (number > most ? number : most), 0)).length;
  // A changed line shows its carriage return, since that may be all that changed.
  const textOf = (line = ""): string =>
    revealHidden(line.replace(/^[-+ ]/, "").replace(/\r$/, diffStyleOf(line) ? "␍" : "")).replaceAll(
      "\t",
      "    ",
    );
  return lines.flatMap((line, index) => {
    if (HUNK.test(line)) return index === 0 ? [] : [paint("dim", `${" ".repeat(digits - 1)}⋮`)];
    const [text, style, pair] = [textOf(line), diffStyleOf(line), pairs.get(index)];
    const [from, to] = (pair !== undefined && changedPartOf(text, textOf(lines[pair]))) || [0, 0];
    let offset = 0;
    return breakLines(text, width - digits - 3).map((part, row) => {
      const [first, last] = [Math.max(from - offset, 0), Math.max(to - offset, 0)];
      offset += part.length;
      const number = paint("dim", (row === 0 ? String(numbers[index] || "") : "").padStart(digits));
      if (!style) return `${number}   ${part}`;
      const marked = part.slice(0, first) + paint("inverse", part.slice(first, last)) + part.slice(last);
      return `${number} ${paint(style, `${line.charAt(0)} ${marked}`)}`;
    });
  });
}

export function drawCounts(added: number, removed: number, { paint }: Look): string {
  return `${paint("green", `+${added}`)} ${paint("red", `-${removed}`)}`;
}

/** A line for each file, and one for their sum. */
export function drawFiles(files: readonly FileChange[], look: Look): string[] {
  const sum = (field: "added" | "removed"): number =>
    files.reduce((all, file) => all + (file[field] ?? 0), 0);
  const lines = files.flatMap(({ status, from, path, added, removed = 0 }) => {
    const name = exactLine(from === undefined ? path : `${from} → ${path}`);
    const rows = breakLines(name, look.width - 24).map(
      (row, index) => `${look.paint("dim", (index ? "" : status).padEnd(9))}${row}`,
    );
    return rows.with(
      -1,
      `${rows.at(-1)}  ${added === undefined ? "binary" : drawCounts(added, removed, look)}`,
    );
  });
  return [`${plural(files.length, "file")}  ${drawCounts(sum("added"), sum("removed"), look)}`, ...lines];
}

/** A patch from git, in one section for each file. */
export function drawPatch(patch: string, look: Look): string[][] {
  return patch.split(/(?<=\n)(?=diff --git )/).map((file) => {
    const start = file.indexOf("\n@@") + 1 || file.length;
    const [first = "", ...facts] = file.slice(0, start).trimEnd().split("\n");
    const name = /^diff --git a\/(.*) b\/\1$/.exec(first)?.[1] ?? first.replace("diff --git ", "");
    const styled = (text: string, style: "bold" | "dim"): string[] =>
      breakLines(exactLine(text), look.width).map((line) => look.paint(style, line));
    return [
      ...styled(`── ${name}`, "bold"),
      // A change of mode, a rename and a binary file show only in these lines.
      ...facts.filter((fact) => !/^(index|---|\+\+\+) /.test(fact)).flatMap((fact) => styled(fact, "dim")),
      ...(start < file.length ? drawHunks(file.slice(start), look) : []),
      "",
    ];
  });
}
