import { mkdir } from "node:fs/promises";
import { basename, join, relative } from "node:path";
import { Journal } from "../../kernel/journal/journal.js";
import type { Snapshot, WorktreesPort } from "../../kernel/session/worktrees-port.js";
import { batched } from "../../platform/batched.js";
import type { Environment } from "../../platform/environment.js";
import { messageOf } from "../../platform/errors.js";
import { isInside } from "../../platform/paths.js";
import { thisProcess } from "../../platform/process/identity.js";
import { rename } from "../../platform/storage/files.js";
import { tail } from "../../platform/text.js";
import type { Worktree } from "../../protocol/agent.js";
import { describeLeftBehind, someOf } from "../../protocol/landing.js";
import { findAgent, type AgentNode } from "../../protocol/tree.js";
import { createWorktree, markReady, variablesOf } from "./create.js";
import { areInPlace, sharesPackages, unsharePackages } from "./dependencies.js";
import { exists } from "./file-operations.js";
import { committedTip, commitWork, describeLeftOut, isProvenUnchanged } from "./inspect.js";
import {
  agentsSharingFolder,
  agentSuffix,
  ownFolderOf,
  slugOf,
  snapshotRefs,
  worktreeOwnerOf,
} from "./names.js";
import type { WorktreeRecord } from "./records.js";
import { deleteWorktree } from "./remove.js";
import { finishPuttingBack } from "./removed-worktree-files.js";
import { resolveLinks, WorktreeStore } from "./store.js";

/** Runs the `worktreeSetup` command for an agent. */
export type RunSetup = (request: {
  agentId: string;
  command: string;
  cwd: string;
  env: Environment;
  signal: AbortSignal;
}) => Promise<{ exitCode: number; output: string }>;

const SETUP_OUTPUT_BYTES = 2000;

/** Moves one session's agents into their worktrees and out again, and keeps the journal in step with the store. */
export class SessionWorktrees implements WorktreesPort {
  readonly checkout: string;
  readonly snapshot = batched((cwd) => this.takeSnapshot(cwd));
  /** The worktrees that this session is working in, by the agent that owns each. */
  private readonly inUse = new Map<string, WorktreeRecord>();
  /** The slugs whose records may name this process as their owner. */
  private readonly claimed = new Set<string>();
  /** The run in which `settle` was last called for each agent. `settle` is called before `agent.ended` is recorded. */
  private readonly savedInRun = new Map<string, number>();
  private readonly snapshotWarnings = new Set<string>();
  private hasSnapshots = false;

  constructor(
    readonly store: WorktreeStore,
    readonly journal: Journal,
    private readonly sessionId: string,
    private readonly runSetup: RunSetup,
  ) {
    this.checkout = store.repository.top;
    store.onChange((record) => this.followRecord(record));
  }

  async prepare(agentId: string, signal: AbortSignal): Promise<string | undefined> {
    this.savedInRun.delete(agentId);
    const owner = worktreeOwnerOf(this.journal.tree, agentId);
    if (owner) {
      const note = await this.enter(owner, owner.name ?? owner.description, signal);
      const followed = await this.followOwner(agentId, owner.agentId);
      return note ?? followed;
    }
    const { cwd } = this.journal.agent(agentId);
    if (!isInside(this.store.root, cwd) || (await exists(cwd))) return undefined;
    throw new Error(
      `This agent worked in ${cwd}, a worktree that has since been removed. Dispatch a new agent.`,
    );
  }

  async settle(agentId: string): Promise<Worktree | undefined> {
    const { tree } = this.journal;
    const owner = worktreeOwnerOf(tree, agentId);
    if (!owner) return undefined;
    // Of the agents that share a worktree, the last to end commits its work.
    this.savedInRun.set(agentId, this.journal.agent(agentId).runs);
    const isInUse = [owner, ...agentsSharingFolder(tree, owner.agentId)].some(
      (agent) => agent.state !== "ended" && this.savedInRun.get(agent.agentId) !== agent.runs,
    );
    // Shared packages that the last command moved would otherwise be kept as the agent's own files.
    await this.readOnlyFor(agentId).catch(() => undefined);
    const kept = isInUse ? owner.worktree : await this.leave(owner);
    return owner.agentId === agentId && !owner.isolation?.throwaway ? kept : undefined;
  }

