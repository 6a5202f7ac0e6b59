import assert from "node:assert/strict";
import fc from "fast-check";
import { blame } from "../../../src/features/landing/check.js";
import { installsFor } from "../../../src/features/landing/install-commands.js";
import { formatComments } from "../../../src/features/landing/comments.js";
import { checkFromScripts } from "../../../src/features/init/read-project.js";
import { folder } from "../../support/scratch.js";

describe("blame", () => {
  it("names the last of the branches that fail together, in few runs", async () => {
    const cases = fc
      .integer({ min: 1, max: 16 })
      .chain((count) =>
        fc.tuple(
          fc.constant(count),
          fc.subarray([...Array(count).keys()], { maxLength: Math.min(3, count) }),
        ),
      );
    await fc.assert(
      fc.asyncProperty(cases, async ([count, poison]) => {
        const failure = { command: "check", output: "no" };
        let runs = 0;
        const check = async (has: (index: number) => boolean) => (
          runs++,
          poison.every(has) ? failure : undefined
        );
        const { culprit } = await blame(count, failure, {
          first: (taken) => check((index) => index < taken),
          alone: (only) => check((index) => index === only),
        });
        const expected = poison.length
          ? { index: Math.max(...poison), failsAlone: poison.length === 1 }
          : undefined;
        assert.deepEqual(culprit, expected);
        assert.ok(runs <= Math.ceil(Math.log2(count)) + 2);
      }),
      { seed: 4, numRuns: 300 },
    );
  });
});

describe("the suggested check", () => {
  const suggest = (files: Record<string, string>, sub = "") => {
    const top = folder(files);
    return checkFromScripts(top + sub, top);
  };
  const manifest = (scripts: object) => JSON.stringify({ scripts });

  it("chains a package's own scripts, even if its manifest has a BOM", async () => {
    const json = `\uFEFF${manifest({ test: "mocha", lint: "eslint", typecheck: "tsc", deploy: "ship" })}`;
    assert.equal(
      await suggest({ "package.json": json }),
      "npm run typecheck && npm run lint && npm run test",
    );
  });

  it("uses the workspace's package manager in a subfolder", async () => {
    const files = { "pnpm-lock.yaml": "", "app/package.json": manifest({ test: "vitest" }) };
    assert.equal(await suggest(files, "/app"), "pnpm run test");
  });

  const workspace = (scripts: object) => JSON.stringify({ workspaces: ["packages/*"], scripts });
  const cases: [string, Record<string, string>, string | undefined][] = [
    [
      "the build where nothing else checks types",
      { "package.json": manifest({ build: "next build", lint: "eslint" }) },
      "npm run build && npm run lint",
    ],
    [
      "a script that runs once, over a watcher",
      { "package.json": manifest({ test: "jest --watch", "test:ci": "jest" }) },
      "npm run test:ci",
    ],
    [
      "a watcher without its flag",
      { "package.json": manifest({ test: "jest --watchAll --silent" }) },
      "npx --no -- jest --silent",
    ],
    [
      "vitest watch as vitest run",
      { "package.json": manifest({ test: "vitest watch" }), "yarn.lock": "" },
      "yarn run vitest run",
    ],
    [
      "a flag for a tool that watches by default",
      { "package.json": manifest({ test: "react-scripts test" }) },
      "npm run test -- --watchAll=false",
    ],
    [
      "no script that calls a watcher",
      { "package.json": manifest({ test: "npm run w", w: "mocha -w" }) },
      undefined,
    ],
    [
      "no linter that rewrites files",
      { "package.json": manifest({ lint: "eslint --fix .", test: "jest --watchAll=false" }) },
      "npm run test",
    ],
    [
      "the packageManager field",
      { "package.json": '{"packageManager": "pnpm@10.0.0", "scripts": {"test": "ava"}}' },
      "pnpm run test",
    ],
    [
      "a workspace's build before its tests",
      {
        "package.json": workspace({ typecheck: "tsc" }),
        "packages/a/package.json": manifest({ build: "tsc", test: "ava" }),
      },
      "npm run build --workspaces --if-present && npm run typecheck && npm run test --workspaces --if-present",
    ],
    [
      "only the packages whose tests are real",
      {
        "pnpm-workspace.yaml": "packages:\r\n  - ./libs/**\r\n  - '!libs/old'\r\n",
        "libs/a b/package.json": manifest({ test: "ava" }),
        "libs/old/package.json": manifest({ test: "ava" }),
        "libs/new/package.json": manifest({ test: 'echo "Error: no test specified" && exit 1' }),
      },
      "(cd './libs/a b' && pnpm run test)",
    ],
    [
      "pytest in the project's own environment",
      { "pyproject.toml": "", ".venv/bin/pytest": "" },
      ".venv/bin/python -m pytest",
    ],
    [
      "unittest where there is no pytest",
      { "setup.py": "", "tests/test_a.py": "" },
      "python3 -m unittest discover -s tests",
    ],
    [
      "each language's tests",
      { "package.json": manifest({ test: "ava" }), "go.mod": "" },
      "npm run test && go test ./...",
    ],
  ];
  for (const [title, files, expected] of cases)
    it(`takes ${title}`, async () => assert.equal(await suggest(files), expected));

  it("passes over npm's placeholder and a broken manifest", async () => {
    const placeholder = manifest({ test: 'echo "Error: no test specified" && exit 1' });
    assert.equal(await suggest({ "package.json": placeholder }), undefined);
    assert.equal(
      await suggest({ "package.json": "{", Makefile: "check := 1\r\ntest: all\r\n" }),
      "make test",
    );
    assert.equal(await suggest({ "Cargo.toml": "" }), "cargo test");
  });
});

