import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import fc from "fast-check";
import { readEvents } from "../../../src/app/index.js";
import { user } from "../../support/cli.js";
import { folder } from "../../support/scratch.js";
import { assertNoRejections, call, delay, standIn, stopWith, type Script } from "../../support/stand-in.js";
import { briefOf, workflow } from "../../support/workflows.js";

const SEED = Number(process.env.SKEIN_SEED ?? 2026);
const WORKFLOWS = Number(process.env.SKEIN_RUNS ?? 5);

/** Each expression takes the text `x`, and gives a text that depends on every agent in it. */
const { expression } = fc.letrec<{ expression: string }>((tie) => ({
  expression: fc.oneof(
    { maxDepth: 3, depthSize: "large" },
    fc.constantFrom(
      "ask(x)",
      "ask('same')",
      "ask(x + ' reads')",
      "ask(x + ' fails')",
      "agent(x + ' data', { schema }).then((value) => value.text)",
      // These prompts differ from one run to the next, so only a replay of time, chance and order finds their agents.
      "ask(x + ' #' + Math.random() + Date.now())",
      "(async () => { const order = []; await parallel([1, 2, 3].map((n) => async () => order.push(await ask(x + n)))); return ask(x + ' #' + order) })()",
      "Promise.race([ask(x + 'p'), ask(x + 'q')]).then((first) => ask(x + ' #' + first))",
      "new Promise((wake) => setTimeout(wake, 5)).then(() => ask(x + ' #' + Date.now()))",
    ),
    fc.tuple(tie("expression"), tie("expression")).map(([a, b]) => `(${a}).then((x) => ${b})`),
    fc
      .array(tie("expression"), { minLength: 2, maxLength: 3 })
      .map((all) => `parallel([${all.map((one) => `() => ${one}`)}]).then(String)`),
    fc
      .tuple(tie("expression"), tie("expression"))
      .map(([a, b]) => `pipeline([x + 'a', x + 'b'], (x) => ${a}, (x) => ${b}).then(String)`),
  ),
}));

const scriptOf = (parts: string[]) =>
  workflow(`const ask = (text) => agent(text).then(String);
    const schema = { type: "object", required: ["text"], properties: { text: { type: "string" } } };
    let x = "start";
    ${parts.map((part, index) => `phase("Part ${index}"); x = await ${part}; log(x);`).join("\n")}
    return x`);

/** A reply depends on the prompt up to its `#`, and its delay on when it is asked. */
function model(): Script {
  let asked = 0;
  return (request) => {
    const brief = briefOf(request);
    const text = createHash("sha1").update(brief.split("#")[0]!).digest("hex").slice(0, 6);
    const wait = delay((asked++ * 7) % 23);
    if (brief.endsWith("fails")) return [wait, "No.", stopWith("refusal")];
    if (brief.endsWith("data")) return [wait, call("StructuredOutput", { text })];
    return [
      wait,
      brief.endsWith("reads") && request.turns < 2 ? call("Glob", { pattern: `${request.turns}*` }) : text,
    ];
  };
}

