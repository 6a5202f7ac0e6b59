import assert from "node:assert/strict";
import axe from "axe-core";
import type { FrameLocator } from "playwright-core";
import { deferred } from "../../src/core/waiting.js";
import { repository, until } from "../support/scratch.js";
import { call, calls, hang, httpError, stall, think, type Request } from "../support/stand-in.js";
import { useWindow } from "./support/window.js";

const THEMES = {
  "Light Modern": "vscode-light",
  "Dark High Contrast": "vscode-high-contrast",
  "Dark Modern": "vscode-dark",
};
const SIDEBAR = { x: 48, y: 35, width: 300, height: 803 };
const TASK = "Move src to strict TypeScript";
const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

describe("the sidebar", function () {
  const window = useWindow(this, { "skein.permissionDialogs": false });
  const source = (types = "") =>
    `export function total(prices${types}) {\n  return prices.reduce((sum, price) => sum + price, 0);\n}\n`;
  const dir = repository({
    "src/billing.ts": source(),
    "src/catalog.ts": source(),
    ".claude/commands/tidy.md": "Tidy up $ARGUMENTS",
    ".claude/settings.json": JSON.stringify({ permissions: { ask: ["Bash(npm install *)"] } }),
    ".skein/settings.json": JSON.stringify({ maxAttempts: 1 }),
  });

  async function assertAccessible(webview: FrameLocator, where: string) {
    const frame = (await (await webview.locator("body").elementHandle())!.ownerFrame())!;
    await frame.evaluate(axe.source);
    const { violations, passes } = await frame.evaluate<axe.AxeResults>("axe.run({ iframes: false })");
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    assert.deepEqual(
      serious.flatMap(({ id, nodes }) =>
        nodes.map((node) => `${where}, ${id}: ${node.html} ${node.failureSummary}`),
      ),
      [],
    );
    assert.ok(passes.length > 10);
  }

  async function inEachTheme(name: string) {
    for (const [theme, bodyClass] of Object.entries(THEMES)) {
      await window.run("Preferences: Color Theme");
      await window.quickInput.getByPlaceholder(/Select Color Theme/).waitFor();
      await window.search(theme);
      await window.sidebar.locator(`body.${bodyClass}`).waitFor();
      await window.picture(`${name}-${bodyClass}`, SIDEBAR);
      await assertAccessible(window.sidebar, `${name} in ${theme}`);
    }
  }

  before(async () => {
    await window.open(dir);
    await window.setKey();
  });

  it("is accessible when empty", async () => {
    await window.sidebar.getByLabel("Model").waitFor();
    await inEachTheme("empty");
  });

  it("completes commands, files and agents, and sends them with the selection, an image and the chosen model", async () => {
    const asked = deferred<Request>();
    window.editor.model.script = (request) => (asked.resolve(request), "See `src/catalog.ts:2`.");
    for (const [typed, offered] of [
      ["/ti", "/tidy"],
      ["@bil", "@src/billing.ts"],
      ["@explo", "@Explore"],
    ]) {
      await window.messageBox.pressSequentially(typed);
      await window.sidebar.getByRole("option", { name: offered, selected: true }).waitFor();
      await window.messageBox.press("Tab");
    }
    assert.equal(await window.messageBox.inputValue(), "/tidy @src/billing.ts @Explore ");
    await window.messageBox.evaluate((box, pixel) => {
      const clipboardData = new DataTransfer();
      clipboardData.items.add(
        new File([Uint8Array.from(atob(pixel), (byte) => byte.charCodeAt(0))], "a.png", {
          type: "image/png",
        }),
      );
      box.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
    }, PIXEL);
    await window.sees("Image 1");
    await window.sidebar.getByLabel("Model").selectOption("Haiku");
    await window.messageBox.press("Enter");

    const { firstText, model, messages } = await asked.promise;
    assert.match(model, /haiku/);
    for (const part of ["Tidy up", "prices.reduce", 'type="Explore"'])
      assert.ok(firstText.includes(part), part);
    assert.ok(JSON.stringify(messages).includes(PIXEL));
  });

  it("opens a link to a file at its line, and attaches a selection from there", async () => {
    await window.sidebar.getByRole("link", { name: "src/catalog.ts:2" }).click();
    await window.statusBar.getByText("Ln 2, Col 1").waitFor();
    await window.page.keyboard.press("Shift+End");
    await window.page.keyboard.press("Control+Alt+K");
    await window.sidebar.getByRole("button", { name: "Remove src/catalog.ts:2" }).waitFor();
    window.script({
      "What is this": [({ firstText }) => `It is ${/lines="2">\s*(\w+)/.exec(firstText)?.[1]}.`],
    });
    await window.write("What is this");
    await window.seesEnd("It is return.");
  });

  it("keeps markup, command links and remote images inert", async () => {
    const hostile = `<b id="bold">x</b> [run](command:workbench.action.quit) ![pixel](${window.editor.api.url}/pixel.png) the end`;
    window.script({ "Show markup": [hostile] });
    await window.dispatch("Show markup");
    await window.seesEnd('<b id="bold">x</b> [run](command:workbench.action.quit)');
    assert.equal(await window.sidebar.locator("#bold, img, a[href^=command]").count(), 0);
  });

  it("says when work ends while it is hidden, and keeps a half-written message", async () => {
    const hidden = deferred();
    window.script({ "Take a while": [() => hidden.promise.then(() => "Finished.")] });
    await window.dispatch("Take a while");
    await window.messageBox.fill("half a thought");
    await window.run("View: Show Explorer");
    await window.page.locator("iframe.webview").waitFor({ state: "detached" });
    hidden.resolve();
    await window
      .notification('Skein has finished "Take a while"')
      .getByRole("button", { name: "Show" })
      .click();
    await window.seesEnd("Finished.");
    assert.equal(await window.messageBox.inputValue(), "half a thought");
    await window.messageBox.fill("");
  });

  it("is accessible when a task has failed", async () => {
    window.script({ "Rename the API": [httpError(400, { message: "Your credit balance is too low." })] });
    await window.dispatch("Rename the API");
    await window.sees("The task failed");
    await inEachTheme("failed");
  });

  describe("with many agents", () => {
    const agent = (name: string, more = {}) => ({
      name,
      description: name,
      prompt: `Work on ${name}`,
      subagent_type: "general-purpose",
      ...more,
    });
    const edit = (name: string) => [
      [think("The prices are numbers."), call("Read", { file_path: `src/${name}.ts` })],
      call("Edit", { file_path: `src/${name}.ts`, old_string: "(prices)", new_string: "(prices: number[])" }),
    ];

    before(async () => {
      const todos = [
        { content: "Type the parameters", status: "completed", activeForm: "Typing" },
        { content: "Add the missing types", status: "in_progress", activeForm: "Adding" },
      ];
      window.script({
        [TASK]: [
          [
            "The folders are independent, so each gets **its own agent**.",
            calls("Agent", [
              agent("survey", { subagent_type: "Explore" }),
              ...["billing", "catalog"].map((name) => agent(name, { isolation: "worktree" })),
              ...["shipping", "search", "reports", "accounts"].map((name) => agent(name)),
            ]),
          ],
        ],
        "Work on survey": ["Six folders, 41 files, 212 errors."],
        "Work on billing": [...edit("billing"), "Billing passes tsc --strict."],
        "Work on catalog": [
          ...edit("catalog"),
          call("TodoWrite", { todos }),
          call("Bash", { command: "npm install -D @types/node" }),
        ],
        "Work on shipping": [
          call("Grep", { pattern: "prices" }),
          ["I have found **two** callers so far", stall(3)],
        ],
        "Work on search": [httpError(529)],
        "Work on reports": [httpError(400, { message: "The request was refused." })],
        "Work on accounts": [call("Read", { file_path: "src/billing.ts" }), hang],
      });
      await window.run("Skein: New Session");
      await window.sidebar.getByLabel("Model").selectOption("Sonnet");
      await window.write(TASK);
      for (const count of ["1 waiting for you", "1 stuck", "1 failed", "2 running", "2 done"])
        await window.sees(count);
    });
    after(() => window.run("Skein: Stop All"));

    it("is accessible when busy", async () => {
      await inEachTheme("busy");
      await window.pressOnRow("billing", "Open Diff");
      await window.editorShows("prices: number[]");
      await window.picture("screenshot");
    });

    it("filters the tree by standing and by name", async () => {
      const shown = async (count: number) =>
        until(async () => (await window.sidebar.getByRole("treeitem").count()) === count);
      await window.press("1 stuck");
      await shown(2);
      await window.row("search, stuck").waitFor();
      await window.press("1 stuck");
      await window.sidebar.getByLabel("Filter agents").fill("SHIP");
      await shown(2);
      await window.row("shipping, running").waitFor();
      await window.sidebar.getByLabel("Filter agents").fill("");
      await shown(8);
    });

    it("works from the keyboard, down to an agent's page and back", async () => {
      const { keyboard } = window.page;
      const focused = (name: string) => window.row(name).and(window.sidebar.locator(":focus")).waitFor();
      const rows = window.sidebar.getByRole("treeitem");
      await window.row("Coordinator").press("End");
      await rows.last().and(window.sidebar.locator(":focus")).waitFor();
      await keyboard.press("ArrowLeft");
      await focused("Coordinator");
      const steps = (await rows.allInnerTexts()).findIndex((text) => text.startsWith("catalog"));
      for (let step = 0; step < steps; step++) await keyboard.press("ArrowDown");
      await focused("catalog");
      await keyboard.press("Enter");
      await window.sees("To do: 1 of 2 done");
      await window.sidebar.locator("summary", { hasText: "Edit" }).press("Enter");
      await window.sees("+export function total(prices: number[])");
      await window.picture("page", SIDEBAR);
      await assertAccessible(window.sidebar, "an agent's page");
      await keyboard.press("Escape");
      await focused("catalog");
    });

    it("shows a reply from its start on a page opened while it streams", async () => {
      await window.row("shipping").click();
      await window.sidebar.locator(".markdown", { hasText: /^I have/ }).waitFor();
    });

    it("draws a timeline that tells model time from waiting", async () => {
      await window.run("Skein: Open Timeline");
      const timeline = window.page
        .locator("iframe.webview")
        .nth(1)
        .contentFrame()
        .frameLocator("#active-frame");
      const bar = timeline.getByRole("row", { name: /^catalog/ });
      await bar.getByTitle(/waiting for the user/).waitFor();
      await bar
        .getByTitle(/in the model/)
        .first()
        .waitFor();
      await window.picture("timeline");
      await assertAccessible(timeline, "the timeline");
    });
  });
});
