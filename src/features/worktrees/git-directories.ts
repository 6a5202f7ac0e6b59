/**
 * A worktree has two git directories. The agent's is the one that the `.git` file points to. It borrows the user's
 * objects and configuration, and sandboxed commands may write to it. The other, called the view, is for Skein's own git
 * commands. No agent can write to it, and it shares the user's objects, refs and configuration like a linked worktree.
 */
import { cp, lstat, mkdir, readdir, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { basename, dirname, isAbsolute, join } from "node:path";
import { unlessMissing, UsageError } from "../../platform/errors.js";
import type { Git } from "../../platform/git/git.js";
import type { Checkout, Repository } from "../../platform/git/repository.js";
import { writeFileAtomic } from "../../platform/storage/files.js";
import { AgentDirectory } from "./agent-git-directory.js";
import { configText, type BorrowedConfig } from "./git-config.js";
import { exists } from "./file-operations.js";
import { aheadRef, baseRef, discardRef, headRef, heldRef } from "./names.js";

/** Folders of a git directory that belong to git or Skein. The rest, such as git-crypt's keys, are linked in. */
const NOT_SHARED =
  /^(branches|hooks|info|lfs|logs|lost-found|modules|objects|rebase-\w+|refs|reftable|remotes|rr-cache|sequencer|skein|worktrees|fsmonitor.*)$/;
/** An agent that wrote these files could make git run a program when the user runs git in the worktree. */
export const GUARDED_FILES = ["config", "commondir"];

export class GitDirectories {
  readonly folder: string;
  readonly agent: AgentDirectory;
  readonly view: string;
  readonly stateFile: string;

  /** `top` is the worktree. Its `.git` file is not read, since an agent could point that anywhere. */
  constructor(readonly top: string) {
    this.folder = join(dirname(top), ".git-dirs", basename(top));
    this.agent = new AgentDirectory(join(this.folder, "agent"));
    this.view = join(this.folder, "view");
    this.stateFile = join(this.folder, "state.json");
  }

  /** How the host runs git on the worktree's files. */
  checkout(git: Git): Checkout {
    const { top, view } = this;
    const settings = [`include.path=${join(view, "settings")}`];
    return { top, gitDir: view, git: git.at(top).with({ GIT_DIR: view, GIT_WORK_TREE: top }, settings) };
  }

  /** The user's git directory, which the agent's git reads. Undefined until the worktree has been made. */
  async borrowedFrom(): Promise<string | undefined> {
    return (await unlessMissing(readFile(join(this.view, "commondir"), "utf8")))?.slice(0, -1);
  }

  /** Writes the files that point at the user's repository, or are copied from it. */
  async connect(
    { gitDir, commonDir }: Repository,
    config: BorrowedConfig,
    { cone, verbatim }: { cone: boolean; verbatim: string[] },
  ): Promise<void> {
    const { agent, view } = this;
    await Promise.all([agent.path, view].map((path) => mkdir(path, { recursive: true, mode: 0o700 })));
    const sparse = cone ? "[core]\n\tsparseCheckout = true\n\tsparseCheckoutCone = true\n" : "";
    await writeFileAtomic(join(view, "commondir"), `${commonDir}\n`, { fsync: false });
    await writeFileAtomic(join(view, "settings"), configText(config.host) + sparse, { fsync: false });
    await agent.overwrite("config", configText(config.agent) + sparse);
    // This file could send git to another configuration. It has to exist for the sandbox to guard it.
    await agent.overwrite("commondir", ".\n");
    for (const name of ["info/exclude", "shallow"]) {
      const data = await unlessMissing(readFile(join(commonDir, name)));
      await (data ? agent.write(name, data) : agent.remove(name));
    }
    const attributes = (await unlessMissing(readFile(join(commonDir, "info", "attributes"), "utf8"))) ?? "";
    const unconverted = verbatim.map(
      (path) => `${JSON.stringify(`/${path.replace(/[*?[\\]/g, "\\$&")}`)} -text\n`,
    );
    await agent.write("info/attributes", `${attributes}\n${unconverted.join("")}`);
    const link = async (target: string, folder: string): Promise<void> => {
      await rm(join(folder, basename(target)), { recursive: true, force: true });
      await symlink(target, join(folder, basename(target)), "junction");
    };
    await link(join(commonDir, "hooks"), agent.path);
    for (const source of new Set([commonDir, gitDir]))
      for (const entry of await readdir(source, { withFileTypes: true }))
        if (entry.isDirectory() && !NOT_SHARED.test(entry.name))
          for (const folder of [agent.path, view]) await link(join(source, entry.name), folder);
  }

  /** Restores the files that git needs to recognize the worktree, in case the agent has deleted them. */
  async repair(commonDir: string, branch: string): Promise<void> {
    const { agent, top } = this;
    const alternates = `${join(commonDir, "objects")}\n`;
    if ((await agent.text("objects/info/alternates")) !== alternates)
      await agent.write("objects/info/alternates", alternates);
    await agent.makeFolder("refs");
    const { on, detached } = await agent.head();
    if (!on && !detached) await agent.write("HEAD", `ref: ${branch}\n`);
    const [files, pointer] = [new AgentDirectory(top), `gitdir: ${agent.path}\n`];
    if (!(await exists(top)) || (await files.text(".git")) === pointer) return;
    // A repository that was created in place of the `.git` file may hold commits, so it is backed up first.
    if ((await unlessMissing(lstat(join(top, ".git"))))?.isDirectory())
      await cp(join(top, ".git"), `${top}.git-${Date.now()}`, { recursive: true, verbatimSymlinks: true });
    await rm(join(top, ".git"), { recursive: true, force: true });
    await writeFile(join(top, ".git"), pointer, { flag: "wx" });
  }

  /** Takes over the HEAD, index and any merge or rebase of a worktree that version 0.1 registered with git. */
  async adopt(registration: string): Promise<void> {
    const old = new AgentDirectory(registration);
    for (const name of await old.filesIn(".")) {
      if (/^(commondir|gitdir|locked|config.*|hooks\/.*|modules\/.*|.*\.lock)$/.test(name)) continue;
      await copyBetween(old, this.agent, name);
      if (name === "info/sparse-checkout") await copyBetween(old, new AgentDirectory(this.view), name);
    }
  }

  /** Without `folders`, the worktree is as sparse as the user's checkout. */
  async writeSparsePatterns({ gitDir }: Repository, folders: string[]): Promise<void> {
    const name = "info/sparse-checkout";
    const patterns = conePatterns(folders) ?? (await unlessMissing(readFile(join(gitDir, name))));
    for (const directory of [this.agent, new AgentDirectory(this.view)]) {
      await mkdir(directory.path, { recursive: true, mode: 0o700 });
      if (patterns) await directory.write(name, patterns);
    }
  }

  setViewHead(commit: string | undefined): Promise<void> {
    return new AgentDirectory(this.view).write("HEAD", `${commit ?? "ref: refs/skein/unborn"}\n`);
  }

  async clearLockFiles(commonDir: string): Promise<void> {
    const { agent, view, top } = this;
    const files = [
      ...["index", "HEAD", "ORIG_HEAD", "packed-refs"].map((name) => join(agent.path, name)),
      ...["index", "HEAD"].map((name) => join(view, name)),
      ...[headRef, baseRef, discardRef, aheadRef, heldRef].map((ref) => join(commonDir, ref(basename(top)))),
    ];
    await Promise.all(files.map((file) => unlessMissing(rm(`${file}.lock`))));
    for (const name of await agent.filesIn("refs")) if (name.endsWith(".lock")) await agent.remove(name);
  }

  /** Returns false if the agent has no index. */
  indexToView(): Promise<boolean> {
    return copyBetween(this.agent, new AgentDirectory(this.view), "index");
  }

  async indexToAgent(): Promise<void> {
    await copyBetween(new AgentDirectory(this.view), this.agent, "index");
  }

  /**
   * To git in the sandbox a hidden file looks replaced or deleted, so `git add -A` would fail or drop it, and
   * `git reset --hard` would stop halfway. This marks such files skip-worktree in the agent's index. Skein's own
   * snapshots ignore the mark.
   */
  async overlook(git: Git, paths: string[]): Promise<void> {
    const spare = new AgentDirectory(join(this.folder, "marking"));
    const marking = this.checkout(git).git.with({ GIT_INDEX_FILE: join(spare.path, "index") });
    // If the agent's git has the index locked, the files are marked before its next command instead.
    await this.agent.locked("index", async () => {
      await mkdir(spare.path, { recursive: true });
      if (!(await copyBetween(this.agent, spare, "index"))) return;
      const list = ["--literal-pathspecs", "ls-files", "-v", "-z", "--", ...paths];
      const entries = await marking.fields(list, { tolerate: [128] });
      const input = entries.flatMap((entry) => (entry.startsWith("H") ? `${entry.slice(2)}\0` : [])).join("");
      if (!input) return;
      await marking.run(["update-index", "-z", "--skip-worktree", "--stdin"], { input });
      await copyBetween(spare, this.agent, "index");
    });
  }
}

/** Backdates the copy, because git rechecks the content of only those files that are at least as new as the index. */
async function copyBetween(from: AgentDirectory, to: AgentDirectory, name: string): Promise<boolean> {
  const stats = await unlessMissing(lstat(join(from.path, name)));
  const data = await from.read(name);
  if (stats && data) await to.write(name, data, new Date(Math.floor(stats.mtimeMs) - 1));
  return stats !== undefined && data !== undefined;
}

/** Sparse-checkout patterns for these folders, and for the files beside them and beside their parents. */
function conePatterns(setting: string[]): string | undefined {
  const folders = setting.map((folder) => {
    const parts = folder.split(/[\\/]/).filter((part) => part !== "" && part !== ".");
    if (isAbsolute(folder) || parts.length === 0 || parts.includes("..") || /[*?[\n]/.test(folder))
      throw new UsageError(
        `The sparseCheckout setting holds ${JSON.stringify(folder)}. Name folders from the top of the repository, such as "packages/web".`,
      );
    return parts;
  });
  if (folders.length === 0) return undefined;
  const whole = new Set(folders.map((parts) => parts.join("/")));
  const lines = new Set(["/*\n!/*/\n"]);
  for (const parts of folders)
    for (let depth = 1; depth <= parts.length; depth++) {
      const folder = parts.slice(0, depth).join("/");
      lines.add(whole.has(folder) ? `/${folder}/\n` : `/${folder}/\n!/${folder}/*/\n`);
      if (whole.has(folder)) break;
    }
  return [...lines].join("");
}
