// What particular servers really send and refuse, as bytes, where the stand-in would only show its own habits.
import assert from "node:assert/strict";
import { json } from "node:stream/consumers";
import fc from "fast-check";
import { textOf } from "../../src/kernel/model/messages.js";
import type { ModelRequest } from "../../src/kernel/model/model.js";
import { listGeminiModels } from "../../src/providers/gemini/index.js";
import { ChatReader } from "../../src/providers/openai/chat-reply.js";
import { listOpenAiModels } from "../../src/providers/openai/index.js";
import {
  answered,
  answerOf,
  attempt,
  connect,
  endpointOf,
  faultIn,
  KEY,
  PROTOCOLS,
  TARGETS,
  user,
  type Target,
} from "../support/adapters.js";
import { serve } from "../support/servers.js";
import { standIn, type StandInOptions } from "../support/stand-in.js";

const [messages, responses, chat, gemini] = PROTOCOLS;
const stream = (...events: object[]) => events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
const delta = (fields: object, finish_reason?: string) => ({ choices: [{ delta: fields, finish_reason }] });
const HELLO = stream(delta({ content: "Hello" }, "stop"));

/** A server that answers with a stream, or refuses with a 400 and these words. */
async function server(target: Target, answer: (body: any) => string | { refusal: string }, more = {}) {
  const seen: { body: any; headers: any; url?: string }[] = [];
  const url = await serve(async (request, response) => {
    const body = await json(request);
    seen.push({ body, headers: request.headers, url: request.url });
    const reply = answer(body);
    if (typeof reply === "string")
      response.writeHead(200, { "content-type": "text/event-stream" }).end(reply);
    else response.writeHead(400).end(JSON.stringify({ error: { message: reply.refusal } }));
  });
  const provider = connect(target, url, more);
  const ask = (request: Partial<ModelRequest> = {}, options = {}) =>
    attempt(provider, { model: "some-model", messages: [user("Go")], ...request }, options);
  return { seen, ask, url };
}

