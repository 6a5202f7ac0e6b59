// What every adapter must do, against the strict stand-in, on each protocol and each kind of server.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { textOf, withoutReasoning, type Attachment, type Turn } from "../../src/kernel/model/messages.js";
import type { ModelRequest, ToolSchema } from "../../src/kernel/model/model.js";
import { deferred } from "../../src/platform/async.js";
import {
  answered,
  answerOf,
  attempt,
  connect,
  faultIn,
  KEY,
  PROTOCOLS,
  TARGETS,
  user,
  type Options,
  type Target,
} from "../support/adapters.js";
import { listen, serve } from "../support/servers.js";
import {
  assertNoRejections,
  cacheShare,
  call,
  closeEarly,
  drop,
  errorEvent,
  holdAfterStart,
  httpError,
  rateLimit,
  reset,
  say,
  spendLimit,
  stall,
  standIn,
  steps,
  stopWith,
  think,
  webPage,
  withoutUsage,
  type Script,
  type StandInOptions,
} from "../support/stand-in.js";

const LONG_NAME = `mcp__${"server".repeat(8)}__${"tool".repeat(12)}`;
const tool = (name: string, properties?: object) =>
  ({ name, description: `Does ${name}.`, input_schema: { type: "object", properties } }) as ToolSchema;
const tools = [
  tool("Read", { path: { type: "string" } }),
  tool(LONG_NAME, { list: { type: "array" } }),
  tool("Bare"),
];
const image: Attachment = {
  type: "image",
  source: { type: "base64", media_type: "image/png", data: "aW1hZ2U=" },
};
const pdf: Attachment = {
  type: "document",
  source: { type: "base64", media_type: "application/pdf", data: "cGRm" },
};
const TEXT = `Zwölf 🧵 "quoted"\n\ndata: [DONE]\n\n${"and more ".repeat(12)}`;
const THOUGHT = `Let me see. ${"Hm. ".repeat(20)}`;
const working = [
  think(THOUGHT),
  say(TEXT),
  call("Read", { path: `a/${"é".repeat(60)}` }),
  call("Read", { path: "b" }),
];

const requestOf = ({ model }: Target, messages: Turn[], more: Partial<ModelRequest> = {}): ModelRequest => ({
  model,
  system: "Be brief.",
  tools,
  thinking: true,
  messages,
  prefixes: { isFork: false },
  ...more,
});

