import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fork, resultsOf, spawn } from "../../support/dispatching.js";
import { folder, repository, until } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { agentFile } from "../../support/setup.js";
import { byPrompt, call, steps } from "../../support/stand-in.js";

const skill = (name: string, fields: string, body = "Do it.", dir = "") => ({
  [`${dir}.claude/skills/${name}/SKILL.md`]: `---\ndescription: About ${name}\n${fields}\n---\n${body}`,
});
const bash = (command: string) => call("Bash", { command });
const read = (file_path: string) => call("Read", { file_path });
const load = (name: string, args?: string) => call("Skill", { skill: name, args });
const present = (story: Story, ...names: string[]) =>
  names.filter((name) => existsSync(join(story.cwd, name)));
const marks = (text: string) => text.match(/(?<=\[)\w+(?=\])/g)?.join(" ") ?? "";

describe("a skill in a session", () => {
  it("allows and forbids tools until the user's next message, across a restart too", async () => {
    const cwd = folder({
      ...skill("make", "allowed-tools: Bash(touch *)\ndisallowed-tools: Read"),
      a: "text",
    });
    const script = byPrompt({
      "/make": [[bash("touch one"), bash("mkdir two"), read("a")], resultsOf],
      Again: [[bash("touch three"), read("a")], resultsOf],
    });
    const story = await Story.run("/make", script, { cwd, trust: true });
    assert.match(story.end.result, /deny rule Read \(from the skill make\)/);
    await story.reopen();
    assert.deepEqual(
      story.tree.skills.map(({ isActive, deny }) => [isActive, deny]),
      [[true, ["Read"]]],
    );
    assert.match((await story.finish("Again")).result, /1\ttext/);
    assert.deepEqual(present(story, "one", "two", "three"), ["one"]);
  });

  it("that grants tools needs the user's consent when an agent picks it, and grants its parent nothing", async () => {
    const cwd = folder({
      ...skill("a", "allowed-tools: Bash(touch *)"),
      ...skill("b", "allowed-tools: Bash(mkdir *)"),
    });
    const script = byPrompt({
      Begin: [call("Agent", spawn("Use them")), bash("touch parent"), "Done."],
      "Use them": [[load("a"), load("b"), bash("touch child"), bash("mkdir unasked")], resultsOf],
    });
    const story = await Story.run("Begin", script, { cwd, trust: true, allow: ["Skill(a)"] });
    assert.deepEqual(present(story, "child", "unasked", "parent"), ["child"]);
    const [asked] = story.all("permission.asked");
    assert.deepEqual(
      [asked!.reason, asked!.rules],
      ["The skill b brings: the allow rule Bash(mkdir *).", ["Skill(b)"]],
    );
  });

  it("moves the agent to its model for the rest of the turn", async () => {
    const script = byPrompt({ Begin: [load("quick"), "Done."], Again: ["Done."] });
    const story = await Story.run("Begin", script, { cwd: folder(skill("quick", "model: haiku")) });
    await story.finish("Again");
    assert.deepEqual(
      story.api.requests.map(({ model }) => /haiku|sonnet/.exec(model)![0]),
      ["sonnet", "haiku", "sonnet"],
    );
  });

  it("with context: fork is the task of a new agent, which alone gets its rules", async () => {
    const fields = "context: fork\nagent: helper\nmodel: haiku\nallowed-tools: Bash(touch *)";
    const cwd = folder({ ...skill("dig", fields, "Dig for $0"), ...agentFile("helper") });
    const script = byPrompt({
      "Dig for": [({ firstText }) => bash(`touch ${/Dig for (\w+)/.exec(firstText)![1]}`), "Dug."],
      Begin: [load("dig", "gold"), bash("touch parent"), "Done."],
    });
    const story = await Story.run("Begin", script, { cwd, trust: true, allow: ["Skill(dig)"] });
    assert.match(story.lastOf("Begin").calls[0]!.text, /^Dug\./);
    assert.deepEqual(
      [story.agent("/dig").agentType, /haiku/.test(story.agent("/dig").model)],
      ["helper", true],
    );
    assert.deepEqual(present(story, "gold", "parent"), ["gold"]);
    assert.doesNotMatch(story.lastOf("Dig for").raw, /Begin/);
  });

  it("with context: fork starts at once when the user types it, and the coordinator only hears the report", async () => {
    const cwd = folder(skill("dig", "context: fork\nallowed-tools: Bash(touch *)", "Dig for $0"));
    const story = await Story.run(
      "/dig oil",
      ({ tools, turns, raw }) => {
        if (tools.includes("Agent")) return raw.includes("Dug.") ? "It is dug." : "Too early.";
        return turns === 0 ? bash("touch oil") : "Dug.";
      },
      { cwd, trust: true },
    );
    assert.deepEqual(
      [story.end.result, story.api.requests.length, present(story, "oil")],
      ["It is dug.", 3, ["oil"]],
    );
  });

  it("with context: fork gives no more tools to an agent that may not dispatch", async () => {
    const cwd = folder({
      ...skill("dig", "context: fork", "Go deep"),
      ...agentFile("reader", "tools: Read, Skill"),
    });
    const script = byPrompt({
      Begin: [call("Agent", spawn("Try", { subagent_type: "reader" })), resultsOf],
      Try: [load("dig"), resultsOf],
    });
    const story = await Story.run("Begin", script, { cwd });
    assert.deepEqual([story.tree.agents.length, /Go deep/.test(story.end.result)], [2, true]);
  });

  it("runs the commands in its text through the gate, and is not loaded if one is refused or fails", async () => {
    const cwd = folder({
      ...skill(
        "good",
        "allowed-tools: Bash(touch *)",
        "A !`echo $0` B=!`ls` C !`grep x a`.\n```!\ntouch made\necho two\n```",
      ),
      ...skill("bold", "", "!`touch bold`"),
      ...skill("bad", "allowed-tools: Bash(mkdir *)", "!`cat gone`"),
      a: "",
    });
    const story = await Story.run("/good one", ({ firstText }) => firstText, {
      cwd,
      trust: true,
      interactive: true,
    });
    assert.match(story.end.result, /A one B=!`ls` C \.\ntwo/);
    await assert.rejects(story.say("/bold"), /`touch bold` may not run.*allowed-tools/);
    await assert.rejects(story.say("/bad"), /`cat gone` failed:\n.*No such file/);
    assert.deepEqual(
      [present(story, "made", "bold"), story.all("permission.asked"), story.tree.status],
      [["made"], [], "completed"],
    );
    assert.deepEqual(
      story.tree.skills.map(({ name }) => name),
      ["good"],
    );
  });

  it("gives its commands an argument as text, and an agent's must pass the hooks", async () => {
    const guard = { matcher: "Bash", hooks: [{ command: "! grep -q secret || exit 2" }] };
    const cwd = folder({
      ...skill("make", "allowed-tools: Bash(touch *)", "!`touch $ARGUMENTS`"),
      ".claude/settings.json": JSON.stringify({ hooks: { PreToolUse: [guard] } }),
    });
    const script = steps(load("make", "#1 a;touch b"), load("make", "secret"), resultsOf);
    const story = await Story.run("Begin", script, { cwd, trust: true, allow: ["Skill(make)"] });
    assert.deepEqual(present(story, "#1", "a;touch", "a", "secret"), ["#1", "a;touch"]);
    assert.match(story.end.result, /A hook objects/);
  });

  it("runs no command in a folder that is not trusted, even one that the user's rules allow", async () => {
    const cwd = folder(skill("make", "", "!`touch made`"));
    const story = await Story.run("/make", ({ firstText }) => firstText, { cwd, allow: ["Bash(touch *)"] });
    assert.deepEqual(present(story, "made"), []);
    assert.match(story.end.result, /touch made., which has not been run/);
  });

  it("brings hooks that stay after its turn, and a hook can refuse the skill itself", async () => {
    const hooks = {
      PreToolUse: [
        { hooks: [{ command: "echo always >> log" }, { command: "echo once >> log", once: true }] },
      ],
    };
    const guard = {
      UserPromptExpansion: [{ matcher: "ship", hooks: [{ command: "echo 'Not today' >&2; exit 2" }] }],
    };
    const cwd = folder({
      ...skill("watch", `hooks: ${JSON.stringify(hooks)}`),
      ...skill("ship", ""),
      ".claude/settings.json": JSON.stringify({ hooks: guard }),
    });
    const story = await Story.run("Before", ({ results }) => (results.length > 0 ? "Done." : bash("ls")), {
      cwd,
      trust: true,
    });
    assert.deepEqual(present(story, "log"), []);
    for (const text of ["/watch", "After"]) await story.finish(text);
    assert.deepEqual(readFileSync(join(cwd, "log"), "utf8").trim().split("\n").sort(), [
      "always",
      "always",
      "once",
    ]);
    await assert.rejects(story.say("/ship"), /Not today/);
  });
});

