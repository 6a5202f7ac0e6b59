import assert from "node:assert/strict";
import { folder, writeFiles } from "../../../support/scratch.js";
import { call, standIn, type Step } from "../../../support/stand-in.js";
import { useWindow } from "./support/window.js";

describe("bad input", function () {
  const window = useWindow(this);
  const dir = folder({ ".skein/settings.json": JSON.stringify({ maxAttempts: 2, retryDelayMs: 1 }) });
  const echo: Step = ({ results }) => `Result: ${results[0].text}`;
  const isolate = [
    call("Agent", {
      description: "edit",
      prompt: "Edit",
      subagent_type: "general-purpose",
      isolation: "worktree",
    }),
    echo,
  ];

  before(() => window.open(dir));

  it("asks for a task when it is empty", async () => {
    await window.run("Skein: Dispatch Task");
    await window.answer("Dispatch Task", "  ");
    await window.quickInput.getByText("Describe the task first.").waitFor();
    await window.page.keyboard.press("Escape");
  });

  it("asks for a key when there is none, and keeps the task", async () => {
    await window.run("Skein: Remove API Key");
    await window.run("Skein: Dispatch Task");
    await window.answer("Dispatch Task", "Say hello");
    await window
      .notification("needs an Anthropic API key")
      .getByRole("button", { name: "Set API Key" })
      .click();
    await window.sees("Skein needs an API key");
    await window.picture("no-key");
    await window.answer("Set API Key", "a-wrong-key");
    await window.sidebar.getByText("Skein needs an API key").waitFor({ state: "hidden" });
    assert.equal(await window.messageBox.inputValue(), "Say hello");
  });

  it("says that a key is wrong, and goes on with the same task once it is right", async () => {
    window.script({ "Say hello": ["Hello."] });
    await window.press("Send");
    await window.sidebar.getByRole("group", { name: "Failure" }).getByText(/key/).first().waitFor();
    await window.press("Set API Key");
    await window.answer("Set API Key", window.editor.api.apiKey);
    await window.quickInput.waitFor({ state: "hidden" });
    await window.press("Retry");
    await window.seesEnd("Hello.");
  });

  it("shows malformed tool input as a failed call, and goes on", async () => {
    window.script({ "Read badly": [call("Read", { file_path: 7 }), echo] });
    await window.dispatch("Read badly");
    await window.seesEnd(/Result: .*file_path/s);
    await window.sidebar.getByRole("img", { name: "Failed" }).waitFor();
  });

  it("says what to do in a folder that is not a repository", async () => {
    window.script({ Isolate: isolate });
    await window.dispatch("Isolate it");
    await window.seesEnd(/Result: .*git init/s);
  });

  it("says what to do where there is no git", async () => {
    writeFiles(dir, { ".claude/settings.json": JSON.stringify({ env: { PATH: folder() } }) });
    await window.dispatch("Isolate it again");
    await window.seesEnd(/Result: .*Install/is);
  });

  it("names a broken settings file and its line, and keeps the task", async () => {
    await window.run("Skein: New Session");
    writeFiles(dir, { ".claude/settings.json": '{\n  "permissions": {"deny": [}\n' });
    await window.write("Say hello again");
    await window.notification(/settings\.json:2/).waitFor();
    await window.sidebar.locator("textarea:not(:placeholder-shown)").waitFor();
    assert.equal(await window.messageBox.inputValue(), "Say hello again");
    writeFiles(dir, { ".claude/settings.json": "{}" });
  });

  it("names an endpoint that cannot be reached, and goes on once the setting is mended", async () => {
    const gone = await standIn(() => "Never said.");
    await gone.close();
    window.script({ "Say hello": ["Hello at last."] });
    await window.saveSettings({ "skein.baseUrl": gone.url });
    await window.press("Send");
    await window.sidebar.getByRole("group", { name: "Failure" }).getByText(new URL(gone.url).host).waitFor();

    await window.saveSettings({ "skein.baseUrl": window.editor.api.url });
    await window.press("Retry");
    await window.seesEnd("Hello at last.");
  });
});
