import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, promises, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { basename, delimiter, join } from "node:path";
import { mock } from "node:test";
import { AgentDirectory } from "../../../src/features/worktrees/agent-git-directory.js";
import { WorktreeGit } from "../../../src/features/worktrees/worktree-git.js";
import { folder, git, projectRoot, repository, until, writeFiles } from "../../support/scratch.js";
import { textOf, worktreeSession } from "../../support/worktrees.js";

const files = { ".gitignore": "node_modules\n*.log\n", "node_modules/pad/index.js": "pad", a: "a" };
const realGit = execFileSync("sh", ["-c", "command -v git"], { encoding: "utf8" }).trim();

/** A git that, once armed, is killed straight after its Nth run, and at the start of every later one. */
function failingGit(runs: number) {
  const dir = folder();
  const script = `#!/bin/sh
    [ -e "${dir}/runs" ] || exec "${realGit}" "$@"
    echo >> "${dir}/runs"; count=$(wc -l < "${dir}/runs")
    [ $count -le ${runs} ] && "${realGit}" "$@"
    code=$?; [ $count -lt ${runs} ] && exit $code; kill -9 $$`;
  writeFileSync(join(dir, "git"), script, { mode: 0o755 });
  return {
    env: { PATH: dir + delimiter + process.env.PATH },
    arm: () => writeFiles(dir, { runs: "" }),
    struck: () => textOf(dir, "runs").length >= runs,
  };
}

