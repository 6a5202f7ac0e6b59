import { createHash } from "node:crypto";
import { lstat, mkdir, readFile, realpath, rm, stat, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { quoteWord } from "../text.js";
import { cacheFolders, makeSubstitute, MOUNT_LAYERS, prepareLayer } from "./caches.js";
import type { ConfinedCommand, Confinement, ConfinementOptions, FileView } from "./confinement.js";
import { mountArguments, planMounts, type Substitute } from "./mounts.js";
import { Namespaces, waitForOutput } from "./namespaces.js";
import { proxyVariables } from "./proxy.js";
import { Relays } from "./relays.js";

const PROXY_PORT = 3128;
/** Reads the script from a file descriptor. An argument would be limited in length, and `pkill -f` would match it. */
const READ_SCRIPT = `IFS= read -r -d '' skein_script <&3; exec 3<&-; eval -- "$skein_script"`;

interface Caches {
  layers: Substitute[];
  substitutes: string[];
  variables: Record<string, string>;
}

/** The sandbox on Linux. */
export async function openBubblewrap(options: ConfinementOptions): Promise<Confinement> {
  const { folder } = options;
  const temp = join(folder, "tmp");
  await mkdir(temp, { recursive: true });
  const namespaces = await Namespaces.open(options.env);
  const relays = new Relays(namespaces, options);
  const close = (): Promise<void> => relays.close().then(() => namespaces.close());
  const caches = await openCaches(namespaces, options).catch(async (error: unknown) => {
    await close();
    throw error;
  });

  async function wrap({ script, cwd, files, forwarded }: ConfinedCommand): Promise<string> {
    const [mounts] = await Promise.all([
      mountsFor(files, caches, folder, temp),
      relays.relayOut(PROXY_PORT, (socket) => options.onProxyConnection(socket)),
      // Errors are ignored, because the agent's own server may already have that port, and takes precedence.
      ...forwarded.map((address) =>
        relays
          .relayOut(address.port, (socket) => options.onForwardedConnection(socket, address))
          .catch(() => undefined),
      ),
    ]);
    const { bwrap, bash } = namespaces.programs;
    const words = [
      ...namespaces.entry,
      ...[bwrap, "--unshare-user", "--uid", String(process.getuid?.()), "--gid", String(process.getgid?.())],
      ...["--cap-drop", "ALL", ...mounts, "--chdir", await realpath(cwd)],
      ...[bash, "--norc", "-c", READ_SCRIPT, "bash"],
    ];
    return `exec ${words.map(quoteWord).join(" ")} 3<<<${quoteWord(script)}`;
  }

  const variables = {
    ...caches.variables,
    ...proxyVariables(`http://127.0.0.1:${PROXY_PORT}`),
    GIT_SSH_COMMAND: `ssh -o ControlPath=none -o ProxyCommand='socat - PROXY:127.0.0.1:%h:%p,proxyport=${PROXY_PORT}'`,
    ...Object.fromEntries(["TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR"].map((name) => [name, "/tmp"])),
  };
  return { variables, wrap, isAlive: () => namespaces.isAlive(), close };
}

/**
 * Mounts an overlay on each cache, so that commands can use the user's cached files while their writes stay private.
 */
async function openCaches(
  namespaces: Namespaces,
  { env, home, folder }: ConfinementOptions,
): Promise<Caches> {
  const wanted = cacheFolders(env, home);
  const prepared = await Promise.all(wanted.map((cache) => prepareLayer(cache, folder)));
  const places = prepared.flatMap((one) => one?.layer ?? []);
  const mounting = await namespaces.start("bash", ["--norc", "-c", MOUNT_LAYERS, "bash", ...places]);
  const output = await waitForOutput(mounting, /^finished$/m);

  const caches: Caches = { layers: [], substitutes: [], variables: {} };
  for (const [at, cache] of wanted.entries()) {
    const one = prepared[at];
    if (one && output.includes(`mounted ${one.layer}\n`)) {
      caches.layers.push({ path: one.real, source: join(one.layer, "merged") });
      caches.variables[cache.variable] = cache.path;
    } else {
      const substitute = await makeSubstitute(cache, folder);
      caches.substitutes.push(substitute);
      caches.variables[cache.variable] = substitute;
    }
  }
  return caches;
}

async function mountsFor(files: FileView, caches: Caches, folder: string, temp: string): Promise<string[]> {
  const folders = new Set<string>();
  const links: Substitute[] = [];
  // Bubblewrap cannot mount on a symbolic link, and would create a path that is missing.
  const real = async (paths: string[], keepLinks = false): Promise<string[]> => {
    const found = await Promise.all(
      [...new Set(paths)]
        .map(async (path) => {
          const source = await realpath(path);
          if ((await stat(source)).isDirectory()) folders.add(source);
          if (keepLinks && source !== path) links.push({ path, source });
          return [source];
        })
        .map((finding) => finding.catch(() => [])),
    );
    return [...new Set(found.flat())];
  };
  const fileWith = async (text: string): Promise<string> => {
    const file = join(folder, createHash("sha256").update(text).digest("hex"));
    await writeFile(file, text, { flag: "wx", mode: 0o600 }).catch(() => undefined);
    return file;
  };
  const redacted = files.redacted.map(async ({ path, text }) => {
    const source = await fileWith(text);
    return (await real([path])).map((found) => ({ path: found, source }));
  });

  const emptyFile = await fileWith("");
  const temporary = (await real(["/tmp", "/var/tmp"])).map((path) => ({ path, source: temp }));
  const mounts = planMounts({
    allowRead: await real([...files.allowRead, "/run/current-system", "/run/opengl-driver"], true),
    allowWrite: await real([...files.allowWrite, ...caches.substitutes]),
    denyWrite: await real(files.denyWrite),
    denyRead: await real([...files.denyRead, ...(await hostSockets())]),
    hidden: await real([...files.hidden, "/run"]),
    redacted: (await Promise.all(redacted)).flat(),
    caches: caches.layers,
    temporary,
    links,
  });
  // Bubblewrap would follow a link that an earlier command left where a mount point belongs.
  for (const { path } of mounts.filter((one) => temporary.some((top) => top.path === dirname(one.path)))) {
    const point = join(temp, basename(path));
    if ((await lstat(point).catch(() => undefined))?.isSymbolicLink()) await rm(point, { force: true });
  }
  return mountArguments(mounts, { folders, emptyFile });
}

/** Lists the host's Unix sockets. Each must be hidden, because a read-only mount does not prevent connecting to it. */
async function hostSockets(): Promise<string[]> {
  const table = await readFile("/proc/net/unix", "utf8").catch(() => "");
  return [...table.matchAll(/^(?:\S+ +){7}(\/.*)$/gm)].flatMap(([, path]) => path ?? []);
}
