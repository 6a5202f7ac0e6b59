import assert from "node:assert/strict";
import { existsSync, readFileSync, renameSync, statSync } from "node:fs";
import { join } from "node:path";
import { allow, answer, bash, requests, toldTo } from "../../support/asking.js";
import { afterCommands, isolated, job, needsSandbox } from "../../support/sandbox.js";
import { folder, repository, writeFiles } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { byPrompt, call } from "../../support/stand-in.js";

describe("files in the sandbox", () => {
  before(function () {
    if (process.platform !== "linux") this.skip();
    needsSandbox(this);
  });

  it("takes paths and commands as text, even if they look like patterns or its own arguments", async () => {
    const odd = "it's [id] $& $(x) --ro-bind *";
    const cwd = join(folder(), odd);
    renameSync(repository({ [`${odd}/key`]: "SECRET", [`${odd}/open`]: "OPEN" }), cwd);
    writeFiles(cwd, { "show.sh": "cat */*" });
    const text = `--bind / / --unshare-net $1 $& \\ ! ' " é\n\n  -- bwrap`;
    const commit = "git -c user.name=A -c user.email=a@example.invalid commit -qm Add";
    const { told } = await afterCommands(
      [
        `cat > said <<'END'\n${text}\nEND\ncat said`,
        "sh show.sh",
        `git add -A && ${commit} && git log -1 --format=%s`,
      ],
      { cwd, deny: ["Read(key)"], env: { SKEIN_HOME: join(folder(), odd) } },
    );
    assert.equal(told[0], text);
    assert.match(told[1]!, /key'?"?: Permission denied\nOPEN/);
    assert.equal(told[2], "Add");
  });

  it("lets git reset a worktree in which a committed file is hidden", async function () {
    const cwd = repository({ "secret/key.txt": "SECRET", "a.txt": "committed\n" });
    writeFiles(cwd, { "a.txt": "the user's edit\n" });
    const { told } = await afterCommands(["git reset -q --hard main && git status --short && cat a.txt"], {
      cwd,
      deny: ["Read(secret/**)"],
    });
    assert.deepEqual(told, ["committed"]);
  });

  it("keeps shared packages read-only by every route, until the agent has its own copy", async function () {
    const [file, original] = ["node_modules/big/index.js", "x".repeat(100_000)];
    const routes = [
      `echo junk > ${file}`,
      `chmod 0 ${file}`,
      `ln ${file} link && echo junk > link`,
      "mv node_modules/big moved && echo junk > moved/index.js",
      "mv node_modules moved && echo junk > moved/big/index.js",
    ];
    const cwd = repository({
      ".gitignore": "node_modules\n",
      "quiet.sh": routes.map((line) => `(${line}) 2>/dev/null || echo refused`).join("\n"),
      "patch.sh": `echo patched > ${file}`,
    });
    writeFiles(cwd, { [file]: original, "node_modules/big/package.json": "{}" });
    const roles = byPrompt({
      Begin: [call("Agent", isolated("The sibling")), call("Agent", isolated("The job")), "Ready."],
      "The sibling": [bash("touch kept"), "Done."],
      "The job": [bash("sh quiet.sh"), bash("sh patch.sh"), bash("sh patch.sh"), "Done."],
    });
    const story = await Story.run("Begin", roles, { cwd });
    const [siblings, own] = ["The sibling", "The job"].map((name) =>
      join(story.agent(name).worktree!.path, file),
    );
    // A file system that can clone files shares nothing, so there is nothing to guard.
    if (statSync(siblings!).nlink === 1) this.skip();
    const [quiet, refused] = toldTo(story, "The job");
    assert.deepEqual(quiet!.split("\n"), Array(routes.length).fill("refused"));
    assert.match(refused!, /Read-only file system/);
    const texts = [join(cwd, file), siblings!, own!].map((path) => readFileSync(path, "utf8"));
    assert.deepEqual(texts, [original, original, "patched\n"]);
  });

  it("asks the coordinator and its worktree child alike before they read outside the project", async () => {
    const HOME = folder({ notes: "NOTES" });
    const look = bash(`cat ${HOME}/notes`);
    const roles = byPrompt({
      Begin: [look, call("Agent", isolated("The job")), "Ready."],
      "The job": [look, "Done."],
    });
    const answers = async (rules: string[]) => {
      const story = await Story.run("Begin", roles, { cwd: repository(), env: { HOME }, allow: rules });
      return [toldTo(story, "Begin")[0], toldTo(story, "The job")[0]];
    };
    const [parent, child] = await answers([]);
    assert.match(parent!, /^Permission denied.*outside the project/);
    assert.equal(child, parent);
    assert.deepEqual(await answers(["Read(~/notes)"]), ["NOTES", "NOTES"]);
  });

  it("says why a file in the user's /tmp is missing, and nothing of one that is nowhere", async function () {
    const file = join(folder({ log: "LOG" }), "log");
    if (!file.startsWith("/tmp/")) this.skip();
    const story = await Story.open(job(bash(`cat ${file}`), bash(`cat ${file}.2`)), {
      cwd: repository(),
      interactive: true,
    });
    await story.finish(async () => {
      await story.say("Begin");
      await answer(story, (await requests(story, 1))[0]!, allow());
    });
    const [unseen, absent] = toldTo(story, "The job");
    assert.match(unseen!, /No such file[^]*has a private \/tmp, and .*log is in the user's/);
    assert.doesNotMatch(absent!, /sandbox/);
  });

  it("with sandboxCheckout, hides what a Read rule hides, and without it asks", async () => {
    const cwd = repository({ "build.sh": "touch built; cat .env" });
    writeFiles(cwd, { ".env": "SECRET" });
    const told = async (sandboxCheckout: boolean) => {
      const options = { cwd, deny: ["Read(.env)"], settings: { sandboxCheckout } };
      const story = await Story.run("Begin", byPrompt({ Begin: [bash("sh build.sh"), "Done."] }), options);
      return toldTo(story, "Begin")[0]!;
    };
    assert.match(await told(false), /nobody to ask/);
    assert.equal(existsSync(join(cwd, "built")), false);
    assert.match(await told(true), /^cat: .env: Permission denied/);
    assert.equal(existsSync(join(cwd, "built")), true);
  });
});
