// The built webview alone in Chromium. The test stands where the extension would, so no editor has to start.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium, type Browser, type Page } from "playwright-core";
import { findChromium } from "../../../../../scripts/editor.js";
import type { FromSidebar, ToSidebar } from "../../../../../src/protocol/sidebar.js";
import type { Tree } from "../../../../../src/protocol/tree.js";
import { folder, projectRoot } from "../../../../support/scratch.js";
import { skipLoudly } from "./editor.js";

const defaults = { model: "sonnet", mode: "lead", permissionMode: "default", maxCostUsd: 10 } as const;
const windowState = {
  hasFolder: true,
  hasKey: true,
  trusted: true,
  lacksCheck: false,
  defaults,
  history: [],
  comments: {},
};

function pageFor(view: string) {
  const [style, script] = ["css", "js"].map((kind) =>
    pathToFileURL(join(projectRoot, "dist", `webview.${kind}`)),
  );
  return `<!doctype html><meta charset="utf-8"><link rel="stylesheet" href="${style}">
    <body data-view="${view}" style="margin: 0; font: 13px sans-serif">
    <script>
      posted = [];
      acquireVsCodeApi = () => ({
        postMessage: (message) => posted.push(message),
        getState: () => JSON.parse(sessionStorage[location.search] ?? "null") ?? undefined,
        setState: (state) => (sessionStorage[location.search] = JSON.stringify(state)),
      });
    </script><script src="${script}"></script>`;
}

class Webview {
  page!: Page;
  /** Each test has a saved state of its own. */
  test = 0;

  constructor(private readonly dir: string) {}

  /** A second call is what the editor does when it shows a hidden view again: only the saved state is left. */
  async open(tree?: Tree, { wide = false, state = {} } = {}) {
    await this.page.setViewportSize({ width: wide ? 1200 : 300, height: 900 });
    await this.page.goto(
      `${pathToFileURL(join(this.dir, wide ? "wide.html" : "sidebar.html"))}?${this.test}`,
    );
    await this.receive(
      { type: "snapshot", tree },
      { type: "windowState", windowState: { ...windowState, ...state } },
    );
    await this.page.locator("main").waitFor();
  }

  async receive(...messages: ToSidebar[]) {
    await this.page.evaluate(
      `for (const data of ${JSON.stringify(messages)}) dispatchEvent(new MessageEvent("message", { data }))`,
    );
  }

  async posted<Type extends FromSidebar["type"]>(type: Type) {
    const all = JSON.parse(await this.page.evaluate<string>("JSON.stringify(posted)")) as FromSidebar[];
    return all.filter((message): message is Extract<FromSidebar, { type: Type }> => message.type === type);
  }

  async commands() {
    return (await this.posted("command")).map(({ command }) => command);
  }

  button(name: string | RegExp) {
    return this.page.getByRole("button", { name, exact: true });
  }
}

export function useWebview() {
  const view = new Webview(folder({ "sidebar.html": pageFor("sidebar"), "wide.html": pageFor("wide") }));
  let browser: Browser | undefined;
  before(async function () {
    const executablePath = findChromium() ?? skipLoudly(this, "The webview's tests need Chromium.");
    const args = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-gpu", "--disable-software-rasterizer"];
    browser = await chromium.launch({ executablePath, args });
    view.page = await browser.newPage({ reducedMotion: "reduce" });
  });
  beforeEach(() => void view.test++);
  after(() => browser?.close());
  return view;
}
