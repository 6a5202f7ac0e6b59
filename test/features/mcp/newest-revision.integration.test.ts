import assert from "node:assert/strict";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { handler } from "../../fixtures/mcp/newest.mjs";
import { resultsOf } from "../../support/dispatching.js";
import { folder, projectRoot } from "../../support/scratch.js";
import { serve } from "../../support/servers.js";
import { Story } from "../../support/session.js";
import { call, steps } from "../../support/stand-in.js";

const overStdio = {
  command: process.execPath,
  args: [join(projectRoot, "test/fixtures/mcp/newest.mjs"), "stdio"],
};

async function overHttp() {
  const { fetch } = handler();
  const url = await serve(async (incoming, outgoing) => {
    const { method, headers } = incoming;
    const body = method === "POST" ? await buffer(incoming) : undefined;
    const response = await fetch(new Request(url + incoming.url, { method, headers, body }));
    outgoing.writeHead(response.status, Object.fromEntries(response.headers));
    if (response.body) Readable.fromWeb(response.body).pipe(outgoing);
    else outgoing.end();
  });
  return { type: "http", url };
}

const project = (mcpServers: object, allow = Object.keys(mcpServers).map((name) => `mcp__${name}`)) => ({
  cwd: folder({ ".mcp.json": JSON.stringify({ mcpServers }) }),
  trust: true,
  allow,
  settings: { mcpWaitMs: 40_000 },
});

describe("an MCP server that speaks only the newest revision", () => {
  it("connects over stdio and HTTP, and the model gets structured data beside a short text", async () => {
    const script = steps([call("mcp__local__rows", {}), call("mcp__web__rows", {})], resultsOf);
    const story = await Story.run("Begin", script, project({ local: overStdio, web: await overHttp() }));
    assert.equal(story.end.result, 'Found 2 rows.\n{"rows":[7,8]}\nFound 2 rows.\n{"rows":[7,8]}');
  });

  it("lets agents list and read its resources, under the server's rules", async () => {
    const calls = [
      call("ListMcpResourcesTool", { server: "web" }),
      call("ReadMcpResourceTool", { server: "web", uri: "issue://12" }),
      call("ReadMcpResourceTool", { server: "hidden", uri: "docs://guide" }),
    ];
    const options = {
      ...project({ web: await overHttp(), hidden: await overHttp() }),
      deny: ["mcp__hidden"],
    };
    const story = await Story.run("Begin", steps(calls, resultsOf), options);
    const [listed, read, denied] = story.lastOf("Begin").results.map(({ text }) => text);
    assert.deepEqual(listed!.split("\n").map(JSON.parse), [
      { uri: "docs://guide", name: "guide", description: "How to deploy" },
      { uriTemplate: "issue://{id}", name: "issue" },
    ]);
    assert.equal(read, "[issue://12]\nIssue 12 is open.");
    assert.match(denied!, /deny rule mcp__hidden/);
  });

  it("gives the model the resources that the user mentions, and the prompts that they run", async () => {
    const story = await Story.open(() => "Done", project({ web: await overHttp() }));
    const sent = async (text: string) => {
      await story.finish(text);
      return JSON.stringify(story.api.requests.at(-1)!.messages.at(-1));
    };
    assert.match(await sent("See @web:docs://guide, then @web:issue://3."), /on Fridays.*Issue 3 is open/);
    assert.match(
      await sent('/mcp__web__file_bug "Login fails" very high'),
      /File <Login fails> as <very high>/,
    );
    await assert.rejects(story.say("/mcp__web__file_bug"), /needs title. It takes: <title> \[priority\]/);
    await assert.rejects(story.say("/mcp__web__nope"), /prompts: \/mcp__web__file_bug/);
    await assert.rejects(story.say("/mcp__none__x"), /There is no command \/mcp__none__x/);
  });

  it("never runs a tool that needs a person's approval on a rule alone", async () => {
    const story = await Story.run(
      "Begin",
      steps(call("mcp__web__grant", {}), resultsOf),
      project({ web: await overHttp() }),
    );
    assert.match(story.end.result, /always asks/);
  });
});
