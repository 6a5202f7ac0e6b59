import assert from "node:assert/strict";
import { describeSpending } from "../../../src/frontends/cli/screen/tree-view.js";
import { coldCacheCost } from "../../../src/app/index.js";
import { defaultSettings } from "../../../src/kernel/setup/settings.js";
import { deferred } from "../../../src/platform/async.js";
import { capHoldOf, inFlightUsd, isAtCap } from "../../../src/protocol/tree.js";
import { inBackground, spawn } from "../../support/dispatching.js";
import { until } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import {
  byPrompt,
  call,
  calls,
  closeEarly,
  drop,
  errorEvent,
  holdAfterStart,
  httpError,
  rateLimit,
  recorded,
  reset,
  say,
  stall,
  steps,
  webPage,
} from "../../support/stand-in.js";

const todo = call("TodoWrite", { todos: [] });
/** It differs at each turn, so that the agent is not paused for repeating itself. */
const newTodo = ({ turns }: { turns: number }) =>
  call("TodoWrite", { todos: [{ content: `Step ${turns}`, status: "pending" }] });
const job = (agents: number, dispatch = spawn, start: Promise<unknown> = Promise.resolve()) =>
  byPrompt({
    Begin: [
      calls(
        "Agent",
        Array.from({ length: agents }, (_, n) => dispatch(`Dig ${n}`)),
      ),
      "Done.",
    ],
    Dig: [[say("word ".repeat(2000)), todo, holdAfterStart(start)], todo, todo, "Dug."],
  });
const completed = (story: Story) => story.tree.agents.filter(({ end }) => end?.status === "completed").length;
const near = (a: number, b: number) => assert.ok(Math.abs(a - b) < 1e-9, `${a} is not ${b}`);

