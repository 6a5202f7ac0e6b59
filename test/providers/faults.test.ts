import assert from "node:assert/strict";
import { Secrets } from "../../src/platform/secrets.js";
import { classify, namedService, ServiceError } from "../../src/providers/wire/index.js";

describe("errors in each service's own words", () => {
  const faultOf = (status: number | undefined, body: unknown) =>
    classify(
      new ServiceError(body, status),
      namedService({ name: "p", baseUrl: "http://127.0.0.1" }, "the API"),
      new Secrets(),
    );
  const error = (message: string, more = {}) => ({ error: { message, ...more } });

  it("finds the size of a full context", () => {
    const cases: [number | undefined, unknown, number | undefined][] = [
      [400, error("request (33000 tokens) exceeds the available context size (32768 tokens)"), 32_768],
      [
        400,
        error("the request exceeds the available context size, try increasing it", {
          n_prompt_tokens: 9000,
          n_ctx: 8192,
        }),
        8192,
      ],
      [500, error("Context size has been exceeded."), undefined],
      [400, error("prompt is too long: 210000 tokens > 200000 maximum"), 200_000],
      [
        400,
        error(
          "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000, decrease input length",
        ),
        200_000,
      ],
      [400, { message: "Input is too long for requested model." }, undefined],
      [
        400,
        error(
          "Input tokens exceed the configured limit of 272,000 tokens. Your messages resulted in 300000 tokens.",
        ),
        272_000,
      ],
      [
        400,
        {
          object: "error",
          message:
            "This model's maximum context length is 6048 tokens. However, you requested 6616 tokens (568 in the messages, 6048 in the completion).",
        },
        6048,
      ],
      [400, error("The decoder prompt (length 5000) is longer than the maximum model length of 4096."), 4096],
      [
        undefined,
        "The number of tokens to keep from the initial prompt is greater than the context length (n_keep: 9000>= n_ctx: 4096).",
        4096,
      ],
      [
        400,
        { error: "This model's maximum prompt length is 131072 but the request contains 140000 tokens." },
        131_072,
      ],
      [
        400,
        {
          message:
            "Prompt contains 40000 tokens and 0 draft tokens, too large for model with 32768 maximum context length",
        },
        32_768,
      ],
      [
        400,
        [error("The input token count exceeds the maximum number of tokens allowed 1048576.")],
        1_048_576,
      ],
      [
        429,
        error(
          "Request too large for gpt-4o in organization org-a on tokens per min (TPM): Limit 30000, Requested 40000.",
        ),
        undefined,
      ],
    ];
    for (const [status, body, size] of cases) {
      const { kind, contextTokens } = faultOf(status, body);
      assert.deepEqual([kind, contextTokens], ["too-long", size], JSON.stringify(body));
    }
  });

  it("retries, and charges for, a reply that a damaged TLS record breaks off", () => {
    const cause = Object.assign(new Error("No"), { code: "ERR_SSL_DECRYPTION_FAILED_OR_BAD_RECORD_MAC" });
    const service = namedService({ name: "p", baseUrl: "https://127.0.0.1" }, "the API");
    const { kind, mayBeBilled } = classify(new TypeError("terminated", { cause }), service, new Secrets());
    assert.deepEqual([kind, mayBeBilled], ["broken", true]);
  });

  it("tells the other kinds apart", () => {
    const cases: [number | undefined, unknown, string][] = [
      [500, error("context deadline exceeded"), "broken"],
      [429, { message: "Too many tokens, please wait before trying again." }, "busy"],
      [429, error("You exceeded your current quota.", { code: "insufficient_quota" }), "for the user"],
      [402, error("Insufficient credits"), "for the user"],
      [
        400,
        error("User location is not supported for the API use.", { status: "FAILED_PRECONDITION" }),
        "for the user",
      ],
      [404, error("No endpoints found that support image input"), "attachment"],
      [500, error("image input is not supported - hint: you may need to provide the mmproj"), "attachment"],
      [400, error("registry.ollama.ai/library/llama3.2-vision:latest does not support tools"), "lasting"],
      [422, { detail: [{ msg: "Extra inputs are not permitted" }] }, "lasting"],
      [502, "Bad Gateway", "broken"],
    ];
    for (const [status, body, expected] of cases) {
      const { kind, needsUser } = faultOf(status, body);
      assert.equal(needsUser ? "for the user" : kind, expected, JSON.stringify(body));
    }
  });
});
