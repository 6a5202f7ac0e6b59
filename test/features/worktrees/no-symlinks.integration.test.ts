import assert from "node:assert/strict";
import fs, { readFileSync, statSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { dirname, join, resolve } from "node:path";
import { landBranches } from "../../../src/app/landing.js";
import { folder, git, repository, writeFiles } from "../../support/scratch.js";
import { worktreeSession } from "../../support/worktrees.js";

describe("where the user may not make symbolic links, as on Windows", () => {
  const { symlink } = fs.promises;
  let junctions = 0;
  before(() => {
    // A junction needs no privilege, but can only lead to a folder.
    fs.promises.symlink = async (target, path, type) => {
      const found = statSync(resolve(dirname(String(path)), String(target)), { throwIfNoEntry: false });
      if (type !== "junction" || found?.isFile())
        throw Object.assign(new Error("Not permitted"), { code: "EPERM" });
      junctions++;
      return symlink(target, path);
    };
    syncBuiltinESMExports();
  });
  after(() => {
    fs.promises.symlink = symlink;
    syncBuiltinESMExports();
  });

  it("a worktree has its dependencies, commits, and lands", async () => {
    const cwd = repository({ ".gitignore": "node_modules\n", "package.json": "{}", "a.js": "old\n" });
    git(cwd, "config", "core.symlinks", "false");
    writeFiles(cwd, { "node_modules/left/index.js": "console.log('left')" });
    const skeinHome = folder();
    const session = await worktreeSession(cwd, { skeinHome });
    const { branch } = await session.dispatch("writer");
    const { output } = await session.bash("writer", `node -e 'require("left")' && echo new > a.js`);
    assert.equal(output, "left\n");
    await session.end("writer");

    const env = { PATH: process.env.PATH, HOME: folder(), SKEIN_HOME: skeinHome };
    const outcome = await landBranches(
      { cwd, env },
      { branches: [branch], check: `node -e 'require("left")'` },
    );
    assert.deepEqual([outcome.status, readFileSync(join(cwd, "a.js"), "utf8")], ["landed", "new\n"]);
    assert.ok(junctions > 0, "the stand-in for symlink was used");
  });
});
