import { readFile } from "node:fs/promises";
import type { LookupFunction } from "node:net";
import type { default as Undici, Dispatcher } from "undici";
import type { Environment } from "../environment.js";
import { codeOf, messageOf, UsageError } from "../errors.js";

/** The proxy and certificate settings. They are plain data, so that they can be sent to a worker. */
export interface Network {
  /** Overrides the proxy environment variables. `NO_PROXY` still applies. */
  proxy?: string;
  /** Paths of PEM files. */
  certificates: string[];
  env: Environment;
  /** In a worker of an editor's, the host's own fetch. It is added there, and is not part of the plain data. */
  relay?: typeof fetch;
  /** An editor adds the operating system's proxy and certificates to Node's fetch, so no other client will do. */
  inEditor?: boolean;
}

/** Node's own fetch gives up on a response that is silent for this long. */
const NODE_SILENCE_MS = 300_000;

/** In the bundle, a CommonJS package that is loaded on use has only a default export. */
const loadUndici = async (): Promise<typeof Undici> => (await import("undici")).default;

const UNKNOWN_AUTHORITY = /SELF_SIGNED|UNABLE_TO_VERIFY|UNABLE_TO_GET_ISSUER/;
/** Where Debian, Fedora, SUSE and Alpine keep the system's certificate authorities. */
const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];

/**
 * Returns a fetch that uses the proxy, and trusts the extra certificates and the operating system's. A bad setting
 * throws here rather than in a request, where it would look like a network error and be retried. `silenceMs` is how long
 * the caller may wait for a response's next byte. `plain` is used in place of Node's fetch, where no setting calls for another.
 */
export async function createFetch(
  network: Network,
  silenceMs = 0,
  plain?: typeof fetch,
): Promise<typeof fetch> {
  const { relay } = network;
  let direct = await routedFetch(network, silenceMs);
  if (plain && direct === fetch && !network.inEditor) direct = plain;
  const send: typeof fetch = async (input, init) => {
    if (relay && !isPlainLoopback(input)) return relay(input, init);
    try {
      return await direct(input, init);
    } catch (error) {
      // The system's authorities make every connection slower, so they are loaded only if Node's own are not enough.
      const isUnknown = error instanceof Error && UNKNOWN_AUTHORITY.test(codeOf(error.cause) ?? "");
      const system = isUnknown ? await systemAuthorities(network.env) : [];
      if (system.length === 0) throw error;
      const trusting = await routedFetch(network, silenceMs, system);
      const response = await trusting(input, init);
      direct = trusting;
      return response;
    }
  };
  // The SDK looks at this property to learn that it may upload with Node's own FormData.
  return Object.assign(send, { Response });
}

/** No certificate and no proxy of the operating system's applies to such an address. */
function isPlainLoopback(input: Parameters<typeof fetch>[0]): boolean {
  const url = input instanceof Request ? input.url : input.toString();
  return /^http:\/\/(localhost|127\.0\.0\.1|\[::1\])(:\d+)?\//.test(url);
}

/** Node reads the stores of macOS and Windows from version 22.15 on. */
async function systemAuthorities(env: Environment): Promise<string[]> {
  const tls: { rootCertificates: unknown; getCACertificates?: (type: "system") => string[] } =
    await import("node:tls");
  const files = env.SSL_CERT_FILE ? [env.SSL_CERT_FILE] : SYSTEM_BUNDLES;
  const bundles = await Promise.all(files.map((file) => readCertificate(file).catch(() => [])));
  return [...new Set([...(tls.getCACertificates?.("system") ?? []), ...bundles.flat()])];
}

