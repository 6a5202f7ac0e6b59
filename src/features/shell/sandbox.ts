import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import type { Server } from "node:http";
import type { Socket } from "node:net";
import { basename, join } from "node:path";
import type { Journal } from "../../kernel/journal/journal.js";
import { describeSandbox, explainBlock, type Unseen } from "./sandbox-messages.js";
import type { AgentRights } from "../../kernel/permissions/decide.js";
import type { Gate } from "../../kernel/permissions/gate.js";
import type { SetupSource } from "../../kernel/setup/setup.js";
import { Semaphore } from "../../platform/async.js";
import type { Environment } from "../../platform/environment.js";
import { Git } from "../../platform/git/git.js";
import { proxiesOf } from "../../platform/network/fetch.js";
import { isInside } from "../../platform/paths.js";
import { quoteWord } from "../../platform/process/shells.js";
import type { Address, Confinement, FileView } from "../../platform/sandbox/confinement.js";
import { createProxy, forward, isListed } from "../../platform/sandbox/proxy.js";
import {
  makeSandboxFolder,
  openConfinement,
  removeSandboxFolder,
  sandboxProblem,
} from "../../platform/sandbox/start.js";
import { labelOf, lineageOf } from "../../protocol/tree.js";
import { GitDirectories } from "../worktrees/index.js";
import type { CommandSandbox, SandboxedCommand } from "./agent-commands.js";
import { ConnectionRequests } from "./sandbox-connections.js";
import {
  credentialsToHide,
  loopbackServers,
  npmProxy,
  readFiles,
  readRegistryFiles,
  type RegistryFile,
} from "./sandbox-credentials.js";
import { policyFor, toolPaths } from "./sandbox-files.js";

export interface SandboxParts extends AgentSandboxParts {
  check: SandboxCheck;
  /** The folders in an agent's worktree that it shares with others, and must not change. */
  readOnlyFor?: (agentId: string) => Promise<string[]>;
}

/** A commit must not need a signing agent or start a repack, and git must use the sandbox's proxy. */
const GIT_SETTINGS = `GIT_CONFIG_PARAMETERS="'commit.gpgSign=false' 'maintenance.auto=false' 'http.proxy=$https_proxy'\${GIT_CONFIG_PARAMETERS:+ $GIT_CONFIG_PARAMETERS}"`;

/** Finds out whether the sandbox works on this machine. */
export class SandboxCheck {
  trial?: Promise<boolean>;
  works = false;

  constructor(private readonly parts: Pick<SandboxParts, "journal" | "setup" | "env">) {}

  /** Tried once. If it does not work, the user hears so once. */
  async isAvailable(): Promise<boolean> {
    const { journal, setup, env } = this.parts;
    if (!setup.current.settings.sandbox) return false;
    return (this.trial ??= sandboxProblem(env).then((problem) => {
      if (problem === undefined) return (this.works = true);
      journal.notice(
        "warning",
        `The sandbox cannot start, so commands in worktrees ask like any other. Skein then controls which commands start, not what they do. ${problem}`,
      );
      return false;
    }));
  }
}

/** Confines the commands of a session's agents, each to its own worktree, or with `sandboxCheckout` to the checkout. */
export class Sandbox implements CommandSandbox {
  private readonly agents = new Map<string, AgentSandbox>();
  private readonly changing = new Map<string, Semaphore>();
  private readonly marking = new Semaphore(1);
  private closed = false;
  private folder?: Promise<string>;

  constructor(private readonly parts: SandboxParts) {}

  /** Finds out whether the agent's commands will run in the sandbox, so that `describe` can say so. */
  async prepare(agentId: string): Promise<void> {
    if (this.covers(agentId)) await this.parts.check.isAvailable();
  }

  /** The sandbox's rules, for an agent that they bind. */
  describe(agentId: string): string[] {
    const { sandbox, sandboxDomains } = this.parts.setup.current.settings;
    if (!sandbox || !this.parts.check.works || !this.covers(agentId)) return [];
    const inWorktree = this.isInWorktree(agentId);
    return [
      describeSandbox({ inWorktree, hasNamespaces: process.platform === "linux", hosts: sandboxDomains }),
    ];
  }

