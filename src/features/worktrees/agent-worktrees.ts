import { join, relative, sep } from "node:path";
import type { Snapshot, WorktreeMoves, WorktreesPort } from "../../kernel/session/worktrees-port.js";
import { locate, placeOf } from "../../kernel/tools/place.js";
import { isInside } from "../../platform/paths.js";
import type { Worktree } from "../../protocol/agent.js";
import { describeLeftBehind, someOf } from "../../protocol/landing.js";
import { labelOf, type AgentNode } from "../../protocol/tree.js";
import { areInPlace } from "./dependencies.js";
import { sharesPackages } from "./populate.js";
import { newIgnoredWork } from "./ignored-files.js";
import { companionsOf, holderOf, ownFolderOf } from "./names.js";
import type { WorktreeRecord } from "./records.js";
import { exists } from "./registry.js";
import { SessionSnapshots } from "./session-snapshots.js";
import type { WorktreeStore } from "./store.js";
import { Tenancy, type SessionParts } from "./tenancy.js";

export type { SessionParts };

const describeIgnored = (paths: string[]): string =>
  `Git ignores ${someOf(paths)}, so it will not land with your work. If it belongs in the project, add it with \`git add -f\`. If not, mention it in your report.`;

/** Worktrees as a session sees them: which agent works in whose, and who may enter or leave one. */
export class AgentWorktrees implements WorktreesPort, WorktreeMoves {
  readonly checkout: string;
  private readonly snapshots: SessionSnapshots;
  private readonly tenancy: Tenancy;
  /** The run in which each agent was last settled. Its end is recorded only after that. */
  private readonly settledIn = new Map<string, number>();
  /** The ignored files of commands that agents have been told about, by absolute path. */
  private readonly toldIgnored = new Set<string>();

  constructor(
    private readonly store: WorktreeStore,
    private readonly session: SessionParts,
  ) {
    this.checkout = store.repository.top;
    this.snapshots = new SessionSnapshots(store, session.journal, session.sessionId);
    this.tenancy = new Tenancy(store, session, this.snapshots);
  }

  snapshot(cwd: string): Promise<Snapshot> {
    return this.snapshots.take(cwd);
  }

  async prepare(agentId: string, signal: AbortSignal): Promise<string | undefined> {
    const { tree } = this.session.journal;
    this.settledIn.delete(agentId);
    const holder = holderOf(tree, agentId);
    if (holder) return this.tenancy.occupy(holder, holder.name ?? holder.description, signal);
    const { cwd } = this.session.journal.agent(agentId);
    if (isInside(this.store.root, cwd) && !(await exists(cwd)))
      throw new Error(
        `This agent worked in ${cwd}, a worktree that has since been removed. Dispatch a new agent.`,
      );
    return undefined;
  }

  async settle(agentId: string): Promise<Worktree | undefined> {
    const { tree } = this.session.journal;
    const holder = holderOf(tree, agentId);
    if (!holder) return undefined;
    // Of the agents that share a worktree, the last to end settles it.
    this.settledIn.set(agentId, this.session.journal.agent(agentId).runs);
    const isInUse = [holder, ...companionsOf(tree, holder.agentId)].some(
      (agent) => agent.state !== "ended" && this.settledIn.get(agent.agentId) !== agent.runs,
    );
    // Shared packages that the last command moved would otherwise be kept as the agent's own files.
    await this.readOnlyFor(agentId).catch(() => undefined);
    const kept = isInUse ? holder.worktree : await this.tenancy.vacate(holder);
    return holder.agentId === agentId && !holder.isolation?.throwaway ? kept : undefined;
  }

  checkMove(agentId: string, move: "enter" | "exit"): void {
    const { journal } = this.session;
    const agent = journal.agent(agentId);
    if (move === "exit") this.folderToLeave(agent);
    else if (agent.readOnly)
      throw new Error("You are read-only, so a worktree is of no use to you. Work where you are.");
    else if (holderOf(journal.tree, agentId))
      throw new Error(`You are already in a worktree, at ${agent.cwd}.`);
    this.refuseWithCompanions(agentId);
  }

  private folderToLeave(agent: AgentNode): string {
    if (agent.isolation)
      throw new Error("You were dispatched into this worktree, and cannot leave it. Finish your task here.");
    const folder = ownFolderOf(this.session.journal.tree, agent);
    if (!folder) throw new Error("You have not entered a worktree, so there is none to leave.");
    return folder;
  }

  async enter(agentId: string, name: string | undefined, signal: AbortSignal): Promise<string> {
    const { journal } = this.session;
    const agent = journal.agent(agentId);
    this.checkMove(agentId, "enter");
    const notes = await this.tenancy.occupy(agent, name ?? labelOf(agent), signal);
    const { cwd, worktree } = journal.agent(agentId);
    return [`You now work in ${cwd}, on the branch ${worktree?.branch}.`, notes].filter(Boolean).join("\n");
  }

