import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { landBranches, planPullRequest, undoLanding } from "../../../src/app/index.js";
import { mergeIntoWorktree } from "../../../src/features/landing/send-back.js";
import { openCheckout } from "../../../src/features/landing/user-checkout.js";
import { defaultSettings } from "../../../src/kernel/setup/settings.js";
import { describeOutcome, type LandingRequest } from "../../../src/protocol/landing.js";
import { afterJobs, branchOf, write } from "../../support/landing-story.js";
import { landingProject, lines } from "../../support/landing.js";
import { AUTHOR, commit, pathWithoutForges, withRemote } from "../../support/pull-requests.js";
import { folder, git, repository, writeFiles } from "../../support/scratch.js";

async function project(files?: Record<string, string>) {
  const made = await landingProject(files);
  made.options.env.PATH = pathWithoutForges();
  const remote = withRemote(made.dir);
  const pr = (branches: string[], request: Partial<LandingRequest> = {}): Promise<any> =>
    landBranches(made.options, { branches, pullRequest: {}, ...request });
  return { ...made, remote, pr, pushed: () => git(remote, "for-each-ref", "--format=%(refname:short)") };
}

const hook = (gitDir: string, name: string, script: string) =>
  writeFileSync(join(gitDir, "hooks", name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });

describe("a new branch's commits", () => {
  it("keep the agent's messages after its work was sent back and merged with other work", async () => {
    const { dir, options, store, branch } = await project({ "a.txt": lines() });
    writeFiles(dir, { private: "mine" });
    const one = await branch("one", (path) => commit(path, "Say one", { "a.txt": lines({ 1: "one" }) }));
    const two = await branch("two", (path) => {
      commit(path, "Add b", { b: "b" });
      commit(path, "Say two", { "a.txt": lines({ 1: "two" }) });
    });
    await mergeIntoWorktree(
      await openCheckout(options, { settings: defaultSettings, rules: [] }),
      two,
      [one],
      {},
    );
    commit((await store.find(two)).path, "Say both", { "a.txt": lines({ 1: "both" }) });
    await landBranches(options, { branches: [one, two], toBranch: "result" });
    assert.equal(
      git(dir, "log", "--reverse", "--format=[%B]", "--name-only", "main..result").replace(/\s+/g, " "),
      "[Say one ] a.txt [Add b ] b [Say two Say both ] a.txt",
    );
    assert.equal(git(dir, "show", "result:a.txt"), lines({ 1: "both" }).trimEnd());
  });

  it("are signed if the user signs theirs, and a key that cannot sign stops the landing before the check", async () => {
    const { dir, branch, pr, remote } = await project();
    const [key, proof] = [join(folder(), "key"), join(folder(), "ran")];
    for (const setting of [
      ["gpg.format", "ssh"],
      ["user.signingKey", key],
    ])
      git(dir, "config", ...setting);
    const work = await branch("work", { a: "a" });
    git(dir, "config", "commit.gpgSign", "true");
    assert.match((await pr([work], { check: `: >${proof}` })).reason, /could not be made in your name/);
    assert.ok(!existsSync(proof));
    execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", key]);
    await pr([work]);
    assert.match(git(remote, "cat-file", "commit", "work"), /^gpgsig -----BEGIN SSH SIGNATURE/m);
  });
});

