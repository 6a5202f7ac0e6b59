import * as z from "zod";
import { abortable, deferred } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import { oneLine } from "../../platform/text.js";
import type { CallReply, CallRequest } from "../loop/host-link.js";
import { Gate } from "../permissions/gate.js";
import type { Access } from "../tools/access.js";
import { mayCall } from "../tools/filter.js";
import { locate, type Place } from "../tools/working-folder.js";
import { limitsFor, type Amendment, type Tool, type ToolResult } from "../tools/tool.js";
import { CallOrder, type CallTurn, type InFlightWork, type Slot, type WriteLocks } from "./concurrency.js";
import { adviceForGate, haltOf, type CallAdvice, type SessionCore } from "./feature.js";
import { isFork, NO_FORKING } from "./fork.js";
import { abridge } from "./long-output.js";

interface ToolCallDeps extends Pick<
  SessionCore,
  "journal" | "pool" | "features" | "pauses" | "settings" | "saveOutput" | "traitsOf"
> {
  gate: Gate;
  locks: WriteLocks;
  inFlight: InFlightWork;
  placeOf: (agentId: string) => Place;
}

/** Makes the tool-call handler for one run of an agent. */
export type ToolCallsFor = (agentId: string, slot: Slot, signal: AbortSignal) => ToolCalls;

export function toolCallsWith(deps: ToolCallDeps): ToolCallsFor {
  return (agentId, slot, signal) => new ToolCalls(deps, agentId, slot, signal);
}

interface Call {
  callId: string;
  tool: string;
  input: unknown;
  subject: string;
  hasStarted: boolean;
  startedAt?: number;
  /** The call began before a crash, so its effects are unknown. */
  wasCutOff: boolean;
  /** Whether the tool is safe to run twice. Undefined until the tool has been looked up. */
  repeatable?: boolean;
  /** Undefined while the call waits for its turn. */
  doing?: "working" | "asking" | "awaiting-tasks";
  /** Functions that release what the call holds. They run when it ends. */
  releases: (() => void)[];
}

const OUTCOME_UNKNOWN =
  "Outcome unknown: Skein was cut off while this call ran, and has not run it again. " +
  "It may have had all, some or none of its effect. Check before you repeat it.";

/** Every tool call of a running agent passes through here, to be validated, ordered, gated, run and recorded. */
class ToolCalls {
  private readonly order = new CallOrder();
  /** Allowed calls that are running in the loop's thread. */
  private readonly runningInLoop = new Map<string, Call>();
  private readonly open = new Set<Call>();
  private readonly busy = new Set<Promise<unknown>>();
  /** File hashes from this run's results. A request's own `known` misses the earlier calls of the same turn. */
  private readonly known: Record<string, string> = {};

  constructor(
    private readonly deps: ToolCallDeps,
    private readonly agentId: string,
    private readonly slot: Slot,
    private readonly signal: AbortSignal,
  ) {}

  async call(request: CallRequest): Promise<CallReply> {
    const turn = this.order.enter();
    const done = deferred();
    const { callId, name: tool, input } = request;
    const call: Call = {
      callId,
      tool,
      input,
      subject: "",
      hasStarted: false,
      wasCutOff: this.deps.journal.agent(this.agentId).begun.includes(callId),
      releases: [() => turn.leave(), () => this.open.delete(call)],
    };
    this.open.add(call);
    this.busy.add(done.promise);
    try {
      const reply = await this.attempt(request, call, turn).catch((error: unknown) =>
        this.errorResult(error, call),
      );
      if ("run" in reply) this.runningInLoop.set(callId, call);
      else reply.result = { ...reply.result, ...(await this.end(call, reply.result)) };
      return reply;
    } finally {
      done.resolve();
      this.busy.delete(done.promise);
    }
  }

  async finish(callId: string, result: ToolResult): Promise<Amendment | null> {
    const call = this.runningInLoop.get(callId);
    this.runningInLoop.delete(callId);
    const amended = call ? await this.end(call, result) : result;
    return amended.text === result.text ? null : amended;
  }

  /** Called when the loop is over. Waits for the calls that run on the host, and releases every lock. */
  async close(): Promise<void> {
    await Promise.all(this.busy);
    const { journal, features } = this.deps;
    for (const { callId, releases } of this.runningInLoop.values()) {
      for (const hooks of features.calls) await hooks.afterLostCall?.(journal.agent(this.agentId), callId);
      for (const release of releases) release();
    }
  }

