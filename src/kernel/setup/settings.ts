import * as z from "zod";
import { APIS, builtInProvider } from "./providers.js";

export const PERMISSION_MODES = ["default", "acceptEdits", "plan", "dontAsk", "bypassPermissions"] as const;
export const EFFORTS = ["low", "medium", "high", "xhigh", "max"] as const;

const count = z.number().int().positive();
const KB = 1024;
const MB = 1024 * KB;

const price = z.object({
  input: z.number().nonnegative(),
  output: z.number().nonnegative(),
  cacheWrite: z.number().nonnegative(),
  cacheRead: z.number().nonnegative(),
});

const externalAgent = z.strictObject({
  command: z.string().min(1).describe("The program: a name on the PATH, or a path."),
  args: z.array(z.string()).optional().describe("The arguments that make it speak ACP on stdio."),
  env: z
    .record(z.string().regex(/^[A-Za-z_]\w*$/), z.string())
    .optional()
    .describe("Variables for it alone. ${NAME} in a value is taken from your environment."),
  description: z.string().optional().describe("Tells the coordinator when to use it."),
  folders: z.array(z.string()).optional().describe("Its own folders, which it may write in the sandbox."),
  hosts: z.array(z.string()).optional().describe("Hosts that it may reach from the sandbox."),
  sandbox: z.boolean().optional().describe("False runs it outside the sandbox, with all your rights."),
});

/** An unknown field is refused, since a mistyped "baseUrl" would send requests to a built-in provider's own address. */
const provider = z.strictObject({
  api: z.enum(APIS).optional().describe("The protocol that it speaks."),
  baseUrl: z
    .url({ protocol: /^https?$/ })
    .optional()
    .describe("Its address. For OpenAI's protocols, that usually ends in /v1."),
  apiKeyEnv: z
    .string()
    .regex(/^[A-Za-z_]\w{0,63}$/, "Give the name of the variable that holds the key, not the key")
    .optional()
    .describe("The name of the environment variable that holds its key."),
  headers: z
    .record(z.string().regex(/^[\w-]+$/), z.string().regex(/^[\x20-\x7e]*$/, "Use plain ASCII, on one line"))
    .optional()
    .describe("Headers for each request."),
  aliases: z
    .record(z.string(), z.string().min(1))
    .optional()
    .describe("Its model id for a name such as haiku."),
  free: z.boolean().optional().describe("Its models cost nothing, so the cap does not stop them."),
  webSearch: z.boolean().optional().describe("Whether an Anthropic endpoint has the web search tool."),
});

const providers = z.record(z.string(), provider).superRefine((all, context) => {
  for (const [name, { api, baseUrl }] of Object.entries(all)) {
    const refuse = (message: string): void => context.addIssue({ code: "custom", path: [name], message });
    if (!/^[a-z][\w.-]*$/i.test(name)) refuse("Name a provider with letters, digits and hyphens");
    else if (!builtInProvider(name) && builtInProvider(name.toLowerCase()))
      refuse(`Write this name as ${name.toLowerCase()}`);
    else if (!builtInProvider(name) && !(api && baseUrl))
      refuse(`${name} is not built in, so it needs "api" and "baseUrl"`);
  }
});

const modelSettings = z.object({
  price: price.optional(),
  contextTokens: count.optional(),
  maxTokens: count.optional(),
  thinking: z.boolean().optional().describe("Whether it is asked to reason."),
  images: z.boolean().optional().describe("Whether it is sent images."),
  tools: z.boolean().optional().describe("Whether it can call tools. An agent needs that."),
});

