import { UnreadableFile, type ConfigReader, type Scope } from "./config-reader.js";
import { Fields, isRecord, plain, spelledLike } from "./field-schemas.js";

/** Blank entries are ignored. If a key is repeated, its first value wins. */
export function fieldsOf(file: string, entries: Entry[], scope: Scope, reader: ConfigReader): Fields {
  const lineOf = ([key]: (string | number)[]): number =>
    entries.find((entry) => entry.key === key)?.line ?? 1;
  const filled = entries.filter(({ value }) => value !== "" && value !== null);
  const firsts = filled.filter(
    (entry) => entry === filled.find(({ key }) => plain(key) === plain(entry.key)),
  );
  const values = Object.fromEntries(firsts.map(({ key, value }) => [key, value]));
  return new Fields(values, reader.source(file, scope, lineOf));
}

export function isMarkdown(file: string): boolean {
  return /\.md$/i.test(file);
}

/** Loads files in parallel. Keeps the first item of each name and warns about the duplicates. */
export async function loadEach<Item extends { name: string; file?: string }>(
  files: string[],
  reader: ConfigReader,
  load: (file: string) => Promise<Item | undefined>,
): Promise<Item[]> {
  const items = await Promise.all(files.map((file) => reader.attempt(file, () => load(file))));
  const firsts = new Map<string, Item>();
  for (const item of items) {
    if (!item) continue;
    const first = firsts.get(item.name);
    if (!first) firsts.set(item.name, item);
    else {
      const message = `The name ${item.name} is taken by ${first.file}, so this file is not used. Rename one.`;
      reader.warn(item.file ?? "", 1, message);
    }
  }
  return [...firsts.values()];
}

/** Keeps the last item of each name, and sorts the items by name. */
export function overriding<Item extends { name: string }>(items: Item[]): Item[] {
  const lasts = new Map(items.map((item) => [item.name, item]));
  return [...lasts.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

export interface Entry {
  key: string;
  /** Every scalar is a string. An entry that is not valid YAML is its text as written. */
  value: unknown;
  line: number;
}

export interface FrontMatter {
  /** In the file's order. A key may come more than once. */
  entries: Entry[];
  body: string;
}

interface Span {
  key: string;
  /** The first line is the text after the key's colon. */
  lines: string[];
  line: number;
}

type ReadYaml = (text: string) => Record<string, unknown> | undefined;

const FENCE = /^---+\s*$/;
const KEY = /^["']?([A-Za-z][\w-]*)["']?\s*:(.*)$/s;
/** Matches a mistyped key: one that is indented, is a list item, or has another sign in place of its colon. */
const LOOSE_KEY = /^[\s-]*["']?([A-Za-z][\w-]*)["']?(?:\s*[:=：]|\s+(?=[A-Z[]))(.*)$/s;

/**
 * Undefined if the file has no front matter. Many files in daily use are not valid YAML, so where the whole
 * fails, each field is read alone. `known` keys end a description that runs over several lines.
 */
export async function parseFrontMatter(
  file: string,
  text: string,
  known: readonly string[],
): Promise<FrontMatter | undefined> {
  const lines = text.split("\n");
  const start = lines.findIndex((line) => line.trim() !== "");
  if (!FENCE.test(lines[start]?.trim() ?? "")) return undefined;
  const end = closingFence(lines, start);
  if (end < 0)
    throw new UnreadableFile(file, "The front matter never ends. Add a line of --- after it.", start + 1);

  const read = await yamlReader();
  const header = lines.slice(start + 1, end);
  const body = lines
    .slice(end + 1)
    .join("\n")
    .trim();
  const whole = read(header.join("\n"));
  const spans = split(header, start + 2, (line, open) => {
    const match = KEY.exec(line);
    const inProse = !whole && open !== undefined && plain(open.key) === "description";
    return match && (!inProse || spelledLike(known, match[1] ?? "")) ? match : null;
  });
  if (!whole) return { entries: spans.flatMap((span) => salvage(span, known, read)), body };
  const lineOf = (key: string): number => spans.find((span) => span.key === key)?.line ?? start + 1;
  return { entries: Object.entries(whole).map(([key, value]) => ({ key, value, line: lineOf(key) })), body };
}

/** A `---` line inside a description must not cut off the tool list that follows it. */
function closingFence(lines: string[], start: number): number {
  const fences = lines.flatMap((line, index) => (index > start && FENCE.test(line) ? [index] : []));
  const [first = -1] = fences;
  const listsTools = (line: string): boolean => /^(disallowed)?tools:/i.test(line);
  const list = lines.findIndex(listsTools);
  if (list < first) return first;
  const isExample = lines.slice(first, list).some((line) => /^(```|~~~|#|name:)/.test(line));
  return isExample ? first : (fences.find((fence) => fence > list) ?? first);
}

async function yamlReader(): Promise<ReadYaml> {
  const { parse } = (await import("yaml")).default;
  return (text) => {
    try {
      const value: unknown = parse(text, { schema: "failsafe", logLevel: "error" });
      return isRecord(value) ? value : undefined;
    } catch {
      return undefined;
    }
  };
}

/** Lines before the first key go to a span with no key. */
function split(
  lines: string[],
  firstLine: number,
  opens: (line: string, open: Span | undefined) => RegExpExecArray | null,
): Span[] {
  const spans: Span[] = [];
  for (const [index, text] of lines.entries()) {
    const [open, line] = [spans.at(-1), firstLine + index];
    const match = opens(text, open);
    if (match) spans.push({ key: match[1] ?? "", lines: [match[2] ?? ""], line });
    else if (open) open.lines.push(text);
    else spans.push({ key: "", lines: [text], line });
  }
  return spans;
}

function salvage(span: Span, known: readonly string[], read: ReadYaml): Entry[] {
  const asYaml = ({ key, lines }: Span): unknown => {
    const fields = read(`${key}: ${lines.join("\n").replace(/^\t+/gm, (tabs) => "  ".repeat(tabs.length))}`);
    return fields && Object.keys(fields).length === 1 ? fields[key] : undefined;
  };
  const value = span.key === "" ? undefined : asYaml(span);
  if (value !== undefined) return [{ key: span.key, value, line: span.line }];

  const lines = span.key === "" ? span.lines : [`${span.key}:${span.lines[0]}`, ...span.lines.slice(1)];
  const parts = split(lines, span.line, (line, open) => {
    const match = LOOSE_KEY.exec(line);
    return match && ((!open && span.key !== "") || spelledLike(known, match[1] ?? "")) ? match : null;
  });
  const asWritten = ({ lines }: Span): string =>
    lines
      .join("\n")
      .trim()
      .replace(/^[|>][+-]?\s*\n\s*/, "")
      .replace(/^(["'])(.*)\1$/s, "$2");
  return parts
    .filter(({ key }) => key !== "")
    .map((part) => ({ key: part.key, value: asYaml(part) ?? asWritten(part), line: part.line }));
}
