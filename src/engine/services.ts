import { availableParallelism } from "node:os";
import type { CommandsPort } from "../core/commands/commands-port.js";
import type { GatePort } from "../core/permissions/gate-port.js";
import type { Feature, Post } from "../core/session/feature.js";
import type { HostTool } from "../core/toolkit/tool.js";
import type { Snapshot, WorktreesPort } from "../core/worktrees/worktrees-port.js";
import { createFetch } from "../node/web/network.js";
import type { WorktreeStore } from "../node/worktrees/store.js";
import type { Foundation } from "./assemble.js";
import { openCommands } from "./parts/commands.js";
import { sweepDrafts } from "./parts/drafts.js";
import { openGate } from "./parts/gate.js";
import { gitStatus } from "./parts/git-status.js";
import { openHooks } from "./parts/hooks.js";
import { openLanding } from "./parts/landing.js";
import { openMcp } from "./parts/mcp.js";
import { openSkills } from "./parts/skills.js";
import { openWorktrees } from "./parts/worktrees.js";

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
