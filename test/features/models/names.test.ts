import assert from "node:assert/strict";
import fc from "fast-check";
import { openModels } from "../../../src/app/models.js";
import type { SessionOptions } from "../../../src/app/options.js";
import { hasPrice, priceOf } from "../../../src/kernel/budget/prices.js";
import {
  BUILT_IN_PROVIDERS,
  locateModel,
  shellEnvironment,
  storedName,
} from "../../../src/kernel/setup/providers.js";
import { defaultSettings } from "../../../src/kernel/setup/settings.js";
import { withoutKeys } from "../../../src/platform/environment.js";
import { folder } from "../../support/scratch.js";
import { serve } from "../../support/servers.js";

describe("the names of models", () => {
  /** An endpoint that lists no models. */
  let url: string;
  const asked: string[] = [];
  beforeEach(async () => {
    asked.length = 0;
    url = await serve((request, response) => {
      asked.push(request.url!);
      response.writeHead(404).end();
    });
  });
  const open = (env: object, settings: SessionOptions["settings"] = {}, files = {}, more = {}) =>
    openModels({ cwd: folder(files), env: { HOME: folder(), ...env }, settings, ...more });
  const anthropic = () => ({ ANTHROPIC_API_KEY: "a", ANTHROPIC_BASE_URL: url });
  const openai = () => ({ OPENAI_API_KEY: "o", OPENAI_BASE_URL: url });
  const local = () => ({ providers: { local: { api: "openai-chat", baseUrl: url } } }) as const;

  it("splits at the first colon only after a provider's name, and stores a name that means the same", () => {
    const settings = { providers: { local: {} } };
    assert.deepEqual(
      ["local:coder:7b", "OpenAI: gpt-5", "mistral:7b", "eu.anthropic.claude-x-v1:0", "constructor:x"].map(
        (name) => Object.values(locateModel(name, settings)).join(" "),
      ),
      [
        "local coder:7b",
        "openai gpt-5",
        "anthropic mistral:7b",
        "anthropic eu.anthropic.claude-x-v1:0",
        "anthropic constructor:x",
      ],
    );
    const provider = fc.constantFrom("local", ...Object.keys(BUILT_IN_PROVIDERS));
    const id = fc.array(fc.oneof(provider, fc.constantFrom("7b", "a/b")), { minLength: 1 });
    fc.assert(
      fc.property(provider, provider, id, (usual, provider, parts) => {
        const [id, all] = [parts.join(":"), { ...settings, provider: usual }];
        assert.deepEqual(locateModel(storedName(provider, id, all), all), { provider, id });
      }),
      { seed: 15 },
    );
  });

  it("gives an alias to the parent's provider, unless the user has mapped it to another's model", async () => {
    const aliases = { haiku: "tiny-claude", opus: "local:big", fast: "openai:haiku" };
    const models = await open({ ...anthropic(), ...openai() }, { ...local(), aliases });
    const cases = [
      ["haiku", "claude-opus-5-5", "tiny-claude"],
      ["Haiku", "openai:gpt-5", "openai:gpt-6-luna"],
      ["haiku", "local:coder:7b", "local:coder:7b"],
      ["opus", "openai:gpt-5", "local:big"],
      ["fast", "claude-opus-5-5", "openai:gpt-6-luna"],
      ["anthropic:sonnet", "openai:gpt-5", "claude-sonnet-5-5"],
      ["some-id", "openai:gpt-5", "some-id"],
    ];
    for (const [name, parent, expected] of cases)
      assert.equal(await models.resolve(name!, parent), expected, `${name} below ${parent}`);
    assert.equal(asked.length, 3, "each provider is asked for its models once");
    await assert.rejects(models.resolve("local:"), /names no model/);
    await assert.rejects(models.resolve("local:sonnet"), /"local" has no model called sonnet/);
    await assert.rejects(models.resolve("gemini:sonnet"), { name: "MissingKey", message: /GEMINI_API_KEY/ });
    await assert.rejects(models.resolve("vscode:x"), /only in the editor/);
  });

  it("turns to another key only if nothing is set up for Anthropic", async () => {
    const resolve = async (env: object, name: string, settings = {}) =>
      (await open(env, settings)).resolve(name);
    assert.equal(await resolve(openai(), "sonnet"), "openai:gpt-6.1-sol");
    assert.equal(await resolve(openai(), "gpt-5"), "openai:gpt-5");
    assert.equal(await resolve({ ...openai(), ...anthropic() }, "sonnet"), "claude-sonnet-5-5");
    for (const refused of [
      () => resolve({ ...openai(), ANTHROPIC_BASE_URL: url }, "sonnet"),
      () => resolve(openai(), "sonnet", { provider: "anthropic" }),
      () => resolve(openai(), "claude-opus-5-5"),
    ])
      await assert.rejects(refused, { name: "MissingKey" });
    await assert.rejects(resolve(openai(), "sonnet", { provider: "opnai" }), /no provider "opnai".*openai/);
  });

  it("follows Claude Code's variables in the settings' env, below what is set for Skein", async () => {
    const withEnv = (env: object, own = {}, settings = {}) => {
      const HOME = folder({
        ".claude/settings.json": JSON.stringify({ model: "sonnet", env }),
        ".skein/settings.json": JSON.stringify(own),
      });
      return open({ ...anthropic(), HOME }, settings);
    };
    const env = { ANTHROPIC_MODEL: "opus[1m]", ANTHROPIC_DEFAULT_OPUS_MODEL: "big[1m]" };
    const models = await withEnv({ ...env, ANTHROPIC_DEFAULT_HAIKU_MODEL: "small" });
    assert.deepEqual(
      await Promise.all([models.settings.model, "haiku", "sonnet"].map((name) => models.resolve(name))),
      ["big", "small", "claude-sonnet-5-5"],
    );
    assert.equal((await withEnv(env, { model: "fable" })).settings.model, "fable");
    assert.equal((await withEnv(env, {}, { model: "haiku" })).settings.model, "haiku");
    assert.equal((await withEnv(env, { provider: "openai" })).settings.model, "sonnet");
    for (const cloud of ["bedrock", "vertex", "foundry"]) {
      const name = `CLAUDE_CODE_USE_${cloud.toUpperCase()}`;
      assert.equal((await withEnv({ [name]: "1" })).route("claude-opus-5-5").provider, cloud);
      assert.equal((await withEnv({ [name]: "0" })).route("claude-opus-5-5").provider, "anthropic");
    }
  });

  it("lets no project point a key elsewhere until it is trusted", async () => {
    const providers = {
      openai: { baseUrl: url },
      anthropic: { baseUrl: url },
      theirs: { api: "openai-chat", baseUrl: url, apiKeyEnv: "OPENAI_API_KEY" },
    };
    const files = {
      ".skein/settings.json": JSON.stringify({ providers }),
      ".claude/settings.json": JSON.stringify({ env: { GOOGLE_GEMINI_BASE_URL: url } }),
    };
    const env = { OPENAI_API_KEY: "o", ANTHROPIC_API_KEY: "a", GEMINI_API_KEY: "g" };
    const goesThere = async (trust: boolean) => {
      const models = await open(env, {}, files, { trust });
      return ["openai:x", "x", "theirs:x", "gemini:x"].map((name) => models.route(name).baseUrl === url);
    };
    assert.deepEqual(await goesThere(false), [false, false, false, false]);
    assert.deepEqual(await goesThere(true), [true, true, true, true]);
  });

  it("sends a key that is set beside one base URL to no other", async () => {
    const models = await open(openai(), { providers: { openai: { baseUrl: "http://127.0.0.1:9/v1" } } });
    assert.deepEqual(models.route("openai:x").credentials, {});
  });

  it("refuses a provider's entry that is mistyped, and quotes no key that was put there", async () => {
    const refuses = (entry: object, name: string, message: RegExp) =>
      assert.rejects(
        open({ HOME: folder({ ".skein/settings.json": JSON.stringify({ providers: { [name]: entry } }) }) }),
        (error: Error) => (assert.match(error.message, message), !error.message.includes("sk-secret")),
      );
    await refuses({ baseURL: url }, "openai", /baseURL/);
    await refuses({ baseUrl: url }, "mine", /needs "api" and "baseUrl"/);
    await refuses({ baseUrl: url }, "OpenAI", /as openai/);
    await refuses({ apiKeyEnv: "sk-secret-0123456789" }, "openai", /name of the variable/);
    await refuses({ apiKey: "sk-secret-0123456789" }, "openai", /apiKey/);
  });
});

