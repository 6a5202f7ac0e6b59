import type { AnyNode, Expression, Program } from "acorn";
import { UsageError } from "../../../platform/errors.js";
import type { CompiledScript } from "./messages.js";

/** The part of `meta` that is written out as plain data. Nothing is run to read it. */
export type Meta = Record<string, unknown>;

interface Edit {
  at: number;
  text: string;
  /** How many characters the text replaces. */
  over?: number;
}

const LOOPS = ["WhileStatement", "DoWhileStatement", "ForStatement", "ForInStatement", "ForOfStatement"];
const NO_IMPORTS = "A workflow cannot import. Have an agent do what needs a library.";
const EXAMPLE = 'export const meta = { name: "my-workflow", description: "What it does" }';

/**
 * Turns a workflow into a function of its globals, with every line where it was. The globals are parameters of an
 * outer function, so a script may declare variables with the same names. Throws a `UsageError` with the line.
 */
export async function compile(source: string, file: string): Promise<CompiledScript & { meta: Meta }> {
  const program = await parse(source, file);
  const placeOf = (node: AnyNode): string => `${file}:${node.loc?.start.line ?? 1}`;
  const edits: Edit[] = source.startsWith("#!") ? [{ at: 0, text: "//", over: 2 }] : [];
  let meta: Meta | undefined;

  // The engine does not know on which line a loop, a wait or a thrown string is, so the script is made to say it.
  const visit = (node: AnyNode): void => {
    const place = (): string => JSON.stringify(placeOf(node));
    let around: [inner: AnyNode, before: string, after: string] | undefined;
    if (/^Import|^Export(All|Default)/.test(node.type))
      throw new UsageError(
        `${placeOf(node)}: ${node.type.startsWith("Import") ? NO_IMPORTS : "A workflow exports only its meta. Write its steps at the top level."}`,
      );
    if (node.type === "ExportNamedDeclaration") {
      if (!node.declaration) throw new UsageError(`${placeOf(node)}: Write it as: ${EXAMPLE}`);
      edits.push({ at: node.start, text: ";     ", over: "export".length });
      meta ??= metaIn(node.declaration);
    } else if (LOOPS.includes(node.type) && "body" in node)
      around = [node.body as AnyNode, `{if(--__skein.turns<0)__skein.inLoop(${place()});`, "}"];
    else if (node.type === "AwaitExpression" || node.type === "ThrowStatement")
      around = [node.argument, ` __skein.at(${place()},(`, "))"];

    for (const child of Object.values(node).flat().filter(isNode)) {
      if (child === around?.[0]) edits.push({ at: child.start, text: around[1] });
      visit(child);
      if (child === around?.[0]) edits.push({ at: child.end, text: around[2] });
    }
  };
  visit(program);
  if (!meta) throw new UsageError(`${file}:1: A workflow starts with: ${EXAMPLE}`);

  let [body, copied] = ["", 0];
  for (const { at, text, over = 0 } of edits.sort((a, b) => a.at - b.at)) {
    body += source.slice(copied, at) + text;
    copied = at + over;
  }
  const globals = "__skein,agent,parallel,pipeline,phase,log,args,budget,workflow,check,land,branches";
  return { code: `(({${globals}})=>async function(){${body}${source.slice(copied)}\n})`, file, meta };
}

async function parse(source: string, file: string): Promise<Program> {
  const acorn = await import("acorn");
  try {
    return acorn.parse(source, {
      ecmaVersion: "latest",
      locations: true,
      allowAwaitOutsideFunction: true,
      allowReturnOutsideFunction: true,
      allowImportExportEverywhere: true,
    });
  } catch (error) {
    const { message, loc } = error as SyntaxError & { loc?: { line: number; column: number } };
    const where = loc ? `${file}:${loc.line}:${loc.column + 1}` : file;
    throw new UsageError(`${where}: SyntaxError: ${message.replace(/ \(\d+:\d+\)$/, "")}`);
  }
}

function isNode(value: unknown): value is AnyNode {
  return typeof value === "object" && value !== null && "type" in value && "start" in value;
}

function metaIn(declaration: AnyNode): Meta | undefined {
  if (declaration.type !== "VariableDeclaration") return undefined;
  const { init } =
    declaration.declarations.find(({ id }) => id.type === "Identifier" && id.name === "meta") ?? {};
  return init?.type === "ObjectExpression" ? (literalOf(init) as Meta) : undefined;
}

/** The value of an expression that is plain data. Any other part of it is undefined. */
function literalOf(node: AnyNode | Expression | null): unknown {
  switch (node?.type) {
    case "Literal":
      return node.value;
    case "TemplateLiteral":
      return node.expressions.length === 0 ? node.quasis[0]?.value.cooked : undefined;
    case "BinaryExpression": {
      const [left, right] = [literalOf(node.left), literalOf(node.right)];
      return node.operator === "+" && typeof left === "string" && typeof right === "string"
        ? left + right
        : undefined;
    }
    case "ArrayExpression":
      return node.elements.map(literalOf);
    case "ObjectExpression":
      return Object.fromEntries(
        node.properties.flatMap((one) =>
          one.type === "Property"
            ? [
                [
                  one.key.type === "Identifier" ? one.key.name : String(literalOf(one.key)),
                  literalOf(one.value),
                ],
              ]
            : [],
        ),
      );
    default:
      return undefined;
  }
}
