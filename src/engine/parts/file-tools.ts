import type { LoopTool } from "../../core/toolkit/tool.js";
import { disk } from "../../node/files/disk.js";
import { editTool } from "../../tools/edit.js";
import { notebookEditTool } from "../../tools/notebook-edit.js";
import { readTool } from "../../tools/read.js";
import { writeTool } from "../../tools/write.js";

/** Every worker thread imports this, so what it imports must stay light. */
export function loopTools(): LoopTool[] {
  return [readTool(disk), writeTool(disk), editTool(disk), notebookEditTool(disk)];
}
