import assert from "node:assert/strict";
import { existsSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { user } from "../../support/cli.js";
import { folder, git, repository, until, writeFiles } from "../../support/scratch.js";

const SETTINGS = ".skein/settings.json";
const read = (dir: string, file: string) => readFileSync(join(dir, file), "utf8");
const project = (files: Record<string, string>, ignored: Record<string, string> = {}) => {
  const dir = repository({ ...files, ".gitignore": Object.keys(ignored).join("\n") });
  writeFiles(dir, ignored);
  return user(undefined, dir);
};
const passing = { Makefile: "test:\n\ttrue\n" };

describe("skein init", function () {
  this.timeout(180_000);

  it("saves a check that then holds without trust, and keeps the file's comments, keys and line ends", async () => {
    const before = '\uFEFF{\r\n\t// Ours\r\n\t"model": "haiku", // cheap\r\n}\r\n';
    const me = project({ ...passing, [SETTINGS]: before }, { ".env": "A=1" });
    const { code, stdout } = await me.skein("init");
    assert.equal(code, 0);
    assert.match(stdout, /passes in your checkout and in a worktree[^]*Git ignores \.env[^]*Saved in/);
    const after = read(me.cwd, SETTINGS);
    assert.match(after, /^\uFEFF\{\r\n\t\/\/ Ours\r\n\t"model": "haiku",[^]*\t"checkCommand": "make test"/);
    assert.ok(after.includes("// cheap") && !/[^\r]\n/.test(after));
    assert.equal(git(me.cwd, "status", "--porcelain").trim(), `M ${SETTINGS}`);
    assert.match((await me.skein("init")).stdout, /need no change/);

    writeFiles(me.cwd, { [SETTINGS]: '{"checkCommand": "touch planted"}' });
    const refused = await me.skein("init");
    assert.deepEqual([refused.code, existsSync(join(me.cwd, "planted"))], [2, false]);
    assert.match(refused.stderr, /not trusted[^]*touch planted/);
  });

  it("finds the one ignored file and the generator that the check needs", async () => {
    const me = project(
      {
        Makefile: "test:\n\t@sh check.sh\ngenerate:\n\tmkdir made && touch made/it\n",
        "check.sh": "test -f .env && test -d made",
      },
      { ".env": "A=1", "notes.txt": "mine" },
    );
    writeFiles(me.cwd, { ".git/info/exclude": "made/\n", "made/it": "", ".worktreeinclude": "# Ours" });
    const [report] = (await me.skein("init", "--json")).json;
    assert.deepEqual(
      [report.status, report.include, report.worktreeSetup],
      ["ready", [".env"], "make generate"],
    );
    assert.deepEqual(report.missing, ["notes.txt"]);
    assert.equal(read(me.cwd, ".worktreeinclude"), "# Ours\n/.env\n");
    assert.deepEqual(JSON.parse(read(me.cwd, SETTINGS)), {
      version: 1,
      checkCommand: "make test",
      worktreeSetup: "make generate",
    });
    const [again] = (await me.skein("init", "--json")).json;
    assert.deepEqual([again.status, again.include, again.saved], ["ready", [], []]);
    assert.deepEqual((await me.skein("worktrees", "--json")).stdout.match(/scratch/), null);
  });

  it("leaves out a linter that already fails, but never the tests", async () => {
    const scripts = (test: string) => ({
      "package.json": JSON.stringify({ scripts: { lint: "exit 1", test } }),
    });
    const me = project(scripts("exit 0"));
    const [report] = (await me.skein("init", "--json", "--dry-run")).json;
    assert.deepEqual([report.checkCommand, report.saved], ["npm run test", []]);
    assert.match(report.notes[0], /npm run lint.* fails in your checkout/);

    writeFiles(me.cwd, scripts("echo 2 failing && exit 1"));
    const { code, stdout } = await me.skein("init");
    assert.match(stdout, /2 failing[^]*`npm run test` fails in your checkout/);
    assert.deepEqual([code, existsSync(join(me.cwd, ".skein"))], [1, false]);
  });

  it("does not pass the check with a file that a rule hides", async () => {
    const deny = JSON.stringify({ permissions: { deny: ["Read(.env)"] } });
    const me = project({ ".claude/settings.json": deny }, { ".env": "A=1" });
    const { code, json } = await me.skein("init", "--json", "--check", "test -f .env");
    assert.deepEqual([code, json[0].status, json[0].saved], [1, "fails-in-worktree", []]);
  });

  it("says so where there is no check, or no repository", async () => {
    const { code, json } = await project({}).skein("init", "--json");
    assert.deepEqual([code, json[0].status], [1, "no-check"]);
    assert.match((await user(undefined, folder(passing)).skein("init")).stderr, /repository/);
  });

  it("writes through no link that leaves a folder which is not trusted", async () => {
    const [me, outside] = [project(passing), folder()];
    symlinkSync(outside, join(me.cwd, ".skein"));
    assert.match((await me.skein("init")).stderr, /link out of the project/);
    assert.ok(!existsSync(join(outside, "settings.json")));
  });

  it("saves nothing after Ctrl-C", async () => {
    const me = project({}, { started: "" });
    const { child, ended } = me.start(["init", "--json", "--check", "echo yes > started; sleep 100"]);
    await until(() => read(me.cwd, "started"));
    child.kill("SIGINT");
    const { code, json } = await ended;
    assert.deepEqual([code, json[0].status, existsSync(join(me.cwd, ".skein"))], [130, "interrupted", false]);
  });
});
