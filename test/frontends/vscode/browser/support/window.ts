import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import axe from "axe-core";
import type { Locator, Page } from "playwright-core";
import { DOUBLE_CLICK_MS } from "../../../../../src/protocol/request-display.js";
import { projectRoot, until, writeFiles } from "../../../../support/scratch.js";
import { byPrompt, type Step } from "../../../../support/stand-in.js";
import { sharedEditor, type Editor } from "./editor.js";

const THEMES = { light: "Light Modern", "high-contrast": "Dark High Contrast", dark: "Dark Modern" };
export const SIDEBAR = { x: 48, y: 35, width: 300, height: 803 };
/** The editor marks the element around a webview that is in a tab. */
const IN_A_TAB = "[data-parent-flow-to-element-id^='webview-editor']";
type Clip = typeof SIDEBAR;

/** A window of the real editor, used as a person would use it. */
export class Window {
  editor!: Editor;
  page!: Page;
  private theme = "dark";

  get sidebar() {
    return this.webview(`:not(${IN_A_TAB})`);
  }

  get wide() {
    return this.webview(IN_A_TAB);
  }

  private webview(parent: string) {
    return this.page
      .locator(`${parent} > iframe.webview`)
      .first()
      .contentFrame()
      .frameLocator("#active-frame");
  }

  /** A second window of the same editor. The caller closes it. */
  async another() {
    const other = new Window();
    other.editor = this.editor;
    other.page = await this.editor.context.newPage();
    return other;
  }

  async close() {
    // Leaving the page ends its extension host; closing the tab would leave it waiting for a reconnection.
    await this.page.goto("about:blank");
    await this.page.close();
  }

  async reload() {
    const loaded = this.page.waitForEvent("load");
    await this.run("Developer: Reload Window");
    await loaded;
  }

  /** A row of the list of sessions. */
  session(title: string) {
    return this.sidebar
      .getByRole("navigation", { name: "Sessions", exact: true })
      .getByRole("button", { name: title });
  }

  get dialog() {
    return this.page.locator(".monaco-dialog-box");
  }

  get quickInput() {
    return this.page.locator(".quick-input-widget");
  }

  get messageBox() {
    return this.sidebar.locator("textarea");
  }

  get statusBar() {
    return this.page.locator(".statusbar");
  }

  /** Sets what the model says from now on. */
  script(roles: Record<string, Step[]>) {
    this.editor.model.script = byPrompt(roles);
  }

  /** The palette has Skein's commands once its sidebar can be shown. */
  async open(dir?: string) {
    await this.visit(this.editor.url, dir);
    await this.showSidebar();
  }

  async visit(url: string, dir?: string) {
    await this.page.goto(`${url}/?${dir ? `folder=${encodeURIComponent(dir)}` : "ew=true"}`);
  }

  get skeinTab() {
    return this.page.locator(".activitybar").getByRole("tab", { name: /^Skein/ });
  }

  async showSidebar() {
    if ((await this.skeinTab.getAttribute("aria-selected")) !== "true") await this.skeinTab.click();
    await this.messageBox.waitFor();
  }

  /** Runs a command from the palette. */
  async run(title: string) {
    await this.page.locator(".command-center-center").click();
    await this.quickInput.locator("input[type=text]").fill(`>${title}`);
    await this.pick(title);
  }

  async pick(label: string | RegExp) {
    await this.quickInput.locator(".monaco-list-row .label-name", { hasText: label }).first().click();
  }

  async search(label: string) {
    await this.quickInput.locator("input[type=text]").fill(label);
    await this.pick(label);
  }

  /** Fills in the input box that has this title. */
  async answer(title: string, text: string) {
    await this.quickInput.locator(".quick-input-title", { hasText: title }).waitFor();
    const input = this.quickInput.locator(".quick-input-box input");
    await input.fill(text);
    await input.press("Enter");
  }

  /** In the editor's file dialog, which may overwrite what is typed while it lists a folder. `inside` is in `dir`. */
  async chooseFolder(dir: string, inside: string) {
    const input = this.quickInput.locator(".quick-input-box input");
    const entry = (name: string) => this.quickInput.locator(".label-name").getByText(name, { exact: true });
    await entry("..").waitFor();
    await until(async () => {
      if ((await input.inputValue()) !== `${dir}/`) await input.fill(`${dir}/`);
      return entry(inside).isVisible();
    });
    await this.quickInput.getByRole("button", { name: /^(OK|Add)$/ }).click();
  }

  async setKey(key = this.editor.api.apiKey) {
    await this.run("Skein: Set API Key");
    await this.answer("Set API Key", key);
    await this.quickInput.waitFor({ state: "hidden" });
  }

  /** Types the machine's settings into their file, and saves it. */
  async saveSettings(settings: object) {
    const title = randomUUID();
    await this.run("Preferences: Open Remote Settings (JSON)");
    await this.page.locator(".editor-instance .monaco-editor[data-uri$='settings.json']").click();
    await this.page.keyboard.press("Control+A");
    await this.page.keyboard.insertText(JSON.stringify({ ...settings, "window.title": title }));
    await this.page.keyboard.press("Control+S");
    // The title shows that the editor has taken the file in.
    await this.page.locator(".command-center-center").getByText(title, { exact: true }).waitFor();
  }

