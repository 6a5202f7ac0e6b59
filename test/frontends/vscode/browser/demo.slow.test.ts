import assert from "node:assert/strict";
import { folder, git } from "../../../support/scratch.js";
import { createSampleProject } from "../../../support/stand-in.js";
import { useWindow } from "./support/window.js";

describe("a newcomer", function () {
  const window = useWindow(this);

  it("is asked for a folder in an empty window, and can run the demo there", async () => {
    await window.open();
    await window.run("Skein: Dispatch Task");
    await window
      .notification("Skein works in a folder")
      .getByRole("button", { name: "Run the Demo" })
      .click();
    await window.sees("replies are scripted");
    await window.row("Coordinator, running").waitFor();
    await window.run("Skein: Stop All");
    await window.row("Coordinator, stopped").waitFor();
  });

  it("starts a real session beside a demo that is still playing", async () => {
    window.script({ "My own task": ["The real model answers."] });
    await window.open(folder());
    await window.setKey();
    await window.run("Skein: Run the Demo");
    await window.row("Coordinator, running").waitFor();
    await window.dispatch("My own task");
    await window.seesEnd("The real model answers.");
    await window.run("Skein: Show Previous Session");
    await window.sees("replies are scripted");
    await window.run("Skein: Stop All");
    await window.row("Coordinator, stopped").waitFor();
    await window.run("Skein: Remove API Key");
  });

  it("reads in the walkthrough that a key is needed, and that a chat subscription will not do", async () => {
    await window.run("Welcome: Open Walkthrough");
    await window.search("Get Started with Skein");
    await window.page.getByText("Set your API key").click();
    await window.page
      .getByText("Use a provider's key, the editor's own language models, or a local server.")
      .waitFor();
    await window.picture("walkthrough");
    await window.page.locator(".getting-started-step").getByRole("button", { name: "Set API Key" }).click();
    await window.quickInput.getByText("Skein: Set API Key").waitFor();
    await window.page.keyboard.press("Escape");
  });

  it("sees the demo play to a landed change after npm start, through a reload, and keeps a first task that has no key", async () => {
    const dir = await createSampleProject(folder());
    const { url, stop } = await window.editor.serve({ SKEIN_START: "demo" });
    await window.visit(url, dir);
    await window.sees("replies are scripted");
    await window.sees("3 running");
    await window.run("Developer: Reload Window");
    await window.sidebar
      .getByRole("group", { name: "Landing" })
      .getByText(/Landed \d+ files.*passed/)
      .waitFor({ timeout: 180_000 });
    await window.statusBar.getByText("Skein: completed").waitFor();
    await window.sees("PASS");
    await window.press("Show Changes");
    await window.page.getByRole("tab", { name: /Landed/ }).waitFor();
    await window.page.locator(".editor-instance .line-insert").first().waitFor();
    await window.picture("demo");
    await window.sees("Start Your Own Task");

    await window.run("Skein: Dispatch Task");
    await window.answer("Dispatch Task", "Now my own task");
    await window.sees("Skein needs an API key");
    await window.sidebar.locator("textarea:not(:placeholder-shown)").waitFor();
    assert.equal(await window.messageBox.inputValue(), "Now my own task");
    assert.match(git(dir, "status", "--short"), /src\/billing/);
    await window.page.goto("about:blank");
    await stop();
  });
});
