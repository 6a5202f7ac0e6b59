import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { listSessions, readEvents } from "../../src/app/index.js";
import { foldTree } from "../../src/protocol/fold.js";
import { emptyTree } from "../../src/protocol/tree.js";
import { user } from "../support/cli.js";
import { fork, inBackground, notificationsIn, spawn } from "../support/dispatching.js";
import { folder, git, until } from "../support/scratch.js";
import {
  assertNoRejections,
  byPrompt,
  call,
  calls,
  standIn,
  think,
  type Conversation,
} from "../support/stand-in.js";

const KILLS = 50;
const STEPS = ["one", "two", "three", "four"];
const AGENTS = [
  ...[0, 1, 2, 3].map((n) => inBackground(`Keep ledger ${n}`)),
  ...[4, 5].map((n) => spawn(`Keep ledger ${n}`)),
  ...[6, 7].map((n) => fork(`Keep ledger ${n}`, { isolation: "worktree" })),
];

/**
 * Appends four lines to a ledger, which is not safe to do twice, and writes a note. After "outcome unknown" it
 * reads the ledger, and redoes only what is missing. Each command also logs its own turn, and leaves a process.
 */
function bookkeeper(log: string, tag: string) {
  return (own: Conversation) => {
    const n = /Keep ledger (\d)/.exec(own.userTexts.findLast((text) => text.includes("Keep ledger"))!)![1];
    const ledger = `ledger-${n}.txt`;
    let done = 0;
    for (const { name, text, isError, input } of own.calls) {
      if (name === "Read" && input.file_path === ledger)
        done = STEPS.filter((step) => !isError && text.includes(`\t${step}`)).length;
      if (name === "Bash" && !isError) done++;
    }
    const last = own.calls.at(-1);
    if (last?.text.includes("Outcome unknown"))
      return call("Read", { file_path: last.name === "Bash" ? ledger : last.input.file_path });
    if (done < STEPS.length) {
      const linger = `(exec -a ${tag} sleep 600) >/dev/null 2>&1 &`;
      return [
        think("Next."),
        call("Bash", {
          command: `echo ${n}-${own.turns} >> ${log}; ${linger} echo ${STEPS[done]} >> ${ledger}; sleep 0.02`,
        }),
      ];
    }
    const note = `note-${n}.txt`;
    const hasNote = last?.input.file_path === note && !last.isError;
    return hasNote ? `Ledger ${n} is kept.` : call("Write", { file_path: note, content: `note ${n}\n` });
  };
}

describe("a process that is killed", () => {
  it(`at ${KILLS} random points of a run with eight agents, resumes each time and ends with the same files`, async function () {
    this.timeout(400_000);
    // Where to strike: after so many events of that process, and so many milliseconds more.
    const points = fc.sample(fc.tuple(fc.integer({ min: 1, max: 70 }), fc.nat(6)), {
      seed: 2026,
      numRuns: 10 * KILLS,
      unbiased: true,
    });
    let kills = 0;
    let unknownOutcomes = 0;

    async function job() {
      const [log, tag] = [join(folder(), "commands"), `linger-${randomUUID()}`];
      const api = await standIn(
        byPrompt({
          Begin: [[think("Split."), calls("Agent", AGENTS)], "All kept."],
          "Keep ledger": [bookkeeper(log, tag)],
        }),
      );
      const me = user(api);
      const flags = ["--json", "--permission-mode", "bypassPermissions", "--max-cost", "500"];
      let id: string | undefined;
      for (;;) {
        const { child, printed, ended } = me.start(
          id ? ["resume", id, ...flags] : ["run", "Begin", ...flags],
        );
        const [events, ms] = points.pop()!;
        let timer: NodeJS.Timeout | undefined;
        child.stdout.on("data", () => {
          if (printed.stdout.split("\n").length <= events) return;
          timer ??= setTimeout(() => kills < KILLS && child.kill("SIGKILL") && kills++, ms);
        });
        const { code, stderr } = await ended;
        clearTimeout(timer);
        if (child.killed && code !== null) kills--;
        // Killed before the task was on disk, a run has done nothing, and is simply made again.
        id ??= (await listSessions(me))[0]?.id;
        if (code === null) continue;
        assert.equal(code, 0, stderr + printed.stdout.slice(-2000));
        break;
      }

      assertNoRejections(api);
      const tree = (await readEvents(id!, me)).reduce(foldTree, emptyTree);
      assert.deepEqual(
        tree.agents.map(({ end }) => end?.status),
        Array(9).fill("completed"),
      );
      for (const { brief, worktree } of tree.agents.slice(1)) {
        const n = brief.at(-1);
        const read = (file: string) =>
          worktree
            ? `${git(me.cwd, "show", `${worktree.branch}:${file}`)}\n`
            : readFileSync(join(me.cwd, file), "utf8");
        assert.equal(read(`ledger-${n}.txt`) + read(`note-${n}.txt`), `${STEPS.join("\n")}\nnote ${n}\n`);
        assert.equal(existsSync(join(me.cwd, `ledger-${n}.txt`)), !worktree);
      }
      assert.equal(git(me.cwd, "status", "--porcelain").split("\n").length, 12);

      const coordinator = api.requests.findLast(
        ({ userTexts }) => !userTexts.some((text) => /Keep ledger \d$/.test(text)),
      )!;
      const notified = notificationsIn(coordinator).map((text) => /Ledger (\d) is kept/.exec(text)![1]);
      assert.deepEqual(notified.sort(), ["0", "1", "2", "3", "6", "7"]);
      assert.equal(coordinator.calls.filter(({ text }) => /^Ledger [45] is kept/.test(text)).length, 2);

      const ran = readFileSync(log, "utf8").trim().split("\n");
      assert.equal(new Set(ran).size, ran.length, "a command ran twice");
      await until(
        () => !execFileSync("ps", ["-eo", "args"], { encoding: "utf8" }).includes(tag),
        "the end of every process",
      );
      assert.deepEqual([tree.processes, tree.attempts], [[], []]);
      assert.ok(tree.costUsd >= api.billed - 1e-9);
      unknownOutcomes += api.requests.filter(({ results }) =>
        results.some(({ text }) => text.includes("Outcome unknown")),
      ).length;
    }

    while (kills < KILLS) await job();
    assert.equal(kills, KILLS);
    assert.ok(unknownOutcomes > 0);
  });
});
