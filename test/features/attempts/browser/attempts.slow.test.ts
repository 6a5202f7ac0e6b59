import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { scriptedAgent } from "../../../drivers/acp/support.js";
import { useWindow } from "../../../frontends/vscode/browser/support/window.js";
import { git, writeFiles } from "../../../support/scratch.js";
import { ATTEMPTS, byModel, CHECK, project, RIGHT, TASK, TEST } from "../support.js";

const EDITOR_AREA = { x: 348, y: 35, width: 932, height: 803 };

describe("attempts, from the installed .vsix", function () {
  const window = useWindow(this);
  const settingsFile = () => join(window.editor.env.SKEIN_HOME, "settings.json");
  after(() => window.editor && rmSync(settingsFile(), { force: true }));

  it("compares a wrong one, one that empties the test and an external agent's right one, and lands that", async () => {
    const cwd = project();
    const { entry } = scriptedAgent({ [TASK]: [{ edit: ["sum.js", RIGHT] }, { say: "It adds now." }] });
    const settings = { externalAgents: { other: entry }, checkCommand: CHECK };
    writeFiles(window.editor.env.SKEIN_HOME, { "settings.json": JSON.stringify(settings) });
    window.editor.model.script = byModel(ATTEMPTS);
    await window.open(cwd);
    await window.setKey();

    await window.run("Skein: Run Attempts");
    await window.answer("Run Attempts", TASK);
    for (const name of [/^other$/, /haiku/, /sonnet/]) await window.pick(name);
    await window.picture("attempts-entrants");
    await window.quickInput.getByRole("button", { name: "OK" }).click();
    await window.quickInput.getByText("Run Attempts: Check").waitFor();
    await window.page.keyboard.press("Enter");
    await window.dialog.getByText(/Skein cannot see what it does without asking/).waitFor();
    await window.picture("attempts-consent");
    await window.choose("Allow Once");

    const { wide } = window;
    const card = (name: string) => wide.getByRole("group", { name: new RegExp(`^Attempt \\d: .*${name}`) });
    await card("other").getByText("best").waitFor();
    await card("other").getByText("unknown").waitFor();
    await card("haiku").getByText("Check: fails").waitFor();
    await card("sonnet").getByText("Check: passes only with its own tests").waitFor();
    await card("sonnet").getByText("Tests: changed test/sum.js").waitFor();
    const boxes = await Promise.all(["other", "haiku", "sonnet"].map((name) => card(name).boundingBox()));
    assert.equal(new Set(boxes.map((box) => box!.y)).size, 1, "They stand side by side.");
    assert.ok(
      boxes.every((box) => box!.x >= boxes[0]!.x),
      "The best comes first.",
    );
    assert.equal(
      await wide.getByRole("button", { name: "Land…" }).count(),
      0,
      "Nothing lands them all at once.",
    );
    await card("haiku").getByText("Output").click();
    await card("haiku")
      .getByText(/AssertionError/)
      .waitFor();
    await window.inspect("attempts-wide", { everyTheme: true, webview: wide, clip: EDITOR_AREA });
    await window.inspect("attempts-sidebar");

    await card("other").getByRole("button", { name: "Diff" }).click();
    await window.editorShows("a + b");
    const inSidebar = window.sidebar.getByRole("group", { name: "Attempt 1: other" });
    await inSidebar.getByRole("button", { name: "Land", exact: true }).click();
    await inSidebar.getByText("landed").waitFor();
    await window.sidebar.getByRole("button", { name: "Restore" }).nth(1).waitFor();
    await window.picture("attempts-landed");
    assert.equal(git(cwd, "status", "--short"), " M sum.js");
    assert.deepEqual(
      ["sum.js", "test/sum.js"].map((path) => readFileSync(join(cwd, path), "utf8")),
      [RIGHT, TEST],
    );
    assert.equal(git(cwd, "branch", "--list", "skein/*"), "");
  });
});
