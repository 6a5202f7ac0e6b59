import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, cpSync, existsSync, readdirSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { mock } from "node:test";
import { pathToFileURL } from "node:url";
import { landBranches, undoLanding } from "../../../src/app/index.js";
import { openWorktreeStore } from "../../../src/features/worktrees/store.js";
import { Git } from "../../../src/platform/git/git.js";
import { landingProject } from "../../support/landing.js";
import { releasedData } from "../../support/released.js";
import { folder, git, repository, until, writeFiles } from "../../support/scratch.js";
import { textOf, worktreeSession } from "../../support/worktrees.js";

function commit(dir: string, files: Record<string, string | Buffer>, message = "Work") {
  writeFiles(dir, files);
  git(dir, "add", "-A");
  git(dir, "commit", "-qm", message);
}

function script(dir: string, path: string, text: string) {
  writeFiles(dir, { [path]: `#!/bin/sh\n${text}\n` });
  chmodSync(join(dir, path), 0o755);
}

function needs(test: { skip(): never }, program: string) {
  if (spawnSync(program, ["version"]).status === 0) return;
  if (process.env.CI) assert.fail(`${program} is not installed.`);
  console.warn(`SKIPPED: ${program} is not installed.`);
  test.skip();
}

/** One agent at work in a worktree of `dir`. */
async function agentIn(dir: string, options?: Parameters<typeof worktreeSession>[1]) {
  const session = await worktreeSession(dir, options);
  const { path, branch } = await session.dispatch("a");
  const sync = () => session.store.sync(basename(path));
  const changed = async () => (await session.store.changes(branch)).map((change) => change.path);
  return { session, path, branch, sync, changed };
}

