import assert from "node:assert/strict";
import { existsSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { runTests } from "@vscode/test-electron";
import { build } from "esbuild";
import { findDesktop, profileArgs } from "../../../../scripts/editor.js";
import { folder, projectRoot, repository, until } from "../../../support/scratch.js";
import { isolatedEnvironment, sharedEditor } from "./support/editor.js";

const outdir = join(projectRoot, "out", "in-host");
const extensionTestsPath = join(outdir, "run.cjs");
const resultsFile = join(outdir, "results.json");

/** The program behind the `code` launcher, on Linux, Windows or macOS. */
function installedDesktop() {
  const launcher = findDesktop()?.command;
  const bin = launcher && dirname(realpathSync(launcher));
  const places = [
    "../code",
    "../code-insiders",
    "../codium",
    "../Code.exe",
    "../../../MacOS/Code",
    "../../../MacOS/Electron",
  ];
  return bin && places.map((place) => join(bin, place)).find((file) => existsSync(file));
}

describe("the mocha suite in a real extension host", function () {
  this.timeout(240_000);

  it("passes", async function () {
    const dir = repository({
      "notes.txt": "on disk\n",
      ".skein/settings.json": JSON.stringify({ maxCostUsd: 3 }),
    });
    rmSync(outdir, { recursive: true, force: true });
    await build({
      entryPoints: ["run.ts", "suite.ts"].map((name) =>
        join(projectRoot, "test/frontends/vscode/browser/in-host", name),
      ),
      outdir,
      outExtension: { ".js": ".cjs" },
      bundle: true,
      platform: "node",
      external: ["vscode", "mocha"],
    });

    // With a version, such as "stable", test-electron downloads that VS Code.
    const version = process.env.SKEIN_VSCODE_VERSION;
    const vscodeExecutablePath = version ? undefined : installedDesktop();
    if (version || vscodeExecutablePath) {
      const { HOME, USERPROFILE, SKEIN_HOME } = isolatedEnvironment();
      await runTests({
        version,
        vscodeExecutablePath,
        extensionDevelopmentPath: projectRoot,
        extensionTestsPath,
        extensionTestsEnv: { HOME, USERPROFILE, SKEIN_HOME },
        launchArgs: [dir, ...profileArgs(folder())],
      });
    } else {
      const { url, context, configure } = await sharedEditor(this);
      configure();
      const remote = (path: string) => `vscode-remote://${new URL(url).host}${path}`;
      const payload = Object.entries({
        extensionDevelopmentPath: remote(projectRoot),
        extensionTestsPath: remote(extensionTestsPath),
      });
      const page = await context.newPage();
      await page.goto(`${url}/?${new URLSearchParams({ folder: dir, payload: JSON.stringify(payload) })}`);
      await until(() => existsSync(resultsFile), "the suite's results", 180_000).finally(() => page.close());
    }

    const { passed, failed } = JSON.parse(readFileSync(resultsFile, "utf8"));
    assert.deepEqual(failed, []);
    assert.equal(passed.length, 9);
  });
});
