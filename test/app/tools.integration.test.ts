import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";
import { isRunning, pidIn } from "../support/processes.js";
import { folder, projectRoot, repository, until, writeFiles } from "../support/scratch.js";
import { proxyTo, serve } from "../support/servers.js";
import { isolatedEnvironment, Story } from "../support/session.js";
import { byPrompt, call, environmentFor, standIn, steps } from "../support/stand-in.js";

const free = { permissionMode: "bypassPermissions" } as const;
const delegate = (prompt: string) =>
  call("Agent", { description: "worker", prompt, subagent_type: "general-purpose" });
const edit = (old_string: string, new_string: string) =>
  call("Edit", { file_path: "a.ts", old_string, new_string });

describe("tools in a session", () => {
  it("leaves every line of a CRLF file ending in CRLF after a worker's edits", async () => {
    const cwd = folder({ "a.ts": "one\r\ntwo\r\nthree\r\n" });
    const script = byPrompt({
      "Fix it": [delegate("Mend a.ts"), "Done."],
      "Mend a.ts": [
        call("Read", { file_path: "a.ts" }),
        [edit("two", "2"), edit("2\n", "2\n2.5\n")],
        "Mended.",
      ],
    });
    await Story.run("Fix it", script, { cwd, settings: free });
    assert.equal(readFileSync(join(cwd, "a.ts"), "utf8"), "one\r\n2\r\n2.5\r\nthree\r\n");
  });

  it("lets a fork edit in its worktree what its parent read, and leaves the checkout alone", async () => {
    const cwd = repository({ "a.ts": "old\n" });
    const fork = call("Agent", { description: "fork", prompt: "Renew it", isolation: "worktree" });
    const script = byPrompt({
      "Fix it": [call("Read", { file_path: "a.ts" }), fork, "Done."],
      "Renew it": [
        call("Edit", { file_path: join(cwd, "a.ts"), old_string: "old", new_string: "new" }),
        "Renewed.",
      ],
    });
    const story = await Story.run("Fix it", script, { cwd, settings: free });
    assert.equal(readFileSync(join(story.agent("fork").worktree!.path, "a.ts"), "utf8"), "new\n");
    assert.equal(readFileSync(join(cwd, "a.ts"), "utf8"), "old\n");
  });

  it("answers malformed input and a timeout with what to do, and goes on", async () => {
    const wrong = [
      call("Read", { path: "a.ts" }),
      call("Bash", { command: "true", timeout: -1 }),
      call("Grep", { pattern: "(" }),
      call("Bash", { command: "sleep 600", timeout: 50 }),
      call("Write", { file_path: "~/notes.txt", content: "" }),
    ];
    const story = await Story.run("Try", steps(wrong, "Done."), { settings: free });
    const { results } = story.lastOf("Try");
    for (const [index, advice] of [
      /file_path/,
      /timeout/,
      /unclosed group/,
      /Timed out after 50 ms/,
      /Give the absolute path/,
    ].entries()) {
      assert.match(results[index]!.text, advice);
      assert.ok(results[index]!.isError);
    }
    assert.deepEqual([story.end.status, story.tree.processes], ["completed", []]);
  });

  it("keeps the key from a shell, and a denied file from a search", async () => {
    const cwd = folder({ "a.ts": "needle\n", "keys/k": "needle\n" });
    const look = [
      call("Bash", { command: "env" }),
      call("Grep", { pattern: "needle", output_mode: "content" }),
    ];
    const story = await Story.run("Look", steps(look, "Done."), {
      cwd,
      settings: free,
      deny: ["Read(./keys/**)"],
    });
    const [shell, search] = story.lastOf("Look").results;
    assert.ok(shell!.text.includes("SKEIN_HOME=") && !shell!.text.includes(story.api.apiKey));
    assert.equal(search!.text, "a.ts:1:needle");
  });

  it("lets an agent read the start of long output from the file that the result names", async () => {
    const script = steps(
      call("Bash", { command: "seq 50000" }),
      ({ results }) => call("Read", { file_path: /is in (.*)\]/.exec(results[0]!.text)![1], limit: 1 }),
      "Done.",
    );
    const [count, read] = (await Story.run("Count", script, { allow: ["Bash"] })).lastOf("Count").calls;
    assert.match(count!.text, /\n50000$/);
    assert.match(read!.text, /^1\t1\n/);
  });

  it("wakes an idle coordinator, once, when its background command ends", async () => {
    const command = "until [ -e go ]; do sleep 0.02; done; echo built";
    const script = steps(call("Bash", { command, run_in_background: true }), "Waiting.", "Seen.");
    const story = await Story.open(script, { settings: free, staysOpen: true });
    await story.say("Build");
    await until(() => story.api.requests.length === 2 && story.agent("coordinator").state === "idle");
    assert.equal((await story.finish(() => writeFiles(story.cwd, { go: "" }))).result, "Seen.");
    const notifications = story
      .lastOf("Build")
      .userTexts.filter((text) => text.includes("<task-notification>"));
    assert.equal(notifications.length, 1);
    assert.match(notifications[0]!, /<status>completed<[^]*<result>built</);
  });

  it("leaves no process of a subagent that has ended", async () => {
    const cwd = folder();
    const start = [
      call("Bash", { command: "sleep 600 >/dev/null 2>&1 & echo $! >left" }),
      call("Bash", { command: "echo $$ >task; sleep 600", run_in_background: true }),
    ];
    let pids: number[] = [];
    const script = byPrompt({
      "Run it": [delegate("Start servers"), () => `Running: ${pids.filter(isRunning).length}`],
      "Start servers": [
        start,
        async () => {
          pids = await Promise.all(["left", "task"].map((name) => pidIn(join(cwd, name))));
          return `Running: ${pids.filter(isRunning).length}`;
        },
      ],
    });
    const story = await Story.run("Run it", script, { cwd, settings: free });
    const stopped = "[A command of its own had not finished, and was stopped: echo $$ >task; sleep 600]";
    assert.equal(story.agent("worker").end?.result, `Running: 2\n\n${stopped}`);
    assert.equal(story.end.result, "Running: 0");
  });

  it("ends a running command when the user interrupts", async () => {
    const story = await Story.open(steps(call("Bash", { command: "echo $$ >pid; sleep 600" })), {
      settings: free,
    });
    await story.say("Wait");
    const pid = await pidIn(join(story.cwd, "pid"));
    await story.session.send({ type: "interrupt" });
    await until(() => !isRunning(pid));
  });

  it("sends a worker's requests through the proxy", async () => {
    const api = await standIn(
      byPrompt({ "Fix it": [delegate("Report"), "Done."], Report: ["All is well."] }),
    );
    const proxy = await proxyTo(api.url);
    const story = await Story.run("Fix it", steps("Unused."), {
      env: { ...environmentFor(api), HTTP_PROXY: proxy.url },
    });
    assert.ok(story.agent("worker").threadId! > 0);
    assert.equal(story.agent("worker").end?.result, "All is well.");
    assert.equal(proxy.seen.filter(({ line }) => line === `POST ${api.url}/v1/messages`).length, 3);
  });

  // A library that is loaded on use can work from the source and fail in the bundle.
  describe("from the built command line", () => {
    const skein = (cwd: string, env: NodeJS.ProcessEnv, ...flags: string[]) =>
      promisify(execFile)(process.execPath, [join(projectRoot, "dist/cli.js"), "run", "Go", ...flags], {
        cwd,
        env,
      });

    it("fetches, searches and edits a notebook", async () => {
      const site = await serve((_, response) =>
        response.writeHead(200, { "content-type": "text/html" }).end("<h1>Hi</h1>"),
      );
      const api = await standIn(
        steps(
          [
            call("WebFetch", { url: site }),
            call("Glob", { pattern: "*.ipynb" }),
            call("Read", { file_path: "n.ipynb" }),
            call("NotebookEdit", { notebook_path: "n.ipynb", edit_mode: "insert", new_source: "x" }),
          ],
          "Done.",
        ),
      );
      const rules = ["--allow", "WebFetch(domain:127.0.0.1)", "--allow", "Edit"];
      await skein(folder({ "n.ipynb": '{"cells":[]}' }), isolatedEnvironment(api), ...rules);
      const texts = api.requests.at(-1)!.results.map(({ text }) => text);
      assert.match(texts.join("|"), /^# Hi\|n.ipynb\|No cells.*\|Inserted cell/);
    });

    const clouds = {
      bedrock: { AWS_BEARER_TOKEN_BEDROCK: "dummy" },
      vertex: { ANTHROPIC_VERTEX_PROJECT_ID: "p", ANTHROPIC_VERTEX_ACCESS_TOKEN: "dummy" },
      foundry: { ANTHROPIC_FOUNDRY_API_KEY: "dummy" },
    };
    for (const [provider, credentials] of Object.entries(clouds)) {
      it(`runs a task on ${provider}, with no Anthropic key`, async () => {
        const api = await standIn(steps("Hello from the cloud."));
        const cloud = await serve(async (request, response) => {
          const { anthropic_version, ...body } = (await json(request)) as object & {
            anthropic_version?: string;
          };
          const answer = await fetch(`${api.url}/v1/messages`, {
            method: "POST",
            headers: {
              "x-api-key": api.apiKey,
              "anthropic-version": "2023-06-01",
              "content-type": "application/json",
            },
            body: JSON.stringify({ ...body, model: "claude-sonnet-5-5", stream: true }),
          });
          response.writeHead(answer.status, { "content-type": "text/event-stream" }).end(await answer.text());
        });
        const home = folder({ ".skein/settings.json": JSON.stringify({ provider, baseUrl: cloud }) });
        const env = { ...isolatedEnvironment(api, home), ANTHROPIC_API_KEY: undefined, ...credentials };
        assert.match((await skein(folder(), env)).stdout, /Hello from the cloud/);
      });
    }
  });
});
