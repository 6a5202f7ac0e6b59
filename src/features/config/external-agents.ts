/** Turns the `externalAgents` setting, and the known agents that are installed, into agent types. */
import { basename, join } from "node:path";
import type { ExternalAgentEntry, Settings } from "../../kernel/setup/settings.js";
import type { Definition, ExternalProgram } from "../../kernel/setup/setup.js";
import type { Environment } from "../../platform/environment.js";
import { findProgram } from "../../platform/process/shells.js";
import type { ConfigReader } from "./config-reader.js";

interface KnownAgent extends Omit<ExternalProgram, "sandbox"> {
  name: string;
  title: string;
  /** Its npm packages, which identify an entry that starts it with `npx` or `node`. */
  packages: string[];
}

const KNOWN: KnownAgent[] = [
  {
    name: "opencode",
    title: "opencode",
    packages: ["opencode-ai"],
    command: "opencode",
    args: ["acp"],
    // By default opencode asks about nothing, so the gate would see none of its commands or edits.
    env: { OPENCODE_PERMISSION: JSON.stringify({ edit: "ask", bash: "ask", webfetch: "ask" }) },
    folders: ["$XDG_DATA_HOME/opencode", "$XDG_STATE_HOME/opencode"],
    hosts: [
      ...["opencode.ai", "*.opencode.ai", "models.dev", "api.anthropic.com", "api.openai.com"],
      ...["auth.openai.com", "chatgpt.com", "generativelanguage.googleapis.com", "openrouter.ai"],
      "api.githubcopilot.com",
    ],
    signIn: "opencode auth login",
  },
  {
    name: "gemini",
    title: "Gemini CLI",
    packages: ["@google/gemini-cli"],
    command: "gemini",
    args: ["--acp"],
    env: {},
    folders: ["$GEMINI_CLI_HOME/.gemini"],
    guarded: ["settings.json", ".env", "trustedFolders.json", "extensions", "policies", "commands"],
    hosts: ["generativelanguage", "cloudcode-pa", "oauth2", "www"].map((host) => `${host}.googleapis.com`),
    signIn: "gemini",
    titleIsCommand: true,
    missingIsEmpty: true,
  },
  {
    name: "codex",
    title: "Codex",
    packages: ["@agentclientprotocol/codex-acp", "@zed-industries/codex-acp"],
    command: "codex-acp",
    args: [],
    // In its usual mode a model of its own approves what leaves the workspace, and the user is never asked.
    env: { INITIAL_AGENT_MODE: "workspace-write" },
    folders: ["$CODEX_HOME"],
    guarded: ["config.toml", "hooks.json", "rules"],
    hosts: ["api.openai.com", "auth.openai.com", "chatgpt.com"],
    signIn: "codex login",
  },
];

/** `own` are the definitions from files. An entry replaces one of the same name, and an installed agent does not. */
export async function withExternalAgents(
  own: Definition[],
  { externalAgents }: Settings,
  env: Environment,
  reader: ConfigReader,
): Promise<Definition[]> {
  const entries = Object.entries(externalAgents).map(([name, entry]) => definitionOf(name, entry));
  const has = (definitions: Definition[], name: string): boolean =>
    definitions.some((one) => one.name.toLowerCase() === name.toLowerCase());
  const installed = await Promise.all(
    KNOWN.filter(({ name }) => !has([...own, ...entries], name)).map(async ({ name, command }) =>
      (await findProgram(env, command)) ? [definitionOf(name, { command })] : [],
    ),
  );
  for (const { name, file = join(reader.folders.skeinHome, "settings.json") } of own)
    if (has(entries, name))
      reader.warn(file, undefined, `This agent is not used: "externalAgents" has one called ${name} too.`);
  return [...own.filter(({ name }) => !has(entries, name)), ...entries, ...installed.flat()];
}

/** The program of the known agent that has this name, whether or not it is installed. */
export function knownAgentCommand(name: string): string | undefined {
  return KNOWN.find((known) => known.name === name.toLowerCase())?.command;
}

function definitionOf(name: string, entry: ExternalAgentEntry): Definition {
  const { command, sandbox = true } = entry;
  const isNamed = (word: string, { packages }: KnownAgent): boolean =>
    packages.some((one) =>
      `/${word.replaceAll("\\", "/").replace(/(.)@[^/]*$/, "$1")}/`.includes(`/${one}/`),
    );
  const byCommand = KNOWN.find((one) => one.command === basename(command).replace(/\.(exe|cmd|js)$/i, ""));
  const known = byCommand ?? KNOWN.find((one) => entry.args?.some((word) => isNamed(word, one)));
  const what = known ? `${known.title}, another coding agent` : "Another coding agent";
  return {
    name,
    description: `${entry.description ?? `${what}. Use it only if the user asks for it.`} It uses its own model and tools, and always works in a worktree.`,
    prompt: "",
    source: "external",
    tools: "*",
    disallowedTools: [],
    isolation: "worktree",
    program: {
      command,
      args: entry.args ?? byCommand?.args ?? [],
      env: { ...known?.env, ...entry.env },
      folders: [...(known?.folders ?? []), ...(entry.folders ?? [])],
      hosts: [...(known?.hosts ?? []), ...(entry.hosts ?? [])],
      sandbox,
      guarded: known?.guarded,
      signIn: known?.signIn,
      titleIsCommand: known?.titleIsCommand,
      missingIsEmpty: known?.missingIsEmpty,
    },
  };
}