  /** The worktree that an agent is working in, which may be an ancestor's. */
  recordFor(agentId: string): WorktreeRecord | undefined {
    return this.inUse.get(worktreeOwnerOf(this.journal.tree, agentId)?.agentId ?? "");
  }

  /** Gives the agent's worktree its own copy of every package. False if nothing is shared, or it has no worktree. */
  async makePrivate(agentId: string, signal?: AbortSignal): Promise<boolean> {
    const current = this.recordFor(agentId);
    if (!current || !sharesPackages(current)) return false;
    const { records } = this.store;
    const copy = async (record?: WorktreeRecord): Promise<boolean> => {
      if (!record || !sharesPackages(record)) return false;
      await records.write(await unsharePackages(record, this.checkout, signal));
      return true;
    };
    return records.changing(current.slug, copy, signal);
  }

  /** The folders in the agent's worktree that a sandboxed command must not write, since their files are shared. */
  async readOnlyFor(agentId: string): Promise<string[]> {
    const current = this.recordFor(agentId);
    if (!current?.shared?.length) return [];
    const { shared = [] } = (await this.store.records.read(current.slug)) ?? current;
    if (await areInPlace(current.path, shared)) return shared.map(({ path }) => join(current.path, path));
    await this.makePrivate(agentId);
    return [];
  }

  /** Moves an agent into its worktree, which is made if need be. Returns what the agent must be told. */
  async enter(agent: AgentNode, label: string, signal: AbortSignal): Promise<string | undefined> {
    const askedAt = performance.now();
    const suffix = agentSuffix(this.sessionId, agent.agentId);
    const before = ownFolderOf(this.journal.tree, agent);
    let slug = before ? basename(before) : slugOf(label, suffix);
    let gone: WorktreeRecord["gone"];
    const open = async (record?: WorktreeRecord): Promise<string[] | undefined> => {
      gone ??= record?.gone;
      if (record?.gone) return undefined;
      this.claimed.add(slug);
      if (record && (await this.store.hasFolder(record))) return this.reopen(agent, record).then(() => []);
      const draft = record ?? (await this.draft(agent, slug, label, gone !== undefined));
      return this.create(agent, draft, { gone, askedAt, signal });
    };
    for (let generation = 2; ; generation++) {
      const notes = await this.store.records.changing(slug, open, signal);
      if (notes) return notes.join("\n") || undefined;
      slug = slugOf(label, suffix, generation);
    }
  }

  /** Commits what the agent left, and stops using its worktree. Returns the worktree if it is kept. */
  async leave(agent: AgentNode): Promise<Worktree | undefined> {
    const { agentId, name, description } = agent;
    const folder = ownFolderOf(this.journal.tree, agent);
    const slug = folder
      ? basename(folder)
      : slugOf(name ?? description, agentSuffix(this.sessionId, agentId));
    try {
      return await this.store.records.changing(slug, async (record) =>
        record && !record.gone
          ? this.keepOrDelete(agent, record).finally(() => this.release(slug))
          : undefined,
      );
    } catch (error) {
      this.keepAfterError(slug, error, agentId);
      return this.journal.agent(agentId).worktree;
    } finally {
      this.inUse.delete(agentId);
    }
  }

  /** Releases this session's worktrees, since the process may outlive the session and must not remain their owner. */
  async close(): Promise<void> {
    for (const slug of this.claimed)
      await this.store.records
        .changing(slug, () => this.release(slug))
        .catch((error: unknown) => this.keepAfterError(slug, error));
    // An agent that a resumed session will run may still need its snapshot.
    const isolated = this.journal.tree.agents.filter(({ isolation }) => isolation);
    if (this.hasSnapshots && isolated.every(({ end }) => end && !end.continues))
      await this.store.dropSnapshots(this.sessionId);
  }

