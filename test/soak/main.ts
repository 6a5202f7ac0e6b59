/** The soak's command line. `scripts/soak.js` bundles it beside a copy of the engine. */
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { violationsIn } from "./checks/index.js";
import { retireHosts } from "./life.js";
import { planOf } from "./plan.js";
import { acrossProviders } from "./providers.js";
import { play } from "./seed.js";
import { occurrencesIn, Tally } from "./tally.js";

export { play, retireHosts };

/** Resolves to the seeds that failed. Their folders are kept. */
export async function soak(seeds: number[], jobs: number, print: (text: string) => void, mixes = false) {
  const tally = new Tally("what happened");
  const failed: number[] = [];
  const broken = new Tally("the check that failed");
  const startedAt = Date.now();
  let done = 0;

  async function run(seed: number) {
    const plan = mixes ? acrossProviders(planOf(seed)) : planOf(seed);
    if (seeds.length === 1) print(inspect(plan, { depth: null, breakLength: 140, compact: 4 }));
    const evidence = await play(plan);
    const violations = violationsIn(evidence);
    tally.add(occurrencesIn(evidence));
    broken.add(violations.map((violation) => violation.split(":")[0]!));
    if (violations.length === 0) return rmSync(evidence.root, { recursive: true });
    writeFileSync(join(evidence.root, "log.txt"), evidence.diary.log.join("\n"));
    writeFileSync(join(evidence.root, "evidence.json"), JSON.stringify(evidence, null, 1));
    throw [`Its files are in ${evidence.root}`, ...violations].join("\n  ");
  }

  const queue = seeds.values();
  const job = async () => {
    for (const seed of queue) {
      await run(seed).catch((error) => {
        failed.push(seed);
        print(`Seed ${seed} FAILED. ${error.stack ?? error}`);
      });
      if (++done % 50 === 0) print(`${done} of ${seeds.length} seeds have run.`);
    }
  };
  await Promise.all(Array.from({ length: jobs }, job));
  await retireHosts();

  const seconds = Math.round((Date.now() - startedAt) / 1000);
  print(`\n${tally}\n\n${seeds.length - failed.length} of ${seeds.length} seeds passed, in ${seconds} s.`);
  if (failed.length > 0)
    print(
      `\n${broken}\n\nFailed: ${failed.join(",")}. Replay one with: npm run soak -- --seeds ${failed[0]}${mixes ? " --providers" : ""}`,
    );
  return failed;
}