  async dispatch(task: string) {
    await this.run("Skein: Dispatch Task");
    await this.answer("Dispatch Task", task);
    await this.sidebar.getByRole("heading", { name: task, level: 1 }).waitFor();
  }

  async write(text: string) {
    await this.messageBox.fill(text);
    await this.messageBox.press("Enter");
  }

  /** A row of the tree, by what a screen reader says: "billing", or "billing, done, any later words". */
  row(name: string) {
    const pattern = name.replace(", ", "\\W+").replaceAll(", ", ".*");
    return this.sidebar.getByRole("treeitem", { name: new RegExp(`^${pattern}`) });
  }

  async pressOnRow(name: string, button: string) {
    await this.row(name).hover();
    await this.row(name).getByRole("button", { name: button }).click();
  }

  async press(button: string | RegExp) {
    await this.sidebar.getByRole("button", { name: button, exact: true }).click();
  }

  /** Skein ignores a click that comes sooner than anyone could have read the modal. */
  async choose(button: string) {
    const target = this.dialog.getByRole("button", { name: button, exact: true });
    await target.waitFor();
    await this.page.waitForTimeout(DOUBLE_CLICK_MS);
    await target.click();
  }

  async sees(text: string | RegExp) {
    await this.sidebar.getByText(text).first().waitFor();
  }

  /** Waits for the coordinator's last words, and for the session to end. */
  async seesEnd(text: string | RegExp) {
    await this.sidebar.locator(".conversation").getByText(text).first().waitFor();
    await this.statusBar.getByText("Skein: completed").waitFor();
  }

  notification(text: string | RegExp) {
    return this.page.locator(".notification-list-item", { hasText: text });
  }

  async editorShows(text: string) {
    await this.page.locator(".editor-instance .view-line", { hasText: text }).first().waitFor();
  }

  /** Chooses from the menu that a right click opens. */
  async fromMenu(target: Locator, entry: string) {
    await target.click({ button: "right" });
    const item = this.page.getByRole("menuitem", { name: entry });
    // A new menu ignores the pointer for a moment, and never the keyboard.
    await item.hover();
    await this.page.keyboard.press("Enter");
  }

  async assertAccessible(where: string, webview = this.sidebar) {
    const frame = (await (await webview.locator("body").elementHandle())!.ownerFrame())!;
    if (!(await frame.evaluate("'axe' in window"))) await frame.evaluate(axe.source);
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

  async useTheme(theme: string, webview = this.sidebar) {
    if (theme === this.theme) return;
    await this.run("Preferences: Color Theme");
    await this.quickInput.getByPlaceholder(/Select Color Theme/).waitFor();
    await this.search(THEMES[theme]);
    await webview.locator(`body.vscode-${theme}`).waitFor();
    await this.quickInput.waitFor({ state: "hidden" });
    this.theme = theme;
  }

  /** Has axe look at a webview in each theme, or in the present one if that is enough and no pictures are wanted. */
  async inspect(name: string, { everyTheme = false, webview = this.sidebar, clip = SIDEBAR } = {}) {
    const others = Object.keys(THEMES).filter((theme) => theme !== this.theme);
    for (const theme of [this.theme, ...(everyTheme || process.env.SKEIN_SCREENSHOTS ? others : [])]) {
      await this.useTheme(theme, webview);
      await this.picture(`${name}-${theme}`, clip);
      await this.assertAccessible(`${name} in the ${theme} theme`, webview);
    }
  }

  /** Saves a picture if SKEIN_SCREENSHOTS names a folder. */
  async picture(name: string, clip?: Clip) {
    const dir = process.env.SKEIN_SCREENSHOTS;
    if (dir) await this.page.screenshot({ path: join(dir, `${name}.png`), clip });
  }
}

/** One window for the tests of a `describe`. A test that fails leaves a picture and the browser's log in out/. */
export function useWindow(suite: Mocha.Suite, settings = {}) {
  const window = new Window();
  const log: string[] = [];
  suite.timeout(240_000);
  before(async function () {
    window.editor = await sharedEditor(this);
    window.editor.configure(settings);
    // An earlier window may have sent a wrong key on purpose.
    window.editor.api.rejections.length = 0;
    window.page = await window.editor.context.newPage();
    window.page.on("console", (message) => log.push(message.text()));
  });
  const keepEvidence = async (title: string) => {
    const name = title.replace(/\W+/g, "-").slice(0, 60);
    writeFiles(join(projectRoot, "out"), {
      [`${name}.png`]: await window.page.screenshot(),
      [`${name}.log`]: log.join("\n"),
    });
  };
  // Each test starts where the last one left the window, so after a failure the rest would only time out.
  let hasFailed = false;
  beforeEach(function () {
    if (hasFailed) this.skip();
  });
  afterEach(async function () {
    if (!this.currentTest?.isFailed()) return;
    hasFailed = true;
    await keepEvidence(this.currentTest.title);
  });
  after(async () => {
    if (!window.page) return;
    // A hook has failed if no test has run.
    if (suite.tests.every(({ state }) => !state)) await keepEvidence(suite.title);
    await window.close();
  });
  return window;
}
