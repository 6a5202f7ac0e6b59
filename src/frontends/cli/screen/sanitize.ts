import { stripVTControlCharacters } from "node:util";
import { revealHidden } from "../../../protocol/request-display.js";

/** Text from a model or a file, without anything that a terminal would obey. */
export function sanitize(text: string): string {
  return stripVTControlCharacters(text).replace(/(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, "");
}

export function sanitizeLine(text: string): string {
  return sanitize(text).replace(/\s+/g, " ").trim();
}

/** For what the user is asked to approve: nothing is dropped, and what would be invisible is spelled out. */
export function exactLine(text: string): string {
  return revealHidden(text).replaceAll("\n", "\\n");
}

/** JSON leaves the second range of control characters as they are, and some terminals obey them. */
export function sanitizedJson(value: unknown): string {
  return JSON.stringify(value).replace(
    /\p{Cc}/gu,
    (character) => `\\u00${character.charCodeAt(0).toString(16)}`,
  );
}
