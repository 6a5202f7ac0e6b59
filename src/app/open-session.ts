import { homesOf } from "../features/config/index.js";
import { resolveAliases, resolveModel } from "../kernel/budget/models.js";
import { Journal } from "../kernel/journal/journal.js";
import { parseRule } from "../kernel/permissions/rules.js";
import { checkMode, newTerms, resumedTerms } from "../kernel/session/options.js";
import type { Setup } from "../kernel/setup/setup.js";
import { UsageError } from "../platform/errors.js";
import { foldTree } from "../protocol/fold.js";
import { plural } from "../protocol/format.js";
import type { Session } from "../protocol/session.js";
import { emptyTree, type Tree } from "../protocol/tree.js";
import { listModels } from "../providers/anthropic/index.js";
import { afterMove, moveOf, recordMove, sessionsAround, type Move } from "./moved-project.js";
import { buildSession } from "./build-session.js";
import type { SessionOptions } from "./options.js";
import { endpointOf, followCredentials, openProject } from "./project.js";
import { SessionStore, type OwnedSession } from "./session-store.js";

/** A new session. Nothing runs until it is sent a message. */
export function startSession(options: SessionOptions): Promise<Session> {
  return open(options);
}

/** A stored session, in its own folder, or around `cwd` if its project has moved there. Nothing runs until it is sent `resume` or a message. */
export async function resumeSession(
  id: string,
  options: Omit<SessionOptions, "cwd"> & { cwd?: string },
): Promise<Session> {
  const store = new SessionStore(homesOf(options.env ?? process.env).skeinHome);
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
    const endpoint = endpointOf(project, options);
    const listed = await listModels(endpoint);
    const terms = stored
      ? resumedTerms(stored.tree, options)
      : newTerms(project.cwd, setup.settings, resolveAliases(listed, setup.settings), options);
    checkMode(terms.permissionMode, setup);

    owned ??= await new SessionStore(project.skeinHome).create();
    const journal = new Journal(owned.log, stored?.tree ?? emptyTree);
    const credentials = followCredentials(project, options, endpoint, journal.secrets);
    if (options.onEvent) journal.subscribe(options.onEvent);
    journal.record({ type: "session.started", sessionId: owned.id, resumed: stored !== undefined, ...terms });
    if (stored?.move) recordMove(journal, stored.move);
    noteProblems(journal, setup);
    const model = options.settings?.model;
    if (stored && model && resolveModel(model, terms.aliases) !== terms.model)
      journal.notice(
        "warning",
        `This session stays on ${terms.model}, at its prices. To use ${model}, start a new session.`,
      );
    return await buildSession({ options, project, endpoint, credentials, listed, owned, journal });
  } catch (error) {
    await project.setup.close();
    if (owned && !stored) await owned.log.close().finally(owned.unlock);
    throw error;
  }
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
