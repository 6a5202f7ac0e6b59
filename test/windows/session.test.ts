import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { CLI, launch } from "../support/cli.js";
import { resultsOf, spawn } from "../support/dispatching.js";
import { folder } from "../support/scratch.js";
import { assertNoRejections, byPrompt, call, environmentFor, standIn } from "../support/stand-in.js";

describe("the CLI on Windows", () => {
  it("runs a subagent in a worker thread, keeps CRLF, obeys a rule, and lists and resumes the session", async () => {
    const api = await standIn(
      byPrompt({
        "Renew it": [call("Agent", spawn("Edit the file")), resultsOf, "Resumed."],
        "Edit the file": [
          call("Read", { file_path: "src\\a.txt" }),
          call("Edit", { file_path: "src/a.txt", old_string: "one\ntwo", new_string: "one\nnew" }),
          call("Read", { file_path: ".ENV" }),
          resultsOf,
        ],
      }),
    );
    const [cwd, home] = [folder({ "src/a.txt": "one\r\ntwo\r\n", ".env": "KEY=1" }), folder()];
    const env = {
      ...process.env,
      USERPROFILE: home,
      SKEIN_HOME: join(home, ".skein"),
      ...environmentFor(api),
    };
    const skein = (...args: string[]) =>
      launch(process.execPath, [CLI, ...args, "--json"], { cwd, env }).ended;

    const run = await skein("run", "Renew it", "--allow", "Edit(src/**)", "--deny", "Read(.env)");
    assert.equal(run.code, 0, run.stdout + run.stderr);
    const end = run.json.at(-1);
    assert.match(end.result, /deny rule Read\(\.env\)/);
    assert.equal(readFileSync(join(cwd, "src", "a.txt"), "utf8"), "one\r\nnew\r\n");
    assert.ok(run.json.some(({ type, threadId }) => type === "agent.started" && threadId > 0));

    assert.match((await skein("sessions")).stdout, new RegExp(end.sessionId));
    assert.equal((await skein("resume", end.sessionId, "Go on")).json.at(-1).result, "Resumed.");
    assertNoRejections(api);
  });
});
