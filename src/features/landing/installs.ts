import { readdir, readFile } from "node:fs/promises";
import { delimiter, join, relative, sep } from "node:path";
import { changesBetween, fileAt } from "../../platform/git/changes.js";
import type { Git } from "../../platform/git/git.js";
import { isInside } from "../../platform/paths.js";
import type { Install } from "../../protocol/landing.js";
import type { PlannedInstall, ProjectVersion } from "./install-commands.js";
import { UserCheckout } from "./user-checkout.js";

const isWindows = process.platform === "win32";

/** The installs needed to go from the dependencies of commit `from` to those of commit `to`. */
export async function installsBetween(
  { git, top }: UserCheckout,
  from: string,
  to: string,
): Promise<PlannedInstall[]> {
  // The TOML parser is loaded only when a landing needs it.
  const { installsFor } = await import("./install-commands.js");
  const checkout: ProjectVersion = {
    list: (folder) => readdir(join(top, folder)).catch(() => []),
    read: (path) => readFile(join(top, path), "utf8").catch(() => ""),
  };
  const [before, after] = [versionAt(git, from), versionAt(git, to)];
  return installsFor(await changesBetween(git, from, to), { before, after, checkout, isWindows });
}

/** What the user should run once a landing has changed their files from `from` to `to`. */
export async function installsToOffer(
  checkout: UserCheckout,
  from: string,
  to: string,
): Promise<{ installs?: Install[] }> {
  const project = await checkout.subfolder();
  const installs = (await installsBetween(checkout, from, to)).map(({ folder, command }) => ({
    folder: relative(project, folder).replaceAll(sep, "/") || ".",
    command,
  }));
  return installs.length > 0 ? { installs } : {};
}

export function versionAt(git: Git, commit: string): ProjectVersion {
  return {
    list: (folder) =>
      git.fields(["ls-tree", "-z", "--name-only", `${commit}:${folder === "." ? "" : folder}`], {
        tolerate: [128],
      }),
    read: async (path) => (await fileAt(git, commit, path))?.toString() ?? "",
  };
}

/**
 * Returns a command that creates a virtual environment in the scratch worktree, and the variables that activate it.
 * Without one, an install would change the user's Python. The environment still sees the user's packages.
 */
export function privatePython(
  scratch: string,
  env: Record<string, string | undefined>,
): { command: string; variables: Record<string, string> } | undefined {
  if (env.VIRTUAL_ENV && isInside(scratch, env.VIRTUAL_ENV)) return undefined;
  const venv = join(scratch, ".skein-install");
  const make = "-m venv --system-site-packages --without-pip .skein-install";
  // A script such as `pytest` starts the user's interpreter, which finds the new packages only by PYTHONPATH.
  const packages = join(venv, isWindows ? "Lib/site-packages" : "packages");
  return {
    command: isWindows
      ? `python ${make}`
      : `python3 ${make} && ln -s "$PWD"/.skein-install/lib/*/site-packages .skein-install/packages`,
    variables: {
      VIRTUAL_ENV: venv,
      PATH: [join(venv, isWindows ? "Scripts" : "bin"), env.PATH].join(delimiter),
      PYTHONPATH: [env.PYTHONPATH, packages].filter(Boolean).join(delimiter),
    },
  };
}
