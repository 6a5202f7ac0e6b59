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
/** The only negative charge: it refunds the estimate for a remote agent once its real usage is known. */
const refund = charge.extend({
  costUsd: z.number(),
  attemptId: z.literal("remote"),
  estimated: z.literal(true),
});

/** The cap is computed from these figures, so an invalid one could disable it. */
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
