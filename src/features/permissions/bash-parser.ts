import { setFlagsFromString } from "node:v8";
import type { TreeCursor } from "web-tree-sitter";
import type { ParseBash, SyntaxNode } from "../../kernel/permissions/shell/syntax.js";
import { asset } from "../../platform/assets.js";

/** V8's default WebAssembly tiering budget, and the largest value that it accepts. */
const TIERING_BUDGET = { usual: 1_800_000, endless: 2 ** 31 - 1 };

// Each thread has one WebAssembly runtime, so all callers share one parser.
let loading: Promise<ParseBash> | undefined;

/** Loads the Bash grammar on first use. */
export function bashParser(): Promise<ParseBash> {
  return (loading ??= load());
}

async function load(): Promise<ParseBash> {
  const { Language, Parser } = await import("web-tree-sitter");
  await Parser.init({ locateFile: () => asset("web-tree-sitter.wasm") });
  // V8 would soon optimise the grammar's one huge lexing function, which takes a second of processor time and
  // holds up the process's exit. A module takes its budget when it is instantiated, so others are unaffected.
  setFlagsFromString(`--wasm-tiering-budget=${TIERING_BUDGET.endless}`);
  const language = await Language.load(asset("tree-sitter-bash.wasm")).finally(() =>
    setFlagsFromString(`--wasm-tiering-budget=${TIERING_BUDGET.usual}`),
  );
  const parser = new Parser().setLanguage(language);
  return (source) => {
    const tree = parser.parse(source);
    const cursor = tree && !tree.rootNode.hasError ? tree.walk() : undefined;
    try {
      return cursor && copy(cursor);
    } finally {
      cursor?.delete();
      tree?.delete();
    }
  };
}

function copy(cursor: TreeCursor): SyntaxNode {
  const { nodeType: type, currentFieldName, startIndex: start, endIndex: end } = cursor;
  const children: SyntaxNode[] = [];
  if (cursor.gotoFirstChild()) {
    do children.push(copy(cursor));
    while (cursor.gotoNextSibling());
    cursor.gotoParent();
  }
  return { type, field: currentFieldName ?? undefined, start, end, children };
}
