import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { createServer } from "node:https";
import { Socket } from "node:net";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { APIError } from "@anthropic-ai/sdk/core/error";
import { createClient, type Endpoint } from "../../../src/providers/anthropic/client.js";
import { modelIdFor } from "../../../src/providers/anthropic/cloud-model-ids.js";
import { faultOf } from "../../../src/providers/anthropic/faults.js";
import { createFetch } from "../../../src/platform/network/fetch.js";
import { folder } from "../../support/scratch.js";
import { listen, proxyTo, serve } from "../../support/servers.js";
import { standIn, steps } from "../../support/stand-in.js";

const question = {
  model: "claude-haiku-4-5",
  max_tokens: 10,
  messages: [{ role: "user" as const, content: "Hi" }],
};
const clientFor = (endpoint: Partial<Endpoint>) =>
  createClient({
    provider: "anthropic",
    certificates: [],
    streamIdleMs: 60_000,
    ...endpoint,
    env: { HOME: folder(), ...endpoint.env },
  });

/** Sends one request, and gives it back as a provider would see it. */
async function requestOf(endpoint: Partial<Endpoint>) {
  let seen: any;
  const baseUrl = await serve(async (request, response) => {
    seen = { url: request.url, headers: request.headers, body: await json(request) };
    response.writeHead(200, { "content-type": "application/json" }).end('{"type":"message"}');
  });
  await (await clientFor({ baseUrl, apiKey: "anthropic-key", ...endpoint })).messages.create(question);
  return seen;
}

