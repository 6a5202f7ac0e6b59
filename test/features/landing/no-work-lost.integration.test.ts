import assert from "node:assert/strict";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { compareBranches, landBranches, undoLanding } from "../../../src/app/landing.js";
import { land } from "../../../src/features/landing/land.js";
import { UserCheckout } from "../../../src/features/landing/user-checkout.js";
import { setAsideOf } from "../../../src/features/worktrees/removed-worktree-files.js";
import { defaultSettings } from "../../../src/kernel/setup/settings.js";
import { COORDINATOR } from "../../../src/protocol/agent.js";
import { describeOutcome } from "../../../src/protocol/landing.js";
import { landingProject, lines } from "../../support/landing.js";
import { git, repository, writeFiles } from "../../support/scratch.js";
import { never, textOf, worktreeSession } from "../../support/worktrees.js";

function listening() {
  const warnings: string[] = [];
  return { watch: { onWarning: (text: string) => warnings.push(text) }, said: () => warnings.join("\n") };
}

describe("the user's uncommitted files", () => {
  it("stay on disk when an agent only stops tracking them, and leave a branch that is landed on", async () => {
    const { dir, options, branch, read } = await landingProject({ "local.json": lines(), "old.txt": "old" });
    const untrack = (names: string[]) => (path: string) => {
      writeFiles(path, { ".gitignore": "/*.json\n", "local.example": textOf(path, "local.json") });
      git(path, "rm", "-q", "--cached", ...names);
      rmSync(join(path, "old.txt"));
    };
    const first = await branch("first", untrack(["local.json"]));
    await landBranches(options, { branches: [first], toBranch: "clean" });
    assert.equal(git(dir, "ls-tree", "--name-only", "clean"), ".gitignore\nlocal.example");

    writeFiles(dir, { "local.json": lines({ 1: "mine" }), "keys.json": "never committed" });
    const branches = [await branch("second", untrack(["local.json", "keys.json"]))];
    const { files } = await compareBranches(options, branches);
    const { watch, said } = listening();
    await landBranches(options, { branches }, watch);
    assert.deepEqual(
      files.map(({ path }) => path),
      [".gitignore", "local.example", "old.txt"],
    );
    assert.deepEqual([read("local.json"), read("keys.json")], [lines({ 1: "mine" }), "never committed"]);
    assert.ok(!existsSync(join(dir, "old.txt")));
    assert.match(said(), /stops tracking keys\.json, local\.json\. Your copy stays/);
  });

  it("are named when a landing deletes or reverts them, and come back with an undo", async () => {
    const { dir, options, branch, read } = await landingProject({
      reverted: "old",
      edited: lines(),
      clean: "c",
    });
    writeFiles(dir, { reverted: "mine", edited: lines({ 1: "mine" }), deleted: "notes", moved: "draft" });
    const work = await branch("work", (path) => {
      git(path, "checkout", "main", "--", "reverted");
      git(path, "rm", "-q", "deleted", "clean");
      git(path, "mv", "moved", "renamed");
      writeFiles(path, { edited: lines({ 1: "mine", 9: "agent" }) });
    });
    const { watch, said } = listening();
    await landBranches(options, { branches: [work] }, watch);
    assert.match(said(), /your uncommitted changes to deleted, reverted\. To get them back, undo/);
    await undoLanding(options);
    assert.deepEqual(["reverted", "deleted"].map(read), ["mine", "notes"]);
  });
});

describe("landed work", () => {
  it("that the user wipes with git comes back with an undo", async () => {
    const { dir, options, branch, read } = await landingProject({ a: "old" });
    const branches = [await branch("work", { a: "agent", b: "new" })];
    await landBranches(options, { branches });
    git(dir, "reset", "-q", "--hard");
    git(dir, "clean", "-qfd");
    git(dir, "gc", "-q", "--prune=now");
    const { watch, said } = listening();
    await landBranches(options, { branches }, watch);
    assert.match(said(), /skein\/work has landed before.*undo/);
    await undoLanding(options);
    await landBranches(options, { branches });
    assert.deepEqual(["a", "b"].map(read), ["agent", "new"]);
  });
});

describe("during a landing's check", () => {
  /** Lands a branch with a check that does `meanwhile`, and passes. */
  async function landWhile(meanwhile: (project: Project) => Promise<unknown>, toBranch?: string) {
    const project = await landingProject();
    const { options, store, branch } = project;
    const work = await branch("work", { a: "a", b: "b" });
    const { watch, said } = listening();
    const surroundings = { settings: () => defaultSettings, unsavedFiles: () => [], warn: watch.onWarning };
    const checkout = new UserCheckout(store, { ...options, ...surroundings });
    const result = await land(checkout, {
      ...{ landingId: "one", check: "true", toBranch, onStep() {}, signal: never },
      works: await checkout.landable([work]),
      run: () => meanwhile(project).then(() => ({ exitCode: 0, output: "" })),
    }).then(describeOutcome, String);
    return { ...project, result, said };
  }
  type Project = Awaited<ReturnType<typeof landingProject>>;

  it("a discard stops the landing, and the work can be restored", async () => {
    const { dir, store, result } = await landWhile(({ store }) => store.discard("work"));
    assert.match(result, /discarded during the landing/);
    assert.ok(!existsSync(join(dir, "a")));
    await store.restore("work");
    assert.equal((await store.changes("work")).length, 2);
  });

  it("leaving a file out stops the landing", async () => {
    const { dir, result } = await landWhile(({ store }) => store.leaveOut("work", "b", true), "result");
    assert.match(result, /files left out of skein\/work changed/);
    assert.equal(git(dir, "branch", "--list", "result"), "");
  });

  it("an edit in the worktree is kept, named and landed next", async () => {
    const { options, read, said } = await landWhile(async ({ store }) =>
      writeFiles((await store.find("work")).path, { a: "by hand" }),
    );
    assert.equal(read("a"), "a");
    assert.match(said(), /skein\/work stays, since work went on/);
    await landBranches(options, { branches: ["work"] });
    assert.equal(read("a"), "by hand");
  });
});

