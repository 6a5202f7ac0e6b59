// Moments at which the soak has found that a fault did harm.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { mock } from "node:test";
import { pathToFileURL } from "node:url";
import { listSessions } from "../../../src/app/index.js";
import { user } from "../../support/cli.js";
import { resultsOf, spawn } from "../../support/dispatching.js";
import { story as handwritten } from "../../support/journal-story.js";
import { folder, repository, until } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { byPrompt, call, hang, standIn } from "../../support/stand-in.js";

/** For `NODE_OPTIONS`: each thread runs `action` instead of moving an edit's draft into place. */
function insteadOfRenaming(action: string) {
  const module = `import fs from "node:fs"; import { syncBuiltinESMExports } from "node:module";
    const { rename } = fs.promises;
    fs.promises.rename = (from, to) => (to.endsWith("a.txt") ? ${action} : rename(from, to));
    syncBuiltinESMExports();`;
  return `--import=${pathToFileURL(join(folder({ "fault.mjs": module }), "fault.mjs"))}`;
}

describe("an edit that is cut off", () => {
  const script = byPrompt({
    Begin: [call("Agent", spawn("Write")), resultsOf],
    Write: [call("Write", { file_path: "a.txt", content: "a" }), resultsOf],
  });

  it("leaves no draft once its process's session is resumed", async () => {
    const me = user(await standIn(script), folder());
    me.env.NODE_OPTIONS = insteadOfRenaming('process.kill(process.pid, "SIGKILL")');
    await me.skein("run", "Begin", "--allow", "Edit");
    assert.match(readdirSync(me.cwd).join(), /\.tmp$/);
    const { stdout } = await me.skein("resume", (await listSessions(me))[0]!.id);
    assert.match(stdout, /Outcome unknown/);
    assert.deepEqual(readdirSync(me.cwd), []);
  });

  it("leaves no draft when its thread dies", async () => {
    const me = user(await standIn(script), folder());
    me.env.NODE_OPTIONS = insteadOfRenaming("process.exit(1)");
    assert.match((await me.skein("run", "Begin", "--allow", "Edit")).stdout, /Outcome unknown/);
    assert.deepEqual(readdirSync(me.cwd), []);
  });
});

describe("a dispatch that is cut off", () => {
  it("still returns its agent's report if the same dispatch would now be refused", async () => {
    let asked = 0;
    const script = byPrompt({
      Begin: [call("Agent", spawn("Work", { isolation: "worktree" })), resultsOf],
      Work: [(own, request) => (asked++ === 0 ? hang(own, request) : "The report.")],
    });
    const story = await Story.open(script, { cwd: repository() });
    await story.say("Begin");
    await until(() => asked > 0);
    await story.reopen({ deny: ["Agent(general-purpose)"] });
    const { result } = await story.finish(() => story.session.send({ type: "resume" }));
    assert.match(result, /The report\./);
  });
});

describe("a thread that dies", () => {
  afterEach(() => mock.restoreAll());

  it("while its request is being journalled leaves none of the cap reserved", async () => {
    const started = once(process, "worker");
    const story = await Story.open(
      byPrompt({ Begin: [call("Agent", spawn("Work")), "Done."], Work: ["Done."] }),
    );
    const handle = await open(import.meta.filename);
    const files = Object.getPrototypeOf(handle);
    await handle.close();
    const { datasync } = files;
    mock.method(files, "datasync", async function (this: unknown) {
      if (story.tree.attempts.some(({ agentId }) => agentId === "agent-1"))
        await (await started)[0].terminate();
      return datasync.call(this);
    });
    assert.equal((await story.finish("Begin")).status, "completed");
    assert.match(story.tree.notices[0]!.text, /thread died/);
    assert.deepEqual(story.tree.attempts, []);
  });

  it("in a command, just before a stop, does not say that the command was not run", async () => {
    const started = once(process, "worker");
    const script = byPrompt({
      Begin: [call("Agent", spawn("Work")), "Done."],
      Work: [call("Bash", { command: "sleep 300" })],
    });
    const story = await Story.open(script, { permissionMode: "bypassPermissions" });
    await story.finish(async () => {
      await story.say("Begin");
      await story.event("process.started");
      story.session.subscribe(({ type }) => {
        if (type === "agent.started") setImmediate(() => story.session.send({ type: "stop" }));
      });
      await (await started)[0].terminate();
    });
    const transcript = JSON.stringify(await story.session.transcript("agent-1"));
    assert.match(transcript, /Outcome unknown/);
    assert.doesNotMatch(transcript, /not run\./);
  });
});

describe("a call whose end a crash kept from the journal", () => {
  const callsAfterRestart = (path: "teammate" | "remote") =>
    handwritten()
      .dispatch("a", { path })
      .record({ type: "tool.started", agentId: "a", callId: "c", tool: "Bash", subject: "ls" })
      .open(true)
      .start("a")
      .tree()
      .agents[1]!.activities.map(({ state }) => state);

  it("is no longer shown as running once its agent starts again", () =>
    assert.deepEqual(callsAfterRestart("teammate"), []));

  it("is still running if its agent is remote", () =>
    assert.deepEqual(callsAfterRestart("remote"), ["running"]));
});

describe("a command of the user's", () => {
  it("is in the journal's file by the time that it is taken", async () => {
    const { session, options } = await Story.open(() => "Unused.");
    await session.send({ type: "setPermissionMode", permissionMode: "plan" });
    const journal = join(options.env!.SKEIN_HOME!, "sessions", session.id, "journal.jsonl");
    assert.match(readFileSync(journal, "utf8"), /"permissionMode":"plan"/);
  });
});
