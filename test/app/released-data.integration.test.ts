import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { upgradedUser } from "../support/released.js";

// A fixture is what a release wrote. Never change one: add another for each new format version.
describe("data that version 0.1.0 stored", () => {
  it("undoes its landing, restores its discarded worktree, and lands all three", async () => {
    const { cwd, worktrees, branches, succeed, read } = upgradedUser();
    assert.match((await succeed("worktrees")).stdout, /discarded-\w+ +discarded[^]*kept-\w+ +kept/);

    await succeed("undo");
    assert.equal(existsSync(join(cwd, "landed.txt")), false);
    await succeed("worktrees", "restore", branches.discarded);
    for (const [name, branch] of Object.entries(branches))
      assert.equal(readFileSync(join(worktrees, basename(branch), `logs/${name}.log`), "utf8"), "ignored\n");

    await succeed("land", ...Object.values(branches), "--check", `node -e 'require("left")'`);
    assert.deepEqual(["kept.txt", "landed.txt", "discarded.txt", "notes.txt", "README.md"].map(read), [
      "kept\n",
      "landed\n",
      "discarded\n",
      "untracked\n",
      "# Sample\n\nNot committed.\n",
    ]);
    assert.equal(read("node_modules/left/index.js"), 'module.exports = "left";\n');
  });
});
