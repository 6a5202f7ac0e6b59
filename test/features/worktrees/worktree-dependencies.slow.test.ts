import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  symlinkSync,
  utimesSync,
} from "node:fs";
import { delimiter, join } from "node:path";
import fc from "fast-check";
import { mayChangeDependencies } from "../../../src/features/worktrees/tool-call-hooks.js";
import { agentSuffix, slugIn, slugOf } from "../../../src/features/worktrees/names.js";
import { editableProject } from "../../support/python.js";
import { folder, git, projectRoot, repository, writeFiles } from "../../support/scratch.js";
import { never, textOf, worktreeSession } from "../../support/worktrees.js";

const env = {
  PATH: [join(projectRoot, "node_modules/.bin"), process.env.PATH].join(delimiter),
  HOME: folder(),
  CI: "true",
  npm_config_offline: "true",
  npm_config_registry: "http://127.0.0.1:9",
  npm_config_audit: "false",
  npm_config_update_notifier: "false",
  PIP_NO_INDEX: "1",
  PIP_DISABLE_PIP_VERSION_CHECK: "1",
};
const sh = (cwd: string, command: string) =>
  execFileSync("bash", ["-c", command], { cwd, env, encoding: "utf8", stdio: "pipe" });
const json = JSON.stringify;

/** Every file's bytes and every link's target. */
function contentsOf(dir: string): unknown {
  const entry = lstatSync(dir);
  if (!entry.isDirectory()) return entry.isSymbolicLink() ? readlinkSync(dir) : readFileSync(dir, "base64");
  return readdirSync(dir)
    .filter((name) => name !== "__pycache__")
    .map((name) => [name, contentsOf(join(dir, name))]);
}

function tarball(name: string, files: Record<string, string>, manifest: object = {}) {
  const dir = folder();
  writeFiles(join(dir, "package"), {
    "package.json": json({ name, version: "1.0.0", ...manifest }),
    ...files,
  });
  sh(dir, "tar czf package.tgz package");
  return join(dir, "package.tgz");
}

/** The app uses the workspace's own package directly, through its command, and through a third party's plugin. */
function workspace(own: string, more: Record<string, string>, root: object) {
  const plugin = tarball(
    "plugin",
    { "index.js": `module.exports = require("@acme/sum");` },
    { peerDependencies: { "@acme/sum": "*" } },
  );
  const pad = tarball("pad", { "index.js": `module.exports = "pad";` });
  return repository({
    ".gitignore": "node_modules/\n",
    "package.json": json({ name: "root", private: true, ...root }),
    "packages/sum/package.json": json({ name: "@acme/sum", version: "1.0.0", bin: { sum: "cli.js" } }),
    "packages/sum/index.js": "module.exports = (a, b) => a + b;",
    "packages/sum/cli.js": `#!/usr/bin/env node\nconsole.log(require("./index.js")(2, 3));`,
    "packages/app/package.json": json({
      name: "app",
      version: "1.0.0",
      scripts: { test: "sum && node test.js" },
      dependencies: { "@acme/sum": own, plugin: `file:${plugin}`, pad: `file:${pad}` },
    }),
    "packages/app/test.js": `const sums = [require("@acme/sum")(2, 3), require("plugin")(2, 3)];
      console.log(...sums, require("pad")); process.exitCode = sums.every((sum) => sum === 5) ? 0 : 1;`,
    ...more,
  });
}

