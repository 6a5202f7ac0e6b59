/** Works out how to start an external agent's program, and what the user must know before it starts. */
import { access, constants, mkdir, realpath } from "node:fs/promises";
import { dirname, isAbsolute, join, resolve } from "node:path";
import type { ProgramAccess } from "../../features/shell/index.js";
import type { ExternalProgram } from "../../kernel/setup/setup.js";
import type { Environment } from "../../platform/environment.js";
import { findProgram } from "../../platform/process/shells.js";
import { isInside } from "../../platform/paths.js";
import { quoteWord } from "../../platform/text.js";
import type { ExternalContext } from "./context.js";

export interface Launch extends Pick<ExternalProgram, "signIn" | "titleIsCommand" | "missingIsEmpty"> {
  /** The agent's type. */
  name: string;
  /** The command line as the user wrote it. */
  shown: string;
  /** A Bash script that starts it. This may hold its keys, so it is never stored or shown. */
  script: string;
  /** Undefined if it runs outside the sandbox. */
  access?: ProgramAccess;
  /** Why it runs outside the sandbox, if it does. */
  whyUnconfined?: string;
}

/** Where these variables lead if they are not set, from the home folder. */
const DEFAULT_FOLDERS: Record<string, string> = {
  XDG_CONFIG_HOME: ".config",
  XDG_CACHE_HOME: ".cache",
  XDG_DATA_HOME: ".local/share",
  XDG_STATE_HOME: ".local/state",
  GEMINI_CLI_HOME: "",
  CODEX_HOME: ".codex",
};
const SECRET_NAME = /key|token|secret|password/i;
const WEB_ADDRESS = /https?:\/\/(?:[^\s"'/@]*@)?([\w.-]+(?::\d+)?)/g;

/** Rejects, saying what to do, if the program is missing. */
export async function planLaunch(
  context: ExternalContext,
  name: string,
  program: ExternalProgram,
): Promise<Launch> {
  const { journal, userHome, sandboxCheck, settings } = context;
  const own = expandVariables(program.env, context, name);
  journal.secrets.add(...Object.entries(own).flatMap(([key, value]) => (SECRET_NAME.test(key) ? value : [])));
  const env = { ...context.env, ...own };
  const home = own.HOME ?? userHome;
  const file = await findFile(context, name, program.command, env);
  const { args, signIn, titleIsCommand, missingIsEmpty } = program;

  // The sandbox points these variables at the user's folders, which is wrong for an agent with a home of its own.
  const homes = Object.keys(DEFAULT_FOLDERS).filter((variable) => variable.startsWith("XDG_"));
  const inOwnHome = own.HOME
    ? homes.map((variable) => [variable, folderIn(variable, env, home)] as const)
    : [];
  const exports = [...inOwnHome, ...Object.entries(own)].map(
    ([key, value]) => `export ${key}=${quoteWord(value)}; `,
  );
  const script = `${exports.join("")}exec ${[file, ...args].map(quoteWord).join(" ")}`;
  const launch = {
    name,
    shown: [program.command, ...args].join(" "),
    script,
    signIn,
    titleIsCommand,
    missingIsEmpty,
  };
  if (!program.sandbox) return { ...launch, whyUnconfined: 'its entry has "sandbox": false' };
  if (!(await sandboxCheck.isAvailable()))
    return {
      ...launch,
      whyUnconfined: settings().sandbox ? "none can start here" : 'the "sandbox" setting is off',
    };

  const folders = program.folders.map((folder) =>
    resolve(
      context.cwd,
      folder
        .replace(/^~(?=[/\\]|$)/, () => home)
        .replace(/^\$(\w+)/, (_whole, variable: string) => folderIn(variable, env, home)),
    ),
  );
  const userFolders = [userHome, context.skeinHome, context.cwd];
  const hasOwnHome = isAbsolute(home) && !userFolders.some((folder) => isInside(home, folder));
  const addresses = [
    ...args,
    ...Object.values(own),
    ...Object.entries(env).flatMap(([key, value]) => (key.endsWith("_BASE_URL") && value) || []),
  ];
  const named = [...addresses.join(" ").matchAll(WEB_ADDRESS)].map(([, host = ""]) => host);
  return {
    ...launch,
    access: {
      shown: launch.shown,
      readable: [...(await programFolders([file, ...args])), ...Object.values(own).filter(isAbsolute)],
      writable: [...(hasOwnHome ? [home] : []), ...folders],
      guarded: folders.flatMap((folder) => program.guarded?.map((part) => join(folder, part)) ?? []),
      hosts: [...new Set([...named, ...program.hosts])],
    },
  };
}

/** The sandbox can make only a folder that exists writable. */
export async function makeFolders({ access }: Launch): Promise<void> {
  await Promise.allSettled(access?.writable.map((folder) => mkdir(folder, { recursive: true })) ?? []);
}

/** The text of the request that the user answers before the agent's first start. */
export function describeLimits({ name, shown, access, whyUnconfined }: Launch): string {
  const [firstHosts, moreHosts] = [access?.hosts.slice(0, 12) ?? [], (access?.hosts.length ?? 0) - 12];
  const hosts = firstHosts.join(", ") + (moreHosts > 0 ? ` and ${moreHosts} more` : "");
  const confinement = access
    ? `It runs in the sandbox, and can write only to ${["its worktree", ...access.writable].join(", ")}. ` +
      (hosts ? `It may reach ${hosts}; other hosts ask.` : "Each host that it connects to asks.")
    : `It runs with NO sandbox, because ${whyUnconfined}, so it can do all that you can.`;
  return [
    `${name} is another program, started with: ${shown}`,
    `1. Skein cannot see what it does without asking. ${confinement}`,
    "2. The cap counts only what it reports, when it reports it, so it can spend past the cap. A cost that it does not report shows as unknown.",
  ].join("\n");
}

function folderIn(variable: string, env: Environment, home: string): string {
  const path = env[variable] || (variable in DEFAULT_FOLDERS && join(home, DEFAULT_FOLDERS[variable] ?? ""));
  if (path) return path;
  throw new Error(`An external agent's "folders" names $${variable}, which is not set.`);
}

function expandVariables(
  given: Record<string, string>,
  { userEnv, env, userHome }: ExternalContext,
  name: string,
): Record<string, string> {
  const lookUp = (_whole: string, variable: string): string => {
    const value = env[variable] ?? userEnv[variable];
    if (value !== undefined) return value;
    throw new Error(
      `The entry of ${name} in "externalAgents" needs the variable ${variable}, which is not set.`,
    );
  };
  const expand = (value: string): string =>
    value.replace(/^~(?=[/\\]|$)/, () => userHome).replace(/\$\{(\w+)\}/g, lookUp);
  return Object.fromEntries(Object.entries(given).map(([key, value]) => [key, expand(value)]));
}

async function findFile(
  { cwd, userHome }: ExternalContext,
  name: string,
  command: string,
  env: Environment,
): Promise<string> {
  const advice = `Install it, or correct "command" for ${name} in the "externalAgents" setting.`;
  if (!/[/\\]/.test(command)) {
    const found = await findProgram(env, command);
    if (found) return found;
    const spaces = /\s/.test(command) ? ' Arguments belong in "args".' : "";
    throw new Error(`${name} cannot start: there is no program "${command}" on the PATH. ${advice}${spaces}`);
  }
  const path = resolve(
    cwd,
    command.replace(/^~(?=[/\\])/, () => userHome),
  );
  await access(path, constants.X_OK).catch(() => {
    throw new Error(`${name} cannot start: ${path} is missing, or is not a program. ${advice}`);
  });
  return path;
}

/** The folders that hold the program and its script. The sandbox would hide them if they are under /tmp. */
async function programFolders(words: string[]): Promise<string[]> {
  const paths = words.filter(isAbsolute);
  const real = await Promise.all(paths.map((path) => realpath(path).catch(() => [])));
  return [...paths, ...real.flat()].flatMap((path) => [
    /^.*?[/\\]node_modules(?=[/\\])/.exec(path)?.[0] ?? dirname(path),
    path,
  ]);
}
