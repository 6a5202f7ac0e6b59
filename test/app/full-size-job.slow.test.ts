import assert from "node:assert/strict";
import { existsSync, readFileSync, realpathSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { DEMO_RULES, DEMO_TASK } from "../../src/stand-in/demo/demo.js";
import { createSampleProject } from "../../src/stand-in/demo/sample-project.js";
import { demoScript } from "../../src/stand-in/demo/script.js";
import { launch, user } from "../support/cli.js";
import { folder, git, projectRoot } from "../support/scratch.js";
import { assertNoRejections, standIn } from "../support/stand-in.js";

const [FORKS, FILES] = [10, 200];

describe("the job that Skein is built for", () => {
  it("moves 200 files to strict mode: an explorer, a planner, ten forks, a verifier and one landing", async function () {
    this.timeout(360_000);
    const cwd = await createSampleProject(folder(), {
      groups: FORKS,
      filesPerGroup: FILES / FORKS,
      lint: true,
    });
    for (const name of ["eslint", "typescript-eslint"])
      symlinkSync(realpathSync(join(projectRoot, "node_modules", name)), join(cwd, "node_modules", name));
    const api = await standIn(demoScript({ plan: true, lint: true }));
    const { env, skein } = user(api, cwd);
    const read = (path: string) => readFileSync(join(cwd, path), "utf8");
    const node = (...args: string[]) => launch(process.execPath, args, { cwd, env }).ended;

    /** What each of the three finds, asked directly and not through Skein. */
    async function faults() {
      const [tsc, eslint] = await Promise.all([
        node("node_modules/typescript/lib/tsc.js", "--strict"),
        node("node_modules/eslint/bin/eslint.js", "--format=json", "src"),
      ]);
      const tests = await node("--test-reporter=tap", "test/shop.test.js");
      const count = (what: string) => Number(new RegExp(`^# ${what} (\\d+)`, "m").exec(tests.stdout)?.[1]);
      assert.equal(count("tests"), FILES);
      const linted: { errorCount: number }[] = JSON.parse(eslint.stdout);
      assert.equal(linted.length, FILES + 1);
      return {
        exitCodes: [tsc.code, eslint.code, tests.code],
        tsc: new Set(tsc.stdout.match(/^src\/\S+\.ts(?=\(.*error TS)/gm)).size,
        eslint: linted.filter(({ errorCount }) => errorCount > 0).length,
        tests: count("fail"),
      };
    }
    assert.deepEqual(await faults(), { exitCodes: [2, 1, 1], tsc: FILES, eslint: FILES, tests: FILES });

    git(cwd, "add", "NOTES.md");
    const gitState = () => [
      git(cwd, "ls-files", "--stage"),
      git(cwd, "rev-parse", "HEAD"),
      git(cwd, "stash", "list"),
    ];
    const [stateBefore, notes, typed] = [
      gitState(),
      read("NOTES.md"),
      read("src/billing/price.ts").split("\n")[0],
    ];
    assert.match(git(cwd, "diff", "src/billing/price.ts"), /^\+\/\/ TODO/m);

    const run = await skein("run", DEMO_TASK, "--json", ...DEMO_RULES.flatMap((rule) => ["--allow", rule]));
    assert.equal(run.code, 0, run.stderr);
    assertNoRejections(api);
    const events = run.json;
    const all = (type: string) => events.filter((event) => event.type === type);
    assert.match(
      all("session.ended")[0].result,
      /^10 folders .* Landed 200 files .* `node check\.js` passed\.$/,
    );

    const agents = all("agent.started").filter(({ parentId }) => parentId !== null);
    assert.deepEqual(
      agents.map(({ path, agentType }) => (path === "fork" ? path : agentType)),
      ["Explore", "Plan", ...Array(FORKS).fill("fork"), "verification"],
    );
    const folders = new Set([cwd, ...agents.slice(2).map((agent) => agent.cwd)]);
    assert.equal(folders.size, 1 + FORKS + 1, "each fork and the verifier has a worktree of its own");
    assert.deepEqual(new Set(all("agent.ended").map(({ status }) => status)), new Set(["completed"]));
    assert.deepEqual(
      all("tool.ended").filter(({ isError }) => isError),
      [],
    );
    assert.equal(all("landing.ended").length, 1);

    assert.deepEqual(await faults(), { exitCodes: [0, 0, 0], tsc: 0, eslint: 0, tests: 0 });
    assert.deepEqual(
      [gitState(), read("NOTES.md"), read("src/billing/price.ts").split("\n")[0]],
      [stateBefore, notes, typed],
    );
    assert.equal(git(cwd, "diff", "--name-only").split("\n").length, FILES);
    assert.deepEqual([[...folders].filter(existsSync), git(cwd, "branch")], [[cwd], "* main"]);
  });
});
