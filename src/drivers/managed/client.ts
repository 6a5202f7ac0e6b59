import type Anthropic from "@anthropic-ai/sdk";
import type { Credentials } from "../../kernel/model/model.js";
import type { Settings } from "../../kernel/setup/settings.js";
import { createClient, isSameOrigin, type Endpoint } from "../../providers/anthropic/index.js";
import { refuse } from "./admission.js";

/** Either value is enough, so that a half-finished set-up sends neither the key nor the code to the wrong place. */
export function wantsSelfHosted({ env }: Endpoint, { remoteEnvironment }: Settings): boolean {
  return remoteEnvironment !== undefined || Boolean(env.SKEIN_REMOTE_KEY?.trim());
}

/** Makes the SDK client. A self-hosted server gets its own key, and none of the model endpoint's credentials. */
export async function clientFor(
  endpoint: Endpoint,
  settings: Settings,
  credentials: () => Credentials = () => endpoint,
): Promise<Anthropic> {
  const { remoteUrl } = settings;
  // The cast is safe because the provider here is always Anthropic, whose client has the whole API.
  const connect = async (changes: Partial<Endpoint>): Promise<Anthropic> =>
    (await createClient({ ...endpoint, baseUrl: remoteUrl ?? endpoint.baseUrl, ...changes })) as Anthropic;
  // The SDK adds these headers to every request, unless each is set to null.
  const custom = process.env.ANTHROPIC_CUSTOM_HEADERS?.match(/^[^:\n]+(?=:)/gm) ?? [];
  const without = Object.fromEntries(custom.map((name) => [name.trim(), null]));
  if (!wantsSelfHosted(endpoint, settings)) {
    const isAtBaseUrl = !remoteUrl || isSameOrigin(remoteUrl, endpoint.baseUrl);
    if (isAtBaseUrl && endpoint.authToken) return connect({});
    if (!endpoint.apiKey)
      refuse([
        'The service at "remoteUrl" needs ANTHROPIC_API_KEY. ANTHROPIC_AUTH_TOKEN goes only to the base URL.',
      ]);
    return (await connect({ authToken: undefined })).withOptions({
      // The SDK asks at each request, so a new key takes effect at once.
      apiKey: () => Promise.resolve(credentials().apiKey ?? ""),
      ...(!isAtBaseUrl && { defaultHeaders: without }),
    });
  }

  const apiKey = endpoint.env.SKEIN_REMOTE_KEY?.trim() ?? "";
  if (!remoteUrl)
    refuse([
      'SKEIN_REMOTE_KEY and "remoteEnvironment" are for a self-hosted server. Give its address as "remoteUrl".',
    ]);
  // The error for an invalid header would quote the key.
  if (!/^[\x20-\x7e]+$/.test(apiKey))
    refuse(["A self-hosted server needs its server API key, on one line, in SKEIN_REMOTE_KEY."]);
  const client = await connect({ provider: "anthropic", apiKey, authToken: undefined });
  return client.withOptions({ defaultHeaders: { ...without, authorization: `Bearer ${apiKey}` } });
}
