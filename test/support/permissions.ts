import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { accessesOf } from "../../src/features/permissions/check-call.js";
import { lookupsIn } from "../../src/features/permissions/lookups.js";
import { PermissionChecker } from "../../src/kernel/permissions/checker.js";
import type { ResolvedCall } from "../../src/kernel/permissions/decide.js";
import { emptySetup, type Setup } from "../../src/kernel/setup/setup.js";
import { COORDINATOR } from "../../src/protocol/agent.js";
import { emptyTree, type AgentNode, type Tree } from "../../src/protocol/tree.js";
import { folder, writeFiles } from "./scratch.js";

export type Member = Pick<AgentNode, "agentId" | "parentId"> & Partial<AgentNode>;
export type Terms = Partial<Pick<Tree, "permissionMode" | "allow" | "ask" | "deny">>;

/** A project and two worktrees on disk, and the gate's decisions about them, with no session. */
export function permissionFixture() {
  const files = { "src/a.ts": "", ".env": "", "secrets/key": "", ".claude/settings.json": "{}" };
  const [project, home, outside] = [folder(files), folder({ notes: "" }), folder({ file: "" })];
  const skeinHome = join(home, ".skein");
  const worktrees = ["one", "two"].map((name) => join(skeinHome, "worktrees", name)) as [string, string];
  for (const top of [project, ...worktrees]) {
    writeFiles(top, files);
    const links = {
      "to-outside": outside,
      "to-env": ".env",
      "to-claude": ".claude",
      dangling: join(outside, "new"),
      loop: "loop",
    };
    for (const [name, target] of Object.entries(links)) symlinkSync(target, join(top, name));
  }
  const checker = new PermissionChecker({
    checkout: project,
    userHome: home,
    skeinHome,
    ...lookupsIn(process.env),
  });

  const inWorktree = (path: string) => ({ cwd: path, worktree: { path, branch: "skein/x", base: "" } });
  const treeOf = (terms: Terms, members: Member[]): Tree => ({
    ...emptyTree,
    cwd: project,
    permissionMode: "default",
    ...terms,
    agents: members.map((member) => ({ cwd: project, readOnly: false, ...member }) as AgentNode),
    worktreePaths: Object.fromEntries(
      members.flatMap(({ agentId, worktree }) => (worktree ? [[agentId, worktree.path]] : [])),
    ),
  });
  const examine = (tool: string, input: string, cwd: string) =>
    checker.examine(tool, accessesOf(tool, input, cwd), cwd);

  /** For the coordinator, or for a child of its that is like `agent`. Another agent has the second worktree. */
  async function decisionFor(
    tool: string,
    input: string,
    terms: Terms = {},
    more: {
      agent?: Partial<AgentNode>;
      sandbox?: ResolvedCall["sandbox"];
      setup?: Partial<Setup>;
      fields?: object;
    } = {},
  ) {
    const tree = treeOf(terms, [
      { agentId: COORDINATOR, parentId: null },
      { agentId: "child", parentId: COORDINATOR, ...more.agent },
      { agentId: "other", parentId: COORDINATOR, ...inWorktree(worktrees[1]) },
    ]);
    const call = {
      ...(await examine(tool, input, more.agent?.cwd ?? project)),
      sandbox: more.sandbox,
      input: more.fields,
    };
    const rights = await checker.rightsOf(
      tree,
      { ...emptySetup, rules: [], ...more.setup },
      more.agent ? "child" : COORDINATOR,
    );
    const decided = await checker.decide(call, rights);
    const offer = () => checker.suggest(call, rights, decided);
    return { ...decided, offer, suggest: async () => (await offer()).rules };
  }
  return { project, home, outside, skeinHome, worktrees, checker, inWorktree, treeOf, examine, decisionFor };
}
