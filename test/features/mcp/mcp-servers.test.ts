import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Settings } from "../../../src/kernel/setup/settings.js";
import { mcpFeature } from "../../../src/features/mcp/index.js";
import { everythingOver, pidsIn, smallServer } from "./test-servers.js";
import { isRunning } from "../../support/processes.js";
import { until } from "../../support/scratch.js";
import { agentFile, bareSession } from "../../support/setup.js";

describe("MCP servers", () => {
  const cleanUps: (() => unknown)[] = [];
  afterEach(() => Promise.all(cleanUps.splice(0).map((cleanUp) => cleanUp())));

  async function start(mcpServers: object, settings: Partial<Settings> = {}, files = {}) {
    const options = {
      trust: true,
      settings: { mcpWaitMs: 40_000, ...settings },
      env: { ANTHROPIC_API_KEY: "key" },
    };
    const session = await bareSession({ ".mcp.json": { mcpServers }, ...files }, options);
    const mcp = mcpFeature(session.parts);
    cleanUps.push(() => mcp.close!());
    await mcp.start!();
    const coordinator = session.agent("coordinator");
    const call = async (tool: string, input = {}) => (await session.use(mcp, coordinator, tool, input)).text;
    const direct = () =>
      mcp.tools!()
        .filter(({ deferred }) => !deferred)
        .map(({ name }) => name);
    const change = (more: Record<string, object>) => (session.write(more), session.setup.reload());
    return { ...session, mcp, coordinator, call, direct, change };
  }

  it("offers a few tools directly, journals the process, keeps the key from it, and ends it", async () => {
    const { mcp, call, direct, journal, use, coordinator } = await start({
      "my db": smallServer({ OWN: "1", ANTHROPIC_AUTH_TOKEN: "its own" }),
    });
    assert.ok(direct().includes("mcp__my_db__odd_name"));
    assert.equal(await call("mcp__my_db__odd_name"), "odd");
    assert.equal(await call("mcp__my_db__env", { name: "OWN" }), "1");
    assert.equal(await call("mcp__my_db__env", { name: "ANTHROPIC_AUTH_TOKEN" }), "its own");
    assert.equal(await call("mcp__my_db__env", { name: "ANTHROPIC_API_KEY" }), "undefined");
    assert.equal((await use(mcp, coordinator, "mcp__my_db__fail", {})).isError, true);
    const pid = Number(await call("mcp__my_db__pid"));
    await until(() => journal.tree.processes[0]?.pid === pid);
    await mcp.close!();
    assert.deepEqual([isRunning(pid), journal.tree.processes], [false, []]);
  });

  it("keeps hundreds of tools out of the list, and finds only those that an agent may call", async () => {
    const { mcp, call, direct, coordinator, agent, use } = await start({ db: smallServer({ EXTRA: "300" }) });
    assert.deepEqual(direct(), ["ToolSearch", "CallTool"]);
    const [introduction] = await mcp.prompts!.firstMessage!(coordinator);
    assert.match(introduction!, /db has 308 tools/);
    assert.ok(introduction!.length < 2000);
    assert.equal(
      JSON.parse(await call("ToolSearch", { query: "rows of table 257", max_results: 1 })).name,
      "mcp__db__table_257_rows",
    );
    assert.equal(await call("mcp__db__table_257_rows"), "257");
    const narrow = agent("narrow", { tools: ["mcp__db__pid"] });
    assert.equal(
      (await use(mcp, narrow, "ToolSearch", { query: "rows" })).text,
      "No tool matches. Some that you have: mcp__db__pid",
    );
  });

  it("never changes the tool list for late tools, late servers or removed ones", async () => {
    const { call, direct, notes, change } = await start({ db: smallServer() });
    const [before, pid] = [direct(), Number(await call("mcp__db__pid"))];
    await call("mcp__db__grow");
    await until(() => notes.some((note) => note.endsWith("ToolSearch: late")));
    assert.equal(await call("mcp__db__late"), "late");

    await change({ ".mcp.json": { mcpServers: { other: smallServer() } } });
    assert.match(await call("ToolSearch", { query: "pid" }), /^\{"name":"mcp__other__pid"[^\n]*$/);
    await until(() => !isRunning(pid));
    await assert.rejects(call("mcp__db__pid"), /has been removed/);
    assert.deepEqual(direct(), before);
  });

  it("fails the call alone when a server dies, and starts it again for the next", async () => {
    const { call } = await start({ a: smallServer(), b: smallServer() });
    const [a, b] = [await call("mcp__a__pid"), await call("mcp__b__pid")];
    await assert.rejects(call("mcp__a__die"), /server a failed: it exited with code 1/);
    assert.notEqual(await call("mcp__a__pid"), a);
    assert.equal(await call("mcp__b__pid"), b);
  });

  it("fails a call that hangs, and replaces the server only if it is stuck altogether", async () => {
    const { call, change } = await start({ db: smallServer() });
    const pid = await call("mcp__db__pid");
    const limit = (limits: object) => change({ ".skein/settings.json": limits });
    for (const tool of ["hang", "freeze"]) {
      assert.equal(await call("mcp__db__pid"), pid);
      await limit({ mcpCallMs: 50, mcpStartMs: tool === "freeze" ? 50 : undefined });
      await assert.rejects(call(`mcp__db__${tool}`), /silent for 50 ms, the limit mcpCallMs/);
      await limit({});
    }
    assert.notEqual(await call("mcp__db__pid"), pid);
    await until(() => !isRunning(Number(pid)));
  });

  it("lets go of a call when its agent is stopped", async () => {
    const { mcp, use, coordinator } = await start({ db: smallServer() });
    const stop = new AbortController();
    const hanging = use(mcp, coordinator, "mcp__db__hang", {}, stop.signal);
    await use(mcp, coordinator, "mcp__db__pid", {});
    stop.abort(new Error("Stopped"));
    await assert.rejects(hanging, /^Error: Stopped$/);
  });

  it("says why a server did not start, and refuses only the agents that need it", async () => {
    const servers = {
      broken: smallServer({ MODE: "crash" }),
      missing: { command: "./nothing" },
      fine: smallServer(),
    };
    const { mcp, notices, setup } = await start(servers, {}, agentFile("a"));
    assert.match(notices(), /broken is not available: it exited with code 3\. No database at that path/);
    assert.match(notices(), /missing is not available: Could not start \.\/nothing/);
    const needing = (name: string) =>
      mcp.agents!.beforeDispatch!({ ...setup.current.definitions[0]!, requiredServers: [name] });
    await needing("fine");
    await assert.rejects(needing("broken"), /a cannot start.*No database/);
    await assert.rejects(needing("fin"), /needs the MCP server fin, .*Servers: broken, fine, missing/);
  });

  it("starts the session without a server that never answers, and gives up on it", async () => {
    const { direct, notices, journal } = await start(
      { mute: smallServer({ MODE: "mute" }) },
      { mcpWaitMs: 1, mcpStartMs: 200 },
    );
    assert.deepEqual(direct(), ["ToolSearch", "CallTool"]);
    await until(() => /the limit mcpStartMs/.test(notices()));
    assert.deepEqual(journal.tree.processes, []);
  });

  it("gives each agent its own private server, out of others' reach, and again when it is resumed", async () => {
    const own = `mcpServers: ${JSON.stringify([{ own: smallServer({ PIDS: "pids" }) }])}`;
    const { mcp, agent, use, call, path } = await start({}, {}, agentFile("a", own));
    const [first, second] = [agent("a"), agent("a")];
    const prepare = (one: typeof first) => mcp.agents!.beforeRun!(one, new AbortController().signal);
    await Promise.all([first, second].map(prepare));
    assert.match((await mcp.prompts!.firstMessage!(first)).join(), /own has 8 tools/);
    const pidOf = async (by: typeof first) => Number((await use(mcp, by, "mcp__own__pid", {})).text);
    const pids = [await pidOf(first), await pidOf(second)];
    await assert.rejects(call("mcp__own__pid"), /another agent's own/);
    assert.equal(await call("ToolSearch", { query: "pid" }), "You have no MCP tools.");

    await mcp.agents!.cleanUp!(first);
    assert.deepEqual(pids.map(isRunning), [false, true]);
    await prepare(first);
    assert.equal(await pidOf(first), pidsIn(path("pids"))[2]);
  });

  it("talks SSE, whether or not the file says so", async () => {
    const server = await everythingOver("sse");
    cleanUps.push(server.stop);
    const { call } = await start({ said: { type: "sse", url: server.url }, unsaid: { url: server.url } });
    for (const name of ["said", "unsaid"])
      assert.equal(await call(`mcp__${name}__echo`, { message: "hi" }), "Echo: hi");
  });

  it("fails the call under way when an HTTP server dies, and finds the server again", async () => {
    let server = await everythingOver("streamableHttp");
    cleanUps.push(() => server.stop());
    const { call } = await start({
      web: { type: "http", url: server.url },
      idle: { type: "http", url: server.url },
    });
    const slow = assert.rejects(
      call("mcp__web__trigger-long-running-operation", { duration: 50, steps: 1 }),
      /server web failed/,
    );
    await call("mcp__web__echo", { message: "meanwhile" });
    await server.stop();
    await slow;
    await assert.rejects(call("mcp__web__echo", { message: "x" }), /web.*fetch failed/);
    server = await everythingOver("streamableHttp", server.port);
    for (const name of ["web", "idle"])
      assert.equal(await call(`mcp__${name}__echo`, { message: "back" }), "Echo: back");
  });

  it("sends the file's headers, and says what to do when a server wants a sign-in", async () => {
    const seen: unknown[] = [];
    const server = createServer((request, response) => {
      seen.push(request.headers.authorization);
      response.writeHead(401).end();
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    cleanUps.push(() => server.close().closeAllConnections());
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
    const { notices } = await start({ web: { url, headers: { Authorization: "Bearer old" } } });
    assert.deepEqual(seen, ["Bearer old"]);
    assert.match(notices(), /answered 401.*"headers"/);
  });
});
