import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { lines } from "../../../support/landing.js";
import { AUTHOR, withRemote } from "../../../support/pull-requests.js";
import { git, repository, until, writeFiles } from "../../../support/scratch.js";
import { call, calls, type Step } from "../../../support/stand-in.js";
import { useWindow } from "./support/window.js";

describe("the combined diff, and pull requests", function () {
  const window = useWindow(this);
  const dir = repository({
    "a.txt": lines(),
    "notes.txt": "committed\n",
    "logo.png": Buffer.from("\0old"),
    ".skein/settings.json": JSON.stringify({ checkCommand: "grep -q line a.txt" }),
  });
  const remote = withRemote(dir);
  const write = (file_path: string, content: string) => call("Write", { file_path, content });
  const rewrite = (path: string, content: string): Step[] => [
    call("Read", { file_path: path }),
    write(path, content),
  ];
  const agent = (name: string) => ({
    ...{ name, description: `The ${name} part`, prompt: `Be the ${name}` },
    ...{ subagent_type: "general-purpose", isolation: "worktree" },
  });
  const heard: Record<string, string> = {};
  const worktreeOf = (name: string) => {
    const all = join(window.editor.env.SKEIN_HOME, "worktrees");
    const paths = readdirSync(all).flatMap((key) =>
      readdirSync(join(all, key)).map((one) => join(all, key, one)),
    );
    return paths.find((path) => path.includes(`/${name}-`))!;
  };
  const tab = (name: RegExp) => window.page.getByRole("tab", { name });
  const lineWith = (text: RegExp) => window.page.locator(".editor.modified .view-line", { hasText: text });
  const thread = (text: string) => window.page.locator(".review-widget", { hasText: text });

  async function comment(on: RegExp, text: string) {
    await lineWith(on).hover();
    await window.page.locator(".editor.modified .comment-range-glyph.line-hover").click();
    const add = window.page.locator(".review-widget").getByRole("button", { name: "Add Comment" });
    assert.equal(await add.getAttribute("aria-disabled"), "true");
    await window.page.locator(".review-widget .comment-form .monaco-editor").click();
    await window.page.keyboard.type(text);
    await add.click();
  }

  before(async () => {
    window.script({
      "Split the work": [calls("Agent", [agent("upper"), agent("lower")]), "Both are ready."],
      "Be the upper": [...rewrite("a.txt", lines({ 2: "by upper" })), "Changed the top."],
      "Be the lower": [...rewrite("a.txt", lines({ 8: "by lower" })), "Changed the end."],
      "Add a heading": [
        ...rewrite("a.txt", `heading\n=======\n${lines({ 2: "by upper" })}`),
        write("new.txt", "a new file\n"),
        "Added a heading.",
      ],
      "I reviewed": [
        ({ lastText }, { firstText }) => ((heard[/Be the (\w+)/.exec(firstText)![1]!] = lastText), "Noted."),
      ],
    });
    writeFiles(dir, { "notes.txt": "uncommitted\n" });
    await window.open(dir);
    await window.setKey();
    await window.dispatch("Split the work");
    await window.seesEnd("Both are ready.");
  });

  it("shows branches that conflict, with both sides named", async () => {
    writeFiles(worktreeOf("lower"), { "a.txt": lines({ 2: "clash", 8: "by lower" }) });
    await window.press("Review");
    await tab(/Combined result, conflict in a\.txt/).waitFor();
    await lineWith(/>{7}\sskein\/lower/).waitFor();
    await window.notification(/skein\/lower.* conflicts with skein\/upper/).waitFor();
    await window.picture("conflict");
    await window.run("Notifications: Clear All Notifications");
  });

  it("lists a binary file", async () => {
    writeFiles(worktreeOf("lower"), { "a.txt": lines({ 8: "by lower" }), "logo.png": "\0newer" });
    await window.press("Review");
    await tab(/Combined result \(2 files/).waitFor();
    await lineWith(/Binary\sfile,\s6\sbytes/).waitFor();
    await tab(/Combined result, conflict/).waitFor({ state: "detached" });
    await window.page.locator(".view-line", { hasText: "Incoming Change" }).waitFor({ state: "detached" });
  });

  it("gives a comment to the agent that wrote its line, and takes no empty one", async () => {
    await comment(/by\slower/, "Why the end?");
    await thread("For lower, not sent yet").waitFor();
    await window.sees("1 comment not sent");
  });

  it("shows a file that an agent adds while the diff is open, and keeps the comment on its line", async () => {
    await window.row("upper").click();
    await window.write("Add a heading");
    await tab(/Combined result \(3 files/).waitFor();
    await lineWith(/heading/).waitFor();
    await until(async () => {
      const [line, box] = [
        await lineWith(/by\slower/).boundingBox(),
        await thread("Why the end?").boundingBox(),
      ];
      return line && box && box.y > line.y && box.y < line.y + 2 * line.height;
    }, "the comment is just below its line");
    await window.picture("combined");
    await window.press("Back to All Agents");
  });

  it("keeps the comment across a reload, and sends it with the line that its agent has", async () => {
    await window.reload();
    await window.sees("1 comment not sent");
    await thread("Why the end?").waitFor();
    await window.press("Send Comments");
    await until(() => heard.lower);
    assert.match(heard.lower!, /\na\.txt:8\n> by lower\nWhy the end\?/);
    assert.equal(heard.upper, undefined);
    await window.row("lower, done, Noted").waitFor();
    await window.statusBar.getByText("Skein: completed").waitFor();
  });

  it("marks a file that is left out", async () => {
    await window.row("upper").press("ArrowRight");
    await window.pressOnRow("new.txt, added", "Leave Out of Landing");
    await window.sees("1 left out");
    await tab(/Combined result, without new\.txt \(2 files/).waitFor();
    await window.row("new.txt, added, left out").click();
    await tab(/new\.txt \(upper, left out\)/).waitFor();
  });

  it("asks before landing work that has an unsaved edit, and lists the edit once it is saved", async () => {
    await window.run("Go to File...");
    await window.quickInput.locator("input[type=text]").fill(join(worktreeOf("upper"), "notes.txt"));
    await window.pick("notes.txt");
    await window.page.locator(".editor-instance .view-line", { hasText: "uncommitted" }).click();
    await window.page.keyboard.press("End");
    await window.page.keyboard.type(", and by hand");
    await window.page.locator(".tab.dirty").waitFor();
    await window.press("Land…");
    await window.quickInput.getByRole("button", { name: "OK" }).click();
    await window.dialog.getByText("unsaved edits to notes.txt").waitFor();
    await window.choose("Save and Go On");
    await window.row("notes.txt, modified").waitFor();
  });

  it("refuses a bad branch name as it is typed, and offers to include the edit that the work builds on", async () => {
    await window.pick("Land on a New Branch…");
    await window.answer("The new branch", "two words");
    await window.quickInput.getByText("is not a valid branch name").waitFor();
    await window.answer("The new branch", "result");
    await window.sees("builds on your uncommitted changes to notes.txt");
    await window.inspect("needs-edits");
    await window.press("Include…");
    await window.quickInput.getByRole("button", { name: "OK" }).click();
    await window.sees("Landed 3 files on the branch result.");
    assert.equal(git(dir, "show", "result:notes.txt"), "uncommitted, and by hand");
  });

  it("names the landing that Undo would take back", async () => {
    await window.run("Skein: Undo Last Landing");
    await window.dialog.getByText(/Undo the landing of skein\/upper.*3 files on the branch result/).waitFor();
    await window.choose("Undo");
    await window.notification("Undid the landing").waitFor();
    assert.equal(git(dir, "branch", "--list", "result"), "");
  });

  it("pushes only once the user has seen where the pull request goes", async () => {
    await window.pressOnRow("notes.txt, modified", "Leave Out of Landing");
    await window.sees("2 left out");
    await window.run("Skein: Create Pull Request…");
    await window.quickInput.getByRole("button", { name: "OK" }).click();
    await window.quickInput.getByText("origin/split-the-work into main").waitFor();
    await window.picture("pull-request-offer");
    assert.equal(git(remote, "branch", "--format=%(refname:short)"), "main");
    await window.pick("Push and Open a Pull Request");
    await window.sees(/Pushed to origin, but opened no pull request/);
    await window.inspect("pull-request");
    assert.equal(
      git(remote, "log", "-1", "--format=%an <%ae> %s", "split-the-work"),
      `${AUTHOR} The lower part`,
    );
    assert.equal(git(remote, "show", "split-the-work:notes.txt"), "committed");
    assert.equal(readFileSync(join(dir, "notes.txt"), "utf8"), "uncommitted\n");
  });

  it("lists the work that the coordinator left in a worktree", async () => {
    window.script({
      "Try it apart": [
        call("EnterWorktree", { name: "trial" }),
        write("trial.txt", "a trial\n"),
        call("ExitWorktree", {}),
        "Tried.",
      ],
    });
    await window.write("Try it apart");
    await window.sees("earlier work, 1 file");
    await window.press("Show Files");
    await window.press("Leave trial.txt Out of Landing");
    await window.sees("earlier work, 0 files");
    await window.inspect("earlier-work");
    await window.press("Include trial.txt in Landing");
    await window.sees("earlier work, 1 file");
    await window.sidebar
      .getByRole("group", { name: /skein\/trial/ })
      .getByRole("button", { name: "Open Diff" })
      .click();
    await tab(/Coordinator, earlier work \(1 file/).waitFor();
  });
});
