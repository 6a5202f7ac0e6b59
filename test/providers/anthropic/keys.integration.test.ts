import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pausedByFault } from "../../../src/protocol/status.js";
import { user } from "../../support/cli.js";
import { inBackground, notificationsIn, resultsOf, spawn } from "../../support/dispatching.js";
import { folder, until } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import {
  byPrompt,
  call,
  calls,
  httpError,
  standIn,
  steps,
  type Request,
  type Script,
} from "../../support/stand-in.js";

const [OLD, NEW] = ["sk-ant-old-0123456789", "sk-ant-new-9876543210"];
const keyOf = ({ headers }: Request) => headers.authorization?.replace("Bearer ", "") ?? headers["x-api-key"];
const storedIn = (dir: string) =>
  readdirSync(dir, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.parentPath, entry.name), "utf8"))
    .join("\n");
const statuses = (story: Story) => story.tree.agents.map(({ end }) => end?.status);

describe("a key", () => {
  it("does not go to a gateway that the settings give a token for", async () => {
    const gateway = await standIn(steps("Done."), { apiKey: "gateway-token" });
    const env = { ANTHROPIC_BASE_URL: gateway.url, ANTHROPIC_AUTH_TOKEN: "gateway-token" };
    const HOME = folder({ ".claude/settings.json": JSON.stringify({ env }) });
    const story = await Story.run("Begin", steps("Unused."), {
      env: { HOME, USERPROFILE: HOME, ANTHROPIC_BASE_URL: undefined, ANTHROPIC_API_KEY: OLD },
    });
    assert.equal(story.end.result, "Done.");
    assert.ok(!JSON.stringify(gateway.requests[0]!.headers).includes(OLD));
  });

  it("is not stored, shown or sent when a command, a file, the task or a 401 holds it", async function () {
    if (process.platform === "win32") this.skip();
    const commands = [
      `ps eww -o command -p "$(cat skein.pid)" | tr " " "\\n" | grep ^ANTHROPIC_API_KEY`,
      "head -c 20 notes.txt; sleep 0.2; tail -c +21 notes.txt; seq 30000",
    ];
    const api = await standIn(
      byPrompt({
        Begin: [
          calls(
            "Bash",
            commands.map((command) => ({ command })),
          ),
          call("Agent", spawn("Look")),
          httpError(401, { message: `Invalid key ${OLD}` }),
        ],
        Look: [
          call("Read", { file_path: "notes.txt" }),
          call("Edit", { file_path: "notes.txt", old_string: "key:", new_string: "Key:" }),
          resultsOf,
        ],
      }),
      { apiKey: OLD },
    );
    const me = user(api, folder({ "notes.txt": `the key: ${OLD}\n` }));
    const running = me.start([
      "run",
      `Begin with ${OLD}`,
      "--json",
      "--model",
      "claude-opus-4-5",
      "--permission-mode",
      "bypassPermissions",
    ]);
    writeFileSync(join(me.cwd, "skein.pid"), String(running.child.pid));
    const { stdout, stderr } = await running.ended;
    const sent = api.requests.map(({ raw }) => raw).join("\n");
    const stored = storedIn(me.env.SKEIN_HOME!);
    for (const text of [sent, stored, stdout + stderr]) assert.ok(!text.includes(OLD.slice(7)));
    assert.match(sent, /ANTHROPIC_API_KEY=\[redacted\]/);
    assert.match(stored, /^the key: \[redacted\]\n1\n/m);
    assert.equal(stderr, "", "the SDK says nothing of an older model");
    assert.match(stdout, /Invalid key \[redacted\]/);
  });
});

describe("after a fault of the endpoint", () => {
  const three = (dispatch: typeof spawn) =>
    byPrompt({
      Begin: [
        calls(
          "Agent",
          [1, 2, 3].map((n) => dispatch(`Dig ${n}`)),
        ),
        (own) => `Heard ${notificationsIn(own).length}.`,
      ],
      Dig: ["Dug."],
    });
  const failing =
    (script: Script, fails: (request: Request) => boolean, status = 401): Script =>
    (request) =>
      fails(request) ? httpError(status) : script(request);
  const afterFirst = (request: Request) => request.turns > 0 || request.firstText.includes("Dig");

  it("subagents wait for a new key, and then report as if nothing had happened", async () => {
    const script = failing(three(spawn), (request) => afterFirst(request) && keyOf(request) === OLD);
    const story = await Story.open(script, { apiKey: OLD, interactive: true });
    await story.say("Begin");
    await until(() => pausedByFault(story.tree).length === 3);
    await story.session.send({ type: "setApiKey", apiKey: NEW });
    await story.finish(() => story.session.send({ type: "resume" }));
    assert.deepEqual([story.end.status, ...statuses(story)], Array(5).fill("completed"));
    assert.equal(resultsOf(story.lastOf("Begin")).match(/Dug\./g)?.length, 3);
  });

  it("a 401 for a key that has been replaced is tried again at once", async () => {
    const story: Story = await Story.open(
      async (request) => {
        if (keyOf(request) === NEW) return "Done.";
        await story.session.send({ type: "setApiKey", apiKey: NEW });
        return httpError(401);
      },
      { apiKey: OLD },
    );
    assert.equal((await story.finish("Begin")).result, "Done.");
  });

  it("with nobody there all fail, and one resume picks up every one", async () => {
    const script = failing(three(spawn), (request) => afterFirst(request) && keyOf(request) === OLD);
    const story = await Story.run("Begin", script, { apiKey: OLD });
    assert.deepEqual(statuses(story), Array(4).fill("failed"));
    await story.reopen({ apiKey: NEW });
    await story.finish(() => story.session.send({ type: "resume" }));
    assert.deepEqual([story.end.status, ...statuses(story)], Array(5).fill("completed"));
    assert.equal(story.end.result, "Heard 3.");
    assert.match(story.lastOf("Begin").raw, /Do not dispatch its task again/);
  });

  it("the session has not completed while their work is undone, though the coordinator has", async () => {
    let isDown = true;
    const script = failing(three(inBackground), ({ firstText }) => isDown && firstText.includes("Dig"), 503);
    const story = await Story.run("Begin", script, { settings: { maxAttempts: 2 } });
    assert.deepEqual([story.end.status, statuses(story)[0]], ["failed", "completed"]);
    assert.match(story.end.result, /left work undone: Dig 1, Dig 2, Dig 3/);
    isDown = false;
    await story.finish("Try again");
    assert.deepEqual([story.end.status, ...statuses(story)], Array(5).fill("completed"));
  });

  it("a reload during an outage fails nobody, and they go on when it is over", async () => {
    let isDown = true;
    const script = failing(three(spawn), (request) => isDown && afterFirst(request), 503);
    const story = await Story.open(script, {
      interactive: true,
      settings: { maxAttempts: 4, retryDelayMs: 1 },
    });
    await story.say("Begin");
    await until(() => pausedByFault(story.tree).length === 3);
    const gone = await standIn(steps("Unused."));
    await gone.close();
    await story.reopen({ env: { ...story.options.env, ANTHROPIC_BASE_URL: gone.url } });
    await story.session.send({ type: "resume" });
    await until(
      () => pausedByFault(story.tree).filter(({ hold }) => /Cannot reach/.test(hold!.reason)).length === 3,
    );
    isDown = false;
    await story.reopen();
    await story.finish(() => story.session.send({ type: "resume" }));
    assert.deepEqual([story.end.status, ...statuses(story)], Array(5).fill("completed"));
  });
});