  private async attempt(request: CallRequest, call: Call, turn: CallTurn): Promise<CallReply> {
    const { agentId, signal, deps } = this;
    const { journal, pauses } = deps;

    // 1. Find the tool and validate the input.
    const tool = this.toolFor(request, call);
    call.repeatable = tool.repeatable;
    const given = parse(tool.name, tool.input, call.input);
    call.subject = oneLine(tool.subject(given));
    if (mustNotRunAgain(call)) throw new Error(OUTCOME_UNKNOWN);

    // 2. Pass the hooks and the gate. A call that only waits for what it began earlier has passed them already,
    // and a refusal now would leave that work with nobody to report to.
    const origin = { agent: journal.agent(agentId), callId: call.callId };
    const onlyWaits = call.wasCutOff && tool.runsOn === "host" && tool.hasTakenEffect?.(given, origin);
    if (onlyWaits) await abortable(turn.wait(false), signal);
    const { input, place, writes, sandboxed } = onlyWaits
      ? { input: given, place: deps.placeOf(agentId), writes: [], sandboxed: false }
      : await this.authorize(tool, given, request, call, turn);

    // 3. Take a slot and the write locks, and journal the start.
    call.doing = "working";
    await this.slot.take();
    for (const path of writes) {
      const hold = { cause: "lock", reason: `Another agent is writing ${path}` } as const;
      call.releases.push(await deps.locks.take(path, signal, () => pauses.show(agentId, "running", hold)));
    }
    if (!tool.repeatable) call.releases.push(await deps.inFlight.begin(signal));
    signal.throwIfAborted();
    pauses.show(agentId, "running");
    this.start(call);
    if (!tool.repeatable) await pauses.flush(agentId, signal);

    // 4. Run the tool here, or tell the loop to run it in its own thread and then call `finish`.
    if (tool.runsOn === "loop") return { run: { tool: tool.name, input, place } };
    const { callId, offset } = request;
    const agent = journal.agent(agentId);
    const result = await tool.run(input, {
      agent,
      callId,
      place,
      settings: deps.settings(),
      sandboxed,
      offset,
      yieldSlot: () => this.setActivity(call, "awaiting-tasks"),
      signal,
    });
    if (result.isError && haltOf(signal)?.kind === "suspend") throw signal.reason;
    // A result must not reach the transcript before the events that it describes reach the journal.
    await journal.flush(false).catch(() => undefined);
    return { result };
  }

  /** Waits for the calls that must go first, runs the features' hooks, and asks the gate. Rejects on a refusal. */
  private async authorize(
    tool: Tool,
    input: unknown,
    request: CallRequest,
    call: Call,
    turn: CallTurn,
    /** What a hook has answered in the user's place. The call is then checked again, since its input may be new. */
    answer?: CallAdvice,
  ): Promise<{ input: unknown; place: Place; writes: string[]; sandboxed: boolean }> {
    const { agentId, signal, deps } = this;
    const { gate } = deps;
    let place = deps.placeOf(agentId);
    let accesses = await accessesOf(tool, input, place);
    const sideEffects = accesses.filter(({ kind }) => kind !== "read" && kind !== "dispatch");
    const changes = sideEffects.length > 0 && !(await gate.changesNothing(sideEffects));
    if (!answer) await abortable(turn.wait(changes || tool.ordered === true), signal);

    const proposed = { callId: call.callId, tool: call.tool, input: call.input };
    const advice = answer ?? (await deps.features.adviseCall(deps.journal.agent(agentId), proposed, signal));
    const hookDecision = adviceForGate(advice);
    // An earlier call of this turn may have moved the agent.
    if (advice.input !== undefined || deps.placeOf(agentId).cwd !== place.cwd) {
      call.input = advice.input ?? call.input;
      input = parse(tool.name, tool.input, call.input);
      call.subject = oneLine(tool.subject(input));
      place = deps.placeOf(agentId);
      accesses = await accessesOf(tool, input, place);
    }
    const writes = accesses.flatMap((access) => (access.kind === "write" ? access.path : []));

    let answered: CallAdvice | undefined;
    const beforeAsking = async (rules: string[]): Promise<string | undefined> => {
      const asked = { ...proposed, input: call.input };
      answered = await deps.features.answerForUser(deps.journal.agent(agentId), asked, rules, signal);
      return answered && "A hook has answered.";
    };
    const gateCall = {
      agentId,
      tool: tool.name,
      accesses,
      input: call.input,
      preview: tool.preview?.(input),
      dryRun: async () => {
        const diff = await this.dryRun(tool, input, place, request);
        for (const path of writes) await deps.locks.checkSaved(path);
        return diff;
      },
      advice: hookDecision,
      // A hook that asks for the user's own answer is not answered by another hook.
      beforeAsking: answer || advice.decision === "ask" ? undefined : beforeAsking,
    };
    const permission = await gate.authorize(gateCall, signal, () => this.setActivity(call, "asking"));
    if (answered) return this.authorize(tool, input, request, call, turn, answered);
    if (!permission.allowed) throw new Error(permission.reason);
    return { input, place, writes, sandboxed: permission.sandboxed };
  }

  /** Throws if the call would fail anyway, so that the user is not asked about it. An edit gives its diff. */
  private async dryRun(
    tool: Tool,
    input: unknown,
    place: Place,
    request: CallRequest,
  ): Promise<string | undefined> {
    if (tool.runsOn === "host") {
      await tool.dryRun?.(input, { agent: this.deps.journal.agent(this.agentId), callId: request.callId });
      return;
    }
    if (!tool.repeatable && !request.known) return;
    const known = new Map(Object.entries({ ...request.known, ...this.known }));
    const limits = this.deps.settings();
    return (await tool.run(input, { place, limits, known, isDryRun: true, signal: this.signal })).view?.diff;
  }

