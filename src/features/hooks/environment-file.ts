import { stat } from "node:fs/promises";
import { dirname } from "node:path";
import { withoutKeys, type Environment } from "../../platform/environment.js";
import { runCommand } from "../../platform/process/run-command.js";
import { quoteWord } from "../../platform/text.js";

const TIMEOUT_MS = 30_000;
/** Prints every exported variable with only Bash's own commands, since `env -0` is not on every system. */
const PRINT = `for skein_name in $(compgen -e); do printf '%s=%s\\0' "$skein_name" "\${!skein_name}"; done`;

/** The file named by `CLAUDE_ENV_FILE`, in which SessionStart hooks export variables for agents' commands. */
export class EnvironmentFile {
  private changes: { name: string; before?: string; after: string }[] = [];

  constructor(
    readonly path: string,
    private readonly env: Environment,
  ) {}

  /** Runs the file once in a shell, and notes the variables that it changes. */
  async load(cwd = dirname(this.path)): Promise<void> {
    if (!(await stat(this.path).catch(() => undefined))?.size) return;
    const command = `${PRINT}; printf '\\0'; . ${quoteWord(this.path)} >/dev/null; ${PRINT}`;
    const { stdout } = await runCommand({ command, cwd, env: this.env, timeoutMs: TIMEOUT_MS });
    const [before = {}, after = {}] = stdout.split("\0\0").map(variablesIn);
    this.changes = Object.entries(withoutKeys(after))
      .filter(([name, value]) => value !== before[name] && !["PWD", "OLDPWD"].includes(name))
      .map(([name, value = ""]) => ({ name, before: before[name], after: value }));
  }

  /** Adds the file's variables to those of one agent. A PATH that the file has extended extends the agent's own. */
  applyTo(own: Environment = {}): Environment {
    const values = this.changes.map(({ name, before, after }): [string, string] => {
      const base = own[name];
      return [name, before && base !== undefined ? after.replace(before, () => base) : after];
    });
    return { ...own, ...Object.fromEntries(values) };
  }
}

function variablesIn(printed: string): Environment {
  const pairs = printed.split("\0").map((pair) => /^(\w+)=(.*)$/s.exec(pair));
  return Object.fromEntries(pairs.flatMap((pair) => (pair ? [[pair[1], pair[2]]] : []))) as Environment;
}
