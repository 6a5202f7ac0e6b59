/** How well a name fits what has been typed after `@` or `/`. */

/** Ignores case and accents, and so also whether a file system stores an accent apart from its letter. */
function plain(text: string): string {
  return (/[^ -~]/.test(text) ? text.normalize("NFD").replace(/\p{M}/gu, "") : text).toLowerCase();
}

/** A word or a completion without its `@` or `/`, and without the quotes around a name that needs them. */
export function nameIn(word: string): string {
  return word.slice(1).replaceAll('"', "");
}

/** The items whose name holds `typed`: exact matches, then those whose name or last part starts with it, then the rest. */
export function bestMatches<Item>(
  items: readonly Item[],
  nameOf: (item: Item) => string,
  typed: string,
): Item[] {
  const wanted = plain(typed);
  const ranks: [Item[], Item[], Item[], Item[]] = [[], [], [], []];
  for (const item of items) {
    const name = plain(nameOf(item));
    if (!name.includes(wanted)) continue;
    const last = name.slice(name.lastIndexOf("/", name.length - 2) + 1);
    const starts = name.startsWith(wanted) || last.startsWith(wanted);
    ranks[nameOf(item) === typed ? 0 : name === wanted ? 1 : starts ? 2 : 3].push(item);
  }
  return ranks.flat();
}
