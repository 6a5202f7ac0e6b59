import { join } from "node:path";
import type { BetaFileMetadata } from "@anthropic-ai/sdk/resources/beta/files";
import { advanceBranch, commitWork } from "../../features/worktrees/index.js";
import { backoffMs } from "../../kernel/budget/backoff.js";
import { sleep } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import type { Git } from "../../platform/git/git.js";
import {
  amend,
  differences,
  mergeOnto,
  stage,
  withIndex,
  type Difference,
} from "../../platform/git/trees.js";
import { foldersAbove } from "../../platform/git/working-tree.js";
import { someOf } from "../../protocol/landing.js";
import type { RemoteOutcome } from "../../protocol/remote.js";
import { draftAfter } from "./container.js";
import { projectRootOf, remoteSessionOf, type AttachedAgent } from "./context.js";
import { canLeaveProject, decideChangedFile } from "./permissions.js";
import { isRemoteError, type CallOptions } from "./requests.js";
import { localPath } from "./tool-calls.js";
import { ignoredIn } from "./uploads.js";

/** How many times to list the outputs. A file appears in the list some seconds after it is written. */
const LOOKS = 6;
const LOOKS_FOR_DRAFT = 4;
/** Makes git reject any file name that means `.git` on some file system. */
const GUARDED = ["-c", "core.protectNTFS=true", "-c", "core.protectHFS=true"];
const GITLINK = "160000";

interface AppliedPatch {
  /** `source` plus the accepted changes. Absent if there are none, unless earlier changes must be undone. */
  commit?: string;
  refused: { path: string; why: string }[];
  /** Folders that are git repositories of their own in the container, so the patch has none of their files. */
  nested: string[];
}

/**
 * Downloads a remote agent's changes, which are untrusted, into its worktree, and journals the result.
 * Resolves to the agent's final outcome, which is a failure unless all its work has arrived.
 */
export async function importRemoteChanges(
  context: AttachedAgent,
  given: RemoteOutcome,
  call: CallOptions,
): Promise<RemoteOutcome> {
  const { journal, api, settings, saveOutput, agentId, remoteId, state } = context;
  const remarks: string[] = [];
  const isDeleted = state.endedBy === "deleted";
  const mayHaveWork = !journal.agent(agentId).readOnly && (state.isUnsaved || state.savedFile !== undefined);
  // A user who stops an agent does not want to be asked about it.
  const mayAsk = given.status !== "halted";

  async function importPatch({ id, size_bytes: bytes }: BetaFileMetadata): Promise<AppliedPatch> {
    const { maxRemoteBytes } = settings();
    if (bytes > maxRemoteBytes)
      throw new Error(`They take ${bytes} bytes, and "maxRemoteBytes" allows ${maxRemoteBytes}.`);
    const patch = await api.download(id, call);
    const applied = await applyPatch(context, patch, (paths) =>
      permittedPaths(context, paths, mayAsk, call.signal),
    );
    const refused = applied.refused.map(({ path, why }) => `${path} (${why})`);
    if (refused.length > 0) {
      const kept = await saveOutput(`${agentId}-changes-${id}`, patch);
      remarks.push(`These changes were not taken: ${someOf(refused, 20)}. All that it sent is in ${kept}`);
    }
    const conflicts = applied.commit ? await mergeIntoWorktree(context, applied.commit, call.signal) : [];
    if (conflicts.length > 0)
      remarks.push(
        `Its worktree was edited meanwhile, and now has conflict markers in ${someOf(conflicts, 20)}.`,
      );
    return applied;
  }

  let applied: AppliedPatch | undefined;
  let problem: string | undefined;
  try {
    const file = mayHaveWork && !isDeleted ? await findPatch(context, call) : undefined;
    applied = file && (await importPatch(file));
    if (isDeleted && given.status !== "reported") problem = "Its changes went with its remote session.";
    else if (mayHaveWork && !file) problem = "None of its changes could be fetched.";
    else if (file && (state.isUnsaved || file.filename !== state.savedFile))
      problem = "It did not save at its end, so its latest changes may be missing.";
    else if (applied?.nested.length)
      problem = `What it has in ${someOf(applied.nested, 20)} is in a git repository of its own, and comes back only once that .git is removed.`;
  } catch (error) {
    if (call.signal.aborted || isRemoteError(error, "temporary")) throw error;
    problem = `Its changes could not be fetched: ${messageOf(error)}`;
  }
  if (problem && !isDeleted) {
    const next = state.endedBy ? "" : ", and a message to the agent goes on with it";
    problem += ` Its remote session, ${remoteId}, is kept${next}.`;
  }
  for (const text of [problem ?? [], remarks].flat()) journal.notice("warning", text, agentId);
  const outcome = withRemarks(given, problem, remarks);
  journal.record({ type: "remote.fetched", agentId, commit: applied?.commit, outcome, isSafe: !problem });
  return outcome;
}