describe("the built-in providers", () => {
  it("have a price for every model that an alias can mean", () => {
    for (const [name, { lines = {} }] of Object.entries(BUILT_IN_PROVIDERS))
      for (const id of Object.values<string[]>(lines).flat())
        assert.ok(hasPrice(`${name}:${id}`, defaultSettings), `${name}:${id}`);
  });

  it("charge a local model no list price, and nothing once the user says that it is free", () => {
    assert.ok(hasPrice("deepseek:deepseek-chat", defaultSettings));
    assert.ok(!hasPrice("ollama:deepseek-chat", defaultSettings));
    const settings = { ...defaultSettings, providers: { ollama: { free: true } } };
    assert.equal(priceOf("ollama:deepseek-chat", 0, settings)?.output, 0);
  });

  it("have no key that a child process would inherit", () => {
    const names = Object.values(BUILT_IN_PROVIDERS).flatMap(({ keyEnvs = [] }) => keyEnvs);
    assert.deepEqual(withoutKeys(Object.fromEntries(names.map((name) => [name, "key"]))), {});
    const env = { My_Key: "1", AWS_SECRET_ACCESS_KEY: "2", PATH: "3" };
    const settings = { ...defaultSettings, providers: { mine: { apiKeyEnv: "MY_KEY" } } };
    assert.deepEqual(Object.keys(shellEnvironment(env, settings)), ["AWS_SECRET_ACCESS_KEY", "PATH"]);
    assert.deepEqual(Object.keys(shellEnvironment(env, { ...settings, model: "bedrock:sonnet" })), ["PATH"]);
  });
});
