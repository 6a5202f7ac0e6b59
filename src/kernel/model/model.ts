import type { ContentBlockParam } from "@anthropic-ai/sdk/resources/messages";
import type { Usage } from "../../protocol/agent.js";
import type { ModelRequest } from "../loop/request.js";

export interface Fault {
  /**
   * `busy` (a rate limit, an overload), `broken` (a server error, a drop, a stall) and `unreachable` may pass.
   * The loop mends `too-long`, `signature` and `attachment` itself. Nothing mends `lasting`.
   */
  kind: "busy" | "broken" | "unreachable" | "too-long" | "signature" | "attachment" | "lasting";
  /** For the user: what happened, and what to do. */
  message: string;
  retryAfterMs?: number;
  /** The service may have begun the work, and charged for it. */
  mayBeBilled: boolean;
  /** A `lasting` fault of the key, the account or the address. The same request will work once the user fixes it. */
  needsUser?: boolean;
  /** That fault is a rejected key. */
  needsKey?: boolean;
}

/** For Anthropic or a gateway. With a token, the key is not sent. */
export interface Credentials {
  apiKey?: string;
  authToken?: string;
}

export interface Answer {
  content: ContentBlockParam[];
  stopReason: string;
  explanation?: string;
  usage: Usage;
}

/** With a fault, `usage` is what the stream had reported by then. */
export type Attempt = { answer: Answer } | { fault: Fault; usage?: Usage };

export interface StreamWatcher {
  /** The response has started. `spentForMs`: a rate limit is used up, and resets after this long. */
  onStart(spentForMs: number | undefined): void;
  onText(kind: "text" | "thinking", text: string): void;
}

export interface ModelPort {
  /** One attempt, with no retry. It never rejects: an abort, too, is a fault. */
  attempt(
    request: ModelRequest,
    maxTokens: number,
    watcher: StreamWatcher,
    signal: AbortSignal,
    credentials?: Credentials,
  ): Promise<Attempt>;
}
