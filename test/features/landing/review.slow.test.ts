import assert from "node:assert/strict";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import {
  branchAtLine,
  branchNameProblem,
  fileAt,
  landBranches,
  nextUndo,
  patchOf,
  reviewBranches,
  undoLanding,
} from "../../../src/app/index.js";
import { mergeIntoWorktree } from "../../../src/features/landing/send-back.js";
import { openCheckout } from "../../../src/features/landing/user-checkout.js";
import { defaultSettings } from "../../../src/kernel/setup/settings.js";
import { describeOutcome } from "../../../src/protocol/landing.js";
import { describeReview, describeUndo, unlandedWork } from "../../../src/protocol/review.js";
import { afterJobs, branchOf, land, rewrite, textOf, write } from "../../support/landing-story.js";
import { landingProject, lines } from "../../support/landing.js";
import { folder, git, repository, until, writeFiles } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { byPrompt, call } from "../../support/stand-in.js";
import { textOf as textAt } from "../../support/worktrees.js";

const pathsIn = ({ files }: { files: { path: string }[] }) => files.map(({ path }) => path);

describe("a review", () => {
  it("lists a binary file and a hand edit, and names what is left out and left behind", async () => {
    const { options, store, branch } = await landingProject({ ".gitignore": "lib/\n" });
    const work = await branch("work", { "logo.png": "\0png", junk: "junk", "src/lib/util.py": "util" });
    writeFiles((await store.find(work)).path, { "by-hand.txt": "mine\n" });
    await store.leaveOut(work, "junk", true);
    const review = await reviewBranches(options);
    assert.deepEqual(pathsIn(review), ["by-hand.txt", "logo.png"]);
    assert.match(await patchOf(options, review), /^\+mine$[^]*^Binary files .*logo\.png differ/m);
    assert.match(describeReview(review).join("\n"), /Left out in review: junk\.\n.*Ignored by git.*util\.py/);
  });

  it("of branches that conflict shows the conflict, and the work of the branches after it", async () => {
    const { options, store, branch } = await landingProject({ "a.txt": lines() });
    await branch("one", { "a.txt": lines({ 1: "one" }) });
    await branch("two", { "a.txt": lines({ 1: "two" }) });
    await branch("three", { "b.txt": "b\n" });
    const review = await reviewBranches(options);
    assert.deepEqual(describeReview(review), ["skein/two conflicts with skein/one in a.txt."]);
    assert.deepEqual(pathsIn(review), ["a.txt", "b.txt"]);
    assert.match(
      String(await fileAt(store.repository.git, review.tip, "a.txt")),
      /^<{7} skein\/one\none\n={7}\ntwo\n>{7} skein\/two\nline 2\n/,
    );
  });

  it("says beforehand what the landing would refuse, or take from the user", async () => {
    const { dir, options, branch } = await landingProject();
    writeFiles(dir, { notes: "mine" });
    await branch("work", (path) => (rmSync(join(path, "notes")), writeFiles(path, { secret: "agent" })));
    writeFiles(dir, { ".git/info/exclude": "secret\n", secret: "mine" });
    const notes = describeReview(await reviewBranches(options));
    assert.match(
      notes.join("\n"),
      /uncommitted changes to notes\.\nThis cannot land yet\..*overwrite secret/,
    );
  });

  it("knows whose each line is, on both sides of a file that two agents and the user have changed", async () => {
    const { dir, options, store, branch } = await landingProject({ "a.txt": lines(), other: "" });
    const one = await branch("one", { "a.txt": lines({ 3: "one\nmore" }) });
    const two = await branch("two", { "a.txt": lines({ 8: "two" }) });
    writeFiles(dir, { "a.txt": `user\n${lines()}` });
    const review = await reviewBranches(options);
    const at = (line: number, isOld = false, path = "a.txt") =>
      branchAtLine(store.repository.git, review, { path, line, isOld });
    const owners = [at(4), at(5), at(10), at(6), at(9), at(4, true), at(9, true), at(1, false, "other")];
    assert.deepEqual(await Promise.all(owners), [one, one, two, one, two, one, two, undefined]);
  });
});

