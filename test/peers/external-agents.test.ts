import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { costOf } from "../../src/protocol/format.js";
import { processesNaming } from "../drivers/acp/support.js";
import { write } from "../support/asking.js";
import { spawn } from "../support/dispatching.js";
import { needsSandbox } from "../support/sandbox.js";
import { folder, git, repository, until } from "../support/scratch.js";
import { Story } from "../support/session.js";
import {
  assertNoRejections,
  byPrompt,
  call,
  hang,
  standIn,
  type Request,
  type StandIn,
  type Step,
} from "../support/stand-in.js";

/** Installs a package once, and returns the path of a file in it. */
function installed(name: string, spec: string, version: string, file: string) {
  const dir = join(homedir(), ".cache", "skein", "peers", `${name}-${version}`);
  const path = join(dir, "node_modules", spec, file);
  if (existsSync(path)) return path;
  mkdirSync(dir, { recursive: true });
  const flags = ["--prefix", dir, "--ignore-scripts", "--omit=optional", "--no-audit", "--no-fund"];
  execFileSync("npm", ["install", ...flags, `${spec}@${version}`], { cwd: dir, stdio: "pipe" });
  return path;
}

function opencode({ url }: StandIn) {
  const model = "anthropic/claude-sonnet-4-5";
  const provider = { anthropic: { options: { baseURL: `${url}/v1`, apiKey: "opencode-has-its-own-key" } } };
  const config = {
    model,
    small_model: model,
    provider,
    share: "disabled",
    autoupdate: false,
    snapshot: false,
  };
  const off = ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"];
  return {
    command: installed("opencode", `opencode-${process.platform}-${process.arch}`, "1.19.5", "bin/opencode"),
    args: ["acp"],
    env: {
      HOME: folder(),
      OPENCODE_CONFIG_CONTENT: JSON.stringify(config),
      npm_config_offline: "true",
      ...Object.fromEntries(off.map((name) => [`OPENCODE_DISABLE_${name}`, "1"])),
    },
  };
}

function gemini(
  { url }: StandIn,
  env: Record<string, string> = { GEMINI_API_KEY: "gemini-has-its-own-key", GOOGLE_GEMINI_BASE_URL: url },
) {
  const settings = {
    general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
    privacy: { usageStatisticsEnabled: false },
    telemetry: { enabled: false },
    security: { auth: { selectedType: "gemini-api-key" } },
    model: { name: "gemini-2.5-pro" },
  };
  return {
    command: process.execPath,
    args: [installed("gemini-cli", "@google/gemini-cli", "0.72.0", "bundle/gemini.js"), "--acp"],
    env: {
      HOME: folder({ ".gemini/settings.json": JSON.stringify(settings) }),
      GEMINI_CLI_NO_RELAUNCH: "true",
      ...env,
    },
  };
}

/** The sandbox lets nothing else out, and these rules close the hosts that Skein opens for these two agents. */
const OFFLINE = ["opencode.ai", "*.opencode.ai", "models.dev", "*.googleapis.com", "api.anthropic.com"].map(
  (host) => `WebFetch(domain:${host})`,
);

/** The agents also ask their model for titles and the like, with no tools. */
function modelFor(roles: Record<string, Step[]>) {
  const script = byPrompt(roles);
  return standIn((request) => (request.tools.length === 0 ? "A title" : script(request)));
}

const dispatch = (type: string) =>
  call("Agent", spawn(`Task for ${type}`, { subagent_type: type, name: type, isolation: "worktree" }));
const fileOf = (request: Request, name: string) =>
  join(/Working directory: (.*)/.exec(request.userTexts.join("\n"))![1]!, name);
const settings = { backgroundAfterMs: 600_000, externalStartMs: 240_000 };

