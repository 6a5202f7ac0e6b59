export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
}

/** The median, with the least and the most. */
export function spread(values, digits = 0) {
  if (!values.every(Number.isFinite)) return "not measured";
  const [middle, least, most] = [median(values), Math.min(...values), Math.max(...values)].map((n) =>
    n.toFixed(digits),
  );
  return least === most ? middle : `${middle} (${least}–${most})`;
}

/** Prints objects with the same keys as a Markdown table, ready for the docs. */
export function printTable(rows) {
  const columns = [...new Set(rows.flatMap(Object.keys))];
  const lines = [
    columns,
    columns.map(() => "---"),
    ...rows.map((row) => columns.map((key) => String(row[key] ?? ""))),
  ];
  const widths = columns.map((_, i) => Math.max(...lines.map((line) => line[i].length)));
  console.log(
    `\n${lines.map((line) => `| ${line.map((cell, i) => cell.padEnd(widths[i])).join(" | ")} |`).join("\n")}`,
  );
}

/**
 * Runs each of `trials` once a round, starting one further on each time, so that drift falls on all alike.
 * Gives `{samples, error}` by name. One that throws is not run again.
 */
export async function interleave(rounds, trials) {
  const names = Object.keys(trials);
  const results = Object.fromEntries(names.map((name) => [name, { samples: [] }]));
  for (let round = 0; round < rounds; round++) {
    for (const turn of names.keys()) {
      const name = names[(round + turn) % names.length];
      if (results[name].error) continue;
      try {
        results[name].samples.push(await trials[name](round));
      } catch (error) {
        results[name].error = error;
      }
    }
  }
  return results;
}
