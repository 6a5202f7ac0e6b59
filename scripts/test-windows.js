// `npm run test:windows`: runs the tests that need neither git nor Bash on Windows Node, under Wine if need be.
import { existsSync } from "node:fs";
import { mkdir, open, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { onPath } from "./editor.js";
import { cacheDir, exitCodeOf, installDependencies, root, run } from "./project.js";

const FILES = [
  "test/windows/paths.test.ts",
  "test/windows/session.test.ts",
  "test/platform/json-lines.test.ts",
  "test/platform/lock.test.ts",
  "test/app/stored-format.integration.test.ts",
];
// The bundles sit two folders below the root, as the tests' shared code expects.
const outdir = join(root, "out", "windows");

/** Wine 8 rejects TCP keep-alive. Node preloads this in every process and thread. */
const PRELOAD = 'require("node:net").Socket.prototype.setKeepAlive = function () { return this; };\n';

/** tsx needs esbuild's program for Windows, which is not installed here, so the tests are bundled first. */
async function bundle() {
  const { build } = await import("esbuild");
  await rm(outdir, { recursive: true, force: true });
  await build({
    absWorkingDir: root,
    entryPoints: [...FILES, "test/support/cleanup.ts", "test/platform/hold-lock.ts"],
    entryNames: "[name]",
    outdir,
    bundle: true,
    packages: "external",
    platform: "node",
    format: "esm",
    loader: { ".md": "text" },
    logLevel: "warning",
  });
  return FILES.map((file) => `out/windows/${file.replace(/.*\/(.*)\.ts$/, "$1.js")}`);
}

async function underWine(args) {
  const [wine, micromamba] = [onPath("wine"), onPath("micromamba")];
  const nodeDir = join(cacheDir, "windows-node");
  const node = join(nodeDir, "node.exe");
  if (!wine || !(existsSync(node) || micromamba))
    throw new Error("This needs wine and micromamba on the PATH.");
  if (!existsSync(node))
    await run(micromamba, [
      "create",
      "-qy",
      "-p",
      nodeDir,
      "--platform",
      "win-64",
      "-c",
      "conda-forge",
      "nodejs=20",
    ]);
  const prefix = join(cacheDir, "wine");
  await mkdir(prefix, { recursive: true });
  await writeFile(join(outdir, "preload.cjs"), PRELOAD);
  const env = {
    PATH: process.env.PATH,
    LANG: "C.UTF-8",
    HOME: prefix,
    WINEPREFIX: prefix,
    WINEDEBUG: "-all",
    // Without this, Wine offers to download .NET and a browser.
    WINEDLLOVERRIDES: "mscoree,mshtml=",
    NODE_SKIP_PLATFORM_CHECK: "1",
    NODE_OPTIONS: `--require "Z:${join(outdir, "preload.cjs")}"`,
  };
  // Node for Windows cannot use a Unix pipe or terminal as its standard streams.
  const logFile = join(outdir, "log.txt");
  const log = await open(logFile, "a+");
  const code = await exitCodeOf(wine, [node, ...args], { env, stdio: [log.fd, log.fd, log.fd] });
  await log.close();
  console.log(await readFile(logFile, "utf8"));
  return code;
}

await installDependencies();
await (await import("./build.js")).buildInto();
const args = [
  ...["node_modules/mocha/bin/mocha.js", "--no-config", "--exit", "--timeout", "120000"],
  ...["--require", "./out/windows/cleanup.js", ...(await bundle()), ...process.argv.slice(2)],
];
process.exitCode = await (process.platform === "win32"
  ? exitCodeOf(process.execPath, args)
  : underWine(args));
