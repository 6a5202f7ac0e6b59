import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { askForPath, teamRules } from "../../../src/features/teams/allowed-paths.js";
import { Journal } from "../../../src/kernel/journal/journal.js";
import { decide } from "../../../src/kernel/permissions/decide.js";
import { Questions } from "../../../src/kernel/session/questions.js";
import { emptySetup } from "../../../src/kernel/setup/setup.js";
import { COORDINATOR } from "../../../src/protocol/agent.js";
import type { AgentNode } from "../../../src/protocol/tree.js";
import { permissionFixture, type Terms } from "../../support/permissions.js";

describe("a team-allowed path", () => {
  const { project, home, outside, worktrees, checker, inWorktree, treeOf, examine } = permissionFixture();
  checker.ruleSources.push(teamRules(home));
  const file = join(outside, "file");

  /** A leader, the members ada (who is like `like`) and bo, ada's subagent, and a user who allows all. */
  function crew(terms: Terms = {}, like: Partial<AgentNode> = {}) {
    const tree = treeOf(terms, [
      { agentId: COORDINATOR, parentId: null },
      { agentId: "ada", parentId: COORDINATOR, ...like },
      { agentId: "bo", parentId: COORDINATOR },
      { agentId: "subagent", parentId: "ada" },
      { agentId: "outsider", parentId: COORDINATOR },
    ]);
    const members = ["ada", "bo"].map((name) => ({
      agentId: name,
      name,
      color: "",
      backend: "thread" as const,
    }));
    const team = { name: "crew", alias: "crew", createdAt: 0, members, paths: [], messages: [] };
    const log = { append() {}, async flush() {}, async close() {}, size: 0 };
    const journal = new Journal(log, { ...tree, team });
    const questions = new Questions(journal, true);
    journal.subscribe(
      (event) =>
        event.type === "question.asked" && questions.answer(event.requestId, [event.options[0]!.label]),
    );
    const setup = { current: { ...emptySetup, rules: [] } };
    const rights = (agentId: string) => checker.rightsOf(journal.tree, setup.current, agentId);
    const ask = (path: string) =>
      askForPath(
        { journal, questions, gate: { rightsOf: rights, async reviewRequests() {} }, setup, userHome: home },
        { type: "permission_request", path, tools: ["Edit"] },
        { agent: journal.agent("ada"), signal: new AbortController().signal, yieldSlot() {} },
      );
    /** The decisions for the leader, ada, bo, the subagent and the outsider. */
    const onWriting = async (path: string) => {
      const call = await examine("Write", path, project);
      const standings = await Promise.all(tree.agents.map(({ agentId }) => rights(agentId)));
      return standings.map((one) => decide(call, one).decision).join(" ");
    };
    return { journal, setup, ask, onWriting };
  }

  it("gives no member more than the leader, and lifts no restriction", async () => {
    const cases: [Terms, Partial<AgentNode>, string][] = [
      [{}, {}, "allow allow allow allow ask"],
      [{ deny: [`Edit(/${file})`] }, {}, "deny deny deny deny deny"],
      [{ ask: ["Edit"] }, {}, "ask ask ask ask ask"],
      [{ permissionMode: "plan" }, { permissionMode: "bypassPermissions" }, "deny deny deny deny deny"],
      [{}, { permissionMode: "plan" }, "allow deny allow deny ask"],
      [{}, { readOnly: true }, "allow deny allow deny ask"],
    ];
    for (const [terms, like, expected] of cases) {
      const { ask, onWriting } = crew(terms, like);
      await ask(outside);
      assert.equal(await onWriting(file), expected, JSON.stringify([terms, like]));
    }
    const { ask, onWriting } = crew();
    await ask(".");
    assert.equal(await onWriting("src/a.ts"), "allow allow allow allow ask");
    for (const path of [".git/config", ".claude/settings.json", "to-outside/file"])
      assert.equal(await onWriting(path), "ask ask ask ask ask", path);
  });

  it("is neither asked for nor honoured where only managed rules may grant", async () => {
    const { journal, setup, ask, onWriting } = crew();
    await ask(outside);
    setup.current = { ...setup.current, managedRulesOnly: true };
    assert.equal(await onWriting(file), "ask ask ask ask ask");
    for (const path of [outside, home]) await assert.rejects(ask(path), /allows no rules but their own/);
    assert.equal(journal.tree.team!.paths.length, 1);
  });

  it("is not asked for in dontAsk mode, the asker's or the session's", async () => {
    const mode = { permissionMode: "dontAsk" } as const;
    for (const { ask } of [crew(mode), crew({}, mode)]) await assert.rejects(ask(outside), /In dontAsk mode/);
  });

  it("starts from the asker's folder, and in a worktree means the checkout's file", async () => {
    const cases: [Partial<AgentNode>, string][] = [
      [{ cwd: join(project, "src") }, "a.ts"],
      [inWorktree(worktrees[0]), "src/a.ts"],
      [inWorktree(worktrees[0]), join(worktrees[0], "src/a.ts")],
    ];
    for (const [like, path] of cases) {
      const { journal, ask } = crew({}, like);
      await ask(path);
      assert.equal(journal.tree.team!.paths[0]!.path, join(project, "src/a.ts"));
    }
  });

  it("covers only the path that the user saw, whatever its characters, and not a link put there later", async () => {
    const { ask, onWriting } = crew();
    for (const name of ["f*", "notes ", "later"]) await ask(join(outside, name));
    symlinkSync(home, join(outside, "later"));
    for (const name of ["f*/a", "notes /a"])
      assert.equal(await onWriting(join(outside, name)), "allow allow allow allow ask", name);
    for (const path of [file, join(outside, "notes"), join(home, "notes"), join(outside, "later/notes")])
      assert.equal(await onWriting(path), "ask ask ask ask ask", path);
  });
});
