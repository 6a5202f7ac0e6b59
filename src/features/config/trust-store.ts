import { join } from "node:path";
import * as z from "zod";
import { realPathOrSelf, unreadable, UnreadableFile, type DiskFiles } from "./config-reader.js";
import { editFile } from "./edit-file.js";
import { foldersAbove, foldersFromTop, type ConfigFolders } from "./folders.js";

const entry = z.object({
  trusted: z.boolean().optional(),
  /** Rules that the user answered "always" with, and settings saved by `skein init`. A repository cannot put one here. */
  approved: z.array(z.string()).default([]),
});
const store = z.object({ version: z.literal(1), folders: z.record(z.string(), entry) });

type FolderTrust = z.infer<typeof entry>;

const MAX_BYTES = 16 * 1024 * 1024;

function trustFile({ skeinHome }: ConfigFolders): string {
  return join(skeinHome, "trust.json");
}

function parse(file: string, text: string): z.infer<typeof store> {
  try {
    return text.trim() === "" ? { version: 1, folders: {} } : store.parse(JSON.parse(text));
  } catch {
    throw new UnreadableFile(
      file,
      "It is damaged, or a newer Skein wrote it. Remove it, and trust your folders again.",
    );
  }
}

/**
 * Reads the user's answer for the project, or else for the nearest folder above it. Trust in a folder does not cover
 * a repository inside it, which anyone may have written.
 */
export async function readTrust(
  files: DiskFiles,
  folders: ConfigFolders,
): Promise<{ trusted: boolean; approved: Map<string, string[]> }> {
  const file = trustFile(folders);
  const [found, project] = await Promise.all([
    files.read(file, MAX_BYTES).catch((error: unknown) => Promise.reject(unreadable(file, error))),
    realPathOrSelf(folders.project),
  ]);
  const known = parse(file, found?.text ?? "").folders;
  const covering = foldersFromTop(project, folders.userHome) ?? [...foldersAbove(project), project];
  const answers = covering.flatMap((folder) => known[folder]?.trusted ?? []);
  const approved = new Map<string, string[]>();
  for (const folder of [...folders.above, folders.project])
    approved.set(folder, known[await realPathOrSelf(folder)]?.approved ?? []);
  return { trusted: answers.at(-1) ?? false, approved };
}

export async function changeTrust(
  folders: ConfigFolders,
  change: (old: FolderTrust) => FolderTrust,
): Promise<void> {
  const [file, project] = [trustFile(folders), await realPathOrSelf(folders.project)];

  await editFile(file, folders.skeinHome, (text) => {
    const all = parse(file, text);
    all.folders[project] = change(all.folders[project] ?? { approved: [] });
    return `${JSON.stringify(all, null, 2)}\n`;
  });
}
