import assert from "node:assert/strict";
import type { IncomingHttpHeaders } from "node:http";
import { clientFor } from "../../../src/drivers/managed/client.js";
import { defaultSettings } from "../../../src/kernel/setup/settings.js";
import type { Endpoint } from "../../../src/providers/anthropic/index.js";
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

describe("the Managed Agents client", () => {
  it("keeps a gateway's token from the remote service", async () => {
    const [{ url: baseUrl }, service] = [await recorder(), await recorder()];
    const settings = { ...defaultSettings, remoteUrl: service.url };
    await (await clientFor(endpointAt(baseUrl, { authToken: "token" }), settings)).beta.environments.list();
    assert.deepEqual(service.seen.map(keyIn), [KEY]);
    await assert.rejects(
      clientFor(endpointAt(baseUrl, { authToken: "token", apiKey: undefined }), settings),
      /goes only to the base URL/,
    );
  });

  it("gives the remote service a new key from the next request on", async () => {
    const service = await recorder();
    let apiKey = KEY;
    const client = await clientFor(endpointAt(service.url), defaultSettings, () => ({ apiKey }));
    await client.beta.environments.list();
    apiKey = "a-new-key";
    await client.beta.environments.list();
    assert.deepEqual(service.seen.map(keyIn), [KEY, "a-new-key"]);
  });
});
