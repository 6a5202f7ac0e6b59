import assert from "node:assert/strict";
import {
  chmodSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { changesBetween, fileAt } from "../../src/platform/git/changes.js";
import { Git } from "../../src/platform/git/git.js";
import { findRepository } from "../../src/platform/git/repository.js";
import { takeSnapshot } from "../../src/platform/git/snapshot.js";
import { folder, git, repository, writeFiles } from "../support/scratch.js";

const env = { PATH: process.env.PATH, HOME: folder() };
const open = (dir: string) => findRepository(new Git(dir, env));
const snapshot = async (dir: string) => takeSnapshot(await open(dir), { maxUntrackedBytes: 1000 });
const filesOf = (dir: string, commit: string) =>
  git(dir, "ls-tree", "-r", "-z", "--name-only", commit).split("\0").slice(0, -1);

describe("calling git", () => {
  it("passes bytes in and out unharmed", async () => {
    const { git } = await open(repository());
    const input = Buffer.from([0, 255, 13, 10, 128]);
    const id = await git.text(["hash-object", "-w", "--stdin"], { input });
    assert.deepEqual((await git.run(["cat-file", "blob", id])).stdout, input);
  });

  it("fails on a silent non-zero exit, unless that code is tolerated", async () => {
    const { git } = await open(repository());
    const args = ["config", "--get", "no.such"];
    await assert.rejects(git.run(args), /git config failed: exit code 1/);
    assert.equal((await git.run(args, { tolerate: [1] })).exitCode, 1);
  });

  it("keeps keys and another repository's variables from git, and the user's own settings in", async () => {
    const outer = {
      ...env,
      ANTHROPIC_API_KEY: "secret",
      GIT_DIR: "/nowhere",
      EDITOR: "vi",
      GIT_SSH_COMMAND: "ssh",
    };
    const settings = { GIT_CONFIG_COUNT: "1", GIT_CONFIG_KEY_0: "alias.env", GIT_CONFIG_VALUE_0: "!env" };
    const seen = await new Git(repository(), { ...outer, ...settings }).text(["env"]);
    assert.match(seen, /GIT_SSH_COMMAND=ssh/);
    assert.doesNotMatch(seen, /secret|nowhere/);
  });

  it("says what to do without git, a repository or the folder", async () => {
    await assert.rejects(findRepository(new Git(repository(), { PATH: folder() })), /Install git/);
    await assert.rejects(open(folder()), /Run "git init"/);
    await assert.rejects(open(join(folder(), "gone")), /is not there/);
  });

  it("finds one repository from a subfolder and from another worktree", async () => {
    const dir = repository({ "app/a": "a" });
    const other = join(folder(), "other");
    git(dir, "worktree", "add", "-q", other);
    const [inner, linked] = await Promise.all([open(join(dir, "app")), open(other)]);
    assert.equal(inner.top, realpathSync(dir));
    assert.equal(linked.top, other);
    assert.equal(linked.key, inner.key);
  });
});

describe("a snapshot", () => {
  it("holds staged, unstaged and untracked work, and changes nothing of the user's", async () => {
    const dir = repository({
      ".gitignore": "*.log\n",
      staged: "1",
      edited: "1",
      deleted: "1",
      "was/folder": "1",
    });
    writeFiles(dir, { staged: "2" });
    git(dir, "add", "staged");
    writeFiles(dir, { edited: "2", "new dir/-né\nw": "2", "a.log": "ignored" });
    rmSync(join(dir, "deleted"));
    rmSync(join(dir, "was"), { recursive: true });
    symlinkSync("new dir", join(dir, "was"));
    const state = () => [readFileSync(join(dir, ".git/index")), git(dir, "for-each-ref")];
    const before = state();

    const { commit, head } = await snapshot(dir);

    assert.deepEqual(state(), before);
    assert.equal(head, git(dir, "rev-parse", `${commit}^`));
    assert.deepEqual(filesOf(dir, commit), [".gitignore", "edited", "new dir/-né\nw", "staged", "was"]);
    assert.equal(git(dir, "show", `${commit}:edited`, `${commit}:staged`), "22");
  });

  it("is HEAD itself in a clean checkout, and a first commit where there is none", async () => {
    const clean = repository();
    assert.equal((await snapshot(clean)).commit, git(clean, "rev-parse", "HEAD"));
    const fresh = folder({ a: "a" });
    git(fresh, "init", "-q");
    const { commit, head } = await snapshot(fresh);
    assert.deepEqual([head, filesOf(fresh, commit)], [undefined, ["a"]]);
  });

  it("leaves out, and names, large untracked files and nested repositories", async () => {
    const dir = repository({ tracked: "" });
    writeFiles(dir, { tracked: "x".repeat(2000), large: "x".repeat(2000), "nested/a": "a" });
    git(join(dir, "nested"), "init", "-q");
    const { commit, leftOut } = await snapshot(dir);
    assert.equal(git(dir, "show", `${commit}:tracked`).length, 2000);
    assert.deepEqual(leftOut, [
      { path: "large", reason: "large" },
      { path: "nested/", reason: "repository" },
    ]);
  });

  it("sees edits that git was told to overlook, and the files of an unfinished merge", async () => {
    const dir = repository({ assumed: "1", skipped: "1", both: "1\n" });
    git(dir, "checkout", "-q", "-b", "side");
    writeFiles(dir, { both: "side\n" });
    git(dir, "commit", "-qam", "Side");
    git(dir, "checkout", "-q", "main");
    writeFiles(dir, { both: "main\n" });
    git(dir, "commit", "-qam", "Main");
    assert.throws(() => git(dir, "merge", "side"));
    git(dir, "update-index", "--assume-unchanged", "assumed");
    git(dir, "update-index", "--skip-worktree", "skipped");
    writeFiles(dir, { assumed: "2", skipped: "2" });
    const { commit } = await snapshot(dir);
    assert.equal(git(dir, "show", `${commit}:assumed`, `${commit}:skipped`), "22");
    assert.match(git(dir, "show", `${commit}:both`), /^<<<<<<</);
  });
});

describe("the changes between two commits", () => {
  it("lists each kind with its line counts, and gives a file's bytes", async () => {
    const dir = repository({ edited: "a\nb\n", gone: "x\n", old: "same\n".repeat(9), script: "s\n" });
    const picture = Buffer.from([0, 1, 255]);
    writeFiles(dir, { edited: "a\nc\nd\n", ":pic\t*": picture });
    rmSync(join(dir, "gone"));
    renameSync(join(dir, "old"), join(dir, "new"));
    writeFileSync(join(dir, "script"), "s\n");
    chmodSync(join(dir, "script"), 0o755);
    const { commit } = await snapshot(dir);
    const { git } = await open(dir);
    assert.deepEqual(await changesBetween(git, "HEAD", commit), [
      { status: "added", path: ":pic\t*" },
      { status: "modified", path: "edited", added: 2, removed: 1 },
      { status: "deleted", path: "gone", added: 0, removed: 1 },
      { status: "renamed", from: "old", path: "new", added: 0, removed: 0 },
      { status: "modified", path: "script", added: 0, removed: 0 },
    ]);
    assert.deepEqual(await fileAt(git, commit, ":pic\t*"), picture);
    assert.deepEqual(await fileAt(git, commit, ":pic\t*", true), picture);
    assert.equal(await fileAt(git, commit, "gone"), undefined);
  });
});
