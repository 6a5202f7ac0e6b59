import { availableParallelism } from "node:os";
import { sweepDrafts } from "../features/files/index.js";
import { openHooks } from "../features/hooks/index.js";
import { openLanding } from "../features/landing/index.js";
import { openMcp } from "../features/mcp/index.js";
import { openGate } from "../features/permissions/index.js";
import { openCommands } from "../features/shell/index.js";
import { openSkills } from "../features/skills/index.js";
import { gitStatus, openWorktrees, type WorktreeStore } from "../features/worktrees/index.js";
import type { GatePort } from "../kernel/permissions/gate-port.js";
import type { CommandsPort } from "../kernel/session/commands-port.js";
import type { Feature, Post } from "../kernel/session/feature.js";
import type { Snapshot, WorktreesPort } from "../kernel/session/worktrees-port.js";
import type { HostTool } from "../kernel/tools/tool.js";
import { createFetch } from "../platform/network/fetch.js";
import type { Foundation } from "./assemble.js";

export interface Services {
  gate: GatePort;
  commands: CommandsPort;
  worktrees: WorktreesPort;
  /** Undefined where there is no repository. */
  store: WorktreeStore | undefined;
  combine: (branches: string[]) => Promise<Snapshot>;
  tools: HostTool[];
  /** In the order in which they are heard. */
  features: Feature[];
}

/** The parts of a session that touch the world. */
export async function openServices(
  { options, project, endpoint, owned, journal }: Foundation,
  post: Post,
): Promise<Services> {
  const { interactive = false, editor } = options;
  const common = { ...project, journal, post, sessionId: owned.id, outputDir: owned.outputDir };

  const trees = await openWorktrees({ ...common, runSetup: (...request) => shell.run(...request) });
  const { worktrees, store, environmentFor, readOnlyFor, makePrivate } = trees;
  const {
    gate,
    sandbox,
    feature: permissions,
  } = openGate({ ...common, checkout: worktrees.checkout, readOnlyFor, interactive });
  const diagnostics = editor && ((path?: string) => editor.diagnostics(path));
  const shell = openCommands({
    ...common,
    gate,
    sandbox,
    environmentFor,
    makePrivate,
    diagnostics,
    cores: availableParallelism(),
  });
  const landing = openLanding({ ...common, gate, store, unsavedFiles: () => editor?.unsavedFiles() ?? [] });
  let fetching: ReturnType<typeof createFetch> | undefined;
  const fetch: typeof globalThis.fetch = async (...request) =>
    (await (fetching ??= createFetch(endpoint)))(...request);
  return {
    gate,
    worktrees,
    store,
    commands: shell.commands,
    tools: shell.tools,
    combine: (branches) => landing.combine(branches),
    features: [
      permissions,
      openHooks(common),
      openSkills(common),
      openMcp({ ...common, fetch }),
      sweepDrafts(journal, worktrees.checkout ?? project.cwd),
      ...(store ? [gitStatus(project.env)] : []),
      trees.feature,
      landing.feature,
    ],
  };
}
