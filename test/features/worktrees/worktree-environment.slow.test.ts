import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { outdatedPackages } from "../../../src/features/worktrees/build-output.js";
import { withMovedPackages, withMovedPaths } from "../../../src/features/worktrees/moved-paths.js";
import { landBranches } from "../../../src/app/landing.js";
import { describeOutcome } from "../../../src/protocol/landing.js";
import { landingProject } from "../../support/landing.js";
import { editableProject } from "../../support/python.js";
import { folder, git, repository, writeFiles } from "../../support/scratch.js";
import { textOf, worktreeSession } from "../../support/worktrees.js";

const json = JSON.stringify;
const empty = (paths: string[]) => Object.fromEntries(paths.map((path) => [path, ""]));

/** Lands one branch's work, and gives the outcome in the user's words. */
async function landing(dir: string, env: Record<string, string> = {}, settings = {}) {
  const project = await landingProject(dir, folder({ ".skein/settings.json": json(settings) }));
  const options = { cwd: dir, env: { ...project.options.env, ...env } };
  let count = 0;
  return async (work: Parameters<typeof project.branch>[1], check: string) => {
    const branches = [await project.branch(`work-${++count}`, work)];
    const outcome = await landBranches(options, { branches, check });
    return describeOutcome(outcome) + ("output" in outcome ? `\n${outcome.output}` : "");
  };
}

describe("ignored build output", () => {
  const output = [
    "packages/ui/dist/index.js",
    "packages/ui/dist/credentials.js",
    ".svelte-kit/tsconfig.json",
    ".next/types/routes.d.ts",
    "next-env.d.ts",
    "src/client/schema.prisma",
    "src/client/index.ts",
    "src/api_pb2.py",
    "src/fast.cpython-311-x86_64-linux-gnu.so",
    "src/calc.egg-info/PKG-INFO",
    ".husky/_/pre-commit",
  ];
  const others = [
    ".env",
    ".env.local",
    "src/secrets.py",
    "src/local_settings.py",
    "config/local.js",
    "packages/ui/dist/.env",
    "packages/ui/dist/service-account.json",
    "packages/ui/dist/tsconfig.tsbuildinfo",
    "packages/ui/dist/hidden/plan.js",
    ".next/server/page.js",
    "target/debug/build/out.rs",
    "build/CMakeCache.txt",
    "build/version.h",
    "coverage/prettify.js",
    "data/customers.csv",
    "notes.txt",
  ];

  it("comes along, older than any source and never as work, without secrets, caches, data or hidden files", async () => {
    const ignore = `dist\n.svelte-kit\n.next\nnext-env.d.ts\nsrc/*\n!src/main.ts\n.env*\nlocal.js\ntarget\nbuild\ncoverage\ndata\nnotes.txt\n`;
    const dir = repository({ ".gitignore": ignore, ...empty(["src/main.ts", "packages/ui/package.json"]) });
    writeFiles(dir, { ...empty([...output, ...others]), ".husky/_/.gitignore": "*" });
    writeFiles(dir, { "src/client/index.ts": `export * from "${dir}/src/main";` });
    const rules = [{ effect: "deny" as const, text: "Read(**/hidden/**)", source: "test", base: dir }];
    const session = await worktreeSession(dir, { rules });
    const { path, branch, note } = await session.dispatch("a");
    assert.deepEqual(
      [...output, ...others].filter((file) => existsSync(join(path, file))),
      output,
    );
    assert.match(note!, /build output was copied .* build it again/);
    assert.equal(textOf(path, "src/client/index.ts"), `export * from "${path}/src/main";`);
    assert.ok(
      statSync(join(path, output[0]!)).mtimeMs < statSync(join(path, "src/main.ts")).mtimeMs - 60_000,
    );

    await session.dispatch("idle");
    assert.equal(await session.end("idle"), undefined);
    writeFiles(path, { ".gitignore": "", "packages/ui/dist/mine.js": "" });
    const changed = (await session.store.changes(branch)).map((change) => change.path);
    assert.deepEqual(changed, [".gitignore", "packages/ui/dist/mine.js"]);
  });

  /** The app's test imports the ignored `dist` of the package `sum`. */
  function workspace(scripts: object) {
    const dir = repository({
      ".gitignore": "node_modules\ndist\n",
      "sum/package.json": json({ name: "sum", main: "./dist/index.js", scripts }),
      "sum/src/index.js": "module.exports = 2 + 3;",
      "test.js": `if (require("sum") !== 5) throw "the sum is " + require("sum");`,
    });
    execFileSync(
      "sh",
      ["-c", "cp -R sum/src sum/dist && mkdir node_modules && ln -s ../sum node_modules/sum"],
      { cwd: dir },
    );
    return dir;
  }
  const broken = { "sum/src/index.js": "module.exports = 2 * 3;" };

  it("is there for the landing's check, and is built again when the work changes its source", async () => {
    const land = await landing(workspace({ build: "mkdir -p dist && cp src/* dist" }));
    assert.match(await land({ "other.js": "" }, "node test.js"), /`node test.js` passed/);
    assert.match(await land(broken, "node test.js"), /fails with skein\/work-2[^]*the sum is 6/);
  });

  it("leaves the result unverified when the work outdates it and nothing builds it again", async () => {
    const land = await landing(workspace({}));
    const harmless = { "sum/src/index.js": "module.exports = 5;" };
    assert.match(await land(harmless, "cp sum/src/* sum/dist && node test.js"), /passed\.$/);
    assert.match(
      await land(broken, "node test.js"),
      /unverified: .* sum\/dist was built from the checkout's code/,
    );
  });

  it("is built again in the order in which packages need each other, and not for a test or a note", () => {
    const one = (name: string, ...needs: string[]) => ({
      name,
      folder: name,
      needs,
      outputs: [],
      canBuild: true,
    });
    const packages = [one("app", "ui"), one("ui", "core", "app"), one("core"), one("other")];
    const outdated = (...changed: string[]) => outdatedPackages(packages, changed).map(({ name }) => name);
    assert.deepEqual(outdated("core/src/a.ts"), ["core", "ui", "app"]);
    assert.deepEqual(outdated("core/README.md", "core/src/a.test.ts", "core-docs/a.ts"), []);
  });
});

