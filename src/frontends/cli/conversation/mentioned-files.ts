/** The terminal's way to read the files that a message mentions. */
import { readFile, realpath, stat } from "node:fs/promises";
import { resolve } from "node:path";
import { checkPermission } from "../../../app/index.js";
import type { ProjectOptions } from "../../../kernel/setup/setup.js";
import { isInside } from "../../../platform/paths.js";
import { MAX_ATTACHED_BYTES } from "../../common/mentions.js";

/** A file's text, unless it is outside the project, hidden by a deny rule, large or not text. */
export async function readMentioned(project: ProjectOptions, path: string): Promise<string | undefined> {
  const named = resolve(project.cwd, path);
  const file = await realpath(named).catch(() => undefined);
  // A pasted log can hold `@/any/path`, so only the project's own files are attached.
  if (file === undefined || !isInside(project.cwd, file)) return undefined;
  const stats = await stat(file);
  if (!stats.isFile() || stats.size > MAX_ATTACHED_BYTES) return undefined;
  if ((await checkPermission(project, "Read", named)).decision === "deny") return undefined;
  const text = await readFile(file, "utf8").catch(() => undefined);
  return text?.includes("\0") ? undefined : text;
}
