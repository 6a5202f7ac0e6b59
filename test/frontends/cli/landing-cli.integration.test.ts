import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { inTerminal, user } from "../../support/cli.js";
import { landingProject } from "../../support/landing.js";
import { AUTHOR, commit, pathWithoutForges, withRemote } from "../../support/pull-requests.js";
import { folder, git, writeFiles } from "../../support/scratch.js";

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

describe("skein diff", () => {
  it("prints a patch that git can apply, names what is left out, and exits with 1 on a conflict", async () => {
    const { me, store, branch } = await project();
    assert.deepEqual(await me.skein("diff").then(({ code, stdout }) => [code, stdout]), [0, ""]);
    const files = { "a.txt": "one\r\n\u001b[2J\n", "logo.png": "\0png" };
    await store.leaveOut(await branch("one", { ...files, junk: "junk" }), "junk", true);
    const { code, stdout, stderr } = await me.skein("diff");
    assert.match(stderr, /Left out in review: junk\.\n2 files would land from skein\/one/);
    const copy = folder();
    execFileSync("git", ["apply", "--whitespace=nowarn"], { cwd: copy, input: stdout });
    assert.deepEqual(
      [code, ...Object.keys(files).map((name) => readFileSync(join(copy, name), "utf8"))],
      [0, ...Object.values(files)],
    );

    const terminal = inTerminal(me, ["diff"]);
    await terminal.waitFor(/^\+one\n\+\\u\{1b\}\[2J$/m).finally(terminal.close);

    await branch("two", { "a.txt": "two\n" });
    const clash = await me.skein("diff", "--json");
    assert.deepEqual([clash.code, clash.json[0].conflicts[0].paths], [1, ["a.txt"]]);
    assert.match(clash.json[0].patch, /^\+>{7} skein\/two$/m);
  });
});

describe("skein pr", () => {
  it("pushes the agents' commits as the user's, without the user's uncommitted files, as --to-branch makes them", async () => {
    const { me, dir, store, branch } = await project();
    const remote = withRemote(dir);
    me.env.PATH = pathWithoutForges();
    writeFiles(dir, { "private.txt": "PRIVATE", "README.md": "PRIVATE" });
    const work = await branch("work", (path) => {
      commit(path, "Add a\n\nBecause it was missing.", { a: "a", junk: "PRIVATE", copy: "PRIVATE" });
      commit(path, "Change only junk", { junk: "PRIVATE too" });
      rmSync(join(path, "copy"));
      commit(path, "Add b", { b: "b" });
      writeFiles(path, { c: "c" });
    });
    await store.leaveOut(work, "junk", true);
    const history = (cwd: string, name: string) =>
      git(cwd, "log", "--reverse", "--format=%an <%ae>, %cn: %B", "--name-only", `main..${name}`);

    await me.skein("land", work, "--to-branch", "local");
    const local = history(dir, "local");
    assert.equal(git(remote, "branch", "--format=%(refname:short)"), "main");
    assert.match(
      (await me.skein("undo")).stdout,
      /Took back the landing of skein\/work: 3 files on the branch local/,
    );

    const { code, stdout, stderr } = await me.skein(
      "pr",
      work,
      "--to-branch",
      "offer",
      "--check",
      "cat a b c",
    );
    assert.equal(code, 0, stdout + stderr);
    assert.match(
      stdout,
      /passed\. Pushed to origin, but opened no pull request: neither gh nor glab is installed/,
    );
    assert.match(stderr, /## Summary[^]*\*\*passed\*\*[^]*cat a b c/);
    assert.equal(history(remote, "offer"), local);
    const by = `${AUTHOR}, Ada Example:`;
    assert.equal(
      local.replace(/\s+/g, " "),
      `${by} Add a Because it was missing. a ${by} Add b b ${by} work c`,
    );
    assert.doesNotMatch(git(remote, "cat-file", "--batch", "--batch-all-objects"), /PRIVATE/);
    assert.equal(
      git(dir, "status", "--porcelain", "--branch"),
      "## main...origin/main\n M README.md\n?? private.txt",
    );
  });
});
