import { lstat, mkdir, readFile, rm } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { basename, dirname, join } from "node:path";
import * as z from "zod";
import { Semaphore } from "../../platform/async.js";
import { unlessMissing } from "../../platform/errors.js";
import type { Git } from "../../platform/git/git.js";
import type { Repository } from "../../platform/git/repository.js";
import { mergeCommits, treeOf } from "../../platform/git/trees.js";
import { writeFileAtomic } from "../../platform/storage/files.js";
import { lock } from "../../platform/storage/lock.js";
import type { ReflogEntry, Refs } from "./agent-git-directory.js";
import type { BorrowedConfig } from "./git-config.js";
import { exists, removeFolder } from "./file-operations.js";
import { GitDirectories } from "./git-directories.js";
import { importLargeFiles, importObjects } from "./import-objects.js";
import { aheadRef, baseRef, headRef, heldRef } from "./names.js";
import { isCheckedOutByUser, RepositoryRefs, type RefListing } from "./refs.js";

/** The refs of an agent's git. The user's repository has every commit that is named here. */
export interface WorktreeRefs {
  /** Undefined on a branch with no commits. */
  head?: string;
  /** The ref that HEAD is on. Undefined when it is detached. */
  on?: string;
  /** The commit of the worktree's own branch. A scratch worktree has none. */
  tip?: string;
  /** The other branches and tags that were made or moved in the worktree. */
  others: Refs;
  stashes: string[];
  /** The reflog of HEAD, oldest first. */
  reflog: ReflogEntry[];
  /** A rebase has stopped half way. The reflog cannot tell, since git logs no end to a rebase of a detached HEAD. */
  isRebasing?: boolean;
}

const ids = z.record(z.string(), z.string());
const stored = z.object({
  version: z.literal(1),
  /** Whether the sparseCheckout setting applied when the worktree was made. */
  cone: z.boolean().default(false),
  /** Files that git would store with other line endings than they were committed with. */
  verbatim: z.array(z.string()).default([]),
  /** Changes when the user's repository moves, or its configuration does. */
  connectedTo: z.string().default(""),
  /** The user's refs, as they were last copied into the worktree. */
  lent: ids.default({}),
  /** The worktree's branch in the user's repository, as it was last seen or set. */
  published: z.string().optional(),
  /** What was last imported, so that an unchanged worktree costs no import. */
  imported: z.object({ stamp: z.string(), commits: ids }).optional(),
});
type State = z.infer<typeof stored>;

