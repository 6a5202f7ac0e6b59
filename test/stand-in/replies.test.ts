import assert from "node:assert/strict";
import Anthropic from "@anthropic-ai/sdk";
import { until } from "../support/scratch.js";
import {
  assertNoRejections,
  blocks,
  byPrompt,
  call,
  calls,
  closeEarly,
  drop,
  errorEvent,
  hang,
  holdAfterStart,
  httpError,
  meetingOf,
  rateLimit,
  say,
  spendLimit,
  stall,
  standIn,
  steps,
  stopWith,
  think,
  thinkRedacted,
  type StandIn,
} from "../support/stand-in.js";

const clientOf = ({ url, apiKey }: StandIn) => new Anthropic({ baseURL: url, apiKey, maxRetries: 0 });
const user = (content: any) => ({ role: "user" as const, content });
const ask = (fields = {}) => ({
  model: "claude-sonnet-5-5",
  max_tokens: 1000,
  messages: [user("Hello")],
  ...fields,
});
const essay = "word ".repeat(400);

describe("the stand-in's replies", () => {
  for (const streamed of [true, false])
    it(`holds a conversation with the real SDK, ${streamed ? "streamed" : "whole"}`, async () => {
      const api = await standIn(
        steps(
          [
            think("Two files."),
            thinkRedacted(),
            say("Reading 🧶"),
            calls("Read", [{ path: "a" }, { path: "b" }]),
          ],
          ({ results, firstText }) =>
            `${firstText}: ${results.map((r) => `${r.input.path}=${r.text}/${r.isError}`)}`,
        ),
      );
      const { messages } = clientOf(api);
      const send = (body: any) => (streamed ? messages.stream(body).finalMessage() : messages.create(body));
      const first = await send(ask());
      assert.deepEqual(
        first.content.map(({ type }) => type),
        ["thinking", "redacted_thinking", "text", "tool_use", "tool_use"],
      );
      assert.equal(first.stop_reason, "tool_use");
      const results = first.content.slice(3).map(({ id }: any, i) => ({
        type: "tool_result",
        tool_use_id: id,
        content: `r${i}`,
        is_error: i === 1,
      }));
      const second = await send(
        ask({ messages: [user("Hello"), { role: "assistant", content: first.content }, user(results)] }),
      );
      assert.equal((second.content[0] as any).text, "Hello: a=r0/false,b=r1/true");
      assert.equal(second.stop_reason, "end_turn");
      assert.deepEqual(
        api.requests.map(({ outcome }) => outcome),
        ["answered", "answered"],
      );
    });

  it("cuts text between characters at max_tokens, and a call in mid-input", async () => {
    const api = await standIn(
      byPrompt({ Hello: ["a🧶🧶🧶"], Write: [call("Write", { path: "a", content: essay })] }),
    );
    const { messages } = clientOf(api);
    const text = await messages.stream(ask({ max_tokens: 2 })).finalMessage();
    assert.deepEqual(
      [(text.content[0] as any).text, text.stop_reason, text.usage.output_tokens],
      ["a🧶", "max_tokens", 2],
    );
    const cut = await messages.stream(ask({ max_tokens: 10, messages: [user("Write")] })).finalMessage();
    assert.deepEqual([(cut.content[0] as any).input, cut.stop_reason], [{ path: "a" }, "max_tokens"]);
  });

  it("stops where the context window ends", async () => {
    const api = await standIn(() => essay, { contextWindow: 50 });
    assert.equal((await clientOf(api).messages.create(ask())).stop_reason, "model_context_window_exceeded");
  });

  it("takes back a paused turn as it was sent, and bills its search", async () => {
    const search = blocks({ type: "server_tool_use", name: "web_search", input: { query: "wool" } });
    const api = await standIn(steps([search, stopWith("pause_turn")], "Found."));
    const { messages } = clientOf(api);
    const { content } = await messages.stream(ask()).finalMessage();
    await messages.create(ask({ messages: [user("Hello"), { role: "assistant", content }] }));
    assertNoRejections(api);
    assert.equal(api.billed.toFixed(2), "0.01");
  });

  it("lists models, unless told not to", async () => {
    const { data } = await clientOf(await standIn(() => "", { contextWindow: 9000 })).models.list();
    const sonnet = data.find(({ line }) => line === "sonnet");
    assert.deepEqual([sonnet?.id, sonnet?.max_input_tokens], ["claude-sonnet-5-5", 9000]);
    await assert.rejects(clientOf(await standIn(() => "", { models: false })).models.list(), { status: 404 });
  });

  it("counts requests in flight, and tells a script that its client has gone", async () => {
    const meet = meetingOf(3);
    const api = await standIn(byPrompt({ Hello: [() => meet().then(() => "Met.")], Wait: [hang] }));
    const { messages } = clientOf(api);
    await Promise.all([1, 2, 3].map(() => messages.create(ask())));
    assert.equal(api.peakInFlight, 3);

    const stop = new AbortController();
    const waiting = messages.create(ask({ messages: [user("Wait")] }), { signal: stop.signal });
    await until(() => api.requests[3]);
    stop.abort();
    await assert.rejects(waiting);
    await until(() => api.inFlight === 0);
    assert.deepEqual(
      [api.requests[3].outcome, api.requests[3].hungUp.aborted, api.requests[3].costUsd],
      ["hung-up", true, 0],
    );
  });

  it("can hold a reply that has started", async () => {
    const meet = meetingOf(2);
    const api = await standIn(() => [holdAfterStart(meet()), essay]);
    const stream = clientOf(api).messages.stream(ask());
    await stream.emitted("streamEvent");
    assert.equal(api.requests[0].usage.output_tokens, 0);
    void meet();
    assert.equal((await stream.finalMessage()).usage.output_tokens, 500);
  });

  it("turns a broken script into a rejection", async () => {
    const api = await standIn(byPrompt({}));
    await assert.rejects(clientOf(api).messages.create(ask()), { status: 400 });
    assert.match(api.rejections[0].message, /No steps for: Hello/);
  });
});

