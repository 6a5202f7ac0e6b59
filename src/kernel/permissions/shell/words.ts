/** One word of a command, after the shell has removed its quotes. */
export interface Word {
  /** As written. */
  raw: string;
  /** For an `unknown` word, the part before the first thing that the shell fills in. */
  value: string;
  kind: "plain" | "glob" | "unknown";
}

export const plainWord = (value: string): Word => ({ raw: value, value, kind: "plain" });
export const unknownWord = (raw: string): Word => ({ raw, value: "", kind: "unknown" });

const PIECE = /'([^']*)'|"((?:[^"\\]|\\.)*)"|\$'((?:[^'\\]|\\[nt])*)'|\\(.)|([^'"\\$`<>(]+|\$$)/sy;
const EXPANDS = /(?<!\\)(?:\\\\)*(?:`|\$[^\s|)/\\.,])/;

export function readWord(raw: string, home: string): Word {
  const tilde = /^~(?=\/|$)/.test(raw);
  if (!tilde && raw.startsWith("~")) return unknownWord(raw);
  let value = tilde ? home : "";
  let bare = "";
  for (let at = tilde ? 1 : 0; at < raw.length; at = PIECE.lastIndex) {
    PIECE.lastIndex = at;
    const piece = PIECE.exec(raw);
    if (!piece) return { raw, value: /[{*?[]/.test(bare) ? "" : value, kind: "unknown" };
    const [, single, double, ansi, escaped, unquoted] = piece;
    if (double !== undefined && (EXPANDS.test(double) || double.includes("$\\\n"))) return unknownWord(raw);
    value +=
      single ??
      double?.replace(/\\([$`"\\])|\\\n/g, "$1") ??
      ansi?.replaceAll("\\n", "\n").replaceAll("\\t", "\t") ??
      escaped?.replace("\n", "") ??
      unquoted;
    bare += unquoted ?? "_";
  }
  const brace = bare.indexOf("{");
  if (brace >= 0 && /,|\.\./.test(bare.slice(brace, bare.lastIndexOf("}") + 1))) return unknownWord(raw);
  const wild = (text: string): number => text.replace(/[^*?[]/g, "").length;
  if (wild(bare) === 0 || raw === "[") return { raw, value, kind: "plain" };
  return wild(bare) === wild(value) ? { raw, value, kind: "glob" } : unknownWord(raw);
}

/** The name of the program, whatever folder it is called from. */
export function programOf(words: Word[]): string {
  return (words[0]?.value ?? "").replace(/^.*\//s, "").replace(/\.exe$/i, "");
}