  /** An agent whose calls all wait for others holds no slot, or it could starve its own children. */
  private setActivity(call: Call, doing: Call["doing"]): void {
    call.doing = doing;
    const all = new Set([...this.open].map((one) => one.doing));
    if (all.has("working") || this.signal.aborted) return;
    if (all.has("asking") || all.has("awaiting-tasks")) this.slot.give();
    if (all.has("awaiting-tasks"))
      this.deps.pauses.show(this.agentId, "running", { cause: "agents", reason: "Waiting for its tasks" });
  }

  private toolFor({ forked }: CallRequest, call: Call): Tool {
    const agent = this.deps.journal.agent(this.agentId);
    const proxy = this.deps.pool.find(call.tool);
    if (proxy?.forward && mayCall(agent, proxy.name))
      Object.assign(call, proxy.forward(parse(proxy.name, proxy.input, call.input)));
    if (call.tool === "Agent" && (isFork(agent) || forked)) throw new Error(NO_FORKING);
    const tool = this.deps.pool.find(call.tool);
    if (tool && mayCall(agent, tool.name)) return tool;
    const own = this.deps.pool.offeredTo(agent).map(({ name }) => name);
    throw new Error(
      `${tool ? `You may not call ${tool.name}` : `There is no tool ${call.tool}`}. Your tools are: ${own.join(", ")}.`,
    );
  }

  /** A suspended call gets no result, so that whoever resumes the agent finds it open. */
  private errorResult(error: unknown, call: Call): { result: ToolResult } {
    const halt = haltOf(this.signal);
    if (halt?.kind === "suspend") {
      for (const release of call.releases) release();
      throw halt;
    }
    // The present error, such as a stop or a lost server, does not show what the attempt before the crash did.
    if (mustNotRunAgain(call)) return { result: { text: OUTCOME_UNKNOWN, isError: true } };
    const outcome =
      call.hasStarted || call.wasCutOff ? "The call may have run in part." : "The call was not run.";
    return { result: { text: halt ? `${halt.message} ${outcome}` : messageOf(error), isError: true } };
  }

  private start(call: Call): void {
    const { callId, tool, subject } = call;
    call.hasStarted = true;
    call.startedAt = performance.now();
    this.deps.journal.record({ type: "tool.started", agentId: this.agentId, callId, tool, subject });
  }

  /** Runs the `afterCall` hooks, shortens the result and journals the end. Resolves to what the model gets. */
  private async end(call: Call, result: ToolResult): Promise<Amendment> {
    const { agentId, signal } = this;
    const { journal, features, settings, saveOutput } = this.deps;
    const { callId, tool, input, hasStarted } = call;
    try {
      const durationMs = Math.round(performance.now() - (call.startedAt ?? 0));
      const notes: string[] = [];
      let { text, known } = result;
      for (const hooks of hasStarted && !signal.aborted ? features.calls : []) {
        const note = await hooks
          .afterCall?.(journal.agent(agentId), { callId, tool, input, durationMs }, result, signal)
          .catch(messageOf);
        notes.push(typeof note === "object" ? note.text : (note ?? ""));
        if (typeof note === "object") [text, known] = [note.replacement ?? text, { ...known, ...note.known }];
      }
      // Tools that cut their own output add a line that says so. The margin keeps that line.
      const { outputBytes, outputLines } = limitsFor(
        settings(),
        this.deps.traitsOf(journal.agent(agentId).model),
      );
      const limits = { bytes: outputBytes + 2000, lines: outputLines + 20 };
      const shown = await abridge(journal.secrets.redact(text), limits, `${agentId}-${callId}`, saveOutput);
      Object.assign(this.known, known);
      if (!hasStarted) this.start(call);
      if (result.todos) journal.record({ type: "agent.todos", agentId, todos: result.todos });
      journal.record({ type: "tool.ended", agentId, callId, tool, isError: result.isError === true });
      return { text: [shown, ...notes.filter(Boolean)].join("\n\n"), known };
    } finally {
      this.setActivity(call, undefined);
      for (const release of call.releases) release();
    }
  }
}

function mustNotRunAgain({ wasCutOff, repeatable }: Call): boolean {
  return wasCutOff && !repeatable;
}

function parse<Input>(tool: string, schema: z.ZodType<Input>, input: unknown): Input {
  const parsed = schema.safeParse(input);
  if (parsed.success) return parsed.data;
  throw new Error(
    `The input does not fit ${tool}, so nothing was done. Correct it and call again.\n${z.prettifyError(parsed.error)}`,
  );
}

async function accessesOf(tool: Tool, input: unknown, place: Place): Promise<Access[]> {
  const accesses = await tool.access(input, place);
  // Without this check, a write would make a folder named "~" in the project.
  if (accesses.some((access) => "path" in access && /^~([/\\]|$)/.test(access.path)))
    throw new Error('A path cannot start with "~" here. Give the absolute path.');
  return accesses.map((access) =>
    "path" in access ? { ...access, path: locate(place, access.path) } : access,
  );
}
