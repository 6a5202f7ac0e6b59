import { APIError } from "@anthropic-ai/sdk/core/error";
import * as z from "zod";
import { backoffMs } from "../../kernel/budget/pacing.js";
import type { Settings } from "../../kernel/setup/settings.js";
import { sleep } from "../../platform/async.js";
import { oneLine } from "../../platform/text.js";
import { faultOf } from "../../providers/anthropic/index.js";
import { Lane } from "./lane.js";
import { RemoteError, type Errand } from "./service.js";

export interface Manner {
  /** Which of the service's rate limits counts it. */
  lane?: "creates" | "files" | "others";
  /** Doing it twice would be wrong, so it is not tried again once it may have arrived. */
  once?: boolean;
  attempts?: number;
}

export interface Page<Item> {
  data: Item[];
  next_page: string | null;
}

const WHICH_KEY =
  "A self-hosted server takes its server API key, in SKEIN_REMOTE_KEY. The hosted service takes your Anthropic key.";

const errorBody = z.object({ error: z.object({ message: z.string() }) });

/** Makes every call to the service: within its rate limits, and again after a passing fault. */
export class Caller {
  private readonly lanes: Record<NonNullable<Manner["lane"]>, Lane>;

  constructor(
    private readonly address: string,
    private readonly settings: () => Settings,
  ) {
    this.lanes = {
      creates: new Lane(() => settings().remoteCreatesPerMinute),
      files: new Lane(() => settings().remoteFileCallsPerMinute),
      others: new Lane(() => settings().remoteCallsPerMinute),
    };
  }

  /** Rejects with a `RemoteError`, or with the signal's reason. */
  async call<T>(
    errand: Errand,
    request: (options: { signal: AbortSignal }) => Promise<T>,
    manner: Manner = {},
  ): Promise<T> {
    const { signal, onHold, isUrgent = false } = errand;
    const { maxAttempts, retryDelayMs, remoteUrl } = this.settings();
    const { attempts = maxAttempts } = manner;
    const lane = this.lanes[manner.lane ?? "others"];
    for (let attempt = 1; ; attempt++) {
      await lane.pass(signal, isUrgent || attempt > 1);
      try {
        const answer = await request({ signal });
        lane.noteAnswer();
        if (attempt > 1) onHold?.(undefined);
        return answer;
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof APIError && error.status === 401 && remoteUrl)
          throw new RemoteError("passing", `${this.address} rejected the key (401). ${WHICH_KEY}`);
        const refusal = refusalOf(error);
        if (refusal) throw refusal;
        const { kind, message, retryAfterMs, needsUser } = faultOf(error, this.address);
        const waitMs = retryAfterMs ?? backoffMs(attempt, retryDelayMs);
        if (kind === "busy") lane.hold(waitMs);
        else if (kind === "broken" && manner.once) throw new RemoteError("unsure", message);
        else if (kind !== "broken" && kind !== "unreachable")
          throw new RemoteError(needsUser ? "passing" : "lasting", message);
        if (attempt >= attempts)
          throw new RemoteError(
            "passing",
            `${message} (${attempts} attempts failed: the "maxAttempts" setting)`,
          );
        onHold?.({ cause: kind === "busy" ? "rate-limit" : "network", reason: message });
        if (kind !== "busy") await sleep(waitMs, signal);
      }
    }
  }

  /** A page at a time, since the SDK's own paging would pass neither the lanes nor the retries. */
  async *list<Item>(
    errand: Errand,
    request: (page: string | undefined, options: { signal: AbortSignal }) => Promise<Page<Item>>,
    manner?: Manner,
  ): AsyncGenerator<Item> {
    let page: string | undefined;
    do {
      const { data, next_page } = await this.call(errand, (options) => request(page, options), manner);
      yield* data;
      page = next_page ?? undefined;
    } while (page !== undefined);
  }
}

function refusalOf(error: unknown): RemoteError | undefined {
  if (error instanceof RemoteError) return error;
  if (error instanceof z.ZodError)
    return new RemoteError(
      "lasting",
      `The service's answer is not as expected: ${oneLine(z.prettifyError(error))}`,
    );
  if (!(error instanceof APIError)) return undefined;
  const { status, message, error: body } = error as APIError;
  if (status !== 400 && status !== 404 && status !== 409) return undefined;
  const said = oneLine(errorBody.safeParse(body).data?.error.message ?? message, 600);
  return new RemoteError(status === 404 ? "missing" : "conflict", `The service refused (${status}): ${said}`);
}
