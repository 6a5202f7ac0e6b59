import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { upgradedUser } from "../../support/released.js";
import { git, repository } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { assertNoRejections, byPrompt, call, calls, standIn } from "../../support/stand-in.js";
import { createTeam, teammate } from "./support/teams.js";

describe("a session that closes with idle teammates", () => {
  it("commits their work and removes their unchanged worktrees, and they go on when it is resumed", async () => {
    const members = ["Write", "Look"].map((task) => teammate(task, task, { isolation: "worktree" }));
    const write = call("Write", { file_path: "a.txt", content: "a" });
    const script = byPrompt({
      Begin: [[createTeam, calls("Agent", members)], "Done."],
      Look: ["Seen."],
      Write: [write, "Done."],
    });
    const story = await Story.run("Begin", script, { cwd: repository() });
    const [writer, looker] = [story.agent("Write").worktree!, story.agent("Look").worktree!];
    await story.reopen();
    assert.deepEqual(
      [git(story.cwd, "show", `${writer.branch}:a.txt`), existsSync(looker.path)],
      ["a", false],
    );
    await story.finish(() => story.say("Write", "Look"));
    assert.deepEqual(
      [looker.path, story.cwd].map((dir) => existsSync(join(dir, "a.txt"))),
      [true, false],
    );
  });
});

describe("data that version 0.1.0 stored", () => {
  it("resumes its team, with the board, the roster and the cap from its settings", async () => {
    const api = await standIn(
      byPrompt({
        "Go on": [
          [call("TaskList"), call("SendMessage", { to: "ada", message: "Are you there" })],
          ({ results }) => results[0]?.text ?? "Done.",
        ],
        "Are you there": ["Here."],
      }),
    );
    const { sessions, succeed } = upgradedUser(api);
    const { stdout, stderr } = await succeed("resume", sessions.team, "Go on");
    assert.match(stdout + stderr, /#2 \[pending; waits for 1\] Test the parser/);
    assert.match(stdout + stderr, /of \$7\.00/);
    const teammate = api.requests.find(({ lastText }) => lastText.includes("Are you there"));
    assert.match(teammate!.firstText, /Your name is ada/);
    assertNoRejections(api);
  });
});
