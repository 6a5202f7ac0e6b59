import type { Word } from "./words.js";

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

/** The options that are in `list`. Programs take any start of a long option for the whole. */
export function among(options: Option[], list = ""): Option[] {
  const listed = names(list);
  return options.filter(({ name }) =>
    listed.some((one) => one === name || (name.startsWith("--") && one.startsWith(name))),
  );
}

export const has = (options: Option[], list?: string): boolean => among(options, list).length > 0;

export const valuesOf = (options: Option[]): Word[] => options.flatMap(({ value }) => value ?? []);