describe("a landing on a branch", () => {
  it("is what the next undo names and takes back, and the landing before it stays", async () => {
    const { dir, options, store, branch, read } = await landingProject();
    await landBranches(options, { branches: [await branch("first", { a: "a" })] });
    await landBranches(options, { branches: [await branch("second", { b: "b" })], toBranch: "result" });
    const named = "the landing of skein/second: 1 file on the branch result";
    assert.equal(describeUndo((await nextUndo(options))!), named);
    git(dir, "gc", "-q", "--prune=now");
    assert.equal(describeUndo(await undoLanding(options)), named);
    assert.deepEqual([read("a"), git(dir, "branch", "--list", "result")], ["a", ""]);
    assert.deepEqual(await store.unlanded(), ["skein/second"]);
    assert.match(describeUndo((await nextUndo(options))!), /skein\/first: 1 file in the working tree$/);

    await landBranches(options, { branches: ["second"], toBranch: "result" });
    git(dir, "switch", "-q", "result");
    let warning = "";
    await undoLanding(options, { onWarning: (text) => (warning = text) });
    assert.deepEqual([warning, read("b")], ["The branch result stays, since it is checked out.", "b"]);
  });

  it("names the uncommitted edits that work builds on, blames no agent, and can include just those", async () => {
    const { dir, options, branch } = await landingProject({ "a.txt": lines() });
    writeFiles(dir, { "a.txt": lines({ 1: "user" }), draft: lines(), private: "mine" });
    const work = await branch("work", (path) => {
      git(path, "mv", "draft", "final");
      writeFiles(path, { "a.txt": lines({ 1: "user, improved" }) });
    });
    const request = { branches: [work], toBranch: "result" };
    const refused: any = await landBranches(options, request);
    assert.deepEqual([refused.status, refused.uncommitted], ["refused", ["a.txt", "draft"]]);
    assert.match(describeOutcome(refused), /builds on your uncommitted changes to a\.txt, draft/);
    assert.match((await reviewBranches(options, { toBranch: true })).notes.join(), /builds on your/);
    assert.match(
      describeOutcome(await landBranches(options, { ...request, include: ["a.text"] })),
      /no uncommitted change to include in a\.text/,
    );

    const landed: any = await landBranches(options, { ...request, include: refused.uncommitted });
    assert.deepEqual(pathsIn(landed), ["a.txt", "final"]);
    assert.equal(git(dir, "log", "--format=%s", "main..result"), "work\nUpdate a.txt, draft");
    assert.equal(git(dir, "ls-tree", "--name-only", "result"), "a.txt\nfinal");
  });

  it("blames no agent for a check that fails only for want of an uncommitted file", async () => {
    const { dir, options, branch } = await landingProject({ "check.sh": "" });
    writeFiles(dir, { helper: "mine" });
    const request = { toBranch: "result", check: "sh check.sh" };
    const branches = [await branch("needs", { "check.sh": "cat helper" })];
    assert.deepEqual(((await landBranches(options, { ...request, branches })) as any).uncommitted, [
      "helper",
    ]);
    const broken = [await branch("broken", { "check.sh": "exit 1" })];
    assert.match(
      describeOutcome(await landBranches(options, { ...request, branches: broken })),
      /with skein\/broken/,
    );
  });

  it("refuses a bad name before the check runs", async () => {
    const { options, branch } = await landingProject();
    const proof = join(folder(), "ran");
    const request = { branches: [await branch("work", { a: "a" })], check: `touch ${proof}` };
    assert.match(
      describeOutcome(await landBranches(options, { ...request, toBranch: "a b" })),
      /not a valid/,
    );
    assert.ok(!existsSync(proof));
    assert.match((await branchNameProblem(options, "main"))!, /main exists/);
    assert.equal(await branchNameProblem(options, "fine"), undefined);
  });
});

describe("Send Back", () => {
  it("overwrites no ignored file in the agent's worktree", async () => {
    const { options, store, branch } = await landingProject({ ".gitignore": "*.local\ncache\n" });
    const adder = await branch("adder", (path) => {
      writeFiles(path, { "a.local": "tracked", "same.local": "same", cache: "a file" });
      git(path, "add", "-f", ".");
    });
    const ignored = { "a.local": "the agent's own", "same.local": "same", "cache/data": "data" };
    const work = await branch("work", { b: "b", ...ignored });
    const { path } = await store.find(work);
    const checkout = await openCheckout(options, { settings: defaultSettings, rules: [] });
    const sendBack = () => mergeIntoWorktree(checkout, work, [adder], {});
    await assert.rejects(sendBack(), /overwrite a\.local, cache\/data in the worktree of skein\/work/);
    assert.deepEqual(
      Object.keys(ignored).map((name) => textAt(path, name)),
      Object.values(ignored),
    );

    for (const name of ["a.local", "cache"]) rmSync(join(path, name), { recursive: true });
    await sendBack();
    assert.equal(textAt(path, "a.local"), "tracked");
  });
});

