/** Finds the models that the user can use now, and what the other providers lack. */
import { findListed } from "../../kernel/budget/models.js";
import { listedContextTokens } from "../../kernel/budget/price-lookup.js";
import { priceOf, settingsOf } from "../../kernel/budget/prices.js";
import {
  builtInProvider,
  isClaudeProvider,
  isLine,
  providerNames,
  splitModel,
} from "../../kernel/setup/providers.js";
import type { Setup } from "../../kernel/setup/setup.js";
import type { ModelChoice, ModelChoices, ModelStatus, ProviderChoice } from "../../protocol/models.js";
import { accountOf, MissingKey } from "./accounts.js";
import { SessionModels, type ModelOptions } from "./session-models.js";

/** Providers list these beside their chat models, with nothing but the id to tell them apart. */
const NOT_FOR_AGENTS =
  /embed|whisper|\btts\b|dall-e|moderation|transcribe|realtime|audio|-image|imagen|\bsora\b|\bocr\b|davinci|babbage/i;

export function modelStatus(
  current: Setup,
  options: ModelOptions,
  model = current.settings.model,
): ModelStatus {
  const nothing = (): void => undefined;
  const models = new SessionModels(
    { setup: { current, onChange: () => nothing }, withholdCredentials: nothing },
    options,
  );
  const { provider } = models.pick(model);
  const { address, problem } = models.account(provider);
  const usual = models.pick("sonnet").provider;
  const takesKey = (name: string): boolean => {
    const builtIn = builtInProvider(name);
    return !builtIn || builtIn.keyEnvs !== undefined || builtIn.isLocal === true;
  };
  return {
    provider,
    needsKey: problem instanceof MissingKey,
    hasOwnAddress: address.baseUrl !== builtInProvider(provider)?.baseUrl,
    usualProvider: isClaudeProvider(usual) ? undefined : usual,
    keyed: providerNames(current.settings).filter(takesKey),
  };
}

/**
 * Asks each provider that has a key, or that the settings name, for its models. A local server or a cloud that they
 * do not name is contacted only if it is `only`, the one provider to list.
 */
export async function findChoices(models: SessionModels, only?: string): Promise<ModelChoices> {
  const { settings, sources } = models;
  const named = [settings.model, ...Object.values(settings.aliases)].map((name) =>
    splitModel(name, settings),
  );
  const wanted = [
    only,
    settings.provider,
    ...Object.keys(settings.providers),
    ...named.map((one) => one.provider),
  ];
  const names = only === undefined ? providerNames(settings) : [only];
  const [current, ...providers] = await Promise.all([
    only === undefined ? models.resolve(settings.model).catch(() => undefined) : undefined,
    ...names
      .filter((name) => name === only || sources.hasEditor || builtInProvider(name)?.api !== "editor")
      .map((name) => describeProvider(models, name, wanted.includes(name))),
  ]);
  const { provider, id } = models.locate(current ?? "");
  return { current: current && `${provider}:${id}`, providers };
}

async function describeProvider(
  models: SessionModels,
  name: string,
  isWanted: boolean,
): Promise<ProviderChoice> {
  const { title = name, isLocal, keyEnvs = [] } = builtInProvider(name) ?? {};
  const { address, problem } = accountOf(name, models.sources);
  const keyEnv = address.apiKeyEnv ?? keyEnvs[0];
  const about = { name, title, keyEnv, localUrl: isLocal ? address.baseUrl : undefined, models: [] };
  if (problem instanceof MissingKey) return { ...about, status: "no-key", advice: `Set ${keyEnv}.` };
  if (problem) return { ...about, status: "problem", advice: problem.message };
  if (!isWanted && (isLocal || (isClaudeProvider(name) && name !== "anthropic")))
    return { ...about, status: "not-asked", advice: `Run "skein models ${name}" to see its models.` };
  await models.prepare(name);
  const found = modelsAt(models, name);
  if (found.length > 0) return { ...about, status: "ready", models: found };
  const advice =
    address.api === "editor"
      ? "No extension offers a language model."
      : `${address.baseUrl} listed no model. Check that it is running and has one, or name one as ${name}:MODEL.`;
  return { ...about, status: "unreachable", advice };
}

function modelsAt(models: SessionModels, provider: string): ModelChoice[] {
  const settings = models.pricing();
  const listed = models.listedAt(provider);
  const aliases = Object.entries(models.aliasesAt(provider)).map(([alias, model]) => ({
    alias,
    id: models.locate(model).id,
  }));
  const own = [settings.model, ...Object.keys(settings.models)].map((name) => splitModel(name, settings));
  const ids = [
    ...aliases.map(({ id }) => id),
    ...own.filter((one) => one.provider === provider && !isLine(one.id)).map(({ id }) => id),
    ...listed.filter(({ id, tools }) => tools !== false && !NOT_FOR_AGENTS.test(id)).map(({ id }) => id),
  ].filter((id) => id !== "" && !aliases.some(({ alias }) => alias === id));
  return [...new Set(ids)].map((id) => {
    const name = `${provider}:${id}`;
    const price = priceOf(name, 0, settings);
    const told = settingsOf(name, settings).contextTokens ?? findListed(id, listed)?.contextTokens;
    // Skein's guess for a model that nobody describes is not shown as a fact.
    const isKnown = told ?? (!builtInProvider(provider)?.isLocal && listedContextTokens(id));
    return {
      name,
      id,
      aliases: aliases.filter((one) => one.id === id).map(({ alias }) => alias),
      price,
      free: price !== undefined && Object.values(price).every((rate) => rate === 0),
      contextTokens: isKnown ? models.traitsOf(name).contextTokens : undefined,
    };
  });
}
