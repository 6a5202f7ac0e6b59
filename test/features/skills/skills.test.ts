import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { trustFolder } from "../../../src/features/config/index.js";
import { splitRules } from "../../../src/features/config/skill-file.js";
import { skillsFeature } from "../../../src/features/skills/index.js";
import { skillParts } from "../../../src/features/skills/skill-text.js";
import { agentFile, bareSession, machine, setupOf } from "../../support/setup.js";

const files = {
  ".claude/skills/pdf/SKILL.md":
    "---\nname: pdf\ndescription: Fills forms: any PDF\n---\nRun ${CLAUDE_SKILL_DIR}/fill.py",
  ".claude/skills/pdf/reference.md": "Not a skill.",
  "~/.claude/skills/deploy/SKILL.md":
    "---\ndescription: Ships\ndisable-model-invocation: true\n---\nShip it.",
  ".claude/skills/unwritten/SKILL.md": "\n",
  ".claude/commands/fix.md": "---\ndisable-model-invocation: yes\n---\n# Fix an issue\nFix $ARGUMENTS now.",
  ".claude/commands/git/move.md":
    "---\nargument-hint: [from] [to]\nallowed-tools: Bash\ndisable-model-invocation: true\n---\nMove $0 to $1 for $1.50 or $9.",
  ".claude/commands/zero.md": "---\ndisable-model-invocation: true\n---\nFirst $0, then $ARGUMENTS[1].",
  ...agentFile("clerk", "skills: [pdf, gone]\nmemory: local"),
  ".claude/agent-memory-local/clerk/MEMORY.md": "Forms are A4.",
};

async function start(given: Record<string, string | object> = files) {
  const session = await bareSession(given);
  const { cwd, setup } = session;
  const parts = {
    ...session.parts,
    gate: { addRuleSource() {} },
    placeOf: () => ({ cwd }),
    enter: setup.enter,
    beforeExpansion: async () => undefined,
    traitsOf: () => ({ contextTokens: 200_000 }),
  };
  const [skills, coordinator] = [skillsFeature(parts as never), session.agent("coordinator")];
  const typed = async (text: string) => {
    const message = await skills.agents!.beforeUserMessage!(coordinator, { id: "m", kind: "user", text });
    assert.equal(message.text, text);
    return message.context?.[0]?.split("\n\n").slice(1).join("\n");
  };
  return { ...session, skills, coordinator, typed };
}

