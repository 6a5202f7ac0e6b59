import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { compareBranches, landBranches, undoLanding } from "../../../src/app/landing.js";
import { describeOutcome, type LandingOutcome } from "../../../src/protocol/landing.js";
import { landingProject, lines, onDisk } from "../../support/landing.js";
import { folder, git, projectRoot, repository, worktreesIn, writeFiles } from "../../support/scratch.js";

function expect<Status extends LandingOutcome["status"]>(outcome: LandingOutcome, status: Status) {
  assert.equal(outcome.status, status, JSON.stringify(outcome));
  return outcome as Extract<LandingOutcome, { status: Status }>;
}

describe("landing in the working tree", () => {
  it("keeps the user's uncommitted edits in the same file and in others, and leaves index and HEAD alone", async () => {
    const { dir, options, branch, read } = await landingProject({ "a.txt": lines(), "b.txt": "b\n" });
    const branches = [await branch("work", { "a.txt": lines({ 1: "agent" }), "new/c.txt": "c\n" })];
    writeFiles(dir, { "b.txt": "staged\n" });
    git(dir, "add", "b.txt");
    writeFiles(dir, { "a.txt": lines({ 9: "user" }), "b.txt": "unstaged\n", "notes.txt": "untracked\n" });
    const [index, head] = [readFileSync(join(dir, ".git/index")), git(dir, "rev-parse", "HEAD")];

    const outcome = expect(
      await landBranches(options, { branches, check: "grep agent a.txt && grep user a.txt" }),
      "landed",
    );
    assert.match(describeOutcome(outcome), /^Landed 2 files in the working tree\. `.*` passed\.$/);
    assert.deepEqual(["a.txt", "b.txt", "notes.txt", "new/c.txt"].map(read), [
      lines({ 1: "agent", 9: "user" }),
      "unstaged\n",
      "untracked\n",
      "c\n",
    ]);
    assert.deepEqual([readFileSync(join(dir, ".git/index")), git(dir, "rev-parse", "HEAD")], [index, head]);
    assert.deepEqual(worktreesIn(options.env.SKEIN_HOME), []);

    writeFiles(dir, { "a.txt": lines() });
    expect(await landBranches(options, { branches }), "empty");
  });

  it("applies nothing when the user has edited the same line", async () => {
    const { dir, options, branch } = await landingProject({ "a.txt": lines() });
    const branches = [
      await branch("fine", { "b.txt": "b\n" }),
      await branch("clash", { "a.txt": lines({ 1: "agent" }) }),
    ];
    writeFiles(dir, { "a.txt": lines({ 1: "user" }) });
    const before = onDisk(dir);
    const { culprit, paths, output } = expect(await landBranches(options, { branches }), "conflict");
    assert.deepEqual([culprit.branch, culprit.alongside, paths], ["skein/clash", [], ["a.txt"]]);
    assert.match(output, /<<<<<<<\nuser\n=======\nagent\n>>>>>>>/);
    assert.deepEqual(onDisk(dir), before);
  });

  it("names both branches of a conflict between agents", async () => {
    const { options, store, branch } = await landingProject({ "a.txt": lines() });
    const branches = [
      await branch("one", { "a.txt": lines({ 1: "one" }) }),
      await branch("aside", { "b.txt": "b\n" }),
      await branch("two", { "a.txt": lines({ 1: "two" }) }),
    ];
    assert.match(
      describeOutcome(await landBranches(options, { branches })),
      /^skein\/two conflicts with skein\/one in a\.txt/,
    );
    await assert.rejects(compareBranches(options, branches), /skein\/two conflicts/);
    await store.leaveOut("skein/two", "a.txt", true);
    const { files } = await compareBranches(options, branches);
    assert.deepEqual(
      files.map(({ path }) => path),
      ["a.txt", "b.txt"],
    );
  });

  it("skips the files left out in review, and keeps a worktree that has no others", async () => {
    const { dir, options, store, branch } = await landingProject();
    const branches = [await branch("work", { junk: "junk", wanted: "wanted" })];
    for (const path of ["junk", "wanted"]) await store.leaveOut("work", path, true);
    assert.match(
      expect(await landBranches(options, { branches }), "refused").reason,
      /skein\/work was left out/,
    );
    assert.equal((await store.changes("work")).length, 2);

    await store.leaveOut("work", "wanted", false);
    expect(await landBranches(options, { branches }), "landed");
    assert.equal(git(dir, "status", "--porcelain"), "?? wanted");
  });

  it("keeps a worktree whose work no commit holds: ignored files alone, or a repository added by mistake", async () => {
    const { options, store, branch } = await landingProject({ ".gitignore": "out\n" });
    const report = await branch("report", { "out/report.md": "hours of work" });
    const nested = await branch("nested", (path) => {
      cpSync(repository(), join(path, "app"), { recursive: true });
      git(path, "add", "-A");
    });
    const built = await branch("built", { a: "a", "out/a.o": "o" });
    await store.leaveOut(nested, "app", true);
    const warnings: string[] = [];
    await landBranches(
      options,
      { branches: [report, nested, built] },
      { onWarning: (text) => warnings.push(text) },
    );
    assert.match(
      warnings.join("\n"),
      /^.*report stays, since it also holds out\..*\n.*nested stays, .* holds app\..*$/,
    );
    assert.deepEqual(
      (await store.list()).map(({ branch }) => branch),
      [report, nested],
    );

    await store.discard(nested);
    assert.ok(existsSync(join((await store.restore(nested)).path, "app/README.md")));
  });

  it("names a conflict in files whose names look like options", async () => {
    const names = ["--exec=x", "--upload-pack=x", "-c", ":!a"];
    const all = (text: string) => Object.fromEntries(names.map((name) => [name, text]));
    const { dir, options, branch } = await landingProject();
    const [clash, marked] = [
      await branch("clash", all("agent\n")),
      await branch("marked", all(`<<<<<<< ${"0".repeat(40)}\n`)),
    ];
    writeFiles(dir, all("user\n"));
    const { paths, output } = expect(await landBranches(options, { branches: [clash] }), "conflict");
    assert.deepEqual([paths, output.match(/^user\n=======\nagent$/gm)?.length], [names, names.length]);
    const unresolved = expect(await landBranches(options, { branches: [marked] }), "conflict");
    assert.deepEqual([unresolved.paths, /still has conflict markers/.test(unresolved.output)], [names, true]);
  });

  it("leaves no undo point when the same work came in during the check", async () => {
    const { dir, options, branch } = await landingProject();
    const branches = [await branch("work", { a: "a" })];
    const onStep = (step: string) => void (step === "applying" && writeFiles(dir, { a: "a" }));
    expect(await landBranches(options, { branches }, { onStep }), "empty");
    await assert.rejects(undoLanding(options), /no landing to undo/);
  });

  it("does not bring back an edit that the user has since reverted", async () => {
    const { dir, options, branch, read } = await landingProject({ "a.txt": lines() });
    writeFiles(dir, { "a.txt": lines({ 9: "experiment" }), "scrap.txt": "x" });
    const branches = [await branch("work", { "a.txt": lines({ 1: "agent", 9: "experiment" }) })];
    writeFiles(dir, { "a.txt": lines() });
    rmSync(join(dir, "scrap.txt"));
    assert.match(describeOutcome(await landBranches(options, { branches })), /unverified/);
    assert.equal(read("a.txt"), lines({ 1: "agent" }));
    assert.ok(!existsSync(join(dir, "scrap.txt")));
  });

  it("merges what the user types during the check, and says that the tree differs", async () => {
    const { dir, options, branch, read } = await landingProject({ "a.txt": lines() });
    const branches = [await branch("work", { "a.txt": lines({ 1: "agent" }) })];
    const onStep = (step: string) =>
      void (step === "checking" && writeFiles(dir, { "a.txt": lines({ 9: "typed" }) }));
    assert.match(
      describeOutcome(await landBranches(options, { branches, check: "true" }, { onStep })),
      /differs from the one checked/,
    );
    assert.equal(read("a.txt"), lines({ 1: "agent", 9: "typed" }));
  });

  it("notices a save that comes after its last snapshot", async () => {
    const { dir, options, branch, read } = await landingProject({ "a.txt": lines() });
    const branches = [await branch("work", { "a.txt": lines({ 1: "agent" }) })];
    let asked = 0;
    // The editor is asked twice before the check, and next between the snapshot and the write.
    const unsavedFiles = () => (++asked === 3 && writeFiles(dir, { "a.txt": lines({ 9: "typed" }) }), []);
    assert.ok(expect(await landBranches(options, { branches }, { unsavedFiles }), "landed").differs);
    assert.equal(read("a.txt"), lines({ 1: "agent", 9: "typed" }));
  });

  it("writes line endings as git would, keeps a file private, and undoes to the very bytes", async () => {
    const { dir, options, branch, read } = await landingProject({
      ".gitattributes": "*.txt text eol=crlf\n",
      "a.txt": "one\ntwo\n",
    });
    const branches = [await branch("work", { "a.txt": "one\r\ntwo\r\nthree\r\n" })];
    writeFiles(dir, { "a.txt": "one\r\ntwo\n" });
    chmodSync(join(dir, "a.txt"), 0o600);
    const before = onDisk(dir);
    expect(await landBranches(options, { branches }), "landed");
    assert.deepEqual(
      [read("a.txt"), statSync(join(dir, "a.txt")).mode & 0o777],
      ["one\r\ntwo\r\nthree\r\n", 0o600],
    );
    await undoLanding(options);
    assert.deepEqual(onDisk(dir), before);
  });

  it("lands in a repository with no commit, from a project in a subfolder", async () => {
    const dir = folder({ "app/a.txt": "a\n" });
    git(dir, "init", "-q");
    const { options, branch, read } = await landingProject(dir);
    const branches = [await branch("work", { "app/b.txt": "b\n" })];
    expect(
      await landBranches({ ...options, cwd: join(dir, "app") }, { branches, check: "cat a.txt b.txt" }),
      "landed",
    );
    assert.equal(read("app/b.txt"), "b\n");
  });
});

