import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { checkPermission, openMcpServers } from "../../../src/app/index.js";
import { ServerCredentials } from "../../../src/features/mcp/credentials.js";
import { Secrets } from "../../../src/platform/secrets.js";
import { user } from "../../support/cli.js";
import { resultsOf } from "../../support/dispatching.js";
import { folder, until } from "../../support/scratch.js";
import { serve } from "../../support/servers.js";
import { Story } from "../../support/session.js";
import { call } from "../../support/stand-in.js";
import { oauthServer } from "./oauth-server.js";
import { smallServer } from "./test-servers.js";

const signal = new AbortController().signal;
/** A browser whose user agrees at once. */
const browser = { signal, open: async (page: string) => void (await fetch(page)) };
const whoami = call("CallTool", { name: "mcp__tracker__whoami", input: {} });

async function setUp(more = {}) {
  const server = await oauthServer();
  const mcpServers = { tracker: { type: "http", url: server.url }, ...more };
  const me = user(undefined, folder({ ".mcp.json": JSON.stringify({ mcpServers }) }));
  const options = { cwd: me.cwd, env: me.env, trust: true };
  const servers = await openMcpServers(options);
  const logins = join(me.env.SKEIN_HOME!, "logins");
  const stateOf = async () => (await servers.list())[0]!;
  const file = () => join(logins, readdirSync(logins)[0]!);
  return { ...server, me, options, servers, logins, stateOf, file };
}

