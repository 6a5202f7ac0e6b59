import type { Attachment } from "../../kernel/model/messages.js";
import type { ToolResult } from "../../kernel/tools/tool.js";
import { attachmentOf } from "../files/index.js";
import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";

const MAX_ATTACHMENTS = 20;

export function toolResultOf({ content, structuredContent, isError }: CallToolResult): ToolResult {
  const attachments: Attachment[] = [];
  const binary = (data: string, label = "unknown type"): string => {
    if (attachments.length >= MAX_ATTACHMENTS)
      return `[Content past the first ${MAX_ATTACHMENTS} attachments: ${label}]`;
    try {
      const attachment = attachmentOf(Buffer.from(data, "base64"));
      return attachment
        ? `[Attachment ${attachments.push(attachment)}]`
        : `[Content that cannot be shown: ${label}]`;
    } catch {
      return `[Content too large to show: ${label}]`;
    }
  };
  const describe = (part: CallToolResult["content"][number]): string => {
    switch (part.type) {
      case "text":
        return part.text;
      case "image":
      case "audio":
        return binary(part.data, part.mimeType);
      case "resource_link":
        return `[${part.name}: ${part.uri}]`;
      case "resource":
        return `[${part.resource.uri}]\n${"text" in part.resource ? part.resource.text : binary(part.resource.blob, part.resource.mimeType)}`;
    }
  };
  const parts = content.map(describe);
  if (structuredContent !== undefined && !content.some(({ type }) => type === "text")) {
    parts.push(JSON.stringify(structuredContent));
  }
  const text = parts.join("\n").trim() || "The tool returned nothing.";
  return { text, isError, ...(attachments.length > 0 && { attachments }) };
}
