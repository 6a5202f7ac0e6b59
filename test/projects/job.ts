import assert from "node:assert/strict";
import { appendFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { spawn } from "../support/dispatching.js";
import { user } from "../support/cli.js";
import { git, writeFiles } from "../support/scratch.js";
import { assertNoRejections, byPrompt, call, calls, meetingOf, standIn } from "../support/stand-in.js";
import { realProject, sh, type ProjectName } from "./recipes.js";

export const LONG_MS = 600_000;
export const bash = (command: string) => call("Bash", { command, timeout: LONG_MS });
export const write = (files: Record<string, string>) =>
  Object.entries(files).map(([file_path, content]) => call("Write", { file_path, content }));

/** Every ignored file, with its size and time: the user's dependencies and build output. */
export async function ignoredFiles(cwd: string) {
  const list = "git ls-files -z --others --ignored --exclude-standard | xargs -0 -r stat -c '%n %s %y'";
  return (await sh(`${list} | sha256sum`, cwd)).stdout;
}

/**
 * With default settings and the sandbox on, two agents work side by side. One adds a file and the other breaks the
 * code. Each runs the check, and then the user lands their work.
 */
export function testTwoAgents(name: ProjectName) {
  it(`${name}: the good change passes and lands, and the broken one fails the check and is blamed`, async function () {
    this.timeout(LONG_MS * 2);
    const { cwd, env, recipe, read } = await realProject(name);
    const { firstCommand = "true", check, good, broken } = recipe;
    appendFileSync(join(cwd, broken.file), "\n");
    writeFiles(cwd, { "NOTES.txt": "Not committed.\n" });
    const before = [read(broken.file), read("NOTES.txt"), await ignoredFiles(cwd)];

    const together = meetingOf(2);
    const edit = { file_path: broken.file, old_string: broken.from, new_string: broken.to };
    const api = await standIn(
      byPrompt({
        "Change the project": [
          calls(
            "Agent",
            ["Add a file", "Break the code"].map((brief) => spawn(brief, { isolation: "worktree" })),
          ),
          "Done.",
        ],
        "Add a file": [() => together().then(() => [bash(firstCommand), write(good), bash(check)]), "Added."],
        "Break the code": [
          () => together().then(() => call("Read", { file_path: broken.file })),
          [call("Edit", edit), bash(check)],
          "Broken.",
        ],
      }),
    );
    const person = user(api, cwd);
    Object.assign(person.env, env);
    const run = await person.skein("run", "Change the project", "--json");
    assert.equal(run.code, 0, run.stderr);
    assertNoRejections(api);
    const events = (type: string) => run.json.filter((event) => event.type === type);
    // Without the sandbox, each command would have asked.
    assert.deepEqual(events("permission.asked"), []);
    assert.deepEqual(
      events("notice").filter(({ level }) => level !== "info"),
      [],
    );

    const callsOf = (brief: string) =>
      api.requests.findLast(({ firstText }) => firstText.includes(brief))!.calls;
    assert.deepEqual(
      callsOf("Add a file").filter(({ isError }) => isError),
      [],
    );
    const failed = callsOf("Break the code").filter(({ isError }) => isError);
    assert.deepEqual(
      failed.map(({ input }) => input.command),
      [check],
    );
    assert.match(failed[0]!.text, broken.prints);
    assert.ok(!failed[0]!.text.includes("\x1b"), "the model reads no colour codes");

    const branches: string[] = events("agent.ended").flatMap(({ worktree }) => worktree?.branch ?? []);
    const [goodBranch, brokenBranch] = branches.sort();
    const both = await person.skein("land", goodBranch!, brokenBranch!, "--check", check, "--json");
    assert.equal(both.code, 1, both.stdout + both.stderr);
    const refused = JSON.parse(both.stdout);
    assert.deepEqual([refused.status, refused.culprit?.branch], ["check-failed", brokenBranch], both.stdout);
    assert.match(refused.output, broken.prints);
    assert.ok(!Object.keys(good).some((path) => existsSync(join(cwd, path))));

    const one = await person.skein("land", goodBranch!, "--check", check, "--json");
    assert.equal(one.code, 0, one.stdout + one.stderr);
    assert.equal(JSON.parse(one.stdout).passed, check, one.stdout);
    assert.deepEqual(
      git(cwd, "ls-files", "--modified", "--others", "--exclude-standard").split("\n").sort(),
      [...Object.keys(good), broken.file, "NOTES.txt"].sort(),
    );
    assert.deepEqual([read(broken.file), read("NOTES.txt"), await ignoredFiles(cwd)], before);
  });
}
