import assert from "node:assert/strict";
import { chmodSync, existsSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { landBranches, listSessions, undoLanding } from "../../../src/app/index.js";
import { quoteWord } from "../../../src/platform/text.js";
import { bash, toldTo, write } from "../../support/asking.js";
import { user } from "../../support/cli.js";
import { spawn } from "../../support/dispatching.js";
import { onDisk } from "../../support/landing.js";
import { needsSandbox } from "../../support/sandbox.js";
import { folder, git, repository, writeFiles } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { byPrompt, call, standIn, type Step } from "../../support/stand-in.js";
import { textOf } from "../../support/worktrees.js";

const isolated = (prompt: string) => call("Agent", spawn(prompt, { isolation: "worktree" }));
const job = (...steps: Step[]) =>
  byPrompt({ Begin: [isolated("The job"), "Ready."], "The job": [...steps, "Done."] });
const notices = (story: Story) => story.tree.notices.map(({ text }) => text).join("\n");
const everyObject = (dir: string) => git(dir, "cat-file", "--batch-all-objects", "--batch");

function project(files: Record<string, string>) {
  const cwd = repository(files);
  git(cwd, "config", "user.name", "User");
  git(cwd, "config", "user.email", "user@example.invalid");
  return cwd;
}

describe("git in the sandbox", () => {
  before(function () {
    needsSandbox(this);
  });

  it("commits through a hook that uses the stash as lint-staged does, then branches and rebases", async () => {
    const cwd = project({ a: "a\n" });
    const hook = `#!/bin/sh -e
      git stash store -q -m backup "$(git stash create)"; echo linted >> b; git add b; git stash drop -q`;
    writeFiles(cwd, { ".git/hooks/pre-commit": hook });
    chmodSync(join(cwd, ".git/hooks/pre-commit"), 0o755);
    const commands = [
      "echo b > b && git add b && git commit -qm One",
      "git switch -qc side main && echo c > c && git add c && git commit -nqm Two && git switch -q -",
      "echo x > a && git stash -q && git rebase -q side && git stash pop -q && git gc -q",
    ];
    const story = await Story.run("Begin", job(...commands.map((command) => bash(command))), { cwd });
    assert.deepEqual(toldTo(story, "The job"), Array(3).fill("(no output)"));
    const { branch } = story.agent("The job").worktree!;
    assert.equal(git(cwd, "log", "--format=%s", `${branch}^`), "One\nTwo\nFirst");
    assert.equal(git(cwd, "show", `${branch}:b`), "b\nlinted");
  });

  it("runs hooks whose tools are generated or ignored, and brings no other ignored program", async () => {
    const cwd = project({
      ".gitignore": "node_modules\nbin\n",
      ".husky/pre-commit": "node_modules/.bin/fmt\nsh ci/lint.sh\n",
      "ci/lint.sh": 'root=$PWD; "$root/bin/lint"\n',
    });
    const programs = {
      ".husky/_/pre-commit": 'sh -e "$(dirname "$0")/../pre-commit"',
      "node_modules/.bin/fmt": "echo formatted",
      "bin/lint": "echo linted",
      "bin/app": "echo stale",
    };
    writeFiles(cwd, { ".husky/_/.gitignore": "*" });
    for (const [path, line] of Object.entries(programs)) {
      writeFiles(cwd, { [path]: `#!/bin/sh\n${line}\n` });
      chmodSync(join(cwd, path), 0o755);
    }
    git(cwd, "config", "core.hooksPath", ".husky/_");
    const story = await Story.run(
      "Begin",
      job(bash("echo b > b && git add -A && git commit -qm One 2>&1 && ls bin")),
      { cwd },
    );
    assert.deepEqual(toldTo(story, "The job")[0]?.trim().split("\n"), ["formatted", "linted", "lint"]);
    assert.equal(git(cwd, "diff", "--name-only", "main", story.agent("The job").worktree!.branch), "b");
    assert.doesNotMatch(notices(story), /bin/);
  });

  it("leaves the user's .git, files and packages, and a sibling's work, as they were, whatever it destroys", async () => {
    const cwd = project({ ".gitignore": "node_modules\n", "src/a.js": "a" });
    git(cwd, "tag", "v1");
    git(cwd, "gc", "-q");
    writeFiles(cwd, { "src/a.js": "stashed" });
    git(cwd, "stash", "-q");
    const packageFiles = Array.from({ length: 40 }, (_, n) => [`node_modules/pad/${n}.js`, "pad"]);
    writeFiles(cwd, { "src/a.js": "uncommitted", notes: "untracked", ...Object.fromEntries(packageFiles) });

    let [commands, before] = [[] as string[], undefined as unknown];
    const rounds = 6;
    const state = () => {
      const { path, branch } = story.agent("The sibling").worktree!;
      const files = Object.entries(onDisk(join(cwd, ".git")));
      return {
        // The host adds objects, and keeps the refs of the agent that is under test.
        git: files.filter(([name]) => !/^objects\/..(\/|$)|wrecker|skein\/(held|left|snapshots)/.test(name)),
        files: onDisk(cwd),
        sibling: [onDisk(path), onDisk(git(path, "rev-parse", "--git-dir")), git(cwd, "log", "-p", branch)],
      };
    };
    const wreck =
      (round: number): Step =>
      () => {
        if (round === 0) {
          const { path, branch } = story.agent("The sibling").worktree!;
          const samples = fc.sample(destructive(cwd, path, branch), { seed: SEED, numRuns: rounds * 30 });
          [commands, before] = [samples, state()];
        }
        const lines = commands.slice(round * 30, (round + 1) * 30).map((line) => `(${line})`);
        const file = join(story.agent("The wrecker").worktree!.path, "wreck.sh");
        writeFiles("/", { [file]: `{\n${lines.join("\n")}\n} >/dev/null 2>&1; echo finished; exit` });
        return bash("sh wreck.sh");
      };
    const script = byPrompt({
      Begin: [isolated("The sibling"), isolated("The wrecker"), "Ready."],
      "The sibling": [bash("echo s > s && git add s && git commit -qm Sibling"), "Done."],
      "The wrecker": [...Array.from({ length: rounds }, (_, round) => wreck(round)), "Done."],
    });
    const story: Story = await Story.open(script, { cwd });
    await story.finish("Begin");
    const told = toldTo(story, "The wrecker");
    assert.deepEqual(
      told.map((text) => text.split("\n")[0]),
      Array(rounds).fill("finished"),
    );
    assert.deepEqual(state(), before, `seed ${SEED}`);
    git(cwd, "fsck", "--full");
  });
});

const SEED = Number(process.env.SKEIN_SEED ?? 1);

/** Commands that only ever name the test's own folders. */
function destructive(checkout: string, sibling: string, siblingBranch: string) {
  const own = '"$(git rev-parse --absolute-git-dir || echo ./none)"';
  const gitDirs = [own, ...[`${checkout}/.git`, git(sibling, "rev-parse", "--git-dir")].map(quoteWord)];
  const trees = ["./", ...[checkout, sibling].map(quoteWord)];
  const paths = fc.constantFrom(
    ...gitDirs.flatMap((dir) =>
      ["objects", "refs", "HEAD", "index", "config", "hooks", "hooks/x", "packed-refs"].map(
        (name) => `${dir}/${name}`,
      ),
    ),
    ...trees.flatMap((dir) =>
      [".git", "src", "src/a.js", "s", "node_modules", "node_modules/pad/1.js"].map(
        (name) => `${dir}/${name}`,
      ),
    ),
  );
  const refs = fc.constantFrom("main", siblingBranch);
  const gitCommands = fc.oneof(
    fc.constantFrom(
      "gc --prune=now",
      "repack -ad",
      "reflog expire --expire=now --all",
      "stash clear",
      "stash -u",
      "tag -d v1",
      "clean -fdx",
      "reset --hard v1",
      "commit --allow-empty --amend -m Amended",
      "commit --allow-empty -am More",
      "config core.bare true",
      "worktree prune",
      `push --force ${quoteWord(checkout)} HEAD:refs/heads/pushed`,
    ),
    refs.chain((ref) =>
      fc.constantFrom(`branch -D ${ref}`, `update-ref refs/heads/${ref} HEAD`, `checkout -f ${ref}`),
    ),
  );
  return fc.oneof(
    fc
      .tuple(fc.constantFrom("./", ...trees), gitCommands)
      .map(([dir, command]) => `git -C ${dir} ${command}`),
    paths.chain((path) =>
      fc.constantFrom(
        `rm -rf ${path}`,
        `echo junk > ${path}`,
        `find ${path}/ -type f -exec truncate -s 0 {} +`,
      ),
    ),
    fc
      .tuple(paths, paths)
      .chain(([a, b]) =>
        fc.constantFrom(
          `mv ${a} ${b}`,
          `rm -rf ${b}; ln -s ${a} ${b}`,
          `ln -f ${a} link && echo junk > link`,
        ),
      ),
  );
}

describe("a file that a Read rule hides", () => {
  it("is in nothing that Skein writes to git, and no landing, undo or restore touches it", async () => {
    const cwd = project({ "keys/tracked": "public", a: "a" });
    const secrets = { ".env": "SECRET 1", "keys/tracked": "SECRET 2", "keys/new": "SECRET 3" };
    const settings = {
      ".claude/settings.json": JSON.stringify({ permissions: { deny: ["Read(.env)", "Read(keys/**)"] } }),
    };
    writeFiles(cwd, { ...secrets, ...settings });
    const assertKept = () => {
      assert.deepEqual(
        Object.keys(secrets).map((path) => textOf(cwd, path)),
        Object.values(secrets),
      );
      assert.doesNotMatch(everyObject(cwd), /SECRET/);
    };
    const story = await Story.run("Begin", job(write("b")), { cwd });
    const { path, branch } = story.agent("The job").worktree!;
    assert.deepEqual([existsSync(join(path, ".env")), textOf(path, "keys/tracked")], [false, "public"]);
    assert.match(notices(story), /\.env.*a Read rule hides it/);

    assert.equal((await landBranches(story.options, { branches: [branch] })).status, "landed");
    assertKept();
    await undoLanding(story.options);
    const restore = { type: "restoreCheckpoint", commit: story.tree.landing.checkpoints[0]!.commit } as const;
    await story.session.send(restore);
    assertKept();

    writeFiles(path, { "keys/tracked": "by hand" });
    git(path, "commit", "-qam", "By hand");
    const refused = await landBranches(story.options, { branches: [branch] });
    assert.match(
      JSON.stringify(refused),
      /overwrite your uncommitted keys\/tracked, which a Read rule hides/,
    );
    assertKept();

    // Without the rules the files look new, since the checkpoint lacks them.
    rmSync(join(cwd, ".claude"), { recursive: true });
    await story.reopen();
    await story.session.send(restore);
    assert.deepEqual(
      Object.keys(secrets).map((path) => textOf(cwd, path)),
      Object.values(secrets),
    );
  });
});

describe("120 MB of untracked data", () => {
  it("is not copied for a question in plan mode, and later only up to a limit, with a notice", async () => {
    const cwd = repository();
    const data = Array.from({ length: 12 }, (_, n) => [`data/${n}`, Buffer.alloc(10_000_000, n)]);
    writeFiles(cwd, { ...Object.fromEntries(data), draft: "draft" });
    const objects = () => readdirSync(join(cwd, ".git/objects"), { recursive: true }).length;
    const before = objects();
    const script = byPrompt({ What: [bash("ls"), "A sample."], "Go on": ["Done."] });
    const story = await Story.run("What is this?", script, {
      cwd,
      settings: { permissionMode: "plan" },
    });
    assert.equal(objects(), before);

    await story.session.send({ type: "setPermissionMode", mode: "default" });
    await story.finish("Go on");
    const { commit } = story.tree.landing.checkpoints[0]!;
    assert.equal(git(cwd, "ls-tree", "-r", commit, "data").split("\n").length, 5);
    assert.match(notices(story), /left out of checkpoints: the untracked files together are larger/);
    for (const name of git(cwd, "ls-tree", "-r", "--name-only", commit, "data", "draft").split("\n"))
      rmSync(join(cwd, name));
    await story.session.send({ type: "restoreCheckpoint", commit });
    assert.deepEqual([readdirSync(join(cwd, "data")).length, textOf(cwd, "draft")], [12, "draft"]);
  });
});

describe("a project that is renamed", () => {
  it("still lists, resumes and lands its sessions and worktrees", async () => {
    const old = project({ "app/a": "a" });
    const api = await standIn(
      byPrompt({
        Begin: [call("Agent", spawn("The job", { isolation: "worktree", name: "ada" })), "Ready."],
        "The job": [write("one", "1"), "Done."],
        "Go on": [
          call("Read", { file_path: "a" }),
          call("SendMessage", { to: "ada", message: "Add another" }),
          "Sent.",
        ],
        "Add another": [write("two", "2"), "Done."],
        "task-notification": ["Seen."],
      }),
    );
    const first = user(api, join(old, "app"));
    assert.equal((await first.skein("run", "Begin")).code, 0);
    const moved = join(folder(), "renamed");
    renameSync(old, moved);
    const cwd = join(moved, "app");
    const { env, skein } = user(api, cwd);
    Object.assign(env, first.env);

    const [session] = await listSessions({ cwd, env });
    const resumed = await skein("resume", session!.id, "Go on");
    assert.equal(resumed.code, 0, resumed.stdout + resumed.stderr);
    assert.match(JSON.stringify(api.requests.map(({ lastText }) => lastText)), /The project has moved from/);
    assert.deepEqual(
      (await listSessions({ cwd, env })).map(({ id }) => id),
      [session!.id],
    );
    const [{ branch }] = (await skein("worktrees", "--json")).json[0].worktrees;
    assert.equal((await landBranches({ cwd, env }, { branches: [branch] })).status, "landed");
    assert.deepEqual([readdirSync(cwd), existsSync(old)], [["a", "one", "two"], false]);
  });
});
