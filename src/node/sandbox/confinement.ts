import { homedir } from "node:os";
import { dirname } from "node:path";
import type { SandboxRuntimeConfig } from "@anthropic-ai/sandbox-runtime";
import type { Environment } from "../../core/commands/environment.js";
import { messageOf } from "../../core/errors.js";
import { oneLine } from "../../core/text.js";
import { Semaphore, within } from "../../core/waiting.js";
import { startGroup } from "../shell/process-group.js";
import { findBash, findProgram } from "../shell/shells.js";

/** Paths, never patterns. */
export type FilePolicy = Pick<SandboxRuntimeConfig["filesystem"], "allowWrite" | "denyWrite" | "denyRead">;

const PROBE_MS = 30_000;
const NO_FILES: FilePolicy = { allowWrite: [], denyWrite: [], denyRead: [] };
const GLOB_CHARACTERS = /[*?[\]]/g;
/** The library starts its two relays to the proxy inside the sandbox, and does not wait until they listen. */
const AWAIT_RELAYS =
  "(for _ in {1..500}; do : <>/dev/tcp/127.0.0.1/3128 <>/dev/tcp/127.0.0.1/1080 && break; sleep 0.01; done) 2>/dev/null; ";

// The library keeps one configuration and one proxy for the process, so its users share this record of them.
const domainsOf = new Map<Confinement, string[]>();
const turns = new Semaphore(1);

/** One session's use of `@anthropic-ai/sandbox-runtime`, which is loaded for the first command. */
export class Confinement {
  constructor(private readonly env: Environment) {}

  /** A shell command that runs `command` confined. The proxy starts only if some host may be reached. */
  async wrap(command: string, policy: FilePolicy, domains: string[]): Promise<string> {
    // By their full paths, since an agent's PATH may lead into its worktree.
    const [bash, bwrapPath, socatPath] = await Promise.all([
      findBash(this.env),
      findProgram(this.env, "bwrap"),
      findProgram(this.env, "socat"),
    ]);
    if (process.platform === "linux" && !bwrapPath) throw new Error("bubblewrap is not installed.");
    const confined = await turns.run(async () => {
      const { SandboxManager, getDefaultWritePaths } = await import("@anthropic-ai/sandbox-runtime");
      domainsOf.set(this, domains);
      const allowedDomains = domains.filter((one) =>
        [...domainsOf.values()].every((own) => own.includes(one)),
      );
      const config: SandboxRuntimeConfig = {
        network: { allowedDomains, deniedDomains: [], allowLocalBinding: true },
        filesystem: NO_FILES,
        // It would search Skein's own directory for files to protect, and none of that is writable.
        ripgrep: { command: "true" },
        bwrapPath,
        socatPath,
      };
      if (allowedDomains.length > 0) await SandboxManager.initialize(config);
      SandboxManager.updateConfig(config);
      const inHome = getDefaultWritePaths().filter((path) => path.startsWith(`${homedir()}/`));
      const filesystem = {
        allowWrite: policy.allowWrite,
        // The library takes `[id]` for a pattern. It matches one that hides, and drops one that guards.
        denyWrite: [...policy.denyWrite.map(plainAncestor), ...inHome],
        denyRead: policy.denyRead.map((path) => path.replace(GLOB_CHARACTERS, "?")),
      };
      const relayed = process.platform === "linux" && allowedDomains.length > 0;
      return SandboxManager.wrapWithSandbox(`exec 2>&1; ${relayed ? AWAIT_RELAYS : ""}${command}`, bash, {
        filesystem,
      });
    });
    return process.platform === "linux" ? despiteMovingBranches(confined) : confined;
  }

  /** Runs a command in the sandbox. Undefined if that works; otherwise why not, and what to do. */
  async problem(domains: string[]): Promise<string | undefined> {
    if (process.platform !== "linux" && process.platform !== "darwin") {
      return "This system has neither bubblewrap nor Seatbelt.";
    }
    try {
      const args = ["-c", await this.wrap("true", NO_FILES, domains)];
      const group = await startGroup({ file: "/bin/sh", args, cwd: "/", env: this.env });
      let said = "";
      group.stderr.on("data", (chunk) => (said += String(chunk)));
      group.stdout.resume();
      const ended = await within(group.exited, PROBE_MS);
      await group.end();
      if (!ended || (await group.exited) !== 0) throw new Error(said || "A trial command did not succeed.");
      return undefined;
    } catch (error) {
      const advice = " Install the bubblewrap and socat packages, and allow unprivileged user namespaces.";
      return `${oneLine(messageOf(error)).replace(/\.$/, "")}.${process.platform === "linux" ? advice : ""}`;
    }
  }

  close(): Promise<void> {
    return turns.run(async () => {
      if (!domainsOf.delete(this) || domainsOf.size > 0) return;
      const { SandboxManager } = await import("@anthropic-ai/sandbox-runtime");
      await SandboxManager.reset();
    });
  }
}

/**
 * Other agents' branches are mounted read-only, and one may be deleted or replaced while bubblewrap mounts it.
 * The command has then not begun, so it is safe to try again. Its own errors go to its output, never to `skein_said`.
 */
function despiteMovingBranches(bwrap: string): string {
  const end = bwrap.indexOf(" --dev /dev ") + 1;
  const mounts = bwrap.slice(0, end).replace(/--ro-bind (?=('[^']*|\S*)\/refs\/heads\/)/g, "--ro-bind-try ");
  return `for skein_try in 1 2 3 4 5; do
    { skein_said=$(${mounts}${bwrap.slice(end)} 2>&1 >&3 3>&-); } 3>&1
    skein_status=$?
    case $skein_said in bwrap:*/refs/heads/*) ;; *) break ;; esac
  done
  [ -z "$skein_said" ] || printf '%s\\n' "$skein_said" >&2
  exit $skein_status`;
}

function plainAncestor(path: string): string {
  const at = path.search(GLOB_CHARACTERS);
  return at < 0 ? path : dirname(path.slice(0, at + 1));
}
