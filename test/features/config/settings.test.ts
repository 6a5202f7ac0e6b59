import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { parse } from "jsonc-parser";
import { UsageError } from "../../../src/platform/errors.js";
import { withoutRule, withRule } from "../../../src/features/config/edit-file.js";
import { settingsSchema } from "../../../src/kernel/setup/settings.js";
import type { Setup } from "../../../src/kernel/setup/setup.js";
import { checkPermission } from "../../../src/app/check-permission.js";
import { settingsJsonSchema, trustFolder } from "../../../src/features/config/index.js";
import { projectRoot, publicData, until } from "../../support/scratch.js";
import { agentFile, machine, setupOf } from "../../support/setup.js";

const rulesOf = ({ rules }: Setup) => rules.map(({ effect, text }) => `${effect} ${text}`);
const [SHARED, LOCAL] = [".claude/settings.json", ".claude/settings.local.json"];

describe("settings files", () => {
  it("loads every public settings file with all its rules", async function () {
    const data = publicData(this, "settings");
    for (const name of readdirSync(data).filter((file) => file.endsWith(".json"))) {
      const text = readFileSync(join(data, name), "utf8");
      const { permissions } = JSON.parse(text);
      const setup = await setupOf({ [SHARED]: text });
      const written = ["deny", "ask", "allow"].flatMap((effect) =>
        (permissions[effect] ?? []).map((rule: string) => `${effect} ${rule}`),
      );
      assert.deepEqual(rulesOf(setup), written);
      assert.equal(setup.additionalDirectories.length, permissions.additionalDirectories?.length ?? 0);
      assert.deepEqual(
        setup.problems.filter(({ severity }) => severity === "error"),
        [],
        name,
      );
    }
  });

  it("lets each source beat the one before it", async () => {
    const order = [
      "~/.claude/settings.json",
      "~/.skein/settings.json",
      SHARED,
      ".skein/settings.json",
      LOCAL,
    ];
    const home = machine();
    const model = async (flag?: string) =>
      (await home.open({ settings: { model: flag } })).current.settings.model;
    for (const file of order) {
      home.write({ [file]: { model: file } });
      assert.equal(await model(), file);
    }
    assert.equal(await model("flag"), "flag");
    home.write({ "@/managed-settings.json": { model: "managed" } });
    assert.equal(await model("flag"), "managed");
  });

  it("merges lists and tables, and resolves paths", async () => {
    const home = machine({
      "~/.claude/settings.json": { permissions: { deny: ["Read(/a)"], additionalDirectories: ["~/notes"] } },
      [SHARED]: { permissions: { ask: "Bash", additionalDirectories: ["../docs"] }, env: { PORT: 80 } },
      "~/.skein/settings.json": { aliases: { a: "1" }, certificates: ["ca.pem"] },
      ".skein/settings.json": { aliases: { b: "2" }, certificates: ["ca.pem"] },
    });
    const { settings, rules, additionalDirectories, env } = (await home.open({ trust: true })).current;
    assert.deepEqual(
      rules.map(({ text, base }) => [text, base]),
      [
        ["Read(/a)", home.path("~/.claude")],
        ["Bash", home.cwd],
      ],
    );
    assert.deepEqual(additionalDirectories, [home.path("~/notes"), home.path("../docs")]);
    assert.deepEqual([settings.aliases, env], [{ a: "1", b: "2" }, { PORT: "80" }]);
    assert.deepEqual(settings.certificates, [home.path("~/.skein/ca.pem"), home.path("ca.pem")]);
  });

  it("reads a file with a BOM, CRLF, comments, trailing commas and capitals", async () => {
    const setup = await setupOf({
      [SHARED]: '\uFEFF{\r\n// why\r\n"Permissions": {"Deny": [" Bash ",],},\r\n}',
      [LOCAL]: "",
    });
    assert.deepEqual([rulesOf(setup), setup.problems], [["deny Bash"], []]);
  });

  for (const [fault, file, text, line] of [
    ["a missing comma", SHARED, '{\n"permissions": {\n"deny": ["a"\n"b"]}}', 4],
    ["a rule that is no text", LOCAL, '{"permissions": {\n"deny": [\n{"tool": "Bash"}]}}', 3],
    ["a deny rule that names no tool", SHARED, '{"permissions": {"deny": [\n"rm -rf"]}}', 2],
    ["two deny lists", SHARED, '{"permissions": {\n"deny": ["Bash"],\n"deny": []}}', 3],
    ["deny outside permissions", "~/.claude/settings.json", '{\n"deny": ["Bash"]}', 2],
    ["rules among Skein's settings", ".skein/settings.json", '{\n"permissions": {"deny": ["Bash"]}}', 2],
    ["a cap that is no number", "~/.skein/settings.json", '{\n\n"maxCostUsd": "five"}', 3],
    ["a later version", "~/.skein/settings.json", '{"version": 2}', 1],
    ["a list at the top", "@/managed-settings.json", "[]", 1],
  ] as const) {
    it(`stops at ${fault}, with the file and line`, async () => {
      const home = machine({ [file]: text });
      await assert.rejects(
        home.open(),
        (error) => error instanceof UsageError && error.message.startsWith(`${home.path(file)}:${line}: `),
      );
      const { problems } = (await home.open({}, { lenient: true })).current;
      assert.deepEqual(
        problems.map((problem) => [problem.severity, problem.line]),
        [["error", line]],
      );
      assert.doesNotMatch(problems[0]!.message, /last good/);
    });
  }

  it("keeps a malformed deny rule, and reports it and one for an unknown tool at their lines", async () => {
    const setup = await setupOf({
      [SHARED]: { permissions: { deny: ["Bash(rm *", "Bsah"], allow: ["Edit()"] } },
    });
    assert.deepEqual(rulesOf(setup), ["deny Bash(rm *", "deny Bsah", "allow Edit()"]);
    assert.deepEqual(
      setup.problems.map(({ line, severity }) => `${line} ${severity}`),
      ["4 error", "5 warning", "8 warning"],
    );
  });

  it("gives a notice, and no error, for a rule about a tool that Skein lacks", async () => {
    const deny = ["SlashCommand(/deploy:*)", "SlashCommand:/deploy", "Bash"];
    const { problems, rules } = await setupOf({ [SHARED]: { permissions: { deny } } });
    assert.deepEqual([problems.map(({ severity }) => severity), rules.length], [["warning", "warning"], 3]);
  });

  it("takes a no-break space in a command's rule for a space", async () => {
    const { cwd, env } = machine({ ".claude/settings.json": { permissions: { deny: ["Bash(rm\u00a0*)"] } } });
    assert.equal((await checkPermission({ cwd, env }, "Bash", "rm -r out")).decision, "deny");
  });

  it("takes a quoted number or truth for what it says, and a blank command for none", async () => {
    const { settings } = await setupOf({
      ".skein/settings.json": { maxCostUsd: "2.5", forks: "false", checkCommand: " ", model: " opus " },
    });
    assert.equal(settings.model, "opus");
    assert.deepEqual([settings.maxCostUsd, settings.forks, settings.checkCommand], [2.5, false, undefined]);
  });

  it("refuses a wrong flag by name, and warns of a misspelt setting", async () => {
    await assert.rejects(machine().open({ settings: { maxCostUsd: -1 } }), /maxCostUsd/);
    assert.match(
      (await setupOf({ ".skein/settings.json": { maxCost: 1 } })).problems[0]!.message,
      /"maxCost"/,
    );
  });

  it("treats manual and auto as default, and never lets a project turn on bypassPermissions", async () => {
    const modeFrom = async (file: string, defaultMode: string) => {
      const content = file.includes("skein")
        ? { permissionMode: defaultMode }
        : { permissions: { defaultMode } };
      const { settings, problems } = await setupOf({ [file]: content });
      return [settings.permissionMode, problems.length];
    };
    assert.deepEqual(await modeFrom(SHARED, "manual"), ["default", 0]);
    assert.deepEqual(await modeFrom(SHARED, "auto"), ["default", 1]);
    assert.deepEqual(await modeFrom("~/.claude/settings.json", "bypassPermissions"), [
      "bypassPermissions",
      0,
    ]);
    for (const file of [SHARED, LOCAL, ".skein/settings.json"])
      assert.deepEqual(await modeFrom(file, "bypassPermissions"), ["default", 1]);
    assert.equal(
      (await setupOf(agentFile("a", "permissionMode: bypassPermissions"))).definitions[0]?.permissionMode,
      undefined,
    );
  });

  it("holds everybody to an administrator's limits", async () => {
    const hooks = (command: string) => ({ Stop: [{ hooks: [{ command }] }] });
    const home = machine({
      "@/managed-settings.json": {
        permissions: { allow: ["Grep"], disableBypassPermissionsMode: "disable" },
        hooks: hooks("audit"),
      },
      "@/managed-settings.d/10.json": { allowManagedPermissionRulesOnly: true },
      "~/.claude/settings.json": {
        permissions: { allow: ["Bash"], deny: ["Edit"] },
        hooks: hooks("mine"),
        disableAllHooks: true,
      },
    });
    const source = await home.open({ settings: { permissionMode: "bypassPermissions" } });
    assert.deepEqual(rulesOf(source.current), ["deny Edit", "allow Grep"]);
    assert.deepEqual(
      source.current.hooks.map(({ action }) => action.type === "command" && action.command),
      ["audit"],
    );
    assert.equal(source.current.settings.permissionMode, "default");
    await assert.rejects(source.saveRules(["Bash"]), /administrator/);
    await assert.rejects(source.revokeRule(source.current.rules[1]!), /administrator/);
  });

  it("has a JSON schema and a row in the manual for every setting", () => {
    const manual = readFileSync(join(projectRoot, "docs/settings.md"), "utf8").split("## Every setting")[1]!;
    const rows = [...manual.matchAll(/^\| `(\w+)` +\|(.*?)\|/gm)].map(([, key, value]) => [
      key,
      value!.trim(),
    ]);
    const { properties, required } = settingsJsonSchema() as any;
    const shown = (value: unknown) => (value === undefined ? "unset" : `\`${JSON.stringify(value)}\``);
    const expected = Object.keys(settingsSchema.shape).map((key) => [key, shown(properties[key].default)]);
    assert.deepEqual(Object.fromEntries(rows), Object.fromEntries(expected));
    assert.equal(required, undefined);
  });
});