describe("the installs that a change calls for", () => {
  type Files = Record<string, string>;
  const version = (files: Files) => ({
    read: async (path: string) => files[path] ?? "",
    list: async (folder: string) =>
      Object.keys(files).flatMap((path) =>
        folder === "." || path.startsWith(`${folder}/`)
          ? path.slice(folder === "." ? 0 : folder.length + 1).split("/", 1)
          : [],
      ),
  });
  async function plan(before: Files, changed: Files, ignored: Files = {}) {
    const changes = Object.keys(changed).map((path) => ({ path, status: "modified" as const }));
    const installs = await installsFor(changes, {
      before: version(before),
      after: version({ ...before, ...changed }),
      checkout: version({ ...before, ...ignored }),
      isWindows: false,
    });
    return installs.map(({ folder, exact }) => `${folder}: ${exact}`);
  }
  const adds = (more = {}) => JSON.stringify({ dependencies: { dep: "1" }, ...more });
  const project = (extra: string) => `[project]\nname = "a"\n${extra}\n`;
  const python = { "pyproject.toml": project('dependencies = ["dep"]') };

  const cases: [string, Parameters<typeof plan>, string[]][] = [
    ["npm", [{}, { "package.json": adds(), "package-lock.json": "" }], [".: npm ci"]],
    [
      "a lockfile that was not updated",
      [{ "package-lock.json": "" }, { "package.json": adds() }],
      [".: npm install"],
    ],
    ["no lockfile", [{}, { "package.json": `\uFEFF${adds()}` }], [".: npm install --no-package-lock"]],
    ["an ignored lockfile", [{}, { "package.json": adds() }, { "yarn.lock": "" }], [".: yarn install"]],
    [
      "pnpm, known by what it installed",
      [{}, { "package.json": adds() }, { "node_modules/.modules.yaml": "" }],
      [".: pnpm install --no-lockfile"],
    ],
    [
      "a lockfile in a subfolder",
      [{}, { "web/pnpm-lock.yaml": "" }],
      ["web: pnpm install --frozen-lockfile"],
    ],
    ["Yarn 1", [{}, { "yarn.lock": "# yarn lockfile v1" }], [".: yarn install --frozen-lockfile"]],
    ["Yarn Berry", [{}, { "yarn.lock": "#\r\n__metadata:\r\n" }], [".: yarn install --immutable"]],
    [
      "a declared manager",
      [{}, { "package.json": adds({ packageManager: "yarn@4.1.0" }) }],
      [".: yarn install --no-immutable"],
    ],
    [
      "a workspace's packages",
      [
        { "package.json": '{"workspaces":["p/*"]}' },
        { "p/a/package.json": adds(), "p/b/package.json": adds(), "package-lock.json": "" },
      ],
      [".: npm ci"],
    ],
    ["a new script", [{ "package.json": adds() }, { "package.json": adds({ scripts: { a: "a" } }) }], []],
    [
      "a fixture, or a name that objects have",
      [{}, { "test/fixtures/a/package.json": adds(), constructor: "" }],
      [],
    ],
    [
      "requirements",
      [{}, { "api/requirements/dev.txt": "dep" }, { "api/.venv/x": "" }],
      ["api: .venv/bin/python -m pip install -r requirements/dev.txt"],
    ],
    ["a name that a shell would run", [{}, { "$(x)requirements.txt": "", "requirements;x.txt": "" }], []],
    [
      "pip with an extra",
      [python, { "pyproject.toml": project('optional-dependencies.dev = ["b"]') }],
      ['.: python3 -m pip install -e ".[dev]"'],
    ],
    [
      "a linter's setting",
      [python, { "pyproject.toml": `${python["pyproject.toml"]}[tool.ruff]\nfix = true` }],
      [],
    ],
    ["uv", [{}, { ...python, "uv.lock": "" }], [".: uv sync --frozen"]],
    [
      "Poetry",
      [{ "poetry.lock": "" }, { "pyproject.toml": '[tool.poetry.group.dev.dependencies]\na = "1"' }],
      [".: poetry install"],
    ],
    ["Bundler", [{}, { Gemfile: "gem 'a'" }], [".: bundle install"]],
  ];
  for (const [name, files, expected] of cases)
    it(`with ${name}`, async () => assert.deepEqual(await plan(...files), expected));
});

describe("line comments", () => {
  it("become one message, in the order of the files", () => {
    const text = formatComments([
      { path: "b.ts", line: 1, text: "Why?" },
      { path: "a.ts", line: 9, quote: "let x;\nlet y;", text: "Use const." },
    ]);
    assert.match(text, /2 comments[^]*\n\na\.ts:9\n> let x;\n> let y;\nUse const\.\n\nb\.ts:1\nWhy\?$/);
  });
});
