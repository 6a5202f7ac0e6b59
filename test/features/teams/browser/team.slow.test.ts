import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { folder, repository } from "../../../support/scratch.js";
import { call, calls, hang } from "../../../support/stand-in.js";
import { createTeam, send, setStatus, teammate } from "../support/teams.js";
import { useWindow } from "../../../frontends/vscode/browser/support/window.js";

describe("a team in the editor's terminals", function () {
  const window = useWindow(this);
  const dir = repository({ ".skein/settings.json": JSON.stringify({ teammateBackend: "auto" }) });
  const notes = folder();
  const team = () => window.sidebar.getByRole("region", { name: "Team" });
  const member = (name: string) => team().getByRole("button", { name: new RegExp(name.replace(",", " ?,")) });
  const task = (subject: string) => team().getByRole("listitem").filter({ hasText: subject });
  const terminal = () => window.page.locator(".terminal-wrapper.active");
  const terminalTab = (name: string) => window.page.locator(".terminal-tabs-entry", { hasText: name });

  before(async () => {
    await window.open(dir);
    await window.setKey();
    const tasks = [
      { subject: "Reproduce the rounding fault", owner: "tester" },
      { subject: "Fix <b>rounding</b> in every invoice total", owner: "author", blockedBy: ["1"] },
      { subject: "Review the fix", owner: "reviewer", blockedBy: ["2"] },
      { subject: "Update the changelog", blockedBy: ["2", "3"] },
    ];
    const members = [
      teammate("author", "Stand by"),
      teammate("tester", "Stand by"),
      teammate("reviewer", "Plan first", { mode: "plan" }),
    ];
    window.script({
      "Fix the rounding": [
        [createTeam, calls("Agent", members), calls("TaskCreate", tasks)],
        "The team is at work.",
      ],
      "Stand by": ["Standing by."],
      "Plan first": [
        call("ExitPlanMode", { plan: "Read the diff, then try totals that end in half a cent." }),
        "Waiting.",
      ],
      plan_approval_request: ["I will answer when there is a fix."],
      "Task 1 is yours": [
        [send("author", "It fails for 0.615, which rounds down."), setStatus("1", "completed")],
        "Reproduced.",
      ],
      "Task 2 is yours": [setStatus("2", "in_progress"), hang],
      "It fails for": [setStatus("2", "in_progress"), hang],
      "Make a mark": [call("Bash", { command: "touch mark" }), "The mark is made."],
      "Ask for notes": [
        send("team-lead", { type: "permission_request", path: notes, tools: ["Edit"] }),
        "Asked.",
      ],
      "Still there": ["Still here."],
      "Task 2 is free": ["It is not for me."],
    });
    await window.dispatch("Fix the rounding");
  });

  it("shows the members, who is idle, the board and the messages", async () => {
    await task("Fix <b>rounding</b>").getByRole("img", { name: "in progress" }).waitFor();
    for (const name of ["author, running", "tester, idle", "reviewer, idle, its plan is not yet approved"])
      await member(name).waitFor();
    await team().getByText("1 of 4 done").waitFor();
    await task("Update the changelog").getByText("after 2, 3").waitFor();
    await window.sidebar.locator(".conversation").getByText("Submits a plan: Read the diff").waitFor();
    await window.inspect("team-board", { everyTheme: true });

    await team().getByRole("tab", { name: "Board" }).press("ArrowRight");
    await team().getByText("It fails for 0.615").waitFor();
    await team().getByText("Submits a plan: Read the diff").waitFor();
    await window.inspect("team-messages");
  });

  it("shows a teammate's work in its terminal, takes a message there, and asks in the leader's modal", async () => {
    await terminalTab("tester").click();
    await terminal().getByText("Reproduced.").waitFor();
    await terminal().click();
    await window.page.keyboard.type("Make a mark\n");
    await window.notification("Coordinator › tester").getByRole("button", { name: "Show Request" }).click();
    await window.dialog.getByText("Coordinator › tester").waitFor();
    await window.choose("Allow Once");
    await terminal().getByText("The mark is made.").waitFor();
    assert.ok(existsSync(join(dir, "mark")));
    await window.picture("team-terminals");
  });

  it("lists a path that the user has allowed, until it is taken back", async () => {
    await member("tester, idle").click();
    await window.write("Ask for notes");
    await window.sidebar.getByRole("radio", { name: /Allow for the team/ }).check();
    await window.press("Answer");
    await window.messageBox.press("Escape");
    await team().getByRole("tab", { name: "Paths" }).click();
    await team().getByText("Edit · asked by tester").waitFor();
    await window.inspect("team-paths");
    await window.press("Take Back");
    await team().getByRole("tab", { name: "Paths" }).waitFor({ state: "hidden" });
  });

  it("shows a teammate whose terminal is killed as failed, with its task back on the board", async () => {
    await terminalTab("author").click();
    await window.run("Terminal: Kill the Active Terminal Instance");
    await member("author, failed").waitFor();
    await task("Fix <b>rounding</b>").getByRole("img", { name: "ready" }).waitFor();
    await window.statusBar.getByText("Skein: completed").waitFor();
  });

  it("brings the team back after a reload, and a terminal when its teammate is woken", async () => {
    const reloaded = window.page.waitForEvent("load");
    await window.run("Developer: Reload Window");
    await reloaded;
    await member("tester, idle").click();
    await window.write("Still there?");
    await terminal().getByText("Still here.").waitFor();
  });
});
