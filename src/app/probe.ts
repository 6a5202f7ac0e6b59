import { resolveAliases, resolveModel } from "../kernel/budget/models.js";
import { connectModel, listModels } from "../providers/anthropic/index.js";
import type { SessionOptions } from "./options.js";
import { endpointOf, openProject } from "./project.js";

const PATIENCE_MS = 20_000;

/**
 * Asks the coordinator's model for one token, which tries the key, the network and the model's name together.
 * Rejects, as `startSession` would, if there is no key.
 */
export async function probeEndpoint(options: SessionOptions): Promise<{ model: string; problem?: string }> {
  const project = await openProject(options, false);
  await project.setup.close();
  const { settings } = project.setup.current;
  const endpoint = endpointOf(project, options);
  const model = resolveModel(settings.model, resolveAliases(await listModels(endpoint), settings));
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const unwatched = { onStart: () => undefined, onText: () => undefined };
  const attempt = await connectModel(endpoint).attempt(
    { model, messages: [{ role: "user", content: "Hello" }] },
    1,
    unwatched,
    signal,
  );
  if ("answer" in attempt) return { model };
  return {
    model,
    problem: signal.aborted
      ? `No answer came in ${PATIENCE_MS / 1000} s. Check the network and the base URL.`
      : attempt.fault.message,
  };
}
