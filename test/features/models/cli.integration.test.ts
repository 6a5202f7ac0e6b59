import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { demoOptions, type Demo } from "../../../src/app/demo.js";
import { branchNameProblem, suggestCheck } from "../../../src/app/landing.js";
import { openModels } from "../../../src/app/models.js";
import { user } from "../../support/cli.js";
import { fork, resultsOf, spawn } from "../../support/dispatching.js";
import { folder, writeFiles } from "../../support/scratch.js";
import { assertNoRejections, byPrompt, call, standIn, steps, type StandIn } from "../../support/stand-in.js";
import { chatAt } from "./support.js";

function openAiUser(api: StandIn) {
  const me = user(undefined, folder());
  delete me.env.ANTHROPIC_BASE_URL;
  Object.assign(me.env, { OPENAI_API_KEY: api.apiKey, OPENAI_BASE_URL: `${api.url}/v1` });
  return me;
}

describe("skein models", () => {
  it("lists what the user has with its prices, and what the other providers lack", async () => {
    const me = openAiUser(await standIn(steps("Unused."), { models: ["gpt-5", "gpt-5-mini", "whisper-1"] }));
    const server = await standIn(steps("Unused."), {
      dialect: "vllm",
      models: ["coder"],
      contextWindow: 32_000,
    });
    const providers = { mine: chatAt(server, { free: true }) };
    writeFiles(me.home, { ".skein/settings.json": JSON.stringify({ providers }) });
    const [{ stdout, code }, { json }, wrong] = await Promise.all([
      me.skein("models"),
      me.skein("models", "--json"),
      me.skein("models", "opnai"),
    ]);
    if (process.env.SKEIN_SCREENSHOTS) console.log(stdout);
    assert.equal(code, 0);
    assert.match(stdout, /^openai:gpt-5 +\$1\.25 +\$10 +400k +sonnet, opus, fable \(in use\)$/m);
    assert.match(stdout, /^openai:gpt-5-mini +\$0\.25 +\$2 +400k +haiku$/m);
    assert.match(stdout, /^mine:coder +free +free +32k$/m);
    assert.match(stdout, /^anthropic +Anthropic +Set ANTHROPIC_API_KEY/m);
    assert.doesNotMatch(stdout, /whisper|vscode/);
    const status = (name: string) => json[0].providers.find((one: any) => one.name === name).status;
    assert.deepEqual(["openai", "gemini", "ollama", "bedrock"].map(status), [
      "ready",
      "no-key",
      "not-asked",
      "not-asked",
    ]);
    assert.deepEqual([wrong.code, /no provider "opnai"/.test(wrong.stderr)], [2, true]);
  });
});