describe("a workflow whose process is killed", () => {
  it("ends with the result of an unbroken run, and no finished agent is asked again", async function () {
    this.timeout(WORKFLOWS * 120_000);
    const cases = fc.sample(
      fc.tuple(
        fc.array(expression, { minLength: 2, maxLength: 3 }),
        fc.array(fc.tuple(fc.nat(40), fc.nat(30), fc.nat(4)), { minLength: 4, maxLength: 4 }),
      ),
      { seed: SEED, numRuns: WORKFLOWS, unbiased: true },
    );
    const totals = { kills: 0, agents: 0, finishedBeforeAKill: 0, resumedMidway: 0 };

    for (const [parts, points] of cases) {
      const cwd = folder({ "job.js": scriptOf(parts) });
      const flags = ["--json", "--max-concurrent", "3", "--max-cost", "1000"];
      const unbroken = (await user(await standIn(model()), cwd).skein("workflow", "job.js", ...flags)).json;
      const expected = unbroken.at(-1);
      assert.equal(expected.status, "completed", expected.result);

      const api = await standIn(model());
      const { start, env } = user(api, cwd);
      let sessionId = "";
      const journal = async () => (sessionId ? readEvents(sessionId, { env }) : []);
      /** The agents that had finished at a kill, each with the number of requests that the stand-in had had by then. */
      const finished = new Map<string, number>();
      let last;
      for (const point of [...points, undefined]) {
        // A process that died before the script was in its journal has begun nothing.
        const started = (await journal()).some(({ type }) => type === "workflow.defined");
        const { child, printed, ended } = start(
          started ? ["resume", sessionId, ...flags] : ["workflow", "job.js", ...flags],
        );
        if (point) {
          const [share, afterMs, kind] = point;
          const strike = () => {
            if (printed.stdout.split("\n").length < 8 + Math.floor((share / 100) * unbroken.length)) return;
            child.stdout.off("data", strike);
            setTimeout(() => child.kill(kind === 0 ? "SIGINT" : "SIGKILL"), afterMs);
          };
          child.stdout.on("data", strike);
        }
        last = await ended;
        sessionId = JSON.parse(last.stdout.split("\n", 1)[0]!).sessionId;
        if (last.code === 0) break;
        totals.kills++;
        for (const event of await journal())
          if (
            event.type === "agent.ended" &&
            !event.continues &&
            event.status !== "killed" &&
            !finished.has(event.agentId)
          )
            finished.set(event.agentId, api.requests.length);
      }

      const why = `\n${scriptOf(parts)}\n${last!.stderr}`;
      const end = last!.json.at(-1);
      assert.deepEqual([end.status, end.result], ["completed", expected.result], why);
      assertNoRejections(api);

      const events = await journal();
      const made = events.flatMap((event) =>
        event.type === "agent.created" && event.depth === 2 ? event : [],
      );
      const count = (all: any[]) => all.filter(({ type }) => type === "workflow.logged").length;
      assert.equal(count(events), count(unbroken), why);
      // A race's loser may or may not be dispatched before the script ends. Every other agent is there just once.
      const kinds = (all: any[]) =>
        all
          .map(({ brief }) => brief.split("#")[0])
          .filter((brief) => !/[pq]$/.test(brief))
          .sort();
      assert.deepEqual(
        kinds(made),
        kinds(unbroken.filter(({ type, depth }) => type === "agent.created" && depth === 2)),
        why,
      );
      for (const brief of new Set(made.map((agent) => agent.brief))) {
        const askedBy = made
          .filter((agent) => agent.brief === brief)
          .map(({ agentId }) => finished.get(agentId) ?? Infinity);
        const later = api.requests
          .slice(Math.max(...askedBy))
          .filter((request) => briefOf(request) === brief);
        assert.equal(later.length, 0, `"${brief}" was asked again${why}`);
      }
      // An agent that was cut off goes on from its transcript, so its model never sees the first turn after a later one.
      const starts = events.flatMap((event) =>
        event.type === "agent.started" && event.path !== "job" ? event.agentId : [],
      );
      for (const { brief } of made.filter(
        (one) => made.filter((other) => other.brief === one.brief).length === 1,
      )) {
        const turns = api.requests
          .filter((request) => briefOf(request) === brief)
          .map((request) => request.turns);
        assert.deepEqual(turns, turns.toSorted(), why);
      }
      totals.agents += made.length;
      totals.finishedBeforeAKill += finished.size;
      totals.resumedMidway += starts.length - new Set(starts).size;
    }
    console.log(`      ${JSON.stringify(totals)}`);
    assert.ok(totals.kills >= WORKFLOWS && totals.finishedBeforeAKill > 0 && totals.resumedMidway > 0);
  });
});
