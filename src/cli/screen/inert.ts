import { stripVTControlCharacters } from "node:util";

const escape = (character: string): string => `\\u{${character.codePointAt(0)?.toString(16)}}`;

/** Text from a model or a file, without anything that a terminal would obey. */
export function inert(text: string): string {
  return stripVTControlCharacters(text).replace(/(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, "");
}

export function inertLine(text: string): string {
  return inert(text).replace(/\s+/g, " ").trim();
}

/** For what the user is asked to approve: nothing is dropped, and what would be invisible is spelled out. */
export function spelledOut(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu, escape);
}

export function exactLine(text: string): string {
  return spelledOut(text).replaceAll("\n", "\\n");
}

/** JSON leaves the second range of control characters as they are, and some terminals obey them. */
export function inertJson(value: unknown): string {
  return JSON.stringify(value).replace(
    /\p{Cc}/gu,
    (character) => `\\u00${character.charCodeAt(0).toString(16)}`,
  );
}
