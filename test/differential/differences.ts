import type { Case, Observation } from "./programs.js";

export interface Pair {
  call: Case;
  skein: Observation;
  claude: Observation;
}

type Differences = Record<string, (pair: Pair) => boolean>;

const commandOf = ({ call }: Pair) => (call.tool === "Bash" ? String(call.input.command) : "");

/** Skein refuses a call that Claude Code runs. Each key starts a row of docs/claude-code.md. */
export const STRICTER: Differences = {
  "Plan mode": ({ skein }) => skein.result.includes("In plan mode"),
  "A `Read` or `Edit` rule, for a command": (pair) =>
    commandOf(pair) !== "" && /(deny|ask) rule (Read|Edit)\(/.test(pair.skein.result),
  "A deny or ask rule `Write(PATH)`": ({ skein }) => /(deny|ask) rule Write\(/.test(skein.result),
  "An ask rule `Agent(NAME)`": ({ skein }) => skein.result.includes("ask rule Agent("),
  'A hook with `"if": "Edit(PATH)"`': ({ call, skein }) =>
    call.tool === "Write" && skein.result === "[[guarded]]",
};

/**
 * An allow rule says what Skein does, and Claude Code does not apply it and wants to ask. These never excuse a call
 * that a deny rule, an ask rule or a hook has stopped in Claude Code.
 */
export const UNASKED: Differences = {
  "An allowed command inside": (pair) => /^\(|\$\(|^bash -c /.test(commandOf(pair)),
  "An allowed command with extra spaces": (pair) => /\w {2}\w/.test(commandOf(pair)),
  "An allow rule `Write(PATH)`": ({ call }) =>
    call.tool === "Write" && String(call.input.file_path).includes("/project/docs/"),
};

/** Claude Code's words when a call needs an approval that no rule or hook has demanded. */
export const WANTS_APPROVAL = /can't be checked|requires approval|haven't granted it yet|don't ask mode/;

/** Fields of a hook's input that differ from run to run, or hold a program's own words. Both must give them. */
export const OWN_VALUES = [
  ...[
    "session_id",
    "prompt_id",
    "transcript_path",
    "agent_transcript_path",
    "agent_id",
    "agentId",
    "tool_use_id",
  ],
  ...[
    "duration_ms",
    "totalDurationMs",
    "totalTokens",
    "usage",
    "context_window",
    "permission_suggestions",
    "globs",
  ],
  "error",
];

/** Fields that Claude Code gives but does not document, and Skein leaves out. Each is named in docs/claude-code.md. */
export const LEFT_OUT = [
  ...["mcp_server", "noOutputExpected", "allowedTools", "statusChange", "updatedFields", "canContinueAgent"],
  ...["adviceNotes", "harnessNoteCount", "harnessTailCount", "harnessSectionHash"],
];
