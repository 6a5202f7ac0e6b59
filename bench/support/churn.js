// One session that dispatches wave after wave of agents, and notes its memory after each.
import { writeFileSync } from "node:fs";
import { startSession } from "../../dist/engine.js";

const [waves, table] = process.argv.slice(2);
const session = await startSession({ cwd: ".", settings: { maxAgents: 1e6, maxCostUsd: 1e6 } });
const rows = [];
while (rows.length < Number(waves)) {
  const ended = new Promise((resolve) => {
    const unsubscribe = session.subscribe(({ type }) => type === "session.ended" && resolve(unsubscribe()));
  });
  await session.send({ type: "message", text: "Another wave" });
  await ended;
  globalThis.gc();
  const { heapUsed, rss } = process.memoryUsage();
  rows.push({
    "agents ended": session.tree.agents.filter(({ parentId, end }) => parentId && end?.status === "completed")
      .length,
    "host heap MB": (heapUsed / 2 ** 20).toFixed(1),
    "resident MB": (rss / 2 ** 20).toFixed(0),
  });
}
await session.close();
writeFileSync(table, JSON.stringify(rows));
