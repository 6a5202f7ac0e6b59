import assert from "node:assert/strict";
import { mock } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { textOf } from "../../src/kernel/model/messages.js";
import { defaultSettings } from "../../src/kernel/setup/settings.js";
import { deferred } from "../../src/platform/async.js";
import { answerOf, attempt, connect, faultIn, PROTOCOLS, user, type Target } from "../support/adapters.js";
import { holdAfterStart, standIn } from "../support/stand-in.js";

describe("a model that thinks in silence", () => {
  afterEach(() => mock.timers.reset());

  /** The model says nothing for this long, on a clock that the test moves: before its response, or within it. */
  async function silentFor(minutes: number, where: "before" | "within", target: Target) {
    const [silent, spoken] = [deferred<void>(), deferred<void>()];
    const api = await standIn(async ({ firstText }) => {
      if (firstText === "Warm up") return "Ready.";
      if (where === "within") return ["At last.", holdAfterStart(spoken.promise)];
      silent.resolve();
      return spoken.promise.then(() => "At last.");
    });
    const provider = connect(target, api.url, { streamIdleMs: defaultSettings.streamIdleMs });
    const ask = (text: string, onStart?: () => void) =>
      attempt(provider, { model: target.model, messages: [user(text)] }, { onStart });
    // The HTTP client's own timer starts with its first request, and must stay on the real clock.
    await ask("Warm up");
    mock.timers.enable({ apis: ["setTimeout"] });
    const attempting = ask("Think", () => silent.resolve());
    await silent.promise;
    await nextTurn();
    for (let ms = 0; ms < minutes * 60_000; ms += 100) mock.timers.tick(100);
    mock.timers.reset();
    await nextTurn();
    spoken.resolve();
    return attempting;
  }

  for (const target of PROTOCOLS) {
    for (const where of ["before", "within"] as const) {
      it(`${target.name}: is waited for through four minutes ${where} its response, but not through six`, async () => {
        assert.equal(textOf((await answerOf(silentFor(4, where, target))).content), "At last.");
        assert.equal((await faultIn(silentFor(6, where, target))).kind, "broken");
      });
    }
  }
});
