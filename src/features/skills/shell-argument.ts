import { quoteWord } from "../../platform/text.js";

/** Text that cannot start or end a command, a quotation or a redirection, wherever it stands. */
const HARMLESS = /^(?:[\p{L}\p{M}\p{N}_ @%+=:,./*?~-]|\\\w)*$/u;
const QUOTED_DOCUMENT = /<<-?\s*(['"])(\w+)\1[^\n]*\n([^]*)$/;
/** After one of these, the quotation marks alone no longer tell how Bash reads the text. */
const UNCLEAR = /^(?:`|<<|\$'|\$\{|\(\()/;

/**
 * Writes an argument so that the shell takes it as text. `before` is the command up to its place, and `words` are what
 * it becomes outside quotation marks. Undefined if there is no sure way.
 */
export function shellArgument(
  text: string,
  words: string[],
  before: string,
  isBash: boolean,
): string | undefined {
  const [, , end, lines = ""] = (isBash && QUOTED_DOCUMENT.exec(before)) || [];
  const endsIn = (some: string): boolean => some.split("\n").some((line) => line.trim() === end);
  if (end !== undefined && !endsIn(lines)) return endsIn(text) ? undefined : text;
  switch (isBash ? quotingAfter(before) : undefined) {
    case "'":
      return quoteWord(text).slice(1, -1);
    case '"':
      return text.replace(/["$`\\]/g, "\\$&");
    case "(":
      return words.map((word) => (/^[\w@%+=:,./*?~-]+$/.test(word) ? word : quoteWord(word))).join(" ");
    default:
      return HARMLESS.test(text) ? text : undefined;
  }
}

/** The quotation mark that is open at the end of a command, `(` if none is, or undefined if that is unclear. */
function quotingAfter(command: string): string | undefined {
  const open = ["("];
  const text = command.replace(/\$\{[\w.]+\}/g, "x").replaceAll("<<<", "<");
  for (let at = 0; at < text.length; at++) {
    const [character = "", inside, rest] = [text[at], open.at(-1), text.slice(at)];
    if (inside === "'") {
      if (character === "'") open.pop();
    } else if (character === "\\") {
      if (++at === text.length) return undefined;
    } else if (inside === '"') {
      if (/^(?:`|\$\{|\$\(\()/.test(rest)) return undefined;
      if (character === '"') open.pop();
      else if (rest.startsWith("$(")) open.push(text.charAt(++at));
    } else if (character === "#" && /^$|[\s;&|(]/.test(text.charAt(at - 1))) {
      at = text.indexOf("\n", at);
      if (at < 0) return undefined;
    } else if (UNCLEAR.test(rest)) return undefined;
    else if (`'"(`.includes(character)) open.push(character);
    else if (character === ")") open.pop();
  }
  return text.endsWith("$") && open.at(-1) !== "'" ? undefined : open.at(-1);
}
