import type { Usage } from "../../protocol/agent.js";
import type { Api } from "../setup/providers.js";
import type { Effort, Price, Settings } from "../setup/settings.js";
import type { ContentBlock, TextBlock, Turn } from "./messages.js";

export interface Fault {
  /**
   * `busy` (a rate limit or overload), `broken` (a server error, a drop or a stall) and `unreachable` are temporary.
   * The loop repairs `too-long`, `signature` and `attachment` itself. A `lasting` fault is not retried.
   */
  kind: "busy" | "broken" | "unreachable" | "too-long" | "signature" | "attachment" | "lasting";
  /** For the user: what happened, and what to do. */
  message: string;
  retryAfterMs?: number;
  /** For `signature`: the index of the rejected message, if the provider names it. */
  turn?: number;
  /** For `too-long`: the size of the model's context, if the provider names it. */
  contextTokens?: number;
  /** The service may have begun the work, and charged for it. */
  mayBeBilled: boolean;
  /** A `lasting` fault of the key, the account or the address. The same request will work once the user fixes it. */
  needsUser?: boolean;
  /** The provider rejected the key. */
  needsKey?: boolean;
}

export const NOT_SENT: Fault = { kind: "lasting", message: "The request was not sent.", mayBeBilled: false };

/** If there is a token, the key is not sent. */
export interface Credentials {
  apiKey?: string;
  authToken?: string;
}

/** Where one request goes. It is plain data, so that it can be sent to a worker. */
export interface Route {
  provider: string;
  api: Api;
  /** The provider's own id for the model. */
  model: string;
  baseUrl?: string;
  headers?: Record<string, string>;
  /** The variable that error messages tell the user to set. */
  apiKeyEnv?: string;
  credentials: Credentials;
  /** Whether the model can be sent images and documents. */
  images: boolean;
  /** Every key that the session knows by now, to redact from the request. */
  secrets: readonly string[];
  /** Why the request cannot be sent, such as that the key has been removed. */
  fault?: Fault;
}

/** A session's models and their credentials, which can change while agents run. */
export interface Models {
  /**
   * Turns a name that a user or an agent gave into the name that the session stores. An alias such as "haiku" means a
   * model of `parentModel`'s provider. Rejects if the model cannot be used.
   */
  resolve(name: string, parentModel?: string): Promise<string>;
  /** The name to resolve for a subagent whose call or definition names this one, or none. */
  forSubagent(name: string | undefined, parentModel: string): string | undefined;
  /** The provider and the id of a stored name, also if the settings have since lost that provider. */
  locate(model: string): { provider: string; id: string };
  /** What each alias stands for at the provider of this model. */
  aliasesBeside(model: string): Record<string, string>;
  route(model: string): Route;
  traitsOf(model: string): ModelTraits;
  /** The settings, with the prices that only an endpoint's list of models gives. */
  pricing(): Settings;
  credentialsOf(provider: string): Credentials;
  /** Replaces the key that the session was opened with. Throws if the text is not a key. */
  setApiKey(apiKey: string | undefined, provider: string): void;
  /** The adapter for the editor's own models. */
  editor?: ModelProvider;
}

export interface ToolSchema {
  name: string;
  description: string;
  /** JSON Schema. */
  input_schema: { type: "object" };
}

/** The part of a request that must not change within a conversation, since caches and signatures depend on it. */
export interface Frame {
  model: string;
  system: string;
  tools: ToolSchema[];
  thinking: boolean;
  effort?: Effort;
}

/** A block's place in a list of turns. */
export interface Position {
  turn: number;
  block: number;
}

/** Which prefixes of a request's messages other requests repeat. A provider that caches by itself can ignore it. */
export interface SharedPrefixes {
  /** The end of the last prompt that was answered. */
  answeredAt?: Position;
  /** The end of the text that sibling agents also send. It is set until the first reply. */
  sharedAt?: Position;
  /** The messages up to `answeredAt` were sent by the agent's parent. */
  isFork: boolean;
}

export interface ModelRequest extends Partial<Frame> {
  model: string;
  messages: (Turn | { role: "user"; content: string })[];
  /** Absent if no later request will repeat these messages. */
  prefixes?: SharedPrefixes;
  /** A last user message that is not part of the conversation, and so not worth caching. */
  question?: TextBlock[];
  /** Lets the provider search the web. At most one of the two lists is given. */
  webSearch?: { maxSearches: number; allowedDomains?: string[]; blockedDomains?: string[] };
}

/**
 * A provider maps its own reasons to these. "pause_turn" asks for the reply to be sent back so that it can continue.
 * Any other text fails the agent.
 */
export type StopReason =
  | ("end_turn" | "stop_sequence" | "tool_use" | "max_tokens" | "pause_turn" | "refusal")
  | "model_context_window_exceeded"
  | (string & {});

export interface Answer {
  content: ContentBlock[];
  stopReason: StopReason;
  /** Why the model refused. */
  explanation?: string;
  usage: Usage;
  /** The outcome of each web search that the provider made. */
  searches?: ({ sources: { title: string; url: string }[] } | { error: string })[];
}

/** With a fault, `usage` is what the stream had reported by then. */
export type Attempt = { answer: Answer } | { fault: Fault; usage?: Usage };

export interface StreamWatcher {
  /** The response has started. If a rate limit is used up, the argument says how long it takes to reset. */
  onStart(rateLimitResetMs: number | undefined): void;
  onText(kind: "text" | "thinking", text: string): void;
}

/** What a model API's adapter implements. */
export interface ModelProvider {
  /** Sends the request once, with no retry. It never rejects: an abort is also returned as a fault. */
  attempt(
    request: ModelRequest,
    maxTokens: number,
    watcher: StreamWatcher,
    signal: AbortSignal,
    credentials?: Credentials,
  ): Promise<Attempt>;
}

export interface Settlement {
  attemptId: string;
  usage?: Usage;
  fault?: Fault;
  /** The reply has content, but the endpoint counted no output tokens. */
  lacksOutputCount?: boolean;
}

export interface ModelTraits {
  contextTokens: number;
  maxTokens: number;
  thinking: boolean;
  efforts: Effort[];
  images: boolean;
  webSearch: boolean;
  /** The provider reports what it reads from its prompt cache. */
  reportsCache: boolean;
}

/** An entry in the endpoint's list of models. The list is sorted newest first. */
export interface ListedModel extends Partial<ModelTraits> {
  id: string;
  line?: string;
  price?: Price;
  /** Whether the model can call tools. */
  tools?: boolean;
}

/** What the scheduler needs to know of a request to admit it. */
export interface AdmitRequest {
  /** The model that the request was built for. */
  model: string;
  /** An upper bound on the size of the prompt. */
  promptTokens: number;
  maxTokens: number;
  /** How much of the prompt an earlier request has put in the cache. */
  cachedTokens: number;
  /** The request is a summary or a tool's own request, not a turn of the conversation. */
  aside: boolean;
  /** The most web searches that the request asks for. */
  searches?: number;
}