describe("servers that differ", () => {
  it("reads tool calls however a server cuts and numbers them", () => {
    const style = fc.record({
      index: fc.constantFrom("own", "zero", "none"),
      id: fc.constantFrom("first", "always", "never", "same"),
      repeatsName: fc.boolean(),
      size: fc.integer({ min: 1, max: 30 }),
    });
    const inputs = fc.array(
      fc.dictionary(fc.constantFrom("a", "b"), fc.oneof(fc.string(), fc.constant({ c: {} }))),
      { minLength: 1, maxLength: 4 },
    );
    fc.assert(
      fc.property(style, inputs, ({ index, id, repeatsName, size }, given) => {
        const reader = new ChatReader({ provider: "p", tools: [] }, () => undefined);
        given.forEach((input, n) =>
          JSON.stringify(input)
            .match(new RegExp(`.{1,${size}}`, "g"))!
            .forEach((part, at) => {
              const call = {
                index: { own: n, zero: 0, none: undefined }[index],
                id: {
                  first: at === 0 ? `id${n}` : undefined,
                  always: `id${n}`,
                  never: undefined,
                  same: "id",
                }[id],
                function: { name: at === 0 || repeatsName ? "Tool" : undefined, arguments: part },
              };
              reader.read(delta({ tool_calls: [call] }));
            }),
        );
        reader.read(delta({}, "stop"));
        assert.equal(
          JSON.stringify(reader.answer()!.content.map((block: any) => block.input)),
          JSON.stringify(given),
        );
      }),
      { seed: 15, numRuns: 300 },
    );
  });

  it("keeps arguments that are not JSON from any tool, and still sends every provider a valid history", async () => {
    const broken = { id: "functions.Read:0", function: { name: "Read", arguments: "{path: a}" } };
    const { ask, seen } = await server(chat, () => stream(delta({ tool_calls: [broken] }, "tool_calls")));
    const { content } = await answerOf(ask());
    assert.equal((content[0] as any).input, "{path: a}");
    const history = [user("Go"), ...answered(content)];
    await ask({ messages: history });
    assert.deepEqual(
      [seen[1]!.body.messages[1].tool_calls[0].id, seen[1]!.body.messages[2].tool_call_id],
      [broken.id, broken.id],
    );
    const api = await standIn(({ calls }) => JSON.stringify(calls[0]!.input));
    for (const target of PROTOCOLS) {
      const reply = await answerOf(
        attempt(connect(target, api.url), { model: target.model, messages: history }),
      );
      assert.equal(textOf(reply.content), '{"invalid_input":"{path: a}"}');
    }
  });

  it("keeps reasoning in tags out of the report, and gives it back in them", async () => {
    const { ask, seen } = await server(chat, () =>
      stream(delta({ content: "<think>Hm" }), delta({ content: ".</think>\n\nYes" }, "stop")),
    );
    const { content } = await answerOf(ask());
    assert.equal(textOf(content), "Yes");
    await ask({ messages: [user("Go"), ...answered(content, "More")] });
    assert.equal(seen[1]!.body.messages[1].content, "<think>Hm.</think>\n\nYes");
  });

  it("refuses a call that is nested too deeply to store", async () => {
    const call = { id: "a", function: { name: "Read", arguments: "[".repeat(50_000) + "]".repeat(50_000) } };
    const { ask } = await server(chat, () => stream(delta({ tool_calls: [call] }, "tool_calls")));
    assert.match((await faultIn(ask())).message, /nested more than/);
  });

  it("counts as output the reasoning that a service has only in its total", async () => {
    const usage = {
      prompt_tokens: 100,
      completion_tokens: 5,
      total_tokens: 405,
      prompt_cache_hit_tokens: 60,
    };
    const { ask } = await server(chat, () => HELLO + stream({ choices: [], usage }));
    assert.deepEqual((await answerOf(ask())).usage, {
      inputTokens: 40,
      cacheReadTokens: 60,
      cacheWriteTokens: 0,
      outputTokens: 305,
    });
  });

  it("reads the counts of a gateway that adds the other protocol's names, as zeros", async () => {
    const usage = { prompt_tokens: 940, completion_tokens: 56, input_tokens: 0, output_tokens: 0 };
    const { ask } = await server(chat, () => HELLO + stream({ choices: [], usage }));
    const { inputTokens, outputTokens } = (await answerOf(ask())).usage;
    assert.deepEqual([inputTokens, outputTokens], [940, 56]);
  });

  it("charges nothing for a prompt that is turned away within the stream", async () => {
    const created = { type: "response.created", response: { status: "in_progress" } };
    const failed = (code: string, message: string) =>
      stream(created, { type: "response.failed", response: { status: "failed", error: { code, message } } });
    const faultOn = async (bytes: string) => faultIn((await server(responses, () => bytes)).ask());
    const limited = await faultOn(
      failed("rate_limit_exceeded", "Rate limit reached. Please try again in 1m2.5s. Visit us."),
    );
    assert.deepEqual([limited.kind, limited.retryAfterMs, limited.mayBeBilled], ["busy", 62_500, false]);
    const full = await faultOn(
      failed("context_length_exceeded", "Your input exceeds the context window of this model."),
    );
    assert.deepEqual([full.kind, full.mayBeBilled], ["too-long", false]);
    assert.equal((await faultOn(failed("server_error", "Sorry."))).mayBeBilled, true);
  });

  it("reports a prompt that Gemini blocks as a refusal", async () => {
    const { ask } = await server(gemini, () =>
      stream({ promptFeedback: { blockReason: "PROHIBITED_CONTENT" } }),
    );
    assert.match((await answerOf(ask())).explanation!, /PROHIBITED_CONTENT/);
  });

  it("says that the base URL is wrong when LM Studio answers a missing route with a 200", async () => {
    const url = await serve((_, response) =>
      response
        .writeHead(200, { "content-type": "application/json" })
        .end('{"error":"Unexpected endpoint or method. (POST /chat/completions)"}'),
    );
    const fault = await faultIn(attempt(connect(chat, url), { model: "m", messages: [user("Go")] }));
    assert.ok(fault.kind === "lasting" && /base URL/.test(fault.message), fault.message);
  });

  const foreignCall = answered([{ type: "tool_use", id: "toolu_1", name: "Read", input: {} }], "And?");
  const refusals: [string, string, (body: any) => unknown][] = [
    [
      "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
      "chat",
      (body) => body.max_completion_tokens === 2000 && !body.max_tokens,
    ],
    [
      "max_tokens is too large: 2000. This model supports at most 1024 completion tokens, whereas you provided 2000.",
      "chat",
      (body) => body.max_tokens === 1024,
    ],
    [
      "Invalid max_tokens value, the valid range of max_tokens is [1, 512]",
      "chat",
      (body) => body.max_tokens === 512,
    ],
    ["Unrecognized request argument supplied: stream_options", "chat", (body) => !body.stream_options],
    ['"llama3" does not support thinking', "chat", (body) => !body.reasoning_effort],
    [
      "The `reasoning_content` in the thinking mode must be passed back to the API.",
      "chat",
      (body) => body.messages[1].reasoning_content,
    ],
    [
      "Function call is missing a thought_signature in functionCall parts.",
      "chat",
      (body) => body.messages[1].tool_calls[0].extra_content,
    ],
    ["Unexpected role 'user' after role 'tool'", "chat", (body) => body.messages[3].role === "assistant"],
    [
      "Tool call id was toolu_1 but must be a-z, A-Z, 0-9, with a length of 9.",
      "chat",
      ({ messages: [, reply, result] }) =>
        /^[a-z\d]{9}$/i.test(result.tool_call_id) && reply.tool_calls[0].id === result.tool_call_id,
    ],
    [
      "Your organization must be verified to generate reasoning summaries.",
      "responses",
      (body) => !body.reasoning.summary && body.reasoning.effort,
    ],
    [
      "Unsupported parameter: 'reasoning.effort' is not supported with this model.",
      "responses",
      (body) => !body.reasoning.effort,
    ],
    ["Encrypted content is not supported with this model.", "responses", (body) => !body.include],
    [
      "Thinking level is not supported for this model.",
      "gemini",
      (body) => !body.generationConfig.thinkingConfig.thinkingLevel,
    ],
  ];
  const DONE: Record<string, string> = {
    chat: HELLO,
    responses: stream({ type: "response.completed", response: { output: [] } }),
    gemini: stream({ candidates: [{ finishReason: "STOP" }] }),
  };
  for (const [refusal, name, isAccepted] of refusals) {
    it(`changes its request once, and for good, after: ${refusal}`, async () => {
      const { ask, seen } = await server(
        TARGETS.find((one) => one.name === name)!,
        (body) => (isAccepted(body) ? DONE[name]! : { refusal }),
      );
      const request = { thinking: true, effort: "low" as const, messages: [user("Go"), ...foreignCall] };
      await answerOf(ask(request));
      await answerOf(ask(request));
      assert.equal(seen.length, 3);
    });
  }

  it("reports a refusal that no change helps", async () => {
    const { ask, seen } = await server(chat, () => ({ refusal: "Bad stream_options" }));
    assert.match((await faultIn(ask())).message, /Bad stream_options/);
    assert.equal(seen.length, 2);
  });
});

