import assert from "node:assert/strict";
import { coldCacheCost } from "../../src/engine/index.js";
import { defaultSettings } from "../../src/core/setup/settings.js";
import { deferred } from "../../src/core/waiting.js";
import { isAtCap } from "../../src/protocol/tree.js";
import { inBackground, spawn } from "../support/dispatching.js";
import { until } from "../support/scratch.js";
import { Story } from "../support/session.js";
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
  say,
  stall,
  steps,
} from "../support/stand-in.js";

const todo = call("TodoWrite", { todos: [] });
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
    const answered = story.api.requests.filter(({ outcome }) => outcome === "answered");
    assert.ok(story.tree.estimatedUsd > 0 && story.api.billed <= story.tree.costUsd);
    near(
      story.tree.costUsd - story.tree.estimatedUsd,
      answered.reduce((sum, { costUsd }) => sum + costUsd, 0),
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

  it("charges the worst case where an endpoint reports no usage, so that the cap still holds", async () => {
    const usage = { input_tokens: 0, output_tokens: 0 };
    const reply = (id: string) =>
      [
        { type: "message_start", message: { role: "assistant", content: [], usage } },
        {
          type: "content_block_start",
          index: 0,
          content_block: { type: "tool_use", id, name: "Glob", input: {} },
        },
        { type: "message_delta", delta: { stop_reason: "tool_use" }, usage },
        { type: "message_stop" },
      ].map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
    const story = await Story.run(
      "Begin",
      ({ turns }) => (turns < 30 ? recorded(reply(`call_${turns}`).join("")) : "Never stopped."),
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
    const story = await Story.run("Begin", steps(todo), {
      settings: { model: "my-local-model", maxCostUsd: 1, tokensPerDollar: 30_000 },
    });
    assert.deepEqual([story.end.status, story.end.costUsd], ["paused", 0]);
    assert.ok(story.tree.unpricedTokens > 0 && story.tree.unpricedTokens <= 30_000);
    assert.match(story.tree.notices[0]!.text, /none for my-local-model/);
  });

  it("takes a price from the settings", async () => {
    const models = { "my-local-model": { price: { input: 0, cacheWrite: 0, cacheRead: 0, output: 1_000 } } };
    const story = await Story.run("Begin", steps("Done."), {
      settings: { model: "my-local-model", models, maxCostUsd: 20 },
    });
    near(story.end.costUsd, story.api.requests[0]!.usage.output_tokens / 1000);
  });
});
