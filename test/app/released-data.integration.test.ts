import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { user } from "../support/cli.js";
import { releasedData } from "../support/released.js";
import { assertNoRejections, byPrompt, call, standIn, type StandIn } from "../support/stand-in.js";

function upgradedUser(api?: StandIn) {
  const data = releasedData();
  const { env, skein } = user(api, data.cwd);
  Object.assign(env, data.env);
  const succeed = async (...args: string[]) => {
    const run = await skein(...args);
    assert.equal(run.code, 0, run.stdout + run.stderr);
    return run;
  };
  return { ...data, succeed, read: (path: string) => readFileSync(join(data.cwd, path), "utf8") };
}

// A fixture is what a release wrote. Never change one: add another for each new format version.
describe("data that version 0.1.0 stored", () => {
  it("undoes its landing, restores its discarded worktree, and lands all three", async () => {
    const { cwd, worktrees, branches, succeed, read } = upgradedUser();
    assert.match((await succeed("worktrees")).stdout, /discarded-\w+ +discarded[^]*kept-\w+ +kept/);

    await succeed("undo");
    assert.equal(existsSync(join(cwd, "landed.txt")), false);
    await succeed("worktrees", "restore", branches.discarded);
    for (const [name, branch] of Object.entries(branches))
      assert.equal(readFileSync(join(worktrees, basename(branch), `logs/${name}.log`), "utf8"), "ignored\n");

    await succeed("land", ...Object.values(branches), "--check", `node -e 'require("left")'`);
    assert.deepEqual(["kept.txt", "landed.txt", "discarded.txt", "notes.txt", "README.md"].map(read), [
      "kept\n",
      "landed\n",
      "discarded\n",
      "untracked\n",
      "# Sample\n\nNot committed.\n",
    ]);
    assert.equal(read("node_modules/left/index.js"), 'module.exports = "left";\n');
  });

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
