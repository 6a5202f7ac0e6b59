import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { deferred } from "../../src/platform/async.js";
import { afterEveryTest } from "./cleanup.js";
import { inTerminal, user } from "./cli.js";
import { folder, git, projectRoot, repository } from "./scratch.js";
import { assertNoRejections, byPrompt, call, holdAfterStart, say, standIn } from "./stand-in.js";

const open: { close(): unknown }[] = [];
afterEveryTest.push(() => open.splice(0).forEach((terminal) => terminal.close()));

export function needsTmux(this: Mocha.Context) {
  if (spawnSync("tmux", ["-V"]).status === 0) return;
  assert.notEqual(process.env.CI, "true", "tmux is not installed");
  this.skip();
}

let installed: string | undefined;

/** The folder of a `skein` that is laid out as npm installs it, and so cannot reach the development packages. */
export function installedBin() {
  if (installed) return installed;
  const prefix = folder();
  const home = join(prefix, "lib", "node_modules", "skein-agents");
  const { bin, dependencies } = JSON.parse(readFileSync(join(projectRoot, "package.json"), "utf8"));
  for (const name of ["package.json", "dist"])
    cpSync(join(projectRoot, name), join(home, name), { recursive: true });
  for (const name of Object.keys(dependencies)) {
    mkdirSync(dirname(join(home, "node_modules", name)), { recursive: true });
    symlinkSync(join(projectRoot, "node_modules", name), join(home, "node_modules", name));
  }
  mkdirSync(join(prefix, "bin"));
  symlinkSync(join(home, bin.skein), join(prefix, "bin", "skein"));
  return (installed = join(prefix, "bin"));
}

/** An interactive shell of 80 by 24 in tmux, with `skein` on its PATH. */
export function inShell(me: ReturnType<typeof user>, bin = installedBin()) {
  const env = { ...me.env, PATH: [bin, dirname(process.execPath), me.env.PATH].join(delimiter) };
  const program = ["env", "PS1=shell> ", "bash", "--norc", "--noprofile"];
  const terminal = inTerminal({ ...me, env }, [], { columns: 80, rows: 24, program });
  open.push(terminal);
  const { waitFor, type, press, tmux, history } = terminal;
  const gone = (pattern: RegExp) => waitFor({ test: (screen) => !pattern.test(screen) } as RegExp);
  let checks = 0;
  return {
    ...terminal,
    write: (text: string) => tmux("send-keys", "-l", text),
    paste: (text: string) =>
      tmux("load-buffer", join(folder({ text }), "text"), ";", "paste-buffer", "-p", "-d"),
    gone,
    /** Waits until the conversation shows the session's settings, and so has loaded. */
    async start(command = "skein") {
      await waitFor(/shell>$/);
      type(command);
      return waitFor(/ of \$\d.*(\n.*)?$/);
    },
    /** Waits until a dialog with this text takes keys, and answers it. */
    async choose(above: RegExp, key: string) {
      const seen = await waitFor(new RegExp(`(?:${above.source})[^]*(then Enter|Enter confirms)`));
      type(key);
      return seen;
    },
    async quit() {
      await gone(/Esc interrupts/);
      press("C-d");
      await waitFor(/shell>$/);
    },
    /** Asserts that the shell has its terminal back as it was, and returns the last exit code. */
    async assertRestored() {
      await waitFor(/shell>$/);
      assert.equal(tmux("display-message", "-p", "#{cursor_flag}#{alternate_on}").trim(), "10");
      type(`echo "code $?, check $((${++checks}))"; stty -a`);
      const after = new RegExp(`code (\\d+), check ${checks}\\n([^]*icanon[^]*)shell>$`);
      const [, code, modes] = after.exec(await waitFor(after, history))!;
      assert.match(modes!, /\sisig\sicanon\s\w+\secho\s/);
      return Number(code);
    },
  };
}

