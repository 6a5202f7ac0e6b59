import { MissingKey, SessionModels } from "../features/models/index.js";
import { findAlias } from "../kernel/budget/models.js";
import { Journal } from "../kernel/journal/journal.js";
import { parseRule } from "../kernel/permissions/rules.js";
import { changeModel } from "../kernel/session/change-model.js";
import { checkMode } from "../kernel/session/live-session.js";
import { isClaudeProvider, splitModel } from "../kernel/setup/providers.js";
import type { Setup } from "../kernel/setup/setup.js";
import { UsageError } from "../platform/errors.js";
import type { SessionConfig } from "../protocol/events.js";
import { foldTree } from "../protocol/fold.js";
import { plural } from "../protocol/format.js";
import type { Session } from "../protocol/session.js";
import { emptyTree, rootJobOf, type Tree } from "../protocol/tree.js";
import { buildSession } from "./build-session.js";
import { afterMove, moveOf, recordMove, sessionsAround, type Move } from "./moved-project.js";
import type { SessionOptions } from "./options.js";
import { openProject, type Project } from "./project.js";
import { SessionStore, type OwnedSession } from "./session-store.js";

/** A new session. Nothing runs until it is sent a message. */
export function startSession(options: SessionOptions): Promise<Session> {
  return open(options);
}

/**
 * Opens a stored session in its own folder, or at `cwd` if its project has moved there.
 * Nothing runs until it is sent `resume` or a message.
 */
export async function resumeSession(
  id: string,
  options: Omit<SessionOptions, "cwd"> & { cwd?: string },
): Promise<Session> {
  const store = new SessionStore(options.env);
  const owned = await store.own(await store.find(id));
  try {
    const tree = owned.events.splice(0).reduce(foldTree, emptyTree);
    if (!tree.sessionId)
      throw new UsageError(`Session ${owned.id} never began, so there is nothing to resume.`);
    const { cwd, env = process.env } = options;
    const isElsewhere = cwd !== undefined && cwd !== tree.cwd;
    const move = isElsewhere ? await moveOf(tree, await sessionsAround(cwd, env), env) : undefined;
    const moved = { ...tree, cwd: afterMove(tree.cwd, move) };
    return await open({ ...options, cwd: moved.cwd }, { owned, tree: moved, move });
  } catch (error) {
    await owned.log.close().finally(owned.unlock);
    throw error;
  }
}

async function open(
  options: SessionOptions,
  stored?: { owned: OwnedSession; tree: Tree; move?: Move },
): Promise<Session> {
  for (const rule of [options.allow, options.ask, options.deny].flatMap((rules) => rules ?? []))
    parseRule(rule);
  const project = await openProject(options, options.staysOpen === true);
  let owned = stored?.owned;
  try {
    const setup = project.setup.current;
    const models = new SessionModels(project, options);
    const resolving = stored
      ? resumedModel(models, stored.tree, options.settings?.model)
      : models.resolve(setup.settings.model);
    const model = await resolving.catch((error: unknown) => {
      const mayLackKey = options.mayLackKey ?? (stored && hasOnlyExternalWork(stored.tree));
      if (!mayLackKey || !(error instanceof MissingKey)) throw error;
      const wanted = setup.settings.model;
      return stored?.tree.model ?? findAlias(wanted, models.aliasesBeside(wanted)) ?? wanted;
    });
    const config = stored
      ? resumedConfig(stored.tree, options)
      : newConfig(project, { model, aliases: models.aliasesBeside(model) }, options);
    checkMode(config.permissionMode, setup);

    owned ??= await new SessionStore(options.env).create();
    const journal = new Journal(owned.log, stored?.tree ?? emptyTree);
    models.follow(() => journal.tree, journal.secrets);
    if (options.onEvent) journal.subscribe(options.onEvent);
    journal.record({
      type: "session.started",
      sessionId: owned.id,
      resumed: stored !== undefined,
      ...config,
    });
    if (stored?.move) recordMove(journal, stored.move);
    noteProblems(journal, setup);
    recordProviders(journal, project);
    noteRouting(journal, models, options);
    if (options.settings?.model && model !== config.model)
      await changeModel({ journal, models }, options.settings.model);
    return await buildSession({ options, project, models, owned, journal });
  } catch (error) {
    await project.setup.close();
    if (owned && !stored) await owned.log.close().finally(owned.unlock);
    throw error;
  }
}

