import { Markdown, type MarkdownTheme } from "@earendil-works/pi-tui/dist/components/markdown.js";
import type { Paint, Style } from "../../screen/output.js";
import { sanitize } from "../../screen/sanitize.js";
import { paragraph, type Look } from "../ui/text.js";
import { highlight } from "./highlight.js";

/** Stands for the lines around a block of code, which are then left out. Sanitized text cannot hold it. */
const FENCE = "\0";

/** The parser calls itself for each quote or list that starts on one line, until the stack overflows. */
const DEEP_NESTING = /^(?:[ \t]*(?:>|[-+*][ \t]|\d+[.)][ \t])){40}/m;
/** The parser's time grows with the square of the number of these marks in one block. */
const INLINE_MARK = /[*~[]|(?<![^\W_])_/g;
const MAX_MARKS = 1000;

/** A model that is stuck in a loop writes such text. */
function isTooMuchForParser(text: string): boolean {
  const hasTooManyMarks = (block: string): boolean => (block.match(INLINE_MARK)?.length ?? 0) > MAX_MARKS;
  return DEEP_NESTING.test(text) || text.split("\n\n").some(hasTooManyMarks);
}

function themeOf(paint: Paint): MarkdownTheme {
  const as = (style: Style) => (text: string) => paint(style, text);
  const plain = (text: string): string => text;
  // Without colour, only the backticks set code apart.
  const hasColor = paint("cyan", "a") !== "a";
  return {
    heading: plain,
    link: as("blue"),
    linkUrl: as("dim"),
    code: hasColor ? as("cyan") : (text) => `\`${text}\``,
    codeBlock: plain,
    codeBlockBorder: () => FENCE,
    codeBlockIndent: "  ",
    quote: plain,
    quoteBorder: as("dim"),
    hr: as("dim"),
    listBullet: as("dim"),
    bold: as("bold"),
    italic: as("italic"),
    strikethrough: as("strikethrough"),
    underline: as("underline"),
  };
}

/** Renders a model's Markdown. Code is highlighted only in text that is finished, and so is drawn once. */
export function drawMarkdown(text: string, { width, paint }: Look, isFinished = true): string[] {
  if (width === Infinity) return sanitize(text).trim().split("\n");
  const theme = themeOf(paint);
  if (isFinished) theme.highlightCode = (code, language) => highlight(code, language, paint);
  const options = { renderLatex: false, preserveOrderedListMarkers: true };
  const source = sanitize(text)
    .replace(/^\s*\n/, "")
    .trimEnd();
  if (isTooMuchForParser(source)) return paragraph(source, { width, paint });
  return new Markdown(source, 0, 0, theme, undefined, options)
    .render(width)
    .flatMap((line) => (line.includes(FENCE) ? [] : line.trimEnd()));
}

/** How much of a reply that is still streaming consists of blocks that later text cannot change. */
export function finishedLength(text: string): number {
  let finished = 0;
  let fence: string | undefined;
  let followsBlank = false;
  for (const { 0: line, index } of text.matchAll(/[^\n]*\n|[^\n]+/g)) {
    if (fence === undefined && followsBlank && /^\S/.test(line)) finished = index;
    const [, marks, rest = ""] = /^\s*(`{3,}(?=[^`]*$)|~{3,})([^]*)/.exec(line) ?? [];
    if (fence === undefined) fence = marks;
    else if (marks?.startsWith(fence) && rest.trim() === "") fence = undefined;
    followsBlank = line.trim() === "";
  }
  return finished;
}
