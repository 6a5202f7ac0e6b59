import { createHash } from "node:crypto";
import type Anthropic from "@anthropic-ai/sdk";
import type { BetaManagedAgentsAgentToolset20260401Params as ToolsetParams } from "@anthropic-ai/sdk/resources/beta/agents/agents";
import type {
  BetaCloudConfigParams,
  BetaEnvironment,
} from "@anthropic-ai/sdk/resources/beta/environments/environments";
import type { Effort, Settings } from "../../kernel/setup/settings.js";
import { abortable } from "../../platform/async.js";
import { someOf } from "../../protocol/landing.js";
import { isRemoteError, RemoteError, ServiceRequests, type SdkCall } from "./requests.js";
import { REMOTE_TOOLS } from "./tool-calls.js";

const PAGE = 100;
/** An archived environment keeps its name, so its replacement gets a number, up to this one. */
const GENERATIONS = 20;

const digestOf = (value: unknown): string =>
  createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 16);

/** What a remote agent is. Tools have Skein's names, and those in `asks` wait for a confirmation. */
export interface AgentConfig {
  agentType: string;
  model: string;
  effort?: Effort;
  system: string;
  tools: string[];
  asks: string[];
}

/** Tools that are not named are disabled, so a tool that the service adds later is too. */
export function toolsetOf(tools: string[], asks: string[]): ToolsetParams {
  const configs = Object.entries(REMOTE_TOOLS)
    .filter(([tool]) => tools.includes(tool) || asks.includes(tool))
    .map(([tool, name]) => ({
      name,
      enabled: true,
      permission_policy: { type: asks.includes(tool) ? ("always_ask" as const) : ("always_allow" as const) },
    }));
  return {
    type: "agent_toolset_20260401",
    default_config: { enabled: false, permission_policy: { type: "always_ask" } },
    configs,
  };
}

/** Finds or creates environments and agents. Each is named after its content, so every machine reuses it. */
export class SharedResources {
  private readonly known = new Map<string, Promise<string>>();

  constructor(
    private readonly beta: Anthropic["beta"],
    private readonly requests: ServiceRequests,
    private readonly settings: () => Settings,
    /** Several agents may wait for one lookup, so no single agent's signal may end it. */
    private readonly closing: AbortSignal,
  ) {}

  /** Skein creates no environment on a self-hosted server, because only the operator can give one workers. */
  selfHostedEnvironment(signal: AbortSignal): Promise<string> {
    const { remoteEnvironment: wanted } = this.settings();
    return this.once(`operator's ${wanted}`, signal, async () => {
      const usable = (await this.environments()).filter(
        ({ config, archived_at }) => config.type === "self_hosted" && !archived_at,
      );
      const found = usable.find(({ id, name }) => id === wanted || name === wanted);
      if (found) return found.id;
      const names = usable.map(({ name }) => name);
      throw new RemoteError(
        "permanent",
        names.length > 0
          ? `The "remoteEnvironment" setting must name one of the server's environments: ${someOf(names, 20)}.`
          : "The server has no self-hosted environment. Its operator must make one, and run workers for it.",
      );
    });
  }

  cloudEnvironment(signal: AbortSignal): Promise<string> {
    const { remoteNetwork } = this.settings();
    const networking: BetaCloudConfigParams["networking"] =
      remoteNetwork === "unrestricted"
        ? { type: "unrestricted" }
        : {
            type: "limited",
            allow_mcp_servers: false,
            allow_package_managers: remoteNetwork === "packages",
            allowed_hosts: hostsOf(this.settings()),
          };
    const stem = `skein-${digestOf(networking)}`;
    return this.once(stem, signal, async () => {
      let listed = await this.environments();
      for (let generation = 1; generation <= GENERATIONS; generation++) {
        const name = generation > 1 ? `${stem}-${generation}` : stem;
        const named = (): BetaEnvironment | undefined => listed.find((one) => one.name === name);
        if (!named()) {
          try {
            const config = { type: "cloud", networking } as const;
            const { id } = await this.requests.call({ signal: this.closing, limit: "creates" }, (options) =>
              this.beta.environments.create({ name, description: "Skein's remote agents", config }, options),
            );
            return id;
          } catch (error) {
            // Another process may have created it first.
            if (!isRemoteError(error, "conflict")) throw error;
            listed = await this.environments();
            if (!named()) throw error;
          }
        }
        const found = named();
        if (found && !found.archived_at && hasNetwork(found, networking)) return found.id;
      }
      throw new RemoteError(
        "permanent",
        `The environments named ${stem} are all archived or changed. Delete one.`,
      );
    });
  }