/** Finds the agent's last save or, if it has worked since, the draft that follows that save. */
async function findPatch(context: AttachedAgent, call: CallOptions): Promise<BetaFileMetadata | undefined> {
  const { api, settings, remoteId } = context;
  const { savedFile, isUnsaved } = context.state;
  for (let look = 1; ; look++) {
    const files = await api.outputs(remoteId, call);
    const saved = files.find(({ filename }) => filename === savedFile);
    const draft = files.find(({ filename }) => filename === draftAfter(savedFile));
    if (saved && !isUnsaved) return saved;
    // The listed draft may be an old one, so the newest is given time to appear.
    if (look >= (isUnsaved ? LOOKS_FOR_DRAFT : LOOKS)) return isUnsaved ? (draft ?? saved) : undefined;
    await sleep(backoffMs(look, settings().retryDelayMs), call.signal);
  }
}

/** Merges what is new in `commit` into the agent's worktree, and resolves to the paths that conflict. */
async function mergeIntoWorktree(
  context: AttachedAgent,
  commit: string,
  signal: AbortSignal,
): Promise<string[]> {
  const { journal, worktrees, store, agentId } = context;
  const { source, fetched = source } = remoteSessionOf(context, agentId);
  await worktrees.prepare(agentId, signal);
  const { worktree } = journal.agent(agentId);
  if (!worktree) throw new Error("No worktree could be made for them.");
  const { repository } = store;
  const record = await store.find(worktree.branch);
  return store.records.changing(record.slug, async () => {
    const { tip } = await commitWork(store, record);
    const { tree, conflicts } = await mergeOnto(repository.git, tip, fetched, commit);
    await advanceBranch(store, record, await repository.git.commitTree(tree, [tip], record.description));
    return conflicts;
  });
}

/** A shell command can change any file, so the rules about paths are checked against the changed files. */
async function permittedPaths(
  context: AttachedAgent,
  paths: string[],
  mayAsk: boolean,
  signal: AbortSignal,
): Promise<string[]> {
  const { gate, agentId, state } = context;
  const [rights, top] = await Promise.all([gate.rightsOf(agentId), projectRootOf(context, agentId)]);
  const approved = new Set(
    state.confirmed.flatMap(({ tool, input: { file_path } }) =>
      tool !== "Read" && typeof file_path === "string" ? localPath(file_path, top) : [],
    ),
  );
  const decisions = new Map(paths.map((path) => [path, decideChangedFile(path, rights)]));
  const toAsk = paths.filter((path) => decisions.get(path) === "ask" && !approved.has(join(top, path)));
  const accesses = toAsk.map((path) => ({ kind: "write", path: join(top, path) }) as const);
  const preview = `The remote agent changed these files. Allow this to copy the changes into its worktree:\n${toAsk.join("\n")}`;
  const isAllowed =
    mayAsk &&
    toAsk.length > 0 &&
    (await gate.authorize({ agentId, tool: "Edit", accesses, preview }, signal)).allowed;
  const barred = new Set(isAllowed ? [] : toAsk);
  return paths.filter((path) => decisions.get(path) !== "deny" && !barred.has(path));
}

