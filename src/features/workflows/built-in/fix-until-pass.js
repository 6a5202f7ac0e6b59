export const meta = {
  name: "fix-until-pass",
  description: "Run the check, have an agent fix what fails, repeat, and land the result once it passes",
  phases: [{ title: "Check" }, { title: "Land" }],
};

const given = typeof args === "string" ? { check: args } : (args ?? {});
const { check: command, task, rounds = 5, toBranch } = given;

// When another workflow calls this one, `branches()` already has the work of that workflow's agents.
phase("Check");
for (let round = 1; ; round++) {
  const { passed, status, output } = await check(branches(), command);
  if (passed) break;
  if (status === "conflict") throw new Error(`The branches conflict, so nothing has landed.\n${output}`);
  if (!(round <= rounds))
    throw new Error(
      `The check still fails after ${rounds} rounds, so nothing has landed.\n${output.slice(-1500)}`,
    );

  log(`The check fails. Round ${round} of ${rounds}.`);
  const before = branches();
  const report = await agent(
    `Make ${command ? `\`${command}\`` : "the user's check"} pass.` +
      (task ? ` Your files already hold other agents' work on this change, which must stay: ${task}` : "") +
      "\n\nFix the causes. Do not delete, skip or weaken a test, loosen the check's settings, or silence an error. " +
      `If only that would make it pass, change nothing and say why.\n\nThe check's output ended:\n${output}`,
    { label: `Fix, round ${round}`, isolation: "worktree", branches: before },
  );
  if (report === null)
    throw new Error(`The agent of round ${round} failed, so nothing has landed. Retry it.`);
  if (branches().length === before.length)
    throw new Error(
      `The check fails, and the agent changed nothing, so nothing has landed. It said: ${report}`,
    );
}
if (branches().length === 0) return "The check passes already.";

phase("Land");
const outcome = await land(branches(), { check: command, toBranch });
if (outcome.status !== "landed" && outcome.status !== "empty")
  throw new Error([outcome.summary, outcome.output].filter(Boolean).join("\n"));
return outcome.summary;
