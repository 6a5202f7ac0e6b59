// What the other scripts share. It imports no package, since it runs before any is installed.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, lstatSync, readFileSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("..", import.meta.url));
export const cacheDir = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "skein");

export const readJson = (...path) => JSON.parse(readFileSync(join(...path), "utf8"));

/** Whether the module at `url` is the script that Node was started with. */
export const isMain = (url) =>
  existsSync(process.argv[1] ?? "") && realpathSync(process.argv[1]) === fileURLToPath(url);

/** Like `spawn`, but it can start a Windows `.cmd` file too, which only a shell can run. */
export function start(command, args, options) {
  if (!command.endsWith(".cmd")) return spawn(command, args, options);
  const line = [command, ...args].map((word, at) => (at > 0 || word.includes(" ") ? `"${word}"` : word));
  return spawn(line.join(" "), { ...options, shell: true });
}

/** Runs a program to its end, on this terminal, and gives its exit code. */
export async function exitCodeOf(command, args, options = {}) {
  const [code] = await once(start(command, args, { cwd: root, stdio: "inherit", ...options }), "close");
  return code ?? 1;
}

export async function run(command, args, options) {
  const code = await exitCodeOf(command, args, options);
  if (code !== 0) throw new Error(`${[command, ...args].join(" ")} exited with ${code}.`);
}

/** The folders of the run-time dependencies, and of theirs. Those for other platforms were never installed. */
export function runtimePackages() {
  return Object.entries(readJson(root, "package-lock.json").packages)
    .filter(([dir, { dev, devOptional }]) => dir && !dev && !devOptional && existsSync(join(root, dir)))
    .map(([dir]) => dir);
}

/** Installs the packages of the lockfile, unless they are there already. */
export async function installDependencies() {
  const { dependencies, devDependencies } = readJson(root, "package.json");
  const { packages } = readJson(root, "package-lock.json");
  const stale = Object.keys({ ...dependencies, ...devDependencies }).find((name) => {
    const dir = `node_modules/${name}`;
    if (!existsSync(join(root, dir, "package.json"))) return true;
    return readJson(root, dir, "package.json").version !== packages[dir]?.version;
  });
  if (!stale) return;
  // `npm ci` would empty the folder behind the link, which other checkouts use.
  if (lstatSync(join(root, "node_modules"), { throwIfNoEntry: false })?.isSymbolicLink()) {
    throw new Error(`node_modules is a link, and ${stale} is out of date there. Run npm ci where it points.`);
  }
  // Programs read the standard output of `npm pack`, so the install writes only to standard error.
  console.error("Installing dependencies…");
  const npm = process.platform === "win32" ? "npm.cmd" : "npm";
  // The npm command that started this script passes its own flags on, through the environment.
  const here = [
    "--global=false",
    "--location=project",
    "--dry-run=false",
    "--include=dev",
    "--include=optional",
  ];
  const quiet = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"];
  await run(npm, ["ci", ...here, ...quiet], { stdio: ["ignore", 2, 2] });
}