describe("after a crash", () => {
  it("the next start lists the worktrees, and removes only the unchanged ones of the dead process", async () => {
    const [dir, skeinHome] = [repository(files), folder()];
    const script = `import { worktreeSession } from "./test/support/worktrees.ts";
      const session = await worktreeSession(process.argv[1], { skeinHome: process.argv[2], sessionId: "crashed" });
      const [idle, busy] = await Promise.all([session.dispatch("idle"), session.dispatch("busy")]);
      const scratch = await session.store.scratch(idle.base);
      console.log(JSON.stringify({ idle, busy, scratch: scratch.path })); process.stdin.resume();`;
    const flags = ["--import=tsx", "--import=./test/support/register.js", "--input-type=module"];
    const child = spawn(process.execPath, [...flags, "-e", script, dir, skeinHome], {
      cwd: projectRoot,
      env: { ...process.env, TMPDIR: folder() },
    });
    let made;
    try {
      made = JSON.parse(String(await once(child.stdout, "data")));
      const { store } = await worktreeSession(dir, { skeinHome });
      assert.deepEqual(await store.cleanUp(), { removed: [], kept: [] }, "their owner lives");
    } finally {
      child.kill("SIGKILL");
    }
    await once(child, "exit");
    const { idle, busy, scratch } = made;
    writeFiles(busy.path, { a: "uncommitted" });

    const next = await worktreeSession(dir, { skeinHome });
    await next.feature.start?.();
    await next.feature.close?.();

    assert.match(
      next.notices(),
      new RegExp(`Removed unchanged.*${idle.branch}.\n.*may hold work: ${busy.branch}`),
    );
    assert.deepEqual([idle.path, busy.path, scratch].map(existsSync), [false, true, false]);
    assert.deepEqual(
      (await next.store.list()).map(({ state, changes }) => [state, changes.length]),
      [["orphaned", 1]],
    );
    assert.equal(textOf(dir, "node_modules/pad/index.js"), "pad");
  });

  it("a resumed agent has a whole worktree and all its work, wherever git was cut off", async function () {
    this.timeout(300_000);
    let runs = 1;
    for (; ; runs++) {
      const [dir, faulty] = [repository(files), failingGit(runs)];
      const first = await worktreeSession(dir, { env: faulty.env });
      await first.queue("a");
      faulty.arm();
      const started = await first.start("a").catch(() => undefined);
      if (started) {
        writeFiles(started.path, { a: "work", "run.log": "log" });
        await first.worktrees.settle("a");
      }
      if (!faulty.struck()) break;

      const second = await worktreeSession(dir, { skeinHome: first.skeinHome, tree: first.journal.tree });
      const { path, branch } = await second.start("a");
      assert.deepEqual(
        [textOf(path, "a"), textOf(path, "node_modules/pad/index.js")],
        [started ? "work" : "a", "pad"],
      );
      assert.equal((await second.end("a"))?.branch, started && branch, `after ${runs} runs of git`);
      if (started)
        assert.deepEqual([git(dir, "show", `${branch}:a`), git(path, "status", "--short")], ["work", ""]);
    }
    assert.ok(runs > 10);
  });

  it("a discard that was cut off is still restored whole", async function () {
    this.timeout(300_000);
    const dir = repository(files);
    const session = await worktreeSession(dir);
    const { path, branch } = await session.dispatch("a");
    writeFiles(path, { a: "work", "run.log": "log" });
    await session.end("a");
    for (let runs = 1, struck = true; struck; runs++) {
      const faulty = failingGit(runs);
      const { store } = await worktreeSession(dir, { skeinHome: session.skeinHome, env: faulty.env });
      faulty.arm();
      await store.discard(branch).catch(() => undefined);
      struck = faulty.struck();
      await session.store.restore(branch);
      assert.deepEqual(
        [textOf(path, "a"), textOf(path, "run.log")],
        ["work", "log"],
        `after ${runs} runs of git`,
      );
    }
  });

  it("the next start finishes removing a worktree whose discard was cut off", async () => {
    const dir = repository(files);
    const first = await worktreeSession(dir);
    const { path, branch } = await first.dispatch("a");
    writeFiles(path, { a: "work" });
    await first.end("a");
    mock.method(WorktreeGit.prototype, "erase", () => Promise.reject(new Error("Killed")), { times: 1 });
    await assert.rejects(first.store.discard(branch), /Killed/);

    const { store } = await worktreeSession(dir, { skeinHome: first.skeinHome });
    await store.cleanUp();
    assert.deepEqual([existsSync(path), git(dir, "branch", "--list", branch)], [false, ""]);
    await store.restore(branch);
    assert.equal(textOf(path, "a"), "work");
  });

  it("a worktree that a full disk kept from being let go can still be landed, and is let go at the close", async () => {
    const dir = repository(files);
    const session = await worktreeSession(dir);
    const { path, branch } = await session.dispatch("a");
    writeFiles(path, { a: "work" });
    const full = mock.method(session.store.records, "changing", () => Promise.reject(new Error("ENOSPC")));
    assert.equal((await session.end("a"))?.path, path);
    assert.equal(await session.store.isWorking(branch), false);

    full.mock.restore();
    await session.feature.close?.();
    const { store } = await worktreeSession(dir, { skeinHome: session.skeinHome });
    assert.equal(await store.isWorking(branch), false);
  });

  it("a worktree that a full disk left half removed is not shown as kept", async () => {
    const session = await worktreeSession(repository(files));
    await session.dispatch("a");
    mock.method(session.store.refs, "set", () => Promise.reject(new Error("ENOSPC")));
    assert.equal(await session.end("a"), undefined);
    assert.match(session.notices(), /ENOSPC/);
  });

  it("a worktree that was half made again is found, with its work, after the project has moved", async () => {
    const dir = repository(files);
    const first = await worktreeSession(dir);
    const { path, branch } = await first.dispatch("a");
    writeFiles(path, { a: "work" });
    await first.end("a");
    rmSync(path, { recursive: true });
    mock.method(WorktreeGit.prototype, "create", () => Promise.reject(new Error("ENOSPC")), { times: 1 });
    await assert.rejects(first.store.restore(branch), /ENOSPC/);

    renameSync(dir, `${dir}-moved`);
    const { store } = await worktreeSession(`${dir}-moved`, { skeinHome: first.skeinHome });
    assert.equal(textOf((await store.restore(branch)).path, "a"), "work");
  });

  it("a full disk leaves no lock or half-written file in an agent's git directory", async () => {
    const directory = new AgentDirectory(folder());
    const handle = await promises.open(process.execPath);
    await handle.close();
    // A full disk lets a file be created, and refuses its content.
    const refusals = [
      mock.method(Object.getPrototypeOf(handle), "writeFile", () => Promise.reject(new Error("ENOSPC"))),
      mock.method(promises, "writeFile", async (path: string) => {
        writeFileSync(path, "");
        throw new Error("ENOSPC");
      }),
    ];
    syncBuiltinESMExports();
    try {
      await assert.rejects(directory.changePackedRefs({ "refs/heads/a": "a".repeat(40) }), /ENOSPC/);
    } finally {
      for (const refusal of refusals) refusal.mock.restore();
      syncBuiltinESMExports();
    }
    assert.deepEqual(readdirSync(directory.path), []);
  });

  it("git's lock files do not stop the agent, and a set-up that was cut off runs again", async () => {
    const [dir, marks] = [repository(files), folder()];
    const settings = {
      worktreeSetup: `[ -e ${marks}/ran ] || { touch ${marks}/ran; sleep 60; }; echo done > set-up.log`,
    };
    const first = await worktreeSession(dir, { settings });
    await first.queue("a");
    const stop = new AbortController();
    const starting = first.start("a", stop.signal);
    await until(() => existsSync(join(marks, "ran")));
    stop.abort(new Error("Stopped"));
    await assert.rejects(starting, /Stopped/);

    const resume = (tree = first.journal.tree) =>
      worktreeSession(dir, { settings, skeinHome: first.skeinHome, tree });
    const second = await resume();
    const { path, branch } = await second.start("a");
    assert.equal(textOf(path, "set-up.log"), "done\n");

    writeFiles(git(path, "rev-parse", "--git-dir"), { "index.lock": "", [`refs/heads/${branch}.lock`]: "" });
    writeFiles(join(dir, ".git"), { [`refs/heads/${branch}.lock`]: "" });
    await (await resume(second.journal.tree)).start("a");
    git(path, "commit", "-q", "--allow-empty", "-m", "Works");
  });

  it("a worktree whose record is damaged or lost is never wiped", async () => {
    const dir = repository(files);
    const first = await worktreeSession(dir);
    const { path } = await first.dispatch("a");
    writeFiles(path, { a: "work" });
    const record = join(first.store.root, ".records", `${basename(path)}.json`);
    writeFileSync(record, `{"version": 2}`);
    await assert.rejects(first.start("a"), /from a newer Skein/);
    assert.equal((await first.end("a"))?.path, path);

    rmSync(record);
    await first.start("a");
    const saved = readdirSync(first.store.root).find((name) => name.startsWith(`${basename(path)}.`));
    assert.equal(textOf(first.store.root, saved!, "a"), "work");
    assert.match(first.notices(), /moved its files to/);
  });
});
