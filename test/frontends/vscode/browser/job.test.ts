import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { deferred } from "../../../../src/platform/async.js";
import { git, repository, until, writeFiles } from "../../../support/scratch.js";
import { assertNoRejections, call, calls, hang, type Step } from "../../../support/stand-in.js";
import { useWindow } from "./support/window.js";

const TASK = "Move src to strict TypeScript";
const MODULES = ["billing", "catalog", "shipping"];
const LOOSE = `export function NAME(items) {
  return items.reduce((sum, item) => sum + amountOf(item), 0);
}

function amountOf(item) {
  const discount = item.discount;
  return item.price * item.count * (1 - discount);
}
`;
const STRICT = `export interface Item {
  price: number;
  count: number;
  discount?: number;
}

${LOOSE.replace("(items)", "(items: Item[]): number").replace("Of(item) {", "Of(item: Item): number {").replace(".discount;", ".discount ?? 0;")}`;
const source = (name: string, text = LOOSE) =>
  `/** Sums for ${name}, in cents. */\n\n${text.replace("NAME", name)}`;

describe("the main job, from the installed .vsix", function () {
  const window = useWindow(this, { "window.title": "shop", "diffEditor.renderSideBySide": false });
  const dir = repository(Object.fromEntries(MODULES.map((name) => [`src/${name}.ts`, source(name)])));
  const [mayAsk, mayFinish] = [deferred(), deferred()];
  const heard: Record<string, string> = {};

  const work = (name: string, doing: string, ...rest: Step[]): Step[] => [
    [
      call("Read", { file_path: `src/${name}.ts` }),
      call("TodoWrite", { todos: [{ content: doing, status: "in_progress", activeForm: doing }] }),
    ],
    call("Write", { file_path: `src/${name}.ts`, content: source(name, STRICT) }),
    ...rest,
  ];
  const asks = (name: string): Step[] => [
    () => mayAsk.promise.then(() => call("Bash", { command: `touch ${name}.stamp` })),
    ({ results }) => `${name} is typed. ${results[0].isError ? "The stamp was refused." : "It is stamped."}`,
  ];

  before(async () => {
    const briefs = MODULES.map((name) => ({
      name,
      description: `Type ${name}`,
      prompt: `Annotate src/${name}.ts`,
      subagent_type: "general-purpose",
      isolation: "worktree",
    }));
    window.script({
      [TASK]: [
        [
          "Each module stands alone, so I will give each to an agent with its own worktree.",
          calls("Agent", briefs),
        ],
        "All three modules have types.",
      ],
      "Annotate src/billing.ts": work("billing", "Check the callers", ...asks("billing")),
      "Annotate src/catalog.ts": work("catalog", "Type the index", ...asks("catalog")),
      "Annotate src/shipping.ts": work("shipping", "Run the tests", () =>
        mayFinish.promise.then(() => call("Glob", { pattern: "src/*" })),
      ),
      "Keep the name": [
        ({ lastText }) => ((heard.shipping = lastText), "shipping is typed, under its old name."),
      ],
    });
    // An explicit rule asks even where a sandbox would let the command run.
    writeFiles(dir, { ".claude/settings.json": JSON.stringify({ permissions: { ask: ["Bash(touch *)"] } }) });
    await window.open(dir);
    await window.setKey();
  });

  it("dispatches from the palette, and shows three agents running at once", async () => {
    await window.dispatch(TASK);
    await window.sees("Each module stands alone");
    for (const name of MODULES) await window.row(`${name}, running`).getByText("1 file").waitFor();
    await window.sees("3 running");
    await window.statusBar.getByText("Skein: 3 running").waitFor();
  });

  it("opens a worktree's diff while its agent works", async () => {
    await window.pressOnRow("billing", "Open Diff");
    await window.editorShows("billing(items: Item[])");
    await window.page.locator(".editor-instance .line-delete").first().waitFor();
    assert.equal(readFileSync(join(dir, "src/billing.ts"), "utf8"), source("billing"));
  });

  it("allows one modal and denies another, each for its own agent", async () => {
    mayAsk.resolve();
    await window.sees("2 waiting for you");
    await window.messageBox.click();
    await window.dialog.waitFor();
    await window.picture("modal");
    const left = new Set(["billing", "catalog"]);
    while (left.size > 0) {
      const modal = window.dialog.filter({
        hasText: new RegExp(`Coordinator › (${[...left].join("|")}) wants`),
      });
      const [, name] = /touch (\w+)\.stamp/.exec(await modal.innerText())!;
      await window.choose(name === "billing" ? "Allow Once" : "Deny");
      left.delete(name);
    }
    await window.row("billing, done, billing is typed. It is stamped").waitFor();
    await window.row("catalog, done, catalog is typed. The stamp was refused").waitFor();
    assert.match(git(dir, "ls-tree", "--name-only", branchOf("billing")), /billing\.stamp/);
    assert.doesNotMatch(git(dir, "ls-tree", "--name-only", branchOf("catalog")), /stamp/);
    assert.ok(!existsSync(join(dir, "billing.stamp")));
  });

  const branchOf = (name: string) =>
    git(dir, "branch", "--list", "--format=%(refname:short)", `skein/*${name}*`);
  /** Does something that restarts the extension host, and waits until the running agent asks the model again. */
  async function survives(restart: () => Promise<void>) {
    const attempts = () =>
      window.editor.api.requests.filter(({ firstText }) => firstText.includes("Annotate src/shipping.ts"))
        .length;
    const before = attempts();
    await restart();
    await until(() => attempts() > before, "a request after the restart");
    await window.showSidebar();
    await window.row("shipping, running").waitFor();
    await window.row("billing, done").waitFor();
  }

  it("brings the tree back after a reload, and goes on by itself", () =>
    survives(() => window.run("Developer: Reload Window")));

  it("adds a worktree as a folder in mid-run, and goes on by itself", async () => {
    await survives(async () => {
      await window.pressOnRow("billing", "Open Worktree");
      await window.pick("Add to This Window");
    });
    await window.run("View: Show Explorer");
    await window.page.locator(".explorer-item", { hasText: branchOf("billing") }).waitFor();
    await window.page.locator(".explorer-item", { hasText: "billing.stamp" }).waitFor();
    await window.showSidebar();
  });

  it("puts a message typed to a running subagent in its next request, and finishes the job", async () => {
    await window.row("shipping").click();
    await window.sees("Annotate src/shipping.ts");
    await window.write("Keep the name as it is");
    await window.sees("Arrives at its next step");
    mayFinish.resolve();
    await window.sees("under its old name");
    assert.match(heard.shipping, /Keep the name as it is/);
    await window.press("Back to All Agents");
    await window.seesEnd("All three modules have types.");
    assertNoRejections(window.editor.api);
  });

  it("lands all three, and takes the landed worktree's folder out of the window", async () => {
    const added = window.page.locator(".explorer-item", { hasText: branchOf("billing") });
    await window.press("Land…");
    await window.quickInput.getByRole("button", { name: "OK" }).click();
    await window.pick("Land in the Working Tree");
    await window.sees("Landed 4 files in the working tree, unverified");
    assert.equal(readFileSync(join(dir, "src/billing.ts"), "utf8"), source("billing", STRICT));
    await window.run("View: Show Explorer");
    await window.page.locator(".explorer-item", { hasText: basename(dir) }).waitFor();
    await added.waitFor({ state: "hidden" });
  });

  it("asks which folder to work in, and leaves an older session waiting until it is resumed", async () => {
    const other = repository({ "README.md": "# Sample\n", "over-there/notes.txt": "" });
    const { requests } = window.editor.api;
    window.script({ "Work over there": [call("Read", { file_path: "README.md" }), hang] });
    await window.run("Workspaces: Add Folder to Workspace");
    await window.chooseFolder(other, "over-there");
    await window.page.locator(".explorer-item", { hasText: basename(other) }).waitFor();
    await window.run("Skein: Dispatch Task");
    await window.pick(basename(other));
    await window.answer("Dispatch Task", "Work over there");
    await until(() => requests.at(-1)?.results[0]?.text.includes("# Sample"));

    const sent = requests.length;
    await window.open(other);
    await window.press(/^Work over there/);
    await window.sees(/\$9\.\d+ of its cap remains. Filling the cache again will cost about \$0\.0/);
    await window.row("Coordinator, paused").waitFor();
    assert.equal(requests.length, sent);
    window.script({ "Work over there": ["It is done there."] });
    await window.press("Resume");
    await window.seesEnd("It is done there.");
  });
});
