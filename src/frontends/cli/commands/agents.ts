import { listDefinitions } from "../../../app/index.js";
import { readSetup } from "../../../features/config/index.js";
import type { Problem } from "../../../kernel/setup/setup.js";
import { someOf } from "../../../protocol/landing.js";
import { projectOptions, type CommandContext } from "../common/flags.js";
import { fit, printTable } from "../screen/layout.js";

const STYLES = { error: "red", warning: "yellow", info: "dim" } as const;

export async function agents({ flags, out }: CommandContext): Promise<void> {
  const setup = await readSetup(projectOptions(flags), true);
  const agents = listDefinitions(setup).map(
    ({ name, description, source, file, tools, disallowedTools, model, program }) => ({
      name,
      description,
      source,
      file: file ?? null,
      tools,
      disallowedTools,
      model: program ? "its own" : (model ?? "inherit"),
    }),
  );
  if (flags.json) return out.json({ agents, problems: setup.problems });
  printTable(
    out,
    ["NAME", "SOURCE", "MODEL", "TOOLS", "WHEN TO USE IT"],
    agents.map(({ name, source, model, tools, disallowedTools, description }) => {
      const less = disallowedTools.length > 0 ? ` but ${someOf(disallowedTools, 2)}` : "";
      const allowed = tools === "*" ? "all" : someOf(tools, 3) || "none";
      return [name, source, model, allowed + less, fit(description, 200)];
    }),
  );
  printProblems(out, setup.problems);
}

export function printProblems(out: CommandContext["out"], problems: Problem[]): void {
  if (problems.length > 0) out.say("\nProblems", "bold");
  for (const { file, line, severity, message } of problems)
    out.say(`${file}${line ? `:${line}` : ""}: ${severity}: ${message}`, STYLES[severity]);
}
