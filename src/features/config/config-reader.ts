import { readdir, readFile, realpath, stat } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import type { Problem, Withheld } from "../../kernel/setup/setup.js";
import { Semaphore } from "../../platform/async.js";
import { codeOf, messageOf, UsageError } from "../../platform/errors.js";
import { isInside } from "../../platform/paths.js";

export interface ConfigFiles {
  /** Undefined if there is no such file. Throws if there is one that cannot be read. Lines end in LF. */
  read(path: string, maxBytes: number): Promise<{ text: string; realPath: string } | undefined>;
  /** The files down to `depth` folders below this one, sorted. */
  list(folder: string, depth: number): Promise<string[]>;
  /** The path itself if nothing is there. */
  realPath(path: string): Promise<string>;
}

export interface ConfigFolders {
  project: string;
  /** The folders above the project that are in its repository, from the top down. */
  above: string[];
  userHome: string;
  skeinHome: string;
  /** `~/.claude`. */
  claudeHome: string;
  /** Where an administrator puts managed settings. */
  managed: string;
}

export type Scope = "managed" | "user" | "project";
export type KeyPath = (string | number)[];

/** A file that cannot be used at all. */
export class UnreadableFile extends UsageError {
  readonly problem: Problem;

  constructor(file: string, reason: string, line?: number) {
    super(`${file}${line === undefined ? "" : `:${line}`}: ${reason}`);
    this.problem = { file, line, severity: "error", message: reason };
  }
}

/** One file, as its parser sees it. `at` names a field, and gives a finding its line. */
export interface ConfigSource {
  file: string;
  scope: Scope;
  /** The folder that a project's file belongs to, if that is above the session's. */
  folder?: string;
  report(severity: Problem["severity"], message: string, at: KeyPath): void;
  /** Whether the file may have this. If it may not, the user hears what trust would add. */
  admits(what: string, at: KeyPath, server?: string): boolean;
  refuse(reason: string, at: KeyPath): never;
}

/** One pass over the files, with all that it has found wrong or held back. */
export class ConfigReader {
  readonly problems: Problem[] = [];
  readonly withheld: Withheld[] = [];
  /** The rule that keeps a file from agents, if any. It is set once the settings are read. */
  ruleHiding: (path: string) => string | undefined = () => undefined;

  constructor(
    readonly files: ConfigFiles,
    readonly folders: ConfigFolders,
    readonly trusted: boolean,
    public maxBytes: number,
  ) {}

  source(file: string, scope: Scope, lineOf: (at: KeyPath) => number | undefined): ConfigSource {
    const { project, above } = this.folders;
    const isAbove = scope === "project" && !isInside(project, file);
    return {
      file,
      scope,
      folder: isAbove ? above.findLast((folder) => isInside(folder, file)) : undefined,
      report: (severity, message, at) =>
        void this.problems.push({ file, line: lineOf(at), severity, message }),
      admits: (what, at, server) => {
        if (scope !== "project" || this.trusted) return true;
        this.withheld.push({ file, line: lineOf(at), what, ...(server && { server }) });
        return false;
      },
      refuse: (reason, at) => {
        throw new UnreadableFile(file, reason, lineOf(at));
      },
    };
  }

  /**
   * Text for a prompt. Without trust, a project's link or import reaches nothing outside `boundary`. With or without
   * it, neither reaches a file that a Read rule hides.
   */
  async prompt(
    file: string,
    scope: Scope,
    { boundary = this.folders.above[0] ?? this.folders.project, isImport = false } = {},
  ): Promise<string | undefined> {
    const found = await this.files.read(file, this.maxBytes);
    if (found && scope !== "managed") {
      const named = this.ruleHiding(join(await this.files.realPath(dirname(file)), basename(file)));
      const target = this.ruleHiding(found.realPath);
      // A rule about the set-up's own files keeps agents from opening them, not Skein from loading them.
      const rule = isImport ? (named ?? target) : named === undefined ? target : undefined;
      if (rule !== undefined) {
        this.problems.push({
          file,
          severity: "warning",
          message: `Agents do not get this file: the ${rule} matches.`,
        });
        return undefined;
      }
    }
    if (!found || scope !== "project" || this.trusted) return found?.text;
    if (isInside(await this.files.realPath(boundary), found.realPath)) return found.text;
    this.withheld.push({ file, what: `the text of ${found.realPath}, which is outside the project` });
    return undefined;
  }

