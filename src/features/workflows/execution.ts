import type { Settings } from "../../kernel/setup/settings.js";
import { abortable, deferred, Semaphore, sharedController, sleep } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import { childrenOf, isLive, type AgentNode } from "../../protocol/tree.js";
import { CallKeys, parseCall, type InputOf } from "./calls.js";
import { Effects, type EffectsDeps } from "./effects.js";
import { compile } from "./engine/compile.js";
import type { Answer, Step } from "./engine/messages.js";
import { ScriptThread } from "./engine/script-thread.js";
import { hasLanded, valueOf, type Definition, type History, type PastAnswer } from "./history.js";
import { RunLog } from "./run-log.js";

export type ExecutionDeps = EffectsDeps & { settings: () => Settings };

type Keyed = ReturnType<typeof parseCall> & { id: number; key: string };
/** A call that has ended. An agent's result is read from the tree when the script is given it. */
type Finished = { call: Keyed } & ({ childId: string } | { value: unknown } | { error: string });

const RETRIED = new Error("An agent is being retried.");
const MOST_RESULT_BYTES = 10 * 2 ** 20;

/**
 * Runs a script once, from its first line. The script is given one result at a time, and computes until it must wait
 * again. The results that the journal has come first, in the order in which they first came, so the script makes the
 * same calls as before, whatever it does with their timing. Only the calls that are then left are carried out.
 */
export class Execution {
  private readonly controller = sharedController();
  private readonly signal = this.controller.signal;
  private readonly keys = new CallKeys();
  private readonly effects: Effects;
  private readonly log: RunLog;
  /** The agents that earlier executions dispatched, by the key of their call. */
  private readonly children: Map<string | undefined, AgentNode>;
  /** Agents enter the tree only shortly before a slot is free, so that a long queue costs nothing. */
  private readonly admissions: Semaphore;

  private readonly loads: Keyed[] = [];
  /** The latest in the journal is first. */
  private readonly replays: { call: Keyed; past: PastAnswer }[] = [];
  private readonly unstarted: Keyed[] = [];
  private readonly underWay = new Set<Promise<void>>();
  private readonly finished: Finished[] = [];
  private onFinished = deferred();

  /** The agents for which the script was given null. */
  private readonly failed = new Set<string>();
  /** Where in the journal the latest agent's result that the script has had is. */
  private latestWork = -1;
  private clock = { now: 0, spent: 0 };

  constructor(
    private readonly deps: ExecutionDeps,
    private readonly runId: string,
    private readonly history: History,
  ) {
    const { tree } = deps.journal;
    this.effects = new Effects(deps, runId, this.signal);
    this.log = new RunLog(deps.journal, runId, history.logged);
    this.children = new Map(childrenOf(tree, runId).map((child) => [child.callId, child]));
    this.admissions = new Semaphore(Math.ceil(tree.maxConcurrent * 1.5));
  }

  /** Resolves to the script's result, or to undefined if it must run again because the user has retried an agent. */
  async run(definition: Definition, outer: AbortSignal): Promise<string | undefined> {
    const { journal, settings } = this.deps;
    outer.throwIfAborted();
    const { workflowMemoryMb: memoryMb, workflowStepMs: stepMs, maxWorkflowAgents: calls } = settings();
    const thread = new ScriptThread({ memoryMb, stepMs, calls });
    const passOn = (): void => this.controller.abort(outer.reason);
    outer.addEventListener("abort", passOn);
    const unsubscribe = journal.subscribe((event) => {
      if (event.type === "agent.state" && this.failed.has(event.agentId)) this.controller.abort(RETRIED);
    });
    try {
      return await this.converse(thread, definition);
    } catch (error) {
      if (this.signal.reason === RETRIED) return undefined;
      throw error;
    } finally {
      unsubscribe();
      outer.removeEventListener("abort", passOn);
      this.controller.abort(new Error("The script has ended."));
      await Promise.all([thread.close(), ...this.underWay]);
    }
  }

  private async converse(
    thread: ScriptThread,
    { name, script, file, args, seed }: Definition,
  ): Promise<string> {
    const { signal } = this;
    await this.effects.checkNotDenied(name);
    const { meta, ...compiled } = await compile(script, file ?? "script");
    const now = (this.clock.now = this.deps.journal.agent(this.runId).createdAt);
    let step = await thread.step({ start: { script: compiled, args, seed, now } }, signal);
    while (!step.end) {
      this.log.take(step);
      this.takeCalls(step);
      const answer = (await this.nextLoaded()) ?? this.nextReplayed() ?? (await this.nextFinished(step));
      this.log.noteAnswered(answer.id);
      step = await thread.step({ answer }, signal);
    }
    this.log.take(step);
    this.log.showPhase();
    signal.throwIfAborted();
    if ("error" in step.end) throw new Error(step.end.error);
    this.log.warnOfUnanswered();
    if (Buffer.byteLength(step.end.result) <= MOST_RESULT_BYTES) return step.end.result;
    throw new Error(
      "The script's result is larger than 10 MB. Return less, or have an agent write it to a file.",
    );
  }

  private takeCalls({ calls }: Step): void {
    const before = this.replays.length;
    for (const given of calls) {
      const parsed = parseCall(given);
      const call = { ...parsed, id: given.id, key: this.keys.next(parsed) };
      const past = this.history.answers.get(call.key);
      if (call.kind === "workflow") this.loads.push(call);
      else if (past && this.stillStands(call, past)) this.replays.push({ call, past });
      else this.unstarted.push(call);
    }
    // The list is nearly sorted, which makes this quick.
    if (this.replays.length > before) this.replays.sort((a, b) => b.past.order - a.past.order);
  }

