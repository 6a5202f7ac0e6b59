import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { combine } from "../../src/stand-in/messages/replies.js";
import { launch, user } from "./cli.js";
import { folder, git } from "./scratch.js";
import { createSampleProject, DEMO_RULES, DEMO_TASK, demoScript, think, type Script } from "./stand-in.js";

/** The demo's script, with reasoning in every reply. `models` gives a type of agent a model of its own. */
export function thoughtfulDemo(models: Record<string, string> = {}): Script {
  const script = demoScript({ plan: false, lint: false });
  return async (request) => {
    const content = combine(await script(request)).content?.map((block) => {
      const input = block.input as { subagent_type?: string } | undefined;
      const model = models[input?.subagent_type ?? ""];
      return model ? { ...block, input: { ...input, model } } : block;
    });
    return [think(`This is step ${request.turns}.`), { content }];
  };
}

/** Runs the demo's job from the command line, with no key for Anthropic, and checks that its work has landed. */
export async function landDemo(settings: object, key: string) {
  const cwd = await createSampleProject(folder());
  const { env, skein } = user(undefined, cwd);
  env.MY_KEY = key;
  mkdirSync(env.SKEIN_HOME!, { recursive: true });
  writeFileSync(join(env.SKEIN_HOME!, "settings.json"), JSON.stringify(settings));
  const before = git(cwd, "diff", "--name-only").split("\n").length;

  const run = await skein("run", DEMO_TASK, "--json", ...DEMO_RULES.flatMap((rule) => ["--allow", rule]));
  const all = (type: string) => run.json.filter((event) => event.type === type);
  assert.equal(run.code, 0, run.stderr + run.stdout.slice(-2000));
  const [end] = all("session.ended");
  assert.match(end.result, /^3 folders .* Landed \d+ files .* `node check\.js` passed\.$/);
  assert.deepEqual(
    [
      ...all("tool.ended").filter(({ isError }) => isError),
      ...all("request.ended").filter(({ fault }) => fault),
    ],
    [],
  );
  assert.ok(git(cwd, "diff", "--name-only").split("\n").length > before);
  assert.equal((await launch(process.execPath, ["check.js", "tests"], { cwd, env }).ended).code, 0);
  return { costUsd: end.costUsd as number, cacheMisses: all("agent.cacheMissed") };
}
