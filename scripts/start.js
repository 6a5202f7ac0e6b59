// `npm start`: installs, builds, and runs Skein on a sample project, in an editor if one can open.
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdir, mkdtemp, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { findEditor, installExtension, profileArgs, startCodeServer } from "./editor.js";
import { cacheDir, exitCodeOf, installDependencies, root, run, start } from "./project.js";

/** Built-in extensions heed this setting and not `--disable-telemetry`. The demo's port is of no use to the user. */
const PROFILE_SETTINGS = {
  "telemetry.telemetryLevel": "off",
  "remote.autoForwardPorts": false,
  "workbench.startupEditor": "none",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
};

const { env, platform } = process;
const KEYS = [
  "ANTHROPIC_API_KEY",
  "ANTHROPIC_AUTH_TOKEN",
  "OPENAI_API_KEY",
  "GEMINI_API_KEY",
  "OPENROUTER_API_KEY",
];
const live = KEYS.some((name) => env[name]);
const hasDisplay = platform === "linux" ? Boolean(env.DISPLAY || env.WAYLAND_DISPLAY) : !env.SSH_CONNECTION;

/** A new folder with the demo's project. It stays, so that the user can look at the result. */
async function makeSample() {
  await mkdir(cacheDir, { recursive: true });
  const dir = await mkdtemp(join(cacheDir, "start-"));
  const { startDemo } = await import(pathToFileURL(join(root, "dist", "stand-in.js")));
  const demo = await startDemo({ dir: join(dir, "sample") });
  await demo.close();
  return { ...demo, dir };
}

async function runInTerminal(why) {
  console.log(`${why}, so the job runs in this terminal.\n`);
  const args = ["demo"];
  if (live) {
    const { task, cwd, allow } = await makeSample();
    args.splice(0, 1, "run", task, "--cwd", cwd, ...allow.flatMap((rule) => ["--allow", rule]));
  }
  // Ctrl-C reaches the CLI too. This process waits for it to put its work away.
  process.on("SIGINT", () => undefined);
  process.exitCode = await exitCodeOf(process.execPath, [join(root, "dist", "cli.js"), ...args]);
}

async function openInBrowser(editor, { dir, cwd }, options) {
  const password = randomUUID();
  const server = await startCodeServer(editor, { ...options, password });
  const query = `?folder=${encodeURIComponent(cwd)}`;
  // A page that only this user can read signs in, so the password is in no address or process list.
  const page = join(dir, "open.html");
  const form = `<form method="post" action="${server.url}/login${query}"><input type="hidden" name="password" value="${password}"></form>`;
  await writeFile(page, `${form}<script>document.forms[0].submit()</script>`, { mode: 0o600 });
  const browser = start(platform === "darwin" ? "open" : "xdg-open", [page], {
    stdio: "ignore",
    detached: true,
  });
  browser.on("error", () => console.log("No browser opened by itself.")).unref();
  console.log(
    `The editor is at ${server.url}/${query}\nIts password is ${password}\nPress Ctrl-C to close it.`,
  );
  await Promise.race([server.exited, ...["SIGINT", "SIGTERM", "SIGHUP"].map((name) => once(process, name))]);
  await server.stop();
}

async function openInEditor(editor) {
  const sample = await makeSample();
  const profileDir = join(sample.dir, "editor");
  await mkdir(join(profileDir, "data", "User"), { recursive: true });
  await writeFile(
    join(profileDir, "data", "User", "settings.json"),
    JSON.stringify(PROFILE_SETTINGS, null, 2),
  );
  // In a process of its own, since the packager's listing is of no use here.
  const vsix = join(sample.dir, "skein.vsix");
  await promisify(execFile)(process.execPath, [join(root, "scripts", "package.js"), vsix]);
  await installExtension(editor, vsix, profileDir);
  const options = {
    profileDir,
    args: ["--disable-workspace-trust"],
    env: { ...env, SKEIN_START: live ? "live" : "demo", SKEIN_START_TASK: sample.task },
  };
  console.log(`Opening the editor on ${sample.cwd}`);
  if (editor.kind === "code-server") return openInBrowser(editor, sample, options);
  await run(editor.command, [...profileArgs(profileDir), ...options.args, sample.cwd], { env: options.env });
}

await installDependencies();
await (await import("./build.js")).buildInto();
console.log(
  live
    ? "An API key is set, so the job runs on a live model, and is billed to that key."
    : "No API key is set, so this is the demo. Set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY to run the same job live.",
);
const editor = hasDisplay && (await findEditor());
if (!hasDisplay) await runInTerminal("There is no display to open an editor on");
else if (!editor) await runInTerminal("Neither VS Code nor code-server was found");
else await openInEditor(editor).catch((error) => runInTerminal(`${error.message}\nThe editor did not open`));
