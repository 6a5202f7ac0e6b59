// `npm run test:install`: the README's commands, each on a clone that has no node_modules.
import assert from "node:assert/strict";
import { cpSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { launch, user } from "../support/cli.js";
import { playWholeJob } from "../support/conversation.js";
import { folder, git, projectRoot, writeFiles } from "../support/scratch.js";

/** npm keeps the real home, for its registry and its cache, but gets no variables of the outer `npm run`. */
async function npm(cwd: string, args: string[], added = {}) {
  const outer = /^(npm_(command|lifecycle_|package_|config_local_prefix)|INIT_CWD|ANTHROPIC_)/;
  const kept = Object.entries(process.env).filter(([name]) => !outer.test(name));
  const env = { ...Object.fromEntries(kept), npm_config_prefer_offline: "true", ...added };
  const run = await launch("npm", ["--no-audit", "--no-fund", ...args], { cwd, env }).ended;
  assert.equal(run.code, 0, run.stderr + run.stdout.slice(-2000));
  return run;
}

async function assertWorks(skein: string) {
  const cwd = folder();
  const { env } = user(undefined, cwd);
  const run = await launch(skein, ["demo", "--json"], { cwd, env }).ended;
  assert.equal(run.code, 0, run.stderr + run.stdout.slice(-2000));
  assert.match(run.json[0].label, /scripted/);
  assert.match(readFileSync(join(run.json[0].cwd, "tsconfig.json"), "utf8"), /"strict": true/);
  assert.equal(run.json.findLast(({ type }) => type === "landing.ended").outcome.status, "landed");
}

async function assertInstallsGlobally(source: string, prefix: string) {
  await npm(folder(), ["install", "--global", "--prefix", prefix, source]);
  // This fails if a dependency is missing.
  await npm(folder(), ["ls", "--global", "--all", "--prefix", prefix]);
  assert.ok(existsSync(join(prefix, "lib/node_modules/skein-agents/dist/types/app/index.d.ts")));
  await assertWorks(join(prefix, "bin/skein"));
}

async function assertTypedIn(project: string) {
  const use = `import { startSession } from "skein-agents";
    await startSession({ cwd: ".", settings: { maxCostUsd: 2 } });
    // @ts-expect-error
    await startSession({ cwd: ".", settings: { maxCostUsd: "two" } });`;
  writeFiles(project, { "use.mts": use });
  const tsc = join(projectRoot, "node_modules/typescript/bin/tsc");
  const flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "use.mts"];
  const { code, stdout } = await launch(process.execPath, [tsc, ...flags], { cwd: project, env: {} }).ended;
  assert.equal(code, 0, stdout);
}

/** What `git clone` would give if the working tree were committed. */
function freshClone() {
  const clone = folder();
  for (const file of git(projectRoot, "ls-files", "-z", "-co", "--exclude-standard").split("\0")) {
    if (file && existsSync(join(projectRoot, file))) cpSync(join(projectRoot, file), join(clone, file));
  }
  git(clone, "init", "-q");
  git(clone, "add", "-A");
  git(clone, "commit", "-q", "-m", "Copy");
  return clone;
}

describe("a fresh clone", function () {
  this.timeout(900_000);
  const urlOf = (clone: string) => `git+${pathToFileURL(clone)}`;

  it("packs a tarball that installs globally, and prints only its name", async () => {
    const clone = freshClone();
    const { stdout } = await npm(clone, ["pack", "--silent"]);
    assert.match(stdout, /^skein-agents-[\d.]+\.tgz\n$/);
    const prefix = folder();
    await assertInstallsGlobally(join(clone, stdout.trim()), prefix);
    await playWholeJob(join(prefix, "bin"));
    assert.equal(git(clone, "status", "--porcelain"), "");
  });

  it("installs globally from its git URL", () => assertInstallsGlobally(urlOf(freshClone()), folder()));

  it("installs into a project from its git URL, with a typed API", async () => {
    const project = folder({ "package.json": '{"private": true}' });
    await npm(project, ["install", urlOf(freshClone())]);
    await assertTypedIn(project);
    await assertWorks(join(project, "node_modules/.bin/skein"));
  });

  it("builds the .vsix", async () => {
    const clone = freshClone();
    await npm(clone, ["run", "package"]);
    assert.equal(readdirSync(clone).filter((name) => name.endsWith(".vsix")).length, 1);
  });

  it("runs the job in the terminal from npm start where there is no display, and says so", async () => {
    const headless = { SSH_CONNECTION: "remote", DISPLAY: "", WAYLAND_DISPLAY: "" };
    const homes = { SKEIN_HOME: folder(), CLAUDE_CONFIG_DIR: folder(), XDG_CACHE_HOME: folder() };
    const { stdout, stderr } = await npm(freshClone(), ["start"], { ...headless, ...homes });
    assert.match(stdout, /no display .* so the job runs in this terminal/);
    assert.match(stderr, /replies are scripted[^]*Landed \d+ files/);
  });
});
