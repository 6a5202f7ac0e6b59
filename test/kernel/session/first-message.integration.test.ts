import assert from "node:assert/strict";
import { spawn } from "../../support/dispatching.js";
import { repository, writeFiles } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { byPrompt, call } from "../../support/stand-in.js";

describe("an agent's first request", () => {
  it("has the branch, the status, the check and the mode, and none of them in the system prompt", async () => {
    const cwd = repository();
    writeFiles(cwd, { "README.md": "Edited\n" });
    for (let n = 10; n < 50; n++) writeFiles(cwd, { [`né-${n}.txt`]: "" });
    const settings = { checkCommand: "make verify", permissionMode: "acceptEdits" } as const;
    const [request] = (await Story.run("Begin", () => "Done.", { cwd, settings })).api.requests;
    assert.match(request!.firstText, /began: main\nUncommitted changes:\n M README\.md\n\?\? né-10\.txt\n/);
    assert.match(request!.firstText, /né-38\.txt\n… and 11 more/);
    assert.match(request!.firstText, /check, which must pass before work lands: make verify/);
    assert.match(request!.firstText, /Permission mode: acceptEdits\..* Nobody is there to approve/);
    assert.doesNotMatch(request!.system, /make verify|README\.md|acceptEdits/);
  });

  it("asks only the coordinator for a plan in plan mode", async () => {
    const story = await Story.run(
      "Begin",
      byPrompt({
        Begin: [
          [call("Agent", spawn("Survey", { subagent_type: "Explore" })), call("Agent", spawn("Count"))],
          "Done.",
        ],
        Survey: ["Seen."],
        Count: ["Counted."],
      }),
      { settings: { permissionMode: "plan" } },
    );
    assert.match(story.lastOf("Begin").firstText, /give your plan/);
    for (const brief of ["Survey", "Count"]) {
      assert.match(story.lastOf(brief).firstText, /You cannot change anything/);
      assert.doesNotMatch(story.lastOf(brief).firstText, /your plan/);
    }
  });

  it("offers no tool that cannot work with the user's set-up", async () => {
    const toolsWith = async (options: object) =>
      (await Story.run("Begin", () => "Done.", options)).api.requests[0]!.tools;
    const all = await toolsWith({ cwd: repository(), interactive: true, deny: ["Bash(rm *)"] });
    const few = await toolsWith({ deny: ["WebFetch"] });
    assert.ok(all.includes("Bash"));
    assert.deepEqual(
      all.filter((name) => !few.includes(name)),
      [
        "AskUserQuestion",
        "EnterPlanMode",
        "EnterWorktree",
        "ExitPlanMode",
        "ExitWorktree",
        "Land",
        "WebFetch",
      ],
    );
  });
});
