import { resolve } from "node:path";
import type { PermissionRequest } from "../../protocol/requests.js";
import { lineageOf, type Tree } from "../../protocol/tree.js";
import type { RuleText, Setup } from "../setup/setup.js";
import type { Access } from "../tools/access.js";
import { placeOf } from "../tools/working-folder.js";
import { decide, type AgentRights, type Decision, type ResolvedCall } from "./decide.js";
import { withContents, type Lookups } from "./folder-contents.js";
import { fileOperation, type Operation } from "./operations.js";
import { compileRules, sessionRules, type CompiledRule } from "./rules.js";
import { shellOperations, type ShellContext } from "./shell-operations.js";
import type { ParseBash } from "./shell/syntax.js";
import { suggestBroader, suggestRules } from "./suggest-rules.js";

export interface CheckerOptions extends Lookups {
  checkout: string | undefined;
  userHome: string;
  skeinHome: string;
  outputDir?: string;
  parser: () => Promise<ParseBash>;
}

/** Extra rules that a feature contributes for an agent. Where only managed rules count, they can only restrict. */
export type RuleSource = (tree: Tree, agentId: string) => Promise<CompiledRule[]>;

/** Gathers what `decide` needs: where paths lead, what a command runs, and an agent's modes and rules. */
export class PermissionChecker {
  readonly ruleSources: RuleSource[] = [];
  private compiled?: { from: unknown[]; rules: Promise<CompiledRule[]> };
  private readonly realConfigPaths = new WeakMap<Setup, Promise<string[]>>();
  private readonly realFolders = new Map<string, Promise<string>>();

  constructor(private readonly options: CheckerOptions) {}

  async examine(tool: string, accesses: Access[], cwd: string): Promise<ResolvedCall> {
    const { userHome: home, disk, parser } = this.options;
    const operations = await Promise.all(
      accesses.map((access) => operationsOf(access, { cwd, home, disk, parser })),
    );
    const [only, ...others] = accesses;
    const isScript = only?.kind === "shell" && only.dialect === "bash" && others.length === 0;
    return { tool, operations: operations.flat(), script: isScript ? only.command.trim() : undefined };
  }

  async rightsOf(tree: Tree, setup: Setup, agentId: string): Promise<AgentRights> {
    const { checkout = tree.cwd, skeinHome, outputDir } = this.options;
    const lineage = lineageOf(tree, agentId);
    // A remote agent has no local worktree until its work is imported, so its paths are checked as checkout paths.
    const copy = lineage.at(-1)?.path === "remote" ? checkout : undefined;
    const own = placeOf(tree, agentId, checkout).worktree?.path ?? copy;
    const all = (folders: string[]): Promise<string[]> => Promise.all(folders.map((one) => this.real(one)));
    const added = (await Promise.all(this.ruleSources.map((source) => source(tree, agentId)))).flat();

    return {
      // The coordinator's mode is the session's, which the user can change.
      modes: [tree.permissionMode, ...lineage.slice(1).flatMap((agent) => agent.permissionMode ?? [])],
      readOnly: lineage.some((agent) => agent.readOnly),
      rules: [
        ...(await this.rules(tree, setup)),
        ...added.filter(({ effect }) => effect !== "allow" || !setup.managedRulesOnly),
      ],
      roots: {
        project: await this.real(tree.cwd),
        checkout: await this.real(checkout),
        additional: await all(setup.additionalDirectories),
        worktrees: await all(Object.values(tree.worktreePaths)),
        worktree: own && (await this.real(own)),
        outputDir: outputDir && (await this.real(outputDir)),
        skeinHome: await this.real(skeinHome),
        userHome: await this.real(this.options.userHome),
        configPaths: await this.configPaths(setup),
      },
    };
  }

  /** Searches the call's folders for restricted files where the rules require it, and then decides. */
  async decide(call: ResolvedCall, rights: AgentRights): Promise<Decision> {
    return decide(await withContents(call, rights, this.options), rights);
  }

  /** Builds the rules to offer the user. A set is offered only if it would really allow the call. */
  async suggest(
    call: ResolvedCall,
    rights: AgentRights,
    { open }: Decision,
  ): Promise<Pick<PermissionRequest, "rules" | "broader">> {
    const cwd = rights.roots.project;
    const suffices = async (allow: string[]): Promise<boolean> => {
      const added = await this.compile(sessionRules({ cwd, allow, ask: [], deny: [] }), cwd);
      const rules = [...rights.rules, ...added];
      return allow.length > 0 && (await this.decide(call, { ...rights, rules })).decision === "allow";
    };
    const rules = suggestRules(open, call, rights.roots);
    const broader = suggestBroader(open, call, rights.roots);
    return {
      rules: (await suffices(rules)) ? rules : [],
      ...(broader && (await suffices(broader.rules)) && { broader }),
    };
  }

  private rules(tree: Tree, setup: Setup): Promise<CompiledRule[]> {
    const from = [setup.rules, tree.allow, tree.ask, tree.deny, tree.cwd];
    if (!this.compiled?.from.every((part, at) => part === from[at])) {
      const own = sessionRules(setup.managedRulesOnly ? { ...tree, allow: [] } : tree);
      this.compiled = { from, rules: this.compile([...own, ...setup.rules], tree.cwd) };
    }
    return this.compiled.rules;
  }

  private configPaths(setup: Setup): Promise<string[]> {
    const { configPaths = [] } = setup;
    const real =
      this.realConfigPaths.get(setup) ??
      Promise.all(configPaths.map((path) => this.options.disk.realPath(path)));
    this.realConfigPaths.set(setup, real);
    return real;
  }

  private compile(texts: RuleText[], cwd: string): Promise<CompiledRule[]> {
    return compileRules(texts, { cwd, home: this.options.userHome }, this.options.disk);
  }

  /** Each folder is resolved once, so that replacing it with a symlink later cannot move a boundary. */
  private real(folder: string): Promise<string> {
    const real = this.realFolders.get(folder) ?? this.options.disk.realPath(folder);
    this.realFolders.set(folder, real);
    return real;
  }
}

async function operationsOf(access: Access, context: ShellContext): Promise<Operation[]> {
  switch (access.kind) {
    case "read":
    case "write":
      return [await fileOperation(access.kind, access.path, context.disk)];
    case "shell":
      return shellOperations(access.command, access.dialect, context);
    case "fetch":
      if (!URL.canParse(access.url)) throw new Error(`${access.url} is not a URL. Write it with https://.`);
      return [{ kind: "fetch", host: new URL(access.url).hostname }];
    case "connect":
      return [{ ...access, kind: "fetch" }];
    case "land": {
      const files = access.paths.map((path) =>
        fileOperation("write", resolve(context.cwd, path), context.disk),
      );
      return [access, ...(await Promise.all(files)).map((file) => ({ ...file, implied: true }))];
    }
    default:
      return [access];
  }
}
