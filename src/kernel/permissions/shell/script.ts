import { isAbsolute, resolve } from "node:path";
import { isMisread, type ParseBash, type SyntaxNode } from "./syntax.js";
import { plainWord, readArguments, readWord, unknownWord, type Word } from "./words.js";
import { unwrap } from "./wrappers.js";

/** The folders that the shell may be in at some point. `undefined` stands for one that cannot be known. */
export type PossibleFolders = (string | undefined)[];

export interface CommandStep {
  kind: "run";
  words: Word[];
  /** The same command with the variables and wrappers before it, outermost first. */
  spellings: Word[][];
  /** Whether a variable is set for the command that may change what it does. */
  altered: boolean;
  folders: PossibleFolders;
}

export type ScriptStep = CommandStep | { kind: "read" | "write"; target: Word; folders: PossibleFolders };

/** Where the shell is after a statement that succeeded, and after one that failed. */
interface Flow {
  ok: PossibleFolders;
  failed: PossibleFolders;
}

const MAX_FOLDERS = 8;
const MAX_NESTING = 8;
const HARMLESS_VARIABLE =
  /^(CI|DEBUG|NODE_ENV|LANG|LANGUAGE|LC_[A-Z]+|TZ|TERM|COLUMNS|LINES|NO_COLOR|FORCE_COLOR|RUST_BACKTRACE|RUST_LOG|PYTHONUNBUFFERED|PYTHONDONTWRITEBYTECODE|GOOS|GOARCH|CGO_ENABLED)=|^(GIT_)?PAGER=(cat)?$/;
