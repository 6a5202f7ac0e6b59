import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { listingsOf, objectSchema } from "../../../src/features/mcp/tool-listing.js";
import { toolResultOf } from "../../../src/features/mcp/result.js";
import { searchTools } from "../../../src/features/mcp/tool-search-tool.js";
import { publicData } from "../../support/scratch.js";
import { machine, setupOf } from "../../support/setup.js";

describe("MCP files", () => {
  it("loads every public file, and starts nothing", async function () {
    const data = publicData(this, "mcp");
    for (const name of readdirSync(data).filter((file) => file.endsWith(".json"))) {
      const text = readFileSync(join(data, name), "utf8");
      const { servers, problems } = await setupOf({ ".mcp.json": text });
      const essence = ({ command, args = [], env = {}, url, headers = {} }: any) => ({
        command,
        args,
        env,
        url,
        headers,
      });
      assert.deepEqual(servers.map(essence), Object.values(JSON.parse(text).mcpServers).map(essence));
      assert.deepEqual(
        problems.filter(({ severity }) => severity !== "info"),
        [],
        name,
      );
    }
  });

  it("expands variables, their defaults and the editor's own", async () => {
    const home = machine({
      ".claude/settings.json": { env: { HOST: "127.0.0.1" } },
      ".mcp.json": {
        mcpServers: { a: { type: "sse", url: "http://${HOST}:${PORT:-81}/", headers: { Key: "${KEY}" } } },
      },
      ".vscode/mcp.json": {
        servers: { b: { command: "x", args: ["${workspaceFolder}", "${env:KEY}", "$KEY", "${BLANK}"] } },
      },
    });
    const [a, b] = (await home.open({ trust: true, env: { KEY: "$&${HOST}", BLANK: "" } })).current
      .servers as any[];
    assert.deepEqual([a.type, a.url, a.headers], ["sse", "http://127.0.0.1:81/", { Key: "$&${HOST}" }]);
    assert.deepEqual(b.args, [home.cwd, "$&${HOST}", "$KEY", ""]);
  });

  it("reports a wrong server at its line, and keeps the others", async () => {
    const { servers, problems } = await setupOf({
      ".mcp.json": `{"mcpServers": {
        "good": {"command": "x"},
        "unset": {"command": "x", "env": {"A": "\${NOWHERE}"}},
        "empty": {},
        "file": {"url": "file:///x"},
        "off": {"command": "x", "disabled": true}}}`,
    });
    assert.deepEqual(
      servers.map(({ name }) => name),
      ["good"],
    );
    assert.deepEqual(
      problems.map(({ line }) => line),
      [3, 4, 5],
    );
    assert.match(problems[0]!.message, /NOWHERE. has no value/);
  });

  it("leaves off the servers that the user has turned off for this project", async () => {
    const server = { command: "x" };
    const home = machine({ ".mcp.json": { mcpServers: { a: server, b: server } } });
    const projects = { [home.cwd]: { disabledMcpjsonServers: ["a"], disabledMcpServers: ["c"] } };
    home.write({ "~/.claude.json": { mcpServers: { c: server, d: server }, projects } });
    const { servers } = (await home.open({ trust: true })).current;
    assert.deepEqual(
      servers.map(({ name }) => name),
      ["b", "d"],
    );
  });

  it("takes the user's servers without trust, and the project's over them with it", async () => {
    const home = machine({
      ".mcp.json": {
        mcpServers: { a: { command: "project" }, b: { command: "project" }, c: { command: "project" } },
      },
      ".claude/settings.local.json": { disabledMcpjsonServers: ["c"] },
    });
    const projects = { [home.cwd]: { mcpServers: { b: { command: "local" } } } };
    home.write({ "~/.claude.json": { mcpServers: { a: { command: "user" } }, projects } });
    const commands = async (trust: boolean) =>
      (await home.open({ trust })).current.servers.map((server: any) => server.command);
    assert.deepEqual(await commands(false), ["user", "local"]);
    assert.deepEqual(await commands(true), ["project", "local"]);

    home.write({ "@/managed-mcp.json": { mcpServers: { c: { command: "managed" } } } });
    assert.deepEqual(await commands(true), ["managed"]);
    home.write({ "@/managed-mcp.json": "{ broken" });
    assert.deepEqual(await commands(true), []);
  });
});

describe("MCP tools as the API gets them", () => {
  it("have valid and distinct names, in any order", () => {
    const name = fc.oneof(
      fc.string({ unit: "grapheme" }),
      fc.constantFrom("a.b", "a_b", "a b", "x".repeat(200), "x".repeat(201)),
    );
    fc.assert(
      fc.property(name, fc.uniqueArray(name), (server, names) => {
        const tools = names.map((tool) => ({ name: tool }));
        const listings = listingsOf(server, tools);
        for (const listing of listings) assert.match(listing.name, /^mcp__[\w-]{1,123}$/);
        assert.equal(new Set(listings.map((listing) => listing.name)).size, names.length);
        assert.deepEqual(listingsOf(server, tools.toReversed()), listings);
      }),
      { seed: 5 },
    );
  });

  it("have one object at the top of the schema", () => {
    const [text, number] = [{ type: "string" }, { type: "number" }];
    const $defs = { base: { properties: { id: text }, required: ["id"] }, loop: { $ref: "#/$defs/loop" } };
    const oneOf = [{ properties: { by: text }, required: ["by"] }, { properties: { by: number } }];
    assert.deepEqual(objectSchema({ $defs, oneOf, allOf: [{ $ref: "#/$defs/base" }, $defs.loop] }), {
      $defs,
      type: "object",
      properties: { by: { anyOf: [text, number] }, id: text },
      required: ["id"],
    });
    assert.deepEqual(objectSchema(null), { type: "object", properties: {} });
  });

  it("return no image that the API would refuse, and never empty text", () => {
    const svg = { type: "image", mimeType: "image/png", data: btoa("<svg/>") } as const;
    assert.deepEqual(toolResultOf({ content: [svg] }), {
      text: "[Content that cannot be shown: image/png]",
      isError: undefined,
    });
    assert.equal(toolResultOf({ content: [], structuredContent: { a: 1 } }).text, '{"a":1}');
    assert.equal(toolResultOf({ content: [] }).text, "The tool returned nothing.");
  });

  it("are found by name before description, or selected exactly", () => {
    const tools = listingsOf("hub", [
      { name: "comment", description: "Comments on an issue" },
      { name: "createIssue", description: "Opens one" },
      { name: "list_pulls" },
    ]);
    const found = (query: string) => searchTools(tools, query, 5).map(({ tool }) => tool);
    assert.deepEqual(found("issues"), ["createIssue", "comment"]);
    assert.deepEqual(found("select:mcp__hub__list_pulls, comment"), ["comment", "list_pulls"]);
    assert.deepEqual(found("weather"), []);
  });
});
