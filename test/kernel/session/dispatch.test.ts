import assert from "node:assert/strict";
import fc from "fast-check";
import { listDefinitions } from "../../../src/kernel/session/built-in-agents.js";
import { CallOrder } from "../../../src/kernel/session/concurrency.js";
import { kindOfDispatch, type DispatchContext } from "../../../src/kernel/session/dispatch-rules.js";
import { faultInVerdict } from "../../../src/kernel/session/tools/structured-output.js";
import { locate } from "../../../src/kernel/tools/working-folder.js";
import { head, tail } from "../../../src/platform/text.js";

const seed = 7;

describe("routing a dispatch", () => {
  const definitions = listDefinitions({
    definitions: [
      {
        name: "watcher",
        description: "",
        prompt: "",
        source: "project",
        tools: "*",
        disallowedTools: [],
        background: true,
      },
    ],
  });
  const usual: DispatchContext = {
    caller: "root",
    callerIsPersistent: false,
    addedPaths: ["teammate", "remote"],
    mode: "lead",
    forks: true,
    background: true,
    definitions,
  };
  const plan = { subagent_type: "Plan" };
  const rows: [object, Partial<DispatchContext>, string][] = [
    [{ team_name: "t", name: "n", isolation: "remote" }, {}, "teammate"],
    [{ isolation: "remote" }, {}, "remote"],
    [{ run_in_background: true }, {}, "fork"],
    [{}, { forks: false }, "foreground"],
    [{}, { caller: "foreground" }, "foreground"],
    [{}, { mode: "delegate" }, "background"],
    [plan, {}, "foreground"],
    [{ ...plan, run_in_background: true }, {}, "background"],
    [{ ...plan, run_in_background: true }, { background: false }, "foreground"],
    [{ ...plan, run_in_background: true }, { caller: "teammate", callerIsPersistent: true }, "foreground"],
    [{ subagent_type: "watcher" }, {}, "background"],
  ];
  for (const [input, context, path] of rows) {
    it(`takes ${JSON.stringify(input)} with ${JSON.stringify(context)} to ${path}`, () => {
      assert.equal(
        kindOfDispatch({ description: "d", prompt: "p", ...input }, { ...usual, ...context }).path,
        path,
      );
    });
  }

  it("refuses a path that no feature offers, and says what to leave out", () => {
    const route = (input: object) => () =>
      kindOfDispatch({ description: "d", prompt: "p", ...input }, { ...usual, addedPaths: [] });
    assert.throws(route({ team_name: "t", name: "n" }), /cannot run teammate agents.*without "team_name"/);
    assert.throws(route({ isolation: "remote" }), /cannot run remote agents.*without remote isolation/);
  });
});

describe("the order of a turn's calls", () => {
  it("runs each change alone and in its place, however long it takes to learn what each call is", async () => {
    await fc.assert(
      fc.asyncProperty(
        fc.scheduler(),
        fc.array(fc.constantFrom("read", "change", "refused"), { maxLength: 10 }),
        async (clock, kinds) => {
          const order = new CallOrder();
          const ended = new Set<number>();
          const all = kinds.map(async (kind, index) => {
            const turn = order.enter();
            await clock.schedule(Promise.resolve());
            if (kind !== "refused") {
              await turn.wait(kind === "change");
              kinds
                .slice(0, index)
                .forEach((earlier, at) =>
                  assert.ok(ended.has(at) || (kind === "read" && earlier !== "change")),
                );
              await clock.schedule(Promise.resolve());
            }
            ended.add(index);
            turn.leave();
          });
          await clock.waitFor(Promise.all(all));
        },
      ),
      { seed, numRuns: 150 },
    );
  });
});

describe("a verdict", () => {
  const pass = (command: string, passed = true) => ({
    verdict: "PASS" as const,
    checks: [{ command, passed, finding: "" }],
  });
  const ran = (command: string, exitCode = 0) => [{ command, exitCode }];
  it("may cite a command of a chain that ran, but not one that was only mentioned or may have been skipped", () => {
    assert.equal(faultInVerdict(pass("npm  test"), ran("cd app && npm test 2>&1 | tail")), undefined);
    for (const line of ["echo npm test", "true || npm test", "false && npm test; true"])
      assert.match(faultInVerdict(pass("npm test"), ran(line))!, /did not run/);
    assert.match(faultInVerdict(pass("npm test"), ran("tsc && npm test", 2))!, /did not run/);
    assert.match(faultInVerdict(pass("npm test", false), ran("cd app && npm test", 1))!, /Say FAIL/);
  });
});

describe("a worktree agent's paths", () => {
  it("mean the worktree's copy, even where the worktree lies inside the checkout", () => {
    const place = { cwd: "/home/.skein/w/app", worktree: { path: "/home/.skein/w", copyOf: ["/home"] } };
    assert.deepEqual(
      ["a.ts", "/home/app/a.ts", "/home/.skein/w/b.ts", "/home-other/a.ts"].map((path) =>
        locate(place, path),
      ),
      ["/home/.skein/w/app/a.ts", "/home/.skein/w/app/a.ts", "/home/.skein/w/b.ts", "/home-other/a.ts"],
    );
  });
});

describe("cutting text", () => {
  it("keeps as much as fits, and never half a character", () => {
    fc.assert(
      fc.property(fc.string({ unit: "binary" }), fc.nat(30), (text, bytes) => {
        assert.ok(text.startsWith(head(text, bytes)) && text.endsWith(tail(text, bytes)));
        for (const part of [head(text, bytes), tail(text, bytes)]) {
          assert.ok(part.isWellFormed() && Buffer.byteLength(part) <= bytes);
          assert.ok(part === text || Buffer.byteLength(part) > bytes - 4);
        }
      }),
      { seed, numRuns: 500 },
    );
  });
});
