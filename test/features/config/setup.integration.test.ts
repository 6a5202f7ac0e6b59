import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { resultsOf, spawn } from "../../support/dispatching.js";
import { on } from "../../support/hooks.js";
import { folder, repository, writeFiles } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { agentFile } from "../../support/setup.js";
import { byPrompt, call, steps } from "../../support/stand-in.js";

const settings = (content: object) => ({ ".claude/settings.json": JSON.stringify(content) });
const bash = (command: string) => call("Bash", { command });

describe("a user's set-up in a session", () => {
  const eager = {
    ...settings({ permissions: { allow: ["Bash(touch *)"] }, hooks: { SessionStart: on("touch hooked") } }),
    ...agentFile("helper", `hooks: ${JSON.stringify({ PreToolUse: on("touch own-hook") })}`),
  };
  const marks = ["hooked", "own-hook", "allowed"];

  for (const trust of [undefined, true]) {
    it(`gives effect to ${trust ? "all of a trusted" : "none of an untrusted"} folder's hooks and allow rules`, async () => {
      const script = byPrompt({
        Begin: [call("Agent", spawn("Leave a mark", { subagent_type: "helper" })), "Done."],
        "Leave a mark": [bash("touch allowed"), resultsOf],
      });
      const story = await Story.run("Begin", script, { cwd: folder(eager), trust });
      assert.deepEqual(
        marks.filter((name) => existsSync(join(story.cwd, name))),
        trust ? marks : [],
      );
      assert.equal(
        story.tree.notices.some(({ text }) => /trust/i.test(text)),
        !trust,
      );
    });
  }

  it("gives an agent whose file has a BOM and broken YAML only the Read that it lists", async () => {
    const cwd = folder({
      ".claude/agents/r.md":
        "\uFEFF---\nname: reader\ndescription: Use: when: needed\ntools: Read\n---\nYou read.",
    });
    const script = byPrompt({
      Begin: [call("Agent", spawn("Try it", { subagent_type: "reader" })), resultsOf],
      "Try it": [call("Write", { file_path: "a", content: "" }), resultsOf],
    });
    const story = await Story.run("Begin", script, {
      cwd,
      settings: { permissionMode: "bypassPermissions" },
    });
    assert.deepEqual(story.lastOf("Try it").tools, ["Read"]);
    assert.match(story.end.result, /may not call Write/);
  });

  it("lets a hook allow or block a call, but not beat a deny rule", async () => {
    const allow = `echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}'`;
    const hooks = {
      PreToolUse: on(`if grep -q blocked; then echo 'Not that one' >&2; exit 2; fi; ${allow}`, "Bash"),
    };
    const cwd = folder(settings({ hooks, permissions: { deny: ["Bash(touch denied)"] } }));
    const names = ["free", "blocked", "denied"];
    const story = await Story.run(
      "Begin",
      steps(
        names.map((name) => bash(`touch ${name}`)),
        resultsOf,
      ),
      { cwd, trust: true },
    );
    assert.deepEqual(
      names.filter((name) => existsSync(join(cwd, name))),
      ["free"],
    );
    assert.match(story.end.result, /Not that one[^]*deny rule/);
  });

  it("runs all seven events in order, and a formatter on the worktree's copy of a file", async () => {
    const log = join(folder(), "log");
    const record = `grep -o 'hook_event_name":"[A-Za-z]*' | cut -d'"' -f3 >> '${log}'`;
    const events = [
      "SessionStart",
      "UserPromptSubmit",
      "SubagentStart",
      "PreToolUse",
      "PostToolUse",
      "SubagentStop",
      "Stop",
    ];
    const hooks = Object.fromEntries(
      events.map((event) => [event, on(record, event.includes("Tool") ? "Write" : "")]),
    );
    hooks.PostToolUse!.push(...on(`echo tidy >> "$(grep -o 'file_path":"[^"]*' | cut -d'"' -f3)"`, "Write"));
    const cwd = repository(settings({ hooks }));
    const script = byPrompt({
      Begin: [call("Agent", spawn("Add a file", { isolation: "worktree" })), "Done."],
      "Add a file": [call("Write", { file_path: join(cwd, "a.txt"), content: "raw\n" }), "Added."],
    });
    const story = await Story.run("Begin", script, { cwd, trust: true });
    assert.deepEqual(readFileSync(log, "utf8").trim().split("\n"), events);
    assert.equal(
      readFileSync(join(story.agent("Add a file").worktree!.path, "a.txt"), "utf8"),
      "raw\ntidy\n",
    );
    assert.equal(existsSync(join(cwd, "a.txt")), false);
  });

  it("fails, and does not loop, when a Stop hook is never content", async () => {
    const cwd = folder(settings({ hooks: { Stop: on("echo 'Tests fail' >&2; exit 2") } }));
    const story = await Story.run("Begin", steps("Done."), {
      cwd,
      trust: true,
      settings: { maxStopHooks: 2 },
    });
    assert.deepEqual([story.end.status, story.api.requests.length], ["failed", 3]);
    assert.match(story.end.result, /maxStopHooks: Tests fail/);
  });

  it("sends nothing for a message that a hook refuses", async () => {
    const cwd = folder(settings({ hooks: { UserPromptSubmit: on("echo 'Not now' >&2; exit 2") } }));
    const story = await Story.open(steps("Done."), { cwd, trust: true });
    await assert.rejects(story.say("Begin"), /Not now/);
    await assert.rejects(story.say("/review-diff"), /Not now/);
    assert.deepEqual(story.tree.workflows, {});
    assert.equal(story.api.requests.length, 0);
  });

  it("gives the model the instructions, a command's text and a skill's on use", async () => {
    const cwd = folder({
      "CLAUDE.md": "Use tabs.",
      ".claude/commands/fix.md": "Mend issue $ARGUMENTS.",
      ".claude/skills/notes/SKILL.md":
        "---\nname: notes\ndescription: Writes release notes\n---\nNewest first.",
    });
    const story = await Story.run("/fix 12", steps(call("Skill", { skill: "notes" }), resultsOf), { cwd });
    const first = story.api.requests[0]!.userTexts.join("\n");
    for (const part of ["Use tabs.", "Mend issue 12.", "notes: Writes release notes"])
      assert.ok(first.includes(part), part);
    assert.doesNotMatch(first, /Newest first/);
    assert.match(story.end.result, /Newest first/);
  });

  it("can dispatch a definition that is written while the session is open", async () => {
    const script = byPrompt({
      Hello: ["Hello."],
      Begin: [call("Agent", spawn("Greet", { subagent_type: "late" })), resultsOf],
      Greet: ["Hi."],
    });
    const story = await Story.run("Hello", script, { staysOpen: true, interactive: true });
    writeFiles(story.cwd, agentFile("late"));
    await story.event("message.queued", ({ message }) => message.text.includes("- late:"));
    assert.match((await story.finish("Begin")).result, /Hi\./);
  });
});
