/** Fits text, which may be styled, to the terminal's width. */
import {
  getGraphemeSegmenter,
  sliceByColumn,
  visibleWidth,
  wrapTextWithAnsi,
} from "@earendil-works/pi-tui/dist/utils.js";
import type { Paint, Style } from "../../screen/output.js";
import { sanitize } from "../../screen/sanitize.js";

/** What drawing needs to know of the terminal. In a pipe the width is infinite. */
export interface Look {
  width: number;
  paint: Paint;
}

/** An emoji of several people is this long, at two cells. */
const MAX_UNITS_IN_A_CELL = 8;

const expandTabs = (text: string): string => text.replaceAll("\t", "    ");

export function cut(line: string, width: number): string {
  return visibleWidth(line) <= width ? line : `${sliceByColumn(line, 0, Math.max(width - 1, 0), true)}…`;
}

/** Puts `right` at the right edge, or leaves it out if there is no room. */
export function spread(left: string, right: string, width: number): string {
  const gap = width - visibleWidth(left) - visibleWidth(right);
  return gap >= 2 ? left + " ".repeat(gap) + right : cut(left, width);
}

/** As much of the text as fits in the width, and at least one character. */
function firstRowOf(text: string, width: number): string {
  let used = 0;
  for (const { segment, index } of getGraphemeSegmenter().segment(text)) {
    used += visibleWidth(segment);
    if (used > width && index > 0) return text.slice(0, index);
  }
  return text;
}

/** Breaks unstyled text at the width and not between words, so that no space in a command or in code is lost. */
export function breakLines(text: string, room: number): string[] {
  const width = Math.max(room, 2);
  return expandTabs(text)
    .split("\n")
    .flatMap((line) => {
      if (visibleWidth(line) <= width) return [line];
      if (/^[ -~]*$/.test(line)) return line.match(new RegExp(`.{1,${width}}`, "g")) ?? [];
      const rows: string[] = [];
      // Only a row's worth is segmented at a time, because Node takes quadratic time over a long text.
      for (let at = 0; at < line.length; at += rows.at(-1)?.length ?? 0)
        rows.push(firstRowOf(line.slice(at, at + width * MAX_UNITS_IN_A_CELL), width));
      return rows;
    });
}

/** Wraps untrusted text between words. `mark` goes before the first line, and the others are indented as far. */
export function paragraph(text: string, { width, paint }: Look, style?: Style, mark = ""): string[] {
  const indent = " ".repeat(visibleWidth(mark));
  return wrapTextWithAnsi(expandTabs(sanitize(text)), Math.max(width - indent.length, 2)).map(
    (line, index) => (index === 0 ? mark : indent) + (style ? paint(style, line) : line),
  );
}
