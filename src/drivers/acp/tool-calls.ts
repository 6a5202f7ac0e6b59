/** Maps an external agent's tool call to the Skein tool call that does the same. */
import { resolve } from "node:path";
import type { ToolCallUpdate } from "@agentclientprotocol/sdk/unstable";
import * as z from "zod";
import { sketchDiff } from "../../features/files/index.js";
import type { Access } from "../../kernel/tools/access.js";
import { oneLine, quoteWord, shorten } from "../../platform/text.js";

export interface MappedCall {
  tool: string;
  /** In the form that the Skein tool takes, since hooks and rules read it. */
  input: Record<string, unknown>;
  subject: string;
  accesses: Access[];
  preview?: string;
}

const PREVIEW_BYTES = 64 * 1024;

const text = z.string().min(1).optional().catch(undefined);
/** The protocol leaves a call's input to the agent. These are the names that agents use. */
const rawInput = z
  .object({
    command: z
      .union([z.string().min(1), z.array(z.string()).min(1)])
      .optional()
      .catch(undefined),
    cmd: text,
    workdir: text,
    cwd: text,
    file_path: text,
    filePath: text,
    filepath: text,
    path: text,
    pattern: text,
    url: text,
    query: text,
  })
  .catch({});

/** `titleIsCommand` is for an agent that is known to title a command with its exact text. */
export function mapCall(call: ToolCallUpdate, cwd: string, titleIsCommand = false): MappedCall {
  const raw = rawInput.parse(call.rawInput);
  const mapped = mapByKind(call, raw, cwd, titleIsCommand);
  const given = raw.command ?? raw.cmd;
  // An editing tool's `command` is a word such as "create".
  if (!given || call.kind === "execute" || call.kind === "edit") return mapped;
  // The kind is optional, and agents call a command such as `cat` a read. The rules for commands hold all the same.
  const command = mapCommand(given, cwd, raw.workdir ?? raw.cwd);
  return { ...mapped, accesses: [...mapped.accesses, ...command.accesses], preview: detailsOf(call) };
}

function mapByKind(
  call: ToolCallUpdate,
  raw: z.infer<typeof rawInput>,
  cwd: string,
  titleIsCommand: boolean,
): MappedCall {
  const title = call.title ?? "";
  const diffs = call.content?.filter((part) => part.type === "diff") ?? [];
  const named = [
    raw.file_path,
    raw.filePath,
    raw.filepath,
    raw.path,
    ...[...(call.locations ?? []), ...diffs].map(({ path }) => path),
  ];
  const paths = [...new Set(named.flatMap((path) => (path ? resolve(cwd, path) : [])))];
  const [path] = paths;
  const onFiles = (tool: string, kind: "read" | "write", input: MappedCall["input"]): MappedCall => ({
    tool,
    input,
    subject: paths.join(", "),
    accesses: paths.map((one) => ({ kind, path: one })),
  });

  switch (call.kind) {
    case "execute": {
      const given = raw.command ?? raw.cmd ?? (titleIsCommand ? title : "");
      if (given) return mapCommand(given, cwd, raw.workdir ?? raw.cwd);
      // A title may only describe the command, so it cannot allow the call. A deny rule that matches it still holds.
      const unknown = unknownCall(call, "Bash");
      return title
        ? { ...unknown, accesses: [...unknown.accesses, { kind: "shell", command: title, dialect: "bash" }] }
        : unknown;
    }
    case "edit":
    case "delete":
    case "move": {
      if (!path) return unknownCall(call, "Edit");
      const [diff] = diffs;
      const mapped =
        diff && !diff.oldText
          ? onFiles("Write", "write", { file_path: path, content: diff.newText })
          : onFiles("Edit", "write", {
              file_path: path,
              old_string: diff?.oldText ?? undefined,
              new_string: diff?.newText,
            });
      const preview = diffs.map(({ oldText, newText }) => sketchChange(oldText ?? "", newText)).join("\n");
      return { ...mapped, preview: shorten(preview, PREVIEW_BYTES) || detailsOf(call) };
    }
    case "read":
      return path ? onFiles("Read", "read", { file_path: path }) : unknownCall(call, "Read");
    case "search": {
      const pattern = raw.pattern ?? raw.query ?? title;
      return path
        ? { ...onFiles("Grep", "read", { pattern, path }), subject: pattern }
        : raw.pattern
          ? { tool: "Grep", input: { pattern }, subject: pattern, accesses: [{ kind: "read", path: cwd }] }
          : unknownCall(call, "Grep");
    }
    case "fetch": {
      const { url, query } = raw;
      if (url) return { tool: "WebFetch", input: { url }, subject: url, accesses: [{ kind: "fetch", url }] };
      return query
        ? { tool: "WebSearch", input: { query }, subject: query, accesses: [{ kind: "search" }] }
        : unknownCall(call, "WebFetch");
    }
    default:
      return unknownCall(call, "Tool");
  }
}

/** A list is a program and its arguments. `folder` is where it runs, if the agent names one. */
export function mapCommand(given: string | string[], cwd: string, folder?: string | null): MappedCall {
  const line = typeof given === "string" ? given : commandLineOf(given);
  const place = resolve(cwd, folder ?? "");
  const command = place === cwd ? line : `cd ${quoteWord(place)} && ${line}`;
  return {
    tool: "Bash",
    input: { command },
    subject: command,
    accesses: [{ kind: "shell", command, dialect: "bash" }],
  };
}

/** Agents wrap a command in `bash -lc`. Rules are written for the command itself. */
function commandLineOf(words: string[]): string {
  const [shell = "", flag = "", script] = words;
  if (words.length === 3 && script && /^(\/(usr\/)?bin\/)?(ba|z)?sh$/.test(shell) && /^-l?c$/.test(flag))
    return script;
  return words.map((word) => (/^[\w@%+:,./-]+$/.test(word) ? word : quoteWord(word))).join(" ");
}

/** `tool` is the Skein tool of the same kind, so that a rule which denies that whole tool denies this call too. */
function unknownCall(call: ToolCallUpdate, tool: string): MappedCall {
  const what = oneLine(call.title || call.name || call.kind || "a call with no name");
  const given = z.record(z.string(), z.unknown()).catch({}).parse(call.rawInput);
  return {
    tool,
    input: { description: what, ...given },
    subject: what,
    accesses: [{ kind: "unknown", what }],
    preview: detailsOf(call),
  };
}

function detailsOf({ title, rawInput }: ToolCallUpdate): string {
  const input = JSON.stringify(rawInput ?? {}, undefined, 2);
  return shorten([title, input !== "{}" && input].filter(Boolean).join("\n"), PREVIEW_BYTES);
}

/** Agents often send the whole file before and after. The lines that both begin and end with are left out. */
function sketchChange(before: string, after: string): string {
  const [old, next] = [before.split("\n"), after.split("\n")];
  const shortest = Math.min(old.length, next.length);
  let [start, end] = [0, 0];
  while (start < shortest && old[start] === next[start]) start++;
  while (end < shortest - start && old.at(-1 - end) === next.at(-1 - end)) end++;
  const middle = (lines: string[]): string => lines.slice(start, lines.length - end).join("\n");
  return sketchDiff(middle(old), middle(next));
}
