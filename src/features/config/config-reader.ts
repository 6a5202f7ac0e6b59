import { readdir, readFile, realpath, stat } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import type { Problem, Withheld } from "../../kernel/setup/setup.js";
import { Semaphore } from "../../platform/async.js";
import { codeOf, messageOf, UsageError } from "../../platform/errors.js";
import { isInside } from "../../platform/paths.js";
import type { ConfigFolders } from "./folders.js";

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

/** Reports problems in one file. `at` names a field, which gives the problem its line. */
export interface ConfigSource {
  file: string;
  scope: Scope;
  /** The folder that a project's file belongs to, if that is above the session's. */
  folder?: string;
  report(severity: Problem["severity"], message: string, at: KeyPath): void;
  /** Whether the file is trusted enough to set this. If not, the setting is recorded as withheld. */
  admits(what: string, at: KeyPath, server?: string): boolean;
  refuse(reason: string, at: KeyPath): never;
}

/** A name in a file, which can be checked only once all the files have been read. */
export interface Reference {
  kind: "model" | "skill";
  name: string;
  source: ConfigSource;
  at: KeyPath;
}

/** One pass over the configuration files. It collects their problems, and what is withheld for lack of trust. */
export class ConfigReader {
  readonly problems: Problem[] = [];
  readonly withheld: Withheld[] = [];
  readonly references: Reference[] = [];
  /** Returns the rule that hides a file from agents, if any. Assigned once the settings are read. */
  ruleHiding: (path: string) => string | undefined = () => undefined;

  constructor(
    readonly files: DiskFiles,
    readonly folders: ConfigFolders,
    readonly trusted: boolean,
    public maxBytes: number,
  ) {}

  warn(file: string, line: number | undefined, message: string): void {
    this.problems.push({ file, ...(line && { line }), severity: "warning", message });
  }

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
   * Reads a file whose text goes into a prompt. In an untrusted folder, a project's symlink or import cannot lead
   * outside `boundary`. In no folder can one lead to a file that a Read rule hides.
   */
  async prompt(
    file: string,
    scope: Scope,
    { boundary = this.folders.above[0] ?? this.folders.project, isImport = false } = {},
  ): Promise<string | undefined> {
    const found = await this.files.read(file, this.maxBytes);
    if (found && scope !== "managed") {
      const named = this.ruleHiding(join(await realPathOrSelf(dirname(file)), basename(file)));
      const target = this.ruleHiding(found.realPath);
      // A rule that names a config file stops agents from opening it, but Skein still loads it.
      const rule = isImport ? (named ?? target) : named === undefined ? target : undefined;
      if (rule !== undefined) {
        this.warn(file, undefined, `Agents do not get this file: the ${rule} matches.`);
        return undefined;
      }
    }
    if (!found || scope !== "project" || this.trusted) return found?.text;
    if (isInside(await realPathOrSelf(boundary), found.realPath)) return found.text;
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

  /** A folder that cannot be listed is reported as a problem and treated as empty. */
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
/** Errors that mean "no such file". Prose such as `@a-very-long-word` is tried as an import and causes the odd ones. */
const ABSENT = ["ENOENT", "ENOTDIR", "ENAMETOOLONG", "ELOOP", "ERR_INVALID_ARG_VALUE"];

function absent(error: unknown): undefined {
  if (ABSENT.includes(codeOf(error) ?? "")) return undefined;
  throw error;
}

/** Reads configuration files, and records each path that it tried so that the watcher can follow it. */
export class DiskFiles {
  readonly filesSought = new Set<string>();
  readonly foldersListed = new Set<string>();
  private readonly open = new Semaphore(32);

  /** Returns undefined for a missing file, and throws for an unreadable one. Line ends become LF. */
  async read(path: string, maxBytes: number): Promise<{ text: string; realPath: string } | undefined> {
    this.filesSought.add(path);
    const stats = await stat(path).catch(absent);
    if (!stats?.isFile()) return undefined;
    if (stats.size > maxBytes) {
      throw new Error(
        `It has ${stats.size} bytes, and the limit is ${maxBytes}. Shorten it, or raise maxConfigBytes.`,
      );
    }
    const [bytes, realPath] = await Promise.all([this.open.run(() => readFile(path)), realPathOrSelf(path)]);
    this.filesSought.add(realPath);
    try {
      return { text: utf8.decode(bytes).replace(/\r\n?/g, "\n"), realPath };
    } catch {
      throw new Error("It is not UTF-8 text. Save it again with the encoding UTF-8.");
    }
  }

  async exists(path: string): Promise<boolean> {
    this.filesSought.add(path);
    return (await stat(path).catch(absent)) !== undefined;
  }

  async isFolder(path: string): Promise<boolean> {
    return (await stat(path).catch(absent))?.isDirectory() ?? false;
  }

  /** The paths of everything in a folder. */
  async entries(folder: string): Promise<string[]> {
    this.foldersListed.add(folder);
    return ((await readdir(folder).catch(absent)) ?? []).sort().map((name) => join(folder, name));
  }

  /** Lists the files down to `depth` folders below this one, sorted. */
  async list(folder: string, depth: number, above: string[] = []): Promise<string[]> {
    this.foldersListed.add(folder);
    const entries = await readdir(folder, { withFileTypes: true }).catch(absent);
    if (!entries) return [];
    const real = await realPathOrSelf(folder);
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
}

/** Resolves symlinks. Returns the path itself if nothing is there. */
export async function realPathOrSelf(path: string): Promise<string> {
  return (await realpath(path).catch(absent)) ?? path;
}
