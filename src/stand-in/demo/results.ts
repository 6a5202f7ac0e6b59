/** How the demo's scripts read what really happened. */
import type { Call, Conversation } from "../conversation.js";

/** A reload or an interrupt cut it off, so it says nothing about the work and is made again. */
export const wasCutOff = ({ isError, text }: Call): boolean =>
  isError && /unknown|interrupted/i.test(firstLine(text));

export function lastCall(
  own: Conversation,
  name: string,
  input: Record<string, unknown> = {},
): Call | undefined {
  const matches = (made: Call): boolean =>
    made.name === name && Object.entries(input).every(([key, value]) => made.input[key] === value);
  const made = own.calls.findLast(matches);
  return made && !wasCutOff(made) ? made : undefined;
}

export function firstLine(text: string): string {
  return text.trim().split("\n", 1)[0] ?? "";
}

/** The `.ts` files in a folder of `src` that a search listed, from the top of the project. */
export function sourcePaths({ text }: Call): string[] {
  return [...(text.replaceAll("\\", "/").match(/src\/\w+\/\w+\.ts$/gm) ?? [])].sort();
}

export interface Checked {
  /** False if the command was denied, or never got as far as its last line. */
  ran: boolean;
  passed: boolean;
  finding: string;
}

/** Reads the output of the sample project's `check.js`. */
export function checked({ text, isError }: Call): Checked {
  const verdict = /^\w+: (passed|FAILED)\s*$/m.exec(text)?.[1];
  const passed = verdict === "passed" && !isError;
  const cause = /^.*(error|✖).*$/im.exec(text)?.[0].trim() ?? firstLine(text);
  if (!verdict) return { ran: false, passed, finding: `did not run: ${firstLine(text)}` };
  return { ran: true, passed, finding: passed ? "passed" : `failed: ${cause}` };
}

export interface Ending {
  failed: boolean;
  report: string;
  branch?: string;
}

function field(xml: string, name: string): string | undefined {
  const text = new RegExp(`<${name}>([^]*?)</${name}>`).exec(xml)?.[1];
  return text?.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
}

/**
 * How a dispatch ended, whether its call waited or a notification came; undefined while the agent works.
 * `heading` is what its report holds, and an answer that it has only started does not.
 */
export function endingOf(own: Conversation, dispatch: Call, heading: RegExp): Ending | undefined {
  const words = dispatch.text.split(/[^\w-]+/);
  const notification = own.userTexts
    .flatMap((text) => text.match(/<task-notification>[^]*?<\/task-notification>/g) ?? [])
    .findLast((xml) => words.includes(field(xml, "task-id") ?? " "));
  if (notification) {
    const failed = field(notification, "status") !== "completed";
    const report = field(notification, "result") || (field(notification, "summary") ?? "");
    return { failed, report, branch: field(notification, "branch") };
  }
  if (!dispatch.isError && !heading.test(dispatch.text)) return undefined;
  return {
    failed: dispatch.isError,
    report: dispatch.text,
    branch: /\bskein\/[\w-]+/.exec(dispatch.text)?.[0],
  };
}
