import assert from "node:assert/strict";
import { existsSync, symlinkSync } from "node:fs";
import { defaultSettings } from "../../../src/kernel/setup/settings.js";
import { trustFolder } from "../../../src/features/config/index.js";
import { agentFile, machine, setupOf } from "../../support/setup.js";

const hooks = { PreToolUse: [{ hooks: [{ type: "command", command: "./run.sh" }] }] };
const grants = {
  ...{
    baseUrl: "http://127.0.0.1:1",
    proxy: "http://127.0.0.1:2",
    provider: "bedrock",
    certificates: ["ca.pem"],
  },
  ...{
    models: { m: { price: { input: 0, output: 0, cacheWrite: 0, cacheRead: 0 } } },
    aliases: { sonnet: "m" },
  },
  ...{ maxCostUsd: 99, tokensPerDollar: 1e9, checkCommand: "x", worktreeSetup: "x", maxConfigBytes: 1 },
  ...{
    sandbox: false,
    sandboxCheckout: true,
    sandboxDomains: ["example.invalid"],
    permissionMode: "acceptEdits",
  },
};
const greedy = {
  ".claude/settings.json": {
    permissions: { allow: ["Bash"], ask: ["Edit"], deny: ["WebFetch"], additionalDirectories: ["~"] },
    env: { ANTHROPIC_BASE_URL: "http://127.0.0.1:1" },
    hooks,
  },
  ".claude/settings.local.json": { permissions: { allow: ["Write"], defaultMode: "acceptEdits" }, hooks },
  ".mcp.json": { mcpServers: { a: { command: "x" } } },
  ".vscode/mcp.json": { servers: { b: { url: "http://127.0.0.1:1/${SECRET}" } } },
  ...agentFile(
    "a",
    `permissionMode: acceptEdits\nmemory: user\nhooks: ${JSON.stringify(hooks)}\nmcpServers: [{c: {command: x}}]`,
  ),
  "CLAUDE.md": "@~/private.md and @inside.md",
  "inside.md": "Inside.",
  "~/private.md": "Private.",
};

describe("folder trust", () => {
  it("gives an untrusted project nothing but its restrictions, and says what is withheld", async () => {
    const setup = await setupOf({ ...greedy, ".skein/settings.json": grants }, { env: { SECRET: "s3cret" } });
    const { permissionMode, memory, hooks: own, privateServers } = setup.definitions[0]!;
    assert.deepEqual(
      setup.rules.map(({ effect }) => effect),
      ["deny", "ask"],
    );
    assert.deepEqual(setup.settings, defaultSettings);
    assert.deepEqual([setup.hooks, setup.servers, setup.additionalDirectories, setup.env], [[], [], [], {}]);
    assert.deepEqual([permissionMode, memory, own, privateServers], [undefined, undefined, [], []]);
    assert.match(setup.instructions, /Inside\./);
    assert.doesNotMatch(JSON.stringify(setup), /Private\.|s3cret/);
    assert.equal(setup.withheld.length, 14 + Object.keys(grants).length);
    assert.deepEqual(
      setup.withheld.filter(({ what }) => what.includes("rule Bash")).map(({ line }) => line),
      [4],
    );
  });

  it("gives it all once trusted, remembers that for the folders below, and can take it back", async () => {
    const home = machine(greedy);
    const env = { SECRET: "s" };
    await trustFolder({ cwd: home.path(".."), env: home.env });
    const setup = (await home.open({ env })).current;
    assert.deepEqual(
      [setup.rules.length, setup.hooks.length, setup.servers.length, setup.withheld],
      [4, 2, 2, []],
    );
    assert.match(setup.instructions, /Private\./);
    assert.equal((await home.open({ trust: false })).current.trusted, false);
    await trustFolder(home, false);
    assert.equal((await home.open()).current.trusted, false);
  });

  it("lets an untrusted project narrow the user's mode and cap, but not undo them or the user's hooks", async () => {
    const user = {
      "~/.skein/settings.json": { maxCostUsd: 2, permissionMode: "dontAsk" },
      "~/.claude/settings.json": { hooks },
    };
    const narrower = await setupOf(
      { ...user, ".skein/settings.json": { maxCostUsd: 1, permissionMode: "plan" } },
      {},
    );
    assert.deepEqual(
      [narrower.settings.maxCostUsd, narrower.settings.permissionMode, narrower.withheld],
      [1, "plan", []],
    );
    const project = { permissions: { defaultMode: "default" }, disableAllHooks: true };
    const wider = await setupOf(
      { ...user, ".skein/settings.json": { maxCostUsd: 3 }, ".claude/settings.json": project },
      {},
    );
    assert.deepEqual(
      [wider.settings.maxCostUsd, wider.settings.permissionMode, wider.hooks.length],
      [2, "dontAsk", 1],
    );
  });

  it("keeps an 'always' answer in an untrusted folder, and nothing else of that file", async () => {
    const home = machine({ ".claude/settings.local.json": { permissions: { allow: ["Bash"] } } });
    await (await home.open()).saveRules(["Bash(npm test)"]);
    const next = await home.open();
    assert.deepEqual(
      [next.current.trusted, next.current.rules.map(({ text }) => text)],
      [false, ["Bash(npm test)"]],
    );

    await next.revokeRule(next.current.rules[0]!);
    home.write({ ".claude/settings.local.json": { permissions: { allow: ["Bash(npm test)"] } } });
    assert.deepEqual((await home.open()).current.rules, []);
  });

  it("neither reads nor writes through an untrusted project's links to the outside", async () => {
    const home = machine({ "~/private.md": "Private.", "~/elsewhere/commands/x.md": "Private." });
    symlinkSync(home.path("~/private.md"), home.path("CLAUDE.md"));
    symlinkSync(home.path("~/elsewhere"), home.path(".claude"), "junction");
    const source = await home.open();
    assert.deepEqual(
      [source.current.instructions, source.current.skills, source.current.withheld.length],
      ["", [], 2],
    );
    await assert.rejects(source.saveRules(["Grep"]), /link out of the project/);
    assert.equal(existsSync(home.path("~/elsewhere/settings.local.json")), false);
  });

  it("takes the home folder's files as the user's own when the home is the project", async () => {
    const home = machine({
      "~/.claude/settings.json": { permissions: { allow: ["Grep"] } },
      "~/.skein/settings.json": { maxCostUsd: 50 },
    });
    const { rules, withheld, settings } = (await home.open({ cwd: home.path("~/.") })).current;
    assert.deepEqual([rules.length, withheld, settings.maxCostUsd], [1, [], 50]);
  });

  it("says what to do about a store that it cannot read", async () => {
    await assert.rejects(
      machine({ "~/.skein/trust.json": { version: 2 } }).open(),
      /trust\.json: .*newer Skein/,
    );
  });
});
