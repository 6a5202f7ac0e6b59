import assert from "node:assert/strict";
import { join } from "node:path";
import { resultsOf, spawn } from "../../support/dispatching.js";
import { everythingOver, everythingOverStdio, pidsIn, smallServer } from "./test-servers.js";
import { isRunning } from "../../support/processes.js";
import { folder } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { agentFile } from "../../support/setup.js";
import { assertNoRejections, byPrompt, call, steps } from "../../support/stand-in.js";

const project = (mcpServers: object, files = {}) => ({
  cwd: folder({ ".mcp.json": JSON.stringify({ mcpServers }), ...files }),
  trust: true,
  settings: { mcpWaitMs: 40_000 },
});
const withOwn = (server: object) => agentFile("keeper", `mcpServers: ${JSON.stringify([{ own: server }])}`);
const byName = (name: string, input = {}) => call("CallTool", { name, input });

describe("MCP in a session", () => {
  it("lets a subagent in a worker use the reference server over stdio and over HTTP", async () => {
    const web = await everythingOver("streamableHttp");
    try {
      const calls = [
        call("mcp__local__get-sum", { a: 2, b: 3 }),
        call("mcp__web__echo", { message: "hi" }),
        call("mcp__web__get-tiny-image", {}),
      ];
      const script = byPrompt({
        Begin: [call("Agent", spawn("Use both")), resultsOf],
        "Use both": [calls, resultsOf],
      });
      const options = project({ local: everythingOverStdio, web: { type: "http", url: web.url } });
      const story = await Story.run("Begin", script, { ...options, allow: ["mcp__local", "mcp__web"] });

      assert.ok(story.agent("Use both").threadId! > 0);
      assert.match(story.end.result, /is 5[^]*Echo: hi/);
      const request = story.lastOf("Use both");
      assert.ok(request.tools.includes("mcp__local__get-sum"));
      assert.match(JSON.stringify(request.messages.at(-1)), /"media_type":"image\/png"/);
    } finally {
      await web.stop();
    }
  });

  it("keeps a schema or result that the API would refuse from spoiling every request", async () => {
    const story = await Story.run(
      "Begin",
      steps([byName("mcp__odd__bracket", { "ids[]": "1" }), call("mcp__odd__snap")], resultsOf),
      { ...project({ odd: smallServer({ MODE: "awkward" }) }), allow: ["mcp__odd"] },
    );
    const { tools, firstText, raw } = story.lastOf("Begin");
    assert.deepEqual(
      ["snap", "bracket", "old_draft"].map((name) => tools.includes(`mcp__odd__${name}`)),
      [true, false, false],
    );
    assert.match(firstText, /ToolSearch: bracket, old_draft/);
    assert.match(story.end.result, /\{"ids\[\]":"1"\}\nThe call failed/);
    assert.ok(raw.includes("image/gif"));
  });

  it("fails only the calls whose servers hang or die", async () => {
    const options = project({ stuck: smallServer(), dead: smallServer() }, { "a.txt": "Still here" });
    const script = byPrompt({
      Begin: [call("Agent", spawn("Try all")), resultsOf],
      "Try all": [
        [call("mcp__stuck__hang", {}), call("mcp__dead__die", {}), call("Read", { file_path: "a.txt" })],
        resultsOf,
      ],
    });
    const settings = { ...options.settings, mcpCallMs: 300 };
    const story = await Story.run("Begin", script, {
      ...options,
      settings,
      allow: ["mcp__stuck", "mcp__dead"],
    });
    assert.deepEqual(
      story.lastOf("Try all").results.map(({ isError }) => Boolean(isError)),
      [true, true, false],
    );
    assert.deepEqual([story.agent("Try all").end?.status, story.end.status], ["completed", "completed"]);
  });

  it("reaches one of hundreds of tools by search, under the same rules, with the same tool list", async () => {
    const script = steps(
      call("ToolSearch", { query: "table 7 rows", max_results: 1 }),
      ({ results }) => [byName(JSON.parse(results[0]!.text).name), byName("mcp__db__die")],
      resultsOf,
    );
    const options = {
      ...project({ db: smallServer({ EXTRA: "300" }) }),
      allow: ["mcp__db"],
      deny: ["mcp__db__die"],
    };
    const { end, api } = await Story.run("Begin", script, options);
    assert.match(end.result, /^7\n.*deny rule/);
    assert.deepEqual(
      api.requests.flatMap(({ tools }) => tools.filter((name) => name.startsWith("mcp__"))),
      [],
    );
    assert.ok(api.requests.at(-1)!.usage.cache_read_input_tokens > 0);
  });

  it("refuses an agent whose required server is missing, and fails one whose own cannot start", async () => {
    const files = {
      ...agentFile("needy", "mcpServers: [tracker]"),
      ...withOwn(smallServer({ MODE: "crash" })),
    };
    const calls = ["needy", "keeper"].map((type) => call("Agent", spawn(type, { subagent_type: type })));
    const story = await Story.run("Begin", steps(calls, resultsOf), project({ db: smallServer() }, files));
    assert.match(story.end.result, /needs the MCP server tracker.*Servers: db[^]*No database at that path/);
    assert.equal(story.agent("keeper").end?.status, "failed");
  });

  it("gives an agent its own server again when it is resumed in a later process", async () => {
    const ask = [byName("mcp__own__odd_name"), resultsOf];
    const script = byPrompt({
      Begin: [call("Agent", spawn("Ask once", { subagent_type: "keeper" })), "Done."],
      "Ask once": ask,
      "Ask again": ask,
    });
    const story = await Story.run("Begin", script, {
      ...project({}, withOwn(smallServer())),
      allow: ["mcp__own"],
    });
    await story.reopen();
    await story.finish(() => story.say("Ask again", "agent-1"));
    assertNoRejections(story.api);
    assert.deepEqual([story.agent("agent-1").runs, story.agent("agent-1").end?.result], [2, "odd"]);
  });

  it("leaves no server when forty agents that each started one have ended", async () => {
    const options = project({}, withOwn(smallServer({ PIDS: "pids" })));
    const forty = Array.from({ length: 40 }, (_, n) =>
      call("Agent", spawn(`Ask ${n}`, { subagent_type: "keeper" })),
    );
    const script = byPrompt({ Begin: [forty, "Done."], "Ask ": [byName("mcp__own__pid"), resultsOf] });
    const story = await Story.run("Begin", script, { ...options, allow: ["mcp__own"] });

    const pids = pidsIn(join(options.cwd, "pids"));
    assert.deepEqual(
      story.tree.agents
        .slice(1)
        .map(({ end }) => Number(end?.result))
        .sort(),
      pids.toSorted(),
    );
    assert.deepEqual([pids.length, pids.filter(isRunning), story.tree.processes], [40, [], []]);
  });
});
