import assert from "node:assert/strict";
import { calcPrice, findProvider } from "@pydantic/genai-prices";
import fc from "fast-check";
import { fitAttempt } from "../../../src/kernel/budget/cap.js";
import { listPrice, plainId } from "../../../src/kernel/budget/price-lookup.js";
import { findAlias, linesAt, traitsOf } from "../../../src/kernel/budget/models.js";
import { Pacing } from "../../../src/kernel/budget/backoff.js";
import { chargeFor, costAgainstCap, worstCase } from "../../../src/kernel/budget/prices.js";
import { defaultSettings as settings } from "../../../src/kernel/setup/settings.js";
import { costOf, findModel, MODEL_IDS } from "../../../src/stand-in/messages/models.js";
import { until } from "../../support/scratch.js";

const seed = 7;
const model = fc.constantFrom("claude-opus-5-5", "claude-haiku-5-5", "claude-haiku-4-5-20251001", "unknown");

describe("prices", () => {
  it("charges each kind of token at its rate, and haiku five times that above a 100K prompt", () => {
    const usage = {
      inputTokens: 1000,
      cacheWriteTokens: 10_000,
      cacheReadTokens: 80_000,
      outputTokens: 2000,
    };
    const cents = (name: string, more = {}) =>
      Number((100 * chargeFor(name, { ...usage, ...more }, settings).costUsd).toFixed(6));
    assert.equal(cents("claude-sonnet-5-5"), 0.2 + 2.5 + 0.8 + 2);
    assert.equal(cents("claude-sonnet-5-5", { webSearches: 2 }), 7.5);
    assert.equal(cents("claude-haiku-5-5"), 0.315);
    assert.equal(cents("claude-haiku-5-5", { cacheReadTokens: 100_000 }), 1.675);
  });

  it("knows a model under a date or a provider's name, and takes no newer one for an older", () => {
    assert.deepEqual(
      [
        "claude-haiku-4-5-20251001",
        "us.anthropic.claude-opus-5-v1:0",
        "claude-opus-5-6",
        "claude-sonnet-5@20260101",
        "llama",
      ].map(plainId),
      ["claude-haiku-4-5", "claude-opus-5", "claude-opus-5-6", "claude-sonnet-5", "llama"],
    );
  });

  const near = (a: number, b: number, what: string) =>
    assert.ok(Math.abs(a - b) < 1e-9, `${what}: ${a} is not ${b}`);

  it("charges what the stand-in bills, for each of its models, under each provider's spelling and in each tier", () => {
    const spellings = (id: string) => [
      id,
      `${id}-20250929`,
      `${id}@20250929`,
      `global.anthropic.${id}-20250929-v1:0`,
      `my-gateway/${id.replace(/(\d)-(\d)/, "$1.$2").toUpperCase()}`,
      `${id}[1m]`,
    ];
    for (const id of [
      ...MODEL_IDS.flatMap(spellings),
      "us.anthropic.claude-fable-5-2",
      "eu.anthropic.claude-opus-4-5-20251101-v1:0",
    ]) {
      for (const cacheReadTokens of [50_000, 150_000, 250_000]) {
        const usage = { inputTokens: 100, cacheWriteTokens: 2000, cacheReadTokens, outputTokens: 300 };
        const billed = costOf(findModel(id), {
          input_tokens: 100,
          cache_creation_input_tokens: 2000,
          cache_read_input_tokens: cacheReadTokens,
          output_tokens: 300,
          cache_creation: { ephemeral_5m_input_tokens: 2000, ephemeral_1h_input_tokens: 0 },
        });
        near(chargeFor(id, usage, settings).costUsd, billed, id);
      }
    }
  });

  it("never charges less than the library's own calculator, for Claude anywhere and for other makers", () => {
    const usage = { inputTokens: 250_000, cacheWriteTokens: 0, cacheReadTokens: 0, outputTokens: 1000 };
    const claudes = (providerId: string) =>
      findProvider({ providerId })!.models.flatMap(({ id }) =>
        /claude-(?!instant|v\d)/.test(id) && (providerId !== "openrouter" || id.includes("/"))
          ? [[providerId, id.replace("regional.", "us.")] as const]
          : [],
      );
    const others = [
      ["openai", "gpt-5"],
      ["google", "gemini-2.5-pro"],
      ["deepseek", "deepseek-chat"],
    ] as const;
    let compared = 0;
    for (const [providerId, id] of [
      ...["anthropic", "aws", "google", "openrouter"].flatMap(claudes),
      ...others,
    ]) {
      const theirs = calcPrice({ input_tokens: 250_000, output_tokens: 1000 }, id, {
        providerId,
      })?.total_price;
      if (theirs === undefined) continue;
      const ours = chargeFor(id, usage, settings).costUsd;
      assert.ok(ours >= theirs - 1e-9, `${providerId} ${id}: ${ours} is below ${theirs}`);
      compared++;
    }
    assert.ok(compared > 60, `compared ${compared}`);
  });

  it("has no price for a model that is not listed, and lets settings beat the list", () => {
    for (const id of ["claude-opus-5-6", "claude-sonnet-5-6", "my-local-model", "constructor"])
      assert.equal(listPrice(id, 0), undefined, id);
    const price = { input: 1, output: 1, cacheWrite: 1, cacheRead: 1 };
    const own = { ...settings, models: { "claude-opus-4-5": { price, contextTokens: 5000 } } };
    assert.equal(worstCase("anthropic/claude-opus-4.5", 1e6, 0, own).costUsd, 1);
    assert.deepEqual(
      [traitsOf("anthropic/claude-opus-4.5", [], own), traitsOf("claude-opus-4-6", [], own)].map(
        (one) => one.contextTokens,
      ),
      [5000, 1_000_000],
    );
  });

  it("resolves aliases in any letter case, and prefers the endpoint's models to its own", () => {
    const aliases = linesAt("anthropic", [{ id: "claude-opus-9", line: "opus" }], settings);
    assert.deepEqual(
      ["Opus", "haiku", "sonnet", "constructor"].map((name) => findAlias(name, aliases)),
      ["claude-opus-9", "claude-haiku-5-5", "claude-sonnet-5-5", undefined],
    );
    assert.deepEqual(
      ["claude-haiku-4-5", "claude-sonnet-4-6", "claude-fable-5-2", "llama"].map(
        (id) => traitsOf(id, [], settings).thinking,
      ),
      [false, true, true, false],
    );
  });
});