describe("what a request carries", () => {
  const planted = {
    OPENAI_API_KEY: "planted",
    OPENAI_ORG_ID: "planted",
    OPENAI_CUSTOM_HEADERS: "X-Other: planted",
    GEMINI_API_KEY: "planted",
    ANTHROPIC_API_KEY: "planted",
    ANTHROPIC_AUTH_TOKEN: "planted",
    ANTHROPIC_CUSTOM_HEADERS: "X-Other: planted\nX-Api-Key: planted",
  };
  const before = { ...process.env };
  beforeEach(() => Object.assign(process.env, planted));
  afterEach(() =>
    Object.keys(planted).forEach((name) =>
      name in before ? (process.env[name] = before[name]) : delete process.env[name],
    ),
  );

  for (const target of [{ ...messages, name: "gateway" }, responses, chat, gemini]) {
    it(`${target.name}: its own key and headers, or no key, and nothing from the environment`, async () => {
      const { ask, seen } = await server(target, () => ({ refusal: "No." }), {
        headers: { "X-Team": "blue" },
        env: planted,
      });
      await ask({ messages: [user(`The key is ${KEY}`)] });
      await ask({}, { credentials: {} });
      const [withKey, without] = seen.map(({ headers }) => JSON.stringify(headers));
      assert.ok(withKey!.includes(KEY) && withKey!.includes('"x-team":"blue"'));
      assert.doesNotMatch(withKey! + without!, /planted/);
      assert.doesNotMatch(without!, /authorization|api-key/);
      assert.ok(!JSON.stringify(seen[0]!.body).includes(KEY));
    });

    it(`${target.name}: a header that cannot be sent is named, and not quoted`, async () => {
      const { ask, seen } = await server(target, () => "", { headers: { "X-Token": "hidden\nvalue" } });
      const { message, needsUser } = await faultIn(ask());
      assert.deepEqual(
        [/X-Token/.test(message), /hidden/.test(message), needsUser, seen],
        [true, false, true, []],
      );
    });
  }

  it("keeps a base URL's query, and takes Gemini's with or without its version", async () => {
    const { url, seen } = await server(chat, () => ({ refusal: "No." }));
    const bases = [
      [chat, "/openai/?api-version=1"],
      [gemini, "/"],
      [gemini, "/v1beta/"],
    ] as const;
    for (const [target, path] of bases)
      await attempt(connect(target, url, { baseUrl: url + path }), { model: "m", messages: [user("Go")] });
    const streamed = "/v1beta/models/m:streamGenerateContent?alt=sse";
    assert.deepEqual(
      seen.map((one) => one.url),
      ["/openai/chat/completions?api-version=1", streamed, streamed],
    );
  });
});

