import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Locator } from "playwright-core";
import { DOUBLE_CLICK_MS, TYPING_PAUSE_MS } from "../../../../src/protocol/request-display.js";
import { deferred } from "../../../../src/platform/async.js";
import { repository, until } from "../../../support/scratch.js";
import { call, type Step } from "../../../support/stand-in.js";
import { useWindow } from "./support/window.js";

describe("only a deliberate act answers a request", function () {
  const window = useWindow(this, { "editor.quickSuggestions": { other: "off" } });
  const dir = repository({ "notes.txt": "" });
  const groups = ["editor", "terminal", "palette", "composer", "clicks"];
  const mayAsk = Object.fromEntries(groups.map((group) => [group, deferred<void>()]));
  const agents = groups.flatMap((group) => [1, 2].map((n) => ({ group, name: `${group}${n}` })));
  const marks = () => readdirSync(dir).filter((name) => name.endsWith(".mark"));
  const cards = () => window.sidebar.getByRole("group", { name: /^Request to/ });
  const longPause = () => window.page.waitForTimeout(TYPING_PAUSE_MS + DOUBLE_CLICK_MS);

  /** Types without a break while the group's two agents ask, and for longer than any pause that Skein waits for. */
  async function typeThroughRequests(group: string, words: string) {
    const expected = (await cards().count()) + 2;
    let typed = "";
    const type = async () => {
      await window.page.keyboard.type(words, { delay: 20 });
      typed += words;
    };
    await type();
    mayAsk[group].resolve();
    await until(async () => (await type(), (await cards().count()) === expected));
    for (const end = Date.now() + TYPING_PAUSE_MS + DOUBLE_CLICK_MS; Date.now() < end;) await type();
    assert.deepEqual([await window.dialog.count(), await cards().count(), marks()], [0, expected, []]);
    return typed;
  }

  /** Two clicks at one spot, which the browser does not report as a double click. */
  async function clickTwice(button: Locator) {
    await button.click();
    await window.page.waitForTimeout(150);
    await window.page.mouse.down();
    await window.page.mouse.up();
  }

  before(async () => {
    const start = agents.map(({ name }) =>
      call("Agent", { description: name, prompt: `Mark ${name}`, run_in_background: true }),
    );
    const roles = agents.map(({ group, name }): [string, Step[]] => [
      `Mark ${name}`,
      [() => mayAsk[group].promise.then(() => call("Bash", { command: `touch ${name}.mark` })), "Done."],
    ]);
    window.script({
      "Start ten": [...start, ...Array<Step>(12).fill("They are at work.")],
      ...Object.fromEntries(roles),
    });
    await window.open(dir);
    await window.setKey();
    await window.dispatch("Start ten");
    await window.sees("They are at work.");
  });

  it("loses nothing typed in an editor, and points to the requests once", async () => {
    await window.page.locator(".command-center-center").click();
    await window.search("notes.txt");
    await window.page.locator(".editor-instance .monaco-editor").click();
    const typed = await typeThroughRequests("editor", "a y\n");
    await window.page.keyboard.press("Control+S");
    await until(() => readFileSync(join(dir, "notes.txt"), "utf8") === typed);
    assert.equal(await window.notification("wants to run a command").count(), 1);
    await window.picture("request-while-typing");
  });

  it("loses nothing typed in a terminal, where an extension sees no keys", async () => {
    await window.run("Terminal: Create New Terminal");
    await window.page.locator(".terminal.xterm.focus").waitFor();
    await window.page
      .locator(".terminal.xterm.focus")
      .locator(".xterm-rows", { hasText: /[$#%] */ })
      .waitFor();
    await window.page.keyboard.type("exec tee typed.txt\n");
    await until(() => readdirSync(dir).includes("typed.txt"));
    const typed = await typeThroughRequests("terminal", "b y\n");
    await until(() => readFileSync(join(dir, "typed.txt"), "utf8").endsWith(typed));
  });

  it("loses nothing typed in an input box", async () => {
    await window.page.locator(".command-center-center").click();
    const input = window.quickInput.locator("input[type=text]:focus");
    await input.waitFor();
    const typed = await typeThroughRequests("palette", "c y ");
    assert.equal(await input.inputValue(), typed);
    await window.page.keyboard.press("Escape");
  });

  it("loses nothing typed in the message box, even after a pause for thought", async () => {
    await window.messageBox.click();
    const typed = await typeThroughRequests("composer", "d y ");
    await longPause();
    await window.page.keyboard.type("and on");
    assert.equal(await window.messageBox.inputValue(), `${typed}and on`);
    assert.equal(await window.dialog.count(), 0);
  });

  it("answers one request for a double click on a modal", async () => {
    await window.messageBox.fill("");
    await window.dialog.waitFor();
    await window.page.waitForTimeout(DOUBLE_CLICK_MS);
    await window.picture("request-modal");
    await clickTwice(window.dialog.getByRole("button", { name: "Allow Once" }));
    await until(() => marks().length > 0);
    // The second click has gone to whatever lay under the modal, and has taken the keyboard there.
    await window.messageBox.click();
    await window.dialog.waitFor();
    assert.deepEqual([await cards().count(), marks().length], [7, 1]);
  });

  it("answers nothing for Space or Enter on a modal, and leaves the queue to the sidebar", async () => {
    await window.dialog.waitFor();
    await window.page.waitForTimeout(DOUBLE_CLICK_MS);
    await window.page.keyboard.press("Space");
    await window.dialog.waitFor({ state: "hidden" });
    await window.page.keyboard.press("Enter");
    await longPause();
    assert.deepEqual([await window.dialog.count(), await cards().count(), marks().length], [0, 7, 1]);
  });

  it("answers one request for a double click on a card, though the next card takes its place", async () => {
    const allow = () => cards().first().getByRole("button", { name: "Allow Once" });
    await allow().dblclick({ delay: 100 });
    await until(() => marks().length > 1);
    await until(async () => (await cards().count()) === 6);
    // A slow second click, which the browser takes for a single one, lands just after the next card has moved up.
    await cards()
      .nth(1)
      .evaluate((card) => {
        const poll = setInterval(() => {
          if (card.previousElementSibling) return;
          clearInterval(poll);
          card.querySelector("button.primary").click();
        }, 10);
      });
    await allow().click();
    await until(() => marks().length > 2);
    await longPause();
    assert.deepEqual([await cards().count(), marks().length], [5, 3]);
  });

  it("answers nothing for double clicks in an editor and in the message box while requests arrive", async () => {
    for (let left = 4; left >= 0; left--) {
      await cards().first().getByRole("button", { name: "Deny", exact: true }).click();
      await until(async () => (await cards().count()) === left);
    }
    const { width, height } = window.page.viewportSize()!;
    const clickAround = async () => {
      await window.messageBox.dblclick();
      // A modal would open here.
      await window.page.mouse.dblclick(width / 2, height / 2);
    };
    await clickAround();
    mayAsk.clicks.resolve();
    await until(async () => (await clickAround(), (await cards().count()) === 2));
    for (const end = Date.now() + 2 * DOUBLE_CLICK_MS; Date.now() < end;) await clickAround();
    assert.deepEqual([await window.dialog.count(), await cards().count(), marks().length], [0, 2, 3]);
  });

  it("allows one of two waiting requests for a double click on Allow Once", async () => {
    await clickTwice(cards().first().getByRole("button", { name: "Allow Once" }));
    await until(() => marks().length > 3);
    // The other request gets its modal, so it has not been answered.
    await window.messageBox.click();
    await window.dialog.waitFor();
    assert.deepEqual([await cards().count(), marks().length], [1, 4]);
  });
});
