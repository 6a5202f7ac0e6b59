import { realpath } from "node:fs/promises";
import type { Journal } from "../../kernel/journal/journal.js";
import { compileRules, governs, sessionRules } from "../../kernel/permissions/rules.js";
import type { Feature, PromptHooks, SessionContext } from "../../kernel/session/feature.js";
import type { WorktreesPort } from "../../kernel/session/worktrees-port.js";
import type { RuleText, SetupSource } from "../../kernel/setup/setup.js";
import { messageOf } from "../../platform/errors.js";
import { Git } from "../../platform/git/git.js";
import { refuseIgnored } from "../../platform/git/repository.js";
import { homesOf } from "../config/index.js";
import { gateDisk } from "../permissions/index.js";
import { worktreeCallHooks } from "./tool-call-hooks.js";
import { variablesOf } from "./create.js";
import { worktreeOwnerOf } from "./names.js";
import { SessionWorktrees, type RunSetup } from "./session-worktrees.js";
import { openWorktreeStore, type WorktreeStore } from "./store.js";
import { enterWorktreeTool, exitWorktreeTool } from "./tools.js";
export { WorktreeStore, openWorktreeStore, resolveLinks } from "./store.js";
export type { DeletedFiles } from "./remove.js";
export type { WorktreeRecord } from "./records.js";
export { advanceBranch, commitWork, describeLeftOut } from "./inspect.js";
export { ignoredAmong, ignoredIn } from "./ignored-files.js";
export { BRANCH_FOLDER, ownFolderOf, slugIn, slugOf, snapshotRefs } from "./names.js";
export { GUARDED_FILES, GitDirectories } from "./git-directories.js";
export type { RunSetup } from "./session-worktrees.js";

export interface OpenWorktrees {
  worktrees: WorktreesPort;
  feature: Feature;
  /** Undefined where there is no repository, or no git. */
  store: WorktreeStore | undefined;
  /** What to add to the environment of an agent's commands. */
  environmentFor: (agentId: string) => Record<string, string>;
  /** The folders in an agent's worktree that the sandbox must keep read-only. Called before each command. */
  readOnlyFor: (agentId: string) => Promise<string[]>;
  /** Copies those folders, for a command that runs outside the sandbox. */
  makePrivate: (agentId: string, signal: AbortSignal) => Promise<unknown>;
}

export async function openWorktrees(
  options: Pick<SessionContext, "journal" | "sessionId" | "cwd" | "skeinHome" | "env"> & {
    setup: Pick<SetupSource, "current">;
    runSetup: RunSetup;
  },
): Promise<OpenWorktrees> {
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
  const worktrees = new SessionWorktrees(store, journal, sessionId, options.runSetup);
  const tools = [enterWorktreeTool(() => worktrees), exitWorktreeTool(() => worktrees)];
  let cleaning: Promise<void> | undefined;
  const feature: Feature = {
    tools: () => tools,
    start() {
      // Only `close` waits for this, because a crash may have left many worktrees to look through.
      cleaning = cleanUp(store, journal, sessionId);
      return Promise.resolve();
    },
    calls: worktreeCallHooks(worktrees),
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
    environmentFor(agentId) {
      const record = worktrees.recordFor(agentId);
      return record ? variablesOf(store, record) : {};
    },
    readOnlyFor: (agentId) => worktrees.readOnlyFor(agentId),
    makePrivate: (agentId, signal) => worktrees.makePrivate(agentId, signal),
  };
}

/** A session works without a repository, but an agent that had a worktree must not go on without one. */
function withoutRepository(journal: Journal, reason: string): OpenWorktrees {
  const message = `No worktree can be made. ${reason}`;
  const refuse = (): Promise<never> => Promise.reject(new Error(message));
  const fail = (): never => {
    throw new Error(message);
  };
  const tools = [enterWorktreeTool(fail), exitWorktreeTool(fail)];
  return {
    worktrees: {
      checkout: undefined,
      snapshot: refuse,
      prepare: (agentId) => (worktreeOwnerOf(journal.tree, agentId) ? refuse() : Promise.resolve(undefined)),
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

/** Gives a test of whether a deny or ask rule restricts reading an absolute path. `cwd` is the project's folder. */
export async function hiddenBy(
  rules: RuleText[],
  cwd: string,
  env: Record<string, string | undefined>,
): Promise<(path: string) => boolean> {
  const restricting = rules.filter(({ effect }) => effect !== "allow");
  const compiled = await compileRules(restricting, { cwd, home: homesOf(env).userHome }, gateDisk);
  const patterns = compiled.flatMap((rule) => (governs(rule, "read") && rule.path) || []);
  return (path) => patterns.some((pattern) => pattern.matches(path));
}

const MOST_LINES = 30;
/** In a huge repository, the first request does not wait for the status. */
const TIMEOUT_MS = 3000;

/** Tells the coordinator the branch and the uncommitted changes, which it would otherwise spend a turn on. */
function gitStatus(env: NodeJS.ProcessEnv): PromptHooks {
  return {
    async firstMessage({ parentId, cwd }) {
      if (parentId !== null) return [];
      const args = [
        "-c",
        "color.status=false",
        "-c",
        "core.quotePath=false",
        "status",
        "--short",
        "--branch",
      ];
      const status = await new Git(cwd, env)
        .text(args, { signal: AbortSignal.timeout(TIMEOUT_MS) })
        .catch(() => undefined);
      if (status === undefined) return [];
      const [branch = "", ...files] = status.split("\n");
      const more = files.length > MOST_LINES ? [`… and ${files.length - MOST_LINES} more`] : [];
      const changes =
        files.length > 0
          ? ["Uncommitted changes:", ...files.slice(0, MOST_LINES), ...more]
          : ["No uncommitted changes."];
      return [[`Git branch when the session began: ${branch.replace(/^## /, "")}`, ...changes].join("\n")];
    },
  };
}
