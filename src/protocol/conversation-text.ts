/** The words for the parts of a conversation, which the editor and the terminal share. */
import type { Entry } from "./transcript.js";

export type Call = Extract<Entry, { type: "call" }>;
export type Result = Extract<Entry, { type: "result" }>;

/** The word that can be completed: a mention anywhere, or a command at the very start. */
export const WORD_AT_CARET = /(?<=^|\s)@(?:"[^"\n]*(?:"\S*)?|\S*)$|^\/\S*$/;

const SUBJECT_FIELDS = [
  "command",
  "file_path",
  "notebook_path",
  "pattern",
  "url",
  "query",
  "subject",
  "description",
  "to",
  "taskId",
  "task_id",
  "skill",
  "team_name",
  "name",
  "scriptPath",
];

function fieldsOf({ input }: Call): Record<string, unknown> {
  return typeof input === "object" ? { ...input } : {};
}

/** The command, path or pattern that a call is about. Empty if it has none. */
export function subjectOf(call: Call): string {
  const fields = fieldsOf(call);
  return SUBJECT_FIELDS.map((name) => fields[name]).find((value) => typeof value === "string") ?? "";
}

/** All of a call's input, with each field on a line of its own. */
export function inputText(call: Call): string {
  return Object.entries(fieldsOf(call))
    .map(([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`)
    .join("\n");
}

/** A unified diff without the lines that name its file. */
export function hunksOf(diff: string): string {
  return diff.slice(Math.max(0, diff.search(/^@@/m)));
}

/** The one-line summary in the notification that a task has ended. */
export function summaryOf(notification: string): string {
  const summary = /<summary>([^<]*)<\/summary>/.exec(notification)?.[1];
  return summary?.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&") ?? "A task ended";
}
