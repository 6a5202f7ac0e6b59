import { resolve } from "node:path";
import type { Access } from "../tools/access.js";
import type { GitScope } from "./shell/git.js";

export interface FileOperation {
  kind: "read" | "write";
  /** The path as the call gave it. */
  given: string;
  /** The path with symlinks resolved. */
  real: string;
  /** The file belongs to a command or landing that is checked itself, so only deny and ask rules apply to it. */
  implied?: boolean;
  /** The read reveals nothing, because the file is missing or the command is `cd`. */
  revealsNothing?: boolean;
  /** Set if the path is a folder and the command works on the files in it. */
  contents?: {
    /** False if the command picks some of the files, and its text does not say which. */
    all: boolean;
    /** Where those files are now, if that is elsewhere: the source of a copy, or the top of a repository. */
    from?: string;
    /** Set if the files come from git, so they need not be on disk. */
    git?: GitScope;
  };
  /** The folder that the command names, if the file was found in one. */
  within?: string;
}

export interface CommandOperation {
  kind: "command";
  /** The command as it is shown to the user. */
  text: string;
  program: string;
  /** What an allow rule may match, the narrowest first. */
  grantable: string[];
  /** The command with its variables or wrappers in front. A rule matches these only if it names the program. */
  wrapped: string[];
  /** What a deny or ask rule may match: every equivalent way to write the command. */
  spellings: string[];
  /** If the shell expands part of the command, the text before that part, in each equivalent form. */
  knownStarts: string[];
  readOnly: boolean;
  /** The real paths of the folders that it may run in. */
  folders: string[];
  /** The real paths of arguments that may lead out of its folder. */
  mentions: string[];
  /** The real paths that it removes or empties. */
  removes: string[];
  /** The files that the command is known to read or write. Each is also a separate operation. */
  files: FileOperation[];
  /** The command prints or copies a file whose name is known only at run time, as in `cat $FILE`. */
  readsUnknownFile: boolean;
  /** The command does nothing except change `files`. */
  onlyEdits: boolean;
  /** Only an allow rule without wildcards can allow this command. */
  needsExactRule: boolean;
}

/** One thing that a call does and needs permission for, with its paths and commands resolved. */
export type Operation =
  | FileOperation
  | CommandOperation
  /** Shell source that could not be parsed, or is PowerShell, with a guess at the commands in it. */
  | { kind: "source"; dialect: "bash" | "powershell"; text: string; guesses: string[] }
  /** Only a sandboxed command's connection has a `port`. */
  | { kind: "fetch"; host: string; port?: number }
  | Extract<
      Access,
      { kind: "search" | "mcp" | "skill" | "dispatch" | "job" | "unknown" | "worktree" | "land" }
    >;

export async function fileOperation(
  kind: FileOperation["kind"],
  path: string,
  disk: Disk,
): Promise<FileOperation> {
  const real = await disk.realPath(path);
  return { kind, given: resolve(path), real, revealsNothing: kind === "read" && !(await disk.exists(real)) };
}

export function changesNothing(op: Operation): boolean {
  if (op.kind === "command" || op.kind === "mcp") return op.readOnly === true;
  return !["write", "source", "unknown", "worktree", "land"].includes(op.kind);
}

/** What the gate needs to know of the file system. */
export interface Disk {
  /** Resolves every symlink in a path. The path need not exist. */
  realPath(path: string): Promise<string>;
  /** Lists a folder. Returns undefined if the path is not a folder. */
  list(path: string): Promise<{ name: string; kind: "file" | "folder" | "link" }[] | undefined>;
  exists(path: string): Promise<boolean>;
}

/** Absolute paths of files in the repository that holds `folder`. Undefined if git cannot list them in time. */
export type ListGitFiles = (folder: string, scope: GitScope) => Promise<string[] | undefined>;
