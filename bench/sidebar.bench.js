// The longest task in the sidebar's webview while a large session streams. The built bundle runs in Chromium,
// and gets the messages that the extension would send it, twenty batches a second.
import { join } from "node:path";
import { chromium } from "playwright-core";
import { findChromium } from "../scripts/editor.js";
import { root } from "../scripts/project.js";
import { printTable, spread } from "./support/figures.js";

export async function run({ quick, rounds }) {
  const executablePath = findChromium();
  if (!executablePath) return console.log("Not measured: there is no Chromium.");
  const size = quick
    ? { agents: 16, entries: 100, batches: 10 }
    : { agents: 256, entries: 5000, batches: 200 };
  const browser = await chromium.launch({ executablePath, args: ["--host-resolver-rules=MAP * ~NOTFOUND"] });
  const samples = [];
  try {
    while (samples.length < rounds) {
      const page = await browser.newPage({ viewport: { width: 300, height: 900 } });
      await page.addStyleTag({ path: join(root, "dist/webview.css") });
      await page.evaluate(
        "window.acquireVsCodeApi = () => ({ postMessage() {}, getState() {}, setState() {} })",
      );
      await page.addScriptTag({ path: join(root, "dist/webview.js") });
      samples.push(await page.evaluate(stream, size));
      await page.close();
    }
  } finally {
    await browser.close();
  }
  const column = (field) => spread(samples.map((sample) => sample[field]));
  printTable([
    {
      agents: size.agents,
      entries: size.entries,
      "opening ms": column("openingMs"),
      "median batch ms": column("medianMs"),
      "longest batch ms": column("longestMs"),
      "tasks over 50 ms while streaming": column("longTasks"),
    },
  ]);
}

/* global document, dispatchEvent */
/** Runs in the page. A batch's time is its script, style and layout. */
async function stream({ agents, entries, batches }) {
  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  const timed = async (...messages) => {
    const start = performance.now();
    for (const data of messages) dispatchEvent(new MessageEvent("message", { data }));
    // Preact draws in a microtask or a timer, whichever its version prefers.
    await pause(0);
    document.body.getBoundingClientRect();
    return performance.now() - start;
  };
  const event = (type, fields) => ({ type, time: new Date().toISOString(), ...fields });
  const idOf = (index) => (index === 0 ? "coordinator" : `agent-${index}`);
  const usage = { inputTokens: 50, cacheReadTokens: 9000, cacheWriteTokens: 400, outputTokens: 200 };
  const lists = ["agents", "shells", "permissions", "questions", "notices", "attempts", "processes"];
  const landing = { changes: {}, leftOut: {}, discarded: {}, landed: [], landings: [], checkpoints: [] };
  const terms = { sessionId: "s", title: "Bench", model: "sonnet", mode: "lead", maxCostUsd: 100 };
  const tree = { ...Object.fromEntries(lists.map((name) => [name, []])), ...terms, landing, costUsd: 0 };
  const dispatches = Array.from({ length: agents + 1 }, (_, index) => {
    const [agentId, parentId] = [idOf(index), index === 0 ? null : idOf(0)];
    const spec = {
      agentId,
      parentId,
      agentType: "Explore",
      path: "background",
      description: `Part ${index}`,
    };
    return [event("agent.created", { ...spec, brief: "" }), event("agent.started", spec)];
  });
  const sentence = "The **parser** in `src/parser.ts:12` needs a type for its [tokens](src/tokens.ts). ";
  const past = Array.from({ length: entries }, (_, index) => {
    const callId = String(Math.floor(index / 3));
    return [
      { type: "text", text: sentence.repeat(4) },
      { type: "call", callId, tool: "Read", input: { file_path: `src/${callId}.ts` } },
      { type: "result", callId, text: sentence.repeat(30), isError: false },
    ][index % 3];
  });
  const conversation = (more, text) => ({
    type: "conversation",
    agentId: idOf(0),
    entries: more,
    streamed: { text, thinking: "" },
  });

  const openingMs = await timed(
    { type: "surroundings", surroundings: { history: [], comments: {} } },
    { type: "snapshot", tree },
    { type: "events", events: dispatches.flat() },
    conversation(past, ""),
  );
  await pause(500);
  let longTasks = 0;
  new PerformanceObserver((list) => (longTasks += list.getEntries().length)).observe({ type: "longtask" });
  const times = [];
  for (let batch = 0; batch < batches; batch++) {
    const events = Array.from({ length: 8 }, (_, slot) => {
      const step = { agentId: idOf(1 + ((batch * 8 + slot) % agents)), callId: `${batch}`, tool: "Grep" };
      return [
        event("request.ended", { ...step, usage, costUsd: 0.01, unpricedTokens: 0 }),
        event("tool.started", { ...step, subject: `pattern ${batch}` }),
      ];
    }).flat();
    const reply = `${sentence}\n\n`.repeat(1 + (batch % 50));
    const finished = batch % 10 === 9 ? [{ type: "text", text: sentence }] : [];
    times.push(await timed({ type: "events", events }, conversation(finished, reply)));
    await pause(50);
  }
  const rows = document.querySelectorAll("[role=treeitem]").length;
  if (rows !== agents + 1 || !document.body.textContent.includes(`pattern ${batches - 1}`)) {
    throw new Error(`The sidebar did not keep up: it shows ${rows} agents.`);
  }
  times.sort((a, b) => a - b);
  return { openingMs, medianMs: times[times.length >> 1], longestMs: times.at(-1), longTasks };
}
