import type { LoopTool } from "../../kernel/tools/tool.js";
import { disk } from "./disk.js";
import { editTool } from "./edit-tool.js";
import { notebookEditTool } from "./notebook-edit-tool.js";
import { readTool } from "./read-tool.js";
import { writeTool } from "./write-tool.js";
export { ripgrepSearch } from "./ripgrep.js";
export { sweepDrafts } from "./drafts.js";
export { sketchDiff, viewOf } from "./change.js";
export { loadUpTo, type Files } from "./files-port.js";
export { stampOf } from "./known.js";
export { disk } from "./disk.js";
export { PDF_BYTES, attachmentOf, type Attachment } from "./media.js";
export { diagnosticsTool } from "./diagnostics-tool.js";
export { globTool } from "./glob-tool.js";
export { grepTool } from "./grep-tool.js";

/** Every worker thread imports this, so what it imports must stay light. */
export function loopTools(): LoopTool[] {
  return [readTool(disk), writeTool(disk), editTool(disk), notebookEditTool(disk)];
}
