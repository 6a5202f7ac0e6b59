import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { deferred } from "../../../src/platform/async.js";
import { TYPING_PAUSE_MS } from "../../../src/protocol/request-display.js";
import { user } from "../../support/cli.js";
import { inShell, needsTmux } from "../../support/conversation.js";
import { folder, git, repository, until, writeFiles } from "../../support/scratch.js";
import {
  assertNoRejections,
  byPrompt,
  call,
  hang,
  httpError,
  pace,
  say,
  standIn,
  steps,
} from "../../support/stand-in.js";
import { workflow } from "../../support/workflows.js";

const bash = (command: string) => call("Bash", { command });
const dispatch = (name: string, more = {}) =>
  call("Agent", {
    name,
    description: name,
    prompt: `You are ${name}`,
    subagent_type: "general-purpose",
    ...more,
  });
const count = (text: string, part: string) => text.split(part).length - 1;

describe("the conversation's screen", () => {
  before(needsTmux);

  it("keeps the scrollback, and prints a long reply once, through resizes and with wide characters", async () => {
    const paragraphs = Array.from({ length: 30 }, (_, n) => `Paragraph ${n}. 毛糸を編む 🧶`);
    const api = await standIn(
      byPrompt({
        Write: [[say(paragraphs.join("\n\n")), pace(10)]],
        語: [[dispatch("a", { description: "x" })]],
        "You are": [hang],
      }),
    );
    const shell = inShell(user(api));
    await shell.start("echo from before; skein");
    shell.type("Write");
    await shell.waitFor(/Paragraph 29.*\n\n─{80}\n/);
    shell.write("語".repeat(50));
    await shell.waitFor(/› 語{38}\n {2}語{12}\n/);
    const caret = () => shell.tmux("display-message", "-p", "#{cursor_x}").trim();
    assert.equal(caret(), "26");
    for (const [columns, rows] of [
      [50, 24],
      [110, 30],
      [80, 24],
    ]) {
      shell.tmux("resize-window", "-x", String(columns), "-y", String(rows));
      await shell.waitFor(new RegExp(`🧶\\n\\n─{${columns}}\\n› 語[^─]*─{${columns}}\\n.*\\$10\\.00.*$`));
    }
    shell.press("Enter");
    await shell.waitFor(/└─\S a +thinking/);
    shell.resize(60);
    await shell.waitFor(/Esc interrupts\n\n─{60}\n› Message the coordinator\n─{60}\n/);
    const history = shell.history();
    assert.match(history, /^shell> echo from before; skein\nfrom before\n/);
    for (const once of [...paragraphs, "Esc interrupts", "Message the coordinator"])
      assert.equal(count(history, once), 1, `${once} in ${history}`);
  });

  it("shows no escape sequence from a model or a tool, and no style with NO_COLOR", async () => {
    const sly = "\x1b]0;taken\x07\x1b[2J\x1b[31mred\x1b[?1049h &#27;[31m&#x1b;]0;taken&#7; \x9b31m";
    const work = [say(`Said ${sly}\n\n\`\`\`ts\nconst a = 1;\n\`\`\``), bash("cat sly.txt")];
    const me = user(
      await standIn(steps(work, bash(`touch a #${sly}`), "Over.")),
      repository({ "sly.txt": sly }),
    );
    const shell = inShell(me);
    await shell.start("NO_COLOR=1 skein");
    shell.type("Trick");
    await shell.waitFor(/touch a #\\u\{1b\}\]0;taken\\u\{7\}[^]*then Enter/);
    assert.ok(!shell.screen("-e", "-S", "-").includes("\x1b["));
    shell.type("n");
    await shell.waitFor(/Over\./);
    assert.match(shell.history(), /NO_COLOR=1 skein[^]*Said red[^]*const a = 1;[^]*cat sly\.txt\n {2}│ red/);
    assert.ok(!shell.screen("-e", "-S", "-").includes("\x1b[") && !shell.title().includes("taken"));
  });

  it("restores the terminal after Ctrl-Z, Ctrl-C, SIGTERM and a crash", async () => {
    const me = user(await standIn(steps(hang)));
    const crash = `process.on("SIGUSR2", () => { throw new Error("Boom"); });
      if (process.argv[1]?.endsWith("skein")) require("fs").writeFileSync(__dirname + "/pid", String(process.pid));`;
    const probe = folder({ "crash.cjs": crash });
    const signal = (name: string) => process.kill(Number(readFileSync(join(probe, "pid"), "utf8")), name);
    const shell = inShell({
      ...me,
      env: { ...me.env, NODE_OPTIONS: `--require ${join(probe, "crash.cjs")}` },
    });
    await shell.start();
    shell.type("Work");
    await shell.waitFor(/Thinking/);
    shell.write("half a thought");
    shell.press("C-z");
    await shell.waitFor(/Stopped/);
    await shell.assertRestored();
    shell.type("fg");
    await shell.waitFor(/Thinking[^]*› half a thought/);
    shell.press("C-c");
    await shell.waitFor(/› Message the coordinator[^]*Ctrl-C again quits/);
    shell.press("C-c");
    assert.equal(await shell.assertRestored(), 130);

    await shell.start("clear; skein -c");
    await shell.waitFor(/› Work[^]*This session has work left/);
    signal("SIGTERM");
    assert.equal(await shell.assertRestored(), 130);

    await shell.start("clear; skein -c");
    await shell.waitFor(/This session has work left/);
    shell.press("C-o");
    await shell.waitFor(/q close/);
    signal("SIGUSR2");
    assert.equal(await shell.assertRestored(), 1);
    assert.match(shell.history(), /Error: Boom/);
  });
});

describe("the conversation's input", () => {
  before(needsTmux);

  it("takes several lines, a large paste, mentions, commands and earlier messages", async () => {
    const api = await standIn((request) => `Reply ${request.turns + 1}.`);
    const files = {
      "src/wool price.txt": "four coins",
      "secret.txt": "hidden",
      ".claude/commands/greet.md": "Say hello to $ARGUMENTS",
    };
    const me = user(api, repository(files));
    const shell = inShell(me);
    const last = () => api.requests.at(-1)!;
    await shell.start("skein --deny 'Read(secret.txt)'");
    shell.write("one");
    shell.press("C-j");
    shell.type("two\\");
    shell.type("three");
    await shell.waitFor(/Reply 1/);
    assert.equal(last().userTexts.at(-1), "one\ntwo\nthree");

    const log = Array.from({ length: 5000 }, (_, n) => `line ${n}\tof the log`).join("\n");
    shell.paste(log);
    await shell.waitFor(/› \[paste #1 \+5000 lines\]/);
    shell.press("Enter");
    await shell.waitFor(/4988 more lines[^]*Reply 2/);
    assert.equal(last().userTexts.at(-1), log);

    shell.paste("x".repeat(300_000));
    shell.press("Enter");
    await shell.waitFor(/maxMessageBytes[^]*› \[paste #1 300000 chars\]/);
    shell.press("C-c");

    shell.write("Read @secret.txt and @WOOL");
    await shell.waitFor(/→ @"src\/wool price\.txt"/);
    shell.press("Tab", "Enter");
    await shell.waitFor(/Reply 3/);
    assert.match(last().raw, /mentioned-file[^>]*>four coins/);
    assert.doesNotMatch(last().raw, />hidden</);

    shell.write("/gre");
    await shell.waitFor(/→ \/greet/);
    shell.press("Tab");
    shell.type("Ann");
    await shell.waitFor(/Reply 4/);
    assert.match(last().raw, /Say hello to Ann/);
    await shell.quit();

    await shell.start("clear; skein");
    shell.press("Up");
    await shell.waitFor(/› \/greet Ann/);
    shell.press("C-c");
    shell.type("/resume");
    await shell.waitFor(/Resume which session\?\n┃ › one /);
    shell.press("Enter");
    await shell.waitFor(/Reply 4/);
    shell.type("/new");
    shell.type("Afresh");
    await shell.waitFor(/› Afresh\n\n● Reply 1/);
    await shell.quit();
    shell.type("clear; skein resume");
    await shell.waitFor(/┃ › Afresh .*\n┃ {3}one /);
  });

  it("lets no key that was typed ahead answer a request", async () => {
    const script = byPrompt({
      Split: [["alpha", "beta"].map((name) => dispatch(name)), "Over."],
      "You are alpha": [bash("touch alpha"), "Done."],
      "You are beta": [bash("touch beta"), ({ results }) => results[0].text],
    });
    const api = await standIn(script);
    const me = user(api);
    const shell = inShell(me);
    await shell.start();
    shell.type("Split");
    await shell.waitFor(/wants to run a command[^]*2 requests/);
    shell.write("I mean to sa");
    await shell.waitFor(/Finish your message, or press Tab[^]*› I mean to sa\n/);
    shell.write("y");
    await shell.waitFor(/› I mean to say\n/);
    shell.press("C-u", "Tab");
    await shell.waitFor(/then Enter/);
    shell.press("Enter", "y", "Enter", "y", "Enter");
    await shell.waitFor(/typed too soon/);
    await shell.choose(/touch/, "r");
    await shell.choose(/Why not/, "Leave it alone");
    await shell.waitFor(/Over\./);
    assert.match(git(me.cwd, "status", "--porcelain"), /^\?\? (alpha|beta)$/);
    assert.ok(api.requests.some(({ raw }) => raw.includes("and said: Leave it alone")));
  });

  it("counts the keys that move through the agents as typing", async () => {
    const selected = deferred();
    const script = byPrompt({
      Begin: [dispatch("alpha"), "Over."],
      "You are": [() => selected.promise.then(() => bash("touch alpha")), "Done."],
    });
    const me = user(await standIn(script));
    const shell = inShell(me);
    await shell.start();
    shell.type("Begin");
    await shell.waitFor(/alpha +thinking/);
    shell.press("Down");
    await shell.waitFor(/Enter opens/);
    selected.resolve();
    await shell.waitFor(/wants to run a command/);
    // The request has now been on the screen, and the box has had no key, for longer than the guard lasts.
    await sleep(TYPING_PAUSE_MS);
    shell.press("Enter");
    await shell.waitFor(/── to alpha/);
    shell.press("Down", "Enter");
    await shell.choose(/touch alpha/, "n");
    await shell.waitFor(/Done\./);
    assert.equal(git(me.cwd, "status", "--porcelain"), "");
  });

  it("allows all edits with the broader answer, for as long as the user says", async () => {
    const write = (file_path: string) => call("Write", { file_path, content: "text" });
    const me = user(await standIn(steps(write("one"), write("two"), "Written.")));
    const shell = inShell(me);
    await shell.start();
    shell.type("Write");
    await shell.choose(/b {2}allow all edits in the project/, "b");
    await shell.waitFor(/For how long/);
    shell.press("Escape");
    await shell.choose(/wants to edit one/, "b");
    await shell.choose(/For how long: allow all edits/, "s");
    await shell.waitFor(/Written/);
    assert.equal(git(me.cwd, "status", "--porcelain"), "?? one\n?? two");
  });

  it("lets the coordinator go on with /background, and opens an agent with /agents", async () => {
    const script = byPrompt({ Begin: [dispatch("slow"), "Going on."], "You are": [hang] });
    const shell = inShell(user(await standIn(script)));
    await shell.start();
    shell.type("/background");
    await shell.waitFor(/waiting for no agent/);
    shell.type("Begin");
    await shell.waitFor(/slow +thinking/);
    shell.type("/background");
    await shell.waitFor(/● Going on\.[^]*slow +thinking/);
    shell.type("/agents slwo");
    await shell.waitFor(/no agent "slwo"/);
    shell.type("/agents");
    await shell.waitFor(/Open which agent/);
    shell.type("slo");
    await shell.waitFor(/Brief: You are slow[^]*── to slow/);
    shell.type("/agents coordinator");
    await shell.waitFor(/── Coordinator ──[^]*Message the coordinator/);
  });

  it("says that a request does not fit, and shows its last line in the pager", async () => {
    // The diff of this file is longer than the part that is kept for a screen.
    const content = `${`${"wool ".repeat(30)}\n`.repeat(600)}the last line\n`;
    const me = user(await standIn(steps(call("Write", { file_path: "long.txt", content }), "Written.")));
    writeFiles(me.home, { ".skein/settings.json": '{"maxTokens": 64000}' });
    const shell = inShell(me);
    await shell.start();
    shell.type("Write");
    await shell.waitFor(/wants to edit long\.txt[^]*\d+ more lines\. Press Ctrl-O[^]*r {2}deny, and/);
    shell.press("C-o");
    await shell.waitFor(/q close/);
    shell.press("G");
    await shell.waitFor(/\+the last line/);
    shell.press("q");
    await shell.choose(/wants to edit/, "y");
    await shell.waitFor(/Written/);
    assert.equal(readFileSync(join(me.cwd, "long.txt"), "utf8"), content);
  });

  it("interrupts with Esc, and stops an agent from the tree", async () => {
    const background = dispatch("slow", { run_in_background: true });
    const script = byPrompt({
      Begin: [background, hang],
      "You are": [hang],
      Again: ["Here.", "It has stopped."],
    });
    const shell = inShell(user(await standIn(script)));
    await shell.start();
    shell.type("Begin");
    await shell.waitFor(/Thinking[^]*slow +thinking/);
    shell.press("Escape");
    await shell.waitFor(/Interrupted[^]*Coordinator +idle.*\n.*slow +thinking/);
    shell.type("Again");
    await shell.waitFor(/● Here\./);
    shell.press("C-d");
    await shell.waitFor(/Ctrl-D again stops them/);
    shell.press("Down", "x");
    await shell.choose(/Stop slow/, "y");
    await shell.waitFor(/Stopped slow[^]*1 stopped/);
  });

  it("asks for trust and the coordinator's question, and changes the cap and the mode", async () => {
    const options = [
      { label: "Red", description: "Warm" },
      { label: "Blue", description: "Cold" },
    ];
    const ask = call("AskUserQuestion", {
      questions: [{ question: "Which colour?", header: "Colour", options, multiSelect: false }],
    });
    const write = call("Write", { file_path: "b", content: "b" });
    const api = await standIn(
      steps(ask, [bash("touch made"), write], ({ calls }) => `Told: ${calls[0].text}`),
    );
    const me = user(
      api,
      repository({ ".claude/settings.json": '{"permissions": {"allow": ["Bash(touch made)"]}}' }),
    );
    const shell = inShell(me);
    await shell.start();
    await shell.choose(/Do you trust[^]*Bash\(touch made\)/, "y");
    shell.type("/cap lots");
    await shell.waitFor(/Give an amount/);
    shell.type("/cap 0.001");
    shell.press("BTab");
    await shell.waitFor(/accepts edits · \$0\.00 of \$0\.001/);
    shell.type("Ask");
    await shell.waitFor(/Paused at the cap of \$0\.001/);
    shell.type("/cap $2");
    await shell.choose(/Which colour/, "2");
    await shell.waitFor(/Told: [^]*Blue[^]*of \$2\.00/);
    assert.equal(git(me.cwd, "status", "--porcelain"), "?? b\n?? made");
    shell.type("/mode bypasspermissions");
    await shell.choose(/without asking\?/, "n");
    shell.type("/cost");
    await shell.waitFor(/Coordinator +done.*\$0\.0\d+\n\$0\.0\d+ of \$2\.00[^]*accepts edits/);
  });

  it("changes the model before the first message and after it", async () => {
    const api = await standIn((request) => `I am ${request.model}.`);
    const shell = inShell(user(api));
    await shell.start();
    shell.type("/model openai:gpt-5.2");
    await shell.waitFor(/OPENAI_API_KEY/);
    shell.type("/model opus");
    shell.type("Who?");
    await shell.waitFor(/I am claude-opus/);
    shell.type("/model");
    await shell.waitFor(/› anthropic:claude-opus\S+ +opus · \$[^]*Enter chooses/);
    shell.type("haiku");
    await shell.waitFor(/The next request goes to claude-haiku/);
    shell.type("And now?");
    await shell.waitFor(/I am claude-haiku[^]*claude-haiku\S+ · \S+ tokens/);
    assertNoRejections(api);
  });

  it("says when retries have run out or there is no key, and loses no message", async () => {
    let isDown = true;
    const me = user(await standIn(steps(() => (isDown ? httpError(500) : "Back again."))));
    writeFiles(me.home, { ".skein/settings.json": '{"retryDelayMs": 1, "maxAttempts": 2}' });
    const shell = inShell(me);
    shell.type("skein --continue");
    await shell.waitFor(/no session to continue/);
    assert.equal(await shell.assertRestored(), 2);
    await shell.start("clear; ANTHROPIC_API_KEY= skein");
    shell.type("Work");
    await shell.waitFor(/no API key[^]*─\n› Work\n/);
    shell.press("C-c", "C-c");
    await shell.start("clear; skein");
    shell.type("Work");
    await shell.waitFor(/Coordinator is paused[^]*\/continue/);
    isDown = false;
    shell.type("/continue");
    await shell.waitFor(/Back again/);
  });
});

describe("a workflow in the conversation", () => {
  before(needsTmux);

  it("shows its phases, pauses, resumes, retries an agent and prints its result", async () => {
    const found = deferred();
    let isBroken = true;
    const script = workflow(`phase("Find"); await agent("Look", { label: "look" }); log("Found it");
      phase("Fix"); return "Result: " + (await agent("Fix", { label: "fix" }));`);
    const api = await standIn(
      byPrompt({
        Look: [() => found.promise.then(() => "Here.")],
        Fix: [() => (isBroken ? httpError(400) : "fixed")],
      }),
    );
    const shell = inShell(user(api, repository({ ".claude/workflows/sample.js": script })));
    await shell.start("skein --trust");
    shell.write("/samp");
    await shell.waitFor(/→ \/sample +A sample/);
    shell.press("Enter");
    const screen = await shell.waitFor(
      /└─\S sample .*\n.*└─\S Find +0 of 1 done, 1 running.*\n.*└─\S look +thinking/,
    );
    assert.doesNotMatch(screen, /Esc interrupts/);
    shell.press("Down", "p");
    await shell.waitFor(/sample .*paused[^]*r resumes/);
    found.resolve();
    await shell.waitFor(/look +done/);
    assert.equal(api.requests.length, 1);
    shell.press("r");
    await shell.waitFor(/\[sample\] Found it[^]*Result: null/);
    isBroken = false;
    shell.press("Down", "Down");
    await shell.waitFor(/› .*fix +failed[^]*r retries/);
    shell.press("r");
    await shell.waitFor(/Result: fixed/);
    shell.press("Up", "Up", "Enter");
    await shell.waitFor(/Fix: 1 of 1 done[^]*Script\nexport const meta/);
  });

  it("pauses the coordinator's script with /pause, and replaces a saved one only when told to", async () => {
    const found = deferred();
    const script = workflow(`await agent("Look", { label: "look" }); return agent("Fix");`);
    const api = await standIn(
      byPrompt({
        Begin: [call("Workflow", { script }), "Started.", "Finished."],
        Look: [() => found.promise.then(() => "Here.")],
        Fix: ["Fixed."],
      }),
    );
    const file = ".claude/workflows/sample.js";
    const me = user(api, repository({ [file]: workflow("return 1;") }));
    const saved = () => readFileSync(join(me.cwd, file), "utf8");
    const shell = inShell(me);
    await shell.start("skein --trust --allow Workflow");
    shell.type("Begin");
    await shell.waitFor(/Started\.[^]*look +thinking/);
    shell.type("/pause");
    await shell.waitFor(/Paused\./);
    found.resolve();
    await shell.waitFor(/look +done/);
    shell.type("/save");
    await shell.choose(/Replace the saved/, "n");
    await shell.gone(/Replace the saved/);
    assert.notEqual(saved(), script);
    assert.equal(api.requests.length, 3);
    shell.type("/continue");
    await shell.waitFor(/Finished\./);
    shell.type("/save");
    await shell.choose(/Replace the saved/, "y");
    await shell.waitFor(/Saved as/);
    assert.equal(saved(), script);
  });
});

describe("review in the conversation", () => {
  before(needsTmux);

  it("sends a failed check back, and pushes a branch only when the user has agreed", async () => {
    const reported = deferred();
    const write = (file_path: string, content: string) => call("Write", { file_path, content });
    const api = await standIn(
      byPrompt({
        Split: [
          ["one", "two"].map((name) => dispatch(name, { isolation: "worktree" })),
          "Both are done.",
          "Fixed.",
        ],
        "You are one": [write("one.txt", "good\n"), "Done."],
        "You are two": [write("two.txt", "bad\n"), "Done."],
        "grep -r bad": [write("two.txt", "fine\n"), () => (reported.resolve(), "Done.")],
      }),
    );
    const me = user(api);
    const remote = folder();
    git(remote, "init", "-q", "--bare");
    git(me.cwd, "remote", "add", "origin", remote);
    git(me.cwd, "push", "-q", "origin", "main");
    writeFiles(me.home, {
      ".skein/settings.json": JSON.stringify({ checkCommand: "! grep -r bad --include=*.txt ." }),
      ".gitconfig": "[user]\nname = Ann\nemail = ann@example.invalid\n",
    });
    const shell = inShell(me);
    await shell.start();
    shell.type("Split");
    await shell.waitFor(/Both are done[^]*2 to review/);
    shell.type("/land");
    await shell.choose(/\[x\] one.*\n.*\[x\] two/, "");
    await shell.choose(/First runs: ! grep[^]*2 files/, "y");
    await shell.choose(/two\.txt:bad[^]*fails[^]*send the failure back/, "s");
    await reported.promise;
    await shell.waitFor(/Fixed\.[^]*2 to review/);
    assert.ok(!existsSync(join(me.cwd, "one.txt")));

    shell.type("/pr one two");
    shell.type("y");
    await shell.waitFor(/typed too soon/);
    await shell.waitFor(/Pushes \S+ to origin[^]*then Enter/);
    assert.equal(git(remote, "branch", "--format=%(refname:short)"), "main");
    shell.type("y");
    await shell.waitFor(/Pushed to\s+origin/);
    const pushed = await until(() =>
      git(remote, "branch", "--format=%(refname:short)").replace("main", "").trim(),
    );
    assert.equal(git(remote, "show", `${pushed}:two.txt`), "fine");
  });

  it("shows and takes back edits that the coordinator made in the user's files", async () => {
    const me = user(
      await standIn(steps(call("Write", { file_path: "new.txt", content: "text\n" }), "Written.")),
    );
    const shell = inShell(me);
    await shell.start("skein --permission-mode acceptEdits");
    shell.type("Write it");
    await shell.waitFor(/Written/);
    shell.type("/diff");
    await shell.waitFor(/since this session began[^]*1 \+ text/);
    shell.press("q");
    shell.type("/rewind");
    await shell.waitFor(/› Write it .*\n.*Enter chooses/);
    shell.press("Enter");
    await shell.choose(/Take back these changes[^]*new\.txt/, "y");
    await shell.waitFor(/Restored/);
    assert.equal(git(me.cwd, "status", "--porcelain"), "");
  });
});
