import { lstat, mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { aheadRef, baseRef, headRef, heldRef } from "./names.js";
import type { ReflogEntry, Refs } from "./agent-directory.js";
import type { BorrowedConfig } from "./borrowed-config.js";
import type { Git } from "../../platform/git/git.js";
import { importLargeFiles, importObjects } from "./import-objects.js";
import type { Repository } from "../../platform/git/repository.js";
import { unlessMissing } from "../../platform/errors.js";
import { GitDirectories } from "./git-directories.js";

/** Where an agent's git stands. The user's repository has every commit that is named here. */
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
  /** Of HEAD, oldest first. */
  reflog: ReflogEntry[];
  /** A rebase has stopped half way. The reflog cannot tell, since git logs no end to a rebase of a detached HEAD. */
  isRebasing?: boolean;
}

/** What `WorktreeGit` needs of the repository that all worktrees share. */
export interface Shared {
  repository: Repository;
  config(): Promise<BorrowedConfig>;
  /** Runs lines of `git update-ref --stdin`. */
  updateRefs(lines: string[]): Promise<void>;
}

interface NewCheckout {
  commit: string;
  detached: boolean;
  /** The text of a sparse-checkout file. */
  cone: string | undefined;
  config: BorrowedConfig;
  signal: AbortSignal | undefined;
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
  /** The user's refs, as they were last given to the worktree. */
  lent: ids.default({}),
  /** The worktree's branch in the user's repository, as it was last seen or set. */
  published: z.string().optional(),
  /** What was last imported, so that an unchanged worktree costs no import. */
  imported: z.object({ stamp: z.string(), commits: ids }).optional(),
});
type State = z.infer<typeof stored>;

interface UserRefs {
  refs: Refs;
  /** Refs that stand for another, such as `refs/remotes/origin/HEAD`. */
  symbolic: Refs;
  /** The user has the worktree's branch checked out. */
  isInUse: boolean;
}

