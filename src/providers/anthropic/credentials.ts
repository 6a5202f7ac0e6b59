import type { Credentials } from "../../kernel/model/model.js";
import type { Environment } from "../../platform/environment.js";

const ANTHROPIC = "https://api.anthropic.com";

export function isSameOrigin(a = ANTHROPIC, b = ANTHROPIC): boolean {
  return URL.parse(a)?.origin === URL.parse(b)?.origin;
}

export function nonBlank(value: string | undefined): string | undefined {
  return value?.trim() || undefined;
}

/**
 * Chooses the credentials for a base URL. `sources` are the variables from the settings and the shell, in order of
 * precedence. A source that sets a base URL gives its credentials only to that endpoint. For a gateway a token is
 * preferred to a key, because the key is most likely meant for Anthropic.
 */
export function chooseCredentials(
  baseUrl: string | undefined,
  givenKey: string | undefined,
  sources: readonly Environment[],
): Credentials {
  const urlIn = (env: Environment): string | undefined => nonBlank(env.ANTHROPIC_BASE_URL);
  const first = (name: string, among: Environment[]): string | undefined =>
    among.map((env) => nonBlank(env[name])).find(Boolean);
  const own = sources.filter((env) => urlIn(env) && isSameOrigin(urlIn(env), baseUrl));
  const usable = sources.filter((env) => !urlIn(env) || own.includes(env));
  const apiKey = nonBlank(givenKey) ?? first("ANTHROPIC_API_KEY", usable);
  const tokenSources = first("ANTHROPIC_API_KEY", own) ? own : usable;
  const authToken = first("ANTHROPIC_AUTH_TOKEN", tokenSources);
  return { apiKey, authToken: apiKey && isSameOrigin(baseUrl) ? undefined : authToken };
}
