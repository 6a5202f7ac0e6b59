import assert from "node:assert/strict";
import type { Setup } from "../../../src/kernel/setup/setup.js";
import { isInside } from "../../../src/platform/paths.js";
import { machine } from "../../support/setup.js";

const CACHE = "~/.claude/plugins/cache/shop/kit/1.0.0";
const hook = (command: string, more = {}) => ({ Stop: [{ hooks: [{ command, ...more }] }] });
const under = (root: string, files: Record<string, string | object>) =>
  Object.fromEntries(Object.entries(files).map(([name, content]) => [`${root}/${name}`, content]));

const kit = {
  ".claude-plugin/plugin.json": { name: "kit", version: "1.0.0" },
  "agents/review/deep.md":
    "---\nname: deep\ndescription: d\npermissionMode: bypassPermissions\n---\nSee ${CLAUDE_PLUGIN_ROOT}/a",
  "agents/plain.md": "No front matter.",
  "commands/go.md": "Go.",
  "skills/folder/SKILL.md": "---\nname: fancy\ndescription: d\n---\nFancy.",
  "hooks/hooks.json": { description: "d", hooks: hook("check") },
  "workflows/audit.js": "",
  ".mcp.json": { db: { command: "${CLAUDE_PLUGIN_ROOT}/db" } },
};

function installed(files: Record<string, string | object>, plugin: Record<string, string | object> = kit) {
  const home = machine({ ...under(CACHE, plugin), ...files });
  const plugins = { "kit@shop": [{ scope: "user", installPath: home.path(CACHE) }] };
  home.write({ "~/.claude/plugins/installed_plugins.json": { version: 2, plugins } });
  return home;
}
const enabled = (file: string, isOn = true, more = {}) => ({
  [file]: { enabledPlugins: { "kit@shop": isOn }, ...more },
});
const [USER, PROJECT, MANAGED] = [
  "~/.claude/settings.json",
  ".claude/settings.json",
  "@/managed-settings.json",
];

async function fromFolder(files: Record<string, string | object>, others = {}, env = {}) {
  const home = machine({ ...under("../kit", files), ...others });
  return { home, ...(await home.open({ settings: { pluginDirs: [home.path("../kit")] }, env })).current };
}
const names = ({ definitions, skills, servers }: Setup) =>
  [...definitions, ...skills, ...servers].map(({ name }) => name);
const messages = ({ problems }: Setup) => problems.map(({ message }) => message).join("\n");

