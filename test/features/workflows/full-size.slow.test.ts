import assert from "node:assert/strict";
import { realpathSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { CHECK, explorer, lastCall, worker } from "../../../src/stand-in/demo/agents.js";
import { DEMO_RULES, DEMO_TASK } from "../../../src/stand-in/demo/demo.js";
import { createSampleProject } from "../../../src/stand-in/demo/sample-project.js";
import { demoScript } from "../../../src/stand-in/demo/script.js";
import { launch, user } from "../../support/cli.js";
import { folder, git, projectRoot } from "../../support/scratch.js";
import { assertNoRejections, call, standIn, type Script } from "../../support/stand-in.js";
import { briefOf } from "../../support/workflows.js";

/** The demo's own explorer and workers, which make the same calls as they do for the coordinator. */
const scripted: Script = (request) => {
  const brief = briefOf(request);
  if (!brief.startsWith("List every file")) return worker(request, /^(src\/\w+)\/\w+\.ts$/m.exec(brief)![1]!);
  const search = lastCall(request, "Grep");
  if (!search) return explorer(request);
  const files = search.text.match(/src\/\w+\/\w+\.ts$/gm);
  return call("StructuredOutput", { files, notes: "Type the parameters with Item from src/item.ts." });
};

async function migrate(script: Script, ...args: string[]) {
  const cwd = await createSampleProject(folder(), { groups: 10, filesPerGroup: 20, lint: true });
  for (const name of ["eslint", "typescript-eslint"])
    symlinkSync(realpathSync(join(projectRoot, "node_modules", name)), join(cwd, "node_modules", name));
  const api = await standIn(script);
  const { skein, env } = user(api, cwd);
  const run = await skein(...args, "--json", ...DEMO_RULES.flatMap((rule) => ["--allow", rule]));
  const { result, costUsd } = run.json.at(-1);
  assert.equal(run.code, 0, result);
  assertNoRejections(api);
  assert.match(result, /Landed 200 files .* `node check\.js` passed\./);
  const sum = (of: (request: (typeof api.requests)[number]) => number) =>
    api.requests.reduce((total, one) => total + of(one), 0);
  const figures = {
    requests: api.requests.length,
    promptTokens: sum(({ promptTokens }) => promptTokens),
    fromCache: sum(({ usage }) => usage.cache_read_input_tokens),
    outputTokens: sum(({ usage }) => usage.output_tokens),
    costUsd: Number(costUsd.toFixed(2)),
  };
  return { cwd, env, figures };
}

describe("the 200-file job", () => {
  it("lands as the migrate-files workflow, with fewer tokens than under a coordinator", async function () {
    this.timeout(600_000);
    const input = JSON.stringify({ task: "Make the code compile in strict mode", check: CHECK });
    const { cwd, env, figures } = await migrate(scripted, "workflow", "migrate-files", "--args", input);
    const compiled = await launch(process.execPath, ["node_modules/typescript/lib/tsc.js", "--strict"], {
      cwd,
      env,
    }).ended;
    assert.equal(compiled.code, 0, compiled.stdout);
    assert.deepEqual(
      [git(cwd, "diff", "--name-only").split("\n").length, git(cwd, "branch")],
      [200, "* main"],
    );

    const led = await migrate(demoScript({ plan: true, lint: true }), "run", DEMO_TASK);
    console.table({ workflow: figures, coordinator: led.figures });
    assert.ok(figures.promptTokens < led.figures.promptTokens);
  });
});
