import assert from "node:assert/strict";
import { repository } from "../../../support/scratch.js";
import { call, calls, hang, httpError, type Step } from "../../../support/stand-in.js";
import { useWindow } from "./support/window.js";

const TASKS = { 3: "Move src to strict TypeScript", 60: "Replace the old logger", 1000: "/migrate-tests" };
const MODULES = ["billing", "catalog", "shipping"];
const SIZES = [
  { width: 1024, height: 600 },
  { width: 1920, height: 1080 },
];

const loose = (name: string) => `export function ${name}(items) {
  return items.reduce((sum, item) => sum + cost(item), 0);
}

function cost(item) {
  const discount = item.discount;
  return item.price * item.count * (1 - discount);
}
`;
const strict = (name: string) =>
  `import type { Item } from "./item";\n\n${loose(name)}`
    .replace("(items)", "(items: Item[]): number")
    .replace("cost(item) {", "cost(item: Item): number {")
    .replace(".discount;", ".discount ?? 0;");

const WORKFLOW = `export const meta = {
  name: "migrate-tests",
  description: "Moves every test file to the new runner",
  phases: [{ title: "Survey" }, { title: "Migrate" }, { title: "Verify" }],
};
const each = (count, verb) => parallel(Array.from({ length: count }, (_, n) =>
  () => agent(verb + " part " + (n + 1) + ".", { label: verb.toLowerCase() + "-" + (n + 1), agentType: "Explore" })));
phase("Survey");
await each(20, "Read");
log("Found 980 test files.");
phase("Migrate");
await each(980, "Port");
`;

