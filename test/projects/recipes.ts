/** Real projects, each made by its own generator and installed by its own package manager, at pinned versions. */
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { appendFileSync, existsSync, mkdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { cacheDir } from "../../scripts/project.js";
import { folder, git, writeFiles } from "../support/scratch.js";

type Files = Record<string, string>;

export interface Recipe {
  /** Programs to install first: an npm package, or one from conda-forge. */
  tool?: { npm: string } | { conda: string };
  /** Shell commands to run and files to write, in order. The first command makes the folder `app`. */
  steps: (string | Files)[];
  /** The install is slow and holds no absolute path, so it is made once and copied. */
  cached?: boolean;
  /** Passes in the checkout as it is, with no build before it. */
  firstCommand?: string;
  check: string;
  /** New files that keep the check passing. */
  good: Files;
  /** An edit that fails the check, and text that the failure prints. */
  broken: { file: string; from: string; to: string; prints: RegExp };
}

const TYPESCRIPT = "typescript@5.9.3";
const json = (value: unknown) => `${JSON.stringify(value, null, 2)}\n`;
const TSCONFIG = json({
  compilerOptions: {
    module: "nodenext",
    strict: true,
    declaration: true,
    outDir: "dist",
    types: [],
    lib: ["es5"],
    skipLibCheck: true,
  },
  include: ["src"],
});

/** Two packages. `shop` imports the ignored `dist` of `price`, and its test imports its own. */
function workspace(version: string, scripts: Files): Pick<Recipe, "good" | "broken"> & { files: Files } {
  const manifest = (name: string, more = {}) =>
    json({ name: `@sample/${name}`, version: "1.0.0", type: "module", main: "dist/index.js", ...more });
  const devDependencies = Object.fromEntries([TYPESCRIPT.split("@")]);
  return {
    files: {
      "packages/price/package.json": manifest("price", { scripts: { build: "tsc" }, devDependencies }),
      "packages/price/tsconfig.json": TSCONFIG,
      "packages/price/src/index.ts": "export const double = (price: number) => price * 2;\n",
      "packages/shop/package.json": manifest("shop", {
        scripts: { build: "tsc", ...scripts },
        dependencies: { "@sample/price": version },
        devDependencies,
      }),
      "packages/shop/tsconfig.json": TSCONFIG,
      "packages/shop/src/index.ts":
        'import { double } from "@sample/price";\nexport const pair = () => double(21);\n',
      "packages/shop/shop.test.js":
        'import assert from "node:assert";\nimport { pair } from "./dist/index.js";\nassert.equal(pair(), 42);\n',
    },
    good: { "packages/shop/src/tax.ts": "export const tax = 0.2;\n" },
    broken: { file: "packages/price/src/index.ts", from: "* 2", to: "* 3", prints: /63 == 42/ },
  };
}

function workspaceRecipe(
  manager: string,
  { tool, init, version, build }: { tool?: string; init: string; version: string; build: string },
): Recipe {
  const { files, ...changes } = workspace(version, { test: "node shop.test.js" });
  const test = `cd packages/shop && ${manager} run test`;
  return {
    tool: tool ? { npm: tool } : undefined,
    steps: [
      `mkdir app && cd app && ${init}`,
      files,
      `printf 'node_modules\\ndist\\n' >> .gitignore && ${manager} install && ${build}`,
    ],
    firstCommand: test,
    check: `${build} && ${test}`,
    ...changes,
  };
}

const SET_WORKSPACES = "npm pkg set --json private=true 'workspaces=[\"packages/*\"]'";

export const RECIPES = {
  next: {
    // The default template downloads a font at each build.
    steps: ["npx -y create-next-app@16.4.3 app --yes --empty --ts --app --use-npm --disable-git"],
    cached: true,
    check: "npm run build",
    good: { "app/about/page.tsx": "export default function About() {\n  return <p>About</p>;\n}\n" },
    broken: { file: "app/page.tsx", from: "<main>", to: "<main>{missing}", prints: /missing/ },
  },
  vite: {
    steps: [
      "npx -y create-vite@9.4.1 app --template react-ts --no-interactive",
      "npm install -D -E vitest@4.1.12 jsdom@26.1.0 @testing-library/react@16.3.3 @testing-library/dom@10.4.1 @testing-library/jest-dom@6.9.1",
      "npm pkg set scripts.test='vitest run'",
      {
        "vitest.config.js":
          'export default { test: { environment: "jsdom", setupFiles: ["@testing-library/jest-dom/vitest"] } };\n',
        "src/Greeting.tsx": "export const Greeting = () => <h1>Hello</h1>;\n",
        "test/greeting.test.tsx": [
          'import { render, screen } from "@testing-library/react";',
          'import React from "react";',
          'import { expect, it } from "vitest";',
          'import { Greeting } from "../src/Greeting";',
          'it("greets", () => {',
          "  render(React.createElement(Greeting));",
          '  expect(screen.getByRole("heading")).toHaveTextContent("Hello");',
          "});\n",
        ].join("\n"),
      },
    ],
    cached: true,
    check: "npm test",
    good: { "src/Farewell.tsx": "export const Farewell = () => <p>Bye</p>;\n" },
    broken: { file: "src/Greeting.tsx", from: "Hello", to: "Goodbye", prints: /toHaveTextContent/ },
  },
  sveltekit: {
    steps: [
      "npx -y sv@0.17.1 create app --template minimal --types ts --no-add-ons --no-install",
      "npm install --engine-strict=false",
    ],
    cached: true,
    check: "npm run check && npm run build",
    good: { "src/routes/about/+page.svelte": "<p>About</p>\n" },
    broken: { file: "src/routes/+page.svelte", from: "<h1>", to: "<h1>{missing}", prints: /missing/ },
  },
  npm: workspaceRecipe("npm", {
    init: `npm init -y && ${SET_WORKSPACES}`,
    version: "1.0.0",
    build: "npm run build --workspaces",
  }),
  pnpm: workspaceRecipe("pnpm", {
    tool: "pnpm@10.34.10",
    init: `pnpm init && echo 'packages: ["packages/*"]' > pnpm-workspace.yaml`,
    version: "workspace:*",
    build: "pnpm -r run build",
  }),
  "yarn-1": workspaceRecipe("yarn", {
    tool: "yarn@1.22.22",
    init: `yarn init -y && ${SET_WORKSPACES} && yarn config set registry "$(npm config get registry)"`,
    version: "1.0.0",
    build: "yarn workspaces run build",
  }),
  "yarn-4": workspaceRecipe("yarn", {
    tool: "@yarnpkg/cli-dist@4.19.0",
    init: `yarn init -w && yarn config set --home npmRegistryServer "$(npm config get registry)" && yarn config set --home enableTelemetry false`,
    version: "workspace:*",
    build: "yarn workspaces foreach -A -t run build",
  }),
  python: {
    tool: { conda: "uv=0.12.21" },
    steps: [
      "uv init --lib --name shop --no-pin-python --offline app",
      {
        "tests/test_shop.py":
          "import unittest\nimport shop\n\n\nclass Hello(unittest.TestCase):\n    def test_hello(self):\n        self.assertIn('Hello', shop.hello())\n",
      },
      "uv sync --offline",
    ],
    firstCommand: "uv run --offline python -m unittest discover tests",
    check: ".venv/bin/python -m unittest discover tests",
    good: { "src/shop/tax.py": "RATE = 0.2\n" },
    broken: { file: "src/shop/__init__.py", from: "Hello", to: "Goodbye", prints: /not found in 'Goodbye/ },
  },
  rust: {
    steps: ["cargo new --lib app", "cargo test --offline"],
    check: "cargo test --offline",
    good: { "tests/add.rs": "#[test]\nfn adds() {\n    assert_eq!(app::add(1, 1), 2);\n}\n" },
    broken: { file: "src/lib.rs", from: "left + right", to: "left + right + 1", prints: /left: 5/ },
  },
} satisfies Record<string, Recipe>;

export type ProjectName = keyof typeof RECIPES;

export async function sh(command: string, cwd: string, env: NodeJS.ProcessEnv = process.env) {
  const running = promisify(execFile)("bash", ["-c", command], { cwd, env, timeout: 600_000 });
  running.child.stdin?.end();
  return running.catch((error) => Promise.reject(new Error(`${error.message}\n${error.stdout}`)));
}

/** A folder in the cache that `make` fills, unless an earlier run has. */
async function once(key: unknown, make: (dir: string) => Promise<unknown>) {
  const dir = join(cacheDir, "projects", createHash("sha256").update(json(key)).digest("hex").slice(0, 12));
  if (existsSync(dir)) return dir;
  const unfinished = `${dir}.${process.pid}`;
  mkdirSync(unfinished, { recursive: true });
  try {
    await make(unfinished);
    if (!existsSync(dir)) renameSync(unfinished, dir);
  } finally {
    rmSync(unfinished, { recursive: true, force: true });
  }
  return dir;
}

async function toolFolder(tool: NonNullable<Recipe["tool"]>) {
  const install =
    "npm" in tool
      ? `npm install --global --prefix env ${tool.npm}`
      : `micromamba create -y -q -p ./env -c conda-forge ${tool.conda}`;
  return join(await once(tool, (dir) => sh(install, dir)), "env", "bin");
}

/** The machine's own settings for registries, certificates and toolchains, in a home folder of the test's. */
async function environmentFor(recipe: Recipe): Promise<NodeJS.ProcessEnv> {
  const home = folder();
  const kept = /^(LANG|TMPDIR|PYENV_ROOT|NODE_EXTRA_CA_CERTS|SSL_CERT_\w+|(https?|no)_proxy)$/i;
  const registry = (await sh("npm config get registry", homedir())).stdout.trim();
  appendFileSync(join(home, ".npmrc"), `registry=${registry}\naudit=false\nfund=false\n`);
  // npm puts Skein's own tools on the PATH, where they would stand in for a project's missing ones.
  const path = process.env.PATH!.split(delimiter).filter((dir) => !dir.includes("node_modules"));
  return {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => kept.test(name))),
    HOME: home,
    PATH: [...(recipe.tool ? [await toolFolder(recipe.tool)] : []), ...path].join(delimiter),
    RUSTUP_HOME: process.env.RUSTUP_HOME ?? join(homedir(), ".rustup"),
    npm_config_cache: join(homedir(), ".npm"),
    NEXT_TELEMETRY_DISABLED: "1",
  };
}

async function generate({ steps }: Recipe, parent: string, env: NodeJS.ProcessEnv) {
  for (const [index, step] of steps.entries()) {
    const cwd = index === 0 ? parent : join(parent, "app");
    if (typeof step === "string") await sh(step, cwd, env);
    else writeFiles(cwd, step);
  }
}

/** A new copy of the project, installed and committed, and the environment of the user who works on it. */
export async function realProject(name: ProjectName) {
  const recipe: Recipe = RECIPES[name];
  const env = await environmentFor(recipe);
  const parent = folder();
  if (recipe.cached) {
    const made = await once(recipe.steps, (dir) => generate(recipe, dir, env));
    await sh(`cp -a ${JSON.stringify(join(made, "app"))} .`, parent);
  } else await generate(recipe, parent, env);
  const cwd = join(parent, "app");
  git(cwd, "init", "-q");
  git(cwd, "add", "-A");
  git(cwd, "commit", "-q", "--allow-empty", "-m", "Start the project");
  return { cwd, env, recipe, read: (path: string) => readFileSync(join(cwd, path), "utf8") };
}
