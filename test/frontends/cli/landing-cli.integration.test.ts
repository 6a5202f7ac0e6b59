import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { inTerminal, user } from "../../support/cli.js";
import { landingProject } from "../../support/landing.js";
import { writeFiles } from "../../support/scratch.js";

async function project(files: Record<string, string> = {}) {
  const me = user();
  Object.assign(me.env, { npm_config_offline: "true", npm_config_update_notifier: "false" });
  writeFiles(me.cwd, files);
  return { me, ...(await landingProject(me.cwd, me.home)) };
}

describe("skein land", () => {
  it("installs before the check in a project with no lockfile, and offers the same install afterwards", async () => {
    const { me, dir, branch } = await project({ ".gitignore": "node_modules\n", "package.json": "{}" });
    const work = await branch("work", {
      "package.json": '{"dependencies":{"dep":"file:dep"}}',
      "dep/package.json": '{"name":"dep","version":"1.0.0"}',
      "dep/index.js": "",
    });
    const terminal = inTerminal(me, ["land", work, "--check", `node -e 'require("dep")'`]);
    try {
      await terminal.waitFor(/passed[^]*`npm install --no-package-lock`[^]*Install now\?/);
      assert.ok(!existsSync(join(dir, "node_modules")));
      terminal.type("y");
      await terminal.waitFor(/dependencies are installed/);
    } finally {
      terminal.close();
    }
    assert.deepEqual(
      ["node_modules/dep/index.js", "package-lock.json"].map((path) => existsSync(join(dir, path))),
      [true, false],
    );
  });

  it("names an ignored source file, as the list of worktrees does", async () => {
    const { me, branch } = await project({ ".gitignore": "lib/\n" });
    const work = await branch("work", { "src/main.py": "", "src/lib/util.py": "" });
    for (const args of [["worktrees"], ["land", work]])
      assert.match((await me.skein(...args)).stdout, /skein\/work: Ignored by git.*: src\/lib\/util\.py\./);
  });

  it("prints a JSON error when git fails, as every command does for any error", async () => {
    const { me, dir, branch } = await project();
    const work = await branch("work", { a: "a" });
    writeFiles(dir, { ".git/index": "not an index" });
    const calls = [["land", work], ["undo"], ["land", "--nope", work], ["resume", "nope"]];
    const ends = await Promise.all(calls.map((args) => me.skein(...args, "--json")));
    assert.deepEqual(
      ends.map(({ code, json }) => [code, json.length, json[0].status]),
      [1, 1, 2, 2].map((code) => [code, 1, "error"]),
    );
    assert.match(ends[0]!.json[0].error, /^git \S+ failed: .*index/);
  });
});
