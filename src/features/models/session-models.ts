import { isDeepStrictEqual } from "node:util";
import { findAlias, findListed, linesAt, traitsOf } from "../../kernel/budget/models.js";
import { hasPrice, settingsOf } from "../../kernel/budget/prices.js";
import type {
  Credentials,
  Fault,
  ListedModel,
  ModelProvider,
  Models,
  ModelTraits,
  Route,
} from "../../kernel/model/model.js";
import {
  claudeProviderOf,
  isClaudeProvider,
  isLine,
  LINES,
  locateModel,
  splitModel,
  storedName,
} from "../../kernel/setup/providers.js";
import type { Settings } from "../../kernel/setup/settings.js";
import type { ProjectOptions, SetupSource } from "../../kernel/setup/setup.js";
import { UsageError } from "../../platform/errors.js";
import { Secrets } from "../../platform/secrets.js";
import type { Tree } from "../../protocol/tree.js";
import { nonBlank, type Endpoint } from "../../providers/anthropic/index.js";
import { connectEditor, type EditorModels } from "../../providers/editor/index.js";
import {
  accountOf,
  defaultProvider,
  isSendable,
  MissingKey,
  NOT_A_KEY,
  secretsOf,
  type Account,
  type AccountSources,
} from "./accounts.js";
import { anthropicEndpoint, listAt, type Transport } from "./connect.js";

export interface ModelOptions extends ProjectOptions {
  /** The key for Anthropic, or for the gateway at the base URL. It takes precedence over the environment's. */
  apiKey?: string;
  /** The same for any provider, by its name. */
  apiKeys?: Record<string, string | undefined>;
  /** The one provider that the session may reach. A model of any other is refused. */
  onlyProvider?: string;
  editor?: { models?: EditorModels };
}

interface ModelProject {
  setup: Pick<SetupSource, "current" | "onChange"> & { reload?(): Promise<void> };
  /** Keeps a cloud's general credentials from the commands that start from now on. */
  withholdCredentials(provider: string): void;
}

/** What a session has recorded about its models. */
type Recorded = Partial<Pick<Tree, "model" | "aliases" | "providers" | "contextSizes">>;

/** Resolves the names of models, and says where each request goes and with which key. */
export class SessionModels implements Models {
  readonly editor: ModelProvider | undefined;
  readonly transport: Transport;
  private readonly keys: AccountSources["keys"];
  /** The providers that have been used. They follow the settings and the user's keys. */
  private readonly accounts = new Map<string, Account>();
  private readonly listings = new Map<string, Promise<void>>();
  private readonly listed = new Map<string, ListedModel[]>();
  private priced: { base: Settings; settings: Settings } | undefined;
  private secrets = new Secrets();
  private recorded: () => Recorded = () => ({});

  constructor(
    private readonly project: ModelProject,
    private readonly options: ModelOptions,
  ) {
    const { proxy, certificates, streamIdleMs } = this.settings;
    const [fromSettings, shell] = this.sources.environments;
    const inEditor = options.editor !== undefined;
    this.transport = { proxy, certificates, streamIdleMs, inEditor, env: { ...shell, ...fromSettings } };
    this.editor = options.editor?.models && connectEditor(options.editor.models, streamIdleMs);
    this.keys = { ...options.apiKeys, anthropic: options.apiKey ?? options.apiKeys?.anthropic };
    this.refresh();
    project.setup.onChange(() => this.refresh());
  }

  /** From now on, follows what the session records, and adds every key to its `secrets`. */
  follow(recorded: () => Recorded, secrets = this.secrets): void {
    secrets.add(...this.secrets.all);
    this.secrets = secrets;
    this.recorded = recorded;
  }

  get settings(): Settings {
    return this.project.setup.current.settings;
  }

  get sources(): AccountSources {
    const { env = process.env, settings, editor } = this.options;
    return {
      settings: this.settings,
      environments: [this.project.setup.current.env, env],
      keys: this.keys,
      baseUrl: settings?.baseUrl,
      hasEditor: editor?.models !== undefined,
    };
  }

