import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { answer, bash, read, toldTo, write } from "../support/asking.js";
import { spawn } from "../support/dispatching.js";
import { folder, git, repository, writeFiles } from "../support/scratch.js";
import { Story, type StoryOptions } from "../support/session.js";
import { call, steps, type Step } from "../support/stand-in.js";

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
    const cwd = folder({
      "a.txt": "it\u2019s here\nx x\n",
      "unread.txt": "a",
      "stale.txt": "a",
      "src/b": "",
    });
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
    ];
    const { asked, told } = await work(
      [
        read("a.txt"),
        read("stale.txt"),
        bash("echo b > stale.txt"),
        ...failing.map(([step]) => step),
        edit("key.pem", "a", "b"),
      ],
      { cwd, allow: ["Bash"], ask: ["Read(*.pem)", "Agent"] },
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
