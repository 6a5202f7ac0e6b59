import { createRequire } from "node:module";
import { join } from "node:path";
import { build } from "esbuild";
import { root } from "../../scripts/project.js";

/** The engine's own code for worktrees, without the model's side of a session. */
export async function loadSkein(dir) {
  const contents = `export { openWorktrees } from "./src/features/worktrees/index.ts";
    export { Journal } from "./src/kernel/journal/journal.ts";
    export { emptySetup } from "./src/kernel/setup/setup.ts";
    export { emptyTree } from "./src/protocol/tree.ts";`;
  const outfile = join(dir, "skein.cjs");
  await build({
    stdin: { contents, resolveDir: root },
    outfile,
    bundle: true,
    platform: "node",
    mainFields: ["module", "main"],
    loader: { ".md": "text" },
    define: { "import.meta.url": JSON.stringify(import.meta.url) },
    logLevel: "warning",
  });
  return createRequire(import.meta.url)(outfile);
}

/** Makes the worktrees of `count` dispatches at once, and returns their paths. */
export async function withSkein(
  { openWorktrees, Journal, emptySetup, emptyTree },
  { cwd, env, home, count },
) {
  const journal = new Journal({ append() {}, flush: async () => {} }, emptyTree);
  const sessionId = crypto.randomUUID();
  journal.record({ type: "session.started", sessionId, resumed: false, cwd });
  const setup = { current: emptySetup };
  const { worktrees } = await openWorktrees({ journal, setup, cwd, skeinHome: home, sessionId, env });
  const dispatch = async (_, n) => {
    const [agentId, isolation] = [`agent${n}`, { ...(await worktrees.snapshot(cwd)), throwaway: false }];
    journal.record({
      type: "agent.created",
      agentId,
      parentId: null,
      description: agentId,
      brief: "",
      cwd,
      isolation,
    });
    await worktrees.prepare(agentId, new AbortController().signal);
    return journal.agent(agentId).cwd;
  };
  return Promise.all(Array.from({ length: count }, dispatch));
}
