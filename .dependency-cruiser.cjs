// The rules for imports. docs/architecture.md explains the layers.
const rule = (name, from, to, more) => ({ name, severity: "error", from, to, ...more });

/** Files in `layers` may import, from the source, only what is in their own layer and in `allowed`. */
const layer = (name, allowed) =>
  rule(
    `layer-${name}`,
    { path: `^src/${name}/` },
    { path: "^(src|webview-ui)/", pathNot: `^src/(${[name, ...allowed].join("|")})/` },
  );

const BASE = ["protocol", "platform", "kernel"];
const PLUGGABLE = ["providers", "drivers", "features"];
const MODULE = `^src/(?:${PLUGGABLE.join("|")})/[^/]+/`;

module.exports = {
  forbidden: [
    layer("protocol", []),
    layer("platform", []),
    layer("kernel", ["protocol", "platform"]),
    ...PLUGGABLE.map((name) => layer(name, [...BASE, ...PLUGGABLE])),
    layer("app", [...BASE, ...PLUGGABLE]),
    layer("frontends", [...BASE, ...PLUGGABLE, "app"]),
    layer("stand-in", []),
    rule("webview-imports-only-protocol", { path: "^webview-ui/" }, { path: "^src/(?!protocol/)" }),
    rule(
      "modules-use-entry-files",
      { path: `(${MODULE})` },
      { path: MODULE, pathNot: ["^$1", `${MODULE}index\\.ts$`] },
    ),
    rule(
      "upper-layers-use-entry-files",
      { path: "^src/(app|frontends)/" },
      { path: MODULE, pathNot: `${MODULE}index\\.ts$` },
    ),
    rule("no-folder-cycles", {}, { circular: true }, { scope: "folder" }),
    rule(
      "kernel-does-no-io",
      { path: "^src/(protocol|kernel)/" },
      { path: "^(node:)?(fs|child_process|worker_threads|net|https?|os)(/|$)" },
    ),
    rule(
      "kernel-uses-only-pure-platform-code",
      { path: "^src/kernel/" },
      { path: "^src/platform/[^/]+/", dependencyTypesNot: ["type-only"] },
    ),
    rule(
      "only-the-extension-imports-vscode",
      { pathNot: "^src/frontends/vscode/" },
      { path: "^vscode$|@types/vscode" },
    ),
    rule(
      "only-adapters-import-the-sdk",
      { pathNot: "^src/(providers/anthropic|drivers/managed|stand-in/managed)/" },
      { path: "@anthropic-ai/[a-z-]*sdk" },
    ),
    rule(
      "only-its-adapter-imports-openai",
      { pathNot: "^src/providers/openai/" },
      { path: "node_modules/openai/" },
    ),
    rule("only-its-adapter-imports-gemini", { pathNot: "^src/providers/gemini/" }, { path: "@google/genai" }),
  ],
  options: {
    doNotFollow: { path: "node_modules" },
    tsPreCompilationDeps: true,
    preserveSymlinks: true,
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "node", "default"] },
  },
};
