import type { PermissionMode } from "../../protocol/agent.js";
import type { Hook } from "./hooks.js";
import type { Plugin } from "./plugin.js";
import { defaultSettings, type Effort, type Settings } from "./settings.js";
import type { FileScope, Skill } from "./skill.js";

export interface Definition {
  name: string;
  /** Tells the coordinator when to use this agent. */
  description: string;
  prompt: string;
  source: "built-in" | "external" | "user" | "project" | "plugin";
  file?: string;
  /** Tool names; `mcp__SERVER` stands for all the tools of that server. */
  tools: "*" | string[];
  disallowedTools: string[];
  /** A model alias or id. By default the agent uses its parent's model. */
  model?: string;
  permissionMode?: PermissionMode;
  readOnly?: boolean;
  maxTurns?: number;
  effort?: Effort;
  background?: boolean;
  isolation?: "worktree" | "remote";
  color?: string;
  omitInstructions?: boolean;
  /** The skills whose whole text the agent gets at its start. */
  skills?: string[];
  /** The session's MCP servers that the agent requires. */
  requiredServers?: string[];
  /** MCP servers for this agent only, which start and stop with each instance of it. */
  privateServers?: McpServer[];
  hooks?: Hook[];
  /** Notes that the agent keeps from one session to the next. */
  memory?: { file: string; text: string };
  /** Prepended to the user's text when the user runs the agent directly. */
  initialPrompt?: string;
  /** Another program does the work, in place of Skein's own loop. */
  program?: ExternalProgram;
}

/** How to start an external agent. Variables and `~` in it are not yet expanded. */
export interface ExternalProgram {
  command: string;
  args: string[];
  env: Record<string, string>;
  sandbox: boolean;
  /** What it may write and reach from the sandbox, besides what any command may. */
  folders: string[];
  hosts: string[];
  /** Files in those folders that stay read-only, because they can make it run commands outside Skein. */
  guarded?: string[];
  /** The command with which the user signs in to it. */
  signIn?: string;
  /** It gives a command only as the title of its tool call. */
  titleIsCommand?: boolean;
  /** It cannot create a file if reading that file first gives an error, so a missing file must read as empty. */
  missingIsEmpty?: boolean;
}

/** A server's variables are already expanded and may hold secrets, so show only its name and file. */
export type McpServer = { name: string; file: string; timeoutMs?: number } & (
  | { type: "stdio"; command: string; args: string[]; env: Record<string, string>; cwd: string }
  | {
      type: "http" | "sse";
      url: string;
      headers: Record<string, string>;
      /** A shell command that prints more headers, as a JSON object. */
      headersHelper?: { command: string; cwd: string; env?: Record<string, string> };
      oauth?: { clientId?: string; callbackPort?: number; scopes?: string; authServerMetadataUrl?: string };
    }
);

/** One instruction file, or a file that one imports. */
export interface InstructionFile {
  file: string;
  realPath: string;
  source: "managed" | "user" | "project" | "local";
  /** Ready for an agent, with a line that says where it is from. */
  text: string;
  /** An agent gets it when it first works on one of these files. Without a scope, agents start with it. */
  scope?: FileScope;
  importedBy?: string;
}

/** A script in a `workflows` folder. It is read only when it is listed or run. */
export interface WorkflowFile {
  file: string;
  source: "user" | "project" | "plugin";
  /** Its name is then `PLUGIN:NAME`. */
  plugin?: string;
}

/** Something that a project's file asks for, and gets only once the folder is trusted. */
export interface Withheld {
  file: string;
  line?: number;
  /** Such as "the allow rule Bash(npm *)". */
  what: string;
  /** The server's name, if the withheld item is an MCP server. */
  server?: string;
}

/** A rule as it was written, and where. */
export interface RuleText {
  effect: "allow" | "ask" | "deny";
  text: string;
  /** A settings file's path, or a word such as "flag" or "session". */
  source: string;
  /** The folder that a pattern with one leading slash starts from. */
  base: string;
  /** The folder that its settings file belongs to, if that is above the session's. */
  folder?: string;
}

export interface Problem {
  file: string;
  /** Counted from 1. */
  line?: number;
  severity: "error" | "warning" | "info";
  message: string;
  /** The MCP server that is not used because of it. */
  server?: string;
}

/** Everything that the user's and the project's files say, at one moment. */
export interface Setup {
  settings: Settings;
  /** The user's, the project's and plugins'. They override built-ins of the same name. */
  definitions: Definition[];
  rules: RuleText[];
  /** Absolute paths. */
  additionalDirectories: string[];
  /** The text of the instruction files that have no scope, ready for an agent's first message. */
  instructions: string;
  instructionFiles: InstructionFile[];
  problems: Problem[];
  trusted: boolean;
  /** Always empty in a trusted folder. If it is empty in an untrusted one, there is no need to ask for trust. */
  withheld: Withheld[];
  /** Variables that settings files add to the environment. */
  env: Record<string, string>;
  /** A settings file forbids `bypassPermissions`. */
  bypassForbidden: boolean;
  /** An administrator has disabled all allow rules except those in the managed settings. */
  managedRulesOnly: boolean;
  skills: Skill[];
  /** A later file overrides an earlier one whose script has the same name. */
  workflowFiles: WorkflowFile[];
  hooks: Hook[];
  plugins: Plugin[];
  /** The MCP servers that the session's agents share. */
  servers: McpServer[];
  /** The files and folders that permissions are loaded from. The gate protects their real paths. */
  configPaths?: string[];
}

/** The setup that applies if there are no configuration files. */
export const emptySetup: Setup = {
  settings: defaultSettings,
  definitions: [],
  rules: [],
  additionalDirectories: [],
  instructions: "",
  instructionFiles: [],
  problems: [],
  trusted: false,
  withheld: [],
  env: {},
  bypassForbidden: false,
  managedRulesOnly: false,
  skills: [],
  workflowFiles: [],
  hooks: [],
  plugins: [],
  servers: [],
};

export interface SetupSource {
  /** A new object after each change to the files. */
  readonly current: Setup;
  onChange(listener: () => void): () => void;
  /** Keeps allow rules for later sessions. They are in `current` when this resolves. */
  saveRules(rules: string[]): Promise<void>;
  close(): Promise<void>;
}

/** Where to find the project and its configuration. */
export interface ProjectOptions {
  cwd: string;
  /** For `ANTHROPIC_*`, `SKEIN_HOME`, `HOME`, proxies, and agents' shells. The process's own if absent. */
  env?: Record<string, string | undefined>;
  /** These override the settings files, as flags do. */
  settings?: Partial<Settings>;
  allow?: string[];
  ask?: string[];
  deny?: string[];
  /** Whether to trust the folder for this run. If absent, the user's saved choice applies. */
  trust?: boolean;
}
