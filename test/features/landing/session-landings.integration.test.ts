import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { deferred } from "../../../src/platform/async.js";
import { compareCheckpoint, landBranches, undoLanding } from "../../../src/app/index.js";
import { Git } from "../../../src/platform/git/git.js";
import { forgetCheckpoints } from "../../../src/features/landing/checkpoints.js";
import { openWorktreeStore } from "../../../src/features/worktrees/store.js";
import { overlapsOf } from "../../../src/protocol/landing.js";
import { unlandedWork } from "../../../src/protocol/review.js";
import { inBackground, resultsOf, spawn } from "../../support/dispatching.js";
import { lines, onDisk } from "../../support/landing.js";
import {
  afterJobs,
  branchOf,
  isolated,
  land,
  read,
  rewrite,
  textOf,
  write,
} from "../../support/landing-story.js";
import { isRunning } from "../../support/processes.js";
import { folder, git, repository, until, writeFiles } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { assertNoRejections, byPrompt, call, calls, type Step } from "../../support/stand-in.js";

describe("a worktree's set-up command", () => {
  it("is ended when it takes too long, and the agent is told and goes on", async () => {
    const settings = { worktreeSetup: "sleep 600", checkTimeoutMs: 200 };
    const story = await afterJobs({ slow: ["Done."] }, {}, { cwd: repository(), settings });
    assert.equal(story.agent("slow").end?.status, "completed");
    assert.match(JSON.stringify(story.lastOf("Job slow").body), /Skein ended it after 0.2 s/);
  });
});

