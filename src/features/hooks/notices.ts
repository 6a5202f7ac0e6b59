import { COORDINATOR } from "../../protocol/agent.js";
import type { JournalEvent } from "../../protocol/events.js";
import { findAgent } from "../../protocol/tree.js";
import type { HookContext, HookRunner } from "./runner.js";

/** As in Claude Code, a user who answers this soon is not notified. */
const REQUEST_DELAY_MS = 6000;
const IDLE_DELAY_MS = 60_000;

/** The first pattern that an endpoint's error matches gives the kind that hooks are told. */
const ERROR_KINDS: [RegExp, string][] = [
  [/\b402\b|credit|billing|quota|spend/i, "billing_error"],
  [/\b429\b|rate.?limit/i, "rate_limit"],
  [/\b529\b|overloaded/i, "overloaded"],
  [/\b40[13]\b|\bkey\b/i, "authentication_failed"],
  [/\b404\b/, "model_not_found"],
  [/\b4\d\d\b/, "invalid_request"],
  [/\b5\d\d\b/, "server_error"],
];

/** Runs the hooks that tell the user that the session needs them: Notification and StopFailure. */
export class Notices {
  /** By request, or under the session's id for the wait after a turn. */
  private readonly timers = new Map<string, NodeJS.Timeout>();
  /** The error of the coordinator's latest request, if it failed. */
  private fault?: string;

  constructor(
    private readonly session: HookContext,
    private readonly runner: HookRunner,
  ) {}

  follow(event: JournalEvent): void {
    const { sessionId } = this.session;
    switch (event.type) {
      case "permission.asked":
        return this.notifyOf(event, `Skein needs your permission to use ${event.tool}`);
      case "question.asked":
        return this.notifyOf(event, "Skein has a question for you");
      case "permission.answered":
      case "question.answered":
        return this.cancel(event.requestId);
      case "session.ended":
        return this.notifyLater(sessionId, IDLE_DELAY_MS, "idle_prompt", "Skein is waiting for your input");
      case "agent.started":
        return this.cancel(sessionId);
      case "request.ended":
        if (event.agentId === COORDINATOR) this.fault = event.fault;
        return;
      case "agent.state":
        return event.hold?.cause === "fault" ? this.reportFault(event.agentId, event.hold.reason) : undefined;
      case "agent.ended":
        return event.status === "failed" ? this.reportFault(event.agentId, event.result) : undefined;
      default:
    }
  }

  close(): void {
    for (const key of [...this.timers.keys()]) this.cancel(key);
  }

  private notifyOf({ requestId }: { requestId: string }, message: string): void {
    this.notifyLater(requestId, REQUEST_DELAY_MS, "permission_prompt", message);
  }

  private notifyLater(key: string, ms: number, type: string, message: string): void {
    const fields = (): object => ({ message, title: "Skein", notification_type: type });
    const trigger = { event: "Notification", subject: type, fields } as const;
    this.cancel(key);
    if (this.session.interactive && this.runner.has(trigger))
      this.timers.set(key, setTimeout(() => this.runner.announce(trigger), ms).unref());
  }

  private cancel(key: string): void {
    clearTimeout(this.timers.get(key));
    this.timers.delete(key);
  }

  private reportFault(agentId: string, shown: string): void {
    const { fault } = this;
    if (agentId !== COORDINATOR || fault === undefined) return;
    this.fault = undefined;
    const error = ERROR_KINDS.find(([pattern]) => pattern.test(fault))?.[1] ?? "unknown";
    const agent = findAgent(this.session.journal.tree, agentId);
    const fields = (): object => ({ error, error_details: fault, last_assistant_message: shown });
    this.runner.announce({ event: "StopFailure", agent, subject: error, fields });
  }
}
