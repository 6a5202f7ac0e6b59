import { Fields, plain } from "./fields.js";
import type { Entry } from "./front-matter.js";
import type { Reading, Scope } from "./reading.js";

/** The first of two entries with one key counts. A blank one is absent. */
export function fieldsOf(file: string, entries: Entry[], scope: Scope, reading: Reading): Fields {
  const lineOf = ([key]: (string | number)[]): number =>
    entries.find((entry) => entry.key === key)?.line ?? 1;
  const filled = entries.filter(({ value }) => value !== "" && value !== null);
  const firsts = filled.filter(
    (entry) => entry === filled.find(({ key }) => plain(key) === plain(entry.key)),
  );
  const values = Object.fromEntries(firsts.map(({ key, value }) => [key, value]));
  return new Fields(values, reading.source(file, scope, lineOf));
}

export function isMarkdown(file: string): boolean {
  return /\.md$/i.test(file);
}

/** Loads files side by side. It keeps the first of each name, and reports the others. */
export async function loadEach<Item extends { name: string; file?: string }>(
  files: string[],
  reading: Reading,
  load: (file: string) => Promise<Item | undefined>,
): Promise<Item[]> {
  const items = await Promise.all(files.map((file) => reading.attempt(file, () => load(file))));
  const firsts = new Map<string, Item>();
  for (const item of items) {
    if (!item) continue;
    const first = firsts.get(item.name);
    if (!first) firsts.set(item.name, item);
    else {
      const message = `The name ${item.name} is taken by ${first.file}, so this file is not used. Rename one.`;
      reading.problems.push({ file: item.file ?? "", line: 1, severity: "warning", message });
    }
  }
  return [...firsts.values()];
}

/** Of several with one name, the last. Sorted by name. */
export function overriding<Item extends { name: string }>(items: Item[]): Item[] {
  const lasts = new Map(items.map((item) => [item.name, item]));
  return [...lasts.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}
