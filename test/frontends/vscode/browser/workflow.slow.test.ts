import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { deferred } from "../../../../src/platform/async.js";
import { repository } from "../../../support/scratch.js";
import { call, httpError } from "../../../support/stand-in.js";
import { workflow } from "../../../support/workflows.js";
import { useWindow } from "./support/window.js";

describe("a workflow in the editor", function () {
  const window = useWindow(this, { "skein.permissionDialogs": false });
  const script = workflow(
    `phase("Fix");
const fixed = await parallel(["cart", "taxes", "stock"].map((name) => () => agent("Repair " + name, { label: name })));
phase("Verify");
return await agent("Confirm the repairs");${"\n// A long script.".repeat(12)}`,
    "repair",
  );
  const dir = repository({
    ".claude/workflows/count.js": workflow(`return { counted: await agent("Count " + args) };`, "count"),
  });
  const section = () => window.sidebar.getByRole("region", { name: /^Workflow/ });
  const [stock, confirmation] = [deferred(), deferred()];
  let taxesFail = true;

  before(async () => {
    window.script({
      "Write a script": [call("Workflow", { script }), "It has started.", "The repairs are confirmed."],
      "Repair cart": ["Repaired."],
      "Repair taxes": [() => (taxesFail ? httpError(400, { message: "It was refused." }) : "Repaired.")],
      "Repair stock": [() => stock.promise.then(() => "Repaired.")],
      "Confirm the repairs": [() => confirmation.promise.then(() => "Confirmed.")],
      "Count sheep": ["Seven."],
    });
    await window.open(dir);
    await window.setKey();
  });

  it("starts no session for a command that does not exist, and keeps what was typed", async () => {
    await window.write("/nope");
    await window.notification("There is no command /nope").waitFor();
    await window.sidebar.locator("textarea:not(:placeholder-shown)").waitFor();
    assert.equal(await window.messageBox.inputValue(), "/nope");
    await window.sees("One large task");
    await window.messageBox.fill("");
    await window.run("Notifications: Clear All Notifications");
  });

  it("shows the coordinator's script before it runs", async () => {
    await window.dispatch("Write a script");
    await window.press(/^Read all \d+ lines/);
    await window.editorShows('phase("Verify");');
    assert.ok(!window.editor.api.requests.some(({ firstText }) => firstText.includes("Repair cart")));
    await window.press("Allow Once");
  });

  it("shows each phase's counts and cost, the failure and an estimate, and retries one agent", async () => {
    await section().getByText("1 of 3 done, 1 failed").waitFor();
    await section()
      .getByRole("listitem")
      .filter({ hasText: /Fix\s*1\/3\s*\$0\.\d+/ })
      .waitFor();
    await section()
      .getByText(/1 agent left: about/)
      .waitFor();
    await section().getByText("It was refused.").waitFor();
    await window.inspect("workflow");
    taxesFail = false;
    await window.press("Retry taxes");
    await section().getByText("2 of 3 done", { exact: true }).waitFor();
  });

  it("pauses, starts nothing new meanwhile, and resumes", async () => {
    await section().getByRole("button", { name: "Pause" }).click();
    await section().getByText("Paused:").waitFor();
    stock.resolve();
    await window.statusBar.getByText("Skein: paused").waitFor();
    assert.ok(!window.editor.api.requests.some(({ firstText }) => firstText.includes("Confirm the repairs")));
    await section().getByRole("button", { name: "Resume" }).click();
    await section().locator("[aria-current=step]", { hasText: "Verify" }).waitFor();
    confirmation.resolve();
    await window.seesEnd("The repairs are confirmed.");
  });

  it("saves the script", async () => {
    await section().getByRole("button", { name: "Save Workflow…" }).click();
    await window.pick("For This Project");
    await section().getByText("Saved as").waitFor();
    assert.equal(readFileSync(join(dir, ".claude/workflows/repair.js"), "utf8"), script);
  });

  it("runs a saved one after showing it, and shows its result where the coordinator's would be", async () => {
    await window.run("Skein: Run Workflow");
    await window.search("count");
    await window.editorShows('agent("Count "');
    await window.answer("Run count", "sheep");
    await window.seesEnd(/"counted":\s*"Seven\."/);
    await window.inspect("workflow-result");
  });

  it("asks whose rules to show, once the window has a second folder", async () => {
    const rules = JSON.stringify({ permissions: { deny: ["Read(over-there/**)"] } });
    const other = repository({ ".claude/settings.json": rules, "over-there/notes.txt": "" });
    await window.run("Skein: Close Session");
    await window.sees("One large task");
    await window.run("View: Show Explorer");
    await window.run("Workspaces: Add Folder to Workspace");
    await window.chooseFolder(other, "over-there");
    await window.page.locator(".explorer-item", { hasText: basename(other) }).waitFor();
    await window.showSidebar();
    await window.sidebar.getByLabel("Folder").waitFor();
    await window.run("Skein: Show Permission Rules");
    await window.pick(basename(other));
    await window.quickInput.getByText("Read(over-there/**)").waitFor();
  });
});