describe("lists of models", () => {
  const listOn = async (options: Partial<StandInOptions>, target: Target = chat) => {
    const { url } = await standIn(() => "", { apiKey: KEY, ...options });
    return (target === gemini ? listGeminiModels : listOpenAiModels)(endpointOf(target, url), {
      apiKey: KEY,
    });
  };

  it("gives the context that a local server runs a model with, not the model's largest", async () => {
    for (const dialect of ["ollama", "llama.cpp", "vllm", "lmstudio"] as const) {
      const [model] = await listOn({ dialect, models: ["coder:7b"], contextWindow: 8192 });
      assert.deepEqual([model!.id, model!.contextTokens], ["coder:7b", 8192], dialect);
    }
  });

  it("gives OpenRouter's prices and Gemini's limits", async () => {
    const [claude, gpt] = await listOn({
      dialect: "openrouter",
      models: ["anthropic/claude-sonnet-5.5", "openai/gpt-4.1"],
    });
    assert.deepEqual(claude!.price, { input: 2, output: 10, cacheRead: 0.1, cacheWrite: 2.5 });
    assert.deepEqual([claude!.thinking, gpt!.thinking, gpt!.tools, gpt!.images], [true, false, true, true]);
    const models = await listOn({ models: ["gemini-2.5-flash", "gemini-3.5-flash"] }, gemini);
    assert.deepEqual(models[0], {
      id: "gemini-3.5-flash",
      contextTokens: 1_048_576,
      maxTokens: 65_536,
      thinking: true,
    });
  });

  it("is empty where there is no such route, or the key is wrong", async () => {
    for (const target of [chat, gemini])
      assert.deepEqual(
        [await listOn({ models: false }, target), await listOn({ apiKey: "other" }, target)],
        [[], []],
      );
  });
});