describe("a worktree's file that is open in the editor", () => {
  it("stops a landing while it is unsaved, and survives when it is saved after one", async () => {
    const { options, store, branch, read } = await landingProject();
    const branches = [await branch("work", { "src/a": "agent" })];
    const { path } = await store.find("work");
    const refused = await landBranches(options, { branches }, { unsavedFiles: () => [join(path, "src/a")] });
    assert.match(describeOutcome(refused), /unsaved changes to src\/a in the worktree of skein\/work/);

    await landBranches(options, { branches });
    writeFiles(path, { "src/a": "saved late" });
    await store.cleanUp();
    assert.equal(textOf(path, "src/a"), "saved late");
    await undoLanding(options);
    await landBranches(options, { branches });
    assert.equal(read("src/a"), "saved late");

    writeFiles(path, { "src/a": "saved later" });
    await assert.rejects(store.forgetSession("earlier"), /landed without src\/a\./);
    await store.restore("work");
    assert.equal(textOf(path, "src/a"), "saved later");
  });
});

describe("what an agent made", () => {
  it("is named to it once when a command writes an ignored file, and to the user when it is ignored later", async () => {
    const session = await worktreeSession(repository({ ".gitignore": "lib/\n*.log\n" }));
    const { path } = await session.dispatch("a");
    const after = (tool: string, input = {}) =>
      session.feature.calls!.afterCall!(
        session.journal.agent("a"),
        { callId: "c", tool, input },
        { text: "" },
        never,
      );
    writeFiles(path, { "src/lib/util.py": "", "run.log": "", "build/release.sh": "" });
    assert.match((await after("Bash"))!, /^Git ignores src\/lib\/util\.py, so/);
    assert.equal(await after("Bash"), undefined);

    assert.equal(await after("Write", { file_path: "build/release.sh" }), undefined);
    writeFiles(path, { ".gitignore": "lib/\n*.log\nbuild/\n" });
    const { leftBehind } = (await session.end("a"))!;
    assert.deepEqual(
      leftBehind!.map(({ name }) => name),
      ["build/release.sh", "src/lib/util.py"],
    );
  });

  it("is named when it discards its own worktree, and by the prune that deletes it", async () => {
    const session = await worktreeSession(repository({ ".gitignore": "lib/\n" }));
    await session.tool(COORDINATOR, "EnterWorktree", { name: "trial" });
    writeFiles(session.journal.agent(COORDINATOR).cwd, { "main.py": "", "lib/util.py": "" });
    assert.match(await session.tool(COORDINATOR, "ExitWorktree"), /any landing: lib\/util\.py/);
    await session.tool(COORDINATOR, "EnterWorktree", { name: "trial" });
    await session.tool(COORDINATOR, "ExitWorktree", { action: "remove" });
    assert.match(session.notices(), /discarded its work on main\.py, lib\/util\.py\..*worktrees restore/);
    assert.deepEqual((await session.store.forgetSession("one"))[0]?.paths, ["main.py", "lib/util.py"]);
  });

  it("in a submodule or a nested repository comes back after a discard, with its commits", async () => {
    const { store, branch } = await landingProject();
    const inner = ["library", "nested"];
    const work = await branch("work", (path) => {
      git(path, "-c", "protocol.file.allow=always", "submodule", "add", "-q", repository(), "library");
      git(path, "init", "-q", "nested");
      for (const name of inner) {
        writeFiles(path, { [`${name}/fix`]: "fix" });
        git(join(path, name), "add", "fix");
        git(join(path, name), "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-qm", "Fix");
      }
    });
    assert.deepEqual((await store.discard(work)).map(({ name }) => name).sort(), inner);
    const { path } = await store.restore(work);
    for (const name of inner) assert.equal(git(join(path, name), "log", "-1", "--format=%s"), "Fix");
  });

  it("is all there when a discard is cut off after its files were set aside", async () => {
    const { options, store, branch } = await landingProject({ ".gitignore": "lib/\n" });
    const work = await branch("work", { a: "a", "lib/util.py": "util" });
    const record = await store.find(work);
    await setAsideOf(store, record).take(record.path, ["lib"]);
    const { watch, said } = listening();
    await landBranches(options, { branches: [work] }, watch);
    assert.match(said(), /also holds lib\/util\.py/);
    assert.equal(textOf(record.path, "lib/util.py"), "util");
  });
});
