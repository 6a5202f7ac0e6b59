// How long a batch of agents waits for its worktrees, beside plain `git worktree add` calls in turn: in a large
// repository, and in a Next.js project whose plain worktrees also need `npm ci`.
import { execFile } from "node:child_process";
import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { tsImport } from "tsx/esm/api";
import { root } from "../scripts/project.js";
import { interleave, median, printTable, spread } from "./support/figures.js";

const exec = promisify(execFile);
const FILES_A_FOLDER = 50;
const PLAIN = "git worktree add, in turn";
const INSTALLED = "git worktree add and npm ci, in turn";

/** The engine's own code for worktrees, without the model's side of a session. */
async function loadSkein(dir) {
  const contents = `export { openWorktrees } from "./src/engine/parts/worktrees.ts";
    export { Journal } from "./src/core/session/journal.ts";
    export { emptySetup } from "./src/core/setup/setup.ts";
    export { emptyTree } from "./src/protocol/tree.ts";`;
  const outfile = join(dir, "skein.cjs");
  await build({
    stdin: { contents, resolveDir: root },
    outfile,
    bundle: true,
    platform: "node",
    logLevel: "warning",
  });
  return createRequire(import.meta.url)(outfile);
}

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

async function withSkein({ openWorktrees, Journal, emptySetup, emptyTree }, { cwd, env, home, count }) {
  const journal = new Journal({ append() {}, flush: async () => {} }, emptyTree);
  const sessionId = crypto.randomUUID();
  journal.record({ type: "session.started", sessionId, resumed: false, cwd });
  const setup = { current: emptySetup };
  const { worktrees } = await openWorktrees({ journal, setup, cwd, skeinHome: home, sessionId, env });
  const dispatch = async (_, n) => {
    const [agentId, isolation] = [`agent${n}`, { ...(await worktrees.snapshot(cwd)), throwaway: false }];
    journal.record({
      type: "agent.created",
      agentId,
      parentId: null,
      description: agentId,
      brief: "",
      cwd,
      isolation,
    });
    await worktrees.prepare(agentId, new AbortController().signal);
    return journal.agent(agentId).cwd;
  };
  return Promise.all(Array.from({ length: count }, dispatch));
}

export async function run(options) {
  const skein = await loadSkein(options.dir);
  await largeRepository(skein, options);
  if (options.quick || process.platform === "win32")
    console.log("\nThe Next.js project is left out of this run.");
  else await nextProject(skein, options);
}

/** Eight worktrees that are ready to build. Each of Skein's trials has a new home, so its package store is cold. */
async function nextProject(skein, { dir, rounds }) {
  const { realProject } = await tsImport("../test/projects/recipes.ts", import.meta.url);
  const { cwd, env } = await realProject("next");
  const count = 8;
  const install = (path) => exec("npm", ["ci", "--prefer-offline"], { cwd: path, env });
  // This fills npm's cache, and makes the checkout's packages the same as the plain worktrees'.
  await install(cwd);

  const trial = (make) => async () => {
    const home = await mkdtemp(join(dir, "trial-"));
    await exec("sync");
    const start = performance.now();
    const paths = await make(home);
    const ms = performance.now() - start;
    // A file with several hard links counts once. A copy-on-write clone counts in full.
    const megabytes = parseInt((await exec("du", ["-sk", home])).stdout) / 1024;
    await exec("npm", ["run", "build"], { cwd: paths.at(-1), env });
    return { ms, megabytes };
  };
  async function plain(home) {
    const paths = Array.from({ length: count }, (_, n) => join(home, `${basename(home)}-${n}`));
    for (const path of paths) {
      await exec("git", ["worktree", "add", "--quiet", path], { cwd, env });
      await install(path);
    }
    return paths;
  }
  const results = await interleave(rounds, {
    [INSTALLED]: trial(plain),
    Skein: trial((home) => withSkein(skein, { cwd, env, home, count })),
  });
  for (const { error } of Object.values(results)) if (error) throw error;

  const figures = (contender, name) => results[contender].samples.map((sample) => sample[name]);
  const ratio = (contender, name) => median(figures(contender, name)) / median(figures(INSTALLED, name));
  console.log(`\n### ${count} worktrees of a Next.js project, ready to build`);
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

async function largeRepository(skein, { dir, rounds, quick }) {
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
