// Finds a real editor for `npm start` and the tests. `node scripts/editor.js` installs code-server.
import { once } from "node:events";
import { existsSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { cacheDir, exitCodeOf, isMain, run, start } from "./project.js";

/** @typedef {{ kind: "desktop" | "code-server", command: string, env: NodeJS.ProcessEnv }} Editor */

const codeServerDir = join(cacheDir, "code-server");

export function onPath(...names) {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  const endings = process.platform === "win32" ? [".cmd", ".exe"] : [""];
  return names
    .flatMap((name) => folders.flatMap((folder) => endings.map((ending) => join(folder, name + ending))))
    .find((file) => existsSync(file));
}

function fromEnv(name) {
  const file = process.env[name];
  if (file && !existsSync(file)) throw new Error(`${name} names ${file}, which does not exist.`);
  return file || undefined;
}

const existing = (...files) => files.find((file) => existsSync(file));

/** The path of a browser that Playwright can drive. */
export function findChromium() {
  return (
    fromEnv("SKEIN_CHROMIUM") ??
    onPath(
      "chromium-headless-shell",
      "chromium",
      "chromium-browser",
      "google-chrome",
      "google-chrome-stable",
      "chrome",
    ) ??
    existing(
      "/Applications/Chromium.app/Contents/MacOS/Chromium",
      "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    )
  );
}

/** @returns {Editor | undefined} `command` is VS Code's command-line launcher. */
export function findDesktop() {
  const command =
    fromEnv("SKEIN_VSCODE") ??
    onPath("code", "code-insiders", "codium") ??
    existing("/Applications/Visual Studio Code.app/Contents/Resources/app/bin/code");
  // In a remote window's terminal, `code` only talks to that window, and takes none of our flags.
  if (!command || command.includes("remote-cli")) return undefined;
  return { kind: "desktop", command, env: {} };
}

/** @returns {Promise<Editor | undefined>} `env` must be added to the environment that it runs in. */
export async function findCodeServer({ install = true } = {}) {
  const cached = join(codeServerDir, "bin", "code-server");
  const find = () => fromEnv("SKEIN_CODE_SERVER") ?? existing(cached) ?? onPath("code-server");
  const micromamba = onPath("micromamba");
  if (!find() && install && micromamba) {
    console.log(`Installing code-server from conda-forge into ${codeServerDir}…`);
    await exitCodeOf(micromamba, [
      "create",
      "-q",
      "-y",
      "-p",
      codeServerDir,
      "-c",
      "conda-forge",
      "code-server",
    ]);
  }
  const command = find();
  if (!command) return undefined;
  // It needs the Node that was installed beside it. An empty gallery keeps it off the network.
  const env = { PATH: [dirname(command), process.env.PATH].join(delimiter), EXTENSIONS_GALLERY: "{}" };
  return { kind: "code-server", command, env };
}

/** Desktop VS Code if it is installed, or else code-server. */
export async function findEditor(options) {
  return findDesktop() ?? (await findCodeServer(options));
}

/** Keeps an editor's settings and extensions in `profileDir`, apart from the user's own. */
export function profileArgs(profileDir) {
  return ["--user-data-dir", join(profileDir, "data"), "--extensions-dir", join(profileDir, "extensions")];
}

export async function installExtension(editor, vsix, profileDir, env = process.env) {
  await run(editor.command, [...profileArgs(profileDir), "--install-extension", vsix, "--force"], {
    env: { ...env, ...editor.env },
    stdio: ["ignore", "ignore", "inherit"],
  });
}

/** Runs a program, and ends its process group when the pipe on descriptor 3 closes, as it does however we die. */
const TETHER = '(read line <&3; kill 0) >/dev/null 2>&1 & exec "$@" 3<&-';

/** Starts code-server on a free loopback port. Without a `password`, whoever reaches the port is let in. */
export async function startCodeServer(editor, { profileDir, env = process.env, args = [], password }) {
  const flags = [
    ...profileArgs(profileDir),
    ...["--config", join(profileDir, "config.yaml"), "--bind-addr", "127.0.0.1:0"],
    ...["--auth", password ? "password" : "none", "--disable-telemetry", "--disable-update-check"],
  ];
  const server = start("/bin/sh", ["-c", TETHER, "sh", editor.command, ...flags, ...args], {
    env: { ...env, ...editor.env, ...(password && { PASSWORD: password }) },
    stdio: ["ignore", "pipe", "pipe", "pipe"],
    detached: true,
  });
  const cutTether = () => server.stdio[3].destroy();
  const exited = once(server, "exit").finally(cutTether);
  let output = "";
  const url = await new Promise((resolve, reject) => {
    for (const stream of [server.stdout, server.stderr]) {
      stream.on("data", (text) => {
        output += text;
        const address = /listening on (http:\/\/127\.0\.0\.1:\d+)\//.exec(output);
        if (address) resolve(address[1]);
      });
    }
    exited.then(() => reject(new Error(`code-server did not start:\n${output}`)), reject);
  });
  const stop = async () => {
    cutTether();
    await exited;
  };
  /** Ends its processes at once. After `stop`, an extension host can still be writing its logs. */
  const kill = () => {
    if (server.exitCode === null && server.signalCode === null) process.kill(-server.pid, "SIGKILL");
  };
  return { url, stop, kill, exited, output: () => output };
}

if (isMain(import.meta.url)) {
  const editor = await findCodeServer();
  console.log(editor?.command ?? "No code-server. Install it, or install micromamba and run this again.");
  process.exitCode = editor ? 0 : 1;
}
