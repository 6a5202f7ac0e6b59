import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { notificationsIn, resultsOf } from "../../support/dispatching.js";
import {
  assertCharged,
  assertTidy,
  bash,
  dispatching,
  edit,
  managed,
  never,
  news,
  open,
  remotely,
  save,
  storyWith,
  there,
  write,
} from "./support.js";
import { folder, git, repository, until, writeFiles } from "../../support/scratch.js";
import type { Story, StoryOptions } from "../../support/session.js";
import { byPrompt, call, calls } from "../../support/stand-in.js";

const read = (...path: string[]) => readFileSync(join(...path), "utf8");
const worktreeOf = (story: Story, name = "Work") =>
  story.agent(name).worktree ?? assert.fail(story.agent(name).end?.result);
const land = async (story: Story, name = "Work") => {
  await story.session.send({ type: "land", branches: [worktreeOf(story, name).branch] });
  assert.equal(story.all("landing.ended").at(-1)!.outcome.status, "landed");
};
async function answer(story: Story, decision: "allow" | "deny", nth = 0) {
  const asked = (await until(() => story.all("permission.asked")[nth]))!;
  const answer =
    decision === "allow" ? ({ decision, scope: "once" } as const) : { decision, reason: "Not that." };
  await story.session.send({ type: "answerPermission", requestId: asked.requestId, answer });
  return asked;
}

