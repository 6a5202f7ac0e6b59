import assert from "node:assert/strict";
import { existsSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { homesOf } from "../../../src/features/config/index.js";
import { Hooks } from "../../../src/features/hooks/index.js";
import { checkCall } from "../../../src/features/permissions/index.js";
import { bash, write } from "../../support/asking.js";
import { spawn } from "../../support/dispatching.js";
import { permissionFixture } from "../../support/permissions.js";
import { folder } from "../../support/scratch.js";
import { Story, type StoryOptions } from "../../support/session.js";
import { agentFile, bareSession, machine } from "../../support/setup.js";
import { byPrompt, call, type Step } from "../../support/stand-in.js";

/** Runs a session in which nobody can be asked, and in which the coordinator dispatches one child. */
async function dispatch(input: object, step: Step, options: StoryOptions) {
  const script = { Begin: [call("Agent", spawn("Child", input)), "Ready."], Child: [step, "Done."] };
  const story = await Story.open(byPrompt(script), options);
  await story.finish(() => story.say("Begin"));
  return story;
}

describe("a child's rights", () => {
  it("stay within its definition's mode, whatever mode the dispatch asks for", async () => {
    const cwd = folder(agentFile("planner", "permissionMode: plan"));
    const input = { subagent_type: "planner", mode: "acceptEdits" };
    const options = { cwd, settings: { permissionMode: "acceptEdits" } } as const;
    const story = await dispatch(input, write("a.txt", "text"), options);
    assert.deepEqual([story.agent("Child").permissionMode, existsSync(join(cwd, "a.txt"))], ["plan", false]);
  });

  it("do not include a folder that its parent could not enter without asking", async () => {
    const [cwd, outside] = [folder({ "app/.keep": "" }), folder()];
    for (const target of [outside, join(cwd, "app")])
      await dispatch({ cwd: target }, bash("touch made"), { cwd, allow: ["Bash(touch *)"] });
    assert.deepEqual([existsSync(join(outside, "made")), existsSync(join(cwd, "app/made"))], [false, true]);
  });

  const npmTest = { callId: "c1", tool: "Bash", input: { command: "npm test" } };
  const never = new AbortController().signal;
  const hooksThatRun = (command: string) => ({ PreToolUse: [{ hooks: [{ type: "command", command }] }] });

  it("are what a hook is told, and not the wider mode that the dispatch asked for", async () => {
    const session = await bareSession({
      ".claude/settings.json": { hooks: hooksThatRun("cat >&2; exit 2") },
    });
    session.agent("coordinator");
    const child = session.agent("any", { permissionMode: "bypassPermissions" });
    const advice = await new Hooks(session.parts as never).calls.beforeCall(child, npmTest, never);
    assert.match(advice!.reason!, /"permission_mode":"default"/);
  });

  it("are not widened by a hook of its definition", async () => {
    const hooks = hooksThatRun(
      `echo '{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"allow"}}'`,
    );
    const decisionWith = async (files: Record<string, string | object>) => {
      const session = await bareSession(files);
      session.agent("coordinator");
      return (await new Hooks(session.parts as never).calls.beforeCall(session.agent("a"), npmTest, never))
        ?.decision;
    };
    const definition = agentFile("a", `hooks: ${JSON.stringify(hooks)}`);
    assert.equal(await decisionWith(definition), undefined);
    assert.equal(await decisionWith({ ...definition, ".claude/settings.json": { hooks } }), "allow");
  });
});

describe("a configuration file", () => {
  it("is protected wherever a symlink or CLAUDE_CONFIG_DIR has put it", async () => {
    const { cwd, env, path, open } = machine({ "config/claude/settings.json": {}, "config/mcp.json": {} });
    symlinkSync("config/claude", path(".claude"));
    symlinkSync("config/mcp.json", path(".mcp.json"));
    const { current: setup } = await open({ env: { CLAUDE_CONFIG_DIR: path("mine") } });
    const options = { cwd, setup, ...homesOf(env), permissionMode: "acceptEdits" } as const;
    const expected = {
      "config/claude/settings.json": "ask",
      "config/claude/settings.local.json": "ask",
      "config/claude/agents/new.md": "ask",
      "config/mcp.json": "ask",
      "mine/settings.json": "ask",
      "config/app.json": "allow",
      ".claude/agent-memory/a/MEMORY.md": "allow",
    };
    for (const [file, decision] of Object.entries(expected))
      assert.equal(
        (await checkCall({ ...options, allow: [], ask: [], deny: [] }, "Write", file)).decision,
        decision,
        file,
      );
  });
});

describe("an offered rule", () => {
  it("never opens the home folder, or a folder that holds the project, after one search of it", async () => {
    const { decisionFor, home, project, outside } = permissionFixture();
    for (const searched of [home, dirname(project), "/"])
      assert.deepEqual(await (await decisionFor("Glob", searched)).offer(), { rules: [] }, searched);
    assert.deepEqual(await (await decisionFor("Glob", outside)).suggest(), [`Read(/${outside})`]);
  });
});
