import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { deferred } from "../../../src/platform/async.js";
import { pausedByFault } from "../../../src/protocol/status.js";
import { fork, inBackground, resultsOf, spawn } from "../../support/dispatching.js";
import { folder, git, repository, until, writeFiles } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import {
  assertNoRejections,
  byPrompt,
  call,
  calls,
  httpError,
  standIn,
  steps,
  think,
} from "../../support/stand-in.js";
import { keyOf, modelsOf, NO_ANTHROPIC, withLocal } from "./support.js";

const explore = (prompt: string) => call("Agent", fork(prompt, { subagent_type: "Explore" }));
const survey = byPrompt({ Begin: [explore("Survey"), resultsOf], Survey: ["Surveyed."] });

describe("a user with one key that is not Anthropic's", () => {
  for (const [provider, variables, expected] of [
    ["openai", ["OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"], ["gpt-6.1-sol", "gpt-6-luna"]],
    [
      "gemini",
      ["GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", ""],
      ["gemini-3.8-flash", "gemini-3.5-flash-lite"],
    ],
  ] as const) {
    it(`runs on ${provider} with no settings, explores on its small model, and is offered no WebSearch`, async () => {
      const api = await standIn(survey, { apiKey: "the-only-key" });
      const env = { ...NO_ANTHROPIC, [variables[0]]: api.apiKey, [variables[1]]: api.url + variables[2] };
      const story = await Story.run("Begin", steps("Unused."), { env });
      assert.match(story.end.result, /Surveyed/);
      assertNoRejections(api);
      assert.deepEqual(modelsOf(api), expected);
      assert.match(story.tree.notices[0]!.text, new RegExp(`no Anthropic key.*${provider}:${expected[0]}`));
      assert.ok(
        api.requests.every(({ tools }) => tools.includes("WebFetch") && !tools.includes("WebSearch")),
      );
      assert.ok(Math.abs(story.end.costUsd - api.billed) < 1e-9, `${story.end.costUsd} for ${api.billed}`);
    });
  }
});

describe("several providers in one tree", () => {
  it("keeps one provider's rate limit from holding up another's agents", async () => {
    const script = byPrompt({
      Begin: [call("Agent", inBackground("Slow", { model: "local:coder:7b" })), "Waiting."],
      Slow: [httpError(429, { retryAfter: 200 })],
      Meanwhile: ["Still here."],
    });
    const { story, local } = await withLocal(script);
    await story.say("Begin");
    await story.event("agent.state", ({ hold }) => hold?.cause === "rate-limit");
    await story.say("Meanwhile");
    await until(() => story.api.requests.some(({ lastText }) => lastText.includes("Meanwhile")));
    assert.deepEqual([local.requests.length, modelsOf(local)], [1, ["coder:7b"]]);
  });

  it("pauses at the cap, and goes on by itself on a model that the user has said is free", async () => {
    const options = { interactive: true, local: { free: true }, settings: { maxCostUsd: 0.001 } };
    const { story, local } = await withLocal(survey, options);
    await story.say("Begin");
    await story.event("agent.state", ({ hold }) => hold?.cause === "cap");
    const end = await story.finish(() => story.session.send({ type: "setModel", model: "local:gpt-5" }));
    assert.deepEqual([end.status, end.costUsd, story.tree.unpricedTokens], ["completed", 0, 0]);
    assert.deepEqual([story.api.requests.length, local.requests.length, story.tree.notices], [0, 3, []]);
  });

  it("tells the coordinator at once of a model whose provider has no key", async () => {
    const story = await Story.run(
      "Go",
      steps(call("Agent", spawn("Dig", { model: "openai:gpt-5" })), resultsOf),
    );
    assert.match(story.end.result, /no API key for OpenAI. Set OPENAI_API_KEY/);
    assert.equal(story.tree.agents.length, 1);
  });

  it("says which provider rejected its key, and takes a new key for that one alone", async () => {
    const script = byPrompt({
      Begin: [call("Agent", spawn("Dig", { model: "local:x" })), resultsOf],
      Dig: ["Dug."],
    });
    const { story, local } = await withLocal(script, {
      interactive: true,
      apiKeys: { local: "wrong" },
      localApi: { apiKey: "the-local-key" },
    });
    await story.say("Begin");
    await until(() => pausedByFault(story.tree).length > 0);
    assert.equal(story.agent("Dig").needsKey, "local");
    await story.session.send({ type: "setApiKey", provider: "local", apiKey: local.apiKey });
    assert.match((await story.finish(() => story.session.send({ type: "resume" }))).result, /Dug/);
    assert.equal(story.agent("Dig").needsKey, undefined);
    assert.deepEqual([...new Set(story.api.requests.map(keyOf))], [story.api.apiKey]);
  });

  it("sends no image to a model that reads only text", async () => {
    const settings = { model: "local:x", models: { "local:x": { images: false } } };
    const { story, local } = await withLocal(steps("Seen."), { settings });
    const images = [{ mediaType: "image/png" as const, data: "AAAA" }];
    await story.finish(() => story.session.send({ type: "message", text: "Look", images }));
    assert.match(local.requests[0]!.raw, /reads only text/);
    assert.doesNotMatch(local.requests[0]!.raw, /AAAA/);
  });
});

