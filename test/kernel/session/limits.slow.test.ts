import assert from "node:assert/strict";
import { readdirSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { user } from "../../support/cli.js";
import { resultsOf, spawn } from "../../support/dispatching.js";
import { git, repository, writeFiles } from "../../support/scratch.js";
import {
  assertNoRejections,
  byPrompt,
  call,
  calls,
  standIn,
  steps,
  type Script,
} from "../../support/stand-in.js";

const MB = 1024 * 1024;

/** A user whose Skein has a heap far smaller than the inputs below, and default limits. */
async function capped(script: Script, cwd = repository()) {
  const api = await standIn(script, { keepRequests: false });
  const me = user(api, cwd);
  me.env.NODE_OPTIONS = "--max-old-space-size=128";
  const run = async (...flags: string[]) => {
    const { code, json, stderr } = await me.skein(
      "run",
      "Begin",
      "--json",
      "--permission-mode",
      "bypassPermissions",
      ...flags,
    );
    assert.equal(code, 0, stderr);
    assertNoRejections(api);
    return { events: json, result: json.at(-1).result as string };
  };
  return { ...me, run };
}

/** Takes no room on the disk. */
function hugeFile(path: string, bytes: number) {
  writeFileSync(path, "");
  truncateSync(path, bytes);
}

// Cost, depth, max_tokens and a fork's turns are passed in the money, dispatch, loop and forks tests.
describe("each default limit, passed on purpose", () => {
  it("256 agents a session, 16 at once", async () => {
    const many = calls(
      "Agent",
      Array.from({ length: 257 }, () => spawn("Dig")),
    );
    const me = await capped(
      byPrompt({
        Begin: [
          many,
          ({ results }) =>
            results
              .filter(({ isError }) => isError)
              .map(({ text }) => text)
              .join("|"),
        ],
        Dig: ["Dug."],
      }),
    );
    const { events, result } = await me.run();
    assert.match(result, /^This session has had 256 agents[^|]*"maxAgents"[^|]*$/);
    let running = -1;
    const counts = events.map(
      ({ type }) => (running += Number(type === "request.started") - Number(type === "request.ended")) + 1,
    );
    assert.ok(Math.max(...counts) <= 16);
    assert.ok(events.some(({ hold }) => /16 agents are running.*"maxConcurrent"/.test(hold?.reason)));
  });

  it("a command that prints 1 GB: 50 KB for the model, 100 MB in a file", async () => {
    const command = "yes 'a line of output, and then another' | head -c 1000000000; echo; echo the end";
    const me = await capped(steps(call("Bash", { command }), resultsOf));
    const { events, result } = await me.run();
    assert.ok(result.length < 53_000 && result.split("\n").length < 2020);
    assert.match(result, /the end/);
    const output = join(me.env.SKEIN_HOME!, "sessions", events[0].sessionId, "output");
    const [size] = readdirSync(output).map((name) => statSync(join(output, name)).size);
    assert.ok(size! > 99 * MB && size! < 101 * MB, `${size} bytes were kept`);
  });

  it("a file of 1 GB to read, to edit and to take into a worktree", async () => {
    const me = await capped(
      byPrompt({
        Begin: [
          [
            call("Read", { file_path: "huge.txt" }),
            call("Read", { file_path: "large.txt", limit: 1 }),
            call("Edit", { file_path: "large.txt", old_string: "first", new_string: "last" }),
            call("Agent", spawn("List", { isolation: "worktree" })),
          ],
          resultsOf,
        ],
        List: [call("Bash", { command: "ls" }), resultsOf],
      }),
    );
    hugeFile(join(me.cwd, "huge.txt"), 1024 * MB);
    writeFileSync(join(me.cwd, "large.txt"), `first\n${"line\n".repeat(2.2 * MB)}`);
    const { events, result } = await me.run();
    assert.match(result, /maxEditBytes[^]*large\.txt\n/);
    assert.ok(result.length < 60_000 && !result.includes("huge.txt\n"));
    assert.ok(
      events.some(
        ({ type, text }) => type === "notice" && /huge\.txt/.test(text) && /maxUntrackedBytes/.test(text),
      ),
    );
    assert.equal(git(me.cwd, "status", "--porcelain"), "?? huge.txt\n?? large.txt");
  });

  it("a definition, an instruction file and a settings file of 1 GB", async () => {
    const me = await capped(steps("Done."));
    const files = [".claude/agents/big.md", "CLAUDE.md", ".claude/settings.json"];
    writeFiles(me.cwd, { ".claude/agents/keep": "" });
    for (const file of files.slice(0, 2)) hugeFile(join(me.cwd, file), 1024 * MB);
    const { problems } = JSON.parse((await me.skein("agents", "--json")).stdout);
    assert.deepEqual(
      problems.map(({ message }: { message: string }) => /maxConfigBytes/.test(message)),
      [true, true],
    );

    hugeFile(join(me.cwd, files[2]!), 1024 * MB);
    const { code, stderr } = await me.skein("run", "Begin");
    assert.equal(code, 2);
    assert.match(stderr, /settings\.json.*maxConfigBytes/);
  });

  it("a message of more than 256 KB, from the user or from an agent", async () => {
    const me = await capped(steps(call("Agent", spawn("x", { prompt: "x".repeat(300_000) })), resultsOf));
    const { code, stderr } = await me.start(["run", "-"], "x".repeat(200 * MB)).ended;
    assert.equal(code, 2);
    assert.match(stderr, /maxMessageBytes/);
    writeFiles(me.env.SKEIN_HOME!, { "settings.json": '{"maxTokens": 100000}' });
    assert.match((await me.run()).result, /maxMessageBytes/);
  });

  it("more commands at once than maxCommands: the rest queue", async () => {
    const me = await capped(
      byPrompt({
        Begin: [
          calls(
            "Agent",
            [1, 2, 3].map(() => spawn("Build")),
          ),
          resultsOf,
        ],
        Build: [call("Bash", { command: "mkdir busy && sleep 0.3 && rmdir busy && echo alone" }), resultsOf],
      }),
    );
    writeFiles(me.env.SKEIN_HOME!, { "settings.json": '{"maxCommands": 1}' });
    assert.equal((await me.run()).result.match(/alone/g)!.length, 3);
  });
});
