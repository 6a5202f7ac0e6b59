import * as z from "zod";
import type { Format } from "../../platform/storage/json-lines.js";

const amount = z.number().nonnegative();
const charge = z.object({ costUsd: amount, unpricedTokens: amount });
const cap = z.number().positive();
const usage = z.object({
  inputTokens: amount,
  cacheReadTokens: amount,
  cacheWriteTokens: amount,
  outputTokens: amount,
});
/** The one charge that may be negative gives back the estimate for a remote agent whose usage has arrived. */
const refund = charge.extend({
  costUsd: z.number(),
  attemptId: z.literal("remote"),
  estimated: z.literal(true),
});

/** The cap is worked out from these figures, so a wrong one would switch it off. */
const FIGURES = new Map<string, z.ZodType>([
  ["session.started", z.object({ maxCostUsd: cap })],
  ["session.changed", z.object({ changes: z.object({ maxCostUsd: cap.optional() }) })],
  ["request.started", z.object({ reserved: charge })],
  [
    "request.ended",
    z.union([charge.extend({ reservedUsd: amount.optional(), usage: usage.optional() }), refund]),
  ],
  ["remote.share", z.object({ heldUsd: amount })],
]);

export const JOURNAL_FORMAT: Format = {
  format: "skein-journal",
  version: 1,
  isSound: (record) => FIGURES.get(record.type)?.safeParse(record).success ?? true,
};
