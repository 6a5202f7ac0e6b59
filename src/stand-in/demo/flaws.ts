/** The loose functions that the sample project is made of. Each fails the compiler, the linter and a test. */

export interface Flaw {
  name: string;
  loose: string;
  strict: string;
  /** The test's calls, on a module `m`, and what they should give. The second shows the bug. */
  cases: [call: string, expected: string][];
}

export const FLAWS: Flaw[] = [
  {
    name: "price",
    loose: `export function priceOf(items, id) {
  var found = items.find((item) => item.id === id);
  return found.price;
}`,
    strict: `export function priceOf(items: Item[], id: string): number {
  const found = items.find((item) => item.id === id);
  return found?.price ?? 0;
}`,
    cases: [
      ['m.priceOf(items, "wool")', "4"],
      ['m.priceOf(items, "silk")', "0"],
    ],
  },
  {
    name: "label",
    loose: `export function labelOf(item) {
  var note = item.note.trim();
  return note ? item.id + " (" + note + ")" : item.id;
}`,
    strict: `export function labelOf(item: Item): string {
  const note = item.note?.trim();
  return note ? item.id + " (" + note + ")" : item.id;
}`,
    cases: [
      ["m.labelOf(items[0])", '"wool (blue)"'],
      ["m.labelOf(items[1])", '"flax"'],
    ],
  },
  {
    name: "total",
    loose: `export function totalOf(items) {
  var total = 0;
  for (var item of items) total += item.price * item.count;
  return total;
}`,
    strict: `export function totalOf(items: Item[]): number {
  let total = 0;
  for (const item of items) total += item.price * (item.count ?? 1);
  return total;
}`,
    cases: [
      ["m.totalOf([items[0]])", "8"],
      ["m.totalOf(items)", "11"],
    ],
  },
];