/** Skein's own settings, with their defaults. The editor's JSON schema is made from this. */
export const settingsSchema = z.object({
  model: z
    .string()
    .min(1)
    .default("sonnet")
    .describe("The coordinator's model: opus, sonnet, haiku, fable, any id, or PROVIDER:MODEL."),
  mode: z
    .enum(["lead", "delegate"])
    .default("lead")
    .describe("In delegate mode the coordinator only dispatches."),
  permissionMode: z.enum(PERMISSION_MODES).default("default").describe("What needs asking."),
  effort: z.enum(EFFORTS).optional().describe("How hard the coordinator thinks."),
  provider: z
    .string()
    .min(1)
    .optional()
    .describe("Who serves a model that names no provider. If unset, Anthropic, or else whoever has a key."),
  providers: providers.default({}).describe("Your own providers, and changes to the built-in ones, by name."),
  baseUrl: z
    .url({ protocol: /^https?$/ })
    .optional()
    .describe("An endpoint that serves the Messages API."),
  proxy: z.url().optional().describe("A proxy for model requests, in place of HTTPS_PROXY."),
  certificates: z.array(z.string()).default([]).describe("PEM files with extra certificate authorities."),
  models: z
    .record(z.string(), modelSettings)
    .default({})
    .describe("Prices, in dollars per million tokens, and limits, by model. They beat the list prices."),
  aliases: z
    .record(z.string(), z.string())
    .default({})
    .describe("The model that a name such as haiku stands for."),

  maxCostUsd: z.number().positive().default(10).describe("The cost cap of a session, in dollars."),
  tokensPerDollar: count
    .default(200_000)
    .describe("How many tokens of a model with no known price the cap counts as a dollar."),
  maxTokens: count.default(16_000).describe("The length of a reply. It is raised after a cut-off."),
  maxConcurrent: count.default(16).describe("Agents that run at once."),
  maxAgents: count.default(256).describe("Agents in a session."),
  maxDepth: count.default(2).describe("Levels of agents below the coordinator."),
  maxWorkflowAgents: count
    .default(5000)
    .describe("Agents that one workflow may start, apart from maxAgents."),
  workflowMemoryMb: count.max(1024).default(256).describe("The memory of a workflow's script."),
  workflowStepMs: count.default(5000).describe("How long a workflow's script may compute without waiting."),
  maxCommands: count.optional().describe("Commands that are not read-only, at once. One per core if unset."),
  forks: z.boolean().default(true).describe("Whether the coordinator may fork."),
  forkTurns: count.default(200).describe("The turn limit of a fork."),
  background: z.boolean().default(true).describe("Whether agents may run in the background."),
  backgroundAfterMs: count.default(120_000).describe("When a foreground agent moves to the background."),
  maxAttempts: count.default(10).describe("Attempts at one model request."),
  retryDelayMs: count.default(500).describe("The wait before the first retry. It doubles each time."),
  streamIdleMs: count.default(300_000).describe("How long a reply may be silent before it is retried."),
  workers: count.optional().describe("Worker threads. One per two cores, and at most four, if unset."),
  workerHeapMb: count.default(2048).describe("The heap limit of a worker thread."),
  teammateBackend: z
    .enum(["thread", "auto", "editor", "tmux", "iterm2"])
    .default("thread")
    .describe(
      "Where teammates run: on worker threads, or in panes. auto takes the terminal that Skein runs in.",
    ),

  outputLines: count.default(2000).describe("Lines of a tool's output that go to the model."),
  outputBytes: count.default(50 * KB).describe("Bytes of a tool's output that go to the model."),
  outputFileBytes: count.default(100 * MB).describe("Bytes of a tool's output that are kept in a file."),
  maxConfigBytes: count.default(MB).describe("The size of a definition, settings or instruction file."),
  maxMessageBytes: count.default(256 * KB).describe("The size of a task or message."),
  maxEditBytes: count.default(10 * MB).describe("The size of a file to edit."),
  maxUntrackedBytes: count.default(50 * MB).describe("A larger untracked file is left out of a snapshot."),

  checkCommand: z.string().optional().describe("The command that tests a result before it lands."),
  checkTimeoutMs: count
    .default(1_200_000)
    .describe("How long one run of a landing's check or install, or of worktreeSetup, may take."),
  worktreeSetup: z.string().optional().describe("A command to run in each new worktree."),
  sparseCheckout: z.array(z.string()).default([]).describe("The only folders to check out in a worktree."),
  sandbox: z
    .boolean()
    .default(true)
    .describe("Whether commands in a worktree run in a sandbox, without asking."),
  sandboxCheckout: z
    .boolean()
    .default(false)
    .describe("Whether commands in your own checkout also run in the sandbox, without asking."),
  sandboxDomains: z.array(z.string()).default([]).describe("Hosts that a sandboxed command may reach."),

  remoteUrl: z
    .url({ protocol: /^https?$/ })
    .optional()
    .describe(
      "The Managed Agents service, if it is not at the base URL. Your key is sent there, unless SKEIN_REMOTE_KEY or remoteEnvironment is set.",
    ),
  remoteEnvironment: z
    .string()
    .min(1)
    .optional()
    .describe(
      "For a self-hosted server at remoteUrl: the name or id of the environment that its workers serve.",
    ),
  remoteNetwork: z
    .enum(["none", "packages", "unrestricted"])
    .default("packages")
    .describe(
      "What a remote agent's commands may reach besides sandboxDomains: nothing, package registries and code hosts, or any host.",
    ),
  remoteShareUsd: z
    .number()
    .min(0.01)
    .default(2)
    .describe("The most of the cap that one remote agent holds at a time, in dollars."),
  remoteCreatesPerMinute: count
    .default(300)
    .describe("Calls a minute that create something on Managed Agents."),
  remoteFileCallsPerMinute: count
    .default(500)
    .describe("Calls a minute to the Files API, for remote agents."),
  remoteCallsPerMinute: count.default(1200).describe("All other calls a minute to Managed Agents."),
  maxRemoteBytes: count
    .default(200 * MB)
    .describe("The size of the files that go to a remote agent, and of the changes that come back."),

  externalAgents: z
    .record(z.string().regex(/^\w[\w.-]{0,63}$/), externalAgent)
    .default({})
    .describe("Other coding agents that speak the Agent Client Protocol. Each name becomes an agent type."),
  externalStartMs: count.default(60_000).describe("How long an external agent may take to start."),
  externalIdleMs: count
    .default(600_000)
    .describe("How long an external agent may send nothing before it is stopped."),

  mcpStartMs: count.default(30_000).describe("How long an MCP server may take to start."),
  mcpWaitMs: count
    .default(5000)
    .describe("How long a session waits for its MCP servers before it starts without them."),
  mcpCallMs: count.default(120_000).describe("How long a call to an MCP tool may go without progress."),
  mcpDirectTools: z
    .number()
    .int()
    .nonnegative()
    .default(30)
    .describe("With more MCP tools than this, agents find them through ToolSearch."),
  pluginDirs: z
    .array(z.string().min(1))
    .default([])
    .describe("Folders of plugins to use, besides the installed ones."),
  maxStopHooks: count
    .default(8)
    .describe("How many times in a row Stop hooks may send an agent back to work."),
});

export type Settings = z.infer<typeof settingsSchema>;
export type ExternalAgentEntry = z.infer<typeof externalAgent>;
export type Price = z.infer<typeof price>;
export type Effort = NonNullable<Settings["effort"]>;

export const defaultSettings: Settings = settingsSchema.parse({});

/** The JSON Schema of a settings file. */
export function settingsJsonSchema(): Record<string, unknown> {
  const file = settingsSchema.extend({
    $schema: z.string().optional(),
    version: z.literal(1).optional().describe("The version of this format."),
  });
  return {
    ...z.toJSONSchema(file.strict(), { io: "input", target: "draft-7" }),
    title: "Skein settings",
    allowComments: true,
    allowTrailingCommas: true,
  };
}
