import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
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