describe("the cap", () => {
  it("is never passed, whatever the attempts turn out to cost and in whichever order they end", () => {
    const share = fc.integer({ min: 0, max: 100 }).map((n) => n / 100);
    const attempt = fc.record({
      model,
      promptTokens: fc.nat(300_000),
      maxTokens: fc.integer({ min: 1, max: 64_000 }),
      shares: fc.tuple(share, share, share),
      ends: fc.option(fc.nat()),
    });
    fc.assert(
      fc.property(
        fc.integer({ min: 1, max: 500 }),
        fc.array(attempt, { maxLength: 80, size: "max" }),
        (cents, attempts) => {
          const ledger = { maxCostUsd: cents / 100, costUsd: 0, unpricedTokens: 0, attempts: [] as any[] };
          const settle = (index: number) => {
            const [{ real }] = ledger.attempts.splice(index, 1);
            ledger.costUsd += real.costUsd;
            ledger.unpricedTokens += real.unpricedTokens;
            assert.ok(costAgainstCap(ledger, settings) <= ledger.maxCostUsd + 1e-12);
          };
          for (const {
            shares: [prompt, cached, reply],
            ends,
            ...want
          } of attempts) {
            const fit = fitAttempt(ledger, want, settings);
            assert.ok(fit.fit !== "wait" || ledger.attempts.length > 0, "it would wait for nothing");
            if (fit.fit === "pause")
              assert.ok(
                costAgainstCap(ledger, settings) +
                  costAgainstCap(worstCase(want.model, want.promptTokens, 1024, settings), settings) >
                  ledger.maxCostUsd,
              );
            if (fit.fit === "go") {
              const tokens = Math.floor(want.promptTokens * prompt);
              const cacheReadTokens = Math.floor(tokens * cached);
              const usage = {
                inputTokens: 0,
                cacheReadTokens,
                cacheWriteTokens: tokens - cacheReadTokens,
                outputTokens: Math.floor(fit.maxTokens * reply),
              };
              ledger.attempts.push({ reserved: fit.reserved, real: chargeFor(want.model, usage, settings) });
            }
            if (ends !== null && ledger.attempts.length > 0) settle(ends % ledger.attempts.length);
          }
          while (ledger.attempts.length > 0) settle(0);
        },
      ),
      { seed, numRuns: 300 },
    );
  });
});

describe("pacing", () => {
  it("lets one request go after a hold, and two more for each response", async () => {
    const pacing = new Pacing(
      () => 60_000,
      () => undefined,
    );
    const drain = () => {
      let started = 0;
      for (; pacing.isOpen && started < 100; started++) pacing.noteStart();
      return started;
    };
    pacing.hold("Busy", 1);
    assert.equal(drain(), 0);
    await until(() => pacing.isOpen);
    assert.equal(drain(), 1);
    pacing.noteResponse();
    assert.equal(drain(), 2);
    for (let responses = 0; responses < 16; responses++) pacing.noteResponse();
    assert.equal(drain(), 100);
    pacing.close();
  });

  it("keeps no timer for a refusal that comes after it has closed", () => {
    const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === "Timeout").length;
    const pacing = new Pacing(() => 500, assert.fail);
    const before = timers();
    pacing.close();
    pacing.hold("Busy", 300_000);
    assert.equal(timers(), before);
  });
});
