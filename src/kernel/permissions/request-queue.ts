import { randomUUID } from "node:crypto";
import type { PermissionRequest } from "../../protocol/requests.js";
import type { Journal } from "../journal/journal.js";
import { deferred } from "../../platform/async.js";

export interface RequestOutcome {
  decision: "allow" | "deny";
  by: "user" | "rule" | "nobody" | "stop";
  reason?: string;
}

export interface Waiting {
  request: PermissionRequest;
  /** Decides the call again under the current rules and modes. Returns undefined if it still asks. */
  review(): Promise<RequestOutcome | undefined>;
  /** Only the first outcome counts. */
  settle(outcome: RequestOutcome): void;
}

/** The requests that wait for the user. Each ends in exactly one `permission.answered`. */
export class RequestQueue {
  private readonly waiting = new Map<string, Waiting>();

  constructor(private readonly journal: Journal) {}

  add(
    asked: Omit<PermissionRequest, "requestId">,
    review: Waiting["review"],
  ): Waiting & { outcome: Promise<RequestOutcome> } {
    const request = { requestId: randomUUID(), ...asked };
    const { requestId, agentId, tool } = request;
    const { promise, resolve } = deferred<RequestOutcome>();
    const settle = (outcome: RequestOutcome): void => {
      if (!this.waiting.delete(requestId)) return;
      resolve(outcome);
      const { decision, by } = outcome;
      this.journal.record({ type: "permission.answered", requestId, agentId, tool, decision, by });
    };
    const entry = { request, review, settle, outcome: promise };
    // A listener may answer at once.
    this.waiting.set(requestId, entry);
    this.journal.record({ type: "permission.asked", ...request });
    return entry;
  }

  /** Settles a request and those identical to it. Returns it, unless it was no longer waiting. */
  answer(requestId: string, outcome: RequestOutcome): PermissionRequest | undefined {
    const request = this.waiting.get(requestId)?.request;
    for (const entry of [...this.waiting.values()])
      if (entry.request.key === request?.key) entry.settle(outcome);
    return request;
  }

  /** Settles the requests that a new rule or mode covers. */
  async review(): Promise<void> {
    for (const entry of [...this.waiting.values()]) {
      const outcome = await entry.review();
      if (outcome) entry.settle(outcome);
    }
  }

  close(): void {
    for (const entry of [...this.waiting.values()]) entry.settle({ decision: "deny", by: "stop" });
  }
}
