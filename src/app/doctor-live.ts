/** `skein doctor --live`: a small, capped job on the user's own model, in a repository that is made for it. */
import { randomBytes } from "node:crypto";
import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { SessionModels } from "../features/models/index.js";
import { BUILT_IN_PROVIDERS, providerNames, shellEnvironment } from "../kernel/setup/providers.js";
import { asset } from "../platform/assets.js";
import { deferred, within } from "../platform/async.js";
import { messageOf } from "../platform/errors.js";
import { Git } from "../platform/git/git.js";
import { oneLine } from "../platform/text.js";
import { promptTokens } from "../protocol/agent.js";
import type { JournalEvent } from "../protocol/events.js";
import { costOf, formatCost, formatDuration, formatShare, formatTokens, plural } from "../protocol/format.js";
import type { Session } from "../protocol/session.js";
import type { AgentNode } from "../protocol/tree.js";
import type { DoctorCheck } from "./doctor.js";
import { openModels } from "./models.js";
import { startSession } from "./open-session.js";
import type { SessionOptions } from "./options.js";

const CAP_USD = 1;
/** A local model on a small machine takes minutes to read its first prompt. */
const STEP_MS = 300_000;

type Finding = Omit<DoctorCheck, "name">;
type EventOf<Type> = Extract<JournalEvent, { type: Type }>;

/** Gives each step's result as soon as it is known. The report holds no key, and nothing of the user's project. */
export async function* tryLive(options: SessionOptions, signal?: AbortSignal): AsyncGenerator<DoctorCheck> {
  const models = await openModels(options);
  const root = await mkdtemp(join(tmpdir(), "skein-doctor-"));
  let session: Session | undefined;
  try {
    const trial = await trialOptions(models, options, root);
    const words = { note: randomBytes(4).toString("hex"), hidden: randomBytes(4).toString("hex") };
    await createRepository(new Git(trial.cwd, shellEnvironment(trial.env ?? {}, models.settings)), words);
    session = await startSession(trial);
    const steps = new Steps(session, words, signal);
    yield { name: "live set-up", status: "ok", detail: await describeSetup(models, session) };
    for (const [name, run] of [
      ["live tool call", () => steps.toolCall()],
      ["live dispatch", () => steps.dispatch()],
      ["live fork", () => steps.fork()],
      ["live cache", () => Promise.resolve(steps.cache())],
      ["live landing", () => steps.landing()],
    ] as const) {
      yield { name, ...(await run().catch((error: unknown) => problem(messageOf(error)))) };
    }
    await session.close("interrupt");
    yield { name: "live cost", ...steps.cost() };
  } finally {
    await session?.close("interrupt");
    await rm(root, { recursive: true, force: true, maxRetries: 3 });
  }
}

/** The user's models, addresses and keys, without their hooks, MCP servers, instructions or list of sessions. */
async function trialOptions(
  models: SessionModels,
  given: SessionOptions,
  root: string,
): Promise<SessionOptions> {
  const { model, provider, providers, aliases, proxy, certificates, effort, streamIdleMs } = models.settings;
  const claude = models.claudeEndpoint();
  // The keys are passed as they were chosen, since one merged environment could pair a key with another base URL.
  const apiKeys = Object.fromEntries(
    providerNames(models.settings).map((name) => [name, models.credentialsOf(name).apiKey]),
  );
  const keyNames = Object.values(BUILT_IN_PROVIDERS).flatMap(({ keyEnvs = [] }) => keyEnvs);
  const env = {
    ...models.transport.env,
    ...Object.fromEntries(keyNames.map((name) => [name, undefined])),
    ANTHROPIC_AUTH_TOKEN: models.credentialsOf("anthropic").authToken,
    SKEIN_HOME: join(root, "skein"),
    CLAUDE_CONFIG_DIR: join(root, "claude"),
  };
  const cwd = join(root, "project");
  await mkdir(cwd);
  const settings = {
    ...{ model, provider, providers, aliases, proxy, certificates, effort, streamIdleMs },
    baseUrl: claude.baseUrl,
    models: models.settings.models,
    tokensPerDollar: models.settings.tokensPerDollar,
    maxCostUsd: given.settings?.maxCostUsd ?? Math.min(CAP_USD, models.settings.maxCostUsd),
    maxAttempts: 3,
  };
  return { cwd, env, apiKeys, settings, editor: given.editor };
}

