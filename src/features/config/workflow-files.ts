import { basename, join } from "node:path";
import type { WorkflowFile } from "../../kernel/setup/setup.js";
import type { ConfigReader } from "./config-reader.js";

/** The user's workflows, and then the project's from the top of its repository down. A project's need trust. */
export async function listWorkflowFiles(reader: ConfigReader): Promise<WorkflowFile[]> {
  const groups = reader.claudeFolders().map(async ({ folder, scope }) => {
    const scripts = (await reader.list(join(folder, "workflows"), 0)).filter((file) => /\.m?js$/i.test(file));
    return scripts
      .filter((file) =>
        reader.source(file, scope, () => undefined).admits(`the workflow ${basename(file)}`, []),
      )
      .map((file) => ({ file, source: scope }));
  });
  return (await Promise.all(groups)).flat();
}