describe("saved rules", () => {
  it("go into the local file, which keeps its comments, tabs, line ends and BOM", async () => {
    const before =
      '\uFEFF{\r\n\t// Mine\r\n\t"permissions": {\r\n\t\t"allow": [\r\n\t\t\t"Grep"\r\n\t\t]\r\n\t}\r\n}\r\n';
    const home = machine({ [LOCAL]: before });
    const source = await home.open({ trust: true });
    await source.saveRules(["Bash(npm test)", "Grep"]);
    assert.equal(
      readFileSync(home.path(LOCAL), "utf8"),
      before.replace('"Grep"', '"Grep",\r\n\t\t\t"Bash(npm test)"'),
    );
    await source.revokeRule(source.current.rules[1]!);
    assert.equal(readFileSync(home.path(LOCAL), "utf8"), before);
    assert.deepEqual(rulesOf(source.current), ["allow Grep"]);
  });

  it("are all kept when two sessions save at once", async () => {
    const home = machine();
    const sources = await Promise.all([home.open(), home.open()]);
    await Promise.all(["a", "b", "c", "d"].map((word, n) => sources[n % 2]!.saveRules([`Bash(${word})`])));
    assert.deepEqual(
      rulesOf((await home.open()).current).sort(),
      ["a", "b", "c", "d"].map((word) => `allow Bash(${word})`),
    );
  });

  it("leave a file that has since been broken as it is", async () => {
    const home = machine();
    const source = await home.open();
    home.write({ [LOCAL]: "{ oops" });
    await assert.rejects(source.saveRules(["Grep"]), /not valid JSON/);
    assert.equal(readFileSync(home.path(LOCAL), "utf8"), "{ oops");
  });

  it("can be added to and taken from any layout", () => {
    const rule = fc.constantFrom("A", "B(x, y)", 'C("q")', "D(//z)");
    const gap = fc.constantFrom("", " ", "\n  ", " // a, b\n", " /* , */ ");
    fc.assert(
      fc.property(fc.array(fc.tuple(gap, rule, gap)), fc.boolean(), rule, (items, trailing, chosen) => {
        const list = items.map(([left, text, right]) => left + JSON.stringify(text) + right).join(",");
        const text = `{"permissions": {"allow": [${list}${trailing && list ? "," : ""}]}}`;
        const read = (edited: string) => {
          const errors: any[] = [];
          const { allow } = parse(edited, errors, { allowTrailingComma: true }).permissions;
          assert.deepEqual(errors, [], edited);
          return allow;
        };
        const old = items.map(([, written]) => written);
        assert.deepEqual(
          read(withRule(text, "allow", chosen)),
          old.includes(chosen) ? old : [...old, chosen],
        );
        assert.deepEqual(
          read(withoutRule(text, "allow", chosen)),
          old.filter((other) => other !== chosen),
        );
      }),
      { seed: 5, numRuns: 500 },
    );
  });
});

