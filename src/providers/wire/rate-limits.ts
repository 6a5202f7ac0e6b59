const LONGEST_HOLD_MS = 300_000;
const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

const bounded = (ms: number): number | undefined =>
  Number.isNaN(ms) ? undefined : Math.min(Math.max(ms, 0), LONGEST_HOLD_MS);

/** The time until a reset, which services give as a duration ("6m0s"), in seconds, as a Unix time or as a date. */
function waitIn(value: string | null | undefined): number {
  if (!value) return NaN;
  if (/^([\d.]+(ms|s|m|h))+$/.test(value))
    return [...value.matchAll(/([\d.]+)([a-z]+)/g)].reduce(
      (sum, [, amount, unit = ""]) => sum + Number(amount) * (UNIT_MS[unit] ?? NaN),
      0,
    );
  const number = Number(value);
  if (Number.isNaN(number)) return Date.parse(value) - Date.now();
  if (number > 1e12) return number - Date.now();
  return number > 1e9 ? number * 1000 - Date.now() : number * 1000;
}

/** For each limit, the headers that say what is left of it and when it resets: Anthropic's, OpenAI's, OpenRouter's. */
const LIMITS = [
  ...["requests", "tokens", "input-tokens", "output-tokens"].map((limit) => `anthropic-ratelimit-${limit}-*`),
  "x-ratelimit-*-requests",
  "x-ratelimit-*-tokens",
  "x-ratelimit-*",
].map((name) => ({ remaining: name.replace("*", "remaining"), reset: name.replace("*", "reset") }));

/** How long until every rate limit that is used up has been reset. */
export function rateLimitResetMs(headers: Headers): number | undefined {
  const waits = LIMITS.filter(({ remaining }) => headers.get(remaining) === "0")
    .map(({ reset }) => waitIn(headers.get(reset)))
    .filter((ms) => ms > 0);
  return waits.length > 0 ? bounded(Math.max(...waits)) : undefined;
}

/** How long a refusal asks to wait. Gemini says it only in the error's body, and so does OpenAI within a stream. */
export function retryAfterMs(headers: Headers | undefined, body: string): number | undefined {
  const exact = headers?.get("retry-after-ms");
  const inBody = /(?:"retryDelay":"|(?:try again|retry) in )((?:[\d.]+(?:ms|s|m|h))+)\b/i.exec(body)?.[1];
  return (
    bounded(waitIn(exact ? `${exact}ms` : headers?.get("retry-after"))) ??
    bounded(waitIn(inBody)) ??
    (headers && rateLimitResetMs(headers))
  );
}