describe("a worktree's environment", () => {
  it("has what worktreeSetup generates in the landing's check too", async () => {
    const dir = repository({ ".gitignore": "client.txt\n", "schema.txt": "old\n" });
    const land = await landing(dir, {}, { worktreeSetup: "cp schema.txt client.txt" });
    assert.match(
      await land({ "schema.txt": "new\n" }, "grep new client.txt"),
      /`grep new client.txt` passed/,
    );
    assert.match(
      await land((path) => rmSync(join(path, "schema.txt")), "true"),
      /`cp schema.txt client.txt` fails with skein\/work-2/,
    );
    assert.ok(!existsSync(join(dir, "client.txt")));
  });

  it("is refused, with the reason, when .worktreeinclude is a named pipe", async () => {
    const dir = repository();
    execFileSync("mkfifo", [join(dir, ".worktreeinclude")]);
    const session = await worktreeSession(dir);
    await assert.rejects(session.dispatch("a"), /\.worktreeinclude is not a regular file/);
  });

  it("does not share Cargo's target folder with the checkout", async () => {
    const session = await worktreeSession(repository(), { env: { CARGO_TARGET_DIR: folder() } });
    const { path } = await session.dispatch("a");
    await session.bash("a", 'mkdir "$CARGO_TARGET_DIR" && touch "$CARGO_TARGET_DIR/built"');
    assert.ok(existsSync(join(path, ".skein-env/cargo/built")));
    assert.equal(git(path, "status", "--porcelain"), "");
  });

  it("renames only whole paths in a launcher, and keeps its other bytes", () => {
    const text = (top: string) =>
      Buffer.concat([Buffer.from(`${top}/bin "${top}" x/wé /wé2`), Buffer.of(0xff)]);
    assert.deepEqual(withMovedPaths(text("/wé"), [["/wé", "/tree"]]), text("/tree"));
  });

  it("leads Plug'n'Play to Yarn's global cache, and to the worktree's own packages", () => {
    const map = (...locations: string[]) =>
      json(
        locations.map((packageLocation) => ({ packageLocation })),
        null,
        1,
      );
    const own = ["./", "./packages/a/", "./.yarn/__virtual__/a-1/1/packages/a/"];
    assert.equal(
      withMovedPackages(
        map(...own, "../cache/b.zip/b/", "./.yarn/__virtual__/c-1/2/cache/c.zip/c/"),
        "/home/app",
        "/home/trees/one",
        [["/home/app", "/home/trees/one"]],
      ),
      map(...own, "../../cache/b.zip/b/", "./.yarn/__virtual__/c-1/3/cache/c.zip/c/"),
    );
  });
});