describe("reloading", () => {
  it("follows files as they come, change and go, and the folder's trust", async () => {
    const home = machine({ "CLAUDE.md": "See @docs/style.md" });
    const source = await home.open({}, { watch: true });
    let changes = 0;
    source.onChange(() => changes++);
    try {
      home.write(agentFile("new"));
      await until(() => source.current.definitions.length === 1);
      home.write({ "docs/style.md": "Be brief." });
      await until(() => source.current.instructions.includes("Be brief."));
      rmSync(home.path(".claude"), { recursive: true });
      await until(() => source.current.definitions.length === 0);
      home.write({ [SHARED]: { permissions: { allow: ["Bash"] } } });
      await until(() => source.current.withheld.length === 1);
      await trustFolder(home);
      await until(() => source.current.rules.length === 1);
      assert.ok(changes >= 5);
    } finally {
      await source.close();
    }
  });

  it("keeps the last good rules of a file that breaks, and goes on with the others", async () => {
    const home = machine({ [SHARED]: { permissions: { deny: ["Bash"] } } });
    const source = await home.open();
    home.write({ [SHARED]: '{\n"permissions": {', [LOCAL]: { permissions: { deny: ["Edit"] } } });
    await source.reload();
    assert.deepEqual(rulesOf(source.current), ["deny Bash", "deny Edit"]);
    assert.deepEqual(
      source.current.problems.map(({ file, line }) => [file, line]),
      [[home.path(SHARED), 2]],
    );
    home.write({ [SHARED]: {} });
    await source.reload();
    assert.deepEqual([rulesOf(source.current), source.current.problems], [["deny Edit"], []]);
  });
});
