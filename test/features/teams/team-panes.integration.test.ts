import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { delimiter, join } from "node:path";
import { workThroughBoard } from "./support/board-job.js";
import { user } from "../../support/cli.js";
import { notificationsIn, resultsOf } from "../../support/dispatching.js";
import { isRunning } from "../../support/processes.js";
import { folder, until, writeFiles } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { byPrompt, call, calls, hang, standIn, type Step } from "../../support/stand-in.js";
import { createTeam, linesIn, nameOf, setStatus, teammate } from "./support/teams.js";

const inTmux = { teammateBackend: "tmux" } as const;
const standing = (roles: Record<string, Step[]>, ...names: string[]) =>
  byPrompt({
    "Hire them": [
      [
        createTeam,
        calls(
          "Agent",
          names.map((name) => teammate(name, "Stand by")),
        ),
      ],
      "Hired.",
    ],
    "Stand by": ["Ready."],
    ...roles,
  });
const pidsIn = (story: Story) =>
  [...new Set(story.all("agent.started").map(({ threadId }) => threadId))].filter(Boolean);
const allGone = (pids: number[]) => until(() => !pids.some(isRunning), "the end of every pane");

function tmuxOn(socket: string, env = { PATH: process.env.PATH }) {
  const tmux = (...words: string[]) =>
    execFileSync("tmux", ["-u", "-S", socket, "-f", "/dev/null", ...words], { env, encoding: "utf8" });
  const paneOf = (name: string) =>
    new RegExp(`^(\\S+) ${name}$`, "m").exec(tmux("list-panes", "-a", "-F", "#{pane_id} #{pane_title}"))![1]!;
  const shows = (name: string, text: string) =>
    until(() => tmux("capture-pane", "-p", "-J", "-t", paneOf(name)).includes(text), text);
  return { tmux, paneOf, shows };
}

/** The server that the session has started for itself. */
const socketOf = (notices: readonly { text: string }[]) =>
  notices.flatMap(({ text }) => /tmux -S (\S+) attach/.exec(text)?.[1] ?? [])[0]!;

