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
  /** Skein's name for it. */
  tool: string;
  input: Record<string, unknown>;
}

export function toolNamed(remoteName: string): string {
  return Object.entries(REMOTE_TOOLS).find(([, name]) => name === remoteName)?.[0] ?? remoteName;
}

const field = ({ input }: RemoteCall, name: string): string | undefined =>
  typeof input[name] === "string" ? input[name] : undefined;

/** Skein's own two commands, to the letter. */
export function errandOf(call: RemoteCall): "open" | "save" | undefined {
  const command = call.tool === "Bash" && !call.input.restart ? field(call, "command")?.trim() : undefined;
  return command === OPEN_COMMAND ? "open" : command === SAVE_COMMAND ? "save" : undefined;
}

export function mayChangeFiles(call: RemoteCall): boolean {
  return ["Bash", "Edit", "Write"].includes(call.tool) && errandOf(call) === undefined;
}

export function subjectOf(call: RemoteCall): string {
  const errand = errandOf(call);
  if (errand) return errand === "open" ? "Unpack the project" : "Save the changes";
  const subject = ["command", "file_path", "pattern", "url", "query"].flatMap(
    (name) => field(call, name) ?? [],
  );
  return subject[0]?.replaceAll(`${PROJECT}/`, "") ?? "";
}

/** The same file here as a path in the container, where `top` stands for the project. Other paths stay as they are. */
export function localPath(path: string, top: string): string {
  const absolute = posix.resolve(WORKSPACE, path);
  return `${absolute}/`.startsWith(`${PROJECT}/`) ? join(top, absolute.slice(PROJECT.length)) : absolute;
}

/** What the gate is to judge. Throws if the call does not say what it touches. */
export function accessesOf(call: RemoteCall, top: string): Access[] {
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
