// The longest task in the sidebar's webview while a large session streams. The built bundle runs in Chromium,
// and gets the messages that the extension would send it. The browser's own trace gives each task's length.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { findChromium } from "../scripts/editor.js";
import { root } from "../scripts/project.js";
import { printTable, spread } from "./support/figures.js";
import { sidebarMessages } from "./support/sidebar-messages.js";

const LONG_MS = 50;
const BATCH_MS = 50;
/** A task of known length, which the trace must show. */
const CONTROL_MS = 80;

export async function run({ dir, quick, rounds }) {
  const executablePath = findChromium();
  if (!executablePath) return console.log("Not measured: there is no Chromium.");
  const size = quick
    ? { agents: 16, entries: 100, batches: 10 }
    : { agents: 256, entries: 5000, batches: 200 };
  const [style, script] = ["css", "js"].map((kind) => pathToFileURL(join(root, "dist", `webview.${kind}`)));
  await writeFile(
    join(dir, "index.html"),
    `<!doctype html><meta charset="utf-8"><link rel="stylesheet" href="${style}">
    <body style="margin: 0; font: 13px sans-serif">
    <script>acquireVsCodeApi = () => ({ postMessage() {}, getState() {}, setState() {} })</script>
    <script src="${script}"></script>`,
  );
  const browser = await chromium.launch({ executablePath, args: ["--host-resolver-rules=MAP * ~NOTFOUND"] });
  const samples = [];
  try {
    while (samples.length < rounds) samples.push(await measure(browser, join(dir, "index.html"), size));
  } finally {
    await browser.close();
  }
  const column = (figure) => spread(samples.map(figure));
  const longest = (tasks, field) => tasks.reduce((most, task) => Math.max(most, task[field]), 0) / 1000;
  printTable([
    {
      agents: size.agents,
      entries: size.entries,
      "tasks over 50 ms": column(
        ({ streaming }) => streaming.filter(({ dur }) => dur > LONG_MS * 1000).length,
      ),
      "longest task ms": column(({ streaming }) => longest(streaming, "dur")),
      "most CPU ms in a task": column(({ streaming }) => longest(streaming, "tdur")),
      "longest task ms, opening": column(({ opening }) => longest(opening, "dur")),
    },
  ]);
}

async function measure(browser, file, size) {
  const page = await browser.newPage({ viewport: { width: 300, height: 900 } });
  page.on("pageerror", (error) => console.error(error.stack));
  await page.goto(pathToFileURL(file).href);
  const { opening, batches, lastWords } = sidebarMessages(size);
  await page.evaluate(
    (json) => void (globalThis.script = JSON.parse(json)),
    JSON.stringify({ opening, batches }),
  );
  await browser.startTracing(page, {
    categories: ["disabled-by-default-devtools.timeline", "blink.user_timing"],
  });
  await page.evaluate(play, { BATCH_MS, CONTROL_MS });
  const { traceEvents } = JSON.parse(await browser.stopTracing());

  const rows = Number(await page.locator("[aria-level='2']").first().getAttribute("aria-setsize"));
  const text = await page.locator("body").textContent();
  if (rows !== size.agents || !lastWords.every((words) => text.includes(words))) {
    throw new Error(`The sidebar did not keep up: it shows ${rows} agents.`);
  }
  await page.getByRole("treeitem").first().press("End");
  await page.locator(`[aria-posinset="${size.agents}"]:focus`).waitFor();
  await page.close();

  const mark = (name) => traceEvents.find((event) => event.name === name);
  const { pid, tid } = mark("opening");
  const tasks = traceEvents
    .filter((event) => event.name === "RunTask" && event.pid === pid && event.tid === tid && event.dur)
    .map((task) => ({ tdur: 0, ...task }));
  const between = (from, to) => tasks.filter(({ ts }) => ts > mark(from).ts && ts < mark(to).ts);
  if (!between("control", "end").some(({ dur }) => dur > LONG_MS * 1000)) {
    throw new Error("The trace does not show a long task that was made on purpose.");
  }
  return { opening: between("opening", "streaming"), streaming: between("streaming", "control") };
}

/** Runs in the page. Messages are posted, so that copying them counts too. */
async function play({ BATCH_MS, CONTROL_MS }) {
  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const { opening, batches } = globalThis.script;
  performance.mark("opening");
  for (const message of opening) await pause(0).then(() => globalThis.postMessage(message, "*"));
  await pause(1500);
  performance.mark("streaming");
  for (const batch of batches) {
    await pause(BATCH_MS);
    for (const message of batch) globalThis.postMessage(message, "*");
  }
  await pause(500);
  performance.mark("control");
  await pause(0);
  for (const end = performance.now() + CONTROL_MS; performance.now() < end;);
  await pause(0);
  performance.mark("end");
}
