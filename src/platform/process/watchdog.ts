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

export interface Watchdog {
  watch(pid: number): void;
  forget(pid: number): void;
  close(): Promise<void>;
}

/**
 * Starts a small process that ends the watched groups when Skein dies, which it detects by a closed pipe. Cleaning up
 * on resume is not enough: once a group's first process has exited, nothing proves that the rest are Skein's.
 */
export async function startWatchdog(env: Environment): Promise<Watchdog> {
  const args = ["--norc", "-c", SCRIPT, "skein-warden"];
  const watchdog = await startGroup({ file: await findBash(env), args, cwd: "/", env: { PATH: env.PATH } });
  watchdog.stdout.resume();
  watchdog.stderr.resume();
  return {
    watch: (pid) => void watchdog.stdin.write(`watch ${pid}\n`),
    forget: (pid) => void watchdog.stdin.write(`forget ${pid}\n`),
    async close() {
      watchdog.stdin.end();
      await watchdog.exited;
    },
  };
}
