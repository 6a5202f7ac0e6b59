// One code-server with the .vsix installed, one browser and one stand-in, shared by the tests in a process.
import { once } from "node:events";
import { createServer, type AddressInfo } from "node:net";
import { join } from "node:path";
import { chromium } from "playwright-core";
import {
  findChromium,
  findCodeServer,
  installExtension,
  startCodeServer,
} from "../../../../../scripts/editor.js";
import { packageExtension } from "../../../../../scripts/package.js";
import { folder, writeFiles } from "../../../../support/scratch.js";
import { startStandIn, type Script } from "../../../../support/stand-in.js";

const baseSettings = {
  "workbench.startupEditor": "none",
  "workbench.tips.enabled": false,
  "workbench.reduceMotion": "on",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.welcomePage.walkthroughs.openOnInstall": false,
  "workbench.colorTheme": "Dark Modern",
  "chat.disableAIFeatures": true,
  "security.workspace.trust.enabled": false,
  "security.workspace.trust.startupPrompt": "never",
  "files.autoSave": "off",
  "git.enabled": false,
  "workbench.editor.useModal": "off",
  // A webview takes the focus late on a busy machine, which would close the palette.
  "workbench.quickOpen.closeOnFocusLost": false,
  "editor.autoClosingBrackets": "never",
  "editor.autoClosingQuotes": "never",
  "editor.autoSurround": "never",
  "telemetry.telemetryLevel": "off",
  "remote.autoForwardPorts": false,
  "editor.cursorBlinking": "solid",
  "editor.minimap.enabled": false,
  "terminal.integrated.gpuAcceleration": "off",
  // A language server costs seconds in each window, and only pictures need colour.
  "files.associations": process.env.SKEIN_SCREENSHOTS ? {} : { "*.ts": "plaintext", "*.md": "plaintext" },
  "typescript.tsserver.useSyntaxServer": "always",
  "npm.fetchOnlinePackageInfo": false,
  "json.schemaDownload.enable": false,
  "typescript.disableAutomaticTypeAcquisition": true,
};

/** An environment with its own home, and none of the user's keys, endpoints or proxies. */
export function isolatedEnvironment() {
  const home = folder();
  const kept = Object.entries(process.env).filter(
    ([name]) => !/^(ANTHROPIC|CLAUDE|OPENAI|SKEIN|XDG|VSCODE)_|_API_KEY$|_proxy$|^NODE_OPTIONS$/i.test(name),
  );
  return { ...Object.fromEntries(kept), HOME: home, USERPROFILE: home, SKEIN_HOME: join(home, ".skein") };
}

export function skipLoudly(test: Mocha.Context, why: string): never {
  if (process.env.CI === "true") throw new Error(why);
  console.warn(`SKIPPED: ${why}`);
  return test.skip();
}

const closers: (() => Promise<unknown>)[] = [];
// A parallel worker would run this hook after its first file. It keeps its editor, which ends when the worker exits.
if (process.env.MOCHA_WORKER_ID === undefined)
  after(async () => {
    for (const close of closers.reverse()) await close();
  });

/** A proxy that hangs up, so that nothing which the editor's own extensions try leaves this machine. */
async function deadEnd() {
  const server = createServer((socket) => socket.destroy())
    .listen(0, "127.0.0.1")
    .unref();
  await once(server, "listening");
  return { HTTPS_PROXY: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, NO_PROXY: "127.0.0.1" };
}

async function launch() {
  const [codeServer, executablePath] = [await findCodeServer(), findChromium()];
  if (!codeServer || !executablePath) return undefined;
  const profileDir = folder();
  const model = { script: (() => "No script is set.") as Script };
  const api = await startStandIn({ script: (request) => model.script(request), apiKey: "the-right-key" });
  closers.push(() => api.close());
  const env = { ...isolatedEnvironment(), ...(await deadEnd()), ANTHROPIC_BASE_URL: api.url };
  const vsix = process.env.SKEIN_VSIX ?? (await packageExtension(join(profileDir, "skein.vsix")));
  await installExtension(codeServer, vsix, profileDir, env);

  const serve = async (extra = {}) => {
    const server = await startCodeServer(codeServer, { profileDir, env: { ...env, ...extra } });
    // Nothing may still write to the profile when the scratch folder is removed.
    process.prependOnceListener("exit", server.kill);
    closers.push(() => (server.kill(), server.exited));
    return server;
  };
  const { url } = await serve();
  // Only a profile on disk caches the editor's large scripts, and their compiled code, from one window to the next.
  const context = await chromium.launchPersistentContext("", {
    executablePath,
    args: [
      "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
      // Without a graphics card, Chromium would emulate one, which costs more than drawing without it.
      "--disable-gpu",
      "--disable-software-rasterizer",
    ],
    // The server would otherwise compress each script for a trip over loopback.
    extraHTTPHeaders: { "Accept-Encoding": "identity" },
    viewport: { width: 1280, height: 860 },
    reducedMotion: "reduce",
  });
  closers.push(() => context.close());
  context.setDefaultTimeout(Number(process.env.SKEIN_EDITOR_TIMEOUT_MS ?? 60_000));

  /** For the next window that opens. */
  const configure = (user = {}) =>
    writeFiles(profileDir, {
      "data/User/settings.json": JSON.stringify({ ...baseSettings, ...user }),
      "data/Machine/settings.json": "{}",
    });
  configure();
  /** Installs another extension, for the next window that opens. */
  const install = (file: string) => installExtension(codeServer, file, profileDir, env);
  return { url, context, api, model, env, configure, serve, install };
}

let launching: ReturnType<typeof launch> | undefined;

export type Editor = NonNullable<Awaited<ReturnType<typeof launch>>>;

export async function sharedEditor(test: Mocha.Context) {
  return (
    (await (launching ??= launch())) ??
    skipLoudly(test, "The editor's tests need code-server and Chromium. See docs/contributing.md.")
  );
}
