import { randomUUID } from "node:crypto";
import type { Question } from "../../protocol/requests.js";
import { abortable, deferred, type Deferred } from "../../platform/async.js";
import type { Journal } from "../journal/journal.js";

/** Asks the user questions, and waits for the answers. */
export class Questions {
  private readonly waiting = new Map<string, Deferred<string[]>>();

  constructor(
    private readonly journal: Journal,
    /** Whether there is anybody to ask. */
    readonly canAsk: boolean,
  ) {}

  /** Resolves to no answers if the user declines, or is not there. */
  async ask(question: Omit<Question, "requestId">, signal: AbortSignal): Promise<string[]> {
    if (!this.canAsk) return [];
    const requestId = randomUUID();
    const answer = deferred<string[]>();
    let answers: string[] = [];
    this.waiting.set(requestId, answer);
    this.journal.record({ type: "question.asked", requestId, ...question });
    try {
      return (answers = await abortable(answer.promise, signal));
    } finally {
      this.waiting.delete(requestId);
      this.journal.record({ type: "question.answered", requestId, agentId: question.agentId, answers });
    }
  }

  /** An answer to an agent that has since stopped does nothing. */
  answer(requestId: string, answers: string[]): void {
    this.waiting.get(requestId)?.resolve(answers);
  }
}
