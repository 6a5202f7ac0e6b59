import { messageOf } from "../../platform/errors.js";
import { head } from "../../platform/text.js";

/** Saves text among the session's outputs, where its agents may read it. Resolves to the file's path. */
export type SaveOutput = (name: string, text: string | Uint8Array) => Promise<string>;

/** Truncates text that is too long for the model, saves the full text to a file, and appends that file's path. */
export async function abridge(
  text: string,
  limits: { bytes: number; lines: number },
  name: string,
  save: SaveOutput,
): Promise<string> {
  const start = head(text, limits.bytes).split("\n", limits.lines).join("\n");
  if (start.length === text.length) return text;
  const whole = await save(name, text).then(
    (file) => `The whole is in ${file}`,
    (error: unknown) => `The whole could not be saved: ${messageOf(error)}`,
  );
  return `${start}\n\n[This is the start of ${Buffer.byteLength(text)} bytes. ${whole}]`;
}
