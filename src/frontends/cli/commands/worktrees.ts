import { dirname } from "node:path";
import { homesOf, readSetup } from "../../../features/config/index.js";
import { hiddenBy, openWorktreeStore, type WorktreeStore } from "../../../features/worktrees/index.js";
import { shellEnvironment } from "../../../kernel/setup/providers.js";
import { plural } from "../../../protocol/format.js";
import { describeLeftBehind, someOf, type FileChange } from "../../../protocol/landing.js";
import { projectOptions, type CommandContext, type Flags } from "../common/flags.js";
import { fit, printTable } from "../screen/layout.js";

async function openStore(flags: Flags): Promise<WorktreeStore> {
  const options = projectOptions(flags);
  const { settings, rules } = await readSetup(options, true);
  const env = shellEnvironment(process.env, settings);
  return openWorktreeStore({
    cwd: options.cwd,
    skeinHome: homesOf(env).skeinHome,
    env,
    settings: () => settings,
    hiddenPaths: () => hiddenBy(rules, options.cwd, env),
  });
}

function describeChanges(changes: FileChange[]): string {
  const lines = (field: "added" | "removed"): number =>
    changes.reduce((sum, file) => sum + (file[field] ?? 0), 0);
  return changes.length > 0
    ? `${plural(changes.length, "file")} +${lines("added")} -${lines("removed")}`
    : "none";
}

function publicFields(worktree: Awaited<ReturnType<WorktreeStore["list"]>>[number]): object {
  const { branch, path, base, state, sessionId, agentId, description, changes, leftBehind, problem } =
    worktree;
  return { branch, path, base, state, sessionId, agentId, description, changes, leftBehind, problem };
}

export async function worktrees({ flags, out }: CommandContext): Promise<void> {
  const all = await (await openStore(flags)).list();
  if (flags.json) return out.json({ worktrees: all.map(publicFields) });
  if (all.length === 0) return out.say("No agent has a worktree of this repository.");
  printTable(
    out,
    ["BRANCH", "STATE", "CHANGES", "SESSION", "AGENT"],
    all.map(({ branch, state, changes, problem, sessionId, description }) => [
      branch,
      state,
      problem ? "unknown" : describeChanges(changes),
      sessionId,
      fit(description, 60),
    ]),
  );
  out.say(`\nThey are in ${dirname(all[0]?.path ?? "")}`, "dim");
  for (const { branch, problem, leftBehind } of all)
    if (problem || leftBehind.length > 0)
      out.say(`${branch}: ${problem ?? describeLeftBehind(leftBehind)}`, "yellow");
}

export async function discard({ flags, args: [name = ""], out }: CommandContext): Promise<void> {
  const store = await openStore(flags);
  const { branch } = await store.find(name);
  const leftBehind = await store.discard(branch);
  if (flags.json) return out.json({ branch, ...(leftBehind.length > 0 && { leftBehind }) });
  const names = leftBehind.map(({ name }) => name);
  const also = names.length > 0 ? `, with ${someOf(names, 20)}` : "";
  out.say(`Discarded ${branch}${also}. To bring it back: skein worktrees restore ${branch}`);
}

export async function restore({ flags, args: [name = ""], out }: CommandContext): Promise<void> {
  const { branch, path } = await (await openStore(flags)).restore(name);
  if (flags.json) out.json({ branch, path });
  else out.say(`Restored ${branch}, in ${path}`);
}
