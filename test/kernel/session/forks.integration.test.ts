import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fork, notificationsIn, resultsOf } from "../../support/dispatching.js";
import { folder, repository } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import {
  byPrompt,
  cacheShare,
  call,
  calls,
  delay,
  say,
  stopWith,
  think,
  type Request,
} from "../../support/stand-in.js";

const SONNET_USD_PER_TOKEN = 2e-6;
const files = Object.fromEntries(
  [0, 1, 2, 3, 4].map((n) => [`${n}.txt`, `line of file ${n}, with enough words\n`.repeat(1100)]),
);
const readAll = calls(
  "Read",
  Object.keys(files).map((file_path) => ({ file_path })),
);
const isFork = ({ raw }: Request) => raw.includes("<fork-rules>");

function assertCheap(requests: Request[]) {
  const sum = (of: (request: Request) => number) =>
    requests.reduce((total, request) => total + of(request), 0);
  for (const request of requests)
    assert.ok(cacheShare(request) >= 0.95, `read ${cacheShare(request)} from the cache`);
  assert.ok(
    sum(({ inputCostUsd }) => inputCostUsd) <=
      0.12 * sum(({ promptTokens }) => promptTokens) * SONNET_USD_PER_TOKEN,
  );
}

describe("forks", () => {
  for (const isolation of [undefined, "worktree"]) {
    it(`sixteen of a 50,000-token parent repeat its bytes and read them from the cache${isolation ? ", in worktrees" : ""}`, async () => {
      const directives = Array.from({ length: 16 }, (_, n) => fork(`Take part ${n}.`, { isolation }));
      const story = await Story.run(
        "Begin",
        byPrompt({
          Begin: [
            [think("Read first."), readAll],
            [think("Now split."), calls("Agent", directives)],
            "Waiting.",
          ],
          "Take part": [[delay(50), say("Scope: my part")]],
          "Wake it": [call("SendMessage", { to: "agent-7", message: "One more thing" }), "Waiting."],
          "One more thing": ["Scope: one more"],
        }),
        { cwd: repository(files) },
      );
      const parent = story.api.requests[1]!;
      const forks = story.api.requests.filter(isFork);
      assert.ok(parent.promptTokens >= 50_000);
      assert.equal(forks.length, 16);
      assertCheap(forks);
      // Only the first writes the part that they share.
      assert.equal(forks.filter(({ usage }) => usage.cache_creation_input_tokens > 0).length, 1);

      const inherited = parent.raw.slice(0, parent.raw.lastIndexOf('],"max_tokens"'));
      const upToLastBlock = ({ raw }: Request) => raw.slice(0, raw.lastIndexOf('{"type":"text"'));
      assert.ok(inherited.includes("line of file 4") && inherited.includes('"tools":['));
      assert.ok(forks.every(({ raw }) => raw.startsWith(inherited)));
      assert.equal(new Set(forks.map(upToLastBlock)).size, 1);
      assert.equal(
        new Set(forks.map(({ userTexts }) => /Take part \d+\.$/.exec(userTexts.at(-1)!)![0])).size,
        16,
      );
      assert.equal(notificationsIn(story.api.requests.findLast((request) => !isFork(request))!).length, 16);

      await story.finish("Wake it");
      const woken = story.api.requests.findLast(isFork)!;
      assert.match(woken.lastText, /One more thing/);
      assertCheap([woken]);
      assert.deepEqual([story.all("agent.cacheMissed"), story.api.rejections], [[], []]);
      const transcript = join(story.options.env!.SKEIN_HOME!, "sessions", story.session.id, "agent-7.jsonl");
      assert.ok(readFileSync(transcript).length < 10_000, "a fork's transcript does not copy its parent's");
    });
  }

  it("is refused Agent before and after it compacts, and a coordinator's other tools", async () => {
    const again = call("Agent", fork("Fork again"));
    const story = await Story.run("Begin", (request) => {
      if (!isFork(request)) return request.turns === 0 ? call("Agent", fork("Try it")) : "Waiting.";
      if (request.lastText.includes("replaced by a summary")) return "My notes.";
      if (request.firstText.includes("My notes.")) return request.turns === 0 ? again : resultsOf(request);
      if (request.turns > 1) return stopWith("model_context_window_exceeded");
      return [again, call("AskUserQuestion", { questions: [] })];
    });
    const before = story.api.requests.find((request) => isFork(request) && request.turns === 2)!;
    assert.ok(before.tools.includes("Agent"));
    assert.match(resultsOf(before), /A fork cannot dispatch[^]*may not call AskUserQuestion/);
    assert.equal(story.all("agent.compacted").length, 1);
    assert.match(story.agent("Try it").end!.result, /A fork cannot dispatch/);
    assert.equal(story.tree.agents.length, 2);
  });

  it("is refused by the marker in a history alone", async () => {
    const story = await Story.run("<fork-rules>", (request) =>
      request.turns === 0 ? call("Agent", fork("x")) : resultsOf(request),
    );
    assert.match(story.end.result, /A fork cannot dispatch/);
  });

  it("edits what its parent read, by the parent's path, in its own worktree only", async () => {
    const cwd = repository({ "a.txt": "old\n" });
    const story = await Story.run(
      "Begin",
      byPrompt({
        Begin: [
          call("Read", { file_path: "a.txt" }),
          call("Agent", fork("Change it", { isolation: "worktree" })),
          "Waiting.",
        ],
        "Change it": [
          call("Edit", { file_path: join(cwd, "a.txt"), old_string: "old", new_string: "new" }),
          resultsOf,
        ],
      }),
      { cwd },
    );
    const { path, branch } = story.agent("Change it").worktree!;
    assert.deepEqual(
      [cwd, path].map((dir) => readFileSync(join(dir, "a.txt"), "utf8")),
      ["old\n", "new\n"],
    );
    assert.ok(notificationsIn(story.api.requests.at(-1)!)[0]!.includes(`<branch>${branch}</branch>`));
  });

  it("is flagged, with the cause, when it misses the cache", async () => {
    let now = 0;
    const story = await Story.run(
      "Begin",
      byPrompt({
        Begin: [() => call("Agent", fork("Late")), "Waiting."],
        Late: ["Done."],
      }),
      { cwd: folder(), api: { now: () => (now += 600_000) } },
    );
    assert.match(story.agent("Late").cacheMiss!, /no entry for its prefix/);
  });

  it("fails after 200 turns, and names the setting", async () => {
    const story = await Story.run(
      "Begin",
      byPrompt({
        Begin: [call("Agent", fork("Circle")), "Waiting."],
        // Each call differs, because an agent that repeats the same call is stopped much earlier.
        Circle: [
          ({ turns }) => call("TodoWrite", { todos: [{ content: `Step ${turns}`, status: "pending" }] }),
        ],
      }),
      { api: { keepRequests: false } },
    );
    const { end, toolUses } = story.agent("Circle");
    assert.deepEqual([end!.status, toolUses], ["failed", 200]);
    assert.match(end!.result, /turn limit of 200 \(the "forkTurns" setting\)/);
  });

  it("starts from its brief alone when forks are turned off", async () => {
    const story = await Story.run(
      "Begin",
      byPrompt({ Begin: [call("Agent", fork("Dig")), "Done."], Dig: ["Dug."] }),
      { settings: { forks: false } },
    );
    assert.deepEqual(
      [story.agent("Dig").path, story.agent("Dig").agentType],
      ["foreground", "general-purpose"],
    );
  });
});
