import { APIError } from "@anthropic-ai/sdk/core/error";
import * as z from "zod";
import { backoffMs } from "../../kernel/budget/backoff.js";
import type { Settings } from "../../kernel/setup/settings.js";
import { Semaphore, sleep } from "../../platform/async.js";
import { oneLine } from "../../platform/text.js";
import type { WaitReason } from "../../protocol/agent.js";
import { faultOf } from "../../providers/anthropic/index.js";

export interface CallOptions {
  signal: AbortSignal;
  /** Called with the reason when the call is delayed, and with undefined once it has succeeded. */
  onHold?: (hold: WaitReason | undefined) => void;
  /** The call goes ahead of those that are waiting for the rate limit. */
  isUrgent?: boolean;
  /** Which of the service's rate limits counts the call. */
  limit?: "creates" | "files" | "others";
  /** The call must not happen twice, so it is not retried once it may have arrived. */
  once?: boolean;
  attempts?: number;
}

export type SdkCall<T> = (options: { signal: AbortSignal }) => Promise<T>;

export class RemoteError extends Error {
  /**
   * - `temporary`: the retries ran out or the key was refused, and a later try may work.
   * - `unanswered`: no answer came, so the call may or may not have been carried out.
   * - `conflict`: the service refuses the call in its present state.
   * - `missing`: the service has no such resource.
   */
  constructor(
    readonly kind: "temporary" | "unanswered" | "conflict" | "missing" | "permanent",
    message: string,
  ) {
    super(message);
  }
}

export function isRemoteError(error: unknown, ...kinds: RemoteError["kind"][]): error is RemoteError {
  return error instanceof RemoteError && kinds.includes(error.kind);
}

/** A `catch` handler that swallows these kinds of error and rethrows any other. */
export function ignoring(...kinds: RemoteError["kind"][]): (error: unknown) => void {
  return (error) => {
    if (!isRemoteError(error, ...kinds)) throw error;
  };
}

const WHICH_KEY =
  "A self-hosted server takes its server API key, in SKEIN_REMOTE_KEY. The hosted service takes your Anthropic key.";

const errorBody = z.object({ error: z.object({ message: z.string() }) });

/** Makes every call to the service within its rate limits, and retries after a temporary error. */
export class ServiceRequests {
  private readonly limiters: Record<NonNullable<CallOptions["limit"]>, RateLimiter>;

  constructor(
    private readonly address: string,
    private readonly settings: () => Settings,
  ) {
    this.limiters = {
      creates: new RateLimiter(() => settings().remoteCreatesPerMinute),
      files: new RateLimiter(() => settings().remoteFileCallsPerMinute),
      others: new RateLimiter(() => settings().remoteCallsPerMinute),
    };
  }

  /** Rejects with a `RemoteError`, or with the signal's reason. */
  async call<T>(call: CallOptions, request: SdkCall<T>): Promise<T> {
    const { maxAttempts, retryDelayMs, remoteUrl } = this.settings();
    const { signal, onHold, isUrgent = false, attempts = maxAttempts } = call;
    const limiter = this.limiters[call.limit ?? "others"];
    for (let attempt = 1; ; attempt++) {
      await limiter.take(signal, isUrgent || attempt > 1);
      try {
        const answer = await request({ signal });
        limiter.noteSuccess();
        if (attempt > 1) onHold?.(undefined);
        return answer;
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof APIError && error.status === 401 && remoteUrl)
          throw new RemoteError("temporary", `${this.address} rejected the key (401). ${WHICH_KEY}`);
        const refusal = asRemoteError(error);
        if (refusal) throw refusal;
        const { kind, message, retryAfterMs, needsUser } = faultOf(error, this.address);
        const waitMs = retryAfterMs ?? backoffMs(attempt, retryDelayMs);
        if (kind === "busy") limiter.hold(waitMs);
        else if (kind === "broken" && call.once) throw new RemoteError("unanswered", message);
        else if (kind !== "broken" && kind !== "unreachable")
          throw new RemoteError(needsUser ? "temporary" : "permanent", message);
        if (attempt >= attempts)
          throw new RemoteError(
            "temporary",
            `${message} (${attempts} attempts failed: the "maxAttempts" setting)`,
          );
        onHold?.({ cause: kind === "busy" ? "rate-limit" : "network", reason: message });
        if (kind !== "busy") await sleep(waitMs, signal);
      }
    }
  }

  /** Lists page by page until `isEnough`. The SDK's own paging would bypass the rate limits and the retries. */
  async list<Item>(
    call: CallOptions,
    request: (page: string | undefined, options: { signal: AbortSignal }) => Promise<Page<Item>>,
    isEnough?: (items: Item[]) => boolean,
  ): Promise<Item[]> {
    const items: Item[] = [];
    let page: string | undefined;
    do {
      const { data, next_page } = await this.call(call, (options) => request(page, options));
      items.push(...data);
      page = next_page ?? undefined;
    } while (page !== undefined && !isEnough?.(items));
    return items;
  }
}

type Page<Item> = { data: Item[]; next_page: string | null };

/** After 429 responses, the rate may fall to this fraction of the configured one. */
const SLOWEST = 1 / 16;

/** A token bucket for one of the service's rate limits. A second's worth of calls may go at once. */
class RateLimiter {
  private readonly turn = new Semaphore(1);
  private tokens = Infinity;
  private countedAt = performance.now();
  private heldUntil = 0;
  /** The whole organisation shares the limit, so a 429 lowers this factor and each success raises it. */
  private pace = 1;

  constructor(private readonly perMinute: () => number) {}

  async take(signal: AbortSignal, first: boolean): Promise<void> {
    const release = await this.turn.acquire(signal, first);
    try {
      for (let ms; (ms = this.waitMs()) > 0;) await sleep(ms, signal);
      this.tokens--;
    } finally {
      release();
    }
  }

  /** Pauses all calls. Calls that are refused together lower the rate only once. */
  hold(ms: number): void {
    const now = performance.now();
    if (now >= this.heldUntil) this.pace = Math.max(SLOWEST, this.pace / 2);
    this.heldUntil = Math.max(this.heldUntil, now + ms);
  }

  noteSuccess(): void {
    this.pace = Math.min(1, this.pace * 1.02);
  }

  private waitMs(): number {
    const now = performance.now();
    const perMs = (this.perMinute() * this.pace) / 60_000;
    this.tokens = Math.min(Math.max(1, perMs * 1000), this.tokens + (now - this.countedAt) * perMs);
    this.countedAt = now;
    return Math.ceil(Math.max(this.heldUntil - now, (1 - this.tokens) / perMs));
  }
}

function asRemoteError(error: unknown): RemoteError | undefined {
  if (error instanceof RemoteError) return error;
  if (error instanceof z.ZodError)
    return new RemoteError(
      "permanent",
      `The service's answer is not as expected: ${oneLine(z.prettifyError(error))}`,
    );
  if (!(error instanceof APIError)) return undefined;
  const { status, message, error: body } = error as APIError;
  if (status !== 400 && status !== 404 && status !== 409) return undefined;
  const said = oneLine(errorBody.safeParse(body).data?.error.message ?? message, 600);
  return new RemoteError(status === 404 ? "missing" : "conflict", `The service refused (${status}): ${said}`);
}
