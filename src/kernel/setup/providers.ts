/** The providers that Skein knows, and how a model's name picks one. */
import { withoutKeys, type Environment } from "../../platform/environment.js";

export const APIS = ["anthropic", "openai-responses", "openai-chat", "gemini"] as const;
/** `editor` is the editor's own language models, which only the host thread can reach. */
export type Api = (typeof APIS)[number] | "editor";

/** The providers that serve Claude through Anthropic's SDK. */
const CLAUDE_PROVIDERS = ["anthropic", "bedrock", "vertex", "foundry"] as const;
export type ClaudeProvider = (typeof CLAUDE_PROVIDERS)[number];

export const LINES = ["haiku", "sonnet", "opus", "fable"] as const;

export interface BuiltInProvider {
  title: string;
  api: Api;
  baseUrl?: string;
  /** The variable that overrides `baseUrl`. */
  urlEnv?: string;
  /** The variables that may hold its key, in order. `withoutKeys` must know each of them. */
  keyEnvs?: string[];
  /** Its small, usual and strongest models, each in order of preference. */
  lines?: Record<"haiku" | "sonnet" | "opus", string[]>;
  /** It is a server on the user's machine, so no list price applies to its models. */
  isLocal?: boolean;
}

const local = (title: string, port: number): BuiltInProvider => ({
  title,
  api: "openai-chat",
  baseUrl: `http://localhost:${port}/v1`,
  isLocal: true,
});

/** If the user names no provider and has no Anthropic key, the first of these that has a key and `lines` is used. */
export const BUILT_IN_PROVIDERS: Record<string, BuiltInProvider> = {
  anthropic: { title: "Anthropic", api: "anthropic", keyEnvs: ["ANTHROPIC_API_KEY"] },
  openai: {
    title: "OpenAI",
    api: "openai-responses",
    baseUrl: "https://api.openai.com/v1",
    urlEnv: "OPENAI_BASE_URL",
    keyEnvs: ["OPENAI_API_KEY"],
    lines: {
      haiku: ["gpt-6-luna", "gpt-5.6-luna", "gpt-5.4-mini", "gpt-5-mini", "gpt-4.1-mini"],
      sonnet: [
        "gpt-6.1-sol",
        "gpt-6-sol",
        "gpt-5.6-terra",
        "gpt-5.4",
        "gpt-5.2",
        "gpt-5.1",
        "gpt-5",
        "gpt-4.1",
      ],
      opus: ["gpt-6-astra", "gpt-5.6-sol", "gpt-5.5"],
    },
  },
  gemini: {
    title: "Google Gemini",
    api: "gemini",
    baseUrl: "https://generativelanguage.googleapis.com",
    urlEnv: "GOOGLE_GEMINI_BASE_URL",
    keyEnvs: ["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    lines: {
      haiku: ["gemini-3.5-flash-lite", "gemini-3.1-flash-lite", "gemini-2.5-flash-lite"],
      sonnet: ["gemini-3.8-flash", "gemini-3.5-flash", "gemini-3-flash-preview", "gemini-2.5-flash"],
      opus: ["gemini-3.1-pro-preview", "gemini-2.5-pro"],
    },
  },
  openrouter: {
    title: "OpenRouter",
    api: "openai-chat",
    baseUrl: "https://openrouter.ai/api/v1",
    keyEnvs: ["OPENROUTER_API_KEY"],
    lines: {
      haiku: ["anthropic/claude-haiku-5.5", "anthropic/claude-haiku-4.5"],
      sonnet: ["anthropic/claude-sonnet-5.5", "anthropic/claude-sonnet-5"],
      opus: ["anthropic/claude-opus-5.5", "anthropic/claude-opus-5"],
    },
  },
  deepseek: {
    title: "DeepSeek",
    api: "openai-chat",
    baseUrl: "https://api.deepseek.com/v1",
    keyEnvs: ["DEEPSEEK_API_KEY"],
    lines: { haiku: ["deepseek-v4-flash", "deepseek-flash"], sonnet: ["deepseek-v4-pro"], opus: [] },
  },
  xai: {
    title: "xAI",
    api: "openai-chat",
    baseUrl: "https://api.x.ai/v1",
    keyEnvs: ["XAI_API_KEY"],
    lines: { haiku: ["grok-4.3"], sonnet: ["grok-4.7", "grok-4.6", "grok-4.5"], opus: [] },
  },
  // The name "mistral" would capture the Ollama model ids that people already use, such as "mistral:7b".
  mistralai: {
    title: "Mistral",
    api: "openai-chat",
    baseUrl: "https://api.mistral.ai/v1",
    keyEnvs: ["MISTRAL_API_KEY"],
    lines: { haiku: ["mistral-small-latest"], sonnet: ["mistral-medium-latest"], opus: [] },
  },
  bedrock: { title: "Amazon Bedrock", api: "anthropic" },
  vertex: { title: "Google Vertex AI", api: "anthropic" },
  foundry: { title: "Microsoft Foundry", api: "anthropic" },
  vscode: { title: "This editor", api: "editor" },
  ollama: local("Ollama", 11434),
  lmstudio: local("LM Studio", 1234),
  llamacpp: local("llama.cpp", 8080),
  vllm: local("vLLM", 8000),
};

