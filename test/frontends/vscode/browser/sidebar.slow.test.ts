import assert from "node:assert/strict";

import { deferred } from "../../../../src/platform/async.js";
import { repository, until, writeFiles } from "../../../support/scratch.js";
import { call, calls, hang, httpError, stall, think, type Request } from "../../../support/stand-in.js";
import { SIDEBAR, useWindow } from "./support/window.js";

const TASK = "Move src to strict TypeScript";
const names = (list: string) => list.split(" ");
const FINISHED = names("auth cart coupons email export gifts import invoices ledger locale");
const AT_WORK = names(
  "metrics orders payments pricing refunds returns reviews routes stock taxes tickets users vendors",
);

describe("the sidebar", function () {
  const window = useWindow(this, { "skein.permissionDialogs": false });
  const source = (types = "") =>
    `export function total(prices${types}) {\n  return prices.reduce((sum, price) => sum + price, 0);\n}\n`;
  const dir = repository({
    "src/billing.ts": source(),
    "src/catalog.ts": source(),
    ".claude/commands/tidy.md": "Tidy up $ARGUMENTS",
    ".claude/settings.json": JSON.stringify({ permissions: { ask: ["Bash(npm install *)"] } }),
    ".skein/settings.json": JSON.stringify({ maxAttempts: 1, retryDelayMs: 1, maxConcurrent: 32 }),
  });

  before(async () => {
    await window.open(dir);
    await window.setKey();
  });

  it("is accessible when empty", async () => {
    await window.sidebar.getByLabel("Model").waitFor();
    await window.inspect("empty", { everyTheme: true });
  });

  it("completes commands, files and agents, and sends them with an image, made small enough, and the pickers' choices", async () => {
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
    await window.messageBox.evaluate(async (box) => {
      const canvas = new OffscreenCanvas(9000, 90);
      canvas.getContext("2d")!.fillRect(0, 0, 50, 50);
      const clipboardData = new DataTransfer();
      clipboardData.items.add(new File([await canvas.convertToBlob()], "wide.png", { type: "image/png" }));
      box.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
    });
    await window.sees("Image 1");
    await window.sidebar.getByLabel("Model").selectOption("Haiku");
    await window.sidebar.getByLabel("Mode", { exact: true }).selectOption("Delegate");
    await window.sidebar.getByLabel("Permissions").selectOption("Accept edits");
    await window.messageBox.press("Enter");

    const { firstText, model, messages, body } = await asked.promise;
    assert.match(model, /haiku/);
    for (const part of ["Tidy up", "prices.reduce", 'type="Explore"'])
      assert.ok(firstText.includes(part), part);
    const [, image] = /"image\/webp","data":"([^"]+)"/.exec(JSON.stringify(messages))!;
    const widthOf = async (data: string) =>
      (await createImageBitmap(new Blob([Uint8Array.from(atob(data), (byte) => byte.charCodeAt(0))]))).width;
    assert.equal(await window.page.evaluate(widthOf, image), 2000);
    assert.ok(!JSON.stringify(body.tools).includes('"name":"Edit"'));
    await window.seesEnd("src/catalog.ts:2");
    assert.equal(await window.sidebar.getByLabel("Permissions").inputValue(), "acceptEdits");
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

  it("starts a message from the editor's and the explorer's menus", async () => {
    await window.fromMenu(
      window.page.locator(".view-line", { hasText: "reduce" }).getByText("reduce"),
      "Add Selection to Skein",
    );
    await window.press("Remove src/catalog.ts:2");
    await window.run("View: Show Explorer");
    await window.fromMenu(
      window.page.locator(".explorer-item", { hasText: "billing.ts" }),
      "Add File to Skein",
    );
    await window.sidebar.locator("textarea:focus").waitFor();
    assert.equal(await window.messageBox.inputValue(), "@src/billing.ts ");
    await window.messageBox.fill("");
    await window.run("Skein: New Session");
    await window.sidebar.getByLabel("Model").selectOption("Sonnet");
    await window.sidebar.getByLabel("Mode", { exact: true }).selectOption("Lead");
    await window.sidebar.getByLabel("Permissions").selectOption("Ask");
  });

  it("keeps markup, command links and remote images inert, in a reply and in a tool's output", async () => {
    const hostile = `<b id="bold">x</b> [run](command:workbench.action.quit) ![pixel](${window.editor.api.url}/pixel.png) the end`;
    writeFiles(dir, { "page.html": hostile });
    window.script({ "Show markup": [call("Read", { file_path: "page.html" }), hostile] });
    await window.dispatch("Show markup");
    await window.seesEnd('<b id="bold">x</b> [run](command:workbench.action.quit)');
    await window.sidebar.locator("summary", { hasText: "page.html" }).click();
    await window.sidebar.locator("pre", { hasText: hostile }).waitFor();
    assert.equal(await window.sidebar.locator("#bold, img, a[href^=command]").count(), 0);

    // Were an image ever let through, the page's policy would still refuse to fetch it.
    const refused = await window.messageBox.evaluate(
      (_, url) =>
        new Promise((resolve) => {
          addEventListener("securitypolicyviolation", ({ effectiveDirective }) =>
            resolve(effectiveDirective),
          );
          new Image().src = url;
        }),
      `${window.editor.api.url}/pixel.png`,
    );
    assert.equal(refused, "img-src");
  });

  it("says when work needs the user or ends while it is hidden, and keeps a half-written message", async () => {
    const [hidden, hiddenAgain] = [deferred(), deferred()];
    window.script({
      "Take a while": [
        () => hidden.promise.then(() => call("Bash", { command: "npm install left-pad" })),
        () => hiddenAgain.promise.then(() => "Finished."),
      ],
    });
    await window.dispatch("Take a while");
    await window.messageBox.fill("half a thought");
    await window.run("View: Show Explorer");
    await window.page.locator("iframe.webview").waitFor({ state: "detached" });
    hidden.resolve();
    await window
      .notification("Coordinator wants to run a command")
      .getByRole("button", { name: "Show" })
      .click();
    await window.sees("npm install left-pad");
    await window.press("Deny");
    await window.run("View: Show Explorer");
    await window.page.locator("iframe.webview").waitFor({ state: "detached" });
    hiddenAgain.resolve();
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
    await window.inspect("failed", { everyTheme: true });
  });

  describe("with thirty agents", () => {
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
              ...["shipping", "search", "reports", "accounts", ...FINISHED, ...AT_WORK].map((name) =>
                agent(name),
              ),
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
        ...Object.fromEntries(FINISHED.map((name) => [`Work on ${name}`, ["It is strict already."]])),
        "Work on": [call("Read", { file_path: "src/billing.ts" }), hang],
      });
      await window.dispatch(TASK);
      for (const count of ["1 waiting for you", "1 stuck", "1 failed", "15 running", "12 done"])
        await window.sees(count);
    });
    after(() => window.run("Skein: Stop All"));

    it("has what needs the user, what is stuck and the cost in sight, with no scrolling", async () => {
      const { y: top, height } = (await window.sidebar.getByRole("tree").boundingBox())!;
      for (const name of ["catalog, waiting for you", "search, stuck", "reports, failed"]) {
        const row = (await window.row(name).boundingBox())!;
        assert.ok(row.y >= top && row.y + row.height <= top + height, name);
      }
      assert.match(
        await window.row("catalog").innerText(),
        /\d+s\s+\$0\.\d+\s+Waiting for you\s+\d+% cached/,
      );
      assert.match((await window.sidebar.getByRole("meter").getAttribute("aria-valuetext"))!, /of \$10\.00/);
      await window.sidebar
        .locator("summary", { hasText: "search" })
        .getByRole("img", { name: "stuck" })
        .waitFor();
      await window.statusBar.getByText("1 waiting for you, 1 stuck, 1 failed, 15 running").waitFor();
      await window.inspect("busy", { everyTheme: true });
    });

    it("filters the tree by status and by name", async () => {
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
      await shown(31);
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
      assert.equal(await window.sidebar.getByText("The prices are numbers.").count(), 0);
      await window.sidebar.locator("summary", { hasText: "Thinking" }).press("Enter");
      await window.sees("The prices are numbers.");
      await window.sees("Work on catalog");
      await window.inspect("page");
      await window.messageBox.press("Escape");
      await focused("catalog");
    });

    it("shows a reply from its start on a page opened while it streams", async () => {
      await window.row("shipping").click();
      await window.sidebar.locator(".markdown", { hasText: /^I have/ }).waitFor();
    });

    it("stops and resumes an agent on its page, and retries one that failed", async () => {
      const status = (words: string) =>
        window.sidebar.getByRole("region", { name: "Agent", exact: true }).getByText(words).first().waitFor();
      window.script({
        "Work on shipping": ["Shipping is strict now."],
        "Work on reports": ["Reports are strict now."],
        "Work on search": [httpError(529)],
      });
      await window.press("Stop");
      await status("stopped");
      await window.press("Resume");
      await window.sidebar.locator(".conversation").getByText("Shipping is strict now.").waitFor();
      await window.press("Back to All Agents");
      await window.row("reports, failed").click();
      await status("The request was refused.");
      await window.press("Retry");
      await window.sidebar.locator(".conversation").getByText("Reports are strict now.").waitFor();
      await status("done");
      await window.press("Back to All Agents");
    });

    it("keeps a log, and exports every agent's conversation", async () => {
      await window.run("Skein: Show Log");
      await window.page
        .locator(".output-view .view-line", { hasText: /completed,\sat\smost\s\$/ })
        .first()
        .waitFor();
      await window.run("View: Toggle Panel Visibility");
      await window.run("Skein: Export Session as Markdown");
      await window.editorShows(`# ${TASK}`);
      await window.editorShows("31 agents");
    });

    it("draws a timeline that tells model time from waiting", async () => {
      await window.run("Skein: Open Timeline");
      const timeline = window.wide;
      const bar = timeline.getByRole("row", { name: /^catalog/ });
      await bar.getByTitle(/waiting for the user/).waitFor();
      await bar
        .getByTitle(/in the model/)
        .first()
        .waitFor();
      await timeline.getByRole("row", { name: /^search.*stuck/ }).waitFor();
      await timeline.getByText(/Siblings .* read the same files: src\/billing.ts/).waitFor();
      await window.inspect("timeline", { webview: timeline, clip: { ...SIDEBAR, x: 0, width: 1280 } });
    });
  });
});
