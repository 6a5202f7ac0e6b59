// The name puts this slow file first, so that the others run beside it.
import assert from "node:assert/strict";
import { cpSync, existsSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { launch, user } from "../support/cli.js";
import { folder, git, projectRoot, writeFiles } from "../support/scratch.js";

/** npm alone keeps the real home, for its registry and its cache, but hears nothing of an outer `npm test`. */
async function npm(cwd: string, ...args: string[]) {
  const outer = /^(npm_(command|lifecycle_|package_|config_local_prefix)|INIT_CWD)/;
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !outer.test(name)));
  const flags = ["--prefer-offline", "--no-audit", "--no-fund"];
  const { code, stdout, stderr } = await launch("npm", [...args, ...flags], { cwd, env }).ended;
  assert.equal(code, 0, stderr);
  return stdout.trim().split("\n").at(-1)!;
}

async function assertDemoRunsFrom(source: string) {
  const project = folder({ "package.json": '{"private": true}' });
  await npm(project, "install", source);
  assert.ok(existsSync(join(project, "node_modules/skein-agents/dist/types/engine/index.d.ts")));
  const { env } = user(undefined, project);
  const skein = join(project, "node_modules/.bin/skein");
  const run = await launch(skein, ["demo", "--json"], { cwd: project, env }).ended;
  assert.equal(run.code, 0, run.stderr + run.stdout.slice(-2000));
  assert.match(run.json[0].label, /scripted/);
  assert.match(readFileSync(join(run.json[0].cwd, "tsconfig.json"), "utf8"), /"strict": true/);
  assert.equal(run.json.findLast(({ type }) => type === "landing.ended").outcome.status, "landed");
  return project;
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

/** A copy, since packing and `npm start` rebuild dist/, which other tests are using. */
function copyOfProject() {
  const clone = folder();
  for (const file of git(projectRoot, "ls-files", "-z", "-co", "--exclude-standard").split("\0")) {
    if (file && existsSync(join(projectRoot, file))) cpSync(join(projectRoot, file), join(clone, file));
  }
  git(clone, "init", "-q");
  git(clone, "add", "-A");
  git(clone, "commit", "-q", "-m", "Copy");
  symlinkSync(join(projectRoot, "node_modules"), join(clone, "node_modules"));
  return clone;
}

const stories: Record<string, (clone: string) => Promise<unknown>> = {
  "runs the demo from a git URL": (clone) => assertDemoRunsFrom(`git+${pathToFileURL(clone)}`),

  "runs the demo from the npm pack tarball, and has a typed API": async (clone) =>
    assertTypedIn(await assertDemoRunsFrom(join(clone, await npm(clone, "pack")))),

  "runs the job in the terminal from npm start where there is no display, and says so": async (clone) => {
    const env = { ...user(undefined, clone).env, SSH_CONNECTION: "remote" };
    const { code, stdout, stderr } = await launch("npm", ["start", "--no-update-notifier"], {
      cwd: clone,
      env,
    }).ended;
    assert.equal(code, 0, stderr);
    assert.match(stdout, /no display .* so the job runs in this terminal/);
    assert.match(stderr, /replies are scripted[^]*Landed \d+ files/);
  },
};

describe("a fresh install", function () {
  this.timeout(480_000);
  let runs: Promise<unknown>[];

  // The demo is paced for a person to watch, so the three wait side by side.
  before(async () => {
    runs = Object.values(stories).map((story) => story(copyOfProject()));
    await Promise.allSettled(runs);
  });

  Object.keys(stories).forEach((title, index) => it(title, () => runs[index]));
});
