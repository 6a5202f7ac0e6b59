import { homedir } from "node:os";
import type { SessionOptions } from "../../../app/options.js";
import type { ModelStatus } from "../../../protocol/models.js";
import type { WindowState } from "../../../protocol/sidebar.js";
import { editorLink } from "./editor-link.js";
import { languageModels } from "./language-models.js";
import { loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";

/** A window with no folder still has the user's own settings and keys. */
export async function modelOptions(project: Project, cwd = project.folder): Promise<SessionOptions> {
  const options = cwd === undefined ? { ...project.options(homedir()), trust: false } : project.options(cwd);
  return { ...options, apiKeys: await project.keys.all(), editor: editorLink };
}

/** Whether a new session in this folder would have a model. It contacts no provider. */
export async function readModelStatus(project: Project, cwd?: string, model?: string): Promise<ModelStatus> {
  const [engine, options] = await Promise.all([loadEngine(), modelOptions(project, cwd)]);
  const setup = await (cwd === undefined
    ? engine.openSetup(options, { watch: false, lenient: true })
    : project.setup(cwd));
  return engine.modelStatus(setup.current, options, model);
}

export async function readModelState(
  project: Project,
  cwd: string | undefined,
  model: string | undefined,
): Promise<Pick<WindowState, "hasKey" | "editorModels" | "usualProvider">> {
  const { needsKey, usualProvider } = await readModelStatus(project, cwd, model);
  // Listing them starts other extensions, so it is done only for a user who has nothing else.
  const offered = needsKey ? await languageModels.list() : [];
  return {
    hasKey: !needsKey,
    usualProvider,
    editorModels: offered.filter(({ tools }) => tools !== false).length,
  };
}
