import { existsSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { findCommands, joinParts, type FoundCommands, type ProjectFiles } from "./find-commands.js";

const MEMBER_DEPTH = 3;
const patterns = z.array(z.string());
const packageList = z.object({ packages: patterns }).transform(({ packages }) => packages);
const manifest = z.object({
  scripts: z.record(z.string(), z.string().catch("")).catch({}),
  packageManager: z.string().optional().catch(undefined),
  workspaces: z.union([patterns, packageList]).catch([]),
});

/** Reads a file as text, without its BOM. An unreadable file counts as empty. */
async function textOf(...path: string[]): Promise<string> {
  return new TextDecoder().decode(await readFile(join(...path)).catch(() => undefined));
}

function parsed<T>(schema: z.ZodType<T>, parse: (text: string) => unknown, text: string): T | undefined {
  try {
    return schema.parse(parse(text));
  } catch {
    return undefined;
  }
}

async function manifestIn(folder: string): Promise<z.infer<typeof manifest> | undefined> {
  return parsed(manifest, JSON.parse, await textOf(folder, "package.json"));
}

async function membersOf(cwd: string, globs: string[]): Promise<ProjectFiles["members"]> {
  const clean = globs.map((glob) => glob.replace(/^(!?)\.\//, "$1").replace(/\/$/, ""));
  const included = clean.filter((glob) => !glob.startsWith("!"));
  const excluded = clean.filter((glob) => glob.startsWith("!")).map((glob) => glob.slice(1));
  const members: Record<string, Record<string, string>> = {};
  const { minimatch } = await import("minimatch");
  async function visit(parent: string, depth: number): Promise<void> {
    for (const entry of await readdir(join(cwd, parent), { withFileTypes: true }).catch(() => [])) {
      const folder = parent + entry.name;
      const matches = (list: string[], partial = false): boolean =>
        list.some((glob) => minimatch(folder, glob, { partial }));
      if (!entry.isDirectory() || entry.name === "node_modules" || !matches(included, true)) continue;
      const found = matches(included) && !matches(excluded) && (await manifestIn(join(cwd, folder)));
      if (found) members[folder] = found.scripts;
      if (depth < MEMBER_DEPTH) await visit(`${folder}/`, depth + 1);
    }
  }
  await visit("", 1);
  return members;
}

async function pythonIn(cwd: string, names: string[]): Promise<ProjectFiles["python"]> {
  const isWindows = process.platform === "win32";
  const bin = [".venv", "venv"]
    .map((name) => `${name}/${isWindows ? "Scripts" : "bin"}`)
    .find((path) => existsSync(join(cwd, path)));
  const configuration = names.filter((name) =>
    /^(pyproject\.toml|setup\.(py|cfg)|tox\.ini|requirements.*\.txt)$/.test(name),
  );
  const texts = await Promise.all(configuration.map((name) => textOf(cwd, name)));
  const signs = ["pytest.ini", "conftest.py", "tests/conftest.py", `${bin}/pytest`, `${bin}/pytest.exe`];
  return {
    command: bin ? `${bin}/python` : isWindows ? "python" : "python3",
    hasPytest:
      texts.some((text) => text.includes("pytest")) || signs.some((path) => existsSync(join(cwd, path))),
  };
}

/** How the project in `cwd` seems to be tested and set up. `top` is the top of its checkout. */
export async function commandsOfProject(cwd: string, top: string): Promise<FoundCommands> {
  const [names, namesAtTop, own, makefile, pnpmWorkspace] = await Promise.all([
    readdir(cwd),
    readdir(top),
    manifestIn(cwd),
    textOf(cwd, "Makefile"),
    textOf(cwd, "pnpm-workspace.yaml"),
  ]);
  const globs =
    parsed(packageList, (await import("yaml")).default.parse, pnpmWorkspace) ?? own?.workspaces ?? [];
  const [members, python] = await Promise.all([membersOf(cwd, globs), pythonIn(cwd, names)]);
  const { scripts = {}, packageManager } = own ?? {};
  return findCommands({ names, namesAtTop, scripts, packageManager, members, makefile, python });
}

export async function checkFromScripts(cwd: string, top: string): Promise<string | undefined> {
  return joinParts((await commandsOfProject(cwd, top)).parts);
}
