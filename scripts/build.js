// Builds everything in dist/.
import { existsSync } from "node:fs";
import { chmod, cp, rm } from "node:fs/promises";
import { build } from "esbuild";

const present = (entries) =>
  Object.fromEntries(Object.entries(entries).filter(([, file]) => existsSync(file)));
const common = { bundle: true, outdir: "dist", loader: { ".md": "text" }, logLevel: "warning" };
const node = { ...common, platform: "node", target: "node20", mainFields: ["module", "main"] };

/** The extension stays small, so that it activates quickly, and imports the engine on first use. */
const engineOnFirstUse = {
  name: "engine-on-first-use",
  setup: (bundler) =>
    bundler.onResolve({ filter: /\/engine\/index\.js$/ }, () => ({ path: "./engine.js", external: true })),
};

await rm("dist", { recursive: true, force: true });
await Promise.all([
  build({
    ...node,
    entryPoints: present({
      engine: "src/engine/index.ts",
      worker: "src/engine/worker.ts",
      cli: "src/cli/main.ts",
      "stand-in": "src/stand-in/index.ts",
    }),
    format: "esm",
    // Each `await import()` becomes a file of its own, which is loaded only if it is used.
    splitting: true,
    chunkNames: "chunks/[name]-[hash]",
    external: ["@vscode/ripgrep", "@anthropic-ai/sandbox-runtime"],
    banner: {
      js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
    },
  }),
  build({
    ...node,
    entryPoints: present({ extension: "src/vscode/extension.ts" }),
    format: "cjs",
    outExtension: { ".js": ".cjs" },
    external: ["vscode"],
    plugins: [engineOnFirstUse],
  }),
  build({
    ...common,
    entryPoints: present({ webview: "webview-ui/main.tsx" }),
    loader: { ".ttf": "file" },
    minify: true,
  }),
]);
await cp("node_modules/web-tree-sitter/web-tree-sitter.wasm", "dist/web-tree-sitter.wasm");
await cp("node_modules/@vscode/tree-sitter-wasm/wasm/tree-sitter-bash.wasm", "dist/tree-sitter-bash.wasm");
if (existsSync("dist/cli.js")) await chmod("dist/cli.js", 0o755);
