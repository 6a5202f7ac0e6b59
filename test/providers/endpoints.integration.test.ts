// Whole sessions against endpoints and networks that are not as Anthropic's own.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request as forward, type RequestListener } from "node:http";
import { createServer } from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { crc32 } from "node:zlib";
import { createFetch } from "../../src/platform/network/fetch.js";
import { baseUrlOf, PROTOCOLS, type Target } from "../support/adapters.js";
import { resultsOf, spawn } from "../support/dispatching.js";
import { folder, until } from "../support/scratch.js";
import { listen, proxyTo, serve } from "../support/servers.js";
import { Story, type StoryOptions } from "../support/session.js";
import {
  byPrompt,
  call,
  drop,
  hang,
  httpError,
  say,
  standIn,
  withoutUsage,
  type StandIn,
  type Step,
} from "../support/stand-in.js";

const dispatching = (...steps: Step[]) =>
  byPrompt({ Begin: [call("Agent", spawn("Dig")), resultsOf], Dig: steps });

function on({ api, model }: Target, url: string): StoryOptions {
  const providers = { mine: { api, baseUrl: baseUrlOf({ api }, url), apiKeyEnv: "MY_KEY" } };
  return { env: { MY_KEY: "some-key" }, settings: { model: `mine:${model}`, providers } };
}

const leadingTo =
  (api: StandIn): RequestListener =>
  (incoming, response) => {
    const { url, method, headers } = incoming;
    const onward = forward(api.url + url, { method, headers }, (answer) => {
      answer
        .on("error", () => response.destroy())
        .pipe(response.writeHead(answer.statusCode!, answer.headers));
    });
    response.on("close", () => onward.destroy());
    incoming.pipe(onward.on("error", () => response.destroy()));
  };
const unused = () => assert.fail("This stand-in is not the endpoint.");

