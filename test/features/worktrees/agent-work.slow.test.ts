import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { isGenerated } from "../../../src/features/worktrees/ignored-files.js";
import { landBranches, undoLanding } from "../../../src/app/landing.js";
import { leftBehindBy } from "../../../src/protocol/landing.js";
import { landingProject, lines, onDisk } from "../../support/landing.js";
import { folder, git, projectRoot, repository, writeFiles } from "../../support/scratch.js";
import { never, textOf, worktreeSession } from "../../support/worktrees.js";

const identity = ["AUTHOR", "COMMITTER"].flatMap((role) => [
  [`GIT_${role}_NAME`, "Agent"],
  [`GIT_${role}_EMAIL`, "agent@example.com"],
]);

/** An agent at work for a user who has staged, unstaged and untracked changes. */
async function atWork(files: Record<string, string> = {}) {
  const dir = repository({ "a.txt": lines(), "staged.txt": "old\n", "code.txt": lines(), ...files });
  git(dir, "branch", "older");
  writeFiles(dir, { "history.txt": "committed\n" });
  git(dir, "add", "-A");
  git(dir, "commit", "-qm", "Second");
  writeFiles(dir, { "staged.txt": "staged\n" });
  git(dir, "add", "staged.txt");
  writeFiles(dir, { "a.txt": lines({ 1: "unstaged" }), "notes.txt": "one\ntwo\n" });
  const session = await worktreeSession(dir);
  const { path, branch } = await session.dispatch("a");
  const env = { PATH: process.env.PATH, HOME: folder(), SKEIN_HOME: session.skeinHome };
  const shell = {
    cwd: path,
    env: { ...env, ...Object.fromEntries(identity), GIT_EDITOR: "true", OWN: branch },
  };
  return {
    dir,
    path,
    branch,
    session,
    /** Runs commands as the agent. `commit FILE` writes a file and commits it. */
    async agent(script: string) {
      await session.store.sync(branch.slice("skein/".length));
      const commit = 'commit() { echo "${2:-$1}" > "$1"; git add "$1"; git commit -qm "Write $1"; }';
      execFileSync("sh", ["-ec", `${commit}\n${script}`], { ...shell, stdio: "pipe" });
    },
    /** Lands, and returns the files whose content that changed, with what was left behind. */
    async land() {
      const before = onDisk(dir);
      const outcome = await landBranches({ cwd: dir, env }, { branches: [branch] });
      const after = onDisk(dir);
      const changed = Object.keys({ ...before, ...after }).filter(
        (name) => before[name]?.bytes !== after[name]?.bytes,
      );
      const files = Object.fromEntries(changed.map((name) => [name, after[name]?.bytes]));
      return { status: outcome.status, files, left: leftBehindBy(outcome).join() };
    },
  };
}

