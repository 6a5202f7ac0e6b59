import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Journal } from "../../src/kernel/journal/journal.js";
import { defaultSettings, type Settings } from "../../src/kernel/setup/settings.js";
import { emptySetup, type Setup } from "../../src/kernel/setup/setup.js";
import { openWorktrees } from "../../src/features/worktrees/index.js";
import { runCommand } from "../../src/platform/process/run-command.js";
import { COORDINATOR, type AgentSpec } from "../../src/protocol/agent.js";
import { emptyTree, type Tree } from "../../src/protocol/tree.js";
import { folder } from "./scratch.js";

export const never = new AbortController().signal;
export const textOf = (...path: string[]) => readFileSync(join(...path), "utf8");

interface Options {
  settings?: Partial<Settings>;
  rules?: Setup["rules"];
  env?: Record<string, string>;
  skeinHome?: string;
  sessionId?: string;
  /** To go on from an earlier session. */
  tree?: Tree;
}

/** The worktrees of a session, with a journal and no model: the test plays the engine's part. */
export async function worktreeSession(cwd: string, options: Options = {}) {
  const { skeinHome = folder(), sessionId = "one", tree } = options;
  const env = { PATH: process.env.PATH, HOME: folder(), ...options.env };
  const log = { append() {}, flush: async () => {}, size: 0, close: async () => {} };
  const journal = new Journal(log, tree ?? { ...emptyTree, sessionId, cwd });
  const setup = {
    current: {
      ...emptySetup,
      rules: options.rules ?? [],
      settings: { ...defaultSettings, ...options.settings },
    },
  };
  const shell = (agentId: string, command: string, dir: string, signal = never) =>
    runCommand({ command, cwd: dir, env: { ...env, ...part.environmentFor(agentId) }, signal, merged: true });
  const part = await openWorktrees({
    journal,
    setup,
    cwd,
    skeinHome,
    sessionId,
    env,
    runSetup: ({ agentId, command, cwd, signal }) => shell(agentId, command, cwd, signal),
  });
  const { worktrees, feature } = part;

  function create(agentId: string, spec: Partial<AgentSpec> = {}) {
    const fixed = {
      agentType: "general-purpose",
      brief: "",
      model: "m",
      depth: 1,
      tools: [],
      readOnly: false,
    };
    const own = { agentId, description: agentId, parentId: COORDINATOR, path: "background" as const, cwd };
    journal.record({ type: "agent.created", ...fixed, ...own, ...spec });
  }
  if (!tree) create(COORDINATOR, { parentId: null, path: "root" });

  async function start(agentId: string, signal = never) {
    const note = await worktrees.prepare(agentId, signal);
    const { parentId, agentType, path, cwd, worktree } = journal.agent(agentId);
    journal.record({ type: "agent.started", agentId, parentId, agentType, path, cwd, threadId: 1 });
    return { ...worktree!, cwd, note };
  }

  async function queue(
    agentId: string,
    { throwaway = false, ...spec }: Partial<AgentSpec> & { throwaway?: boolean } = {},
  ) {
    const parent = journal.agent(spec.parentId ?? COORDINATOR);
    create(agentId, {
      cwd: parent.cwd,
      isolation: { ...(await worktrees.snapshot(parent.cwd)), throwaway },
      ...spec,
    });
  }

  return {
    ...part,
    store: part.store!,
    journal,
    skeinHome,
    create,
    queue,
    start,
    notices: () => journal.tree.notices.map(({ text }) => text).join("\n"),
    async dispatch(agentId: string, spec?: Parameters<typeof queue>[1]) {
      await queue(agentId, spec);
      return start(agentId);
    },
    async end(agentId: string) {
      const worktree = await worktrees.settle(agentId);
      journal.record({ type: "agent.ended", agentId, status: "completed", result: "", costUsd: 0, worktree });
      return worktree;
    },
    /** As the Bash tool would run it outside the sandbox. */
    async bash(agentId: string, command: string) {
      const agent = journal.agent(agentId);
      await feature.calls!.beforeCall?.(agent, { callId: "c", tool: "Bash", input: { command } }, never);
      await part.makePrivate(agentId, never);
      return shell(agentId, command, agent.cwd);
    },
    async tool(agentId: string, name: string, input: object = {}) {
      const tool = feature.tools!().find((tool) => tool.name === name)!;
      return (
        await tool.run(tool.input.parse(input), { agent: journal.agent(agentId), signal: never } as any)
      ).text;
    },
  };
}
