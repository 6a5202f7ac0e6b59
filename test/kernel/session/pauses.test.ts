import assert from "node:assert/strict";
import { Pauses } from "../../../src/kernel/session/pauses.js";
import { bareSession } from "../../support/setup.js";

describe("an agent that is paused on a fault", () => {
  it("is shown as paused until the user resumes it, although its other calls go on", async () => {
    const { journal, agent } = await bareSession({});
    const { agentId } = agent("writer");
    const pauses = new Pauses(journal, true);
    const paused = pauses.pause(agentId, "The disk is full.", new AbortController().signal);
    pauses.show(agentId, "running");
    assert.deepEqual(
      [journal.agent(agentId).state, journal.agent(agentId).hold?.reason],
      ["paused", "The disk is full."],
    );
    pauses.resume();
    await paused;
    assert.equal(journal.agent(agentId).state, "running");
  });
});
