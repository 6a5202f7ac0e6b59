import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { user } from "../../support/cli.js";
import { folder, git, repository } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { assertNoRejections, call, standIn, stopWith, type Script } from "../../support/stand-in.js";
import { briefOf, echo, runWorkflow, workflow } from "../../support/workflows.js";

const write = (file_path: string) => call("Write", { file_path, content: "done\n" });

describe("checks and landings in a workflow", () => {
  it("migrate-files changes files side by side, has the failing check fixed on top, and lands once", async () => {
    const cwd = repository();
    const check = "cat a.txt b.txt glue.txt";
    const script: Script = (request) => {
      const brief = briefOf(request);
      if (brief.startsWith("List")) return call("StructuredOutput", { files: ["b.txt", "a.txt"], notes: "" });
      if (brief.startsWith("Make this change"))
        return request.turns === 0 ? write(brief.slice(-5)) : "Changed.";
      assert.match(brief, /glue\.txt: No such file/);
      if (request.turns === 0) return call("Read", { file_path: "b.txt" });
      return request.turns === 1 && !request.results[0]!.isError ? write("glue.txt") : "Fixed.";
    };
    const story = await Story.open(script, {
      cwd,
      allow: [`Bash(${check})`],
      settings: { checkCommand: check },
    });
    await story.finish('/migrate-files {"task": "Finish them", "filesPerAgent": 1}');
    assert.equal(story.end.status, "failed");
    assert.match(story.end.result, /Permission denied.*--allow 'Land'/s);
    assert.equal(git(cwd, "status", "--short"), "");

    const asked = story.api.requests.length;
    await story.reopen({ allow: ["Land"] });
    await story.finish(() => story.session.send({ type: "resume" }));
    assertNoRejections(story.api);
    assert.match(story.end.result, /^Landed 3 files.* passed/);
    assert.deepEqual(git(cwd, "status", "--short").split("\n"), ["?? a.txt", "?? b.txt", "?? glue.txt"]);
    assert.deepEqual([story.api.requests.length, git(cwd, "branch")], [asked, "* main"]);
  });

  it("cannot replace the user's check, and does not trust a check that has not seen newer work", async () => {
    const cwd = repository();
    const body = (first: string) => `${first}
      const { passed } = await check([], "test -e here.txt");
      await agent("own.txt", { isolation: "worktree" });
      return [passed, (await land(branches(), { check: "true" })).status]`;
    const story = await runWorkflow(
      body(""),
      (request) => (request.turns === 0 ? write(briefOf(request)) : "Done."),
      {
        cwd,
        settings: { checkCommand: "test ! -e own.txt", permissionMode: "bypassPermissions" },
      },
    );
    assert.equal(story.end.result, '[false,"check-failed"]');
    writeFileSync(story.file, workflow(body('await agent("here.txt");')));
    await story.finish(() => story.session.send({ type: "resume" }));
    assert.equal(story.end.result, '[true,"check-failed"]');
    assert.ok(!existsSync(join(cwd, "own.txt")));
  });

  it("tells the script of a landing that a crash came just after, and does not land again", async () => {
    const body = `await agent("own.txt", { isolation: "worktree" }); return (await land(branches())).status`;
    const story = await runWorkflow(body, (request) => (request.turns === 0 ? write("own.txt") : "Done."), {
      cwd: repository(),
      allow: ["Land"],
    });
    await story.session.close();
    const journal = join(story.options.env!.SKEIN_HOME!, "sessions", story.session.id, "journal.jsonl");
    const lines = readFileSync(journal, "utf8").split("\n");
    const cut = lines.findIndex((line) => line.includes('"landing.ended"'));
    writeFileSync(journal, `${lines.slice(0, cut).join("\n")}\n`);
    await story.reopen();
    assert.equal((await story.finish(() => story.session.send({ type: "resume" }))).result, "landed");
    assert.deepEqual([story.all("landing.started").length, story.api.requests.length], [1, 2]);
  });

  it("review-diff reports only what a second agent confirms, and says what nobody could verify", async () => {
    const finding = (claim: string) => ({ file: "a.ts", line: 3, severity: "high", claim });
    const story = await Story.run(
      "/review-diff main",
      (request) => {
        const brief = briefOf(request);
        if (brief.startsWith("Use git")) return call("StructuredOutput", { commit: "abc", files: ["a.ts"] });
        if (brief.startsWith("Review") && request.turns === 0) return write("sneaked.txt");
        if (brief.startsWith("Review"))
          return call("StructuredOutput", { findings: ["real", "false", "unknown"].map(finding) });
        if (brief.endsWith("unknown")) return ["No.", stopWith("refusal")];
        return call("StructuredOutput", { holds: brief.endsWith("real"), evidence: "Seen." });
      },
      { settings: { permissionMode: "acceptEdits" } },
    );
    assert.equal(
      story.end.result,
      "Files reviewed: 1 of 1. Findings confirmed: 1. Disproved: 1.\n\nConfirmed:\n- a.ts:3 (high): real\n  Seen.\n\n" +
        "Not verified, because the verifier failed:\n- a.ts:3 (high): unknown",
    );
    assert.ok(!existsSync(join(story.cwd, "sneaked.txt")));
  });
});

describe("skein workflow", () => {
  it("runs a file, shows its phases, prints its result alone, and saves it", async () => {
    const script = workflow(`phase("Work"); log("hello \\x1b[2J"); return { said: await agent(args.word) }`);
    const { skein, cwd, env } = user(
      await standIn(echo),
      folder({ "job.js": script, "broken.js": workflow("\n}") }),
    );
    const run = await skein("workflow", "job.js", "--args", '{"word": "a"}');
    assert.deepEqual([run.code, run.stdout], [0, '{"said":"did a"}\n'], run.stderr);
    assert.match(
      run.stderr,
      /\[sample\] Phase: Work\n\[sample\] hello [^]*\[sample\] Work: 1 of 1 done · \$/,
    );
    assert.ok(!run.stderr.includes("\x1b"));

    const broken = await skein("workflow", "broken.js");
    assert.equal(broken.code, 2);
    assert.match(broken.stderr, /broken\.js:3:1: SyntaxError/);

    assert.match((await skein("workflow", "reveiw-diff")).stderr, /There is no workflow "reveiw-diff"/);
    assert.equal(readdirSync(join(env.SKEIN_HOME!, "sessions")).length, 1, "only a run leaves a session");

    await skein("workflow", "--save", /Session (\w+)/.exec(run.stderr)![1]!);
    assert.equal(readFileSync(join(cwd, ".claude/workflows/sample.js"), "utf8"), script);
    const [{ workflows }] = (await skein("workflow", "--json", "--trust")).json;
    assert.deepEqual(
      workflows.map(({ name }: any) => name),
      ["fix-until-pass", "migrate-files", "review-diff", "sample"],
    );
  });
});
