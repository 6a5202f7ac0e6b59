import { mkdir, rename } from "node:fs/promises";
import { basename, join, relative } from "node:path";
import type { Journal } from "../../kernel/journal/journal.js";
import type { SetupSource } from "../../kernel/setup/setup.js";
import type { Environment } from "../../platform/environment.js";
import { messageOf } from "../../platform/errors.js";
import { isInside } from "../../platform/paths.js";
import { thisProcess } from "../../platform/process/identity.js";
import { tail } from "../../platform/text.js";
import type { Worktree } from "../../protocol/agent.js";
import { describeLeftBehind, someOf } from "../../protocol/landing.js";
import { findAgent, type AgentNode } from "../../protocol/tree.js";
import { markOf, ownFolderOf, slugOf } from "./names.js";
import type { WorktreeRecord } from "./records.js";
import { exists } from "./registry.js";
import type { SessionSnapshots } from "./session-snapshots.js";
import { resolveLinks, type WorktreeStore } from "./store.js";
import type { Workshop } from "./workshop.js";

export interface SessionParts {
  journal: Journal;
  setup: Pick<SetupSource, "current">;
  sessionId: string;
  runSetup: (request: {
    agentId: string;
    command: string;
    cwd: string;
    env: Environment;
    signal: AbortSignal;
  }) => Promise<{ exitCode: number; output: string }>;
}

const SETUP_OUTPUT_BYTES = 2000;

/** Moves one session's agents into their worktrees and out again, and keeps the journal in step with the store. */
export class Tenancy {
  private readonly workshop: Workshop;
  /** The worktrees that this session is working in, by the agent that holds each. */
  private readonly held = new Map<string, WorktreeRecord>();
  /** The slugs whose records may name this process as their owner. */
  private readonly owned = new Set<string>();

  constructor(
    private readonly store: WorktreeStore,
    private readonly session: SessionParts,
    private readonly snapshots: SessionSnapshots,
  ) {
    this.workshop = store.workshop;
    store.onChange((record) => this.follow(record));
  }

  heldBy(agentId: string): WorktreeRecord | undefined {
    return this.held.get(agentId);
  }

  /** The process may outlive the session, and must not then count as working in its worktrees. */
  async releaseAll(): Promise<void> {
    const { records } = this.workshop;
    for (const slug of this.owned)
      await records
        .changing(slug, () => this.release(slug))
        .catch((error: unknown) => this.leaveAsItIs(slug, error));
  }

  /** Moves an agent into its worktree, which is made if need be. Returns what the agent must be told. */
  async occupy(agent: AgentNode, label: string, signal: AbortSignal): Promise<string | undefined> {
    const { records } = this.workshop;
    const mark = markOf(this.session.sessionId, agent.agentId);
    const before = ownFolderOf(this.session.journal.tree, agent);
    let slug = before ? basename(before) : slugOf(label, mark);
    let gone: WorktreeRecord["gone"];
    for (let generation = 2; ; generation++) {
      const outcome = await records.changing(
        slug,
        async () => {
          const record = await records.read(slug);
          if (record?.gone) return { gone: record.gone };
          this.owned.add(slug);
          if (record && (await this.workshop.isThere(record)))
            return { notes: await this.reclaim(agent, record) };
          return {
            notes: await this.build(
              agent,
              record ?? (await this.draft(agent, slug, label, gone !== undefined)),
              gone,
              signal,
            ),
          };
        },
        signal,
      );
      if (outcome.notes) return outcome.notes.join("\n") || undefined;
      gone ??= outcome.gone;
      slug = slugOf(label, mark, generation);
    }
  }

  private async reclaim(agent: AgentNode, found: WorktreeRecord): Promise<string[]> {
    const { registry, records } = this.workshop;
    const { slug } = found;
    let record = found;
    if (!this.held.has(agent.agentId)) {
      if (record.owner) await registry.clearLockFiles(slug);
      record = await records.write({ ...record, owner: await thisProcess() });
    }
    await registry.sync(slug);
    await this.workshop.finishPuttingBack(record);
    await this.moveIn(agent, record);
    return [];
  }

  /** `afresh`: its earlier work was landed or discarded, so its old base is out of date. */
  private async draft(
    agent: AgentNode,
    slug: string,
    label: string,
    afresh: boolean,
  ): Promise<WorktreeRecord> {
    const { journal, sessionId } = this.session;
    const { isolation, agentId } = agent;
    const source =
      isolation?.from ?? (ownFolderOf(journal.tree, agent) ? this.store.repository.top : agent.cwd);
    const { base, from } =
      isolation && !afresh && (await this.store.repository.git.resolve(isolation.base))
        ? isolation
        : await this.snapshots.take((await exists(source)) ? source : this.store.repository.top);
    const description = isolation ? agent.description : label;
    const facts = { slug, sessionId, agentId, description, throwaway: isolation?.throwaway ?? false };
    const record = this.workshop.records.draft({ ...facts, base, from });
    // A folder without a record is not known to be empty of work.
    if (await exists(record.path)) {
      const saved = `${record.path}.${Date.now()}`;
      await rename(record.path, saved);
      journal.notice(
        "warning",
        `Skein had no record of ${record.path}, and moved its files to ${saved}.`,
        agentId,
      );
    }
    return record;
  }

