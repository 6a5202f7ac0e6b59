import {
  findNodeAtLocation,
  getNodeValue,
  parseTree,
  printParseErrorCode,
  type Node,
  type ParseError,
} from "jsonc-parser";
import { Fields, plain } from "./field-schemas.js";
import { UnreadableFile, type KeyPath, type ConfigReader, type Scope } from "./config-reader.js";

/** A duplicate of one of these keys would hide the first, and the restrictions in it. */
const GUARDS = new Set(["permissions", "deny", "ask"]);

/** Comments and trailing commas are allowed, and an empty file is an empty object. */
export function parseJson(file: string, text: string, scope: Scope, reader: ConfigReader): Fields {
  const lineAt = (offset: number): number => text.slice(0, offset).split("\n").length;
  const errors: ParseError[] = [];
  const root = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  if (errors[0]) {
    const fault = printParseErrorCode(errors[0].error).replace(/\B[A-Z]/g, " $&");
    // Only punctuation is quoted, because the rest of the line may hold a secret.
    const found = text.slice(errors[0].offset).match(/^[^\w\s]{1,3}/)?.[0] ?? "";
    const reason = `This is not valid JSON (${fault.toLowerCase()}${found === "" ? "" : ` at ${found}`}). Fix it or remove the file.`;
    throw new UnreadableFile(file, reason, lineAt(errors[0].offset));
  }
  if (root && root.type !== "object") throw new UnreadableFile(file, "It must hold one object, in { }.", 1);

  for (const key of root ? repeatedKeys(root) : []) {
    const [name, line] = [String(key.value), lineAt(key.offset)];
    const message = `"${name}" is there twice, and one hides the other. Join them.`;
    if (GUARDS.has(plain(name))) throw new UnreadableFile(file, message, line);
    reader.warn(file, line, message);
  }

  const lineOf = (at: KeyPath): number => {
    const node = root && findNodeAtLocation(root, [...at]);
    if (node) return lineAt((node.parent?.type === "property" ? node.parent : node).offset);
    return at.length > 0 ? lineOf(at.slice(0, -1)) : 1;
  };
  const values = root ? (getNodeValue(root) as Record<string, unknown>) : {};
  return new Fields(values, reader.source(file, scope, lineOf));
}

function repeatedKeys({ type, children = [] }: Node): Node[] {
  const seen = new Set<string>();
  const keys = type === "object" ? children.flatMap((property) => property.children?.[0] ?? []) : [];
  const repeated = keys.filter((key) => {
    const name = String(key.value);
    return seen.size === seen.add(GUARDS.has(plain(name)) ? plain(name) : name).size;
  });
  return [...repeated, ...children.flatMap(repeatedKeys)];
}
