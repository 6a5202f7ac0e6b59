import { APIConnectionTimeoutError, APIError } from "@anthropic-ai/sdk/core/error";
import * as z from "zod";
import type { Fault } from "../../kernel/model/model.js";
import { codeOf, messageOf } from "../../platform/errors.js";
import { Secrets } from "../../platform/secrets.js";
import { oneLine } from "../../platform/text.js";

/** No connection was made, so nothing can have been charged. */
const NOT_CONNECTED = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH|UND_ERR_CONNECT_TIMEOUT)$/;
const NOT_SENT = /^(bad port$|Proxy response \(\d+\)|Proxy Authentication Required)/;
const BAD_CERTIFICATE = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY|^ERR_SSL/;
const LONGEST_HOLD_MS = 300_000;

const errorBody = z.object({ error: z.object({ type: z.string().optional(), message: z.string() }) });

/** Classifies an error, and describes it for the user. */
export function faultOf(error: unknown, baseUrl: string, secrets = new Secrets()): Fault {
  if (error instanceof APIError && (error.status !== undefined || error.error !== undefined))
    return refusalOf(error as APIError, baseUrl, secrets);
  const where = withoutSecrets(baseUrl);
  const causes = causesOf(error);
  const cause = oneLine(secrets.redact(messageOf(causes.at(-1))) || (codeOf(causes.at(-1)) ?? ""));
  const has = (codes: RegExp): boolean => causes.some((one) => codes.test(codeOf(one) ?? ""));
  if (has(BAD_CERTIFICATE))
    return setupFault(
      `No secure connection to ${where} (${cause}). Check the base URL, or add its authority to the "certificates" setting.`,
    );
  if (has(NOT_CONNECTED) || causes.some(isConnecting) || NOT_SENT.test(cause)) {
    return {
      kind: "unreachable",
      message: `Cannot reach ${where} (${cause}). Check the network, the proxy and the base URL (ANTHROPIC_BASE_URL, or the "baseUrl" setting).`,
      mayBeBilled: false,
    };
  }
  const what = error instanceof APIConnectionTimeoutError ? "stalled" : `broke off (${cause})`;
  return { kind: "broken", message: `The reply from ${where} ${what}.`, mayBeBilled: true };
}

export function isWebPage(headers: Headers | undefined): boolean {
  return /html/i.test(headers?.get("content-type") ?? "");
}

/** A fault that only the user can fix, found before any model saw the request. */
export function setupFault(message: string): Fault {
  return { kind: "lasting", message, mayBeBilled: false, needsUser: true };
}

export function webPageFault(baseUrl: string): Fault {
  return setupFault(
    `${withoutSecrets(baseUrl)} answered with a web page, not the Messages API. Check the base URL, and whether the network or a proxy wants you to sign in.`,
  );
}

function refusalOf({ status, error, headers, message }: APIError, baseUrl: string, secrets: Secrets): Fault {
  const body = errorBody.safeParse(error).data?.error;
  const said =
    !body && isWebPage(headers)
      ? "a web page, probably from a proxy or a wrong base URL"
      : oneLine(secrets.redact(body?.message ?? message), 600);
  // An error without an HTTP status arrived in the middle of the stream.
  const mayBeBilled = status === undefined;
  const fault = (kind: Fault["kind"], text: string): Fault => ({ kind, message: text, mayBeBilled });
  const forUser = (text: string): Fault => ({ ...setupFault(text), mayBeBilled });

  if (status !== undefined && status >= 300 && status < 400) {
    const target = withoutSecrets(URL.parse(headers?.get("location") ?? "", baseUrl)?.href ?? "");
    return forUser(
      `${withoutSecrets(baseUrl)} redirects to ${target}, where Skein does not send your key. If you trust that address, make it the base URL.`,
    );
  }
  if (/_spend_limit_reached/.test(JSON.stringify(error ?? ""))) {
    return forUser(
      `The account has reached its spend limit: ${said} Raise it with your provider, then resume.`,
    );
  }
  const busy = (text: string): Fault => ({ ...fault("busy", text), retryAfterMs: retryAfterMs(headers) });
  if (status === 429 || body?.type === "rate_limit_error") return busy("The rate limit is reached");
  if (status === 529 || body?.type === "overloaded_error") return busy("The service is overloaded");
  if (status === undefined || status >= 500 || status === 408 || status === 409)
    return fault("broken", `The service failed (${status ?? "in mid-reply"}): ${said}`);
  if (status === 401) {
    const text = `The API key was rejected (401: ${said}). Set a valid one in ANTHROPIC_API_KEY (a gateway's in ANTHROPIC_AUTH_TOKEN), or with "Skein: Set API Key", then resume.`;
    return { ...forUser(text), needsKey: true };
  }
  if (status === 404)
    return fault(
      "lasting",
      `${withoutSecrets(baseUrl)} answered 404: ${said}. Check the model's name and the base URL.`,
    );
  // The loop repairs these by rewriting the history. A 403 about a request's signature must not trigger that.
  const isAbout = (words: RegExp): boolean => (status === 400 || status === 422) && words.test(said);
  if (status === 413 || isAbout(/too long|context (length|limit|window)/i)) return fault("too-long", said);
  if (isAbout(/signature|thinking` block/i))
    return { ...fault("signature", said), turn: Number(/messages\.(\d+)/.exec(said)?.[1] ?? 0) };
  if (isAbout(/\b(image|pdf|document)/i)) return fault("attachment", said);
  const refused = `The service refused the request (${status}): ${said}`;
  const isAboutAccount = status === 402 || status === 403 || isAbout(/credit balance|usage limits?\b/i);
  return isAboutAccount ? forUser(refused) : fault("lasting", refused);
}

function causesOf(error: unknown): unknown[] {
  return error instanceof Error && error.cause !== undefined ? [error, ...causesOf(error.cause)] : [error];
}

/** With several addresses to try, Node gives one error for each. */
function isConnecting(error: unknown): boolean {
  if (error instanceof AggregateError) return error.errors.every(isConnecting);
  return error instanceof Error && "syscall" in error && error.syscall === "connect";
}

function withoutSecrets(url: string): string {
  const parsed = URL.parse(url);
  return parsed ? parsed.origin + parsed.pathname.replace(/\/$/, "") : "the endpoint";
}

function retryAfterMs(headers: Headers | undefined): number | undefined {
  const value = headers?.get("retry-after");
  if (!value) return headers && rateLimitResetMs(headers);
  const ms = Number.isNaN(Number(value)) ? Date.parse(value) - Date.now() : Number(value) * 1000;
  return Number.isNaN(ms) ? undefined : Math.min(Math.max(ms, 0), LONGEST_HOLD_MS);
}

/** How long until every rate limit that is used up has been reset. */
export function rateLimitResetMs(headers: Headers): number | undefined {
  const waits = ["requests", "tokens", "input-tokens", "output-tokens"]
    .filter((limit) => headers.get(`anthropic-ratelimit-${limit}-remaining`) === "0")
    .map((limit) => Date.parse(headers.get(`anthropic-ratelimit-${limit}-reset`) ?? "") - Date.now())
    .filter((ms) => ms > 0);
  return waits.length > 0 ? Math.min(Math.max(...waits), LONGEST_HOLD_MS) : undefined;
}
