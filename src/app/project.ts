import { realpath, stat } from "node:fs/promises";
import { homesOf, openSetup, type OpenSetup } from "../features/config/index.js";
import type { Credentials, CredentialSource } from "../kernel/model/model.js";
import type { Environment } from "../platform/environment.js";
import { UsageError } from "../platform/errors.js";
import { keysIn, type Secrets } from "../platform/secrets.js";
import { chooseCredentials, nonBlank, type Endpoint } from "../providers/anthropic/index.js";
import type { SessionOptions } from "./options.js";

export class MissingKey extends UsageError {
  override readonly name = "MissingKey";
}

/** A folder with its configuration. If it was opened with `watch`, its `setup` must be closed. */
export interface Project {
  cwd: string;
  env: Environment;
  userHome: string;
  skeinHome: string;
  setup: OpenSetup;
}

export async function isFolder(path: string): Promise<boolean> {
  return stat(path).then(
    (stats) => stats.isDirectory(),
    () => false,
  );
}

export async function openProject(options: SessionOptions, watch = false): Promise<Project> {
  if (!(await isFolder(options.cwd)))
    throw new UsageError(`There is no folder ${options.cwd}. Choose one that exists.`);
  const cwd = await realpath(options.cwd);
  const own = options.env ?? process.env;
  const setup = await openSetup({ ...options, cwd }, { watch });
  return { cwd, env: { ...own, ...setup.current.env }, ...homesOf(own), setup };
}

function baseUrlOf({ setup }: Project, options: SessionOptions): string | undefined {
  const { provider, baseUrl } = setup.current.settings;
  const { ANTHROPIC_BASE_URL } = { ...(options.env ?? process.env), ...setup.current.env };
  return (
    options.settings?.baseUrl ??
    (provider === "anthropic" ? nonBlank(ANTHROPIC_BASE_URL) : undefined) ??
    baseUrl
  );
}

function credentialsOf(project: Project, options: SessionOptions): Credentials {
  const sources = [project.setup.current.env, options.env ?? process.env];
  return chooseCredentials(baseUrlOf(project, options), options.apiKey, sources);
}

/** Checked before any request, because the HTTP client's error for a bad header would quote the key. */
function isSendable({ apiKey, authToken }: Credentials): boolean {
  return !/[^\x20-\x7e]/.test(authToken ?? apiKey ?? "");
}

const NOT_A_KEY = "The API key has a line break or a character that no key has. Set it again.";

/** Tracks changes to the key, by the user or in the settings files. Every key is added to `secrets` for redaction. */
export function followCredentials(
  project: Project,
  options: SessionOptions,
  endpoint: Endpoint,
  secrets: Secrets,
): CredentialSource {
  const { setup } = project;
  let { apiKey } = options;
  let current = credentialsOf(project, options);
  const refresh = (): void => {
    // A command can print the environment that this process was started with, whichever one the session was given.
    const environments = [process.env, options.env ?? {}, setup.current.env];
    secrets.add(nonBlank(apiKey), ...environments.flatMap((env) => keysIn(env, endpoint.provider)));
    const next = credentialsOf(project, { ...options, apiKey });
    // An open session keeps its endpoint, so it ignores credentials that were set for a different one.
    if (baseUrlOf(project, options) === endpoint.baseUrl && isSendable(next)) current = next;
  };
  refresh();
  setup.onChange(refresh);
  return {
    current: () => current,
    setApiKey(key) {
      if (!isSendable({ apiKey: nonBlank(key) })) throw new UsageError(NOT_A_KEY);
      apiKey = key;
      refresh();
    },
  };
}

export function endpointOf(project: Project, options: SessionOptions): Endpoint {
  const { env, setup } = project;
  const { provider, proxy, certificates, streamIdleMs } = setup.current.settings;
  const url = baseUrlOf(project, options);
  const { apiKey, authToken } = credentialsOf(project, options);
  if (provider === "anthropic" && !apiKey && !authToken) {
    throw new MissingKey(
      (nonBlank(env.ANTHROPIC_API_KEY) ?? nonBlank(env.ANTHROPIC_AUTH_TOKEN))
        ? "There is no API key for this base URL. The one that is set belongs to the ANTHROPIC_BASE_URL beside it, and goes nowhere else."
        : 'There is no API key. Set ANTHROPIC_API_KEY, or run "Skein: Set API Key" in the editor. The demo needs none.',
    );
  }
  if (!isSendable({ apiKey, authToken })) throw new MissingKey(NOT_A_KEY);
  if (url !== undefined && !/^https?:$/.test(URL.parse(url)?.protocol ?? "")) {
    throw new UsageError("ANTHROPIC_BASE_URL is not an address. It must start with https:// or http://.");
  }
  // The HTTP client's error for such an address would quote the password.
  if (url !== undefined && /^[^/]*\/\/[^/]*@/.test(url))
    throw new UsageError(
      "The base URL cannot hold a name or password. Give a gateway's token in ANTHROPIC_AUTH_TOKEN.",
    );
  return { provider, apiKey, authToken, baseUrl: url, proxy, certificates, streamIdleMs, env };
}
