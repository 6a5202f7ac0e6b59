// Builds everything in dist/.
import { chmod, cp, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { buildDemo } from "./build-demo.js";
import { writeNotices } from "./notices.js";
import { installDependencies, isMain, readJson, root } from "./project.js";

/** The script imports esbuild late, because a fresh clone has to install it first. */
const build = async (options) => (await import("esbuild")).build(options);

/** Files that are loaded by path, so that no bundle holds them. */
const assets = {
  "web-tree-sitter.wasm": "node_modules/web-tree-sitter/web-tree-sitter.wasm",
  "tree-sitter-bash.wasm": "node_modules/@vscode/tree-sitter-wasm/wasm/tree-sitter-bash.wasm",
  "quickjs.wasm": "node_modules/@jitl/quickjs-wasmfile-release-sync/dist/emscripten-module.wasm",
};

/** The extension stays small, so that it activates quickly, and imports the engine on first use. */
const engineOnFirstUse = {
  name: "engine-on-first-use",
  setup: (bundler) =>
    bundler.onResolve({ filter: /\/app\/index\.js$/ }, () => ({ path: "./engine.js", external: true })),
};

/** Left external, the editor's API would be copied, name by name, for each file that imports it. This copies it once. */
const oneEditorApi = {
  name: "one-editor-api",
  setup(bundler) {
    const namespace = "editor-api";
    bundler.onResolve({ filter: /^vscode$/ }, (from) =>
      from.namespace === namespace ? { external: true } : { path: "vscode", namespace },
    );
    bundler.onLoad({ filter: /^/, namespace }, () => ({ contents: 'export * from "vscode";' }));
  },
};

/** The exports of a source file, which is run now. */
async function evaluate(options, file) {
  const { outputFiles } = await build({ ...options, entryPoints: [file], format: "esm", write: false });
  return import(`data:text/javascript;base64,${Buffer.from(outputFiles[0].contents).toString("base64")}`);
}

/** The editor checks settings files against the same schema that the engine reads them with. */
async function writeSettingsSchema(options, file) {
  const { settingsJsonSchema } = await evaluate(options, "src/kernel/setup/settings.ts");
  await writeFile(file, JSON.stringify(settingsJsonSchema(), null, 2));
}

/** The price library is slow to load, so the bundles hold only the data that Skein takes from it. */
const PRICE_LIBRARY = "node_modules/@pydantic/genai-prices/package.json";
const pricesAsData = (options) => ({
  name: "prices-as-data",
  setup: (bundler) =>
    bundler.onLoad({ filter: /budget[/\\]price-list\.ts$/ }, async ({ path }) => ({
      contents: JSON.stringify({ ...(await evaluate(options, path)) }),
      loader: "json",
    })),
});

export async function buildInto(outdir = join(root, "dist")) {
  const common = {
    absWorkingDir: root,
    outdir,
    bundle: true,
    metafile: true,
    // So that the bundles are the same wherever node_modules really is.
    preserveSymlinks: true,
    loader: { ".md": "text" },
    logLevel: "warning",
  };
  // Names are kept, and lines are kept short, for stack traces.
  const compact = { minifyWhitespace: true, minifySyntax: true, lineLimit: 200 };
  const node = { ...common, ...compact, platform: "node", target: "node20", mainFields: ["module", "main"] };

  await rm(outdir, { recursive: true, force: true });
  const bundles = await Promise.all([
    build({
      ...node,
      entryPoints: {
        engine: "src/app/index.ts",
        worker: "src/app/worker.ts",
        "markdown-worker": "src/features/web/markdown-worker.ts",
        "script-worker": "src/features/workflows/engine/script-worker.ts",
        pane: "src/frontends/cli/pane/main.ts",
        cli: "src/frontends/cli/main.ts",
        "stand-in": "src/stand-in/index.ts",
      },
      format: "esm",
      // Each `await import()` becomes a file of its own, which is loaded only if it is used.
      splitting: true,
      plugins: [pricesAsData(node)],
      chunkNames: "chunks/[name]-[hash]",
      external: Object.keys(readJson(root, "package.json").dependencies),
      // Bundled CommonJS libraries expect these.
      define: { __filename: "import.meta.filename", __dirname: "import.meta.dirname" },
      banner: {
        js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
      },
    }),
    build({
      ...node,
      entryPoints: { extension: "src/frontends/vscode/extension.ts" },
      format: "cjs",
      outExtension: { ".js": ".cjs" },
      plugins: [engineOnFirstUse, oneEditorApi],
    }),
    build({
      ...common,
      entryPoints: { webview: "webview-ui/main.tsx" },
      loader: { ".ttf": "file" },
      minify: true,
    }),
  ]);
  for (const [name, source] of Object.entries(assets)) await cp(join(root, source), join(outdir, name));
  await cp(join(root, "src/features/workflows/built-in"), join(outdir, "workflows"), { recursive: true });
  await Promise.all([buildDemo(outdir), writeSettingsSchema(node, join(outdir, "settings.schema.json"))]);
  const bundled = bundles.flatMap(({ metafile }) => Object.keys(metafile.inputs));
  await writeNotices(join(outdir, "THIRD-PARTY-NOTICES.txt"), [
    ...bundled,
    ...Object.values(assets),
    PRICE_LIBRARY,
  ]);
  await chmod(join(outdir, "cli.js"), 0o755);
}

if (isMain(import.meta.url)) {
  await installDependencies();
  await buildInto();
}
