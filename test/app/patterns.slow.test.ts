import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fork, inBackground, notificationsIn, resultsOf, spawn } from "../support/dispatching.js";
import { folder, repository, worktreesIn } from "../support/scratch.js";
import { Story } from "../support/session.js";
import { byPrompt, call, calls, type Conversation } from "../support/stand-in.js";

// Each script passes on what real tools returned, so a result can only be right if every hand-over worked.
const read = (file_path: string) => call("Read", { file_path });
const write = (file_path: string, content: string) => call("Write", { file_path, content });
const contentOf = (own: Conversation) => own.results[0]!.text.replace(/^\s*\d+\t/gm, "").trim();
const reportOf = (own: Conversation) => own.results[0]!.text.split("\n\n[")[0]!;
const briefOf = (own: Conversation, pattern: RegExp) =>
  pattern.exec(own.userTexts.findLast((text) => pattern.test(text))!)![1]!;
const fromNotifications = (own: Conversation, tag: string) =>
  notificationsIn(own).map((text) => new RegExp(`<${tag}>(.*?)</${tag}>`).exec(text)![1]!);
const fileIn = (story: Story, name: string) => readFileSync(join(story.cwd, name), "utf8");

describe("the six patterns", () => {
  it("a worker pool: nine jobs, three at a time", async () => {
    const numbers = [1, 2, 3, 4, 5, 6, 7, 8, 9];
    const story = await Story.run(
      "Add them up",
      byPrompt({
        "Add them up": [
          calls(
            "Agent",
            numbers.map((n) => inBackground(`Report ${n}.txt`, { subagent_type: "Explore" })),
          ),
          (own) => `Sum: ${fromNotifications(own, "result").reduce((sum, text) => sum + Number(text), 0)}`,
        ],
        Report: [(own) => read(briefOf(own, /Report (\S+)/)), contentOf],
      }),
      {
        cwd: folder(Object.fromEntries(numbers.map((n) => [`${n}.txt`, `${n * n}\n`]))),
        settings: { maxConcurrent: 3 },
      },
    );
    assert.equal(story.end.result, "Sum: 285");
    assert.ok(story.api.peakInFlight <= 4);
  });

  it("a pipeline: explore, plan, implement", async () => {
    const story = await Story.run(
      "Shout the greeting",
      byPrompt({
        "Shout the": [
          call("Agent", spawn("Find the greeting", { subagent_type: "Explore" })),
          (own) => call("Agent", spawn(`Plan for ${reportOf(own)}`, { subagent_type: "Plan" })),
          (own) => call("Agent", spawn(`Carry out: ${reportOf(own)}`)),
          "Done.",
        ],
        "Find the": [call("Grep", { pattern: "hello" }), resultsOf],
        "Plan for": [
          (own) => read(briefOf(own, /Plan for (\S+)/)),
          (own) => `${own.calls[0]!.input.file_path} says ${contentOf(own).toUpperCase()}`,
        ],
        "Carry out": [
          (own) => read(briefOf(own, /out: (\S+)/)),
          (own) => write(briefOf(own, /out: (\S+)/), briefOf(own, /says (.*)/)),
          "Changed.",
        ],
      }),
      { cwd: folder({ "deep/greeting.txt": "hello there\n" }), allow: ["Edit"] },
    );
    assert.equal(fileIn(story, "deep/greeting.txt"), "HELLO THERE");
    assert.deepEqual(
      story.tree.agents.slice(1).map(({ agentType }) => agentType),
      ["Explore", "Plan", "general-purpose"],
    );
  });

  it("a supervisor with workers: it hands a failed part to another worker", async () => {
    const supervisor =
      "---\nname: supervisor\ndescription: Oversees workers\ntools: Agent\n---\nSee each part done.\n";
    const story = await Story.run(
      "Begin",
      byPrompt({
        Begin: [call("Agent", spawn("Oversee both", { subagent_type: "supervisor" })), reportOf],
        Oversee: [
          calls("Agent", [spawn("Make a.txt"), spawn("Sulk over b.txt")]),
          ({ results }) =>
            calls(
              "Agent",
              results
                .filter(({ isError }) => isError)
                .map(({ input }) => spawn(String(input.prompt).replace("Sulk over", "Make"))),
            ),
          "Both are made.",
        ],
        Make: [(own) => write(briefOf(own, /Make (\S+)/), "made"), "Made."],
        Sulk: [[]],
      }),
      { cwd: folder({ ".claude/agents/supervisor.md": supervisor }), allow: ["Edit"] },
    );
    assert.deepEqual(
      [fileIn(story, "a.txt"), fileIn(story, "b.txt"), story.end.result],
      ["made", "made", "Both are made."],
    );
    assert.deepEqual(
      story.tree.agents
        .filter(({ depth }) => depth === 2)
        .map(({ end }) => end?.status)
        .sort(),
      ["completed", "completed", "failed"],
    );
  });

  it("adversarial verification: a FAIL goes back to its author, and only the PASS lands", async () => {
    const command = `node -e 'require("assert").equal(require("./abs.cjs")(-2), 2)'`;
    const branchIn = (own: Conversation) => /branch (skein\/[\w-]+)/.exec(own.calls[0]!.text)![1];
    const story = await Story.run(
      "Begin",
      byPrompt({
        Begin: [
          call("Agent", spawn("Write abs", { name: "author", isolation: "worktree" })),
          (own) => {
            const last = own.calls.at(-1)!;
            const branches = [branchIn(own)];
            if (last.name === "Land") return last.text;
            if (last.text.startsWith("Verdict: PASS")) return call("Land", { branches });
            if (last.text.startsWith("Verdict: FAIL"))
              return call("SendMessage", { to: "author", message: "Negative numbers fail" });
            if (last.name === "SendMessage" && notificationsIn(own).length === 0) return "Waiting.";
            return call("Agent", spawn("Break it", { subagent_type: "verification", branches }));
          },
        ],
        "Write abs": [write("abs.cjs", "module.exports = (n) => n;\n"), "Written."],
        "Negative numbers": [write("abs.cjs", "module.exports = Math.abs;\n"), "Mended."],
        "Break it": [
          call("Bash", { command }),
          ({ results: [ran] }) => {
            const passed = !ran!.text.includes("AssertionError");
            return call("StructuredOutput", {
              verdict: passed ? "PASS" : "FAIL",
              checks: [{ command, passed, finding: "abs(-2)" }],
            });
          },
          "Checked.",
        ],
      }),
      { cwd: repository(), allow: ["Bash", "Edit", "Land"] },
    );
    assert.deepEqual(
      story.all("agent.verdict").map(({ verdict }) => verdict),
      ["FAIL", "PASS"],
    );
    assert.equal(fileIn(story, "abs.cjs"), "module.exports = Math.abs;\n");
  });

  it("fork and join: three forks write in worktrees, and land as one", async () => {
    const names = ["a", "b", "c"];
    const story = await Story.run(
      "Begin",
      byPrompt({
        Begin: [
          read("motto.txt"),
          calls(
            "Agent",
            names.map((name) => fork(`Copy it to ${name}.txt`, { isolation: "worktree" })),
          ),
          (own) => {
            const branches = fromNotifications(own, "branch");
            if (branches.length < 3) return "Waiting.";
            return own.calls.at(-1)!.name === "Land"
              ? "Joined."
              : call("Land", { branches, check: "cat a.txt b.txt c.txt" });
          },
        ],
        "Copy it": [
          (own, { calls: inherited }) =>
            write(briefOf(own, /it to (\S+)/), /\t(.*)/.exec(inherited[0]!.text)![1]!),
          "Scope: my copy",
        ],
      }),
      { cwd: repository({ "motto.txt": "together\n" }), allow: ["Bash", "Edit", "Land"] },
    );
    assert.deepEqual(
      names.map((name) => fileIn(story, `${name}.txt`)),
      ["together", "together", "together"],
    );
    assert.deepEqual(worktreesIn(story.options.env!.SKEIN_HOME!), []);
  });

  it("a chain of resumed agents: each takes up the other's answer with its own history", async () => {
    const tell = (to: string, message: string) => call("SendMessage", { to, message });
    const story = await Story.run(
      "Begin",
      byPrompt({
        Begin: [
          calls("Agent", [spawn("Keep 3", { name: "adder" }), spawn("Keep 10", { name: "scaler" })]),
          (own) => {
            const heard = fromNotifications(own, "result");
            const sent = own.calls.length - 2;
            if (heard.length < sent) return "Waiting.";
            return sent === 3
              ? heard.join()
              : sent === 1
                ? tell("scaler", `Multiply ${heard[0]}`)
                : tell("adder", `Add ${heard[1] ?? 1}`);
          },
        ],
        Keep: ["Kept."],
        Add: [
          (own, whole) => String(Number(briefOf(own, /Add (\d+)/)) + Number(briefOf(whole, /Keep (\d+)/))),
        ],
        Multiply: [
          (own, whole) =>
            String(Number(briefOf(own, /Multiply (\d+)/)) * Number(briefOf(whole, /Keep (\d+)/))),
        ],
      }),
    );
    assert.equal(story.end.result, "4,40,43");
    assert.equal(story.tree.agents.length, 3);
  });
});