  /** Shows an agent with its worktree as the store now has it. */
  private followRecord(record: WorktreeRecord): void {
    const { tree } = this.journal;
    const agent = record.sessionId === this.sessionId ? findAgent(tree, record.agentId) : undefined;
    const folder = agent && ownFolderOf(tree, agent);
    if (!agent || !folder) return;
    // An agent whose worktree is removed keeps its directory, so that nothing falls back on the user's checkout.
    if (folder === record.path)
      return this.recordMove(agent.agentId, agent.cwd, record.gone ? undefined : worktreeOf(record));
    // An undo can bring back an earlier worktree of an agent that has had another since.
    if (record.ready && !agent.worktree && agent.state === "ended")
      this.recordMove(agent.agentId, join(record.path, relative(folder, agent.cwd)), worktreeOf(record));
  }

  /** A ref keeps each snapshot from `git gc`, since its agent may wait long in the queue. */
  private async takeSnapshot(cwd: string): Promise<Snapshot> {
    const { commit, leftOut, top, untrackedBytes } = await this.store.snapshotAround(await resolveLinks(cwd));
    const warnings = describeLeftOut(leftOut);
    if (untrackedBytes > this.store.settings().maxUntrackedBytes)
      warnings.push(
        `The snapshot copies ${Math.ceil(untrackedBytes / 2 ** 20)} MB of untracked files into git's store, and into each worktree. Have git ignore those that agents do not need.`,
      );
    for (const warning of warnings) {
      if (!this.snapshotWarnings.has(warning)) this.journal.notice("warning", warning);
      this.snapshotWarnings.add(warning);
    }
    await this.store.refs.set({ [snapshotRefs(this.sessionId) + commit]: commit });
    this.hasSnapshots = true;
    return { base: commit, from: top };
  }

  private async reopen(agent: AgentNode, record: WorktreeRecord): Promise<void> {
    if (!this.inUse.has(agent.agentId)) {
      if (record.owner) await this.store.gitOf(record.slug).clearLockFiles();
      await this.store.records.write({ ...record, owner: await thisProcess() });
    }
    await this.store.sync(record.slug);
    await finishPuttingBack(this.store, record);
    await this.moveInto(agent, record);
  }

