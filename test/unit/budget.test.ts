import assert from "node:assert/strict";
import fc from "fast-check";
import { fitAttempt } from "../../src/core/budget/cap.js";
import { resolveAliases, resolveModel, traitsOf } from "../../src/core/budget/models.js";
import { Pacing } from "../../src/core/budget/pacing.js";
import { chargeFor, plainId, weigh, worstCase } from "../../src/core/budget/prices.js";
import { defaultSettings as settings } from "../../src/core/setup/settings.js";
import { until } from "../support/scratch.js";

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

  it("resolves aliases in any letter case, and lets settings beat the endpoint", () => {
    const aliases = resolveAliases([{ id: "claude-opus-9", line: "opus" }], {
      ...settings,
      aliases: { haiku: "tiny" },
    });
    assert.deepEqual(
      ["Opus", "haiku", "sonnet", "constructor"].map((name) => resolveModel(name, aliases)),
      ["claude-opus-9", "tiny", "claude-sonnet-5-5", "constructor"],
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
            assert.ok(weigh(ledger, settings) <= ledger.maxCostUsd + 1e-12);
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
                weigh(ledger, settings) +
                  weigh(worstCase(want.model, want.promptTokens, 1024, settings), settings) >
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