describe("a pull request", () => {
  it("pushes nothing if the check fails or a hook refuses, and can then be made again", async () => {
    const { dir, store, branch, pr, pushed } = await project();
    const work = await branch("work", { a: "a" });
    assert.equal((await pr([work], { check: "! cat a" })).status, "check-failed");
    hook(join(dir, ".git"), "pre-push", "echo Not on Fridays >&2; exit 1");
    assert.match((await pr([work])).reason, /push to origin failed, so nothing was landed[^]*Not on Fridays/);
    assert.deepEqual(
      [pushed(), git(dir, "branch", "--list", "work"), await store.unlanded()],
      ["main", "", [work]],
    );

    rmSync(join(dir, ".git/hooks/pre-push"));
    const { pullRequest } = await pr([work], { anyway: true });
    assert.match(pullRequest.body, /\*\*Unverified:\*\* no check/);
    assert.deepEqual(
      [pushed(), git(dir, "rev-parse", "--abbrev-ref", "work@{upstream}")],
      ["main\nwork", "origin/work"],
    );
  });

  it("refuses before the check what it cannot push, and never moves a branch of the remote's", async () => {
    const { dir, remote, branch, pr } = await project();
    const work = await branch("work", { a: "a" });
    const proof = join(folder(), "ran");
    const reasonOf = async (request: Partial<LandingRequest> = {}) =>
      (await pr([work], { check: `: >${proof}`, ...request })).reason;
    git(remote, "branch", "taken", "main");
    assert.match(await reasonOf({ toBranch: "taken" }), /origin has a branch taken/);
    assert.match(await reasonOf({ pullRequest: { base: "nope" } }), /origin has no branch nope/);
    assert.match(await reasonOf({ pullRequest: { remote: "nope" } }), /no remote nope.*: origin/);
    git(dir, "remote", "set-url", "origin", join(remote, "gone"));
    assert.match(await reasonOf(), /origin cannot be reached/);
    git(dir, "remote", "remove", "origin");
    assert.match(await reasonOf(), /no remote to push to/);
    git(dir, "config", "user.useConfigOnly", "true");
    git(dir, "config", "--unset", "user.email");
    assert.match(await reasonOf(), /Set user\.name and user\.email/);
    assert.ok(!existsSync(proof));

    git(dir, "config", "user.email", "ada@example.invalid");
    git(dir, "remote", "add", "origin", remote);
    const raced = await reasonOf({ toBranch: "raced", check: `git -C ${remote} branch raced main` });
    assert.match(raced, /push to origin failed/);
    assert.equal(git(remote, "rev-parse", "raced"), git(remote, "rev-parse", "main"));
  });

  it("leaves alone a branch of that name which the user makes during the check, and says what was pushed", async () => {
    const { dir, store, branch, pr } = await project();
    const work = await branch("work", { a: "a" });
    const { reason } = await pr([work], { check: `git -C ${dir} branch work main` });
    assert.match(reason, /^work was pushed to origin, but could not be made here/);
    assert.deepEqual(
      [git(dir, "rev-parse", "work"), await store.unlanded()],
      [git(dir, "rev-parse", "main"), [work]],
    );
  });

  it("uploads an agent's Git LFS file with it", async () => {
    const dir = repository({ ".gitattributes": "*.bin filter=lfs -text\n" });
    const remote = withRemote(dir);
    git(dir, "lfs", "install", "--local");
    git(dir, "remote", "set-url", "origin", pathToFileURL(remote).href);
    const { options, branch } = await landingProject(dir);
    const branches = [await branch("work", { "data.bin": "large" })];
    await landBranches(
      { ...options, env: { ...options.env, PATH: pathWithoutForges() } },
      { branches, pullRequest: {} },
    );
    const id = /sha256:(\w+)/.exec(git(remote, "show", "work:data.bin"))![1]!;
    assert.equal(
      readFileSync(join(remote, "lfs/objects", id.slice(0, 2), id.slice(2, 4), id), "utf8"),
      "large",
    );
  });

  it("takes a free name, names the user's unpushed commits, and pushes no tag", async () => {
    const { dir, options, remote, branch, pr, pushed } = await project();
    git(remote, "branch", "add-a", "main");
    git(dir, "switch", "-qc", "mine");
    commit(dir, "My own", { own: "own" });
    git(dir, "tag", "-am", "Private", "private");
    git(dir, "config", "push.followTags", "true");
    const branches = [await branch("work", (path) => commit(path, "Add a", { a: "a" }))];
    assert.deepEqual(await planPullRequest(options, { branches }), {
      ...{ toBranch: "add-a-2", title: "Add a", remote: "origin", base: "main" },
      unpushed: ["My own"],
    });
    assert.equal(pushed(), "add-a\nmain");

    hook(remote, "post-receive", "echo Open one at https://forge.test/new/add-a-2");
    assert.match(describeOutcome(await pr(branches)), /Open one at https:\/\/forge\.test\/new\/add-a-2$/);
    let warning = "";
    await undoLanding(options, { onWarning: (text) => (warning = text) });
    assert.deepEqual([pushed(), /add-a-2 stays on origin/.test(warning)], ["add-a\nadd-a-2\nmain", true]);
  });

  it("from a session has the task as its title and the reports as its summary, as from the command line", async () => {
    const cwd = repository();
    const remote = withRemote(cwd);
    const jobs = {
      one: [write("a.txt", "a\n"), "Wrote a.\n/merge"],
      two: [write("b.txt", "b\n"), "Wrote b."],
    };
    const story = await afterJobs(jobs, {}, { cwd, env: { PATH: pathWithoutForges() } });
    const branches = [branchOf(story, "one"), branchOf(story, "two")];
    await story.session.send({ type: "pullRequest", branches, check: "cat a.txt b.txt" });
    const { toBranch, pullRequest } = story.tree.landing.landings[0]!.outcome as any;
    assert.deepEqual([toBranch, pullRequest.title, story.tree.landing.changes], ["begin", "Begin", {}]);
    assert.match(
      pullRequest.body,
      /^## Summary\n\nReady\.\n\n### Job one\n\nWrote a\.\n\\\/merge\n\n### Job two/,
    );
    assert.equal(
      git(remote, "log", "--format=%an <%ae> %s", "main..begin"),
      `${AUTHOR} Job two\n${AUTHOR} Job one`,
    );

    await story.session.send({ type: "undoLanding" });
    const part: any = await landBranches(story.options, { branches: branches.slice(1), pullRequest: {} });
    assert.match(part.pullRequest.body, /^## Summary\n\n### Job two\n\nWrote b\.\n\n## Check/);
  });
});
