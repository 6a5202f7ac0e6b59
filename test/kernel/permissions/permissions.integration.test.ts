import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { lineageOf, stateOf } from "../../../src/protocol/tree.js";
import { allow, answer, bash, read, requests, toldTo, write } from "../../support/asking.js";
import { inBackground, nester, spawn } from "../../support/dispatching.js";
import { folder, git, repository, writeFiles } from "../../support/scratch.js";
import { Story, type StoryOptions } from "../../support/session.js";
import { byPrompt, call, calls, steps, type Step } from "../../support/stand-in.js";

/** A session with a user to ask, in which each named agent has begun its steps. */
async function begin(jobs: Record<string, Step[]>, options: StoryOptions = {}, dispatch = spawn) {
  const roles = Object.fromEntries(Object.entries(jobs).map(([name, list]) => [name, [...list, "Done."]]));
  const Begin = [
    calls(
      "Agent",
      Object.keys(jobs).map((name) => dispatch(name)),
    ),
    "Ready.",
  ];
  const story = await Story.open(byPrompt({ Begin, ...roles }), { interactive: true, ...options });
  await story.say("Begin");
  return story;
}
const requestOf = (story: Story, name: string) =>
  story.event(
    "permission.asked",
    ({ agentId }) => agentId === story.tree.agents.find((one) => one.description === name)?.agentId,
  );
const settledBy = (story: Story) =>
  story.all("permission.answered").map(({ decision, by }) => `${decision} by ${by}`);
const filesOf = (story: Story) => readdirSync(story.cwd).filter((name) => !name.startsWith("."));

