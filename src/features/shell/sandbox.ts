import { mkdir } from "node:fs/promises";
import type { Server } from "node:http";
import { join } from "node:path";
import type { AgentRights } from "../../kernel/permissions/decide.js";
import type { Gate } from "../../kernel/permissions/gate.js";
import type { SessionContext } from "../../kernel/session/feature.js";
import { Semaphore } from "../../platform/async.js";
import type { Environment } from "../../platform/environment.js";
import { Git } from "../../platform/git/git.js";
import { proxiesOf } from "../../platform/network/fetch.js";
import { isInside } from "../../platform/paths.js";
import type { Address, Confinement, FileView } from "../../platform/sandbox/confinement.js";
import { createProxy, forward, isListed } from "../../platform/sandbox/proxy.js";
import {
  makeSandboxFolder,
  openConfinement,
  removeSandboxFolder,
  sandboxProblem,
} from "../../platform/sandbox/start.js";
import { quoteWord } from "../../platform/text.js";
import { labelOf, lineageOf } from "../../protocol/tree.js";
import { GitDirectories } from "../worktrees/index.js";
import { ConnectionRequests, type CommandConnections } from "./sandbox-connections.js";
import {
  credentialsToHide,
  loopbackServers,
  npmProxy,
  readFiles,
  readRegistryFiles,
  userNpmrc,
  type RegistryFile,
} from "./sandbox-credentials.js";
import { policyFor, toolPaths } from "./sandbox-files.js";
import { describeSandbox, explainBlock } from "./sandbox-messages.js";

interface SandboxOptions extends Pick<SessionContext, "journal" | "setup" | "env" | "userHome"> {
  /** The variables that commands do not get. A file of credentials that one of them names is hidden too. */
  withheld?: Environment;
  gate: Gate;
  check: SandboxCheck;
  /** The folders in an agent's worktree that it shares with others, and must not change. */
  readOnlyFor?: (agentId: string) => Promise<string[]>;
}

export interface SandboxedCommand {
  /** What to run in place of the agent's command. */
  command: string;
  /** Call this when the command starts. `onWait` is called when it begins to wait for the user. */
  begin(onWait?: () => void): CommandConnections;
  /** If the output shows that the sandbox blocked something, says what it was and what the agent can do. */
  explain(output: string, failed: boolean): string | undefined;
}

/** What an external agent's own program needs, beyond what its commands get. */
export interface ProgramAccess {
  /** Its command line, for requests. The command that really runs may hold its keys. */
  shown: string;
  readable: string[];
  /** Its own folders. A login in them is not hidden from it. */
  writable: string[];
  /** Files in those folders that it must not change. */
  guarded: string[];
  hosts: string[];
}

/** What one agent's commands share. */
interface AgentSandbox {
  confinement: Confinement;
  requests: ConnectionRequests;
}

/** A commit must not need a signing agent or start a repack, and git must use the sandbox's proxy. */
const GIT_SETTINGS = `GIT_CONFIG_PARAMETERS="'commit.gpgSign=false' 'maintenance.auto=false' 'http.proxy=$https_proxy'\${GIT_CONFIG_PARAMETERS:+ $GIT_CONFIG_PARAMETERS}"`;

/** Finds out whether the sandbox works on this machine. */
export class SandboxCheck {
  trial?: Promise<boolean>;
  works = false;

  constructor(private readonly options: Pick<SandboxOptions, "journal" | "setup" | "env">) {}