  async resolve(written: string, parentModel?: string): Promise<string> {
    const name = written.trim().toWellFormed();
    // The provider may have been added a moment ago, before the settings files' watcher has noticed.
    const mayBeNew = this.recorded().model && name.includes(":") && !splitModel(name, this.settings).provider;
    if (mayBeNew) await this.project.setup.reload?.();
    const parent = parentModel === undefined ? undefined : this.locate(parentModel);
    const { provider, id } = this.pick(name, parent?.provider);
    if (!id)
      throw new UsageError(`"${name}" names no model. Write it as PROVIDER:MODEL, such as openai:sonnet.`);
    await this.prepare(provider);
    const aliased = findAlias(id, this.aliasesAt(provider));
    if (aliased !== undefined) return this.checked(aliased);
    if (!isLine(id)) return this.checked(storedName(provider, id, this.settings));
    // A provider with no small, usual and strongest model, such as a local server, has only the one that is in use.
    const inUse = [parentModel, this.recorded().model].find(
      (one) => one && this.locate(one).provider === provider,
    );
    const usable = this.listedAt(provider).filter(({ tools }) => tools !== false);
    const only = usable.length === 1 ? usable[0] : undefined;
    if (inUse) return inUse;
    if (only) return storedName(provider, only.id, this.settings);
    throw new UsageError(
      `"${provider}" has no model called ${id}. Name one as ${provider}:MODEL.${this.examples(provider)}`,
    );
  }

  /** Claude Code's variable replaces a model of Claude's provider, unless the name gives that provider. */
  forSubagent(name: string | undefined, parentModel: string): string | undefined {
    const forced = nonBlank(this.transport.env.CLAUDE_CODE_SUBAGENT_MODEL)?.replace(/\[1m\]$/i, "");
    if (!forced || /^(inherit|default)$/i.test(forced) || this.split(name ?? "").provider) return name;
    const parent = this.locate(parentModel);
    const { provider } = name === undefined ? parent : this.pick(name, parent.provider);
    return provider === claudeProviderOf(this.settings) ? forced : name;
  }

  /** The provider that a name means, and the id or alias to look for there. */
  pick(name: string, parentProvider?: string): { provider: string; id: string } {
    const { settings } = this;
    const mapped = findAlias(name, settings.aliases);
    const { provider, id } = this.split(mapped !== undefined && this.split(mapped).provider ? mapped : name);
    if (provider) return { provider, id };
    const { model } = this.recorded();
    const usual = defaultProvider(this.sources, model ? this.locate(model).provider : parentProvider);
    const near = parentProvider ?? usual;
    if (isLine(id) || findAlias(id, settings.providers[near]?.aliases)) return { provider: near, id };
    // Such an id was written for Claude, whichever other key happens to be set.
    const isForClaude = mapped !== undefined || /^claude-/i.test(id);
    return { provider: isForClaude && settings.provider === undefined ? "anthropic" : usual, id };
  }

  /** Refuses a model that is known not to work, so that the user hears of it before anything runs. */
  private checked(model: string): string {
    const { provider, id } = this.locate(model);
    const listed = findListed(id, this.listedAt(provider));
    if (!listed && this.account(provider).address.api === "editor")
      throw new UsageError(`The editor has no language model ${id}.${this.examples(provider)}`);
    if ((settingsOf(model, this.settings).tools ?? listed?.tools) !== false) return model;
    throw new UsageError(
      `${model} cannot call tools, which every agent needs. Choose another, or if it can, set "tools": true for it in the "models" setting.`,
    );
  }

  private examples(provider: string): string {
    const ids = this.listedAt(provider).map(({ id }) => id);
    return ids.length > 0 ? ` It has ${ids.slice(0, 8).join(", ")}${ids.length > 8 ? " and more" : ""}.` : "";
  }

  /** Asks the provider for its models, once. Rejects if the provider cannot be used. */
  async prepare(provider: string): Promise<void> {
    const { address, credentials, problem } = this.account(provider);
    if (problem) throw problem;
    // The editor's list is cheap to get, and changes as extensions start.
    if (address.api === "editor")
      return void this.listed.set(provider, (await this.options.editor?.models?.list()) ?? []);
    const listing =
      this.listings.get(provider) ??
      listAt(address, this.transport, credentials).then((listed) => {
        if (listed.length > 0) this.listed.set(provider, listed);
        this.priced = undefined;
      });
    this.listings.set(provider, listing);
    await listing;
  }

  listedAt(provider: string): readonly ListedModel[] {
    return this.listed.get(provider) ?? [];
  }

  /** What each alias stands for at a provider, as stored names. */
  aliasesAt(provider: string): Record<string, string> {
    const { settings } = this;
    const { model, aliases: pinned } = this.recorded();
    const isDefault = provider === (settings.provider ?? "anthropic");
    const mapped = Object.entries(isDefault ? settings.aliases : {}).filter(
      ([, to]) => !this.split(to).provider,
    );
    const lines = {
      ...linesAt(provider, this.listedAt(provider), settings),
      ...this.linesInEnvironment(provider),
    };
    const ids = { ...lines, ...Object.fromEntries(mapped), ...settings.providers[provider]?.aliases };
    const names = Object.entries(ids).map(([alias, id]): [string, string] => [
      alias,
      storedName(provider, findAlias(id, lines) ?? id, settings),
    ]);
    // A session keeps the models that it began with, so that its agents go on sharing their cache entries.
    const isSessions = model !== undefined && this.locate(model).provider === provider;
    return { ...Object.fromEntries(names), ...(isSessions && pinned) };
  }