/** More checkouts at once than cores would only slow each other down. */
const checkingOut = new Semaphore(Math.max(2, availableParallelism()));
const OPEN_MERGE = ["MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "SQUASH_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD"];

/** Keeps one worktree's git and the user's repository in step. Calls run one at a time, across processes too. */
export class WorktreeGit {
  private readonly dirs: GitDirectories;
  private readonly slug: string;
  private readonly branch: string;
  private readonly view: Git;

  constructor(
    private readonly repository: Repository,
    private readonly refs: RepositoryRefs,
    private readonly readConfig: () => Promise<BorrowedConfig>,
    top: string,
  ) {
    this.dirs = new GitDirectories(top);
    this.slug = basename(top);
    this.branch = headRef(this.slug);
    this.view = this.dirs.checkout(repository.git).git;
  }

  /** Whether the git directories are complete enough to run git in the worktree. */
  hasGitDirectories(): Promise<boolean> {
    return exists(this.dirs.stateFile);
  }

  /** Makes the git directories, and checks out `commit`: only the `sparse` folders, if any are given. */
  create(
    commit: string,
    { detached, sparse, signal }: { detached: boolean; sparse: string[]; signal?: AbortSignal },
  ): Promise<BorrowedConfig> {
    return this.locked(async () => {
      const { dirs, branch, repository } = this;
      const state = stored.parse({ version: 1, cone: sparse.length > 0 });
      await dirs.writeSparsePatterns(repository, sparse);
      await mkdir(dirs.top, { recursive: true });
      const [user, config] = await Promise.all([this.refs.list(), this.readConfig()]);
      await this.connect(state, config);
      await dirs.agent.write(detached ? "HEAD" : branch, `${commit}\n`);
      await dirs.repair(repository.commonDir, branch);
      await this.copyUserRefs(state, user, {});
      await dirs.setViewHead(commit);
      await checkingOut.run(() => this.view.run(["read-tree", "--reset", "-u", commit], { signal }), signal);
      await dirs.indexToAgent();
      // Find the files that look changed right after checkout because of their line endings. Otherwise `git add -A`
      // would commit them, and a rebase would refuse to start.
      if (await exists(join(dirs.top, ".gitattributes"))) {
        state.verbatim = await this.view.fields(["diff-files", "-z", "--name-only", "--diff-filter=M"]);
        if (state.verbatim.length > 0) await dirs.connect(repository, config, state);
      }
      const imported = { stamp: await this.stamp([commit]), commits: { [commit]: commit } };
      await this.save({ ...state, published: user.refs[branch], imported });
      return config;
    });
  }

  /** Imports what the agent committed, gives it the user's refs as they are now, and repairs its git directories. */
  sync(): Promise<WorktreeRefs> {
    return this.locked(() => this.syncNow());
  }

  /** The last commit of the branch, whether or not the folder is there. Undefined if both were deleted. */
  async tip(): Promise<string | undefined> {
    const { refs } = await this.refs.list();
    const [branch, ahead] = [refs[this.branch], refs[aheadRef(this.slug)]];
    // The folder may have been deleted before its last commits were imported.
    if ((await this.hasGitDirectories()) && (branch || (await exists(this.dirs.top))))
      return (await this.sync()).tip;
    if (!branch || !ahead) return branch ?? ahead;
    const base = await this.repository.git.text(["merge-base", branch, ahead], { tolerate: [1] });
    return base === branch ? ahead : branch;
  }

  /** Puts the branch, HEAD and the index at a commit of the user's repository. With `files`, the files too. */
  moveTo(commit: string, { files = false } = {}): Promise<void> {
    const { dirs, view } = this;
    return this.locked(async () => {
      await this.syncNow();
      if (files) {
        // The agent wrote this index. Git would delete any path that it names, even outside the worktree.
        await view.run(["reset", "--quiet"]);
        await view.run(["read-tree", "--reset", "-u", commit]);
      }
      await this.dirs.setViewHead(commit);
      if (!files) await view.run(["reset", "--quiet"]);
      await dirs.agent.write(this.branch, `${commit}\n`);
      await dirs.agent.write("HEAD", `ref: ${this.branch}\n`);
      await dirs.indexToAgent();
      for (const name of OPEN_MERGE) await dirs.agent.remove(name);
      await this.syncNow();
    });
  }

  /** Removes the lock files that a killed git leaves. Call it only when nothing is running in the worktree. */
  clearLockFiles(): Promise<void> {
    return this.locked(() => this.dirs.clearLockFiles(this.repository.commonDir));
  }

  /** Removes the folder and its git directories. The refs in the user's repository stay. */
  erase(): Promise<void> {
    const { dirs } = this;
    return this.locked(async () => {
      await dirs.clearLockFiles(this.repository.commonDir);
      await rm(dirs.stateFile, { force: true });
      for (const path of [dirs.top, dirs.folder, this.registration]) await removeFolder(path);
    });
  }

  /** Version 0.1 registered each worktree with git, in this folder. */
  private get registration(): string {
    return join(this.repository.commonDir, "worktrees", this.slug);
  }

  private async locked<T>(work: () => Promise<T>): Promise<T> {
    const release = await lock(join(dirname(this.dirs.top), `.git-${this.slug}.lock`));
    return work().finally(release);
  }

  private async syncNow(): Promise<WorktreeRefs> {
    const { agent } = this.dirs;
    const state = await this.attach();
    const user = await this.refs.list();
    const before = JSON.stringify(state);
    const found = await this.import(state, user);
    const theirs = user.refs[this.branch];
    const userCommitted = theirs !== undefined && theirs !== state.published && theirs !== found.tip;
    if (userCommitted) {
      await this.mergeUserCommits(theirs, state.published, found);
      await this.save({ ...state, published: theirs });
      return this.syncNow();
    }
    if (found.tip) await this.publish(state, user, found.tip);
    await this.copyUserRefs(state, user, await agent.refs(), found.on);
    if (JSON.stringify(state) !== before) await this.save(state);
    return found;
  }

  /** Repairs the git directories. A worktree that has none gets them, and keeps its files as they are. */
  private async attach(): Promise<State> {
    const { commonDir } = this.repository;
    const text = await unlessMissing(readFile(this.dirs.stateFile, "utf8"));
    const state = stored.parse(text === undefined ? { version: 1 } : JSON.parse(text));
    const hasChanged = await this.connect(state);
    if (text === undefined) {
      await this.dirs.adopt(this.registration);
      state.published = await this.repository.git.resolve(this.branch);
    }
    if (hasChanged) await this.save(state);
    await this.dirs.repair(commonDir, this.branch);
    await removeFolder(this.registration);
    return state;
  }

  /** Returns whether anything had to be written. */
  private async connect(state: State, config?: BorrowedConfig): Promise<boolean> {
    const { repository } = this;
    const { top, commonDir } = repository;
    const sources = ["config", "shallow", "info/exclude", "info/attributes"].map((name) =>
      join(commonDir, name),
    );
    const stats = await Promise.all(sources.map((file) => unlessMissing(lstat(file))));
    const connectedTo = [top, commonDir, this.dirs.top, ...stats.map((one) => one?.mtimeMs)].join("\n");
    if (connectedTo === state.connectedTo && (await this.dirs.agent.read("config"))) return false;
    await this.dirs.connect(repository, config ?? (await this.readConfig()), state);
    state.connectedTo = connectedTo;
    return true;
  }

  /** Copies the user's refs into the agent's git directory, except those that the agent has moved or checked out. */
  private async copyUserRefs(state: State, user: RefListing, own: Refs, on?: string): Promise<void> {
    const { agent } = this.dirs;
    const changed = Object.keys({ ...state.lent, ...user.refs }).filter(
      (name) =>
        !name.startsWith("refs/skein/") &&
        name !== this.branch &&
        name !== on &&
        own[name] !== user.refs[name] &&
        (own[name] === undefined || own[name] === state.lent[name]),
    );
    if (changed.length === 0) return;
    if (!(await agent.changePackedRefs(Object.fromEntries(changed.map((name) => [name, user.refs[name]])))))
      return;
    const loose = await agent.filesIn("refs");
    for (const name of changed) {
      if (loose.includes(name)) await agent.remove(name);
      const id = user.refs[name];
      if (id) state.lent[name] = id;
      else delete state.lent[name];
    }
    for (const [name, target] of Object.entries(user.symbolic)) await agent.write(name, `ref: ${target}\n`);
  }

  private async import(state: State, user: RefListing): Promise<WorktreeRefs> {
    const { dirs, branch, slug } = this;
    const { agent } = dirs;
    const [{ on, detached }, refs, stashLog, headLog, ...rebases] = await Promise.all([
      agent.head(),
      agent.refs(),
      agent.reflog("refs/stash"),
      agent.reflog("HEAD"),
      agent.read("rebase-merge/head-name"),
      agent.read("rebase-apply/head-name"),
    ]);
    const others = Object.entries(refs).filter(
      ([name, id]) => /^refs\/(heads|tags)\//.test(name) && name !== branch && id !== state.lent[name],
    );
    const stashes = [...new Set([...stashLog.map(({ commit }) => commit), refs["refs/stash"]])];
    const at = detached ?? refs[on ?? ""];
    const named = [at, refs[branch], ...others.map(([, id]) => id), ...stashes];
    const wanted = [...new Set([...named, ...headLog.map(({ commit }) => commit)])].flatMap((id) => id ?? []);

    const stamp = await this.stamp(wanted);
    // The user may have deleted the branch, and `git gc` may then have removed the objects imported for it.
    const isCurrent = stamp === state.imported?.stamp && user.refs[branch] === state.published;
    const commits =
      isCurrent && state.imported ? state.imported.commits : await this.importCommits(wanted, user);
    const commitOf = (id = ""): string | undefined => commits[id];
    // If the agent deleted its branch or the branch's objects, fall back on the user's repository.
    const tip =
      commitOf(refs[branch]) ?? user.refs[aheadRef(slug)] ?? user.refs[branch] ?? user.refs[baseRef(slug)];
    if (tip && tip !== refs[branch]) await agent.write(branch, `${tip}\n`);
    const head = commitOf(at) ?? (at || on === branch ? tip : undefined);
    if (!isCurrent) {
      await this.dirs.setViewHead(head);
      await this.protectFromGc(Object.values(commits), tip ?? head, user);
      state.imported = { stamp, commits };
    }
    return {
      head,
      on,
      tip,
      others: Object.fromEntries(others.flatMap(([name, id]) => (commits[id] ? [[name, commits[id]]] : []))),
      stashes: stashes.flatMap((id) => commitOf(id) ?? []),
      reflog: headLog.filter(({ commit }) => commitOf(commit)),
      isRebasing: rebases.some((file) => file !== undefined),
    };
  }

  private async importCommits(wanted: string[], user: RefListing): Promise<Refs> {
    const { dirs } = this;
    if (!(await dirs.indexToView())) await rm(join(dirs.view, "index"), { force: true });
    const known = Object.entries(user.refs).filter(
      ([name]) => name.startsWith("refs/heads/") || name.endsWith(`/${this.slug}`),
    );
    // This git needs no working tree, so commits can be imported after the folder has gone.
    const git = this.repository.git.with({ GIT_INDEX_FILE: join(dirs.view, "index") });
    await importLargeFiles(dirs.agent, this.repository.commonDir);
    const stops = [...new Set(known.map(([, id]) => id))];
    return Object.fromEntries(await importObjects(git, dirs.agent, wanted, stops));
  }

  /** The user's `git gc` cannot see the agent's index and refs, so one ref holds what the branch does not. */
  private async protectFromGc(commits: string[], tip: string | undefined, user: RefListing): Promise<void> {
    const { git } = this.repository;
    const staged = await this.stagedTree();
    if (!tip) return;
    const input = [...commits, `^${tip}`].map((line) => `${line}\n`).join("");
    const [beyond, tree] = await Promise.all([
      commits.some((commit) => commit !== tip) ? git.text(["rev-list", "--stdin"], { input }) : "",
      treeOf(git, tip),
    ]);
    const parents = beyond.split("\n").filter((commit) => commits.includes(commit));
    const ref = heldRef(this.slug);
    if (parents.length > 0 || (staged ?? tree) !== tree) {
      const held = await git.commitTree(staged ?? tree, [tip, ...parents], `In use in ${this.slug}`);
      await this.refs.update([`update ${ref} ${held}`]);
    } else if (user.refs[ref]) await this.refs.update([`delete ${ref}`]);
  }

  /** Undefined in the middle of a conflict. An index that is missing or damaged is made again from HEAD. */
  private async stagedTree(): Promise<string | undefined> {
    const { dirs, view } = this;
    if (!(await exists(dirs.top))) return undefined;
    const index = join(dirs.view, "index");
    if (await exists(index)) {
      const tree = await view.text(["write-tree"], { tolerate: [128] });
      if (tree || (await view.text(["ls-files", "--unmerged"], { tolerate: [128] })))
        return tree || undefined;
      await rm(index);
    }
    await view.run(["reset", "--quiet"]);
    await dirs.indexToAgent();
    return undefined;
  }

  /** Updates the branch in the user's repository. If the user has it checked out, the commit goes to `aheadRef`. */
  private async publish(state: State, user: RefListing, tip: string): Promise<void> {
    const { refs } = user;
    const [theirs, ahead] = [refs[this.branch], aheadRef(this.slug)];
    const lines: string[] = [];
    if (isCheckedOutByUser(user, this.slug) && theirs !== tip) {
      if (refs[ahead] !== tip) lines.push(`update ${ahead} ${tip}`);
    } else {
      if (theirs !== tip) lines.push(`update ${this.branch} ${tip} ${theirs ?? "0".repeat(tip.length)}`);
      if (refs[ahead]) lines.push(`delete ${ahead}`);
      state.published = tip;
    }
    await this.refs.update(lines);
  }

  /**
   * Merges the commits that the user made on the branch in their own repository. If they conflict with the agent's
   * work, they are saved on a separate branch in both repositories.
   */
  private async mergeUserCommits(
    theirs: string,
    published: string | undefined,
    found: WorktreeRefs,
  ): Promise<void> {
    const { dirs, branch, view } = this;
    const { tip = theirs, on } = found;
    const next = tip === published ? theirs : await mergeCommits(this.repository.git, tip, theirs);
    let fits = next !== undefined;
    if (next && on === branch && (await exists(dirs.top))) {
      await view.run(["update-index", "-q", "--refresh"], { tolerate: [1] });
      fits = (await view.run(["read-tree", "-m", "-u", tip, next], { tolerate: [128] })).exitCode === 0;
      if (fits) await dirs.indexToAgent();
    }
    if (fits) return dirs.agent.write(branch, `${next}\n`);
    const saved = `${branch}-yours-${theirs.slice(0, 7)}`;
    await dirs.agent.write(saved, `${theirs}\n`);
    await this.refs.update([`update ${saved} ${theirs}`]);
  }

  private async stamp(wanted: string[]): Promise<string> {
    const { agent } = this.dirs;
    const index = await unlessMissing(lstat(join(agent.path, "index")));
    return [index?.ino, index?.ctimeMs, index?.size, ...wanted].join(" ");
  }

  private save(state: State): Promise<void> {
    return writeFileAtomic(this.dirs.stateFile, JSON.stringify(state));
  }
}
