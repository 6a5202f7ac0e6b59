// Real traffic of OpenAI, Gemini, OpenRouter, Ollama and others, which pydantic-ai recorded for its own tests.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { parse } from "yaml";
import { textOf } from "../../src/kernel/model/messages.js";
import { promptTokens } from "../../src/protocol/agent.js";
import {
  answered,
  answerOf,
  attempt,
  connect,
  faultIn,
  KEY,
  user,
  type Target,
} from "../support/adapters.js";
import { serve } from "../support/servers.js";
import { standIn } from "../support/stand-in.js";

interface Exchange {
  name: string;
  api: Target["api"];
  url: URL;
  request: any;
  status: number;
  type: string;
  body: string;
}

const ROUTES = {
  "openai-chat": /chat\/completions$/,
  "openai-responses": /\/responses$/,
  gemini: /[gG]enerateContent$/,
};

function exchangesIn(dir: string): Exchange[] {
  const files = (readdirSync(dir, { recursive: true }) as string[]).filter((file) =>
    /cassettes.*\.yaml$/.test(file),
  );
  return files.sort().flatMap((file) => {
    const source = readFileSync(join(dir, file), "utf8");
    // The largest hold generated images and whole documents, and take long to parse.
    if (source.length > 120_000 || !/chat\/completions|\/responses|[gG]enerateContent/.test(source))
      return [];
    return (parse(source, { logLevel: "error" }).interactions ?? []).flatMap(
      ({ request, response }: any, index: number) => {
        const url = new URL(request.uri);
        const api = Object.entries(ROUTES).find(([, route]) => route.test(url.pathname))?.[0];
        const body = response.parsed_body ? JSON.stringify(response.parsed_body) : response.body?.string;
        if (
          !api ||
          request.method !== "POST" ||
          !/^(data:|event:|[:{[])/.test(body ?? "") ||
          !request.parsed_body
        )
          return [];
        const type = /^(data|event)?:/.test(body) ? "text/event-stream" : "application/json";
        return {
          name: `${file} #${index + 1}`,
          api,
          url,
          request: request.parsed_body,
          status: response.status.code,
          type,
          body,
        };
      },
    );
  });
}

function eventsIn({ type, body }: Exchange): any[] {
  if (type === "application/json") return [JSON.parse(body)].flat();
  return [...body.matchAll(/^data: ?(\{.*)$/gm)].map(([, json]) => JSON.parse(json!));
}

/** What a reply says, worked out here in the plainest way, so that an adapter is not its own judge. */
function contentsOf(exchange: Exchange) {
  const events = eventsIn(exchange);
  if (exchange.api === "gemini") {
    const parts = events.flatMap((event) => event.candidates?.[0]?.content?.parts ?? []);
    const usage = events.at(-1).usageMetadata;
    return {
      text: parts.map((part) => (part.thought ? "" : (part.text ?? ""))).join(""),
      calls: parts.flatMap(({ functionCall: call }) => (call ? [[call.name, call.args ?? {}]] : [])),
      tokens: [usage.promptTokenCount ?? 0, usage.cachedContentTokenCount ?? 0],
      output: (usage.candidatesTokenCount ?? 0) + (usage.thoughtsTokenCount ?? 0),
      states: parts.flatMap((part) =>
        "text" in part || part.functionCall ? (part.thoughtSignature ?? []) : [],
      ),
    };
  }
  if (exchange.api === "openai-responses") {
    const { output, usage } = events.at(-1).response ?? events.at(-1);
    const items = (type: string) => output.filter((item: any) => item.type === type);
    return {
      text: items("message")
        .flatMap(({ content }: any) => content.map((part: any) => part.text ?? ""))
        .join(""),
      calls: items("function_call").map((call: any) => [call.name, JSON.parse(call.arguments || "{}")]),
      tokens: [usage?.input_tokens ?? 0, usage?.input_tokens_details?.cached_tokens ?? 0],
      output: usage?.output_tokens ?? 0,
      states: items("reasoning").flatMap((item: any) => item.encrypted_content ?? []),
    };
  }
  const parts = events.flatMap(({ choices }) => choices?.[0]?.delta ?? choices?.[0]?.message ?? []);
  const pieces = parts.flatMap((part) => part.tool_calls ?? []).map((call) => call.function ?? {});
  const calls: string[][] = [];
  for (const { name, arguments: input } of pieces) {
    if (name) calls.push([name, ""]);
    calls.at(-1)![1] += typeof input === "string" ? input : input ? JSON.stringify(input) : "";
  }
  const { usage } = events.findLast((event) => event.usage) ?? {};
  const said = parts
    .flatMap(({ content }) => content ?? [])
    .map((part) => (typeof part === "string" ? part : (part.text ?? "")));
  return {
    text: said.join("").replace(/^\s*<think>[^]*?<\/think>\s*/, ""),
    calls: calls.map(([name, input]) => [name, JSON.parse(input || "{}") ?? {}]),
    tokens: [usage?.prompt_tokens ?? 0, usage?.prompt_tokens_details?.cached_tokens ?? 0],
    output: usage?.completion_tokens ?? 0,
    states: parts
      .flatMap((part) => part.reasoning_details ?? [])
      .flatMap((detail) => detail.signature || detail.data || []),
  };
}

/** Gathers every failure, so that one run shows them all. */
async function forEach(exchanges: Exchange[], least: number, check: (exchange: Exchange) => Promise<void>) {
  const failures: string[] = [];
  for (const exchange of exchanges)
    await check(exchange).catch((error) => failures.push(`${exchange.name}: ${error.message.slice(0, 400)}`));
  console.log(
    `\n${exchanges.length} exchanges with ${[...new Set(exchanges.map(({ url }) => url.hostname))].length} hosts`,
  );
  assert.equal(failures.join("\n"), "");
  assert.ok(exchanges.length >= least, `Only ${exchanges.length} exchanges were found.`);
}

describe("recorded traffic of other providers", () => {
  let all: Exchange[];
  let playing: Exchange;
  let received: string;
  let url: string;
  before(async function () {
    this.timeout(240_000);
    const dir = process.env.SKEIN_RECORDINGS;
    if (!dir || !existsSync(dir)) {
      console.warn("SKIPPED: SKEIN_RECORDINGS does not name a checkout of pydantic/pydantic-ai");
      this.skip();
    }
    all = exchangesIn(join(dir!, "tests"));
    url = await serve(async (request, response) => {
      received = await text(request);
      response.writeHead(playing.status, { "content-type": playing.type }).end(playing.body);
    });
  });
  const replay = (exchange: Exchange, messages = [user("Go")]) => {
    playing = exchange;
    return attempt(connect({ name: "recorded", api: exchange.api, model: "" }, url), {
      model: "some-model",
      messages,
    });
  };
  // One recording is of a server that is no model API, and only echoes the path.
  const hasFailed = (exchange: Exchange) =>
    eventsIn(exchange).some(
      (event) =>
        event.error || event.pathname || event.candidates?.[0]?.finishReason === "UNEXPECTED_TOOL_CALL",
    );

  for (const api of Object.keys(ROUTES)) {
    it(`${api}: reads each reply's text, calls and usage, and sends its opaque state back`, async () => {
      // A background response has no reply in it yet, and Skein asks for none.
      const replies = all.filter(
        (one) => one.api === api && one.status === 200 && !one.request.background && !hasFailed(one),
      );
      await forEach(replies, 100, async (exchange) => {
        const { states, output, ...expected } = contentsOf(exchange);
        const { content, usage } = await answerOf(replay(exchange));
        const calls = content.flatMap((block) =>
          block.type === "tool_use" ? [[block.name, block.input]] : [],
        );
        assert.deepEqual(
          { text: textOf(content), calls, tokens: [promptTokens(usage), usage.cacheReadTokens] },
          expected,
        );
        assert.ok(usage.outputTokens >= output);
        if (states.length === 0) return;
        await replay(exchange, [user("Go"), ...answered(content, "More")]);
        assert.equal(states.filter((state: string) => !received.includes(JSON.stringify(state))).length, 0);
      });
    });
  }

  it("gives each error its kind, in the service's own words", async () => {
    const errors = all.filter((one) => one.status !== 200 || hasFailed(one));
    await forEach(errors, 15, async (exchange) => {
      const { message } = eventsIn(exchange).findLast((event) => event.error)?.error ?? {};
      // OpenRouter ends a reply that reached its limit with an error, after the reply itself.
      if (message === "Token limit reached")
        return assert.equal((await answerOf(replay(exchange))).stopReason, "max_tokens");
      const fault = await faultIn(replay(exchange));
      const refusal = /image_url|file type/.test(message)
        ? "attachment"
        : /'reasoning'/.test(message)
          ? "signature"
          : "lasting";
      assert.equal(fault.kind, { 200: "broken", 429: "busy" }[exchange.status] ?? refusal, fault.message);
      if (fault.kind !== "busy" && message)
        assert.ok(fault.message.includes(message.slice(0, 30)), fault.message);
    });
  });

  it("has the stand-in accept what OpenAI and Google accepted", async () => {
    const hosts = ["api.openai.com", "generativelanguage.googleapis.com"];
    // The stand-in stores nothing and runs no tools of its own, and it takes no audio and no uploaded files.
    const beyond =
      /"(previous_response_id|conversation|file_id|input_audio|item_reference|compaction|tool_search\w*|additional_tools|toolCall|executableCode|\w+_search_call|code_interpreter_call|image_generation_call|mcp_call)"/;
    const isFunction = (tool: any) =>
      tool.type === "function" || Object.keys(tool).join() === "functionDeclarations";
    const accepted = all.filter(
      ({ url: { hostname, pathname }, status, request }) =>
        hosts.includes(hostname) &&
        !pathname.includes("/openai/") &&
        status === 200 &&
        !beyond.test(JSON.stringify(request)) &&
        [request.tools ?? []].flat().every(isFunction),
    );
    const signatures = accepted.flatMap(({ request }) =>
      [...JSON.stringify(request).matchAll(/"(?:encrypted_content|thought_?[sS]ignature)":"([^"]+)"/g)].map(
        ([, state]) => state!,
      ),
    );
    const api = await standIn(() => "Hi", { signatures, keepRequests: false });
    await forEach(accepted, 300, async ({ url: { pathname, search }, request }) => {
      const headers = { authorization: `Bearer ${KEY}`, "x-goog-api-key": KEY };
      const response = await fetch(api.url + pathname + search, {
        method: "POST",
        headers,
        body: JSON.stringify(request),
      });
      const said = await response.text();
      assert.equal(response.status, 200, said);
    });
  });
});