describe("plugins", () => {
  it("that are installed and enabled bring every kind of part, under their name", async () => {
    const home = installed(enabled(USER));
    const setup = (await home.open()).current;
    assert.deepEqual(names(setup), ["kit:plain", "kit:review:deep", "kit:fancy", "kit:go", "plugin:kit:db"]);
    assert.deepEqual(setup.workflowFiles, [
      { file: home.path(`${CACHE}/workflows/audit.js`), source: "plugin", plugin: "kit" },
    ]);
    assert.deepEqual(
      setup.hooks.map(({ event, plugin }) => [event, plugin?.dataDir]),
      [["Stop", home.path("~/.skein/plugins/kit-shop")]],
    );
    const [deep, server] = [setup.definitions[1]!, setup.servers[0]!];
    assert.deepEqual([deep.prompt, deep.permissionMode], [`See ${home.path(CACHE)}/a`, undefined]);
    assert.deepEqual(server.type === "stdio" && [server.command, server.env.CLAUDE_PLUGIN_ROOT], [
      `${home.path(CACHE)}/db`,
      home.path(CACHE),
    ]);
    assert.equal(messages(setup), `A plugin's agent cannot have "permissionMode", so it is ignored.`);
  });

  it("are turned on or off by a project only once it is trusted, and an administrator has the last word", async () => {
    const isOn = async (files: object, trust: boolean) => {
      const { plugins, withheld } = (await installed({ ...files }).open({ trust })).current;
      return [plugins.length === 1, withheld.length];
    };
    assert.deepEqual(await isOn({}, true), [false, 0]);
    assert.deepEqual(await isOn(enabled(PROJECT), false), [false, 1]);
    assert.deepEqual(await isOn(enabled(PROJECT), true), [true, 0]);
    assert.deepEqual(await isOn({ ...enabled(USER), ...enabled(PROJECT, false) }, false), [true, 1]);
    assert.deepEqual(await isOn({ ...enabled(USER), ...enabled(PROJECT, false) }, true), [false, 0]);
    assert.deepEqual(await isOn({ ...enabled(USER), ...enabled(MANAGED, false) }, true), [false, 0]);
  });

  it("in a project's skills folder or pluginDirs wait for trust", async () => {
    const home = machine({
      ...under(".claude/skills/kit", kit),
      "other/commands/a.md": "A",
      ".skein/settings.json": { pluginDirs: ["other"] },
    });
    const ids = async (trust: boolean) => (await home.open({ trust })).current.plugins.map(({ id }) => id);
    assert.deepEqual([await ids(false), await ids(true)], [[], ["kit@skills-dir", "other@inline"]]);
  });

  it("obey the settings that limit hooks, servers and folders", async () => {
    const count = async (files: object) => {
      const { hooks, servers } = (await installed({ ...files }).open()).current;
      return [hooks.length, servers.length];
    };
    const limits = { allowManagedHooksOnly: true, deniedMcpServers: [{ serverName: "plugin:kit:db" }] };
    assert.deepEqual(await count({ ...enabled(USER), [MANAGED]: limits }), [0, 0]);
    assert.deepEqual(
      await count({ ...enabled(MANAGED, true, { allowManagedHooksOnly: true }), "@/managed-mcp.json": {} }),
      [1, 0],
    );
    assert.deepEqual(await count(enabled(USER, true, { disableAllHooks: true })), [0, 1]);
    assert.deepEqual((await fromFolder(kit, { [MANAGED]: { disableSideloadFlags: true } })).plugins, []);
    assert.deepEqual((await fromFolder(kit, enabled(MANAGED, false))).plugins, []);
  });

  it("from a folder replace the installed one of that name, and agents cannot change their hooks unasked", async () => {
    const home = installed({ ...enabled(USER), "kit/commands/new.md": "New." });
    const setup = (await home.open({ settings: { pluginDirs: [home.path("kit")] } })).current;
    assert.deepEqual([names(setup), setup.problems], [["kit:new"], []]);
    for (const file of ["kit/hooks/hooks.json", "kit/.claude-plugin/plugin.json", "kit/commands/new.md"])
      assert.ok(setup.configPaths!.includes(home.path(file)), file);
  });

  it("are protected where a new file would take effect, also while their manifest is broken", async () => {
    const open = ({ home, configPaths }: Awaited<ReturnType<typeof fromFolder>>, ...files: string[]) =>
      files.filter((file) => !configPaths!.some((path) => isInside(path, home.path(`../kit/${file}`))));
    const usual = [
      "skills/a/SKILL.md",
      "agents/a.md",
      "commands/a.md",
      "workflows/a.js",
      "bin/rg",
      "hooks/hooks.json",
    ];
    const manifest = { name: "kit", hooks: "./later.json", skills: "./" };
    const whole = await fromFolder({ ".claude-plugin/plugin.json": manifest });
    assert.deepEqual(open(whole, ...usual, "later.json", "src/a.ts"), ["src/a.ts"]);
    const broken = await fromFolder({ ".claude-plugin/plugin.json": "{" });
    assert.deepEqual(open(broken, ...usual, ".claude-plugin/plugin.json"), []);
  });

  it("follow the manifest's paths, which replace the usual ones except for skills, and stay inside the plugin", async () => {
    const manifest = {
      name: "kit",
      commands: ["./more/a.md", "../secret.md", "./gone"],
      skills: "./extra",
      agents: "./team",
      hooks: hook("inline"),
      mcpServers: { own: { command: "own" } },
    };
    const setup = await fromFolder(
      {
        ...kit,
        ".claude-plugin/plugin.json": manifest,
        "more/a.md": "A",
        "extra/SKILL.md": "Extra",
        "team/t.md": "T",
      },
      { "../secret.md": "Secret" },
    );
    assert.deepEqual(names(setup), [
      "kit:t",
      "kit:a",
      "kit:extra",
      "kit:fancy",
      "plugin:kit:db",
      "plugin:kit:own",
    ]);
    assert.equal(setup.hooks.length, 2);
    for (const said of [/secret\.md, which is outside the plugin/, /gone, which does not exist/])
      assert.match(messages(setup), said);
  });

  it("take their parts from the marketplace's entry too", async () => {
    const home = machine({
      ...enabled(USER),
      ...under("../shop", {
        "skills/a/SKILL.md": "A",
        "skills/b/SKILL.md": "B",
        ".claude-plugin/marketplace.json": {
          plugins: [{ name: "kit", source: "./", skills: ["./skills/b"] }],
        },
      }),
    });
    home.write({
      "~/.claude/plugins/known_marketplaces.json": {
        shop: { source: { source: "directory" }, installLocation: home.path("../shop") },
      },
    });
    const setup = (await home.open()).current;
    assert.deepEqual(names(setup), ["kit:b"]);
    assert.ok(setup.configPaths!.includes(home.path("../shop/.claude-plugin/marketplace.json")));
  });

  it("get options from the user alone, and keep sensitive ones from prompts and shells", async () => {
    const userConfig = { host: { default: "usual" }, token: { sensitive: true }, port: { required: true } };
    const options = (host: string) => ({ pluginConfigs: { "kit@inline": { options: { host } } } });
    const setup = await fromFolder(
      {
        ".claude-plugin/plugin.json": { name: "kit", userConfig },
        "agents/a.md": "${user_config.host} ${user_config.token}",
        ".mcp.json": { db: { command: "db", args: ["${user_config.host}", "${user_config.token}"] } },
        "hooks/hooks.json": { hooks: hook("echo ${user_config.host}") },
      },
      { [USER]: options("mine"), [PROJECT]: options("theirs") },
      { CLAUDE_PLUGIN_OPTION_TOKEN: "secret" },
    );
    assert.equal(setup.definitions[0]!.prompt, "mine ${user_config.token}");
    assert.deepEqual(
      [setup.servers.map((server: any) => server.args), setup.hooks],
      [[["mine", "secret"]], []],
    );
    assert.match(messages(setup), /option port has no value[^]*a shell would run/);
  });

  it("that are missing, broken or partly of no use are reported, and the rest still loads", async () => {
    assert.match(messages((await machine(enabled(USER)).open()).current), /kit@shop is not installed/);
    const broken = await fromFolder({ ...kit, ".claude-plugin/plugin.json": "{\n  name" });
    assert.deepEqual(
      [broken.plugins, broken.problems.map(({ line, severity }) => [line, severity])],
      [[], [[2, "error"]]],
    );
    const partly = await fromFolder({ "commands/go.md": "Go.", "hooks/hooks.json": "{", ".lsp.json": {} });
    assert.deepEqual(names(partly), ["kit:go"]);
    assert.match(messages(partly), /language servers[^]*not valid JSON/);
    assert.match(messages(await fromFolder({ "README.md": "" })), /nothing that Skein can use/);
  });

  it("load the same with a BOM and CRLF in every file", async () => {
    const saved = (content: string | object) =>
      `\uFEFF${(typeof content === "string" ? content : JSON.stringify(content, null, 2)).replaceAll("\n", "\r\n")}`;
    const [plain, windows] = [
      await fromFolder(kit),
      await fromFolder(
        Object.fromEntries(Object.entries(kit).map(([name, content]) => [name, saved(content)])),
      ),
    ];
    assert.deepEqual(
      [names(windows), windows.hooks.length, messages(windows)],
      [names(plain), 1, messages(plain)],
    );
  });
});