for (const target of TARGETS) {
  /** OpenAI's own Chat Completions bills reasoning, but gives none of it back. */
  const hidesReasoning = target.api === "openai-chat" && !target.dialect;

  describe(`the adapter for ${target.name}`, () => {
    async function open(script: Script, options: Partial<StandInOptions> = {}, streamIdleMs = 60_000) {
      const api = await standIn(script, { apiKey: KEY, dialect: target.dialect, ...options });
      const provider = connect(target, api.url, { streamIdleMs });
      const ask = (messages = [user("Go")], more: Partial<ModelRequest> = {}, how: Options = {}) =>
        attempt(provider, requestOf(target, messages, more), how);
      return { api, ask };
    }

    it("streams reasoning, text and parallel calls, and sends them back with their results", async () => {
      const { api, ask } = await open(steps(working, "Done."));
      const seen = { text: "", thinking: "", starts: 0 };
      const reply = await answerOf(
        ask(
          undefined,
          { effort: "high" },
          {
            onStart: () => seen.starts++,
            onText: (kind, text) => (seen[kind as "text"] += text),
          },
        ),
      );
      assert.deepEqual(seen, { text: TEXT, thinking: hidesReasoning ? "" : THOUGHT, starts: 1 });
      assert.deepEqual([reply.stopReason, textOf(reply.content)], ["tool_use", TEXT]);
      assert.equal(reply.usage.outputTokens, api.requests[0]!.usage.output_tokens);

      const [said, results] = answered(reply.content, "And then?");
      Object.assign(results!.content[1]!, { is_error: true });
      assert.equal((await answerOf(ask([user("Go"), said!, results!]))).stopReason, "end_turn");
      const [first, second] = api.requests;
      assert.deepEqual(
        [first!.protocol, first!.model, first!.system],
        [target.api, target.model, "Be brief."],
      );
      if (target.name !== "gemini-2") assert.equal(first!.body.output_config?.effort, "high");
      assert.deepEqual(
        second!.results.map(({ name, input, text, isError }) => [
          name,
          text === `Result of ${JSON.stringify(input)}`,
          isError,
        ]),
        [
          ["Read", true, false],
          ["Read", true, true],
        ],
      );
      assert.deepEqual(
        [second!.results[0]!.input, second!.lastText],
        [{ path: `a/${"é".repeat(60)}` }, "And then?"],
      );
      // The stand-in has checked each signature. This shows that there was one to check.
      if (target.api === "gemini") assert.match(second!.raw, /"thoughtSignature":"(?!skip)/);
      else assert.equal(second!.raw.includes(THOUGHT), !hidesReasoning);
      assert.doesNotMatch(second!.raw, /opaque/);
    });

    it("offers a tool with a long name, and gives its call back under that name", async () => {
      const { api, ask } = await open(({ turns, tools: names }) => (turns === 0 ? call(names[1]!) : "Done."));
      const { content } = await answerOf(ask());
      assert.deepEqual(
        content.map((block) => block.type === "tool_use" && [block.name, block.input]),
        [[LONG_NAME, {}]],
      );
      await answerOf(ask([user("Go"), ...answered(content)]));
      assert.equal(api.requests[1]!.results[0]!.name, api.requests[1]!.tools[1]);
    });

    it("sends images and documents, from the user and from a tool", async () => {
      const { api, ask } = await open(steps([call("Read"), call("Bare")], "Seen."));
      const [said, results] = answered((await answerOf(ask([user(image, "See")]))).content);
      Object.assign(results!.content[0]!, { content: [{ type: "text", text: "A scan" }, pdf, image] });
      await answerOf(ask([user(image, "See"), said!, results!]));
      const {
        messages,
        results: [scan],
      } = api.requests[1]!;
      assert.deepEqual(JSON.stringify(messages).match(/"media_type":"[^"]+","data":"[^"]+"/g), [
        '"media_type":"image/png","data":"aW1hZ2U="',
        '"media_type":"application/pdf","data":"cGRm"',
        '"media_type":"image/png","data":"aW1hZ2U="',
      ]);
      assert.equal(scan!.text, "A scan");
    });

    it("repeats its bytes, reports cached tokens, and keeps the prefix for the next turn and for forks", async () => {
      const { api, ask } = await open(steps(working, "Done."));
      const task = user("Background. ".repeat(3000));
      const { content } = await answerOf(ask([task]));
      const answeredAt = { turn: 0, block: 0 };
      const rules = "Rules for forks. ".repeat(100);
      const fork = (directive: string) =>
        answerOf(
          ask([task, ...answered(content, rules, directive)], {
            prefixes: { answeredAt, sharedAt: { turn: 2, block: 2 }, isFork: true },
          }),
        );
      await fork("Do one.");
      const { usage } = await fork("Do two.");
      await answerOf(ask([task, ...answered(content)], { prefixes: { answeredAt, isFork: false } }));
      await answerOf(ask([task]));

      const [parent, one, two, next, again] = api.requests;
      assert.equal(again!.raw, parent!.raw);
      for (const later of [one!, next!])
        assert.ok(later.usage.cache_read_input_tokens > parent!.promptTokens - 128);
      assert.ok(
        cacheShare(two!) > 0.98 && two!.usage.cache_read_input_tokens > one!.usage.cache_read_input_tokens,
      );
      assert.deepEqual(
        [usage.inputTokens, usage.cacheReadTokens, usage.cacheWriteTokens],
        [two!.usage.input_tokens, two!.usage.cache_read_input_tokens, two!.usage.cache_creation_input_tokens],
      );
    });

    it("asks a question beside the conversation, and takes a request with only a text", async () => {
      const { api, ask } = await open(({ lastText }) => lastText);
      const { content } = await answerOf(ask([user("Go")], { question: [{ type: "text", text: "Sum up" }] }));
      assert.equal(textOf(content), "Go\nSum up");
      const bare = attempt(connect(target, api.url), {
        model: target.model,
        messages: [{ role: "user", content: "Hi" }],
      });
      assert.equal(textOf((await answerOf(bare)).content), "Hi");
    });

    it("stops at the limit that the cap gave, and can go on after a call that was cut off", async () => {
      const { api, ask } = await open(
        steps([say("Writing."), call("Read", { path: "x".repeat(999) })], "Done."),
      );
      const cut = await answerOf(ask(undefined, {}, { maxTokens: 20 }));
      assert.deepEqual([cut.stopReason, cut.usage.outputTokens], ["max_tokens", 20]);
      await answerOf(ask([user("Go"), ...answered(cut.content, "Go on")]));
      assertNoRejections(api);
    });

    it("reports a refusal, an empty reply, and a reply with no usage", async () => {
      const { ask } = await open(
        ({ firstText }) => ({ Refuse: stopWith("refusal"), Empty: [] })[firstText] ?? ["Hi", withoutUsage()],
      );
      assert.equal((await answerOf(ask([user("Refuse")]))).stopReason, "refusal");
      const empty = await answerOf(ask([user("Empty")]));
      assert.deepEqual([empty.stopReason, textOf(empty.content)], ["end_turn", ""]);
      const { content, usage } = await answerOf(ask());
      assert.deepEqual([textOf(content), usage.inputTokens, usage.outputTokens], ["Hi", 0, 0]);
    });

    it("sorts the service's errors, sends each request once, and says which may be billed", async () => {
      const cases = [
        [httpError(429, { retryAfter: 7 }), { kind: "busy", mayBeBilled: false, retryAfterMs: 7000 }],
        [httpError(529), { kind: "busy", mayBeBilled: false }],
        [httpError(500), { kind: "broken", mayBeBilled: false }],
        [spendLimit(), { kind: "lasting", mayBeBilled: false, needsUser: true }],
        [
          httpError(400, { message: "No such thing" }),
          { kind: "lasting", mayBeBilled: false, needsUser: undefined },
        ],
        [httpError(400, { message: "Could not process image" }), { kind: "attachment" }],
        [webPage(), { kind: "lasting", mayBeBilled: false, needsUser: true }],
        [reset(), { kind: "broken", mayBeBilled: true }],
        [[working, errorEvent()], { kind: "busy", mayBeBilled: true }],
        [[working, drop()], { kind: "broken", mayBeBilled: true }],
        [[working, closeEarly()], { kind: "broken", mayBeBilled: true }],
        [[working, closeEarly(999)], { kind: "broken", mayBeBilled: true }],
      ] as const;
      const { api, ask } = await open(({ firstText }) => [...[cases[Number(firstText)]![0]].flat(2)]);
      for (const [index, [, expected]] of cases.entries()) {
        const fault = await faultIn(ask([user(String(index))]));
        const said = Object.keys(expected).map((key) => [key, fault[key as "kind"]]);
        assert.deepEqual(Object.fromEntries(said), expected, `${index}: ${fault.message}`);
      }
      assert.equal(api.requests.length, cases.length);
    });

    it("asks for another key when its key is rejected, and never quotes one", async () => {
      const { ask } = await open(() => httpError(400, { message: `What is ${KEY}?` }));
      const rejected = await faultIn(ask(undefined, {}, { credentials: { apiKey: "wrong" } }));
      assert.deepEqual([rejected.needsKey, rejected.needsUser], [true, true]);
      assert.match((await faultIn(ask())).message, /What is \[redacted\]/);
    });

    it("says when the context is full, and how large it is", async () => {
      const { ask } = await open(() => "Hi", { contextWindow: 4096, models: [target.model] });
      const { kind, contextTokens } = await faultIn(ask([user("word ".repeat(9000))]));
      assert.deepEqual(
        [kind, contextTokens],
        ["too-long", target.api === "openai-responses" ? undefined : 4096],
      );
    });

    it("hangs up when it is stopped", async () => {
      const { api, ask } = await open(() => [working, holdAfterStart(deferred().promise)]);
      const stop = new AbortController();
      const fault = await faultIn(ask(undefined, {}, { signal: stop.signal, onStart: () => stop.abort() }));
      assert.deepEqual([fault.kind, fault.mayBeBilled], ["lasting", true]);
      const { hungUp } = api.requests[0]!;
      if (!hungUp.aborted) await once(hungUp, "abort");
      assert.equal((await faultIn(ask(undefined, {}, { signal: stop.signal }))).mayBeBilled, false);
      assert.equal(api.requests.length, 1);
    });

    if (!PROTOCOLS.some(({ name }) => name === target.name)) return;

    it("gives up on a reply that stalls", async () => {
      const { ask } = await open(() => [working, stall()], {}, 150);
      const { kind, mayBeBilled } = await faultIn(ask());
      assert.deepEqual([kind, mayBeBilled], ["broken", true]);
    });

    if (target.api !== "gemini") {
      it("passes on a rate limit that the reply used up", async () => {
        const { ask } = await open(() => ["Hi", rateLimit("tokens", { remaining: 0, resetInMs: 200_000 })]);
        let resetMs = 0;
        await answerOf(ask(undefined, {}, { onStart: (ms) => (resetMs = ms ?? 0) }));
        assert.ok(resetMs > 100_000 && resetMs <= 200_000, String(resetMs));
      });
    }

    it("charges nothing for an endpoint that is not there, and follows no redirect to another", async () => {
      const closed = createServer();
      const port = await listen(closed);
      closed.close();
      const request = requestOf(target, [user("Go")]);
      const absent = await faultIn(attempt(connect(target, `http://127.0.0.1:${port}`), request));
      assert.deepEqual([absent.kind, absent.mayBeBilled], ["unreachable", false]);

      const { api } = await open(() => "Hi");
      const moved = await serve(({ url }, response) =>
        response.writeHead(307, { location: api.url + url }).end(),
      );
      assert.match((await faultIn(attempt(connect(target, moved), request))).message, /redirects to/);
      assert.deepEqual([api.requests, api.rejections], [[], []]);
    });

    it("has the loop drop reasoning that the service rejects, after which the request is accepted", async function () {
      if (hidesReasoning) return;
      const { ask } = await open(steps(working, "Done."));
      const json = JSON.stringify((await answerOf(ask())).content);
      const forged = JSON.parse(
        json.replace(/"(signature|encrypted_content|thoughtSignature)":"[^"]/g, "$&AAAA"),
      );
      assert.equal((await faultIn(ask([user("Go"), ...answered(forged)]))).kind, "signature");
      await answerOf(ask([user("Go"), ...answered(withoutReasoning(forged))]));
    });
  });
}

