import { createHash } from "node:crypto";
import type Anthropic from "@anthropic-ai/sdk";
import type { BetaManagedAgentsAgentToolset20260401Params as ToolsetParams } from "@anthropic-ai/sdk/resources/beta/agents/agents";
import type {
  BetaCloudConfigParams,
  BetaEnvironment,
} from "@anthropic-ai/sdk/resources/beta/environments/environments";
import { REMOTE_TOOLS } from "./tool-calls.js";
import { hostsOf } from "./network.js";
import { isKind, RemoteError, type Blueprint, type Errand, type Toolset } from "./service.js";
import type { Settings } from "../../kernel/setup/settings.js";
import { abortable } from "../../platform/async.js";
import { someOf } from "../../protocol/landing.js";
import type { Caller } from "./requests.js";

const PAGE = 100;
/** An archived environment keeps its name, so the next takes a number. */
const GENERATIONS = 20;

const digestOf = (value: unknown): string =>
  createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 16);

/** Any tool that is not named is off, so one that the service adds later is too. */
export function toolsetOf({ tools, asks }: Toolset): ToolsetParams {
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

/** Environments and agent definitions. Each is named after its content, so every session and machine finds the same one. */
export class Fixtures {
  private readonly known = new Map<string, Promise<string>>();

  constructor(
    private readonly beta: Anthropic["beta"],
    private readonly caller: Caller,
    private readonly settings: () => Settings,
    /** Siblings share a search, so it is no one agent's. */
    private readonly errand: Errand,
  ) {}

  /** Only its operator can give an environment workers, so on a self-hosted server Skein makes none. */
  operatorsEnvironment(signal: AbortSignal): Promise<string> {
    const { remoteEnvironment: wanted } = this.settings();
    return this.once(`operator's ${wanted}`, signal, async () => {
      const usable = (await this.environments()).filter(
        ({ config, archived_at }) => config.type === "self_hosted" && !archived_at,
      );
      const found = usable.find(({ id, name }) => id === wanted || name === wanted);
      if (found) return found.id;
      throw new RemoteError(
        "lasting",
        usable.length > 0
          ? `The "remoteEnvironment" setting must name one of the server's environments: ${someOf(
              usable.map(({ name }) => name),
              20,
            )}.`
          : "The server has no self-hosted environment. Its operator must make one, and run workers for it.",
      );
    });
  }

  environment(signal: AbortSignal): Promise<string> {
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
            const params = {
              name,
              description: "Skein's remote agents",
              config: { type: "cloud" as const, networking },
            };
            const create = (options: object): Promise<BetaEnvironment> =>
              this.beta.environments.create(params, options);
            return (await this.caller.call(this.errand, create, { lane: "creates" })).id;
          } catch (error) {
            // Another process was quicker.
            if (!isKind(error, "conflict")) throw error;
            listed = await this.environments();
            if (!named()) throw error;
          }
        }
        const found = named();
        if (found && !found.archived_at && hasNetwork(found, networking)) return found.id;
      }
      throw new RemoteError(
        "lasting",
        `The environments named ${stem} are all archived or changed. Delete one.`,
      );
    });
  }

  /** Sessions take its first version, which nobody can have changed. */
  agent({ agentType, model, effort, system, ...toolset }: Blueprint, signal: AbortSignal): Promise<string> {
    const body = { model: effort ? { id: model, effort } : model, system, tools: [toolsetOf(toolset)] };
    const name = `skein-${agentType.slice(0, 64)}-${digestOf(body)}`;
    return this.once(name, signal, async () => {
      const { caller, errand, beta } = this;
      for await (const agent of caller.list(errand, (page, options) =>
        beta.agents.list({ page, limit: PAGE }, options),
      ))
        if (agent.name === name && agent.version === 1) return agent.id;
      return (
        await caller.call(errand, (options) => beta.agents.create({ name, ...body }, options), {
          lane: "creates",
        })
      ).id;
    });
  }

  /** One of them may have been archived or deleted. */
  forget(): void {
    this.known.clear();
  }

  private async environments(): Promise<BetaEnvironment[]> {
    const all: BetaEnvironment[] = [];
    const pages = this.caller.list(this.errand, (page, options) =>
      this.beta.environments.list({ page, limit: PAGE, include_archived: true }, options),
    );
    for await (const environment of pages) all.push(environment);
    return all;
  }

  private once(name: string, signal: AbortSignal, find: () => Promise<string>): Promise<string> {
    const finding = this.known.get(name) ?? find();
    this.known.set(name, finding);
    finding.catch(() => this.known.get(name) === finding && this.known.delete(name));
    return abortable(finding, signal);
  }
}

/** Anyone in the organisation can have edited it. */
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
