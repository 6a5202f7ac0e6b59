/** What an agent is told about the sandbox: its rules at the start, and the cause when it blocks a command. */
import { existsSync } from "node:fs";
import { basename } from "node:path";
import { isInside } from "../../platform/paths.js";
import type { FileView } from "../../platform/sandbox/confinement.js";

/** On Linux an agent has a /tmp and a localhost of its own. */
const hasNamespaces = process.platform === "linux";
const HOW_TO_BYPASS = "call it again with dangerouslyDisableSandbox, which needs the user's consent.";

export function describeSandbox(inWorktree: boolean, hosts: string[]): string {
  const temp = hasNamespaces ? "a private /tmp" : "$TMPDIR (not /tmp)";
  const lines = [
    "Bash commands run in a sandbox.",
    inWorktree
      ? `They can write only to this worktree, ${temp} and package caches.`
      : `They can write only to the project, ${temp} and package caches, and not to .git: run git commands that change something outside the sandbox.`,
    "Settings such as .claude and .vscode, and files that an Edit rule restricts, are read-only.",
    inWorktree && "Large installed packages are read-only until you run an install command.",
    hasNamespaces &&
      "That /tmp lasts between your commands, but it is not the one that the file tools and the user see. Your commands share a localhost " +
        "of their own, so you can start a server and call it later; the user's servers are not on it.",
    "Files that a Read rule restricts, other agents' worktrees, credential files, registry tokens and the user's " +
      "sockets, such as Docker's, are hidden.",
    `A connection to a new host waits while the user is asked${hosts.length > 0 ? `; these are allowed: ${hosts.join(", ")}` : ""}.`,
    `If the sandbox blocks a command that you need, ${HOW_TO_BYPASS}`,
  ];
  return lines.filter(Boolean).join(" ");
}

/** The sandbox reports only the hosts that it refused. Other causes are read from what the command printed. */
const BLOCKS: [RegExp, string][] = [
  [
    /Read-only file system|\bEROFS\b|Device or resource busy|couldn't set 'refs\//i,
    "lets a command write only to this worktree or project (but not its protected files), $TMPDIR and package caches",
  ],
  [
    /\b(ENETUNREACH|EAI_AGAIN|ENOTFOUND)\b|Network is unreachable|Could not resolve|failure in name resolution/i,
    "has no network but through the proxy in $HTTPS_PROXY, which this program may not use",
  ],
  [
    /\b(E401|ENEEDAUTH)\b|401 Unauthorized|ERR_PNPM_FETCH_401|\(publickey|could not read Username|Unable to locate credentials/i,
    "hides SSH keys, cloud logins and registry tokens, unless the user allows the file with a rule such as Read(~/.npmrc)",
  ],
  [
    /docker\.sock|Docker daemon|connection to (your authentication )?agent/i,
    "keeps the user's Unix sockets, such as Docker's and ssh-agent's, out of reach",
  ],
  [
    /\bECONNREFUSED\b|Connection refused|Couldn't connect to server|Could not connect to server/i,
    "has, on Linux, a localhost with only the servers that you started. The user can add one of theirs to the sandboxDomains setting, as localhost:PORT",
  ],
  [
    /Operation not permitted|Permission denied|can only add regular files|\b(EPERM|EACCES)\b/i,
    "hides the files that a Read rule restricts, and refuses the user's Unix sockets and writes outside this worktree",
  ],
];

/** These patterns apply even if the command succeeds, as `npm install | tail` does. The others match too often. */
const SURE_BLOCKS = BLOCKS.slice(0, 2);
const MISSING = /No such file|\bENOENT\b|Cannot find|not found|Directory nonexistent/i;
const TEMP_PATH = /(?<![\w./-])(\/var)?\/tmp\/[^\s'":]+/g;

/** If the output suggests that the sandbox blocked something, returns the likely cause and what the agent can do. */
export function explainBlock(output: string, failed: boolean, files?: FileView): string | undefined {
  const cause =
    (failed ? BLOCKS : SURE_BLOCKS).find(([sign]) => sign.test(output))?.[1] ??
    (failed && files && MISSING.test(output) ? whyMissing(output, files) : undefined);
  return (
    cause &&
    `The sandbox may have blocked this: it ${cause}. If the command cannot do without, ${HOW_TO_BYPASS}`
  );
}

/** Explains why a command found a file missing although it exists. */
function whyMissing(output: string, { denyRead, allowRead }: FileView): string | undefined {
  const name = denyRead
    .map((path) => basename(path))
    .find((one) => one === "node_modules" || output.includes(`${one}/`));
  if (name) return `shows ${name} as empty, because a Read rule restricts it`;
  const isHidden = (path: string): boolean => !allowRead.some((shown) => isInside(shown, path));
  const mentioned = hasNamespaces ? output.match(TEMP_PATH) : null;
  const path = mentioned?.find((one) => isHidden(one) && existsSync(one));
  return path && `has a private /tmp, and ${path} is in the user's, which the Read tool sees`;
}
