import { isAbsolute, relative, sep } from "node:path";

export function isInside(folder: string, path: string): boolean {
  const rest = relative(folder, path);
  return rest !== ".." && !rest.startsWith(`..${sep}`) && !isAbsolute(rest);
}

/** Converts a path as Git Bash writes it, such as `/c/project`, to what Windows calls it. */
export function fromShellPath(path: string, platform = process.platform): string {
  return platform === "win32"
    ? path.replace(/^(?:\/cygdrive|\/proc\/cygdrive)?\/([a-z])(\/|$)/i, "$1:/")
    : path;
}

/** Whether the system's usual file system takes `.ENV` for `.env`. */
export function ignoresCase(platform = process.platform): boolean {
  return platform === "darwin" || platform === "win32";
}
