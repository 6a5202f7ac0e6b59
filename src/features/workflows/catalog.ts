import { lstat, mkdir, readFile, stat } from "node:fs/promises";
import { basename, dirname, join, parse, resolve } from "node:path";
import * as z from "zod";
import type { Problem, Setup } from "../../kernel/setup/setup.js";
import { asset } from "../../platform/assets.js";
import type { Environment } from "../../platform/environment.js";
import { messageOf, unlessMissing, UsageError } from "../../platform/errors.js";
import { writeFileAtomic } from "../../platform/storage/files.js";
import { oneLine } from "../../platform/text.js";
import type { SavedWorkflow, WorkflowScript } from "../../protocol/workflow.js";
import { DiskFiles, foldersOf } from "../config/index.js";
import { compile } from "./engine/compile.js";

const BUILT_INS = ["migrate-files", "review-diff", "fix-until-pass"];

export class MissingScript extends UsageError {}

type Catalog = Pick<Setup, "workflowFiles" | "settings" | "withheld">;

const text = z.string().trim().min(1).optional().catch(undefined);
const phase = z.union([z.string(), z.object({ title: z.string() }).transform(({ title }) => title)]);
const metaSchema = z.object({ name: text, description: text, phases: z.array(phase.catch("")).catch([]) });

/** Checks a script's syntax and reads its `meta`. Throws a `UsageError` with the line. */
export async function describeScript(script: string, file?: string): Promise<WorkflowScript> {
  const meta = metaSchema.parse((await compile(script, file ?? "script")).meta);
  return {
    name: oneLine(meta.name ?? parse(file ?? "workflow").name, 80).replaceAll(" ", "-"),
    description: oneLine(meta.description ?? "", 600),
    phases: [...new Set(meta.phases.filter(Boolean))],
    script,
    file,
  };
}

export async function readScript(
  file: string,
  { settings }: Pick<Setup, "settings">,
): Promise<WorkflowScript> {
  const found = await new DiskFiles().read(file, settings.maxConfigBytes).catch((error: unknown) => {
    throw new UsageError(`${file}: ${messageOf(error)}`);
  });
  if (!found) throw new MissingScript(`There is no file ${file}.`);
  return describeScript(found.text, file);
}

interface Entry {
  /** The names that it answers to, in lower case: its script's own, and then its file's. */
  names: [string | undefined, string];
  file: string;
  workflow?: SavedWorkflow;
  error?: unknown;
}

/** Every workflow file, the one that overrides the others first. */
async function readAll(setup: Catalog, withBuiltIns = true): Promise<Entry[]> {
  const builtIns = (withBuiltIns ? BUILT_INS : []).map((name) => ({
    file: asset(`workflows/${name}.js`),
    source: "built-in" as const,
    plugin: undefined,
  }));
  const entries = [...builtIns, ...setup.workflowFiles].map(
    async ({ file, source, plugin }): Promise<Entry> => {
      const full = (name: string): string => (plugin ? `${plugin}:${name}` : name);
      const fileName = full(parse(file).name).toLowerCase();
      try {
        const script = await readScript(file, setup);
        const name = full(script.name);
        return { names: [name.toLowerCase(), fileName], file, workflow: { ...script, name, source } };
      } catch (error) {
        // A broken file still overrides, or a typing mistake would run another workflow of the same name.
        return { names: [fileName, fileName], file, error };
      }
    },
  );
  return (await Promise.all(entries)).reverse();
}

/** The workflows that can be run by name, and the files that have problems. */
export async function listWorkflows(
  setup: Catalog,
  withBuiltIns = true,
): Promise<{ workflows: SavedWorkflow[]; problems: Problem[] }> {
  const entries = await readAll(setup, withBuiltIns);
  const winners = entries.filter(
    (entry) => entry === entries.find(({ names }) => names[0] === entry.names[0]),
  );
  return {
    workflows: winners.flatMap(({ workflow }) => workflow ?? []).sort((a, b) => a.name.localeCompare(b.name)),
    problems: entries.flatMap(({ file, workflow, error }): Problem[] => {
      if (workflow) return [];
      const [, line, message = ""] =
        /^(?::(\d+))?(?::\d+)?:? ?(.*)$/s.exec(messageOf(error).replace(file, "")) ?? [];
      return [{ file, line: Number(line) || undefined, severity: "error", message }];
    }),
  };
}