describe("a team in tmux", () => {
  it("works through twelve dependent tasks, with a plan rejected and then approved, and shuts down in order", async () => {
    const story = await workThroughBoard({ settings: inTmux });
    assert.equal(pidsIn(story).length, 4);
    await allGone(pidsIn(story));
    await story.session.close();
    assert.equal(existsSync(socketOf(story.tree.notices)), false);
  });

  it("splits the leader's window, shows the work, takes typed messages, asks through the leader, and never shows the key", async () => {
    const socket = join(folder(), "tmux");
    const { tmux, paneOf, shows } = tmuxOn(socket);
    const TMUX_PANE = tmux(
      "new-session",
      "-d",
      "-x",
      "200",
      "-y",
      "50",
      "-P",
      "-F",
      "#{pane_id}",
      "cat",
    ).trim();
    try {
      const story = await Story.run(
        "Hire them",
        standing(
          { "Touch it": [call("Bash", { command: "touch made" }), "Touched \x1b]2;gone\x07it."] },
          "ada",
        ),
        {
          settings: { teammateBackend: "auto" },
          interactive: true,
          env: { TMUX: `${socket},0,0`, TMUX_PANE },
          api: { apiKey: "the-key-to-keep" },
        },
      );
      await shows("ada", "ada (idle, $");
      assert.equal(tmux("list-panes", "-t", TMUX_PANE).trim().split("\n").length, 2);
      await story.finish(async () => {
        tmux("send-keys", "-t", paneOf("ada"), "Touch it", "Enter");
        const { requestId, agentId } = await story.event("permission.asked");
        assert.equal(agentId, "ada@crew");
        await shows("ada", "It asks to run a command. Answer where the leader runs.");
        await story.session.send({
          type: "answerPermission",
          requestId,
          answer: { decision: "allow", scope: "once" },
        });
      });
      assert.ok(existsSync(join(story.cwd, "made")));
      for (const text of ["you: Touch it", '• Bash {"command":"touch made"}', "Touched it."])
        await shows("ada", text);

      assertKeyIsNowhere(story, [tmux("show-environment", "-g"), tmux("show-environment")]);
      await story.session.close();
      await allGone(pidsIn(story));
      assert.equal(tmux("list-panes", "-F", "#{pane_id}").trim(), TMUX_PANE);
    } finally {
      tmux("kill-server");
    }
  });

  it("shows a killed pane as failed, at work or idle, returns its claims, and can resume it", async () => {
    const story = await Story.open(
      standing(
        {
          "Dig on": [[call("TaskCreate", { subject: "Dig" }), setStatus("1", "in_progress")], hang],
          "Take one and rest": [
            [call("TaskCreate", { subject: "Fill" }), setStatus("2", "in_progress")],
            "Resting.",
          ],
          "Come back": ["Back."],
        },
        "busy",
        "resting",
      ),
      { settings: inTmux, api: { apiKey: "the-key-to-keep" } },
    );
    await story.finish("Hire them");
    const { tmux, paneOf, shows } = tmuxOn(socketOf(story.tree.notices));
    assertKeyIsNowhere(story, [tmux("show-environment", "-g"), tmux("show-environment")]);
    await story.say("Dig on", "busy");
    await until(() =>
      story.api.requests.some((request) => nameOf(request) === "busy" && request.results.length > 0),
    );
    await story.say("Take one and rest", "resting");
    await shows("resting", "Resting.");
    await until(() => story.agent("resting").state === "idle");

    process.kill(story.agent("resting").threadId!, "SIGKILL");
    await story.event("agent.ended", ({ agentId }) => agentId === "resting@crew");
    await story.finish(() => tmux("kill-pane", "-t", paneOf("busy")));
    for (const name of ["busy", "resting"]) {
      assert.equal(story.agent(name).end?.status, "failed");
      assert.match(story.agent(name).end!.result, /^Its pane was closed, or its process was killed\./);
    }
    assert.equal(notificationsIn(story.lastOf("Hire them")).length, 2);
    assert.deepEqual(
      story.tree.board.tasks.map(({ status, owner }) => [status, owner]),
      [
        ["pending", undefined],
        ["pending", undefined],
      ],
    );
    assert.ok(story.agent("busy").estimatedUsd > 0, "the request that was cut off stays charged");

    await story.finish(() => story.say("Come back", "resting"));
    await shows("resting", "Back.");
  });

  it("ends its panes when the leader is killed, and opens them again when the session is resumed", async () => {
    let isFirstLife = true;
    const api = await standIn(
      byPrompt({
        "Hire them": [
          [createTeam, calls("Agent", [teammate("busy", "Dig on"), teammate("resting", "Stand by")])],
          "Hired.",
        ],
        "Dig on": [call("TaskList"), (own, request) => (isFirstLife ? hang(own, request) : "Dug.")],
        "Stand by": ["Ready."],
      }),
    );
    const me = user(api, folder());
    writeFiles(me.env.SKEIN_HOME!, { "settings.json": JSON.stringify(inTmux) });
    const first = me.start(["run", "Hire them", "--json"]);
    await until(() => api.requests.length === 5);
    // An event is printed before it is in the file, and only the file outlives the kill.
    const sessions = join(me.env.SKEIN_HOME!, "sessions");
    const journal = join(sessions, readdirSync(sessions)[0]!, "journal.jsonl");
    await until(() => readFileSync(journal, "utf8").includes('"resting@crew","state":"idle"'));
    first.child.kill("SIGKILL");
    const { json: before } = await first.ended;
    const pids = before
      .filter(({ type, path }) => type === "agent.started" && path === "teammate")
      .map(({ threadId }) => threadId);
    assert.equal(pids.length, 2);
    await allGone(pids);
    await until(
      () =>
        spawnSync("tmux", ["-S", socketOf(before.filter(({ text }) => text)), "list-sessions"]).status !== 0,
    );

    isFirstLife = false;
    const { code, json } = await me.skein("resume", before[0].sessionId, "--json");
    assert.equal(code, 0);
    const started = json.filter(({ type, path }) => type === "agent.started" && path === "teammate");
    assert.deepEqual(
      started.map(({ agentId }) => agentId),
      ["busy@crew"],
    );
    assert.ok(json.some(({ changes }) => changes?.lastWords === "Dug."));
    await allGone([started[0].threadId]);
  });

  it("fails a teammate with the reason where there is no tmux", async () => {
    const story = await Story.run("Hire them", standing({}, "ada"), {
      settings: inTmux,
      env: { PATH: folder() },
    });
    assert.match(
      story.agent("ada").end!.result,
      /^Its pane could not be opened\. Could not start tmux.*"teammateBackend"/,
    );
  });
});

