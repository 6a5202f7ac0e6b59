import assert from "node:assert/strict";
import { skillsFeature } from "../../../src/features/skills/index.js";
import { agentFile, bareSession } from "../../support/setup.js";

const files = {
  ".claude/skills/pdf/SKILL.md":
    "---\nname: pdf\ndescription: Fills forms: any PDF\n---\nRun ${CLAUDE_SKILL_DIR}/fill.py",
  ".claude/skills/pdf/reference.md": "Not a skill.",
  "~/.claude/skills/pdf/SKILL.md": "---\ndescription: Overridden\n---\n",
  "~/.claude/skills/deploy/SKILL.md":
    "---\ndescription: Ships\ndisable-model-invocation: true\n---\nShip it.",
  ".claude/skills/unwritten/SKILL.md": "\n",
  ".claude/commands/fix.md": "# Fix an issue\nFix $ARGUMENTS now.",
  ".claude/commands/git/move.md":
    "---\nargument-hint: [from] [to]\nallowed-tools: Bash\n---\nMove $1 to $2 for $1.50 or $9.",
  ".claude/commands/zero.md": "First $0, then $ARGUMENTS[1].",
  ...agentFile("clerk", "skills: [pdf, gone]\nmemory: local"),
  ".claude/agent-memory-local/clerk/MEMORY.md": "Forms are A4.",
};

async function start() {
  const session = await bareSession(files);
  const [skills, coordinator] = [skillsFeature(session.parts), session.agent("coordinator")];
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
    assert.ok(text.endsWith(`Run ${path(".claude/skills/pdf")}/fill.py\n\nArguments: a.pdf`));
    await assert.rejects(
      use(skills, coordinator, "Skill", { skill: "deploy" }),
      /no skill deploy\. There are: pdf\./,
    );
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

  it("grant nothing through allowed-tools, and say so", async () => {
    const { rules, problems, skills } = (await start()).setup.current;
    assert.deepEqual([rules, problems.map(({ line }) => line)], [[], [3]]);
    assert.equal(skills.find(({ name }) => name === "git:move")?.argumentHint, "[from] [to]");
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
