/** Works out each provider's address and key from the settings, the environment and the editor. */
import type { Credentials } from "../../kernel/model/model.js";
import {
  apiOf,
  BUILT_IN_PROVIDERS,
  builtInProvider,
  claudeProviderOf,
  isClaudeProvider,
  providerNames,
} from "../../kernel/setup/providers.js";
import type { Settings } from "../../kernel/setup/settings.js";
import type { Environment } from "../../platform/environment.js";
import { UsageError } from "../../platform/errors.js";
import { keysIn, secretValues } from "../../platform/secrets.js";
import { chooseCredentials, isSameOrigin, nonBlank } from "../../providers/anthropic/index.js";
import type { Address } from "./connect.js";

export class MissingKey extends UsageError {
  override readonly name = "MissingKey";

  constructor(
    message: string,
    readonly provider = "anthropic",
  ) {
    super(message);
  }
}

/** Everywhere that an address or a key can come from. No other program's stored credentials are among them. */
export interface AccountSources {
  settings: Settings;
  /** The variables from the settings files, and then the shell's. */
  environments: readonly [Environment, Environment];
  /** The keys that the editor or a program gave, by provider. They override the variables. */
  keys: Record<string, string | undefined>;
  /** A base URL for Claude that a flag or the editor gave. It overrides all others. */
  baseUrl?: string;
  hasEditor: boolean;
}

export interface Account {
  address: Address;
  credentials: Credentials;
  /** Why no request can be sent. */
  problem?: UsageError;
}

export const NOT_A_KEY = "The API key has a line break or a character that no key has. Set it again.";

/** Checked before any request, because the HTTP client's error for a bad header would quote the key. */
export function isSendable({ apiKey, authToken }: Credentials): boolean {
  return !/[^\x20-\x7e]/.test(authToken ?? apiKey ?? "");
}

function variable(names: readonly (string | undefined)[], among: readonly Environment[]): string | undefined {
  return among.flatMap((env) => names.map((name) => nonBlank(name && env[name]))).find(Boolean);
}

export function accountOf(provider: string, sources: AccountSources): Account {
  const { settings, hasEditor } = sources;
  const api = apiOf(provider, settings);
  if (!api || api === "editor") {
    const text = api
      ? `The models of "${provider}" are the editor's own, and can be used only in the editor. Choose another with --model.`
      : `There is no provider "${provider}". Add it to the "providers" setting, or name a model as PROVIDER:MODEL with one of ${providerNames(settings).join(", ")}.`;
    const problem = api && hasEditor ? undefined : new UsageError(text);
    return { address: { provider, api: "editor" }, credentials: {}, problem };
  }
  const isClaude = api === "anthropic" && isClaudeProvider(provider);
  const { missing, urlName, baseUrl, apiKeyEnv, credentials } = (isClaude ? claudeAccount : otherAccount)(
    provider,
    sources,
  );
  const address = { provider, api, baseUrl, apiKeyEnv, headers: settings.providers[provider]?.headers };
  const keyProblem = missing ?? (isSendable(credentials) ? undefined : NOT_A_KEY);
  const problem = keyProblem
    ? new MissingKey(keyProblem, provider)
    : addressProblem(baseUrl, urlName, isClaude);
  return { address, credentials, problem };
}

interface Found extends Pick<Address, "baseUrl" | "apiKeyEnv"> {
  credentials: Credentials;
  /** What to tell the user, if a key is needed and there is none. */
  missing?: string;
  /** What the user knows the base URL as. */
  urlName: string;
}

function claudeAccount(provider: string, { settings, environments, keys, ...given }: AccountSources): Found {
  const own = settings.providers[provider] ?? {};
  const isDefault = provider === claudeProviderOf(settings);
  const urlName = "ANTHROPIC_BASE_URL";
  // A blank variable in the settings hides the shell's.
  const fromVariable = nonBlank({ ...environments[1], ...environments[0] }[urlName]);
  const baseUrl =
    (isDefault ? given.baseUrl : undefined) ??
    own.baseUrl ??
    (provider === "anthropic" ? fromVariable : undefined) ??
    (isDefault ? settings.baseUrl : undefined);
  // A cloud's SDK finds its own credentials, and never gets Anthropic's.
  if (provider !== "anthropic") return { baseUrl, urlName, credentials: {} };
  const { apiKeyEnv } = own;
  const credentials = apiKeyEnv
    ? { apiKey: nonBlank(keys.anthropic) ?? variable([apiKeyEnv], environments) }
    : chooseCredentials(baseUrl, keys.anthropic, environments);
  if (credentials.apiKey ?? credentials.authToken) return { baseUrl, urlName, apiKeyEnv, credentials };
  const missing =
    !apiKeyEnv && variable(["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"], environments)
      ? belongsElsewhere(urlName)
      : `There is no API key. Set ${apiKeyEnv ?? "ANTHROPIC_API_KEY"}, or run "Skein: Set API Key" in the editor. For OpenAI, Gemini, a local server or another provider, see "skein models". The demo needs no key.`;
  return { baseUrl, urlName, apiKeyEnv, credentials, missing };
}

