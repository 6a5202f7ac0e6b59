import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text as bodyOf } from "node:stream/consumers";
import { resultsOf, spawn } from "../../support/dispatching.js";
import { ECHO_SERVER } from "../../support/echo-server.js";
import { inputsOf, jsonLines, on, record, withHooks } from "../../support/hooks.js";
import { until } from "../../support/scratch.js";
import { serve } from "../../support/servers.js";
import { Story } from "../../support/session.js";
import { byPrompt, call, httpError, steps } from "../../support/stand-in.js";

const prints = (reply: object) => `echo '${JSON.stringify(reply)}'`;
const says = (hookEventName: string, fields: object) =>
  prints({ hookSpecificOutput: { hookEventName, ...fields } });
const bash = (command: string) => call("Bash", { command });

const has = (story: Story, name: string) => existsSync(join(story.cwd, name));
const noticesOf = (story: Story) => story.tree.notices.map(({ text }) => text).join("\n");

describe("hooks in a session", () => {
  it("can read the conversation at transcript_path, in Claude Code's form", async () => {
    const script = byPrompt({
      Begin: [call("Agent", spawn("Look around")), "All done."],
      "Look around": ["Looked."],
    });
    const story = await Story.run("Begin", script, withHooks({ Stop: on(record), SubagentStop: on(record) }));
    const [subagent, stop] = inputsOf(story);
    const lines = jsonLines(stop.transcript_path);
    assert.deepEqual(
      lines.map(({ type, message }) => `${type} ${message.role}`),
      ["user user", "assistant assistant", "user user", "assistant assistant"],
    );
    assert.deepEqual(
      [lines[0].message.content, lines[3].message.content],
      ["Begin", [{ type: "text", text: "All done." }]],
    );
    assert.equal(subagent.transcript_path, stop.transcript_path);
    assert.equal(jsonLines(subagent.agent_transcript_path).at(-1).message.content[0].text, "Looked.");
  });

  it("with async hold nothing up and decide nothing, and their text comes with a later turn", async () => {
    const slow = `until [ -e go ]; do sleep 0.02; done; ${says("PreToolUse", { permissionDecision: "deny", additionalContext: "Late news" })}`;
    const story = await Story.run(
      "Begin",
      steps(bash("echo ran"), resultsOf, "Again."),
      withHooks({ PreToolUse: on({ command: slow, async: true }) }),
    );
    assert.equal(story.end.result, "ran");
    writeFileSync(join(story.cwd, "go"), "");
    assert.equal(
      (await story.event("message.queued", ({ message }) => message.text === "Late news")).wakes,
      false,
    );
    await story.finish("More");
    assert.match(story.api.requests.at(-1)!.lastText, /Late news/);
  });

  it("with asyncRewake send the agent back to work, but not for ever", async () => {
    const hook = { command: "echo Broken >&2; exit 2", asyncRewake: true, rewakeMessage: "Review:" };
    const story = await Story.run("Begin", () => "Done.", {
      ...withHooks({ Stop: on(hook) }),
      settings: { maxStopHooks: 2 },
    });
    await story.event("notice", ({ text }) => text.includes("Broken"));
    assert.equal(story.api.requests.length, 3);
    assert.match(story.api.requests[1]!.lastText, /Review:\nBroken/);
  });

  it("answer a permission request in the user's place, but not against an ask or deny rule", async () => {
    const answer = (decision: object) => says("PermissionRequest", { decision });
    const rewrite = (command: string) => answer({ behavior: "allow", updatedInput: { command } });
    const hook = `case "$(cat)" in *no1*) ${answer({ behavior: "deny", message: "Not that" })};; *old*) ${rewrite("touch new")};; *sly*) ${rewrite("touch denied")};; *) ${answer({ behavior: "allow" })};; esac`;
    const names = ["yes", "no1", "old", "sly", "asked"];
    const story = await Story.run(
      "Begin",
      steps(
        names.map((name) => bash(`touch ${name}`)),
        resultsOf,
      ),
      {
        ...withHooks({ PermissionRequest: on(hook) }),
        ask: ["Bash(touch asked)"],
        deny: ["Bash(touch denied)"],
      },
    );
    assert.deepEqual(
      [...names, "new", "denied"].filter((name) => has(story, name)),
      ["yes", "new"],
    );
    assert.match(story.end.result, /Not that/);
    assert.deepEqual(
      story.all("permission.asked").map(({ detail }) => detail),
      ["touch asked"],
    );
  });

  it("replace a result before the model or the transcript gets it", async () => {
    const hook = says("PostToolUse", { updatedToolOutput: { stdout: "[redacted]", stderr: "" } });
    const options = withHooks({ PostToolUse: on(hook) }, { "a.txt": "hunter2" });
    const story = await Story.run(
      "Begin",
      steps([bash("cat a.txt"), call("Read", { file_path: "a.txt" })], resultsOf),
      options,
    );
    assert.equal(story.end.result, "[redacted]\n[redacted]");
    assert.doesNotMatch(JSON.stringify(await story.session.transcript("coordinator")), /hunter2/);
  });

  it("hear of a failed call, and of the whole batch", async () => {
    const batch = `${record}; ${says("PostToolBatch", { additionalContext: "Batch over" })}`;
    const options = withHooks({ PostToolUseFailure: on(record), PostToolBatch: on(batch) });
    const story = await Story.run(
      "Begin",
      steps([bash("echo hi"), bash("echo bad; false")], "Done."),
      options,
    );
    const [failure, { tool_calls }] = inputsOf(story);
    assert.equal(failure.error, "Exit code 1\nbad");
    assert.deepEqual(
      tool_calls.map((one: any) => one.tool_response.split("\n")[0]),
      ["hi", "bad"],
    );
    assert.match(story.api.requests[1]!.lastText, /Batch over/);
  });

  for (const event of ["PreToolUse", "PostToolUse", "PostToolBatch"]) {
    it(`stop the agent before its next request with continue: false at ${event}`, async () => {
      const options = withHooks({ [event]: on(prints({ continue: false, stopReason: "Enough" })) });
      const story = await Story.run("Begin", steps(bash("ls"), "Went on."), options);
      assert.deepEqual(
        [story.end.status, story.end.result, story.api.requests.length],
        ["failed", "A hook stopped it: Enough", 1],
      );
      assert.equal((await story.finish("Go on")).result, "Went on.");
    });
  }

  it("export variables for agents' commands, and run when the session ends", async () => {
    const start = `echo 'export STAGE=test PATH="$PATH:/added"' >> "$CLAUDE_ENV_FILE"`;
    const options = { ...withHooks({ SessionStart: on(start), SessionEnd: on(record) }), allow: ["Bash"] };
    const story = await Story.run("Begin", steps(bash('echo "$STAGE ${PATH##*:}"'), resultsOf), options);
    assert.equal(story.end.result, "test /added");
    await story.session.close();
    assert.deepEqual(
      inputsOf(story).map(({ reason }) => reason),
      ["other"],
    );
  });

  it("post to an allowed address, with only the listed variables and never the model's key", async () => {
    const seen: string[] = [];
    const url = await serve(async (request, response) => {
      const { tool_input } = JSON.parse(await bodyOf(request));
      seen.push(`${request.url} ${request.headers.authorization}`);
      if (tool_input.command === "pwd") return void response.writeHead(307, { location: "/other" }).end();
      response.end(JSON.stringify({ decision: "block", reason: "The server says no" }));
    });
    const headers = { Authorization: "$MINE|${OTHER}|$ANTHROPIC_API_KEY" };
    const hook = (path: string) =>
      on({ type: "http", url: url + path, headers, allowedEnvVars: ["MINE", "ANTHROPIC_API_KEY"] });
    const options = withHooks(
      { PreToolUse: [...hook("/ok"), ...hook("/other")] },
      {},
      { allowedHttpHookUrls: [`${url}/ok`] },
    );
    const story = await Story.run("Begin", steps([bash("ls"), bash("pwd")], resultsOf), {
      ...options,
      env: { MINE: "m", OTHER: "o" },
    });
    assert.deepEqual(seen, ["/ok m||", "/ok m||"]);
    assert.equal(story.end.result, `The server says no\n${story.cwd}`);
    assert.match(noticesOf(story), /allowedHttpHookUrls[^]*status 307/);
  });

  it("call an MCP tool with fields of their input", async () => {
    const input = { text: '{"decision": "block", "reason": "No ${tool_input.command}"}' };
    const options = withHooks(
      { PreToolUse: on({ type: "mcp_tool", server: "s", tool: "echo", input }) },
      {
        "server.cjs": ECHO_SERVER,
        ".mcp.json": JSON.stringify({
          mcpServers: { s: { command: process.execPath, args: ["server.cjs"] } },
        }),
      },
    );
    const story = await Story.run("Begin", steps(bash("ls"), resultsOf), {
      ...options,
      settings: { mcpWaitMs: 40_000 },
    });
    assert.equal(story.end.result, "No ls");
  });

  it("ask a small model, at the session's cost, and leave the status true when it refuses a message", async () => {
    const judge = (prompt: string) => on({ type: "prompt", prompt });
    const options = withHooks({
      Stop: judge("Are the tests run? $ARGUMENTS"),
      UserPromptSubmit: judge("Is it polite?"),
    });
    const story = await Story.run(
      "Begin",
      ({ tools, firstText, turns }) => {
        if (tools.length > 0) return turns === 0 ? "First try." : "Tested.";
        const refuses = /"prompt":"Rude|active":false/.test(firstText);
        return JSON.stringify({ ok: !refuses, reason: "Do better" });
      },
      options,
    );
    assert.equal(story.end.result, "Tested.");
    const judged = story.api.requests.filter(({ tools }) => tools.length === 0);
    assert.deepEqual([judged.length, judged.every(({ model }) => model.includes("haiku"))], [3, true]);
    assert.match(judged[1]!.firstText, /Agent: First try\./);
    await assert.rejects(story.say("Rude"), /Do better/);
    assert.deepEqual([story.tree.status, story.agent("coordinator").state], ["completed", "ended"]);
    assert.ok(Math.abs(story.tree.costUsd - story.api.billed) < 1e-9);
  });

  it("of a type that Skein cannot run make the calls that they guard ask", async () => {
    const options = withHooks({ PreToolUse: on({ type: "agent", prompt: "Is it safe?" }, "Bash") });
    const story = await Story.run("Begin", steps(bash("ls"), resultsOf), options);
    assert.match(story.end.result, /Skein cannot run it/);
  });

  it("show their statusMessage while they run", async () => {
    const options = withHooks({ PreToolUse: on({ command: "true", statusMessage: "Checking" }) });
    const story = await Story.run("Begin", steps(bash("ls"), "Done."), options);
    const holds = story.all("agent.state").map(({ hold }) => hold?.reason);
    assert.deepEqual(holds.slice(holds.indexOf("Checking")), ["Checking", undefined]);
  });

  it("can put off a compaction, and hear its summary", async () => {
    const options = withHooks({
      PreCompact: on(`${record}; [ -e seen ] || { touch seen; exit 2; }`),
      PostCompact: on(record),
    });
    const story = await Story.open(
      ({ lastText }) => (lastText.includes("replaced by a summary") ? "My notes." : "Fine."),
      { ...options, api: { contextWindow: 60_000 }, settings: { maxTokens: 15_000 } },
    );
    const filler = "word ".repeat(3000);
    for (let turn = 0; turn < 20 && !has(story, "seen"); turn++) await story.finish(filler);
    assert.deepEqual([has(story, "seen"), story.all("agent.compacted").length], [true, 0]);
    await story.finish("More");
    await until(() => inputsOf(story).length === 3);
    assert.deepEqual(
      inputsOf(story).map((input) => input.compact_summary ?? input.trigger),
      ["auto", "auto", "My notes."],
    );
  });

  for (const [status, kind] of [
    [429, "rate_limit"],
    [529, "overloaded"],
    [401, "authentication_failed"],
    [500, "server_error"],
  ] as const) {
    it(`hear that the turn ended on a ${status}`, async () => {
      const options = { ...withHooks({ StopFailure: on(record, kind) }), settings: { maxAttempts: 1 } };
      const story = await Story.open(() => httpError(status), options);
      await story.finish("Begin");
      await story.session.close();
      assert.deepEqual(
        inputsOf(story).map(({ error }) => error),
        [kind],
      );
    });
  }
});
