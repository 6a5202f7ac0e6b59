import { basename, join } from "node:path";
import type { RuleText, WorkflowFile } from "../../kernel/setup/setup.js";
import type { ConfigReader } from "./config-reader.js";

/** The user's workflows, and then the project's from the top of its repository down. A project's need trust. */
export async function listWorkflowFiles(reader: ConfigReader): Promise<WorkflowFile[]> {
  const groups = reader.claudeFolders().map(async ({ folder, scope }) => {
    const scripts = (await reader.list(join(folder, "workflows"), 0)).filter(isScript);
    return scripts
      .filter((file) =>
        reader.source(file, scope, () => undefined).admits(`the workflow ${basename(file)}`, []),
      )
      .map((file) => ({ file, source: scope }));
  });
  return (await Promise.all(groups)).flat();
}

export function isScript(file: string): boolean {
  return /\.m?js$/i.test(file);
}

/** The rule that a setting which turns workflows off stands for. */
export function noWorkflows(source: string): RuleText {
  return { effect: "deny", text: "Workflow", source, base: "" };
}
