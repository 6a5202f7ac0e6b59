/** A request as the model sees it: one run of blocks, in the order tools, system, messages. */
import { createHash } from "node:crypto";
import { blocksOf, isThinking, tokensIn, type Block, type MessagesRequest } from "./api-types.js";
import { Refusal } from "./http.js";

export interface PromptBlock {
  section: "tools" | "system" | "messages";
  /** Where it is in the request, as the service's errors name it. */
  path: string;
  block: Block;
  /** The digest and the token count cover everything up to and including this block. */
  digest: string;
  tokens: number;
  /** The position for the cache's look-back, in which a run of calls, or of results, counts once. */
  position: number;
  breakpoint?: "5m" | "1h";
}

export interface Prompt {
  pieces: PromptBlock[];
  digest: string;
  tokens: number;
  breakpoints: number;
}

/** An image or a PDF is billed by what it shows, not by the length of its base64. */
const MEDIA_TOKENS = 1500;

function nested(block: Block): Block[] {
  return block.type === "tool_result" && Array.isArray(block.content) ? (block.content as Block[]) : [];
}

/** A block's text for hashing. The order of its fields, its cache marks and its null fields do not matter. */
function render(block: Block): string {
  let rendered = "";
  for (const key of Object.keys(block).sort()) {
    const value = block[key];
    if (key === "cache_control" || value === null || value === undefined) continue;
    if (key === "content" && block.type === "tool_result")
      rendered += blocksOf(value as string | Block[])
        .map(render)
        .join("");
    else rendered += `${key}:${typeof value === "string" ? value : JSON.stringify(value)}\0`;
  }
  return rendered;
}

function countTokens(block: Block, rendered: string): number {
  let tokens = tokensIn(rendered);
  for (const part of [block, ...nested(block)]) {
    const source = part.source as { type?: string; data?: string } | undefined;
    if (source?.type === "base64") tokens -= Math.max(0, tokensIn(source.data ?? "") - MEDIA_TOKENS);
  }
  return tokens;
}

function digestOf(...parts: string[]): string {
  return createHash("sha1").update(parts.join("\0")).digest("base64");
}

/** The digest of a prompt once the model has added `block` to it. */
export function extend(digest: string, block: Block): string {
  return digestOf(digest, "assistant", render(block));
}

export function readPrompt(request: MessagesRequest): Prompt {
  const prompt: Prompt = { pieces: [], digest: "", tokens: 0, breakpoints: 0 };
  const add = (section: PromptBlock["section"], speaker: string, path: string, block: Block): void => {
    const previous = prompt.pieces.at(-1);
    const rendered = render(block);
    const inRun = previous?.block.type === block.type && /^tool_(use|result)$/.test(block.type);
    const marks = [...nested(block), block].flatMap((part) => part.cache_control ?? []);
    prompt.digest = digestOf(prompt.digest, speaker, rendered);
    prompt.tokens += countTokens(block, rendered);
    prompt.breakpoints += marks.length;
    prompt.pieces.push({
      section,
      path,
      block,
      digest: prompt.digest,
      tokens: prompt.tokens,
      position: (previous?.position ?? 0) + (inRun ? 0 : 1),
      breakpoint: marks[0] && (marks[0].ttl ?? "5m"),
    });
  };
  request.tools?.forEach((tool, i) =>
    add("tools", "tool", `tools.${i}`, { ...tool, type: tool.type ?? "custom" }),
  );
  blocksOf(request.system).forEach((block, i) => add("system", "prompt", `system.${i}`, block));
  request.messages.forEach(({ role, content }, i) =>
    blocksOf(content).forEach((block, j) => add("messages", role, `messages.${i}.content.${j}`, block)),
  );
  // A `cache_control` on the request itself applies to the last block that can take one.
  const last = prompt.pieces.findLast(({ block }) => !isThinking(block));
  if (request.cache_control && last && !last.breakpoint) {
    last.breakpoint = request.cache_control.ttl ?? "5m";
    prompt.breakpoints++;
  }
  return prompt;
}

const fieldOf = (block: Block): "signature" | "data" => (block.type === "thinking" ? "signature" : "data");
/** A thinking block's signature binds its text to everything before it. */
const signatureOf = (prefix: string, block: Block): string =>
  digestOf(prefix, block.type, block.thinking ?? "");

/** A block that the script signed itself is left as it is. */
export function sign(prefix: string, block: Block): Block {
  if (!isThinking(block) || block[fieldOf(block)] !== undefined) return block;
  return { ...block, [fieldOf(block)]: signatureOf(prefix, block) };
}

/** `foreign` holds signatures made by the real service, which cannot be checked here. */
export function checkSignatures({ pieces }: Prompt, foreign: ReadonlySet<string>): void {
  pieces.forEach(({ block, path }, i) => {
    if (!isThinking(block)) return;
    const given = block[fieldOf(block)] ?? "";
    if (given !== signatureOf(pieces[i - 1]?.digest ?? "", block) && !foreign.has(given))
      throw new Refusal(`${path}: Invalid \`${fieldOf(block)}\` in \`${block.type}\` block`);
  });
}
