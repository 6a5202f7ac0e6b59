import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { isIP, type LookupFunction } from "node:net";
import { MIMEType } from "node:util";
import { Worker } from "node:worker_threads";
import { fetch, type Response } from "undici";
import type { ToolResult } from "../../kernel/tools/tool.js";
import { asset } from "../../platform/assets.js";
import { abortable, timeLimit } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import { isPublicAddress } from "../../platform/network/addresses.js";
import { hasProxy, openDispatcher, type Network } from "../../platform/network/fetch.js";
import { attachmentOf, collectUpTo, PDF_BYTES } from "../files/index.js";
import type { MarkdownPage } from "./markdown-worker.js";

const TIMEOUT_MS = 60_000;
const HEADERS = { "user-agent": "Skein", accept: "text/markdown, text/html;q=0.9, */*;q=0.8" };

/** One request. A redirect is not followed, since its target must pass the gate first. */
export async function getPage(
  network: Network,
  url: URL,
  mayBePrivate: boolean,
  signal: AbortSignal,
): Promise<ToolResult | { redirect: string }> {
  const host = url.hostname.replace(/^\[|\]$/g, "");
  if (!mayBePrivate && isIP(host)) assertPublic(url, [{ address: host }]);
  // A proxy does its own lookup, which cannot be checked. It may also know names that this machine does not.
  if (!mayBePrivate && hasProxy(network))
    assertPublic(url, await lookup(host, { all: true }).catch(() => []));

  const dispatcher = await openDispatcher(network, mayBePrivate ? undefined : publicLookup(url));
  const late = timeLimit(TIMEOUT_MS, "It took more than a minute.");
  try {
    const options = { dispatcher, headers: HEADERS, signal: AbortSignal.any([signal, late.signal]) };
    const response = await fetch(url, { ...options, redirect: "manual" });
    const redirect = response.headers.get("location");
    if (redirect && response.status >= 300 && response.status < 400) return { redirect };
    const page = await readPage(response, url, options.signal);
    return response.ok
      ? page
      : { text: `HTTP ${response.status}\n${page.text.slice(0, 2000)}`, isError: true };
  } catch (error) {
    const cause = error instanceof TypeError && error.cause ? error.cause : error;
    const first: unknown = cause instanceof AggregateError ? cause.errors[0] : cause;
    throw new Error(`Could not fetch ${url.href}: ${messageOf(first)}`, { cause: error });
  } finally {
    late.cancel();
    await dispatcher.destroy();
  }
}

/** Checks the very addresses that the socket will use, so that DNS cannot change between the check and the connection. */
function publicLookup(url: URL): LookupFunction {
  return (host, options, callback) => {
    lookup(host, { ...options, all: true })
      .then((found) => {
        assertPublic(url, found);
        callback(null, options.all ? found : (found[0]?.address ?? ""), found[0]?.family);
      })
      .catch((error: Error) => callback(error, []));
  };
}

function assertPublic({ hostname }: URL, found: { address: string }[]): void {
  if (found.every(({ address }) => isPublicAddress(address))) return;
  throw new Error(
    `${hostname} is a private address. The user can allow it with the rule WebFetch(domain:${hostname}).`,
  );
}

/** Converts a page in a separate thread, because that can take seconds and the host's thread is the editor's. */
async function convert(html: string, url: URL, signal: AbortSignal): Promise<MarkdownPage> {
  const worker = new Worker(asset("markdown-worker.js"), {
    workerData: { html, url: url.href },
    execArgv: [],
    resourceLimits: { maxOldGenerationSizeMb: 512 },
  });
  try {
    const [page] = (await abortable(once(worker, "message"), signal)) as [MarkdownPage];
    return page;
  } finally {
    await worker.terminate();
  }
}

async function readPage(response: Response, url: URL, signal: AbortSignal): Promise<ToolResult> {
  const body = response.body ? await collectUpTo(response.body, PDF_BYTES) : Buffer.alloc(0);
  if (!body) throw new Error("It is over 10 MB. Download it with a command.");
  const { essence, params } = new MIMEType(
    response.headers.get("content-type")?.split(",")[0] || "text/plain",
  );
  const attachment = essence.startsWith("text/") ? undefined : attachmentOf(body);
  if (attachment) return { text: url.href, attachments: [attachment] };
  const text = new TextDecoder(params.get("charset") ?? "utf-8").decode(body);
  if (text.includes("\0")) throw new Error(`It is binary (${essence}). Download it with a command.`);
  if (!essence.includes("html")) return { text: text || "The page is empty." };
  const page = await convert(text, url, signal);
  const shown = page.text || "The page has no text. It may need JavaScript, which is not run.";
  return { text: page.isWhole ? shown : `[Only the first megabyte of this page was read.]\n${shown}` };
}
