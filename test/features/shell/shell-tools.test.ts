import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { colourStripper } from "../../../src/features/shell/command-output.js";
import { deferred } from "../../../src/platform/async.js";
import { isRunning, pidIn } from "../../support/processes.js";
import { folder, projectRoot, until, writeFiles } from "../../support/scratch.js";
import { hostBench } from "../../support/tool-bench.js";

const SERVER = "sleep 600 >/dev/null 2>&1 & echo $! >pid";
const UNTIL_GO = "until [ -e go ]; do sleep 0.02; done";

describe("Bash", () => {
  const open: ReturnType<typeof hostBench>[] = [];
  afterEach(() => Promise.all(open.splice(0).map(({ commands }) => commands.close())));

  function host(options: Parameters<typeof hostBench>[0] = {}) {
    const bench = hostBench(options);
    open.push(bench);
    const bash = (command: string, more = {}, context = {}) =>
      bench.call("Bash", { command, ...more }, context);
    return { ...bench, bash, inbox: () => bench.journal.agent("a").inbox };
  }

  it("gives output and errors in order, without colours, and then the exit code", async () => {
    const { bash } = host();
    const result = await bash("echo a; printf '\\033[31mb\\033[0m\\n' >&2; echo c; exit 2");
    assert.deepEqual(result, { text: "a\nb\nc\nExit code 2", isError: true, view: { exitCode: 2 } });
    assert.equal((await bash("true")).text, "(no output)");
  });

  it("saves output without colours too, wherever a code is cut", async () => {
    const coloured = "\x1b[1;31mred\x1b[0m \x1b]8;;file:///a\x07link\x1b]8;;\x07 [0m\x1b(B";
    for (let at = 0; at <= coloured.length; at++) {
      const { write, end } = colourStripper();
      assert.equal(write(coloured.slice(0, at)) + write(coloured.slice(at)) + end(), "red link [0m", `${at}`);
    }
    const { text } = await host().bash(`printf '\\033[32mpassed\\033[0m\\n%.0s' $(seq 20000)`);
    assert.equal(readFileSync(/All of it is in (.*)\]/.exec(text)![1]!, "utf8"), "passed\n".repeat(20000));
  });

  it("keeps the end of long output, and all of it in a file", async () => {
    for (const last of [3000, 100_000]) {
      const { text } = await host().bash(`seq ${last}`);
      assert.ok(text.endsWith(`\n${last}`) && text.split("\n").length <= 2000);
      const saved = readFileSync(/All of it is in (.*)\]/.exec(text)![1]!, "utf8");
      assert.equal(saved, Array.from({ length: last }, (_, index) => `${index + 1}\n`).join(""));
    }
  });

  it("stops filling that file at outputFileBytes, and says so", async () => {
    const { text } = await host({ settings: { outputFileBytes: 100_000 } }).bash("seq 200000");
    assert.equal(readFileSync(/\(outputFileBytes\) are in (.*)\]/.exec(text)![1]!).length, 100_000);
    assert.ok(text.endsWith("\n200000"));
  });

  it("begins a command only when its process is in the journal, and never if that fails", async () => {
    const flushed = deferred();
    const { bash, journal, cwd } = host({ flush: () => flushed.promise });
    const calls = [bash("touch ran"), bash("touch ran", { run_in_background: true })];
    await until(() => journal.tree.processes.length === 2);
    flushed.reject(new Error("Disk full"));
    await Promise.all(calls.map((call) => assert.rejects(call, /Disk full/)));
    assert.deepEqual([existsSync(join(cwd, "ran")), journal.tree.processes], [false, []]);
    assert.equal(journal.tree.shells[0]?.end?.status, "failed");
  });

  it("queues commands that change things, shows the wait, and does not count it toward the timeout", async () => {
    const changesNothing = async ([access]: any[]) => access.command === "echo look";
    const { bash, journal, cwd } = host({ cores: 1, gate: { changesNothing } });
    const first = bash(UNTIL_GO, {}, { agent: journal.agent("b") });
    await until(() => journal.tree.processes.length === 1);
    const second = bash("sleep 600", { timeout: 1 });
    assert.match((await until(() => journal.agent("a").hold))!.reason, /maxCommands/);
    assert.equal((await bash("echo look")).text, "look");
    assert.ok(journal.agent("a").hold);
    writeFiles(cwd, { go: "" });
    await first;
    assert.match((await second).text, /Timed out after 1 ms/);
    assert.equal(journal.agent("a").hold, undefined);
  });

  it("lets what a command left behind live until its agent ends", async () => {
    const { bash, commands, journal, cwd } = host();
    await bash(SERVER);
    const pid = await pidIn(join(cwd, "pid"));
    await commands.stopAllOf("b");
    assert.equal(isRunning(pid), true);
    await commands.stopAllOf("a");
    assert.deepEqual([isRunning(pid), journal.tree.processes], [false, []]);
  });

  it("runs in the sandbox when the gate says so, and names the cause of a block", async () => {
    const sandbox = {
      wrap: async (_: string, command: string) => ({
        command: `echo "box $VENV"; ${command}`,
        begin: () => ({ isWaiting: () => false, refusals: [], end: () => {} }),
        explain: (output: string) =>
          output.includes("Read-only") ? "The sandbox blocked a write." : undefined,
      }),
    };
    const { bash } = host({ sandbox, environmentFor: (agentId) => ({ VENV: agentId }) });
    const { text } = await bash("echo Read-only; false", {}, { sandboxed: true });
    assert.equal(text, "box a\nRead-only\nThe sandbox blocked a write.\nExit code 1");
  });

  it("notifies once when a background command ends, before it records the end", async () => {
    const { bash, commands, events, cwd, inbox } = host();
    assert.match(
      (await bash(`echo '<up>'; ${UNTIL_GO}; exit 4`, { run_in_background: true })).text,
      /shell-1/,
    );
    await until(async () => (await commands.output("shell-1")) === "<up>");
    writeFiles(cwd, { go: "" });
    await until(() => events.at(-1)?.type === "process.ended");
    await commands.stop("shell-1");
    assert.deepEqual(
      events.slice(-5).map(({ type }) => type),
      ["process.started", "shell.started", "message.queued", "shell.ended", "process.ended"],
    );
    assert.match(inbox()[0]!.text, /<status>failed<[^]*code 4[^]*<result>&lt;up&gt;</);
  });

  it("wakes the agent for a command that was stopped, but not for one that ends with it", async () => {
    const { bash, commands, journal, inbox } = host({ cores: 1 });
    await Promise.all([1, 2].map(() => bash("sleep 600", { run_in_background: true })));
    assert.equal((await bash("echo free")).text, "free");
    await commands.stop("shell-1");
    await commands.stopAllOf("a");
    assert.deepEqual(
      inbox().map(({ wakes }) => wakes),
      [true, false],
    );
    assert.deepEqual(
      journal.tree.shells.map(({ end }) => end?.status),
      ["killed", "killed"],
    );
  });

  it("ends an earlier owner's survivors, but no process that only shares an id with one", async () => {
    const earlier = host();
    await earlier.bash("echo begun; sleep 600", { run_in_background: true });
    await earlier.bash("sleep 600", { run_in_background: true });
    const { tree } = earlier.journal;
    await until(
      () => existsSync(tree.shells[0]!.outputFile) && readFileSync(tree.shells[0]!.outputFile).length,
    );
    const [ours, stranger] = [tree.processes[0]!, { ...tree.processes[1]!, startTime: "another" }];
    const { commands, journal, inbox } = host({ tree: { ...tree, processes: [ours, stranger] } });
    await commands.recover();
    assert.deepEqual(
      [isRunning(ours.pid), isRunning(stranger.pid), journal.tree.processes],
      [false, true, []],
    );
    assert.match(inbox()[0]!.text, /killed[^]*outcome is unknown[^]*<result>begun</);
  });

  it("leaves no process when the host is killed, not even one whose shell had already exited", async () => {
    const cwd = folder();
    const script = `
      import { hostBench } from "./test/support/tool-bench.ts";
      const { call } = hostBench({ cwd: process.argv[1] });
      await call("Bash", { command: ${JSON.stringify(SERVER)} });
      await call("Bash", { command: "echo $$ >running; sleep 600" });`;
    const args = [...process.execArgv, "--input-type=module", "--eval", script, cwd];
    const env = { ...process.env, TMPDIR: folder() };
    const child = spawn(process.execPath, args, { cwd: projectRoot, env, stdio: "inherit" });
    const pids = await Promise.all([pidIn(join(cwd, "pid")), pidIn(join(cwd, "running"))]).finally(() =>
      child.kill("SIGKILL"),
    );
    await once(child, "exit");
    await until(() => !pids.some(isRunning));
  });

  it("has a PowerShell twin where that is installed", async function () {
    const { tools, call } = host();
    if (!tools.some(({ name }) => name === "PowerShell")) return this.skip();
    assert.equal((await call("PowerShell", { command: "'é' + (1 + 2)" })).text, "é3");
    assert.match(
      (await call("PowerShell", { command: "[pscustomobject]@{ Name = 'x' }" })).text,
      /Name\s+-+\s+x/,
    );
    assert.equal((await call("PowerShell", { command: "bash -c 'exit 7'" })).view?.exitCode, 7);
    assert.equal((await call("PowerShell", { command: "Get-Item none" })).isError, true);
  });
});
