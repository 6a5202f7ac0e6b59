import * as z from "zod";
import { abortable, deferred } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import { oneLine } from "../../platform/text.js";
import type { Journal } from "../journal/journal.js";
import type { CallReply, CallRequest } from "../loop/host-link.js";
import type { Access } from "../tools/access.js";
import type { GateCall, Gate } from "../permissions/gate.js";
import type { Settings } from "../setup/settings.js";
import { mayCall } from "../tools/filter.js";
import { locate, type Place } from "../tools/place.js";
import type { ToolPool } from "../tools/pool.js";
import type { Amendment, Tool, ToolResult } from "../tools/tool.js";
import { CallOrder, type CallTurn, type InFlightWork, type Slot, type WriteLocks } from "./concurrency.js";
import { Features, haltOf, type CallAdvice } from "./feature.js";
import { isFork, NO_FORKING } from "./fork.js";
import { abridge, type SaveOutput } from "./long-output.js";
import type { Pauses } from "./pauses.js";

export interface CallParts {
  journal: Journal;
  pool: ToolPool;
  gate: Gate;
  features: Features;
  pauses: Pauses;
  locks: WriteLocks;
  inFlight: InFlightWork;
  settings: () => Settings;
  placeOf: (agentId: string) => Place;
  saveOutput: SaveOutput;
}

interface Call {
  callId: string;
  tool: string;
  input: unknown;
  subject: string;
  hasStarted: boolean;
  /** It began before a crash, and nobody knows what it did. */
  wasCutOff: boolean;
  /** Its tool is known, and is safe to run twice. */
  repeatable?: boolean;
  /** Absent until it is its turn. */
  doing?: "working" | "asking" | "awaiting-tasks";
  /** What it holds until it ends. */
  releases: (() => void)[];
}

const OUTCOME_UNKNOWN =
  "Outcome unknown: Skein was cut off while this call ran, and has not run it again. " +
  "It may have had all, some or none of its effect. Check before you repeat it.";

/** The one way that any call of one running agent is checked, ordered, gated, recorded and cut to size. */
export class ToolCalls {
  private readonly order = new CallOrder();
  /** Cleared calls that are running beside the loop. */
  private readonly away = new Map<string, Call>();
  private readonly open = new Set<Call>();
  private readonly busy = new Set<Promise<unknown>>();
  /** The stamps from this run's results. A request's own miss those of earlier calls in the same turn. */
  private readonly known: Record<string, string> = {};