describe("skills and commands", () => {
  it("are listed without their text, to agents that can load them", async () => {
    const { skills, coordinator, agent } = await start();
    assert.deepEqual((await skills.prompts!.firstMessage!(coordinator))[0]!.split("\n").slice(1), [
      "- pdf: Fills forms: any PDF",
    ]);
    assert.deepEqual(await skills.prompts!.firstMessage!(agent("other", { tools: ["Read"] })), []);
  });

  it("load on use, unless they are for the user alone", async () => {
    const { skills, coordinator, use, path, typed } = await start();
    const { text } = await use(skills, coordinator, "Skill", { skill: "pdf", args: "a.pdf" });
    assert.ok(text.endsWith(`Run ${path(".claude/skills/pdf")}/fill.py\n\nARGUMENTS: a.pdf`));
    await assert.rejects(
      use(skills, coordinator, "Skill", { skill: "deploy" }),
      /Only the user can run \/deploy/,
    );
    await assert.rejects(use(skills, coordinator, "Skill", { skill: "x" }), /no skill x\. There are: pdf\./);
    assert.equal(await typed("/deploy"), "Ship it.");
  });

  it("are preloaded for a definition, with its memory", async () => {
    const { skills, agent, notices } = await start();
    assert.match(
      (await skills.prompts!.firstMessage!(agent("clerk", { tools: ["Read"] }))).join("\n"),
      /fill\.py[^]*Forms are A4/,
    );
    assert.match(notices(), /clerk names the skill gone/);
  });

  it("take the user's arguments as they were typed", async () => {
    const { typed } = await start();
    assert.equal(await typed("/fix #12 $& $1\nplease"), "# Fix an issue\nFix #12 $& $1\nplease now.");
    assert.equal(await typed('/git:move "a b" c'), "Move a b to c for $1.50 or $9.");
    assert.equal(await typed("/move a b"), "Move a to b for $1.50 or $9.");
    assert.equal(await typed("/zero a b"), "First a, then b.");
  });

  it("leave a path alone, and name the choices after a slip", async () => {
    const { typed } = await start();
    assert.deepEqual([await typed("/tmp is full"), await typed("/usr/bin/env")], [undefined, undefined]);
    await assert.rejects(typed("/fxi"), /no command \/fxi\. There are: \/deploy, \/fix/);
  });

  it("grant nothing through allowed-tools until the folder is trusted", async () => {
    const { rules, withheld, skills } = await setupOf(files, { trust: false });
    const move = skills.find(({ name }) => name === "git:move")!;
    assert.deepEqual([rules, move.allow, withheld.map(({ line }) => line)], [[], [], [3]]);
    assert.equal(move.argumentHint, "[from] [to]");
    assert.deepEqual((await setupOf(files)).skills.find(({ name }) => name === "git:move")!.allow, ["Bash"]);
  });

  it("are named by their folder, and the user's beats the project's", async () => {
    const skill = (body: string, fields = "") => `---\ndescription: d\n${fields}\n---\n${body}`;
    const { typed, setup } = await start({
      ".claude/skills/ship-it/SKILL.md": skill("folder", "name: release"),
      ".claude/skills/both/SKILL.md": skill("project"),
      "~/.claude/skills/both/SKILL.md": skill("user"),
      "~/.claude/skills/all/SKILL.md": skill("user"),
      "@/.claude/skills/all/SKILL.md": skill("managed"),
      "~/.claude/commands/ship-it.md": "command",
    });
    assert.deepEqual(
      setup.current.skills.map(({ name }) => name),
      ["all", "both", "ship-it"],
    );
    const said = [
      await typed("/ship-it"),
      await typed("/release"),
      await typed("/both"),
      await typed("/all"),
    ];
    assert.deepEqual(said, ["folder", "folder", "user", "managed"]);
  });

  it("fill in named arguments and the project's folder, and never expand an argument again", async () => {
    const { typed, cwd } = await start({
      ".claude/skills/a/SKILL.md":
        "---\narguments: [issue, branch]\n---\n$issue|$branch|$issues|\\$issue|${CLAUDE_PROJECT_DIR}|${CLAUDE_SESSION_ID}|${HOME}",
    });
    assert.equal(await typed("/a '$branch !`id`'"), `$branch !\`id\`||$issues|$issue|${cwd}|s1|\${HOME}`);
  });

  it("quote an argument for its place in a command, or refuse it", () => {
    const partOf = (command: string, args: string): any =>
      skillParts({ body: "```!\n" + command + "\n```", argumentNames: [] } as never, args)[1];
    const places = [
      'printf %s "$ARGUMENTS"',
      "printf %s '$ARGUMENTS'",
      "# it's a note\nprintf %s \"$(printf %s '$ARGUMENTS')\"",
      "printf %s \"$(cat <<'END'\n$ARGUMENTS\nEND\n)\"",
    ];
    const typed = ["#12", "it's", 'a"; echo "b', "a'; echo 'b", "$(echo a) `echo b` \\", "a\necho b"];
    for (const place of places) {
      const script = typed.map((args) => partOf(place, args).command).join("\nprintf '\\0'\n");
      assert.deepEqual(execFileSync("bash", ["-c", script], { encoding: "utf8" }).split("\0"), typed, place);
    }
    assert.equal(
      partOf("ls $ARGUMENTS", "-l src/*.ts 'a b' #1 c;d").command,
      "ls -l src/*.ts 'a b' '#1' 'c;d'",
    );
    for (const place of ["cat <<END\n$0\nEND", "echo `echo $0`", "echo ${A:-$0}", "echo $(( $0 ))"])
      assert.deepEqual([partOf(place, "12").isUnsafe, partOf(place, "$(ls)").isUnsafe], [false, true], place);
    assert.equal(partOf(places[3]!, "a\nEND\nls").isUnsafe, true);
  });

  it("and imports in a repository inside the project wait for that repository's own trust", async () => {
    const own = (dir: string) => ({
      [dir + "/.claude/skills/" + dir + "/SKILL.md"]: "---\nallowed-tools: Bash\n---\nDo it.",
      [dir + "/CLAUDE.md"]: "See @~/" + dir + ".md",
      ["~/" + dir + ".md"]: "Private " + dir,
    });
    const home = machine({ ".git/HEAD": "", "clone/.git/HEAD": "", ...own("clone"), ...own("web") });
    const setup = await home.open({ trust: true });
    await setup.enter([home.path("clone"), home.path("web")]);
    const seen = () => [
      setup.current.skills.map(({ allow }) => allow.join()),
      setup.current.instructionFiles.flatMap(({ text }) => /Private \w+/.exec(text) ?? []),
    ];
    assert.deepEqual(seen(), [["", "Bash"], ["Private web"]]);
    assert.match(setup.current.problems[0]!.message, /"skein trust" in .*clone/);
    await trustFolder({ cwd: home.path("clone"), env: home.env });
    await setup.reload();
    assert.deepEqual(seen(), [
      ["Bash", "Bash"],
      ["Private clone", "Private web"],
    ]);
  });

  it("can be stacked at the start of a message, and each gets the arguments", async () => {
    const { skills, coordinator } = await start();
    const message = { id: "m", kind: "user", text: "/fix /zero a /b" } as const;
    const { context } = await skills.agents!.beforeUserMessage!(coordinator, message);
    assert.deepEqual(
      context!.map((text) => text.split("\n").at(-1)),
      ["Fix a /b now.", "First a, then /b."],
    );
  });

  it("follow skillOverrides and disableSkillShellExecution", async () => {
    const { skills, coordinator, typed } = await start({
      ...Object.fromEntries(
        ["a", "b", "c"].map((name) => [
          `.claude/skills/${name}/SKILL.md`,
          "---\ndescription: d\n---\nSee !`ls`",
        ]),
      ),
      "~/.claude/settings.json": {
        skillOverrides: { a: "name-only", b: "user-invocable-only", c: "off" },
        disableSkillShellExecution: true,
      },
    });
    assert.deepEqual((await skills.prompts!.firstMessage!(coordinator))[0]!.split("\n").slice(1), ["- a"]);
    assert.equal(await typed("/b"), "See [shell command execution disabled by policy]");
    await assert.rejects(typed("/c now"), /cannot run \/c/);
  });

  it("come back after a compaction, and are all named in a list that has to be shortened", async () => {
    const many = Array.from({ length: 60 }, (_, n) => [
      `.claude/skills/s${n}/SKILL.md`,
      `---\ndescription: ${"word ".repeat(200)}\n---\nDo $0.`,
    ]);
    const { skills, coordinator, use } = await start(Object.fromEntries(many));
    const [list] = await skills.prompts!.firstMessage!(coordinator);
    assert.deepEqual([list!.match(/^- s\d+: word/gm)!.length, list!.length < 25_000], [60, true]);
    for (const args of ["first", "second"]) await use(skills, coordinator, "Skill", { skill: "s1", args });
    assert.deepEqual(
      skills.prompts!.afterCompaction!(coordinator).map((text) => text.split("\n").at(-1)),
      ["Do second."],
    );
  });

  it("read a list of rules however it is separated, and take no grant from prose", () => {
    const rules = fc.array(
      fc.constantFrom("Read", "Bash(git add *)", "Bash(a, b (c))", "mcp__db__get", 'Bash(echo "x")'),
    );
    fc.assert(
      fc.property(rules, fc.constantFrom(" ", ", ", ",", "\n", " ,  "), (list, separator) =>
        assert.deepEqual(splitRules(list.join(separator), true), list),
      ),
      { seed: 1 },
    );
    assert.deepEqual(splitRules("Bash (git *)", true), ["Bash(git *)"]);
    assert.deepEqual(splitRules("all except Bash, Read", true), ['"all except Bash"', "Read"]);
  });

  it("that are added later reach the coordinator in a note", async () => {
    const { write, setup, notes } = await start();
    write({ ".claude/skills/new/SKILL.md": "---\ndescription: Fresh\n---\n" });
    await setup.reload();
    assert.deepEqual(
      notes.map((note) => note.split("\n").slice(1)),
      [["- new: Fresh"]],
    );
  });
});
