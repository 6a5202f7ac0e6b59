import { among, has, readArguments, valuesOf } from "./options.js";
import { programOf, type Word } from "./words.js";

/** The files that a well-known command names, so that path rules bind it even where a rule allows it. */
export function filesOf(words: Word[]): { reads: Word[]; writes: Word[] } {
  const program = programOf(words);
  const rest = words.slice(1);
  switch (program) {
    case "rm":
    case "rmdir":
    case "unlink":
    case "mkdir":
    case "touch":
    case "tee":
    case "truncate":
    case "shred":
    case "chmod":
    case "chown":
      return { reads: [], writes: readArguments(rest).operands };
    case "cp":
    case "mv":
    case "ln":
    case "install": {
      const { options, operands } = readArguments(rest, "-t --target-directory");
      const target = valuesOf(among(options, "-t --target-directory"))[0] ?? operands.at(-1);
      if (!target) return { reads: [], writes: [] };
      const reads = operands.filter((word) => word !== target);
      const inside = reads.map((word) => ({ ...word, value: `${target.value}/${programOf([word])}` }));
      return {
        reads,
        writes: [target, ...(target.kind === "plain" ? inside : []), ...(program === "mv" ? reads : [])],
      };
    }
    case "sed":
    case "perl": {
      const { options, operands } = readArguments(rest, "-e -f --expression --file");
      const files = operands.slice(has(options, "-e -f --expression --file") ? 0 : 1);
      return { reads: files, writes: has(options, "-i --in-place") ? files : [] };
    }
    case "sort": {
      const { options, operands } = readArguments(rest, "-o -k -t --output");
      return { reads: operands, writes: valuesOf(among(options, "-o --output")) };
    }
    case "dd": {
      const operand = (key: string): Word[] =>
        rest
          .filter(({ value }) => value.startsWith(key))
          .map((word) => ({ ...word, value: word.value.slice(3) }));
      return { reads: operand("if="), writes: operand("of=") };
    }
    case "source":
    case ".":
    case "cat":
    case "head":
    case "tail":
    case "less":
    case "more":
    case "grep":
    case "rg":
    case "awk":
      return { reads: readArguments(rest).operands, writes: [] };
    default:
      return { reads: [], writes: [] };
  }
}
