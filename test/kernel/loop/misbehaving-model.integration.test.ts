import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pausedByFault } from "../../../src/protocol/status.js";
import { resultsOf, spawn } from "../../support/dispatching.js";
import { folder, until } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { blocks, byPrompt, call, calls, recorded, steps, think } from "../../support/stand-in.js";

const withId = (name: string, input: object, id = "call_0") => blocks({ type: "tool_use", id, name, input });
const read = (file_path: string) => call("Read", { file_path });

describe("an endpoint whose call ids are not unique", () => {
  it("gets a result for each call, within one reply and across replies", async () => {
    const append = (word: string, id?: string) =>
      withId("Bash", { command: `echo ${word} | tee -a log` }, id);
    const story = await Story.run(
      "Begin",
      steps([append("one"), append("two")], [append("three"), append("four", "")], ({ calls: made }) =>
        made.map(({ text }) => text.trim()).join(" "),
      ),
      { allow: ["Bash", "Edit"] },
    );
    assert.equal(story.end.result, "one two three four");
    assert.equal(readFileSync(join(story.cwd, "log"), "utf8"), "one\ntwo\nthree\nfour\n");
  });

  it("starts an agent for each dispatch, even with one id and one brief", async () => {
    const dispatch = withId("Agent", spawn("Count"));
    const story = await Story.run("Begin", byPrompt({ Begin: [dispatch, dispatch, "Done."], Count: ["1"] }));
    assert.equal(story.tree.agents.length, 3);
  });
});

describe("an agent that repeats itself", () => {
  const warningsIn = (story: Story) =>
    story.api.requests.at(-1)!.userTexts.filter((text) => text.includes("repeated earlier calls"));

  it("is told, then paused, and goes on with the user's advice", async () => {
    const story = await Story.open(byPrompt({ Begin: [read("missing.txt")], "Give up": ["Given up."] }), {
      interactive: true,
    });
    await story.say("Begin");
    const [paused] =
      (await until(() => pausedByFault(story.tree).length > 0 && pausedByFault(story.tree))) || [];
    assert.match(paused!.hold!.reason, /repeated earlier calls \(Read\) for 8 turns/);
    assert.equal(story.api.requests.length, 9);
    assert.match(story.api.requests[4]!.lastText, /for 3 turns.*Try something different/);
    assert.equal(warningsIn(story).length, 1);
    assert.equal((await story.finish("Give up")).result, "Given up.");
    assert.equal(story.api.requests.length, 10);
  });

  it("fails where nobody can be told, also when it alternates and its errors hold a time", async () => {
    const failing = call("Bash", { command: "echo failed at $(date +%N); exit 1" });
    const { end } = await Story.run("Begin", ({ turns }) => (turns % 2 ? failing : read("missing.txt")), {
      allow: ["Bash"],
    });
    assert.deepEqual([end.status, /repeated earlier calls/.test(end.result)], ["failed", true]);
  });

  it("is left alone while it tries new things between the same failing call", async () => {
    const story = await Story.run("Begin", ({ turns }) =>
      turns > 20 ? "Done." : read(turns % 2 ? "missing.txt" : `other-${turns}.txt`),
    );
    assert.deepEqual([story.end.status, warningsIn(story)], ["completed", []]);
  });
});

describe("a conversation with many images", () => {
  function png(height: number) {
    const header = Buffer.alloc(32);
    header.write("\x89PNG\r\n\x1a\n", "latin1");
    header.writeUInt32BE(100, 16);
    header.writeUInt32BE(height, 20);
    return header;
  }

  it("still shows new ones after the service refuses an early tall one", async () => {
    const names = Array.from({ length: 22 }, (_, n) => `${n}.png`);
    const cwd = folder(Object.fromEntries(names.map((name, n) => [name, png(n === 0 ? 5000 : 100 + n)])));
    const many = calls(
      "Read",
      names.slice(1, 20).map((file_path) => ({ file_path })),
    );
    const story = await Story.open(
      steps(
        read("0.png"),
        [think("More."), many],
        [think("Next."), read("20.png")],
        read("21.png"),
        resultsOf,
      ),
      { cwd },
    );
    await story.finish("Begin");
    const { raw } = story.api.requests.at(-1)!;
    for (const height of [120, 121]) assert.ok(raw.includes(png(height).toString("base64")));
    assert.equal(story.api.rejections.length, 1);
  });
});

describe("a tool input that is nested too deeply", () => {
  function streamWith(depth: number) {
    const usage = { input_tokens: 10, output_tokens: 1 };
    const partial_json = `{"todos":${"[".repeat(depth)}${"]".repeat(depth)}}`;
    const events = [
      { type: "message_start", message: { id: "msg_1", role: "assistant", content: [], usage } },
      {
        type: "content_block_start",
        index: 0,
        content_block: { type: "tool_use", id: "t", name: "TodoWrite", input: {} },
      },
      { type: "content_block_delta", index: 0, delta: { type: "input_json_delta", partial_json } },
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason: "tool_use" }, usage },
      { type: "message_stop" },
    ];
    return recorded(
      events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(""),
    );
  }

  for (const depth of [2000, 20_000])
    it(`is one request and a clear error at ${depth} levels`, async () => {
      const { end, api } = await Story.run("Begin", () => streamWith(depth));
      assert.deepEqual([end.status, api.requests.length], ["failed", 1]);
      assert.match(end.result, /nested more than 200 levels deep/);
    });
});
