import { spawnSync } from "node:child_process";
import { chmodSync } from "node:fs";
import { delimiter, join } from "node:path";
import { folder } from "./scratch.js";

/** Skips, saying so, where there is no sandbox. It asks the system, so that a fault of Skein's is no skip. */
export function needsSandbox(test: { skip(): never }) {
  if (process.platform === "darwin") return;
  const flags = "--unshare-user --unshare-pid --unshare-net --ro-bind / / --dev /dev --proc /proc";
  const trial = spawnSync("bwrap", `${flags} socat -V`.split(" "), { encoding: "utf8" });
  if (trial.status === 0) return;
  console.warn(`SKIPPED: the sandbox cannot start here: ${trial.error?.message ?? trial.stderr}`);
  test.skip();
}

/** A PATH on which these shell lines run before bubblewrap does. */
export function pathWithBubblewrapAfter(lines: string) {
  const dir = folder({ bwrap: `#!/bin/sh\n${lines}\nPATH=\${PATH#*:} exec bwrap "$@"\n` });
  chmodSync(join(dir, "bwrap"), 0o755);
  return `${dir}${delimiter}${process.env.PATH}`;
}

/** Bubblewrap fails as it does where user namespaces are forbidden. */
export const pathWithBrokenSandbox = () =>
  pathWithBubblewrapAfter("echo 'bwrap: No permissions to create new namespace' >&2; exit 1");
