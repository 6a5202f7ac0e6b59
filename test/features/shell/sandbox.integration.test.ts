import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { explainBlock } from "../../../src/features/shell/sandbox-messages.js";
import { allow, answer, bash, requests, toldTo, write } from "../../support/asking.js";
import { user } from "../../support/cli.js";
import { afterCommands, isolated, job, needsSandbox, pathWithBrokenSandbox } from "../../support/sandbox.js";
import { folder, git, repository, writeFiles } from "../../support/scratch.js";
import { serve } from "../../support/servers.js";
import { Story } from "../../support/session.js";
import { byPrompt, call, calls, standIn } from "../../support/stand-in.js";

const commit = "git -c user.name=Agent -c user.email=agent@example.invalid commit -qm";
const COMMITTED = /^(\(no output\))?$/;
const BLOCKED = /The sandbox may have blocked this: it (.*) If the command .* dangerouslyDisableSandbox/;

describe("the sandbox", () => {
  before(function () {
    needsSandbox(this);
  });

  it("lets an agent run the project's tests and commit with no prompt", async () => {
    const cwd = repository({
      "package.json": JSON.stringify({ scripts: { test: "node lib.test.js" } }),
      "lib.test.js": 'require("node:assert").equal(require("./lib.js"), 4); console.log("all passed");',
    });
    // Neither could work in the sandbox, and neither may stop a commit.
    for (const name of ["commit.gpgSign", "rerere.enabled"]) git(cwd, "config", name, "true");
    const work = job(
      write("lib.js", "module.exports = 4;\n"),
      bash(`npm test && git add -A && ${commit} 'Add lib'`),
    );
    const story = await Story.run("Begin", work, { cwd, interactive: true });
    const [before, after] = toldTo(story, "The job")[1]!.split("all passed");
    assert.match(before!, /node lib.test.js/);
    assert.match(after!.trim(), COMMITTED);
    assert.deepEqual(story.all("permission.asked"), []);
    assert.equal(
      git(cwd, "log", "-1", "--format=%an %s", story.agent("The job").worktree!.branch),
      "Agent Add lib",
    );
    assert.equal(git(cwd, "status", "--porcelain"), "");
  });

  it("lets agents commit side by side, each on its own branch", async () => {
    const cwd = repository();
    const names = ["a", "b", "c", "d"];
    const round = (n: number) => bash(`touch ${n} && git add -A && ${commit} ${n}`);
    const roles = {
      Begin: [
        calls(
          "Agent",
          names.map((name) => isolated(`Part ${name}`)),
        ),
        "Ready.",
      ],
    };
    const story = await Story.run("Begin", byPrompt({ ...roles, Part: [[1, 2, 3].map(round), "Done."] }), {
      cwd,
    });
    for (const name of names) {
      for (const text of toldTo(story, `Part ${name}`)) assert.match(text!, COMMITTED);
      assert.equal(
        git(cwd, "log", "-3", "--format=%s", story.agent(`Part ${name}`).worktree!.branch),
        "3\n2\n1",
      );
    }
  });

  it("keeps a command's writes from all but its worktree, its temporary folder and its branch", async () => {
    const cwd = repository({
      "a.txt": "mine\n",
      ".vscode/tasks.json": "{}",
      "app/[id]/page.ts": "",
      "dist/a.js": "",
    });
    git(cwd, "branch", "skein/other");
    const home = folder();
    const refused = [
      `echo x > ${cwd}/a.txt`,
      `echo x > ${cwd}/new.txt`,
      `echo x > ${home}/.profile`,
      "git config user.name Agent",
      `echo x > ${cwd}/.git/hooks/pre-commit`,
      'echo x > "$(git rev-parse --git-dir)/commondir"',
      "echo x > .git",
      "echo x > .vscode/tasks.json",
      "echo x > dist/a.js",
      "echo x > 'app/[id]/page.ts'",
      `git -C ${cwd} branch -D skein/other`,
    ];
    writeFiles(cwd, { "build.sh": refused.map((line) => `(${line}) || echo refused; echo ---`).join("\n") });
    const state = () => [
      git(cwd, "status", "-s"),
      git(cwd, "rev-parse", "main", "skein/other"),
      git(cwd, "config", "-l"),
      readdirSync(join(cwd, ".git/hooks")),
    ];
    const before = state();
    const deny = ["Edit(/dist/**)", "Edit(page.ts)"];
    const commands = ['sh build.sh; echo kept > "$TMPDIR/t"', 'cat "$TMPDIR/t"'];
    const { told } = await afterCommands(commands, { cwd, deny, env: { HOME: home } });
    const outputs = told[0]!.split("---");
    for (const [at, line] of refused.entries()) {
      assert.match(outputs[at]!, /refused/, line);
      assert.match(
        explainBlock(outputs[at]!, true) ?? "",
        /write only to this worktree|writes outside/,
        outputs[at],
      );
    }
    // It is explained though the script as a whole succeeded.
    assert.match(told[0]!, BLOCKED);
    assert.match(told[1]!, /^kept/);
    assert.deepEqual([state(), readdirSync(home)], [before, []]);
  });

  it("refuses outright a command that names the main checkout as its folder or its output", async () => {
    const cwd = repository();
    const { told } = await afterCommands([`cd ${cwd} && npm test`, `echo x > ${cwd}/new.txt`], { cwd });
    for (const text of told) assert.match(text, /^Permission denied.*outside this agent's worktree/);
  });

  it("hides what a Read rule denies, in the worktree, the main checkout and the home folder", async () => {
    const home = folder({ "keys/id": "SECRET", "a.pem": "SECRET" });
    const cwd = repository({
      ".gitignore": ".env\n",
      ".worktreeinclude": ".env\n",
      "app/[id]/key.txt": "SECRET",
      "vault/a": "SECRET",
      "open.txt": "OPEN",
    });
    const files = [
      ".env",
      "deep/.env",
      "app/*/key.txt",
      `${cwd}/.env`,
      "~/keys/id",
      "~/a.pem",
      "vault/a",
      "open.txt",
    ];
    writeFiles(cwd, { ".env": "SECRET", "deep/.env": "SECRET", "show.sh": `cat ${files.join(" ")}` });
    const commands = [
      "sh show.sh",
      "grep -r SECRET .",
      `touch b && git add -A && ${commit} b`,
      "cat $(echo vault)/a",
    ];
    const seen = async (deny: string[]) => await afterCommands(commands, { cwd, deny, env: { HOME: home } });
    assert.equal((await seen([])).told[0], `${"SECRET".repeat(7)}OPEN`);
    const { story, told } = await seen([
      "Read(.env)",
      "Read(key.txt)",
      "Read(./vault)",
      "Read(~/keys/**)",
      "Read(~/*.pem)",
    ]);
    assert.doesNotMatch(told.join(), /SECRET/);
    assert.match(told[0]!, /OPEN[^]*hides the files that a Read rule restricts/);
    assert.match(told[2]!, COMMITTED);
    if (process.platform === "linux") assert.match(told[3]!, /shows vault as empty, because a Read rule/);
    const { base, branch } = story.agent("The job").worktree!;
    assert.equal(git(cwd, "log", "--name-status", "--format=", `${base}..${branch}`), "A\tb");
  });

  it("reaches only those of the user's own servers that a setting names", async () => {
    const heard: string[] = [];
    const [listed, other] = await Promise.all(
      ["listed", "other"].map((name) => serve((_, response) => response.end(`hello ${heard.push(name)}`))),
    );
    const work = job(...[listed, other, `--noproxy '' ${other}`].map((url) => bash(`curl -fsS ${url}`)));
    const settings = { sandboxDomains: [new URL(listed!).host] };
    const told = toldTo(await Story.run("Begin", work, { cwd: repository(), settings }), "The job");
    assert.deepEqual([told[0], heard], ["hello 1", ["listed"]]);
    assert.match(BLOCKED.exec(told[1]!)?.[1] ?? told[1]!, /sandboxDomains/);
    assert.match(told[2]!, /blocked a connection to 127.0.0.1:\d+\. .*nobody to ask/);
  });

  it("asks before a command runs outside it, even if all of Bash is allowed", async () => {
    const HOME = folder();
    const out = join(HOME, "out");
    const command = `sh -c 'touch ${out}'`;
    const outside = bash(command, { dangerouslyDisableSandbox: true });
    const story = await Story.open(job(bash(command), outside, outside), {
      cwd: repository(),
      interactive: true,
      allow: ["Bash"],
      env: { HOME },
    });
    await story.finish(async () => {
      await story.say("Begin");
      const [first] = await requests(story, 1);
      assert.deepEqual([first!.action, first!.detail], ["run a command outside the sandbox", command]);
      await answer(story, first!, { decision: "deny" });
      const [, second] = await requests(story, 2);
      assert.equal(existsSync(out), false);
      await answer(story, second!, allow());
    });
    assert.match(toldTo(story, "The job")[0]!, BLOCKED);
    assert.equal(existsSync(out), true);
  });

  it("ends a command at its timeout, and leaves no temporary folder", async () => {
    const mark = randomUUID();
    const work = job(
      bash(`touch "$TMPDIR/${mark}"`),
      bash("sleep 600 & sleep 600", { timeout: 200 }),
      bash("sleep 600 & echo left"),
    );
    const story = await Story.run("Begin", work, { cwd: repository() });
    const [, slept, left] = toldTo(story, "The job");
    assert.match(slept!, /Timed out/);
    assert.equal(left!.trim(), "left");
    const temp = readdirSync("/tmp").find((name) => existsSync(`/tmp/${name}/0/tmp/${mark}`));
    assert.ok(temp);
    await story.session.close();
    assert.equal(existsSync(`/tmp/${temp}`), false);
  });

  it("works in the CLI, which loads its library only when that is needed, and shows in the doctor", async () => {
    const server = await serve((_, response) => response.end());
    const api = await standIn(
      byPrompt({
        Plain: [bash("ls"), "Done."],
        Begin: [call("Agent", isolated("The job")), "Ready."],
        "The job": [bash(`touch made && echo made; touch ~/made; curl -s --noproxy '' ${server}`), "Done."],
        "": ["Hello."],
      }),
    );
    const me = user(api);
    const dir = folder();
    const loaded = join(dir, "loaded");
    const hook = `import { appendFileSync } from "node:fs";
      export const load = (url, context, next) => (appendFileSync(${JSON.stringify(loaded)}, url), next(url, context));`;
    writeFiles(dir, {
      "hook.mjs": hook,
      "watch.mjs": 'import { register } from "node:module"; register("./hook.mjs", import.meta.url);',
    });
    me.env.NODE_OPTIONS = `--import=${pathToFileURL(join(dir, "watch.mjs"))}`;
    const isLoaded = () => readFileSync(loaded, "utf8").includes("sandbox-runtime");
    assert.deepEqual([(await me.skein("run", "Plain")).code, isLoaded()], [0, false]);
    assert.deepEqual([(await me.skein("run", "Begin")).code, isLoaded()], [0, true]);
    const [{ text }] = api.requests.findLast(({ firstText }) => firstText.includes("The job"))!.calls;
    assert.match(text!, /^made\n.*Read-only[^]*The sandbox blocked a connection/);

    delete me.env.NODE_OPTIONS;
    const { json } = await me.skein("doctor", "--json");
    assert.equal(json[0].checks.find(({ name }) => name === "sandbox").status, "ok");
  });
});

describe("where the sandbox cannot start", () => {
  before(function () {
    if (process.platform === "darwin") this.skip();
  });

  it("says so once, and asks before each command that is not read-only", async () => {
    const work = job(bash("ls"), write("b.txt"), bash("make a"), bash("sh -c 'cp b.txt c.txt'"));
    const story = await Story.open(work, {
      cwd: repository(),
      interactive: true,
      env: { PATH: pathWithBrokenSandbox() },
    });
    await story.finish(async () => {
      await story.say("Begin");
      await answer(story, (await requests(story, 1))[0]!, { decision: "deny" });
      await answer(story, (await requests(story, 2))[1]!, allow());
    });
    assert.deepEqual(
      story.all("permission.asked").map(({ detail }) => detail),
      ["make a", "sh -c 'cp b.txt c.txt'"],
    );
    assert.equal(existsSync(join(story.agent("The job").worktree!.path, "c.txt")), true);
    const notices = story.all("notice").filter(({ text }) => text.includes("sandbox"));
    assert.equal(notices.length, 1);
    assert.match(
      notices[0]!.text,
      /cannot start.*which commands start, not what they do.*(No permissions|has neither)/,
    );
  });

  it("is a warning of the doctor's, with the cause", async () => {
    const me = user();
    me.env.PATH = pathWithBrokenSandbox();
    const { json } = await me.skein("doctor", "--json");
    const { status, detail } = json[0].checks.find(({ name }) => name === "sandbox");
    assert.equal(status, "warning");
    assert.match(detail, /cannot start[^]*(No permissions to create new namespace|has neither)/);
  });

  it("asks too, with no warning, if the setting turns it off", async () => {
    const story = await Story.run("Begin", job(bash("make")), {
      cwd: repository(),
      settings: { sandbox: false },
    });
    assert.match(toldTo(story, "The job")[0]!, /nobody to ask/);
    assert.deepEqual(story.all("notice"), []);
  });
});