describe("dependencies in a worktree", () => {
  const managers = {
    npm: {
      make: () => workspace("*", {}, { workspaces: ["packages/*"] }),
      test: "npm test -s -w app",
      add: "npm install -w app",
    },
    pnpm: {
      make: () => workspace("workspace:*", { "pnpm-workspace.yaml": "packages: [packages/*]\n" }, {}),
      test: "pnpm -s -F app test",
      add: "pnpm -F app add",
    },
  };
  for (const [manager, { make, test, add }] of Object.entries(managers))
    it(`in a workspace of ${manager}, a bug fails the tests there alone, and an install leaves the user's as they were`, async () => {
      const dir = make();
      sh(dir, `${manager} install`);
      writeFiles(dir, { "node_modules/.cache/entry": "the user's" });
      const installed = () => [contentsOf(join(dir, "node_modules")), contentsOf(join(dir, "packages"))];
      const before = installed();
      const session = await worktreeSession(dir, { env });
      const { path, branch } = await session.dispatch("a");
      assert.ok(lstatSync(join(path, "node_modules")).isDirectory());
      assert.ok(!existsSync(join(path, "node_modules/.cache")));

      writeFiles(path, { "packages/sum/index.js": "module.exports = (a, b) => a * b;" });
      const failed = await session.bash("a", test);
      assert.deepEqual([failed.exitCode, failed.output], [1, "6\n6 6 pad\n"]);
      assert.equal(sh(dir, test), "5\n5 5 pad\n");

      const patch = `require("fs").writeFileSync(require.resolve("pad"), 'module.exports = "patched";')`;
      const install = await session.bash("a", `${add} ${tarball("extra", { "index.js": patch })}`);
      assert.equal(install.exitCode, 0, install.output);
      const after = await session.bash("a", `cd packages/app && node -r extra -e 0 && node test.js`);
      assert.equal(after.output, "6 6 patched\n");

      await session.end("a");
      assert.doesNotMatch(git(dir, "ls-tree", "-r", "--name-only", branch), /node_modules/);
      await session.store.discard(branch);
      assert.deepEqual(installed(), before);
    });

  it("are made private before an edit to one, and outlive the parent's worktree that they came from", async () => {
    const dir = repository({ ".gitignore": "node_modules\n", "node_modules/pad/index.js": "1" });
    const session = await worktreeSession(dir);
    const [parent, idle] = [await session.dispatch("parent"), await session.dispatch("idle")];
    const borrower = await session.dispatch("borrower", { parentId: "parent" });
    const edit = { callId: "c", tool: "Edit", input: { file_path: "node_modules/pad/index.js" } };
    await session.feature.calls!.beforeCall?.(session.journal.agent("parent"), edit, never);
    writeFiles(parent.path, { "node_modules/pad/index.js": "2" });
    const heir = await session.dispatch("heir", { parentId: "parent" });

    assert.equal(await session.end("idle"), undefined, `${idle.path} has not been touched`);
    assert.ok(await session.end("parent"), "its edit is in no commit");
    await session.store.discard(parent.branch);
    const seen = [dir, borrower.path, heir.path].map((top) => textOf(top, "node_modules/pad/index.js"));
    assert.deepEqual(seen, ["1", "1", "2"]);
  });

  describe("that are large", () => {
    const FILE = "node_modules/big/index.js";
    const LARGE = "x".repeat(100_000);
    const project = () =>
      repository({ ".gitignore": "node_modules\n", [FILE]: LARGE, "node_modules/small/index.js": "" });
    const inode = (top: string) => lstatSync(join(top, FILE)).ino;
    /** Stands in for a file system that has copy-on-write, or has not. */
    function withCloning(works: boolean) {
      const dir = folder({ cp: works ? '#!/bin/sh\nexec /bin/cp -a "$3" "$4"\n' : "#!/bin/sh\nexit 1\n" });
      chmodSync(join(dir, "cp"), 0o755);
      return { env: { PATH: dir + delimiter + process.env.PATH } };
    }
    before(function () {
      if (process.platform !== "linux") this.skip();
    });

    it("are stored once, never linked to the user's, and copied before a command outside the sandbox", async () => {
      const dir = project();
      const session = await worktreeSession(dir, withCloning(false));
      const [a, b] = await Promise.all([session.dispatch("a"), session.dispatch("b")]);
      const child = await session.dispatch("child", { parentId: "a" });
      assert.deepEqual([inode(b.path), inode(child.path)], [inode(a.path), inode(a.path)]);
      assert.equal(lstatSync(join(dir, FILE)).nlink, 1);
      assert.deepEqual(await session.readOnlyFor("a"), [join(a.path, "node_modules/big")]);

      await session.bash("b", `node -e 'fs.writeFileSync("node_" + "modules/big/index.js", "b")'`);
      assert.deepEqual(
        [dir, a.path, b.path].map((top) => textOf(top, FILE)),
        [LARGE, LARGE, "b"],
      );
      assert.deepEqual(await session.readOnlyFor("b"), []);
      assert.ok(await session.end("b"), "its edit is in no commit");
      await session.bash("child", "mkdir node_modules/.cache && touch node_modules/.cache/entry");
      assert.equal(await session.end("child"), undefined);
    });

    for (const [how, cp] of [
      ["by cp", 'test "$1" = -al && exec /bin/cp "$@"'],
      ["one by one if cp fails", "exit 1"],
    ])
      it(`and have many files are linked ${how}`, async () => {
        const dir = project();
        for (let n = 0; n < 500; n++) writeFiles(dir, { [`node_modules/big/${n % 5}/${n}.js`]: `${n}` });
        const bin = folder({ cp: `#!/bin/sh\necho "$1" >> "$0.calls"\n${cp}\n` });
        chmodSync(join(bin, "cp"), 0o755);
        const session = await worktreeSession(dir, { env: { PATH: bin + delimiter + process.env.PATH } });
        const [a, b] = await Promise.all([session.dispatch("a"), session.dispatch("b")]);
        assert.equal(textOf(bin, "cp.calls"), "-a\n-al\n-al\n", "one scan, so one trial of cloning");
        assert.deepEqual(contentsOf(join(a.path, "node_modules")), contentsOf(join(dir, "node_modules")));
        assert.deepEqual([inode(b.path), lstatSync(join(dir, FILE)).nlink], [inode(a.path), 1]);
        assert.deepEqual(await session.readOnlyFor("a"), [join(a.path, "node_modules/big")]);
      });

    it("are copied once a command has moved them from where the sandbox protects them", async () => {
      const session = await worktreeSession(project(), withCloning(false));
      const { path } = await session.dispatch("a");
      mkdirSync(join(path, "moved"));
      renameSync(join(path, "node_modules"), join(path, "moved/node_modules"));
      writeFiles(path, { [FILE]: "" });
      assert.deepEqual(await session.readOnlyFor("a"), []);
      assert.equal(lstatSync(join(path, "moved", FILE)).nlink, 1);
    });

    it("follow the user's when they change, survive a damaged store, and leave no old copy behind", async () => {
      const dir = project();
      const session = await worktreeSession(dir, withCloning(false));
      const store = join(session.store.root, ".packages");
      const first = await session.dispatch("first");
      writeFiles(dir, { [FILE]: `${LARGE}new` });
      const second = await session.dispatch("second");
      assert.deepEqual([textOf(first.path, FILE), textOf(second.path, FILE)], [LARGE, `${LARGE}new`]);

      writeFiles(second.path, { [FILE]: "written through the link, as an editor might" });
      assert.equal(textOf((await session.dispatch("third")).path, FILE), `${LARGE}new`);
      await session.store.cleanUp();
      const [copy, ...old] = readdirSync(store);
      assert.deepEqual(old, []);
      utimesSync(join(store, copy!), 0, 0);
      await session.store.cleanUp();
      assert.deepEqual(readdirSync(store), []);
    });

    it("are clones where the file system has copy-on-write, with links that lead to the worktree", async () => {
      const dir = project();
      symlinkSync(dir, join(dir, "node_modules/big/project"));
      const session = await worktreeSession(dir, withCloning(true));
      const { path } = await session.dispatch("a");
      assert.deepEqual([textOf(path, FILE), lstatSync(join(path, FILE)).nlink], [LARGE, 1]);
      assert.equal(readlinkSync(join(path, "node_modules/big/project")), path);
      assert.deepEqual(await session.readOnlyFor("a"), []);
    });
  });

  it("that version 0.1 linked to the user's are copied before an install", async () => {
    const dir = repository({ ".gitignore": "node_modules\n", "node_modules/pad/index.js": "1" });
    const first = await worktreeSession(dir);
    const { path, branch } = await first.dispatch("a");
    writeFiles(path, { "work.txt": "" });
    await first.end("a");
    rmSync(join(path, "node_modules/pad"), { recursive: true });
    symlinkSync(join(dir, "node_modules/pad"), join(path, "node_modules/pad"));
    const record = await first.store.find(branch);
    await first.store.records.write({ ...record, shared: undefined, dependencyStamp: undefined });

    await first.start("a");
    await first.bash("a", "echo 2 > node_modules/pad/index.js");
    assert.deepEqual(
      [dir, path].map((top) => textOf(top, "node_modules/pad/index.js")),
      ["1", "2\n"],
    );
  });

  describe("of a Python project", () => {
    before(function () {
      if (spawnSync("python3", ["-c", "import ensurepip"], { env }).status === 0) return;
      console.warn("SKIPPED: there is no python3 with ensurepip");
      this.skip();
    });

    const calc = (sum: string) => `def check():\n    assert ${sum} == 5, "wrong sum"\n`;
    const project = () =>
      repository({
        ".gitignore": ".venv/\n__pycache__/\n",
        ...editableProject(),
        "src/calc/__init__.py": calc("2 + 3"),
      });

    it("a bug fails there alone, however Python is started, and an install leaves the user's as they were", async () => {
      const dir = project();
      sh(dir, "python3 -m venv .venv && .venv/bin/pip install -q -e .");
      const before = contentsOf(join(dir, ".venv"));
      const activated = {
        ...env,
        VIRTUAL_ENV: join(dir, ".venv"),
        PATH: join(dir, ".venv/bin") + delimiter + env.PATH,
      };
      const session = await worktreeSession(dir, { env: activated });
      const { path } = await session.dispatch("a");

      writeFiles(path, { "src/calc/__init__.py": calc("2 * 3") });
      const ways = [
        "check",
        "PYTHONPATH= .venv/bin/check",
        ". .venv/bin/activate; PYTHONPATH= check",
        `${dir}/.venv/bin/check`,
      ];
      for (const way of ways) assert.match((await session.bash("a", way)).output, /wrong sum/, way);
      sh(dir, ".venv/bin/check");

      const install = await session.bash("a", "pip install -q -e . && pip uninstall -qy pip");
      assert.equal(install.exitCode, 0, install.output);
      assert.ok(!existsSync(join(path, ".venv/bin/pip")));
      assert.deepEqual(contentsOf(join(dir, ".venv")), before);
    });

    it("an activated environment outside the project is stood in for, with its editable finder", async () => {
      const [dir, venv] = [project(), join(folder(), "env")];
      sh(dir, `python3 -m venv --without-pip ${venv}`);
      const packages = sh(
        dir,
        `${venv}/bin/python -c "import site; print(site.getsitepackages()[0])"`,
      ).trim();
      writeFiles(packages, {
        "__editable__.calc.pth": "import __editable___calc_finder",
        "__editable___calc_finder.py": `MAPPING = {'calc': '${dir}/src/calc'}\n`,
        "borrowed/__init__.py": "",
      });
      const session = await worktreeSession(dir, {
        env: { ...env, VIRTUAL_ENV: venv, PATH: join(venv, "bin") + delimiter + env.PATH },
      });
      const { path, branch } = await session.dispatch("a");
      const { output } = await session.bash(
        "a",
        `python -Bc "import sys, calc, borrowed; print(sys.prefix, calc.__file__)"`,
      );
      assert.equal(output, `${path}/.skein-venv ${path}/src/calc/__init__.py\n`);
      assert.deepEqual(await session.store.changes(branch), []);
      assert.equal(await session.end("a"), undefined);
    });
  });
});

