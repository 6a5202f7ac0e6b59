import { dirname, join, relative, sep } from "node:path";
import { FILE_TOOLS } from "../../kernel/permissions/rules.js";
import { listDefinitions } from "../../kernel/session/built-in-agents.js";
import { runsHere } from "../../kernel/session/change-model.js";
import type { SessionCore, ToolCall } from "../../kernel/session/feature.js";
import type { InstructionFile } from "../../kernel/setup/setup.js";
import type { FileScope, Skill } from "../../kernel/setup/skill.js";
import { mayCall } from "../../kernel/tools/filter.js";
import { locate, type Place } from "../../kernel/tools/working-folder.js";
import { isInside } from "../../platform/paths.js";
import type { JournalEvent, LiveEvent } from "../../protocol/events.js";
import type { AgentNode } from "../../protocol/tree.js";
import { isRecord } from "../config/index.js";
import { skillList } from "./skill-text.js";

/** Each pair of braces multiplies a pattern, so their expansion is limited. */
const MOST_EXPANSIONS = 1000;

export interface SubfolderContext extends Pick<SessionCore, "journal" | "setup" | "cwd"> {
  /** The top of the user's checkout. */
  checkout: string;
  placeOf: (agentId: string) => Place;
  /** Adds these subfolders' instructions and skills to the set-up. */
  enter: (subfolders: string[]) => Promise<void>;
  onLoaded: (file: InstructionFile, cause: { agent: AgentNode; path: string }) => void;
}

/** Gives an agent the instructions and skills of a subfolder, or of some paths, when it first works there. */
export class Subfolders {
  /** By agent: the files that it has been given. After a compaction or a resume it gets them again. */
  private readonly given = new Map<string, Set<string>>();
  /** The files of the skills whose paths any agent has worked on. */
  private readonly reached = new Set<string>();

  constructor(private readonly context: SubfolderContext) {}

  follow(event: JournalEvent | LiveEvent): void {
    if (event.type === "agent.compacted") this.given.delete(event.agentId);
    if (event.type === "agent.created" && event.forkOffset !== undefined)
      this.given.set(event.agentId, new Set(this.given.get(event.parentId ?? "")));
  }

  hasReached({ scope, file }: Skill): boolean {
    return !scope || this.reached.has(file);
  }

  /** For an agent that starts in a subfolder. */
  atStart(agent: AgentNode): Promise<string[]> {
    return runsHere(agent) ? this.newFor(agent, agent.cwd, "folder") : Promise.resolve([]);
  }

  async afterCall(agent: AgentNode, { tool, input }: ToolCall): Promise<string | undefined> {
    const path = FILE_TOOLS.includes(tool) && isRecord(input) && (input.file_path ?? input.notebook_path);
    if (typeof path !== "string" || !runsHere(agent)) return undefined;
    return (
      (await this.newFor(agent, locate(this.context.placeOf(agent.agentId), path), "file")).join("\n\n") ||
      undefined
    );
  }

  private async newFor(agent: AgentNode, path: string, kind: "file" | "folder"): Promise<string[]> {
    const { setup, cwd, checkout, placeOf, enter, onLoaded } = this.context;
    // The user's own files are read, never an agent's copy of them, which the agent could have changed.
    const { worktree } = placeOf(agent.agentId);
    const original =
      worktree && isInside(worktree.path, path) ? join(checkout, relative(worktree.path, path)) : path;
    await enter(subfoldersTo(kind === "file" ? dirname(original) : original, cwd));

    const { instructionFiles, skills } = setup.current;
    const given = this.given.get(agent.agentId) ?? new Set();
    this.given.set(agent.agentId, given);
    const isNew = async (key: string, scope: FileScope | undefined): Promise<boolean> => {
      if (!scope || given.has(key) || (scope.globs && kind === "folder")) return false;
      // Another call of the same turn may have been given the file while this one waited.
      return (await covers(scope, original)) && given.size < given.add(key).size;
    };
    const texts: string[] = [];
    for (const file of instructionFiles.filter(({ scope }) => scope)) {
      if (
        !(await isNew(file.realPath, file.scope)) ||
        file.file === original ||
        this.omitsInstructions(agent)
      )
        continue;
      texts.push(file.text);
      onLoaded(file, { agent, path });
    }
    const fresh = [];
    for (const skill of skills)
      if (skill.scope && skill.forAgents && (await isNew(skill.file, skill.scope))) fresh.push(skill);
    for (const { file } of fresh) this.reached.add(file);
    return fresh.length > 0 && mayCall(agent, "Skill") ? [...texts, skillList(fresh)] : texts;
  }

  private omitsInstructions({ parentId, agentType }: AgentNode): boolean {
    const definitions = listDefinitions(this.context.setup.current);
    return (
      parentId !== null &&
      definitions.some(({ name, omitInstructions }) => name === agentType && omitInstructions)
    );
  }
}

/** The project's subfolders down to `folder`, from the top. Installed packages are not the project's own. */
function subfoldersTo(folder: string, project: string): string[] {
  const names = isInside(project, folder) ? relative(project, folder).split(sep).filter(Boolean) : [];
  const foreign = names.findIndex((name) => ["node_modules", ".git", ".claude"].includes(name));
  return (foreign < 0 ? names : names.slice(0, foreign)).map((_, at) =>
    join(project, ...names.slice(0, at + 1)),
  );
}

async function covers({ folder, globs }: FileScope, path: string): Promise<boolean> {
  if (!isInside(folder, path)) return false;
  if (!globs) return true;
  const { minimatch } = await import("minimatch");
  const name = relative(folder, path).replaceAll(sep, "/");
  const options = { dot: true, nonegate: true, braceExpandMax: MOST_EXPANSIONS };
  // A pattern that names a folder covers what is in it.
  const matches = (glob: string): boolean =>
    [glob, `${glob.replace(/\/$/, "")}/**`].some((one) => minimatch(name, one, options));
  const last = globs.findLast((glob) => matches(glob.replace(/^!/, "")));
  return last !== undefined && !last.startsWith("!");
}