describe("the stand-in's faults", () => {
  it("answers with any status and headers, free of charge, and lets the retry through", async () => {
    const limited = [
      httpError(429, { retryAfter: 7 }),
      rateLimit("requests", { remaining: 0, resetInMs: 7000 }),
    ];
    const api = await standIn(({ attempt }) => [limited, spendLimit(), "At last."][attempt - 1]);
    const { messages } = clientOf(api);
    const { status, headers } = await messages.create(ask()).catch((error) => error);
    assert.deepEqual(
      [status, headers.get("retry-after"), headers.get("anthropic-ratelimit-requests-remaining")],
      [429, "7", "0"],
    );
    await assert.rejects(messages.create(ask()), /enforced_spend_limit_reached/);
    assert.equal(api.billed, 0);
    await messages.create(ask());
    assertNoRejections(api);
  });

  for (const [name, fault] of Object.entries({
    "error-event": errorEvent(),
    drop: drop(),
    close: closeEarly(),
    stall: stall(),
  }))
    it(`bills what was generated before a fault of kind ${name}`, async () => {
      const api = await standIn(() => [essay, fault]);
      const stream = clientOf(api).messages.stream(ask());
      if (name === "stall") stream.once("text", () => setImmediate(() => stream.abort()));
      await assert.rejects(stream.finalMessage());
      const [{ usage, outcome }] = api.requests;
      assert.equal(outcome, name);
      assert.ok(usage.output_tokens > 200 && usage.output_tokens < 300);
      assert.equal(
        api.billed.toFixed(9),
        ((usage.input_tokens * 2 + usage.output_tokens * 10) / 1e6).toFixed(9),
      );
    });

  it("fails the same requests for the same seed, at about the given rate", async () => {
    async function outcomes(seed: number) {
      const api = await standIn(() => "Fine.", {
        faults: { rate: 0.3, seed, among: [httpError(529), closeEarly()] },
      });
      const { messages } = clientOf(api);
      for (let i = 0; i < 60; i++) await messages.create(ask()).catch(() => undefined);
      return api.requests.map(({ outcome }) => outcome);
    }
    const [first, again, other] = await Promise.all([1, 1, 2].map(outcomes));
    assert.deepEqual(first, again);
    assert.notDeepEqual(first, other);
    const failed = first.filter((outcome) => outcome !== "answered");
    assert.ok(failed.length >= 10 && failed.length <= 26, String(failed.length));
    assert.equal(new Set(failed).size, 2);
  });
});