describe("foreseeing an install", () => {
  const installs = [
    "npm ci",
    "cd web && npm --silent i -D x",
    "yarn",
    "corepack pnpm@9 -F app add x",
    "NPM.cmd update",
    ".venv/bin/python -m pip install -e .",
    "uv run pytest",
    "bash -c 'poetry add x'",
    "make install",
    "./scripts/setup.sh",
    "npx prisma generate",
    "sed -i s/a/b/ node_modules/x/y.js",
    "echo x >node_modules/x/y.js",
    "rm -rf node_modules/x/",
    "rm -rf node_modules",
    "git clean -fdx",
  ];
  const others = [
    "npm test",
    "yarn test",
    "pnpm -r run build",
    "pip list",
    "git add -A && npm test",
    "grep -i x node_modules/x/y.js",
    "node_modules/.bin/tsc -i",
  ];
  it("says yes to installers and to writes among packages, and no to everyday commands", () => {
    assert.deepEqual(
      installs.filter((line) => !mayChangeDependencies(line)),
      [],
    );
    assert.deepEqual(others.filter(mayChangeDependencies), []);
  });
});

describe("a worktree's name", () => {
  it("is a plain folder and branch name, whatever the label", () => {
    const plain = (label: string, generation: number) => {
      const slug = slugOf(label, agentSuffix("s", label), generation);
      return /^[a-z0-9]+(-[a-z0-9]+)+$/.test(slug) && slugIn(`skein/${slug}`) === slug;
    };
    const labels = fc.oneof(fc.string({ unit: "binary" }), fc.string({ maxLength: 200, size: "max" }));
    fc.assert(fc.property(labels, fc.integer({ min: 1, max: 999 }), plain), { seed: 1, numRuns: 500 });
  });
});
