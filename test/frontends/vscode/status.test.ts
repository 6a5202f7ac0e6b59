import assert from "node:assert/strict";
import { workingTimeOf, headline } from "../../../src/protocol/status.js";
import { visibleRows, ranksOf, rowsOf } from "../../../webview-ui/rows.js";
import { story } from "../../support/journal-story.js";

describe("a session at a glance", () => {
  const hold = { cause: "network", reason: "No network" } as const;

  it("is never called done or failed while its coordinator works on", () => {
    const s = story().dispatch("a").dispatch("b");
    assert.equal(headline(s.tree()), "2 running");
    assert.equal(headline(s.end("a").tree()), "1 running");
    assert.equal(headline(s.end("b", "failed").tree()), "running, 1 failed");
    s.record({ type: "agent.state", agentId: "coordinator", state: "running", hold });
    assert.equal(headline(s.tree()), "1 stuck, 1 failed");
    assert.equal(headline(s.record({ type: "session.suspended" }).tree()), "paused");
  });

  it("leaves the time between an agent's runs off its clock", () => {
    const s = story().dispatch("a").pass(3000).end("a").pass(60_000).start("a").pass(2000).end("a");
    const { since, until } = workingTimeOf(s.tree().agents[1], "done")!;
    assert.equal(until! - since, 5000);
  });

  it("draws only the rows near the view of a long tree, and the one that has the keyboard", () => {
    const s = story();
    for (let n = 1; n <= 255; n++) s.create(`a${n}`);
    const rows = rowsOf(s.tree(), {}, { text: "" }, new Map());
    for (const top of [0, 4000, 99_999]) {
      const parts = visibleRows(rows, top, 400, rows[200]);
      assert.ok(parts.length < 30 && parts.includes(rows[200]));
      assert.ok(parts.includes(rows[Math.min(255, Math.floor((top + 399) / 38))]));
      assert.equal(
        parts.reduce((sum: number, part) => sum + (typeof part === "number" ? part : 38), 0),
        256 * 38,
      );
    }
  });

  it("keeps a few agents in order of dispatch, and puts a crowd in order of urgency", () => {
    const s = story().dispatch("done").dispatch("busy").dispatch("parent").dispatch("failed");
    s.dispatch("stuck", { parentId: "parent" }).end("done").end("failed", "failed");
    s.record({ type: "agent.state", agentId: "stuck", state: "running", hold });
    const order = () =>
      rowsOf(s.tree(), {}, { text: "" }, ranksOf(s.tree()))
        .map(({ id }) => id)
        .join(" ");
    assert.equal(order(), "coordinator done busy parent stuck failed");
    s.create("queued").dispatch("asks");
    s.record({ type: "question.asked", requestId: "q", agentId: "asks", title: "Which?", options: [] });
    assert.equal(order(), "coordinator asks parent stuck failed busy queued done");
  });
});
