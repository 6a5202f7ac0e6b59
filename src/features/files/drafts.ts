import type { Feature } from "../../kernel/session/feature.js";
import type { Journal } from "../../kernel/journal/journal.js";
import { locate, placeOf } from "../../kernel/tools/place.js";
import { removeDrafts } from "./disk.js";
import type { AgentNode } from "../../protocol/tree.js";

const EDITORS = ["Write", "Edit", "NotebookEdit"];

/** An edit that is cut off leaves its draft among the user's files, from where it would be committed and landed. */
export function sweepDrafts(journal: Journal, checkout: string): Feature {
  async function sweep({ agentId, activities }: AgentNode, only?: string): Promise<void> {
    for (const { callId, tool, subject, state } of activities) {
      if (state !== "running" || !EDITORS.includes(tool) || callId !== (only ?? callId)) continue;
      // It may have died before it had made the folder.
      await removeDrafts(locate(placeOf(journal.tree, agentId, checkout), subject)).catch(() => undefined);
    }
  }
  return {
    async start() {
      for (const agent of journal.tree.agents) await sweep(agent);
    },
    calls: { afterLostCall: sweep },
  };
}