function hasOnlyExternalWork(tree: Tree): boolean {
  const workers = tree.agents.filter(({ path }) => path !== "root" && path !== "job");
  return rootJobOf(tree) !== undefined && workers.length > 0 && workers.every(({ external }) => external);
}

function newConfig(
  { cwd, setup }: Project,
  { model, aliases }: Pick<SessionConfig, "model" | "aliases">,
  options: SessionOptions,
): SessionConfig {
  const { mode, permissionMode, maxCostUsd, maxConcurrent } = setup.current.settings;
  const { allow = [], ask = [], deny = [], label } = options;
  return { cwd, mode, model, aliases, permissionMode, maxCostUsd, maxConcurrent, allow, ask, deny, label };
}

/** A resumed session keeps its configuration unless the options give new values. Its mode never changes. */
function resumedConfig(
  stored: SessionConfig,
  { settings = {}, allow = [], ask = [], deny = [] }: SessionOptions,
): SessionConfig {
  const { cwd, mode, model, aliases, label } = stored;
  const merged = (old: string[], added: string[]): string[] => [...new Set([...old, ...added])];
  return {
    cwd,
    mode,
    model,
    aliases,
    label,
    permissionMode: settings.permissionMode ?? stored.permissionMode,
    maxCostUsd: settings.maxCostUsd ?? stored.maxCostUsd,
    maxConcurrent: settings.maxConcurrent ?? stored.maxConcurrent,
    allow: merged(stored.allow, allow),
    ask: merged(stored.ask, ask),
    deny: merged(stored.deny, deny),
  };
}

/** The model that a stored session goes on with. Rejects if it cannot be used; its other agents then only pause. */
async function resumedModel(models: SessionModels, tree: Tree, wanted: string | undefined): Promise<string> {
  models.follow(() => tree);
  const providers = new Set(tree.agents.map(({ model }) => models.locate(model).provider));
  const [model] = await Promise.all([
    wanted
      ? models.resolve(wanted, tree.model)
      : models.prepare(models.locate(tree.model).provider).then(() => tree.model),
    Promise.allSettled([...providers].map((provider) => models.prepare(provider))),
  ]);
  return model;
}

function recordProviders(journal: Journal, { setup }: Project): void {
  const record = (): void => {
    const known = journal.tree.providers ?? [];
    const providers = [...new Set([...known, ...Object.keys(setup.current.settings.providers)])];
    if (providers.length > known.length) journal.record({ type: "session.changed", changes: { providers } });
  };
  record();
  setup.onChange(record);
}

/** Says where the requests go when the user may expect them to go elsewhere. */
function noteRouting(journal: Journal, models: SessionModels, options: SessionOptions): void {
  const { model, agents } = journal.tree;
  const { settings } = models;
  const { provider } = models.locate(model);
  if (agents.length > 0 || isClaudeProvider(provider)) return;
  if (options.settings?.baseUrl)
    journal.notice(
      "warning",
      `The base URL is for Claude's Messages API, so ${model} does not use it. Give its address in the "providers" setting.`,
    );
  const named = findAlias(settings.model, settings.aliases) ?? settings.model;
  if (settings.provider === undefined && !splitModel(named, settings).provider)
    journal.notice(
      "info",
      `There is no Anthropic key, so this session uses ${model}. "skein models" lists others.`,
    );
}

function noteProblems(journal: Journal, { problems, withheld }: Setup): void {
  const [first, ...more] = problems.filter(({ severity }) => severity !== "info");
  if (first) {
    const rest = more.length > 0 ? ` "skein agents" lists ${plural(more.length, "more problem")}.` : "";
    journal.notice("warning", `${first.file}${first.line ? `:${first.line}` : ""}: ${first.message}${rest}`);
  }
  if (withheld.length > 0) {
    const what = [...new Set(withheld.map((one) => one.what))];
    journal.notice(
      "info",
      `This folder is not trusted, so these take no effect: ${what.slice(0, 3).join("; ")}${what.length > 3 ? "; and more" : ""}.`,
    );
  }
}