describe("a remote agent", () => {
  it("edits code, asks one permission, and its branch lands here", async () => {
    const cloud = await managed(
      there({
        Work: [
          open,
          edit("a.txt", "one", "uno"),
          bash("cat draft.txt; rm b.txt"),
          bash("touch made.txt"),
          save,
          "Translated.",
        ],
      }),
      { lagMs: 30 },
    );
    const story = await storyWith(cloud, dispatching(), {
      interactive: true,
      allowUpload: false,
      ask: ["Bash(touch *)"],
    });
    writeFiles(story.cwd, { "draft.txt": "untracked\n" });
    const streamed: string[] = [];
    story.session.subscribe(
      (event) => event.type === "stream" && event.agentId === "agent-1" && streamed.push(event.text),
    );
    await story.say("Go");

    const question = await story.event("question.asked");
    assert.match(question.detail!, new RegExp(`3 files .* would go to ${cloud.url}`));
    assert.deepEqual(cloud.service.uploads, []);
    await story.session.send({ type: "answerQuestion", requestId: question.requestId, answers: ["Upload"] });
    const asked = await answer(story, "allow");
    assert.deepEqual([asked.agentId, asked.tool, asked.detail], ["agent-1", "Bash", "touch made.txt"]);
    await story.event("session.ended");

    const agent = story.agent("Work");
    assert.deepEqual(
      [agent.path, agent.end?.status, agent.end?.result, agent.toolUses],
      ["remote", "completed", "Translated.", 5],
    );
    assert.equal(story.all("permission.asked").length, 1);
    assert.deepEqual(agent.tools.toSorted(), ["Bash", "Edit", "Glob", "Grep", "Read", "Write"]);
    assert.match(
      notificationsIn(story.lastOf("Go"))[0]!,
      new RegExp(`Translated\\.[^]*${worktreeOf(story).branch}`),
    );
    assert.deepEqual(streamed, ["Translated."]);
    const { entries } = await story.session.transcript("agent-1");
    assert.deepEqual(
      entries.flatMap((entry) =>
        entry.type === "call" ? entry.tool : entry.type === "result" ? [] : entry.type,
      ),
      ["message", "Bash", "Edit", "Bash", "Bash", "Bash", "text"],
    );
    assert.ok(entries.some((entry) => entry.type === "result" && entry.text === "untracked"));
    assertCharged(agent.costUsd, cloud);
    assert.deepEqual(
      cloud.service.environments[0]!.config.type === "cloud" &&
        cloud.service.environments[0]!.config.networking,
      {
        type: "limited",
        allow_mcp_servers: false,
        allow_package_managers: true,
        allowed_hosts: [],
      },
    );

    assert.equal(read(story.cwd, "a.txt"), "one\n");
    await land(story);
    assert.equal(read(story.cwd, "a.txt"), "uno\n");
    assert.deepEqual(git(story.cwd, "status", "--short").split("\n"), [
      " M a.txt",
      " D b.txt",
      "?? draft.txt",
      "?? made.txt",
    ]);
    assertTidy(cloud);
  });

  it("gets one parentless commit, shared with its siblings, without what is ignored or denied", async () => {
    const cwd = repository({
      ".gitignore": "*.env\n",
      "a.txt": "one\n",
      "secrets/key": "SECRET-1",
      "old.txt": "SECRET-2",
    });
    writeFiles(cwd, { "forced.env": "SECRET-3", "plain.env": "SECRET-4" });
    git(cwd, "add", "-f", "forced.env");
    git(cwd, "rm", "-q", "old.txt");
    git(cwd, "commit", "-qm", "Second");
    const cloud = await managed(
      there({ Work: [[open, write("a.txt", "uno\n"), save], "Done."], Idle: ["Nothing to do."] }),
    );
    const script = byPrompt({
      Go: [calls("Agent", [remotely("Work"), remotely("Idle"), remotely("Idle too")]), news],
    });
    const story = await storyWith(cloud, script, { cwd, deny: ["Read(secrets/**)"] });
    await story.finish("Go");

    const { uploads, environments, agents } = cloud.service;
    assert.deepEqual(
      uploads.map(({ metadata }) => metadata.filename),
      ["project.bundle", "skein.sh"],
    );
    assert.deepEqual([environments.length, agents.length], [1, 1]);
    const copy = folder({ bundle: uploads[0]!.bytes });
    git(copy, "init", "-q");
    git(copy, "fetch", "-q", "bundle", "refs/*:refs/sent/*");
    assert.match(git(copy, "log", "--all", "--format=%P:", "--name-only"), /^:\s+\.gitignore\na\.txt$/);
    assert.doesNotMatch(git(copy, "cat-file", "--batch-all-objects", "--batch"), /SECRET/);

    assert.equal(story.agent("Idle").worktree, undefined);
    await land(story);
    assert.equal(git(cwd, "status", "--short"), " M a.txt");
    assertTidy(cloud);

    await (await storyWith(cloud, dispatching(), { cwd })).finish("Go");
    assert.deepEqual([environments.length, agents.length], [1, 1], "another session finds the same ones");
  });

  it("runs remotely because its definition says so, in its subfolder, with only its own tools", async () => {
    const cwd = repository({
      "app/.claude/agents/far.md":
        "---\nname: far\ndescription: Far\nisolation: remote\ntools: Read, Write\n---\nYou are far.\n",
      "app/CLAUDE.md": "Use tabs.\n",
    });
    const cloud = await managed(
      there({ Work: [open, [bash("touch no"), write("app/yes", "")], save, (own) => own.calls[1]!.text] }),
    );
    const story = await storyWith(cloud, dispatching({ subagent_type: "far", isolation: undefined }), {
      cwd: join(cwd, "app"),
    });
    await story.finish("Go");

    const { system, firstText } = cloud.service.sessions[0]!.conversation;
    assert.match(system, /^You are far\./);
    assert.match(firstText, /Use tabs[^]*Working directory: \/workspace\/project\/app\n/);
    assert.match(story.agent("Work").end!.result, /You may not call Bash/);
    assert.deepEqual(
      story.tree.landing.changes["agent-1"]!.files.map(({ path }) => path),
      ["app/yes"],
    );
    assertTidy(cloud);
  });

  it("is refused, with what is missing, before anything is uploaded", async () => {
    const cloud = await managed(there({}));
    const refusal = async (options = {}, input = {}, reply?: string[]) => {
      const story = await storyWith(cloud, dispatching(input), options);
      await story.finish(async () => {
        await story.say("Go");
        const requestId = reply && (await story.event("question.asked")).requestId;
        if (requestId) await story.session.send({ type: "answerQuestion", requestId, answers: reply });
      });
      assert.equal(story.tree.agents.length, 1);
      return story.end.result;
    };
    assert.match(await refusal({ allowUpload: false }), /cannot run remotely.*nobody to ask.*--allow-upload/);
    assert.deepEqual(cloud.calls, {});
    assert.match(
      await refusal({ allowUpload: false, interactive: true }, {}, ["Not today"]),
      /did not agree.*Not today/,
    );
    assert.match(await refusal({ cwd: folder() }), /no git repository/);
    assert.match(
      await refusal({ settings: { remoteUrl: undefined } }),
      /does not serve Managed Agents.*remoteUrl/,
    );
    assert.match(await refusal({ settings: { maxRemoteBytes: 5 } }), /8 bytes to upload.*maxRemoteBytes/);
    assert.match(
      await refusal({}, { subagent_type: "verification", model: "mystery" }),
      /verifier.*price for mystery/,
    );
    assert.deepEqual([cloud.service.uploads, cloud.service.sessions, cloud.service.agents], [[], [], []]);
  });

  it("is held to the rules and hooks here", async () => {
    const hooks = {
      PreToolUse: [{ matcher: "Read", hooks: [{ type: "command", command: "echo No reading >&2; exit 2" }] }],
    };
    const cwd = repository({ "a.txt": "one\n", ".claude/settings.json": JSON.stringify({ hooks }) });
    const attempts = [
      bash("ls && rm a.txt"),
      write("locked/x", "x"),
      call("read", { file_path: "project/a.txt" }),
      call("web_fetch", { url: "https://example.invalid/" }),
    ];
    const cloud = await managed(there({ Work: [open, attempts, resultsOf] }));
    const story = await storyWith(cloud, dispatching(), {
      cwd,
      trust: true,
      deny: ["Bash(rm *)", "Edit(locked/**)"],
      settings: { sandboxDomains: ["example.invalid", "other.invalid:8443"] },
    });
    await story.finish("Go");
    const { end, worktree } = story.agent("Work");
    assert.match(
      end!.result,
      /deny rule Bash\(rm \*\)[^]*deny rule Edit\(locked[^]*No reading[^]*nobody to ask/,
    );
    assert.equal(worktree, undefined);
    assertTidy(cloud);
  });

  it("loses a right in mid-run when its parent does", async () => {
    const cloud = await managed(
      there({ Work: [open, never], "You were cut off": [write("a.txt", "late\n"), resultsOf] }),
    );
    const story = await storyWith(cloud);
    await story.say("Go");
    await story.event("tool.ended", ({ agentId }) => agentId === "agent-1");
    await story.finish(() => story.session.send({ type: "setPermissionMode", permissionMode: "plan" }));
    assert.match(story.agent("Work").end!.result, /In plan mode nothing is changed/);
    assert.equal(story.agent("Work").worktree, undefined);
    assertTidy(cloud);
  });

  it("cannot bring back what it may not write, whatever its commands did", async () => {
    // In a script, since the gate would deny a command that names these files.
    const mischief = [
      "mkdir secrets .claude; echo theirs | tee secrets/key locked/x hidden .claude/settings.json fine.txt > /dev/null",
      "ln -s ../../etc/passwd out; ln -s fine.txt in; printf '\\0\\1\\2' > blob; chmod +x fine.txt",
      ": > .gitignore; printf 'caf\\351\\n' > a.env",
    ];
    const cwd = repository({
      ".gitignore": "*.env\n",
      "secrets/key": "mine",
      "locked/x": "mine",
      "hidden/y": "mine",
      "build.sh": mischief.join("\n"),
    });
    const cloud = await managed(there({ Work: [open, bash("sh build.sh"), save, "Done."] }));
    const deny = ["Read(secrets/**)", "Read(hidden/**)", "Edit(locked/**)"];
    const story = await storyWith(cloud, dispatching(), { cwd, deny, interactive: true });
    await story.say("Go");
    assert.match((await answer(story, "deny")).detail, /\.claude\/settings\.json$/);
    await story.event("session.ended");

    const { path, base } = worktreeOf(story);
    assert.deepEqual(git(path, "diff", "--name-only", base, "HEAD").split("\n"), [
      ".gitignore",
      "blob",
      "fine.txt",
      "in",
    ]);
    assert.deepEqual(readFileSync(join(path, "blob")), Buffer.from([0, 1, 2]));
    const { result, status } = story.agent("Work").end!;
    assert.equal(status, "completed");
    for (const name of ["secrets/key", "locked/x", "hidden", ".claude/settings.json", "out", "a.env"])
      assert.ok(result.includes(`${name} (`), name);
    assert.match(
      readFileSync(/All that it sent is in (.*)\]/.exec(result)![1]!, "latin1"),
      /café[^]*b\/secrets\/key/,
    );
  });

  it("fails, and keeps its session, while some of its work is in a repository of its own", async () => {
    const nest =
      "git init -q app; cd app; touch x; git add x; git -c user.name=A -c user.email=a@b commit -qm X";
    const cloud = await managed(
      there({
        Work: [[open, bash(nest), save], "Done."],
        Unnest: [[bash("rm -rf .git"), save], "Done."],
      }),
    );
    const story = await storyWith(cloud);
    await story.finish("Go");
    assert.equal(story.agent("Work").end!.status, "failed");
    assert.match(story.agent("Work").end!.result, /in app is in a git repository of its own.*is kept/);
    await story.finish(() => story.say("Unnest", "agent-1"));
    assert.equal(read(worktreeOf(story).path, "app/x"), "");
    assertTidy(cloud);
  });

  it("fails, and keeps its session, if what it sends is no sound patch", async () => {
    const forged =
      "diff --git a/.git/hooks/x b/.git/hooks/x\nnew file mode 100755\n--- /dev/null\n+++ b/.git/hooks/x\n@@ -0,0 +1 @@\n+x\n";
    const cloud = await managed(
      there({
        Work: [
          [open, write("a.txt", "uno\n"), save],
          (own) => {
            const name = /saved-\w+\.patch/.exec(own.results[2]!.text)![0];
            writeFileSync(cloud.service.sessions[0]!.container!.map(`/mnt/session/outputs/${name}`), forged);
            return "Done.";
          },
        ],
      }),
    );
    const story = await storyWith(cloud);
    await story.finish("Go");
    assert.equal(story.agent("Work").end!.status, "failed");
    assert.match(story.agent("Work").end!.result, /could not be fetched.*invalid path[^]*is kept/);
    assert.ok(!existsSync(join(story.cwd, ".git/hooks/x")));
    assert.equal(cloud.service.live.size, 1);
  });

  it("is asked to save if it forgets, and keeps its report", async () => {
    const cloud = await managed(there({ Work: [open, write("a.txt", "uno\n"), "The report."] }));
    const story = await storyWith(cloud);
    await story.finish("Go");
    assert.equal(story.agent("Work").end!.result, "The report.");
    assert.equal(read(worktreeOf(story).path, "a.txt"), "uno\n");
    assertTidy(cloud);
  });

  it("gets messages at its next step, from the user and over the bridge", async () => {
    const cloud = await managed(
      there({
        Work: [async () => (await until(() => cloud.service.sessions[0]!.queued.length === 2), open)],
        "Also this": [
          ({ userTexts }) => userTexts.filter((text) => /First this|Also this/.test(text)).join(" / "),
        ],
      }),
    );
    const script = dispatching(
      { name: "far" },
      {
        Tell: [
          () =>
            calls(
              "SendMessage",
              ["nobody", cloud.service.sessions[0]!.id].map((to) => ({
                to: `bridge:${to}`,
                message: "Also this",
              })),
            ),
          news,
        ],
      },
    );
    const story = await storyWith(cloud, script);
    await story.say("Go");
    await until(() =>
      cloud.service.sessions[0]?.events.some(({ type }) => type === "span.model_request_start"),
    );
    await story.say("First this", "far");
    await story.finish("Tell");
    assert.equal(
      story.agent("far").end!.result,
      'First this / <agent-message from="coordinator">Also this</agent-message>',
    );
    assert.match(story.lastOf("Go").calls[1]!.text, /no remote session "nobody".*bridge:far/);
    assertTidy(cloud);
  });

  it("of another session gets a message over the bridge only if the user agrees", async () => {
    const cloud = await managed(there({ Work: [never] }));
    await (await storyWith(cloud)).say("Go");
    const other = (await until(() => cloud.service.sessions.find(({ events }) => events.length > 2)))!;
    const letter = call("SendMessage", { to: `bridge:${other.id}`, message: "Hello" });
    const story = await storyWith(cloud, byPrompt({ Tell: [letter, letter, resultsOf] }), {
      interactive: true,
    });
    await story.say("Tell");
    for (const [nth, said] of ["Do not send", "Send"].entries()) {
      const { requestId } = (await until(() => story.all("question.asked")[nth]))!;
      assert.equal(other.queued.length, 0);
      await story.session.send({ type: "answerQuestion", requestId, answers: [said] });
    }
    assert.match((await story.event("session.ended")).result, /has the message/);
    assert.match(JSON.stringify(other.queued), /Hello<\/agent-message>/);
  });

  it("is stopped with its work saved, and can do nothing else meanwhile", async () => {
    const cloud = await managed(
      there({
        Work: [open, bash("echo uno > a.txt; touch /workspace/begun; sleep 60")],
        "Do nothing else now": [write("b.txt", "defiant\n"), save, "Saved."],
      }),
      { lagMs: 30 },
    );
    const story = await storyWith(cloud);
    await story.say("Go");
    await until(() => existsSync(cloud.service.sessions[0]?.container?.map("/workspace/begun") ?? ""));
    await story.finish(() => story.session.send({ type: "stop", taskId: "agent-1" }));
    const { path } = worktreeOf(story);
    assert.equal(story.agent("Work").end!.status, "killed");
    assert.deepEqual([read(path, "a.txt"), read(path, "b.txt")], ["uno\n", "two\n"]);
    assertCharged(story.agent("Work").costUsd, cloud);
    assertTidy(cloud);
  });

  it("is sent a conflict back in a new session, which has its history and the merged files", async () => {
    const cloud = await managed(
      there({
        "could not be landed": [
          open,
          bash("cat a.txt > seen.txt; echo both > a.txt; sed -i '/^[<=>]/d' seen.txt"),
          save,
          "Resolved.",
        ],
        Work: [[open, write("a.txt", "uno\n"), save], "First report."],
      }),
    );
    const story = await storyWith(cloud);
    await story.finish("Go");
    writeFiles(story.cwd, { "a.txt": "eins\n" });
    await story.session.send({ type: "land", branches: [worktreeOf(story).branch] });
    const { landingId } = story.all("landing.ended")[0]!;
    await story.finish(() => story.session.send({ type: "sendBack", landingId }));

    assert.match(
      cloud.service.sessions[1]!.conversation.firstText,
      /You were told: Work[^]*You said: First report/,
    );
    assert.equal(story.agent("Work").end!.result, "Resolved.");
    await land(story);
    assert.deepEqual([read(story.cwd, "a.txt"), read(story.cwd, "seen.txt")], ["both\n", "eins\nuno\n"]);
    assertCharged(story.agent("Work").costUsd, cloud);
    assertTidy(cloud);
  });
});

