import assert from "node:assert/strict";
import fc from "fast-check";
import {
  cacheShare,
  holdAfterStart,
  httpError,
  meetingOf,
  standIn,
  type StandIn,
} from "../support/stand-in.js";
import { until } from "../support/scratch.js";
import { assistant, hourMark, mark, post, result, text, tool, use, user } from "./requests.js";

const MINUTE = 60_000;
const long = (letter: string, fields = {}) => text(letter.repeat(4000), fields);
const cached = { system: [long("s", mark)], messages: [user(long("m", mark))] };
const readBy = async (api: StandIn, fields: object, headers = {}) =>
  (await post(api, fields, headers)).usage.cache_read_input_tokens;
const fresh = (options = {}) => standIn(() => "Fine.", options);
const range = (length: number) => Array.from({ length }, (_, i) => `n${i}`);

describe("the stand-in's prompt cache", () => {
  it("writes at breakpoints, reads the next time, and bills each at its price", async () => {
    const api = await fresh();
    const fields = { system: [long("s", hourMark)], messages: [user(long("m", mark), text("Now?"))] };
    const { usage: first } = await post(api, fields);
    const { ephemeral_1h_input_tokens: hour, ephemeral_5m_input_tokens: short } = first.cache_creation;
    assert.deepEqual([hour, short, first.input_tokens, first.cache_read_input_tokens], [1004, 1004, 5, 0]);
    const { usage: second } = await post(api, fields);
    assert.deepEqual([second.cache_read_input_tokens, second.cache_creation_input_tokens], [2008, 0]);
    const rest = 5 * 2 + 2 * 10;
    assert.equal(Math.round(api.billed * 1e6), Math.round(1004 * 4 + 1004 * 2.5 + 2008 * 0.1 + 2 * rest));
  });

  it("charges five times as much for a long prompt on haiku-5-5", async () => {
    const api = await fresh();
    for (const size of [399_000, 401_000])
      await post(api, { model: "claude-haiku-5-5", system: "x".repeat(size) });
    const perToken = api.requests.map(({ costUsd, promptTokens }) =>
      ((costUsd / promptTokens) * 1e6).toFixed(2),
    );
    assert.deepEqual(perToken, ["0.10", "0.50"]);
  });

  it("loses everything with the model or the tools, and the messages with a setting", async () => {
    const api = await fresh();
    await post(api, cached);
    assert.equal(await readBy(api, { ...cached, model: "claude-opus-5-5" }), 0);
    assert.equal(await readBy(api, { ...cached, tools: [tool("a")] }), 0);
    for (const setting of [
      { thinking: { type: "adaptive" } },
      { output_config: { effort: "low" } },
      { tool_choice: { type: "none" } },
    ])
      assert.equal(await readBy(api, { ...cached, ...setting }), 1004);
    assert.equal(await readBy(api, cached, { "anthropic-beta": "novelty" }), 1004);
    assert.equal(await readBy(api, { ...cached, max_tokens: 50 }), 2008);
  });

  it("notices the order of keys in a schema", async () => {
    const api = await fresh();
    await post(api, { ...cached, tools: [tool("a", { properties: { x: {}, y: {} } })] });
    assert.equal(await readBy(api, { ...cached, tools: [tool("a", { properties: { y: {}, x: {} } })] }), 0);
  });

  it("has nothing where there was no breakpoint", async () => {
    const api = await fresh();
    await post(api, { messages: [user(long("a"), text("one", mark))] });
    assert.equal(await readBy(api, { messages: [user(long("a"), text("two", mark))] }), 0);
  });

  it("looks back 20 positions, where a run of calls or of results is one", async () => {
    const api = await fresh();
    await post(api, { messages: [user(long("a", mark))] });
    const later = (count: number) => ({
      ...mark,
      messages: [user(long("a"), ...range(count).map((n) => text(n)))],
    });
    assert.equal(await readBy(api, later(20)), 0);
    assert.equal(await readBy(api, later(19)), 1004);
    const runs = [assistant(...range(30).map(use)), user(...range(30).map((id) => result(id)))];
    assert.equal(await readBy(api, { ...mark, messages: [user(long("a")), ...runs] }), 1004);
  });

  it("ignores a prefix below the model's minimum", async () => {
    const api = await fresh();
    for (const fields of [
      { system: [text("x".repeat(2000), mark)] },
      { ...cached, model: "claude-haiku-4-5" },
    ])
      assert.equal((await post(api, fields)).usage.cache_creation_input_tokens, 0);
  });

  for (const [life, breakpoint] of [
    [5, mark],
    [60, hourMark],
  ] as const)
    it(`keeps an entry for ${life} minutes from its last use`, async () => {
      let time = 0;
      const api = await fresh({ now: () => time });
      const reads = [];
      for (const wait of [0, life * MINUTE - 1, life * MINUTE - 1, life * MINUTE]) {
        time += wait;
        reads.push(await readBy(api, { system: [long("s", breakpoint)] }));
      }
      assert.deepEqual(reads, [0, 1004, 1004, 0]);
    });

  it("makes requests that are sent together all miss, and all pay", async () => {
    const meet = meetingOf(3);
    const api = await standIn(() => meet().then(() => "Fine."));
    await Promise.all(range(3).map(() => post(api, cached)));
    assert.deepEqual(
      api.requests.map(({ usage }) => usage.cache_creation_input_tokens),
      [2008, 2008, 2008],
    );
  });

  it("is readable once the writer's response starts, and not after an HTTP error", async () => {
    const meet = meetingOf(2);
    const api = await standIn(({ attempt }) =>
      attempt === 1 ? httpError(529) : [holdAfterStart(meet()), "Fine."],
    );
    await post(api, cached);
    const writer = post(api, { ...cached, stream: true });
    await until(() => api.requests[1]?.costUsd);
    await Promise.all([writer, post(api, cached)]);
    assert.deepEqual(api.requests.map(cacheShare), [0, 0, 1]);
  });

  it("is warmed by a request for no tokens", async () => {
    const api = await fresh();
    assert.deepEqual((await post(api, { ...cached, max_tokens: 0 })).content, []);
    assert.equal(await readBy(api, cached), 2008);
  });

  it("says why it missed, when asked", async () => {
    const api = await fresh();
    const { id } = await post(api, cached);
    const reason = async (fields: object) =>
      (await post(api, { ...cached, ...fields, diagnostics: { previous_message_id: id } })).diagnostics
        ?.cache_miss_reason.type;
    assert.equal(await reason({}), undefined);
    assert.equal(await reason({ tools: [tool("a")] }), "tools_changed");
    assert.equal(await reason({ system: "Other." }), "system_changed");
    assert.equal(await reason({ messages: [user(text("Other."))] }), "messages_changed");
  });

  it("splits every prompt into parts that add up, and reads only a prefix that it has seen", async () => {
    const api = await fresh();
    const seen: string[] = [];
    const block = fc.tuple(fc.constantFrom("a", "b"), fc.boolean());
    const property = fc.asyncProperty(fc.array(block, { minLength: 1, maxLength: 4 }), async (parts) => {
      const { usage } = await post(api, {
        messages: [user(...parts.map(([letter, marked]) => long(letter, marked ? mark : {})))],
      });
      const prefixes = parts.map((_, i) =>
        parts
          .slice(0, i + 1)
          .map(([letter]) => letter)
          .join(""),
      );
      const end = parts.findLastIndex(([, marked]) => marked) + 1;
      const read = prefixes.slice(0, end).findLastIndex((prefix) => seen.includes(prefix)) + 1;
      assert.deepEqual(
        [usage.cache_read_input_tokens, usage.cache_creation_input_tokens, usage.input_tokens],
        [read, end - read, parts.length - end].map((count) => count * 1004),
      );
      seen.push(...prefixes.filter((_, i) => parts[i][1]));
    });
    await fc.assert(property, { seed: 1, numRuns: 60, endOnFailure: true });
  });
});
