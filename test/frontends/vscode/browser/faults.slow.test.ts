import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { deferred } from "../../../../src/platform/async.js";
import { listSessions } from "../../../../src/app/index.js";
import { inBackground, notificationsIn, resultsOf, spawn } from "../../../support/dispatching.js";
import { folder, until } from "../../../support/scratch.js";
import { Story } from "../../../support/session.js";
import { byPrompt, call, drop, httpError, say } from "../../../support/stand-in.js";
import { useWindow } from "./support/window.js";

describe("recovering from faults", function () {
  const window = useWindow(this);
  const dir = folder();

  before(async () => {
    await window.open(dir);
    await window.setKey();
  });

  it("gives a running agent each new key, and shows what is reserved apart from what is spent", async () => {
    const [asked, changed] = [deferred(), deferred()];
    window.script({
      Delegate: [call("Agent", spawn("Dig")), (own) => `Heard: ${resultsOf(own)}`],
      Dig: [
        async (_own, { attempt }) => {
          if (attempt === 1) return [say("Half of this is lost."), drop()];
          asked.resolve();
          await changed.promise;
          return call("TodoWrite", { todos: [] });
        },
        "Dug.",
      ],
    });
    await window.dispatch("Delegate");
    await asked.promise;
    await window.sees("$0.16 more is reserved");
    // The status bar may still confirm the key that was set before.
    const confirmation = window.page.getByText("Skein's key is saved").first();
    await confirmation.waitFor({ state: "hidden" });
    await window.setKey("a-wrong-key");
    await confirmation.waitFor();
    changed.resolve();

    await window.sidebar
      .getByRole("group", { name: "Fault" })
      .getByText(/key was rejected/)
      .waitFor();
    await window.press("Set API Key");
    await window.answer("Set API Key", window.editor.api.apiKey);
    await window.quickInput.waitFor({ state: "hidden" });
    await window.press("Go On");
    await window.seesEnd(/Heard: .*Dug\./s);
  });

  it("offers to repair a damaged session, and then opens it", async () => {
    const { env } = window.editor;
    await window.run("Skein: New Session");
    const { id } = (await until(async () =>
      (await listSessions({ env, cwd: dir })).find(({ inUse }) => !inUse),
    ))!;
    const journal = join(env.SKEIN_HOME, "sessions", id, "journal.jsonl");
    writeFileSync(journal, readFileSync(journal, "utf8").replace('"costUsd":', '"costUsd":-'));

    await window.run("Skein: Open Session");
    await window.pick(/is damaged/);
    await window.notification("files are damaged").getByRole("button", { name: "Repair" }).click();
    await window.sidebar.getByRole("heading", { name: "Delegate", level: 1 }).waitFor();
    await window.sees("The journal was repaired");
  });

  it("offers a retry when a fault stopped an agent, though the coordinator completed", async () => {
    const Unattended = [call("Agent", inBackground("Dig")), "Done."];
    const story = await Story.run("Unattended", byPrompt({ Unattended, Dig: [httpError(503)] }), {
      cwd: dir,
      env: { SKEIN_HOME: window.editor.env.SKEIN_HOME },
      settings: { maxAttempts: 1 },
    });
    await story.session.close();
    window.script({
      Unattended: [(own) => `Heard: ${notificationsIn(own).at(-1)?.includes("Dug.")}`],
      Dig: ["Dug."],
    });

    await window.run("Skein: Open Session");
    await window.pick(/Unattended/);
    await window.sidebar.getByRole("group", { name: "Failure" }).getByText(/503/).waitFor();
    await window.press("Retry");
    await window.seesEnd(/Heard: true/);
  });
});