  aliasesBeside(model: string): Record<string, string> {
    return this.aliasesAt(this.locate(model).provider);
  }

  /** Claude Code's variables, such as ANTHROPIC_DEFAULT_HAIKU_MODEL. */
  private linesInEnvironment(provider: string): Record<string, string> {
    if (provider !== claudeProviderOf(this.settings)) return {};
    const { env } = this.transport;
    const found = LINES.flatMap((line) => {
      const older = line === "haiku" ? nonBlank(env.ANTHROPIC_SMALL_FAST_MODEL) : undefined;
      const id = nonBlank(env[`ANTHROPIC_DEFAULT_${line.toUpperCase()}_MODEL`]) ?? older;
      return id ? [[line, id.replace(/\[1m\]$/i, "")] as const] : [];
    });
    return Object.fromEntries(found);
  }

  route(model: string): Route {
    const { provider, id } = this.locate(model);
    const { address, credentials, problem } = this.account(provider);
    const fault: Fault | undefined = problem && {
      kind: "lasting",
      message: problem.message,
      mayBeBilled: false,
      needsUser: true,
      needsKey: problem instanceof MissingKey,
    };
    const { images } = this.traitsOf(model);
    return { ...address, model: id, credentials, images, secrets: this.secrets.all, fault };
  }

  traitsOf(model: string): ModelTraits {
    const listed = this.listedAt(this.locate(model).provider);
    return traitsOf(model, listed, this.settings, this.recorded().contextSizes?.[model]);
  }

  pricing(): Settings {
    const base = this.settings;
    if (this.priced?.base === base) return this.priced.settings;
    const models = { ...base.models };
    for (const [provider, listed] of this.listed) {
      // Only the user can say that a model is free.
      for (const { id, price } of listed.filter((one) => one.price?.output)) {
        const name = `${provider}:${id}`;
        if (!hasPrice(name, base)) models[name] = { ...models[name], price };
      }
    }
    this.priced = { base, settings: { ...base, models } };
    return this.priced.settings;
  }

  credentialsOf(provider: string): Credentials {
    return this.account(provider).credentials;
  }

  setApiKey(apiKey: string | undefined, provider: string): void {
    if (!isSendable({ apiKey: nonBlank(apiKey) })) throw new UsageError(NOT_A_KEY);
    this.keys[provider] = apiKey;
    this.refresh();
  }

  /** Where Claude is served, for code that uses Anthropic's SDK itself. */
  claudeEndpoint(provider = claudeProviderOf(this.settings)): Endpoint {
    const { address, credentials } = this.account(provider);
    return anthropicEndpoint(address, this.transport, credentials);
  }

  /** Unlike the kernel's functions, these also know a provider that the settings have lost since the session began. */
  private split(name: string): ReturnType<typeof splitModel> {
    const known = splitModel(name, this.settings);
    const lost = this.recorded().providers?.find((provider) => name.startsWith(`${provider}:`));
    return !known.provider && lost ? { provider: lost, id: name.slice(lost.length + 1) } : known;
  }

  locate(model: string): ReturnType<typeof locateModel> {
    const { provider = claudeProviderOf(this.settings), id } = this.split(model);
    return { provider, id };
  }

  account(provider: string): Account {
    const known = this.accounts.get(provider);
    if (known) return known;
    const account = this.readAccount(provider);
    this.accounts.set(provider, account);
    if (isClaudeProvider(provider) && provider !== "anthropic") {
      this.project.withholdCredentials(provider);
      this.secrets.add(...secretsOf(this.sources, [provider]));
    }
    return account;
  }

  private readAccount(provider: string): Account {
    const account = accountOf(provider, this.sources);
    const { onlyProvider = provider } = this.options;
    if (provider === onlyProvider) return account;
    return {
      ...account,
      problem: new UsageError(`This session can use only "${onlyProvider}", not "${provider}".`),
    };
  }

  private refresh(): void {
    this.secrets.add(...secretsOf(this.sources, this.accounts.keys()));
    for (const [provider, old] of this.accounts) {
      const next = this.readAccount(provider);
      // Remote agents stay connected to Claude's endpoint, so an open session ignores a key that is set for another.
      const hasMoved =
        isClaudeProvider(provider) && !old.problem && next.address.baseUrl !== old.address.baseUrl;
      if (hasMoved || !isSendable(next.credentials) || isDeepStrictEqual(old, next)) continue;
      this.accounts.set(provider, next);
      this.listings.delete(provider);
    }
  }
}