/** One job from the first message to the landing, and back again after quitting. */
export async function playWholeJob(bin?: string) {
  const steered = deferred();
  const write = (file_path: string, content: string) => call("Write", { file_path, content });
  const worker = { name: "writer", description: "Write it", prompt: "You are the writer" };
  const api = await standIn(
    byPrompt({
      "Who are you": ["## Hello\n\nI am **the coordinator**."],
      "Fix the price": [
        call("Read", { file_path: "price.txt" }),
        call("Edit", { file_path: "price.txt", old_string: "4", new_string: "5" }),
        call("Bash", { command: "seq 1 30" }),
        "The price is fixed.",
      ],
      "Split the work": [
        call("Agent", {
          ...worker,
          subagent_type: "general-purpose",
          isolation: "worktree",
          run_in_background: true,
        }),
        "It has begun.",
        "The writer has reported.",
      ],
      "You are the writer": [
        [say("Starting on it."), call("Glob", { pattern: "*" })],
        ["Waiting.", holdAfterStart(steered.promise)],
      ],
      "Use blue": [write("colour.txt", "blue\n"), "Blue it is."],
      "What did I ask": [
        (_, { userTexts }) => `You asked ${userTexts.includes("Who are you?") ? "who I am" : "nothing"}.`,
      ],
    }),
  );
  const files = { "price.txt": "wool\ncosts 4 coins\n", ".gitignore": "" };
  const me = user(api, repository(files));
  const shell = inShell(me, bin);
  await shell.start();

  shell.type("Who are you?");
  await shell.waitFor(/› Who are you\?\n\n● Hello\n\n {2}I am the coordinator\./);

  shell.type("Fix the price");
  const request = await shell.choose(/Coordinator wants to edit price\.txt/, "y");
  assert.match(request, /1 {3}wool\n┃ 2 - costs 4 coins\n┃ 2 \+ costs 5 coins/);
  await shell.waitFor(
    /Edit price\.txt {2}\+1 -1[^]*Bash seq 1 30\n.*26 more lines[^]*│ 30\n\n● The price is fixed/,
  );

  shell.type("Split the work");
  await shell.waitFor(/It has begun[^]*└─\S writer +thinking/);
  shell.press("Down");
  await shell.waitFor(/› └─\S writer/);
  shell.press("Enter");
  await shell.waitFor(/Brief: You are the writer[^]*Starting on it[^]*── to writer/);
  shell.type("Use blue");
  await shell.waitFor(/› Use blue \(queued\)/);
  steered.resolve();
  await shell.waitFor(/Write colour\.txt[^]*Blue it is/);
  shell.press("Escape");
  await shell.waitFor(/── Coordinator ──[^]*The writer has reported[^]*1 to review/);

  shell.type("/diff");
  await shell.waitFor(/added +colour\.txt {2}\+1 -0[^]*── colour\.txt[^]*1 \+ blue[^]*q close/);
  shell.press("q");
  await shell.gone(/q close/);
  shell.type("/land");
  await shell.choose(/Land skein\/\S+\?[^]*No check is set/, "c");
  await shell.choose(/The check\./, "grep blue colour.txt");
  await shell.choose(/First runs: grep blue colour\.txt/, "y");
  await shell.waitFor(/Landed 1 file in the working tree\. `grep blue colour\.txt` passed/);
  assert.equal(git(me.cwd, "status", "--porcelain"), " M price.txt\n?? colour.txt");

  await shell.quit();
  assert.match(shell.screen(), /To go on: skein --continue \w+/);
  assert.equal(await shell.assertRestored(), 0);
  for (const once of ["I am the coordinator", "The price is fixed", "Blue it is", "The writer has reported"])
    assert.equal(shell.history().split(once).length, 2, shell.history());

  shell.type("clear; skein --continue");
  await shell.waitFor(/The writer has reported[^]*Message the coordinator/);
  shell.type("What did I ask?");
  await shell.waitFor(/You asked who I am/);
  shell.type("/undo");
  await shell.choose(/Undo the landing of[^]*colour\.txt/, "y");
  await shell.waitFor(/Took back[^]*1 to review/);
  assert.equal(git(me.cwd, "status", "--porcelain"), " M price.txt");
  await shell.quit();
  assert.match(shell.screen(), /To land it: skein land skein\//);
  assertNoRejections(api);
  return me;
}
