import type { Gate } from "../../kernel/permissions/gate.js";
import type { Feature, SessionContext } from "../../kernel/session/feature.js";
import type { LoopTool } from "../../kernel/tools/tool.js";
import { diagnosticsTool, type Diagnose } from "./diagnostics-tool.js";
import { disk } from "./disk.js";
import { sweepDrafts } from "./drafts.js";
import { editTool } from "./edit-tool.js";
import { globTool } from "./glob-tool.js";
import { grepTool } from "./grep-tool.js";
import { notebookEditTool } from "./notebook-edit-tool.js";
import { readTool } from "./read-tool.js";
import { ripgrepSearch } from "./ripgrep.js";
import { writeTool } from "./write-tool.js";
export { sketchDiff, viewOf } from "./change.js";
export { loadUpTo, type Files } from "./files-port.js";
export { stampOf } from "./known.js";
export { disk } from "./disk.js";
export { PDF_BYTES, attachmentOf } from "./media.js";
export { ripgrepSearch } from "./ripgrep.js";

/** The tools that read, write and search files. `diagnose` is there only in an editor. */
export function filesFeature(
  { journal, env }: Pick<SessionContext, "journal" | "env">,
  { gate, checkout, diagnose }: { gate: Gate; checkout: string; diagnose?: Diagnose },
): Feature {
  const searching = { search: ripgrepSearch(env), gate };
  const diagnostics = diagnose ? [diagnosticsTool(diagnose, gate)] : [];
  const tools = [...loopTools(), globTool(searching), grepTool(searching), ...diagnostics];
  return { ...sweepDrafts(journal, checkout), tools: () => tools };
}

/** Every worker thread imports this, so what it imports must stay light. */
export function loopTools(): LoopTool[] {
  return [readTool(disk), writeTool(disk), editTool(disk), notebookEditTool(disk)];
}
