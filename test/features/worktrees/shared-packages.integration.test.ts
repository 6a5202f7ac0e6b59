import assert from "node:assert/strict";
import { join } from "node:path";
import { bash, toldTo } from "../../support/asking.js";
import { spawn } from "../../support/dispatching.js";
import { needsSandbox } from "../../support/sandbox.js";
import { repository } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { byPrompt, call } from "../../support/stand-in.js";
import { textOf } from "../../support/worktrees.js";

const LARGE = "x".repeat(100_000);

describe("packages that worktrees share", () => {
  before(function () {
    needsSandbox(this);
  });

  it("cannot be changed from the sandbox, yet any cache can be written and a script's patch works on copies", async function () {
    if (process.platform !== "linux") this.skip();
    const cwd = repository({
      ".gitignore": "node_modules\nmoved\n",
      "node_modules/big/index.js": LARGE,
      "fix.sh": "echo patched > node_modules/big/index.js",
      "cache.sh": "mkdir node_modules/.unforeseen && echo cached > node_modules/.unforeseen/a",
      "shuffle.sh": "mv node_modules moved; echo moved > moved/big/index.js",
    });
    const jobs = {
      Bystander: ["sh cache.sh && touch work"],
      Patcher: ["sh fix.sh", "sh fix.sh && cat node_*/big/index.js"],
      Mover: ["sh shuffle.sh", "sh shuffle.sh"],
    };
    const dispatches = Object.keys(jobs).map((name) => call("Agent", spawn(name, { isolation: "worktree" })));
    const scripts = Object.entries(jobs).map(([name, commands]) => [
      name,
      [...commands.map((one) => bash(one)), "Done."],
    ]);
    const story = await Story.run(
      "Begin",
      byPrompt({ Begin: [...dispatches, "Ready."], ...Object.fromEntries(scripts) }),
      { cwd },
    );

    assert.deepEqual(story.all("permission.asked"), []);
    const bystander = story.agent("Bystander").worktree!.path;
    assert.equal(textOf(bystander, "node_modules/.unforeseen/a"), "cached\n");
    const [refused, patched] = toldTo(story, "Patcher");
    assert.match(refused!, /Read-only file system[^]*now has its own copies/);
    assert.equal(patched!.trim(), "patched");
    for (const top of [cwd, bystander]) assert.equal(textOf(join(top, "node_modules/big/index.js")), LARGE);
  });
});
