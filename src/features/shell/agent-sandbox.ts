import type { Server } from "node:http";
import type { Socket } from "node:net";
import { ConnectionRequests } from "./connection-requests.js";
import type { Environment } from "../../platform/environment.js";
import type { GatePort } from "../../kernel/permissions/gate-port.js";
import type { Journal } from "../../kernel/journal/journal.js";
import type { SetupSource } from "../../kernel/setup/setup.js";
import { labelOf } from "../../protocol/tree.js";
import { proxiesOf } from "../../platform/network/fetch.js";
import type { Address, Confinement } from "../../platform/sandbox/confinement.js";
import { npmProxy } from "./hidden-credentials.js";
import { createProxy, forward, isListed } from "../../platform/sandbox/proxy.js";
import { openConfinement } from "../../platform/sandbox/system.js";

export interface AgentSandboxParts {
  journal: Journal;
  setup: Pick<SetupSource, "current">;
  gate: Pick<GatePort, "clear" | "standing">;
  env: Environment;
  userHome: string;
}

/** What one agent's commands share. */
export interface AgentSandbox {
  confinement: Confinement;
  requests: ConnectionRequests;
}

/** Starts an agent's sandbox, and leads each connection out of it through the gate. */
export async function openAgentSandbox(
  { journal, setup, gate, env, userHome }: AgentSandboxParts,
  agentId: string,
  folder: string,
): Promise<AgentSandbox> {
  const requests = new ConnectionRequests(agentId, gate);
  const allows = async (address: Address): Promise<boolean> =>
    requests.allows(
      address.host,
      address.port,
      await isListed(setup.current.settings.sandboxDomains, address),
    );

  let proxy: Promise<Server> | undefined;
  async function openProxy(token: string | undefined): Promise<Server> {
    const { settings } = setup.current;
    const upstream = proxiesOf({ ...settings, env });
    if (!upstream.httpProxy && !upstream.httpsProxy)
      upstream.httpProxy = (await npmProxy(env, userHome)) ?? "";
    return createProxy({ allows, upstream, token, domains: settings.sandboxDomains });
  }
  const handle = (socket: Socket, work: Promise<unknown>): void => void work.catch(() => socket.destroy());

  const confinement = await openConfinement({
    env,
    home: userHome,
    folder,
    onProxyConnection: (socket, token) =>
      handle(
        socket,
        (proxy ??= openProxy(token)).then((server) => server.emit("connection", socket)),
      ),
    onForwardedConnection: (socket, address) =>
      handle(
        socket,
        allows(address).then((isAllowed) => forward(socket, address, isAllowed)),
      ),
    onServer(port, url) {
      const name = labelOf(journal.agent(agentId));
      journal.notice(
        "info",
        `"${name}" has a server on port ${port}. Until the agent ends, it is at ${url}`,
        agentId,
      );
    },
  });
  return { confinement, requests };
}
