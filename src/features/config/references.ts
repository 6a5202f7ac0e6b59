import { findAlias } from "../../kernel/budget/models.js";
import { hasPrice, settingsOf } from "../../kernel/budget/prices.js";
import { isClaudeProvider, isLine, LINES, splitModel } from "../../kernel/setup/providers.js";
import type { Settings } from "../../kernel/setup/settings.js";
import type { Setup } from "../../kernel/setup/setup.js";
import { findSkill } from "../../kernel/setup/skill.js";
import type { Reference } from "./config-reader.js";

/** Reports each model and skill that an agent's file names and that does not exist. */
export function checkReferences(
  references: Reference[],
  { settings, skills }: Pick<Setup, "settings" | "skills">,
): void {
  for (const { kind, name, source, at } of references) {
    if (kind === "skill" && !findSkill(skills, name))
      source.report("warning", `There is no skill ${name}, so the agent starts without it.`, at);
    if (kind === "model" && isUnknownModel(name, settings))
      source.report(
        "warning",
        `Skein knows no model ${name}. Write ${LINES.join(", ")}, inherit or a model's id. If the name is right, add it to the "models" setting.`,
        at,
      );
  }
}

/** Only the makers' own models are listed. A local server or a provider of the user's may have a model of any name. */
function isUnknownModel(name: string, settings: Settings): boolean {
  const { provider = settings.provider ?? "anthropic", id } = splitModel(name, settings);
  if (!isClaudeProvider(provider) && provider !== "openai" && provider !== "gemini") return false;
  const isAlias =
    findAlias(id, { ...settings.aliases, ...settings.providers[provider]?.aliases }) !== undefined;
  const model = `${provider}:${id}`;
  return !(
    isLine(id) ||
    isAlias ||
    hasPrice(model, settings) ||
    Object.keys(settingsOf(model, settings)).length > 0
  );
}