  constructor(
    private readonly parts: CallParts,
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
      wasCutOff: this.parts.journal.agent(this.agentId).begun.includes(callId),
      releases: [() => turn.leave(), () => this.open.delete(call)],
    };
    this.open.add(call);
    this.busy.add(done.promise);
    try {
      const reply = await this.attempt(request, call, turn).catch((error: unknown) =>
        this.refusal(error, call),
      );
      if ("run" in reply) this.away.set(callId, call);
      else reply.result = { ...reply.result, ...(await this.end(call, reply.result)) };
      return reply;
    } finally {
      done.resolve();
      this.busy.delete(done.promise);
    }
  }

  async finish(callId: string, result: ToolResult): Promise<Amendment | null> {
    const call = this.away.get(callId);
    this.away.delete(callId);
    const amended = call ? await this.end(call, result) : result;
    return amended.text === result.text ? null : amended;
  }

  /** Once the signal is aborted or the loop is over: waits for the host's calls, and lets go of all. */
  async close(): Promise<void> {
    await Promise.all(this.busy);
    const { journal, features } = this.parts;
    for (const { callId, releases } of this.away.values()) {
      for (const hooks of features.calls) await hooks.afterLostCall?.(journal.agent(this.agentId), callId);
      for (const release of releases) release();
    }
  }

  private async attempt(request: CallRequest, call: Call, turn: CallTurn): Promise<CallReply> {
    const { agentId, signal, parts } = this;
    const { journal, gate, pauses } = parts;
    const tool = this.toolFor(request, call);
    call.repeatable = tool.repeatable;
    let input = parse(tool.name, tool.input, call.input);
    call.subject = oneLine(tool.subject(input));
    if (mustNotRunAgain(call)) throw new Error(OUTCOME_UNKNOWN);

    let place = parts.placeOf(agentId);
    let accesses = await accessesOf(tool, input, place);
    const touches = accesses.filter(({ kind }) => kind !== "read" && kind !== "dispatch");
    const changes = touches.length > 0 && !(await gate.changesNothing(touches));
    await abortable(turn.wait(changes || tool.ordered === true), signal);

    const advice = await this.advice(call);
    if (advice.decision === "deny") throw new Error(advice.reason ?? "A hook refused this call.");
    // An earlier call of this turn may have moved the agent.
    if (advice.input !== undefined || parts.placeOf(agentId).cwd !== place.cwd) {
      call.input = advice.input ?? call.input;
      input = parse(tool.name, tool.input, call.input);
      call.subject = oneLine(tool.subject(input));
      place = parts.placeOf(agentId);
      accesses = await accessesOf(tool, input, place);
    }
    const opinion = advice.decision && {
      decision: advice.decision,
      reason: advice.reason ?? "A hook said so.",
    };
    const gateCall = {
      agentId,
      tool: tool.name,
      accesses,
      input: call.input,
      preview: tool.preview?.(input),
      rehearse: this.rehearsal(tool, input, place, request),
      advice: opinion,
    };
    const permission = await gate.authorize(gateCall, signal, () => this.note(call, "asking"));
    if (!permission.allowed) throw new Error(permission.reason);

    call.doing = "working";
    await this.slot.take();
    for (const { path } of accesses.filter((access) => access.kind === "write")) {
      const hold = { cause: "lock", reason: `Another agent is writing ${path}` } as const;
      call.releases.push(await parts.locks.take(path, signal, () => pauses.show(agentId, "running", hold)));
    }
    if (!tool.repeatable) call.releases.push(await parts.inFlight.begin(signal));
    signal.throwIfAborted();
    pauses.show(agentId, "running");
    this.start(call);
    if (!tool.repeatable) await pauses.flush(agentId, signal);

    if (tool.runsOn === "loop") return { run: { tool: tool.name, input, place } };
    const { callId, offset } = request;
    const agent = journal.agent(agentId);
    const result = await tool.run(input, {
      agent,
      callId,
      place,
      settings: parts.settings(),
      sandboxed: permission.sandboxed,
      offset,
      yieldSlot: () => this.note(call, "awaiting-tasks"),
      signal,
    });
    if (result.isError && haltOf(signal)?.kind === "suspend") throw signal.reason;
    // A result must not reach the transcript before the events that it tells of reach the journal.
    await journal.flush(false).catch(() => undefined);
    return { result };
  }

  private rehearsal(tool: Tool, input: unknown, place: Place, request: CallRequest): GateCall["rehearse"] {
    return async () => {
      if (tool.runsOn === "host") {
        await tool.rehearse?.(input, {
          agent: this.parts.journal.agent(this.agentId),
          callId: request.callId,
        });
        return;
      }
      if (!tool.repeatable && !request.known) return;
      const known = new Map(Object.entries({ ...request.known, ...this.known }));
      const limits = this.parts.settings();
      await tool.run(input, { place, limits, known, isRehearsal: true, signal: this.signal });
    };
  }

  /** An agent whose calls all wait for others holds no slot, or it could starve its own children. */
  private note(call: Call, doing: Call["doing"]): void {
    call.doing = doing;
    const all = new Set([...this.open].map((one) => one.doing));
    if (all.has("working") || this.signal.aborted) return;
    if (all.has("asking") || all.has("awaiting-tasks")) this.slot.give();
    if (all.has("awaiting-tasks"))
      this.parts.pauses.show(this.agentId, "running", { cause: "agents", reason: "Waiting for its tasks" });
  }

  private toolFor({ forked }: CallRequest, call: Call): Tool {
    const agent = this.parts.journal.agent(this.agentId);
    const proxy = this.parts.pool.find(call.tool);
    if (proxy?.forward && mayCall(agent, proxy.name))
      Object.assign(call, proxy.forward(parse(proxy.name, proxy.input, call.input)));
    if (call.tool === "Agent" && (isFork(agent) || forked)) throw new Error(NO_FORKING);
    const tool = this.parts.pool.find(call.tool);
    if (tool && mayCall(agent, tool.name)) return tool;
    const own = this.parts.pool.offeredTo(agent).map(({ name }) => name);
    throw new Error(
      `${tool ? `You may not call ${tool.name}` : `There is no tool ${call.tool}`}. Your tools are: ${own.join(", ")}.`,
    );
  }

  /** The strictest opinion wins. */
  private async advice({ callId, tool, input }: Call): Promise<CallAdvice> {
    const strictness = ({ decision }: CallAdvice): number => ["allow", "ask", "deny"].indexOf(decision ?? "");
    let advice: CallAdvice = {};
    for (const hooks of this.parts.features.calls) {
      const call = { callId, tool, input: advice.input ?? input };
      const own = await hooks.beforeCall?.(this.parts.journal.agent(this.agentId), call, this.signal);
      if (own)
        advice = {
          ...(strictness(own) > strictness(advice) ? own : advice),
          input: own.input ?? advice.input,
        };
    }
    return advice;
  }

  /** A suspended call gets no result, so that whoever resumes the agent finds it open. */
  private refusal(error: unknown, call: Call): { result: ToolResult } {
    const halt = haltOf(this.signal);
    if (halt?.kind === "suspend") {
      for (const release of call.releases) release();
      throw halt;
    }
    // Whatever else is wrong now, such as a stop or a server that has gone, says nothing of the first attempt.
    if (mustNotRunAgain(call)) return { result: { text: OUTCOME_UNKNOWN, isError: true } };
    const outcome =
      call.hasStarted || call.wasCutOff ? "The call may have run in part." : "The call was not run.";
    return { result: { text: halt ? `${halt.message} ${outcome}` : messageOf(error), isError: true } };
  }

  private start(call: Call): void {
    const { callId, tool, subject } = call;
    call.hasStarted = true;
    this.parts.journal.record({ type: "tool.started", agentId: this.agentId, callId, tool, subject });
  }

  /** Resolves to what the model gets. */
  private async end(call: Call, result: ToolResult): Promise<Amendment> {
    const { agentId, signal } = this;
    const { journal, features, settings, saveOutput } = this.parts;
    const { callId, tool, input, hasStarted } = call;
    try {
      // Tools that cut their own output add a line that says so. The margin spares it.
      const limits = { bytes: settings().outputBytes + 2000, lines: settings().outputLines + 20 };
      const texts = [
        await abridge(journal.secrets.redact(result.text), limits, `${agentId}-${callId}`, saveOutput),
      ];
      let { known } = result;
      for (const hooks of hasStarted && !signal.aborted ? features.calls : []) {
        const note = await hooks
          .afterCall?.(journal.agent(agentId), { callId, tool, input }, result, signal)
          .catch(messageOf);
        if (note) texts.push(typeof note === "string" ? note : note.text);
        if (typeof note === "object") known = { ...known, ...note.known };
      }
      Object.assign(this.known, known);
      if (!hasStarted) this.start(call);
      if (result.todos) journal.record({ type: "agent.todos", agentId, todos: result.todos });
      journal.record({ type: "tool.ended", agentId, callId, tool, isError: result.isError === true });
      return { text: texts.join("\n\n"), known };
    } finally {
      this.note(call, undefined);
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
  // Taken as it stands, a write would make a folder named "~" in the project.
  if (accesses.some((access) => "path" in access && /^~([/\\]|$)/.test(access.path)))
    throw new Error('A path cannot start with "~" here. Give the absolute path.');
  return accesses.map((access) =>
    "path" in access ? { ...access, path: locate(place, access.path) } : access,
  );
}
