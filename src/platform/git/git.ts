import { withoutKeys } from "../environment.js";
import { UsageError } from "../errors.js";

export interface GitOptions {
  input?: string | Buffer;
  /** Added to the environment, such as `GIT_INDEX_FILE`. */
  env?: Record<string, string>;
  /** Exit codes besides 0 that should not be treated as errors. */
  tolerate?: number[];
  signal?: AbortSignal;
  /** Runs with the user's own name, hooks and signing, for the commits and pushes that are made in their name. */
  asUser?: boolean;
}

export interface GitResult {
  stdout: Buffer;
  stderr: string;
  exitCode: number;
}

/** There is no git, or no repository here. */
export class NoRepositoryError extends UsageError {}

class GitError extends Error {
  override readonly name = "GitError";

  constructor(
    args: string[],
    readonly result: GitResult,
  ) {
    const command = args.find((arg, at) => !arg.startsWith("-") && args[at - 1] !== "-c");
    super(`git ${command} failed: ${result.stderr.trim() || `exit code ${result.exitCode}`}`);
  }
}

/**
 * Variables inherited when Skein runs from a git hook or alias. They would point git at another repository or index.
 */
const REDIRECTS =
  /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX|NAMESPACE|OBJECT_DIRECTORY|CONFIG|CONFIG_PARAMETERS|EXTERNAL_DIFF|\w+_PATHSPECS|(AUTHOR|COMMITTER)_DATE)$/i;

/** Desktop VS Code sets this for its extensions, and it would reach the user's filters and credential helpers. */
const EDITOR_FLAG = "ELECTRON_RUN_AS_NODE";

const FIXED_ENV = {
  LC_ALL: "C",
  GIT_TERMINAL_PROMPT: "0",
  // Without this, `git status` rewrites the user's index.
  GIT_OPTIONAL_LOCKS: "0",
  GIT_AUTHOR_NAME: "Skein",
  GIT_AUTHOR_EMAIL: "skein@localhost",
  GIT_COMMITTER_NAME: "Skein",
  GIT_COMMITTER_EMAIL: "skein@localhost",
};
const FIXED_CONFIG = [
  // Any file will do, since no hook can be inside one. On Windows, Git LFS would create /dev/null as a folder.
  `core.hooksPath=${process.execPath}`,
  "core.fsmonitor=false",
  "core.splitIndex=false",
  "core.safecrlf=false",
  "core.longpaths=true",
  "commit.gpgSign=false",
  "submodule.recurse=false",
  "gc.auto=0",
  "maintenance.auto=false",
];

/** The one place that calls git. No key is in the environment. By default no hook runs, and commits are by "Skein". */
export class Git {
  private readonly env: Record<string, string> = {};

  constructor(
    readonly cwd: string,
    env: Record<string, string | undefined>,
    private readonly added: Record<string, string> = {},
    private readonly config: string[] = [],
  ) {
    for (const [name, value] of Object.entries(withoutKeys(env)))
      if (value !== undefined && name !== EDITOR_FLAG && !REDIRECTS.test(name)) this.env[name] = value;
  }

  /** The same git in another folder, without what `with` added. */
  at(cwd: string): Git {
    return new Git(cwd, this.env);
  }

  /** The same git with more environment, and more `key=value` settings, for every call. */
  with(env: Record<string, string>, config: string[] = []): Git {
    return new Git(this.cwd, this.env, { ...this.added, ...env }, [...this.config, ...config]);
  }

  async run(
    args: string[],
    { input, env: extra, tolerate = [], signal, asUser }: GitOptions = {},
  ): Promise<GitResult> {
    signal?.throwIfAborted();
    const { simpleGit, GitConstructError } = await import("simple-git");
    const env = {
      ...this.env,
      ...(asUser ? { GIT_TERMINAL_PROMPT: "0" } : FIXED_ENV),
      ...this.added,
      ...extra,
    };
    let result: GitResult | undefined;
    try {
      await simpleGit({
        baseDir: this.cwd,
        config: [...this.config, ...(asUser ? [] : FIXED_CONFIG)],
        // The environment is the user's own, and may configure git as it likes.
        allowEnvironment: Object.keys(env),
        allowConfig: ["*"],
        completion: { onClose: true, onExit: false },
        abort: signal,
        input: () => Buffer.from(input ?? ""),
        // This callback is the only place where simple-git exposes the exit code and the raw output.
        errors(_error, { stdOut, stdErr, exitCode }) {
          result = { stdout: Buffer.concat(stdOut), stderr: Buffer.concat(stdErr).toString(), exitCode };
          return undefined;
        },
      })
        .env(env)
        // simple-git waits 50 ms after a command that printed nothing. An empty chunk counts as output.
        .outputHandler((_command, _stdout, stderr) =>
          queueMicrotask(() => stderr.emit("data", Buffer.alloc(0))),
        )
        .raw(args);
    } catch (error) {
      if (error instanceof GitConstructError)
        throw new NoRepositoryError(`The folder ${this.cwd} is not there.`);
      if (!result) throw error;
    }
    signal?.throwIfAborted();
    if (result && (result.exitCode === 0 || tolerate.includes(result.exitCode))) return result;
    throw this.explain(args, result ?? { stdout: Buffer.alloc(0), stderr: "", exitCode: -1 });
  }

  /** The output without its last line ending. */
  async text(args: string[], options?: GitOptions): Promise<string> {
    return (await this.run(args, options)).stdout.toString().replace(/\n$/, "");
  }

  /** The fields of `-z` output. */
  async fields(args: string[], options?: GitOptions): Promise<string[]> {
    return (await this.run(args, options)).stdout.toString().split("\0").slice(0, -1);
  }

  /** Resolves a ref or revision to a commit id, or to undefined if there is no such commit. */
  async resolve(name: string): Promise<string | undefined> {
    const args = ["rev-parse", "--quiet", "--verify", "--end-of-options", `${name}^{commit}`];
    return (await this.text(args, { tolerate: [1] })) || undefined;
  }

  commitTree(tree: string, parents: string[], message: string): Promise<string> {
    const args = ["commit-tree", tree, ...parents.flatMap((parent) => ["-p", parent])];
    return this.text(args, { input: `${message.replaceAll("\0", "")}\n` });
  }

  /** Deletes every ref under a prefix, which ends in a slash. */
  async deleteRefs(prefix: string): Promise<void> {
    const { stdout } = await this.run(["for-each-ref", "--format=delete %(refname)", prefix]);
    if (stdout.length > 0) await this.run(["update-ref", "--stdin"], { input: stdout });
  }

  private explain(args: string[], result: GitResult): Error {
    if (/spawn git ENOENT/.test(result.stderr))
      return new NoRepositoryError("Git was not found. Install git 2.39 or later, and put it on the PATH.");
    if (
      /^fatal: (not a git repository \(or any|this operation must be run in a work tree)/m.test(result.stderr)
    )
      return new NoRepositoryError(
        `${this.cwd} is not in a git repository. Run "git init" there, or work without worktrees.`,
      );
    return new GitError(args, result);
  }
}