describe("real external agents", function () {
  this.timeout(600_000);
  before(function () {
    needsSandbox(this);
  });

  it("opencode, Gemini CLI and a native agent each change files, a denied command does not run, and all lands together", async () => {
    const api = await modelFor({
      "Task for opencode": [
        (_own, request) =>
          call("write", { filePath: fileOf(request, "opencode.txt"), content: "by opencode\n" }),
        call("bash", { command: "echo ran > opencode-ran.txt", description: "Run" }),
        call("bash", { command: "touch opencode-denied.txt", description: "Touch" }),
        "I gave up.",
      ],
      "were refused": ["opencode is done."],
      "Task for gemini": [
        (_own, request) =>
          call("write_file", { file_path: fileOf(request, "gemini.txt"), content: "by gemini\n" }),
        call("run_shell_command", { command: "echo ran > gemini-ran.txt" }),
        call("run_shell_command", { command: "touch gemini-denied.txt" }),
        "Gemini is done.",
      ],
    });
    const branches = () => story.tree.agents.flatMap(({ worktree }) => worktree?.branch ?? []);
    const story: Story = await Story.open(
      byPrompt({
        Begin: [
          ["opencode", "gemini", "general-purpose"].map(dispatch),
          () => call("Land", { branches: branches() }),
          "Landed.",
        ],
        "Task for general-purpose": [write("native.txt"), "Done."],
      }),
      {
        cwd: repository(),
        allow: ["Agent(opencode)", "Agent(gemini)", "Land", "Bash(test *)"],
        deny: ["Bash(touch *)", ...OFFLINE],
        settings: {
          ...settings,
          externalAgents: { opencode: opencode(api), gemini: gemini(api) },
          checkCommand: "test -f opencode.txt -a -f gemini.txt -a -f native.txt",
        },
      },
    );
    await story.say("Begin");
    await ended(story);

    assertNoRejections(api);
    const [first, second] = [story.agent("opencode"), story.agent("gemini")];
    assert.deepEqual([first.end?.result, second.end?.result], ["opencode is done.", "Gemini is done."]);
    assert.deepEqual(
      git(story.cwd, "status", "--short").split("\n"),
      ["gemini-ran.txt", "gemini.txt", "native.txt", "opencode-ran.txt", "opencode.txt"].map(
        (name) => `?? ${name}`,
      ),
    );
    assert.equal(readFileSync(join(story.cwd, "gemini.txt"), "utf8"), "by gemini\n");
    assert.match(String((story.tree.landing.landings[0]?.outcome as { passed?: string }).passed), /^test -f/);
    for (const agent of [first, second]) {
      assert.equal(agent.external?.sandboxed, true);
      assert.ok(agent.usage.outputTokens > 0);
      assert.match(
        agent.activities.map(({ tool, state }) => `${tool} ${state}`).join(),
        /(Edit|Write) done,Bash done,Bash failed$/,
      );
    }
    assert.match(costOf(first), /^\$0\.\d+$/);
    assert.equal(costOf(second), "unknown");
    assert.deepEqual(processesNaming(".cache/skein/peers/opencode-1"), []);
    assert.deepEqual(processesNaming(".cache/skein/peers/gemini-cli"), []);
  });

  for (const [name, entryFor] of [
    ["opencode", opencode],
    ["gemini", gemini],
  ] as const) {
    it(`${name} takes a message in the middle of a turn, is stopped, and is resumed with its own history`, async () => {
      const shell = (command: string) =>
        call(name === "gemini" ? "run_shell_command" : "bash", { command, description: "Run" });
      const api = await modelFor({
        "Change of plan": [shell("echo 2 > two.txt"), hang],
        [`Task for ${name}`]: [shell("echo 1 > one.txt"), hang],
        "Finish up": ["Finished."],
        "One more": ["Did one more."],
      });
      const story = await Story.open(byPrompt({ Begin: [dispatch(name), "Noted."] }), {
        cwd: repository(),
        allow: [`Agent(${name})`],
        deny: OFFLINE,
        settings: { ...settings, externalAgents: { [name]: entryFor(api) } },
      });
      const hasRun = (count: number) =>
        eventually(
          () =>
            story.tree.agents[1]?.end ||
            (story.tree.agents[1]?.toolUses === count &&
              api.inFlight > 0 &&
              story.tree.agents[1].activities.at(-1)?.state === "done"),
        );
      await story.say("Begin");
      await hasRun(1);
      await story.say("Change of plan", name);
      await hasRun(2);
      await story.finish(() => story.session.send({ type: "stop", taskId: name }));
      assert.match(story.agent(name).end!.result, /^Stopped by the user/);
      assert.equal(
        git(story.cwd, "diff", "--name-only", "HEAD", story.agent(name).worktree!.branch),
        "one.txt\ntwo.txt",
      );

      await story.say("Finish up", name);
      await eventually(() => story.agent(name).runs === 2);
      assert.equal(story.agent(name).end?.result, "Finished.");
      const asked = api.requests.filter(({ tools }) => tools.length > 0);
      assert.ok(
        asked.every(({ userTexts }) => userTexts.join().includes(`Task for ${name}`)),
        "It never loses its task.",
      );

      await story.say("One more", name);
      await eventually(() => story.agent(name).runs === 3);
      const last = api.requests.findLast(({ tools }) => tools.length > 0)!;
      assert.ok(last.turns > 0 && !last.lastText.includes("you-were-told"), "Its own session was loaded.");
      assert.equal(story.agent(name).end?.result, "Did one more.");
      assertNoRejections(api);
    });
  }

  it("Gemini CLI with no key says how to sign in", async () => {
    const story = await Story.open(byPrompt({ Begin: [dispatch("gemini"), "Noted."] }), {
      cwd: repository(),
      allow: ["Agent(gemini)"],
      deny: OFFLINE,
      settings: { ...settings, externalAgents: { gemini: gemini(await standIn(() => ""), {}) } },
    });
    await story.say("Begin");
    await ended(story);
    assert.match(story.agent("gemini").end!.result, /^gemini is not signed in\. Run "gemini" in a terminal/);
  });
});

/** These programs take many seconds to start. */
const eventually = (probe: () => unknown) => until(probe, String(probe), 280_000);
const ended = (story: Story) => eventually(() => story.all("session.ended").length > 0);
