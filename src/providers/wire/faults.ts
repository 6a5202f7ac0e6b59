/** Sorts every provider's errors into the few kinds that the kernel knows, and describes them for the user. */
import type { Fault } from "../../kernel/model/model.js";
import { codeOf, messageOf } from "../../platform/errors.js";
import type { Secrets } from "../../platform/secrets.js";
import { oneLine } from "../../platform/text.js";
import { retryAfterMs } from "./rate-limits.js";

/** An error that the service reported. It has no status if it arrived within the stream. */
export class ServiceError extends Error {
  override readonly name = "ServiceError";

  constructor(
    readonly body: unknown,
    readonly status?: number,
    readonly headers?: Headers,
  ) {
    super("The service reported an error.");
  }
}

/** What messages say about an endpoint. */
export interface Service {
  baseUrl: string;
  /** Such as "the Messages API". */
  api: string;
  /** Where the user sets the base URL, and the key. */
  urlSetting: string;
  keySetting: string;
}

export function namedService(
  { name, baseUrl, apiKeyEnv }: { name: string; baseUrl: string; apiKeyEnv?: string },
  api: string,
): Service {
  return {
    baseUrl,
    api,
    urlSetting: `"baseUrl" of ${name} in the "providers" setting`,
    keySetting: `for ${name} ${apiKeyEnv ? `in ${apiKeyEnv}, or ` : ""}with "Skein: Set API Key"`,
  };
}

/** No connection was made, so nothing can have been charged. */
const NOT_CONNECTED = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH|UND_ERR_CONNECT_TIMEOUT)$/;
const NOT_SENT =
  /^(bad port$|Proxy response \(\d+\)|Proxy Authentication Required|.*before secure TLS connection)/;
/** A damaged record is no fault of the set-up. It breaks off a reply that may be billed. */
const BAD_CERTIFICATE = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY|^ERR_SSL(?!.*BAD_RECORD_MAC)/;

/** Words that mean a full context whatever the status: local servers send them with a 500, or within the stream. */
const CONTEXT_FULL =
  /context[ _-]?(length|size|window|limit)|(prompt|input) (is )?too long|input token count .*exceeds|maximum (prompt|model) length|exceeds? the configured limit|prompt token count of/i;
