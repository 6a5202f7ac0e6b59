import type { ContentBlockParam } from "@anthropic-ai/sdk/resources/messages";
import type { Entry } from "../../protocol/transcript.js";
import { textOf } from "./blocks.js";
import type { TranscriptRecord } from "./transcript.js";

/** What the screen shows of a record. */
export function entriesOf(record: TranscriptRecord): Entry[] {
  switch (record.type) {
    case "message": {
      const { kind, from, blocks, text = textOf(blocks.slice(-1)) } = record;
      return [
        { type: "message", kind, from, text, images: blocks.filter(({ type }) => type === "image").length },
      ];
    }
    case "reply":
      return record.content.flatMap(entriesOfBlock);
    case "result": {
      const { tool_use_id: callId, content, is_error: isError = false } = record.block;
      return [{ type: "result", callId, text: textOf(content), isError, view: record.view }];
    }
    case "compaction":
      return [{ type: "compaction", summary: record.summary }];
    case "opening":
    case "nudge":
    case "detach":
    case "unthink":
      return [];
  }
}

function entriesOfBlock(block: ContentBlockParam): Entry[] {
  if (block.type === "text") return [{ type: "text", text: block.text }];
  if (block.type === "thinking" && block.thinking) return [{ type: "thinking", text: block.thinking }];
  return block.type === "tool_use"
    ? [{ type: "call", callId: block.id, tool: block.name, input: block.input }]
    : [];
}
