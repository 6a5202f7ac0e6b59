import { realpath, stat } from "node:fs/promises";
import { UsageError } from "../core/errors.js";
import type { Endpoint } from "../node/anthropic/client.js";
import type { SessionOptions } from "./options.js";
import { homesOf, openSetup, type OpenSetup } from "./parts/setup.js";

export class MissingKey extends UsageError {
  override readonly name = "MissingKey";
}

/** A folder with its configuration read. Whoever opens it closes `setup`. */
export interface Project {
  cwd: string;
  env: Record<string, string | undefined>;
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

export async function openProject(options: SessionOptions, watch: boolean): Promise<Project> {
  if (!(await isFolder(options.cwd)))
    throw new UsageError(`There is no folder ${options.cwd}. Choose one that exists.`);
  const cwd = await realpath(options.cwd);
  const own = options.env ?? process.env;
  const setup = await openSetup({ ...options, cwd }, { watch });
  return { cwd, env: { ...own, ...setup.current.env }, ...homesOf(own), setup };
}

export function endpointOf({ env, setup }: Project, options: SessionOptions): Endpoint {
  const { provider, proxy, certificates, streamIdleMs, baseUrl } = setup.current.settings;
  const given = (value: string | undefined): string | undefined => value?.trim() || undefined;
  const apiKey = given(options.apiKey) ?? given(env.ANTHROPIC_API_KEY);
  const authToken = given(env.ANTHROPIC_AUTH_TOKEN);
  const url =
    options.settings?.baseUrl ??
    (provider === "anthropic" ? given(env.ANTHROPIC_BASE_URL) : undefined) ??
    baseUrl;
  if (provider === "anthropic" && !apiKey && !authToken) {
    throw new MissingKey(
      'There is no API key. Set ANTHROPIC_API_KEY, or run "Skein: Set API Key" in the editor. The demo needs none.',
    );
  }
  // The error for a bad header would quote it.
  if (/[^\x20-\x7e]/.test(apiKey ?? authToken ?? ""))
    throw new MissingKey("The API key has a line break or a character that no key has. Set it again.");
  if (url !== undefined && !/^https?:$/.test(URL.parse(url)?.protocol ?? "")) {
    throw new UsageError("ANTHROPIC_BASE_URL is not an address. It must start with https:// or http://.");
  }
  // The error for such an address would quote it, password and all.
  if (url !== undefined && /^[^/]*\/\/[^/]*@/.test(url))
    throw new UsageError(
      "The base URL cannot hold a name or password. Give a gateway's token in ANTHROPIC_AUTH_TOKEN.",
    );
  return { provider, apiKey, authToken, baseUrl: url, proxy, certificates, streamIdleMs, env };
}
