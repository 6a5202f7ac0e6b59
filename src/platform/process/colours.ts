import { stripVTControlCharacters } from "node:util";

/** A code that is longer than this is taken for text, so that a stray escape cannot hold output back. */
const LONGEST_CODE = 2048;
// eslint-disable-next-line no-control-regex -- Terminal codes are made of control characters.
const UNFINISHED_CODE = /\x1b(\[[0-?]*|\][^\x07\x1b\n]*\x1b?|[()])?$/;

/** Removes terminal codes from text that arrives in chunks. A code that a chunk cuts is held back until the next. */
export function colourStripper(): { write(chunk: string): string; end(): string } {
  let held = "";
  return {
    write(chunk) {
      const text = held + chunk;
      held = UNFINISHED_CODE.exec(text.slice(-LONGEST_CODE))?.[0] ?? "";
      return stripVTControlCharacters(text.slice(0, text.length - held.length));
    },
    end: () => stripVTControlCharacters(held),
  };
}