  /** With `needsNewBase`, the agent's earlier work was landed or discarded, so its old base is out of date. */
  private async draft(
    agent: AgentNode,
    slug: string,
    label: string,
    needsNewBase: boolean,
  ): Promise<WorktreeRecord> {
    const { journal, sessionId, store } = this;
    const { isolation, agentId } = agent;
    const source = isolation?.from ?? (ownFolderOf(journal.tree, agent) ? this.checkout : agent.cwd);
    const { base, from } =
      isolation && !needsNewBase && (await store.repository.git.resolve(isolation.base))
        ? isolation
        : await this.snapshot((await exists(source)) ? source : this.checkout);
    const description = isolation ? agent.description : label;
    const throwaway = isolation?.throwaway ?? false;
    const record = store.records.draft({ slug, sessionId, agentId, description, throwaway, base, from });
    // A folder without a record may hold work.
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

  /** Returns what the agent must be told. `gone` says what became of its previous worktree. */
  private async create(
    agent: AgentNode,
    draft: WorktreeRecord,
    { gone, askedAt, signal }: { gone: WorktreeRecord["gone"]; askedAt: number; signal: AbortSignal },
  ): Promise<string[]> {
    const { journal, store } = this;
    const { agentId } = agent;
    const tip = (await committedTip(store, draft)) ?? draft.base;
    const hadOne = agent.startedAt !== undefined && ownFolderOf(journal.tree, agent) !== undefined;
    const owned = { ...draft, owner: await thisProcess() };
    const { record, problems } = await createWorktree(store, owned, tip, signal, askedAt);
    const cwd = await this.moveInto(agent, record);

    const command = store.settings().worktreeSetup;
    if (command?.trim()) {
      const env = variablesOf(store, record);
      const { exitCode, output } = await this.runSetup({ agentId, command, cwd, env, signal });
      signal.throwIfAborted();
      // The agent is told and goes on, since it may be able to fix the failure or do without.
      if (exitCode !== 0)
        problems.push(
          `The worktree's set-up command, ${command}, failed with exit code ${exitCode}:\n${tail(output, SETUP_OUTPUT_BYTES)}`,
        );
    }
    await markReady(store, record);
    for (const problem of problems) journal.notice("warning", problem, agentId);
    const copied = `Ignored build output was copied into your worktree: ${someOf(record.output, 8)}. It holds none of your changes until you build it again.`;
    const notes = record.output.length > 0 ? [...problems, copied] : problems;
    return hadOne ? [describeNewWorktree(record, cwd, tip, gone), ...notes] : notes;
  }

  /** Returns the agent's new directory, which is the same subfolder of the project as its old one. */
  private async moveInto(agent: AgentNode, record: WorktreeRecord): Promise<string> {
    const top = ownFolderOf(this.journal.tree, agent) ?? agent.isolation?.from ?? record.from;
    const place = isInside(top, agent.cwd) ? agent.cwd : await resolveLinks(agent.cwd);
    const cwd = join(record.path, isInside(top, place) ? relative(top, place) : "");
    await mkdir(cwd, { recursive: true });
    this.inUse.set(agent.agentId, record);
    this.recordMove(agent.agentId, cwd, worktreeOf(record));
    return cwd;
  }

  /** Moves a nested agent out of its ancestor's earlier worktree, into the present one. Returns what it must be told. */
  private async followOwner(agentId: string, ownerId: string): Promise<string | undefined> {
    const agent = this.journal.agent(agentId);
    const old = ownFolderOf(this.journal.tree, { ...agent, agentId: ownerId });
    const record = this.inUse.get(ownerId);
    if (!old || !record || old === record.path) return undefined;
    const cwd = join(record.path, relative(old, agent.cwd));
    await mkdir(cwd, { recursive: true });
    this.recordMove(agentId, cwd, undefined);
    return `The worktree that you worked in was removed. Work in ${cwd}, and read files again before you edit them.`;
  }

  private async keepOrDelete(
    { agentId, cwd }: AgentNode,
    record: WorktreeRecord,
  ): Promise<Worktree | undefined> {
    const { store } = this;
    await store.gitOf(record.slug).clearLockFiles();
    const findings = record.throwaway ? undefined : await commitWork(store, record);
    if (!findings || (await isProvenUnchanged(store, record, findings))) {
      // A full disk may stop the deletion after the folder has gone.
      await deleteWorktree(store, record).finally(async () => {
        if (!(await exists(record.path))) this.recordMove(agentId, cwd, undefined);
      });
      return undefined;
    }
    const { leftBehind } = findings;
    if (leftBehind.length === 0) return worktreeOf(record);
    this.journal.notice(
      "warning",
      `${describeLeftBehind(leftBehind)} The worktree is ${record.path}`,
      agentId,
    );
    return { ...worktreeOf(record), leftBehind };
  }

  private async release(slug: string): Promise<void> {
    const record = await this.store.records.read(slug);
    if (record) await this.store.records.write({ ...record, owner: undefined });
    this.claimed.delete(slug);
  }

  /** Releases the worktree in memory only, which works even on a full disk. Otherwise its work could not be landed. */
  private keepAfterError(slug: string, error: unknown, agentId?: string): void {
    const text = `The worktree at ${join(this.store.root, slug)} is kept as it is: ${messageOf(error)}`;
    this.journal.notice("warning", text, agentId);
    this.store.records.disown(slug);
  }

  private recordMove(agentId: string, cwd: string, worktree: Worktree | undefined): void {
    const now = this.journal.agent(agentId);
    if (now.cwd !== cwd || now.worktree?.path !== worktree?.path || now.worktree?.base !== worktree?.base)
      this.journal.record({ type: "agent.moved", agentId, cwd, worktree });
  }
}

function worktreeOf({ path, branch, base }: WorktreeRecord): Worktree {
  return { path, branch, base };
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
