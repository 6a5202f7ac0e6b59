import assert from "node:assert/strict";
import { gzipSync } from "node:zlib";
import type { Gate } from "../../../src/kernel/permissions/gate.js";
import { isPublicAddress } from "../../../src/platform/network/addresses.js";
import { emptyTree } from "../../../src/protocol/tree.js";
import { until } from "../../support/scratch.js";
import { proxyTo, serve } from "../../support/servers.js";
import { hostBench } from "../../support/tool-bench.js";

const PAGE = `<html><head><style>p{}</style><script>if (a<b) alert("x")</script></head><body><h1>Caf\xe9</h1>
  <p>See <a href="/docs">snake_case</a>.</p><pre><code>let a;</code></pre>
  <table><tr><th>a</th><th>b</th></tr><tr><td>1</td><td>2</td></tr></table></body></html>`;

describe("WebFetch", () => {
  let site: string;
  let byName: string;
  let visits: string[];
  beforeEach(() => (visits = []));
  before(async () => {
    site = await serve(({ url = "" }, response) => {
      visits.push(url);
      const redirects: Record<string, string> = {
        "/old": "/text",
        "/away": `${byName}/text`,
        "/loop": "/loop",
      };
      const send = (type: string, body: Buffer | string, more = {}) =>
        response.writeHead(200, { "content-type": type, ...more }).end(body);
      if (redirects[url]) response.writeHead(302, { location: redirects[url] }).end();
      else if (url === "/page") send("text/html; charset=iso-8859-1", Buffer.from(PAGE, "latin1"));
      else if (url === "/text") send("text/plain", "<plain>");
      else if (url === "/paper") send("application/pdf", "%PDF-1.4\n");
      else if (url === "/huge")
        send("text/plain", gzipSync(Buffer.alloc(11e6, "a")), { "content-encoding": "gzip" });
      else if (url !== "/silent") response.writeHead(404).end("No such page");
    });
    byName = site.replace("127.0.0.1", "localhost");
  });

  function fetch(
    url: string,
    { allow = ["WebFetch(domain:127.0.0.1)"], gate = {} as Partial<Gate>, env = {} } = {},
    context = {},
  ) {
    return hostBench({ tree: { ...emptyTree, allow }, gate, env }).call("WebFetch", { url }, context);
  }

  it("turns a page into Markdown, and leaves other text as it is", async () => {
    const markdown = `# Café\n\nSee [snake_case](${site}/docs).\n\n\`\`\`\nlet a;\n\`\`\`\n\n| a | b |\n| 1 | 2 |`;
    assert.equal((await fetch(`${site}/page`)).text, markdown);
    assert.equal((await fetch(`${site}/text`)).text, "<plain>");
    assert.equal((await fetch(`${site}/paper`)).attachments?.[0]?.type, "document");
  });

  it("refuses a private address, by number or by name, unless a rule names that host", async () => {
    const allow = ["WebFetch", "WebFetch(domain:*)"];
    await assert.rejects(fetch(`${site}/text`, { allow }), /private address.*WebFetch\(domain:127.0.0.1\)/);
    await assert.rejects(fetch(`${byName}/text`, { allow }), /private address.*WebFetch\(domain:localhost\)/);
    assert.deepEqual(visits, []);
  });

  it("uses the proxy, and refuses private addresses there too", async () => {
    const proxy = await proxyTo(site);
    const env = { HTTP_PROXY: proxy.url };
    await assert.rejects(fetch(`${byName}/text`, { env }), /private address/);
    assert.equal((await fetch(`${site}/text`, { env })).text, "<plain>");
    assert.deepEqual(
      proxy.seen.map(({ line }) => line),
      [`GET ${site}/text`],
    );
  });

  it("asks the gate before it follows a redirect to another host", async () => {
    const gate: Partial<Gate> = {
      authorize: async ({ accesses }) => ({ allowed: false, reason: `Denied: ${JSON.stringify(accesses)}` }),
    };
    assert.equal((await fetch(`${site}/old`, { gate })).text, `[Redirected to ${site}/text]\n<plain>`);
    await assert.rejects(fetch(`${site}/away`, { gate }), /Denied: .*localhost/);
    await assert.rejects(fetch(`${site}/away`), /localhost is a private address/);
    assert.deepEqual(visits, ["/old", "/text", "/away", "/away"]);
    const allow = ["WebFetch(domain:127.0.0.1)", "WebFetch(domain:localhost)"];
    assert.match((await fetch(`${site}/away`, { allow })).text, /<plain>/);
  });

  it("reports an error page, a loop, a body that is too large and an address that is not the web's", async () => {
    assert.deepEqual(await fetch(`${site}/none`), { text: "HTTP 404\nNo such page", isError: true });
    await assert.rejects(fetch(`${site}/loop`), /more than 10 times/);
    await assert.rejects(fetch(`${site}/huge`), /over 10 MB/);
    await assert.rejects(fetch("notes.txt"), /starts with https/);
  });

  it("stops when its agent does", async () => {
    const stop = new AbortController();
    const fetching = fetch(`${site}/silent`, {}, { signal: stop.signal });
    await until(() => visits.length > 0);
    stop.abort(new Error("Stopped"));
    await assert.rejects(fetching, /Stopped/);
  });

  it("tells public addresses from the rest", () => {
    const open = ["8.8.8.8", "172.32.0.1", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"];
    const closed = [
      "0.0.0.0",
      "10.0.0.1",
      "100.64.0.1",
      "127.0.0.2",
      "169.254.1.1",
      "172.16.0.1",
      "192.168.1.1",
    ];
    closed.push(
      "224.0.0.1",
      "::",
      "::1",
      "::a00:1",
      "::ffff:10.0.0.1",
      "64:ff9b::a00:1",
      "2002:a00:1::",
      "fd00::1",
      "fe80::1",
    );
    assert.deepEqual([...open, ...closed].filter(isPublicAddress), open);
  });
});
