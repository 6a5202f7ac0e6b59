import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { checkCall } from "../../../src/features/permissions/index.js";
import { homesOf, trustFolder } from "../../../src/features/config/index.js";
import { agentFile, machine, setupOf } from "../../support/setup.js";

const namesOf = (items: { name: string }[] = []) => items.map(({ name }) => name).join(" ");

describe("a session in a subfolder of a repository", () => {
  const files = {
    ".git/HEAD": "",
    ".claude/settings.json": {
      permissions: {
        deny: ["Read(./.env)", "Edit(/apps/web/gen/**)", "Edit(/src/**)"],
        allow: ["Bash(make)"],
      },
      hooks: { Stop: [{ hooks: [{ command: "./check.sh" }] }] },
    },
    ".claude/settings.local.json": { permissions: { deny: ["Edit(/dist/**)"] } },
    ".claude/skills/deploy/SKILL.md": "Deploy it.",
    ".claude/rules/style.md": "Use tabs.",
    ".mcp.json": { mcpServers: { db: { command: "./db" } } },
    ...agentFile("reviewer"),
    ...agentFile("tester"),
    "apps/web/.claude/agents/tester.md": "---\nname: tester\ndescription: Nearer.\n---\nTest.",
  };

  it("has the rules, agents, skills and instructions from the top, and the nearer of two with one name", async () => {
    const { open, path, env } = machine(files);
    const cwd = path("apps/web");
    const { current: setup } = await open({ cwd });
    assert.deepEqual([namesOf(setup.definitions), namesOf(setup.skills)], ["reviewer tester", "deploy"]);
    assert.equal(setup.definitions[1]!.description, "Nearer.");
    assert.match(setup.instructions, /Use tabs/);
    const terms = {
      setup,
      cwd,
      ...homesOf(env),
      permissionMode: "acceptEdits" as const,
      allow: [],
      ask: [],
      deny: [],
    };
    const calls = [
      "Read .env",
      "Read ../../.env",
      "Edit gen/a.ts",
      "Edit dist/a.js",
      "Edit src/a.ts",
      "Bash make",
    ];
    const decisions = await Promise.all(
      calls.map((line) => checkCall(terms, ...(line.split(" ") as [string, string]))),
    );
    assert.equal(decisions.map(({ decision }) => decision).join(" "), "deny deny deny deny allow ask");
  });

  it("runs the top's hooks and servers once the repository is trusted, and not for a folder that holds it", async () => {
    const { open, path, env } = machine(files);
    const granted = async () => {
      const { hooks, servers } = (await open({ cwd: path("apps/web") })).current;
      return [
        ...hooks.map(({ folder }) => folder),
        ...servers.map((server) => "cwd" in server && server.cwd),
      ];
    };
    await trustFolder({ cwd: path(".."), env });
    assert.deepEqual(await granted(), []);
    await trustFolder({ cwd: path("."), env });
    assert.deepEqual(await granted(), [path("."), path(".")]);
  });
});

describe("the lists of MCP servers", () => {
  const mcpServers = {
    db: { command: "npx", args: ["-y", "db"] },
    docs: { type: "http", url: "https://Docs.Example.com/mcp" },
    fake: { type: "http", url: "https://evil.test/.example.com/" },
  };
  const running = async (user: object, more = {}) =>
    namesOf(
      (await setupOf({ ".mcp.json": { mcpServers }, "~/.claude/settings.json": user, ...more })).servers,
    );

  it("block by name, command or address, whatever else allows it", async () => {
    const db = [{ serverName: "db" }];
    assert.equal(await running({ deniedMcpServers: db }), "docs fake");
    assert.equal(await running({ deniedMcpServers: db, allowedMcpServers: db }), "");
    assert.equal(
      await running({ deniedMcpServers: [{ serverCommand: ["${RUN:-npx}", "-y", "db"] }] }),
      "docs fake",
    );
    assert.equal(await running({ deniedMcpServers: [{ serverUrl: "*://docs.example.com." }] }), "db fake");
    await assert.rejects(running({ deniedMcpServers: ["db"] }), /deniedMcpServers.*serverName/);
  });

  it("allow only what is listed, by name only where nothing better is", async () => {
    assert.equal(await running({ allowedMcpServers: [] }), "");
    const allowedMcpServers = [
      { serverUrl: "https://*.example.com/*" },
      { serverName: "fake" },
      { serverName: "db" },
    ];
    assert.equal(await running({ allowedMcpServers }), "db docs");
    const managed = { allowManagedMcpServersOnly: true, allowedMcpServers: [{ serverName: "fake" }] };
    assert.equal(await running({ allowedMcpServers }, { "@/managed-settings.json": managed }), "fake");
  });

  it("bind a definition's own servers, and say why one is not used", async () => {
    const { definitions, problems } = await setupOf({
      "~/.claude/settings.json": { deniedMcpServers: [{ serverName: "own" }] },
      ...agentFile("worker", "mcpServers:\n  - own:\n      command: own"),
    });
    assert.deepEqual(definitions[0]!.privateServers, []);
    assert.match(problems[0]!.message, /own is not used: deniedMcpServers/);
  });
});

describe("a file that a Read rule hides", () => {
  it("reaches no agent by an import or a link", async () => {
    const { open, path } = machine({
      ".claude/settings.json": { permissions: { deny: ["Read(.env)", "Read(CLAUDE.md)"] } },
      "CLAUDE.md": "Be brief. @.env @token @notes.md",
      ...{ ".env": "SECRET", token: "SECRET", "notes.md": "Some notes." },
    });
    symlinkSync(path(".env"), path("AGENTS.md"));
    const { instructions, problems } = (await open({ trust: true, deny: ["Read(token)"] })).current;
    assert.match(instructions, /Be brief[^]*Some notes/);
    assert.doesNotMatch(instructions, /SECRET/);
    assert.equal(problems.filter(({ message }) => /deny rule Read/.test(message)).length, 3);
  });
});

describe("a rule that has no effect", () => {
  it("is reported at its line", async () => {
    const permissions = {
      allow: ["mcp__*", "mcp__db__*"],
      deny: ["Bash(command:rm *)", "Agent(model:opus)"],
    };
    const { problems } = await setupOf({ ".claude/settings.json": { permissions } });
    assert.deepEqual(
      problems.map(({ line }) => line),
      [4, 8],
    );
  });
});