  async exit(agentId: string, discard: boolean): Promise<string> {
    const { journal } = this.session;
    const agent = journal.agent(agentId);
    this.checkMove(agentId, "exit");
    const folder = this.folderToLeave(agent);
    const cwd = join(this.tenancy.heldBy(agentId)?.from ?? this.checkout, relative(folder, agent.cwd));
    const kept = await this.tenancy.vacate(agent);
    if (kept && discard) await this.discardFor(agent, kept);
    journal.record({ type: "agent.moved", agentId, cwd });
    if (!kept) return `You are back in ${cwd}. Nothing had changed in the worktree, so it was removed.`;
    if (discard) return `You are back in ${cwd}. Your work was discarded, with the branch ${kept.branch}.`;
    const leftBehind = describeLeftBehind(kept.leftBehind ?? []);
    return `You are back in ${cwd}. Your work is on the branch ${kept.branch}. ${leftBehind}`.trim();
  }

  /** What to add to the environment of an agent's commands. */
  environmentFor(agentId: string): Record<string, string> {
    const record = this.recordFor(agentId);
    return record ? this.store.workshop.environments.variablesOf(record) : {};
  }

  /** Gives the agent's worktree its own copy of every package. False if it had that already, or is in none. */
  async makePrivate(agentId: string, signal?: AbortSignal): Promise<boolean> {
    const held = this.recordFor(agentId);
    if (!held || !sharesPackages(held)) return false;
    const { records, environments } = this.store.workshop;
    const work = async (): Promise<boolean> => {
      const record = await records.read(held.slug);
      if (!record || !sharesPackages(record)) return false;
      await records.write(await environments.makePrivate(record, signal));
      return true;
    };
    return records.changing(held.slug, work, signal);
  }

  /** The folders in the agent's worktree that a sandboxed command must not write, since their files are shared. */
  async readOnlyFor(agentId: string): Promise<string[]> {
    const held = this.recordFor(agentId);
    if (!held?.shared?.length) return [];
    const { shared = [] } = (await this.store.workshop.records.read(held.slug)) ?? held;
    if (await areInPlace(held.path, shared)) return shared.map(({ path }) => join(held.path, path));
    await this.makePrivate(agentId);
    return [];
  }

  /** Brings the git of the agent's worktree, if it is in one, in step with the user's repository. */
  async syncGit(agentId: string): Promise<void> {
    const record = this.recordFor(agentId);
    // A fault here must not stop the agent. It is reported when the agent's work is committed.
    if (record) await this.store.workshop.registry.sync(record.slug).catch(() => undefined);
  }

  /** Warns an agent that has just written a file in its worktree, if git ignores that file. */
  async afterWrite(agentId: string, file: string): Promise<string | undefined> {
    const record = this.recordFor(agentId);
    const location = locate(placeOf(this.session.journal.tree, agentId, this.checkout), file);
    if (!record || record.throwaway || !isInside(record.path, location)) return undefined;
    const path = relative(record.path, location).replaceAll(sep, "/");
    if (!(await this.store.noteWritten(record, path))) return undefined;
    return describeIgnored([path]);
  }

  /** Warns an agent once of each ignored file that a command made in its worktree, apart from build output. */
  async afterCommand(agentId: string): Promise<string | undefined> {
    const held = this.recordFor(agentId);
    if (!held || held.throwaway) return undefined;
    const { records, registry } = this.store.workshop;
    // A fault here must not stop the agent. The files are named again when its work is committed.
    const found = await records
      .read(held.slug)
      .then((record) => (record?.ready ? newIgnoredWork(registry.checkout(held.slug), record) : []))
      .catch(() => []);
    const fresh = found.filter((path) => !this.toldIgnored.has(join(held.path, path)));
    for (const path of fresh) this.toldIgnored.add(join(held.path, path));
    return fresh.length > 0 ? describeIgnored(fresh) : undefined;
  }

  async close(): Promise<void> {
    await this.tenancy.releaseAll();
    await this.snapshots.close();
  }

  /** The user did not choose this discard, so they are told what went. */
  private async discardFor(agent: AgentNode, { branch }: Worktree): Promise<void> {
    const files = (await this.store.changes(branch)).map(({ path }) => path);
    const names = [...files, ...(await this.store.discard(branch)).map(({ name }) => name)];
    if (names.length === 0) return;
    const text = `${labelOf(agent)} discarded its work on ${someOf(names, 20)}. To bring it back: skein worktrees restore ${branch}`;
    this.session.journal.notice("warning", text, agent.agentId);
  }

  private recordFor(agentId: string): WorktreeRecord | undefined {
    return this.tenancy.heldBy(holderOf(this.session.journal.tree, agentId)?.agentId ?? "");
  }

  private refuseWithCompanions(agentId: string): void {
    const names = companionsOf(this.session.journal.tree, agentId).map(labelOf);
    if (names.length > 0)
      throw new Error(
        `Agents that you dispatched still work in your directory: ${names.join(", ")}. Wait for them, or stop them.`,
      );
  }
}
