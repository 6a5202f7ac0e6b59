import type { Listing } from "./listing.js";

function wordsOf(text: string): string[] {
  const spaced = text.replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2").toLowerCase();
  return (spaced.match(/[\p{L}\p{N}]+/gu) ?? []).map((word) => word.replace(/(?<=...)s$/, ""));
}

/** The best matches first. A word counts for more in a name than in a description, and the rarer it is. */
export function searchTools(tools: Listing[], query: string, limit: number): Listing[] {
  const wanted = query
    .replace(/^\s*select:/, "")
    .split(",")
    .map((name) => name.trim());
  const exact = tools.filter(
    ({ name, tool }) => wanted.includes(name) || (query.includes("select:") && wanted.includes(tool)),
  );
  if (exact.length > 0) return exact;

  const entries = tools.map((tool) => ({
    tool,
    name: wordsOf(`${tool.server} ${tool.tool}`),
    description: wordsOf(tool.description),
    score: 0,
  }));
  for (const word of new Set(wordsOf(wanted.join(" ")))) {
    const has = (words: string[]): number =>
      Number(words.some((other) => other === word || (word.length > 3 && other.includes(word))));
    const weights = entries.map(({ name, description }) => 3 * has(name) + has(description));
    const rarity = Math.log(1 + tools.length / (weights.filter(Boolean).length || 1));
    for (const [index, entry] of entries.entries()) entry.score += rarity * (weights[index] ?? 0);
  }
  const ranked = entries.filter(({ score }) => score > 0).sort((a, b) => b.score - a.score);
  return ranked.slice(0, limit).map(({ tool }) => tool);
}