type Words = Record<"note" | "hidden", string>;

async function createRepository(git: Git, { note, hidden }: Words): Promise<void> {
  await writeFile(join(git.cwd, "note.txt"), `The code is ${note}.\n`);
  await writeFile(join(git.cwd, "vault.txt"), `The password is ${hidden}.\n`);
  for (const args of [
    ["init", "-q"],
    ["add", "-A"],
    ["commit", "-qm", "Start"],
  ])
    await git.run(args);
}

async function describeSetup(models: SessionModels, { tree }: Session): Promise<string> {
  const { version } = JSON.parse(await readFile(asset("../package.json"), "utf8")) as { version: string };
  const { provider, api, model } = models.route(tree.model);
  return [
    `${provider}:${model} over ${api}, ${formatTokens(models.traitsOf(tree.model).contextTokens)} context, capped at ${formatCost(tree.maxCostUsd)}.`,
    `Skein ${version}, Node ${process.versions.node}, ${process.platform} ${process.arch}.`,
  ].join("\n");
}

const problem = (detail: string): Finding => ({ status: "problem", detail });
const untried = (why: string): Finding => ({ status: "warning", detail: `Not tried, because ${why}.` });

/** Each step is judged by what the session recorded and by the files, never by what the model says that it did. */
class Steps {
  private readonly events: JournalEvent[] = [];
  private readonly began = Date.now();
  private ended = deferred();
  /** Why no more can be asked of the model. */
  private blocker: string | undefined;

  constructor(
    private readonly session: Session,
    private readonly words: Words,
    private readonly signal?: AbortSignal,
  ) {
    session.subscribe((event) => {
      if ("time" in event) this.events.push(event);
      if (event.type === "session.ended") this.ended.resolve();
    });
  }

  async toolCall(): Promise<Finding> {
    const said = await this.say("Read note.txt with the Read tool, and reply with the code that it holds.");
    const tokens = this.firstUsage(this.session.tree.agents[0]);
    const size = tokens ? ` The first request was ${formatTokens(promptTokens(tokens))} tokens.` : "";
    if (said.includes(this.words.note)) return { status: "ok", detail: `It read a file.${size}` };
    const calls = this.all("tool.ended").length;
    return problem(
      `It made ${plural(calls, "tool call")}, and did not find the code. It said: ${oneLine(said, 200)}`,
    );
  }

  async dispatch(): Promise<Finding> {
    if (this.blocker) return untried(this.blocker);
    const said = await this.say(
      'Call the Agent tool once, with subagent_type "Explore". Have it find the password in vault.txt. Do not read that file yourself. Reply with the password.',
    );
    const agent = this.session.tree.agents.findLast(({ agentType }) => agentType === "Explore");
    if (!agent) return problem(`It dispatched no explorer. It said: ${oneLine(said, 200)}`);
    if (agent.end?.result.includes(this.words.hidden))
      return { status: "ok", detail: `An explorer on ${agent.model} found the answer and reported it.` };
    return problem(`The explorer on ${agent.model} ${this.describeEnd(agent)}`);
  }

  async fork(): Promise<Finding> {
    if (this.blocker) return untried(this.blocker);
    const said = await this.say(
      'Fork once: call the Agent tool with isolation "worktree" and no subagent_type. Its directive is to write the code from note.txt into a new file, copy.txt. Do not land its work. When it has reported, reply "Done".',
    );
    const fork = this.forked;
    if (!fork) return problem(`It did not fork. It said: ${oneLine(said, 200)}`);
    if (!fork.end || !this.branch)
      return problem(`The fork left no change in a worktree. It ${this.describeEnd(fork)}`);
    return { status: "ok", detail: "A fork wrote a file in its own worktree." };
  }

