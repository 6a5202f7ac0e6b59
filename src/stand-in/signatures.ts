/** A thinking block's signature binds its text to everything before it. */
import { digestOf, type Prompt } from "./prompt.js";
import { isThinking, Refusal, type Block } from "./wire.js";

const fieldOf = (block: Block): "signature" | "data" => (block.type === "thinking" ? "signature" : "data");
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
