/** A node of the Bash grammar's tree, as plain data. */
export interface SyntaxNode {
  type: string;
  /** The node's field name in its parent. */
  field?: string;
  start: number;
  end: number;
  children: SyntaxNode[];
}

/** Undefined for source that is not valid Bash. */
export type ParseBash = (source: string) => SyntaxNode | undefined;

const EXPANSIONS = ["command_substitution", "expansion", "simple_expansion", "arithmetic_expansion"];
const LITERAL = ["raw_string", "ansi_c_string"];
const ONE_LINE = ["command", "redirected_statement", "file_redirect", "declaration_command", "concatenation"];

/**
 * The grammar was made for highlighting, and parses a few things differently from Bash in ways that would hide a
 * command. This function detects those cases.
 */
export function isMisread(node: SyntaxNode, source: string): boolean {
  const text = source.slice(node.start, node.end);
  if (LITERAL.includes(node.type) || node.type === "heredoc_start" || node.type === "heredoc_end")
    return false;
  if (node.type === "comment") return /[^\s;&|(]/.test(source[node.start - 1] ?? " ");
  if (node.type === "heredoc_redirect") return isMisreadDocument(node, source);
  if (node.type === "string") return hidesExpansion(node, source);
  if (node.type === "command_substitution" && /^\s*`/.test(text) && /\\|`.*`.*`/s.test(text)) return true;
  // In "${a:-'…'}" single quotes do not quote.
  if (node.type === "expansion" && text.includes("'") && /`|\$\(/.test(text)) return true;
  if (node.children.length === 0) {
    const bare = text.replace(/\\./gs, "");
    if (node.type === "word" && text.includes("\n") && !text.includes("\\\n")) return true;
    return node.type !== text.trim() && /`|[$<>]\(/.test(bare);
  }
  const space = ONE_LINE.includes(node.type) ? /^([ \t]|\\\n)*$/ : /^([ \t\n]|\\\n)*$/;
  return node.children.some((child, at) => {
    const before = source.slice(node.children[at - 1]?.end ?? node.start, child.start);
    return !space.test(before) || isMisread(child, source);
  });
}

/** Whether text that the shell expands contains a substitution that the grammar failed to parse as one. */
function hidesExpansion(node: SyntaxNode, source: string): boolean {
  const seen = node.children.filter(({ type }) => EXPANSIONS.includes(type));
  const between = [...seen, { start: node.end }].map(({ start }, at) =>
    source.slice(seen[at - 1]?.end ?? node.start, start),
  );
  const hides = (text: string): boolean =>
    /`|\$[({[]/.test(text.replace(/\\(.)/gs, (_, next) => (next === "\n" ? "" : "_")));
  return between.some(hides) || seen.some((child) => isMisread(child, source));
}

function isMisreadDocument(node: SyntaxNode, source: string): boolean {
  const part = (type: string): SyntaxNode | undefined => node.children.find((child) => child.type === type);
  const [start, body, end] = [part("heredoc_start"), part("heredoc_body"), part("heredoc_end")];
  if (!start || !body || !end) return true;
  const opener = /^(?:([\w.-]+)|\\([\w.-]+)|'([^'\\]+)'|"([^"\\]+)")$/.exec(
    source.slice(start.start, start.end),
  );
  if (!opener) return true;

  const head = node.children.filter((child) => child !== body && child !== end);
  const first = source.indexOf("\n", head.at(-1)?.end) + 1;
  const lineEnd = source.indexOf("\n", end.start);
  const lines = source.slice(first, lineEnd < 0 ? undefined : lineEnd).split("\n");
  const delimiter = opener.slice(1).join("");
  const closes = (line: string): boolean => (part("<<-") ? line.replace(/^\t+/, "") : line) === delimiter;
  if (lines.findIndex(closes) !== lines.length - 1) return true;

  const expands = opener[1] !== undefined;
  if (expands && lines.some((line) => line.endsWith("\\"))) return true;
  if (expands && hidesExpansion({ ...body, start: first, end: end.start }, source)) return true;
  return isMisread({ ...node, type: "command", children: head }, source);
}
