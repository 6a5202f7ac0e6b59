import { mkdir, mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import type { Environment } from "../../core/commands/environment.js";
import type { CommandSandbox } from "../../core/commands/processes-port.js";
import type { Standing } from "../../core/permissions/decide.js";
import { explainBlock } from "../../core/permissions/blocks.js";
import type { Journal } from "../../core/session/journal.js";
import type { SetupSource } from "../../core/setup/setup.js";
import { quoteWord } from "../../core/permissions/shell/words.js";
import { isInside } from "../../core/toolkit/place.js";
import { Semaphore } from "../../core/waiting.js";
import { lineageOf } from "../../protocol/tree.js";
import { Git } from "../git/git.js";
import { GitDirectories } from "../worktrees/git-directories.js";
import { Confinement } from "./confinement.js";
import { policyFor } from "./policy.js";

export interface SandboxParts {
  journal: Journal;
  setup: Pick<SetupSource, "current">;
  env: Environment;
  standing(agentId: string): Promise<Standing>;
  /** Folders in an agent's worktree whose files other worktrees share. */
  readOnlyFor?: (agentId: string) => Promise<string[]>;
}

/** A commit must not need a signing agent, or files that all worktrees share. */
const GIT_SETTINGS = `GIT_CONFIG_PARAMETERS="'commit.gpgSign=false' 'rerere.enabled=false' 'maintenance.auto=false'\${GIT_CONFIG_PARAMETERS:+ $GIT_CONFIG_PARAMETERS}"`;

/** Confines the commands of a session's worktree agents, each to its own worktree. */
export class Sandbox implements CommandSandbox {
  private readonly confinement: Confinement;
  private readonly marking = new Semaphore(1);
  private readonly hiddenNames = new Set<string>();
  private probe?: Promise<boolean>;
  private temp?: Promise<string>;

  constructor(private readonly parts: SandboxParts) {
    this.confinement = new Confinement(parts.env);
  }

  /** Tried once. If it does not work, the user hears so once. */
  async isAvailable(): Promise<boolean> {
    const { journal, setup } = this.parts;
    const { sandbox, sandboxDomains } = setup.current.settings;
    if (!sandbox) return false;
    return (this.probe ??= this.confinement.problem(sandboxDomains).then((problem) => {
      if (problem === undefined) return true;
      journal.notice(
        "warning",
        `The sandbox cannot start, so commands in worktrees ask like any other. Skein then controls which commands start, not what they do. ${problem}`,
      );
      return false;
    }));
  }

  async wrap(agentId: string, command: string): Promise<{ command: string }> {
    const { journal, setup } = this.parts;
    const worktree = lineageOf(journal.tree, agentId).findLast((agent) => agent.worktree)?.worktree;
    if (!worktree) throw new Error("The command was not run: the agent's worktree has gone.");
    this.temp ??= mkdtemp(join(tmpdir(), "skein-")).then((folder) => realpath(folder));
    const temp = join(await this.temp, agentId);
    await mkdir(temp, { recursive: true });
    const standing = await this.parts.standing(agentId);
    const top = standing.territory.worktree ?? worktree.path;
    const policy = await policyFor(standing, top, temp);
    policy.denyWrite.push(...((await this.parts.readOnlyFor?.(agentId)) ?? []));
    for (const path of policy.denyRead) this.hiddenNames.add(basename(path));
    const hidden = policy.denyRead.filter((path) => isInside(top, path));
    if (hidden.length > 0)
      await this.marking.run(() => new GitDirectories(top).overlook(new Git(top, this.parts.env), hidden));

    // Set inside, since the library gives TMPDIR a value of its own. The usual caches are not writable.
    const variables = Object.entries({
      TMPDIR: temp,
      npm_config_cache: join(temp, "npm"),
      npm_config_update_notifier: "false",
      GOCACHE: join(temp, "go"),
      UV_CACHE_DIR: join(temp, "uv"),
    }).map(([name, value]) => `${name}=${quoteWord(value)}`);
    const inner = `export ${variables.join(" ")} ${GIT_SETTINGS}; ${command}`;
    return { command: await this.confinement.wrap(inner, policy, setup.current.settings.sandboxDomains) };
  }

  explain(output: string, failed: boolean): string | undefined {
    return explainBlock(output, failed, [...this.hiddenNames]);
  }

  async close(): Promise<void> {
    await this.probe;
    await this.confinement.close();
    // A command may have left files that cannot be removed. The system clears its own temporary folder.
    await this.temp?.then((folder) => rm(folder, { recursive: true, force: true })).catch(() => undefined);
  }
}
