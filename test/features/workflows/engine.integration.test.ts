import assert from "node:assert/strict";
import { compile } from "../../../src/features/workflows/engine/compile.js";
import type { Step } from "../../../src/features/workflows/engine/messages.js";
import { ScriptThread } from "../../../src/features/workflows/engine/script-thread.js";
import { workflow } from "../../support/workflows.js";

/** Runs a script in the real engine, and answers each call with its own prompt. */
async function run(body: string, limits = {}) {
  const thread = new ScriptThread({ memoryMb: 8, stepMs: 30_000, calls: 50, ...limits });
  const { signal } = new AbortController();
  try {
    const { meta, ...script } = await compile(workflow(body), "my (copy).js");
    const steps: Step[] = [
      await thread.step({ start: { script, args: { n: 2 }, seed: 7, now: 1000 } }, signal),
    ];
    for (let id = 1; !steps.at(-1)!.end; id++) {
      const { input } = steps.flatMap(({ calls }) => calls).find((call) => call.id === id)!;
      const answer = { id, value: (input as any).prompt, now: 1000 + id, spent: 10 * id };
      steps.push(await thread.step({ answer }, signal));
    }
    const { result, error } = steps.at(-1)!.end as { result?: string; error?: string };
    return { result, error, steps };
  } finally {
    await thread.close();
  }
}

describe("a workflow's script", () => {
  it("has the documented globals, and may declare their names itself", async () => {
    const { result, steps } = await run(`
      const check = 1, land = 2; let branches = 3; function log(text) { console.log("own", text) }
      phase("Work"); log({ a: 1 });
      const both = await parallel([() => agent("a"), () => { throw new Error("no") }]);
      const staged = await pipeline([1, 2, 3], (n) => (n === 2 ? null : agent("p" + n)), (was, item, at) => [was, item, at]);
      return [check + land + branches, args.n, both, staged, budget.total, budget.spent(), Date.now(), +new Date(), +new Date(5)]`);
    assert.deepEqual(JSON.parse(result!), [
      6,
      2,
      ["a", null],
      [["p1", 1, 0], null, ["p3", 3, 2]],
      null,
      30,
      1003,
      1003,
      5,
    ]);
    const [{ phases, logs, warnings, calls }] = steps as [Step];
    assert.deepEqual([phases, logs, warnings], [["Work"], ['own {"a":1}'], ["my (copy).js:5: Error: no"]]);
    assert.deepEqual(calls, [{ id: 1, kind: "agent", input: { prompt: "a", phase: "Work" } }]);
  });

  it("has no way to the machine", async () => {
    const { result } = await run(`
      const outer = agent.constructor("return globalThis")();
      return ["process", "require", "fetch", "std", "os", "WebAssembly", "Buffer"].filter((name) => name in outer)`);
    assert.equal(result, "[]");
  });

  const TIME = { stepMs: 150 };
  const faults: [string, string, RegExp, object?][] = [
    ["loops for ever", "await agent('a');\nlet n = 0;\nwhile (true) n++", /:4: .*computed for 0.15 s/, TIME],
    [
      "catches what stops it",
      "for (;;) try { for (;;); } catch {} finally { continue }",
      /:2: .*computed for/,
      TIME,
    ],
    ["waits in a loop for nothing", "\ndo await null; while (1)", /:3: .*computed for/, TIME],
    ["backtracks for ever", "\n/(a+)+$/.test('a'.repeat(60) + 'b')", /:3: .*computed for/, TIME],
    [
      "allocates small objects",
      "const all = [];\nfor (;;) all.push({ n: 'x'.repeat(500) })",
      /:3: .*more than 8 MB/,
    ],
    ["allocates at once", "\nawait parallel([() => new ArrayBuffer(1e9)])", /:3: .*more than 8 MB/],
    [
      "chains promises for ever",
      "const f = () => Promise.resolve().then(f);\nawait f()",
      /:[23]: .*more than 8 MB/,
    ],
    ["recurses without end", "const f = () =>\n f() + 1; f()", /:3: InternalError: stack overflow/],
    ["throws an error", "await agent('a');\nnull.x", /:3: TypeError: cannot read property 'x'/],
    ["throws a string", "\n\nthrow 'no good'", /:4: no good$/],
    [
      "asks for too many agents",
      "\nfor (;;) agent('a').catch(() => {})",
      /:3: .*50 agents.*maxWorkflowAgents/,
    ],
  ];
  for (const [what, body, expected, limits] of faults)
    it(`gets an error with its line if it ${what}`, async () => {
      const { error } = await run(body, limits);
      assert.match(error!, expected);
      assert.ok(error!.startsWith("my (copy).js:"), error);
    });
});