/** By custom, programs do not read lower-case variables. */
const SHELLS_OWN_VARIABLE = /^(?!npm_|\w*_proxy\b)[a-z_][a-z\d_]*(\+?=|$)/;
const PLAIN_EXPANSION = /^\$\{#?(\w+|[@*?])((:?[-+?]|[#%/^,]).*)?\}$/s;

const union = (...all: PossibleFolders[]): PossibleFolders => {
  const folders = [...new Set(all.flat())];
  return folders.length > MAX_FOLDERS ? [undefined] : folders;
};
const stay = (folders: PossibleFolders): Flow => ({ ok: folders, failed: folders });
const either = ({ ok, failed }: Flow): PossibleFolders => union(ok, failed);
const isRedirect = ({ type }: SyntaxNode): boolean => type.endsWith("_redirect");

class Unreadable extends Error {}

/** Every command that a script may run and every file that it redirects. Undefined if it cannot be parsed. */
export function stepsOf(
  source: string,
  cwd: string,
  home: string,
  parse: ParseBash,
): ScriptStep[] | undefined {
  const steps: ScriptStep[] = [];
  try {
    new ScriptWalker(source, { steps, home, parse }, 0).script([cwd]);
    return steps;
  } catch (error) {
    // A RangeError is a stack overflow: the script is nested too deeply to analyse.
    if (error instanceof Unreadable || error instanceof RangeError) return undefined;
    throw error;
  }
}

class ScriptWalker {
  constructor(
    private readonly source: string,
    private readonly shared: { steps: ScriptStep[]; home: string; parse: ParseBash },
    private readonly depth: number,
  ) {}

  script(folders: PossibleFolders): Flow {
    const root = this.depth < MAX_NESTING ? this.shared.parse(this.source) : undefined;
    if (!root || isMisread({ ...root, start: 0 }, this.source)) throw new Unreadable();
    return this.visit(root, folders);
  }

  /** The grammar attaches a redirect to a whole list, so `redirects` passes it down to the last command. */
  private visit(node: SyntaxNode, folders: PossibleFolders, redirects: SyntaxNode[] = []): Flow {
    switch (node.type) {
      case "command":
        return this.command(node, folders, redirects);
      case "redirected_statement": {
        const all = [...node.children.filter(isRedirect), ...redirects];
        const body = node.children.find((child) => !isRedirect(child)) ?? { ...node, type: "", children: [] };
        const flow = this.visit(body, folders, all);
        // What follows a here-document's opener on its line is inside the redirect's node.
        const after = all.flatMap(({ children }) =>
          children.filter(({ type, field }) => field === "right" || type === "pipeline"),
        );
        return after.length > 0 ? this.sequence(after, either(flow)) : flow;
      }
      case "list": {
        const [left, operator, right] = node.children.filter(({ type }) => type !== "comment");
        if (!left || !operator || !right) throw new Unreadable();
        const first = this.visit(left, folders);
        const both = operator.type === "&&";
        const second = this.visit(right, both ? first.ok : first.failed, redirects);
        return both
          ? { ok: second.ok, failed: union(first.failed, second.failed) }
          : { ok: union(first.ok, second.ok), failed: second.failed };
      }
      case "pipeline":
      case "negated_command":
        return this.sequence(node.children, folders, redirects);
    }
    if (this.redirect(redirects, folders).length > 0) throw new Unreadable();
    return this.compound(node, folders);
  }

  private compound(node: SyntaxNode, folders: PossibleFolders): Flow {
    if (isRedirect(node)) return this.visit({ ...node, type: "", children: [] }, folders, [node]);
    if (this.hasEffectOfItsOwn(node)) {
      const words = [plainWord(this.text(node))];
      this.shared.steps.push({ kind: "run", words, spellings: [], altered: true, folders });
    }
    const flow = this.sequence(node.children, folders);
    if (node.type === "subshell" || node.type.endsWith("_substitution")) return stay(folders);
    const repeats = /(for|while)_statement|function_definition/.test(node.type);
    if (!repeats || flow.ok.every((folder) => folders.includes(folder))) return flow;
    return this.sequence(node.children, union(flow.ok, [undefined]));
  }

  /** Syntax that changes what later commands do, or that can run the text in a variable. */
  private hasEffectOfItsOwn(node: SyntaxNode): boolean {
    const text = (): string => this.text(node);
    switch (node.type) {
      case "variable_assignment":
        return !HARMLESS_VARIABLE.test(text()) && !SHELLS_OWN_VARIABLE.test(text());
      case "for_statement":
        return node.children.some(
          (child) => child.field === "variable" && !SHELLS_OWN_VARIABLE.test(this.text(child)),
        );
      case "declaration_command":
        return !node.children.every(({ type }) => type === "export" || type === "variable_assignment");
      case "expansion":
        return !PLAIN_EXPANSION.test(text());
      case "arithmetic_expansion":
        return /[a-z_$]/i.test(text().slice(1));
      case "compound_statement":
        return text().startsWith("((");
      case "test_command":
        return /^\(\(|\s-[vR]\s|^\[\[.*\s-(eq|ne|[lg][te])\s|^\[\s.*[<>]/s.test(text());
      default:
        return ["function_definition", "unset_command", "c_style_for_statement", "array"].includes(node.type);
    }
  }

  private sequence(nodes: SyntaxNode[], start: PossibleFolders, redirects: SyntaxNode[] = []): Flow {
    let folders = start;
    for (const node of nodes) {
      folders = union(folders, either(this.visit(node, folders, node === nodes.at(-1) ? redirects : [])));
    }
    return stay(folders);
  }

  private command(node: SyntaxNode, folders: PossibleFolders, outer: SyntaxNode[]): Flow {
    const assignments = node.children.filter(({ type }) => type === "variable_assignment");
    const own = node.children.filter((child) => !isRedirect(child) && !assignments.includes(child));
    if (own.some(({ type }) => type === "subshell" && !/^time\s*\(/.test(this.text(node))))
      throw new Unreadable();
    const strays = this.redirect([...node.children.filter(isRedirect), ...outer], folders);
    this.sequence([...assignments.flatMap(({ children }) => children), ...own, ...strays], folders);
    if (own.some(({ type }) => type === "subshell")) return stay(folders);
    const words = this.words([...own, ...strays].sort((a, b) => a.start - b.start));
    // After `time` or `coproc`, the grammar mistakes these keywords for program names.
    if (words.slice(0, 2).some(({ raw }) => raw === "{") || /^(do|then|\})$/.test(words[0]?.raw ?? "")) {
      throw new Unreadable();
    }
    return this.run({ kind: "run", words, spellings: [], altered: false, folders }, this.words(assignments));
  }

  private run(given: CommandStep, assignments: Word[] = []): Flow {
    const { words, folders } = given;
    const spellings =
      assignments.length > 0 ? [...given.spellings, [...assignments, ...words]] : given.spellings;
    const altered = given.altered || assignments.some(({ raw }) => !HARMLESS_VARIABLE.test(raw));
    const step = { ...given, spellings, altered };
    const wrapped = unwrap(words);
    if (!wrapped?.transparent || (altered && wrapped.script)) this.shared.steps.push(step);
    if (!wrapped) return this.move(words, folders);
    if (spellings.length > MAX_NESTING) throw new Unreadable();

    const inner = { ...step, spellings: [...spellings, words] };
    const flows = wrapped.commands.map((command) =>
      this.run({ ...inner, words: command }, wrapped.assignments),
    );
    if (wrapped.script?.kind === "plain") {
      const from = this.shared.steps.length;
      flows.push(new ScriptWalker(wrapped.script.value, this.shared, this.depth + 1).script(folders));
      for (const added of this.shared.steps.slice(from)) {
        if (added.kind === "run") added.spellings = [...inner.spellings, ...added.spellings];
      }
    } else if (wrapped.script) this.run({ ...inner, words: [unknownWord(wrapped.script.raw)] });
    return stay(union(folders, ...flows.map(either)));
  }

  private move([program, ...rest]: Word[], folders: PossibleFolders): Flow {
    if (!program || !["cd", "pushd", "popd"].includes(program.value)) return stay(folders);
    const { options, operands } = readArguments(rest);
    const [target = plainWord(this.shared.home)] = operands;
    const known =
      program.value === "cd" && target.kind === "plain" && target.value !== "-" && options.length === 0;
    const from = (folder: string | undefined): string | undefined => {
      if (isAbsolute(target.value)) return resolve(target.value);
      return folder === undefined ? undefined : resolve(folder, target.value);
    };
    return { ok: known ? union(folders.map(from)) : [undefined], failed: folders };
  }

  /** Adds the redirects' steps. Returns any words after a redirect's target, since they are the command's arguments. */
  private redirect(redirects: SyntaxNode[], folders: PossibleFolders): SyntaxNode[] {
    return redirects.flatMap(({ type, children }) => {
      const inField = (name: string): SyntaxNode[] => children.filter(({ field }) => field === name);
      if (type === "herestring_redirect") this.sequence(children, folders);
      if (type === "heredoc_redirect") {
        this.sequence(
          children.filter((child) => child.type === "heredoc_body"),
          folders,
        );
        return [...inField("argument"), ...this.redirect(children.filter(isRedirect), folders)];
      }
      if (type !== "file_redirect") return [];
      const operator = children.find((child) => /[<>]/.test(child.type))?.type ?? ">";
      if (operator.endsWith("-")) return inField("destination");
      const [first = [], ...strays] = this.adjoining(inField("destination"));
      this.sequence(first, folders);
      const [target] = this.words(first);
      if (!target) throw new Unreadable();
      const isStream = operator.endsWith("&") && /^(\d+|-)$/.test(target.raw);
      if (!isStream && first[0]?.type !== "process_substitution") {
        this.shared.steps.push({ kind: operator.includes(">") ? "write" : "read", target, folders });
      }
      return strays.flat();
    });
  }

  /** Nodes with nothing between them, or only a continued line, are one word to Bash. */
  private adjoining(nodes: SyntaxNode[]): SyntaxNode[][] {
    const groups: SyntaxNode[][] = [];
    for (const [at, node] of nodes.entries()) {
      const joins = at > 0 && /^(\\\n)*$/.test(this.source.slice(nodes[at - 1]?.end, node.start));
      if (joins) groups.at(-1)?.push(node);
      else groups.push([node]);
    }
    return groups;
  }

  private words(nodes: SyntaxNode[]): Word[] {
    return this.adjoining(nodes).map((group) => {
      const raw = this.source.slice(group[0]?.start, group.at(-1)?.end);
      const isPipe = group.length === 1 && group[0]?.type === "process_substitution";
      return isPipe ? { raw, value: "/dev/stdin", kind: "plain" } : readWord(raw, this.shared.home);
    });
  }

  private text({ start, end }: SyntaxNode): string {
    return this.source.slice(start, end);
  }
}
