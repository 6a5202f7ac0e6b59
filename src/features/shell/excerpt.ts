import { stripVTControlCharacters } from "node:util";
import type { Settings } from "../../kernel/setup/settings.js";
import { tail } from "../../platform/text.js";

/** Room for what is said around the output. Without it the engine would cut the result again, at its end. */
const SPARE_BYTES = 2048;
const SPARE_LINES = 10;

export type ExcerptLimits = Pick<Settings, "outputLines" | "outputBytes">;

/** As much of the end of a command's output as the model may get, without colour codes. */
export function excerpt(output: string, limits: ExcerptLimits): { text: string; isWhole: boolean } {
  const bytes = Math.max(limits.outputBytes - SPARE_BYTES, Math.ceil(limits.outputBytes / 2));
  const lines = Math.max(limits.outputLines - SPARE_LINES, Math.ceil(limits.outputLines / 2));
  const whole = output.trimEnd();
  const kept = tail(whole, bytes).split("\n").slice(-lines).join("\n");
  return { text: stripVTControlCharacters(kept), isWhole: kept === whole };
}
