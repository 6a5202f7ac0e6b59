import assert from "node:assert/strict";
import { recordings, signaturesIn } from "../support/recordings.js";
import { assertNoRejections, standIn, think, thinkRedacted, type StandIn } from "../support/stand-in.js";
import { assistant, hourMark, mark, post, result, text, tool, use, user } from "./requests.js";

const hi = user(text("Hi"));
const after = (...messages: object[]) => ({ messages: [hi, ...messages] });
const search = { type: "server_tool_use", id: "s", name: "web_search", input: {} };
const marked = (count: number) => Array.from({ length: count }, () => text("x", mark));

const webSearch = { type: "web_search_20260318", name: "web_search" };

const malformed: Record<string, [object, RegExp]> = {
  "a call with no result": [after(assistant(use("a")), hi), /without `tool_result`.*: a/],
  "one of two calls with no result": [after(assistant(use("a"), use("b")), user(result("a"))), /after: b/],
  "a call at the very end": [after(assistant(use("a"))), /without `tool_result`/],
  "a result with no call": [after(assistant(text("x")), user(result("a"))), /unexpected `tool_use_id`/],
  "two results for a call": [after(assistant(use("a")), user(result("a"), result("a"))), /single result/],
  "text before the results": [after(assistant(use("a")), user(text("x"), result("a"))), /must come before/],
  "a repeated id": [
    after(assistant(use("a")), user(result("a")), assistant(use("a")), user(result("a"))),
    /unique/,
  ],
  "a call whose input is not an object": [
    after(assistant({ ...use("a"), input: "{" }), user(result("a"))),
    /input/,
  ],
  "an empty text block": [{ messages: [user(text(""))] }, /non-whitespace/],
  "a blank text block from the model": [after(assistant(text("\n")), hi), /non-whitespace/],
  "an empty text block in a result": [
    after(assistant(use("a")), user(result("a", { content: [text("")] }))),
    /non-white/,
  ],
  "an empty message": [after(assistant(), hi), /messages.1: .*non-empty/],
  "an empty string for a message": [{ messages: [{ role: "user", content: "" }] }, /non-empty/],
  "no messages": [{ messages: [] }, /at least one/],
  "a dot in a tool's name": [{ tools: [tool("a.b")] }, /tools.0.name/],
  "a tool name of 129 characters": [{ tools: [tool("a".repeat(129))] }, /tools.0.name/],
  "a tool name used twice": [{ tools: [tool("a"), tool("a")] }, /unique/],
  "oneOf at the top of a schema": [{ tools: [tool("a", { oneOf: [] })] }, /top level/],
  "anyOf at the top of a schema": [{ tools: [tool("a", { anyOf: [] })] }, /top level/],
  "allOf at the top of a schema": [{ tools: [tool("a", { allOf: [] })] }, /top level/],
  "a bracket in a property's name": [
    { tools: [tool("a", { properties: { "ids[]": {} } })] },
    /Property keys/,
  ],
  "an image in a failed result": [
    after(
      assistant(use("a")),
      user(result("a", { is_error: true, content: [{ type: "image", source: {} }] })),
    ),
    /must be type `text`/,
  ],
  "an empty list of domains": [{ tools: [{ ...webSearch, blocked_domains: [] }] }, /Empty list/],
  "both lists of domains": [
    { tools: [{ ...webSearch, allowed_domains: ["a.example"], blocked_domains: ["b.example"] }] },
    /not both/,
  ],
  "a lone high surrogate": [{ messages: [user(text("🧶".slice(0, 1)))] }, /surrogate/],
  "a lone low surrogate": [{ system: "🧶".slice(1) }, /surrogate/],
  "a prompt that is too long": [
    { system: "x".repeat(4100) },
    /^prompt is too long: \d+ tokens > 1000 maximum/,
  ],
  "five breakpoints": [{ system: marked(2), messages: [user(...marked(3))] }, /Found 5/],
  "four breakpoints and the automatic one": [{ system: marked(4), ...mark }, /Found 5/],
  "an hour's breakpoint after a short one": [{ system: [text("x", mark), text("y", hourMark)] }, /ttl/],
  "text while a server tool is unresolved": [
    after(assistant(search, use("a")), user(result("a"), text("x"))),
    /unresolved/,
  ],
  "a forced tool": [{ tools: [tool("a")], tool_choice: { type: "tool", name: "a" } }, /forced/],
  "any tool, forced": [{ tools: [tool("a")], tool_choice: { type: "any" } }, /forced/],
  temperature: [{ temperature: 0 }, /temperature/],
  top_p: [{ top_p: 0.5 }, /top_p/],
  "top_k, on the fable line": [{ top_k: 5, model: "claude-fable-5-1" }, /top_k/],
  "a prefilled turn": [after(assistant(text("{"))), /prefill/],
  "an unknown field": [{ colour: "red" }, /^colour: Extra inputs/],
  "an unknown field on a block": [
    { messages: [user(text("x", { id: 1 }))] },
    /^messages.0.content.0.id: Extra/,
  ],
  "an unknown field on a message": [{ messages: [{ ...hi, id: 1 }] }, /^messages.0.id: Extra/],
  "an unknown field on a tool": [{ tools: [{ ...tool("a"), run: 1 }] }, /^tools.0.run: Extra/],
  "no max_tokens": [{ max_tokens: undefined }, /^max_tokens/],
  "more output than the model gives": [{ max_tokens: 128_001 }, /^max_tokens/],
  "adaptive thinking on an older model": [
    { model: "claude-haiku-4-5", thinking: { type: "adaptive" } },
    /adaptive/,
  ],
};