describe("an agent's work", () => {
  const fix = { fix: "fix\n" };
  const clash = "git checkout -qb side; commit fix other; git checkout -q $OWN; commit fix";
  const habits: [string, string, Record<string, string | undefined>, RegExp?][] = [
    ["resets hard to main, then writes", "git reset -q --hard main; echo fix > fix", fix],
    [
      "resets hard, then edits and renames the user's file",
      "git reset -q --hard main; sed -i 's/line 9/agent/' a.txt; git mv a.txt b.txt",
      { "a.txt": undefined, "b.txt": lines({ 1: "unstaged", 9: "agent" }) },
    ],
    [
      "squashes with a soft reset, and edits the user's new file",
      "commit fix; git reset -q --soft main; echo three >> notes.txt; git commit -qam All",
      { ...fix, "notes.txt": "one\ntwo\nthree\n" },
    ],
    ["rebases a detached HEAD", "git checkout -q --detach; commit fix; git rebase -qf main", fix],
    ["amends its base", "echo fix > fix; git add fix; git commit -q --amend -m Fix", fix],
    ["amends its commit", "commit fix draft; echo fix > fix; git commit -qa --amend -m Fix", fix],
    ["starts a branch from an older commit", "git checkout -qb mine older; commit fix", fix],
    ["starts a branch with no history", "git checkout -q --orphan mine; commit fix", fix],
    ["deletes the user's file on purpose", "rm notes.txt", { "notes.txt": undefined }],
    ["leaves a stash", "commit fix; echo x > idea; git stash -qu", fix, /a stash \(\w{8} "WIP on/],
    [
      "leaves another branch",
      "git checkout -qb try; commit idea; git checkout -q $OWN",
      {},
      /the branch try/,
    ],
    [
      "resets its commit away",
      "commit idea; git reset -q --hard HEAD^",
      {},
      /no branch \(\w{8} "Write idea"\)/,
    ],
    [
      "commits on a detached HEAD too",
      "commit fix; git checkout -q --detach main; commit idea",
      fix,
      /Write idea/,
    ],
    ["stops in a merge", `${clash}; ! git merge side`, fix, /branch side.*an unfinished merge/],
    ["stops in a rebase", `${clash}; ! git rebase side`, fix, /branch side.*an unfinished rebase/],
  ];
  for (const [habit, script, files, left = /^$/] of habits)
    it(`is found, and the user's is untouched, when it ${habit}`, async () => {
      const { session, path, agent, land } = await atWork();
      await agent(script);
      assert.equal((await session.end("a"))?.path, path);
      assert.match(session.notices(), left);
      const landing = await land();
      assert.deepEqual(landing.files, files);
      assert.match(landing.left, left);
      assert.equal(existsSync(path), landing.left !== "");
    });

  it("is its fix when it is interrupted while it looks at main, and is resumed there", async () => {
    const { session, agent, land } = await atWork();
    await agent("commit fix; git checkout -q --detach main");
    await session.end("a");
    await session.start("a");
    await agent("test ! -e fix");
    await session.end("a");
    assert.deepEqual(await land(), { status: "landed", files: fix, left: "" });
  });

  it("leaves out the user's newer commits when it rebases onto them", async () => {
    const { dir, session, branch, agent, land } = await atWork();
    writeFiles(dir, { "code.txt": lines({ 5: "newer" }) });
    git(dir, "commit", "-qm", "Newer", "code.txt");
    await agent("commit fix; git rebase -q main; sed -i s/newer/newest/ code.txt");
    await session.end("a");
    writeFiles(dir, { "notes.txt": "rewritten since\n" });
    assert.deepEqual(await session.store.changes(branch), [
      { status: "modified", path: "code.txt", added: 1, removed: 1 },
      { status: "added", path: "fix", added: 1, removed: 0 },
    ]);
    assert.deepEqual((await land()).files, { ...fix, "code.txt": lines({ 5: "newest" }) });
  });

  it("conflicts with a line of the user's that it changed without seeing", async () => {
    const { session, agent, land } = await atWork();
    await agent("git reset -q --hard main; sed -i 's/line 1/agent/' a.txt; echo mine > notes.txt");
    await session.end("a");
    assert.deepEqual(await land(), { status: "conflict", files: {}, left: "" });
  });

  it("keeps a stash through a discard, a prune and git gc", async () => {
    const { dir, session, branch, agent } = await atWork();
    await agent("echo idea >> code.txt; git stash -q");
    await session.end("a");
    const [stash] = await session.store.discard(branch);
    await session.store.forgetSession("one");
    git(dir, "gc", "-q", "--prune=now");
    assert.match(git(dir, "show", `${/\((\w+)/.exec(stash!.name)![1]}:code.txt`), /idea$/);
  });

  it("lands or is named, and never costs the user anything, whatever its git habits", async function () {
    const numRuns = Number(process.env.LANDING_RUNS ?? 4);
    this.timeout(numRuns * 60_000);
    const steps = [
      "commit work-N",
      "commit work-N; git commit -q --amend -m Amended",
      "git add -A; git commit -q --amend --allow-empty -m Amended",
      "echo work-N > work-N",
      "git add -A; git commit -qm All",
      "git stash -qu",
      "git stash pop -q",
      "git reset -q --soft main",
      "git reset -q main",
      "git add -A; git commit -qm Before; git reset -q --hard main",
      "git add -A; git commit -qm Before; git reset -q --hard older",
      "git checkout -q --detach main",
      "git checkout -qb try-N main",
      "git checkout -qb try-N",
      "git checkout -q $OWN",
      "git checkout -q main",
      "git rebase -q main",
      "git merge -q --no-edit main",
      "user commits",
      "interrupted",
    ];
    const scripts = fc.array(fc.constantFrom(...steps), { minLength: 4, maxLength: 9 });
    const property = fc.asyncProperty(scripts, async (script) => {
      const { dir, path, branch, session, agent, land } = await atWork();
      const written = new Set<string>();
      for (const [at, step] of ["commit work-N", ...script].entries()) {
        if (step === "interrupted") await session.end("a").then(() => session.start("a"));
        else if (step === "user commits") {
          writeFiles(dir, { "history.txt": `version ${at}\n` });
          git(dir, "commit", "-qm", "More", "history.txt");
        } else await agent(`set +e; ${step.replaceAll("-N", `-${at}`)}; true`);
        if (existsSync(join(path, `work-${at}`))) written.add(`work-${at}`);
      }
      await session.end("a");
      const index = readFileSync(join(dir, ".git/index"));
      const { strays } = await session.store.work(branch);
      const { status, files, left } = await land();

      assert.match(status, /landed|empty/);
      assert.deepEqual(readFileSync(join(dir, ".git/index")), index);
      for (const [name, text] of Object.entries(files))
        assert.ok(written.has(name) && text === `${name}\n`, name);
      const held = strays
        .map(({ commit }) => git(dir, "log", "-m", "--name-only", "--format=", commit))
        .join("\n");
      for (const name of written)
        assert.ok(name in files || (left && held.includes(name)), `${name} is lost`);
    });
    await fc.assert(property, { seed: 13, numRuns, endOnFailure: true });
  });
});

describe("ignored files that an agent made", () => {
  it("are named apart from build output and caches, and neither a landing nor a prune deletes them", async () => {
    const { session, path, branch, land } = await atWork({
      ".gitignore": "lib/\ndist\n__pycache__\n*.log\n",
    });
    const compiled = Array.from({ length: 30 }, (_, at) => [`pkg/lib/${at}.${at % 2 ? "js" : "d.ts"}`, ""]);
    writeFiles(path, {
      ...Object.fromEntries(compiled),
      ...{ "src/main.py": "", "src/lib/util.py": "util", "src/lib/__pycache__/util.pyc": "" },
      ...{ "dist/app.js": "", "dist/report.md": "", "run.log": "" },
    });
    const write = (file_path: string) =>
      session.feature.calls!.afterCall!(
        session.journal.agent("a"),
        { callId: "c", tool: "Write", input: { file_path } },
        { text: "" },
        never,
      );
    assert.equal(await write("src/main.py"), undefined);
    assert.match((await write("dist/report.md"))!, /^Git ignores dist\/report\.md.*git add -f/);

    const named = ["dist/report.md", "src/lib/util.py"].map((name) => ({ kind: "ignored", name }));
    assert.deepEqual((await session.end("a"))?.leftBehind, named);
    assert.match((await land()).left, /Ignored by git.*: dist\/report\.md, src\/lib\/util\.py\. /);
    assert.deepEqual(await session.store.forgetSession("one"), []);
    assert.deepEqual((await session.store.list())[0]?.leftBehind, named);

    git(path, "add", "-f", "src/lib/util.py");
    assert.deepEqual((await land()).files, { "src/lib/util.py": "util" });
    await session.store.discard(branch);
    const [deleted] = await session.store.forgetSession("one");
    assert.ok(deleted!.paths.includes("dist") && deleted!.paths.includes("run.log"), deleted!.paths.join());
  });

  it("count as source inside a source folder, whatever their own folder is called", () => {
    const paths = ["build/a.py", "packages/a/dist/src/a.js", "src/build/a.py", ".env", "src/a.tsbuildinfo"];
    assert.deepEqual(paths.map(isGenerated), [true, true, false, false, true]);
  });

  it("all come back after a discard, however long their paths", async () => {
    const { store, branch } = await landingProject({ ".gitignore": "*.dat\n" });
    const files = { "a.dat": "a", [`${"資料".repeat(30)}/${"é".repeat(100)}.dat`]: "long", "z.dat": "z" };
    const work = await branch("work", { ...files, [`${"資料".repeat(30)}/tracked`]: "" });
    await store.discard(work);
    const { path } = await store.restore(work);
    assert.deepEqual(
      Object.keys(files).map((name) => textOf(path, name)),
      Object.values(files),
    );
  });

  it("that version 1 set aside at a landing stop a prune, and come back", async () => {
    const { options, store, branch } = await landingProject({ ".gitignore": "lib/\n" });
    const work = await branch("work", { "src/main.py": "" });
    await landBranches(options, { branches: [work] });
    const entry = join(store.root, ".aside/work/src%2Flib");
    mkdirSync(entry, { recursive: true });
    writeFileSync(join(entry, "util.py"), "util");
    await assert.rejects(
      store.forgetSession("earlier"),
      /landed without src\/lib\/util\.py.*worktrees restore/,
    );
    assert.equal(textOf((await store.restore(work)).path, "src/lib/util.py"), "util");
  });

  it("all come back when an undo is killed while it puts them back", async () => {
    const { dir, options, store, branch } = await landingProject({ ".gitignore": "*.log\n" });
    const work = await branch("work", { a: "a", "1.log": "1", "2.log": "2", "3.log": "3" });
    await landBranches(options, { branches: [work] });
    const script = ["--import=tsx", "--import=./test/support/register.js", "test/support/land-and-die.ts"];
    const child = spawnSync(process.execPath, [...script, dir, "--undo", "/2\\.log$"], {
      cwd: projectRoot,
      env: options.env,
    });
    assert.equal(child.signal, "SIGKILL", String(child.stderr));
    const { path } = await store.find(work);
    writeFiles(path, { "3.log": "written since" });

    await assert.rejects(undoLanding(options), /no landing to undo/);
    assert.deepEqual(
      ["1.log", "2.log", "3.log"].map((name) => textOf(path, name)),
      ["1", "2", "written since"],
    );
  });
});
