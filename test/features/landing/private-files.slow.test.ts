import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { landBranches } from "../../../src/app/index.js";
import { leftBehindBy, type LandingRequest } from "../../../src/protocol/landing.js";
import { landingProject, lines } from "../../support/landing.js";
import { commit, pathWithoutForges, withRemote } from "../../support/pull-requests.js";
import { git, writeFiles } from "../../support/scratch.js";

const MINE = { 1: "my password" };

/** The user has an uncommitted line in a.txt, and a Read rule hides secret.txt. */
async function project() {
  const made = await landingProject({
    "a.txt": lines(),
    ".claude/settings.json": JSON.stringify({ permissions: { deny: ["Read(secret.txt)"] } }),
  });
  made.options.env.PATH = pathWithoutForges();
  const remote = withRemote(made.dir);
  writeFiles(made.dir, { "a.txt": lines(MINE) });
  const pr = (branch: string, request: Partial<LandingRequest> = {}): Promise<any> =>
    landBranches(made.options, { branches: [branch], toBranch: "offer", pullRequest: {}, ...request });
  return { ...made, remote, pr };
}

describe("a pushed history lacks the user's uncommitted lines", () => {
  const ways: Record<string, (path: string) => void> = {
    "rewrote the commit that it started from": (path) => {
      git(path, "reset", "--soft", "HEAD~");
      commit(path, "First", { "a.txt": lines({ ...MINE, 9: "nine" }) });
      commit(path, "Second", { b: "b" });
    },
    "moved the file in two commits": (path) => {
      commit(path, "First", { "b.txt": lines(MINE) });
      git(path, "rm", "-q", "a.txt");
      commit(path, "Second", {});
    },
  };
  for (const [name, work] of Object.entries(ways))
    it(`if the agent ${name}`, async () => {
      const { branch, pr, remote } = await project();
      assert.equal((await pr(await branch("work", work))).status, "landed");
      const history = git(remote, "log", "--patch", "--reverse", "main..offer");
      assert.doesNotMatch(history, /my password/);
      assert.match(history, /First[^]*Second/);
    });

  it("and keeps the agent's commits apart where they have none", async () => {
    const { branch, pr, remote } = await project();
    const work = await branch("work", (path) => {
      commit(path, "First", { "a.txt": lines({ ...MINE, 9: "draft" }) });
      commit(path, "Second", { "a.txt": lines({ ...MINE, 9: "final" }) });
    });
    await pr(work);
    assert.equal(git(remote, "log", "--format=%s", "main..offer"), "Second\nFirst");
  });

  it("if the user has checked out an agent's branch to try it", async () => {
    const { dir, branch, pr, remote } = await project();
    const [one, two] = [await branch("one", { b: "b" }), await branch("two", { c: "c" })];
    git(dir, "stash");
    git(dir, "switch", "-q", "--detach", one);
    assert.match((await pr(two)).reason ?? "pushed", /snapshot of your uncommitted files/);
    assert.equal(git(remote, "for-each-ref", "--format=%(refname:short)"), "main");
  });
});

describe("a file that a Read rule hides", () => {
  it("is named with that reason when it does not land, and stays in the worktree", async () => {
    const { store, branch, pr } = await project();
    const work = await branch("work", { b: "b" });
    const { path } = await store.find(work);
    writeFiles(path, { "secret.txt": "key" });
    const outcome = await pr(work);
    assert.deepEqual(
      outcome.files.map((file: any) => file.path),
      ["b"],
    );
    assert.match(leftBehindBy(outcome).join(), /Read rule.*secret\.txt/);
    assert.equal(readFileSync(join(path, "secret.txt"), "utf8"), "key");
  });

  it("cannot be included, and the refusal says why", async () => {
    const { dir, branch, pr } = await project();
    const work = await branch("work", { b: "b" });
    writeFiles(dir, { "secret.txt": "key" });
    const reasonOf = async () => (await pr(work, { include: ["secret.txt"] })).reason;
    assert.match(await reasonOf(), /secret\.txt.*a Read rule hides it/);
    rmSync(join(dir, "secret.txt"));
    assert.match(await reasonOf(), /no uncommitted change/);
  });
});
