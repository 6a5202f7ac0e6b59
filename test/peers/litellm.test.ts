// A real LiteLLM proxy between Skein and the stand-in, so that code which we did not write reads Skein's requests.
import assert from "node:assert/strict";
import { execFileSync, spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { homedir } from "node:os";
import { join } from "node:path";
import { textOf } from "../../src/kernel/model/messages.js";
import type { ModelRequest } from "../../src/kernel/model/model.js";
import { promptTokens } from "../../src/protocol/agent.js";
import { answered, answerOf, attempt, connect, faultIn, user, type Target } from "../support/adapters.js";
import { landDemo, thoughtfulDemo } from "../support/demo-job.js";
import { folder, until } from "../support/scratch.js";
import { listen, serve } from "../support/servers.js";
import {
  assertNoRejections,
  cacheShare,
  call,
  httpError,
  say,
  standIn,
  steps,
  think,
  type Script,
  type StandIn,
} from "../support/stand-in.js";

const VERSION = "1.82.6";
const PREFIX = join(homedir(), ".cache", "skein", "peers", `litellm-${VERSION}`);
/** conda-forge's package leaves out what the proxy needs. */
const FOR_THE_PROXY =
  "python=3.12 fastapi uvicorn uvloop backoff pyyaml orjson apscheduler pyjwt python-multipart cryptography websockets rich email-validator boto3 pynacl";
/** The proxy imports a few names from fastapi-sso at its start, for its sign-in page. conda-forge lacks that package. */
const NO_SIGN_IN = {
  "python/fastapi_sso/sso/base.py":
    "from pydantic import BaseModel\nclass OpenID(BaseModel): pass\nDiscoveryDocument = dict\n",
  "python/fastapi_sso/sso/microsoft.py": "MicrosoftSSO = object\n",
};
const MASTER_KEY = "sk-made-up-for-the-proxy";
const credentials = { apiKey: MASTER_KEY };

describe("through a LiteLLM proxy", function () {
  this.timeout(300_000);
  let script: Script;
  let api: StandIn;
  let proxy: ChildProcess | undefined;
  let url: string;
  let log = "";

  before(async function () {
    this.timeout(900_000);
    if (!existsSync(join(PREFIX, "bin", "litellm")))
      execFileSync("micromamba", [
        "create",
        "-q",
        "-y",
        "-p",
        PREFIX,
        "-c",
        "conda-forge",
        `litellm=${VERSION}`,
        ...FOR_THE_PROXY.split(" "),
      ]);
    api = await standIn((request) => script(request));
    const route = (name: string, model: string, path = "") => ({
      model_name: name,
      litellm_params: { model, api_base: api.url + path, api_key: api.apiKey },
    });
    const config = {
      model_list: [
        route("claude-sonnet-4-6", "anthropic/claude-sonnet-4-6"),
        route("gemini-3-flash-preview", "gemini/gemini-3-flash-preview", "/v1beta"),
        route("gpt-5.2", "openai/gpt-5.2", "/v1"),
      ],
      general_settings: { master_key: MASTER_KEY },
      litellm_settings: { telemetry: false },
      router_settings: { num_retries: 0, disable_cooldowns: true },
    };
    const home = folder({ "config.yaml": JSON.stringify(config), ...NO_SIGN_IN });
    const free = createServer();
    const port = await listen(free);
    await once(free.close(), "close");
    url = `http://127.0.0.1:${port}`;
    // Whatever else it might fetch goes to a proxy that leads nowhere.
    const nowhere = await serve((_, response) => response.writeHead(403).end());
    const local = ["MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS", "POLICY_TEMPLATES"];
    const env = {
      PATH: join(PREFIX, "bin"),
      HOME: home,
      PYTHONPATH: join(home, "python"),
      LITELLM_MODE: "PRODUCTION",
      ...Object.fromEntries(local.map((name) => [`LITELLM_LOCAL_${name}`, "True"])),
      AIOHTTP_TRUST_ENV: "True",
      HTTP_PROXY: nowhere,
      HTTPS_PROXY: nowhere,
      NO_PROXY: "127.0.0.1",
    };
    const args = [
      "--config",
      "config.yaml",
      "--host",
      "127.0.0.1",
      "--port",
      String(port),
      "--telemetry",
      "False",
    ];
    proxy = spawn(join(PREFIX, "bin", "litellm"), args, {
      cwd: home,
      env,
      stdio: ["ignore", "ignore", "pipe"],
    });
    proxy.stderr!.on("data", (text) => (log += text));
    const isUp = () =>
      fetch(`${url}/health/liveliness`).then(
        ({ ok }) => ok,
        () => false,
      );
    await until(async () => proxy!.exitCode !== null || (await isUp()), "LiteLLM to start", 240_000);
    assert.equal(proxy.exitCode, null, log.slice(-3000));
  });
  after(async () => proxy?.kill("SIGKILL") && once(proxy, "exit"));
  afterEach(function () {
    if (this.currentTest?.isFailed()) console.error(log.slice(-3000));
  });
  beforeEach(() => void (api.requests.length = api.rejections.length = 0));

  const ROUTES: [Target["api"], string, Target["api"]][] = [
    ["openai-chat", "claude-sonnet-4-6", "anthropic"],
    ["openai-chat", "gemini-3-flash-preview", "gemini"],
    ["openai-chat", "gpt-5.2", "openai-chat"],
    ["openai-responses", "gpt-5.2", "openai-responses"],
    ["openai-responses", "gemini-3-flash-preview", "gemini"],
    ["gemini", "gemini-3-flash-preview", "gemini"],
  ];
  const tools = [
    {
      name: "Read",
      description: "Reads.",
      input_schema: { type: "object" as const, properties: { path: { type: "string" } } },
    },
  ];

  for (const [protocol, model, upstream] of ROUTES) {
    it(`${protocol} to ${upstream}: calls, results, an image and usage arrive, and signatures come back`, async () => {
      script = steps(
        [
          think("Let me see. ".repeat(9)),
          say("Reading."),
          call("Read", { path: "a" }),
          call("Read", { path: "b" }),
        ],
        "Done.",
      );
      const provider = connect({ name: "litellm", api: protocol, model }, url);
      const image = {
        type: "image",
        source: { type: "base64", media_type: "image/png", data: "aW1hZ2U=" },
      } as const;
      const task = user("Background. ".repeat(900), image, "Go");
      const ask = (messages: ModelRequest["messages"]) =>
        answerOf(
          attempt(
            provider,
            {
              model,
              system: "Be brief.",
              tools,
              thinking: true,
              effort: "low",
              messages,
              prefixes: { isFork: false },
            },
            { credentials, maxTokens: 8000 },
          ),
        );
      const first = await ask([task]);
      assert.deepEqual([first.stopReason, textOf(first.content)], ["tool_use", "Reading."]);
      const { content, usage } = await ask([task, ...answered(first.content)]);
      assertNoRejections(api);
      const last = api.requests[1]!;
      assert.deepEqual([textOf(content), last.protocol, last.system], ["Done.", upstream, "Be brief."]);
      assert.deepEqual(
        last.results.map(({ input, text }) => [input.path, text.includes("Result of")]),
        [
          ["a", true],
          ["b", true],
        ],
      );
      assert.ok(last.raw.includes("aW1hZ2U=") && cacheShare(last) > 0.8);
      if (upstream !== "openai-chat")
        assert.match(last.raw, /"(signature|encrypted_content|thoughtSignature)": ?"(?!skip|c2tpc)/);
      assert.deepEqual(
        [promptTokens(usage), usage.cacheReadTokens],
        [last.promptTokens, last.usage.cache_read_input_tokens],
      );
    });
  }

  it("understands the proxy's words for a full context and a rate limit", async () => {
    const model = "claude-sonnet-4-6";
    const fail = () =>
      faultIn(
        attempt(
          connect({ name: "litellm", api: "openai-chat", model }, url),
          { model, messages: [user("Go")] },
          { credentials },
        ),
      );
    script = () => httpError(400, { message: "prompt is too long: 210000 tokens > 200000 maximum" });
    const full = await fail();
    assert.deepEqual([full.kind, full.contextTokens], ["too-long", 200_000]);
    script = () => httpError(429);
    assert.equal((await fail()).kind, "busy");
    script = () => httpError(400, { message: "No such thing" });
    assert.equal((await fail()).kind, "lasting");
  });

  it("lands the demo's job, with Chat Completions translated to the Messages API and to Gemini", async () => {
    script = thoughtfulDemo({ Explore: "litellm:gemini-3-flash-preview", verification: "responses:gpt-5.2" });
    const provider = { baseUrl: `${url}/v1`, apiKeyEnv: "MY_KEY" };
    const providers = {
      litellm: { ...provider, api: "openai-chat" },
      responses: { ...provider, api: "openai-responses" },
    };
    const billedBefore = api.billed;
    const { costUsd } = await landDemo({ model: "litellm:claude-sonnet-4-6", providers }, MASTER_KEY);
    assertNoRejections(api);
    assert.deepEqual(
      new Set(api.requests.map(({ protocol }) => protocol)),
      new Set(["anthropic", "gemini", "openai-responses"]),
    );
    const shares = api.requests
      .filter((request) => request.since("<fork-rules>")?.turns === 0)
      .map(cacheShare);
    assert.ok(shares.length === 3 && Math.min(...shares) > 0.75, shares.join());
    assert.ok(
      Math.abs(costUsd - (api.billed - billedBefore)) < 1e-6,
      `$${costUsd} is shown, and $${api.billed - billedBefore} was billed.`,
    );
  });
});
