import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { accessesOf } from "../../src/kernel/permissions/check.js";
import type { Call } from "../../src/kernel/permissions/decide.js";
import { Judge } from "../../src/kernel/permissions/judge.js";
import { emptySetup, type Setup } from "../../src/kernel/setup/setup.js";
import { bashParser } from "../../src/features/permissions/bash-parser.js";
import { gateDisk } from "../../src/features/permissions/disk.js";
import { gitFileLister } from "../../src/features/permissions/known-files.js";
import { COORDINATOR } from "../../src/protocol/agent.js";
import { emptyTree, type AgentNode, type Tree } from "../../src/protocol/tree.js";
import { folder, writeFiles } from "./scratch.js";

export type Member = Pick<AgentNode, "agentId" | "parentId"> & Partial<AgentNode>;
export type Terms = Partial<Pick<Tree, "permissionMode" | "allow" | "ask" | "deny">>;

/** A project and two worktrees on disk, and the gate's decisions about them, with no session. */
export function courtroom() {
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
  const judge = new Judge({
    checkout: project,
    userHome: home,
    skeinHome,
    disk: gateDisk,
    gitFiles: gitFileLister(process.env),
    parser: bashParser,
  });

  const inWorktree = (path: string) => ({ cwd: path, worktree: { path, branch: "skein/x", base: "" } });
  const treeOf = (terms: Terms, members: Member[]): Tree => ({
    ...emptyTree,
    cwd: project,
    permissionMode: "default",
    ...terms,
    agents: members.map((member) => ({ cwd: project, readOnly: false, ...member }) as AgentNode),
  });
  const examine = (tool: string, input: string, cwd: string) =>
    judge.examine(tool, accessesOf(tool, input, cwd), cwd);

  /** For the coordinator, or for a child of its that is like `agent`. Another agent has the second worktree. */
  async function ruling(
    tool: string,
    input: string,
    terms: Terms = {},
    more: {
      agent?: Partial<AgentNode>;
      sandbox?: Call["sandbox"];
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
    const standing = await judge.standing(
      tree,
      { ...emptySetup, rules: [], ...more.setup },
      more.agent ? "child" : COORDINATOR,
    );
    const decided = await judge.decide(call, standing);
    const offer = () => judge.suggest(call, standing, decided);
    return { ...decided, offer, suggest: async () => (await offer()).rules };
  }
  return { project, home, outside, skeinHome, worktrees, judge, inWorktree, treeOf, examine, ruling };
}
