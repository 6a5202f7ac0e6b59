import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { delimiter, dirname } from "node:path";
import { user } from "../../support/cli.js";
import { installedBin, needsTmux, playWholeJob } from "../../support/conversation.js";
import { git } from "../../support/scratch.js";

describe("a conversation in a real terminal", () => {
  before(needsTmux);

  it("talks, asks, steers an agent, reviews, lands, quits and continues, and skein show prints it", async () => {
    const me = await playWholeJob();
    const [{ id }] = (await me.skein("sessions", "--json")).json[0].sessions;
    const [whole, writer, nobody] = await Promise.all([
      me.skein("show", id.slice(0, 4)),
      me.skein("show", id, "writer", "--json"),
      me.skein("show", id, "reader"),
    ]);
    assert.match(
      whole.stdout,
      /^› Who are you\?\n\n● ## Hello[^]*2 \+ costs 5[^]*│ 1\n {2}│ 2\n[^]*You asked/,
    );
    assert.deepEqual(writer.json[0].entries.at(-1), { type: "text", text: "Blue it is." });
    assert.deepEqual([nobody.code, /The agents are: .*writer/.test(nobody.stderr)], [2, true]);
  });
});

describe("outside a conversation", () => {
  it("completes commands, flags, their values and branches in bash", () => {
    const { cwd, env } = user();
    git(cwd, "branch", "skein/fix");
    const PATH = [installedBin(), dirname(process.execPath), env.PATH].join(delimiter);
    const script = `eval "$(skein completion bash)"
      try() { COMP_WORDS=(skein "$@"); COMP_CWORD=$#; _skein; echo "\${COMPREPLY[*]}"; }
      try ses; try --model x sessions pr; try land --any; try --mode ""; try land skein/fix ""; try run ""`;
    const lines = execFileSync("bash", ["-c", script], { cwd, env: { ...env, PATH }, encoding: "utf8" });
    assert.deepEqual(lines.split("\n"), [
      "sessions",
      "prune",
      "--anyway",
      "lead delegate",
      "skein/fix",
      "",
      "",
    ]);
  });

  it("refuses to open one in a pipe", async () => {
    const calls = [["--continue"], ["resume"], ["-c", "--json"]].map((args) => user().skein(...args));
    for (const { code, stderr } of await Promise.all(calls))
      assert.deepEqual([code, /needs a terminal/.test(stderr)], [2, true], stderr);
  });
});
