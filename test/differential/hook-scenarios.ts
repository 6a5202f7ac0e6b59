import { Dice } from "../soak/dice.js";
import { ECHO_SERVER } from "../support/echo-server.js";
import { PROJECT, ROOT, type Case, type Scenario } from "./programs.js";

const CASES = 24;
const prints = (reply: object) => `echo '${JSON.stringify(reply)}'`;
const says = (hookEventName: string, fields: object) =>
  prints({ hookSpecificOutput: { hookEventName, ...fields } });
const on = (command: string, more = {}) => ({ hooks: [{ type: "command", command, ...more }] });

/** What a hook may do at each event. `mark` is text that the model may or may not get as a result. */
function behaviours(mark: string, rewritten: string): Record<string, string[]> {
  const pre = (permissionDecision: string, more = {}) => says("PreToolUse", { permissionDecision, ...more });
  const answer = (decision: object) => says("PermissionRequest", { decision });
  return {
    PreToolUse: [
      `echo ${mark}`,
      `echo ${mark} >&2; exit 2`,
      `echo ${mark} >&2; exit 1`,
      pre("allow"),
      `${pre("allow")}; exit 1`,
      `${pre("allow")}; echo ${mark} >&2; exit 2`,
      `echo hello; ${pre("allow")}`,
      pre("Allow"),
      pre("ask"),
      pre("deny", { permissionDecisionReason: mark }),
      `${pre("deny", { permissionDecisionReason: mark })}; exit 1`,
      pre("allow", { updatedInput: { command: rewritten } }),
      says("PreToolUse", { additionalContext: mark }),
      says("PostToolUse", { permissionDecision: "allow" }),
      prints({ hookSpecificOutput: { permissionDecision: "allow" } }),
      prints({ permissionDecision: "allow" }),
      prints({ decision: "approve" }),
      prints({ decision: "approve", systemMessage: 5 }),
      prints({ decision: "block", reason: mark }),
    ],
    PermissionRequest: [
      answer({ behavior: "allow" }),
      answer({ behavior: "allow", updatedInput: { command: rewritten } }),
      answer({ behavior: "deny", message: mark }),
      prints({ decision: "approve" }),
      `echo ${mark} >&2; exit 2`,
    ],
    PostToolUse: [
      `echo ${mark}`,
      `echo ${mark} >&2; exit 2`,
      prints({ decision: "block", reason: mark }),
      prints({ systemMessage: mark }),
      says("PostToolUse", { additionalContext: mark }),
      says("PostToolUse", {
        updatedToolOutput: { stdout: mark, stderr: "", interrupted: false, isImage: false },
      }),
    ],
  };
}

/** Each case has one or two hooks of its own, with a random matcher, `if` and reply, beside random rules. */
export function hookScenario(seed: number): Scenario {
  const dice = new Dice(`hooks ${seed}`);
  const files: Scenario["files"] = {};
  const hooks: Record<string, object[]> = { PreToolUse: [], PermissionRequest: [], PostToolUse: [] };
  const permissions: Record<string, string[]> = { allow: [], ask: [], deny: [], none: [] };
  const cases = Array.from({ length: CASES }, (_, n): Case => {
    const program = `job${String(n).padStart(2, "0")}`;
    files[`bin/${program}`] = `#!/bin/sh\necho "[[${program} $*]]"`;
    const effect = dice.weighted({ allow: 4, none: 5, ask: 1, deny: 1 });
    permissions[effect]!.push(`Bash(${program} *)`);
    const own = dice
      .some(1, 2, () => dice.weighted({ PreToolUse: 6, PermissionRequest: 2, PostToolUse: 3 }))
      .map((event, k) => {
        const script = dice.pick(behaviours(`[[said-${n}-${k}]]`, `${program} rewritten`)[event]!);
        const matcher = dice.pick([
          "Bash",
          "Bash",
          "",
          "*",
          "Edit|Bash",
          "Edit, Bash",
          "^Ba",
          "Ba.*",
          "bash",
          "Bas",
          "Read",
        ]);
        files[`hooks/${n}-${k}.sh`] = script;
        const path = `${ROOT}/hooks/${n}-${k}.sh`;
        const form = dice.chance(0.3)
          ? on("bash", { args: [path], if: `Bash(${program} *)` })
          : on(`bash ${path}`, { if: `Bash(${program} *)` });
        hooks[event]!.push({ matcher, ...form });
        return `${event} "${matcher}": ${script}`;
      });
    const command = dice.pick(["# a", "# a", "# a", "ls && # a"]).replace("#", program);
    return { tool: "Bash", input: { command }, note: [`rule: ${effect}`, ...own].join(" / ") };
  });
  const { none, ...rules } = permissions;
  const mode = seed % 3 === 2 ? "dontAsk" : "default";
  return {
    name: `hooks ${seed}, in ${mode}`,
    mode,
    files: { ...files, "project/.claude/settings.json": { hooks, permissions: rules } },
    cases,
  };
}