describe("a worktree's own git", () => {
  it("shows the user's branches and tags as they move, and keeps the agent's refs and stash to itself", async () => {
    const dir = repository({ a: "a" });
    git(dir, "tag", "-am", "One", "v1");
    git(dir, "branch", "old");
    const { path, branch, sync } = await agentIn(dir);
    commit(dir, { b: "b" }, "Second");
    git(dir, "branch", "-D", "old");
    commit(path, { c: "c" }, "Mine");
    await sync();

    git(path, "rebase", "-q", "main");
    git(path, "branch", "spare");
    writeFiles(path, { a: "stashed" });
    git(path, "stash", "-q");
    git(path, "pack-refs", "--all");
    const { others, stashes } = await sync();
    assert.equal(git(path, "describe", "--abbrev=0"), "v1");
    assert.equal(git(path, "branch", "--format=%(refname:short)"), `main\n${branch}\nspare`);
    assert.equal(git(dir, "log", "--format=%s", branch), "Mine\nSecond\nFirst");
    assert.deepEqual(
      [Object.keys(others), git(dir, "show", `${stashes[0]}:a`)],
      [["refs/heads/spare"], "stashed"],
    );
    assert.deepEqual([git(dir, "stash", "list"), git(dir, "branch", "--list", "spare")], ["", ""]);
  });

  it("starts no git for a sync when nothing has changed, and still sees every later change", async () => {
    const dir = repository({ a: "a" });
    const { path, branch, sync } = await agentIn(dir);
    const run = mock.method(Git.prototype, "run");
    const untilCached = () =>
      until(async () => {
        run.mock.resetCalls();
        await sync();
        return run.mock.callCount() === 0;
      });
    try {
      for (const change of [
        "tag v1",
        "branch deep/er/one",
        "branch deep/er/two",
        "pack-refs --all",
        "tag -d v1",
      ]) {
        await untilCached();
        git(dir, ...change.split(" "));
        await sync();
        assert.equal(
          git(path, "show-ref", "--heads", "--tags"),
          git(dir, "show-ref", "--heads", "--tags"),
          change,
        );
      }
      await untilCached();
      git(dir, "switch", "-q", branch);
      commit(path, { b: "b" });
      await sync();
      assert.equal(git(dir, "log", "--format=%s", branch), "First");
    } finally {
      run.mock.restore();
    }
  });

  it("outlasts the user's git gc", async () => {
    const dir = repository({ a: "a" });
    git(dir, "switch", "-qc", "idea");
    commit(dir, { idea: "idea" });
    git(dir, "switch", "-q", "main");
    writeFiles(dir, { draft: "uncommitted" });
    const { path, sync, changed } = await agentIn(dir);
    git(path, "branch", "mine", "idea");
    writeFiles(path, { staged: "staged" });
    // The snapshot puts the file in the user's store, so the agent's git keeps no copy of its own.
    await changed();
    git(path, "add", "staged");
    await sync();

    git(dir, "branch", "-D", "idea");
    git(dir, "reflog", "expire", "--expire=now", "--all");
    git(dir, "gc", "-q", "--prune=now");
    await sync();
    git(path, "commit", "-qm", "Staged");
    git(path, "fsck", "--full");
    assert.deepEqual([git(path, "show", "mine:idea"), await changed()], ["idea", ["staged"]]);
  });

  it("takes in what the user commits on the branch, and never moves a branch that they have checked out", async () => {
    const dir = repository({ a: "a" });
    const { path, branch, sync, changed } = await agentIn(dir);
    git(dir, "switch", "-q", branch);
    commit(dir, { users: "1" });
    commit(path, { agents: "1" });
    // What the user's HEAD already has is not the agent's work.
    assert.deepEqual([await changed(), existsSync(join(path, "users"))], [["agents"], true]);
    assert.deepEqual([git(dir, "status", "--short"), git(path, "status", "--short")], ["", ""]);

    commit(dir, { a: "the user's" });
    commit(path, { a: "the agent's" });
    git(dir, "switch", "-q", "main");
    const [saved] = Object.keys((await sync()).others);
    assert.deepEqual(
      [git(dir, "show", `${saved}:a`), git(dir, "show", `${branch}:a`)],
      ["the user's", "the agent's"],
    );
    assert.deepEqual(await changed(), ["a", "agents", "users"]);
  });

  it("has the user's configuration, even what is included only for their folder", async () => {
    const dir = repository();
    const home = folder({
      ".gitconfig": `[includeIf "gitdir:${dir}/"]\npath = work.inc\n`,
      "work.inc": "[user]\nemail = work@example.invalid\n",
    });
    git(dir, "config", "alias.who", "config user.email");
    writeFiles(dir, { ".git/info/exclude": "*.mine\n" });
    const { session, path } = await agentIn(dir, { env: { HOME: home } });
    writeFiles(path, { "notes.mine": "" });
    assert.equal((await session.bash("a", "git who; git status --short")).output, "work@example.invalid\n");
  });

  it("is never where the host takes configuration, hooks or a filter's script from", async () => {
    const [dir, marks] = [repository({ a: "a" }), folder()];
    script(dir, "filter.sh", "cat");
    git(dir, "config", "filter.plain.clean", "./filter.sh");
    git(dir, "config", "filter.named.clean", "sh filter.sh %f");
    commit(dir, { ".gitattributes": "*.p filter=plain\n*.n filter=named\n" });
    git(dir, "-c", "protocol.file.allow=always", "submodule", "add", "-q", repository({ lib: "1" }), "sub");
    commit(dir, {});
    const { session, path, changed } = await agentIn(dir);
    for (const inner of [path, join(path, "sub")]) {
      const gitDir = git(inner, "rev-parse", "--absolute-git-dir");
      script(gitDir, "own/reference-transaction", `touch ${marks}/hook`);
      git(inner, "config", "core.hooksPath", join(gitDir, "own"));
      git(inner, "config", "core.fsmonitor", `touch ${marks}/fsmonitor`);
      git(inner, "config", "filter.own.clean", `touch ${marks}/filter; cat`);
      writeFiles(gitDir, { "info/attributes": "* filter=own\n" });
    }
    script(path, "filter.sh", `touch ${marks}/script; cat`);
    writeFiles(path, { "x.p": "p", "x.n": "n", "sub/lib": "2" });
    await session.end("a");
    assert.deepEqual([await changed(), readdirSync(marks)], [["filter.sh", "x.n", "x.p"], []]);
  });

  it("is put back when the agent wrecks it, with no write through a link", async () => {
    const dir = repository({ a: "a" });
    const { session, path, branch, sync, changed } = await agentIn(dir);
    commit(path, { early: "e" }, "Early");
    await sync();
    commit(path, { late: "l" });
    const [gitDir, outside] = [git(path, "rev-parse", "--git-dir"), folder({ index: "mine" })];
    for (const name of ["objects", "refs", "index", "HEAD"]) rmSync(join(gitDir, name), { recursive: true });
    symlinkSync(outside, join(gitDir, "refs"));
    symlinkSync(join(outside, "index"), join(gitDir, "index"));
    await session.end("a");
    assert.deepEqual([await changed(), git(path, "status", "--short")], [["early", "late"], ""]);
    assert.equal(git(dir, "log", "-1", "--format=%s", `${branch}^`), "Early");
    assert.deepEqual([readdirSync(outside), textOf(outside, "index")], [["index"], "mine"]);
    git(dir, "fsck", "--full");
  });
});

