import type { Environment } from "../environment.js";
import { startGroup } from "./process-group.js";
import { findBash } from "./shells.js";

const SCRIPT = `
exec >/dev/null 2>&1
groups=" "
while read -r verb id; do
  if [ "$verb" = watch ]; then groups="$groups$id "; else groups="\${groups/ $id / }"; fi
done
signal() { local left=; for id in $groups; do kill -s "$1" -- "-$id" && left="$left $id"; done; groups=$left; }
signal TERM
for _ in {1..20}; do [ -z "$groups" ] && exit; sleep 0.1; signal 0; done
signal KILL
`;

export interface Warden {
  watch(pid: number): void;
  forget(pid: number): void;
  close(): Promise<void>;
}

/**
 * A small process that ends the watched groups when the host dies, which it learns from a pipe that closes.
 * A resume cannot do all of that: once a group's first process has gone, nothing proves whose the rest is.
 */
export async function startWarden(env: Environment): Promise<Warden> {
  const args = ["--norc", "-c", SCRIPT, "skein-warden"];
  const warden = await startGroup({ file: await findBash(env), args, cwd: "/", env: { PATH: env.PATH } });
  warden.stdout.resume();
  warden.stderr.resume();
  return {
    watch: (pid) => void warden.stdin.write(`watch ${pid}\n`),
    forget: (pid) => void warden.stdin.write(`forget ${pid}\n`),
    async close() {
      warden.stdin.end();
      await warden.exited;
    },
  };
}