/** Applies a patch in git's object store only. `permitted` picks the paths that may change. */
async function applyPatch(
  context: AttachedAgent,
  patch: Buffer,
  permitted: (paths: string[]) => Promise<string[]>,
): Promise<AppliedPatch> {
  const { sent, source, fetched } = remoteSessionOf(context, context.agentId);
  const repository = context.store.repository.git;
  const text = patch.toString("latin1");
  if (!/^diff --git /m.test(text)) return { commit: fetched && source, refused: [], nested: [] };
  const { maxRemoteBytes } = context.settings();
  const inflated = [...text.matchAll(/^(?:literal|delta) (\d+)$/gm)].reduce(
    (sum, [, size]) => sum + Number(size),
    0,
  );
  if (inflated > maxRemoteBytes)
    throw new Error(`They would take ${inflated} bytes, and "maxRemoteBytes" allows ${maxRemoteBytes}.`);

  // Changes come as a patch, not a bundle, so that no tree or commit made by the sender enters the repository.
  const { tree, ignored } = await withIndex(repository, async (git) => {
    await git.run(["read-tree", sent]);
    await git.run([...GUARDED, "apply", "--cached", "--whitespace=nowarn", "-"], { input: patch });
    return { tree: await git.text(["write-tree"]), ignored: await ignoredIn(git) };
  });
  const [changes, held] = await Promise.all([
    differences(repository, sent, tree),
    differences(repository, sent, source),
  ]);
  const withheld = new Set(held.map(({ path }) => path.toLowerCase()));
  const withheldFolders = new Set([...withheld].flatMap(foldersAbove));
  const faults = new Map<string, string>();
  for (const change of changes) {
    const path = change.path.toLowerCase();
    const displaces =
      [path, ...foldersAbove(path)].some((one) => withheld.has(one)) ||
      (change.new && withheldFolders.has(path));
    const fault = displaces
      ? "a withheld file is there"
      : ignored.has(change.path)
        ? "git ignores it"
        : await faultIn(repository, change);
    if (fault) faults.set(change.path, fault);
  }
  const sound = changes.filter(({ path }) => !faults.has(path));
  const allowed = new Set(await permitted(sound.map(({ path }) => path)));
  const taken = sound.filter(({ path }) => allowed.has(path));
  const refused = changes
    .filter(({ path }) => !allowed.has(path))
    .map(({ path }) => ({ path, why: faults.get(path) ?? "it may not write there" }));
  const nested = changes.filter((change) => change.new?.startsWith(GITLINK)).map(({ path }) => path);
  if (taken.length === 0) return { commit: fetched && source, refused, nested };
  return { commit: await amend(repository, source, (git) => stage(git, taken, "new")), refused, nested };
}

async function faultIn(git: Git, { path, old, new: now }: Difference): Promise<string | undefined> {
  if (path.includes("\uFFFD")) return "its name is not UTF-8";
  if ([old, now].some((side) => side?.startsWith(GITLINK)) || path.toLowerCase() === ".gitmodules")
    return "submodules cannot be changed remotely";
  const [mode, id = ""] = now?.split(" ") ?? [];
  if (mode !== "120000") return undefined;
  return canLeaveProject(path, await git.text(["cat-file", "blob", id]))
    ? "a link that leads out of the project"
    : undefined;
}

function withRemarks(outcome: RemoteOutcome, problem: string | undefined, remarks: string[]): RemoteOutcome {
  const notes = [outcome.status === "halted" ? (problem ?? []) : [], remarks]
    .flat()
    .map((remark) => `[Skein: ${remark}]`);
  const text = [outcome.text, ...notes].filter(Boolean).join("\n\n");
  if (problem === undefined || outcome.status === "halted") return { ...outcome, text };
  return {
    status: "failed",
    reason: outcome.status === "failed" ? `${outcome.reason} ${problem}` : problem,
    text,
  };
}