/** Undefined if no workflow has the name. Throws if its file is broken, or is a project's that is not trusted. */
export async function findWorkflow(setup: Catalog, name: string): Promise<SavedWorkflow | undefined> {
  const wanted = name.toLowerCase();
  // The project's would override any other of its name, so that one must not run in its place.
  const untrusted = withheldFiles(setup).find((file) => parse(file).name.toLowerCase() === wanted);
  if (untrusted) checkTrusted(setup, untrusted);
  const entries = await readAll(setup);
  const entry =
    entries.find(({ names }) => names[0] === wanted) ?? entries.find(({ names }) => names[1] === wanted);
  if (entry && !entry.workflow) throw entry.error;
  return entry?.workflow;
}

const HOW_TO_TRUST = 'run "skein trust" or add --trust';

function withheldFiles({ withheld }: Catalog): string[] {
  return withheld.map(({ file }) => file).filter((file) => basename(dirname(file)) === "workflows");
}

/** Throws if the file is one of the project's workflows, and the folder is not trusted. */
export function checkTrusted(setup: Catalog, file: string): void {
  if (withheldFiles(setup).includes(file))
    throw new UsageError(
      `${file} is this project's, and the folder is not trusted. Read it, then ${HOW_TO_TRUST}.`,
    );
}

export async function workflowNamed(setup: Catalog, name: string): Promise<SavedWorkflow> {
  const found = await findWorkflow(setup, name);
  if (found) return found;
  const { workflows, problems } = await listWorkflows(setup);
  const advice = [
    `There is no workflow "${name}". There are: ${workflows.map((one) => one.name).join(", ")}.`,
    withheldFiles(setup).length > 0 && `For this project's own, ${HOW_TO_TRUST}.`,
    ...problems.map(
      ({ file, line, message }) => `${file}${line ? `:${line}` : ""} cannot be read: ${message}`,
    ),
  ];
  throw new UsageError(advice.filter(Boolean).join("\n"));
}

/** `nameOrPath` is a file's path if it has a slash or ends in `.js`. */
export function resolveWorkflow(setup: Catalog, nameOrPath: string, cwd: string): Promise<WorkflowScript> {
  return /[/\\]|\.m?js$/i.test(nameOrPath)
    ? readScript(resolve(cwd, nameOrPath), setup)
    : workflowNamed(setup, nameOrPath);
}

class WorkflowExists extends UsageError {
  override readonly name = "WorkflowExists";
}

/** Resolves to the file. A project's goes in the nearest `.claude/workflows`, or else at the top of its repository. */
export async function saveWorkflow(
  { name, script }: WorkflowScript,
  { scope, replace }: { scope: "project" | "user"; replace?: boolean },
  { cwd, env }: { cwd: string; env: Environment },
): Promise<string> {
  const { project, above, claudeHome } = foldersOf(cwd, env);
  const choices = [...above, project].map((folder) => join(folder, ".claude", "workflows"));
  const existing = await Promise.all(choices.map((folder) => unlessMissing(stat(folder))));
  const nearest = choices[Math.max(0, existing.findLastIndex(Boolean))] ?? project;
  const folder = scope === "user" ? join(claudeHome, "workflows") : nearest;
  const file = join(
    folder,
    `${name.replace(/[^\p{L}\p{N}_-]+/gu, "-").replace(/^-|-$/g, "") || "workflow"}.js`,
  );

  // A link that came with the project could send the file anywhere.
  for (const path of scope === "user" ? [file] : [dirname(folder), folder, file])
    if ((await unlessMissing(lstat(path)))?.isSymbolicLink())
      throw new UsageError(`${path} is a symbolic link, so nothing was saved through it.`);
  const before = await unlessMissing(readFile(file, "utf8"));
  if (before !== undefined && before !== script && !replace)
    throw new WorkflowExists(
      `${file} already holds another script, and was left alone. Rename it, or choose to replace it.`,
    );
  await mkdir(folder, { recursive: true });
  await writeFileAtomic(file, script);
  return file;
}
