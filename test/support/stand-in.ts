import assert from "node:assert/strict";
import { once } from "node:events";
import {
  Conversation,
  startStandIn,
  type Reply,
  type Request,
  type Script,
  type StandIn,
  type StandInOptions,
} from "../../src/stand-in/index.js";
import { afterEveryFile } from "./cleanup.js";

export * from "../../src/stand-in/index.js";

const started: StandIn[] = [];
afterEveryFile.push(() => Promise.all(started.splice(0).map((api) => api.close())));

/** A stand-in that is closed when the tests end. */
export async function standIn(script: Script, options: Omit<StandInOptions, "script"> = {}) {
  const api = await startStandIn({ script, ...options });
  started.push(api);
  return api;
}

/** What points a process at the stand-in. */
export function environmentFor(api: Pick<StandIn, "url" | "apiKey">) {
  return { ANTHROPIC_BASE_URL: api.url, ANTHROPIC_API_KEY: api.apiKey };
}

export function assertNoRejections(api: StandIn) {
  assert.deepEqual(
    api.rejections.map(({ message }) => message),
    [],
  );
}

/** A reply, or a function of the agent's own part of the conversation and of the whole request. */
export type Step = Reply | ((own: Conversation, request: Request) => Reply | Promise<Reply>);

function play(list: Step[], own: Conversation, request: Request) {
  const step = list[Math.min(own.turns, list.length - 1)]!;
  return typeof step === "function" ? step(own, request) : step;
}

/** One reply for each of an agent's turns. The last one repeats. */
export function steps(...list: Step[]): Script {
  return (request) => play(list, request, request);
}

/**
 * A script for several agents. Each key is a phrase from a task, a brief or a message, and the one said
 * last picks the steps, which count from there. So a fork follows its directive, not its parent's task.
 * Phrases in notifications and tool results pick nothing. The last step repeats.
 *
 *     byPrompt({
 *       "Fix it": [call("Agent", { description: "look", prompt: "Survey", subagent_type: "Explore" }), "Done."],
 *       Survey: [call("Read", { file_path: "a.ts" }), ({ results }) => `It says ${results[0].text}`],
 *     })
 */
export function byPrompt(roles: Record<string, Step[]>): Script {
  return (request) => {
    for (let start = request.messages.length - 1; start >= 0; start--) {
      const texts = new Conversation(request.body, [request.messages[start]!]).userTexts;
      for (const text of texts.reverse()) {
        const said = text.replace(/<task-notification>[^]*?<\/task-notification>/g, "");
        const phrase = Object.keys(roles).find((key) => said.includes(key));
        if (phrase === undefined) continue;
        return play(roles[phrase]!, new Conversation(request.body, request.messages.slice(start)), request);
      }
    }
    throw new Error(`No steps for: ${request.firstText.slice(-300)}`);
  };
}

/** A step that never answers. It ends when the client hangs up. */
export async function hang(_own: Conversation, request: Request): Promise<Reply> {
  if (!request.hungUp.aborted) await once(request.hungUp, "abort");
  return [];
}

/** Holds each caller until `count` have come, which proves that they run side by side. */
export function meetingOf(count: number) {
  let open: () => void;
  const everyone = new Promise<void>((resolve) => (open = resolve));
  return () => {
    if (--count === 0) open();
    return everyone;
  };
}

/** The share of a request's prompt that was read from the cache. */
export function cacheShare(request: Request) {
  return request.usage.cache_read_input_tokens / request.promptTokens;
}
