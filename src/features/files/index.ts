import { Gate } from "../../kernel/permissions/gate.js";
import type { Feature, SessionContext } from "../../kernel/session/feature.js";
import { locate, placeOf } from "../../kernel/tools/working-folder.js";
import type { LoopTool } from "../../kernel/tools/tool.js";
import type { AgentNode } from "../../protocol/tree.js";
import { diagnosticsTool, type Diagnose } from "./diagnostics-tool.js";
import { removeDrafts } from "./disk.js";
import { editTool } from "./edit-tool.js";
import { globTool } from "./glob-tool.js";
import { grepTool } from "./grep-tool.js";
import { notebookEditTool } from "./notebook-edit-tool.js";
import { readTool } from "./read-tool.js";
import { writeTool } from "./write-tool.js";
export { sketchDiff, contentHash, viewOf } from "./change-file.js";
export { collectUpTo, loadUpTo, replaceFile } from "./disk.js";
export { PDF_BYTES, attachmentOf } from "./attachments.js";
export { findFiles } from "./ripgrep.js";
export { sizeOfFile } from "./disk.js";

const EDITING_TOOLS = [writeTool, editTool, notebookEditTool];
/** The tools that run in an agent's own thread. Every worker imports them, so their imports must stay light. */
export const loopTools: LoopTool[] = [readTool, ...EDITING_TOOLS];

/** The tools that read, write and search files. `diagnose` is available only in the editor. */
export function filesFeature(
  { journal, env }: Pick<SessionContext, "journal" | "env">,
  { gate, checkout, diagnose }: { gate: Gate; checkout: string; diagnose?: Diagnose },
): Feature {
  /** An interrupted edit leaves a temporary file among the user's files, which would be committed and landed. */
  async function removeLostDrafts({ agentId, activities }: AgentNode, only?: string): Promise<void> {
    for (const { callId, tool, subject, state } of activities) {
      const isEdit = EDITING_TOOLS.some(({ name }) => name === tool);
      if (state !== "running" || !isEdit || callId !== (only ?? callId)) continue;
      // The edit may have been interrupted before it created the folder.
      await removeDrafts(locate(placeOf(journal.tree, agentId, checkout), subject)).catch(() => undefined);
    }
  }
  const diagnostics = diagnose ? [diagnosticsTool(diagnose, gate)] : [];
  const tools = [...loopTools, globTool(env, gate), grepTool(env, gate), ...diagnostics];
  return {
    tools: () => tools,
    calls: { afterLostCall: removeLostDrafts },
    async start() {
      for (const agent of journal.tree.agents) await removeLostDrafts(agent);
    },
  };
}
