import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { mock } from "node:test";
import { commandOf } from "../../../src/features/hooks/actions.js";
import { matches } from "../../../src/features/hooks/matching.js";
import { Hooks } from "../../../src/features/hooks/index.js";
import type { HookContext } from "../../../src/features/hooks/runner.js";
import { isRunning, pidIn } from "../../support/processes.js";
import { folder, until } from "../../support/scratch.js";
import { agentFile, bareSession, setupOf } from "../../support/setup.js";

const never = new AbortController().signal;
const ls = { callId: "c1", tool: "Bash", input: { command: "ls" } };
const message = { id: "m1", kind: "user", text: "Hello" } as const;
const prints = (reply: object) => `echo '${JSON.stringify(reply)}'`;
const decides = (permissionDecision: string, more = {}) =>
  prints({
    hookSpecificOutput: {
      hookEventName: "PreToolUse",
      permissionDecision,
      permissionDecisionReason: `I ${permissionDecision}`,
      ...more,
    },
  });
const group = (hook: string | object, matcher?: string) => ({
  matcher,
  hooks: [{ type: "command", ...(typeof hook === "string" ? { command: hook } : hook) }],
});

async function withHooks(hooks: Record<string, object[]>, files = {}) {
  const options = { trust: true, env: { ANTHROPIC_API_KEY: "key" }, settings: { maxStopHooks: 2 } };
  const session = await bareSession({ ".claude/settings.json": { hooks }, ...files }, options);
  const parts = session.parts as unknown as HookContext;
  const feature = new Hooks(parts);
  await feature.start();
  return { ...session, parts, hooks: feature, coordinator: session.agent("coordinator") };
}

async function adviceOf(...commands: (string | object)[]) {
  const { hooks, coordinator, notices } = await withHooks({
    PreToolUse: commands.map((command) => group(command)),
  });
  return { ...(await hooks.calls!.beforeCall!(coordinator, ls, never)), notices: notices() };
}

