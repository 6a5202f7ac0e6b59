import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { folder, repository, until } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { call, hang } from "../../support/stand-in.js";
import { echo, runWorkflow, startWorkflow, workflow } from "../../support/workflows.js";

const resume = (story: Story) => story.finish(() => story.session.send({ type: "resume" }));
const checksOf = (story: Story) => story.all("tool.started").filter(({ tool }) => tool === "Bash").length;
const settings = { permissionMode: "bypassPermissions" } as const;

describe("a workflow that is resumed", () => {
  it("goes on with a stopped agent whose prompt quotes a check that never prints the same twice", async () => {
    let isSlow = true;
    const story = await startWorkflow(
      `const { output } = await check([], "echo process $$; false"); return agent("Fix " + output)`,
      (request) => (isSlow ? hang(request, request) : "Fixed."),
      { cwd: repository(), settings },
    );
    await until(() => story.api.requests.length === 1);
    await story.finish(() => story.session.send({ type: "stop" }));
    isSlow = false;
    assert.equal((await resume(story)).result, "Fixed.");
    assert.deepEqual([checksOf(story), story.tree.agents.length], [1, 3]);
  });

  it("does not check again what it has landed", async () => {
    const story = await runWorkflow(
      `await agent("a", { isolation: "worktree" });
      if (!(await check(branches(), "test ! -e later.txt")).passed) throw new Error("Nothing has landed.");
      return (await land(branches())).status`,
      ({ turns }) => (turns === 0 ? call("Write", { file_path: "own.txt", content: "done\n" }) : "Done."),
      { cwd: repository(), settings },
    );
    assert.equal(story.end.result, "landed");
    writeFileSync(join(story.cwd, "later.txt"), "");
    assert.deepEqual([(await resume(story)).result, checksOf(story)], ["landed", 1]);
  });

  it("takes up a change to a project's script only while the folder is trusted", async () => {
    const cwd = folder({ ".claude/workflows/sample.js": workflow(`return "old"`) });
    const story = await Story.open(echo, { cwd, trust: true });
    await story.finish("/sample");
    await story.reopen({ trust: false });
    assert.equal((await resume(story)).result, "old");
    writeFileSync(join(cwd, ".claude/workflows/sample.js"), workflow(`return "new"`));
    assert.match((await resume(story)).result, /sample\.js is this project's, and the folder is not trusted/);
    await story.reopen({ trust: true });
    assert.equal((await resume(story)).result, "new");
  });
});