function assertKeyIsNowhere(story: Story, texts: string[]) {
  const home = story.options.env!.HOME!;
  const files = readdirSync(home, { recursive: true, encoding: "utf8" }).map((name) => join(home, name));
  // With "e", ps adds the environment to the command line.
  const processes = pidsIn(story).map((pid) =>
    execFileSync("ps", ["eww", "-p", String(pid)], { encoding: "utf8" }),
  );
  assert.ok(processes.every((text) => text.includes("pane.js") && text.includes("ELECTRON_RUN_AS_NODE=1")));
  const contents = files
    .filter((file) => statSync(file, { throwIfNoEntry: false })?.isFile())
    .map((file) => readFileSync(file, "utf8"));
  assert.deepEqual(
    [...texts, ...processes, ...contents].filter((text) => text.includes(story.api.apiKey)),
    [],
  );
}

/** iTerm2 itself is not run. This `osascript` notes each call, and starts the command that it is given. */
const OSASCRIPT = `#!/usr/bin/env node
const [flag, script, session, command] = process.argv.slice(2);
require("fs").appendFileSync(__dirname + "/calls", JSON.stringify({ flag, script, session, command }) + "\\n");
if (command) {
  require("child_process").spawn("sh", ["-c", "exec 0<>" + __dirname + "/keyboard; exec " + command], { stdio: "ignore" }).unref();
  console.log("NEW-SESSION");
}`;

describe("a team in iTerm2", () => {
  it("splits the leader's session and closes the new one, with the documented AppleScript commands", async () => {
    const bin = folder({ osascript: OSASCRIPT });
    chmodSync(join(bin, "osascript"), 0o755);
    execFileSync("mkfifo", [join(bin, "keyboard")]);
    const env = {
      PATH: `${bin}${delimiter}${process.env.PATH}`,
      SKEIN_HOME: join(folder(), `it's "home" $HOME`),
      TERM_PROGRAM: "iTerm.app",
      ITERM_SESSION_ID: "w0t0p0:LEADER-SESSION",
    };
    const script = standing({ "Let it go": [call("TaskStop", { task_id: "ada" }), resultsOf] }, "ada");
    const story = await Story.run("Hire them", script, { settings: { teammateBackend: "auto" }, env });
    assert.deepEqual(
      story.tree.team!.members.map(({ backend, lastWords }) => [backend, lastWords]),
      [["iterm2", "Ready."]],
    );
    await story.finish("Let it go");
    await allGone(pidsIn(story));

    const [split, close, ...more] = linesIn(join(bin, "calls"));
    assert.deepEqual(
      [split.flag, split.session, close.session, more],
      ["-e", "LEADER-SESSION", "NEW-SESSION", []],
    );
    for (const { script } of [split, close])
      assert.match(
        script,
        /^on run argv\s+tell application "iTerm2"[^]*unique id of aSession is item 1 of argv/,
      );
    assert.match(
      split.script,
      /tell aSession\s+set added to \(split vertically with default profile command \(item 2 of argv\)\)/,
    );
    assert.match(split.script, /create window with default profile command \(item 2 of argv\)/);
    assert.match(close.script, /tell aSession\s+close\s/);
  });
});
