import type { WaitReason } from "./agent.js";
import type { JournalEvent } from "./events.js";

export type WaitCause = WaitReason["cause"] | "user";

export type SpanActivity =
  { kind: "model" } | { kind: "tool"; tool: string } | { kind: "waiting"; cause: WaitCause };

/** A stretch of one agent's time, in milliseconds since the epoch. An agent's spans never overlap. */
export type Span = SpanActivity & { from: number; to: number };

/** What an agent has under way. */
interface InProgress {
  attempts: Set<string>;
  /** Tool names by call id. */
  calls: Map<string, string>;
  asks: Set<string>;
  held?: WaitCause;
  since: number;
}

/** These tools do no work of their own: they wait for other agents. */
const WAITING_TOOLS = new Set(["Agent", "TaskOutput"]);
const CAUSE_OF_STATE = { queued: "slot", paused: "fault", idle: "agents", running: undefined } as const;

/** Each agent's time, by agent id. Whatever is still under way is drawn up to `end`. */
export function spansOf(events: readonly JournalEvent[], end: number): Map<string, Span[]> {
  const spans = new Map<string, Span[]>();
  const tracks = new Map<string, InProgress>();
  const advance = (agentId: string, track: InProgress, to: number): void => {
    const doing = activityOf(track);
    if (to <= track.since) return;
    if (doing) spans.set(agentId, extend(spans.get(agentId) ?? [], { ...doing, from: track.since, to }));
    track.since = to;
  };
  const stopAll = (at: number): void => {
    for (const [agentId, track] of tracks) advance(agentId, track, at);
    tracks.clear();
  };

  let previous = 0;
  for (const event of events) {
    // The clock may be set back while a session runs.
    const at = Math.max(Date.parse(event.time), previous);
    // After a crash, the last event is the last moment at which anything is known to have run.
    if (event.type === "session.started") stopAll(previous);
    else if (event.type === "session.ended" || event.type === "session.suspended") stopAll(at);
    else if ("agentId" in event && event.agentId !== undefined) {
      const track = tracks.get(event.agentId) ?? nothingInProgress(at);
      tracks.set(event.agentId, track);
      advance(event.agentId, track, at);
      if (event.type === "agent.ended") tracks.delete(event.agentId);
      else apply(track, event);
    }
    previous = at;
  }
  stopAll(Math.max(end, previous));
  return spans;
}

function nothingInProgress(since: number): InProgress {
  return { attempts: new Set(), calls: new Map(), asks: new Set(), since };
}

function apply(track: InProgress, event: JournalEvent): void {
  switch (event.type) {
    case "agent.started":
      // A loop that starts again, after its worker died, has nothing in flight.
      track.attempts.clear();
      track.calls.clear();
      track.held = undefined;
      break;
    case "agent.created":
      track.held = event.brief ? "slot" : undefined;
      break;
    case "agent.state":
      track.held = event.hold?.cause ?? CAUSE_OF_STATE[event.state];
      break;
    case "request.started":
      track.attempts.add(event.attemptId);
      break;
    case "request.ended":
      track.attempts.delete(event.attemptId);
      break;
    case "tool.started":
      track.calls.set(event.callId, event.tool);
      break;
    case "tool.ended":
      track.calls.delete(event.callId);
      break;
    case "permission.asked":
    case "question.asked":
      track.asks.add(event.requestId);
      break;
    case "permission.answered":
    case "question.answered":
      track.asks.delete(event.requestId);
      break;
    default:
  }
}

function activityOf({ attempts, calls, asks, held }: InProgress): SpanActivity | undefined {
  if (asks.size > 0) return { kind: "waiting", cause: "user" };
  if (attempts.size > 0) return { kind: "model" };
  if (held) return { kind: "waiting", cause: held };
  const tool = [...calls.values()].find((name) => !WAITING_TOOLS.has(name));
  if (tool) return { kind: "tool", tool };
  return calls.size > 0 ? { kind: "waiting", cause: "agents" } : undefined;
}

/** Adds a span, or lengthens the last one if it goes on with the same thing. */
function extend(spans: Span[], span: Span): Span[] {
  const last = spans.at(-1);
  if (last?.to === span.from && describeDoing(last) === describeDoing(span)) last.to = span.to;
  else spans.push(span);
  return spans;
}

const WAITS_FOR: Record<WaitCause, string> = {
  user: "the user",
  slot: "a free slot",
  "rate-limit": "a rate limit",
  network: "the network",
  cap: "the cost cap",
  cache: "a sibling to write the cache",
  lock: "a lock",
  fault: "a fault to pass",
  agents: "other agents",
  "set-up": "its set-up",
  pause: "you to resume it",
  hook: "a hook",
};

export function describeDoing(doing: SpanActivity): string {
  if (doing.kind === "waiting") return `waiting for ${WAITS_FOR[doing.cause]}`;
  return doing.kind === "tool" ? `in ${doing.tool}` : "in the model";
}
