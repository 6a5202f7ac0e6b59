import assert from "node:assert/strict";
import fc from "fast-check";
import widthOf from "string-width";
import { TranscriptFeed } from "../../../src/frontends/cli/conversation/transcript-feed.js";
import { Dialogs } from "../../../src/frontends/cli/conversation/ui/dialogs.js";
import { breakLines } from "../../../src/frontends/cli/conversation/ui/text.js";
import { drawHunks, drawPatch } from "../../../src/frontends/cli/conversation/views/diff.js";
import { drawTranscript, EntryPrinter } from "../../../src/frontends/cli/conversation/views/entries.js";
import { drawMarkdown, finishedLength } from "../../../src/frontends/cli/conversation/views/markdown.js";
import { drawTree } from "../../../src/frontends/cli/screen/tree-view.js";
import type { Entry } from "../../../src/protocol/transcript.js";
import { story } from "../../support/journal-story.js";

const paint = (_style: string, text: string) => text;
const look = (width = 80) => ({ width, paint, cwd: "/project", isFolded: true });
const settle = () => new Promise(setImmediate);

describe("the conversation's text", () => {
  const pieces = [
    "\x1b",
    "[2J",
    "]0;",
    "\x07",
    "\x9b",
    "\r",
    "\n",
    "\t",
    "\u202e",
    "&#27;",
    "&#x9b;",
    "語",
    "🧶",
  ];
  const markdown = ["a", " ", "```", "- ", "> ", "|", "[a](", ")", "**", "<b>", "+", "@@ -1 +1 @@"];
  const text = fc.string({ unit: fc.constantFrom(...pieces, ...markdown), maxLength: 80 });

  it("fits the width and holds no control character, whatever a model or a tool wrote", () => {
    const property = fc.property(text, fc.integer({ min: 24, max: 100 }), (said, width) => {
      const entries: Entry[] = [
        { type: "message", kind: "agent", from: said, text: said, images: 0 },
        { type: "text", text: said },
        { type: "call", callId: "a", tool: said, input: { command: said } },
        { type: "result", callId: "a", text: said, isError: true },
        { type: "call", callId: "b", tool: "Edit", input: { file_path: said } },
        { type: "result", callId: "b", text: said, isError: false, view: { diff: said } },
      ];
      const printer = new EntryPrinter();
      const folded = entries.flatMap((entry) => printer.draw(entry, look(width)));
      for (const line of [...folded, ...drawTranscript(entries, look(width)).flat()])
        assert.ok(widthOf(line) <= width && !/[\p{Cc}\u202e]/u.test(line), JSON.stringify(line));
    });
    fc.assert(property, { seed: 1, numRuns: 80 });
  });

  it("shows the reply of a model that repeats a Markdown mark without end as plain text", () => {
    for (const mark of ["> ", "- ", "1. ", "*a ", "_a\n", "*", "[a]("]) {
      const text = `${mark.repeat(3000)}end`;
      assert.equal(drawMarkdown(text, look()).join("").replace(/ /g, ""), text.replace(/\s/g, ""));
    }
    assert.equal(drawMarkdown(`\`\`\`\n${"snake_case\n".repeat(2000)}\`\`\``, look())[0], "  snake_case");
  });

  it("loses no character of a command when it breaks its lines", () => {
    const command = fc.string({ unit: fc.constantFrom("a", " ", "語", "🧶", ";"), maxLength: 60 });
    const property = fc.property(command, fc.integer({ min: 2, max: 20 }), (line, width) => {
      assert.equal(breakLines(line, width).join(""), line);
    });
    fc.assert(property, { seed: 1, numRuns: 100 });
  });

  it("numbers a diff's lines, and marks the words that changed", () => {
    const marks = { width: 80, paint: (style, part) => (style === "inverse" && part ? `«${part}»` : part) };
    assert.deepEqual(
      drawHunks("@@ -9,2 +9,2 @@\n a\n-costs 4 coins\n+costs 45 coins\n@@ -20 +20,0 @@\n--- b\r\n", marks),
      [" 9   a", "10 - costs «4» coins", "10 + costs «45» coins", " ⋮", "20 - -- b␍"],
    );
  });

  it("names what only the head of a patch shows", () => {
    const patch =
      "diff --git a/run b/run\nold mode 100644\nnew mode 100755\ndiff --git a/a b/a\nindex 1..2\nBinary files differ\n";
    assert.deepEqual(drawPatch(patch, look()), [
      ["── run", "old mode 100644", "new mode 100755", ""],
      ["── a", "Binary files differ", ""],
    ]);
  });

  it("takes no blank line inside a block of code for the end of a block", () => {
    const start = "One.\n\n````md\n```\n\nx\n```\n\ny\n";
    assert.equal(finishedLength(start), "One.\n\n".length);
    assert.equal(finishedLength(`${start}\`\`\`\`\n\nTwo`), start.length + 6);
    assert.equal(finishedLength("- item\n\n  more of it"), 0);
  });

  it("shows a workflow's agents under their phases", () => {
    const s = story().dispatch("job", { path: "job" });
    const script = { name: "job", description: "", phases: ["Find", "Fix", "Check"], script: "" };
    s.record({ type: "workflow.defined", runId: "job", seed: 1, ...script });
    s.dispatch("a", { parentId: "job", phase: "Find" }).request("a", 0, { costUsd: 0.5 }).end("a");
    s.dispatch("b", { parentId: "job", phase: "Fix" });
    const lines = drawTree(s.tree(), 0, { columns: 100, rows: 24, paint }).map((line) => line.trimEnd());
    assert.match(
      lines.slice(1, -1).join("\n"),
      /^└─⠋ job +1 of 2 done, 1 running · \$0\.50 · 1 agent left.*\n {2}├─✓ Find +1 of 1 done · \$0\.50\n {2}│ └─✓ a .*\n {2}├─⠋ Fix +0 of 1 done, 1 running.*\n {2}│ └─⠋ b .*\n {2}└─· Check$/,
    );
  });
});

