import type { Settings } from "../../kernel/setup/settings.js";
import type { RemoteService } from "./service.js";

type Hosting = Pick<RemoteService, "isSelfHosted">;

/** The service's form: no scheme, port or path. */
const HOST = /^(\*\.)?[\w.-]+$/;

/** The hosts that a limited network lets through. One that is allowed only on a port is left out, not opened whole. */
export function hostsOf({ sandboxDomains }: Settings): string[] {
  return [...new Set(sandboxDomains.filter((host) => HOST.test(host)))].sort();
}

/**
 * On a limited network the web tools reach the named hosts alone, and not the package registries. A self-hosted
 * server has them off by default, and then refuses an agent that names one.
 */
export function reachesWeb(settings: Settings, { isSelfHosted }: Hosting): boolean {
  return !isSelfHosted && (settings.remoteNetwork === "unrestricted" || hostsOf(settings).length > 0);
}

/** Whether the container counts as the sandbox of a worktree. */
export function isContained({ sandbox, remoteNetwork }: Settings, { isSelfHosted }: Hosting): boolean {
  return sandbox && !isSelfHosted && remoteNetwork !== "unrestricted";
}

/** What a container can reach, as the user is told it. */
export function describeNetwork(settings: Settings, { isSelfHosted }: Hosting): string {
  const { remoteNetwork } = settings;
  if (isSelfHosted) return "whatever the server's operator allows, which Skein can neither see nor limit";
  if (remoteNetwork === "unrestricted") return "any host";
  const hosts = [
    ...(remoteNetwork === "packages" ? ["public package registries and code hosts such as GitHub"] : []),
    ...hostsOf(settings),
  ];
  return hosts.length > 0 ? `only ${hosts.join(", ")}` : "no host";
}
