// How long the host thread, which in the editor is the extension host, is kept from its next task.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { skein } from "./support/contenders.js";
import { printTable, spread } from "./support/figures.js";
import { createLedger, runJob } from "./support/job.js";

export async function run({ dir, quick, rounds, capMs }) {
  const [agents, turns] = quick ? [4, 3] : [32, 20];
  const job = {
    cwd: await createLedger(join(dir, "ledger"), turns),
    agents,
    turns,
    replyMs: 0,
    paceMs: 20,
    words: 60,
  };
  const DELAY_FILE = join(dir, "delay.json");
  const nodeArgs = ["--import", new URL("support/delay-probe.js", import.meta.url).href];
  const probed = await skein(dir, { nodeArgs, env: { DELAY_FILE } });
  const samples = [];
  while (samples.length < rounds) {
    await runJob(probed, job, capMs);
    samples.push(JSON.parse(await readFile(DELAY_FILE, "utf8")));
  }
  const column = (field) =>
    spread(
      samples.map((sample) => sample[field]),
      1,
    );
  printTable([
    {
      "agents streaming": agents,
      "median ms": column("p50"),
      "99th percentile ms": column("p99"),
      "longest ms": column("max"),
    },
  ]);
}
