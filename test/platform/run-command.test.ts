import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { holdCommand, runCommand, type CommandOptions } from "../../src/platform/process/run-command.js";
import { isRunning, pidIn } from "../support/processes.js";
import { folder } from "../support/scratch.js";

const env = { PATH: process.env.PATH };
const run = (command: string, options: Partial<CommandOptions> = {}) =>
  runCommand({ command, cwd: folder(), env, ...options });

describe("running a command", () => {
  it("strips colours, since a hook's output may reach the model", async () => {
    const { stdout, stderr } = await run("printf '\\033[32mok\\033[0m'; printf '\\033[31mbad\\033[0m' >&2");
    assert.deepEqual([stdout, stderr], ["ok", "bad"]);
  });

  it("gives its exit code, and its output and errors apart", async () => {
    const { exitCode, stdout, stderr } = await run("echo 'é \"a\" \\n'; echo oops >&2; exit 3");
    assert.deepEqual([exitCode, stdout, stderr], [3, 'é "a" \\n\n', "oops\n"]);
  });

  it("gives it no input unless there is text for it", async () => {
    assert.equal((await run("cat; echo done")).output, "done\n");
    assert.equal((await run("cat", { stdin: '{"a":\n1}' })).output, '{"a":\n1}');
  });

  it("takes a command too long for an argument", async () => {
    assert.equal((await run(`wc -c <<'END'\n${"x".repeat(140_000)}\nEND`)).output.trim(), "140001");
  });

  it("keeps keys out of its environment, and a cloud's credentials when that cloud serves the models", async () => {
    const keys = { ANTHROPIC_API_KEY: "k", ANTHROPIC_AUTH_TOKEN: "k", ANTHROPIC_FOUNDRY_API_KEY: "k" };
    const options = { env: { ...env, ...keys, AWS_SECRET_ACCESS_KEY: "aws" } };
    const list = "env | grep -E '^(ANTHROPIC|AWS)'";
    assert.equal((await run(list, options)).output, "AWS_SECRET_ACCESS_KEY=aws\n");
    assert.equal((await run(list, { ...options, provider: "bedrock" })).output, "");
  });

  it("does not read the user's .bashrc", async () => {
    const HOME = folder({ ".bashrc": "echo welcome" });
    assert.equal((await run("echo hi", { env: { ...env, HOME } })).output, "hi\n");
  });

  it("never begins one whose host went away, even halfway through sending it", async () => {
    const cwd = folder();
    const { group } = await holdCommand({ command: "touch ran", cwd, env });
    group.stdin.end("touch ran");
    assert.equal(await group.exited, 125);
    assert.equal(existsSync(join(cwd, "ran")), false);
  });

  it("fails one that runs past its timeout", async () => {
    const { timedOut, exitCode } = await run("trap 'exit 0' TERM; sleep 60 & wait", { timeoutMs: 100 });
    assert.equal(timedOut, true);
    assert.notEqual(exitCode, 0);
  });

  it("kills a child that ignores TERM", async () => {
    const [cwd, stop] = [folder(), new AbortController()];
    const running = run("(trap '' TERM; sh -c 'echo $$ >pid; exec sleep 60') & wait", {
      cwd,
      signal: stop.signal,
    });
    const pid = await pidIn(join(cwd, "pid"));
    stop.abort(new Error("Stopped"));
    await assert.rejects(running, /Stopped/);
    assert.equal(isRunning(pid), false);
  });

  it("returns though a child holds its pipes open, and ends that child", async () => {
    const { output, exitCode, timedOut } = await run("sleep 600 & echo $!", { timeoutMs: 1500 });
    assert.deepEqual([exitCode, timedOut, isRunning(Number(output))], [0, false, false]);
  });

  it("says why it cannot start", async () => {
    await assert.rejects(run("true", { cwd: join(folder(), "gone") }), /gone does not exist/);
    await assert.rejects(run("echo a\0b"), /NUL/);
  });
});
