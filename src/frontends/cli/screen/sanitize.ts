import { stripVTControlCharacters } from "node:util";
import { revealHidden } from "../../../protocol/request-display.js";

/** Removes control sequences, so that text from a model or a file cannot control the terminal. */
export function sanitize(text: string): string {
  return stripVTControlCharacters(text).replace(/(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, "");
}

/** For one line that Skein has styled: the styles stay, and every other control character goes. */
export function sanitizeStyled(line: string): string {
  // eslint-disable-next-line no-control-regex
  return line.replace(/(\x1b\[[\d;]*m)|[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, "$1");
}

export function sanitizeLine(text: string): string {
  return sanitize(text).replace(/\s+/g, " ").trim();
}

/** For text that the user must approve: invisible characters are escaped instead of removed. */
export function exactLine(text: string): string {
  return revealHidden(text).replaceAll("\n", "\\n");
}

/** JSON.stringify does not escape U+007F to U+009F, and some terminals obey those characters. */
export function sanitizedJson(value: unknown): string {
  return JSON.stringify(value).replace(
    /\p{Cc}/gu,
    (character) => `\\u00${character.charCodeAt(0).toString(16)}`,
  );
}
