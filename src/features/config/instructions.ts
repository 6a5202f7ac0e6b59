import { dirname, join } from "node:path";
import { realPathOrSelf, type ConfigReader, type Scope } from "./config-reader.js";
import { foldersAbove } from "./folders.js";
import { isMarkdown, parseFrontMatter } from "./markdown-file.js";
import { itemsOf } from "./tool-list.js";

const MAX_HOPS = 4;

interface Origin {
  file: string;
  scope: Scope;
  /** In an untrusted folder, the file's imports must stay inside this folder. */
  boundary?: string;
  /** The file is in a `rules` folder, so its front matter may list the paths that it applies to. */
  isRule?: boolean;
  isImport?: boolean;
}

/** The instruction files and their imports, each once, from the most general to the most particular. */
export async function loadInstructions(reader: ConfigReader): Promise<string> {
  const read = ({ file, scope, boundary, isImport }: Origin): Promise<string | undefined> =>
    reader.attempt(file, () => reader.prompt(file, scope, { boundary, isImport }));
  const origins = await originsOf(reader);
  const texts = await Promise.all(origins.map(read));
  const seen = new Set<string>();
  const sections: string[] = [];

  async function include(origin: Origin, text: string | undefined, hops: number): Promise<void> {
    if (!text?.trim()) return;
    const realPath = await realPathOrSelf(origin.file);
    if (seen.has(realPath)) return;
    seen.add(realPath);
    sections.push(await sectionOf(origin, text, reader));
    for (const { path, line } of importsOf(text)) {
      const imported = {
        ...origin,
        file: reader.resolve(dirname(origin.file), path),
        isRule: false,
        isImport: true,
      };
      const content = await read(imported);
      if (hops < MAX_HOPS) await include(imported, content, hops + 1);
      else if (content !== undefined && !seen.has(await realPathOrSelf(imported.file))) {
        reader.warn(origin.file, line, `@${path} is left out: imports go ${MAX_HOPS} hops deep at most.`);
      }
    }
  }

  for (const [index, origin] of origins.entries()) await include(origin, texts[index], 0);
  return sections.join("\n\n");
}

async function originsOf(reader: ConfigReader): Promise<Origin[]> {
  const { project, claudeHome, managed } = reader.folders;
  const rulesIn = async (folder: string, scope: Scope): Promise<Origin[]> => {
    const files = await reader.list(join(folder, "rules"), 8);
    return files.filter(isMarkdown).map((file) => ({ file, scope, isRule: true }));
  };
  const inFolder = (boundary: string, names: string[]): Origin[] =>
    names
      .map((name) => ({ file: join(boundary, name), scope: "project", boundary }) as const)
      .filter(({ file }) => dirname(file) !== claudeHome);
  const shared = ["AGENTS.md", "CLAUDE.md", join(".claude", "CLAUDE.md")];
  const [userRules = [], ...projectRules] = await Promise.all(
    reader.claudeFolders().map(({ folder, scope }) => rulesIn(folder, scope)),
  );
  return [
    { file: join(managed, "CLAUDE.md"), scope: "managed" },
    { file: join(claudeHome, "CLAUDE.md"), scope: "user" },
    ...userRules,
    ...foldersAbove(project).flatMap((folder) => inFolder(folder, [...shared, "CLAUDE.local.md"])),
    ...inFolder(project, shared),
    ...projectRules.flat(),
    ...inFolder(project, ["CLAUDE.local.md"]),
  ];
}

async function sectionOf({ file, isRule }: Origin, text: string, reader: ConfigReader): Promise<string> {
  const matter = isRule
    ? await reader.attempt(file, () => parseFrontMatter(file, text, ["paths"]))
    : undefined;
  const paths = matter?.entries.find(({ key }) => key === "paths")?.value;
  const reach = itemsOf(paths)?.length ? `, for files that match ${[paths].flat().join(", ")}` : "";
  return `Instructions from ${file}${reach}:\n\n${matter?.body ?? text.trim()}`;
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
