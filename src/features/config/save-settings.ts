import { dirname, join } from "node:path";
import type { RuleText } from "../../kernel/setup/setup.js";
import { UsageError } from "../../platform/errors.js";
import { isInside } from "../../platform/paths.js";
import { ConfigReader, DiskFiles, realPathOrSelf } from "./config-reader.js";
import { editFile, withoutRule, withRule, withSetting } from "./edit-file.js";
import { foldersOf, homesOf, type ConfigFolders } from "./folders.js";
import { parseJson } from "./json-file.js";
import { approvalOf, localSettingsFile, projectSettingsFile } from "./load-settings.js";
import { changeTrust } from "./trust-store.js";

export async function saveRules(folders: ConfigFolders, rules: string[], trusted: boolean): Promise<void> {
  const file = localSettingsFile(folders.project);
  if (!trusted) await refuseLinksOut(folders.project, file);
  await editSettings(file, folders, (text) =>
    rules.reduce((edited, rule) => withRule(edited, "allow", rule), text.trim() === "" ? "{}\n" : text),
  );
  await approve(folders, rules);
}

/** Saves the project's own settings. The user chose these values, so they hold even where the folder is not trusted. */
export async function saveSettings(
  folders: ConfigFolders,
  values: [key: string, value: string][],
  trusted: boolean,
): Promise<void> {
  const file = projectSettingsFile(folders.project);
  if (!trusted) await refuseLinksOut(folders.project, file);
  await editSettings(file, folders, (text) =>
    values.reduce((edited, [key, value]) => withSetting(edited, key, value), text),
  );
  const approvals = values.map(([key, value]) => approvalOf(key, value));
  await approve(folders, approvals);
}

/** Adds a provider to the user's own settings file. */
export function saveProvider(name: string, entry: object, env = process.env): Promise<void> {
  const { skeinHome } = homesOf(env);
  return editSettings(join(skeinHome, "settings.json"), foldersOf(skeinHome, env), (text) =>
    withSetting(text, "providers", entry, [name]),
  );
}

/** Adds a line for each path to a `.worktreeinclude` file, as a pattern that matches only that path. */
export async function addIncludes(
  folders: ConfigFolders,
  file: string,
  paths: string[],
  trusted: boolean,
): Promise<void> {
  if (!trusted) await refuseLinksOut(dirname(file), file);
  await editFile(file, folders.skeinHome, (text) => {
    const eol = text.includes("\r\n") ? "\r\n" : "\n";
    const patterns = paths.map((path) => `/${path.replace(/[\\*?[]| $/g, "\\$&")}`);
    const added = patterns.filter((pattern) => !text.split(eol).includes(pattern));
    return text + (text === "" || text.endsWith("\n") ? "" : eol) + added.map((line) => line + eol).join("");
  });
}

async function refuseLinksOut(folder: string, file: string): Promise<void> {
  const project = await realPathOrSelf(folder);
  for (const path of [dirname(file), file]) {
    const real = await realPathOrSelf(path);
    if (real === path || isInside(project, real)) continue;
    throw new UsageError(`${path} is a link out of the project. Trust the folder to save there.`);
  }
}

function approve(folders: ConfigFolders, texts: string[]): Promise<void> {
  return changeTrust(folders, (old) => ({ ...old, approved: [...new Set([...old.approved, ...texts])] }));
}

export async function revokeRule(folders: ConfigFolders, rule: RuleText): Promise<void> {
  if (isInside(folders.managed, rule.source)) {
    throw new UsageError(
      `${rule.text} is an administrator's rule, in ${rule.source}. Ask them to remove it.`,
    );
  }
  await editSettings(rule.source, folders, (text) => withoutRule(text, rule.effect, rule.text));
  if (rule.effect !== "allow" || rule.source !== localSettingsFile(folders.project)) return;
  await changeTrust(folders, (old) => ({
    ...old,
    approved: old.approved.filter((text) => text !== rule.text),
  }));
}

/** Throws without writing if the file is invalid before or after the edit. */
function editSettings(file: string, folders: ConfigFolders, edit: (text: string) => string): Promise<void> {
  const valid = (text: string): string => {
    parseJson(file, text, "user", new ConfigReader(new DiskFiles(), folders, false, Infinity));
    return text;
  };
  return editFile(file, folders.skeinHome, (text) => valid(edit(valid(text))));
}
