import { resolve } from "node:path";
import type { Access } from "../tools/access.js";
import { shellOperations, type ShellSurroundings } from "./shell-operations.js";

export interface FileOperation {
  kind: "read" | "write";
  /** As it was named. */
  given: string;
  /** Through symlinks. */
  real: string;
  /** It comes with a command or a landing that needs allowing by itself, so only restrictions apply. */
  implied?: boolean;
  /** A read that tells the agent nothing, because nothing is there or the shell only moves there. */
  revealsNothing?: boolean;
  /** It is a folder, and the command works on the files in it. */
  contents?: {
    /** Otherwise the command picks some of them, and its text does not tell which. */
    all: boolean;
    /** Where those files are now, if that is elsewhere: the source of a copy, or the top of a repository. */
    from?: string;
    /** They come out of git, and need not be on disk. */
    git?: GitScope;
  };
  /** The folder that the command names, if the file was found in one. */
  within?: string;
}

export interface CommandOperation {
  kind: "command";
  /** For people. */
  text: string;
  program: string;
  /** What an allow rule may match, the narrowest first. */
  grantable: string[];
  /** The same with variables or wrappers before it. A rule for these must name the program. */
  wrapped: string[];
  /** What a deny or ask rule may match: every way to spell it. */
  spellings: string[];
  /** If the shell fills in a part of it, the ways to spell what comes before that part. */
  knownStarts: string[];
  readOnly: boolean;
  /** The real paths of the folders that it may run in. */
  folders: string[];
  /** The real paths of arguments that may lead out of its folder. */
  mentions: string[];
  /** The real paths that it removes or empties. */
  removes: string[];
  /** The files that it is known to read or write. Each is a need of its own too. */
  files: FileOperation[];
  /** It prints or copies a file whose name the shell fills in, as `cat $FILE` and `xargs cat` do. */
  readsUnknownFile: boolean;
  /** It does nothing but change those files. */
  onlyEdits: boolean;
  /** An allow rule with a wildcard does not cover it. */
  needsExactRule: boolean;
}

/** One thing that a call must be allowed, with all looked up that the decision depends on. */
export type Operation =
  | FileOperation
  | CommandOperation
  /** Shell source that could not be parsed, or is PowerShell, with a guess at the commands in it. */
  | { kind: "source"; dialect: "bash" | "powershell"; text: string; guesses: string[] }
  /** Only a sandboxed command's connection has a `port`. */
  | { kind: "fetch"; host: string; port?: number }
  | Extract<Access, { kind: "search" | "mcp" | "skill" | "dispatch" | "worktree" | "land" }>;

export async function fileOperation(
  kind: FileOperation["kind"],
  path: string,
  disk: Disk,
): Promise<FileOperation> {
  const real = await disk.realPath(path);
  return { kind, given: resolve(path), real, revealsNothing: kind === "read" && !(await disk.exists(real)) };
}

export async function operationsOf(access: Access, around: ShellSurroundings): Promise<Operation[]> {
  switch (access.kind) {
    case "read":
    case "write":
      return [await fileOperation(access.kind, access.path, around.disk)];
    case "shell":
      return shellOperations(access.command, access.dialect, around);
    case "fetch":
      if (!URL.canParse(access.url)) throw new Error(`${access.url} is not a URL. Write it with https://.`);
      return [{ kind: "fetch", host: new URL(access.url).hostname }];
    case "connect":
      return [{ ...access, kind: "fetch" }];
    case "land": {
      const files = access.paths.map((path) =>
        fileOperation("write", resolve(around.cwd, path), around.disk),
      );
      return [access, ...(await Promise.all(files)).map((file) => ({ ...file, implied: true }))];
    }
    default:
      return [access];
  }
}

export function changesNothing(op: Operation): boolean {
  if (op.kind === "command" || op.kind === "mcp") return op.readOnly === true;
  return !["write", "source", "worktree", "land"].includes(op.kind);
}

export interface FolderEntry {
  name: string;
  kind: "file" | "folder" | "link";
}

/** What the gate needs to know of the file system. */
export interface Disk {
  /** Where a path leads, through every symlink. It need not exist. */
  realPath(path: string): Promise<string>;
  /** What is in a folder. Undefined for anything else. */
  list(path: string): Promise<FolderEntry[] | undefined>;
  exists(path: string): Promise<boolean>;
}

/** `changed` files differ from the last commit, `present` ones could be committed, and `ever` adds all history. */
export type GitScope = "changed" | "present" | "ever";

/** Absolute paths of files in the repository that holds `folder`. Undefined if git cannot list them in time. */
export type ListGitFiles = (folder: string, scope: GitScope) => Promise<string[] | undefined>;
