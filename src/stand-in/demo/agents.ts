/** The replies of the demo's subagents. Each is worked out afresh from the tool results so far. */
import type { Call, Conversation } from "../messages/conversation.js";
import { call, say, type Reply } from "../messages/replies.js";
import { FLAWS } from "./sample-files.js";

export const CHECK = "node check.js";

export function explorer(own: Conversation): Reply {
  const search = lastCall(own, "Grep");
  if (!search) {
    const untyped = String.raw`^export function \w+\([^:]*\) \{`;
    return [
      call("Read", { file_path: "tsconfig.json" }),
      call("Grep", { pattern: untyped, glob: "*.ts", output_mode: "files_with_matches", head_limit: 1000 }),
    ];
  }
  if (search.isError) return `Survey: the search failed. ${firstLine(search.text)}`;
  const folders = sourcePaths(search).map((path) => path.slice(0, path.lastIndexOf("/")));
  if (folders.length === 0) return "Survey: no function has untyped parameters.";
  const lines = [...new Set(folders)].map(
    (folder) => `- ${folder}: ${folders.filter((f) => f === folder).length} files`,
  );
  return `Survey: ${folders.length} files have functions with untyped parameters.\n\n${lines.join("\n")}`;
}

export function planner(own: Conversation): Reply {
  const search = lastCall(own, "Grep");
  if (!search)
    return call("Grep", {
      pattern: String.raw`from "\.\./\w+/`,
      glob: "*.ts",
      output_mode: "files_with_matches",
    });
  if (search.isError) return `Plan: I could not read the imports. ${firstLine(search.text)}`;
  const crossing = sourcePaths(search);
  const order =
    crossing.length === 0
      ? "no folder imports another, so all can be done at once."
      : `${crossing.join(", ")} import from other folders, so only the combined check will tell.`;
  const folders = own.firstText.match(/^- src\/\w+: \d+ files$/gm) ?? [];
  return `Plan: ${order}\n\n${folders.join("\n")}\n\nThe file that matters most is src/item.ts.`;
}

/** The next call for a file, given the last one on it. A file that was cut off is read again. */
function nextOn(file_path: string, last: Call | undefined): Reply[] {
  if (!last || wasCutOff(last)) return [call("Read", { file_path })];
  const flaw = last.name === "Read" && FLAWS.find(({ loose }) => last.text.includes(firstLine(loose)));
  return flaw ? [call("Edit", { file_path, old_string: flaw.loose, new_string: flaw.strict })] : [];
}

export function worker(own: Conversation, folder: string): Reply {
  const listing = lastCall(own, "Glob");
  if (!listing) return call("Glob", { pattern: `${folder}/*.ts` });
  const { calls } = own;
  const paths = sourcePaths(listing);
  const latest = paths.map((path) => calls.findLast(({ input }) => input.file_path === path));
  const next = paths.flatMap((path, i) => nextOn(path, latest[i]));
  if (next.length > 0) return next;

  const command = `${CHECK} types ${folder}`;
  const check = lastCall(own, "Bash");
  if (!check) return call("Bash", { command, description: `Compile ${folder} in strict mode` });
  const changed = paths.filter((_, i) => latest[i]?.name === "Edit" && !latest[i].isError);
  const issues = [listing, ...latest].flatMap((made) =>
    made?.isError ? `${made.name}: ${firstLine(made.text)}` : [],
  );
  return [
    `Scope: ${folder}.`,
    `Result: changed ${changed.length} of ${paths.length} files. \`${command}\` ${checked(check).finding}`,
    `Files changed: ${changed.join(", ") || "none"}.`,
    `Issues: ${[...new Set(issues)].join(" ") || (checked(check).passed ? "none." : "the compiler has not passed this.")}`,
  ].join("\n\n");
}

export function verifier(own: Conversation): Reply {
  const commands = [...own.firstText.matchAll(/`(node check\.js \w+)`/g)].map(([, command = ""]) => command);
  const checks = [];
  for (const command of commands) {
    const made = lastCall(own, "Bash", { command });
    if (!made) return call("Bash", { command, description: "Check the combined result" });
    checks.push({ command, ...checked(made) });
  }
  const ran = checks
    .filter(({ ran }) => ran)
    .map(({ command, passed, finding }) => ({ command, passed, finding }));
  const verdict = ran.some(({ passed }) => !passed)
    ? "FAIL"
    : ran.length < checks.length
      ? "PARTIAL"
      : "PASS";
  const given = lastCall(own, "StructuredOutput");
  if (!given) return call("StructuredOutput", { verdict, checks: ran });
  const lines = checks.map(({ command, finding }) => `- \`${command}\` ${finding}`);
  if (given.isError) lines.push(`- The verdict was not accepted: ${firstLine(given.text)}`);
  return say(`Verdict: ${given.isError && verdict === "PASS" ? "PARTIAL" : verdict}\n\n${lines.join("\n")}`);
}

/** A call that a reload or an interrupt cut off says nothing about the work, so it is made again. */
const wasCutOff = ({ isError, text }: Call): boolean =>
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
function sourcePaths({ text }: Call): string[] {
  return [...(text.replaceAll("\\", "/").match(/src\/\w+\/\w+\.ts$/gm) ?? [])].sort();
}

export interface CheckResult {
  /** False if the command was denied, or never got as far as its last line. */
  ran: boolean;
  passed: boolean;
  finding: string;
}

/** Reads the output of the sample project's `check.js`. */
function checked({ text, isError }: Call): CheckResult {
  const verdict = /^\w+: (passed|FAILED)\s*$/m.exec(text)?.[1];
  const passed = verdict === "passed" && !isError;
  const cause = /^.*(error|✖).*$/im.exec(text)?.[0].trim() ?? firstLine(text);
  if (!verdict) return { ran: false, passed, finding: `did not run: ${firstLine(text)}` };
  return { ran: true, passed, finding: passed ? "passed" : `failed: ${cause}` };
}

export interface AgentResult {
  failed: boolean;
  report: string;
  branch?: string;
}

function field(xml: string, name: string): string | undefined {
  const text = new RegExp(`<${name}>([^]*?)</${name}>`).exec(xml)?.[1];
  return text?.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
}

/**
 * How a dispatch ended, from its call's result or from a notification. Undefined while the agent works. `heading`
 * matches the agent's report, but not a result that says only that the agent has started.
 */
export function agentResultOf(own: Conversation, dispatch: Call, heading: RegExp): AgentResult | undefined {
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
