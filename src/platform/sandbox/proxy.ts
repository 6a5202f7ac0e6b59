import type { Server } from "node:http";
import { connect, isIPv6, type Socket } from "node:net";
import type { Address } from "./confinement.js";

/** Tool-specific variables are included, since they override the common ones and could name an unreachable proxy. */
const PROXY_VARIABLES = [
  ...["http_proxy", "https_proxy", "all_proxy", "grpc_proxy"].flatMap((name) => [name, name.toUpperCase()]),
  ...["npm_config_proxy", "npm_config_https_proxy", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"],
  ...["PIP_PROXY", "CARGO_HTTP_PROXY"],
];
const OWN_HOSTS = "localhost,127.0.0.1,::1,0.0.0.0";

/** The variables that send all but the agent's own localhost to the proxy at `url`. */
export function proxyVariables(url: string): Record<string, string> {
  return {
    ...Object.fromEntries(PROXY_VARIABLES.map((name) => [name, url])),
    ...Object.fromEntries(["no_proxy", "NO_PROXY", "npm_config_noproxy"].map((name) => [name, OWN_HOSTS])),
    NODE_USE_ENV_PROXY: "1",
  };
}

interface ProxyOptions {
  allows: (address: Address) => Promise<boolean>;
  /** The user's own proxy. An empty string means none. */
  upstream: Record<"httpProxy" | "httpsProxy" | "noProxy", string>;
  /** IP addresses in this list may be reached through a host name, even if they belong to this machine. */
  domains: string[];
  token?: string;
}

/** Creates an HTTP proxy that has no port of its own. The caller passes it each connection. */
export async function createProxy({ allows, upstream, domains, token }: ProxyOptions): Promise<Server> {
  const [{ createHttpProxyServer }, { canonicalizeHost, isValidHost, resolveParentProxy }, guards] =
    await Promise.all([
      import("@anthropic-ai/sandbox-runtime/dist/sandbox/http-proxy.js"),
      import("@anthropic-ai/sandbox-runtime/dist/sandbox/parent-proxy.js"),
      import("@anthropic-ai/sandbox-runtime/dist/sandbox/resolved-address-guard.js"),
    ]);
  const guard = guards.createResolvedAddressGuard({ allowedDomains: domains });
  const { httpProxy, httpsProxy, noProxy } = upstream;
  return createHttpProxyServer({
    filter(port, given) {
      // Match rules against the canonical host, which is the one connected to: 127.1 is 127.0.0.1.
      const host = isValidHost(given) ? canonicalizeHost(given) : undefined;
      return host !== undefined && allows({ host: isIPv6(host) ? `[${host}]` : host, port });
    },
    parentProxy: resolveParentProxy({ http: httpProxy, https: httpsProxy, noProxy }),
    lookupFor: (port) => guard.lookupFor(port),
    proxyAuthToken: token,
  });
}

/** Joins a command's connection to a server on the user's loopback, if that is allowed. */
export function forward(socket: Socket, address: Address, isAllowed: boolean): void {
  // Send an HTTP error, because package managers stop at once on that but retry a closed connection for a minute.
  if (!isAllowed) return void socket.resume().end("HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n");
  if (socket.destroyed) return;
  const server = connect({ ...address, allowHalfOpen: true }).on("error", () => socket.destroy());
  socket.on("close", () => server.destroy());
  socket.pipe(server).pipe(socket);
}

/** Whether the `sandboxDomains` setting names the address. */
export async function isListed(domains: string[], { host, port }: Address): Promise<boolean> {
  const { matchesDomainPatternWithPort } =
    await import("@anthropic-ai/sandbox-runtime/dist/sandbox/domain-pattern.js");
  return domains.some((pattern) => matchesDomainPatternWithPort(host.replace(/^\[|\]$/g, ""), port, pattern));
}