describe("money", () => {
  it("holds the cap with 32 agents racing under faults, and finishes when it is raised", async () => {
    const among = [httpError(429, { retryAfter: 0 }), httpError(529), errorEvent(), drop(), closeEarly()];
    const race = deferred();
    const story = await Story.open(job(32, spawn, race.promise), {
      interactive: true,
      settings: { maxConcurrent: 32, maxCostUsd: 1, maxTokens: 4000 },
      api: { faults: { rate: 0.15, seed: 3, among } },
    });
    let highest = 0;
    story.session.subscribe(() => {
      const { costUsd, attempts, maxCostUsd } = story.tree;
      const committed = attempts.reduce((sum, { reserved }) => sum + reserved.costUsd, costUsd);
      highest = Math.max(highest, committed / maxCostUsd, story.api.billed / maxCostUsd);
    });
    await story.say("Begin");
    await until(() => story.api.inFlight >= 4);
    race.resolve();
    await until(
      () =>
        isAtCap(story.tree) &&
        story.tree.agents.length === 33 &&
        story.tree.agents.every(
          ({ parentId, state }) => !parentId || state === "paused" || state === "ended",
        ),
    );
    assert.ok(completed(story) < 32);
    // What is left is less than the worst case of one first request.
    assert.ok(story.tree.costUsd > 0.8, `paused at $${story.tree.costUsd}`);

    assert.equal(
      (await story.finish(() => story.session.send({ type: "setCap", maxCostUsd: 20 }))).status,
      "completed",
    );
    assert.equal(completed(story), 33);
    assert.ok(highest <= 1, `reached ${highest} of the cap`);
    assert.ok(story.tree.estimatedUsd > 0 && story.api.billed <= story.tree.costUsd);
    near(
      story.tree.costUsd - story.tree.estimatedUsd,
      // Of a reply that broke off, only the prompt is known to be spent.
      story.api.requests.reduce(
        (sum, one) => sum + (one.outcome === "answered" ? one.costUsd : one.inputCostUsd),
        0,
      ),
    );
    near(
      story.tree.costUsd,
      story.tree.agents.reduce((sum, { costUsd }) => sum + costUsd, 0),
    );
    assert.deepEqual(story.api.rejections, []);
  });

  it("with nobody there ends as paused at the cap, and a resume with a higher one loses nothing", async () => {
    const story = await Story.run("Begin", job(6, inBackground), {
      settings: { maxCostUsd: 0.2, maxConcurrent: 3 },
    });
    assert.equal(story.end.status, "paused");
    assert.ok(story.api.billed <= 0.2 && completed(story) < 6);
    assert.ok(story.api.requests.some(({ body }) => body.max_tokens < 16_000));
    assert.ok(coldCacheCost(story.tree, defaultSettings) > 0);

    await story.reopen({ settings: { maxCostUsd: 5 } });
    assert.equal((await story.finish(() => story.session.send({ type: "resume" }))).status, "completed");
    assert.equal(completed(story), 7);
    near(story.end.costUsd, story.api.billed);
  });

  function callWithUsage(id: string, input_tokens: number) {
    const usage = { input_tokens, output_tokens: 0 };
    const events = [
      { type: "message_start", message: { role: "assistant", content: [], usage } },
      {
        type: "content_block_start",
        index: 0,
        content_block: { type: "tool_use", id, name: "Glob", input: {} },
      },
      { type: "message_delta", delta: { stop_reason: "tool_use" }, usage },
      { type: "message_stop" },
    ].map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
    return recorded(events.join(""));
  }

  it("reserves the longest reply where an endpoint counts the prompt but not the output", async () => {
    const story = await Story.run("Begin", steps(callWithUsage("call_0", 5000), "Done."));
    near(story.end.reservedUsd!, 0.16);
  });

  it("charges the worst case where an endpoint reports no usage, so that the cap still holds", async () => {
    const story = await Story.run(
      "Begin",
      ({ turns }) => (turns < 30 ? callWithUsage(`call_${turns}`, 0) : "Never stopped."),
      { settings: { maxCostUsd: 1 } },
    );
    assert.deepEqual([story.end.status, story.tree.estimatedUsd], ["paused", story.end.costUsd]);
    const [first, second] = story.all("request.started").map(({ reserved }) => reserved.costUsd);
    assert.ok(second! > first!, "the prompt's size is still counted");
  });

  it("stops an agent that never ends at $10, unless told otherwise", async () => {
    const models = { dear: { price: { input: 1, cacheWrite: 1, cacheRead: 1, output: 1_000 } } };
    const story = await Story.run("Begin", steps([say("word ".repeat(2000)), todo]), {
      settings: { model: "dear", models },
    });
    assert.match(story.end.result, /^Paused at the cost cap: \$(9\.\d\d|10\.00) of \$10\.00/);
    assert.ok(story.tree.costUsd <= 10);
  });

  for (const model of ["claude-fable-5", "anthropic/claude-opus-4.5", "claude-sonnet-4-5-20250929"]) {
    it(`holds the cap on ${model}`, async () => {
      const story = await Story.run("Begin", (request) => [say("word ".repeat(10_000)), newTodo(request)], {
        settings: { model, maxCostUsd: 1 },
      });
      assert.equal(story.end.status, "paused");
      assert.ok(story.api.billed > 0.5 && story.api.billed <= 1, `billed $${story.api.billed}`);
      near(story.end.costUsd, story.api.billed);
    });
  }

  it("starts no request past a cap that was lowered, and says what is in flight", async () => {
    const held = deferred();
    const story = await Story.open(job(3, spawn, held.promise), { interactive: true });
    await story.say("Begin");
    await until(() => story.api.requests.length === 4);
    const inFlight = inFlightUsd(story.tree);
    await story.session.send({ type: "setCap", maxCostUsd: 0.02 });
    assert.ok(story.tree.notices.at(-1)!.text.includes(`can still add up to $${inFlight.toFixed(2)}`));
    held.resolve();
    await until(() => story.tree.agents.filter(({ state }) => state === "paused").length === 3);
    assert.equal(story.api.requests.length, 4);
  });

  it("does not send a request that was admitted just before the cap was lowered", async () => {
    const story = await Story.open(steps("Unused."));
    story.session.subscribe(
      ({ type }) =>
        type === "request.started" && void story.session.send({ type: "setCap", maxCostUsd: 0.001 }),
    );
    await story.finish("Begin");
    assert.deepEqual([story.end.status, story.end.costUsd, story.api.requests.length], ["paused", 0, 0]);
  });

  it("shows what a stopped request is known to have spent apart from what stays reserved", async () => {
    const story = await Story.open(() => [say("word ".repeat(100)), stall(4)]);
    const streaming = deferred();
    story.session.subscribe(({ type }) => type === "stream" && streaming.resolve());
    await story.say("Begin");
    await streaming.promise;
    const { costUsd, spentUsd, reservedUsd } = await story.finish(() => story.session.send({ type: "stop" }));
    near(spentUsd!, story.api.requests[0]!.inputCostUsd);
    near(reservedUsd!, 0.16);
    near(costUsd, spentUsd! + reservedUsd!);
    assert.match(describeSpending(story.tree), /^\$0\.0\d+ of \$10\.00, and \$0\.16 reserved$/);
  });

  for (const [what, fault, attempts, advice] of [
    ["returns a web page", webPage(), 1, /web page.*base URL/],
    ["closes the connection", reset(), 2, /may not be a Messages API: check the base URL/],
    ["cuts every reply", [say("Half of this is lost."), drop()], 5, /may be cutting long replies/],
  ] as const) {
    it(`stops early, and names the likely cause, when the endpoint ${what}`, async () => {
      const story = await Story.run("Begin", () => [fault].flat());
      assert.deepEqual([story.end.status, story.api.requests.length], ["failed", attempts]);
      assert.match(story.end.result, advice);
      assert.ok(story.end.spentUsd! <= story.api.billed + 1e-9);
      if (attempts === 1) assert.equal(story.end.costUsd, 0);
    });
  }

  it("sends nothing when not even the first request fits", async () => {
    const story = await Story.run("Begin", steps("Unused."), { settings: { maxCostUsd: 0.001 } });
    assert.deepEqual([story.end.status, story.api.requests.length], ["paused", 0]);
  });

  it("completes with 30% of requests failing, at about one retry for each failure", async () => {
    const among = [httpError(429, { retryAfter: 0 }), httpError(529), drop(), stall()];
    const story = await Story.run("Begin", job(12), {
      settings: { streamIdleMs: 1500, maxAttempts: 20, maxCostUsd: 50 },
      api: { faults: { rate: 0.3, seed: 11, among } },
    });
    const { requests } = story.api;
    assert.equal(completed(story), 13);
    assert.ok(["http", "drop", "stall"].every((kind) => requests.some(({ outcome }) => outcome === kind)));
    // The job is 50 requests, which at this rate take 71 attempts on average.
    assert.ok(requests.length < 100, `${requests.length} requests`);
    assert.equal(requests.length, story.all("request.started").length, "the SDK retries nothing by itself");
  });

  it("backs everyone off together for as long as a rate limit says", async () => {
    const story = await Story.open(
      byPrompt({
        Begin: [
          [
            calls(
              "Agent",
              [1, 2, 3].map((n) => inBackground(`Dig ${n}`)),
            ),
            rateLimit("requests", { remaining: 0, resetInMs: 200_000 }),
          ],
        ],
      }),
    );
    await story.say("Begin");
    await until(() => story.tree.agents.filter(({ hold }) => hold?.cause === "rate-limit").length >= 2);
    assert.equal(story.api.requests.length, 1);
    assert.equal((await story.finish(() => story.session.send({ type: "stop" }))).status, "interrupted");
  });

  it("resolves a line to its newest model with a known price, or without a listing from its own table", async () => {
    const modelFor = async (models: string[] | false) =>
      (await Story.run("Begin", steps("Done."), { api: { models } })).api.requests[0]!.model;
    assert.equal(
      await modelFor(["claude-sonnet-5-6", "claude-sonnet-5", "claude-sonnet-4-6"]),
      "claude-sonnet-5",
    );
    assert.equal(await modelFor(false), "claude-sonnet-5-5");
  });

  it("says so when a price is unknown, and caps tokens instead", async () => {
    const story = await Story.run("Begin", steps(newTodo), {
      settings: { model: "my-local-model", maxCostUsd: 1, tokensPerDollar: 30_000 },
    });
    assert.deepEqual([story.end.status, story.end.costUsd], ["paused", 0]);
    assert.ok(story.tree.unpricedTokens > 0 && story.tree.unpricedTokens <= 30_000);
    assert.match(story.tree.notices[0]!.text, /none for my-local-model/);
    assert.match(
      story.end.result,
      /Of \$1\.00, \d+k tokens with no known price count as \$0\.\d+\. The next request needs \$[\d.]+ more/,
    );

    const { length } = story.api.requests;
    await story.reopen({
      settings: { ...story.options.settings, maxCostUsd: capHoldOf(story.tree)!.neededCapUsd },
    });
    await story.finish(() => story.session.send({ type: "resume" }));
    assert.ok(story.api.requests.length > length, "the cap that it named was enough");
  });

  it("takes a price from the settings", async () => {
    const models = { "my-local-model": { price: { input: 0, cacheWrite: 0, cacheRead: 0, output: 1_000 } } };
    const story = await Story.run("Begin", steps("Done."), {
      settings: { model: "my-local-model", models, maxCostUsd: 20 },
    });
    near(story.end.costUsd, story.api.requests[0]!.usage.output_tokens / 1000);
  });
});