describe("a conversation that changes provider", () => {
  const OPAQUE = /"(?:signature|encrypted_content|thoughtSignature)":"(?!skip)([^"]+)"/g;
  const movers = TARGETS.filter(({ name }) => !/breakpoints|lmstudio|vllm|gemini-2/.test(name));

  it("goes from each provider to each other and back, and no provider is sent another's reasoning", async () => {
    const script: Script = ({ turns, protocol, model }) => [
      think(`Secret ${turns} of ${protocol} ${model}.`),
      say("So."),
      call("Read", { turns }),
      call("Bare"),
    ];
    const apis = new Map(
      await Promise.all(
        movers.map(async (one) => [one, await standIn(script, { dialect: one.dialect })] as const),
      ),
    );
    async function turnOn(target: Target, history: Turn[]) {
      const api = apis.get(target)!;
      const { content } = await answerOf(attempt(connect(target, api.url), requestOf(target, history)));
      const sent = api.requests.at(-1)!;
      assert.equal(sent.calls.filter(({ text }) => text.startsWith("Result of")).length, history.length - 1);
      return {
        raw: sent.raw,
        states: [...JSON.stringify(content).matchAll(OPAQUE)].map(([, state]) => state!),
        history: [...history, ...answered(content)],
      };
    }
    for (const from of movers) {
      const first = await turnOn(from, [user("Go")]);
      for (const to of movers.filter((one) => one !== from)) {
        const second = await turnOn(to, first.history);
        assert.ok(
          !second.raw.includes("Secret") && !first.states.some((state) => second.raw.includes(state)),
          `${from.name} to ${to.name}`,
        );
        const back = await turnOn(from, second.history);
        assert.ok(
          first.states.every((state) => back.raw.includes(state)),
          `${from.name} got its own back`,
        );
        assert.ok(
          !back.raw.includes("Secret 1") && !second.states.some((state) => back.raw.includes(state)),
          `${to.name} back to ${from.name}`,
        );
      }
    }
  });
});
