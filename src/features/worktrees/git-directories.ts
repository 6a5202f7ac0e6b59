/**
 * A worktree has two git directories. The agent's is what its `.git` file names: it borrows the user's objects
 * and configuration, and a sandboxed command may write it. The view is the host's: no agent writes it, and it
 * shares the user's objects, refs and configuration as a linked worktree would.
 */
import { cp, lstat, mkdir, readdir, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { AgentDirectory } from "./agent-directory.js";
import { configText, type BorrowedConfig } from "./borrowed-config.js";
import type { Git } from "../../platform/git/git.js";
import type { Checkout, Repository } from "../../platform/git/repository.js";
import { unlessMissing } from "../../platform/errors.js";

/** Folders in a git directory that are git's or Skein's. Any other is a tool's, such as git-crypt's keys. */
const NOT_SHARED =
  /^(branches|hooks|info|lfs|logs|lost-found|modules|objects|rebase-\w+|refs|reftable|remotes|rr-cache|sequencer|skein|worktrees|fsmonitor.*)$/;
/** What git could be made to run if an agent wrote it, when the user runs git in the worktree. */
export const GUARDED_FILES = ["config", "commondir"];

export class GitDirectories {
  readonly folder: string;
  readonly agent: AgentDirectory;
  readonly view: string;
  readonly stateFile: string;

  /** `top` is the worktree. Its `.git` file is not asked, since an agent could point that anywhere. */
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

  /** Writes all that names the user's repository, or is copied from it. */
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

  /** Puts back what git needs to know the worktree, whatever the agent has deleted. */
  async repair(commonDir: string, branch: string): Promise<void> {
    const { agent, top } = this;
    const alternates = `${join(commonDir, "objects")}\n`;
    if ((await agent.text("objects/info/alternates")) !== alternates)
      await agent.write("objects/info/alternates", alternates);
    await agent.makeFolder("refs");
    const { on, detached } = await agent.head();
    if (!on && !detached) await agent.write("HEAD", `ref: ${branch}\n`);
    const [files, pointer] = [new AgentDirectory(top), `gitdir: ${agent.path}\n`];
    if (!(await unlessMissing(lstat(top))) || (await files.text(".git")) === pointer) return;
    // A repository that was made in its place may hold commits, so it is kept.
    if ((await unlessMissing(lstat(join(top, ".git"))))?.isDirectory())
      await cp(join(top, ".git"), `${top}.git-${Date.now()}`, { recursive: true, verbatimSymlinks: true });
    await rm(join(top, ".git"), { recursive: true, force: true });
    await writeFile(join(top, ".git"), pointer, { flag: "wx" });
  }

  /** Takes over the HEAD, index and any merge or rebase of a worktree that an earlier Skein registered with git. */
  async adopt(registration: string): Promise<void> {
    const old = new AgentDirectory(registration);
    for (const name of await old.filesIn(".")) {
      if (/^(commondir|gitdir|locked|config.*|hooks\/.*|modules\/.*|.*\.lock)$/.test(name)) continue;
      await copyBetween(old, this.agent, name);
      if (name === "info/sparse-checkout") await copyBetween(old, new AgentDirectory(this.view), name);
    }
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
    // If the agent's own git holds the index now, the next command marks them.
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

/** The copy is no newer than the original, because git rereads only the files that are as new as their index. */
async function copyBetween(from: AgentDirectory, to: AgentDirectory, name: string): Promise<boolean> {
  const stats = await unlessMissing(lstat(join(from.path, name)));
  const data = await from.read(name);
  if (stats && data) await to.write(name, data, new Date(Math.floor(stats.mtimeMs) - 1));
  return stats !== undefined && data !== undefined;
}