  /** Turns the failure of one file into a problem, so that the others still load. */
  async attempt<T>(file: string, work: () => Promise<T>): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      this.problems.push(unreadable(file, error).problem);
      return undefined;
    }
  }

  /** A folder that cannot be listed is a problem, and holds nothing. */
  async list(folder: string, depth: number): Promise<string[]> {
    return (await this.attempt(folder, () => this.files.list(folder, depth))) ?? [];
  }

  /** The user's `.claude` folder, and then the project's from the top of its repository down. */
  claudeFolders(): { folder: string; scope: "user" | "project" }[] {
    const { claudeHome, above, project } = this.folders;
    const own = [...above, project]
      .map((folder) => join(folder, ".claude"))
      .filter((one) => one !== claudeHome);
    return [
      { folder: claudeHome, scope: "user" },
      ...own.map((folder) => ({ folder, scope: "project" }) as const),
    ];
  }

  /** Resolves a path as people write it in a file, with `~` for their home. */
  resolve(base: string, path: string): string {
    return /^~([/\\]|$)/.test(path) ? join(this.folders.userHome, path.slice(1)) : resolve(base, path);
  }
}

export function unreadable(file: string, error: unknown): UnreadableFile {
  return error instanceof UnreadableFile ? error : new UnreadableFile(file, messageOf(error));
}

const utf8 = new TextDecoder("utf-8", { fatal: true });
/** Prose such as `@a-very-long-word` is looked for as an import, too. */
const ABSENT = ["ENOENT", "ENOTDIR", "ENAMETOOLONG", "ELOOP", "ERR_INVALID_ARG_VALUE"];

function absent(error: unknown): undefined {
  if (ABSENT.includes(codeOf(error) ?? "")) return undefined;
  throw error;
}

/** Configuration on disk. It remembers where it looked, so that a watcher knows what matters. */
export class DiskFiles implements ConfigFiles {
  readonly filesSought = new Set<string>();
  readonly foldersListed = new Set<string>();
  private readonly open = new Semaphore(32);

  async read(path: string, maxBytes: number): Promise<{ text: string; realPath: string } | undefined> {
    this.filesSought.add(path);
    const stats = await stat(path).catch(absent);
    if (!stats?.isFile()) return undefined;
    if (stats.size > maxBytes) {
      throw new Error(
        `It has ${stats.size} bytes, and the limit is ${maxBytes}. Shorten it, or raise maxConfigBytes.`,
      );
    }
    const [bytes, realPath] = await Promise.all([this.open.run(() => readFile(path)), this.realPath(path)]);
    this.filesSought.add(realPath);
    try {
      return { text: utf8.decode(bytes).replace(/\r\n?/g, "\n"), realPath };
    } catch {
      throw new Error("It is not UTF-8 text. Save it again with the encoding UTF-8.");
    }
  }

  async list(folder: string, depth: number, above: string[] = []): Promise<string[]> {
    this.foldersListed.add(folder);
    const entries = await readdir(folder, { withFileTypes: true }).catch(absent);
    if (!entries) return [];
    const real = await this.realPath(folder);
    if (above.includes(real)) return [];
    const visible = entries.filter(({ name }) => !name.startsWith(".") && name !== "node_modules");
    const found = visible.map(async (entry) => {
      const path = join(folder, entry.name);
      const target = entry.isSymbolicLink() ? await stat(path).catch(absent) : entry;
      if (!target?.isDirectory()) return [path];
      return depth > 0 ? this.list(path, depth - 1, [...above, real]) : [];
    });
    return (await Promise.all(found)).flat().sort();
  }

  async realPath(path: string): Promise<string> {
    return (await realpath(path).catch(absent)) ?? path;
  }
}
