import assert from "node:assert/strict";
import { baseUrlOf, KEY } from "../support/adapters.js";
import { landDemo, thoughtfulDemo } from "../support/demo-job.js";
import { assertNoRejections, cacheShare, standIn } from "../support/stand-in.js";

const APIS = {
  messages: "anthropic",
  responses: "openai-responses",
  chat: "openai-chat",
  google: "gemini",
} as const;

const JOBS: [name: string, model: string, others?: Record<string, string>][] = [
  ["on a gateway's Messages API", "messages:claude-sonnet-5-5"],
  ["on the Responses API", "responses:gpt-6-sol"],
  ["on Chat Completions", "chat:gpt-5.2"],
  ["on Gemini", "google:gemini-3.5-flash"],
  [
    "on a tree that mixes three protocols",
    "responses:gpt-5.2",
    { Explore: "google:gemini-2.5-flash", verification: "messages:claude-sonnet-5-5" },
  ],
];

describe("the demo's job", function () {
  this.timeout(240_000);
  for (const [name, model, others = {}] of JOBS) {
    it(`lands ${name}, its forks read the cache, and its cost is the bill`, async () => {
      const api = await standIn(thoughtfulDemo(others), { apiKey: KEY });
      const providers = Object.fromEntries(
        Object.entries(APIS).map(([provider, protocol]) => [
          provider,
          { api: protocol, baseUrl: baseUrlOf({ api: protocol }, api.url), apiKeyEnv: "MY_KEY" },
        ]),
      );
      const { costUsd, cacheMisses } = await landDemo({ model, providers }, KEY);
      assertNoRejections(api);
      const expected = [model, ...Object.values(others)].map((one) => APIS[one.split(":")[0] as "chat"]);
      assert.deepEqual(new Set(api.requests.map(({ protocol }) => protocol)), new Set(expected));
      assert.ok(
        Math.abs(costUsd - api.billed) < 1e-9,
        `$${costUsd} is shown, and $${api.billed} was billed.`,
      );

      const shares = api.requests
        .filter((request) => request.since("<fork-rules>")?.turns === 0)
        .map(cacheShare);
      assert.deepEqual([shares.length, cacheMisses], [3, []]);
      assert.ok(Math.min(...shares) > 0.75, shares.join());
    });
  }
});
