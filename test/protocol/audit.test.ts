import assert from "node:assert/strict";
import fc from "fast-check";
import { sumAudits } from "../../src/features/audit/index.js";
import { auditSession } from "../../src/protocol/audit.js";
import { describeDoing } from "../../src/protocol/spans.js";
import { story } from "../support/journal-story.js";

const timeline = (agent) => agent.spans.map((span) => `${span.from}-${span.to} ${describeDoing(span)}`);

describe("the audit", () => {
  it("tells the model's time from the tools' and from waiting", () => {
    const s = story().request("coordinator", 100);
    s.call("coordinator", "Agent", "fix", () => {
      s.create("fix", { path: "foreground" }).pass(50).start("fix").request("fix", 200);
      s.call("fix", "Bash", "npm test", () => {
        const ask = { requestId: "r", agentId: "fix", tool: "Bash" };
        s.record({
          type: "permission.asked",
          ...ask,
          key: "",
          action: "",
          detail: "",
          reason: "",
          rules: [],
        });
        s.pass(1000).record({ type: "permission.answered", ...ask, decision: "allow", by: "user" });
        s.pass(300);
      });
      s.end("fix");
    });
    const [coordinator, fix] = auditSession(s.events).agents;
    assert.deepEqual(timeline(coordinator), ["0-100 in the model", "100-1650 waiting for other agents"]);
    assert.deepEqual(timeline(fix), [
      "100-150 waiting for a free slot",
      "150-350 in the model",
      "350-1350 waiting for the user",
      "1350-1650 in Bash",
    ]);
    assert.deepEqual([fix.modelMs, fix.toolMs, fix.waitingMs], [200, 300, 1050]);
  });

  it("leaves out the night between a crash and the resume, and draws a live request up to now", () => {
    const attempt = { agentId: "coordinator", reserved: { costUsd: 1, unpricedTokens: 0 } };
    const s = story().record({ type: "request.started", attemptId: "cut", ...attempt });
    s.pass(40).record({ type: "notice", level: "info", text: "The last sign of life." });
    s.pass(9960).open(true).start("coordinator");
    s.record({ type: "request.started", attemptId: "live", ...attempt });
    assert.deepEqual(timeline(auditSession(s.events, 10_500).agents[0]), [
      "0-40 in the model",
      "10000-10500 in the model",
    ]);
  });

  it("lists each dispatch under its parent, with its path, cost and cache share", () => {
    const s = story()
      .dispatch("a", { path: "fork" })
      .dispatch("b")
      .dispatch("a1", { parentId: "a", depth: 2 });
    s.request("a", 1, { costUsd: 0.25, fresh: 100, cached: 900 }).request("a1", 1, {
      costUsd: 1,
      fresh: 2000,
    });
    const audit = auditSession(s.events);
    assert.deepEqual(
      audit.agents
        .slice(1)
        .map(({ agentId, path, costUsd, cacheShare }) => [agentId, path, costUsd, cacheShare]),
      [
        ["a", "fork", 0.25, 0.9],
        ["a1", "background", 1, 0],
        ["b", "background", 0, 0],
      ],
    );
    assert.deepEqual([audit.costUsd, audit.cacheShare], [1.25, 0.3]);
  });

  it("finds siblings that read the same file, in whichever worktree", () => {
    const s = story().dispatch("a").dispatch("b").dispatch("c").dispatch("nephew", { parentId: "a" });
    s.record({ type: "agent.moved", agentId: "b", cwd: "/trees/b" });
    s.call("a", "Read", "/project/types.ts")
      .call("b", "Read", "/trees/b/types.ts")
      .call("c", "Read", "./types.ts");
    s.call("a", "Read", "own.ts").call("a", "Read", "own.ts").call("nephew", "Read", "own.ts");
    s.call("b", "Read", "own.ts", undefined, true);
    const [waste, ...others] = auditSession(s.events).waste;
    assert.deepEqual(
      [waste.agentIds, waste.paths, waste.count, others],
      [["a", "b", "c"], ["types.ts"], 2, []],
    );
  });

  it("finds cache misses, failed requests and lost work, and sums them over sessions", () => {
    const audits = ["s1", "s2"].map((id, index) => {
      const s = story(id).dispatch("a", { path: "fork" }).dispatch("b");
      s.record({ type: "agent.cacheMissed", agentId: "a", cause: "The entry had expired." });
      s.request("a", 10, { costUsd: 0.5, fault: "overloaded" }).end("a");
      s.request("b", 10, { costUsd: 1 + index }).end("b", "failed");
      return auditSession(s.events);
    });
    assert.deepEqual(
      audits[0].waste.map(({ text }) => text),
      [
        "a missed the cache: The entry had expired.",
        "1 model request failed, and cost $0.50: overloaded",
        "b failed after spending $1.00.",
      ],
    );
    const week = sumAudits(audits);
    assert.deepEqual(
      week.sessions.map(({ sessionId }) => sessionId),
      ["s2", "s1"],
    );
    assert.deepEqual(
      week.byPath.map(({ name, agents, costUsd }) => [name, agents, costUsd]),
      [
        ["background", 2, 3],
        ["fork", 2, 1],
        ["root", 2, 0],
      ],
    );
    assert.deepEqual(week.waste.map(Object.values), [
      ["cache-miss", 2, undefined],
      ["retries", 2, 1],
      ["unfinished", 2, 3],
    ]);
  });

  it("keeps each agent's spans in order and apart, however the journal is cut or the clock jumps", () => {
    const step = fc.tuple(fc.constantFrom("a", "b"), fc.nat(4), fc.integer({ min: -20, max: 100 }));
    const property = fc.property(fc.array(step, { maxLength: 30 }), fc.nat(), (steps, cut) => {
      const s = story().pass(10_000).dispatch("a").dispatch("b");
      for (const [id, action, ms] of steps) {
        [
          () => s.request(id, ms),
          () => s.call(id, "Bash", "", () => s.request(id, ms).pass(ms)),
          () => s.record({ type: "agent.state", agentId: id, state: "idle" }).pass(ms),
          () => s.end(id).pass(ms).start(id),
          () => s.pass(ms).open(true),
        ][action]();
      }
      for (const { spans } of auditSession(s.events.slice(0, cut % (s.events.length + 1))).agents) {
        spans.forEach(({ from, to }, index) => assert.ok(from < to && from >= (spans[index - 1]?.to ?? 0)));
      }
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });
});
