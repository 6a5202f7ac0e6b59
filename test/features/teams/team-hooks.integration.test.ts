import assert from "node:assert/strict";
import { inputsOf, on, record, withHooks } from "../../support/hooks.js";
import { Story } from "../../support/session.js";
import { byPrompt, call } from "../../support/stand-in.js";
import { createTeam, teammate } from "./support/teams.js";

describe("hooks in a team", () => {
  it("guard the task board, and keep a teammate from going idle", async () => {
    const options = withHooks({
      TaskCreated: on("grep -q TICKET || { echo 'Name a ticket' >&2; exit 2; }"),
      TaskCompleted: on("echo 'Tests fail' >&2; exit 2"),
      TeammateIdle: on(`${record}; [ -e seen ] || { touch seen; echo 'Tidy up' >&2; exit 2; }`),
    });
    const board = [
      call("TaskCreate", { subject: "a" }),
      call("TaskCreate", { subject: "TICKET-1" }),
      call("TaskUpdate", { taskId: "1", status: "completed" }),
    ];
    const story = await Story.run(
      "Begin",
      byPrompt({
        Begin: [
          board,
          [
            call("TaskUpdate", { taskId: "1", status: "deleted" }),
            createTeam,
            call("Agent", teammate("ann", "Stand by")),
          ],
          "Done.",
        ],
        "Stand by": ["Here."],
        "Tidy up": ["Tidied."],
      }),
      options,
    );
    assert.deepEqual(
      story.api.requests[1]!.results.map(({ text, isError }) => isError && text),
      ["Name a ticket", false, "Tests fail"],
    );
    assert.deepEqual(
      inputsOf(story).map(({ teammate_name }) => teammate_name),
      ["ann", "ann"],
    );
  });
});