describe("the sidebar and the wide view, with 3, 60 and 1,000 agents", function () {
  const window = useWindow(this, { "skein.permissionDialogs": false, "window.title": "shop" });
  this.timeout(900_000);
  const dir = repository({
    ...Object.fromEntries(MODULES.map((name) => [`src/${name}.ts`, loose(name)])),
    ".claude/workflows/migrate-tests.js": WORKFLOW,
    ".claude/settings.json": JSON.stringify({ permissions: { ask: ["Bash(npm install *)"] } }),
    ".skein/settings.json": JSON.stringify({ maxCostUsd: 40, maxAttempts: 1 }),
  });
  const agent = (name: string, prompt: string, more = {}) => ({
    name,
    description: name,
    prompt,
    subagent_type: "general-purpose",
    run_in_background: true,
    ...more,
  });
  const typing = (name: string, last: Step): Step[] => [
    call("Read", { file_path: `src/${name}.ts` }),
    [
      "`discount` is optional, so it needs a default.",
      call("Write", { file_path: `src/${name}.ts`, content: strict(name) }),
    ],
    last,
  ];
  const show = async (count: keyof typeof TASKS) => {
    const list = window.wide.getByRole("navigation", { name: "Sessions", exact: true });
    const title = count === 1000 ? /migrate-tests|Moves every test/ : TASKS[count];
    await list.getByRole("button", { name: title }).click();
    await window.wide.getByRole("heading", { name: title, level: 1 }).waitFor();
    await window.wide.locator(".entries > *, .output, .empty").first().waitFor();
  };
  const row = (name: string) => window.wide.getByRole("treeitem", { name: new RegExp(`^${name}`) });

  before(async () => {
    const services = Array.from({ length: 60 }, (_, n) =>
      agent(`service-${n + 1}`, `Switch service ${n + 1}.`),
    );
    const numberIn = (text: string) => Number(/(?:service|part) (\d+)\./.exec(text)![1]);
    const refused = httpError(400, { message: "The request was refused." });
    window.script({
      [TASKS[3]]: [
        [
          "Each module stands alone, so I will give each to an agent with its own worktree.",
          calls(
            "Agent",
            MODULES.map((name) => agent(name, `Add types to src/${name}.ts`, { isolation: "worktree" })),
          ),
        ],
        "They are at work.",
      ],
      "src/billing.ts": typing("billing", "`billing` has types, and `tsc --strict` passes."),
      "src/catalog.ts": typing("catalog", hang),
      "src/shipping.ts": typing("shipping", hang),
      [TASKS[60]]: [
        ["Each service has its own logger, so each gets **its own agent**.", calls("Agent", services)],
        "They are at work.",
      ],
      "Switch service": [
        (own, request) => {
          const number = numberIn(own.firstText);
          if (number === 7) return refused;
          if (number === 12 && own.turns === 0) return call("Bash", { command: "npm install pino" });
          return number > 52 ? hang(own, request) : "It uses the new logger.";
        },
      ],
      "Read part": ["It has 49 files."],
      "Port part": [
        (own, request) => {
          const number = numberIn(own.firstText);
          if (number > 972) return hang(own, request);
          return number % 200 === 0 ? refused : "Ported.";
        },
      ],
    });
    await window.open(dir);
    await window.setKey();
    await window.dispatch(TASKS[3]);
    await window.row("billing, done").waitFor();
    await window.dispatch(TASKS[60]);
    await window.sees("50 done");
    await window.run("Skein: New Session");
    await window.sees("It runs beside the others");
    await window.write(TASKS[1000]);
    await window.sidebar.getByText("988 of 1000 done, 4 failed").waitFor({ timeout: 200_000 });
    await window.run("Skein: Open Wide View");
  });

  it("shows the tree, an agent's conversation and its patch side by side", async () => {
    await show(3);
    await row("billing").click();
    const parts = [
      row("billing"),
      window.wide.locator(".conversation").getByText("tsc --strict"),
      window.wide.getByText("+export function billing(items: Item[]): number {"),
    ];
    const [tree, conversation, patch] = await Promise.all(
      parts.map(async (part) => (await part.boundingBox())!.x),
    );
    assert.ok(tree < conversation && conversation < patch);
  });

  it("draws only the rows in sight, and reaches the last of 1,000 from the keyboard", async () => {
    await show(1000);
    await row("Coordinator").press("End");
    await window.wide.locator("[aria-posinset='1000']:focus").waitFor();
    await window.page.keyboard.press("Home");
    await window.wide.getByRole("tab", { name: "Timeline" }).click();
    await window.wide.locator("table[aria-rowcount='1003']").waitFor();
    for (const rows of [window.wide.getByRole("treeitem"), window.wide.locator("tr")])
      assert.ok((await rows.count()) < 100);
    await window.picture("timeline-1000");
    await window.wide.getByRole("tab", { name: "Changes" }).click();
  });

  for (const theme of ["dark", "light", "high-contrast"])
    it(`is accessible, and has nothing cut off at the side, in the ${theme} theme at both sizes`, async () => {
      await window.useTheme(theme);
      for (const size of SIZES) {
        await window.page.setViewportSize(size);
        for (const count of [3, 60, 1000] as const) {
          await show(count);
          const name = `${count}-agents-${size.width}-${theme}`;
          await window.page.mouse.move(size.width / 2, 10);
          await window.picture(name);
          for (const view of [window.sidebar, window.wide]) {
            const tooWide = await view
              .locator("main, .column, .tree, .pinned, .conversation, .changes, .workflow-body")
              .evaluateAll((all) =>
                all.filter((one) => one.scrollWidth > one.clientWidth).map((one) => one.className),
              );
            assert.deepEqual(tooWide, [], name);
            if (size === SIZES[1] && count !== 60) await window.assertAccessible(name, view);
          }
        }
      }
    });

  it("answers a request there, opens a diff from a row's menu, and comes back after a reload with the same agent selected", async () => {
    await window.useTheme("dark");
    await show(3);
    await window.run("View: Toggle Primary Side Bar Visibility");
    await window.page.setViewportSize({ width: 1280, height: 660 });
    await window.wide.getByRole("button", { name: "Allow Once", disabled: false }).waitFor();
    await window.picture("screenshot");
    await window.page.setViewportSize(SIZES[0]);
    await window.picture("wide-alone-1024");
    await window.wide.getByRole("button", { name: "Deny", exact: true }).click();
    await window.wide.getByText("npm install pino").waitFor({ state: "hidden" });
    await window.fromMenu(row("billing"), "Open Diff");
    await window.editorShows("billing(items: Item[])");
    await window.run("Skein: Open Wide View");
    await row("billing").waitFor();
    await window.reload();
    await row("billing").and(window.wide.locator("[aria-selected=true]")).waitFor();
    await window.wide.getByText("+export function billing(items: Item[]): number {").waitFor();
  });
});
