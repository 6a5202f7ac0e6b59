import { execFileSync } from "node:child_process";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export const projectRoot = fileURLToPath(new URL("../..", import.meta.url));

const root = realpathSync(mkdtempSync(join(tmpdir(), "skein-test-")));
process.once("exit", () => rmSync(root, { recursive: true, force: true, maxRetries: 3 }));

export function writeFiles(dir: string, files: Record<string, string | Buffer>) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), content);
  }
}

/** A new folder with these files, removed when the tests end. */
export function folder(files: Record<string, string | Buffer> = {}) {
  const dir = mkdtempSync(join(root, "d"));
  writeFiles(dir, files);
  return dir;
}

export function git(cwd: string, ...args: string[]) {
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"];
  return execFileSync("git", [...identity, ...args], { cwd, encoding: "utf8", stdio: "pipe" }).trimEnd();
}

/** A new repository with these files in its first commit. */
export function repository(files: Record<string, string | Buffer> = { "README.md": "# Sample\n" }) {
  const dir = folder(files);
  git(dir, "init", "-q", "-b", "main");
  git(dir, "add", "-A");
  git(dir, "commit", "-q", "-m", "First");
  return dir;
}

/** A folder of public test files, which live beside the project. Skips the test where they are absent. */
export function publicData(test: { skip(): never }, name: string) {
  const dir = join(projectRoot, "..", "shared", "data", name);
  if (existsSync(dir)) return dir;
  console.warn(`SKIPPED: the public test files are not at ${dir}`);
  return test.skip();
}

/** Waits for a condition, never for a length of time. The deadline only turns a hang into a message. */
export async function until<T>(probe: () => T | Promise<T>, what = String(probe), deadlineMs = 45_000) {
  for (const end = Date.now() + deadlineMs; Date.now() < end;) {
    const value = await probe();
    if (value) return value;
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
  throw new Error(`Never happened: ${what}`);
}

/** The names of the worktrees that exist in a SKEIN_HOME, in any repository. It must have had one. */
export function worktreesIn(skeinHome: string) {
  const all = join(skeinHome, "worktrees");
  return readdirSync(all).flatMap((key) =>
    readdirSync(join(all, key)).filter((name) => existsSync(join(all, key, name, ".git"))),
  );
}
