import widthOf from "string-width";
import { sanitizeLine } from "./sanitize.js";
import type { Output } from "./output.js";

const graphemes = new Intl.Segmenter();

/** Cuts a line to `columns` cells of the terminal. */
export function fit(line: string, columns: number): string {
  if (widthOf(line) <= columns) return line;
  let kept = "";
  let left = columns - 1;
  for (const { segment } of graphemes.segment(line)) {
    left -= widthOf(segment);
    if (left < 0) break;
    kept += segment;
  }
  return columns > 0 ? `${kept}…` : "";
}

export function pad(line: string, columns: number, side: "left" | "right" = "left"): string {
  const space = " ".repeat(Math.max(0, columns - widthOf(line)));
  return side === "left" ? line + space : space + line;
}

export function widest(lines: readonly string[]): number {
  return lines.reduce((most, line) => Math.max(most, widthOf(line)), 0);
}

/** How many rows the lines take once the terminal has wrapped them. */
export function heightOf(lines: readonly string[], columns: number): number {
  const rowsOf = (line: string): number =>
    Math.ceil(widthOf(line.replaceAll("\t", " ".repeat(8))) / columns) || 1;
  return lines.reduce((sum, line) => sum + rowsOf(line), 0);
}

/** A heading that ends in `>` is for figures, which align right. On a terminal the last column is cut to fit. */
export function printTable(out: Output, headings: string[], rows: string[][]): void {
  const keepIndent = (cell: string): string => " ".repeat(cell.search(/[^ ]|$/)) + sanitizeLine(cell);
  const cells = [
    headings.map((heading) => heading.replace(/>$/, "")),
    ...rows.map((row) => row.map(keepIndent)),
  ];
  const widths = headings.map((_, column) => widest(cells.map((row) => row[column] ?? "")));
  const room = out.columns - widths.slice(0, -1).reduce((sum, width) => sum + width + 2, 0);
  const [heading = "", ...lines] = cells.map((row) =>
    row
      .map((cell, column) => {
        if (headings[column]?.endsWith(">")) return pad(cell, widths[column] ?? 0, "right");
        return column === headings.length - 1
          ? fit(cell, Math.max(room, 24))
          : pad(cell, widths[column] ?? 0);
      })
      .join("  ")
      .trimEnd(),
  );
  out.print([out.paint("dim", heading), ...lines]);
}

/** Formats a time like 2026-03-01 14:05. */
export function localTime(at: number): string {
  return new Date(at).toLocaleString("sv-SE", { dateStyle: "short", timeStyle: "short" });
}
