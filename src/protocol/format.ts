/** Formats numbers for the sidebar, the terminal and messages. */

export function formatCost(usd: number): string {
  // A cost above zero is never shown as zero.
  return `$${usd > 0 && usd < 0.1 ? Math.max(usd, 0.001).toFixed(3) : usd.toFixed(2)}`;
}

/** An amount above 0, as a person types it: 5, 5., 0.50 or $5. */
export function parseDollars(text: string): number | undefined {
  const amount = Number(/^\$? ?(\d+\.?\d*|\.\d+)$/.exec(text.trim())?.[1]);
  return amount > 0 && Number.isFinite(amount) ? amount : undefined;
}

/** Why `parseDollars` refuses the text. Undefined if it does not. */
export function dollarsProblem(text: string): string | undefined {
  if (parseDollars(text) !== undefined) return undefined;
  return /\d,\d/.test(text)
    ? "A comma can mark thousands or cents. Write the amount without one, such as 1000 or 1.50."
    : "Enter an amount above $0, such as 5 or 0.50.";
}

/** `estimatedUsd` is the part of `costUsd` that is only reserved, for requests that never reported their usage. */
interface Cost {
  costUsd: number;
  estimatedUsd: number;
  /** More was spent, by an external agent that has not reported how much. */
  costUnknown?: boolean;
}

/** What is known to be spent. */
export function spentOf({ costUsd, estimatedUsd, costUnknown }: Cost): string {
  // A floating-point remainder must not be shown as a cost.
  const spent = costUsd - estimatedUsd < 1e-9 ? 0 : costUsd - estimatedUsd;
  if (!costUnknown) return formatCost(spent);
  return spent === 0 ? "unknown" : `${formatCost(spent)} + unknown`;
}

/** What is known to be spent, followed by what is only reserved. */
export function costOf(cost: Cost): string {
  return cost.estimatedUsd < 1e-9
    ? spentOf(cost)
    : `${spentOf(cost)} + ${formatCost(cost.estimatedUsd)} reserved`;
}

/** Rounded down, so that 100% means all. */
export function formatShare(share: number): string {
  return `${Math.floor(share * 100 + 1e-9)}%`;
}

export function formatTokens(tokens: number): string {
  if (tokens < 1000) return String(tokens);
  if (tokens < 999_500) return `${(tokens / 1000).toFixed(tokens < 9950 ? 1 : 0)}k`;
  return `${(tokens / 1_000_000).toFixed(1)}M`;
}

export function formatDuration(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 60) return `${seconds}s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes}m ${seconds % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