  /** The sandbox is tried once. If it does not work, the user gets one warning. */
  async isAvailable(): Promise<boolean> {
    const { journal, setup, env } = this.options;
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
export class Sandbox {
  private readonly agents = new Map<string, AgentSandbox>();
  private readonly agentLocks = new Map<string, Semaphore>();
  private readonly gitLock = new Semaphore(1);
  private closed = false;
  private folder?: Promise<string>;

  constructor(private readonly options: SandboxOptions) {}

  /** Finds out whether the agent's commands will run in the sandbox, so that `describe` can say so. */
  async prepare(agentId: string): Promise<void> {
    if (this.covers(agentId)) await this.options.check.isAvailable();
  }

  /** The sandbox's rules in words, if they apply to this agent. */
  describe(agentId: string): string[] {
    const { sandbox, sandboxDomains } = this.options.setup.current.settings;
    if (!sandbox || !this.options.check.works || !this.covers(agentId)) return [];
    return [describeSandbox(this.isInWorktree(agentId), sandboxDomains)];
  }

  /** `added` holds the variables that the command gets on top of the session's environment. */
  async wrap(
    agentId: string,
    command: string,
    cwd: string,
    added?: Environment,
    program?: ProgramAccess,
  ): Promise<SandboxedCommand> {
    const { setup, gate, userHome } = this.options;
    const env = { ...this.options.env, ...added };
    const rights = await gate.rightsOf(agentId);
    const [{ confinement, requests }, registryFiles, projectFiles] = await Promise.all([
      this.open(agentId),
      readRegistryFiles(env, userHome),
      readFiles([join(cwd, ".npmrc"), join(cwd, ".yarnrc.yml")]),
    ]);
    const common = await this.filesFor(agentId, rights, registryFiles, env);
    const files = program ? withProgram(common, program) : common;
    if (program) requests.programHosts = program.hosts;
    const named = [
      ...requests.programHosts,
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
      begin: (onWait) => requests.begin(program?.shown ?? command, onWait),
      explain: (output, failed) => explainBlock(output, failed, files),
    };
  }

  /** Ends every process that the agent's commands left running. Its /tmp is kept, in case the agent is resumed. */
  async release(agentId: string): Promise<void> {
    await this.agentLocks.get(agentId)?.run(() => this.end(agentId));
  }

  async close(): Promise<void> {
    this.closed = true;
    const releasing = [...this.agentLocks.keys()].map((agentId) => this.release(agentId));
    await Promise.all([this.options.check.trial, ...releasing]);
    const folder = await this.folder?.catch(() => undefined);
    if (folder) await removeSandboxFolder(folder, this.options.env);
  }

  private covers(agentId: string): boolean {
    return this.isInWorktree(agentId) || this.options.setup.current.settings.sandboxCheckout;
  }

  private isInWorktree(agentId: string): boolean {
    return lineageOf(this.options.journal.tree, agentId).some((agent) => agent.worktree);
  }

  private open(agentId: string): Promise<AgentSandbox> {
    const turns = this.agentLocks.get(agentId) ?? new Semaphore(1);
    this.agentLocks.set(agentId, turns);
    return turns.run(async () => {
      if (this.closed) throw new Error("The session is closing, and starts no more commands.");
      const known = this.agents.get(agentId);
      if (known?.confinement.isAlive()) return known;
      await this.end(agentId);
      // An agent's id may be a long name, and a socket's path must be short.
      const place = [...this.agentLocks.keys()].indexOf(agentId);
      const folder = join(await (this.folder ??= makeSandboxFolder()), String(place));
      await mkdir(folder, { recursive: true });
      const opened = await openAgentSandbox(this.options, agentId, folder);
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
    const { userHome, readOnlyFor } = this.options;
    const { roots, rules } = rights;
    if (!this.covers(agentId)) throw new Error("The command was not run: the agent's worktree has gone.");
    const { worktree } = roots;
    const policy = await policyFor(rights);
    const hidden = policy.denyRead.filter((path) => worktree && isInside(worktree, path));
    if (worktree && hidden.length > 0)
      await this.gitLock.run(() =>
        new GitDirectories(worktree).overlook(new Git(worktree, this.options.env), hidden),
      );

    const credentials = credentialsToHide(
      registryFiles,
      rules,
      { ...this.options.withheld, ...env },
      userHome,
    );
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

function withProgram(files: FileView, { readable, writable, guarded }: ProgramAccess): FileView {
  return {
    ...files,
    allowRead: [...files.allowRead, ...readable],
    allowWrite: [...files.allowWrite, ...writable],
    denyWrite: [...files.denyWrite, ...guarded],
    hidden: files.hidden.filter((path) => !writable.some((folder) => isInside(folder, path))),
  };
}

/** Starts an agent's sandbox. Each connection out of it needs permission from the gate. */
async function openAgentSandbox(
  { journal, setup, gate, env, userHome }: SandboxOptions,
  agentId: string,
  folder: string,
): Promise<AgentSandbox> {
  const requests = new ConnectionRequests(agentId, gate);
  const allows = async (address: Address): Promise<boolean> =>
    // A rule that denies Bash must not cut an external agent off from its model.
    (await isListed(requests.programHosts, address))
      ? requests.allows(address, true, "External")
      : requests.allows(address, await isListed(setup.current.settings.sandboxDomains, address));

  let proxy: Promise<Server> | undefined;
  async function openProxy(token: string | undefined): Promise<Server> {
    const { settings } = setup.current;
    const upstream = proxiesOf({ ...settings, env });
    if (!upstream.httpProxy && !upstream.httpsProxy)
      upstream.httpProxy = (await npmProxy(env, userHome)) ?? "";
    return createProxy({ allows, upstream, token, domains: settings.sandboxDomains });
  }
  const confinement = await openConfinement({
    env,
    home: userHome,
    folder,
    npmrc: userNpmrc(env, userHome),
    onProxyConnection(socket, token) {
      proxy ??= openProxy(token);
      proxy.then((server) => server.emit("connection", socket)).catch(() => socket.destroy());
    },
    onForwardedConnection(socket, address) {
      const joined = allows(address).then((isAllowed) => forward(socket, address, isAllowed));
      joined.catch(() => socket.destroy());
    },
    onServer(port, url) {
      const server = `"${labelOf(journal.agent(agentId))}" has a server on port ${port}`;
      journal.notice("info", `${server}. Until the agent ends, it is at ${url}`, agentId);
    },
  });
  return { confinement, requests };
}
