import { join, posix } from "node:path";
import { sketchDiff } from "../../features/files/index.js";
import type { Access } from "../../kernel/tools/access.js";
import { OPEN_COMMAND, PROJECT, SAVE_COMMAND, WORKSPACE } from "./container.js";

/** The service's name for each tool that a remote agent can have. */
export const REMOTE_TOOLS = {
  Bash: "bash",
  Edit: "edit",
  Glob: "glob",
  Grep: "grep",
  Read: "read",
  WebFetch: "web_fetch",
  WebSearch: "web_search",
  Write: "write",
} as const;

export interface RemoteCall {
  callId: string;
  /** Skein's name for the tool. */
  tool: string;
  input: Record<string, unknown>;
}

export function localToolName(remoteName: string): string {
  return Object.entries(REMOTE_TOOLS).find(([, name]) => name === remoteName)?.[0] ?? remoteName;
}

const field = ({ input }: RemoteCall, name: string): string | undefined =>
  typeof input[name] === "string" ? input[name] : undefined;

/** Which of Skein's own two commands the call is, if it matches one exactly. */
export function ownCommandOf(call: RemoteCall): "open" | "save" | undefined {
  const command = call.tool === "Bash" && !call.input.restart ? field(call, "command")?.trim() : undefined;
  return command === OPEN_COMMAND ? "open" : command === SAVE_COMMAND ? "save" : undefined;
}

export function mayChangeFiles(call: RemoteCall): boolean {
  return ["Bash", "Edit", "Write"].includes(call.tool) && ownCommandOf(call) === undefined;
}

export function subjectOf(call: RemoteCall): string {
  const own = ownCommandOf(call);
  if (own) return own === "open" ? "Unpack the project" : "Save the changes";
  const subject = ["command", "file_path", "pattern", "url", "query"].flatMap(
    (name) => field(call, name) ?? [],
  );
  return subject[0]?.replaceAll(`${PROJECT}/`, "") ?? "";
}

/** Maps a container path to the local one, with `top` as the project. Paths outside the project are unchanged. */
export function localPath(path: string, top: string): string {
  const absolute = posix.resolve(WORKSPACE, path);
  return `${absolute}/`.startsWith(`${PROJECT}/`) ? join(top, absolute.slice(PROJECT.length)) : absolute;
}

/** What the call touches, for the gate to check. Throws if the call does not say. */
export function remoteAccessesOf(call: RemoteCall, top: string): Access[] {
  const needed = (name: string): string => {
    const value = field(call, name);
    if (value === undefined) throw new Error(`The call has no "${name}", so it cannot be checked.`);
    return value;
  };
  switch (call.tool) {
    case "Bash":
      if (call.input.restart === true && call.input.command === undefined) return [];
      return [{ kind: "shell", command: needed("command"), dialect: "bash" }];
    case "Edit":
    case "Write":
      return [{ kind: "write", path: localPath(needed("file_path"), top) }];
    case "Read":
      return [{ kind: "read", path: localPath(needed("file_path"), top) }];
    case "Glob":
    case "Grep":
      return [{ kind: "read", path: localPath(field(call, "path") ?? PROJECT, top) }];
    case "WebFetch":
      return [{ kind: "fetch", url: needed("url") }];
    case "WebSearch":
      return [{ kind: "search" }];
    default:
      throw new Error(`Skein does not know the tool ${call.tool}.`);
  }
}

export function previewOf(call: RemoteCall): string | undefined {
  if (call.tool === "Write")
    return `The whole file becomes:\n${sketchDiff("", field(call, "content") ?? "")}`;
  if (call.tool !== "Edit") return undefined;
  const diff = sketchDiff(field(call, "old_string") ?? "", field(call, "new_string") ?? "");
  return call.input.replace_all === true ? `At every match:\n${diff}` : diff;
}