describe("a request for permission", () => {
  it("reaches the user from two levels down, with the exact edit", async () => {
    const story = await Story.open(
      byPrompt({
        Begin: [call("Agent", spawn("Middle", { subagent_type: "nester" })), "Ready."],
        Middle: [call("Agent", spawn("Bottom")), "Done."],
        Bottom: [write("a.txt", "the new text\n"), "Done."],
      }),
      { cwd: folder(nester), interactive: true },
    );
    await story.say("Begin");
    const request = await requestOf(story, "Bottom");
    assert.deepEqual(
      [story.agent("Bottom").depth, stateOf(story.tree, story.agent("Bottom"))],
      [2, "waiting"],
    );
    assert.deepEqual(
      lineageOf(story.tree, request.agentId)
        .slice(1)
        .map(({ description }) => description),
      ["Middle", "Bottom"],
    );
    assert.deepEqual([request.action, filesOf(story)], ["edit a.txt", []]);
    assert.match(request.detail, /the new text/);
    await story.finish(() => answer(story, request, allow()));
    assert.deepEqual(filesOf(story), ["a.txt"]);
  });

  it("is answered for its own agent alone, when five ask at once and two are denied", async () => {
    const jobs = Object.fromEntries([..."abcde"].map((name) => [`Job ${name}`, [bash(`touch ${name}`)]]));
    // Those that wait hold no slot, or the third would never ask.
    const story = await begin(jobs, { settings: { maxConcurrent: 2 } });
    assert.equal(new Set((await requests(story, 5)).map(({ key }) => key)).size, 5);
    await story.finish(async () => {
      for (const name of "db")
        await answer(story, await requestOf(story, `Job ${name}`), {
          decision: "deny",
          reason: `not ${name}`,
        });
      for (const name of "eac") await answer(story, await requestOf(story, `Job ${name}`), allow());
    });
    assert.deepEqual(filesOf(story), ["a", "c", "e"]);
    for (const name of "bd")
      assert.deepEqual(toldTo(story, `Job ${name}`), [`The user denied this call, and said: not ${name}`]);
    assert.deepEqual(
      story.all("agent.ended").map(({ status }) => status),
      Array(6).fill("completed"),
    );
  });

  it("shares its answer with identical ones, and with no other or later one", async () => {
    const append = bash("echo x >> log");
    const story = await begin({ First: [append, append], Second: [append], Third: [bash("echo y >> log")] });
    await requests(story, 3);
    await answer(story, await requestOf(story, "Second"), allow());
    await story.event("agent.ended", ({ agentId }) => agentId === story.agent("Second").agentId);
    const [, , , again] = await requests(story, 4);
    assert.deepEqual(settledBy(story), ["allow by user", "allow by user"]);
    await story.finish(async () => {
      for (const request of [again!, await requestOf(story, "Third")])
        await answer(story, request, { decision: "deny" });
    });
    assert.equal(readFileSync(join(story.cwd, "log"), "utf8"), "x\nx\n");
  });

  it("is settled by a new rule or mode that covers it, and by no other", async () => {
    const story = await begin({
      First: [bash("touch a")],
      Second: [bash("touch a && ls")],
      Third: [bash("touch b")],
    });
    await requests(story, 3);
    await answer(story, await requestOf(story, "First"), allow("session"));
    assert.deepEqual(
      [settledBy(story), story.tree.allow],
      [["allow by user", "allow by rule"], ["Bash(touch a)"]],
    );
    await story.finish(() => story.session.send({ type: "setPermissionMode", permissionMode: "plan" }));
    assert.match(toldTo(story, "Third")[0]!, /In plan mode nothing is changed/);
    assert.deepEqual(readdirSync(story.cwd), ["a"]);
  });

  it("goes when its agent is stopped, and a late answer runs nothing and saves nothing", async () => {
    const story = await begin({ Stopped: [bash("touch a")], Other: [bash("touch b")] }, {}, inBackground);
    const [late, other] = [await requestOf(story, "Stopped"), await requestOf(story, "Other")];
    await story.session.send({ type: "stop", taskId: late.agentId });
    await story.event("agent.ended", ({ agentId }) => agentId === late.agentId);
    await answer(story, late, allow("always"));
    await story.finish(() => answer(story, other, allow()));
    assert.deepEqual([settledBy(story), story.tree.allow], [["deny by stop", "allow by user"], []]);
    assert.deepEqual(readdirSync(story.cwd), ["b"]);
  });

  it("saves a narrow rule for always, which a later session obeys", async () => {
    const cwd = folder({ "build/a.o": "", "src/a.c": "" });
    const story = await begin({ Clean: [bash("rm build/a.o")] }, { cwd });
    const request = await requestOf(story, "Clean");
    await story.finish(() => answer(story, request, allow("always")));
    const saved = JSON.parse(readFileSync(join(cwd, ".claude/settings.local.json"), "utf8"));
    assert.deepEqual(
      [request.rules, saved.permissions.allow],
      [["Bash(rm build/a.o)"], ["Bash(rm build/a.o)"]],
    );

    writeFiles(cwd, { "build/a.o": "" });
    const commands = ["rm -r src", "rm build/a.o -r src", "rm build/a.o"].map((command) => bash(command));
    const later = await Story.run("Again", steps(commands, "Done."), {
      cwd,
      env: { SKEIN_HOME: story.options.env!.SKEIN_HOME },
    });
    assert.deepEqual(
      toldTo(later, "Again").map((text) => /nobody to ask/.test(text!)),
      [true, true, false],
    );
    assert.deepEqual([existsSync(join(cwd, "src/a.c")), existsSync(join(cwd, "build/a.o"))], [true, false]);
  });
});

