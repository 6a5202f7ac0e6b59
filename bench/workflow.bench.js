// A workflow of many short agents: Skein beside a bare SDK loop at the same concurrency, and Claude Code.
import { join } from "node:path";
import { floor, peers, skein } from "./support/contenders.js";
import { interleave, median, printTable, spread } from "./support/figures.js";
import { createLedger, runJob } from "./support/job.js";

const AT_ONCE = 16;

const scriptFor = (
  agents,
) => `export const meta = { name: "ledger", description: "Read every part of the ledger" };
const parts = Array.from({ length: ${agents} }, (_, part) => part);
const reports = await pipeline(parts, (part) => agent("Read ledger part " + part + "."));
return "Parts that balance: " + reports.filter((report, part) => report?.includes("Part " + part + " balances")).length;`;

/** The same contender, allowed to run a workflow, with its concurrency set. */
function forWorkflow(contender, args, env = {}) {
  const launch = async (...given) => {
    const usual = await contender.launch(...given);
    return { ...usual, args: args(usual.args), env: { ...usual.env, ...env } };
  };
  return { ...contender, launch };
}

async function claudeCode(dir, peersDir) {
  const found = (await peers(dir, peersDir)).find(({ name }) => name.startsWith("Claude Code"));
  const allowed = (args) => args.map((word) => (word === "Agent,Read" ? "Workflow,Read" : word));
  return forWorkflow(found, allowed, { CLAUDE_CODE_WORKFLOW_MAX_CONCURRENT_AGENTS: String(AT_ONCE) });
}

function printResults(results, agents) {
  const column = (name, field) => results[name].samples.map((sample) => sample[field]);
  const floorMs = median(column("floor", "wallMs"));
  const done = Object.keys(results).filter((name) => !results[name].error);
  printTable(
    done.map((name) => ({
      contender: name,
      "wall ms": spread(column(name, "wallMs")),
      "× floor": (median(column(name, "wallMs")) / floorMs).toFixed(2),
      "added ms an agent": ((median(column(name, "wallMs")) - floorMs) / agents).toFixed(1),
      "peak MB": spread(column(name, "peakMb")),
      "at once": spread(column(name, "atOnce")),
      requests: spread(column(name, "requests")),
      "prompt K tokens": (median(column(name, "promptTokens")) / 1000).toFixed(0),
    })),
  );
  for (const [name, { error }] of Object.entries(results))
    if (error) console.log(`\n${name} has no figures: ${error.message}`);
}

export async function run({ dir, quick, rounds, capMs, ...options }) {
  const turns = 1;
  const cwd = await createLedger(join(dir, "ledger"), turns);
  const jobOf = (agents, replyMs) => ({ cwd, turns, agents, replyMs, workflow: scriptFor(agents) });
  const flags = ["--allow", "Workflow", "--max-concurrent", String(AT_ONCE)];
  const own = forWorkflow(await skein(dir), (args) => [...args, ...flags]);
  const others = [];
  if (options.peers)
    await claudeCode(dir, options.peersDir).then(
      (peer) => others.push(peer),
      (error) => console.log(`Claude Code could not be installed: ${error.message}`),
    );

  // Unmeasured: a first run fills the disk cache, sets up a contender's home, and gives the floor Skein's requests.
  const { firstRequests } = await runJob(own, jobOf(1, 0), capMs);
  for (const peer of others) await runJob(peer, jobOf(1, 0), capMs).catch(() => undefined);
  for (const agents of options.agents ?? (quick ? [40] : [1000])) {
    const bare = await floor(dir, () => ({ ...firstRequests, workflow: { agents, atOnce: AT_ONCE } }));
    for (const replyMs of options.replyMs ?? (quick ? [50] : [200])) {
      console.log(`\n### ${agents} agents, ${AT_ONCE} at once, one tool call each, ${replyMs} ms a reply`);
      const trials = [own, bare, ...others].map((one) => [
        one.name,
        () => runJob(one, jobOf(agents, replyMs), capMs),
      ]);
      const results = await interleave(rounds, Object.fromEntries(trials));
      const failure = results.Skein.error ?? results.floor.error;
      if (failure) throw failure;
      printResults(results, agents);
    }
  }
}
