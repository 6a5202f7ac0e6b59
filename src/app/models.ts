/** The user's models, without a session. */
import { findChoices, SessionModels } from "../features/models/index.js";
import { providerNames } from "../kernel/setup/providers.js";
import { UsageError } from "../platform/errors.js";
import type { ModelChoices } from "../protocol/models.js";
import type { SessionOptions } from "./options.js";
import { openProject } from "./project.js";

export async function openModels(options: SessionOptions): Promise<SessionModels> {
  return new SessionModels(await openProject(options), options);
}

/** The models that can be used, by provider. With `provider`, only that one is asked, even if it is a local server. */
export async function listModelChoices(options: SessionOptions, provider?: string): Promise<ModelChoices> {
  const models = await openModels(options);
  const names = providerNames(models.settings);
  const only = names.find((name) => name.toLowerCase() === provider?.toLowerCase());
  if (provider !== undefined && only === undefined)
    throw new UsageError(`There is no provider "${provider}". Choose one of ${names.join(", ")}.`);
  return findChoices(models, only);
}