/** Node's own fetch, if nothing calls for another. */
async function routedFetch(
  network: Network,
  silenceMs: number,
  system: string[] = [],
): Promise<typeof fetch> {
  const waitsLonger = silenceMs > NODE_SILENCE_MS;
  if (!hasProxy(network) && network.certificates.length + system.length === 0 && !waitsLonger) return fetch;
  const [undici, opened] = await Promise.all([loadUndici(), openDispatcher(network, undefined, system)]);
  const limits = { headersTimeout: silenceMs, bodyTimeout: silenceMs };
  const dispatcher = waitsLonger
    ? opened.compose((dispatch) => (request, handler) => dispatch({ ...request, ...limits }, handler))
    : opened;
  // undici's fetch has the same interface as Node's, but TypeScript considers their types incompatible.
  const routed = undici.fetch as unknown as (input: unknown, init: unknown) => Promise<Response>;
  return async (input, init) => routed(input, { ...(await withFormEncoded(init)), dispatcher });
}

/** undici takes only its own FormData for a form, and would send Node's as a string. */
async function withFormEncoded(init: RequestInit | undefined): Promise<RequestInit | undefined> {
  if (!(init?.body instanceof FormData)) return init;
  const encoded = new Response(init.body);
  const headers = {
    ...Object.fromEntries(new Headers(init.headers)),
    ...Object.fromEntries(encoded.headers),
  };
  return { ...init, headers, body: await encoded.arrayBuffer() };
}

export function hasProxy(network: Network): boolean {
  const { httpProxy, httpsProxy } = proxiesOf(network);
  return httpProxy !== "" || httpsProxy !== "";
}

/** `lookup` resolves the names of hosts that are reached with no proxy. */
export async function openDispatcher(
  network: Network,
  lookup?: LookupFunction,
  system: string[] = [],
): Promise<Dispatcher> {
  const [{ EnvHttpProxyAgent }, ca] = await Promise.all([loadUndici(), authoritiesOf(network, system)]);
  try {
    // Plain HTTP is forwarded, not tunnelled: many proxies allow a tunnel only to port 443.
    const options = { ...proxiesOf(network), proxyTunnel: false, proxyTls: { ca }, connect: { ca, lookup } };
    return new EnvHttpProxyAgent(options);
  } catch {
    // The cause would quote the address, which may hold a password.
    throw new UsageError(
      "The proxy's address is not valid. Check the proxy setting, HTTPS_PROXY and HTTP_PROXY.",
    );
  }
}

/** Returns empty strings for unset values, because undefined would make undici read this process's environment. */
export function proxiesOf({ proxy, env }: Network): Record<"httpProxy" | "httpsProxy" | "noProxy", string> {
  const variable = (name: string): string => env[name] || env[name.toUpperCase()] || "";
  const address = (name: string): string => {
    const given = proxy || variable(name) || variable("all_proxy");
    return given === "" || given.includes("://") ? given : `http://${given}`;
  };
  return {
    httpProxy: address("http_proxy"),
    httpsProxy: address("https_proxy"),
    noProxy: variable("no_proxy"),
  };
}

/** Undefined means Node's own certificate authorities. A list replaces those, so it must include them. */
async function authoritiesOf(
  { certificates, env }: Network,
  system: string[],
): Promise<string[] | undefined> {
  if (certificates.length + system.length === 0) return undefined;
  const { rootCertificates } = await import("node:tls");
  const extra = await Promise.all(certificates.map(readCertificate));
  const nodes = env.NODE_EXTRA_CA_CERTS ? await readCertificate(env.NODE_EXTRA_CA_CERTS).catch(() => []) : [];
  return rootCertificates.concat(extra, nodes, system);
}

async function readCertificate(path: string): Promise<string> {
  const pem = await readFile(path, "utf8").catch((error: unknown) => {
    throw new UsageError(`A file in the certificates setting cannot be read: ${messageOf(error)}`);
  });
  if (pem.includes("-----BEGIN CERTIFICATE-----")) return pem;
  throw new UsageError(
    `${path}, in the certificates setting, holds no PEM certificate. Convert it with openssl x509.`,
  );
}

/** Like `createFetch`, but the proxy and the certificates are set up at the first request that can do so. */
export function lazyFetch(...options: Parameters<typeof createFetch>): typeof fetch {
  let created: ReturnType<typeof createFetch> | undefined;
  const forget = (error: unknown): never => {
    created = undefined;
    throw error;
  };
  return async (...request) => (await (created ??= createFetch(...options).catch(forget)))(...request);
}
