import assert from "node:assert/strict";
import { existsSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { COORDINATOR } from "../../../src/protocol/agent.js";
import { folder, git, repository, writeFiles } from "../../support/scratch.js";
import { textOf, worktreeSession } from "../../support/worktrees.js";

describe("an agent's worktree", () => {
  it("starts from the user's feature branch and uncommitted edit, and holds only the agent's work", async () => {
    const dir = repository({ "a.txt": "first\n" });
    git(dir, "checkout", "-qb", "feature");
    writeFiles(dir, { "feature.txt": "ahead\n" });
    git(dir, "add", "-A");
    git(dir, "commit", "-qm", "Ahead");
    writeFiles(dir, { "a.txt": "typed\n" });
    const session = await worktreeSession(dir);

    const { path, branch, note } = await session.dispatch("a", { description: "--Fix the café; $(now)" });
    assert.equal(note, undefined);
    assert.match(branch, /^skein\/fix-the-cafe-now-[0-9a-f]{8}$/);
    assert.equal(dirname(dirname(path)), join(session.skeinHome, "worktrees"));
    assert.deepEqual([textOf(path, "feature.txt"), textOf(path, "a.txt")], ["ahead\n", "typed\n"]);

    writeFiles(path, { "new.txt": "work\n" });
    const changes = [{ status: "added", path: "new.txt", added: 1, removed: 0 }];
    assert.deepEqual(await session.store.changes(branch), changes);
    assert.equal(git(path, "status", "--short"), "?? new.txt", "looking must not stage or commit");

    assert.equal((await session.end("a"))?.branch, branch);
    assert.equal(git(dir, "show", `${branch}:new.txt`), "work");
    assert.equal(git(path, "status", "--short"), "");
    assert.equal(git(dir, "status", "--short"), " M a.txt");
    assert.deepEqual(
      (await session.store.list()).map((one) => [one.state, one.changes]),
      [["kept", changes]],
    );
  });

  it("shares one snapshot among agents dispatched together, and holds it against git gc", async () => {
    const dir = repository();
    writeFiles(dir, { draft: "1" });
    const session = await worktreeSession(dir);
    const [one, two] = await Promise.all([session.worktrees.snapshot(dir), session.worktrees.snapshot(dir)]);
    assert.equal(one, two);
    await session.queue("a");
    writeFiles(dir, { draft: "2" });
    git(dir, "gc", "-q", "--prune=now");
    assert.equal(textOf((await session.start("a")).path, "draft"), "1");
    assert.equal(textOf((await session.dispatch("b")).path, "draft"), "2");
  });

  it("is removed without a trace when nothing changed, and always when it is a throwaway", async () => {
    const dir = repository();
    const outside = folder({ precious: "kept" });
    const session = await worktreeSession(dir);
    const [idle, verifier] = [
      await session.dispatch("idle"),
      await session.dispatch("v", { throwaway: true }),
    ];
    writeFiles(verifier.path, { junk: "junk" });
    symlinkSync(outside, join(verifier.path, "link"));
    assert.deepEqual([await session.end("idle"), await session.end("v")], [undefined, undefined]);
    await session.feature.close?.();
    assert.ok(!existsSync(idle.path) && !existsSync(verifier.path));
    assert.equal(git(dir, "for-each-ref", "--format=%(refname)"), "refs/heads/main");
    assert.equal(textOf(outside, "precious"), "kept");
  });

  const doubts: Record<string, (path: string) => void> = {
    "an empty commit": (path) => git(path, "commit", "-q", "--allow-empty", "-m", "Note"),
    "a new ignored file": (path) => writeFiles(path, { "out/result.log": "hours of work" }),
    "an edit to an included file": (path) => writeFiles(path, { ".env": "KEY=another" }),
    "a file too large to commit": (path) => writeFiles(path, { large: "x".repeat(200) }),
    "a fault in reading its git": (path) =>
      writeFileSync(git(path, "rev-parse", "--git-path", "../state.json"), "torn"),
  };
  for (const [doubt, cause] of Object.entries(doubts))
    it(`stays after ${doubt}`, async () => {
      const dir = repository({
        ".gitignore": "*.log\n.env\n",
        ".worktreeinclude": ".env\n",
        ".env": "KEY=1",
      });
      const session = await worktreeSession(dir, { settings: { maxUntrackedBytes: 100 } });
      const { path } = await session.dispatch("a");
      cause(path);
      assert.equal((await session.end("a"))?.path, path);
      assert.ok(existsSync(join(path, ".gitignore")));
    });

  it("is committed with no user name, past failing hooks and a signing key that does not work", async () => {
    const dir = repository();
    git(dir, "config", "commit.gpgSign", "true");
    git(dir, "config", "user.useConfigOnly", "true");
    for (const hook of ["pre-commit", "post-checkout", "reference-transaction", "post-index-change"])
      writeFileSync(join(dir, ".git/hooks", hook), `#!/bin/sh\ntouch "${dir}/ran"\nexit 1\n`, {
        mode: 0o755,
      });
    const session = await worktreeSession(dir);
    const { path, branch } = await session.dispatch("a", { description: "Add a note" });
    writeFiles(path, { note: "n" });
    await session.end("a");
    assert.equal(git(dir, "log", "-1", "--format=%an: %s", branch), "Skein: Add a note");
    assert.ok(!existsSync(join(dir, "ran")));
  });

  it("gathers the work on its own branch when the agent has checked out one of the user's", async () => {
    const dir = repository();
    git(dir, "branch", "theirs");
    const session = await worktreeSession(dir);
    const { path, branch } = await session.dispatch("a");
    git(path, "checkout", "-q", "theirs");
    writeFiles(path, { note: "n" });
    await session.end("a");
    assert.equal(git(dir, "show", `${branch}:note`), "n");
    assert.equal(git(dir, "rev-parse", "theirs"), git(dir, "rev-parse", "main"));
  });

  it("works before the first commit, on a detached HEAD, and for a project in a subfolder", async () => {
    const fresh = folder({ "app/a": "a" });
    git(fresh, "init", "-q");
    const detached = repository({ "app/a": "a" });
    git(detached, "checkout", "-q", "--detach");
    for (const dir of [fresh, detached]) {
      const linked = join(folder(), "linked");
      symlinkSync(dir, linked);
      const session = await worktreeSession(join(linked, "app"));
      const { path, cwd, branch } = await session.dispatch("a");
      assert.equal(cwd, join(path, "app"));
      writeFiles(cwd, { a: "b" });
      await session.end("a");
      assert.deepEqual(
        (await session.store.changes(branch)).map(({ path }) => path),
        ["app/a"],
      );
    }
  });

  it("gives a child what its parent's worktree holds, and outlasts the parent for a child that shares it", async () => {
    const session = await worktreeSession(repository());
    const parent = await session.dispatch("parent");
    writeFiles(parent.path, { draft: "d" });
    assert.equal(textOf((await session.dispatch("isolated", { parentId: "parent" })).path, "draft"), "d");
    rmSync(join(parent.path, "draft"));

    session.create("sharing", { parentId: "parent", cwd: parent.cwd });
    await session.start("sharing");
    await session.end("parent");
    assert.ok(existsSync(parent.path));
    await session.end("sharing");
    assert.ok(!existsSync(parent.path));
  });

  it("has its work committed when the agents that share it end at the same moment", async () => {
    const dir = repository();
    const session = await worktreeSession(dir);
    const { path, cwd, branch } = await session.dispatch("parent");
    for (const child of ["one", "two"]) {
      session.create(child, { parentId: "parent", cwd });
      await session.start(child);
    }
    await session.end("parent");
    writeFiles(path, { late: "work" });
    await Promise.all([session.end("one"), session.end("two")]);
    assert.equal(git(dir, "show", `${branch}:late`), "work");
  });

  it("is not made of a folder that the repository around it ignores, unless files in it are tracked", async () => {
    const dir = repository({ ".gitignore": "/own\n/forced\n", "own/app/a": "a", "forced/a": "a" });
    git(dir, "add", "-f", "forced/a");
    const session = await worktreeSession(join(dir, "own/app"));
    assert.equal(session.worktrees.checkout, undefined);
    await assert.rejects(session.dispatch("a"), /ignores .*own.app\. Run "git init" there/);
    const { cwd } = await (await worktreeSession(join(dir, "forced"))).dispatch("a");
    assert.equal(textOf(cwd, "a"), "a");
  });

  it("says what to do about a branch named skein, which git cannot have beside skein/NAME", async () => {
    const dir = repository();
    git(dir, "branch", "skein");
    await assert.rejects((await worktreeSession(dir)).dispatch("a"), /git branch -m skein NEW-NAME/);
  });

  it("says what to do where there is no repository or no git, and lets other agents run", async () => {
    const plain = await worktreeSession(folder());
    const gitless = await worktreeSession(repository(), { env: { PATH: folder() } });
    await assert.rejects(plain.dispatch("a"), /git init/);
    await assert.rejects(gitless.tool(COORDINATOR, "EnterWorktree"), /Install git/);
    assert.equal((await plain.start(COORDINATOR)).note, undefined);
  });
});

describe("what a new worktree is given", () => {
  it("copies the ignored files that .worktreeinclude names, and never commits them", async () => {
    const dir = repository({
      ".gitignore": ".env*\nlocal/\n",
      ".worktreeinclude": "\uFEFF.env\r\n\r\n# keys\r\nlocal/*.pem\r\n",
      ".env": "KEY=1",
      ".env.other": "no",
      "app/.env": "KEY=2",
      "local/a.pem": "pem",
      "local/big.db": "no",
    });
    const session = await worktreeSession(dir);
    const { path, branch } = await session.dispatch("a");
    assert.deepEqual(
      [".env", "app/.env", "local/a.pem"].map((file) => textOf(path, file)),
      ["KEY=1", "KEY=2", "pem"],
    );
    assert.ok(!existsSync(join(path, ".env.other")) && !existsSync(join(path, "local/big.db")));

    writeFiles(path, { ".gitignore": "" });
    git(path, "add", ".env");
    await session.end("a");
    assert.equal(git(dir, "ls-tree", "-r", "--name-only", branch), ".gitignore\n.worktreeinclude");
    await session.dispatch("idle");
    assert.equal(await session.end("idle"), undefined);
  });

  it("checks out only the sparse folders, without deleting the rest or changing the user's configuration", async () => {
    const dir = repository({ top: "t", "packages/web/a": "a", "packages/api/b": "b", "docs/c": "c" });
    const config = textOf(dir, ".git/config");
    const session = await worktreeSession(dir, { settings: { sparseCheckout: ["./packages/web/"] } });
    const { path, branch } = await session.dispatch("a");
    assert.deepEqual(
      [readdirSync(path), readdirSync(join(path, "packages"))],
      [[".git", "packages", "top"], ["web"]],
    );
    writeFiles(path, { "packages/web/a": "A", "docs/c": "C" });
    await session.end("a");
    assert.deepEqual(
      (await session.store.changes(branch)).map(({ path }) => path),
      ["docs/c", "packages/web/a"],
    );
    assert.equal(textOf(dir, ".git/config"), config);

    const wrong = await worktreeSession(dir, { settings: { sparseCheckout: ["../up"] }, sessionId: "two" });
    await assert.rejects(wrong.dispatch("b"), /sparseCheckout setting holds "\.\.\/up"/);
    assert.equal(await wrong.end("b"), undefined);
  });

  it("runs the set-up command once, does not count what it builds as work, and tells the agent of a failure", async () => {
    const dir = repository({ ".gitignore": "dist\n" });
    const session = await worktreeSession(dir, {
      settings: { worktreeSetup: "mkdir dist; echo x >> dist/runs; echo oops; exit 3" },
    });
    const { path, note } = await session.dispatch("a");
    assert.match(note!, /exit code 3:\noops/);
    await session.start("a");
    assert.equal(textOf(path, "dist/runs"), "x\n");
    assert.equal(await session.end("a"), undefined);
  });

  it("fills submodules as the user has them, and stays when one is edited", async () => {
    const dir = repository();
    git(
      dir,
      "-c",
      "protocol.file.allow=always",
      "submodule",
      "add",
      "-q",
      repository({ lib: "1", more: "1" }),
      "vendor/lib",
    );
    git(dir, "commit", "-qm", "Add a submodule");
    writeFiles(dir, { "vendor/lib/more": "2" });
    const session = await worktreeSession(dir);
    const [looker, editor] = [await session.dispatch("looker"), await session.dispatch("editor")];
    assert.deepEqual(
      ["lib", "more"].map((file) => textOf(looker.path, "vendor/lib", file)),
      ["1", "2"],
    );
    git(looker.path, "status");
    writeFiles(editor.path, { "vendor/lib/lib": "edited" });
    assert.equal(await session.end("looker"), undefined);
    assert.ok(await session.end("editor"));
    assert.match(session.notices(), /will not land.*vendor\/lib/);
    assert.equal(textOf(dir, "vendor/lib/lib"), "1");
  });
});

describe("a resumed agent", () => {
  async function afterWork() {
    const dir = repository({ ".gitignore": "*.log\n", "app/a": "a" });
    const session = await worktreeSession(join(dir, "app"), { settings: { maxUntrackedBytes: 100 } });
    const first = await session.dispatch("a");
    writeFiles(first.path, { work: "w" });
    await session.end("a");
    return { dir, session, ...first };
  }

  it("gets its branch back in a new worktree, or its base if the branch has gone too, and is told", async () => {
    const { dir, session, path, branch } = await afterWork();
    rmSync(path, { recursive: true });
    assert.equal((await session.store.list())[0]?.state, "missing");
    assert.match((await session.start("a")).note!, /had been removed.*committed to your branch/);
    assert.equal(textOf(path, "work"), "w");
    await session.end("a");

    rmSync(path, { recursive: true });
    git(dir, "branch", "-D", branch);
    const { note, cwd } = await session.start("a");
    assert.match(note!, /none of your earlier changes/);
    assert.equal(cwd, join(path, "app"));
    assert.deepEqual(readdirSync(path), [".git", ".gitignore", "app"]);
  });

  it("keeps its uncommitted files when its git directory has gone", async () => {
    const { session, path, branch } = await afterWork();
    writeFiles(path, { later: "l" });
    rmSync(join(dirname(path), ".git-dirs", basename(path)), { recursive: true });
    await session.start("a");
    assert.equal(git(path, "status", "--short", "--branch"), `## ${branch}\n?? later`);
  });

  it("starts from the project as it is now once its work has landed, so only new work lands", async () => {
    const { dir, session, path, branch } = await afterWork();
    writeFiles(dir, { work: "w", since: "s" });
    assert.deepEqual(await session.store.landed(branch, await session.store.tip(branch)), { removed: true });
    assert.ok(!existsSync(path));
    assert.equal(session.journal.agent("a").worktree, undefined);
    assert.deepEqual(await session.store.list(), []);

    const second = await session.start("a");
    assert.match(second.note!, /was landed/);
    assert.equal(textOf(second.cwd, "../since"), "s");
    writeFiles(second.path, { more: "m" });
    assert.deepEqual(
      (await session.store.changes(second.branch)).map(({ path }) => path),
      ["more"],
    );
  });

  it("keeps its worktree through a landing while it works, with the base moved", async () => {
    const { session, path, branch } = await afterWork();
    await session.start("a");
    const tip = await session.store.tip(branch);
    assert.deepEqual(await session.store.landed(branch, tip), { removed: false });
    assert.equal(session.journal.agent("a").worktree?.base, tip);
    await assert.rejects(session.store.discard(branch), /still working/);
    writeFiles(path, { more: "m" });
    assert.deepEqual(
      (await session.store.changes(branch)).map(({ path }) => path),
      ["more"],
    );
  });

  it("finds all of a discarded worktree restored, ignored and large files too, even after git gc", async () => {
    const { dir, session, path, branch } = await afterWork();
    const files = { typed: "t", "app/run.log": "log", large: "x".repeat(200) };
    writeFiles(path, files);
    await session.store.discard(branch);
    assert.deepEqual([existsSync(path), git(dir, "branch", "--list", branch)], [false, ""]);
    assert.equal((await session.store.list())[0]?.state, "discarded");
    git(dir, "gc", "-q", "--prune=now");

    await session.store.restore(branch);
    for (const [file, text] of Object.entries({ ...files, work: "w" }))
      assert.equal(textOf(path, file), text);
    assert.equal(session.journal.agent("a").worktree?.path, path);
    assert.equal((await session.start("a")).note, undefined);
  });

  it("is moved on to a merge of its work, unless it has done more since", async () => {
    const { dir, session, path, branch, base } = await afterWork();
    const scratch = await session.store.scratch(await session.store.tip(branch));
    writeFiles(scratch.path, { others: "o" });
    git(scratch.path, "add", "-A");
    git(scratch.path, "commit", "-qm", "Merged");
    const tip = git(scratch.path, "rev-parse", "HEAD");
    git(dir, "fetch", "-q", scratch.path, "HEAD");
    await scratch.remove();

    await session.store.rebase(branch, { base, tip });
    assert.deepEqual([textOf(path, "others"), git(dir, "rev-parse", branch)], ["o", tip]);
    writeFiles(path, { newer: "n" });
    await assert.rejects(session.store.rebase(branch, { base, tip }), /changed in the meantime/);
    assert.equal(textOf(path, "newer"), "n");
  });

  it("is listed when a branch is misspelt", async () => {
    const { session, branch } = await afterWork();
    await assert.rejects(session.store.find("../main"), new RegExp(`not the branch.*${branch}`));
  });
});

describe("EnterWorktree and ExitWorktree", () => {
  it("move an agent in and out, keep its work, and let it return by name", async () => {
    const dir = repository({ "app/a": "a" });
    const session = await worktreeSession(join(dir, "app"));
    const agent = () => session.journal.agent(COORDINATOR);
    await assert.rejects(session.tool(COORDINATOR, "ExitWorktree"), /have not entered/);
    await assert.rejects(session.tool(COORDINATOR, "EnterWorktree", { name: "../up" }), /letters, digits/);

    assert.match(await session.tool(COORDINATOR, "EnterWorktree", { name: "trial" }), /branch skein\/trial-/);
    await assert.rejects(session.tool(COORDINATOR, "EnterWorktree"), /already in a worktree/);
    writeFiles(agent().cwd, { a: "tried" });
    assert.match(await session.tool(COORDINATOR, "ExitWorktree"), /is on the branch/);
    assert.deepEqual(
      [agent().cwd, agent().worktree, textOf(dir, "app/a")],
      [join(dir, "app"), undefined, "a"],
    );

    await session.tool(COORDINATOR, "EnterWorktree", { name: "trial" });
    assert.equal(textOf(agent().cwd, "a"), "tried");
    assert.match(await session.tool(COORDINATOR, "ExitWorktree", { action: "remove" }), /discarded/);
    assert.equal((await session.store.list())[0]?.state, "discarded");
  });

  it("never let an isolated agent out, nor move the ground from under running children", async () => {
    const session = await worktreeSession(repository());
    await session.dispatch("isolated");
    await assert.rejects(session.tool("isolated", "ExitWorktree"), /cannot leave/);
    session.create("reader");
    await assert.rejects(
      session.tool(COORDINATOR, "EnterWorktree"),
      /still work in your directory: reader\./,
    );
  });

  it("give an agent that ended in an unchanged worktree a new one, not the user's checkout", async () => {
    const session = await worktreeSession(repository());
    session.create("a");
    await session.start("a");
    await session.tool("a", "EnterWorktree");
    const { cwd } = session.journal.agent("a");
    assert.equal(await session.end("a"), undefined);
    const again = await session.start("a");
    assert.deepEqual([again.path, existsSync(cwd)], [cwd, true]);
    assert.match(again.note!, /had been removed/);
  });
});