describe("the check", () => {
  it("blames the branch that fails alone, or the one that fails only with others, and changes nothing", async () => {
    const { dir, options, branch, store } = await landingProject();
    const branches = [];
    for (const name of ["a", "b", "c"]) branches.push(await branch(name, { [name]: name }));
    const before = onDisk(dir);

    const alone = expect(await landBranches(options, { branches, check: "! ls $PWD/b" }), "check-failed");
    assert.deepEqual([alone.culprit?.branch, alone.culprit?.alongside, alone.output], ["skein/b", [], "b"]);
    const together = await landBranches(options, { branches, check: "! cat a b" });
    assert.match(describeOutcome(together), /fails when skein\/b joins skein\/a\./);
    assert.deepEqual(onDisk(dir), before);
    assert.deepEqual(
      (await store.records.all()).map(({ slug }) => slug),
      ["a", "b", "c"],
    );
  });

  it("blames nobody when it fails anyway, and the user may land unverified", async () => {
    const { options, branch } = await landingProject();
    const project = { ...options, settings: { checkCommand: "echo broken; exit 3" } };
    const branches = [await branch("work", { a: "a" })];
    const { culprit, output } = expect(await landBranches(project, { branches }), "check-failed");
    assert.deepEqual([culprit, output], [undefined, "broken"]);
    assert.equal(expect(await landBranches(project, { branches, anyway: true }), "landed").passed, undefined);
  });

  it("ends a check that hangs, and counts it as failed even if it exits with 0", async () => {
    const { dir, options, branch } = await landingProject();
    const branches = [await branch("work", { a: "a" })];
    const check = "trap 'exit 0' TERM; sleep 50 & wait";
    const outcome = await landBranches(
      { ...options, settings: { checkTimeoutMs: 200 } },
      { branches, check },
    );
    assert.match(
      expect(outcome, "check-failed").output,
      /ended it after 0\.2 s, which is the checkTimeoutMs/,
    );
    assert.ok(!existsSync(join(dir, "a")));
  });

  it("installs first when a lockfile changed, and leaves the user's dependencies alone", async () => {
    const app = { name: "app", version: "1.0.0" };
    const { dir, options, branch } = await landingProject({
      ".gitignore": "node_modules\n",
      "package.json": JSON.stringify(app),
    });
    writeFiles(dir, { "node_modules/old/index.js": "old" });
    const dependencies = { dep: "file:dep" };
    const packages = {
      "": { ...app, dependencies },
      dep: { version: "1.0.0" },
      "node_modules/dep": { resolved: "dep", link: true },
    };
    const work = await branch("work", {
      "package.json": JSON.stringify({ ...app, dependencies }),
      "package-lock.json": JSON.stringify({ ...app, lockfileVersion: 3, packages }),
      "dep/package.json": JSON.stringify({ name: "dep", version: "1.0.0" }),
      "dep/index.js": "",
    });
    const before = onDisk(join(dir, "node_modules"));
    const env = {
      ...options.env,
      npm_config_offline: "true",
      npm_config_audit: "false",
      npm_config_update_notifier: "false",
    };
    const steps: string[] = [];
    const request = { branches: [work], check: `node -e 'require("dep")'` };
    expect(
      await landBranches({ ...options, env }, request, { onStep: (step) => steps.push(step) }),
      "landed",
    );
    assert.deepEqual(steps, ["merging", "installing", "checking", "applying"]);
    assert.deepEqual(onDisk(join(dir, "node_modules")), before);
  });

  it("blames no branch for an install that fails without it, or for a package manager that is missing", async () => {
    const { options, branch } = await landingProject({ "package.json": "{}", "bun.lock": "" });
    const branches = [await branch("work", { "package.json": '{"dependencies":{"dep":"1"}}' })];
    const landWith = (bun: string) => {
      const bin = folder();
      writeFileSync(join(bin, "bun"), `#!/bin/sh\n${bun}\n`, { mode: 0o755 });
      const env = { ...options.env, PATH: `${bin}:${options.env.PATH}` };
      return landBranches({ ...options, env }, { branches, check: "true" });
    };
    const down = expect(await landWith("echo The registry is down; exit 1"), "check-failed");
    assert.deepEqual([down.culprit, down.command], [undefined, "bun install"]);
    assert.match(expect(await landWith("exit 127"), "refused").reason, /`bun install` cannot run/);
    assert.equal(
      expect(await landWith("! grep dep package.json"), "check-failed").culprit?.branch,
      "skein/work",
    );
  });

  it("installs a new Python requirement for itself alone, where the user has no virtual environment", async function () {
    const python = (...args: string[]) => spawnSync("python3", args, { encoding: "utf8" });
    if (python("-m", "pip", "--version").status !== 0) this.skip();
    const info = "skein_dep-1.dist-info";
    const source = folder({
      "skein_dep.py": "",
      [`${info}/METADATA`]: "Metadata-Version: 2.1\nName: skein-dep\nVersion: 1\n",
      [`${info}/WHEEL`]: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
      [`${info}/RECORD`]: "",
    });
    const wheel = join(folder(), "skein_dep-1-py3-none-any.whl");
    python("-m", "zipfile", "-c", wheel, join(source, "skein_dep.py"), join(source, info));
    const { options, branch } = await landingProject({ "requirements.txt": "" });
    const branches = [await branch("work", { "requirements.txt": `--no-index\n${wheel}\n` })];
    const interpreter = python("-c", "import sys; print(sys.executable)").stdout.trim();
    const env = { ...options.env, PATH: `${dirname(interpreter)}:${options.env.PATH}` };
    const check = `${interpreter} -c 'import skein_dep'`;
    const { installs } = expect(await landBranches({ ...options, env }, { branches, check }), "landed");
    assert.deepEqual(installs, [{ folder: ".", command: "python3 -m pip install -r requirements.txt" }]);
    assert.match(spawnSync("sh", ["-c", check], { env, encoding: "utf8" }).stderr, /No module named/);
  });
});

