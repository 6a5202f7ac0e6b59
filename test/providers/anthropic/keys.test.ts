import assert from "node:assert/strict";
import type { IncomingHttpHeaders } from "node:http";
import fc from "fast-check";
import { keysIn, Secrets } from "../../../src/platform/secrets.js";
import type { Endpoint } from "../../../src/providers/anthropic/client.js";
import { chooseCredentials } from "../../../src/providers/anthropic/credentials.js";
import { listModels } from "../../../src/providers/anthropic/list-models.js";
import { connectModel } from "../../../src/providers/anthropic/provider.js";
import { serve } from "../../support/servers.js";

const KEY = "sk-ant-made-up-0123456789";
const endpointAt = (baseUrl: string, more: Partial<Endpoint> = {}): Endpoint => ({
  provider: "anthropic",
  certificates: [],
  streamIdleMs: 60_000,
  env: {},
  apiKey: KEY,
  baseUrl,
  ...more,
});
const ask = (endpoint: Endpoint) =>
  connectModel(endpoint).attempt(
    { model: "claude-sonnet-5-5", messages: [{ role: "user", content: "Hi" }] },
    10,
    { onStart() {}, onText() {} },
    new AbortController().signal,
  );
const keyIn = (headers: IncomingHttpHeaders) =>
  headers.authorization?.replace("Bearer ", "") ?? headers["x-api-key"];
async function recorder() {
  const seen: IncomingHttpHeaders[] = [];
  const url = await serve(({ headers }, response) => {
    seen.push(headers);
    response.writeHead(200, { "content-type": "application/json" }).end('{"data":[]}');
  });
  return { url, seen };
}

describe("where a key goes", () => {
  const gateway = "https://gateway.example";
  const url = { ANTHROPIC_BASE_URL: gateway };
  const [key, token] = [{ ANTHROPIC_API_KEY: "key" }, { ANTHROPIC_AUTH_TOKEN: "token" }];
  const cases = [
    ["a gateway's token beats the shell's key", gateway, undefined, [{ ...url, ...token }, key], "token"],
    ["a gateway's token beats the editor's key", gateway, "given", [token, {}], "token"],
    ["a gateway's own key beats a stray token", gateway, undefined, [{ ...url, ...key }, token], "key"],
    ["Anthropic gets the key", undefined, undefined, [{}, { ...key, ...token }], "key"],
    ["Anthropic does not get a gateway's token", undefined, undefined, [{ ...url, ...token }], undefined],
    [
      "one gateway does not get another's key",
      "https://b.example",
      undefined,
      [{ ...url, ...key }],
      undefined,
    ],
    ["a gateway with no token gets the key", gateway, undefined, [url, key], "key"],
    ["the editor's key beats the shell's", gateway, "given", [{ ...url, ...key }], "given"],
  ] as const;
  for (const [name, baseUrl, given, sources, sent] of cases) {
    it(name, () => {
      const { apiKey, authToken } = chooseCredentials(baseUrl, given, sources);
      assert.equal(authToken ?? apiKey, sent);
    });
  }

  it("does not follow a redirect to another origin, with a request or the list of models", async () => {
    const other = await recorder();
    const baseUrl = await serve((request, response) =>
      response.writeHead(307, { location: other.url + request.url }).end(),
    );
    const attempt = await ask(endpointAt(baseUrl));
    assert.ok("fault" in attempt && attempt.fault.message.includes(`redirects to ${other.url}`));
    assert.equal(other.seen.length, 0);
    await listModels(endpointAt(baseUrl));
    assert.ok(!JSON.stringify(other.seen).includes(KEY));
  });

  it("follows a redirect within the endpoint", async () => {
    const keys: unknown[] = [];
    const baseUrl = await serve(({ url: path, headers }, response) => {
      if (path !== "/moved") return response.writeHead(308, { location: "/moved" }).end();
      keys.push(keyIn(headers));
      return response.writeHead(500).end();
    });
    await ask(endpointAt(baseUrl));
    assert.deepEqual(keys, [KEY]);
  });
});

describe("redacting keys", () => {
  it("takes credentials from the environment, but no path, placeholder or other variable", () => {
    const env = {
      ANTHROPIC_API_KEY: "ollama",
      ANTHROPIC_AUTH_TOKEN: ` ${KEY}\n`,
      ANTHROPIC_CUSTOM_HEADERS: "X-Team: platform-engineering\nAuthorization: Bearer header-token-0123",
      AWS_SECRET_ACCESS_KEY: "aws-secret-0123456",
      AWS_WEB_IDENTITY_TOKEN_FILE: "/var/run/secrets/token",
      OTHER_TOKEN: "the-project's-own-token",
    };
    assert.deepEqual(new Secrets(keysIn(env, "bedrock")).all, [
      KEY,
      "aws-secret-0123456",
      "header-token-0123",
    ]);
  });

  it("gives the same text however it is cut into chunks", () => {
    const keys = [KEY, `${KEY}-longer`, "abababababab"];
    const secrets = new Secrets(keys);
    const piece = fc.constantFrom(...keys, KEY.slice(0, 9), "ab", "s", " ", "-long", "é");
    fc.assert(
      fc.property(
        fc.array(piece),
        fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 }),
        (pieces, sizes) => {
          const text = pieces.join("");
          const stream = secrets.redactStream();
          let clean = "";
          for (let at = 0, n = 0; at < text.length; n++)
            clean += stream.write(text.slice(at, (at += sizes[n % sizes.length]!)));
          clean += stream.end();
          assert.equal(clean, secrets.redact(text));
          assert.ok(keys.every((key) => !clean.includes(key)));
        },
      ),
      { seed: 13, numRuns: 1000 },
    );
  });

  it("finds a key that JSON escapes", () => {
    const odd = 'with"quote\\and-slash';
    assert.deepEqual(new Secrets([odd]).redactData({ a: [`<${odd}>`] }), { a: ["<[redacted]>"] });
  });
});
