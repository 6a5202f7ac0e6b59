import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { summarize } from "../../../../src/protocol/session-list.js";
import { projectRoot, until } from "../../../support/scratch.js";
import { agent, changed, ended, event, request, treeOf } from "../events.js";
import { useWebview } from "./support/webview.js";

describe("the webview", () => {
  const view = useWebview();
  const box = () => view.page.locator("textarea");
  const sees = (text: string | RegExp) => view.page.getByText(text).first().waitFor();
  const events = (...all: any[]) => view.receive({ type: "events", events: all.flat() });

  describe("takes a double click for one action", () => {
    /** The browser counts a slow second click, or one after a slight move, as a click of its own. */
    const clickAgain = async (clickCount: number) => {
      await view.page.mouse.down({ clickCount });
      await view.page.mouse.up({ clickCount });
    };

    it("on Send, which becomes Interrupt", async () => {
      await view.open(treeOf("s"));
      await box().fill("Go on");
      await view.button("Send").dblclick();
      assert.deepEqual([(await view.posted("submit")).length, await view.commands()], [1, []]);
      await view.button("Interrupt the coordinator").click();
      assert.deepEqual(await view.commands(), [{ type: "interrupt" }]);
    });

    it("on Stop, which becomes Resume", async () => {
      await view.open(treeOf("s", agent("worker")));
      await view.page.getByRole("treeitem", { name: /^worker/ }).click();
      // Time stands still, so that a slow machine cannot turn the second click into a deliberate one.
      await view.page.evaluate("(now => (performance.now = () => now))(performance.now())");
      await view.button("Stop").click();
      await events(ended("worker", "killed"));
      await view.button("Resume").waitFor();
      for (const clickCount of [2, 1]) await clickAgain(clickCount);
      assert.deepEqual(await view.commands(), [{ type: "stop", taskId: "worker" }]);
    });
  });

  it("sends /test as it is typed, though the list was made for /t and starts with /e2e-test", async () => {
    await view.open();
    await box().pressSequentially("/t");
    const completions = ["/e2e-test", "/test"].map((text) => ({ kind: "command" as const, text }));
    await view.receive({ type: "completions", word: "/t", completions });
    await view.page.getByRole("option", { name: "/e2e-test" }).waitFor();
    await box().pressSequentially("est");
    await box().press("Enter");
    assert.deepEqual(
      (await view.posted("submit")).map(({ draft }) => draft.text),
      ["/test"],
    );
  });

  it("goes on into a folder that is completed", async () => {
    await view.open();
    await box().pressSequentially("@sr");
    await view.receive({
      type: "completions",
      word: "@sr",
      completions: [{ kind: "folder", text: "@src/" }],
    });
    await box().press("Tab");
    assert.deepEqual(
      [await box().inputValue(), (await view.posted("complete")).at(-1)?.word],
      ["@src/", "@src/"],
    );
  });

  it("reads a cap of 5., and says why it keeps the old one for 1,000", async () => {
    await view.open();
    for (const text of ["5.", "1,000"]) {
      await view.page.getByLabel("Cap $").fill(text);
      await box().focus();
    }
    assert.match(await view.page.getByRole("alert").innerText(), /comma.*still \$5\.00/);
    assert.deepEqual((await view.posted("choose")).at(-1)?.choices, { maxCostUsd: 5 });
  });

  it("asks for the folder in a window with several", async () => {
    const folders = ["web", "api"].map((name) => ({ name, path: `/${name}` }));
    await view.open(undefined, { state: { folders, defaults: undefined } });
    assert.equal(await view.page.getByLabel("Folder").locator("option:checked").innerText(), "Which folder?");
    await view.page.getByLabel("Folder").selectOption("api");
    assert.equal((await view.posted("choose")).at(-1)?.folder, "/api");
  });

  it("lets a state filter be cleared after its last agent has left that state", async () => {
    await view.open(treeOf("s", agent("worker")));
    await view.button("1 running").click();
    await events(ended("worker"), ended("coordinator"));
    await view.button("Show all").waitFor();
    await view.button("0 running").click();
    await view.page.getByRole("treeitem", { name: /^worker/ }).waitFor();
  });

  it("keeps a half-typed answer while the view is hidden, and sends one answer", async () => {
    const options = [{ label: "Tabs" }, { label: "Spaces" }];
    const asking = (requestId: string) =>
      treeOf("s", event("question.asked", { requestId, agentId: "coordinator", title: "Indent?", options }));
    const words = view.page.getByLabel("Your own answer");
    await view.open(asking("1"));
    await view.page.getByRole("radio", { name: "Tabs" }).check();
    await words.fill("Both, by");
    assert.equal(await view.page.getByRole("radio", { checked: true }).count(), 0);
    await view.page.waitForFunction("sessionStorage[location.search].includes('Both, by')");
    // After a reload, the same question comes with a new id.
    await view.open(asking("2"));
    assert.equal(await words.inputValue(), "Both, by");
    await view.page.getByRole("radio", { name: "Spaces" }).check();
    await view.button("Answer").click();
    assert.deepEqual(await view.commands(), [
      { type: "answerQuestion", requestId: "2", answers: ["Spaces"] },
    ]);
  });

  it("denies identical requests together and answers nothing for Escape, as the docs say", async () => {
    const docs = (name: string) => readFileSync(join(projectRoot, "docs", name), "utf8");
    assert.match(docs("permissions.md"), /Deny.*\| Refuses the call, and identical ones that wait/);
    assert.match(docs("editor.md"), /Escape, leaves the request waiting/);
    await view.open(treeOf("s", agent("a"), agent("b"), request("1", "a"), request("2", "b")));
    await sees("and 1 other want to run a command");
    await view.button("Deny").press("Escape");
    await view.button("Deny").click();
    assert.deepEqual(await view.commands(), [
      { type: "answerPermission", requestId: "1", answer: { decision: "deny" } },
    ]);
  });

  it("queues all sessions' requests by their arrival, and sends each answer to its own session", async () => {
    const [here, there] = [
      treeOf("here", request("late", "coordinator")),
      treeOf("there", request("early", "coordinator")),
    ];
    const overlaps = [{ sessionId: "there", title: "there", paths: ["a.ts"] }];
    await view.open(here);
    await view.receive({
      type: "sessions",
      sessions: [summarize(here, overlaps, () => 2), summarize(there, [], () => 1)],
    });
    await sees("a.ts is also changed by another session");
    assert.deepEqual(await view.page.locator(".origin").allInnerTexts(), ["there", "here"]);
    await view.button("Allow Once").first().click();
    const [{ sessionId, command }] = await view.posted("command");
    assert.deepEqual([sessionId, (command as any).requestId], ["there", "early"]);

    await view.page.locator("[aria-current=true]").press("ArrowDown");
    await view.page.keyboard.press("Enter");
    assert.deepEqual(await view.posted("select"), [{ type: "select", sessionId: "there" }]);
  });

  describe("shows a team", () => {
    const team = [event("team.created", { name: "crew" }), agent("ada", { path: "teammate", name: "ada" })];

    it("with long messages in full, and none over another", async () => {
      const text = `${"A long finding. ".repeat(40)}The last words.`;
      const messages = ["1", "2", "3", "4"].flatMap((id) => [
        event("team.messaged", {
          id,
          from: "ada",
          to: "team-lead",
          kind: "text",
          summary: `${text.slice(0, 200)}…`,
        }),
        event("message.queued", {
          agentId: "coordinator",
          message: { id: `mail:${id}`, kind: "agent", text },
        }),
      ]);
      await view.open(treeOf("s", ...team, messages));
      await view.button("Read in full").first().click();
      await sees("The last words.");
      const overflowing = await view.page.locator(".team-messages li").evaluateAll((items) =>
        items.filter((item, index) => {
          const next = items[index + 1]?.getBoundingClientRect().top ?? Infinity;
          return item.querySelector("button").getBoundingClientRect().bottom > next;
        }),
      );
      assert.equal(overflowing.length, 0);
    });

    it("with its board after it is deleted, and without the notice about who is idle", async () => {
      const task = {
        id: "1",
        subject: "Write the parser",
        description: "",
        status: "pending",
        blockedBy: [],
      };
      const notice = event("notice", {
        level: "info",
        text: "Still on the team, and idle: ada.",
        about: "team",
      });
      await view.open(treeOf("s", ...team, event("board.changed", { tasks: [task] }), notice));
      await sees("Still on the team");
      await events(ended("ada"), event("team.deleted"));
      await sees("crew, deleted");
      await sees("Write the parser");
      assert.equal(await view.page.getByText("Still on the team").count(), 0);
    });
  });

  it("keeps Land… in sight under a tall card", async () => {
    const outcome = { status: "refused", reason: "A long reason. ".repeat(100) };
    const landing = [
      event("landing.started", { landingId: "1", by: "user", branches: [] }),
      event("landing.ended", { landingId: "1", agentIds: [], outcome }),
    ];
    await view.open(treeOf("s", agent("a"), ended("a"), changed("a", "a.ts"), landing));
    const section = (await view.page.getByRole("region", { name: "Review" }).boundingBox())!;
    const button = (await view.button("Land…").boundingBox())!;
    assert.ok(button.y + button.height <= section.y + section.height);
  });

  it("links to the demo's project", async () => {
    await view.open({ ...treeOf("demo"), label: "The replies are scripted." });
    await view.button("Open its project").click();
    assert.deepEqual(await view.posted("action"), [
      { type: "action", action: "openProject", target: { sessionId: "demo" } },
    ]);
  });

  it("shows an external agent's cost as unknown, never as $0.00", async () => {
    await view.open(
      treeOf("s", agent("outsider"), event("external.changed", { agentId: "outsider", costUnknown: true })),
    );
    assert.equal(
      await view.page
        .getByRole("treeitem", { name: /^outsider/ })
        .locator(".cost")
        .innerText(),
      "unknown",
    );
    assert.equal(await view.page.getByTitle("Change the cost cap").locator("b").innerText(), "unknown");
    await sees("has not reported its cost");
  });

  it("shows an agent's conversation and patch beside the tree in the wide view, from the keyboard", async () => {
    await view.open(treeOf("s", agent("a"), changed("a", "a.ts"), agent("b"), changed("b", "b.ts")), {
      wide: true,
    });
    await view.page.getByRole("treeitem").first().press("End");
    await view.page.keyboard.press("Enter");
    await view.page
      .getByRole("treeitem", { name: /^b/, selected: true })
      .and(view.page.locator(":focus"))
      .waitFor();
    await until(async () => (await view.posted("watch")).at(-1)?.agentId === "b");
    await until(async () => (await view.posted("readPatch")).at(-1)?.path === "b.ts");
    await view.receive({
      type: "patch",
      tip: "tip of b",
      path: "b.ts",
      text: "@@ -1 +1 @@\n-old\n+<b>new</b>",
    });
    await sees("+<b>new</b>");
    assert.equal(await view.page.getByRole("group", { name: "a.ts" }).count(), 0);

    await view.button("Review what would land").press("Enter");
    const target = { agentId: "b", sessionId: "s" };
    assert.deepEqual(await view.posted("action"), [{ type: "action", action: "openDiff", target }]);

    await view.button("Widen This Column").press("Enter");
    await view.page.getByRole("tab", { name: "Changes" }).and(view.page.locator(":focus")).waitFor();
    await view.page.keyboard.press("ArrowRight");
    await until(async () => (await view.posted("watchTimeline")).at(-1)?.isShown);
  });
});
