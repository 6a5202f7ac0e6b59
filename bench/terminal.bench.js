// How soon a conversation takes keys, and how fast it echoes them while agents stream.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { peers as installPeers, skein } from "./support/contenders.js";
import { openTerminal } from "./support/conversations.js";
import { interleave, median, printTable, spread } from "./support/figures.js";
import { createLedger, startService, TASK } from "./support/job.js";

/** A key can be lost while a program starts, so it is pressed again this often until it shows. */
const REPEAT_MS = 50;
/** The time between keys is no multiple of a frame's, so that they fall on every part of one. */
const KEY_GAP_MS = 73;
const KEYS_IN_A_LINE = 20;
const TURNS = 200;

/** Each key is a letter that nothing else prints. A screen that redraws its line repeats only the earlier ones. */
const letter = (index) => String.fromCodePoint(0x430 + (index % (2 * KEYS_IN_A_LINE)));

async function inTerminal(contender, job, capMs, work) {
  const service = await startService(job, contender.dialect);
  let terminal;
  try {
    terminal = await openTerminal(contender, { url: service.url, cwd: job.cwd, capMs });
    const { startedAt, shownAt } = await terminal.start();
    const echoed = terminal.sees(/§/);
    terminal.type("§");
    const repeat = setInterval(() => terminal.type("§"), REPEAT_MS);
    const readyAt = await echoed.finally(() => clearInterval(repeat));
    return {
      shownMs: shownAt - startedAt,
      readyMs: readyAt - startedAt,
      ...(await work?.(terminal, service)),
    };
  } finally {
    await terminal?.close();
    service.stop();
  }
}

async function typeWhileStreaming(terminal, service, { agents, keys, capMs }) {
  // Enter is sent by itself, because a program may take a burst that ends in it for a paste.
  for (const text of ["\x15", TASK, "\r"]) await sleep(500).then(() => terminal.type(text));
  const deadline = performance.now() + capMs;
  let before;
  while ((before = await service.report()).atOnce < agents) {
    if (performance.now() > deadline) throw new Error(`only ${before.atOnce} of ${agents} agents started`);
    await sleep(250);
  }
  const delays = [];
  while (delays.length < keys) {
    const key = letter(delays.length);
    const echoed = terminal.sees(new RegExp(key));
    const sentAt = terminal.type(key);
    delays.push((await echoed) - sentAt);
    if (delays.length % KEYS_IN_A_LINE === 0) terminal.type("\x15");
    await sleep(KEY_GAP_MS);
  }
  const after = await service.report();
  if (after.rejection) throw new Error(`the stand-in refused a request: ${after.rejection}`);
  if (after.finished > 0 || after.requests === before.requests)
    throw new Error("the agents were not all at work for as long as keys were typed");
  const sorted = delays.toSorted((a, b) => a - b);
  return { medianMs: median(delays), p99Ms: sorted[Math.ceil(keys * 0.99) - 1], longestMs: sorted.at(-1) };
}

function table(results, columns) {
  return Object.entries(results).map(([name, { samples, error }]) => ({
    contender: name,
    ...(error
      ? { failed: error.message }
      : Object.fromEntries(
          Object.entries(columns).map(([heading, field]) => [
            heading,
            spread(samples.map((one) => one[field])),
          ]),
        )),
  }));
}

export async function run({ dir, quick, rounds, capMs, peers, peersDir }) {
  const [agents, keys] = quick ? [4, 30] : [64, 200];
  const cwd = await createLedger(join(dir, "ledger"), TURNS);
  const job = { cwd, agents, turns: TURNS, replyMs: 0, paceMs: 20, words: 120 };
  const contenders = [await skein(dir), ...(peers ? await installPeers(dir, peersDir) : [])];
  const each = (work) =>
    Object.fromEntries(contenders.map((one) => [one.name, () => inTerminal(one, job, capMs, work)]));

  // The first start of each fills the disk cache and makes its own files, and is not measured.
  await interleave(1, each());
  const starts = await interleave(rounds, each());
  printTable(table(starts, { "input box drawn ms": "shownMs", "first key echoed ms": "readyMs" }));

  const typing = each((terminal, service) => typeWhileStreaming(terminal, service, { agents, keys, capMs }));
  const echoes = await interleave(rounds, typing);
  console.log(`\nFrom a key to its echo, while ${agents} agents stream:`);
  printTable(
    table(echoes, { "median ms": "medianMs", "99th percentile ms": "p99Ms", "longest ms": "longestMs" }),
  );
  const failure = starts.Skein.error ?? echoes.Skein.error;
  if (failure) throw failure;
}
