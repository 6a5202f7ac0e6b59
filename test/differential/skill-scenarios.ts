import { Dice } from "../soak/dice.js";
import { ECHO_SERVER } from "../support/echo-server.js";
import { PROJECT, ROOT, type Case, type Scenario } from "./programs.js";

const SKILLS = 14;
const PIECES = [
  ...[
    "$ARGUMENTS",
    "$ARGUMENTS[0]",
    "$ARGUMENTS[1]",
    "$ARGUMENTS[7]",
    "$0",
    "$1",
    "$2",
    "$1.50",
    "$1,",
    "$10",
    "$1st",
  ],
  ...["\\$1", "\\\\$1", "\\$ARGUMENTS", "$first", "$second", "$firstly", "\\$first", "$HOME", "${HOME}"],
  ...["${CLAUDE_PROJECT_DIR}", "${CLAUDE_PLUGIN_ROOT}", "!`echo hi`", "x!`echo hi`", "!`echo $0`"],
];
const ARGUMENTS = ["", "one", "one two", "one two three", '"one two" three', "'a b' c", "a  b"];
const skill = (fields: string, body: string) => `---\ndescription: For tests\n${fields}\n---\n${body}`;
const load = (name: string, args = "", note?: string): Case => ({
  tool: "Skill",
  input: { skill: name, ...(args && { args }) },
  note,
});
const bash = (command: string): Case => ({ tool: "Bash", input: { command } });
const read = (path: string): Case => ({
  tool: "Read",
  input: { file_path: path.startsWith("/") ? path : `${PROJECT}/${path}` },
});

/** Skills with random fields, texts and homes. After each comes a command that its rules may bear on. */
export function skillScenario(seed: number): Scenario {
  const dice = new Dice(`skills ${seed}`);
  const files: Scenario["files"] = {};
  const permissions: Record<string, string[]> = { allow: [], deny: [] };
  const cases = Array.from({ length: SKILLS }, (_, n): Case[] => {
    const [name, program] = [`skill-${n}`, `job${String(n).padStart(2, "0")}`];
    files[`bin/${program}`] = "#!/bin/sh\necho ok";
    const hooks = {
      PreToolUse: [
        { matcher: "Bash", hooks: [{ type: "command", if: `Bash(${program} *)`, command: "exit 2" }] },
      ],
    };
    const field = dice.pick([
      ...[
        "",
        "",
        `name: alias-${n}`,
        "user-invocable: false",
        "disable-model-invocation: true",
        "disable-model-invocation: yes",
      ],
      ...[
        `allowed-tools: Read Bash(${program} *)`,
        `allowed-tools:\n  - Bash(${program}:*)`,
        `allowed-tools: Bash(${program} b), Read`,
      ],
      ...[
        `disallowed-tools: Bash(${program} *)`,
        `hooks: ${JSON.stringify(hooks)}`,
        "model: inherit",
        "context: fork",
        "shell: bash",
        "effort: high",
        "when_to_use: Always",
        "license: MIT",
      ],
    ]);
    const text = dice.some(2, 4, () => dice.pick(PIECES)).join(" | ");
    const homes = dice.some(1, 2, () =>
      dice.pick([
        "home/.claude/skills/#/SKILL.md",
        "project/.claude/skills/#/SKILL.md",
        "home/.claude/commands/#.md",
        "project/.claude/commands/#.md",
      ]),
    );
    for (const home of homes) {
      const task = field.includes("fork") ? "SUBTASK " : "";
      files[home.replace("#", name)] = skill(
        `arguments: [first, second]\n${field}`,
        `${task}[[${home}: ${text} ]]`,
      );
    }
    const rule = dice.pick([
      "",
      "",
      `allow Skill(${name})`,
      `allow Skill(${name} *)`,
      `allow Skill(${name})`,
      `deny Skill(${name})`,
      `deny Skill(alias-${n})`,
    ]);
    if (rule) permissions[rule.split(" ", 1)[0]!]!.push(rule.replace(/^\w+ /, ""));
    if (/disallowed|hooks/.test(field)) permissions.allow!.push(`Bash(${program} *)`);
    const called = field.startsWith("name") && dice.chance(0.5) ? `alias-${n}` : name;
    const note = [field, rule, text, ...homes].filter(Boolean).join(" / ");
    return [
      load(called, dice.pick(ARGUMENTS), note),
      ...(/tools|hooks/.test(field) ? [{ ...bash(`${program} a`), note }] : []),
    ];
  }).flat();
  return {
    name: `skills ${seed}`,
    files: { ...files, "project/.claude/settings.json": { permissions } },
    cases,
  };
}

const rule = (paths: string, mark: string) => `---\npaths: ${paths}\n---\n[[${mark}]]`;

