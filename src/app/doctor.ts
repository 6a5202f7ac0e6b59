import { openSetup } from "../features/config/index.js";
import { findFiles } from "../features/files/index.js";
import { connector } from "../features/models/index.js";
import { isClaudeProvider, shellEnvironment } from "../kernel/setup/providers.js";
import type { Setup } from "../kernel/setup/setup.js";
import { asset } from "../platform/assets.js";
import type { Environment } from "../platform/environment.js";
import { messageOf } from "../platform/errors.js";
import { Git, NoRepositoryError } from "../platform/git/git.js";
import { findRepository } from "../platform/git/repository.js";
import { findBash } from "../platform/process/shells.js";
import { sandboxProblem } from "../platform/sandbox/start.js";
import { Secrets } from "../platform/secrets.js";
import { plural } from "../protocol/format.js";
import { createClient } from "../providers/anthropic/index.js";
import { openModels } from "./models.js";
import type { SessionOptions } from "./options.js";

/** With a `warning`, Skein runs without some feature. With a `problem`, it does not run. */
interface Finding {
  status: "ok" | "warning" | "problem";
  detail: string;
}

export type DoctorCheck = { name: string } & Finding;

const OLDEST_GIT = { major: 2, minor: 39 };
const PROBE_TIMEOUT_MS = 20_000;
const ok = (detail: string): Finding => ({ status: "ok", detail });
const warning = (detail: string): Finding => ({ status: "warning", detail });
const problem = (detail: string): Finding => ({ status: "problem", detail });

async function check(name: string, finding: Promise<Finding>): Promise<DoctorCheck> {
  return { name, ...(await finding.catch((error: unknown) => problem(messageOf(error)))) };
}

/** Checks everything that a session needs. This costs one model request with a few output tokens. */
export async function runDoctor(options: SessionOptions): Promise<DoctorCheck[]> {
  const { cwd } = options;
  const source = await openSetup(options, { watch: false, lenient: true });
  const env = shellEnvironment(options.env ?? process.env, source.current.settings);
  const configuration = await check("configuration", checkConfiguration(options, source.current));
  const untried = (cause: string): Promise<Finding> =>
    Promise.resolve(warning(`Not tried. Fix the ${cause} first.`));
  const key = await check(
    "key",
    configuration.status === "problem" ? untried("configuration") : checkKey(options),
  );
  const blocker = [configuration, key].find(({ status }) => status === "problem");
  const others = await Promise.all([
    check("endpoint", blocker ? untried(blocker.name) : checkEndpoint(options)),
    check("git", checkGit(new Git(cwd, env))),
    check("shell", findBash(env).then(ok)),
    check("search", checkSearch(env)),
    check("sandbox", checkSandbox(source.current, env)),
  ]);
  return [key, ...others, configuration];
}

async function checkKey(options: SessionOptions): Promise<Finding> {
  const models = await openModels(options);
  const { provider, api, credentials } = models.route(await models.resolve(models.settings.model));
  if (api === "anthropic" && isClaudeProvider(provider) && provider !== "anthropic") {
    await createClient(models.claudeEndpoint(provider));
    return ok(`The credentials of ${provider} are used.`);
  }
  if (credentials.authToken) return ok("ANTHROPIC_AUTH_TOKEN is set.");
  if (!credentials.apiKey) return ok(`None is sent to ${provider}.`);
  return ok(provider === "anthropic" ? "An API key is set." : `An API key for ${provider} is set.`);
}

async function checkEndpoint(options: SessionOptions): Promise<Finding> {
  const probe = await probeEndpoint(options);
  return probe.problem ? problem(probe.problem) : ok(`${probe.model} answered.`);
}

async function checkGit(git: Git): Promise<Finding> {
  try {
    const { top } = await findRepository(git);
    const version = await git.text(["version"]);
    const [major = 0, minor = 0] = (version.match(/\d+/g) ?? []).map(Number);
    const isOld = (major - OLDEST_GIT.major || minor - OLDEST_GIT.minor) < 0;
    if (isOld)
      return warning(`${version} is untested. Install ${OLDEST_GIT.major}.${OLDEST_GIT.minor} or later.`);
    return ok(`${version}, in ${top}`);
  } catch (error) {
    if (!(error instanceof NoRepositoryError)) throw error;
    return warning(`Agents get no worktrees. ${error.message}`);
  }
}

/** Searches a file of Skein's own, which is sure to be there. */
async function checkSearch(env: Environment): Promise<Finding> {
  const found = findFiles(env, asset("../package.json"), { pattern: "skein" }, AbortSignal.timeout(20_000));
  for await (const batch of found) if (batch.length > 0) return ok("ripgrep works.");
  return problem("ripgrep found nothing in a file that has a match. Install Skein again.");
}

async function checkSandbox({ settings }: Setup, env: Environment): Promise<Finding> {
  const asks = "so commands in worktrees ask like any other.";
  if (!settings.sandbox) return warning(`The sandbox setting is off, ${asks}`);
  const fault = await sandboxProblem(env);
  if (fault !== undefined) return warning(`It cannot start, ${asks}\n${fault}`);
  return ok(
    `A command ran in it. Hosts that it may reach without asking: ${settings.sandboxDomains.join(", ") || "none"}.`,
  );
}

async function checkConfiguration(options: SessionOptions, setup: Setup): Promise<Finding> {
  // The strict load throws the errors that would keep a session from starting.
  await openSetup(options, { watch: false });
  const { definitions, rules, skills, hooks, servers, problems, withheld } = setup;
  const counts = Object.entries({
    definition: definitions,
    rule: rules,
    skill: skills,
    hook: hooks,
    "MCP server": servers,
  });
  const faults = problems.filter(({ severity }) => severity !== "info");
  const notes = [
    ...(faults.length > 0 ? [`${plural(faults.length, "problem")} in your files: see "skein agents".`] : []),
    ...(withheld.length > 0
      ? [`Withheld until you run "skein trust": ${plural(withheld.length, "setting")}.`]
      : []),
  ];
  const found = `${counts.map(([noun, list]) => plural(list.length, noun)).join(", ")}.`;
  return notes.length > 0 ? warning([found, ...notes].join("\n")) : ok(found);
}

/**
 * Asks the coordinator's model for a few tokens, which tries the key, the network and the model's name together.
 * Rejects, as `startSession` would, if there is no key.
 */
export async function probeEndpoint(options: SessionOptions): Promise<{ model: string; problem?: string }> {
  const models = await openModels(options);
  const model = await models.resolve(models.settings.model);
  const route = models.route(model);
  const adapter =
    (route.api === "editor" && models.editor) || connector(models.transport, new Secrets())(route);
  const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
  const unwatched = { onStart: () => undefined, onText: () => undefined };
  const attempt = await adapter.attempt(
    { model: route.model, messages: [{ role: "user", content: "Hello" }] },
    // OpenAI refuses a lower limit than 16.
    route.api === "anthropic" ? 1 : 16,
    unwatched,
    signal,
    route.credentials,
  );
  if ("answer" in attempt) return { model };
  return {
    model,
    problem: signal.aborted
      ? `No answer came in ${PROBE_TIMEOUT_MS / 1000} s. Check the network and the base URL.`
      : attempt.fault.message,
  };
}
