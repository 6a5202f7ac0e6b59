import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { repository, until, writeFiles } from "../../../support/scratch.js";
import { call } from "../../../support/stand-in.js";
import { useWindow } from "./support/window.js";

describe("the user's set-up", function () {
  const window = useWindow(this, {
    "security.workspace.trust.enabled": true,
    "skein.permissionDialogs": false,
  });
  const scout = (tools: string) =>
    `---\nname: scout\ndescription: Looks around\ntools: ${tools}\n---\nYou scout.\n`;
  const dir = repository({
    ".claude/agents/scout.md": scout("Read, Telepathy"),
    ".claude/settings.json": JSON.stringify({
      permissions: { allow: ["Bash(touch *)"], deny: ["Read(secret.txt)"] },
    }),
    "secret.txt": "hunter2",
    Makefile: "test:\n\tcat .env\n",
    ".gitignore": ".env\n",
  });

  before(async () => {
    await window.open(dir);
    await window.setKey();
  });

  it("ignores the project's allow rule until the folder is trusted", async () => {
    window.script({
      "Make a mark": [
        call("Bash", { command: "touch mark" }),
        ({ results }) => (results[0].isError ? "Refused." : "Made."),
      ],
    });
    await window.sees("This folder is not trusted");
    await window.write("Make a mark");
    // With dialogs off, the request is only in the sidebar.
    await window.press("Deny");
    await window.seesEnd("Refused.");
    assert.ok(!existsSync(join(dir, "mark")));

    await window.run("Skein: New Session");
    await window.press("Manage Trust");
    await window.page
      .locator(".workspace-trust-editor")
      .getByRole("button", { name: /^Trust/ })
      .first()
      .click();
    await window.sidebar.getByText("This folder is not trusted").waitFor({ state: "hidden" });
    await window.page.getByRole("button", { name: /^Close Modal Editor/ }).click();
    await window.write("Make a mark");
    await window.seesEnd("Made.");
  });

  it("attaches no file that a deny rule hides", async () => {
    window.editor.model.script = ({ body }) =>
      `Sent: ${JSON.stringify(body)
        .match(/hunter2|cat \.env/g)
        ?.join()}.`;
    await window.write("Read @secret.txt and @Makefile now");
    await window.seesEnd("Sent: cat .env.");
  });

  it("sets the project up from the welcome page, and finds the ignored file that the check needs", async () => {
    writeFiles(dir, { ".env": "KEY=1\n" });
    await window.run("Skein: New Session");
    await window.sees("Test the work before it lands");
    await window.inspect("set-up");
    await window.press("Set Up This Project…");
    await window.quickInput.getByText("The command that tests this project").waitFor();
    await window.picture("set-up-check");
    await window.quickInput.locator(".quick-input-box input").press("Enter");
    const result = window.notification("The check needs .env");
    await result.waitFor();
    await window.picture("set-up-result");
    await result.getByRole("button", { name: "Show Details" }).click();
    await window.editorShows(".worktreeinclude: .env");
    assert.ok(!existsSync(join(dir, ".worktreeinclude")));
    await result.getByRole("button", { name: "Save" }).click();
    await window.editorShows('"make test"');
    await window.sidebar.getByText("Test the work before it lands").waitFor({ state: "hidden" });
    assert.equal(readFileSync(join(dir, ".worktreeinclude"), "utf8"), "/.env\n");
  });

  it("shows the output of a check that fails during set-up, and keeps the saved one", async () => {
    await window.run("Skein: Set Up This Project");
    await window.answer("Set Up This Project", "cat absent.txt");
    await window
      .notification('"cat absent.txt" fails in your checkout')
      .getByRole("button", { name: "Show Details" })
      .click();
    await window.editorShows("cat: absent.txt");
    assert.match(readFileSync(join(dir, ".skein/settings.json"), "utf8"), /"make test"/);
  });

  it("shows an agent file's problem at its line, offers a quick fix, and drops it once the file is mended", async () => {
    await window.run("Problems: Focus on Problems View");
    const problem = window.page.locator(".markers-panel .monaco-list-row", { hasText: "Telepathy" });
    assert.match(await problem.innerText(), /Ln 4/);
    await problem.dblclick();
    await window.statusBar.getByText("Ln 4").waitFor();
    // The editor drops a request for fixes if the file's problems are published again meanwhile.
    const fix = window.page.locator(".action-widget").getByText("Fix with Skein");
    await until(async () => {
      if (!(await fix.isVisible())) await window.page.keyboard.press("Control+.");
      return fix.waitFor({ timeout: 3000 }).then(
        () => true,
        () => false,
      );
    });
    await window.page.keyboard.press("Enter");
    await window.sidebar.getByRole("button", { name: "Remove .claude/agents/scout.md:4" }).click();
    assert.match(await window.messageBox.inputValue(), /^Fix this problem: .*Telepathy/);

    writeFiles(dir, { ".claude/agents/scout.md": scout("Read") });
    await problem.waitFor({ state: "hidden" });
  });

  it("makes a new agent, and runs it", async () => {
    await window.run("Skein: New Agent");
    await window.answer("New Agent", "critic");
    await window.pick("For This Project");
    await window.editorShows("critic");

    window.editor.model.script = ({ system }) =>
      system.includes("Say what this agent does") ? "It reads well." : "The critic has reported.";
    await window.run("Skein: Run Agent");
    await window.pick("critic");
    await window.answer("Run critic", "Judge the README");
    await window.sidebar.getByRole("treeitem", { name: /done,.*It reads well/ }).waitFor();
    await window.seesEnd("The critic has reported.");
  });
});
