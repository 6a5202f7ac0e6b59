import { relative, sep } from "node:path";
import { findFiles } from "../features/files/index.js";
import type { ProjectOptions } from "../kernel/setup/setup.js";

const MAX_FILES = 100_000;
const MAX_LISTING_MS = 3000;

/** The files that git does not ignore. In a huge folder, such as a home, it gives those that it finds in time. */
export async function listFiles({ cwd, env = process.env }: ProjectOptions): Promise<string[]> {
  const paths: string[] = [];
  const signal = AbortSignal.timeout(MAX_LISTING_MS);
  try {
    for await (const batch of findFiles(env, cwd, undefined, signal)) {
      for (const { path } of batch) paths.push(relative(cwd, path).replaceAll(sep, "/"));
      if (paths.length >= MAX_FILES) break;
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }
  return paths;
}
