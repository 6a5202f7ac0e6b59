/** The prompt cache, by each provider's documented rules. */
import type { Model } from "./models.js";
import type { PromptBlock, Prompt } from "./prompt.js";
import type { MessagesRequest, Usage } from "./api-types.js";

const LOOK_BACK = 20;
/** Where a model caches by itself, a read is a whole number of these. */
const STEP_TOKENS = 128;
const BREAKPOINT_LIFE_MS = 1_800_000;
const LIFE_MS = { "5m": 300_000, "1h": 3_600_000 };

export interface CacheUse {
  usage: Usage;
  /** Why this request does not continue the one in `diagnostics.previous_message_id`, or null if it does. */
  missReason: { type: string; cache_missed_input_tokens?: number } | null;
  /** Makes what this request writes readable. Call it when the response starts. */
  commit(messageId: string): void;
}

/** The cache key at the end of each part of a request, under the miss reason that a change there gives. */
type Outline = Record<"model_changed" | "tools_changed" | "system_changed", string | undefined>;

export class PromptCache {
  private readonly entries = new Map<string, { lifeMs: number; usedAt: number }>();
  private readonly answered = new Map<string, { outline: Outline; end: string; tokens: number }>();

  constructor(private readonly now: () => number) {}

  /** Looks at the cache as it is when the request arrives. */
  use(request: MessagesRequest, scope: string, prompt: Prompt, model: Model): CacheUse {
    return model.caches === "at-marks"
      ? this.useMarks(request, scope, prompt, model)
      : this.usePrefix(scope, prompt, model);
  }

  /** Writing is free where any prefix is cached, and is billed where only breakpoints are. */
  private usePrefix(scope: string, { pieces, tokens }: Prompt, model: Model): CacheUse {
    const usedAt = this.now();
    const isAutomatic = model.caches === "any-prefix";
    const keyOf = ({ digest }: PromptBlock): string => `${model.id} ${digest} ${scope}`;
    const points = pieces.filter(
      (piece) =>
        piece.tokens >= model.shortestCached && (isAutomatic || piece.breakpoint || piece === pieces.at(-1)),
    );
    const matched = points.findLast((piece) => this.touch(keyOf(piece), usedAt))?.tokens ?? 0;
    const read = isAutomatic ? matched - (matched % STEP_TOKENS) : matched;
    const written = isAutomatic || points.length === 0 ? 0 : tokens - read;
    const lifeMs = isAutomatic ? LIFE_MS["5m"] : BREAKPOINT_LIFE_MS;
    return {
      usage: {
        input_tokens: tokens - read - written,
        cache_read_input_tokens: read,
        cache_creation_input_tokens: written,
        cache_creation: { ephemeral_5m_input_tokens: written, ephemeral_1h_input_tokens: 0 },
        output_tokens: 0,
      },
      missReason: null,
      commit: () => {
        for (const piece of isAutomatic ? points : points.slice(-4))
          this.entries.set(keyOf(piece), { lifeMs, usedAt });
      },
    };
  }

  private useMarks(
    request: MessagesRequest,
    betas: string,
    { pieces, tokens }: Prompt,
    model: Model,
  ): CacheUse {
    const usedAt = this.now();
    const settings = JSON.stringify([
      request.tool_choice,
      request.thinking,
      request.output_config?.effort,
      betas,
    ]);
    const keyOf = ({ section, digest }: PromptBlock): string =>
      `${model.id} ${digest} ${section === "messages" ? settings : ""}`;
    const marked = pieces.filter((piece) => piece.breakpoint && piece.tokens >= model.shortestCached);
    const isInReach = (piece: PromptBlock): boolean =>
      marked.some((mark) => piece.tokens <= mark.tokens && mark.position - piece.position < LOOK_BACK);

    const hit = pieces.findLast((piece) => isInReach(piece) && this.touch(keyOf(piece), usedAt));
    const read = hit?.tokens ?? 0;
    const longEnd = Math.max(read, marked.findLast(({ breakpoint }) => breakpoint === "1h")?.tokens ?? 0);
    const end = Math.max(read, marked.at(-1)?.tokens ?? 0);
    const endOf = (section: string): string | undefined =>
      pieces.findLast((p) => p.section === section)?.digest;
    const outline = {
      model_changed: model.id,
      tools_changed: endOf("tools"),
      system_changed: endOf("system"),
    };
    const previousId = request.diagnostics?.previous_message_id;
    return {
      usage: {
        input_tokens: tokens - end,
        cache_read_input_tokens: read,
        cache_creation_input_tokens: end - read,
        cache_creation: {
          ephemeral_5m_input_tokens: end - longEnd,
          ephemeral_1h_input_tokens: longEnd - read,
        },
        output_tokens: 0,
      },
      missReason: previousId ? this.explain(previousId, outline, pieces.map(keyOf), read) : null,
      commit: (messageId) => {
        for (const piece of marked) {
          const key = keyOf(piece);
          if (!this.touch(key, usedAt))
            this.entries.set(key, { lifeMs: LIFE_MS[piece.breakpoint ?? "5m"], usedAt });
        }
        const last = pieces.at(-1);
        if (last) this.answered.set(messageId, { outline, end: keyOf(last), tokens });
      },
    };
  }

  /** Whether the entry is still cached. If so, its lifetime starts again. */
  private touch(key: string, time: number): boolean {
    const entry = this.entries.get(key);
    if (!entry || time >= entry.usedAt + entry.lifeMs) return false;
    entry.usedAt = Math.max(entry.usedAt, time);
    return true;
  }

  private explain(
    previousId: string,
    outline: Outline,
    keys: string[],
    read: number,
  ): CacheUse["missReason"] {
    const previous = this.answered.get(previousId);
    if (!previous) return { type: "previous_message_not_found" };
    if (keys.includes(previous.end)) return null;
    const changed = (Object.keys(outline) as (keyof Outline)[]).find(
      (part) => outline[part] !== previous.outline[part],
    );
    return {
      type: changed ?? "messages_changed",
      cache_missed_input_tokens: Math.max(0, previous.tokens - read),
    };
  }
}