describe("instructions and skills of a subfolder", () => {
  const files = {
    "CLAUDE.md": "[top]",
    "api/CLAUDE.md": "[api] @notes.md",
    "api/notes.md": "[notes]",
    "api/v1/AGENTS.md": "[v1]",
    ".claude/rules/tests.md": "---\npaths: '**/*.test.{js,ts}, docs'\n---\n[tests]",
    "node_modules/pkg/CLAUDE.md": "[package]",
    ...Object.fromEntries(
      ["api/v1/a.ts", "api/b.ts", "api/b.test.ts", "node_modules/pkg/a.js"].map((name) => [name, "x"]),
    ),
  };

  it("come once, with the first result from there, and hooks are told", async () => {
    const hooks = {
      InstructionsLoaded: [
        { matcher: "nested_traversal|path_glob_match", hooks: [{ command: "cat >> log" }] },
      ],
    };
    const cwd = folder({ ...files, ".claude/settings.json": JSON.stringify({ hooks }) });
    const script = steps(
      [read("api/v1/a.ts"), read("api/v1/a.ts")],
      read("api/b.ts"),
      read("api/b.test.ts"),
      read("node_modules/pkg/a.js"),
      "Done.",
    );
    const story = await Story.run("Begin", script, { cwd, trust: true });
    const [first, ...later] = story.api.requests;
    assert.equal(marks(first!.firstText), "top");
    assert.deepEqual(
      later.map((request) => marks(resultsOf(request)).split(" ").sort().join(" ")),
      ["api notes v1", "", "tests", ""],
    );
    await until(
      () =>
        present(story, "log").length > 0 && readFileSync(join(cwd, "log"), "utf8").split("\n").length === 4,
    );
  });

  it("reach each agent by itself, from the user's own copy, but not an explorer or a fork that has them", async () => {
    const script = byPrompt({
      Begin: [
        read("api/b.ts"),
        [
          spawn("Isolated", { isolation: "worktree" }),
          spawn("Explorer", { subagent_type: "Explore" }),
          spawn("Inside", { cwd: "api" }),
          fork("Forked"),
        ].map((input) => call("Agent", input)),
        "Done.",
      ],
      Isolated: [call("Write", { file_path: "api/CLAUDE.local.md", content: "[own]" }), resultsOf],
      Explorer: [read("api/b.ts"), resultsOf],
      Inside: [({ firstText }) => firstText],
      Forked: [read("api/b.ts"), resultsOf],
    });
    const story = await Story.run("Begin", script, { cwd: repository(files) });
    const got = ["Isolated", "Explorer", "Inside", "Forked"].map((name) =>
      marks(story.agent(name).end!.result),
    );
    assert.deepEqual(got, ["api notes", "", "top api notes", ""]);
  });

  it("are listed when the agent gets there, under the folder's name if theirs is taken", async () => {
    const cwd = folder({
      ...skill("deploy", ""),
      ...skill("deploy", "", "The web way", "web/"),
      ...skill("css", "paths: '**/*.css'"),
      "web/a.css": "x",
    });
    const story = await Story.run("Begin", steps(read("web/a.css"), load("web:deploy"), resultsOf), { cwd });
    const listed = (text: string) => text.match(/^- [\w:]+(?=: (About|For))/gm);
    assert.deepEqual(listed(story.api.requests[0]!.firstText), ["- deploy"]);
    assert.deepEqual(listed(resultsOf(story.api.requests[1]!)), ["- css", "- web:deploy"]);
    assert.match(story.end.result, /The web way/);
  });
});