describe("a streamed reply", () => {
  it("is printed once and in order, however its events and the reads of its transcript interleave", async () => {
    const waits = fc.infiniteStream(fc.nat(3));
    const replies = fc.array(
      fc.record({ blocks: fc.integer({ min: 1, max: 4 }), chunk: fc.integer({ min: 1, max: 12 }) }),
      {
        minLength: 1,
        maxLength: 4,
      },
    );
    const property = fc.asyncProperty(replies, waits, async (plan, random) => {
      const wait = async () => {
        for (let n = random.next().value; n > 1; n--) await settle();
      };
      const [stored, printed, expected]: [Entry[], string[], string[]] = [[], [], []];
      const transcript = async (_: string, from = 0) => {
        await wait();
        const page = { entries: stored.slice(from), next: stored.length };
        return wait().then(() => page);
      };
      const feed = new TranscriptFeed({ transcript }, "a", look, (lines) => printed.push(...lines));
      feed.show();
      for (const [turn, { blocks, chunk }] of plan.entries()) {
        const parts = Array.from({ length: blocks }, (_, n) => `T${turn}B${n}`);
        const text = parts.join("\n\n");
        expected.push(`M${turn}`, ...parts);
        stored.push({ type: "message", kind: "user", text: `M${turn}`, images: 0 });
        feed.take({ type: "transcript.grew", agentId: "a" });
        const reserved = { costUsd: 0, unpricedTokens: 0 };
        feed.take({ type: "request.started", agentId: "a", attemptId: "r", reserved, time: "" });
        for (let at = 0; at < text.length; at += chunk) {
          // A worker can have written its reply before the host has heard all of it.
          if (at + chunk >= text.length) stored.push({ type: "text", text });
          await wait();
          feed.take({ type: "stream", agentId: "a", kind: "text", text: text.slice(at, at + chunk) });
        }
        await wait();
        feed.take({ type: "transcript.grew", agentId: "a" });
      }
      for (let n = 0; n < 60; n++) await settle();
      assert.deepEqual(printed.map((line) => line.slice(2)).filter(Boolean), expected);
      assert.deepEqual(feed.render(24), []);
    });
    await fc.assert(property, { seed: 1, numRuns: 150 });
  });
});

describe("a request in the conversation", () => {
  function request() {
    const state = { now: 0, answer: undefined as string | undefined, typed: "" };
    const dialogs = new Dialogs(
      () => undefined,
      () => state.now,
    );
    const choices = [..."ysan"].map((key) => ({ key, label: key, value: key }));
    const frame = (ms: number) => ((state.now += ms), dialogs.render(look(), 20, state.typed !== ""));
    return {
      state,
      frame,
      open: () =>
        void dialogs.choose({ title: "Run?", isRequest: true }, choices).then((key) => (state.answer = key)),
      press(...keys: string[]) {
        for (const typed of keys.flatMap((key) => dialogs.handleInput(key)))
          state.typed = typed === "\r" ? "" : state.typed + typed;
      },
    };
  }

  it("takes no answer from typing that began before it and goes on", async () => {
    const key = fc.constantFrom("y", "a", "s", "\r", "\x1b[B", "x", " ", "\x1b[200~y\r\x1b[201~");
    const typing = fc.array(fc.tuple(key, fc.nat(1999)), { maxLength: 40 });
    const property = fc.asyncProperty(typing, async (keys) => {
      const { state, frame, open, press } = request();
      press("x", "\r");
      open();
      frame(0);
      for (const [one, gapMs] of keys) {
        frame(gapMs);
        press(one);
      }
      await settle();
      assert.equal(state.answer, undefined);
    });
    await fc.assert(property, { seed: 1, numRuns: 200 });
  });

  it("takes a letter and Enter after a pause, but not Enter alone or a word", async () => {
    const { state, frame, open, press } = request();
    open();
    frame(0);
    frame(600);
    press("\r", "s", "a", "y");
    assert.equal(state.typed, "say");
    frame(60_000);
    press("y", "\r");
    frame(2000);
    await settle();
    assert.equal(state.answer, undefined);
    press("n", "\r");
    await settle();
    assert.equal(state.answer, "n");
  });
});