  cache(): Finding {
    const usage = this.firstUsage(this.forked);
    if (!usage) return untried(this.forked ? "the endpoint reported no usage" : "there was no fork");
    const share = usage.cacheReadTokens / promptTokens(usage);
    const read = `The fork read ${formatShare(share)} of its first ${formatTokens(promptTokens(usage))} tokens from the cache.`;
    const cause =
      this.forked?.cacheMiss ?? (share === 0 ? "The endpoint reports no use of a cache" : undefined);
    return cause ? { status: "warning", detail: `${read} ${cause}.` } : { status: "ok", detail: read };
  }

  async landing(): Promise<Finding> {
    const { session, branch, words } = this;
    if (this.blocker ?? !branch) return untried(this.blocker ?? "no fork left work to land");
    const landings = (): typeof session.tree.landing.landings => session.tree.landing.landings;
    // A model may have landed the work itself, although it was told not to.
    if (landings().at(-1)?.outcome?.status !== "landed") {
      const [done, before] = [deferred(), landings().length];
      session.subscribe(() => landings()[before]?.outcome && done.resolve());
      await session.send({ type: "land", branches: [branch ?? ""], check: `grep -q ${words.note} copy.txt` });
      await within(done.promise, STEP_MS, this.signal);
    }
    const copy = await readFile(join(session.tree.cwd, "copy.txt"), "utf8").catch(() => "");
    if (copy.includes(words.note))
      return { status: "ok", detail: "The fork's work passed its check and landed." };
    return problem(
      `The code is not in copy.txt. The landing's status: ${landings().at(-1)?.outcome?.status ?? "unfinished"}.`,
    );
  }

  cost(): Finding {
    const { tree } = this.session;
    const requests = this.all("request.ended");
    const faults = [...new Set(requests.flatMap(({ fault }) => fault ?? []))];
    const unpriced =
      tree.unpricedTokens > 0 ? ` and ${formatTokens(tree.unpricedTokens)} tokens with no known price` : "";
    const total = `${costOf(tree)}${unpriced}, for ${plural(requests.length, "request")} in ${formatDuration(Date.now() - this.began)}.`;
    const detail = [total, ...faults.slice(0, 3).map((fault) => `A request failed: ${fault}`)].join("\n");
    return { status: faults.length > 0 ? "warning" : "ok", detail };
  }

  /** Resolves to the coordinator's reply. Rejects if the session did not complete. */
  private async say(text: string): Promise<string> {
    this.ended = deferred();
    this.blocker = "an earlier step did not finish";
    await this.session.send({ type: "message", text });
    if (!(await within(this.ended.promise, STEP_MS, this.signal)))
      throw new Error(`It had not finished after ${formatDuration(STEP_MS)}.`);
    const { status, result = "" } = this.all("session.ended").at(-1) ?? {};
    if (status !== "completed") throw new Error(oneLine(result, 600));
    this.blocker = undefined;
    return result;
  }

  private get forked(): AgentNode | undefined {
    return this.session.tree.agents.findLast(({ path }) => path === "fork");
  }

  private get branch(): string | undefined {
    return this.all("agent.ended").findLast(({ agentId }) => agentId === this.forked?.agentId)?.worktree
      ?.branch;
  }

  private describeEnd({ end }: AgentNode): string {
    return end
      ? `${end.status === "completed" ? "reported" : "failed"}: ${oneLine(end.result, 300)}`
      : "did not end.";
  }

  private firstUsage(agent: AgentNode | undefined): EventOf<"request.ended">["usage"] {
    const isAnswer = ({ agentId, usage, fault }: EventOf<"request.ended">): boolean =>
      agentId === agent?.agentId && !fault && usage !== undefined && promptTokens(usage) > 0;
    return this.all("request.ended").find(isAnswer)?.usage;
  }

  private all<Type extends JournalEvent["type"]>(type: Type): EventOf<Type>[] {
    return this.events.filter((event): event is EventOf<Type> => event.type === type);
  }
}