/** Every kind of tool and event once, for what hooks are given and what they add. */
export const inputScenario: Scenario = {
  name: "the input of each event",
  prompt: "/start now",
  // The Stop hook sends the agent back once.
  requests: 21,
  mode: "acceptEdits",
  allow: ["mcp__db", "Bash(stage)"],
  files: {
    "project/a.txt": "one\ntwo\nthree\n",
    "project/b.txt": "old\n",
    "project/.claude/commands/start.md": "[[start $ARGUMENTS]]",
    "project/.mcp.json": { mcpServers: { db: { command: process.execPath, args: [`${ROOT}/server.cjs`] } } },
    "server.cjs": ECHO_SERVER,
    "bin/stage": '#!/bin/sh\necho "[[stage $STAGE]]"',
    "project/.claude/settings.json": {
      enableAllProjectMcpServers: true,
      effortLevel: "medium",
      hooks: {
        SessionStart: [
          on('echo "[[start in $CLAUDE_PROJECT_DIR]]"; echo "export STAGE=test" >> "$CLAUDE_ENV_FILE"'),
        ],
        UserPromptSubmit: [on("echo [[submitted]]")],
        UserPromptExpansion: [
          { matcher: "start", ...on(says("UserPromptExpansion", { additionalContext: "[[expanded]]" })) },
        ],
        PreToolUse: [
          { matcher: "Bash", ...on("echo [[piped]] >&2; exit 2", { if: "Bash(tr *)" }) },
          { matcher: "Write", ...on("echo [[guarded]] >&2; exit 2", { if: "Edit(docs/**)" }) },
          {
            matcher: "Bash",
            hooks: [
              {
                type: "mcp_tool",
                if: "Bash(pwd)",
                server: "db",
                tool: "echo",
                input: { text: '{"decision":"block","reason":"[[no ${tool_input.command}]]"}' },
              },
            ],
          },
        ],
        PostToolUseFailure: [
          { matcher: "Bash|Read", ...on(says("PostToolUseFailure", { additionalContext: "[[failed]]" })) },
        ],
        PostToolBatch: [
          on(`grep -q b.txt && ${says("PostToolBatch", { additionalContext: "[[batch]]" })}; true`),
        ],
        SubagentStart: [on(says("SubagentStart", { additionalContext: "[[briefed]]" }))],
        TaskCreated: [on("grep -q TICKET || { echo [[no ticket]] >&2; exit 2; }")],
        Stop: [on(`grep -q 'active":true' || { echo [[not yet]] >&2; exit 2; }`)],
      },
    },
  },
  cases: [
    { tool: "Read", input: { file_path: "a.txt" } },
    { tool: "Edit", input: { file_path: `${PROJECT}/a.txt`, old_string: "two", new_string: "2" } },
    { tool: "Read", input: { file_path: `${PROJECT}/a.txt`, offset: 2, limit: 1 } },
    { tool: "Read", input: { file_path: `${PROJECT}/b.txt` } },
    { tool: "Write", input: { file_path: `${PROJECT}/b.txt`, content: "new\n" } },
    { tool: "Write", input: { file_path: `${PROJECT}/docs/c.txt`, content: "new\n" } },
    { tool: "Write", input: { file_path: `${PROJECT}/pkg/docs/c.txt`, content: "new\n" } },
    { tool: "Read", input: { file_path: `${PROJECT}/gone.txt` } },
    { tool: "Bash", input: { command: "echo out; echo err >&2", description: "Print" } },
    { tool: "Bash", input: { command: "cat gone.txt" } },
    { tool: "Bash", input: { command: "echo a | tr a b" } },
    { tool: "Bash", input: { command: "pwd" } },
    { tool: "Bash", input: { command: "stage" } },
    { tool: "Bash", input: { command: "stage again" } },
    { tool: "mcp__db__echo", input: { text: "hello" } },
    { tool: "TaskCreate", input: { subject: "TICKET-1", description: "First" } },
    { tool: "TaskUpdate", input: { taskId: "1", status: "completed" } },
    { tool: "TaskCreate", input: { subject: "Other", description: "Second" } },
    {
      tool: "Agent",
      input: {
        description: "Help",
        prompt: "SUBTASK",
        subagent_type: "general-purpose",
        run_in_background: false,
      },
    },
  ],
};

/** A hook that says to stop, or refuses the message, leaves the model no further call. */
export const stopScenarios: Scenario[] = ["UserPromptSubmit", "PreToolUse", "PostToolUse"].map((event) => ({
  name: `continue: false at ${event}`,
  requests: event === "UserPromptSubmit" ? 0 : 1,
  files: {
    "project/.claude/settings.json": {
      hooks: { [event]: [on(prints({ continue: false, stopReason: "Enough" }))] },
    },
  },
  cases: ["ls", "pwd"].map((command) => ({ tool: "Bash", input: { command } })),
}));
