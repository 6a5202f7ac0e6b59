/** The replies of the demo's subagents. Each is worked out afresh from the tool results so far. */
import type { Call, Conversation } from "../conversation.js";
import { call, say, type Reply } from "../replies.js";
import { FLAWS } from "./flaws.js";
import { checked, firstLine, lastCall, sourcePaths, wasCutOff } from "./results.js";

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
