/** Makes Python import a worktree's code where an editable install names the user's checkout. */
import { readdir, readFile, realpath } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, posix, relative, sep } from "node:path";
import { within } from "../../platform/async.js";
import type { Environment } from "../../platform/environment.js";
import type { Git } from "../../platform/git/git.js";
import { isInside } from "../../platform/paths.js";
import { startGroup } from "../../platform/process/process-group.js";
import { findProgram } from "../../platform/process/shells.js";
import type { DependencyPlan } from "./dependency-plan.js";
import { exists } from "./file-operations.js";

/** Paths are from the top of the checkout, with forward slashes. */
export interface PythonInstalls {
  /** Folders for `PYTHONPATH`, which Python searches before any editable install. */
  roots: string[];
  /** Packages that are imported under another name than that of their folder. */
  aliases: { name: string; path: string }[];
  /** The roots that an interpreter outside the worktree also finds in the checkout. */
  alsoInCheckout: string[];
  /** Folders of the checkout that an import hook serves, which `PYTHONPATH` cannot override. */
  hooked: string[];
}

const ASK_MS = 10_000;
const ASK_SITES = "import site; print(*site.getsitepackages(), site.getusersitepackages(), sep='\\n')";
const INSTALL_FILE = /\.(pth|egg-link)$|editable.*\.py$/;
/** Setuptools writes `MAPPING = {'name': '/path'}`, and Hatch and PDM write `F.map_module('name', '/path')`. */
const MAPPING_LINE = /^(MAPPING\b|F\.map_module\().*$/gm;

export async function findPythonInstalls(
  git: Git,
  home: { top: string; project: string },
  plans: DependencyPlan[],
  env: Environment,
): Promise<PythonInstalls> {
  const found: PythonInstalls = { roots: [], aliases: [], alsoInCheckout: [], hooked: [] };
  const manifests = ["pyproject.toml", "setup.py", "setup.cfg"].map((name) => `:(glob)**/${name}`);
  const files = await git.fields([
    "ls-files",
    "-z",
    "--cached",
    "--others",
    "--exclude-standard",
    ...manifests,
  ]);
  const copied = plans.flatMap(({ source, rest }) =>
    rest.flatMap(({ path }) => (posix.basename(path) === "site-packages" ? [join(source, path)] : [])),
  );
  const asked = files.length > 0 ? await siteFolders(join(home.top, home.project), env) : [];
  const outside = asked.filter((site) => !plans.some(({ lender }) => isInside(lender, site)));

  // An install may name the checkout through a symlink, and one in a parent's worktree names that worktree.
  const inProject = async (path: string): Promise<string | undefined> => {
    const real = isAbsolute(path) ? await realpath(path).catch(() => path) : undefined;
    const top = real && [git.cwd, home.top].find((top) => isInside(top, real));
    if (!top || plans.some(({ source }) => isInside(source, real))) return undefined;
    return relative(top, real).replaceAll(sep, "/") || ".";
  };
  for (const site of [...copied, ...outside])
    for (const name of (await readdir(site).catch(() => [])).filter((name) => INSTALL_FILE.test(name))) {
      const text = await readFile(join(site, name), "utf8").catch(() => "");
      const { roots, modules, others } = parseInstall(name, text);
      const addRoot = (root: string): void => {
        found.roots.push(root);
        if (outside.includes(site)) found.alsoInCheckout.push(root);
      };
      for (const root of await Promise.all(roots.map(inProject))) if (root) addRoot(root);
      for (const [module, target] of modules) {
        const path = await inProject(target);
        if (path && basename(path, ".py") === module) addRoot(posix.dirname(path));
        else if (path) found.aliases.push({ name: module, path });
      }
      if (outside.includes(site))
        for (const path of await Promise.all(others.map(inProject))) if (path) found.hooked.push(path);
    }

  // The check may use an interpreter that Skein does not know of, as `conda run` and `poetry run` do.
  for (const folder of copied.length > 0 ? [] : new Set(files.map((file) => posix.dirname(file)))) {
    const src = posix.join(folder, "src");
    if (/(^|\/)(tests?|fixtures|examples?|templates?)(\/|$)/.test(folder)) continue;
    if (await exists(join(git.cwd, src))) found.roots.push(src);
    else if (folder === (home.project.replaceAll(sep, "/") || ".")) found.roots.push(folder);
  }
  return { ...found, roots: [...new Set(found.roots)] };
}

function parseInstall(
  name: string,
  text: string,
): { roots: string[]; modules: [string, string][]; others: string[] } {
  if (!name.endsWith(".py"))
    return { roots: text.split("\n").map((line) => line.trim()), modules: [], others: [] };
  const stringsIn = (code: string): string[] =>
    [...code.matchAll(/'([^'\n]*)'|"([^"\n]*)"/g)].map(([, a, b]) => (a ?? b ?? "").replaceAll("\\\\", "\\"));
  const lines = text.match(MAPPING_LINE);
  const strings = stringsIn(lines?.join("\n") ?? "");
  const modules = strings.flatMap((module, index): [string, string][] => {
    const target = strings[index + 1] ?? "";
    if (index % 2 === 1 || !/^\w+(\.\w+)*$/.test(module)) return [];
    return [[module, basename(target) === "__init__.py" ? dirname(target) : target]];
  });
  return { roots: [], modules, others: lines ? [] : stringsIn(text) };
}

/** Where the user's own Python keeps packages, whether it is the system's, Conda's or pyenv's. */
async function siteFolders(cwd: string, env: Environment): Promise<string[]> {
  const programs = await Promise.all(["python3", "python"].map((name) => findProgram(env, name)));
  const ask = async (file: string): Promise<string[]> => {
    const group = await startGroup({ file, args: ["-Bc", ASK_SITES], cwd, env: { ...env, PYTHONUTF8: "1" } });
    group.stderr.resume();
    let output = "";
    const read = async (): Promise<void> => {
      for await (const text of group.stdout.setEncoding("utf8")) output += String(text);
    };
    await within(read(), ASK_MS).finally(() => group.end());
    return output.split(/\r?\n/).filter(isAbsolute);
  };
  const answers = await Promise.all(programs.map(async (file) => (file ? ask(file).catch(() => []) : [])));
  return [...new Set(answers.flat())];
}
