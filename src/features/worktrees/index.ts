import { realpath } from "node:fs/promises";
import * as z from "zod";
import type { Journal } from "../../kernel/journal/journal.js";
import { sessionRules } from "../../kernel/permissions/rules.js";
import type { Feature, ToolCall } from "../../kernel/session/feature.js";
import type { WorktreeMoves, WorktreesPort } from "../../kernel/session/worktrees-port.js";
import type { HostTool } from "../../kernel/tools/tool.js";
import { messageOf } from "../../platform/errors.js";
import { refuseIgnored } from "../../platform/git/repository.js";
import { AgentWorktrees, type SessionParts } from "./agent-worktrees.js";
import { gitStatus } from "./status-prompt.js";
import { hiddenBy } from "./hidden-paths.js";
import { holderOf } from "./names.js";
import { isDependencyPath, mayChangeDependencies, showsRefusedWrite } from "./package-writes.js";
import { openWorktreeStore, type StoreOptions, type WorktreeStore } from "./store.js";
import { enterWorktreeTool, exitWorktreeTool } from "./tools.js";
export {
  WorktreeStore,
  openWorktreeStore,
  resolveLinks,
  snapshotRefs,
  type DeletedFiles,
  type WorktreeRecord,
} from "./store.js";
export { hiddenBy } from "./hidden-paths.js";
export { describeLeftOut } from "./left-out.js";
export { advanceBranch, commitWork } from "./inspect.js";
export { ownFolderOf } from "./names.js";
export { ignoredAmong, ignoredIn } from "./ignored-files.js";
export { BRANCH_FOLDER, slugIn } from "./names.js";
export { GUARDED_FILES, GitDirectories } from "./git-directories.js";
export { type SessionParts } from "./tenancy.js";

export interface WorktreesPart {
  worktrees: WorktreesPort;
  feature: Feature;
  /** Undefined where there is no repository, or no git. */
  store: WorktreeStore | undefined;
  /** What to add to the environment of an agent's commands. */
  environmentFor: (agentId: string) => Record<string, string>;
  /** The folders in an agent's worktree that the sandbox must keep read-only. It is asked before each command. */
  readOnlyFor: (agentId: string) => Promise<string[]>;
  /** Copies those folders, for a command that runs outside the sandbox. */
  makePrivate: (agentId: string, signal: AbortSignal) => Promise<unknown>;
}

const COMMAND_TOOLS = ["Bash", "TaskOutput"];
const NOW_WRITABLE =
  "The installed packages were read-only, because other worktrees shared them. This worktree now has its own copies: run the command again as it is, in the sandbox.";

export async function openWorktrees(
  options: SessionParts & Omit<StoreOptions, "settings">,
): Promise<WorktreesPart> {
  const { journal, setup, sessionId } = options;
  let store: WorktreeStore;
  try {
    store = await openWorktreeStore({
      ...options,
      settings: () => setup.current.settings,
      hiddenPaths: () =>
        hiddenBy([...sessionRules(journal.tree), ...setup.current.rules], options.cwd, options.env),
    });
    await refuseIgnored(store.repository, await realpath(options.cwd));
  } catch (error) {
    return withoutRepository(journal, messageOf(error));
  }
  const worktrees = new AgentWorktrees(store, options);
  const tools = toolsOf(worktrees);
  let cleaning: Promise<void> | undefined;
  const feature: Feature = {
    tools: () => tools,
    start() {
      // Nothing waits for this but `close`: a crash may have left many worktrees to look through.
      cleaning = cleanUp(store, journal, sessionId);
      return Promise.resolve();
    },
    calls: {
      async beforeCall({ agentId }, call, signal) {
        if (mayWriteToDependencies(call)) await worktrees.makePrivate(agentId, signal);
        if (COMMAND_TOOLS.includes(call.tool)) await worktrees.syncGit(agentId);
        return undefined;
      },
      async afterCall({ agentId }, { tool, input }, { text, isError }, signal) {
        const { file_path } = callInput.parse(input);
        if ((tool === "Edit" || tool === "Write") && file_path && !isError)
          return worktrees.afterWrite(agentId, file_path);
        if (!COMMAND_TOOLS.includes(tool)) return undefined;
        await worktrees.syncGit(agentId);
        if (showsRefusedWrite(text) && (await worktrees.makePrivate(agentId, signal))) return NOW_WRITABLE;
        return worktrees.afterCommand(agentId);
      },
    },
    prompts: {
      ...gitStatus(options.env),
      afterCompaction: ({ cwd, worktree }) =>
        worktree ? [`You work in ${cwd}, in a worktree on the branch ${worktree.branch}.`] : [],
    },
    agents: { saveWork: (agentId) => worktrees.settle(agentId) },
    async close() {
      await cleaning;
      await worktrees.close();
    },
  };
  return {
    worktrees,
    feature,
    store,
    environmentFor: (agentId) => worktrees.environmentFor(agentId),
    readOnlyFor: (agentId) => worktrees.readOnlyFor(agentId),
    makePrivate: (agentId, signal) => worktrees.makePrivate(agentId, signal),
  };
}

function toolsOf(moves: WorktreeMoves): HostTool[] {
  return [enterWorktreeTool(moves), exitWorktreeTool(moves)];
}

/** All else works. An agent that had a worktree must not go on without one. */
function withoutRepository(journal: Journal, reason: string): WorktreesPart {
  const message = `No worktree can be made. ${reason}`;
  const refuse = (): Promise<never> => Promise.reject(new Error(message));
  const checkMove = (): never => {
    throw new Error(message);
  };
  const tools = toolsOf({ checkMove, enter: refuse, exit: refuse });
  return {
    worktrees: {
      checkout: undefined,
      snapshot: refuse,
      prepare: (agentId) => (holderOf(journal.tree, agentId) ? refuse() : Promise.resolve(undefined)),
      settle: (agentId) => Promise.resolve(journal.agent(agentId).worktree),
    },
    feature: {
      tools: () => tools,
      agents: { saveWork: (agentId) => Promise.resolve(journal.agent(agentId).worktree) },
    },
    store: undefined,
    environmentFor: () => ({}),
    readOnlyFor: () => Promise.resolve([]),
    makePrivate: () => Promise.resolve(),
  };
}

async function cleanUp(store: WorktreeStore, journal: Journal, sessionId: string): Promise<void> {
  try {
    const { removed, kept } = await store.cleanUp(sessionId);
    const branches = (records: { branch: string }[]): string =>
      records.map(({ branch }) => branch).join(", ");
    if (removed.length > 0)
      journal.notice("info", `Removed unchanged worktrees that a crash had left: ${branches(removed)}.`);
    if (kept.length > 0)
      journal.notice(
        "warning",
        `A crash left worktrees that may hold work: ${branches(kept)}. Resume their session, or see them with "skein worktrees".`,
      );
  } catch (error) {
    journal.notice("warning", `Worktrees left by a crash could not be looked through: ${messageOf(error)}`);
  }
}

const callInput = z.object({ command: z.string().optional(), file_path: z.string().optional() }).catch({});

function mayWriteToDependencies({ tool, input }: ToolCall): boolean {
  const { command = "", file_path = "" } = callInput.parse(input);
  if (tool === "Bash" || tool === "PowerShell") return mayChangeDependencies(command);
  return (tool === "Edit" || tool === "Write") && isDependencyPath(file_path);
}