describe("endpoints", () => {
  for (const target of PROTOCOLS) {
    it(`${target.name}: a reply has no usage, so its cost is an estimate that is not below the bill`, async () => {
      const api = await standIn(({ turns }) => [
        turns === 0 ? call("Glob", { pattern: "*" }) : "Done.",
        withoutUsage(),
      ]);
      const { end, tree } = await Story.run("Begin", unused, on(target, api.url));
      assert.deepEqual([end.status, end.result, api.requests.length], ["completed", "Done.", 2]);
      assert.ok(end.costUsd >= api.billed && api.billed > 0 && tree.estimatedUsd === end.costUsd);
    });
  }

  it("compacts when a full context is reported in other words", async () => {
    const full = httpError(400, {
      message: "request (33000 tokens) exceeds the available context size (32768 tokens)",
    });
    const story = await Story.run("Begin", ({ turns, firstText, lastText }) => {
      if (lastText.includes("Write that summary now")) return "My notes.";
      if (firstText.includes("My notes.")) return "Done.";
      return turns === 0 ? call("Glob", { pattern: "*" }) : full;
    });
    assert.equal(story.end.result, "Done.");
  });

  it("gives a gateway its token in x-api-key, and the custom headers of the settings, from every thread", async () => {
    const api = await standIn(dispatching("Found."));
    const gateway = await serve((request, response) => {
      const { "x-api-key": token, "x-team": team, "x-route": route } = request.headers;
      if (token === "the-token" && team === "blue" && route === "a: b")
        return leadingTo(api)(request, response);
      response.writeHead(401).end();
    });
    const env = { ANTHROPIC_CUSTOM_HEADERS: "X-Team: blue\r\n\r\nX-Route: a: b\r\n" };
    const HOME = folder({ ".claude/settings.json": JSON.stringify({ env }) });
    const story = await Story.run("Begin", unused, {
      env: {
        HOME,
        USERPROFILE: HOME,
        ANTHROPIC_BASE_URL: gateway,
        ANTHROPIC_API_KEY: "",
        ANTHROPIC_AUTH_TOKEN: "the-token",
      },
    });
    assert.match(story.end.result, /Found\./);
    assert.deepEqual(
      story.all("request.ended").flatMap(({ fault }) => fault ?? []),
      [],
    );
  });

  it("gives a gateway an API key in x-api-key too, also when a custom header has taken Authorization", async () => {
    for (const ANTHROPIC_CUSTOM_HEADERS of ["", "Authorization: Basic abc"]) {
      const { api } = await Story.run("Begin", () => "Done.", { env: { ANTHROPIC_CUSTOM_HEADERS } });
      const { authorization, "x-api-key": key } = api.requests[0]!.headers;
      assert.deepEqual(
        [key, authorization],
        [api.apiKey, ANTHROPIC_CUSTOM_HEADERS ? "Basic abc" : `Bearer ${key}`],
      );
    }
  });

  it("backs off and retries, at no cost, when Bedrock reports throttling inside the stream", async () => {
    /** A message of AWS's event stream: its lengths, headers and payload, with two checksums. */
    function frame(headers: Record<string, string>, payload: object) {
      const word = (value: number) => Buffer.from(value.toString(16).padStart(8, "0"), "hex");
      const head = Buffer.concat(
        Object.entries(headers).flatMap(([name, value]) => [
          Buffer.of(name.length),
          Buffer.from(name),
          Buffer.of(7, 0, value.length),
          Buffer.from(value),
        ]),
      );
      const body = Buffer.from(JSON.stringify(payload));
      const lengths = Buffer.concat([word(16 + head.length + body.length), word(head.length)]);
      const all = Buffer.concat([lengths, word(crc32(lengths)), head, body]);
      return Buffer.concat([all, word(crc32(all))]);
    }
    const api = await standIn(() => "Done.");
    let throttles = 3;
    const baseUrl = await serve(async (request, response) => {
      const { anthropic_version, ...body } = JSON.parse(await text(request));
      response.writeHead(200, { "content-type": "application/vnd.amazon.eventstream" });
      if (throttles-- > 0) {
        const message = "Too many tokens, please wait before trying again.";
        return response.end(
          frame({ ":message-type": "exception", ":exception-type": "throttlingException" }, { message }),
        );
      }
      const reply = await fetch(`${api.url}/v1/messages`, {
        method: "POST",
        headers: { "x-api-key": "key", "anthropic-version": anthropic_version },
        body: JSON.stringify({ ...body, model: "claude-sonnet-5-5", stream: true }),
      });
      for (const [, event] of (await reply.text()).matchAll(/^data: (.*)$/gm))
        response.write(
          frame(
            { ":message-type": "event", ":event-type": "chunk" },
            { bytes: Buffer.from(event!).toString("base64") },
          ),
        );
      response.end();
    });
    const story = await Story.run("Begin", unused, {
      env: { AWS_BEARER_TOKEN_BEDROCK: "token" },
      settings: { provider: "bedrock", baseUrl },
    });
    assert.deepEqual([story.end.result, story.tree.estimatedUsd], ["Done.", 0]);
    assert.deepEqual(
      story.all("request.ended").map(({ fault }) => fault),
      [...Array(3).fill("The rate limit is reached"), undefined],
    );
    assert.ok(story.all("agent.state").some(({ hold }) => hold?.cause === "rate-limit"));
  });

  describe("a proxy and a certificate authority of the operating system's", () => {
    let dir: string;
    before(() => {
      dir = folder();
      const make =
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
      execFileSync("openssl", make.split(" "), { cwd: dir, stdio: "ignore" });
    });
    async function behindTls(api: StandIn) {
      const [key, cert] = ["key", "cert"].map((name) => readFileSync(join(dir, name)));
      return `https://127.0.0.1:${await listen(createServer({ key, cert }, leadingTo(api)))}`;
    }
    const nodesFetch = fetch;
    afterEach(() => (globalThis.fetch = nodesFetch));

    /** As an editor does, this gives the host thread's fetch alone the proxy and the authority. */
    async function inEditor(api: StandIn, target: Target) {
      const url = await behindTls(api);
      const proxy = await proxyTo(url);
      globalThis.fetch = await createFetch({ proxy: proxy.url, certificates: [join(dir, "cert")], env: {} });
      const editor = { unsavedFiles: () => [], diagnostics: async () => [] };
      return { proxy, story: await Story.open(unused, { ...on(target, url), editor }) };
    }

    for (const target of [PROTOCOLS[0], PROTOCOLS[3]]) {
      it(`${target.name}: workers use them, as the editor's host does, and see errors as they are`, async () => {
        const flaky: Step = (_, { attempt }) =>
          [httpError(429, { retryAfter: 0 }), [say("Lost."), drop()]][attempt - 1] ?? "Fündig 🧵";
        const { story, proxy } = await inEditor(await standIn(dispatching(flaky)), target);
        assert.match((await story.finish("Begin")).result, /Fündig 🧵/);
        assert.ok(story.all("agent.started").at(-1)!.threadId! > 0 && proxy.seen.length > 0);
        const faults = story.all("request.ended").flatMap(({ fault }) => fault ?? []);
        assert.match(faults.join("\n"), /^The rate limit is reached\nThe reply from .* broke off/);
      });
    }

    it("hangs up a worker's request when its agent is stopped", async () => {
      const api = await standIn(dispatching(hang));
      const { story } = await inEditor(api, PROTOCOLS[1]);
      await story.say("Begin");
      const { hungUp } = (await until(() => api.requests[1]))!;
      await story.session.close("interrupt");
      if (!hungUp.aborted) await once(hungUp, "abort");
      assert.equal(api.requests[1]!.outcome, "hung-up");
    });

    it("trusts the system's authorities outside the editor too, and no others", async () => {
      const options = on(PROTOCOLS[2], await behindTls(await standIn(dispatching("Found."))));
      const trusted = await Story.run("Begin", unused, {
        ...options,
        env: { ...options.env, SSL_CERT_FILE: join(dir, "cert") },
      });
      assert.match(trusted.end.result, /Found\./);
      assert.match((await Story.run("Begin", unused, options)).end.result, /No secure connection/);
    });
  });
});