function otherAccount(provider: string, { settings, environments, keys }: AccountSources): Found {
  const own = settings.providers[provider] ?? {};
  const { baseUrl: usualUrl, urlEnv, keyEnvs = [], title = provider } = builtInProvider(provider) ?? {};
  const baseUrl = own.baseUrl ?? variable([urlEnv], environments) ?? usualUrl;
  const urlName = urlEnv ?? `The base URL of "${provider}"`;
  const names = own.apiKeyEnv ? [own.apiKeyEnv] : keyEnvs;
  // A key that is set beside a base URL is meant for that address alone.
  const usable = environments.filter(
    (env) => own.apiKeyEnv !== undefined || isSameOrigin(variable([urlEnv], [env]) ?? baseUrl, baseUrl),
  );
  const apiKey = nonBlank(keys[provider]) ?? variable(names, usable);
  const [apiKeyEnv] = names;
  const found = { baseUrl, urlName, apiKeyEnv, credentials: apiKey ? { apiKey } : {} };
  // A server that stands in for a built-in provider may need no key.
  const needsKey = own.apiKeyEnv !== undefined || (apiKeyEnv !== undefined && baseUrl === usualUrl);
  if (apiKey || !needsKey) return found;
  const missing = variable(names, environments)
    ? belongsElsewhere(urlName)
    : `There is no API key for ${title}. Set ${apiKeyEnv}, or run "Skein: Set API Key" in the editor.`;
  return { ...found, missing };
}

function belongsElsewhere(urlName: string): string {
  return `There is no API key for this base URL. The one that is set belongs to the ${urlName} beside it, and goes nowhere else.`;
}

function addressProblem(url: string | undefined, urlName: string, isClaude: boolean): UsageError | undefined {
  if (url === undefined) return undefined;
  if (!/^https?:$/.test(URL.parse(url)?.protocol ?? ""))
    return new UsageError(`${urlName} is not an address. It must start with https:// or http://.`);
  // The HTTP client's error for such an address would quote the password.
  if (!/^[^/]*\/\/[^/]*@/.test(url)) return undefined;
  const instead = isClaude
    ? "a gateway's token in ANTHROPIC_AUTH_TOKEN"
    : 'them in the provider\'s "headers"';
  return new UsageError(`The base URL cannot hold a name or password. Give ${instead}.`);
}

/**
 * Who serves a model that names no provider. Anthropic does, unless the user has set nothing up for it: then it is the
 * provider that is already in use, or the first one that has a key.
 */
export function defaultProvider(sources: AccountSources, inUse?: string): string {
  const { settings, environments } = sources;
  if (settings.provider !== undefined)
    return (
      providerNames(settings).find((name) => name.toLowerCase() === settings.provider?.toLowerCase()) ??
      settings.provider
    );
  const { address, credentials } = accountOf("anthropic", sources);
  const isSetUp = address.baseUrl ?? credentials.apiKey ?? variable(["ANTHROPIC_AUTH_TOKEN"], environments);
  if (isSetUp) return "anthropic";
  const hasKey = (name: string): boolean => accountOf(name, sources).credentials.apiKey !== undefined;
  const keyed = Object.entries(BUILT_IN_PROVIDERS).find(([name, { lines }]) => lines && hasKey(name));
  return inUse ?? keyed?.[0] ?? "anthropic";
}

/** Every key that Skein can see, whether or not its provider is in use. */
export function secretsOf(
  { settings, environments, keys }: AccountSources,
  inUse: Iterable<string>,
): string[] {
  // A command can print the environment that this process was started with, whichever one the session was given.
  const all = [process.env, ...environments];
  const providers = Object.values(settings.providers);
  const clouds = new Set([claudeProviderOf(settings), ...Object.keys(settings.providers), ...inUse]);
  return [
    ...Object.values(keys),
    ...all.flatMap((env) => [...clouds].flatMap((cloud) => keysIn(env, cloud))),
    ...all.flatMap((env) => providers.map(({ apiKeyEnv }) => apiKeyEnv && env[apiKeyEnv])),
    ...providers.flatMap(({ headers = {} }) => secretValues(Object.entries(headers))),
  ].flatMap((key) => nonBlank(key) ?? []);
}
