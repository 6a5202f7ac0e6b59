import assert from "node:assert/strict";
import { reviewCommands } from "../../../src/frontends/cli/conversation/commands/review.js";
import { afterJobs, write } from "../../support/landing-story.js";
import { pathWithoutForges, withRemote } from "../../support/pull-requests.js";
import { git, repository, writeFiles } from "../../support/scratch.js";
import { call } from "../../support/stand-in.js";

/** Runs /pr on one agent's work. `keys` answers each choice in turn, and the first three confirmations are accepted. */
async function pullRequest(check: string, keys: string[], uncommitted: Record<string, string> = {}) {
  const cwd = repository();
  const remote = withRemote(cwd);
  writeFiles(cwd, uncommitted);
  const jobs = { one: [call("Read", { file_path: "a.txt" }), write("a.txt", "agent\n"), "Wrote a."] };
  const story = await afterJobs(jobs, {}, { cwd, env: { PATH: pathWithoutForges() } });
  const chosen: string[] = [];
  let confirmations = 0;
  const dialogs = {
    ask: async () => check,
    confirm: async () => ++confirmations <= 3,
    async choose(_prompt: unknown, choices: { key: string; label: string; value: unknown }[]) {
      const key = keys.shift();
      const choice = choices.find((one) => one.key === key);
      if (choice) chosen.push(choice.label);
      return choice?.value;
    },
  };
  const host: any = { current: story.session, project: story.options, dialogs, say() {}, print() {} };
  await reviewCommands.find(({ names }) => names.includes("pr"))!.run(host, "");
  return { chosen, pushed: git(remote, "for-each-ref", "--format=%(refname:short)").split("\n").length > 1 };
}

describe("/pr", () => {
  it("says that going on after a failed check pushes", async () => {
    const { chosen, pushed } = await pullRequest("! cat a.txt", ["c", "y", "a"]);
    assert.deepEqual([chosen.at(-1), pushed], ["push anyway, unverified", true]);
  });

  it("keeps the files already included when it asks for more", async () => {
    // The merge needs a.txt, and only then can the check show that it needs b.txt.
    const uncommitted = { "a.txt": "mine\n", "b.txt": "b\n" };
    const { pushed } = await pullRequest("! grep agent a.txt || cat b.txt", ["c", "y"], uncommitted);
    assert.ok(pushed);
  });
});
