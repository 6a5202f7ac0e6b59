import { basename, dirname, join, relative, sep } from "node:path";
import * as z from "zod";
import type { Skill } from "../../kernel/setup/setup.js";
import { oneLine } from "../../platform/text.js";
import type { ConfigReader, Scope } from "./config-reader.js";
import { flag, text } from "./field-schemas.js";
import { fieldsOf, isMarkdown, loadEach, overriding, parseFrontMatter } from "./markdown-file.js";

const HARMLESS = ["license", "metadata", "version", "author", "compatibility", "tags"];
const KEYS = ["name", "description", "argument-hint", "disable-model-invocation", "user-invocable"];
/** YAML reads `[file]` as a list, but its author means it as text. */
const hint = z.union([text, z.array(z.string()).transform((items) => `[${items.join(", ")}]`)]);

/** Loads skills and commands. The project's override the user's, and within a folder a skill overrides a command. */
export async function loadSkills(reader: ConfigReader): Promise<Skill[]> {
  const groups = reader.claudeFolders().flatMap(({ folder, scope }) =>
    (["command", "skill"] as const).map(async (kind) => {
      const root = join(folder, `${kind}s`);
      const listed = await reader.list(root, kind === "skill" ? 1 : 8);
      const files = listed.filter((file) =>
        kind === "skill" ? /^skill\.md$/i.test(basename(file)) : isMarkdown(file),
      );
      const nameOf = (file: string): string =>
        kind === "skill" ? basename(dirname(file)) : relative(root, file).slice(0, -3).replaceAll(sep, ":");
      return loadEach(files, reader, (file) => loadSkill(file, nameOf(file), kind, scope, reader));
    }),
  );
  return overriding((await Promise.all(groups)).flat());
}

async function loadSkill(
  file: string,
  fileName: string,
  kind: Skill["kind"],
  scope: Scope,
  reader: ConfigReader,
): Promise<Skill | undefined> {
  const content = await reader.prompt(file, scope);
  if (!content?.trim()) return undefined;
  const matter = await parseFrontMatter(file, content, [...KEYS, ...HARMLESS, "allowed-tools", "model"]);
  const body = matter?.body ?? content.trim();
  const fields = fieldsOf(file, matter?.entries ?? [], scope, reader);
  const description = fields.optional("description", text);
  const isHidden = fields.optional("disable-model-invocation", flag) ?? false;
  const skill: Skill = {
    name: ((kind === "skill" && fields.optional("name", text)) || fileName).replace(/\s+/g, "-"),
    description: description ?? oneLine(body.split("\n", 1)[0]?.replace(/^#+/, "") ?? ""),
    argumentHint: fields.optional("argument-hint", hint),
    body,
    file,
    kind,
    forAgents: !isHidden && (kind === "skill" || description !== undefined),
    forUser: fields.optional("user-invocable", flag) ?? true,
  };
  fields.reportUnread([...KEYS, ...HARMLESS]);
  return skill;
}