/** The settings that say which providers there are. */
export interface ProviderNames {
  provider?: string;
  providers?: Record<string, { api?: Api; apiKeyEnv?: string }>;
}

export function builtInProvider(name: string): BuiltInProvider | undefined {
  return Object.hasOwn(BUILT_IN_PROVIDERS, name) ? BUILT_IN_PROVIDERS[name] : undefined;
}

export function isClaudeProvider(name: string | undefined): name is ClaudeProvider {
  return CLAUDE_PROVIDERS.some((one) => one === name);
}

export function isLine(name: string): boolean {
  return LINES.some((line) => line === name.toLowerCase());
}

export function providerNames({ providers = {} }: ProviderNames): string[] {
  return [...new Set([...Object.keys(BUILT_IN_PROVIDERS), ...Object.keys(providers)])];
}

/** Splits `PROVIDER:MODEL` at its first colon, if what precedes that is a provider's name in any letter case. */
export function splitModel(name: string, settings: ProviderNames): { provider?: string; id: string } {
  const colon = name.indexOf(":");
  if (colon < 0) return { id: name };
  const prefix = name.slice(0, colon).trim().toLowerCase();
  const provider = providerNames(settings).find((one) => one.toLowerCase() === prefix);
  return provider ? { provider, id: name.slice(colon + 1).trim() } : { id: name };
}

/** Who serves a model that a session has stored without a provider's name. */
export function claudeProviderOf({ provider }: ProviderNames): ClaudeProvider {
  return isClaudeProvider(provider) ? provider : "anthropic";
}

/** The provider and the id of a model as a session stores it. */
export function locateModel(model: string, settings: ProviderNames): { provider: string; id: string } {
  const { provider = claudeProviderOf(settings), id } = splitModel(model, settings);
  return { provider, id };
}

/** The name that a session stores. Claude's provider is left out, so that a session can move between the clouds. */
export function storedName(provider: string, id: string, settings: ProviderNames): string {
  return provider === claudeProviderOf(settings) && !splitModel(id, settings).provider
    ? id
    : `${provider}:${id}`;
}

export function apiOf(provider: string, { providers }: ProviderNames): Api | undefined {
  return providers?.[provider]?.api ?? builtInProvider(provider)?.api;
}

/** `env` without any provider's key. A cloud's general credentials go too if the settings name that cloud. */
export function shellEnvironment(
  env: Environment,
  settings: ProviderNames & { model: string; aliases: Record<string, string> },
): Environment {
  const { provider, providers = {}, model, aliases } = settings;
  const named = [model, ...Object.values(aliases)].map((name) => splitModel(name, settings).provider);
  const own = Object.values(providers).flatMap(({ apiKeyEnv }) => apiKeyEnv?.toUpperCase() ?? []);
  // Windows ignores the letter case of a variable's name.
  const rest = Object.fromEntries(Object.entries(env).filter(([name]) => !own.includes(name.toUpperCase())));
  return [provider, ...Object.keys(providers), ...named].reduce<Environment>(
    (left, name) => withoutKeys(left, name),
    rest,
  );
}
