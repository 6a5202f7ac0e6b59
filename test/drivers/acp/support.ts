import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { resultsOf, spawn } from "../../support/dispatching.js";
import { folder, git, projectRoot, repository } from "../../support/scratch.js";
import { Story, type StoryOptions } from "../../support/session.js";
import { byPrompt, call } from "../../support/stand-in.js";

type Step = Record<string, unknown>;

interface AgentStart {
  /** Played before it answers `initialize`. */
  steps?: Step[];
  version?: number;
  loads?: boolean;
  /** It wants a login unless this variable is set. */
  needs?: string;
}

/** An entry for `externalAgents` that plays scripted-agent.js. Each key of `turns` is a phrase from a prompt. */
export function scriptedAgent(turns: Record<string, Step[]>, start: AgentStart = {}, more = {}) {
  const home = folder({ "script.json": JSON.stringify({ turns, start }) });
  const script = join(projectRoot, "test", "drivers", "acp", "scripted-agent.js");
  const file = join(home, "log.jsonl");
  const log = (): any[] =>
    existsSync(file)
      ? readFileSync(file, "utf8")
          .trimEnd()
          .split("\n")
          .map((line) => JSON.parse(line))
      : [];
  return {
    home,
    entry: { command: process.execPath, args: [script, home], env: { HOME: home }, ...more },
    log,
    prompts: () =>
      log().flatMap(({ got, prompt }) =>
        got === "session/prompt" ? prompt.map((one: any) => one.text).join("") : [],
      ) as string[],
    /** Skein's answers to one kind of request. */
    answers: (method: string) => log().filter((entry) => entry.method === method),
  };
}

/** The running processes whose command line holds the text. */
export function processesNaming(text: string) {
  const { stdout } = spawnSync("ps", ["-A", "-ww", "-o", "stat=,args="], { encoding: "utf8" });
  return stdout.split("\n").filter((line) => line.includes(text) && !line.trim().startsWith("Z"));
}

export const dispatch = (more = {}) => call("Agent", spawn("The job", { subagent_type: "other", ...more }));
const coordinator = (more = {}) => byPrompt({ Begin: [dispatch(more), resultsOf] });

/** A session whose coordinator hands "The job" to the agent, as the type `other`, and repeats its report. */
export function open(
  agent: { entry: any },
  { settings, ...options }: StoryOptions = {},
  script = coordinator(),
) {
  return Story.open(script, {
    cwd: repository({ "a.txt": "one\ntwo\nthree\n", ".env": "SECRET=1\n" }),
    allow: ["Agent(other)"],
    ...options,
    settings: { externalAgents: { other: agent.entry }, sandbox: false, ...settings },
  });
}

export const worker = (story: Story) => story.agent("agent-1");
export const onBranch = (story: Story, path: string) =>
  git(story.cwd, "show", `${worker(story).worktree?.branch}:${path}`);
export const outcomes = (agent: ReturnType<typeof scriptedAgent>) =>
  agent.answers("session/request_permission").map(({ result }) => result.outcome.optionId);
