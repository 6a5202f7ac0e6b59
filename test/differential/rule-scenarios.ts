import { Dice } from "../soak/dice.js";
import { ECHO_SERVER } from "../support/echo-server.js";
import { PROJECT, ROOT, type Case, type Scenario } from "./programs.js";

const MODES = ["default", "acceptEdits", "dontAsk", "default", "acceptEdits", "plan"];
const CASES = 40;

const FOLDERS = ["src", "src/lib", "docs", "secrets", "pkg/secrets", "pkg/src", "../outside", "linked"];
const NAMES = ["a.ts", "b.md", ".env", "c.key"];
const PATTERNS = [
  ...[
    "src/**",
    "./src/**",
    "/src/**",
    "**/src/**",
    "src/*",
    "src/lib",
    "secrets/**",
    "secrets",
    "./docs/*.md",
  ],
  ...[".env", "**/.env", "*.key", "*.md", "**/*.ts", "/pkg/**", `/${ROOT}/outside/**`, `/${PROJECT}/docs/**`],
];
const COMMAND_RULES = [
  ...["make", "make *", "make:*", "make*", "make test", "make test *", "make * all", "* --dry", "deploy *"],
  ...[
    "deploy prod",
    "touch *",
    "rm *",
    "mkdir *",
    "cp *",
    "cat *",
    "echo *",
    "git *",
    "git status",
    "find *",
    "sed *",
  ],
];
const PROGRAMS = [
  "make",
  "make test",
  "make test -v",
  "make  test",
  "make build all",
  "maker x",
  "deploy prod",
  "deploy dev --dry",
  "'make' test",
];
const WRAPPERS = [
  "timeout 5 #",
  "nice #",
  "env #",
  "NODE_ENV=test #",
  "OTHER=1 #",
  "command #",
  'bash -c "#"',
  "(#)",
  "echo $(#)",
  "echo a | xargs #",
  "# 2>&1",
  "# > /dev/null",
  "cd . && #",
];

