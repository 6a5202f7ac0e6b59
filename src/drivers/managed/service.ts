import type { ContentBlockParam } from "@anthropic-ai/sdk/resources/messages";
import type { WaitReason, Usage } from "../../protocol/agent.js";
import type { Effort } from "../../kernel/setup/settings.js";

/** Why a remote session is not running. Any other reason that the service gives is a failure. */
export type Rest = "end_turn" | "requires_action" | "budget_reached" | "retries_exhausted" | (string & {});

/** What a remote session has used in all. */
export interface Totals {
  activeSeconds: number;
  searches: number;
  /** As the service counts it against the budget. */
  cents: number;
}

/** An event of a remote session, in Skein's words. `at` is absent while the service has only queued it. */
export type Happening = { id: string; at?: string } & (
  | { type: "message"; texts: string[] }
  | { type: "interrupt" }
  | { type: "confirmation"; callId: string; allowed: boolean }
  | { type: "text"; text: string }
  | {
      type: "call";
      name: string;
      input: Record<string, unknown>;
      /** Absent if it did not say. */ asks?: boolean;
    }
  | { type: "result"; callId: string; text: string; isError: boolean }
  | { type: "request" }
  | { type: "reply"; usage: Usage; isError: boolean }
  | ({ type: "totals" } & Totals)
  | { type: "compaction" }
  | { type: "error"; message: string; isRateLimit: boolean; isRetrying: boolean }
  | { type: "running" | "rescheduled" | "turn-ended" | "terminated" | "deleted" }
  | { type: "idle"; reason: Rest; waitsFor: string[]; explanation?: string }
);

export type Order =
  | { type: "message"; blocks: ContentBlockParam[] }
  | { type: "interrupt" }
  | { type: "confirmation"; callId: string; /** Absent: the call is allowed. */ refusal?: string };

export interface Toolset {
  /** By Skein's names. */
  tools: string[];
  asks: string[];
}

export interface Blueprint extends Toolset {
  agentType: string;
  model: string;
  effort?: Effort;
  system: string;
}

export interface SessionPlan {
  key: string;
  title: string;
  blueprint: Blueprint;
  /** File ids, by the names that they get in the uploads folder. */
  files: Record<string, string>;
  budgetCents: number;
}

export interface Output {
  fileId: string;
  name: string;
  bytes: number;
  at: number;
}

/** Who a call to the service is for. */
export interface Errand {
  signal: AbortSignal;
  /** Told why the call is held up, and then that it no longer is. */
  onHold?: (hold: WaitReason | undefined) => void;
  /** It goes before the calls that wait for the rate limit. */
  isUrgent?: boolean;
}

export class RemoteError extends Error {
  /**
   * - `passing`: the retries ran out or the key was refused, and a later try may work.
   * - `unsure`: no answer came, so it may or may not have been done.
   * - `conflict`: the service will not do this as things stand.
   * - `missing`: the service has no such thing.
   */
  constructor(
    readonly kind: "passing" | "unsure" | "conflict" | "missing" | "lasting",
    message: string,
  ) {
    super(message);
  }
}

export function isKind(error: unknown, ...kinds: RemoteError["kind"][]): error is RemoteError {
  return error instanceof RemoteError && kinds.includes(error.kind);
}

/** Managed Agents, as Skein uses it. Calls keep to the rate limits, and are retried where that is safe. */
export interface RemoteService {
  /** Where it is, without any password. */
  readonly address: string;
  /** Its operator, and not Skein, decides what a container can reach. */
  readonly isSelfHosted: boolean;
  /** Rejects unless the service is there and takes the key. It sends nothing of the project's. */
  probe(errand: Errand): Promise<void>;
  upload(name: string, content: Blob, errand: Errand): Promise<string>;
  /** A new session, which is idle until it gets a message. */
  create(plan: SessionPlan, errand: Errand): Promise<string>;
  /** The session that was made with this key, if any. */
  find(key: string, errand: Errand): Promise<string | undefined>;
  /** Resolves to the messages among them, as the service queued them. */
  send(remoteId: string, orders: Order[], errand: Errand): Promise<Happening[]>;
  /** Resolves once the stream is open. It has no replay. It is tried once, as `history` can stand in for it. */
  stream(remoteId: string, onText: (text: string) => void, errand: Errand): Promise<AsyncIterable<Happening>>;
  history(remoteId: string, since: string | undefined, errand: Errand): Promise<Happening[]>;
  status(remoteId: string, errand: Errand): Promise<{ state: "running" | "idle" | "over"; totals: Totals }>;
  update(remoteId: string, changes: { budgetCents: number } | Toolset, errand: Errand): Promise<void>;
  outputs(remoteId: string, errand: Errand): Promise<Output[]>;
  download(fileId: string, errand: Errand): Promise<Buffer>;
  /** These two take a thing that is already gone for done. */
  removeSession(remoteId: string, errand: Errand): Promise<void>;
  removeFile(fileId: string, errand: Errand): Promise<void>;
}