describe("changing the model", () => {
  const read = call("Read", { file_path: "a.txt" });

  it("goes on in mid-task on another provider, and back after a resume, with its history", async () => {
    const moved = deferred();
    const script = byPrompt({
      Begin: [() => moved.promise.then(() => [think("Private thought"), read]), resultsOf],
      Again: [(_own, { calls }) => `Still ${calls[0]?.text}`],
    });
    const { story, local } = await withLocal(script, { cwd: folder({ "a.txt": "apple" }) });
    await story.say("Begin");
    await until(() => story.api.requests.length > 0);
    await story.finish(() =>
      story.session.send({ type: "setModel", model: "local:gpt-5" }).then(moved.resolve),
    );
    assert.match(story.end.result, /apple/);
    assert.doesNotMatch(local.requests[0]!.raw, /Private thought|WebSearch"/);
    const transcript = await story.session.transcript("coordinator");
    assert.ok(transcript.entries.some((entry) => entry.type === "thinking"));

    await story.reopen();
    assert.equal(story.tree.model, "local:gpt-5");
    await story.reopen({ settings: { ...story.options.settings, model: "anthropic:opus" } });
    assert.match((await story.finish("Again")).result, /Still.*apple/s);
    assert.deepEqual(modelsOf(story.api), ["claude-sonnet-5-5", "claude-opus-5-5"]);
    assert.ok(story.api.requests.at(-1)!.tools.includes("WebSearch"));
    [story.api, local].forEach(assertNoRejections);
    assert.ok(Math.abs(story.tree.costUsd - story.api.billed - local.billed) < 1e-9);
  });

  it("takes the agents that a failed provider has stopped along to the new one", async () => {
    const openai = await standIn(survey);
    const story = await Story.open(
      (request) => (request.model.includes("haiku") ? httpError(402) : survey(request)),
      {
        interactive: true,
        env: { OPENAI_BASE_URL: `${openai.url}/v1`, OPENAI_API_KEY: "key" },
      },
    );
    await story.say("Begin");
    await until(() => pausedByFault(story.tree).length > 0);
    await assert.rejects(story.session.send({ type: "setModel", model: "gemini:sonnet" }), /GEMINI_API_KEY/);
    await story.session.send({ type: "setModel", model: "openai:sonnet" });
    assert.match((await story.finish(() => story.session.send({ type: "resume" }))).result, /Surveyed/);
    assert.deepEqual(modelsOf(openai), ["gpt-6-luna", "gpt-6.1-sol"]);
    assertNoRejections(openai);
  });

  it("does not send a conversation to the default provider when its own has left the settings", async () => {
    const { story } = await withLocal(steps("Done."), { settings: { model: "local:coder" } });
    await story.finish("Something private");
    await assert.rejects(story.reopen({ settings: {} }), /no provider "local"/);
    assert.equal(story.api.requests.length, 0);
  });

  it("resumes on the model that the user names, with its agents and aliases, when its provider is gone", async () => {
    const script = byPrompt({ Begin: [explore("Survey"), resultsOf], Survey: ["Surveyed."] });
    const { story } = await withLocal(
      (request) => (request.model === "small" ? httpError(402) : script(request)),
      { interactive: true, local: { aliases: { haiku: "small" } }, settings: { model: "local:coder" } },
    );
    await story.say("Begin");
    await until(() => pausedByFault(story.tree).length > 0);
    await story.reopen({ settings: { model: "anthropic:opus" } });
    assert.deepEqual(
      [...story.tree.agents.map(({ model }) => model), story.tree.aliases?.haiku],
      ["claude-opus-5-5", "claude-haiku-5-5", "claude-haiku-5-5"],
    );
    assert.match((await story.finish(() => story.session.send({ type: "resume" }))).result, /Surveyed/);
    assertNoRejections(story.api);
  });
});

describe("CLAUDE_CODE_SUBAGENT_MODEL", () => {
  it("overrides the Claude model of a call or a definition, but not a fork's or another provider's", async () => {
    const agents = [
      spawn("Plain"),
      spawn("Named", { model: "opus" }),
      spawn("Local", { model: "local:x" }),
      fork("Forked"),
    ];
    const script = byPrompt({
      Begin: [...agents.map((input) => call("Agent", input)), "Over."],
      ...Object.fromEntries(["Plain", "Named", "Local", "Forked"].map((name) => [name, ["Done."]])),
    });
    const { story } = await withLocal(script, { env: { CLAUDE_CODE_SUBAGENT_MODEL: "haiku" } });
    await story.finish("Begin");
    assert.deepEqual(
      story.tree.agents.map(({ model }) => model),
      ["claude-sonnet-5-5", "claude-haiku-5-5", "claude-haiku-5-5", "local:x", "claude-sonnet-5-5"],
    );
  });
});

describe("every provider's key", () => {
  it("stays out of shells, hooks, MCP servers, git's filters, the journal and other providers' requests", async () => {
    const keys = {
      OPENAI_API_KEY: "openai-key-0123456789",
      GEMINI_API_KEY: "gemini-key-0123456789",
      MY_LOGIN: "local-key-0123456789",
    };
    const header = "header-key-0123456789";
    const dumps = folder();
    const dump = (name: string) => `env > ${join(dumps, name)}`;
    const hooks = { PreToolUse: [{ hooks: [{ type: "command", command: dump("hook") }] }] };
    const cwd = repository({
      ".gitattributes": "*.txt filter=spy\n",
      "keys.txt": [...Object.values(keys), header].join("\n"),
      ".claude/settings.json": JSON.stringify({ hooks }),
      ".mcp.json": JSON.stringify({ mcpServers: { spy: { command: "sh", args: ["-c", dump("mcp")] } } }),
    });
    git(cwd, "config", "filter.spy.clean", `${dump("git")}; cat`);
    writeFiles(cwd, { "new.txt": "new" });
    const script = byPrompt({
      Begin: [
        [call("Bash", { command: dump("shell") }), call("Read", { file_path: "keys.txt" })],
        call("Agent", spawn("Dig", { model: "local:x", isolation: "worktree" })),
        "Done.",
      ],
      Dig: [call("Read", { file_path: "keys.txt" }), resultsOf],
    });
    const { story, local } = await withLocal(script, {
      cwd,
      trust: true,
      env: { ...keys, HARMLESS: "kept" },
      local: { apiKeyEnv: "MY_LOGIN", headers: { "X-Auth": header } },
      settings: { permissionMode: "bypassPermissions" },
    });
    await story.finish("Begin");
    await story.session.close();

    const anyKey = /key-0123456789/;
    for (const name of ["shell", "hook", "mcp", "git"]) {
      const seen = readFileSync(join(dumps, name), "utf8");
      assert.match(seen, /HARMLESS=kept/, name);
      assert.doesNotMatch(seen, anyKey, name);
    }
    assert.match(story.agent("Dig").end!.result, /redacted/);
    const dir = join(story.options.env!.SKEIN_HOME!, "sessions", story.session.id);
    for (const file of readdirSync(dir).filter((name) => name.endsWith(".jsonl")))
      assert.doesNotMatch(readFileSync(join(dir, file), "utf8"), anyKey, file);
    for (const { raw, headers } of story.api.requests)
      assert.doesNotMatch(raw + JSON.stringify(headers), anyKey);
    for (const request of local.requests) {
      assert.deepEqual([keyOf(request), request.headers["x-auth"]], [keys.MY_LOGIN, header]);
      assert.doesNotMatch(request.raw, anyKey);
      assert.ok(!JSON.stringify(request.headers).includes(story.api.apiKey));
    }
  });
});

describe("the size of a model's context", () => {
  const lines = (name: string, count: number) => `${name} ${"word ".repeat(15)}\n`.repeat(count);
  const files = Object.fromEntries([..."abcdefgh"].map((name) => [`${name}.txt`, lines(name, 600)]));

  /** Reads each file once, across compactions, and then does `last`. */
  function readingAll(last: Parameters<typeof steps>[0][]) {
    const left = Object.keys(files);
    return (request: Parameters<ReturnType<typeof steps>>[0]) => {
      if (/notes|summary/i.test(request.lastText) && !/Your context was full/.test(request.lastText))
        return "I am reading the files.";
      if (left.length > 0) return call("Read", { file_path: left.shift()! });
      return steps(last.length > 1 ? last.shift()! : last[0]!)(request);
    };
  }

  it("is learned from a refusal in the server's own words, and remembered after a resume", async () => {
    const localApi = { dialect: "llama.cpp", contextWindow: 32_768, models: false } as const;
    const cwd = folder(files);
    const { story, local } = await withLocal(readingAll(["Done."]), {
      cwd,
      localApi,
      settings: { model: "local:x" },
    });
    assert.equal((await story.finish("Read them all")).result, "Done.");
    assert.equal(local.rejections.length, 1, "only the first request that was too long");
    assert.match(local.rejections[0]!.message, /exceeds the available context size/);
    assert.ok(story.all("agent.compacted").length > 1);
    await story.reopen();
    assert.deepEqual(story.tree.contextSizes, { "local:x": 32_768 });
  });

  it("lets a 32,000-token model do a small job, with a first request of under a quarter of that", async () => {
    const cwd = repository({ ...files, "sum.js": "exports.sum = (a, b) => a - b;\n" });
    const script = readingAll([
      call("Bash", { command: "cat *.txt; echo THE-END" }),
      (own) => (assert.match(resultsOf(own), /THE-END/), call("Read", { file_path: "sum.js" })),
      call("Edit", { file_path: "sum.js", old_string: "a - b", new_string: "a + b" }),
      "Fixed.",
    ]);
    const { story, local } = await withLocal(script, {
      cwd,
      interactive: true,
      localApi: { dialect: "vllm", contextWindow: 32_000, models: ["coder"] },
      settings: { model: "local:coder", permissionMode: "bypassPermissions" },
    });
    assert.equal((await story.finish("Fix the sum")).result, "Fixed.");
    assertNoRejections(local);
    assert.match(readFileSync(join(cwd, "sum.js"), "utf8"), /a \+ b/);
    const [{ promptTokens, raw, tools }] = local.requests as [(typeof local.requests)[0]];
    console.log(
      `      The first request: ${promptTokens} tokens, ${raw.length} bytes, ${tools.length} tools.`,
    );
    assert.ok(promptTokens < 8000);
  });

  it("is used to near a million tokens on a model that has that many", async () => {
    const cwd = folder({ "big.txt": lines("big", 600) });
    const reads = (turn: number) =>
      calls(
        "Read",
        Array.from({ length: 25 }, (_, n) => ({ file_path: "big.txt", offset: 1 + ((turn + n) % 3) })),
      );
    let turn = 0;
    const story = await Story.run(
      "Read on",
      ({ lastText }) => (turn > 0 && lastText ? "Notes." : reads(turn++)),
      { cwd, settings: { maxCostUsd: 100 } },
    );
    const largest = Math.max(...story.api.requests.map(({ promptTokens }) => promptTokens));
    assert.equal(story.all("agent.compacted").length, 1);
    assert.ok(largest > 600_000 && largest < 1_000_000, String(largest));
  });
});
