import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { projectRoot } from "../support/scratch.js";
import { compare } from "./compare.js";
import { LEFT_OUT, OWN_VALUES, STRICTER, UNASKED } from "./differences.js";
import { hookScenario, inputScenario, stopScenarios } from "./hook-scenarios.js";
import { installClaudeCode, runScenario } from "./programs.js";
import { edgeScenario, ruleScenario } from "./rule-scenarios.js";
import { instructionScenario, pluginScenario, skillScenario } from "./skill-scenarios.js";

const firstSeed = Number(process.env.SKEIN_SEED ?? 0);
const seeds = (count: number) => Array.from({ length: count }, (_, index) => firstSeed + index);
const generated = [
  ...seeds(6).map(ruleScenario),
  ...seeds(3).map(hookScenario),
  ...seeds(3).map(skillScenario),
];
const written = [edgeScenario, inputScenario, ...stopScenarios, instructionScenario, pluginScenario];

describe("Skein and Claude Code", function () {
  this.timeout(600_000);
  const totals = { generated: 0, written: 0, ranInBoth: 0, refusedInBoth: 0, hookInputs: 0 };
  const differences: Record<string, number> = {};
  before(() => void installClaudeCode());
  after(() => console.log(totals, differences));

  for (const scenario of [...written, ...generated]) {
    it(`agree on ${scenario.name}`, async () => {
      const [skein, claude] = await Promise.all([
        runScenario(scenario, "skein"),
        runScenario(scenario, "claude"),
      ]);
      const { faults, intended, hookInputs } = compare(scenario, skein, claude);
      const inBoth = (ran: boolean) =>
        skein.cases.filter((one, at) => one?.ran === ran && claude.cases[at]?.ran === ran).length;
      totals[generated.includes(scenario) ? "generated" : "written"] += skein.cases.length;
      totals.ranInBoth += inBoth(true);
      totals.refusedInBoth += inBoth(false);
      totals.hookInputs += hookInputs;
      for (const name of intended) differences[name] = (differences[name] ?? 0) + 1;
      assert.ok(faults.length === 0, faults.join("\n"));
      // Two programs that refused everything, or ran everything, would agree without showing anything.
      if (generated.includes(scenario)) assert.ok(inBoth(true) > 0 && inBoth(false) > 0);
    });
  }

  it("differ only as the docs say", () => {
    const docs = readFileSync(join(projectRoot, "docs", "claude-code.md"), "utf8");
    const rows = [...Object.keys(STRICTER), ...Object.keys(UNASKED)].map((name) => `| ${name}`);
    const fields = [...LEFT_OUT, ...OWN_VALUES].map((name) => `\`${name}\``);
    assert.deepEqual(
      [...rows, ...fields].filter((text) => !docs.includes(text)),
      [],
    );
  });
});
