import { revealHidden } from "../../../../protocol/request-display.js";
import { diffStyleOf } from "../../screen/output.js";
import { breakLines, type Look } from "../ui/text.js";

const HUNK = /^@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@/;

/** Draws the hunks of a unified diff with line numbers. Invisible characters are shown, as in a request. */
export function drawHunks(hunks: string, { width, paint }: Look): string[] {
  const lines = hunks.replace(/\n$/, "").split("\n");
  let [before, after] = [NaN, NaN];
  const numbers = lines.map((line) => {
    const header = HUNK.exec(line);
    if (header) [before, after] = [Number(header[1]), Number(header[2])];
    if (line.startsWith("-")) return before++;
    if (line.startsWith(" ")) before++;
    return /^[+ ]/.test(line) ? after++ : NaN;
  });
  const digits = String(numbers.reduce((most, number) => (number > most ? number : most), 0)).length;
  return lines.flatMap((line, index) => {
    if (HUNK.test(line)) return index === 0 ? [] : [paint("dim", `${" ".repeat(digits - 1)}⋮`)];
    const style = diffStyleOf(line);
    const sign = /^[-+ ]/.exec(line)?.[0] ?? "";
    // A changed line shows its carriage return, since that may be all that changed.
    const text = revealHidden(line.slice(sign.length).replace(/\r$/, style ? "␍" : ""));
    return breakLines(text, width - digits - 3).map((part, row) => {
      const number = row === 0 ? String(numbers[index] || "") : "";
      const body = `${sign.padEnd(1)} ${part}`;
      return `${paint("dim", number.padStart(digits))} ${style ? paint(style, body) : body}`;
    });
  });
}

export function drawCounts(added: number, removed: number, { paint }: Look): string {
  return `${paint("green", `+${added}`)} ${paint("red", `-${removed}`)}`;
}
