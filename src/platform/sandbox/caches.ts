import { mkdir, readdir, realpath, symlink } from "node:fs/promises";
import { delimiter, isAbsolute, join } from "node:path";
import type { Environment } from "../environment.js";

/** A folder in the user's home that ordinary tools expect to write to, and the variable that moves it. */
export interface CacheFolder {
  variable: string;
  path: string;
}

const DEFAULT_PLACES = {
  XDG_CACHE_HOME: ".cache",
  XDG_CONFIG_HOME: ".config",
  XDG_DATA_HOME: ".local/share",
  XDG_STATE_HOME: ".local/state",
  npm_config_cache: ".npm",
  YARN_GLOBAL_FOLDER: ".yarn/berry",
  BUN_INSTALL_CACHE_DIR: ".bun/install/cache",
  CARGO_HOME: ".cargo",
  GOPATH: "go",
  GRADLE_USER_HOME: ".gradle",
};

/** The entries that tools write in cache folders. A substitute omits these and symlinks all the others. */
const WRITTEN =
  /^(_.*|\..*|.*@.*|cache|caches|index|metadata|daemon|native|wrapper|registry|pkg|go|go-build|pip|uv|yarn|pnpm|node|node-gyp|next-swc|.*-nodejs|configstore|typescript)$/;

export function cacheFolders(env: Environment, home: string): CacheFolder[] {
  return Object.entries(DEFAULT_PLACES).map(([variable, place]) => {
    const chosen = env[variable]?.split(delimiter)[0] ?? "";
    return { variable, path: isAbsolute(chosen) ? chosen : join(home, place) };
  });
}

/**
 * Makes a private substitute for a cache folder, for use when an overlay cannot be mounted. Its caches start empty, but
 * it links to the user's settings and downloaded browsers.
 */
export async function makeSubstitute({ variable, path }: CacheFolder, folder: string): Promise<string> {
  const substitute = join(folder, "caches", variable);
  // A command may have changed an existing substitute, so Skein does not write in it again.
  if ((await mkdir(substitute, { recursive: true })) === undefined) return substitute;
  const names = await readdir(path).catch(() => []);
  // In Cargo's home, `git` is a cache. Elsewhere it holds the user's git settings.
  const kept = names.filter((name) => !WRITTEN.test(name) && !(variable === "CARGO_HOME" && name === "git"));
  await Promise.all(kept.map((name) => symlink(join(path, name), join(substitute, name))));
  return substitute;
}

/**
 * A script that mounts an overlay in each of the prepared folders that it is given, and prints those
 * that worked. It names the layers by relative paths, since mount options cannot hold a comma or a colon.
 */
export const MOUNT_LAYERS = `
for layer; do
  cd "$layer" && mount -n -t overlay overlay -o userxattr,lowerdir=lower,upperdir=upper,workdir=work merged &&
    echo "mounted $layer"
done 2>/dev/null
echo finished`;

/** Makes the folders that `MOUNT_LAYERS` needs. Undefined if the user has no such cache folder. */
export async function prepareLayer(
  { variable, path }: CacheFolder,
  folder: string,
): Promise<{ layer: string; real: string } | undefined> {
  const real = await realpath(path).catch(() => undefined);
  if (real === undefined) return undefined;
  const layer = join(folder, "layers", variable);
  if ((await mkdir(layer, { recursive: true })) !== undefined) {
    const parts = ["upper", "work", "merged"].map((name) => mkdir(join(layer, name)));
    await Promise.all([...parts, symlink(real, join(layer, "lower"))]);
  }
  return { layer, real };
}
