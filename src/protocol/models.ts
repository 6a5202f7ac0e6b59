/** The models that a user can choose from, as `skein models` and the editor's picker show them. */
import { formatTokens } from "./format.js";

export interface ModelChoice {
  /** The name to give to `--model`, the `model` setting or `setModel`. */
  name: string;
  /** The provider's own id. */
  id: string;
  /** Such as "sonnet". */
  aliases: string[];
  /** Dollars per million tokens. Absent if Skein has no price. */
  price?: { input: number; output: number; cacheRead: number; cacheWrite: number };
  free: boolean;
  /** Absent if neither the provider nor the price list gives it. */
  contextTokens?: number;
}

export interface ProviderChoice {
  name: string;
  title: string;
  /**
   * A local server or a cloud is `not-asked` until the user names it. A provider is `unreachable` if it listed no
   * model and Skein knows none of its own. With `problem`, its settings are wrong.
   */
  status: "ready" | "no-key" | "not-asked" | "unreachable" | "problem";
  /** What to do about any status but `ready`. */
  advice?: string;
  /** The variable that holds its key. */
  keyEnv?: string;
  /** It is a built-in server on the user's machine, at this address. */
  localUrl?: string;
  /** Those with an alias come first. */
  models: ModelChoice[];
}

export interface ModelChoices {
  /** The `name` of the model that a new session would use. Absent if that one cannot be used. */
  current?: string;
  providers: ProviderChoice[];
}

/** What is known of a new session's model without asking any provider. */
export interface ModelStatus {
  provider: string;
  needsKey: boolean;
  /** The provider is at an address that the user gave, such as a gateway's. */
  hasOwnAddress: boolean;
  /** The provider that "sonnet" and the like mean, if it is not one of Claude's. */
  usualProvider?: string;
  /** The providers that can be given a key. */
  keyed: string[];
}

/** A price per million tokens, with no more digits than it has. */
export function formatRate(usd: number): string {
  const rate = Number(usd.toPrecision(4));
  return `$${Number.isInteger(rate) || !Number.isInteger(Number((rate * 100).toFixed(6))) ? rate : rate.toFixed(2)}`;
}

export function describeModel({ price, free, contextTokens }: ModelChoice): string {
  const cost = price ? `${formatRate(price.input)} in, ${formatRate(price.output)} out` : "no known price";
  return [free ? "free" : cost, ...(contextTokens ? [`${formatTokens(contextTokens)} context`] : [])].join(
    " · ",
  );
}
