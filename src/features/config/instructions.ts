import { dirname, join, sep } from "node:path";
import type { InstructionFile } from "../../kernel/setup/setup.js";
import type { FileScope } from "../../kernel/setup/skill.js";
import { realPathOrSelf, type ConfigReader, type Scope } from "./config-reader.js";
import { globs } from "./field-schemas.js";
import { foldersAbove } from "./folders.js";
import { fieldsOf, isMarkdown, parseFrontMatter } from "./markdown-file.js";

const MAX_HOPS = 4;
const SHARED = ["AGENTS.md", "CLAUDE.md", join(".claude", "CLAUDE.md")];
const LOCAL = "CLAUDE.local.md";
/** A folder with none of these has no instructions and no skills. */
export const SUBFOLDER_NAMES = ["AGENTS.md", "CLAUDE.md", LOCAL, ".claude"];

interface Origin {
  file: string;
  scope: Scope;
  /** In an untrusted folder, the file's imports must stay inside this folder. */
  boundary?: string;
  /** For a file in a `rules` folder: where the `paths` in its front matter start from. */
  pathsFrom?: string;
  about?: FileScope;
  importedBy?: string;
}

/** The instruction files and their imports, from the most general to the most particular. */
export async function loadInstructions(reader: ConfigReader, excludes: string[]): Promise<InstructionFile[]> {
  const { project, claudeHome, managed } = reader.folders;
  const inFolder = (boundary: string, names: string[]): Origin[] =>
    names
      .map((name) => ({ file: join(boundary, name), scope: "project", boundary }) as const)
      .filter(({ file }) => dirname(file) !== claudeHome);
  const [userRules = [], ...projectRules] = await Promise.all(
    reader
      .claudeFolders()
      .map(({ folder, scope }) =>
        rulesIn(folder, scope, scope === "user" ? project : dirname(folder), reader),
      ),
  );
  const origins: Origin[] = [
    { file: join(managed, "CLAUDE.md"), scope: "managed" },
    { file: join(claudeHome, "CLAUDE.md"), scope: "user" },
    ...userRules,
    ...foldersAbove(project).flatMap((folder) => inFolder(folder, [...SHARED, LOCAL])),
    ...inFolder(project, SHARED),
    ...projectRules.flat(),
    ...inFolder(project, [LOCAL]),
  ];
  return load(origins, [], excludes, reader);
}

/** The instructions of one of the project's subfolders, without those that agents start with. */
export async function loadSubfolderInstructions(
  folder: string,
  known: InstructionFile[],
  excludes: string[],
  reader: ConfigReader,
): Promise<InstructionFile[]> {
  const named = (name: string): Origin => ({ file: join(folder, name), scope: "project" });
  const rules = await rulesIn(join(folder, ".claude"), "project", folder, reader);
  const origins = [...SHARED.map(named), ...rules, named(LOCAL)].map((one) => ({
    ...one,
    about: { folder },
  }));
  return load(origins, known, excludes, reader);
}

async function rulesIn(
  folder: string,
  scope: Scope,
  pathsFrom: string,
  reader: ConfigReader,
): Promise<Origin[]> {
  const files = await reader.list(join(folder, "rules"), 8);
  return files.filter(isMarkdown).map((file) => ({ file, scope, pathsFrom }));
}

