import assert from "node:assert/strict";
import { existsSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { answer, bash, read, toldTo, write } from "../../support/asking.js";
import { spawn } from "../../support/dispatching.js";
import { folder, git, repository, writeFiles } from "../../support/scratch.js";
import { Story, type StoryOptions } from "../../support/session.js";
import { call, steps, type Step } from "../../support/stand-in.js";

const edit = (file_path: string, old_string: string, new_string: string) =>
  call("Edit", { file_path, old_string, new_string });

/** Runs the steps for a user who takes the widest rule on offer, for the session. */
async function work(list: Step[], options: StoryOptions) {
  const story = await Story.open(steps(list, "Done."), { interactive: true, ...options });
  story.session.subscribe((event) => {
    if (event.type === "permission.asked")
      void answer(story, event, { decision: "allow", scope: "session", broader: true });
  });
  await story.finish(() => story.say("Work"));
  return { story, asked: story.all("permission.asked"), told: toldTo(story, "Work") };
}

describe("a user who accepts the rules on offer", () => {
  it("is asked three times for a fix that edits three files, runs the tests twice and commits", async () => {
    const files = ["src/a.js", "src/b.js", "lib/c.js"];
    const cwd = repository({
      ...Object.fromEntries(files.map((file) => [file, "// old\n"])),
      "a.test.js": "",
    });
    git(cwd, "config", "user.name", "Ada");
    git(cwd, "config", "user.email", "ada@example.com");
    const { asked } = await work(
      [
        ...files.flatMap((file) => [read(file), edit(file, "old", "new")]),
        bash("node --test a.test.js 2>&1 | tail -5"),
        bash("node --test"),
        bash("git status --short && git diff"),
        bash('git add -A && git commit -m "Fix it"'),
      ],
      { cwd },
    );
    assert.deepEqual(
      asked.map(({ broader, rules }) => broader?.rules ?? rules),
      [["Edit(./**)"], ["Bash(node --test *)"], ["Bash(git add *)", "Bash(git commit *)"]],
    );
    assert.deepEqual(git(cwd, "show", "--name-only", "--format=").trim().split("\n"), files.toSorted());
  });

  it("is not asked about a call that is bound to fail, unless the failure would tell of a hidden file", async () => {
    const cwd = repository({
      ".claude/skills/deploy/SKILL.md": "Deploy it.",
      "a.txt": "it\u2019s here\nx x\n",
      "unread.txt": "a",
      "stale.txt": "a",
      "src/b": "",
    });
    symlinkSync("missing", join(cwd, "dangling"));
    const outside = folder();
    const failing: [Step, RegExp][] = [
      [edit("a.txt", "absent", "b"), /not in the file/],
      [
        edit("a.txt", "it's here", "b"),
        /line 1:\nit\u2019s here\nIn line 1, only the file has "\u2019" \(U\+2019\)/,
      ],
      [edit("a.txt", "x", "b"), /2 times/],
      [edit("unread.txt", "a", "b"), /have not read/],
      [edit("stale.txt", "a", "b"), /has changed since/],
      [edit("missing.txt", "a", "b"), /does not exist/],
      [write("src"), /is a folder/],
      [read(join(outside, "missing")), /does not exist/],
      [call("Grep", { pattern: "a", path: join(outside, "missing") }), /does not exist/],
      [call("Agent", spawn("Job", { subagent_type: "nobody" })), /no agent type/],
      [call("Agent", spawn("Job", { name: "coordinator" })), /is taken/],
      [call("Agent", spawn("Job", { cwd: "missing" })), /is not a folder/],
      [write("a.txt/b"), /a\.txt is a file/],
      [write("dangling"), /link to a file that does not exist/],
      [call("NotebookEdit", { notebook_path: "a.txt", new_source: "" }), /not a valid Jupyter/],
      [call("Skill", { skill: "nothing" }), /no skill nothing/],
      [call("ExitWorktree", { action: "remove" }), /none to leave/],
      [call("Land", { branches: ["skein/nothing"] }), /skein\/nothing/],
      [call("WebFetch", { url: "docs" }), /whole address/],
    ];
    const { asked, told } = await work(
      [
        read("a.txt"),
        read("stale.txt"),
        bash("echo b > stale.txt"),
        ...failing.map(([step]) => step),
        edit("key.pem", "a", "b"),
      ],
      { cwd, allow: ["Bash"], ask: ["Read(*.pem)", "Agent", "Skill", "ExitWorktree"] },
    );
    failing.forEach(([, error], at) => assert.match(told[at + 3]!, error));
    assert.deepEqual(
      asked.map(({ action }) => action),
      ["edit key.pem"],
    );
  });
});

describe("an edit that a hook reformats", () => {
  it("is followed by another with no second read, and the agent sees what the hook did", async () => {
    const command = "tr -s ' ' < a.txt > tidy && mv tidy a.txt";
    const settings = { hooks: { PostToolUse: [{ matcher: "Edit", hooks: [{ command }] }] } };
    const cwd = folder({ "a.txt": "one\ntwo\n", ".claude/settings.json": JSON.stringify(settings) });
    const { told } = await work([read("a.txt"), edit("a.txt", "one", "a   b"), edit("a.txt", "two", "c")], {
      cwd,
      trust: true,
      ask: ["Edit"],
    });
    assert.match(told[1]!, /A hook then changed the file:[^]*-a {3}b\n\+a b/);
    assert.equal(readFileSync(join(cwd, "a.txt"), "utf8"), "a b\nc\n");
  });
});

describe("plan mode, from a subfolder of the repository", () => {
  it("makes no worktree, and obeys the top's rules and hooks", async () => {
    const settings = {
      permissions: { deny: ["Agent(model:opus)"] },
      hooks: { PreToolUse: [{ matcher: "Glob", hooks: [{ command: "sh", args: ["guard.sh"] }] }] },
    };
    const top = repository({
      "apps/web/a.txt": "",
      "guard.sh": 'echo "No, says $CLAUDE_PROJECT_DIR" >&2; exit 2',
    });
    writeFiles(top, { ".claude/settings.json": JSON.stringify(settings) });
    const { told } = await work(
      [
        call("EnterWorktree", {}),
        call("Agent", spawn("Job", { isolation: "worktree" })),
        call("Agent", spawn("Job", { model: "opus" })),
        call("Glob", { pattern: "*" }),
      ],
      {
        cwd: join(top, "apps/web"),
        trust: true,
        settings: { permissionMode: "plan", worktreeSetup: `touch "${top}/ran"` },
      },
    );
    for (const text of told.slice(0, 2)) assert.match(text!, /In plan mode nothing is changed/);
    assert.match(told[2]!, /deny rule Agent\(model:opus\)/);
    assert.equal(told[3], `No, says ${top}`);
    assert.deepEqual(
      [git(top, "branch", "--list", "skein/*").trim(), existsSync(join(top, "ran"))],
      ["", false],
    );
  });
});

describe("a committed file that a Read rule denies", () => {
  const commands = [
    ...["git show", "git show :.env", "git show HEAD:./.env", "git cat-file -p HEAD:.env", "git blame .env"],
    ...["git log -p", "git log --all -p", "git log --pretty -p", "git log --stat -u", "git log -1 -U1"],
    ...["git log -L1,1:.env", "git log -p -- .", "git log -p -- src/..", "git log -p -- '.en[v]'"],
    ...["git log -p -- :/", "git log -p --full-diff -- src", "git -C src log -p", "git reflog -p"],
    ...[
      "git diff",
      "git diff HEAD~1",
      "git diff --stat -p",
      "git diff --patch-with-stat",
      "git diff --check",
    ],
    ...[
      "git diff --no-index src/a .env",
      "git diff-tree -p HEAD",
      "git status -vv",
      "git status --verb --verb",
    ],
    ...[
      "git stash show -p",
      "git show stash",
      "git show --stat --pretty -p",
      "git blame --contents .env src/a",
    ],
    ...["git grep KEY", "git grep KEY HEAD", "git grep --cached KEY", "cd src && git grep KEY -- .."],
    ...["cd src && git grep KEY -- :/", "git grep --no-index KEY", "git grep -e KEY HEAD"],
    ...["git log --grep -S --invert-grep -p", "git diff --src-prefix --stat", "git diff -Is"],
    ...[
      "git -C src grep KEY -- '../*'",
      "git -c color.ui=never grep KEY",
      "git -C src grep --untracked KEY :/",
    ],
    ...[
      "grep -r KEY",
      "grep -rn KEY src/..",
      "grep -d recurse KEY .",
      "diff -rN src .",
      "cat .e*",
      "sort < .env",
    ],
  ];

  it("is printed by no command that needs no prompt", async () => {
    const cwd = repository({ "src/a": "one\n" });
    const identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"];
    writeFiles(cwd, { ".env": "KEY=SECRET1\n", "src/a": "two\n" });
    git(cwd, "add", "-f", ".");
    git(cwd, ...identity, "commit", "-m", "Add the key");
    writeFiles(cwd, { ".env": "KEY=SECRET2 \n" });
    git(cwd, ...identity, "stash");
    git(cwd, "stash", "apply");
    const printing = async (options: StoryOptions) => {
      const story = await Story.open(steps([commands.map((command) => bash(command))], "Done."), {
        cwd,
        ...options,
      });
      await story.finish(() => story.say("Work"));
      const told = toldTo(story, "Work");
      return commands.filter((_, at) => told[at]!.includes("SECRET"));
    };
    assert.deepEqual(await printing({ allow: ["Bash"] }), commands);
    assert.deepEqual(await printing({ allow: ["Bash"], deny: ["Read(.env)"] }), []);
  });
});
