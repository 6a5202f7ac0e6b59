import { constants } from "node:fs";
import { access } from "node:fs/promises";
import nativePath, { posix, win32 } from "node:path";
import type { Environment } from "../environment.js";

/**
 * A shell starts without a command and reads one from stdin. This way it does nothing until the host has journalled it,
 * it exits if the host dies first, and commands have no length limit and need no quoting.
 */
export interface Shell {
  file: string;
  args: string[];
  /** Encodes a command for the shell's stdin, with a terminator so that a truncated command never runs. */
  encode(command: string): string;
}

export interface ShellOptions {
  /** What follows the command on the pipe is the command's own input. */
  input: boolean;
  /** Redirects stderr to stdout, which keeps the two in order. */
  merged: boolean;
  /** Bash ends what the command leaves running, just before it exits. */
  endsLeftovers: boolean;
}

const POWERSHELL_READER = [
  "$line = [Console]::In.ReadLine()",
  "if (-not $line -or -not $line.EndsWith('.')) { exit 125 }",
  "[Console]::OutputEncoding = [Text.UTF8Encoding]::new($false)",
  "$ProgressPreference = 'SilentlyContinue'",
  "Invoke-Expression ([Text.Encoding]::UTF8.GetString([Convert]::FromBase64String($line.TrimEnd('.')))) | Out-Default",
  "if ($skeinFailed) { if ($LASTEXITCODE) { exit $LASTEXITCODE } else { exit 1 } }",
].join("; ");

export async function openShell(dialect: Dialect, env: Environment, options: ShellOptions): Promise<Shell> {
  if (dialect === "powershell") {
    const file = await firstProgram(powerShellPlaces(env));
    if (!file) throw new Error("PowerShell is not installed. Use Bash.");
    return {
      file,
      args: ["-NoProfile", "-NonInteractive", "-Command", POWERSHELL_READER],
      encode: (command) => `${Buffer.from(`${command}\n$skeinFailed = -not $?`).toString("base64")}.\n`,
    };
  }
  const redirects = `${options.input ? "" : " </dev/null"}${options.merged ? " 2>&1" : ""}`;
  // The subshell keeps the command's own `exit`, `exec` and traps from skipping the signal. `-$$` is the group that
  // this shell leads, so no other process can get it.
  const run = options.endsLeftovers
    ? `(eval -- "$skein_command"); status=$?; trap '' TERM; kill -s TERM -- -$$ 2>/dev/null; exit $status`
    : 'eval -- "$skein_command"';
  const reader = `IFS= read -r -d '' skein_command || exit 125; exec${redirects}; ${run}`;
  // Node's pipes are sockets, so without --norc Bash would assume a remote login and read ~/.bashrc.
  return { file: await findBash(env), args: ["--norc", "-c", reader, "bash"], encode: (text) => `${text}\0` };
}

export async function findBash(env: Environment): Promise<string> {
  const file = await firstProgram(bashPlaces(env, process.platform));
  if (file) return file;
  throw new Error(
    process.platform === "win32"
      ? "Skein runs commands with Bash. Install Git for Windows, or name its bash.exe in CLAUDE_CODE_GIT_BASH_PATH."
      : "Skein runs commands with Bash. Install it, and try again.",
  );
}

/** Where Bash may be, best first. On Windows the bash.exe on the PATH is often WSL's, which sees other files. */
export function bashPlaces(env: Environment, platform: NodeJS.Platform): string[] {
  if (platform !== "win32") return [...onPath(env, "bash", posix), "/bin/bash"];
  const named = variable(env, "CLAUDE_CODE_GIT_BASH_PATH")?.replace(/^\s*"?|"?\s*$/g, "");
  const ownPrograms = variable(env, "LOCALAPPDATA");
  const installations = [
    // git.exe is in `cmd` or in `mingw64\bin`.
    ...onPath(env, "git.exe", win32).map((git) =>
      git.replace(/\\((mingw|clangarm)\d+\\)?\w+\\git\.exe$/i, ""),
    ),
    win32.join(variable(env, "ProgramFiles") ?? "C:\\Program Files", "Git"),
    ...(ownPrograms ? [win32.join(ownPrograms, "Programs", "Git")] : []),
  ];
  return [
    ...(named && win32.isAbsolute(named) ? [named] : []),
    ...installations.map((folder) => win32.join(folder, "bin", "bash.exe")),
  ];
}

export function powerShellPlaces(env: Environment): string[] {
  const names = process.platform === "win32" ? ["pwsh.exe", "powershell.exe"] : ["pwsh"];
  return names.flatMap((name) => onPath(env, name));
}

export function findProgram(env: Environment, name: string): Promise<string | undefined> {
  return firstProgram(programPlaces(env, name, process.platform));
}

/** On Windows, a file with the bare name is a script for Git Bash, such as npm installs. */
export function programPlaces(env: Environment, name: string, platform: NodeJS.Platform): string[] {
  if (platform !== "win32") return onPath(env, name, posix);
  return onPath(env, name, win32).flatMap((place) => [`${place}.exe`, place]);
}

/** Lists a program's possible paths. Relative PATH entries are skipped, so that a project cannot supply the shell. */
function onPath(env: Environment, name: string, path = nativePath): string[] {
  const folders = (variable(env, "PATH") ?? "").split(path.delimiter);
  return folders.filter((folder) => path.isAbsolute(folder)).map((folder) => path.join(folder, name));
}

/** Looks up a variable ignoring case, because a copy of the Windows environment has names such as `Path`. */
function variable(env: Environment, name: string): string | undefined {
  return env[name] ?? Object.entries(env).find(([key]) => key.toLowerCase() === name.toLowerCase())?.[1];
}

async function firstProgram(places: string[]): Promise<string | undefined> {
  const found = await Promise.allSettled(places.map((place) => access(place, constants.X_OK)));
  return places.find((_, index) => found[index]?.status === "fulfilled");
}

export type Dialect = "bash" | "powershell";