describe("hooks", () => {
  it("match names exactly, old names too, and anything else as a regular expression", () => {
    const tools = ["Edit", "NotebookEdit", "Write", "Agent", "mcp__db__drop"];
    const matched = (matcher: string) => tools.filter((tool) => matches(matcher, tool)).join(" ");
    assert.equal(matched(""), tools.join(" "));
    assert.equal(matched("Edit|Write"), "Edit Write");
    assert.equal(matched("MultiEdit, Task"), "Edit Agent");
    assert.equal(matched("Notebook.*"), "NotebookEdit");
    assert.equal(matched("mcp__.*__drop"), "mcp__db__drop");
  });

  it("get no key that a result holds", async () => {
    const { hooks, coordinator, journal, cwd } = await withHooks({ PostToolUse: [group("cat > input")] });
    journal.secrets.add("a-key-for-tests");
    await hooks.calls.afterCall(coordinator, ls, { text: "KEY=a-key-for-tests" }, never);
    assert.match(readFileSync(join(cwd, "input"), "utf8"), /KEY=\[redacted\]/);
  });

  it("get the call as JSON, with the path in the agent's worktree, and no key", async () => {
    const record =
      'cat > "$CLAUDE_PROJECT_DIR/input"; echo "$PWD $ANTHROPIC_API_KEY" > "$CLAUDE_PROJECT_DIR/where"';
    const { hooks, agent, journal, path, parts } = await withHooks({ PreToolUse: [group(record, "Write")] });
    const [{ agentId }, cwd] = [agent("worker"), folder()];
    journal.record({ type: "agent.moved", agentId, cwd, worktree: { path: cwd, branch: "b", base: "c" } });
    await hooks.calls!.beforeCall!(journal.agent(agentId), ls, never);
    assert.equal(existsSync(path("input")), false);

    const input = { file_path: path("a.ts"), content: "$(oops) 'x'" };
    assert.equal(
      await hooks.calls!.beforeCall!(journal.agent(agentId), { callId: "c2", tool: "Write", input }, never),
      undefined,
    );
    assert.deepEqual(JSON.parse(readFileSync(path("input"), "utf8")), {
      ...{ session_id: "s1", cwd, hook_event_name: "PreToolUse", permission_mode: "default" },
      ...{ agent_id: agentId, agent_type: "worker", tool_name: "Write", tool_use_id: "c2" },
      ...{ model: "m", context_window: { context_window_size: 1000 } },
      transcript_path: join(parts.folder, "coordinator.jsonl"),
      tool_input: { ...input, file_path: join(cwd, "a.ts") },
    });
    assert.equal(readFileSync(path("where"), "utf8"), `${cwd} \n`);
  });

  it("block with exit 2 or with JSON, and the strictest wins", async () => {
    const verdict = async (...commands: string[]) => {
      const { decision, reason } = await adviceOf(...commands);
      return `${decision}: ${reason}`;
    };
    assert.equal(await verdict(`${decides("allow")}; echo No >&2; exit 2`), "deny: No");
    assert.equal(await verdict(decides("allow"), decides("deny"), decides("ask")), "deny: I deny");
    assert.equal(await verdict(decides("allow"), decides("ask")), "ask: I ask");
    assert.equal(await verdict(decides("allow"), "true"), "allow: I allow");
    assert.equal(
      await verdict(prints({ decision: "block", reason: "Old form", systemMessage: 5 })),
      "deny: Old form",
    );
    assert.match(await verdict(prints({ continue: false, stopReason: "Enough." })), /^deny: Enough\./);
  });

  it("with args start the program itself, and give it each one as written", async () => {
    const args = ["${CLAUDE_PROJECT_DIR}/guard.sh", "it's $(touch oops) *"];
    const { hooks, coordinator, path } = await withHooks(
      {
        PreToolUse: [
          group({ command: "bash", args }),
          group({ command: "bash", args: ["-c", "touch second"] }),
        ],
      },
      { "guard.sh": 'echo "$1" >&2; exit 2' },
    );
    const call = { ...ls, input: { command: "$(touch oops)" } };
    assert.deepEqual(await hooks.calls!.beforeCall!(coordinator, call, never), {
      decision: "deny",
      reason: args[1],
    });
    assert.deepEqual([existsSync(path("oops")), existsSync(path("second"))], [false, true]);
    assert.deepEqual(
      (
        await setupOf({
          ".claude/settings.json": { hooks: { Stop: [group({ command: "bash", args: "a" })] } },
        })
      ).hooks,
      [],
    );
  });

  it("are heard at any exit code if they print a decision", async () => {
    assert.deepEqual(await adviceOf(`${decides("deny")}; exit 1`), {
      decision: "deny",
      reason: "I deny",
      notices: "",
    });
    assert.equal((await adviceOf(`${decides("deny")}; echo Other >&2; exit 2`)).reason, "I deny");
    assert.equal((await adviceOf(decides("defer"))).decision, "ask");
    assert.match(
      (await adviceOf(`${prints({ error: "Broken" })}; exit 1`)).notices,
      /failed with exit code 1/,
    );
  });

  it("may replace the input, which another hook's consent does not cover", async () => {
    const updatedInput = { command: "ls -a" };
    const { decision, input } = await adviceOf(
      decides("allow"),
      prints({ hookSpecificOutput: { updatedInput } }),
    );
    assert.deepEqual([decision, input], [undefined, updatedInput]);
    assert.equal((await adviceOf(decides("allow", { updatedInput }))).decision, "allow");
  });

  it("decide nothing when they fail, hang or print broken JSON, and the user is told", async () => {
    const { decision, notices } = await adviceOf(
      "echo Oops >&2; exit 1",
      { command: "sleep 60", timeout: 0.05 },
      `echo '{"decision": block}'`,
    );
    assert.equal(decision, undefined);
    for (const said of [/exit code 1\. Oops/, /stopped after 0\.05 s/, /not valid JSON/])
      assert.match(notices, said);
  });

  it("run only for the calls that their `if` names", async () => {
    assert.equal((await adviceOf({ command: "exit 2", if: "Bash(rm *)" })).decision, undefined);
    assert.equal((await adviceOf({ command: "exit 2", if: "Edit" })).decision, undefined);
    assert.equal((await adviceOf({ command: "exit 2", if: "Bash(ls *)" })).decision, "deny");
  });

  it("allow no more of a chain than their `if` names", async () => {
    const { hooks, coordinator } = await withHooks({
      PreToolUse: [group({ command: decides("allow"), if: "Bash(npm *)" })],
    });
    const decisionOn = async (command: string) =>
      (await hooks.calls!.beforeCall!(coordinator, { ...ls, input: { command } }, never))?.decision;
    assert.deepEqual(
      [await decisionOn("npm test"), await decisionOn("npm test && make")],
      ["allow", undefined],
    );
  });

  it("end with their agent", async () => {
    const { hooks, coordinator, path } = await withHooks({ PreToolUse: [group("echo $$ > pid; sleep 60")] });
    const stop = new AbortController();
    const waiting = hooks.calls!.beforeCall!(coordinator, ls, stop.signal);
    const pid = await pidIn(path("pid"));
    stop.abort(new Error("Stopped"));
    await assert.rejects(waiting, /Stopped/);
    assert.equal(isRunning(pid), false);
  });

  it("add to the result of a call that succeeded", async () => {
    const { hooks, coordinator } = await withHooks({
      PreToolUse: [group(prints({ hookSpecificOutput: { additionalContext: "Careful." } }))],
      PostToolUse: [group("grep -o 'a.ts' | head -1 >&2; exit 2")],
    });
    await hooks.calls!.beforeCall!(coordinator, ls, never);
    assert.equal(
      await hooks.calls!.afterCall!(coordinator, ls, { text: "a.ts" }, never),
      "Careful.\n\nA hook objects: a.ts",
    );
    assert.equal(
      await hooks.calls!.afterCall!(coordinator, ls, { text: "a.ts", isError: true }, never),
      undefined,
    );
  });

  it("add to the user's message, or refuse it", async () => {
    const check = "if grep -q secret; then echo 'No secrets' >&2; exit 2; fi; echo Friday";
    const { hooks, coordinator } = await withHooks({ UserPromptSubmit: [group(check)] });
    assert.deepEqual(await hooks.agents!.beforeUserMessage!(coordinator, message), {
      ...message,
      context: ["Friday"],
    });
    await assert.rejects(
      hooks.agents!.beforeUserMessage!(coordinator, { ...message, text: "a secret" }),
      /No secrets/,
    );
  });

  it("brief the coordinator at the start, after compaction and on a resume, and a subagent by its type", async () => {
    const { hooks, coordinator, agent, journal, notes, parts } = await withHooks({
      SessionStart: ["startup", "resume", "compact"].map((source) => group(`echo ${source}`, source)),
      SubagentStart: [group("echo Look", "Explore")],
    });
    assert.deepEqual(await hooks.prompts!.firstMessage!(coordinator), ["startup"]);
    assert.deepEqual(
      [
        await hooks.prompts!.firstMessage!(agent("Explore")),
        await hooks.prompts!.firstMessage!(agent("Plan")),
      ],
      [["Look"], []],
    );
    journal.record({ type: "agent.compacted", agentId: "coordinator" });
    await until(() => notes.length === 1);
    await new Hooks(parts).start();
    assert.deepEqual(notes, ["compact", "resume"]);
  });

  it("send an agent back to work, but not for ever", async () => {
    const { hooks, coordinator } = await withHooks({ Stop: [group(`grep -o 'active":[a-z]*' >&2; exit 2`)] });
    assert.match((await hooks.agents!.beforeComplete!(coordinator, "Done", never))!, /active":false/);
    assert.match((await hooks.agents!.beforeComplete!(coordinator, "Done", never))!, /active":true/);
    await assert.rejects(hooks.agents!.beforeComplete!(coordinator, "Done", never), /maxStopHooks/);
  });

  it("of a definition hold for its agents alone", async () => {
    const own = { PreToolUse: [group("exit 2")], Stop: [group("echo Test it >&2; exit 2")] };
    const { hooks, coordinator, agent } = await withHooks(
      {},
      agentFile("a", `hooks: ${JSON.stringify(own)}`),
    );
    assert.equal((await hooks.calls!.beforeCall!(agent("a"), ls, never))?.decision, "deny");
    assert.match((await hooks.agents!.beforeComplete!(agent("a"), "", never))!, /SubagentStop.*Test it/);
    for (const other of [coordinator, agent("b")]) {
      assert.deepEqual(
        [
          await hooks.calls!.beforeCall!(other, ls, never),
          await hooks.agents!.beforeComplete!(other, "", never),
        ],
        [undefined, undefined],
      );
    }
  });

  it("may take ten minutes unless they set a timeout, and less where the user waits", async () => {
    const hooks = {
      PreToolUse: [group("a"), group({ command: "b", timeout: 5 })],
      UserPromptSubmit: [group("c")],
      SessionEnd: [group("d")],
    };
    const setup = await setupOf({ ".claude/settings.json": { hooks } });
    assert.deepEqual(
      setup.hooks.map(({ timeoutMs }) => timeoutMs),
      [600_000, 5000, 30_000, 1500],
    );
  });

  it("run in the shell that they name, which reads paths from its own variables", () => {
    const run = (shell: "bash" | "powershell", folder: string) =>
      commandOf(
        { type: "command", command: "go '${CLAUDE_PROJECT_DIR}'", shell },
        { CLAUDE_PROJECT_DIR: folder },
      );
    assert.deepEqual(run("powershell", "/a"), {
      command: "go '${env:CLAUDE_PROJECT_DIR}'",
      dialect: "powershell",
    });
    assert.deepEqual(run("bash", "/a"), { command: "go '/a'", dialect: "bash" });
    assert.equal(run("bash", "/it's $(x)").command, "go '${CLAUDE_PROJECT_DIR}'");
  });

  it("allow nothing with a reply that Claude Code would discard, and the user is told", async () => {
    const { decision, notices } = await adviceOf(
      prints({ hookSpecificOutput: { permissionDecision: "allow" } }),
    );
    assert.deepEqual([decision, /hookEventName/.test(notices)], [undefined, true]);
    assert.match(
      (await adviceOf(prints({ terminalSequence: "x" }))).notices,
      /terminalSequence, which Skein ignores/,
    );
  });

  it("notify the user of a request that has waited, but not of one that was answered", async () => {
    const { hooks, journal, path } = await withHooks({
      Notification: [group("cat >> told", "permission_prompt")],
    });
    const request = (requestId: string, tool: string) => ({ requestId, agentId: "coordinator", tool });
    mock.timers.enable({ apis: ["setTimeout"] });
    try {
      for (const one of [request("r1", "Edit"), request("r2", "Bash")])
        journal.record({
          type: "permission.asked",
          ...one,
          key: "",
          action: "",
          detail: "",
          reason: "",
          rules: [],
        });
      mock.timers.tick(5999);
      journal.record({
        type: "permission.answered",
        ...request("r1", "Edit"),
        decision: "allow",
        by: "user",
      });
      mock.timers.tick(1);
    } finally {
      mock.timers.reset();
    }
    await until(() => existsSync(path("told")) && readFileSync(path("told"), "utf8"));
    await hooks.close();
    assert.equal(
      JSON.parse(readFileSync(path("told"), "utf8")).message,
      "Skein needs your permission to use Bash",
    );
  });

  it("that Skein cannot run are reported", async () => {
    const hooks = {
      FileChanged: [group("x")],
      Stop: [{ command: "x" }, group({ type: "agent" })],
      PreToolUse: [group("x", "Bash(")],
    };
    const setup = await setupOf({ ".claude/settings.json": { hooks } });
    assert.deepEqual(
      [setup.hooks, setup.problems.map(({ severity }) => severity)],
      [[], ["info", "error", "warning", "error"]],
    );
  });
});
