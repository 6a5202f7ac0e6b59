import assert from "node:assert/strict";
import { sessionMarkdown } from "../../../src/frontends/vscode/session/session-markdown.js";
import { entriesOf, messageRecord } from "../../../src/kernel/loop/transcript.js";
import type { Span } from "../../../src/protocol/spans.js";
import type { Entry } from "../../../src/protocol/transcript.js";
import { timeScale } from "../../../webview-ui/time-scale.js";
import { agent, ended, event, treeOf } from "./events.js";

describe("an exported session", () => {
  const call = (callId: string, file_path: string): Entry => ({
    type: "call",
    callId,
    tool: "Read",
    input: { file_path },
  });
  const result = (callId: string, text: string, isError = false): Entry => ({
    type: "result",
    callId,
    text,
    isError,
  });
  const exported = (entries: Entry[], ...events: unknown[]) =>
    sessionMarkdown(treeOf("Task", ...events), async (agentId) => (agentId === "coordinator" ? entries : []));

  it("puts each result under its call, marks errors, and says which call has none", async () => {
    const calls = [
      call("1", "a.ts"),
      call("2", "b.ts"),
      result("2", "No b.", true),
      result("1", "Text of a"),
    ];
    const text = await exported([...calls, call("1", "c.ts"), result("1", "Text of c"), call("3", "d.ts")]);
    const parts = text.split("**Read** ").slice(1);
    assert.deepEqual(
      parts.map((part) =>
        part
          .replace(/```json.*?```|`/gs, "")
          .replace(/\s+/g, " ")
          .trim(),
      ),
      ["a.ts Result: Text of a", "b.ts Error: No b.", "c.ts Result: Text of c", "d.ts It has no result."],
    );
  });

  it("has a message's attachments and images, why an agent failed, and the notices", async () => {
    const images = [{ mediaType: "image/png", data: "" } as const];
    const message = messageRecord({ id: "1", kind: "user", text: "Fix it", context: ["a < b"], images });
    const failure = [agent("worker"), ended("worker", "failed", "The key was rejected.")];
    const text = await exported(
      entriesOf(message),
      ...failure,
      event("notice", { level: "error", text: "Disk full" }),
    );
    assert.match(
      text,
      /\*\*User\*\*\n\n```\nFix it\n```\n\nWith 1 image.*\n\nAttached:\n\n```\na < b\n```\n\n## /,
    );
    assert.match(text, /## Coordinator › worker\n.*\*\*Failed\*\*\n\n```\nThe key was rejected\./s);
    assert.match(text, /## Notices\n\n- \*\*error:\*\* Disk full\n$/);
  });
});

describe("the timeline's axis", () => {
  const [MINUTE, HOUR] = [60_000, 3_600_000];
  const model = (from: number, to: number): Span => ({ kind: "model", from, to });
  const waiting: Span = { kind: "waiting", cause: "user", from: MINUTE, to: 9 * HOUR };

  it("folds hours of idleness, so that the work on both sides keeps its width", () => {
    const end = 9 * HOUR + MINUTE;
    const { gaps, positionOf, timeAt } = timeScale([model(0, MINUTE), waiting, model(9 * HOUR, end)], 0, end);
    assert.deepEqual(gaps, [{ from: MINUTE, to: 9 * HOUR }]);
    assert.deepEqual(
      [0, MINUTE, 9 * HOUR, end].map((time) => positionOf(time).toFixed(2)),
      ["0.00", "0.48", "0.52", "1.00"],
    );
    assert.equal(Math.round(timeAt(positionOf(end - 1000))), end - 1000);
  });

  it("folds neither a long command nor a short pause", () => {
    const build: Span = { kind: "tool", tool: "Bash", from: 30_000, to: HOUR };
    const { gaps, positionOf } = timeScale([model(0, 1000), build], 0, HOUR);
    assert.deepEqual([gaps, positionOf(HOUR / 4)], [[], 0.25]);
  });
});
