import type { Credentials } from "../../kernel/model/model.js";
import { UsageError } from "../../platform/errors.js";
import { createFetch, type Network } from "../../platform/network/fetch.js";

/** Where a provider's requests go. It is plain data, so that it can be sent to a worker. It holds no key. */
export interface WireEndpoint extends Network {
  /** The provider's name. Opaque state goes back only to the provider of the same name. */
  name: string;
  baseUrl: string;
  headers?: Record<string, string>;
  /** The variable that error messages tell the user to set. */
  apiKeyEnv?: string;
  streamIdleMs: number;
}

const MAX_REDIRECTS = 5;
const LIST_MS = 2000;

export function keyOf(credentials: Credentials | undefined): string | undefined {
  return credentials?.authToken || credentials?.apiKey || undefined;
}

/** Checked before any request, because the HTTP client's error for a bad header would quote its value. */
export function checkHeaders(headers: Record<string, string | null>): void {
  for (const [name, value] of Object.entries(headers)) {
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name))
      throw new UsageError(
        "A custom header's name is empty, or has a space or a character that no name has.",
      );
    if (/[^\t\x20-\x7e]/.test(value ?? ""))
      throw new UsageError(
        `The ${name} header has a line break or a character that cannot be sent. Set it again.`,
      );
  }
}

/**
 * By default, fetch follows a redirect to any host with the prompt and any key outside `Authorization`. This fetch
 * follows redirects within the endpoint's origin, and follows a GET to another origin without its headers. Any other
 * redirect is returned as the response.
 */
export async function fetchFor(
  endpoint: Network & { streamIdleMs: number },
  plain?: typeof fetch,
): Promise<typeof fetch> {
  const send = await createFetch(endpoint, endpoint.streamIdleMs, plain);
  const follow = async (url: URL, init: RequestInit, left: number): Promise<Response> => {
    const response = await send(url.href, { ...init, redirect: "manual" });
    const location = response.headers.get("location");
    const next = location === null ? null : URL.parse(location, url.href);
    const isGet = (init.method ?? "GET").toUpperCase() === "GET";
    const isOwn = next?.origin === url.origin;
    const followed = isGet ? [301, 302, 303, 307, 308] : isOwn ? [307, 308] : [];
    if (!next || left === 0 || !followed.includes(response.status)) return response;
    await response.body?.cancel();
    return follow(next, isOwn ? init : { signal: init.signal }, left - 1);
  };
  const guarded: typeof fetch = (input, init = {}) => follow(new URL(input), init, MAX_REDIRECTS);
  // The SDK checks this property to learn that it may upload with Node's own FormData.
  return Object.assign(guarded, { Response });
}

/** A route's JSON, or undefined if it is missing, slow or broken. A real request reports such a problem better. */
export async function getJson(
  endpoint: WireEndpoint,
  url: string,
  auth: Record<string, string>,
): Promise<unknown> {
  try {
    const send = await fetchFor(endpoint);
    const headers = new Headers(auth);
    for (const [name, value] of Object.entries(endpoint.headers ?? {})) headers.set(name, value);
    const response = await send(url, { headers, signal: AbortSignal.timeout(LIST_MS) });
    const body: unknown = await response.json();
    return response.ok ? body : undefined;
  } catch {
    return undefined;
  }
}