/** How services name the size of the context in those errors. */
const CONTEXT_SIZES = [
  /"n_ctx":(\d+)|n_ctx: (\d+)/,
  /\d (?:tokens )?> (\d+)/,
  /(\d+) maximum context length/i,
  /(?:context (?:length|size|window)|prompt length|model length|tokens allowed|max input tokens|limit)(?: is| of| only|[ (=:])+(\d[\d,]*)/i,
];
/** A smaller figure was misread, and remembering it would leave no room for any request. */
const SMALLEST_CONTEXT = 512;
const NO_ATTACHMENTS =
  /\b(image|pdf|document)|multi-?modal|(?<![\w-])vision\b|file_data|content\[\]\.type|invalid message format/i;
const BAD_REASONING =
  /signature|thinking` block|invalid_encrypted_content|encrypted content .*could not|required (following|'reasoning') item|item with id 'rs_/i;

/** Classifies an error, and describes it for the user. `hasStalled` says that the caller's own time limit ended it. */
export function classify(error: unknown, service: Service, secrets: Secrets, hasStalled = false): Fault {
  if (error instanceof Error && error.name === "ServiceError")
    return refusalOf(error as ServiceError, service, secrets);
  const where = withoutSecrets(service.baseUrl);
  const causes = causesOf(error);
  const cause = oneLine(secrets.redact(messageOf(causes.at(-1))) || (codeOf(causes.at(-1)) ?? ""));
  const has = (codes: RegExp): boolean => causes.some((one) => codes.test(codeOf(one) ?? ""));
  if (has(BAD_CERTIFICATE) || (has(/^EPROTO$/) && causes.some(isConnecting)))
    return setupFault(
      `No secure connection to ${where} (${cause}). Check the base URL, or add its authority to the "certificates" setting.`,
    );
  if (has(NOT_CONNECTED) || causes.some(isConnecting) || NOT_SENT.test(cause)) {
    return {
      kind: "unreachable",
      message: `Cannot reach ${where} (${cause}). Check the network, the proxy and the base URL (${service.urlSetting}).`,
      mayBeBilled: false,
    };
  }
  const what = hasStalled || has(/^UND_ERR_(HEADERS|BODY)_TIMEOUT$/) ? "stalled" : `broke off (${cause})`;
  return { kind: "broken", message: `The reply from ${where} ${what}.`, mayBeBilled: true };
}

export function isWebPage(headers: Headers | undefined): boolean {
  return /html/i.test(headers?.get("content-type") ?? "");
}

/** A fault that only the user can fix, found before any model saw the request. */
export function setupFault(message: string): Fault {
  return { kind: "lasting", message, mayBeBilled: false, needsUser: true };
}

export function webPageFault({ baseUrl, api }: Service): Fault {
  return setupFault(
    `${withoutSecrets(baseUrl)} answered with a web page, not ${api}. Check the base URL, and whether the network or a proxy wants you to sign in.`,
  );
}

/** The message and any numeric code in an error's body. Each kind of server nests them in its own way. */
function detailsOf(body: unknown, depth = 0): { message?: string; code?: number } {
  if (typeof body === "string") return { message: body };
  if (typeof body !== "object" || body === null || depth > 4) return {};
  if (Array.isArray(body)) return detailsOf(body[0], depth + 1);
  const { error, message, detail, msg, code, metadata } = body as Record<string, unknown>;
  const inner = detailsOf(message ?? error ?? detail ?? msg, depth + 1);
  // OpenRouter's own message is only "Provider returned error".
  const upstream = (metadata as { raw?: unknown } | null | undefined)?.raw;
  return {
    message: typeof upstream === "string" ? `${inner.message ?? ""}: ${upstream}` : inner.message,
    code: inner.code ?? (/^[45]\d\d$/.test(String(code)) ? Number(code) : undefined),
  };
}

function refusalOf({ status: sent, body, headers }: ServiceError, service: Service, secrets: Secrets): Fault {
  const where = withoutSecrets(service.baseUrl);
  const json = JSON.stringify(body ?? "");
  const { message, code } = detailsOf(body);
  const said =
    typeof body !== "object" && isWebPage(headers)
      ? "a web page, probably from a proxy or a wrong base URL"
      : oneLine(secrets.redact(message ?? json), 600);
  const status = sent ?? code;
  const mayBeBilled = sent === undefined;
  const fault = (kind: Fault["kind"], text: string): Fault => ({ kind, message: text, mayBeBilled });
  const forUser = (text: string): Fault => ({ ...setupFault(text), mayBeBilled });
  const busy = (text: string): Fault => ({
    ...fault("busy", text),
    retryAfterMs: retryAfterMs(headers, json),
  });
  const tooLong = (): Fault => ({ ...fault("too-long", said), contextTokens: contextSizeIn(json) });

  if (status !== undefined && status >= 300 && status < 400) {
    const target = withoutSecrets(URL.parse(headers?.get("location") ?? "", service.baseUrl)?.href ?? "");
    return forUser(
      `${where} redirects to ${target}, where Skein does not send your key. If you trust that address, make it the base URL.`,
    );
  }
  if (/_spend_limit_reached|insufficient_quota|billing_hard_limit|budget_exceeded/.test(json))
    return forUser(
      `The account has reached its spend limit: ${said} Raise it with your provider, then resume.`,
    );
  if (status === 429 && /"quotaId":"[^"]*PerDay|\blimit: 0\b|-per-day\b/.test(json))
    return forUser(
      `The account's quota is used up: ${said} Raise it with your provider or wait, then resume.`,
    );
  // This request alone is over the limit for a minute, so no wait would help. The context itself may be larger.
  if (/^Request too large for .* per min/.test(said)) return fault("too-long", said);
  if (status === 429 || /"(rate_limit_error|rate_limit_exceeded|throttlingException)"/i.test(json))
    return busy("The rate limit is reached");
  if (status === 529 || /"(overloaded_error|server_is_overloaded|serviceUnavailableException)"/i.test(json))
    return busy("The service is overloaded");
  if (status === 503 && /overloaded|high demand/i.test(said)) return busy("The service is overloaded");
  if (status === 401 || json.includes('"API_KEY_INVALID"')) {
    const text = `The API key was rejected (${status}: ${said}). Set a valid one ${service.keySetting}, then resume.`;
    return { ...forUser(text), needsKey: true };
  }

  // The loop repairs these by rewriting the history. A 403 about a request's signature must not trigger that.
  const isInvalid = status === 400 || status === 422;
  const mayBeInvalid = isInvalid || status === undefined || status === 500;
  const isFull = CONTEXT_FULL.test(said) || json.includes('"context_length_exceeded"');
  if (status === 413 || (mayBeInvalid && isFull) || (isInvalid && /too long/i.test(said))) return tooLong();
  if ((isInvalid || (status === 404 && said.includes("'rs_"))) && BAD_REASONING.test(json))
    return { ...fault("signature", said), turn: Number(/messages\.(\d+)\.content/.exec(said)?.[1] ?? 0) };
  if (isInvalid ? NO_ATTACHMENTS.test(said) : /image input|"(invalid_image|image_parse_error)/.test(json))
    return fault("attachment", said);

  if (status === undefined || status >= 500 || status === 408 || status === 409)
    return fault("broken", `The service failed (${sent ?? "in mid-reply"}): ${said}`);
  if (status === 404 || json.includes('"model_not_found"'))
    return fault("lasting", `${where} answered ${status}: ${said}. Check the model's name and the base URL.`);
  const refused = `The service refused the request (${status}): ${said}`;
  const isAboutAccount =
    status === 402 ||
    status === 403 ||
    (isInvalid && /credit balance|usage limits?\b|"FAILED_PRECONDITION"/i.test(json));
  return isAboutAccount ? forUser(refused) : fault("lasting", refused);
}

function contextSizeIn(json: string): number | undefined {
  return CONTEXT_SIZES.map((pattern) =>
    Number(pattern.exec(json)?.slice(1).find(Boolean)?.replaceAll(",", "")),
  ).find((tokens) => tokens >= SMALLEST_CONTEXT);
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