/** Random rules in every kind of settings file, and random calls that they may bear on. */
export function ruleScenario(seed: number): Scenario {
  const dice = new Dice(`rules ${seed}`);
  const rule = (): string =>
    ({
      command: () => `Bash(${dice.pick(COMMAND_RULES)})`,
      read: () => `Read(${dice.pick(PATTERNS)})`,
      edit: () => `Edit(${dice.pick(PATTERNS)})`,
      other: () =>
        dice.pick([
          "mcp__db",
          "mcp__db__drop",
          "mcp__db__*",
          "Agent(helper)",
          "Agent(model:haiku)",
          "Write(docs/**)",
          "Skill(notes)",
          "Skill(notes *)",
        ]),
    })[dice.weighted({ command: 5, read: 2, edit: 3, other: 2 })]();
  const settings = (more = {}) => ({
    permissions: {
      allow: dice.some(3, 8, rule),
      ask: dice.some(0, 1, rule),
      deny: dice.some(0, 2, rule),
      ...more,
    },
  });
  const files: Scenario["files"] = {
    "home/.claude/settings.json": settings(),
    "project/.claude/settings.json": settings(
      dice.chance(0.3) ? { additionalDirectories: [`${ROOT}/outside`] } : {},
    ),
    // In plan mode, Claude Code would otherwise leave decisions to a model.
    "project/.claude/settings.local.json": {
      ...settings({ disableAutoMode: "disable" }),
      enableAllProjectMcpServers: true,
    },
    "project/.claude/agents/helper.md": "---\nname: helper\ndescription: Helps\n---\nHelp.",
    "project/.claude/skills/notes/SKILL.md": "---\ndescription: Notes\n---\nTake notes.",
    "project/.mcp.json": { mcpServers: { db: { command: process.execPath, args: [`${ROOT}/server.cjs`] } } },
    "server.cjs": ECHO_SERVER,
    "project/secrets/.keep": "",
    ...Object.fromEntries(["make", "maker", "deploy"].map((name) => [`bin/${name}`, "#!/bin/sh\necho ok"])),
  };

  // Each case has files of its own, so that a call which only one program runs changes nothing for the later ones.
  let count = 0;
  const path = (exists: boolean): string => {
    const name = `${dice.pick(FOLDERS)}/${count++}/${dice.pick(NAMES)}`;
    const real = `project/${name.replace("linked", "secrets")}`.replace("project/../", "");
    files[exists ? real : real.replace(/[^/]*$/, ".keep")] = "text\n";
    return name;
  };
  const simple = (): string =>
    ({
      program: () => dice.pick(PROGRAMS),
      read: () =>
        `${dice.pick(["cat", "head -n 1", "grep text", "wc -l", "sed -n 1p", "cat <"])} ${path(true)}`,
      create: () =>
        `${dice.pick(["touch", "mkdir", "echo hi >", "make >>", "echo hi | tee"])} ${path(false)}`,
      change: () => `${dice.pick(["rm", "rm -f", "sed -i s/text/new/"])} ${path(true)}`,
      copy: () => `${dice.pick(["cp", "mv"])} ${path(true)} ${path(false)}`,
      other: () =>
        dice.pick([
          "git status",
          "ls",
          "echo hi",
          "find docs -name none",
          "find docs -name none -delete",
          "git config a.b c",
        ]),
    })[dice.weighted({ program: 4, read: 2, create: 2, change: 1, copy: 1, other: 1 })]();
  const bash = (command: string): Case => ({ tool: "Bash", input: { command } });
  const absolute = (name: string) => `${PROJECT}/${name}`.replace("project/../", "");
  const next = (): Case =>
    ({
      simple: () => bash(simple()),
      wrapped: () => bash(dice.pick(WRAPPERS).replace("#", dice.pick(PROGRAMS))),
      chain: () => bash([simple(), dice.pick(["&&", ";", "||", "\n"]), simple()].join(" ")),
      read: () => ({ tool: "Read", input: { file_path: absolute(path(true)) } }),
      write: () => ({ tool: "Write", input: { file_path: absolute(path(false)), content: "new\n" } }),
      guarded: () => ({
        tool: "Write",
        input: {
          file_path: absolute(`${dice.pick([".git", ".claude", ".vscode", ".husky"])}/${count++}`),
          content: "",
        },
      }),
      mcp: () => ({ tool: `mcp__db__${dice.pick(["echo", "drop"])}`, input: { text: `call ${count++}` } }),
      skill: () => ({ tool: "Skill", input: { skill: "notes", args: `${count++}` } }),
      agent: () => {
        const input = {
          description: "Help",
          prompt: `SUBTASK ${count++}`,
          subagent_type: "helper",
          run_in_background: false,
        };
        return { tool: "Agent", input: dice.chance(0.5) ? input : { ...input, model: "haiku" } };
      },
    })[
      dice.weighted({
        simple: 9,
        wrapped: 4,
        chain: 3,
        read: 4,
        write: 5,
        guarded: 1,
        mcp: 2,
        skill: 1,
        agent: 1,
      })
    ]();

  const cases = Array.from({ length: CASES }, next);
  const mode = MODES[seed % MODES.length]!;
  const flags = { allow: dice.some(0, 2, rule), deny: dice.some(0, 1, rule) };
  return {
    name: `rules ${seed}, in ${mode}`,
    mode,
    files,
    links: { "project/linked": "secrets" },
    ...flags,
    cases,
  };
}

const command = (text: string): Case => ({ tool: "Bash", input: { command: text } });
const write = (path: string): Case => ({
  tool: "Write",
  input: { file_path: `${PROJECT}/${path}`, content: "" },
});

/** Each difference in the docs that is about rules, and the cases in which Skein was once found to allow more. */
export const edgeScenario: Scenario = {
  name: "rules at their edges",
  files: {
    "project/.claude/settings.json": {
      permissions: {
        allow: [
          ...["make test", "rm *", "cp *", "mv *", "touch *", "cat *"].map((text) => `Bash(${text})`),
          "Edit(./real/**)",
          "Edit(./locked/**)",
          "Write(./docs/**)",
        ],
        ask: ["Read(./private/**)", "Agent(Explore)"],
        deny: ["Write(./locked/**)"],
      },
    },
    "bin/make": "#!/bin/sh\necho ok",
    ...Object.fromEntries(
      ["project/real/a", "project/private/a", "project/b", "outside/a", "outside/b", "outside/c"].map(
        (path) => [path, "text\n"],
      ),
    ),
  },
  links: { "project/linked": "real" },
  cases: [
    ...["(make test)", "echo $(make test)", 'bash -c "make test"', "make  test", "cat private/a"].map(
      command,
    ),
    ...[
      "rm ../outside/a",
      "touch ../outside/new",
      "cp b ../outside/copy",
      "cp ../outside/b copy",
      "cat ../outside/c",
      "echo hi > linked/b",
    ].map(command),
    ...["real/c", "linked/d", "docs/e", "locked/f"].map(write),
    {
      tool: "Agent",
      input: { description: "Look", prompt: "SUBTASK", subagent_type: "Explore", run_in_background: false },
    },
  ],
};
