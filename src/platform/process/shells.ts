import { constants } from "node:fs";
import { access } from "node:fs/promises";
import { delimiter, dirname, isAbsolute, join } from "node:path";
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

export interface Streams {
  /** What follows the command on the pipe is the command's own input. */
  input: boolean;
  /** Redirects stderr to stdout, which keeps the two in order. */
  merged: boolean;
}

const POWERSHELL_READER = [
  "$line = [Console]::In.ReadLine()",
  "if (-not $line -or -not $line.EndsWith('.')) { exit 125 }",
  "[Console]::OutputEncoding = [Text.UTF8Encoding]::new($false)",
  "$ProgressPreference = 'SilentlyContinue'",
  "Invoke-Expression ([Text.Encoding]::UTF8.GetString([Convert]::FromBase64String($line.TrimEnd('.')))) | Out-Default",
  "if ($skeinFailed) { if ($LASTEXITCODE) { exit $LASTEXITCODE } else { exit 1 } }",
].join("; ");

export async function openShell(dialect: Dialect, env: Environment, streams: Streams): Promise<Shell> {
  if (dialect === "powershell") {
    const file = await firstProgram(powerShellPlaces(env));
    if (!file) throw new Error("PowerShell is not installed. Use Bash.");
    return {
      file,
      args: ["-NoProfile", "-NonInteractive", "-Command", POWERSHELL_READER],
      encode: (command) => `${Buffer.from(`${command}\n$skeinFailed = -not $?`).toString("base64")}.\n`,
    };
  }
  const redirects = `${streams.input ? "" : " </dev/null"}${streams.merged ? " 2>&1" : ""}`;
  const reader = `IFS= read -r -d '' skein_command || exit 125; exec${redirects}; eval -- "$skein_command"`;
  // Node's pipes are sockets, so without --norc Bash would assume a remote login and read ~/.bashrc.
  return { file: await findBash(env), args: ["--norc", "-c", reader, "bash"], encode: (text) => `${text}\0` };
}

export async function findBash(env: Environment): Promise<string> {
  const isWindows = process.platform === "win32";
  // On Windows the bash.exe on the PATH is often WSL's, which sees other files.
  const places = isWindows
    ? [
        ...onPath(env, "git.exe").map((git) => join(dirname(git), "..", "bin", "bash.exe")),
        join(variable(env, "ProgramFiles") ?? "C:\\Program Files", "Git", "bin", "bash.exe"),
      ]
    : [...onPath(env, "bash"), "/bin/bash"];
  const file = await firstProgram(places);
  if (file) return file;
  throw new Error(
    `Skein runs commands with Bash. Install ${isWindows ? "Git for Windows" : "it"}, and try again.`,
  );
}

export function powerShellPlaces(env: Environment): string[] {
  const names = process.platform === "win32" ? ["pwsh.exe", "powershell.exe"] : ["pwsh"];
  return names.flatMap((name) => onPath(env, name));
}

export function findProgram(env: Environment, name: string): Promise<string | undefined> {
  return firstProgram(onPath(env, name));
}

/** Lists a program's possible paths. Relative PATH entries are skipped, so that a project cannot supply the shell. */
function onPath(env: Environment, name: string): string[] {
  const folders = (variable(env, "PATH") ?? "").split(delimiter).filter(isAbsolute);
  return folders.map((folder) => join(folder, name));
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
