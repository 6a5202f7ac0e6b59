import { stat } from "node:fs/promises";
import { isAbsolute, join, resolve } from "node:path";
import { unlessMissing } from "../../platform/errors.js";
import type { Repository } from "../../platform/git/repository.js";
import { isInside } from "../../platform/paths.js";
import { quoteWord } from "../../platform/text.js";

type Setting = [key: string, value: string];

/** A worktree's settings from the user's git configuration. They use `include.path`, so no password is copied. */
export interface BorrowedConfig {
  /** For the worktree's own git directory. */
  agent: Setting[];
  /** For the host's view of the worktree, which reads the repository's own file by itself. */
  host: Setting[];
  /** The absolute path of the hooks that run in the user's checkout. */
  hooksPath: string;
  /** The folder of the project's hooks, from the top, if each checkout has its own. */
  hooksFolder?: string;
}

/** Git reads these settings before any included file, so they have to be copied. */
const FORMAT = ["extensions.objectformat", "extensions.partialclone"];

export async function borrowConfig({ git, top, gitDir, commonDir }: Repository): Promise<BorrowedConfig> {
  const fields = await git.fields(["config", "--list", "--show-origin", "--show-scope", "-z"]);
  const values = new Map<string, string>();
  // Files from `includeIf.gitdir` must be included directly, since the worktree's git directory would not match.
  const conditional = new Set<string>();
  for (let at = 0; at < fields.length; at += 3) {
    const [scope, origin, entry = "", nextScope, nextOrigin = ""] = fields.slice(at, at + 5);
    const [key = "", ...lines] = entry.split("\n");
    if (scope !== "command") values.set(key, lines.join("\n"));
    if (key.startsWith("includeif.gitdir") && nextScope === scope && nextOrigin !== origin)
      conditional.add(resolve(top, nextOrigin.replace(/^file:/, "")));
  }
  const include = (file: string): Setting => ["include.path", file];
  const perCheckout = values.has("extensions.worktreeconfig")
    ? [include(join(gitDir, "config.worktree"))]
    : [];
  const shared: Setting[] = [...perCheckout, ["core.bare", "false"], ["index.sparse", "false"]];
  const included = [...[...conditional].map(include), include(join(commonDir, "config")), ...shared];

  const hooks = values.get("core.hookspath") || join(commonDir, "hooks");
  const isRelative = !isAbsolute(hooks) && !/^(~|%\()/.test(hooks);
  const place = resolve(top, hooks);
  const inEachCheckout = isRelative && isInside(top, place) && !isInside(join(top, ".git"), place);

  const filters: Setting[] = [];
  for (const [key, command] of values)
    // Git LFS runs nothing from the working tree, and must see the file that it is given.
    if (/^filter\..+\.(clean|smudge|process)$/.test(key) && command && !/^git[- ]lfs /.test(command))
      filters.push([key, await fromCheckout(command, top)]);

  return {
    agent: [
      ["core.repositoryformatversion", "1"],
      ...[...values].filter(([key]) => FORMAT.includes(key)),
      ...included,
      ["core.hooksPath", isRelative && !inEachCheckout ? place : hooks],
      ["core.logAllRefUpdates", "true"],
      // The host copies the index, so it must be one file.
      ["core.splitIndex", "false"],
      // Tracking is written to the configuration, which is read-only in the sandbox.
      ["branch.autoSetupMerge", "false"],
      ["gc.auto", "0"],
    ],
    host: [...(conditional.size > 0 ? included : shared), ...filters],
    hooksPath: place,
    hooksFolder: inEachCheckout ? hooks : undefined,
  };
}

/**
 * Rewrites a filter command to run the user's copy of its script, since an agent may have changed the worktree's. A
 * filter that is given the file's name (%f) may open that file, so its working directory is left unchanged.
 */
async function fromCheckout(command: string, top: string): Promise<string> {
  const quoted = (path: string): string => quoteWord(path).replaceAll("%", "%%");
  if (!command.includes("%f")) return `cd ${quoteWord(top)} && GIT_WORK_TREE=$PWD && ${command}`;
  const words = command.split(/([\s"';|&<>()]+)/).map(async (word) => {
    const isScript = /^[\w.][\w./-]*$/.test(word) && (await unlessMissing(stat(join(top, word))))?.isFile();
    return isScript ? quoted(join(top, word)) : word;
  });
  return (await Promise.all(words)).join("");
}

export function configText(settings: Setting[]): string {
  const quoted = (text: string): string => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
  const sections = settings.map(([key, value]) => {
    const [section, ...rest] = key.split(".");
    const name = rest.pop();
    return `[${section}${rest.length > 0 ? ` ${quoted(rest.join("."))}` : ""}]\n\t${name} = ${quoted(value)}\n`;
  });
  return sections.join("");
}
