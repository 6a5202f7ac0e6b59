// The stand-in's rules for OpenAI's protocols and Gemini's. An adapter's tests prove little unless it refuses these.
import assert from "node:assert/strict";
import { call, standIn, think, type StandIn } from "../support/stand-in.js";

type Case = [spoil: (body: any) => unknown, refusal: RegExp];

describe("the stand-in's other protocols", () => {
  let api: StandIn;
  before(
    async () =>
      (api = await standIn(({ turns }) =>
        turns === 0 ? [think("Hm."), call("Read"), call("Read")] : "Done.",
      )),
  );
  async function post(path: string, body: object) {
    const response = await fetch(api.url + path, {
      method: "POST",
      headers: { "x-goog-api-key": "key" },
      body: JSON.stringify(body),
    });
    return { status: response.status, body: (await response.json()) as any };
  }
  async function refuses(path: string, sound: object, cases: Case[]) {
    assert.equal((await post(path, sound)).status, 200);
    for (const [spoil, refusal] of cases) {
      const body = structuredClone(sound);
      spoil(body);
      assert.match((await post(path, body)).body.error?.message ?? "accepted", refusal, String(spoil));
    }
  }
  const parameters = { type: "object", properties: {} };

  it("checks the Responses API", async () => {
    const first = {
      model: "gpt-5.2",
      input: [{ role: "user", content: "Go" }],
      tools: [{ type: "function", name: "Read", parameters }],
    };
    const { output } = (await post("/v1/responses", first)).body;
    const results = output
      .slice(1)
      .map(({ call_id }: any) => ({ type: "function_call_output", call_id, output: "Ok" }));
    await refuses("/v1/responses", { ...first, input: [...first.input, ...output, ...results] }, [
      [(body) => (body.max_tokens = 99), /Unknown parameter: 'max_tokens'/],
      [(body) => (body.max_output_tokens = 15), /max_output_tokens/],
      [
        (body) => (body.input[0].content = [{ type: "output_text", text: "Go" }]),
        /input\[0\]\.content\[0\]\.type/,
      ],
      [(body) => body.input.pop(), /No tool output found/],
      [(body) => body.input.splice(3, 1), /No tool call found/],
      [(body) => body.input.splice(1, 1), /without its required 'reasoning' item/],
      [(body) => body.input.splice(2), /without its required following item/],
      [(body) => delete body.input[2].id, /without its required following item/],
      [(body) => delete body.input[1].encrypted_content, /not persisted/],
      [(body) => (body.input[1].encrypted_content = "other"), /could not be verified/],
      [(body) => (body.tools[0].name = "x".repeat(65)), /tools\[0\]\.name/],
      [(body) => (body.tools[0].parameters.properties.list = { type: "array" }), /missing items/],
      [
        (body) => Object.assign(body, { model: "gpt-4.1", reasoning: { effort: "low" } }),
        /'reasoning.effort' is not supported/,
      ],
    ]);
  });

  it("checks Chat Completions", async () => {
    const path = "/v1/chat/completions";
    const first = {
      model: "gpt-5.2",
      messages: [{ role: "user", content: "Go" }],
      tools: [{ type: "function", function: { name: "Read", parameters } }],
    };
    const { message } = (await post(path, first)).body.choices[0];
    const results = message.tool_calls.map(({ id }: any) => ({
      role: "tool",
      tool_call_id: id,
      content: "Ok",
    }));
    await refuses(path, { ...first, messages: [...first.messages, message, ...results] }, [
      [(body) => (body.max_tokens = 99), /Use 'max_completion_tokens'/],
      [(body) => (body.stream_options = { include_usage: true }), /only allowed when 'stream'/],
      [(body) => (body.tools = []), /'tools'/],
      [(body) => delete body.tools[0].function.parameters.properties, /missing properties/],
      [
        (body) => body.messages.splice(3, 0, { role: "user", content: "Early" }),
        /did not have response messages/,
      ],
      [(body) => body.messages.splice(1, 1), /must be a response to a preceding message/],
      [(body) => (body.messages[1].tool_calls[0].id = "x".repeat(41)), /maximum length 40/],
      [(body) => (body.messages[1].tool_calls[0].function.arguments = "{"), /not valid JSON/],
      [(body) => (body.messages[1].reasoning_content = "Hm."), /messages\[1\]\.reasoning_content/],
      [
        (body) => (body.messages[2].content = [{ type: "image_url", image_url: { url: "data:," } }]),
        /messages\[2\]\.content/,
      ],
      [(body) => (body.messages[2].cache_control = { type: "ephemeral" }), /cache_control/],
    ]);
  });

  it("checks Gemini", async () => {
    const path = "/v1beta/models/gemini-3.5-flash:generateContent";
    const first = {
      contents: [{ role: "user", parts: [{ text: "Go" }] }],
      tools: [{ functionDeclarations: [{ name: "Read" }] }],
    };
    const { content } = (await post(path, first)).body.candidates[0];
    const parts = Array(2).fill({ functionResponse: { name: "Read", response: { output: "Ok" } } });
    await refuses(path, { ...first, contents: [...first.contents, content, { role: "user", parts }] }, [
      [(body) => (body.stream = true), /Unknown name/],
      [(body) => (body.contents[1].role = "assistant"), /contents\[1\]\.role/],
      [(body) => (body.contents[0].parts = []), /must not be empty/],
      [(body) => body.contents.shift(), /comes immediately after a user turn/],
      [(body) => body.contents[2].parts.pop(), /number of function response parts/],
      [(body) => body.contents.splice(1, 1), /comes immediately after a function call/],
      [(body) => delete body.contents[1].parts[0].thoughtSignature, /missing a thought_signature/],
      [(body) => (body.contents[1].parts[0].thoughtSignature = "b3RoZXI="), /Corrupted/],
      [
        (body) => (body.tools[0].functionDeclarations[0].parameters = { additionalProperties: false }),
        /Cannot find field/,
      ],
    ]);
  });

  it("caches any prefix for older models, and only at breakpoints for the newest, where a write is billed", async () => {
    async function second(model: string, mark: object = {}) {
      for (const text of ["One", "Two"]) {
        const content = [
          { type: "input_text", text: "word ".repeat(2000), ...mark },
          { type: "input_text", text },
        ];
        await post("/v1/responses", { model, input: [{ role: "user", content }] });
      }
      const { usage, inputCostUsd } = api.requests.at(-1)!;
      return [
        usage.input_tokens,
        usage.cache_read_input_tokens,
        usage.cache_creation_input_tokens,
        Math.round(inputCostUsd * 1e7),
      ];
    }
    assert.deepEqual(await second("gpt-4.1"), [77, 19 * 128, 0, 77 * 20 + 19 * 128 * 5]);
    assert.deepEqual(await second("gpt-6-sol"), [0, 0, 2509, 2509 * 25]);
    assert.deepEqual(await second("gpt-6-astra", { prompt_cache_breakpoint: { mode: "explicit" } }), [
      0,
      2504,
      5,
      2504 * 10 + 5 * 125,
    ]);
  });
});
