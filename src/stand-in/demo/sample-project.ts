import { execFile } from "node:child_process";
import { cp, mkdir, readdir, readFile, realpath, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { sampleFiles, userEdits, type SampleSize } from "./sample-files.js";

/** This file is written last, so a folder that has it holds the whole project. */
const MARK = ".git/skein-sample";

async function writeAll(dir: string, files: Record<string, string>): Promise<void> {
  for (const [path, content] of Object.entries(files)) {
    await mkdir(dirname(join(dir, path)), { recursive: true });
    await writeFile(join(dir, path), content);
  }
}

async function commitAll(cwd: string): Promise<void> {
  // The user's git set-up must not affect this: no inherited GIT_DIR, signing key or hook.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("GIT_")));
  const settings = [
    "user.name=Sample",
    "user.email=sample@example.invalid",
    "commit.gpgsign=false",
    "core.hooksPath=none",
  ];
  const git = (...args: string[]): Promise<unknown> =>
    promisify(execFile)("git", [...settings.flatMap((setting) => ["-c", setting]), ...args], { cwd, env });
  await git("init", "--quiet", "--initial-branch=main").catch((cause: Error) => {
    throw new Error(`The demo needs git on the PATH. Install it and try again. (${cause.message})`, {
      cause,
    });
  });
  await git("add", "--all");
  await git("commit", "--quiet", "--message=Open the shop");
}

/**
 * Makes the demo's project in `dir`, which must be new or empty, and gives its real path.
 * A folder that holds the project already is left as it is.
 */
export async function createSampleProject(dir: string, size: Partial<SampleSize> = {}): Promise<string> {
  await mkdir(dir, { recursive: true });
  const cwd = await realpath(dir);
  if (await readFile(join(cwd, MARK), "utf8").catch(() => "")) return cwd;
  if ((await readdir(cwd)).length > 0)
    throw new Error(`${cwd} holds other files than the demo's project. Give the demo a new or empty folder.`);

  const files = sampleFiles({ groups: 3, filesPerGroup: 3, lint: false, ...size });
  await writeAll(cwd, files);
  await commitAll(cwd);
  const packageRoot = dirname(createRequire(import.meta.url).resolve("skein-agents/package.json"));
  await cp(join(packageRoot, "dist", "demo-typescript"), join(cwd, "node_modules", "typescript"), {
    recursive: true,
  });
  await writeAll(cwd, { ...userEdits(files), [MARK]: "version 1\n" });
  return cwd;
}
