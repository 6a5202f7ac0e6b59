import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { deferred } from "../../../src/platform/async.js";
import { inTerminal, user } from "../../support/cli.js";
import { git, repository, until, writeFiles } from "../../support/scratch.js";
import { byPrompt, call, holdAfterStart, httpError, standIn, steps } from "../../support/stand-in.js";

const dispatch = (name: string) =>
  call("Agent", { description: name, prompt: `You are ${name}`, subagent_type: "general-purpose" });
const bash = (command: string) => call("Bash", { command });

describe("skein in a real terminal", () => {
  let terminal: ReturnType<typeof inTerminal>;

  before(function () {
    if (spawnSync("tmux", ["-V"]).status === 0) return;
    assert.notEqual(process.env.CI, "true", "tmux is not installed");
    this.skip();
  });
  afterEach(() => terminal.close());

  it("draws the live tree in colour, follows the window's width, and gives the terminal back after Ctrl-C", async () => {
    const script = byPrompt({
      Split: [["alpha", "beta", "gamma"].map(dispatch)],
      "You are alpha": ["Done."],
      "You are": [["Never sent.", holdAfterStart(deferred().promise)]],
    });
    terminal = inTerminal(user(await standIn(script)), ["run", "Split"]);
    const screen = await terminal.waitFor(
      /Coordinator.*\n├─✓ alpha +done.*\n├─\S beta +thinking.*\n└─\S gamma +thinking.*\n\$0\.\d+ of \$10\.00/,
    );
    assert.equal(screen.match(/Coordinator/g)!.length, 1);
    assert.ok(terminal.screen("-e").includes("\x1b[32m"));
    terminal.resize(50);
    const narrow = await terminal.waitFor(/gamma +thinking +\d+s +\$/);
    assert.doesNotMatch(narrow, /cached/);
    terminal.press("C-c");
    assert.equal(await terminal.exitCode(), 130);
    assert.match(terminal.history(), /Interrupted[^]*skein resume [^]* icanon [^]*echo /);
  });

  it("puts each request to the user, and takes every kind of answer", async () => {
    const commands = [
      "touch once",
      "touch no",
      "touch why",
      "mkdir -p session",
      "mkdir -p session",
      "mkdir -p always",
    ];
    const report = ({ calls }) => `Heard: ${calls[2].text}`;
    const script = byPrompt({
      Split: [dispatch("worker"), ({ results }) => results[0].text],
      "You are": [...commands.map(bash), report],
    });
    const me = user(await standIn(script));
    terminal = inTerminal(me, ["run", "Split"], { rows: 100 });
    assert.match(await terminal.answer(/│ touch once/, "y"), /Coordinator › worker wants to run a command/);
    await terminal.answer(/│ touch no/, "n");
    await terminal.answer(/│ touch why/, "r");
    await terminal.answer(/> r(?=\n)/, "Leave it alone");
    await terminal.answer(/│ mkdir -p session/, "s");
    assert.match(await terminal.answer(/│ mkdir -p always/, "a"), /always allow: Bash\(mkdir -p always/);
    assert.equal(await terminal.exitCode(), 0);
    assert.equal(git(me.cwd, "status", "--porcelain", "--", ":!.claude"), "?? once");
    assert.match(terminal.history(), /Heard: [^]*Leave it alone/);
    assert.equal(terminal.history().match(/│ mkdir -p session/g)!.length, 1);
    const decision = async (command: string) =>
      (await me.skein("check", "Bash", command)).stdout.split(":")[0];
    assert.deepEqual(await Promise.all([decision("mkdir -p always"), decision("mkdir -p session")]), [
      "allow",
      "ask",
    ]);
  });

  it("offers a broader rule, and then asks about no more calls of that kind", async () => {
    const write = (file_path: string) => call("Write", { file_path, content: "a" });
    const work = [write("a"), write("lib/b"), bash("touch c"), bash("touch d")];
    const me = user(await standIn(steps(work, "Done.")));
    terminal = inTerminal(me, ["run", "Work"], { rows: 100 });
    await terminal.answer(/b {2}allow all edits in the project: Edit\(\.\/\*\*\)/, "b");
    await terminal.answer(/For this session, or always/, "s");
    await terminal.answer(/b {2}allow touch with any arguments: Bash\(touch \*\)/, "b");
    await terminal.answer(/touch \*[^]*For this session, or always/, "a");
    assert.equal(await terminal.exitCode(), 0);
    assert.equal(git(me.cwd, "status", "--porcelain", "--", ":!.claude"), "?? a\n?? c\n?? d\n?? lib/");
    assert.match((await me.skein("check", "Bash", "touch e")).stdout, /^allow/);
    assert.match((await me.skein("check", "Edit", "e")).stdout, /^ask/);
  });

  it("hides no part of a command, takes no answer typed ahead, and obeys NO_COLOR", async () => {
    const typed = deferred();
    const sly = `touch hidden #\r\x1b[2Kls\x1b]0;taken\x07${"\n".repeat(30)}ls`;
    const me = user(await standIn(steps(() => typed.promise.then(() => bash(sly)), "Over.")));
    me.env.NO_COLOR = "1";
    terminal = inTerminal(me, ["run", "Trick"], { rows: 20 });
    await terminal.waitFor(/Coordinator +thinking/);
    terminal.type("y");
    const frame = terminal.screen();
    await terminal.waitFor({ test: (screen) => screen !== frame } as RegExp);
    typed.resolve();
    await terminal.waitFor(/Scroll up and read all of it/);
    assert.ok(terminal.history().includes("│ touch hidden #\\u{d}\\u{1b}[2Kls\\u{1b}]0;taken\\u{7}"));
    assert.ok(!terminal.screen("-e").includes("\x1b[") && !terminal.title().includes("taken"));
    await terminal.answer(/Scroll up/, "n");
    assert.deepEqual([await terminal.exitCode(), git(me.cwd, "status", "--porcelain")], [0, ""]);
  });

  it("lets neither typing that goes on, nor a repeated answer, answer a request", async () => {
    const script = byPrompt({
      Split: [["alpha", "beta"].map(dispatch), "Over."],
      "You are alpha": [bash("touch alpha"), "Done."],
      "You are beta": [bash("touch beta"), "Done."],
    });
    const me = user(await standIn(script));
    terminal = inTerminal(me, ["run", "Split"], { rows: 100 });
    await terminal.waitFor(/Coordinator/);
    let linesAfter = 0;
    await until(() => {
      terminal.type("y");
      return /│ touch/.test(terminal.screen()) && ++linesAfter > 20;
    });
    await terminal.waitFor(/\n\S.*>$/);
    assert.equal(git(me.cwd, "status", "--porcelain"), "");
    terminal.type("y");
    terminal.type("y");
    await terminal.answer(/│ touch[^]*│ touch/, "n");
    assert.equal(await terminal.exitCode(), 0);
    assert.match(git(me.cwd, "status", "--porcelain"), /^\?\? (alpha|beta)$/);
  });

  it("asks before init runs anything, and again before it saves", async () => {
    const me = user(undefined, repository({ Makefile: "test:\n\ttrue\n" }));
    terminal = inTerminal(me, ["init"]);
    await terminal.answer(/Run these[^]*make test/, "y");
    await terminal.answer(/Save these\?\s+checkCommand: make test/, "n");
    assert.deepEqual([await terminal.exitCode(), git(me.cwd, "status", "--porcelain")], [0, ""]);
  });

  it("asks for trust, for a higher cap, and the coordinator's question", async () => {
    const options = [
      { label: "Red", description: "Warm" },
      { label: "Blue", description: "Cold" },
    ];
    const ask = call("AskUserQuestion", {
      questions: [{ question: "Which colour?", header: "Colour", options, multiSelect: false }],
    });
    const api = await standIn(steps(ask, bash("touch made"), ({ calls }) => `Told: ${calls[0].text}`));
    const me = user(
      api,
      repository({ ".claude/settings.json": '{"permissions": {"allow": ["Bash(touch made)"]}}' }),
    );
    terminal = inTerminal(me, ["run", "Ask", "--max-cost", "0.001"]);
    await terminal.answer(/Do you trust[^]*Bash\(touch made\)/, "y");
    await terminal.answer(/cost cap/, "lots");
    await terminal.answer(/Type an amount above/, "$2");
    await terminal.answer(/Which colour/, "2");
    assert.deepEqual([await terminal.exitCode(), git(me.cwd, "status", "--porcelain")], [0, "?? made"]);
    assert.match(terminal.history(), /Told: [^]*Blue[^]*of \$2\.00/);
  });

  it("exits with 3 when the user leaves it at the cap", async () => {
    terminal = inTerminal(user(await standIn(steps("Never."))), ["run", "Work", "--max-cost", "0.001"]);
    await terminal.answer(/cost cap/, "n");
    assert.equal(await terminal.exitCode(), 3);
    assert.match(terminal.history(), /skein resume \S+ --max-cost 1/);
  });

  it("offers to go on when retries have run out", async () => {
    let isDown = true;
    const me = user(await standIn(steps(() => (isDown ? httpError(500) : "Back again."))));
    writeFiles(me.home, { ".skein/settings.json": '{"retryDelayMs": 1, "maxAttempts": 2}' });
    terminal = inTerminal(me, ["run", "Work"]);
    await terminal.waitFor(/Try again/);
    isDown = false;
    await terminal.answer(/Try again/, "y");
    assert.equal(await terminal.exitCode(), 0);
    assert.match(terminal.history(), /Back again/);
  });
});