  /** After an edit or a retry, a check may follow work that it has not seen. */
  private stillStands({ kind }: Keyed, past: PastAnswer): boolean {
    return (kind !== "check" && kind !== "land") || hasLanded(past) || past.order > this.latestWork;
  }

  /** Another workflow's script always comes before any result, so it needs no place in the journal. */
  private async nextLoaded(): Promise<Answer | undefined> {
    const call = this.loads.shift();
    if (call?.kind !== "workflow") return undefined;
    const result = await this.effects.load(call.input).then(
      (value) => ({ value }),
      (error: unknown) => ({ error: messageOf(error) }),
    );
    return { id: call.id, ...result, ...this.clock };
  }

  private nextReplayed(): Answer | undefined {
    const { call, past } = this.replays.pop() ?? {};
    if (!call || !past) return undefined;
    const { order, childId, now, spent, ...result } = past;
    if (childId) this.latestWork = Math.max(this.latestWork, order);
    if (childId && past.value === null) this.failed.add(childId);
    // The agent was retried while the history was being read.
    if (childId && this.failed.has(childId) && isLive(this.deps.journal.agent(childId)))
      this.controller.abort(RETRIED);
    if (call.kind === "land" && hasLanded(past)) this.effects.noteLanded(call.input.branches);
    this.clock = { now: Math.max(now, this.clock.now), spent: Math.max(spent, this.clock.spent) };
    return { id: call.id, ...result, ...this.clock };
  }

  private async nextFinished({ place }: Step): Promise<Answer> {
    const calls = this.unstarted.splice(0);
    this.log.showPhase();
    this.log.addQueued(
      calls.flatMap((call) =>
        call.kind === "agent" && !this.children.has(call.key) ? (call.input.phase ?? "") : [],
      ),
    );
    for (const call of calls) this.begin(call, () => this.carryOut(call));
    for (;;) {
      this.signal.throwIfAborted();
      const next = this.finished.shift();
      const answer = next && this.record(next);
      if (answer) return answer;
      if (next) continue;
      if (this.underWay.size === 0)
        throw new Error(`${place}: The script waits for a promise that nothing will settle.`);
      await abortable((this.onFinished = deferred()).promise, this.signal);
    }
  }

  private begin(call: Keyed, work: () => Promise<{ childId: string } | { value: unknown }>): void {
    const done: Promise<void> = work()
      .catch((error: unknown) => ({ error: messageOf(error) }))
      .then((result) => {
        this.underWay.delete(done);
        this.finished.push({ call, ...result });
        this.onFinished.resolve();
      });
    this.underWay.add(done);
  }

  private async carryOut(call: Keyed): Promise<{ childId: string } | { value: unknown }> {
    const { effects } = this;
    switch (call.kind) {
      case "agent":
        return this.runAgent(call.key, call.input);
      case "check":
        return { value: await effects.check(call.key, call.input) };
      case "land":
        return { value: await effects.land(call.key, call.input) };
      case "sleep":
        return { value: await sleep(call.input.ms, this.signal) };
      default:
        throw new Error(call.kind === "invalid" ? call.input : "A workflow is loaded, not carried out.");
    }
  }

  private async runAgent(key: string, input: InputOf<"agent">): Promise<{ childId: string }> {
    const { jobs, journal } = this.deps;
    const earlier = this.children.get(key)?.agentId;
    if (earlier) {
      // The script was never told that it had stopped, so it was stopped with the whole run.
      const agent = journal.agent(earlier);
      if (!isLive(agent) && agent.end?.status === "killed") jobs.retry(earlier);
      return this.waitFor(earlier);
    }
    // The queue does not listen to the signal, since adding each of thousands of listeners walks all the others.
    return this.admissions.run(async () => {
      this.signal.throwIfAborted();
      const childId = await this.effects.dispatch(key, input).catch((error: unknown) => {
        if (!this.signal.aborted) this.log.dropQueued(input.phase ?? "");
        throw error;
      });
      return this.waitFor(childId);
    });
  }

  private async waitFor(childId: string): Promise<{ childId: string }> {
    await this.deps.jobs.wait(childId, this.signal);
    return { childId };
  }

  /** Journals a result, before the script sees it. Returns undefined if its agent has been set to work again. */
  private record({ call, ...result }: Finished): Answer | undefined {
    const { journal } = this.deps;
    const agent = "childId" in result ? journal.agent(result.childId) : undefined;
    if (agent && isLive(agent)) return void this.begin(call, () => this.waitFor(agent.agentId));

    const hasCompleted = agent?.end?.status === "completed";
    const spent = this.clock.spent + (agent?.usage.outputTokens ?? 0);
    this.clock = { now: Math.max(Date.now(), this.clock.now), spent };
    // The script must get just what a replay will find in the journal.
    const branch = hasCompleted ? agent.worktree?.branch : undefined;
    const stored = journal.secrets.redactData({ ...result, branch, ...this.clock });
    journal.record({ type: "workflow.answered", runId: this.runId, key: call.key, ...stored });
    if (!agent) return { id: call.id, ...stored };
    this.latestWork = Infinity;
    if (!hasCompleted) this.failed.add(agent.agentId);
    return { id: call.id, ...stored, value: valueOf(agent) };
  }
}
