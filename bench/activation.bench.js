// The size of the .vsix, and how long the installed extension takes to activate, by a real editor's own account.
import { once } from "node:events";
import { existsSync } from "node:fs";
import { appendFile, mkdir, readdir, readFile, stat, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { findChromium, findCodeServer, installExtension, startCodeServer } from "../scripts/editor.js";
import { packageExtension } from "../scripts/package.js";
import { interleave, printTable, spread } from "./support/figures.js";

const SETTINGS = {
  "workbench.startupEditor": "none",
  "workbench.welcomePage.walkthroughs.openOnInstall": false,
  "security.workspace.trust.enabled": false,
  "chat.disableAIFeatures": true,
};

export async function run({ dir, rounds, capMs }) {
  const vsix = await packageExtension(join(dir, "skein.vsix"));
  const megabytes = ((await stat(vsix)).size / 1e6).toFixed(1);
  const [editor, executablePath] = [await findCodeServer(), findChromium()];
  if (!editor || !executablePath) {
    return printTable([
      { ".vsix MB": megabytes, "activation ms": "not measured: it needs code-server and Chromium" },
    ]);
  }

  // A proxy that hangs up, so that nothing which the editor's own extensions try leaves this machine.
  const deadEnd = createServer((socket) => socket.destroy())
    .listen(0, "127.0.0.1")
    .unref();
  await once(deadEnd, "listening");
  const env = {
    PATH: process.env.PATH,
    HOME: dir,
    HTTPS_PROXY: `http://127.0.0.1:${deadEnd.address().port}`,
    NO_PROXY: "127.0.0.1",
  };
  await installExtension(editor, vsix, dir, env);
  for (const folder of ["data/User", "project"]) await mkdir(join(dir, folder), { recursive: true });
  await writeFile(join(dir, "data/User/settings.json"), JSON.stringify(SETTINGS));
  const installed = (await readdir(join(dir, "extensions"))).find((name) => name.startsWith("skein."));
  const dist = join(dir, "extensions", installed, "dist");
  const isEngineLoaded = await watchEngine(dist, join(dir, "engine-loaded"));
  const main = join(dist, "extension.cjs");
  const skein = await readFile(main);

  const server = await startCodeServer(editor, { profileDir: dir, env });
  const args = ["--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"];
  const browser = await chromium.launch({ executablePath, args });
  const rows = [];
  try {
    const page = await browser.newPage();
    page.setDefaultTimeout(capMs);
    const openWith = async (code) => {
      await writeFile(main, code);
      return activate(page, `${server.url}/?folder=${join(dir, "project")}`);
    };
    const results = await interleave(rounds, {
      // The editor's figure includes work of its own, which an extension with no code shows.
      "an empty extension": () => openWith("exports.activate = () => {};"),
      Skein: () => openWith(skein),
    });
    for (const [contender, { samples, error }] of Object.entries(results)) {
      if (error) throw error;
      rows.push({ contender, "activation ms": spread(samples) });
    }
    await openWith(skein);
    if (isEngineLoaded()) throw new Error("Activation loaded the engine.");
    await page
      .locator(".activitybar")
      .getByRole("tab", { name: /^Skein/ })
      .click();
    await page.frameLocator("iframe.webview").frameLocator("#active-frame").locator("textarea").waitFor();
    if (!isEngineLoaded())
      throw new Error("The sidebar loaded the engine, and the benchmark did not notice.");
  } finally {
    await browser.close();
    await server.stop();
  }
  printTable([{ ".vsix MB": megabytes, "engine, SDK or worker loaded": "no" }]);
  printTable(rows);
}

/** The SDK and the workers are reached through the engine's bundle alone, so it is made to leave a mark. */
async function watchEngine(dist, mark) {
  const code = `\n(await import("node:fs")).writeFileSync(${JSON.stringify(mark)}, "");`;
  await appendFile(join(dist, "engine.js"), code);
  return () => existsSync(mark);
}

/** Opens a window, with a new extension host. The editor's figure is the time to load the code and run `activate`. */
async function activate(page, url, tries = 3) {
  await page.goto(url);
  await page
    .locator(".activitybar")
    .getByRole("tab", { name: /^Skein/ })
    .waitFor();
  await page.locator(".command-center-center").click();
  await page.locator(".quick-input-widget input[type=text]").fill(">Developer: Show Running Extensions");
  await page.locator(".quick-input-widget .label-name", { hasText: "Show Running Extensions" }).click();
  const row = page.locator(".runtime-extensions-editor .monaco-list-row", { hasText: "Skein" });
  try {
    const text = await row.getByText(/Activation: \d+ms/).innerText({ timeout: 20_000 });
    return Number(/(\d+)ms/.exec(text)[1]);
  } catch (error) {
    if (tries === 1) throw error;
    console.log("The editor listed no figure for this window, so another is opened.");
    return activate(page, url, tries - 1);
  }
}