  /** Sessions use the agent's first version, which nobody can have changed. */
  agent(
    { agentType, model, effort, system, tools, asks }: AgentConfig,
    signal: AbortSignal,
  ): Promise<string> {
    const body = { model: effort ? { id: model, effort } : model, system, tools: [toolsetOf(tools, asks)] };
    const name = `skein-${agentType.slice(0, 64)}-${digestOf(body)}`;
    const isWanted = (agent: { name: string; version: number }): boolean =>
      agent.name === name && agent.version === 1;
    return this.once(name, signal, async () => {
      const { requests, beta, closing } = this;
      const listed = await requests.list(
        { signal: closing },
        (page, options) => beta.agents.list({ page, limit: PAGE }, options),
        (agents) => agents.some(isWanted),
      );
      const create: SdkCall<{ id: string }> = (options) => beta.agents.create({ name, ...body }, options);
      return (listed.find(isWanted) ?? (await requests.call({ signal: closing, limit: "creates" }, create)))
        .id;
    });
  }

  /** Clears the cache of ids, for when a resource may have been archived or deleted. */
  forget(): void {
    this.known.clear();
  }

  private environments(): Promise<BetaEnvironment[]> {
    return this.requests.list({ signal: this.closing }, (page, options) =>
      this.beta.environments.list({ page, limit: PAGE, include_archived: true }, options),
    );
  }

  private once(name: string, signal: AbortSignal, find: () => Promise<string>): Promise<string> {
    const finding = this.known.get(name) ?? find();
    this.known.set(name, finding);
    finding.catch(() => this.known.get(name) === finding && this.known.delete(name));
    return abortable(finding, signal);
  }
}

/** Checks an environment's network, because anyone in the organisation can have edited it. */
function hasNetwork(
  { config }: BetaEnvironment,
  wanted: NonNullable<BetaCloudConfigParams["networking"]>,
): boolean {
  if (config.type !== "cloud") return false;
  const { networking } = config;
  if (networking.type !== "limited" || wanted.type !== "limited") return networking.type === wanted.type;
  return (
    networking.allow_package_managers === wanted.allow_package_managers &&
    networking.allowed_hosts.toSorted().join() === wanted.allowed_hosts?.join()
  );
}

type Hosting = { isSelfHosted: boolean };

/** The service takes host names without a scheme, port or path. */
const HOST = /^(\*\.)?[\w.-]+$/;

/** The hosts that a limited network allows. An entry with a port is left out, so as not to open every port. */
export function hostsOf({ sandboxDomains }: Settings): string[] {
  return [...new Set(sandboxDomains.filter((host) => HOST.test(host)))].sort();
}

/**
 * Whether the web tools are of any use. On a limited network they reach only the named hosts, not the package
 * registries. A self-hosted server has them off by default, and then refuses an agent that names one.
 */
export function reachesWeb(settings: Settings, { isSelfHosted }: Hosting): boolean {
  return !isSelfHosted && (settings.remoteNetwork === "unrestricted" || hostsOf(settings).length > 0);
}

/** Whether the container counts as the sandbox of a worktree. */
export function isContained({ sandbox, remoteNetwork }: Settings, { isSelfHosted }: Hosting): boolean {
  return sandbox && !isSelfHosted && remoteNetwork !== "unrestricted";
}

/** Tells the user what a container can reach. */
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
