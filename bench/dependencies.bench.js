// The time and disk that eight worktrees of a Next.js project take until they are ready to build, beside plain
// `git worktree add` and `npm ci`.
import { execFile } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { tsImport } from "tsx/esm/api";
import { interleave, median, printTable, spread } from "./support/figures.js";
import { loadSkein, withSkein } from "./support/worktrees.js";

const exec = promisify(execFile);
const COUNT = 8;
const PLAIN = "git worktree add and npm ci, in turn";

export async function run({ dir, rounds, quick }) {
  if (quick || process.platform === "win32")
    return console.log("Left out: it installs Next.js, which takes minutes and a POSIX shell.");
  const skein = await loadSkein(dir);
  const { realProject } = await tsImport("../test/projects/recipes.ts", import.meta.url);
  const { cwd, env } = await realProject("next");
  const install = (path) => exec("npm", ["ci", "--prefer-offline"], { cwd: path, env });
  // This fills npm's cache, and makes the checkout's packages the same as the plain worktrees'.
  await install(cwd);

  const build = (path) => exec("npm", ["run", "build"], { cwd: path, env });
  const remove = (path) => rm(path, { recursive: true, force: true });

  // Each plain worktree is measured and then removed, so that the benchmark needs one gigabyte of disk and not five.
  async function plain() {
    const home = await mkdtemp(join(dir, "trial-"));
    const total = { ms: 0, megabytes: 0 };
    for (let n = 1; n <= COUNT; n++) {
      const path = join(home, `${basename(home)}-${n}`);
      const start = performance.now();
      await exec("git", ["worktree", "add", "--quiet", path], { cwd, env });
      await install(path);
      total.ms += performance.now() - start;
      total.megabytes += await megabytesOf(path, []);
      if (n === COUNT) await build(path);
      await remove(path);
    }
    return total;
  }

  const own = (isStoreFilled) => async () => {
    const home = await mkdtemp(join(dir, "trial-"));
    const earlier = isStoreFilled ? await withSkein(skein, { cwd, env, home, count: 1 }) : [];
    const start = performance.now();
    const paths = await withSkein(skein, { cwd, env, home, count: COUNT });
    const ms = performance.now() - start;
    const megabytes = await megabytesOf(home, earlier);
    await build(paths.at(-1));
    await remove(home);
    return { ms, megabytes };
  };
  const results = await interleave(rounds, {
    [PLAIN]: plain,
    "Skein, filling its package store": own(false),
    "Skein, with the store filled earlier": own(true),
  });
  for (const { error } of Object.values(results)) if (error) throw error;

  const figures = (contender, name) => results[contender].samples.map((sample) => sample[name]);
  const ratio = (contender, name) => median(figures(contender, name)) / median(figures(PLAIN, name));
  console.log(
    `\n### ${COUNT} worktrees of a Next.js project, ready to build; Skein's disk includes its store`,
  );
  printTable(
    Object.keys(results).map((contender) => ({
      contender,
      "all ready, ms": spread(figures(contender, "ms")),
      "× time": ratio(contender, "ms").toFixed(3),
      "disk, MB": spread(figures(contender, "megabytes")),
      "× disk": ratio(contender, "megabytes").toFixed(3),
    })),
  );
}

/** A file with several hard links counts once. A copy-on-write clone counts in full. */
async function megabytesOf(folder, leftOut) {
  const flag = process.platform === "darwin" ? "-I" : "--exclude";
  const { stdout } = await exec("du", ["-sk", ...leftOut.flatMap((path) => [flag, basename(path)]), folder]);
  return parseInt(stdout) / 1024;
}