describe("skein doctor --live", () => {
  const obedient = byPrompt({
    "Write the copy": [
      (_own, { calls }) => call("Write", { file_path: "copy.txt", content: calls[0]!.text }),
      "Written.",
    ],
    "Search the vault": [call("Read", { file_path: "vault.txt" }), resultsOf],
    "Read note.txt": [call("Read", { file_path: "note.txt" }), resultsOf],
    'subagent_type "Explore"': [
      call("Agent", fork("Search the vault", { subagent_type: "Explore" })),
      resultsOf,
    ],
    "Fork once": [call("Agent", fork("Write the copy", { isolation: "worktree" })), "Done"],
  });
  const statuses = (json: any[]) =>
    json[0].checks.flatMap(({ name, status }: any) => (name.startsWith("live") ? `${name}: ${status}` : []));

  it("tries a call, a dispatch, a fork and a landing, and leaves nothing behind", async () => {
    const api = await standIn((request) => (request.firstText === "Hello" ? "Hi" : obedient(request)), {
      apiKey: "openai-key-0123456789",
    });
    const me = openAiUser(api);
    const hooks = { SessionStart: [{ hooks: [{ type: "command", command: `touch ${me.home}/hooked` }] }] };
    writeFiles(me.home, {
      ".claude/settings.json": JSON.stringify({ hooks }),
      ".claude/CLAUDE.md": "Private.",
    });
    const { stdout, code } = await me.skein("doctor", "--live");
    if (process.env.SKEIN_SCREENSHOTS) console.log(stdout);
    assert.equal(code, 0, stdout);
    assert.equal(stdout.match(/^ok +live /gm)?.length, 7, stdout);
    assert.match(stdout, /openai:gpt-6\.1-sol over openai-responses.*capped at \$1\.00/);
    assert.match(stdout, /The fork read [7-9]\d% of/);
    assertNoRejections(api);
    assert.ok(!stdout.includes(api.apiKey) && api.requests.every(({ raw }) => !raw.includes("Private.")));
    assert.ok(!existsSync(join(me.home, "hooked")) && !existsSync(join(me.home, ".skein", "sessions")));
    assert.deepEqual(
      readdirSync(me.env.TMPDIR!).filter((name) => name.includes("doctor")),
      [],
    );
  });

  it("keeps to the user's own lower cap, and to their rate for tokens with no price", async () => {
    const api = await standIn(steps("Done."));
    const me = user(undefined, folder());
    const settings = {
      model: "mine:x",
      providers: { mine: chatAt(api) },
      maxCostUsd: 0.5,
      tokensPerDollar: 1000,
    };
    writeFiles(me.home, { ".skein/settings.json": JSON.stringify(settings) });
    assert.match((await me.skein("doctor", "--live")).stdout, /capped at \$0\.50/);
    assert.ok(api.requests.every(({ raw }) => !raw.includes("note.txt")));
  });

  it("is not fooled by a model that only says that it did the work", async () => {
    const { json, code } = await openAiUser(await standIn(steps("Done."))).skein(
      "doctor",
      "--live",
      "--json",
    );
    assert.equal(code, 1);
    assert.deepEqual(statuses(json).slice(1, 6), [
      "live tool call: problem",
      "live dispatch: problem",
      "live fork: problem",
      "live cache: warning",
      "live landing: warning",
    ]);
  });
});

describe("git outside a session", () => {
  it("gets no key from a provider's own variable", async () => {
    const write = call("Write", { file_path: "b.txt", content: "b" });
    const dig = call("Agent", spawn("Dig", { isolation: "worktree" }));
    const api = await standIn(byPrompt({ Begin: [dig, "Over."], Dig: [write, "Done."] }));
    const me = user(api);
    const providers = { mine: chatAt(api, { apiKeyEnv: "MY_LOGIN" }) };
    writeFiles(me.home, { ".skein/settings.json": JSON.stringify({ providers }) });
    // Git's own trace lists the named variables that each git process has.
    const trace = join(folder(), "trace");
    const traced = { GIT_TRACE2: trace, GIT_TRACE2_ENV_VARS: "MY_LOGIN,HARMLESS" };
    Object.assign(me.env, traced, { MY_LOGIN: "local-key-0123456789", HARMLESS: "kept" });
    await me.skein("run", "Begin", "--permission-mode", "acceptEdits");
    await me.skein("sessions", "--cwd", me.cwd);
    for (const { stdout } of await Promise.all([me.skein("diff"), me.skein("diff", "--json")]))
      assert.match(stdout, /\+b/);
    await suggestCheck(me);
    await branchNameProblem(me, "fine");
    assert.match(readFileSync(trace, "utf8"), /HARMLESS=kept/);
    assert.doesNotMatch(readFileSync(trace, "utf8"), /local-key/);
  });
});

describe("skein demo", () => {
  it("reaches none of the user's providers, whatever their settings say", async () => {
    const api = await standIn(steps("Unused."));
    const settings = {
      model: "mine:x",
      provider: "mine",
      aliases: { haiku: "mine:y" },
      providers: { mine: chatAt(api) },
    };
    const HOME = folder({ ".skein/settings.json": JSON.stringify(settings) });
    const demo = await standIn(steps("Unused."));
    const sample = {
      url: demo.url,
      apiKey: demo.apiKey,
      cwd: folder(),
      label: "",
      allow: [],
    } as unknown as Demo;
    const models = await openModels(demoOptions(sample, { env: { HOME } }));
    for (const name of [models.settings.model, "haiku"])
      assert.equal(models.route(await models.resolve(name)).baseUrl, demo.url);
    await assert.rejects(models.resolve("mine:x"), /can use only "anthropic"/);
  });
});