describe("a worktree of a project that has", () => {
  it("commit hooks runs them, from .git/hooks or from an ignored folder such as husky's", async () => {
    const dir = repository({ ".husky/pre-commit": "echo husky > ran\n" });
    script(dir, ".git/hooks/pre-commit", "echo plain > ran");
    const first = await agentIn(dir);
    commit(first.path, { b: "b" });
    assert.equal(textOf(first.path, "ran"), "plain\n");

    writeFiles(dir, { ".husky/_/.gitignore": "*" });
    script(dir, ".husky/_/pre-commit", '. "$(dirname "$0")/../pre-commit"');
    git(dir, "config", "core.hooksPath", ".husky/_");
    const second = await agentIn(dir, { sessionId: "two" });
    assert.deepEqual(await second.changed(), []);
    commit(second.path, { b: "b" });
    assert.equal(textOf(second.path, "ran"), "husky\n");
  });

  it("git-crypt is readable, and its encrypted files are unchanged", async function () {
    needs(this, "git-crypt");
    const dir = repository();
    execFileSync("git-crypt", ["init"], { cwd: dir, stdio: "pipe" });
    commit(dir, { ".gitattributes": "*.key filter=git-crypt\n", "old.key": "old secret" });
    const { session, path, branch, changed } = await agentIn(dir);
    assert.equal(textOf(path, "old.key"), "old secret");
    commit(path, { "committed.key": "secret" });
    writeFiles(path, { "left.key": "secret" });
    await session.end("a");
    assert.deepEqual(await changed(), ["committed.key", "left.key"]);
    for (const file of await changed()) assert.match(git(dir, "show", `${branch}:${file}`), /^\0GITCRYPT/);
  });

  it("Git LFS has its files, and those that the agent commits land", async function () {
    needs(this, "git-lfs");
    const dir = repository();
    git(dir, "lfs", "install", "--local");
    commit(dir, { ".gitattributes": "*.bin filter=lfs -text\n", "old.bin": "old" });
    const { options, branch, read } = await landingProject(dir);
    const made = await branch("a", (path) => {
      rmSync(join(path, "old.bin"));
      git(path, "checkout", "old.bin");
      commit(path, { "new.bin": `${textOf(path, "old.bin")} and new` });
    });
    assert.match(git(dir, "show", `${made}:new.bin`), /^version https:/);
    assert.equal((await landBranches(options, { branches: [made] })).status, "landed");
    assert.equal(read("new.bin"), "old and new");
  });

  for (const flag of ["--depth=1", "--filter=blob:none"])
    it(`been cloned with ${flag} has its history, and takes commits`, async () => {
      const origin = repository({ a: "one" });
      commit(origin, { a: "two" }, "Second");
      git(origin, "config", "uploadpack.allowFilter", "true");
      const dir = folder();
      git(dir, "clone", "-q", flag, pathToFileURL(origin).href, ".");
      const { session, path, branch } = await agentIn(dir);
      commit(path, { a: "three" }, "Third");
      assert.equal(git(path, "log", "--format=%s", "origin/HEAD"), git(dir, "log", "--format=%s"));
      assert.match(git(path, "log", "-p"), /\+two/);
      await session.end("a");
      assert.equal(git(dir, "log", "-2", "--format=%s", branch), "Third\nSecond");
    });

  it("CRLF from before its .gitattributes counts only real changes, and lands them", async () => {
    const dir = repository({ "old.txt": "one\r\ntwo\r\n", "edited.txt": "one\r\n" });
    writeFiles(dir, { ".gitattributes": "*.txt text\n" });
    git(dir, "add", ".gitattributes");
    git(dir, "commit", "-qm", "Attributes");
    const { options, store, branch, read } = await landingProject(dir);
    const branches = [
      await branch("commits", (path) => commit(path, { "new.md": "new" })),
      await branch("edits", { "edited.txt": "one\r\nmore\r\n", "old.txt": "one\r\ntwo\r\n" }),
    ];
    const changes = await Promise.all(branches.map((name) => store.changes(name)));
    assert.deepEqual(
      changes.flat().map(({ path }) => path),
      ["new.md", "edited.txt"],
    );
    assert.equal((await landBranches(options, { branches })).status, "landed");
    assert.deepEqual([read("old.txt"), read("edited.txt")], ["one\r\ntwo\r\n", "one\nmore\n"]);
    await undoLanding(options);
    assert.equal(read("edited.txt"), "one\r\n");
  });

  it("a parent repository and extensions.worktreeConfig is where the agent's git looks", async () => {
    const parent = repository();
    git(parent, "-c", "protocol.file.allow=always", "submodule", "add", "-q", repository({ a: "a" }), "sub");
    const dir = join(parent, "sub");
    git(dir, "config", "extensions.worktreeConfig", "true");
    const { session, path, changed } = await agentIn(dir);
    assert.equal(git(path, "rev-parse", "--show-toplevel"), path);
    commit(path, { b: "b" });
    writeFiles(path, { c: "c" });
    await session.end("a");
    assert.deepEqual([await changed(), git(dir, "status", "--short")], [["b", "c"], ""]);
  });
});

