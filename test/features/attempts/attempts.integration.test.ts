import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { user } from "../../support/cli.js";
import { folder, git } from "../../support/scratch.js";
import { assertNoRejections, standIn } from "../../support/stand-in.js";
import { ATTEMPTS, byModel, CHECK, project, RIGHT, TASK } from "./support.js";

describe("skein attempts", () => {
  it("lands the right one of three, where one is wrong and one empties the test, and keeps the others recoverable", async () => {
    const api = await standIn(byModel(ATTEMPTS));
    const { cwd, skein } = user(api, project());
    const { code, stdout, stderr } = await skein(
      "attempts",
      TASK,
      "--with",
      "haiku,sonnet,opus",
      "--check",
      CHECK,
      "--land",
    );

    assert.equal(code, 0, stderr);
    assertNoRejections(api);
    assert.equal(git(cwd, "status", "--short"), " M sum.js");
    assert.equal(readFileSync(join(cwd, "sum.js"), "utf8"), RIGHT);
    assert.match(stdout, /^ +Attempt 3: opus +Attempt 1: haiku +Attempt 2: sonnet$/m);
    assert.match(stdout, /^Check +passes +fails +passes only with its own tests$/m);
    assert.match(stdout, /^Tests +untouched +untouched +changed test\/sum\.js$/m);
    assert.match(stdout, /^State +landed +discarded +discarded$/m);
    assert.match(
      stdout,
      /^Attempt 3: opus was picked\. Landed 1 file in the working tree\. `node test\/sum\.js` passed\.$/m,
    );
    assert.equal(git(cwd, "branch", "--list", "skein/*"), "");

    const [, branch = ""] = /Discarded: (\S+),/.exec(stderr) ?? [];
    assert.equal((await skein("worktrees", "restore", branch)).code, 0);
    assert.match(git(cwd, "show", `${branch}:sum.js`), /a \* b/);
  });

  it("refuses what is bound to fail, and spends nothing", async () => {
    const api = await standIn(byModel(ATTEMPTS));
    const { skein } = user(api, project());
    const CASES: [string[], RegExp][] = [
      [["--land"], /Give one with --check/],
      [["--with", "sonnet,opus", "-n", "9"], /18 attempts, and the most is 16/],
      [["--with", "sonnet,codex"], /no program "codex-acp" on the PATH/],
      [["--cwd", folder()], /not in a git repository/],
    ];
    for (const [flags, message] of CASES) {
      const { code, stderr } = await skein("attempts", TASK, ...flags);
      assert.match(stderr, message);
      assert.equal(code, 2);
    }
    assert.equal(api.requests.length, 0);
  });
});
