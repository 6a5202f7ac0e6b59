import { randomUUID } from "node:crypto";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { findBash } from "../process/shells.js";
import { quoteWord } from "../text.js";
import { cacheFolders, makeSubstitute } from "./caches.js";
import type { ConfinedCommand, Confinement, ConfinementOptions } from "./confinement.js";
import { proxyVariables } from "./proxy.js";
import { Listeners } from "./relays.js";

const GLOB_CHARACTERS = /[*?[\]]/g;
const DEVICES = ["stdout", "stderr", "null", "tty", "dtracehelper", "autofs_nowait"].map(
  (name) => `/dev/${name}`,
);
/** On macOS these tools keep their caches in ~/Library, whatever XDG_CACHE_HOME says. */
const LIBRARY_CACHES = ["GOCACHE", "PIP_CACHE_DIR", "UV_CACHE_DIR"];

/** Without a template, macOS's mktemp ignores TMPDIR and uses a folder that the sandbox cannot write. This gives one. */
const MKTEMP = `#!/bin/sh
flags= prefix=tmp
while getopts :dqut: flag; do
  case $flag in
    t) prefix=$OPTARG ;;
    d | q | u) flags="$flags -$flag" ;;
    *) exec /usr/bin/mktemp "$@" ;;
  esac
done
[ "$OPTIND" -le $# ] && exec /usr/bin/mktemp "$@"
exec /usr/bin/mktemp $flags "$TMPDIR/$prefix.XXXXXXXXXX"
`;

/** The sandbox on macOS. Seatbelt has no namespaces, so /tmp and localhost are the user's own. */
export async function openSeatbelt(options: ConfinementOptions): Promise<Confinement> {
  const { env, home, folder } = options;
  const { wrapCommandWithSandboxMacOS } =
    await import("@anthropic-ai/sandbox-runtime/dist/sandbox/macos-sandbox-utils.js");
  const [temp, npmrc, bash] = [join(folder, "tmp"), join(folder, "npmrc"), await findBash(env)];
  const bin = join(folder, "bin");
  await Promise.all([temp, bin].map((path) => mkdir(path, { recursive: true })));
  await writeFile(join(bin, "mktemp"), MKTEMP, { mode: 0o755 });
  const caches = Object.fromEntries(
    await Promise.all(
      cacheFolders(env, home).map(async (one) => [one.variable, await makeSubstitute(one, folder)] as const),
    ),
  );
  // Any program on the machine can reach the port, so the proxy asks for a token.
  const token = randomUUID();
  const listeners = new Listeners();
  const port = await listeners.listenOnLoopback((socket) => options.onProxyConnection(socket, token));

  async function wrap({ script, cwd, files }: ConfinedCommand): Promise<string> {
    // A file cannot be shown with other content here, so npm is pointed to the copy.
    const copy = files.redacted.find(({ path }) => path === options.npmrc);
    if (copy) await writeFile(npmrc, copy.text, { mode: 0o600 });
    const writable = [...files.allowWrite, temp, ...Object.values(caches)];
    const unreadable = [...files.hidden, ...files.denyRead, ...files.redacted.map(({ path }) => path)];
    const shown = files.allowRead.filter(
      (path) => !files.denyRead.some((one) => `${path}/`.startsWith(`${one}/`)),
    );
    const request = {
      // The library sets TMPDIR to a folder of its own, after any variables that it is given.
      command: `export TMPDIR=${quoteWord(temp)} PATH=${quoteWord(bin)}:"$PATH"\n${script}`,
      binShell: bash,
      setEnvVars: copy && { npm_config_userconfig: npmrc },
      needsNetworkRestriction: true,
      httpProxyPort: port,
      proxyAuthToken: token,
      allowLocalBinding: true,
      allowUnixSockets: [temp],
      // The library reads `[id]` in a path as a pattern. In a path to hide, `?` stands in for each such character. A
      // path to protect from writes cannot be a pattern, so its nearest plain ancestor is protected.
      readConfig: {
        denyOnly: [dirname(folder), ...unreadable].map((path) => path.replace(GLOB_CHARACTERS, "?")),
        allowWithinDeny: [...shown, ...writable, npmrc, bin],
      },
      writeConfig: {
        allowOnly: [...DEVICES, ...writable],
        denyWithinAllow: files.denyWrite.map(plainAncestor),
      },
    };
    return asIfIn(cwd, () => wrapCommandWithSandboxMacOS(request));
  }

  const variables = {
    ...caches,
    ...Object.fromEntries(LIBRARY_CACHES.map((name) => [name, join(temp, name)])),
    ...proxyVariables(`http://srt:${token}@127.0.0.1:${port}`),
  };
  return { variables, wrap, isAlive: () => true, close: () => Promise.resolve(listeners.close()) };
}

/**
 * The library protects names such as `.vscode` and `.git/config` below the process's folder, and has no option for
 * another. In the editor that folder is `/`, so `git init` would fail even in TMPDIR. `work` must be synchronous.
 */
function asIfIn<T>(folder: string, work: () => T): T {
  const original = Object.getOwnPropertyDescriptor(process, "cwd") ?? {};
  process.cwd = () => folder;
  try {
    return work();
  } finally {
    Object.defineProperty(process, "cwd", original);
  }
}

function plainAncestor(path: string): string {
  const at = path.search(GLOB_CHARACTERS);
  return at < 0 ? path : dirname(path.slice(0, at + 1));
}