describe("providers", () => {
  // Any connection but one to loopback is stopped before it is made, and fails the test.
  const { connect } = Socket.prototype;
  const strays: unknown[] = [];
  before(() => {
    Socket.prototype.connect = function (this: Socket, ...args: any[]) {
      const { host } = args.flat()[0];
      if (host === undefined || host === "127.0.0.1") return connect.apply(this, args as any);
      throw new Error(`Stray connection ${strays.push(host)}`);
    };
  });
  afterEach(() => assert.deepEqual(strays, []));
  after(() => (Socket.prototype.connect = connect));

  it("sends a gateway its token, and leaves retries to Skein", async () => {
    assert.equal(
      (await requestOf({ apiKey: undefined, authToken: "token" })).headers.authorization,
      "Bearer token",
    );
    let attempts = 0;
    const baseUrl = await serve((_, response) => response.writeHead(529).end(String(++attempts)));
    await assert.rejects((await clientFor({ baseUrl, apiKey: "key" })).messages.create(question), /529/);
    assert.equal(attempts, 1);
  });

  it("signs for Bedrock with a token, with keys or with a profile", async () => {
    const bedrock = (env: Endpoint["env"]) =>
      requestOf({ provider: "bedrock", env: { AWS_REGION: "eu-west-1", ...env } });
    const { url, headers } = await bedrock({ AWS_BEARER_TOKEN_BEDROCK: "token" });
    assert.equal(decodeURIComponent(url), "/model/global.anthropic.claude-haiku-4-5-20251001-v1:0/invoke");
    assert.equal(headers.authorization, "Bearer token");
    const keys = await bedrock({ AWS_ACCESS_KEY_ID: "FROMENV", AWS_SECRET_ACCESS_KEY: "dummy" });
    assert.match(keys.headers.authorization, /Credential=FROMENV\/\d+\/eu-west-1\/bedrock/);
    const HOME = folder({
      ".aws/credentials": "[work]\naws_access_key_id=FROMFILE\naws_secret_access_key=dummy\n",
    });
    assert.match((await bedrock({ HOME, AWS_PROFILE: "work" })).headers.authorization, /Credential=FROMFILE/);
  });

  it("calls Vertex with a token, or with a credentials file that it exchanges for one", async () => {
    const vertex = (env: Endpoint["env"]) =>
      requestOf({ provider: "vertex", env: { ANTHROPIC_VERTEX_PROJECT_ID: "p", ...env } });
    const { url, headers } = await vertex({ ANTHROPIC_VERTEX_ACCESS_TOKEN: "token" });
    assert.equal(
      url,
      "/projects/p/locations/global/publishers/anthropic/models/claude-haiku-4-5@20251001:rawPredict",
    );
    assert.equal(headers.authorization, "Bearer token");

    const token_url = await serve((_, response) =>
      response
        .writeHead(200, { "content-type": "application/json" })
        .end('{"access_token":"fresh","expires_in":3600}'),
    );
    const login = {
      type: "external_account_authorized_user",
      client_id: "a",
      client_secret: "b",
      refresh_token: "c",
      token_url,
    };
    const HOME = folder({ ".config/gcloud/application_default_credentials.json": JSON.stringify(login) });
    assert.equal((await vertex({ HOME })).headers.authorization, "Bearer fresh");
  });

  it("calls Foundry with its own key or token, never with Anthropic's", async () => {
    const { url, headers, body } = await requestOf({
      provider: "foundry",
      env: { ANTHROPIC_FOUNDRY_API_KEY: "key" },
    });
    assert.deepEqual(
      [url, headers["x-api-key"], headers.authorization, body.model],
      ["/v1/messages", "key", undefined, question.model],
    );
    const entra = await requestOf({ provider: "foundry", env: { ANTHROPIC_FOUNDRY_AUTH_TOKEN: "token" } });
    assert.equal(entra.headers.authorization, "Bearer token");
  });

  it("says what is missing, and goes looking for nothing", async () => {
    const lacks = (endpoint: Partial<Endpoint>, message: RegExp) =>
      assert.rejects(clientFor(endpoint), { name: "UsageError", message });
    await lacks({}, /ANTHROPIC_API_KEY/);
    await lacks({ provider: "bedrock" }, /AWS_BEARER_TOKEN_BEDROCK/);
    await lacks({ provider: "vertex" }, /ANTHROPIC_VERTEX_PROJECT_ID/);
    await lacks({ provider: "vertex", env: { ANTHROPIC_VERTEX_PROJECT_ID: "p" } }, /gcloud auth/);
    await lacks({ provider: "foundry" }, /ANTHROPIC_FOUNDRY_RESOURCE/);
    await lacks(
      { provider: "foundry", env: { ANTHROPIC_FOUNDRY_RESOURCE: "r" } },
      /ANTHROPIC_FOUNDRY_API_KEY/,
    );
    await lacks(
      { apiKey: "key", certificates: [join(folder(), "none.pem")] },
      /certificates setting.*none.pem/,
    );
    await lacks({ apiKey: "key", certificates: [join(folder({ der: "0" }), "der")] }, /no PEM certificate/);
    await lacks({ apiKey: "key", env: { HTTPS_PROXY: "http://me:secret@:x" } }, /^(?!.*secret).*HTTPS_PROXY/);
  });

  it("takes a refused request signature for a lasting fault, and not for one of a thinking block", () => {
    const kindOf = (status: number, message: string) =>
      faultOf(new APIError(status, { error: { message } }, undefined, new Headers()), "http://127.0.0.1")
        .kind;
    assert.equal(kindOf(403, "Signature expired"), "lasting");
    assert.equal(kindOf(431, "Header too long"), "lasting");
    assert.equal(kindOf(400, "messages.1.content.0: Invalid `signature` in `thinking` block"), "signature");
  });

  it("passes on an id that is already the provider's", () => {
    assert.equal(modelIdFor("bedrock", "claude-sonnet-5-6"), "global.anthropic.claude-sonnet-5-6");
    assert.equal(modelIdFor("bedrock", "eu.anthropic.claude-sonnet-5-6"), "eu.anthropic.claude-sonnet-5-6");
    assert.equal(modelIdFor("vertex", "claude-sonnet-5-6"), "claude-sonnet-5-6");
  });

  it("streams through the proxy of the setting or the environment, except to hosts in NO_PROXY", async () => {
    const api = await standIn(steps("Hello"));
    const proxy = await proxyTo(api.url);
    async function hops(network: Partial<Endpoint>) {
      const client = await clientFor({ baseUrl: api.url, apiKey: api.apiKey, ...network });
      assert.equal(await client.messages.stream(question).finalText(), "Hello");
      return proxy.seen.splice(0);
    }
    const [hop] = await hops({ proxy: proxy.url.replace("//", "//me:pw@") });
    assert.deepEqual(hop, { line: `POST ${api.url}/v1/messages`, authorization: `Basic ${btoa("me:pw")}` });
    assert.equal((await hops({ env: { http_proxy: new URL(proxy.url).host } })).length, 1);
    assert.equal((await hops({ env: { HTTP_PROXY: proxy.url, NO_PROXY: "a.test, 127.0.0.1" } })).length, 0);
  });

  it("charges nothing for a connection that timed out, or that a proxy turned away", async () => {
    const timeout = Object.assign(new Error("connect ETIMEDOUT"), { code: "ETIMEDOUT", syscall: "connect" });
    const errors: unknown[] = [
      new Error("Connection error.", { cause: new AggregateError([timeout, timeout]) }),
    ];
    const gate = createHttpServer((_, response) => response.writeHead(407).end());
    gate.on("connect", (_, socket) => socket.end("HTTP/1.1 407 Who are you\r\n\r\n"));
    const proxy = `http://127.0.0.1:${await listen(gate)}`;
    for (const scheme of ["http", "https"]) {
      const client = await clientFor({ baseUrl: proxy.replace("http", scheme), apiKey: "key", proxy });
      errors.push(await client.messages.create(question).catch((error) => error));
    }
    for (const error of errors) {
      const { kind, mayBeBilled, message } = faultOf(error, proxy);
      assert.deepEqual([kind, mayBeBilled], ["unreachable", false], message);
    }
  });

  it("trusts an extra certificate authority, directly and through a tunnel", async () => {
    const dir = folder();
    const make =
      "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
    execFileSync("openssl", make.split(" "), { cwd: dir, stdio: "ignore" });
    const [key, cert] = ["key", "cert"].map((name) => readFileSync(join(dir, name)));
    const url = `https://127.0.0.1:${await listen(createServer({ key, cert }, (_, response) => response.end("safe")))}`;
    const proxy = await proxyTo(url);
    const get = async (certificates: string[], env = {}) =>
      (await (await createFetch({ certificates, env }))(url)).text();
    await assert.rejects(get([]), (error: any) => /self.signed/.test(error.cause.message));
    assert.equal(await get([join(dir, "cert")]), "safe");
    assert.equal(await get([join(dir, "cert")], { HTTPS_PROXY: proxy.url }), "safe");
    assert.deepEqual(
      proxy.seen.map(({ line }) => line),
      [`CONNECT ${new URL(url).host}`],
    );
  });
});