describe("an editable Python install outside the project", () => {
  const sh = (cwd: string, env: object, command: string) =>
    execFileSync("bash", ["-c", command], {
      cwd,
      env: { PATH: process.env.PATH, ...env },
      encoding: "utf8",
      stdio: "pipe",
    }).trim();
  before(function () {
    if (spawnSync("python3", ["-c", "import pip, site; assert site.ENABLE_USER_SITE"]).status === 0) return;
    console.warn("SKIPPED: there is no python3 with pip and a user site");
    this.skip();
  });
  const check = (name: string) => `python3 -Bc "import ${name}; assert ${name}.SUM == 5, 'wrong sum'"`;

  it("made by pip install --user -e, leads the check to the work, or the result is unverified", async () => {
    const dir = repository({
      ...editableProject("backend"),
      "backend/src/calc/__init__.py": "SUM = 2 + 3\n",
    });
    const env = { PYTHONUSERBASE: folder(), PYTHONDONTWRITEBYTECODE: "1" };
    sh(
      dir,
      { ...env, PIP_BREAK_SYSTEM_PACKAGES: "1" },
      "python3 -m pip install -q --user --no-index --no-build-isolation --disable-pip-version-check -e backend",
    );
    const land = await landing(dir, env);
    const broken = { "backend/src/calc/__init__.py": "SUM = 2 * 3\n" };
    assert.match(await land(broken, check("calc")), /fails with skein\/work-1[^]*wrong sum/);
    const remove = (path: string) => rmSync(join(path, "backend/src/calc"), { recursive: true });
    assert.match(
      await land(broken, `PYTHONPATH=. ${check("calc")}`),
      /unverified: .* replaces or ignores PYTHONPATH/,
    );
    git(dir, "checkout", ".");
    assert.match(await land(remove, check("calc")), /unverified: .*__init__.py was removed/);
  });

  it("is followed through a finder that renames its package, and one that Skein cannot redirect is named", async () => {
    const dir = repository({ "pyproject.toml": "", "code/__init__.py": "SUM = 5\n", "native/a.py": "" });
    const env = { PYTHONUSERBASE: folder() };
    writeFiles(sh(dir, env, "python3 -m site --user-site || true"), {
      "__editable___calc_finder.py": `MAPPING: dict[str, str] = {'calc': '${dir}/code'}\n`,
      "_native_editable_loader.py": `install({'native'}, '${dir}/native')\n`,
    });
    const land = await landing(dir, env);
    assert.match(
      await land({ "code/__init__.py": "SUM = 6\n" }, check("calc")),
      /fails with skein\/work-1[^]*wrong sum/,
    );
    assert.match(
      await land({ "native/a.py": "broken" }, check("calc")),
      /unverified: .* Python imports native from the checkout/,
    );
  });
});