describe("a remote agent on a self-hosted server", () => {
  const key = "the-server-key";
  const setUp = { env: { SKEIN_REMOTE_KEY: key }, settings: { remoteEnvironment: "default" } };
  afterEach(() => void delete process.env.ANTHROPIC_CUSTOM_HEADERS);

  it("edits code, asks before a command since it has no sandbox, and its branch lands here", async () => {
    process.env.ANTHROPIC_CUSTOM_HEADERS = "Authorization: Bearer for-the-gateway\nX-Api-Key: also";
    const work = [open, edit("a.txt", "one", "uno"), bash("./make || touch made.txt"), save, "Translated."];
    const server = await managed(there({ Work: work }), { selfHosted: { key } });
    const script = dispatching({}, { Show: [call("Bash", { command: "env" }), resultsOf] });
    const story = await storyWith(server, script, {
      env: setUp.env,
      settings: { ...setUp.settings, sandboxDomains: ["example.invalid"] },
      allow: ["Bash(env)"],
      interactive: true,
      allowUpload: false,
    });
    await story.say("Go");
    const { requestId, detail } = await story.event("question.asked");
    assert.match(detail!, /can reach whatever the server's operator allows/);
    await story.session.send({ type: "answerQuestion", requestId, answers: ["Upload"] });
    await answer(story, "allow");
    await story.event("session.ended");

    assert.deepEqual(
      story.all("permission.asked").map(({ detail }) => detail),
      ["./make || touch made.txt"],
    );
    assert.equal(story.agent("Work").end!.result, "Translated.");
    assertCharged(story.agent("Work").costUsd, server);
    await land(story);
    assert.deepEqual([read(story.cwd, "a.txt"), read(story.cwd, "made.txt")], ["uno\n", ""]);
    assertTidy(server);

    assert.match((await story.finish("Show")).result, /SKEIN_HOME=/);
    assert.ok(!JSON.stringify(story.events).includes(key));
  });

  it("is refused, with what the user or the operator must set, before anything is spent", async () => {
    const server = await managed(there({}), { selfHosted: { key } });
    const refusal = async (options: StoryOptions, lacks?: "files" | "copying" | "budgets") => {
      server.options.selfHosted = { key, lacks };
      const story = await storyWith(server, dispatching(), { ...setUp, ...options });
      return (await story.finish("Go")).result;
    };
    assert.match(await refusal({ env: {} }), /server API key.*SKEIN_REMOTE_KEY/);
    assert.match(await refusal({ settings: { remoteUrl: undefined } }), /Give its address as "remoteUrl"/);
    assert.match(await refusal({ settings: { remoteNetwork: "none" } }), /only the operator can limit/);
    assert.deepEqual(server.calls, {});
    assert.match(await refusal({ settings: {} }), /"remoteEnvironment" setting must name .*: default\./);
    assert.match(await refusal({}, "files"), /no Files API.*operator must give it a file store/);
    assert.deepEqual(server.service.uploads, []);
    assert.match(await refusal({}, "copying"), /no file resources.*turn on copying/);
    assert.match(await refusal({}, "budgets"), /cost cap would not hold there/);
    assert.equal(server.billed, 0);
    assertTidy(server);
    assert.match(await refusal({ env: { SKEIN_REMOTE_KEY: "stale" } }), /rejected the key.*SKEIN_REMOTE_KEY/);
  });
});
