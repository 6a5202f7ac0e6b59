import { stampDependencies } from "./dependencies.js";
import { copyGeneratedHooks, copyHookTools } from "./hook-tools.js";
import { stampIgnored } from "./ignored-files.js";
import { inspect, keepStrayCommits } from "./inspect.js";
import { populate, type CheckoutScan } from "./populate.js";
import { isScratch, type WorktreeRecord } from "./records.js";
import { setAsideLateFiles, setAsideOf } from "./set-aside.js";
import { WorktreeStore } from "./store.js";
import { submodulesOf } from "./submodules.js";

/**
 * Makes a worktree. The record is written before each step, so that a step can be run again after a kill.
 * Callers hold the record's lock.
 */

/**
 * Makes the folder anew, with the branch at `tip`. It is not ready until `markReady`. Worktrees that were asked
 * for before a scan of their source checkout began share that scan; `askedAt` is from `performance.now()`.
 */
export async function createWorktree(
  store: WorktreeStore,
  draft: WorktreeRecord,
  tip: string,
  signal?: AbortSignal,
  askedAt?: number,
): Promise<{ record: WorktreeRecord; problems: string[]; scan: CheckoutScan }> {
  const { sparseCheckout, maxUntrackedBytes, worktreeSetup } = store.settings();
  const worktree = store.gitOf(draft.slug);
  // The git directory of a folder that the user deleted is about to be replaced, with its stash and branches.
  if (draft.ready && (await worktree.hasGitDirectories()))
    await keepStrayCommits(store, draft, await inspect(store, draft));
  await setAsideLateFiles(store, draft);
  const cleared = { gone: undefined, goneAt: undefined, privateFor: undefined };
  const record = await store.records.write({ ...draft, ...cleared, ready: false, tip });
  const scanning = store.scan(record.from, askedAt);
  scanning.catch(() => undefined);

  const detached = isScratch(record);
  await worktree.erase();
  if (!detached) await store.refs.setBranch(record.slug, record.base, tip);
  const config = await worktree.create(tip, { detached, sparse: detached ? [] : sparseCheckout, signal });
  const checkout = store.checkoutOf(record.slug);
  if (config.hooksFolder) await copyGeneratedHooks(store.repository, config.hooksFolder, checkout.top);
  const [isHidden, scan] = await Promise.all([store.hiddenIn(), scanning]);
  const { problems, ...added } = await populate(store, checkout, scan, {
    // A check and a set-up command run outside the sandbox, where nothing protects a shared file.
    share: !detached && !worktreeSetup?.trim(),
    maxUntrackedBytes,
    isHidden,
    signal,
  });
  await copyHookTools(store.repository, config.hooksPath, checkout.top, isHidden);
  return { record: { ...record, ...added }, problems, scan };
}

/** Notes what the folder holds now. Whatever changes in it afterwards counts as work. */
export async function markReady(store: WorktreeStore, record: WorktreeRecord): Promise<WorktreeRecord> {
  const checkout = store.checkoutOf(record.slug);
  const [stamps, dependencyStamp] = record.throwaway
    ? [{}]
    : await Promise.all([
        stampIgnored(checkout, record, await submodulesOf(checkout.git)),
        stampDependencies(record),
      ]);
  const readyAt = record.readyAt ?? Date.now();
  const ready = { ...record, stamps, dependencyStamp, ready: true, readyAt, tip: undefined };
  await store.records.write(ready);
  await setAsideOf(store, ready).putBack(ready.path);
  return ready;
}
