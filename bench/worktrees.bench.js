// How long a batch of agents waits for its worktrees, beside plain `git worktree add` calls in turn.
import { execFile } from "node:child_process";
import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { interleave, median, printTable, spread } from "./support/figures.js";
import { loadSkein, withSkein } from "./support/worktrees.js";

const exec = promisify(execFile);
const FILES_A_FOLDER = 50;
const PLAIN = "git worktree add, in turn";

async function createRepository(cwd, files, git) {
  for (let folder = 0; folder < files / FILES_A_FOLDER; folder++) {
    await mkdir(join(cwd, "src", `part${folder}`), { recursive: true });
    for (let file = 0; file < FILES_A_FOLDER; file++)
      await writeFile(
        join(cwd, "src", `part${folder}`, `file${file}.ts`),
        `export const value = "${folder}/${file}";\n`.repeat(40),
      );
  }
  await writeFile(join(cwd, ".gitignore"), "node_modules\n");
  await git("init", "--quiet");
  await git("add", "--all");
  await git(
    "-c",
    "user.name=Bench",
    "-c",
    "user.email=bench@example.invalid",
    "-c",
    "gc.auto=0",
    "commit",
    "-qm",
    "First",
  );
  await git("gc", "--quiet");
  await writeFile(join(cwd, "draft.txt"), "uncommitted\n");
}

async function installPackages(cwd, packages) {
  for (let n = 0; n < packages; n++) {
    await mkdir(join(cwd, "node_modules", `package${n}`), { recursive: true });
    await writeFile(join(cwd, "node_modules", `package${n}`, "package.json"), "{}");
  }
}

export async function run({ dir, rounds, quick }) {
  const skein = await loadSkein(dir);
  const [count, files, packages] = quick ? [4, 500, 50] : [16, 10_000, 500];
  const cwd = join(dir, "project");
  const env = { PATH: process.env.PATH, SystemRoot: process.env.SystemRoot, HOME: dir };
  const git = (...args) => exec("git", args, { cwd, env });
  await createRepository(cwd, files, git);

  const trial = (make, expected) => async () => {
    const home = await mkdtemp(join(dir, "trial-"));
    // So that no trial pays for writing out the one before it.
    if (process.platform !== "win32") await exec("sync");
    const start = performance.now();
    const paths = await make(home);
    const ms = performance.now() - start;
    for (const path of paths) {
      const found = (await readdir(join(path, "src"), { recursive: true })).filter((name) =>
        name.endsWith(".ts"),
      );
      if (found.length !== files) throw new Error(`${path} has ${found.length} of ${files} files`);
      for (const file of expected) await readFile(join(path, file));
    }
    // The folders stay until the end: ext4 is slow to make files just after it has deleted many.
    await rm(join(cwd, ".git", "worktrees"), { recursive: true, force: true });
    return ms;
  };
  async function plain(home) {
    const paths = Array.from({ length: count }, (_, n) => join(home, `${basename(home)}-${n}`));
    for (const path of paths) await git("worktree", "add", "--quiet", path);
    return paths;
  }
  await installPackages(cwd, packages);
  const own = (home) => withSkein(skein, { cwd, env, home, count });
  const results = await interleave(rounds, {
    [PLAIN]: trial(plain, []),
    Skein: trial(own, ["draft.txt", `node_modules/package${packages - 1}/package.json`]),
  });
  for (const { error } of Object.values(results)) if (error) throw error;

  console.log(
    `\n### ${count} worktrees of ${files} files; Skein's also get an uncommitted file and ${packages} packages`,
  );
  printTable(
    Object.entries(results).map(([contender, { samples }]) => ({
      contender,
      "all ready, ms": spread(samples),
      "× plain": (median(samples) / median(results[PLAIN].samples)).toFixed(2),
    })),
  );
}