const LENT = ["refs/heads", "refs/tags", "refs/remotes", "refs/notes", "refs/replace"];
const OPEN_MERGE = ["MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "SQUASH_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD"];

/** Keeps one worktree's git and the user's repository in step. Callers let only one call run at a time. */
export class WorktreeGit {
  private readonly dirs: GitDirectories;
  private readonly slug: string;
  private readonly branch: string;
  private readonly view: Git;

  constructor(
    private readonly shared: Shared,
    top: string,
  ) {
    this.dirs = new GitDirectories(top);
    this.slug = basename(top);
    this.branch = headRef(this.slug);
    this.view = this.dirs.checkout(shared.repository.git).git;
  }

  /** Makes the git directories and the files. */
  async create({ commit, detached, cone, config, signal }: NewCheckout): Promise<void> {
    const { dirs, branch } = this;
    const state = stored.parse({ version: 1, cone: cone !== undefined });
    await mkdir(dirs.top, { recursive: true });
    const [user] = await Promise.all([this.userRefs(), this.connect(state, config)]);
    const inherited = join(this.shared.repository.gitDir, "info", "sparse-checkout");
    const patterns = cone ?? (await unlessMissing(readFile(inherited)));
    if (patterns) {
      await mkdir(join(dirs.view, "info"));
      await writeFile(join(dirs.view, "info", "sparse-checkout"), patterns);
      await dirs.agent.write("info/sparse-checkout", patterns);
    }
    await dirs.agent.write(detached ? "HEAD" : branch, `${commit}\n`);
    await dirs.repair(this.shared.repository.commonDir, branch);
    await this.lend(state, user, {});
    await this.setViewHead(commit);
    await this.view.run(["read-tree", "--reset", "-u", commit], { signal });
    await dirs.indexToAgent();
    // Such a file looks changed as soon as it is checked out, so `git add -A` would commit it, and a rebase refuse.
    if (await unlessMissing(lstat(join(dirs.top, ".gitattributes")))) {
      state.verbatim = await this.view.fields(["diff-files", "-z", "--name-only", "--diff-filter=M"]);
      if (state.verbatim.length > 0) await dirs.connect(this.shared.repository, config, state);
    }
    const imported = { stamp: await this.stamp([commit]), commits: { [commit]: commit } };
    await this.save({ ...state, published: user.refs[branch], imported });
  }

  /** Imports what the agent committed, and gives it the user's refs as they are now. */
  async sync(): Promise<WorktreeRefs> {
    const { agent } = this.dirs;
    const state = await this.attach();
    const user = await this.userRefs();
    const before = JSON.stringify(state);
    const found = await this.import(state, user);
    const theirs = user.refs[this.branch];
    const userCommitted = theirs !== undefined && theirs !== state.published && theirs !== found.tip;
    if (userCommitted) {
      await this.takeIn(theirs, state.published, found);
      await this.save({ ...state, published: theirs });
      return this.sync();
    }
    if (found.tip) await this.publish(state, user, found.tip);
    await this.lend(state, user, await agent.refs(), found.on);
    if (JSON.stringify(state) !== before) await this.save(state);
    return found;
  }

  /** Puts the branch, HEAD and the index at a commit of the user's repository. With `files`, the files too. */
  async moveTo(commit: string, files: boolean): Promise<void> {
    const { dirs, view } = this;
    await this.sync();
    if (files) {
      // The agent wrote this index. Git would delete any path that it names, even outside the worktree.
      await view.run(["reset", "--quiet"]);
      await view.run(["read-tree", "--reset", "-u", commit]);
    }
    await this.setViewHead(commit);
    if (!files) await view.run(["reset", "--quiet"]);
    await dirs.agent.write(this.branch, `${commit}\n`);
    await dirs.agent.write("HEAD", `ref: ${this.branch}\n`);
    await dirs.indexToAgent();
    for (const name of OPEN_MERGE) await dirs.agent.remove(name);
    await this.sync();
  }

  /** Makes the git directories whole. A worktree that has none gets them, and keeps its files as they are. */
  private async attach(): Promise<State> {
    const { commonDir } = this.shared.repository;
    const registration = join(commonDir, "worktrees", this.slug);
    const text = await unlessMissing(readFile(this.dirs.stateFile, "utf8"));
    const state = stored.parse(text === undefined ? { version: 1 } : JSON.parse(text));
    const hasChanged = await this.connect(state);
    if (text === undefined) {
      await this.dirs.adopt(registration);
      state.published = await this.shared.repository.git.resolve(this.branch);
    }
    if (hasChanged) await this.save(state);
    await this.dirs.repair(commonDir, this.branch);
    await rm(registration, { recursive: true, force: true });
    return state;
  }

  /** Returns whether anything had to be written. */
  private async connect(state: State, config?: BorrowedConfig): Promise<boolean> {
    const { repository } = this.shared;
    const { top, commonDir } = repository;
    const sources = ["config", "shallow", "info/exclude", "info/attributes"].map((name) =>
      join(commonDir, name),
    );
    const stats = await Promise.all(sources.map((file) => unlessMissing(lstat(file))));
    const connectedTo = [top, commonDir, this.dirs.top, ...stats.map((one) => one?.mtimeMs)].join("\n");
    if (connectedTo === state.connectedTo && (await this.dirs.agent.read("config"))) return false;
    await this.dirs.connect(repository, config ?? (await this.shared.config()), state);
    state.connectedTo = connectedTo;
    return true;
  }

  private async userRefs(): Promise<UserRefs> {
    const format =
      "--format=%(refname)%00%(objectname)%00%(symref)%00%(if)%(worktreepath)%(then)in use%(end)";
    const own = [baseRef, aheadRef, heldRef].map((ref) => ref(this.slug));
    const list = await this.shared.repository.git.text(["for-each-ref", format, ...LENT, ...own]);
    const user: UserRefs = { refs: {}, symbolic: {}, isInUse: false };
    for (const line of list.split("\n").filter(Boolean)) {
      const [name = "", id = "", target, inUse] = line.split("\0");
      if (target) user.symbolic[name] = target;
      else user.refs[name] = id;
      if (name === this.branch && inUse) user.isInUse = true;
    }
    return user;
  }

  /** A ref that the agent has moved, or has checked out, stays as it is. */
  private async lend(state: State, user: UserRefs, own: Refs, on?: string): Promise<void> {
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

  private async import(state: State, user: UserRefs): Promise<WorktreeRefs> {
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
    // The user may have deleted the branch, and `git gc` what was imported for it.
    const isCurrent = stamp === state.imported?.stamp && user.refs[branch] === state.published;
    const commits = isCurrent && state.imported ? state.imported.commits : await this.fetch(wanted, user);
    const commitOf = (id = ""): string | undefined => commits[id];
    // If the agent deleted its branch, or the objects of it, the branch is where the user's repository has it.
    const tip =
      commitOf(refs[branch]) ?? user.refs[aheadRef(slug)] ?? user.refs[branch] ?? user.refs[baseRef(slug)];
    if (tip && tip !== refs[branch]) await agent.write(branch, `${tip}\n`);
    const head = commitOf(at) ?? (at || on === branch ? tip : undefined);
    if (!isCurrent) {
      await this.setViewHead(head);
      await this.hold(Object.values(commits), tip ?? head, user);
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

  private async fetch(wanted: string[], user: UserRefs): Promise<Refs> {
    const { dirs } = this;
    if (!(await dirs.indexToView())) await rm(join(dirs.view, "index"), { force: true });
    const known = Object.entries(user.refs).filter(([name]) => /^refs\/(heads|skein)\//.test(name));
    // This git needs no working tree, so a worktree whose folder has gone still gives up its commits.
    const git = this.shared.repository.git.with({ GIT_INDEX_FILE: join(dirs.view, "index") });
    await importLargeFiles(dirs.agent, this.shared.repository.commonDir);
    const stops = [...new Set(known.map(([, id]) => id))];
    return Object.fromEntries(await importObjects(git, dirs.agent, wanted, stops));
  }

  /** The user's `git gc` cannot see the agent's index and refs, so one ref holds what the branch does not. */
  private async hold(commits: string[], tip: string | undefined, user: UserRefs): Promise<void> {
    const { git } = this.shared.repository;
    const staged = await this.stagedTree();
    if (!tip) return;
    const input = [...commits, `^${tip}`].map((line) => `${line}\n`).join("");
    const [beyond, tree] = await Promise.all([
      git.text(["rev-list", "--stdin"], { input }),
      git.text(["rev-parse", `${tip}^{tree}`]),
    ]);
    const parents = beyond.split("\n").filter((commit) => commits.includes(commit));
    const ref = heldRef(this.slug);
    if (parents.length > 0 || (staged ?? tree) !== tree) {
      const held = await git.commitTree(staged ?? tree, [tip, ...parents], `In use in ${this.slug}`);
      await this.shared.updateRefs([`update ${ref} ${held}`]);
    } else if (user.refs[ref]) await this.shared.updateRefs([`delete ${ref}`]);
  }

  /** Undefined in the middle of a conflict. An index that is missing or damaged is made again from HEAD. */
  private async stagedTree(): Promise<string | undefined> {
    const { dirs, view } = this;
    if (!(await unlessMissing(lstat(dirs.top)))) return undefined;
    const index = join(dirs.view, "index");
    if (await unlessMissing(lstat(index))) {
      const tree = await view.text(["write-tree"], { tolerate: [128] });
      if (tree || (await view.text(["ls-files", "--unmerged"], { tolerate: [128] })))
        return tree || undefined;
      await rm(index);
    }
    await view.run(["reset", "--quiet"]);
    await dirs.indexToAgent();
    return undefined;
  }

  /** A branch that the user has checked out is not moved under them. Its next commit waits in another ref. */
  private async publish(state: State, { refs, isInUse }: UserRefs, tip: string): Promise<void> {
    const [theirs, ahead] = [refs[this.branch], aheadRef(this.slug)];
    const lines: string[] = [];
    if (isInUse && theirs !== tip) {
      if (refs[ahead] !== tip) lines.push(`update ${ahead} ${tip}`);
    } else {
      if (theirs !== tip) lines.push(`update ${this.branch} ${tip} ${theirs ?? "0".repeat(tip.length)}`);
      if (refs[ahead]) lines.push(`delete ${ahead}`);
      state.published = tip;
    }
    if (lines.length > 0) await this.shared.updateRefs(lines);
  }

  /**
   * Merges what the user committed on the branch in their own repository. Where that conflicts with the agent's
   * work, the user's commits get a branch of their own, on both sides.
   */
  private async takeIn(theirs: string, published: string | undefined, found: WorktreeRefs): Promise<void> {
    const { dirs, branch, view } = this;
    const { tip = theirs, on } = found;
    const next = tip === published ? theirs : await merge(this.shared.repository.git, tip, theirs);
    let fits = next !== undefined;
    if (next && on === branch && (await unlessMissing(lstat(dirs.top)))) {
      await view.run(["update-index", "-q", "--refresh"], { tolerate: [1] });
      fits = (await view.run(["read-tree", "-m", "-u", tip, next], { tolerate: [128] })).exitCode === 0;
      if (fits) await dirs.indexToAgent();
    }
    if (fits) return dirs.agent.write(branch, `${next}\n`);
    const saved = `${branch}-yours-${theirs.slice(0, 7)}`;
    await dirs.agent.write(saved, `${theirs}\n`);
    await this.shared.updateRefs([`update ${saved} ${theirs}`]);
  }

  private async stamp(wanted: string[]): Promise<string> {
    const { agent } = this.dirs;
    const index = await unlessMissing(lstat(join(agent.path, "index")));
    return [index?.ino, index?.ctimeMs, index?.size, ...wanted].join(" ");
  }

  private setViewHead(commit: string | undefined): Promise<void> {
    const text = `${commit ?? "ref: refs/skein/unborn"}\n`;
    return writeFileAtomic(join(this.dirs.view, "HEAD"), text, { fsync: false });
  }

  private save(state: State): Promise<void> {
    return writeFileAtomic(this.dirs.stateFile, JSON.stringify(state));
  }
}

/** A commit with both histories, or undefined if they conflict. */
async function merge(git: Git, ours: string, theirs: string): Promise<string | undefined> {
  const base = await git.text(["merge-base", ours, theirs], { tolerate: [1] });
  if (base === theirs) return ours;
  if (base === ours) return theirs;
  if (!base) return undefined;
  const { stdout, exitCode } = await git.run(["merge-tree", "--write-tree", ours, theirs], { tolerate: [1] });
  if (exitCode !== 0) return undefined;
  return git.commitTree(stdout.toString().trim(), [ours, theirs], "Merge your commits on this branch");
}
