import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { repository } from "../../../support/scratch.js";
import { call, hang, httpError, type Step } from "../../../support/stand-in.js";
import { useWindow } from "./support/window.js";

describe("what needs the user", function () {
  const window = useWindow(this);
  const dir = repository({ ".skein/settings.json": JSON.stringify({ maxAttempts: 2, retryDelayMs: 1 }) });
  const bash = (command: string) => call("Bash", { command });
  const echo: Step = ({ results }) => `Result: ${results[0].text}`;

  before(async () => {
    await window.open(dir);
    await window.setKey();
  });

  it("allows for the session, saves the rule that it shows, and passes on a denial's reason", async () => {
    window.script({
      "Make marks": [bash("touch a"), bash("touch a"), bash("touch b"), bash("touch c"), echo],
    });
    await window.dispatch("Make marks");
    await window.dialog.getByText("Bash(touch a)").waitFor();
    await window.choose("Allow for This Session");
    await window.dialog.getByText("Bash(touch b)").waitFor();
    await window.choose("Always Allow");
    await window.dialog.getByText("Bash(touch c)").waitFor();
    await window.choose("Deny with a Reason…");
    await window.answer("Why not?", "two are enough");
    await window.seesEnd(/Result: .*two are enough/);
    assert.deepEqual(
      ["a", "b", "c"].map((name) => existsSync(join(dir, name))),
      [true, true, false],
    );
  });

  it("lists those rules, and asks again once they are revoked", async () => {
    await window.run("Skein: Show Permission Rules");
    await window.pick("Bash(touch a)");
    await window.pick("Bash(touch b)");
    await window.quickInput.getByRole("button", { name: "OK" }).click();
    await window.statusBar.getByText("Revoked 2 rules").waitFor();
    window.script({ Again: [bash("touch a"), bash("touch b"), "Both were asked."] });
    await window.write("Again");
    for (const command of ["touch a", "touch b"]) {
      await window.dialog.getByText(command).waitFor();
      await window.choose("Deny");
    }
    await window.seesEnd("Both were asked.");
  });

  it("offers the broader rule on the card and in the modal, and then asks about no more edits", async () => {
    const write = (name: string) => call("Write", { file_path: join(dir, name), content: name });
    const offer = window.sidebar.getByRole("group", { name: /^Allow all edits/ });
    window.script({ "Write two": [write("one.txt"), write("two.txt"), "Both are written."] });
    await window.dispatch("Write two");
    await window.choose("Later");
    await offer.getByText(/^Edit\(/).waitFor();
    await offer.getByRole("button", { name: "For This Session", disabled: false }).waitFor();
    await window.inspect("broader-rule");
    await offer.getByRole("button", { name: "For This Session" }).click();
    await window.seesEnd("Both are written.");

    window.script({ "Write more": [write("three.txt"), write("four.txt"), "Those are written."] });
    await window.dispatch("Write more");
    await window.dialog.getByText(/allows all edits/).waitFor();
    await window.picture("broader-rule-modal");
    await window.choose("Allow Similar…");
    await window.pick("For This Session");
    await window.seesEnd("Those are written.");
    assert.ok(existsSync(join(dir, "two.txt")) && existsSync(join(dir, "four.txt")));
  });

  it("keeps a dismissed request in the sidebar, with a badge and its hidden characters written out", async () => {
    window.script({ "Make d": [bash("touch d # \u202e"), "Made it."] });
    await window.dispatch("Make d");
    await window.dialog.getByText("touch d # \\u{202e}").waitFor();
    await window.page.keyboard.press("Escape");
    await window.skeinTab.locator(".badge-content", { hasText: "1" }).waitFor();
    await window.sidebar
      .getByRole("region", { name: "Waiting for you" })
      .getByText("touch d # \\u{202e}")
      .waitFor();
    await window.press("Allow Once");
    await window.seesEnd("Made it.");
    await window.skeinTab.locator(".badge-content").waitFor({ state: "hidden" });
    assert.ok(existsSync(join(dir, "d")));
  });

  it("does not let the second half of a double click allow the next request", async () => {
    window.script({ "Make f": [bash("touch f"), "It was denied."] });
    await window.write("Make f");
    await window.choose("Later");
    await window.sidebar.getByRole("button", { name: "Allow Once", disabled: false }).hover();
    await window.page.mouse.down({ clickCount: 2 });
    await window.page.mouse.up({ clickCount: 2 });
    await window.press("Deny");
    await window.seesEnd("It was denied.");
    assert.ok(!existsSync(join(dir, "f")));
  });

  it("opens a command too long for a modal in a read-only editor, and offers no blind approval", async () => {
    window.script({ "Run long": [bash(`touch e${"\n".repeat(20)}touch at-the-end`), "It was refused."] });
    await window.dispatch("Run long");
    await window.dialog.getByText("too long").waitFor();
    assert.equal(await window.dialog.getByRole("button", { name: /Allow/ }).count(), 0);
    await window.choose("Read It");
    await window.editorShows("touch at-the-end");
    await window.page.keyboard.type("x");
    await window.page.getByText("read-only editor").first().waitFor();
    await window.press("Deny");
    await window.seesEnd("It was refused.");
  });

  it("puts the coordinator's question, and returns the answer", async () => {
    const options = [
      { label: "Tabs", description: "As now" },
      { label: "Spaces", description: "Two" },
    ];
    window.script({
      "Ask me": [
        call("AskUserQuestion", { questions: [{ question: "How to indent?", header: "Indent", options }] }),
        echo,
      ],
    });
    await window.dispatch("Ask me");
    await window.sidebar.getByRole("radio", { name: /Spaces/ }).check();
    await window.press("Answer");
    await window.seesEnd(/Result: .*Spaces/s);
  });

  it("pauses when retries run out, and goes on when told to", async () => {
    window.script({ "Be overloaded": [httpError(529)] });
    await window.dispatch("Be overloaded");
    await window.sees("Coordinator is paused by a fault");
    await window.row("Coordinator, stuck").waitFor();
    window.script({ "Be overloaded": ["The service is back."] });
    await window.press("Go On");
    await window.seesEnd("The service is back.");
  });

  it("moves an agent to the background, and stops it", async () => {
    window.script({
      "Start one": [
        call("Agent", { description: "slow", prompt: "Take long", subagent_type: "Explore" }),
        "It is in the background.",
        "It was stopped.",
      ],
      "Take long": [hang],
    });
    await window.dispatch("Start one");
    await window.pressOnRow("slow, running", "Move to Background");
    await window.sees("It is in the background.");
    await window.pressOnRow("slow, running", "Stop");
    await window.row("slow, stopped").waitFor();
    await window.seesEnd("It was stopped.");
  });

  it("lists a background command under its agent, and stops it; an interrupt leaves it running", async () => {
    window.script({ "Serve it": [call("Bash", { command: "sleep 600", run_in_background: true }), hang] });
    await window.dispatch("Serve it");
    await window.row("sleep 600").waitFor();
    await window.press("Interrupt the coordinator");
    await window.row("Coordinator, idle").waitFor();
    window.script({ "Serve it": ["Noted."], "Is it down": ["It has stopped."] });
    await window.pressOnRow("sleep 600", "Stop");
    await window.row("sleep 600, stopped").waitFor();
    await window.write("Is it down");
    await window.seesEnd("It has stopped.");
  });

  it("pauses at the cap chosen in the sidebar, and finishes once the cap is raised", async () => {
    window.script({ "Spend little": ["There was room."] });
    await window.run("Skein: New Session");
    await window.sees("One large task");
    await window.sidebar.locator("textarea:focus").waitFor();
    await window.sidebar.getByLabel("Cap $").fill("0.001");
    await window.write("Spend little");
    await window.sees("Paused at the $0.001 cap");
    await window.press("Raise the Cap…");
    await window.answer("Change the Cost Cap", "2");
    await window.seesEnd("There was room.");
    await window.sees("of $2.00");
  });

  it("opens a session that is too old for the list of recent ones", async () => {
    await window.run("Skein: New Session");
    await window.press(/^All \d+ sessions/);
    await window.search("Make marks");
    await window.sees("Both were asked.");
  });
});
