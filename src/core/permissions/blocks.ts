/** A sandbox does not say what it refused, so the cause is read from what the command printed. */

const BLOCKS: [RegExp, string][] = [
  [
    /Read-only file system|\bEROFS\b|Device or resource busy|couldn't set 'refs\//i,
    "lets a command write only to this worktree (but not its protected files), $TMPDIR and your own branch",
  ],
  [
    /\b(ENETUNREACH|EAI_AGAIN|ENOTFOUND)\b|Network is unreachable|Could not resolve|failure in name resolution|blocked by network allowlist|host is not on the allow list|tunnel failed, response 403|403 from proxy|returned error: 403|\bE403\b/i,
    "has no network, but for the hosts in the sandboxDomains setting",
  ],
  [
    /\bECONNREFUSED\b|Connection refused|Couldn't connect to server|Could not connect to server/i,
    "has no network, and on Linux gives each command a localhost of its own, so start a server and use it in one command",
  ],
  [
    /Operation not permitted|Permission denied|can only add regular files|\b(EPERM|EACCES)\b/i,
    "hides the files that a Read rule restricts, and refuses Unix sockets and writes outside this worktree",
  ],
];

/** These also explain a command that succeeds, as `npm install | tail` does. The others are too common. */
const SURE_BLOCKS = BLOCKS.slice(0, 2);
const MISSING = /No such file|\bENOENT\b|Cannot find|not found/i;
/** Git takes this lock to delete any ref, and newer versions delete one after each commit. */
const PACKED_REFS = /^error: Unable to create '.*packed-refs\.lock'.*$/gm;

/**
 * If a sandboxed command's output looks like a block: the cause, and what the agent can do.
 * `hidden` has the names of what Read rules hide. Such a folder just looks empty.
 */
export function explainBlock(output: string, failed: boolean, hidden: string[] = []): string | undefined {
  const rest = output.replace(PACKED_REFS, "");
  const missed =
    failed &&
    MISSING.test(rest) &&
    hidden.find((name) => name === "node_modules" || rest.includes(`${name}/`));
  const cause =
    (failed ? BLOCKS : SURE_BLOCKS).find(([sign]) => sign.test(rest))?.[1] ??
    (missed && `shows ${missed} as empty, because a Read rule restricts it`);
  if (cause) {
    return `The sandbox may have blocked this: it ${cause}. If the command cannot do without, call it again with dangerouslyDisableSandbox, which needs the user's consent.`;
  }
  if (rest === output) return undefined;
  return "The packed-refs.lock error means only that git cannot delete a ref in the sandbox. It does not stop a commit.";
}