describe("landing on a branch", () => {
  it("leaves out the user's uncommitted files, in the history too", async () => {
    const { dir, options, branch } = await landingProject({ "a.txt": lines() });
    writeFiles(dir, { "a.txt": lines({ 9: "user" }), "private.txt": "mine" });
    const branches = [await branch("work", { "a.txt": lines({ 1: "agent", 9: "user" }) })];
    const before = onDisk(dir);
    git(dir, "branch", "team/a");
    const refusals = {
      main: /main exists/,
      "main/x": /main exists/,
      team: /team\/a exists/,
      skein: /agents' branches/,
      "a..b": /not a valid/,
      "-d": /not a valid/,
    };
    for (const [toBranch, reason] of Object.entries(refusals))
      assert.match(expect(await landBranches(options, { branches, toBranch }), "refused").reason, reason);

    expect(
      await landBranches(options, { branches, toBranch: "review", check: "test ! -e private.txt" }),
      "landed",
    );
    assert.equal(git(dir, "show", "review:a.txt"), lines({ 1: "agent" }).trimEnd());
    assert.equal(git(dir, "log", "--format=%s", "--name-only", "main..review"), "work\n\na.txt");
    assert.deepEqual(onDisk(dir), before);
  });
});

describe("a landing is refused", () => {
  it("during a merge or a rebase, and over an unsaved buffer", async () => {
    const { dir, options, branch, read } = await landingProject({ "a.txt": "a\n" });
    const branches = [await branch("work", { "a.txt": "agent\n" })];
    const unsavedFiles = () => [join(dir, "a.txt")];
    assert.match(
      expect(await landBranches(options, { branches }, { unsavedFiles }), "refused").reason,
      /unsaved changes to a\.txt/,
    );

    git(
      dir,
      "merge",
      "--no-commit",
      "--no-ff",
      git(dir, "commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "Other"),
    );
    assert.match(expect(await landBranches(options, { branches }), "refused").reason, /merge is under way/);
    git(dir, "merge", "--abort");
    assert.throws(() => git(dir, "rebase", "--root", "--exec", "false"));
    assert.match(expect(await landBranches(options, { branches }), "refused").reason, /rebase is under way/);
    assert.equal(read("a.txt"), "a\n");
    await assert.rejects(landBranches(options, { branches: ["skein/wrok"] }), /skein\/work/);
  });

  it("in the branch's own worktree, which would be removed with the work in it", async () => {
    const { options, store, branch } = await landingProject();
    const branches = [await branch("work", { a: "a" })];
    const { path } = await store.find("work");
    const { reason } = expect(await landBranches({ ...options, cwd: path }, { branches }), "refused");
    assert.match(reason, /Land it from your own checkout/);
    assert.ok(existsSync(join(path, "a")));
  });

  it("over an ignored file, folder or link", async () => {
    const { dir, options, branch } = await landingProject();
    const branches = [await branch("work", { secret: "agent", build: "a file", "out/x": "x" })];
    const elsewhere = folder();
    writeFiles(dir, { ".git/info/exclude": "secret\nbuild\nout\n", secret: "mine", "build/deep/a.o": "o" });
    symlinkSync(elsewhere, join(dir, "out"));
    const before = onDisk(dir);
    const { reason } = expect(await landBranches(options, { branches }), "refused");
    assert.match(reason, /overwrite build\/deep\/a\.o, out, secret, which git ignores/);
    assert.deepEqual([onDisk(dir), onDisk(elsewhere)], [before, {}]);
  });
});

describe("undo", () => {
  it("keeps later edits, stops on a conflict, goes back landing by landing, and lets the work land again", async () => {
    const { dir, options, branch, read } = await landingProject({ "a.txt": lines() });
    mkdirSync(join(dir, "empty"));
    const first = await branch("first", { "a.txt": lines({ 1: "agent" }) });
    const second = await branch("second", { "empty/b.txt": "b\n" });
    for (const one of [first, second]) expect(await landBranches(options, { branches: [one] }), "landed");
    git(dir, "gc", "-q", "--prune=now");

    assert.deepEqual((await undoLanding(options)).branches, [second]);
    assert.deepEqual(onDisk(join(dir, "empty")), {});
    writeFiles(dir, { "a.txt": lines({ 1: "reworded" }) });
    await assert.rejects(undoLanding(options), /Nothing was undone: later edits to a\.txt/);
    writeFiles(dir, { "a.txt": lines({ 1: "agent", 9: "later" }) });
    await undoLanding(options);
    assert.equal(read("a.txt"), lines({ 9: "later" }));
    await assert.rejects(undoLanding(options), /no landing to undo/);

    expect(await landBranches(options, { branches: [first, second] }), "landed");
    assert.equal(read("a.txt"), lines({ 1: "agent", 9: "later" }));
  });

  it("keeps the work on a branch if its session has been pruned", async () => {
    const { dir, options, store, branch } = await landingProject();
    await landBranches(options, { branches: [await branch("work", { "a.txt": "kept" })] });
    await store.forgetSession("earlier");
    let warning = "";
    await undoLanding(options, { onWarning: (text) => (warning = text) });
    assert.equal(git(dir, "show", `${/on the branch (.*)\.$/.exec(warning)![1]}:a.txt`), "kept");
  });

  it("takes back a file that has been ignored since", async () => {
    const { dir, options, branch } = await landingProject();
    await landBranches(options, { branches: [await branch("work", { "out.log": "x" })] });
    writeFileSync(join(dir, ".gitignore"), "*.log\n");
    await undoLanding(options);
    assert.ok(!existsSync(join(dir, "out.log")));
  });
});

describe("a landing that is killed", () => {
  async function killedBefore(rename: string) {
    const project = await landingProject({ a: "a\n", "d/gone": "gone\n", m: "m\n", z: "z\n" });
    const work = await project.branch("work", (path) => {
      rmSync(join(path, "d"), { recursive: true });
      writeFiles(path, { a: "A\n", "b/new": "new\n", d: "file\n", m: "M\n", z: "Z\n" });
    });
    writeFiles(project.dir, { mine: "mine\n" });
    const before = onDisk(project.dir);
    const script = ["--import=tsx", "--import=./test/support/register.js", "test/support/land-and-die.ts"];
    const child = spawnSync(process.execPath, [...script, project.dir, work, rename], {
      cwd: projectRoot,
      env: project.options.env,
    });
    assert.equal(child.signal, "SIGKILL", String(child.stderr));
    const warnings: string[] = [];
    return {
      ...project,
      work,
      before,
      warnings,
      watch: { onWarning: (text: string) => warnings.push(text) },
    };
  }

  it("half way through its files is rolled back, and can be made again", async () => {
    const { dir, options, read, work, before, warnings, watch } = await killedBefore("/m$");
    assert.deepEqual(["a", "d", "z"].map(read), ["A\n", "file\n", "z\n"]);
    await assert.rejects(undoLanding(options, watch), /no landing to undo/);
    assert.deepEqual([onDisk(dir), warnings], [before, ["An interrupted landing was rolled back."]]);
    expect(await landBranches(options, { branches: [work] }), "landed");
    assert.equal(read("z"), "Z\n");
  });

  it("never rolls back over an edit made after the crash", async () => {
    const { dir, options, read, warnings, watch } = await killedBefore("/z$");
    writeFiles(dir, { a: "edited after the crash\n" });
    await assert.rejects(undoLanding(options, watch));
    assert.deepEqual(["a", "m"].map(read), ["edited after the crash\n", "m\n"]);
    const originals = /^a changed .* The originals are in (.*)\.$/.exec(warnings[0]!)![1]!;
    assert.equal(readFileSync(join(originals, "a"), "utf8"), "a\n");
  });

  it("after its last file is completed, and can be undone", async () => {
    const { dir, options, read, before, warnings, watch } = await killedBefore("/landings/1$");
    assert.equal(read("z"), "Z\n");
    await undoLanding(options, watch);
    assert.deepEqual([onDisk(dir), warnings], [before, ["An interrupted landing was completed."]]);
  });
});
