/** A team's structured messages, as a person reads them. */
const HEADLINES = new Map<unknown, [approved: string, otherwise: string]>([
  ["shutdown_request", ["Asks it to shut down", "Asks it to shut down"]],
  ["shutdown_response", ["Shuts down", "Will not shut down yet"]],
  ["plan_approval_request", ["Submits a plan", "Submits a plan"]],
  ["plan_approval_response", ["Approves the plan", "Rejects the plan"]],
]);

/** The object that a message's text holds, if it is JSON with a `type`. */
export function parseStructured(text: string): ({ type: string } & Record<string, unknown>) | undefined {
  try {
    const value = JSON.parse(text) as Record<string, unknown> | null;
    return typeof value?.type === "string" ? { ...value, type: value.type } : undefined;
  } catch {
    return undefined;
  }
}

export function describeStructured(message: Record<string, unknown>): string | undefined {
  const { type, approve, plan, feedback, reason } = message;
  const headline = HEADLINES.get(type)?.[approve === true ? 0 : 1];
  const detail = plan ?? feedback ?? reason;
  return headline && (typeof detail === "string" && detail ? `${headline}: ${detail}` : headline);
}

/** A structured message takes effect only if an agent of this session sent it, so any other is shown as it came. */
export function readableText({ from = "", text }: { from?: string; text: string }): string {
  const isAgent = /^[\w-]+$/.test(from) && from !== "terminal";
  return (isAgent && describeStructured(parseStructured(text) ?? {})) || text;
}
