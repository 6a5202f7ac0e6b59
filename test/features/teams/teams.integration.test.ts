import assert from "node:assert/strict";
import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { deferred } from "../../../src/platform/async.js";
import { pruneSessions } from "../../../src/app/index.js";
import { workThroughBoard } from "./support/board-job.js";
import { inBackground, notificationsIn, resultsOf, spawn } from "../../support/dispatching.js";
import { folder, repository, until } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { byPrompt, call, calls, hang, httpError, meetingOf, type Step } from "../../support/stand-in.js";
import { createTeam, jsonIn, nameOf, send, setStatus, teamDir, teammate } from "./support/teams.js";

const MODEL = "claude-haiku-4-5";
const write = (file_path: string) => call("Write", { file_path, content: "x" });
const hire = (...members: object[]) => [createTeam, calls("Agent", members)];
const saidBy = (story: Story, name: string) =>
  story.tree.team!.members.find((one) => one.name === name)!.lastWords ?? "";
const resultsIn = (story: Story, phrase: string) => story.lastOf(phrase).calls.map(({ text }) => text);

describe("a team on worker threads", () => {
  it("works through twelve dependent tasks, with a plan rejected and then approved, and shuts down in order", async () => {
    const story = await workThroughBoard();
    assert.ok(story.all("agent.started").every(({ path, threadId }) => path === "root" || threadId > 0));
  });

  it("spends nothing on eight idle teammates, tells the leader nothing of them, and reports them at its end", async () => {
    const names = [..."abcdefgh"];
    const story = await Story.run(
      "Hire eight",
      byPrompt({
        "Hire eight": [hire(...names.map((name) => teammate(name, "Stand by"))), "They are hired."],
        "Stand by": ["Standing by."],
        "Anything new": ["No."],
      }),
      { settings: { maxConcurrent: 2 } },
    );
    assert.deepEqual([story.end.status, story.end.result], ["completed", "They are hired."]);
    assert.deepEqual(new Set(names.map((name) => story.agent(name).state)), new Set(["idle"]));
    assert.match(story.tree.notices[0]!.text, /^Still on the team, and idle: (\w, ){7}\w\.$/);
    await story.finish("Anything new?");
    assert.equal(story.api.requests.length, 2 + 8 + 1);
    assert.doesNotMatch(
      JSON.stringify(story.lastOf("Hire eight").messages),
      /idle|Standing by|<agent-message/i,
    );

    const file = join(teamDir(story.options), "config.json");
    await story.session.close();
    const { version, name, sessionId, members } = jsonIn(file);
    assert.deepEqual([version, name, sessionId], [1, "crew", story.session.id]);
    assert.deepEqual(
      members.map(({ agentId }: any) => agentId).sort(),
      names.map((one) => `${one}@crew`),
    );
    assert.equal(new Set(members.map(({ color }: any) => color)).size, 8);
    assert.deepEqual(
      [statSync(file).mode & 0o777, statSync(teamDir(story.options)).mode & 0o777],
      [0o600, 0o700],
    );
  });

  it("gives a task that four claim at once to one of them", async () => {
    const together = meetingOf(4);
    const story = await Story.run(
      "Race",
      byPrompt({
        Race: [
          [
            call("TaskCreate", { subject: "Prize" }),
            hire(...[..."abcd"].map((name) => teammate(name, "Grab it"))),
          ],
          "Off they go.",
        ],
        "Grab it": [call("TaskList"), () => together().then(() => setStatus("1", "in_progress")), resultsOf],
      }),
    );
    const owner = story.agent(story.tree.board.tasks[0]!.owner!).name!;
    for (const name of "abcd")
      assert.match(
        saidBy(story, name),
        name === owner ? /^#1 \[in_progress/ : new RegExp(`belongs to ${owner}`),
      );
    assert.match(
      story.tree.notices[0]!.text,
      /Not finished on the board: #1 \[in_progress; owner \w\] Prize/,
    );
  });

  it("returns a failed member's claim to the board, where another takes it up", async () => {
    const story = await Story.run(
      "Share it",
      byPrompt({
        "Share it": [
          [
            hire(teammate("frail", "Take the first"), teammate("spare", "Stand by")),
            call("TaskCreate", { subject: "Dig", owner: "frail" }),
          ],
          "Waiting.",
        ],
        "Take the first": ["Ready."],
        "Stand by": ["Ready."],
        "Task 1 is yours": [setStatus("1", "in_progress"), httpError(400)],
        "frail left it unfinished": [setStatus("1", "completed"), "Dug."],
      }),
    );
    assert.equal(story.agent("frail").end?.status, "failed");
    assert.match(notificationsIn(story.lastOf("Share it"))[0]!, /frail@crew<.*\n<status>failed/);
    await story.session.close();
    const { tasks } = jsonIn(join(teamDir(story.options), "tasks.json"));
    assert.deepEqual(
      tasks.map(({ status, owner }: any) => [status, owner]),
      [["completed", "spare"]],
    );
  });

  it("wakes the leader when a member deletes the last unfinished task", async () => {
    const story = await Story.run(
      "Hire one",
      byPrompt({
        "Hire one": [hire(teammate("mate", "Sort it out")), "Hired."],
        "Sort it out": [
          [
            calls("TaskCreate", [{ subject: "Dig" }, { subject: "Needless" }]),
            setStatus("1", "completed"),
            setStatus("2", "deleted"),
          ],
          "Sorted.",
        ],
        "Every task": ["All done."],
      }),
    );
    assert.equal(story.end.result, "All done.");
  });

  it("refuses what a team cannot do, and says what can be done", async () => {
    const story = await Story.run(
      "Try everything",
      byPrompt({
        "Try everything": [
          [call("Agent", teammate("early")), send("*", "Hello")],
          [call("TeamCreate", { team_name: "../up" }), hire(teammate("reviewer", "Overstep"))],
          call("TeamCreate", { team_name: "second" }),
          calls("Agent", [
            teammate("lost", "x", { team_name: "other" }),
            teammate("Team-Lead"),
            teammate("Reviewer"),
            teammate("far", "x", { isolation: "remote" }),
          ]),
          [
            send("reviwer", "Hello"),
            send("reviewer", { type: "plan_approval_response", approve: true }),
            call("TeamDelete"),
          ],
          "Tried.",
        ],
        Overstep: [
          [
            call("Agent", teammate("friend")),
            createTeam,
            send("team-lead", { type: "shutdown_request" }),
            send("team-lead", { type: "shutdown_response", approve: true }),
            send("team-lead", { type: "gossip" }),
            call("ExitPlanMode", { plan: "Mine" }),
            call("Agent", spawn("Pose", { name: "team-lead" })),
            call("Agent", spawn("Approve it")),
          ],
          "Tried.",
        ],
        "Approve it": [send("reviewer", { type: "plan_approval_response", approve: true }), "Tried."],
      }),
    );
    const expected = {
      "Try everything": [
        /There is no team\. TeamCreate/,
        /you are in none/,
        /does not fit TeamCreate/,
        /is ready/,
        /has joined/,
        /one at a time/,
        /Yours is crew/,
        /is taken/,
        /is taken/,
        /on this machine/,
        /no member or agent "reviwer"\. The members are: team-lead, reviewer\.$/,
        /No plan of reviewer/,
        /have not ended: reviewer/,
      ],
      Overstep: [
        /Only the leader adds members/,
        /may not call TeamCreate/,
        /goes from team-lead to a member/,
        /No request to shut down/,
        /'shutdown_request' \| 'shutdown_response'/,
        /need no approval/,
        /is taken/,
      ],
      "Approve it": [/not in the team/],
    };
    for (const [phrase, patterns] of Object.entries(expected))
      for (const [at, pattern] of patterns.entries()) assert.match(resultsIn(story, phrase)[at]!, pattern);
    assert.deepEqual(
      story.tree.agents.map(({ agentId }) => agentId),
      ["coordinator", "reviewer@crew", "agent-2"],
    );
  });

  it("lets a member refuse to shut down, work through a subagent, and then end with its worktree committed", async () => {
    // As a string, the way that a model now and then sends it.
    const answer = (approve: boolean) =>
      send("team-lead", JSON.stringify({ type: "shutdown_response", approve, reason: "Busy" }));
    const story = await Story.run(
      "Hire one",
      byPrompt({
        "Hire one": [hire(teammate("solo", "Stand by", { isolation: "worktree" })), "Hired."],
        "Stand by": ["Ready."],
        "Close down": [send("*", { type: "shutdown_request", reason: "First call" }), "Asked."],
        "First call": [
          answer(false),
          call("Agent", spawn("Write the file", { run_in_background: true })),
          send("team-lead", "Now I can go"),
          "Written.",
        ],
        "Write the file": [write("made.txt"), "Made."],
        "Now I can go": [send("solo", { type: "shutdown_request", reason: "Second call" }), "Asked again."],
        "Second call": [answer(true), "Goodbye."],
        Busy: ["It is busy."],
      }),
      { cwd: repository() },
    );
    await story.finish("Close down");
    assert.equal(story.agent("Write the file").path, "foreground");
    const { end, worktree } = story.agent("solo");
    assert.deepEqual([end?.status, end?.result], ["completed", "Goodbye."]);
    assert.deepEqual(
      [worktree!.path, story.cwd].map((dir) => existsSync(join(dir, "made.txt"))),
      [true, false],
    );
  });

  it("keeps an approved member within the session's plan mode", async () => {
    const story = await Story.run(
      "Only plan",
      byPrompt({
        "Only plan": [hire(teammate("keen", "Plan first", { mode: "plan" })), "Hired."],
        "Plan first": [call("ExitPlanMode", { plan: "Write" }), "Waiting."],
        '"plan":"Write"': [send("keen", { type: "plan_approval_response", approve: true }), "Approved."],
        '"approve":true': [write("a.txt"), resultsOf],
      }),
      { settings: { permissionMode: "plan" } },
    );
    assert.match(saidBy(story, "keen"), /In plan mode nothing is changed/);
  });

  it("stops idle members with the session, without waking the leader", async () => {
    const story = await Story.run(
      "Hire two",
      byPrompt({
        "Hire two": [hire(teammate("a", "Stand by"), teammate("b", "Stand by")), "Hired."],
        "Stand by": ["Ready."],
      }),
    );
    await story.finish(() => story.session.send({ type: "stop" }));
    assert.deepEqual(
      story.tree.agents.map(({ end }) => end?.status),
      ["completed", "killed", "killed"],
    );
    assert.equal(story.api.requests.length, 4);
  });

  it("opens a path to the whole team with one answer, until that is taken back", async () => {
    const shared = folder();
    const inShared: Step = (_, request) => [
      write(join(shared, `${nameOf(request) ?? "outsider"}-${request.turns}.txt`)),
    ];
    const story = await Story.open(
      byPrompt({
        "Hire two": [hire(teammate("asker", "Ask for it"), teammate("other", "Stand by")), "Hired."],
        "Stand by": ["Ready."],
        "Ask for it": [
          send("team-lead", { type: "permission_request", path: shared, tools: ["Edit"], reason: "Notes" }),
          send("other", "Write there"),
          "Asked.",
        ],
        "Write there": [inShared, "Written."],
        "Write a secret": [write(join(shared, "secret.txt")), resultsOf],
        "Send an outsider": [call("Agent", spawn("Write there")), "Sent."],
      }),
      { interactive: true, deny: [`Edit(/${shared}/secret.txt)`] },
    );
    await story.finish(async () => {
      await story.say("Hire two");
      const { requestId, title, options } = await story.event("question.asked");
      assert.ok(title.includes(`Edit on ${shared}`));
      await story.session.send({ type: "answerQuestion", requestId, answers: [options[0]!.label] });
    });
    assert.ok(existsSync(join(shared, "other-0.txt")) || existsSync(join(shared, "other-1.txt")));
    assert.deepEqual(story.all("permission.asked"), []);
    const allowed = await until(() => jsonIn(join(teamDir(story.options), "config.json")).allowedPaths[0]);
    assert.deepEqual(allowed, {
      path: shared,
      tools: ["Edit"],
      addedBy: "asker",
      addedAt: story.all("team.pathAllowed")[0]!.time,
    });
    await story.finish(() => story.say("Write a secret", "other"));
    assert.match(saidBy(story, "other"), /deny rule/);

    const isAsked = (agentId: string, action: () => Promise<void>) =>
      story.finish(async () => {
        await action();
        const { requestId } = await story.event("permission.asked", (event) => event.agentId === agentId);
        await story.session.send({ type: "answerPermission", requestId, answer: { decision: "deny" } });
      });
    await isAsked("agent-3", () => story.say("Send an outsider"));
    await story.session.send({ type: "revokeTeamPath", path: shared });
    await isAsked("other@crew", () => story.say("Write there", "other"));
    assert.deepEqual(
      story.tree.team!.messages.slice(-2).map(({ kind }) => kind),
      ["permission_request", "permission_response"],
    );
  });

  it("leaves a leader that compacts knowing its team, board and running tasks", async () => {
    const compacted = deferred<string>();
    const roles = byPrompt({
      "Lead at length": [
        [
          hire(teammate("reviewer", "Stand by")),
          call("Agent", inBackground("Take long")),
          call("TaskCreate", { subject: "Check the parser" }),
        ],
        call("Read", { file_path: "long.txt" }),
      ],
      "Stand by": ["Ready."],
      "Take long": [hang],
    });
    const story = await Story.open(
      (request) => {
        if (request.firstText.includes("Your context was full"))
          return (compacted.resolve(request.firstText), hang(request, request));
        return request.lastText.includes("Write that summary now") ? "Some notes." : roles(request);
      },
      {
        cwd: folder({ "long.txt": "many words to fill the context\n".repeat(1200) }),
        settings: { model: MODEL, models: { [MODEL]: { contextTokens: 40_000 } } },
      },
    );
    await story.say("Lead at length");
    const known = await compacted.promise;
    for (const part of [
      "The team crew:",
      "- reviewer: The reviewer",
      "#1 [pending] Check the parser",
      "Take long: at work",
      "shutdown_request",
    ])
      assert.ok(known.includes(part), part);
  });

  it("lists running tasks without a team, and reads an idle teammate without waiting", async () => {
    const story = await Story.run(
      "List them",
      byPrompt({
        "List them": [
          [
            call("Agent", inBackground("Take long")),
            call("Bash", { command: "sleep 600", run_in_background: true }),
          ],
          [
            call("TaskCreate", { subject: "First" }),
            call("TaskCreate", { subject: "Second", blockedBy: [1] }),
            call("TaskList"),
          ],
          hire(teammate("mate", "Stand by")),
          call("TaskOutput", { task_id: "mate", timeout: 600_000 }),
          call("TaskStop", { task_id: "agent-1" }),
          "Listed.",
        ],
        "Take long": [hang],
        "Stand by": ["All is well."],
      }),
      { allow: ["Bash(sleep *)"] },
    );
    const textOf = (tool: string) => story.lastOf("List them").calls.find(({ name }) => name === tool)!.text;
    assert.match(
      textOf("TaskList"),
      /#1 \[pending\] First\n#2 \[pending; waits for 1\] Second\n[^]*agent-1 \(Take long\) is \w+.*\n- \S+ \(sleep 600\) is running/,
    );
    assert.match(textOf("TaskOutput"), /^All is well\.\n\n\[mate@crew is idle/);
  });

  it("gives a second session's team of the same name a folder of its own, which goes when that session is pruned", async () => {
    const script = byPrompt({
      "Hire one": [hire(teammate("mate", "Stand by")), "Hired."],
      "Stand by": ["Ready."],
    });
    const first = await Story.run("Hire one", script);
    const { SKEIN_HOME } = first.options.env!;
    const second = await Story.run("Hire one", script, { env: { SKEIN_HOME } });
    assert.equal(second.agent("mate").agentId, "mate@crew-2");
    await second.session.close();
    assert.deepEqual((await pruneSessions({ env: first.options.env })).removed, [second.session.id]);
    assert.deepEqual(
      ["crew", "crew-2"].map((name) => existsSync(teamDir(first.options, name))),
      [true, false],
    );
  });
});
