import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { repository, until, writeFiles } from "../../../support/scratch.js";
import { call, calls, type Step } from "../../../support/stand-in.js";
import { useWindow } from "./support/window.js";

describe("review and landing", function () {
  const window = useWindow(this);
  const dir = repository({
    "greeting.txt": "hello\n",
    "notes.txt": "mine\n",
    "check.cjs": `process.exitCode = Number(require("fs").readFileSync("greeting.txt", "utf8").includes("WORLD"));`,
    ".skein/settings.json": JSON.stringify({ checkCommand: "node check.cjs" }),
  });
  const read = (path: string) => readFileSync(join(dir, path), "utf8");
  const write = (file_path: string, content: string) => call("Write", { file_path, content });
  const rewrite = (content: string, ...rest: Step[]): Step[] => [
    call("Read", { file_path: "greeting.txt" }),
    write("greeting.txt", content),
    ...rest,
  ];
  const agent = (name: string) => ({
    name,
    description: name,
    prompt: `Be the ${name}`,
    subagent_type: "general-purpose",
    isolation: "worktree",
  });
  let comment = "";

  before(async () => {
    window.script({
      "Improve the greeting": [calls("Agent", [agent("author"), agent("rival")]), "Two versions are ready."],
      "Be the author": rewrite("hello world\n", write("scratch.txt", "junk\n"), "Drafted."),
      "Be the rival": rewrite("goodbye\n", "Drafted too."),
      "Make it louder": rewrite("hello WORLD\n", ({ firstText }) => ((comment = firstText), "Revised.")),
      "node check.cjs": rewrite("hello world!\n", "Mended."),
    });
    writeFiles(dir, { "notes.txt": "mine, uncommitted\n" });
    await window.open(dir);
    await window.setKey();
    await window.dispatch("Improve the greeting");
    await window.seesEnd("Two versions are ready.");
  });

  it("warns of an overlap, and discards a worktree recoverably", async () => {
    await window.sees("More than one agent changes greeting.txt");
    await window.row("rival").click();
    await window.press("Discard");
    await window.press("Restore it");
    await window.press("Discard");
    await window.sees("Its worktree was discarded.");
    await window.press("Back to All Agents");
    await window.row("rival").getByText("discarded").waitFor();
    assert.equal(await window.sidebar.getByText("More than one agent").count(), 0);
    await window.run("Notifications: Clear All Notifications");
  });

  it("lists an agent's files with line counts, and leaves one out from the keyboard", async () => {
    await window.row("author").press("ArrowRight");
    await window.row("greeting.txt, modified").getByText("+1 −1").waitFor();
    await window.row("greeting.txt, modified").press("ArrowDown");
    await window.page.keyboard.press("Tab");
    await window.sidebar.locator("[aria-label='Leave Out of Landing']:focus").press("Enter");
    await window.row("scratch.txt, added, left out").waitFor();
  });

  it("sends a comment on a diff line to the agent, and shows its revision in the open diff", async () => {
    await window.pressOnRow("author", "Open Diff");
    const modified = window.page.locator(".editor.modified", { hasText: "hello world" });
    await modified.locator(".view-line", { hasText: "hello world" }).hover();
    await modified.locator(".comment-range-glyph").first().click();
    await window.page.locator(".review-widget .comment-form .monaco-editor").click();
    await window.page.keyboard.type("Make it louder");
    await window.page.locator(".review-widget").getByRole("button", { name: "Add Comment" }).click();
    await window.sees("1 comment not sent");
    await window.inspect("review");
    await window.picture("comment");
    await window.press("Send Comments");
    await window.row("author, done, Revised").waitFor();
    await window.page.locator(".view-line", { hasText: /hello\sWORLD/ }).waitFor();
    assert.match(comment, /greeting\.txt.*hello world.*Make it louder/s);
  });

  it("names the branch that fails the check, touches nothing, and sends it back", async () => {
    await window.press("Land…");
    await window.pick("Land in the Working Tree");
    await window.sees(/node check.cjs fails with skein\/.*author/);
    assert.equal(read("greeting.txt"), "hello\n");
    await window.inspect("landing-failed");
    await window.press("Send Back");
    await window.row("author, done, Mended").waitFor();
  });

  it("shows the combined result, lands it beside the user's edits, and undoes it", async () => {
    await window.press("Review");
    await window.page.getByRole("tab", { name: /Combined result, without scratch\.txt \(1 file/ }).waitFor();
    await window.press("Land…");
    await window.pick("Land in the Working Tree");
    await window.sees("Landed 1 file in the working tree. node check.cjs passed.");
    assert.deepEqual([read("greeting.txt"), read("notes.txt")], ["hello world!\n", "mine, uncommitted\n"]);
    assert.ok(!existsSync(join(dir, "scratch.txt")));

    await window.inspect("landed");
    await window.press("Undo");
    await window.notification(/Undid the landing of skein\/author.*: 1 file in the working tree/).waitFor();
    assert.deepEqual([read("greeting.txt"), read("notes.txt")], ["hello\n", "mine, uncommitted\n"]);
  });

  it("compares the checkout with a checkpoint, and restores it", async () => {
    writeFiles(dir, { "notes.txt": "spoiled\n" });
    await window.run("Skein: Compare with Checkpoint");
    await window.pick("Before: Improve the greeting");
    await window.editorShows("spoiled");
    await window.run("Skein: Restore Checkpoint");
    await window.pick("Before: Improve the greeting");
    await until(() => read("notes.txt") === "mine, uncommitted\n");
  });
});
