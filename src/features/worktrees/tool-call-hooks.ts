/** What happens around the tool calls of an agent that works in a worktree. */
import { join, relative, sep } from "node:path";
import * as z from "zod";
import type { CallHooks } from "../../kernel/session/feature.js";
import { locate, placeOf } from "../../kernel/tools/working-folder.js";
import { isInside } from "../../platform/paths.js";
import { someOf } from "../../protocol/landing.js";
import { ignoredAmong, isGenerated, newIgnoredWork } from "./ignored-files.js";
import type { WorktreeRecord } from "./records.js";
import { SessionWorktrees } from "./session-worktrees.js";
import { WorktreeStore } from "./store.js";

const COMMAND_TOOLS = ["Bash", "TaskOutput"];
const FILE_TOOLS = ["Edit", "Write"];
const NOW_WRITABLE =
  "The installed packages were read-only, because other worktrees shared them. This worktree now has its own copies: run the command again as it is, in the sandbox.";

const callInput = z.object({ command: z.string().optional(), file_path: z.string().optional() }).catch({});

const describeIgnored = (paths: string[]): string =>
  `Git ignores ${someOf(paths)}, so it will not land with your work. If it belongs in the project, add it with \`git add -f\`. If not, mention it in your report.`;

/** Errors from git do not stop the agent here. They are reported when its work is committed. */
export function worktreeCallHooks(worktrees: SessionWorktrees): CallHooks {
  const { store, journal } = worktrees;
  /** The absolute paths of the ignored files, made by commands, that agents have already been warned about. */
  const reported = new Set<string>();

  async function warnOfNewIgnoredFiles({ slug, path: top }: WorktreeRecord): Promise<string | undefined> {
    const record = await store.records.read(slug);
    if (!record?.ready || record.throwaway) return undefined;
    const found = await newIgnoredWork(store.checkoutOf(slug), record);
    const fresh = found.filter((path) => !reported.has(join(top, path)));
    for (const path of fresh) reported.add(join(top, path));
    return fresh.length > 0 ? describeIgnored(fresh) : undefined;
  }

  return {
    async beforeCall({ agentId }, { tool, input }, signal) {
      const record = worktrees.recordFor(agentId);
      if (!record) return undefined;
      const { command = "", file_path = "" } = callInput.parse(input);
      const mayWritePackages = FILE_TOOLS.includes(tool)
        ? isDependencyPath(file_path)
        : (tool === "Bash" || tool === "PowerShell") && mayChangeDependencies(command);
      if (mayWritePackages) await worktrees.makePrivate(agentId, signal);
      if (COMMAND_TOOLS.includes(tool)) await store.sync(record.slug).catch(() => undefined);
      return undefined;
    },
    async afterCall({ agentId }, { tool, input }, { text, isError }, signal) {
      const record = worktrees.recordFor(agentId);
      if (!record) return undefined;
      const { file_path } = callInput.parse(input);
      if (FILE_TOOLS.includes(tool) && file_path && !isError)
        return noteWritten(
          store,
          record,
          locate(placeOf(journal.tree, agentId, worktrees.checkout), file_path),
        );
      if (!COMMAND_TOOLS.includes(tool)) return undefined;
      await store.sync(record.slug).catch(() => undefined);
      if (showsRefusedWrite(text) && (await worktrees.makePrivate(agentId, signal))) return NOW_WRITABLE;
      return warnOfNewIgnoredFiles(record).catch(() => undefined);
    },
  };
}

/** Records that an agent wrote a file with a file tool. If git ignores the file, it returns a warning, once. */
async function noteWritten(
  store: WorktreeStore,
  worktree: WorktreeRecord,
  file: string,
): Promise<string | undefined> {
  if (worktree.throwaway || !isInside(worktree.path, file)) return undefined;
  const path = relative(worktree.path, file).replaceAll(sep, "/");
  const isIgnored = (await ignoredAmong(store.checkoutOf(worktree.slug).git, [path])).length > 0;
  // The agent may add an ignore rule later, and the file would then pass for build output.
  if (!isIgnored && !isGenerated(path)) return undefined;
  return store.changing(worktree.branch, async (record) => {
    if (record.written.includes(path)) return undefined;
    await store.records.write({ ...record, written: [...record.written, path] });
    return isIgnored ? describeIgnored([path]) : undefined;
  });
}

const PACKAGE_TOOL =
  /^(npm|pnpm|yarn|bun|deno|lerna|rush|composer|bundle|pip[\d.]*|uv|poetry|pdm|pipenv|hatch|make|just)$/;
const CHANGING_VERB =
  /^(i|in|ci|it|cit|add|rm|r|un|remove|up|update|upgrade|dedupe|ddp|prune|rebuild|rb|link|ln|unlink|sync|fix|patch.*|approve-builds|.*install.*|bootstrap|setup|deps)$/;
const INSTALLER =
  /^(patch-package|electron-rebuild|pip-sync|virtualenv|ensurepip|(install|setup|bootstrap)[\w-]*\.(sh|ps1|py|[cm]?js))$/;
const FILE_CHANGER = /^(rm|mv|cp|tee|patch|touch|chmod|ln|-delete|remove-item|set-content)$/;
const EDITS_IN_PLACE = /\b(sed|perl)\s(.*\s)?(-[a-zA-Z]*i|--in-place)/;
const IN_DEPENDENCIES = /node_modules|site-packages|\b(vendor|\.yarn)[\\/]|\.(skein-)?venv\b/;
const REFUSED_WRITE = /Read-only file system|resource busy|Operation not permitted|\b(EROFS|EBUSY|EPERM)\b/i;

function isDependencyPath(path: string): boolean {
  return IN_DEPENDENCIES.test(path);
}

/** Whether a command's output shows that the sandbox refused it a write to an installed package. */
function showsRefusedWrite(output: string): boolean {
  return output.split("\n").some((line) => REFUSED_WRITE.test(line) && isDependencyPath(line));
}

/**
 * Whether a command line may write to installed packages. A false positive only costs a copy. This is not a permission
 * check: the sandbox blocks any write that it misses.
 */
export function mayChangeDependencies(line: string): boolean {
  if (/>\s*\S*(node_modules|site-packages)[\\/]/.test(line)) return true;
  return line.split(/[;&|\n()`]+/).some((command) => {
    const words = command
      .toLowerCase()
      .split(/[\s"']+/)
      .filter(Boolean);
    const names = words.map((word) => word.replace(/^.*[\\/]|\.(exe|cmd)$|@[\w.]+$/g, ""));
    if (names.some((name) => INSTALLER.test(name))) return true;
    if (names.includes("prisma") && names.some((name) => name === "generate" || name === "migrate"))
      return true;
    if (names.includes("git") && names.includes("clean")) return true;
    const changesFiles = names.some((name) => FILE_CHANGER.test(name)) || EDITS_IN_PLACE.test(command);
    if (changesFiles && isDependencyPath(command)) return true;
    const at = names.findIndex((name) => PACKAGE_TOOL.test(name));
    if (at < 0) return false;
    const rest = words.slice(at + 1).filter((word) => !word.startsWith("-"));
    // Yarn alone installs, and `uv run` brings the environment up to date first.
    if (names[at] === "yarn" && rest.length === 0) return true;
    return (names[at] === "uv" && rest.includes("run")) || rest.some((word) => CHANGING_VERB.test(word));
  });
}