describe("landing in a session", () => {
  it("catches two branches that pass alone and fail together, and the agent at fault mends it", async () => {
    const check = "node --test";
    const test = (name: string) => `require("node:assert").equal(require("./lib.js").${name}(2), 4);\n`;
    const cwd = repository({ "lib.js": "exports.twice = (n) => 2 * n;\n", "notes.txt": "" });
    writeFiles(cwd, { "notes.txt": "the user's own\n" });
    const before = onDisk(cwd);
    const landBoth = () =>
      call("Land", { branches: ["renamer", "caller"].map((name) => branchOf(story, name)), check });
    let duringFailure;
    const story: Story = await afterJobs(
      {
        renamer: rewrite("lib.js", "exports.double = (n) => 2 * n;\n"),
        caller: [write("lib.test.js", test("twice")), "Done."],
      },
      {
        "Land it": [
          landBoth,
          () => ((duringFailure = onDisk(cwd)), call("SendMessage", { to: "caller", message: "Mend it" })),
          ({ lastText }) => (lastText.includes("<task-notification>") ? landBoth() : "Waiting."),
          ({ results }) => (results.length ? results[0]!.text : landBoth()),
          resultsOf,
        ],
        // It takes the new name from its own worktree, which must now hold the other agent's work.
        "Mend it": [
          [read("lib.js"), read("lib.test.js")],
          ({ results }) => write("lib.test.js", test(/exports\.(\w+)/.exec(results[0]!.text)![1]!)),
          "Mended.",
        ],
      },
      { cwd, allow: [`Bash(${check})`] },
    );
    const [renamer, caller] = [branchOf(story, "renamer"), branchOf(story, "caller")];
    const { result } = await story.finish("Land it");

    const failed = story.lastOf("Begin").calls.find(({ name }) => name === "Land")!;
    assert.ok(failed.isError && failed.text.includes(`fails when ${caller} joins ${renamer}`), failed.text);
    assert.deepEqual(duringFailure, before);
    assert.match(
      story.lastOf("Job caller").userTexts.join(),
      /could not be landed[^]*twice is not a function/,
    );
    assert.match(result, /^Landed 2 files in the working tree\. `node --test` passed\./);
    assert.deepEqual(
      [textOf(story, "lib.test.js"), textOf(story, "notes.txt")],
      [test("double"), "the user's own\n"],
    );
    assert.deepEqual([story.tree.landing.changes, story.agent("caller").worktree], [{}, undefined]);
    assertNoRejections(story.api);
  });

  it("sends a conflict back to its agent, and lands nothing while markers remain", async () => {
    const story = await afterJobs(
      { one: rewrite("a.txt", lines({ 1: "one" })), two: rewrite("a.txt", lines({ 1: "two" })) },
      { "could not be landed": ["I looked."], Resolve: rewrite("a.txt", lines({ 1: "one and two" })) },
      { cwd: repository({ "a.txt": lines() }) },
    );
    const branches = [branchOf(story, "one"), branchOf(story, "two")];
    const { landingId, culprit } = await land(story, { branches });
    assert.equal(culprit.agentId, story.agent("two").agentId);

    await story.finish(() => story.session.send({ type: "sendBack", landingId }));
    assert.match(
      readFileSync(join(story.agent("two").worktree!.path, "a.txt"), "utf8"),
      /^<{7} .*\none\n={7}\ntwo\n/,
    );
    assert.match((await land(story, { branches })).output, /still has conflict markers/);

    await story.finish(() => story.say("Resolve", culprit.agentId));
    assert.equal((await land(story, { branches })).status, "landed");
    assert.equal(textOf(story, "a.txt"), lines({ 1: "one and two" }));
  });

  it("reviews: comments, a file left out, discard and restore, landing only new work, and undo", async () => {
    const story = await afterJobs(
      { solo: [write("junk.txt", "junk\n"), ...rewrite("a.txt", lines({ 1: "draft" }))] },
      { "Say final": rewrite("a.txt", lines({ 1: "final" })), "Add more": [write("b.txt", "b\n"), "Done."] },
      { cwd: repository({ "a.txt": lines() }) },
    );
    const { agentId } = story.agent("solo");
    const { session } = story;
    const changed = () =>
      story.tree.landing.changes[agentId]?.files.map(({ path, added, removed }) => [path, added, removed]);
    const both = [
      ["a.txt", 1, 1],
      ["junk.txt", 1, 0],
    ];
    assert.deepEqual(changed(), both);
    const comments = [{ path: "a.txt", line: 1, text: "Say final" }];
    await story.finish(() => session.send({ type: "comment", agentId, comments }));

    await session.send({ type: "discard", agentId });
    assert.deepEqual([changed(), git(story.cwd, "branch", "--list", "skein/*")], [undefined, ""]);
    await session.send({ type: "restoreDiscarded", agentId });
    assert.deepEqual(changed(), both);

    await session.send({ type: "leaveOut", agentId, path: "junk.txt", leftOut: true });
    await land(story, { branches: [branchOf(story, "solo")] });
    assert.deepEqual(
      [textOf(story, "a.txt"), existsSync(join(story.cwd, "junk.txt"))],
      [lines({ 1: "final" }), false],
    );
    assert.deepEqual(story.tree.landing.landed, [agentId]);
    await session.send({ type: "undoLanding" });
    assert.deepEqual([textOf(story, "a.txt"), changed(), story.tree.landing.landed], [lines(), both, []]);
    await land(story, { branches: [branchOf(story, "solo")] });

    await story.finish(() => story.say("Add more", agentId));
    assert.deepEqual(story.tree.landing.leftOut[agentId], []);
    writeFiles(story.cwd, { "a.txt": lines() });
    const { files } = await land(story, { branches: [branchOf(story, "solo")] });
    assert.deepEqual([files.length, textOf(story, "a.txt"), textOf(story, "b.txt")], [1, lines(), "b\n"]);
    assert.match(story.lastOf("Begin").userTexts.join(), /The user undid the landing/);
  });

  it("lists what a nested agent writes after its parent's work has landed", async () => {
    const definition = "---\nname: lead\ndescription: Leads\ntools: Agent, Read, Write\n---\nLead.\n";
    const lead = { ...isolated("lead"), subagent_type: "lead" };
    const script = byPrompt({
      Begin: [call("Agent", lead), "Ready."],
      "Add more": [write("late.txt", "late\n"), "Done."],
      "Job lead": [call("Agent", spawn("Job child", { name: "child" })), "Done."],
      "Job child": [write("early.txt", "early\n"), "Done."],
    });
    const cwd = repository({ ".claude/agents/lead.md": definition });
    const story = await Story.run("Begin", script, { cwd, settings: { permissionMode: "acceptEdits" } });
    const [parent, child] = [story.agent("lead").agentId, story.agent("child").agentId];
    await land(story, { branches: [branchOf(story, "lead")] });
    assert.deepEqual(story.tree.landing.landed, [parent]);

    let atItsEnd;
    story.session.subscribe((event) => {
      if (event.type !== "agent.ended" || event.agentId !== child) return;
      const { changes, landed } = story.tree.landing;
      atItsEnd = [changes[parent]?.files.map(({ path }) => path), landed];
    });
    await story.finish(() => story.say("Add more", child));
    assert.deepEqual(atItsEnd, [["late.txt"], []]);
  });

  /** A session whose agent's work has landed, and that agent has since run again in a new worktree. */
  async function afterSecondRun(steps: Step[]) {
    const jobs = { solo: [write("a.txt", "a\n"), "Done."] };
    const story = await afterJobs(jobs, { Again: steps }, { cwd: repository() });
    const [{ agentId }, branch] = [story.agent("solo"), branchOf(story, "solo")];
    await land(story, { branches: [branch] });
    await story.finish(() => story.say("Again", agentId));
    return { story, agentId, branch };
  }

  for (const by of ["the session", "another process"])
    it(`shows work again that ${by} undid after its agent had run once more`, async () => {
      const { story, agentId, branch } = await afterSecondRun(["Nothing to add."]);
      if (by === "the session") await story.session.send({ type: "undoLanding" });
      else await undoLanding(story.options).then(() => story.reopen());
      const { changes, landed } = story.tree.landing;
      assert.deepEqual(
        [story.agent("solo").worktree?.branch, changes[agentId]?.files.map(({ path }) => path), landed],
        [branch, ["a.txt"], []],
      );
    });

  it("lists undone work whose agent has newer work, and lands it without touching the newer", async () => {
    const { story, agentId, branch } = await afterSecondRun([write("b.txt", "b\n"), "Done."]);
    const listed = () =>
      unlandedWork(story.tree).map(({ branch, files, isReady }) => [branch, files[0]!.path, isReady]);
    await story.session.send({ type: "undoLanding" });
    const newer = [branchOf(story, "solo"), "b.txt", true];
    assert.deepEqual(listed(), [[branch, "a.txt", true], newer]);

    await story.session.send({ type: "discard", agentId, branch });
    assert.deepEqual(listed(), [newer]);
    await story.session.send({ type: "restoreDiscarded", agentId });
    await story.session.send({ type: "leaveOut", agentId, branch, path: "a.txt", leftOut: true });
    assert.deepEqual(
      unlandedWork(story.tree).map(({ leftOut }) => leftOut),
      [["a.txt"], []],
    );
    await story.session.send({ type: "leaveOut", agentId, branch, path: "a.txt", leftOut: false });
    await land(story, { branches: [branch] });
    assert.deepEqual([textOf(story, "a.txt"), listed(), story.tree.landing.landed], ["a\n", [newer], []]);

    await undoLanding(story.options);
    await story.reopen();
    assert.deepEqual([listed()[0], story.tree.landing.landings[1]!.undone], [[branch, "a.txt", true], true]);
  });

  it("shares the review with other processes, and shows what they land, undo, discard and restore", async () => {
    const jobs = { solo: [write("junk.txt", "junk\n"), write("a.txt", "a\n"), "Done."] };
    const story = await afterJobs(jobs, { Hello: ["Hi."] }, { cwd: repository() });
    const [{ agentId }, branch, { cwd, options }] = [story.agent("solo"), branchOf(story, "solo"), story];
    const store = await openWorktreeStore({ cwd, env: options.env!, skeinHome: options.env!.SKEIN_HOME! });
    const shown = () => {
      const { changes, discarded, landed } = story.tree.landing;
      return [
        story.agent("solo").worktree?.branch,
        changes[agentId]?.files.length,
        discarded[agentId],
        landed,
      ];
    };
    await story.session.send({ type: "leaveOut", agentId, path: "junk.txt", leftOut: true });
    await land(story, { branches: [branch] });

    await undoLanding(options);
    await story.reopen();
    assert.deepEqual([shown(), story.tree.landing.landings[0]!.undone], [[branch, 2, undefined, []], true]);
    await store.discard(branch);
    await story.finish("Hello");
    assert.deepEqual(shown(), [undefined, undefined, branch, []]);
    await store.restore(branch);
    await story.finish("Hello");
    assert.deepEqual(shown(), [branch, 2, undefined, []]);
    await landBranches(options, { branches: [branch] });
    await story.finish("Hello");
    assert.deepEqual(shown().slice(0, 3), [undefined, undefined, undefined]);
    assert.equal(git(cwd, "status", "--porcelain"), "?? a.txt");
  });

  it("warns of an overlap while the agents work, wakes nobody, and does not land a working agent", async () => {
    const finish = deferred<string>();
    const job = (name: string) => inBackground(`Job ${name}`, { name, isolation: "worktree" });
    const story = await Story.open(
      byPrompt({
        Begin: [calls("Agent", [job("one"), job("two")]), "Waiting."],
        Job: [write("shared.txt", "mine\n"), () => finish.promise],
      }),
      { cwd: repository(), settings: { permissionMode: "acceptEdits" } },
    );
    await story.say("Begin");
    const note = await story.event("message.queued", ({ message }) => message.text.startsWith("Overlap"));
    assert.deepEqual([note.agentId, note.wakes], ["coordinator", false]);
    assert.deepEqual(
      overlapsOf(story.tree.landing).map(({ path, agentIds }) => [path, agentIds.length]),
      [["shared.txt", 2]],
    );
    assert.match((await land(story, { branches: [branchOf(story, "one")] })).reason, /still working/);

    await story.finish(() => finish.resolve("Done."));
    const told = story.lastOf("Begin").userTexts.filter((text) => text.includes("Overlap"));
    assert.equal(told.length, 1);
    assert.match(told[0]!, /(one|two) has changed shared\.txt, and so has (one|two)/);
  });

  it("puts the coordinator's files, check and install through the gate, and not the user's", async () => {
    const proof = join(folder(), "ran");
    const landOf = (name: string, check?: string) =>
      call("Land", { branches: [branchOf(story, name)], check });
    const story: Story = await afterJobs(
      {
        plain: [write("a.txt", "a\n"), "Done."],
        locker: [write("package-lock.json", "{}\n"), "Done."],
        editor: rewrite("open.txt", lines({ 1: "agent" })),
      },
      {
        "Land them": [
          () => landOf("plain", `touch ${proof}`),
          () => landOf("locker", "true"),
          () => landOf("editor"),
          "Stuck.",
        ],
      },
      { cwd: repository({ "open.txt": lines() }), deny: ["Bash(touch *)", "Bash(npm *)", "Edit(vault.txt)"] },
    );
    // The merge would follow this rename into a file that the coordinator may not edit.
    git(story.cwd, "mv", "open.txt", "vault.txt");
    const before = onDisk(story.cwd);
    await story.finish("Land them");
    const answers = story.lastOf("Begin").calls.filter(({ name }) => name === "Land");
    assert.deepEqual(
      answers.map(({ text }) => /Bash\(touch|Bash\(npm|Edit\(vault/.exec(text)?.[0] ?? text),
      ["Bash(touch", "Bash(npm", "Edit(vault"],
    );
    assert.deepEqual([onDisk(story.cwd), existsSync(proof)], [before, false]);

    await land(story, { branches: [branchOf(story, "plain")], check: `touch ${proof}` });
    assert.deepEqual([textOf(story, "a.txt"), existsSync(proof)], ["a\n", true]);
  });

  it("runs the user's check whatever check the model gives, and tells it to install what has landed", async () => {
    const ran = join(folder(), "ran");
    const checkCommand = `echo user >> ${ran}; test ! -e broken`;
    const added = `echo model >> ${ran}`;
    const landOf = (name: string, check: string) => () =>
      call("Land", { branches: [branchOf(story, name)], check });
    const story: Story = await afterJobs(
      { bad: [write("broken", ""), "Done."], good: [write("package.json", '{"dependencies":{}}'), "Done."] },
      { "Land them": [landOf("bad", "ls || true"), landOf("good", added), "Done."] },
      {
        cwd: repository(),
        env: { npm_config_offline: "true", npm_config_update_notifier: "false" },
        settings: { checkCommand, permissionMode: "bypassPermissions" },
      },
    );
    await story.finish("Land them");
    const [bad, good] = story.lastOf("Begin").calls.filter(({ name }) => name === "Land");
    assert.ok(bad!.text.startsWith(`\`${checkCommand}\` fails with skein/bad`), bad!.text);
    assert.ok(good!.text.includes(`\`${checkCommand} && ${added}\` passed`), good!.text);
    assert.match(good!.text, /changes dependencies. To install them, run `npm install --no-package-lock`/);
    assert.equal(readFileSync(ran, "utf8"), "user\nuser\nuser\nmodel\n");
  });

  it("names an ignored source file to the agent, its parent, the review and whoever lands", async () => {
    const story: Story = await afterJobs(
      { solo: [write("src/lib/util.py", "util\n"), write("src/main.py", "main\n"), "Done."] },
      { "Land it": [() => call("Land", { branches: [branchOf(story, "solo")] }), "Done."] },
      { cwd: repository({ ".gitignore": "lib/\n" }) },
    );
    await story.finish("Land it");
    assert.match(story.lastOf("Job solo").calls[0]!.text, /Git ignores src\/lib\/util\.py/);
    assert.deepEqual(
      story
        .lastOf("Begin")
        .calls.map(({ name, text }) => [name, /any landing: src\/lib\/util\.py/.test(text)]),
      [
        ["Agent", true],
        ["Land", true],
      ],
    );
    const { agentId, worktree } = story.agent("solo");
    assert.deepEqual(story.tree.landing.leftBehind[agentId], [{ kind: "ignored", name: "src/lib/util.py" }]);
    assert.ok(existsSync(join(worktree!.path, "src/lib/util.py")));
  });

  it("cancels a landing during its check, and leaves nothing behind", async () => {
    const story = await afterJobs({ solo: [write("a.txt", "a\n"), "Done."] }, {}, { cwd: repository() });
    const started = join(folder(), "started");
    const branches = [branchOf(story, "solo")];
    const landing = land(story, { branches, check: `pwd >${started}.cwd; touch ${started}; sleep 50` });
    await until(() => existsSync(started));
    await assert.rejects(story.session.send({ type: "land", branches }), /under way/);
    const { pid } = story.tree.processes[0]!;
    await story.session.send({ type: "cancelLanding" });
    assert.ok(!isRunning(pid));
    assert.match((await landing).reason, /cancelled/);
    const scratch = readFileSync(`${started}.cwd`, "utf8").trim();
    assert.deepEqual(
      [
        git(story.cwd, "status", "--porcelain"),
        ...[scratch, story.agent("solo").worktree!.path].map(existsSync),
      ],
      ["", false, true],
    );
  });

  for (const toBranch of [undefined, "review"])
    it(`knows after a crash that a landing ${toBranch ? "on a branch" : "in the tree"} did land, though it never recorded the end`, async () => {
      const story = await afterJobs({ solo: [write("a.txt", "a\n"), "Done."] }, {}, { cwd: repository() });
      await land(story, { branches: [branchOf(story, "solo")], check: "true", toBranch });
      const { outcome } = story.tree.landing.landings[0]!;
      await story.session.close();
      const stored = join(story.options.env!.SKEIN_HOME!, "sessions", story.session.id);
      const journal = join(
        stored,
        readdirSync(stored).find((name) => name.startsWith("journal"))!,
      );
      const records = readFileSync(journal, "utf8").split(/(?<=\n)/);
      writeFileSync(
        journal,
        records
          .slice(
            0,
            records.findIndex((line) => line.includes('"landing.ended"')),
          )
          .join(""),
      );

      await story.reopen();
      assert.equal(story.all("landing.ended").length, 2);
      assert.deepEqual(story.tree.landing.landings[0]!.outcome, outcome);
    });

  it("takes a checkpoint before a turn's direct edits, restores it, and can take that back", async () => {
    const cwd = repository({ "a.txt": "committed\n" });
    writeFiles(cwd, { "a.txt": "the user's\n" });
    const before = onDisk(cwd);
    const script = byPrompt({ Edit: [write("new/b.txt", "b\n"), ...rewrite("a.txt", "the model's\n")] });
    const story = await Story.run("Edit directly", script, {
      cwd,
      settings: { permissionMode: "acceptEdits" },
    });
    const after = onDisk(cwd);
    git(cwd, "gc", "-q", "--prune=now");
    await story.reopen();

    const { commit, label } = story.tree.landing.checkpoints[0]!;
    const { files } = await compareCheckpoint(story.options, commit);
    assert.deepEqual([label, files.map(({ path }) => path)], ["Edit directly", ["a.txt", "new/b.txt"]]);
    await story.session.send({ type: "restoreCheckpoint", commit });
    assert.deepEqual(onDisk(cwd), before);
    await story.session.send({
      type: "restoreCheckpoint",
      commit: story.tree.landing.checkpoints[1]!.commit,
    });
    assert.deepEqual(onDisk(cwd), after);

    assert.equal(git(cwd, "for-each-ref", "refs/skein/checkpoints").split("\n").length, 3);
    await forgetCheckpoints(new Git(cwd, story.options.env!), story.session.id);
    assert.equal(git(cwd, "for-each-ref", "refs/skein/checkpoints"), "");
  });

  it("restores a checkpoint without deleting files that were ignored then, or touching Skein's own", async () => {
    const cwd = repository({ ".gitignore": "deps/\n", "app/.gitignore": ".env\n" });
    writeFiles(cwd, { "app/.env": "KEY=1", "deps/a/index.js": "" });
    const script = byPrompt({ Hello: ["Hi."] });
    const story = await Story.run("Hello", script, { cwd, env: { SKEIN_HOME: join(cwd, "home") } });
    const { commit } = story.tree.landing.checkpoints[0]!;
    writeFiles(cwd, { ".gitignore": "", "app/.gitignore": "", ".env": "new" });
    await story.session.send({ type: "restoreCheckpoint", commit });
    assert.equal(git(cwd, "status", "--porcelain", "--ignored"), "?? home/\n!! app/.env\n!! deps/");
    await story.reopen();
    assert.deepEqual(
      [story.agent("coordinator").end?.result, story.tree.landing.checkpoints.length],
      ["Hi.", 2],
    );
  });

  it("goes on with a warning when no checkpoint can be taken", async () => {
    const cwd = repository();
    writeFiles(cwd, { ".git/index": "not an index" });
    const story = await Story.run("Hello", byPrompt({ Hello: ["Hi."] }), { cwd });
    assert.equal(story.end.status, "completed");
    assert.match(story.tree.notices.map(({ text }) => text).join(), /No checkpoint was taken/);
  });
});