  async wrap(agentId: string, command: string, cwd: string, added?: Environment): Promise<SandboxedCommand> {
    const { setup, gate, userHome } = this.parts;
    const env = { ...this.parts.env, ...added };
    const rights = await gate.rightsOf(agentId);
    const [{ confinement, requests }, registryFiles, projectFiles] = await Promise.all([
      this.open(agentId),
      readRegistryFiles(env, userHome),
      readFiles([join(cwd, ".npmrc"), join(cwd, ".yarnrc.yml")]),
    ]);
    const files = await this.filesFor(agentId, rights, registryFiles, env);
    const named = [
      ...setup.current.settings.sandboxDomains,
      ...rights.rules.flatMap(
        ({ tool, effect, pattern }) => (tool === "WebFetch" && effect === "allow" && pattern) || [],
      ),
    ];
    const forwarded = loopbackServers([...registryFiles, ...projectFiles], env, named);

    const variables = Object.entries({ ...confinement.variables, npm_config_update_notifier: "false" });
    const exported = variables.map(([name, value]) => `${name}=${quoteWord(value)}`).join(" ");
    const script = `export ${exported}; export ${GIT_SETTINGS}; ${command}`;
    return {
      command: await confinement.wrap({ script, cwd, files, forwarded }),
      begin: (onWait) => requests.begin(command, onWait),
      explain: (output, failed) => explainBlock(output, failed, unseenIn(files)),
    };
  }

  /** Ends all that the agent's commands left running. Its /tmp stays, in case the agent is resumed. */
  async release(agentId: string): Promise<void> {
    await this.changing.get(agentId)?.run(() => this.end(agentId));
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.all([
      this.parts.check.trial,
      ...[...this.changing.keys()].map((agentId) => this.release(agentId)),
    ]);
    await this.folder?.then(
      (folder) => removeSandboxFolder(folder, this.parts.env),
      () => undefined,
    );
  }

  private covers(agentId: string): boolean {
    return this.isInWorktree(agentId) || this.parts.setup.current.settings.sandboxCheckout;
  }

  private isInWorktree(agentId: string): boolean {
    return lineageOf(this.parts.journal.tree, agentId).some((agent) => agent.worktree);
  }

  private open(agentId: string): Promise<AgentSandbox> {
    const turns = this.changing.get(agentId) ?? new Semaphore(1);
    this.changing.set(agentId, turns);
    return turns.run(async () => {
      if (this.closed) throw new Error("The session is closing, and starts no more commands.");
      const known = this.agents.get(agentId);
      if (known?.confinement.isAlive()) return known;
      await this.end(agentId);
      // An agent's id may be a long name, and a socket's path must be short.
      const place = [...this.changing.keys()].indexOf(agentId);
      const folder = join(await (this.folder ??= makeSandboxFolder()), String(place));
      await mkdir(folder, { recursive: true });
      const opened = await openAgentSandbox(this.parts, agentId, folder);
      this.agents.set(agentId, opened);
      return opened;
    });
  }

  private async end(agentId: string): Promise<void> {
    const known = this.agents.get(agentId);
    this.agents.delete(agentId);
    known?.requests.close();
    await known?.confinement.close();
  }

  private async filesFor(
    agentId: string,
    rights: AgentRights,
    registryFiles: RegistryFile[],
    env: Environment,
  ): Promise<FileView> {
    const { userHome, readOnlyFor } = this.parts;
    const { roots, rules } = rights;
    if (!this.covers(agentId)) throw new Error("The command was not run: the agent's worktree has gone.");
    const { worktree } = roots;
    const policy = await policyFor(rights);
    const hidden = policy.denyRead.filter((path) => worktree && isInside(worktree, path));
    if (worktree && hidden.length > 0)
      await this.marking.run(() =>
        new GitDirectories(worktree).overlook(new Git(worktree, this.parts.env), hidden),
      );

    const credentials = credentialsToHide(registryFiles, rules, env, userHome);
    const tools = toolPaths(env, roots.skeinHome, [roots.checkout, ...roots.worktrees]);
    return {
      ...policy,
      denyWrite: [...policy.denyWrite, ...((await readOnlyFor?.(agentId)) ?? [])],
      // Skein's home has transcripts and other worktrees, which would show what a Read rule hides.
      hidden: [roots.skeinHome, ...credentials.hidden],
      redacted: credentials.redacted,
      allowRead: [userHome, ...policy.allowRead, ...credentials.allowRead, ...tools],
    };
  }
}

function unseenIn({ denyRead, allowRead }: FileView): Unseen {
  return {
    names: denyRead.map((path) => basename(path)),
    isInUsersTemp: (path) =>
      process.platform === "linux" && !allowRead.some((shown) => isInside(shown, path)) && existsSync(path),
  };
}

export interface AgentSandboxParts {
  journal: Journal;
  setup: Pick<SetupSource, "current">;
  gate: Pick<Gate, "authorize" | "rightsOf">;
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