async function load(
  origins: Origin[],
  known: InstructionFile[],
  excludes: string[],
  reader: ConfigReader,
): Promise<InstructionFile[]> {
  const isExcluded = await matcherOf(excludes);
  const read = async ({ file, scope, boundary, importedBy }: Origin): Promise<string | undefined> =>
    scope !== "managed" && isExcluded(file)
      ? undefined
      : reader.attempt(file, () =>
          reader.prompt(file, scope, { boundary, isImport: importedBy !== undefined }),
        );
  const files: InstructionFile[] = [];

  async function include(
    origin: Origin,
    text: string | undefined,
    hops: number,
    seen: Set<string>,
  ): Promise<void> {
    if (!text?.trim()) return;
    const realPath = await realPathOrSelf(origin.file);
    if (seen.has(realPath)) return;
    seen.add(realPath);
    const shown = withoutComments(text);
    files.push(fileOf(origin, realPath, shown));
    for (const { path, line } of importsOf(shown)) {
      const imported = {
        ...origin,
        file: reader.resolve(dirname(origin.file), path),
        importedBy: origin.file,
      };
      const content = await read(imported);
      if (hops < MAX_HOPS) await include(imported, content, hops + 1, seen);
      else if (content !== undefined && !seen.has(await realPathOrSelf(imported.file))) {
        reader.warn(origin.file, line, `@${path} is left out: imports go ${MAX_HOPS} hops deep at most.`);
      }
    }
  }

  const all = await Promise.all(origins.map(async (origin) => withPaths(origin, await read(origin), reader)));
  const atStart = new Set(known.flatMap(({ realPath, scope }) => (scope ? [] : realPath)));
  for (const { origin, text } of all) if (!origin.about) await include(origin, text, 0, atStart);
  // An agent may get any of these without the others, so each brings all its imports.
  for (const { origin, text } of all) if (origin.about) await include(origin, text, 0, new Set(atStart));
  return files;
}

/** Takes the front matter off a rule, and notes the paths that it lists. */
async function withPaths(
  origin: Origin,
  text: string | undefined,
  reader: ConfigReader,
): Promise<{ origin: Origin; text?: string }> {
  const { file, scope, pathsFrom } = origin;
  if (pathsFrom === undefined || text === undefined) return { origin, text };
  const matter = await reader.attempt(file, () => parseFrontMatter(file, text, ["paths"]));
  const paths = fieldsOf(file, matter?.entries ?? [], scope, reader).optional("paths", globs);
  const about = paths?.length ? { folder: pathsFrom, globs: paths } : origin.about;
  return { origin: { ...origin, about }, text: matter?.body ?? text };
}

function fileOf({ file, scope, about, importedBy }: Origin, realPath: string, text: string): InstructionFile {
  const files = about?.globs ? `files that match ${about.globs.join(", ")}` : `files in ${about?.folder}`;
  return {
    file,
    realPath,
    source: file.endsWith(LOCAL) ? "local" : scope,
    text: `Instructions from ${file}${about ? `, for ${files}` : ""}:\n\n${text.trim()}`,
    scope: about,
    importedBy,
  };
}

async function matcherOf(patterns: string[]): Promise<(file: string) => boolean> {
  if (patterns.length === 0) return () => false;
  const { minimatch } = await import("minimatch");
  return (file) => patterns.some((pattern) => minimatch(file.replaceAll(sep, "/"), pattern, { dot: true }));
}

/** Removes the HTML comments that stand on lines of their own outside code. They are notes for people. */
function withoutComments(text: string): string {
  return text.replace(
    /^ *(```|~~~)[^]*?(?:^ *\1|(?![^]))|^ {0,3}<!--[^]*?(?:-->|(?![^]))/gm,
    (found, fence?: string) => (fence || !found.endsWith("-->") ? found : found.replace(/[^\n]/g, "")),
  );
}

/** Finds `@path` imports, skipping those in code or in the middle of a word, as in an email address. */
function importsOf(text: string): { path: string; line: number }[] {
  const prose = text.replace(/^ *(```|~~~)[^]*?(^ *\1|(?![^]))|`[^`\n]*`/gm, (code) =>
    code.replace(/[^\n]/g, " "),
  );
  return prose.split("\n").flatMap((content, index) =>
    [...content.matchAll(/(?<=^|[\s(])@((?:\\ |[^\s)])+)/g)].map(([, path = ""]) => ({
      path: path.replaceAll("\\ ", " ").replace(/[.,;:!?]+$/, ""),
      line: index + 1,
    })),
  );
}