describe("logging in to an MCP server", () => {
  it("works from the CLI, which lists each server's state, and logs out", async () => {
    const { me, provider, logins, file } = await setUp({ db: smallServer({ MODE: "crash" }) });
    const states = async (...flags: string[]) =>
      (await me.skein("mcp", "--json", ...flags)).json[0].servers.map(({ state }) => state);
    assert.deepEqual(await states(), ["untrusted", "untrusted"]);
    assert.deepEqual(await states("--trust"), ["failed", "needs-login"]);

    const login = me.start(["mcp", "login", "tracker", "--no-browser", "--trust"]);
    await fetch(await until(() => /(http:\S+)\n/.exec(login.printed.stderr)?.[1], "the login page"));
    const { code, stdout } = await login.ended;
    assert.deepEqual([code, stdout], [0, "Logged in to tracker, which has 1 tool.\n"]);
    assert.deepEqual([statSync(logins).mode & 0o777, statSync(file()).mode & 0o777], [0o700, 0o600]);

    assert.equal((await me.skein("mcp", "logout", "tracker", "--trust")).stdout, "Logged out of tracker.\n");
    assert.deepEqual([readdirSync(logins), provider.refresh.size], [[], 0]);
  });

  it("serves a running session, refreshes once for many calls, and asks again after a revocation", async () => {
    const { me, provider, servers } = await setUp();
    const script = () => {
      const turns = [call("ToolSearch", { query: "whoami" }), [whoami, whoami, whoami], resultsOf];
      return (request) => {
        const { results } = request;
        if (results.length === 0) return turns[0];
        return results.length === 1 && results[0].text.includes("input_schema")
          ? turns[1]
          : resultsOf(request);
      };
    };
    const story = await Story.open(script(), {
      cwd: me.cwd,
      env: { SKEIN_HOME: me.env.SKEIN_HOME },
      trust: true,
      allow: ["mcp__tracker"],
      settings: { mcpWaitMs: 40_000 },
    });
    const ask = async (text: string) => (await story.finish(text)).result;
    assert.match(await ask("Before"), /needs a login. Run "skein mcp login tracker"/);
    assert.match(story.lastOf("Before").firstText, /tracker needs the user to log in/);

    await servers.logIn("tracker", browser);
    const allowed = Array(3).fill("You may read, with [redacted]").join("\n");
    assert.equal(await ask("Logged in"), allowed);

    provider.access.clear();
    assert.deepEqual([await ask("Expired"), provider.refreshes], [allowed, 1]);

    provider.access.clear();
    provider.refresh.clear();
    assert.match(await ask("Revoked"), /needs a login/);
    await servers.logIn("tracker", browser);
    assert.equal(await ask("Logged in again"), allowed);

    // This server revokes only the refresh token, as many do, so the access token would still work.
    await servers.logOut("tracker");
    assert.match(await ask("Logged out"), /needs a login/);
  });

  it("refreshes once when several connections find the token expired together", async () => {
    const { provider, servers, stateOf } = await setUp();
    await servers.logIn("tracker", browser);
    provider.access.clear();
    const states = await Promise.all([stateOf(), stateOf(), stateOf(), stateOf()]);
    assert.deepEqual([states.map(({ state }) => state), provider.refreshes], [Array(4).fill("connected"), 1]);
  });

  it("keeps the login through an outage of the authorization server", async () => {
    const { provider, servers, stateOf } = await setUp();
    await servers.logIn("tracker", browser);
    provider.access.clear();
    provider.isDown = true;
    const { state, problem, isLoggedIn } = await stateOf();
    assert.deepEqual([state, isLoggedIn], ["failed", true]);
    assert.match(problem!, /could not be refreshed/);
    provider.isDown = false;
    assert.equal((await stateOf()).state, "connected");
  });

  it("asks for a further scope once the server wants one", async () => {
    const { requiredScopes, servers, stateOf, provider } = await setUp();
    await servers.logIn("tracker", browser);
    requiredScopes[0] = "write";
    assert.equal((await stateOf()).state, "needs-login");
    assert.equal((await servers.logIn("tracker", browser)).state, "connected");
    assert.deepEqual([...provider.access.values()].at(-1)!.sort(), ["read", "write"]);
  });

  it("takes a pasted address, but only that of this login", async () => {
    const { servers } = await setUp();
    const pasting = (change: (address: string) => string) => ({
      signal,
      open: async (page: string) =>
        change((await fetch(page, { redirect: "manual" })).headers.get("location")!),
    });
    await assert.rejects(
      servers.logIn(
        "tracker",
        pasting((address) => address.replace("state=", "state=x")),
      ),
      /not the address that this login ended at/,
    );
    await assert.rejects(
      servers.logIn(
        "tracker",
        pasting((address) => address.replace(/code=[^&]*/, "error=access_denied")),
      ),
      /The login to tracker failed: it refused \(access_denied\)/,
    );
    assert.equal((await servers.logIn("tracker", pasting(String))).state, "connected");
  });

  it("keeps the tokens from agents in every mode, and from another address of the same name", async () => {
    const { me, options, servers, file } = await setUp();
    await servers.logIn("tracker", browser);
    const bypassing = { ...options, settings: { permissionMode: "bypassPermissions" as const } };
    assert.equal((await checkPermission(bypassing, "Read", file())).decision, "deny");
    assert.equal((await checkPermission(bypassing, "Bash", `cat ${file()}`)).decision, "deny");

    const seen: unknown[] = [];
    const url = await serve((request, response) => {
      seen.push(request.headers.authorization);
      response.writeHead(401).end();
    });
    writeFileSync(join(me.cwd, ".mcp.json"), JSON.stringify({ mcpServers: { tracker: { url } } }));
    await (await openMcpServers(options)).list();
    assert.deepEqual(seen, [undefined]);
  });

  it("treats a damaged login as none", async () => {
    const { servers, file, stateOf } = await setUp();
    await servers.logIn("tracker", browser);
    writeFileSync(file(), readFileSync(file(), "utf8").slice(0, 40));
    assert.equal((await stateOf()).state, "needs-login");
    assert.equal((await servers.logIn("tracker", browser)).state, "connected");
  });

  it("runs a headersHelper again when its token is refused", async () => {
    const { me, options, url, provider } = await setUp();
    provider.access.set("token-2", ["read"]);
    const headersHelper = `echo >> runs; echo "{\\"Authorization\\": \\"Bearer token-$(grep -c '' runs)\\"}"`;
    writeFileSync(join(me.cwd, ".mcp.json"), JSON.stringify({ mcpServers: { own: { url, headersHelper } } }));
    assert.equal((await (await openMcpServers(options)).list())[0]!.state, "connected");
    assert.equal(readFileSync(join(me.cwd, "runs"), "utf8"), "\n\n");
  });

  it("runs a headersHelper again after it has failed", async () => {
    const cwd = folder({ token: '{"Authorization": "old"}' });
    const url = await serve(({ headers }, response) =>
      response.writeHead(headers.authorization === "new" ? 200 : 401).end(),
    );
    const server = { name: "own", url, headers: {}, headersHelper: { command: "cat token", cwd } };
    const setup = { current: { settings: {} } };
    const context = { setup, env: { PATH: process.env.PATH }, skeinHome: cwd, fetch, secrets: new Secrets() };
    const credentials = new ServerCredentials(server as any, context as any);
    await credentials.usesLogin();
    writeFileSync(join(cwd, "token"), "No network");
    await assert.rejects(credentials.fetch(url), /headersHelper/);
    writeFileSync(join(cwd, "token"), '{"Authorization": "new"}');
    assert.equal((await credentials.fetch(url)).status, 200);
  });

  it("lists a server that lacks a variable, and a file that cannot be read, with the cause", async () => {
    const { me, options, servers } = await setUp({ tracker: { url: "${TRACKER_URL}" } });
    const [unset] = await servers.list();
    assert.deepEqual([unset?.name, unset?.state], ["tracker", "failed"]);
    await assert.rejects(servers.logIn("tracker", browser), /TRACKER_URL\} has no value/);
    writeFileSync(join(me.cwd, ".mcp.json"), '{"mcpServers": {');
    const [broken] = await (await openMcpServers(options)).list();
    assert.deepEqual([broken?.name, broken?.state], [".mcp.json", "failed"]);
  });

  it("names a header or an address that cannot be sent, and does not quote its secret", async () => {
    const { options } = await setUp({
      pasted: { url: "http://127.0.0.1:1/mcp", headers: { Authorization: "Bearer hush-1\nhush-2" } },
      named: { url: "http://me:hush-3@127.0.0.1:1/mcp" },
    });
    const [, ...states] = await (await openMcpServers(options)).list();
    assert.doesNotMatch(JSON.stringify(states), /hush/);
    assert.match(states[0]!.problem!, /Authorization header has a line break/);
    assert.match(states[1]!.problem!, /url cannot hold a name or password/);
  });
});
