import { dirname } from "node:path";
import { UsageError } from "../../core/errors.js";
import { withoutRule, withRule } from "../../core/setup/edit-rules.js";
import { parseJson } from "../../core/setup/json-file.js";
import { localSettingsFile } from "../../core/setup/load-settings.js";
import { Reading, type ConfigFiles, type Folders } from "../../core/setup/reading.js";
import type { RuleText } from "../../core/setup/setup.js";
import { isInside } from "../../core/toolkit/place.js";
import { editFile } from "./edit-file.js";
import { changeTrust } from "./trust-store.js";

export async function saveRules(
  files: ConfigFiles,
  folders: Folders,
  rules: string[],
  trusted: boolean,
): Promise<void> {
  const file = localSettingsFile(folders.project);
  if (!trusted) {
    const project = await files.realPath(folders.project);
    for (const path of [dirname(file), file]) {
      const real = await files.realPath(path);
      if (real === path || isInside(project, real)) continue;
      throw new UsageError(`${path} is a link out of the project. Trust the folder to save rules there.`);
    }
  }
  await editSettings(file, files, folders, (text) =>
    rules.reduce((edited, rule) => withRule(edited, "allow", rule), text.trim() === "" ? "{}\n" : text),
  );
  await changeTrust(files, folders, (old) => ({
    ...old,
    approved: [...new Set([...old.approved, ...rules])],
  }));
}

export async function revokeRule(files: ConfigFiles, folders: Folders, rule: RuleText): Promise<void> {
  if (isInside(folders.managed, rule.source)) {
    throw new UsageError(
      `${rule.text} is an administrator's rule, in ${rule.source}. Ask them to remove it.`,
    );
  }
  await editSettings(rule.source, files, folders, (text) => withoutRule(text, rule.effect, rule.text));
  if (rule.effect !== "allow" || rule.source !== localSettingsFile(folders.project)) return;
  await changeTrust(files, folders, (old) => ({
    ...old,
    approved: old.approved.filter((text) => text !== rule.text),
  }));
}

/** A file that is not valid, before the edit or after it, is left as it is. */
function editSettings(
  file: string,
  files: ConfigFiles,
  folders: Folders,
  edit: (text: string) => string,
): Promise<void> {
  const valid = (text: string): string => {
    parseJson(file, text, "user", new Reading(files, folders, false, Infinity));
    return text;
  };
  return editFile(file, folders.skeinHome, (text) => valid(edit(valid(text))));
}
