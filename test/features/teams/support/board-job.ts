import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Story, type StoryOptions } from "../../../support/session.js";
import { boardJob, FOUR, teamDir, TWELVE } from "./teams.js";

/** Runs `boardJob`, and checks all that must hold on any back end. */
export async function workThroughBoard(options: StoryOptions = {}) {
  const settings = { permissionMode: "acceptEdits" as const, ...options.settings };
  const story = await Story.run("Build it as a team", boardJob, { ...options, settings });
  assert.deepEqual([story.end.status, story.end.result], ["completed", "All twelve are done."]);

  const changes = story.all("board.changed").flatMap(({ tasks }) => tasks);
  const when = (id: number, status: string) =>
    changes.findIndex((task) => task.id === String(id) && task.status === status);
  for (const [at, blockers] of TWELVE.entries()) {
    const claims = changes.filter(({ id, status }) => id === String(at + 1) && status === "in_progress");
    assert.equal(claims.length, 1);
    assert.equal(`${readFileSync(join(story.cwd, `task-${at + 1}.txt`), "utf8")}@crew`, claims[0]!.owner);
    for (const blocker of blockers)
      assert.ok(when(blocker, "completed") >= 0 && when(blocker, "completed") < when(at + 1, "in_progress"));
  }
  assert.equal(readdirSync(story.cwd).length, 12, "the planner wrote nothing before its plan was approved");

  const messages = story.all("team.messaged").map(({ from, to, summary }) => `${from} > ${to}: ${summary}`);
  assert.deepEqual(messages, [
    "planner > team-lead: Submits a plan: Write it",
    "team-lead > planner: Rejects the plan: Say how you will test it",
    "planner > team-lead: Submits a plan: Write it, and test it",
    "team-lead > planner: Approves the plan",
    ...FOUR.flatMap((name) => [
      `team-lead > ${name}: Asks it to shut down`,
      `${name} > team-lead: Shuts down`,
    ]),
  ]);
  assert.deepEqual(
    story.all("agent.ended").map(({ agentId, status, result }) => [agentId, status, result]),
    [
      ...FOUR.map((name) => [`${name}@crew`, "completed", `${name} has finished.`]),
      ["coordinator", "completed", "All twelve are done."],
    ],
  );
  assert.equal(new Set(FOUR.map((name) => story.agent(name).color)).size, 4);
  assert.equal(
    story.all("request.ended").length,
    story.api.requests.length,
    "every request passed the one cap",
  );
  const costs = story.tree.agents.map(({ costUsd }) => costUsd);
  assert.ok(
    costs.every((cost) => cost > 0) && Math.abs(costs.reduce((a, b) => a + b) - story.end.costUsd) < 1e-9,
  );
  assert.equal(existsSync(teamDir(story.options)), false);
  assert.deepEqual(
    story.tree.notices.filter(({ level }) => level !== "info"),
    [],
  );
  return story;
}
