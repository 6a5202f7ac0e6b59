import { isDeepStrictEqual } from "node:util";
import type { CallToolResult } from "@modelcontextprotocol/client";
import type { Attachment } from "../../kernel/model/messages.js";
import type { ToolResult } from "../../kernel/tools/tool.js";
import { head } from "../../platform/text.js";
import type { Message } from "../../protocol/agent.js";
import { attachmentOf } from "../files/index.js";

export type Content = CallToolResult["content"][number];

const MAX_MESSAGE_BYTES = 100 * 1024;
const MAX_ATTACHMENTS = 20;

export function toolResultOf(
  { content, structuredContent, isError }: CallToolResult,
  kinds: Attachment["type"][] = ["image", "document"],
): ToolResult {
  const attachments: Attachment[] = [];
  const binary = (data: string, label = "unknown type"): string => {
    if (attachments.length >= MAX_ATTACHMENTS)
      return `[Content past the first ${MAX_ATTACHMENTS} attachments: ${label}]`;
    try {
      const attachment = attachmentOf(Buffer.from(data, "base64"));
      return attachment && kinds.includes(attachment.type)
        ? `[Attachment ${attachments.push(attachment)}]`
        : `[Content that cannot be shown: ${label}]`;
    } catch {
      return `[Content too large to show: ${label}]`;
    }
  };
  const describe = (part: Content): string => {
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
  // Many servers repeat the data as text, and the model should not pay for it twice.
  if (structuredContent !== undefined && !parts.some((part) => isJsonOf(structuredContent, part)))
    parts.push(JSON.stringify(structuredContent));
  const text = parts.join("\n").trim() || "The tool returned nothing.";
  return { text, isError, ...(attachments.length > 0 && { attachments }) };
}

function isJsonOf(data: unknown, text: string): boolean {
  try {
    return isDeepStrictEqual(JSON.parse(text), data);
  } catch {
    return false;
  }
}

/** Adds a server's content to what the model gets with the user's message. */
export function withContent(message: Message, heading: string, content: Content[]): Message {
  const { text, attachments = [] } = toolResultOf({ content }, ["image"]);
  const kept = head(text, MAX_MESSAGE_BYTES);
  const images = attachments.flatMap((one) =>
    one.type === "image" ? [{ mediaType: one.source.media_type, data: one.source.data }] : [],
  );
  return {
    ...message,
    context: [...(message.context ?? []), `${heading}\n\n${kept}${kept === text ? "" : "\n[Cut at 100 KB]"}`],
    ...(images.length > 0 && { images: [...(message.images ?? []), ...images] }),
  };
}