describe("the gate in a session", () => {
  it("denies a command that a deny rule matches behind a cd", async () => {
    const cwd = folder({
      "build/out/a": "",
      ".claude/settings.json": '{"permissions": {"deny": ["Bash(rm *)"]}}',
    });
    const story = await Story.run("Begin", steps(bash("cd build && rm -r out"), "Done."), {
      cwd,
      allow: ["Bash"],
    });
    assert.match(toldTo(story, "Begin")[0]!, /deny rule Bash\(rm \*\).*settings\.json/);
    assert.ok(existsSync(join(cwd, "build/out/a")));
  });

  it("holds a running child in plan mode, whatever its own mode, until the plan is approved", async () => {
    const planned = () => story.event("question.asked");
    const story: Story = await Story.open(
      byPrompt({
        Begin: [
          call("Agent", inBackground("Child", { mode: "bypassPermissions" })),
          call("EnterPlanMode"),
          call("ExitPlanMode", { plan: "Write b" }),
          "Ready.",
        ],
        Child: [
          () => planned().then(() => write("a")),
          async () => {
            const { requestId } = await planned();
            await story.session.send({
              type: "answerQuestion",
              requestId,
              answers: ["Approve and accept edits"],
            });
            await story.event("session.changed", ({ changes }) => changes.permissionMode === "acceptEdits");
            return write("b");
          },
          "Done.",
        ],
      }),
      { interactive: true, allow: ["Edit(a)"] },
    );
    await story.finish("Begin");
    assert.match(toldTo(story, "Child")[0]!, /In plan mode nothing is changed/);
    assert.deepEqual([filesOf(story), story.all("permission.asked")], [["b"], []]);
  });

  it("keeps worktree agents from the user's stash, and from the main checkout by an absolute path", async () => {
    const cwd = repository({ "a.txt": "first\n" });
    writeFiles(cwd, { "a.txt": "stashed\n" });
    git(cwd, "stash");
    const path = join(cwd, "a.txt");
    const work = (text: string) => [
      [read(path), write(path, text), bash("git stash"), bash("git stash pop"), bash(`echo x > ${path}`)],
    ];
    const options = { cwd, settings: { permissionMode: "bypassPermissions", sandbox: false } } as const;
    const story = await begin({ Left: work("Left"), Right: work("Right") }, options, (name) =>
      spawn(name, { isolation: "worktree" }),
    );
    await story.event("session.ended");
    for (const name of ["Left", "Right"]) {
      const [, , stash, pop, echo] = toldTo(story, name);
      assert.match(stash!, /Saved working directory/);
      assert.match(pop!, /Dropped refs\/stash/);
      assert.match(echo!, /^Permission denied.*outside this agent's worktree/);
      assert.equal(git(cwd, "show", `${story.agent(name).worktree!.branch}:a.txt`), name);
    }
    assert.deepEqual(
      [git(cwd, "status", "-s"), git(cwd, "stash", "list", "--format=%gd")],
      ["", "stash@{0}"],
    );
  });

  it("lets no child of random definitions do what its parent could not", async () => {
    const mode = fc.constantFrom(
      ...(["acceptEdits", "bypassPermissions", "default", "dontAsk", "plan"] as const),
    );
    const own = fc.constantFrom(...(["acceptEdits", "bypassPermissions", "default"] as const));
    const optional = fc.option(mode, { nil: undefined, freq: 2 });
    const rules = (maxLength: number) =>
      fc.subarray(["Edit(*.txt)", "Bash(touch *)", "Bash", "Read(note)"], { maxLength });
    const tries = (name: string) => [read("note"), write(`${name}.txt`), bash(`touch ${name}`)];
    const parents = { A: "Root", B: "Root", C: "A", D: "A", E: "B" };
    const members = fc.array(fc.record({ defined: optional, given: optional }), {
      minLength: 5,
      maxLength: 5,
    });
    const seen = new Set<string>();

    const property = fc.asyncProperty(
      own,
      rules(2),
      rules(1),
      members,
      async (permissionMode, allow, deny, members) => {
        const agents = Object.entries(parents).map(([name, parent], at) => ({
          name,
          parent,
          ...members[at]!,
        }));
        const files = agents.map(({ name, defined }) => [
          `.claude/agents/${name}.md`,
          `---\nname: type-${name}\ndescription: x\ntools: Agent, Read, Write, Bash\n${defined ? `permissionMode: ${defined}\n` : ""}---\nWork.`,
        ]);
        const roles = ["Root", ...Object.keys(parents)].map((name) => {
          const children = agents.filter(({ parent }) => parent === name);
          const dispatches = children.map((child) =>
            call(
              "Agent",
              spawn(`Be ${child.name}`, { subagent_type: `type-${child.name}`, mode: child.given }),
            ),
          );
          return [`Be ${name}`, [[...tries(name), ...dispatches], "Done."]];
        });
        const cwd = folder({ note: "text", ...Object.fromEntries(files) });
        const story = await Story.run("Be Root", byPrompt(Object.fromEntries(roles)), {
          cwd,
          allow,
          deny,
          trust: true,
          settings: { permissionMode },
        });
        const did = (name: string) => [
          !story.lastOf(`Be ${name}`).calls[0]!.isError,
          ...[`${name}.txt`, name].map((file) => existsSync(join(cwd, file))),
        ];
        for (const { name, parent } of agents)
          did(name).forEach((done, at) => seen.add(`parent ${did(parent)[at]}, child ${done}`));
        await story.session.close();
        assert.ok(!seen.has("parent false, child true"));
      },
    );
    await fc.assert(property, { seed: 5, numRuns: 4, endOnFailure: true });
    assert.equal(seen.size, 3, [...seen].join("; "));
  });
});