  private async build(
    agent: AgentNode,
    draft: WorktreeRecord,
    gone: WorktreeRecord["gone"],
    signal: AbortSignal,
  ): Promise<string[]> {
    const { journal } = this.session;
    const tip = (await this.workshop.committedTip(draft)) ?? draft.base;
    const hadOne = agent.startedAt !== undefined && ownFolderOf(journal.tree, agent) !== undefined;
    const { record, problems } = await this.workshop.make(
      { ...draft, owner: await thisProcess() },
      tip,
      signal,
    );
    const cwd = await this.moveIn(agent, record);
    await this.setUp(record, cwd, problems, signal);
    await this.workshop.finish(record);
    for (const problem of problems) journal.notice("warning", problem, agent.agentId);
    const notes = record.output.length > 0 ? [...problems, describeOutput(record.output)] : problems;
    return hadOne ? [describeNewWorktree(record, cwd, tip, gone), ...notes] : notes;
  }

  /** A failure is told to the agent, which may be able to mend it or do without. */
  private async setUp(
    record: WorktreeRecord,
    cwd: string,
    problems: string[],
    signal: AbortSignal,
  ): Promise<void> {
    const command = this.session.setup.current.settings.worktreeSetup;
    if (!command?.trim()) return;
    const env = this.store.workshop.environments.variablesOf(record);
    const { exitCode, output } = await this.session.runSetup({
      agentId: record.agentId,
      command,
      cwd,
      env,
      signal,
    });
    signal.throwIfAborted();
    if (exitCode !== 0)
      problems.push(
        `The worktree's set-up command, ${command}, failed with exit code ${exitCode}:\n${tail(output, SETUP_OUTPUT_BYTES)}`,
      );
  }

  /** The agent keeps its place within the project. */
  private async moveIn(agent: AgentNode, record: WorktreeRecord): Promise<string> {
    const { journal } = this.session;
    const top = ownFolderOf(journal.tree, agent) ?? agent.isolation?.from ?? record.from;
    const place = isInside(top, agent.cwd) ? agent.cwd : await resolveLinks(agent.cwd);
    const cwd = join(record.path, isInside(top, place) ? relative(top, place) : "");
    await mkdir(cwd, { recursive: true });
    this.held.set(agent.agentId, record);
    this.recordMove(agent.agentId, cwd, worktreeOf(record));
    return cwd;
  }

  /** Commits what the agent left, and lets go of its worktree. Returns the worktree if it is kept. */
  async vacate(agent: AgentNode): Promise<Worktree | undefined> {
    const { journal, sessionId } = this.session;
    const { records, registry } = this.workshop;
    const folder = ownFolderOf(journal.tree, agent);
    const slug = folder
      ? basename(folder)
      : slugOf(agent.name ?? agent.description, markOf(sessionId, agent.agentId));
    try {
      return await records.changing(slug, async () => {
        const record = await records.read(slug);
        if (!record || record.gone) return undefined;
        try {
          await registry.clearLockFiles(slug);
          const findings = record.throwaway ? undefined : await this.workshop.commit(record);
          if (!findings || (await this.workshop.isProvenUnchanged(record, findings))) {
            // A full disk may stop it after the folder has gone.
            await this.workshop.destroy(record).finally(async () => {
              if (!(await exists(record.path))) this.recordMove(agent.agentId, agent.cwd, undefined);
            });
            return undefined;
          }
          const { leftBehind } = findings;
          if (leftBehind.length === 0) return worktreeOf(record);
          journal.notice(
            "warning",
            `${describeLeftBehind(leftBehind)} The worktree is ${record.path}`,
            agent.agentId,
          );
          return { ...worktreeOf(record), leftBehind };
        } finally {
          await this.release(slug);
        }
      });
    } catch (error) {
      this.leaveAsItIs(slug, error, agent.agentId);
      return journal.agent(agent.agentId).worktree;
    } finally {
      this.held.delete(agent.agentId);
    }
  }

  private async release(slug: string): Promise<void> {
    const { records } = this.workshop;
    const record = await records.read(slug);
    if (record) await records.write({ ...record, owner: undefined });
    this.owned.delete(slug);
  }

  /** It needs no room on the disk. The worktree must not count as worked in, or nothing could land from it. */
  private leaveAsItIs(slug: string, error: unknown, agentId?: string): void {
    const text = `The worktree at ${join(this.store.root, slug)} is kept as it is: ${messageOf(error)}`;
    this.session.journal.notice("warning", text, agentId);
    this.workshop.records.disown(slug);
  }

  /** An agent whose worktree goes keeps its directory, so that nothing falls back on the user's checkout. */
  private follow(record: WorktreeRecord): void {
    const { tree } = this.session.journal;
    const agent = record.sessionId === this.session.sessionId ? findAgent(tree, record.agentId) : undefined;
    if (agent && ownFolderOf(tree, agent) === record.path)
      this.recordMove(agent.agentId, agent.cwd, record.gone ? undefined : worktreeOf(record));
  }

  private recordMove(agentId: string, cwd: string, worktree: Worktree | undefined): void {
    const now = this.session.journal.agent(agentId);
    if (now.cwd !== cwd || now.worktree?.path !== worktree?.path || now.worktree?.base !== worktree?.base)
      this.session.journal.record({ type: "agent.moved", agentId, cwd, worktree });
  }
}

function worktreeOf({ path, branch, base }: WorktreeRecord): Worktree {
  return { path, branch, base };
}

function describeOutput(output: string[]): string {
  return `Ignored build output was copied into your worktree: ${someOf(output, 8)}. It holds none of your changes until you build it again.`;
}

function describeNewWorktree(
  { branch, base }: WorktreeRecord,
  cwd: string,
  tip: string,
  gone: WorktreeRecord["gone"],
): string {
  const where = `You have a new one: work in ${cwd}, on the branch ${branch}.`;
  if (gone)
    return `Your earlier work was ${gone}, and its worktree removed. ${where} It holds the project as it is now, so read files again before you edit them.`;
  const holds =
    tip === base
      ? "It holds none of your earlier changes"
      : "It holds what was committed to your branch, and nothing that was not";
  return `Your worktree had been removed. ${where} ${holds}.`;
}