describe("review in a session", () => {
  const solo = (cwd = repository()) =>
    afterJobs({ solo: [write("a.txt", "a\n"), write("b.txt", "b\n"), "Done."] }, {}, { cwd });

  it("lists a hand edit once it is asked to look again", async () => {
    const story = await solo();
    writeFiles(story.agent("solo").worktree!.path, { "c.txt": "by hand\n" });
    await story.session.send({ type: "refreshChanges" });
    assert.deepEqual(unlandedWork(story.tree).map(pathsIn), [["a.txt", "b.txt", "c.txt"]]);
  });

  it("cancels a landing at once when a file is left out, or the work discarded, during its check", async () => {
    const story = await solo();
    const { agentId } = story.agent("solo");
    const changes = [
      [{ type: "leaveOut", agentId, path: "b.txt", leftOut: true }, /left out of skein\/solo.* changed/],
      [{ type: "discard", agentId }, /discarded during the landing/],
    ] as const;
    for (const [command, reason] of changes) {
      const started = join(folder(), "started");
      const landing = land(story, {
        branches: [branchOf(story, "solo")],
        check: `touch ${started}; sleep 600`,
      });
      await until(() => existsSync(started));
      await story.session.send(command);
      assert.match((await landing).reason, reason);
    }
    assert.deepEqual([git(story.cwd, "status", "--porcelain"), unlandedWork(story.tree)], ["", []]);
  });

  it("lists discarded work that is restored after its agent has begun again", async () => {
    const jobs = { solo: [write("a.txt", "a\n"), "Done."] };
    const story = await afterJobs(jobs, { Again: [write("b.txt", "b\n"), "Done."] }, { cwd: repository() });
    const { agentId } = story.agent("solo");
    await story.session.send({ type: "discard", agentId });
    await story.finish(() => story.say("Again", agentId));
    await story.session.send({ type: "restoreDiscarded", agentId });
    assert.deepEqual(unlandedWork(story.tree).map(pathsIn), [["a.txt"], ["b.txt"]]);
  });

  it("still lists the work of an agent that has left its worktree, and lands it", async () => {
    const enter = call("EnterWorktree", { name: "trial" });
    const script = byPrompt({
      Try: [enter, write("a.txt", "a\n"), call("ExitWorktree", {}), "Done."],
      Return: [enter, "Back."],
    });
    const story = await Story.run("Try", script, {
      cwd: repository(),
      settings: { permissionMode: "acceptEdits" },
    });
    const listed = () =>
      unlandedWork(story.tree).map((work) => [pathsIn(work), work.isReady, work.isEarlier]);
    assert.deepEqual(listed(), [[["a.txt"], true, true]]);
    await story.reopen();
    assert.deepEqual(listed(), [[["a.txt"], true, true]]);
    await story.finish("Return");
    assert.deepEqual(listed(), [[["a.txt"], true, false]]);
    await land(story, { branches: unlandedWork(story.tree).map(({ branch }) => branch) });
    assert.deepEqual([textOf(story, "a.txt"), listed()], ["a\n", []]);
  });

  it("undoes only the landing that the user was shown", async () => {
    const story = await solo();
    const { landingId } = await land(story, { branches: [branchOf(story, "solo")] });
    const other = await landingProject(story.cwd, story.options.env!.HOME);
    await landBranches(other.options, { branches: [await other.branch("other", { c: "c" })] });
    await assert.rejects(
      story.session.send({ type: "undoLanding", landingId }),
      /latest .* skein\/other: 1 file/,
    );
    assert.deepEqual([textOf(story, "a.txt"), textOf(story, "c")], ["a\n", "c"]);
  });

  it("takes a landing back when a checkpoint from before it is restored, and no earlier one", async () => {
    const jobs = { one: [write("a.txt", "a\n"), "Done."], two: [write("b.txt", "b\n"), "Done."] };
    const story = await afterJobs(jobs, { Hello: ["Hi."] }, { cwd: repository() });
    await land(story, { branches: [branchOf(story, "one")] });
    await story.finish("Hello");
    const second = branchOf(story, "two");
    await land(story, { branches: [second] });
    await story.session.send({
      type: "restoreCheckpoint",
      commit: story.tree.landing.checkpoints[1]!.commit,
    });

    const { landings, landed } = story.tree.landing;
    assert.deepEqual(
      [landings.map(({ undone }) => undone), landed, unlandedWork(story.tree).map(({ branch }) => branch)],
      [[undefined, true], [story.agent("one").agentId], [second]],
    );
    assert.deepEqual(pathsIn((await nextUndo(story.options))!), ["a.txt"]);
    assert.deepEqual(pathsIn(await land(story, { branches: [second] })), ["b.txt"]);
  });

  it("sends a comment with the agent's own line and path, in a project that is a subfolder, and no empty one", async () => {
    const top = repository({ "app/src/a.txt": lines(), "root.txt": "root\n" });
    const story = await afterJobs(
      { solo: rewrite("src/a.txt", lines({ 6: "agent" })) },
      { "I reviewed": ["Noted."] },
      { cwd: join(top, "app") },
    );
    const { agentId, worktree } = story.agent("solo");
    writeFiles(top, { "app/src/a.txt": `user\n${lines()}` });
    const review = await reviewBranches(story.options);
    assert.match(await patchOf(story.options, review), /^\+\+\+ b\/app\/src\/a\.txt$/m);
    writeFiles(worktree!.path, { "app/src/a.txt": `x\ny\nz\n${lines({ 6: "agent" })}` });

    const empty = { path: "root.txt", line: 1, text: " \n" };
    await assert.rejects(story.session.send({ type: "comment", agentId, comments: [empty] }), /no comments/);
    const comment = { path: "app/src/a.txt", line: 7, commit: review.tip, quote: "agent", text: "Why?" };
    const comments = [comment, empty, { ...empty, text: "And this" }];
    await story.finish(() => story.session.send({ type: "comment", agentId, comments }));
    assert.match(
      story.lastOf("Job solo").lastText,
      /left 2 comments[^]*\n\.\.\/root\.txt:1\nAnd this\n\nsrc\/a\.txt:9\n> agent\nWhy\?/,
    );
  });
});
