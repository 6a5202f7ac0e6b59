import type { Settings } from "../setup/settings.js";

/** The service's form: no scheme, port or path. */
const HOST = /^(\*\.)?[\w.-]+$/;

/** The hosts that a limited network lets through. One that is allowed only on a port is left out, not opened whole. */
export function hostsOf({ sandboxDomains }: Settings): string[] {
  return [...new Set(sandboxDomains.filter((host) => HOST.test(host)))].sort();
}

/** On a limited network the web tools reach the named hosts alone, and not the package registries. */
export function reachesWeb(settings: Settings): boolean {
  return settings.remoteNetwork === "unrestricted" || hostsOf(settings).length > 0;
}

/** What a container can reach, as the user is told it. */
export function describeNetwork(settings: Settings): string {
  const { remoteNetwork } = settings;
  if (remoteNetwork === "unrestricted") return "any host";
  const hosts = [
    ...(remoteNetwork === "packages" ? ["public package registries and code hosts such as GitHub"] : []),
    ...hostsOf(settings),
  ];
  return hosts.length > 0 ? `only ${hosts.join(", ")}` : "no host";
}