const wellFormed: Record<string, object> = {
  "text after the results": after(assistant(use("a"), use("b")), user(result("b"), result("a"), text("x"))),
  "results alone while a server tool is unresolved": after(assistant(search, use("a")), user(result("a"))),
  "a kind of block that only the model knows": after(assistant({ type: "novelty", x: 1 }), hi),
  "a whole pair of surrogates, and the text of an escape": { system: String.raw`🧶 \ud83e` },
  "four breakpoints": { system: marked(4) },
  "anyOf below the top of a schema": { tools: [tool("a", { properties: { x: { anyOf: [] } } })] },
  "a temperature and a prefill on an older model": {
    model: "claude-haiku-4-5",
    temperature: 0,
    ...after(assistant(text("{"))),
  },
};

describe("what the stand-in refuses", () => {
  let api: StandIn;
  before(async () => (api = await standIn(() => "Fine.", { contextWindow: 1000, apiKey: "right" })));

  for (const [what, [fields, message]] of Object.entries(malformed))
    it(`refuses ${what}`, async () => {
      const { status, error } = await post(api, fields);
      assert.deepEqual([status, error?.type], [400, "invalid_request_error"]);
      assert.match(error.message, message);
      assert.equal(api.rejections.at(-1)?.message, error.message);
    });

  for (const [what, fields] of Object.entries(wellFormed))
    it(`accepts ${what}`, async () => assert.equal((await post(api, fields)).error, undefined));

  it("refuses a wrong key", async () => {
    const { status, error } = await post(api, {}, { "x-api-key": "wrong" });
    assert.deepEqual([status, error.type], [401, "authentication_error"]);
  });
});

describe("the stand-in's thinking signatures", () => {
  const start = { system: "Be brief.", tools: [tool("a")] };
  let api: StandIn;
  let reply: any[];
  const sendBack = (fields = {}, first = hi, content = reply, to = api) =>
    post(to, { ...start, messages: [first, assistant(...content), hi], ...fields });
  before(async () => {
    api = await standIn(() => [think("Hm."), thinkRedacted(), "Yes."]);
    reply = (await post(api, start)).content;
  });

  it("hold when marks move, and at another stand-in", async () => {
    assert.equal((await sendBack({ system: [text("Be brief.", mark)] }, user(text("Hi", mark)))).status, 200);
    assert.equal((await sendBack({}, hi, reply, await standIn(() => "Fine."))).status, 200);
  });

  it("break when the system prompt, the tools, an earlier message or the thinking changes", async () => {
    for (const { error } of [
      await sendBack({ system: "Be briefer." }),
      await sendBack({ tools: [tool("a"), tool("b")] }),
      await sendBack({}, user(text("Hi!"))),
      await sendBack({}, hi, [{ ...reply[0], thinking: "Hmm." }]),
    ])
      assert.equal(error.message, "messages.1.content.0: Invalid `signature` in `thinking` block");
    const { error } = await sendBack({}, hi, [reply[0], { ...reply[1], data: "forged" }]);
    assert.match(error.message, /Invalid `data` in `redacted_thinking`/);
  });

  it("may be dropped", async () => {
    assert.equal((await sendBack({ system: "Anew." }, hi, reply.slice(2))).status, 200);
  });
});

describe("the stand-in against recordings of the real service", () => {
  it("accepts what the service accepted, and refuses what it refused in the same words", async function () {
    const exchanges = recordings(this);
    const api = await standIn(() => "Fine.", { signatures: signaturesIn(exchanges) });
    for (const { name, request, status, message } of exchanges) {
      const answer = await post(api, request);
      assert.deepEqual([name, answer.status, answer.error], [name, status, message?.error]);
    }
    assert.deepEqual([api.requests.length, api.rejections.length], [11, 1]);
  });

  it("reads from the cache where the service did", async function () {
    const api = await standIn(() => "Fine.");
    for (const { name, request } of recordings(this)) if (name.includes("cache")) await post(api, request);
    assertNoRejections(api);
    assert.equal(api.requests[1].usage.cache_read_input_tokens, api.requests[0].promptTokens);
    assert.ok(api.requests[1].usage.cache_creation_input_tokens > 0);
  });
});
