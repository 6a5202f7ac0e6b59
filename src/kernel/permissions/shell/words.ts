/** One word of a command, after the shell has removed its quotes. */
export interface Word {
  /** As written. */
  raw: string;
  /** For an `unknown` word, only the part before the first shell expansion. */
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

export interface Option {
  /** With its dashes: `-o`, `--output`. */
  name: string;
  value?: Word;
}

export interface Arguments {
  options: Option[];
  operands: Word[];
}

export const names = (list: string): string[] => list.split(/\s+/).filter(Boolean);

/**
 * Splits arguments as getopt does. `valued` lists the options that take a value.
 * With `inOrder`, all from the first operand on are operands.
 */
export function readArguments(words: Word[], valued = "", inOrder = false): Arguments {
  const takesValue = new Set(names(valued));
  const options: Option[] = [];
  const operands: Word[] = [];
  const rest = words.toReversed();
  for (let word = rest.pop(); word; word = rest.pop()) {
    const text = word.value;
    if (word.kind === "plain" && text === "--") break;
    if (!/^-./s.test(text)) {
      operands.push(word);
      if (inOrder) break;
    } else if (text.startsWith("--")) {
      const [name = text] = text.split("=", 1);
      if (name !== text) options.push({ name, value: { ...word, value: text.slice(name.length + 1) } });
      else options.push({ name, value: takesValue.has(name) ? rest.pop() : undefined });
    } else {
      for (let at = 1; at < text.length; at++) {
        const name = `-${text[at]}`;
        if (!takesValue.has(name)) options.push({ name });
        else {
          const attached = text.slice(at + 1);
          options.push({ name, value: attached ? { ...word, value: attached } : rest.pop() });
          break;
        }
      }
    }
  }
  return { options, operands: [...operands, ...rest.reverse()] };
}

/** The options that are in `list`. A prefix of a long option counts too, since programs accept abbreviations. */
export function among(options: Option[], list = ""): Option[] {
  const listed = names(list);
  return options.filter(({ name }) =>
    listed.some((one) => one === name || (name.startsWith("--") && one.startsWith(name))),
  );
}

export const has = (options: Option[], list?: string): boolean => among(options, list).length > 0;

export const valuesOf = (options: Option[]): Word[] => options.flatMap(({ value }) => value ?? []);

/** What a command that changes nothing looks at. */
export interface ReadOnlyUse {
  paths: Word[];
  /** The command prints the contents of files below a folder. */
  deep?: boolean;
  /** The command obeys the settings of the git repository that holds this folder. */
  repository?: Word;
}

export const HERE = plainWord(".");
export const orHere = (paths: Word[]): Word[] => (paths.length > 0 ? paths : [HERE]);
