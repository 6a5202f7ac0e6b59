import assert from "node:assert/strict";
import type { ContentBlock, Turn } from "../../src/kernel/model/messages.js";
import type { Attempt, Credentials, ModelProvider, ModelRequest } from "../../src/kernel/model/model.js";
import { connectModel } from "../../src/providers/anthropic/index.js";
import { connectGemini } from "../../src/providers/gemini/index.js";
import { connectOpenAi } from "../../src/providers/openai/index.js";
import type { WireEndpoint } from "../../src/providers/wire/index.js";
import type { Request, StandInOptions } from "./stand-in.js";

/** An adapter, with a kind of server and a model to try it on. */
export interface Target {
  name: string;
  api: Request["protocol"];
  model: string;
  dialect?: StandInOptions["dialect"];
}

export const PROTOCOLS = [
  { name: "anthropic", api: "anthropic", model: "claude-sonnet-5-5" },
  { name: "responses", api: "openai-responses", model: "gpt-5.2" },
  { name: "chat", api: "openai-chat", model: "gpt-5.2" },
  { name: "gemini", api: "gemini", model: "gemini-3.5-flash" },
] as const satisfies Target[];

export const TARGETS: Target[] = [
  ...PROTOCOLS,
  { name: "gateway", api: "anthropic", model: "claude-sonnet-5-5" },
  { name: "responses-breakpoints", api: "openai-responses", model: "gpt-6-sol" },
  { name: "chat-breakpoints", api: "openai-chat", model: "gpt-6-sol" },
  { name: "gemini-2", api: "gemini", model: "gemini-2.5-flash" },
  { name: "openrouter", api: "openai-chat", dialect: "openrouter", model: "anthropic/claude-sonnet-5.5" },
  { name: "litellm", api: "openai-chat", dialect: "litellm", model: "claude-sonnet-5-5" },
  ...(["ollama", "llama.cpp", "vllm", "lmstudio"] as const).map((dialect): Target => ({
    name: dialect,
    api: "openai-chat",
    dialect,
    model: "coder:7b",
  })),
];

export const KEY = "made-up-key-0123456789";

export const baseUrlOf = ({ api }: Pick<Target, "api">, url: string) =>
  api.startsWith("openai") ? `${url}/v1` : url;

export function endpointOf(target: Target, url: string, more: Partial<WireEndpoint> = {}): WireEndpoint {
  return {
    name: target.name,
    baseUrl: baseUrlOf(target, url),
    certificates: [],
    env: {},
    streamIdleMs: 60_000,
    ...more,
  };
}

export function connect(target: Target, url: string, more: Partial<WireEndpoint> = {}): ModelProvider {
  const { api } = target;
  const endpoint = endpointOf(target, url, more);
  if (api === "gemini") return connectGemini(endpoint);
  if (api !== "anthropic") return connectOpenAi({ ...endpoint, api });
  return connectModel({
    ...endpoint,
    provider: "anthropic",
    name: target.name === "anthropic" ? undefined : target.name,
  });
}

export const user = (...content: (string | ContentBlock)[]): Turn => ({
  role: "user",
  content: content.map((part) => (typeof part === "string" ? { type: "text", text: part } : part)),
});

/** A reply, and a result for each of its calls. */
export function answered(content: ContentBlock[], ...more: (string | ContentBlock)[]): Turn[] {
  const results = content.flatMap((block): ContentBlock[] =>
    block.type === "tool_use"
      ? [{ type: "tool_result", tool_use_id: block.id, content: `Result of ${JSON.stringify(block.input)}` }]
      : [],
  );
  // A transcript holds the reply as JSON.
  return [{ role: "assistant", content: JSON.parse(JSON.stringify(content)) }, user(...results, ...more)];
}

export interface Options {
  maxTokens?: number;
  signal?: AbortSignal;
  credentials?: Credentials;
  onStart?: (resetMs: number | undefined) => void;
  onText?: (kind: string, text: string) => void;
}

export function attempt(
  provider: ModelProvider,
  request: ModelRequest,
  options: Options = {},
): Promise<Attempt> {
  const { maxTokens = 2000, signal = new AbortController().signal, credentials = { apiKey: KEY } } = options;
  const { onStart = () => undefined, onText = () => undefined } = options;
  return provider.attempt(request, maxTokens, { onStart, onText }, signal, credentials);
}

export async function answerOf(attempting: Promise<Attempt>) {
  const outcome = await attempting;
  assert.ok("answer" in outcome, JSON.stringify(outcome));
  return outcome.answer;
}

export async function faultIn(attempting: Promise<Attempt>) {
  const outcome = await attempting;
  assert.ok("fault" in outcome, JSON.stringify(outcome));
  return outcome.fault;
}
