import type { Attachment } from "../../kernel/model/messages.js";
import type { Image } from "../../protocol/agent.js";

/** The service's limits. An attachment that it rejects would stay in the history and fail later requests too. */
const IMAGE_BYTES = 3.75 * 1024 * 1024;
export const PDF_BYTES = 10 * 1024 * 1024;
const IMAGE_PIXELS = 8000;

const SIGNATURES: [Image["mediaType"], RegExp][] = [
  ["image/png", /^\x89PNG[^]{20}/],
  ["image/jpeg", /^\xff\xd8\xff/],
  ["image/gif", /^GIF8[79]a[^]{4}/],
  ["image/webp", /^RIFF[^]{4}WEBP/],
];

/** Detects an image or PDF from its bytes, since a file name can be wrong. Undefined for anything else. */
export function attachmentOf(content: Buffer): Attachment | undefined {
  const start = content.toString("latin1", 0, 32);
  const source = { type: "base64", data: content.toString("base64") } as const;
  if (start.startsWith("%PDF-")) {
    if (content.length > PDF_BYTES)
      throw new Error("A PDF can be 10 MB at most. Extract its text with a command.");
    return { type: "document", source: { ...source, media_type: "application/pdf" } };
  }
  const [type] = SIGNATURES.find(([, signature]) => signature.test(start)) ?? [];
  if (!type) return undefined;
  if (content.length > IMAGE_BYTES || longestSide(type, content) > IMAGE_PIXELS)
    throw new Error(
      `An image can be 3.75 MB and ${IMAGE_PIXELS} pixels a side at most. Read a smaller copy.`,
    );
  return { type: "image", source: { ...source, media_type: type } };
}

function longestSide(type: Image["mediaType"], image: Buffer): number {
  if (type === "image/png") return Math.max(image.readUInt32BE(16), image.readUInt32BE(20));
  if (type === "image/gif") return Math.max(image.readUInt16LE(6), image.readUInt16LE(8));
  if (type !== "image/jpeg") return 0;
  for (let at = 2; at + 9 <= image.length; at += 2 + image.readUInt16BE(at + 2)) {
    const isFrame = [0xffc0, 0xffc1, 0xffc2].includes(image.readUInt16BE(at));
    if (isFrame) return Math.max(image.readUInt16BE(at + 5), image.readUInt16BE(at + 7));
  }
  return 0;
}
