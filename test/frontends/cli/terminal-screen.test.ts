import assert from "node:assert/strict";
import fc from "fast-check";
import widthOf from "string-width";
import { exactLine, sanitize, sanitizedJson } from "../../../src/frontends/cli/screen/sanitize.js";
import { drawTree } from "../../../src/frontends/cli/screen/tree-view.js";
import { story } from "../../support/journal-story.js";

const canvas = (columns: number, rows: number) => ({ columns, rows, paint: (_style, text) => text });
const pieces = [
  "\x1b",
  "[2J",
  "]0;",
  "\x07",
  "\x9b",
  "\r",
  "\b",
  "\n",
  "\u202e",
  "\u200b",
  "語",
  "👩‍💻",
  "a",
  " ",
];
const hostile = fc.string({ unit: fc.constantFrom(...pieces), maxLength: 60 });
const OBEYED = /(?![\n\t])[\p{Cc}\u202e]/u;

describe("text on the terminal", () => {
  it("never holds what a terminal obeys", () => {
    const property = fc.property(hostile, (text) => {
      for (const shown of [sanitize(text), exactLine(text)]) assert.doesNotMatch(shown, OBEYED);
      assert.doesNotMatch(sanitizedJson(text), /\p{Cc}/u);
      assert.equal(JSON.parse(sanitizedJson(text)), text);
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  });

  it("drops colour codes from a report, but hides nothing of a command to approve", () => {
    assert.equal(sanitize("\x1b[31mred\x1b[0m\r\nnext"), "red\nnext");
    assert.equal(exactLine("rm -r src\r\x1b[2Kls\u200b"), "rm -r src\\u{d}\\u{1b}[2Kls\\u{200b}");
  });
});

describe("the terminal's tree", () => {
  it("shows each agent under its parent, with what it is doing", () => {
    const s = story()
      .dispatch("lint")
      .dispatch("types")
      .dispatch("look", { parentId: "lint" })
      .create("later");
    s.request("look", 2000, { costUsd: 0.25, fresh: 1000, cached: 3000 }).end("look");
    s.end("types", "failed", "Turn limit.");
    s.record({ type: "tool.started", agentId: "lint", callId: "c", tool: "Bash", subject: "npm test" });
    const hold = { cause: "rate-limit", reason: "Rate limit" } as const;
    s.record({ type: "agent.state", agentId: "coordinator", state: "running", hold });
    assert.deepEqual(
      drawTree(s.tree(), 7000, canvas(64, 24)).map((line) => line.replace(/ {2,}/g, " | ")),
      [
        "! Coordinator | Rate limit (5s) | 0% cached | 7s | $0.00",
        "├─⠋ lint | Bash npm test | 0% cached | 7s | $0.00",
        "│ └─✓ look | done | 75% cached | 2s | $0.25",
        "├─✗ types | failed: Turn limit. | 0% cached | 2s | $0.00",
        "└─· later | queued | 0% cached | $0.00",
        "$0.25 of $10.00 · 1 stuck, 1 failed, 1 running, 1 queued, 1 done",
      ],
    );
  });

  it("keeps the agent that needs the user on a screen too short for all", () => {
    const s = story();
    for (let n = 0; n < 255; n++) s.dispatch(`agent${n}`);
    s.record({ type: "question.asked", requestId: "q", agentId: "agent200", title: "Which?", options: [] });
    const lines = drawTree(s.tree(), 0, canvas(80, 10));
    assert.equal(lines.length, 10);
    assert.match(lines.join("\n"), /Coordinator[^]*agent200 +waiting for you[^]*… and 248 more/);
  });

  it("fits any screen, whatever the names", () => {
    const size = fc.tuple(fc.integer({ min: 20, max: 160 }), fc.integer({ min: 3, max: 12 }));
    const property = fc.property(fc.array(hostile, { maxLength: 12 }), size, (names, [columns, rows]) => {
      const s = story();
      names.forEach((name, n) => s.dispatch(`a${n}`, { name, agentType: name }).end(`a${n}`, "failed", name));
      const lines = drawTree(s.tree(), 0, canvas(columns, rows));
      assert.ok(lines.length <= rows);
      for (const line of lines) assert.ok(widthOf(line) <= columns && !/[\p{Cc}]/u.test(line), line);
    });
    fc.assert(property, { seed: 1, numRuns: 60 });
  });
});
