import assert from "node:assert/strict";
import { cpSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { ConfigReader, DiskFiles } from "../../../src/features/config/config-reader.js";
import { loadDefinitions } from "../../../src/features/config/definition-file.js";
import { foldersOf } from "../../../src/features/config/folders.js";
import { createAgentFile } from "../../../src/features/config/index.js";
import { parseFrontMatter } from "../../../src/features/config/markdown-file.js";
import { allowedTools } from "../../../src/features/config/tool-list.js";
import { publicData } from "../../support/scratch.js";
import { agentFile, machine, setupOf } from "../../support/setup.js";

const FILE = ".claude/agents/a.md";
const load = (text: string | Buffer) => setupOf({ [FILE]: text });
const withHeader = (header: string) => load(`---\nname: a\n${header}\n---\nPrompt.\n`);

describe("agent definitions", () => {
  it("loads every public agent with exactly the known tools that its file names", async function () {
    const data = publicData(this, "agents");
    const home = machine();
    cpSync(data, home.path(".claude/agents"), { recursive: true });
    const { definitions, problems } = (await home.open()).current;

    const files = readdirSync(data).filter((name) => name.endsWith(".md"));
    assert.equal(definitions.length, files.length);
    const known = /^(Read|Write|Edit|Glob|Grep|Bash|WebFetch|WebSearch|mcp__.+)$/;
    for (const name of files) {
      const named = /^tools:(.*)$/m
        .exec(readFileSync(join(data, name), "utf8"))![1]!
        .trim()
        .split(/, */);
      const file = home.path(`.claude/agents/${name}`);
      assert.deepEqual(
        definitions.find((one) => one.file === file)?.tools,
        named.filter((tool) => known.test(tool)),
      );
      const notices = problems.filter((problem) => problem.file === file);
      assert.equal(notices.length, named.every((tool) => known.test(tool)) ? 0 : 1, name);
    }
  });

  it("reads every field", async () => {
    const home = machine({
      ...agentFile(
        "a",
        `tools: [Read, Task, MultiEdit, mcp__db__*]
disallowedTools: mcp__db__drop
model: Opus
permissionMode: plan
maxTurns: 7
effort: high
background: true
isolation: worktree
skills: one, two
color: red
initialPrompt: Begin.
omitClaudeMd: yes
memory: project
mcpServers:
  - db
  - own:
      command: server
      args: [--port, 80]
hooks:
  Stop:
    - hooks:
        - type: command
          command: ./check.sh
          timeout: 5`,
      ),
      ".claude/agent-memory/a/MEMORY.md": "Remember this.",
      ".claude/commands/one.md": "One.",
      ".claude/commands/two.md": "Two.",
    });
    const { definitions, problems } = (await home.open({ trust: true })).current;
    const file = home.path(FILE);
    assert.deepEqual(problems, []);
    assert.deepEqual(JSON.parse(JSON.stringify(definitions)), [
      {
        ...{ name: "a", description: "For tests.", prompt: "Do the work.", source: "project", file },
        ...{ tools: ["Read", "Agent", "Edit", "mcp__db"], disallowedTools: ["mcp__db__drop"], model: "opus" },
        ...{ permissionMode: "plan", maxTurns: 7, effort: "high", background: true, isolation: "worktree" },
        ...{ skills: ["one", "two"], color: "red", initialPrompt: "Begin.", omitInstructions: true },
        memory: { file: home.path(".claude/agent-memory/a/MEMORY.md"), text: "Remember this." },
        requiredServers: ["db"],
        privateServers: [
          {
            name: "own",
            file,
            type: "stdio",
            command: "server",
            args: ["--port", "80"],
            env: {},
            cwd: home.cwd,
          },
        ],
        hooks: [
          {
            event: "Stop",
            matcher: "",
            action: { type: "command", command: "./check.sh" },
            timeoutMs: 5000,
            file,
          },
        ],
      },
    ]);
  });

  it("says so when front matter comes too late to count", async () => {
    const { definitions, problems } = await load("```markdown\n---\nname: a\ndescription: b\n---\n```\n");
    assert.deepEqual([definitions, problems.map(({ severity }) => severity)], [[], ["warning"]]);
  });

  const clean = "---\nname: a\ndescription: Café notes\ntools: Read\n---\nOne.\nTwo.\n";
  for (const [how, text] of Object.entries({
    "with a BOM": `\uFEFF${clean}`,
    "with CRLF": clean.replaceAll("\n", "\r\n"),
    "with blank lines first": `\n\n${clean}`,
    "with spaces after the fences": clean.replaceAll("---", "---  "),
    "with full-width letters": clean.replace("tools", "ｔｏｏｌｓ"),
    "with keys in capitals": clean.replace("name", "Name").replace("tools: Read", "TOOLS: read"),
  })) {
    it(`loads a file saved ${how}`, async () => {
      const { definitions, problems } = await load(text);
      const [{ name, description, tools, prompt }] = definitions as [any];
      assert.deepEqual(
        [name, description, tools, prompt, problems],
        ["a", "Café notes", ["Read"], "One.\nTwo.", []],
      );
    });
  }

  for (const [how, header] of Object.entries({
    "colons in the description": "description: Use when: this, or: that\ntools: Read",
    "a description over many lines":
      'description: Use it. Examples:\n\n<example>\nContext: a bug\nuser: "help"\n</example>\ntools: Read',
    "a quote that never closes": 'description: "Use it\ntools: Read\nmodel: haiku',
    "a bracket that never closes": "description: [Use it\ntools: Read",
    "a rule in the description": "description: Use: it\n---\nmore\ntools: Read",
    "a wider list in the description": "description: Use: it, with\ntools: Bash, Read\ntools: Read",
    "an indented list": "description: Use it\n  tools: Read",
    "no space after the colon": "description: Use it\ntools:Read",
    "no colon": "description: Use it\ntools Read",
    "a list indented with tabs": "description: Use it\ntools:\n\t- Read",
    "an unclosed list": "description: Use it\ntools: [Read",
    "the key of a command": "description: Use it\nallowed-tools: Read",
  })) {
    it(`gives only Read to a file with ${how}`, async () => {
      assert.deepEqual((await withHeader(header)).definitions[0]?.tools, ["Read"]);
    });
  }

  it("takes no pieces of a server that is not valid YAML for the names of required ones", async () => {
    const header = "description: d\nmcpServers:\n  - own:\n\tcommand: node\n      args: [a.js]";
    const { definitions, problems } = await withHeader(header);
    assert.deepEqual([definitions[0]?.requiredServers, problems.map(({ line }) => line)], [[], [4]]);
    assert.match(problems[0]!.message, /mcpServers.*YAML/);
  });

  it("keeps the whole of a description that is not valid YAML", async () => {
    const { definitions } = await withHeader("description: Use: it.\nuser: hello\nmodel: haiku");
    assert.deepEqual(
      [definitions[0]?.description, definitions[0]?.model],
      ["Use: it.\nuser: hello", "haiku"],
    );
  });

  for (const list of ["", "[]", "Nope, Neither", "{ Read: true }", "all except Bash", "Bash(git *)"]) {
    it(`gives no tools for "tools: ${list}", and says so at the line`, async () => {
      const { definitions, problems } = await withHeader(`description: d\ntools: ${list}`);
      assert.deepEqual(definitions[0]?.tools, []);
      assert.ok(problems.some(({ line, message }) => line === 4 && /has no tools/.test(message)));
    });
  }

  it("gives all tools for a star or no list, even if the prompt shows a list as an example", async () => {
    assert.equal((await withHeader("description: d\ntools: *")).definitions[0]?.tools, "*");
    const { definitions } = await load(
      "---\nname: a\ndescription: d\n---\nWrite:\n```\n---\ntools: Read\n---\n```",
    );
    assert.equal(definitions[0]?.tools, "*");
  });

  it("takes away the whole of a tool that disallowedTools mentions, and all if it is unreadable", async () => {
    const { definitions } = await withHeader(
      "description: d\ndisallowedTools: Bash(rm *), write and MultiEdit",
    );
    assert.deepEqual(definitions[0]?.disallowedTools, ["Bash", "Write", "Edit"]);
    assert.deepEqual(
      (await withHeader("description: d\ndisallowedTools: {Bash: true}")).definitions[0]?.tools,
      [],
    );
  });

  it("never widens a list, whatever is broken around it", async () => {
    const piece = fc.constantFrom(
      ...[
        '"',
        "'",
        ": ",
        "[",
        "]",
        "{",
        "#",
        "|",
        ">",
        "- ",
        "*",
        "&",
        "\t",
        "\n",
        "\n  ",
        " x",
        "Bash",
        "\nuser: ",
        "\\",
      ],
    );
    const noise = fc.array(piece, { maxLength: 8 }).map((pieces) => pieces.join(""));
    await fc.assert(
      fc.asyncProperty(noise, noise, async (before, after) => {
        const text = `---\nname: a\ndescription: ${before}\ntools: Read\ncolor: ${after}\n---\n`;
        const matter = await parseFrontMatter("a.md", text, ["name", "description", "tools", "color"]);
        const lists = matter!.entries
          .filter(({ key }) => key === "tools")
          .map(({ value }) => allowedTools(value).tools);
        assert.deepEqual(lists, [["Read"]]);
      }),
      { seed: 5, numRuns: 1500 },
    );
  });

  it("goes by the name, lets the project beat the user, and reports two files with one name", async () => {
    const file = (prompt: string) => `---\nname: same\ndescription: d\n---\n${prompt}`;
    const { definitions, problems } = await setupOf({
      "~/.claude/agents/x.md": file("user"),
      ".claude/agents/deep/b.md": file("first"),
      ".claude/agents/z.md": file("second"),
      ".claude/agents/README.md": "# Not an agent",
    });
    assert.deepEqual(
      definitions.map(({ prompt }) => prompt),
      ["first"],
    );
    assert.equal(problems.length, 1);
    assert.match(problems[0]!.message, /same is taken by .*b\.md/);
  });

  it("reports a mistyped model or skill at its line, and no name that can be right", async () => {
    const problemsOf = async (header: string, settings = {}) => {
      const { problems } = await setupOf({
        [FILE]: `---\nname: a\ndescription: d\n${header}\n---\nPrompt.\n`,
        ".claude/skills/deploy/SKILL.md": "---\ndescription: Deploys\n---\nDeploy it.\n",
        ".skein/settings.json": JSON.stringify(settings),
      });
      return problems.map(({ line, message }) => `${line} ${message.split(/[.,] /)[0]}`);
    };
    assert.deepEqual(await problemsOf("model: sonet\nskills: deploy, depoly"), [
      "4 Skein knows no model sonet",
      "5 There is no skill depoly",
    ]);
    assert.deepEqual(await problemsOf("model: opnai:gpt"), ["4 Skein knows no model opnai:gpt"]);
    for (const model of [
      "Opus",
      "inherit",
      "claude-sonnet-4-5",
      "openai:haiku",
      "openai:gpt-4.1",
      "ollama:any",
    ])
      assert.deepEqual(await problemsOf(`model: ${model}`), [], model);
    assert.deepEqual(await problemsOf("model: fast", { aliases: { fast: "haiku" } }), []);
  });

  it("gives one notice for an unknown field or a wrong value, and loads the agent", async () => {
    const { definitions, problems } = await withHeader(
      "description: d\nversion: 2\nmaxTurns: many\npermissionMode: plann",
    );
    assert.deepEqual([definitions[0]?.maxTurns, definitions[0]?.permissionMode], [undefined, "default"]);
    assert.deepEqual(
      problems.map(({ line, severity }) => `${line} ${severity}`),
      ["4 warning", "5 warning", "6 warning"],
    );
  });

  it("names the cause for a file that it cannot use, and loads the others", async () => {
    const { definitions, problems } = await setupOf(
      {
        ...agentFile("good"),
        ".claude/agents/1.md": "---\nname: x\ndescription: d\n",
        ".claude/agents/2.md": "---\ndescription: d\n---\n",
        ".claude/agents/3.md": Buffer.from(`\uFEFF${clean}`, "utf16le"),
        ".claude/agents/4.md": clean + "x".repeat(500),
      },
      { settings: { maxConfigBytes: 400 } },
    );
    assert.deepEqual(
      definitions.map(({ name }) => name),
      ["good"],
    );
    const causes = [/never ends/, /needs a "name"/, /not UTF-8/, /maxConfigBytes/];
    assert.deepEqual(
      problems.map(({ message }, n) => causes[n]!.test(message)),
      [true, true, true, true],
    );
  });

  it("reports a folder that it may not list, and loads the others", async () => {
    const { cwd, env, path } = machine({ ...agentFile("mine"), "~/.claude/agents/.keep": "" });
    const files = new DiskFiles();
    const list = files.list.bind(files);
    files.list = (dir, ...rest) =>
      dir.startsWith(env.HOME) ? Promise.reject(new Error("EACCES")) : list(dir, ...rest);
    const reader = new ConfigReader(files, foldersOf(cwd, env), true, Infinity);
    assert.equal((await loadDefinitions(reader, {})).length, 1);
    assert.deepEqual(
      reader.problems.map(({ file, message }) => [file, message]),
      [[path("~/.claude/agents"), "EACCES"]],
    );
  });

  it("follows a linked folder, and not round in a circle", async () => {
    const home = machine({ "~/dotfiles/a.md": clean, "~/.claude/.keep": "" });
    symlinkSync(home.path("~/dotfiles"), home.path("~/.claude/agents"), "junction");
    symlinkSync(home.path("~/dotfiles"), home.path("~/dotfiles/again"), "junction");
    const { definitions, problems } = (await home.open()).current;
    assert.deepEqual([definitions.map(({ source }) => source), problems], [["user"], []]);
  });

  it("writes a new agent that loads as it is, and overwrites nothing", async () => {
    const home = machine();
    await createAgentFile(home, "code-reviewer");
    const { definitions, problems } = (await home.open()).current;
    assert.deepEqual(
      [definitions[0]?.name, definitions[0]?.tools, problems],
      ["code-reviewer", ["Read", "Grep", "Glob"], []],
    );
    await assert.rejects(createAgentFile(home, "code-reviewer"), /already there/);
    await assert.rejects(createAgentFile(home, "../out"), /letters, digits/);
  });
});
