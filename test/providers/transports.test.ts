// The two ways in which a model request leaves without Node's fetch: node:http, and a worker's relay to its host.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import type { Server } from "node:http";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { MessageChannel } from "node:worker_threads";
import { lazyFetch } from "../../src/platform/network/fetch.js";
import { relayedFetch, serveFetch } from "../../src/platform/network/relay.js";
import { attempt, connect, faultIn, PROTOCOLS, user } from "../support/adapters.js";
import { folder } from "../support/scratch.js";
import { listen, serve } from "../support/servers.js";

const [messages, , chat] = PROTOCOLS;
const request = { model: "some-model", messages: [user("Go")] };

/** A server that does this when a client first writes to it. */
async function rawServer(answer: (socket: Socket) => void) {
  const server = createServer((socket) =>
    socket.on("error", () => undefined).once("data", () => answer(socket)),
  );
  return `127.0.0.1:${await listen(server as Server)}`;
}

describe("the transports of model requests", () => {
  for (const target of [messages, chat]) {
    it(`${target.name}: nothing is charged if no secure connection is made`, async () => {
      const plain = await serve((_, response) => response.end());
      const wrong = await faultIn(attempt(connect(target, plain.replace("http", "https")), request));
      assert.deepEqual([wrong.mayBeBilled, wrong.needsUser], [false, true], wrong.message);
      assert.match(wrong.message, /^No secure connection/);

      for (const close of ["end", "resetAndDestroy"] as const) {
        if (target === chat && close === "resetAndDestroy") continue;
        const closing = await rawServer((socket) => socket[close]());
        const { kind, mayBeBilled } = await faultIn(attempt(connect(target, `https://${closing}`), request));
        assert.deepEqual([kind, mayBeBilled], ["unreachable", false], close);
      }
    });
  }

  it("reads a stream as it arrives, whatever type a gateway gives it", async () => {
    const event = { type: "message_start", message: { content: [], usage: { input_tokens: 1 } } };
    const url = await serve((_, response) => {
      response.writeHead(200, { "content-type": "text/plain" });
      response.write(`event: message_start\ndata: ${JSON.stringify(event)}\n\n`);
    });
    const stop = new AbortController();
    const provider = connect(messages, url, { streamIdleMs: 5000 });
    await attempt(provider, request, { signal: stop.signal, onStart: () => stop.abort() });
    assert.ok(stop.signal.aborted);
  });

  it("keeps a refusal's status when its body is cut off, and asks for no compression", async () => {
    let encoding: unknown;
    const url = await serve((incoming, response) => {
      encoding = incoming.headers["accept-encoding"];
      response.writeHead(429, { "content-length": 100 }).write("{", () => response.socket!.end());
    });
    const { kind, mayBeBilled } = await faultIn(attempt(connect(messages, url), request));
    assert.deepEqual([kind, mayBeBilled, encoding], ["busy", false, "identity"]);
  });

  it("relays any status line without ending the worker", async () => {
    const { port1, port2 } = new MessageChannel();
    serveFetch(port1, fetch);
    const send = relayedFetch(port2);
    const answering = async (line: string) =>
      `http://${await rawServer((socket) => socket.end(`HTTP/1.1 ${line}\r\ncontent-length: 0\r\n\r\n`))}`;
    try {
      assert.equal((await send(await answering("403 Доступ запрещён"))).status, 403);
      await assert.rejects(send(await answering("999 Blocked")), /status 999/);
    } finally {
      port2.close();
    }
  });

  it("reads a certificate file again once the user has put it in place", async () => {
    const file = join(folder(), "authority.pem");
    const send = lazyFetch({ certificates: [file], env: {} });
    const url = await serve((_, response) => response.end("Hello"));
    await assert.rejects(send(url), /cannot be read/);
    writeFileSync(file, rootCertificates[0]!);
    assert.equal(await (await send(url)).text(), "Hello");
  });
});