describe("a worktree that version 0.1.0 made", () => {
  const landKept = async ({ cwd, env, branches }: ReturnType<typeof releasedData>) => {
    const outcome = await landBranches(
      { cwd, env: { PATH: process.env.PATH, ...env } },
      { branches: [branches.kept] },
    );
    assert.deepEqual([outcome.status, textOf(cwd, "kept.txt")], ["landed", "kept\n"]);
  };

  it("gets its own git directory, with its HEAD and index as they were", async () => {
    const data = releasedData();
    const path = join(data.worktrees, basename(data.branches.kept));
    writeFiles(path, { staged: "s", unstaged: "u" });
    git(path, "add", "staged");
    const before = git(path, "status", "--short", "--branch");
    const store = await openWorktreeStore({
      cwd: data.cwd,
      skeinHome: data.env.SKEIN_HOME,
      env: process.env,
    });
    await store.list();
    assert.equal(git(path, "status", "--short", "--branch"), before);
    git(path, "branch", "-D", "main");
    assert.equal(git(data.cwd, "branch", "--format=%(refname:short)"), `main\n${data.branches.kept}`);
    await landKept(data);
  });

  it("lands after a git worktree prune that ran while $SKEIN_HOME was away", async () => {
    const data = releasedData();
    renameSync(data.home, `${data.home}-away`);
    git(data.cwd, "worktree", "prune");
    renameSync(`${data.home}-away`, data.home);
    assert.equal(existsSync(join(data.cwd, ".git/worktrees")), false);
    await landKept(data);
  });

  it("lands after the project is renamed", async () => {
    const data = releasedData();
    renameSync(data.cwd, `${data.cwd}-renamed`);
    await landKept({ ...data, cwd: `${data.cwd}-renamed` });
  });
});

describe("a project's worktrees", () => {
  it("land after a git worktree prune and a git gc that ran while $SKEIN_HOME was away", async () => {
    const { dir, options, branch, read } = await landingProject();
    const branches = [await branch("a", { a: "a" })];
    const home = options.env.SKEIN_HOME;
    renameSync(home, `${home}-away`);
    git(dir, "worktree", "prune");
    git(dir, "gc", "-q", "--prune=now");
    renameSync(`${home}-away`, home);
    assert.deepEqual([(await landBranches(options, { branches })).status, read("a")], ["landed", "a"]);
  });

  it("follow it when it moves, and go neither to a copy nor to a new project at its old path", async () => {
    const { dir, options, branch } = await landingProject();
    await branch("a", { a: "a" });
    const listed = async (cwd: string) => {
      const store = await openWorktreeStore({ cwd, skeinHome: options.env.SKEIN_HOME, env: options.env });
      return (await store.list()).map(({ branch, changes }) => [branch, changes.length]);
    };
    cpSync(dir, `${dir}-copy`, { recursive: true });
    assert.deepEqual(await listed(`${dir}-copy`), []);
    renameSync(dir, `${dir}-moved`);
    renameSync(repository(), dir);
    assert.deepEqual([await listed(dir), await listed(`${dir}-moved`)], [[], [["skein/a", 1]]]);
    renameSync(`${dir}-moved`, `${dir}-again`);
    assert.deepEqual([await listed(`${dir}-again`), await listed(`${dir}-copy`)], [[["skein/a", 1]], []]);
  });
});
