// What orchestration adds to the model's own time: Skein beside a bare SDK loop and its peers.
import { join } from "node:path";
import { floor, peers, skein } from "./support/contenders.js";
import { interleave, median, printTable, spread } from "./support/figures.js";
import { createLedger, runJob } from "./support/job.js";

function printResults(results, { agents }) {
  const column = (name, field) => results[name].samples.map((sample) => sample[field]);
  const floorMs = median(column("floor", "wallMs"));
  const done = Object.keys(results).filter((name) => !results[name].error);
  printTable(
    done.map((name) => {
      const middle = (field) => median(column(name, field));
      return {
        contender: name,
        "wall ms": spread(column(name, "wallMs")),
        "× floor": (middle("wallMs") / floorMs).toFixed(2),
        "added ms": (middle("wallMs") - floorMs).toFixed(0),
        "ms an agent": (middle("wallMs") / agents).toFixed(0),
        "dispatch ms": spread(column(name, "dispatchMs")),
        "peak MB": spread(column(name, "peakMb")),
        "MB an agent": spread([middle("peakMb") / agents], 1),
        "at once": spread(column(name, "atOnce")),
        requests: spread(column(name, "requests")),
        "prompt K tokens": (middle("promptTokens") / 1000).toFixed(0),
        "input $": middle("inputUsd").toFixed(3),
      };
    }),
  );
  for (const [name, { error }] of Object.entries(results))
    if (error) console.log(`\n${name} has no figures: ${error.message}`);
}

export async function run({ dir, quick, rounds, capMs, ...options }) {
  const turns = quick ? 3 : 20;
  const cwd = await createLedger(join(dir, "ledger"), turns);
  let firstRequests;
  const own = await skein(dir);
  const contenders = [own, await floor(dir, () => firstRequests)];
  if (options.peers) {
    const installed = await peers(dir, options.peersDir).catch((error) => {
      console.log(`The peers could not be installed: ${error.message}`);
      return [];
    });
    contenders.push(...installed);
  }
  const trialsOf = (job, list) =>
    Object.fromEntries(list.map((one) => [one.name, () => runJob(one, job, capMs)]));

  // Unmeasured: a first run fills the disk cache and sets up a contender's home.
  await interleave(
    1,
    trialsOf(
      { cwd, turns, agents: 1, replyMs: 0 },
      contenders.filter(({ name }) => name !== "floor"),
    ),
  );
  for (const agents of options.agents ?? (quick ? [4] : [1, 8, 32, 256])) {
    ({ firstRequests } = await runJob(own, { cwd, turns: 0, agents, replyMs: 0 }, capMs));
    for (const replyMs of options.replyMs ?? (quick ? [50] : [0, 200])) {
      const job = { cwd, turns, agents, replyMs };
      console.log(`\n### ${agents} × ${turns} tool calls, ${replyMs} ms a reply`);
      const results = await interleave(rounds, trialsOf(job, contenders));
      const failure = results.Skein.error ?? results.floor.error;
      if (failure) throw failure;
      printResults(results, job);
    }
  }
}