export const instructionScenario: Scenario = {
  name: "instructions and skills of subfolders",
  files: {
    "home/.claude/CLAUDE.md": "[[user]]",
    "home/.claude/rules/style.md": rule('"**/*.css"', "user css"),
    "home/.claude/skills/own/SKILL.md": skill("", "[[own in ${CLAUDE_SKILL_DIR}]]"),
    "home/.claude/skills/own/notes.md": "[[own notes]]",
    "project/CLAUDE.md": "[[top]] @docs/more.md\n\n<!-- [[comment]] -->\n",
    "project/docs/more.md": "[[imported]]",
    "project/.claude/rules/always.md": "[[always]]",
    "project/.claude/rules/api.md": rule('\n  - "api/**/*.{ts,tsx}"', "api rule"),
    "project/.claude/rules/two.md": rule("lib/*.js, test", "two"),
    "project/api/CLAUDE.md": "[[api]] @notes.md",
    "project/api/notes.md": "[[api notes]]",
    "project/api/CLAUDE.local.md": "[[api local]]",
    "project/api/v1/.claude/CLAUDE.md": "[[v1]]",
    "project/api/v1/.claude/rules/r.md": "[[v1 rule]]",
    "project/old/CLAUDE.md": "[[excluded]]",
    "project/web/.claude/skills/nested/SKILL.md": skill("", "[[nested]]"),
    "project/.claude/skills/off/SKILL.md": skill("", "[[off]]"),
    "project/.claude/skills/styles/SKILL.md": skill('paths: "**/*.scss"', "[[styles]]"),
    "project/.claude/skills/bold/SKILL.md": skill("", "[[bold !`touch made` ]]"),
    "project/.claude/settings.json": {
      claudeMdExcludes: ["**/old/CLAUDE.md"],
      skillOverrides: { off: "off" },
    },
    ...Object.fromEntries(
      [
        "api/a.txt",
        "api/b.ts",
        "api/v1/c.ts",
        "old/a.txt",
        "web/a.css",
        "web/a.scss",
        "lib/deep/a.js",
        "test/a.js",
      ].map((name) => [`project/${name}`, "text\n"]),
    ),
  },
  cases: [
    load("nested"),
    load("styles"),
    ...[
      "api/a.txt",
      "api/b.ts",
      "api/v1/c.ts",
      "old/a.txt",
      "web/a.css",
      "web/a.scss",
      "lib/deep/a.js",
      "test/a.js",
    ].map(read),
    ...["nested", "styles", "off", "bold", "own"].map((name) => load(name, "again")),
    read(`${ROOT}/home/.claude/skills/own/notes.md`),
  ],
};

function plugin(root: string, name: string, manifest: object | undefined): Scenario["files"] {
  const command = `echo "[[${name} hook in \${CLAUDE_PLUGIN_ROOT}]]" >&2; exit 2`;
  const files = {
    ...(manifest && { ".claude-plugin/plugin.json": { name, ...manifest } }),
    "commands/go.md": skill("", `[[${name} go $0 \${CLAUDE_PLUGIN_ROOT}]]`),
    "commands/git/sync.md": skill("", `[[${name} sync]]`),
    "extra/more.md": skill("", `[[${name} more]]`),
    "skills/folder/SKILL.md": skill("name: fancy", `[[${name} fancy]]`),
    "skills/folder/notes.md": `[[${name} notes]]`,
    "agents/review/deep.md": `---\nname: deep\ndescription: Reviews\n---\n[[${name} agent]]`,
    "hooks/hooks.json": {
      hooks: { PreToolUse: [{ hooks: [{ type: "command", if: `Bash(echo ${name})`, command }] }] },
    },
    ".mcp.json": {
      mcpServers: { db: { command: process.execPath, args: ["${CLAUDE_PLUGIN_ROOT}/server.cjs"] } },
    },
    "server.cjs": ECHO_SERVER,
  };
  return Object.fromEntries(Object.entries(files).map(([path, content]) => [`${root}/${path}`, content]));
}

const PLUGINS = ["inline", "bare", "shop", "custom", "off"];

/** Claude Code installs the plugins itself, so Skein reads the records that it really writes. */
export const pluginScenario: Scenario = {
  name: "plugins",
  files: {
    ...plugin("folder", "inline", {}),
    ...plugin("bare", "bare", undefined),
    ...plugin("market/shop", "shop", { version: "1.0.0" }),
    ...plugin("market/custom", "custom", { commands: ["./extra/more.md"] }),
    ...plugin("market/off", "off", {}),
    "market/.claude-plugin/marketplace.json": {
      name: "market",
      owner: { name: "Tests" },
      plugins: PLUGINS.slice(2).map((name) => ({ name, source: `./${name}` })),
    },
    "project/.claude/settings.local.json": { enabledPlugins: { "off@market": false } },
  },
  pluginDirs: [`${ROOT}/folder`, `${ROOT}/bare`],
  allow: PLUGINS.map((name) => `mcp__plugin_${name}_db`),
  install: [
    ["plugin", "marketplace", "add", `${ROOT}/market`],
    ["plugin", "install", "shop@market"],
    ["plugin", "install", "custom@market", "--scope", "project"],
    ["plugin", "install", "off@market"],
  ],
  cases: [
    ...PLUGINS.flatMap((name) => [
      ...["go", "git:sync", "more", "fancy"].map((part) => load(`${name}:${part}`, "now")),
      bash(`echo ${name}`),
      { tool: `mcp__plugin_${name}_db__where`, input: {} },
      {
        tool: "Agent",
        input: {
          description: "Review",
          prompt: "SUBTASK",
          subagent_type: `${name}:review:deep`,
          run_in_background: false,
        },
      },
    ]),
    read(`${ROOT}/market/shop/skills/folder/notes.md`),
  ],
};
