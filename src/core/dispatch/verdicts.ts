import type { Verdict } from "../../protocol/agent.js";
import type { Entry } from "../../protocol/transcript.js";
import type { Feature } from "../session/feature.js";

const squeeze = (command: string): string => command.trim().replace(/\s+/g, " ");

/** The commands that really ran: one that was denied, or never began, has no exit code. */
export function commandsRun(entries: readonly Entry[]): string[] {
  const ran = new Set(
    entries.flatMap((entry) =>
      entry.type === "result" && entry.view?.exitCode !== undefined ? [entry.callId] : [],
    ),
  );
  return entries.flatMap((entry) => {
    const command =
      entry.type === "call" && ran.has(entry.callId) && (entry.input as { command?: unknown }).command;
    return typeof command === "string" ? [squeeze(command)] : [];
  });
}

/** Why a verdict cannot stand, or undefined if it can. */
export function faultInVerdict(
  { verdict, checks }: Verdict,
  commands: readonly string[],
): string | undefined {
  // A check may cite one command of a chain, but not a word that merely occurs in one.
  const parts = (command: string): string[] => [
    command,
    ...command.split(/ ?(?:&&|;|(?<!\|)\|(?!\|)) ?/).map((part) => part.replace(/ 2>&1$/, "")),
  ];
  const citable = new Set(commands.flatMap(parts));
  const unrun = checks.find(({ command }) => !citable.has(squeeze(command)));
  if (unrun) {
    const ran =
      commands.length > 0
        ? `You have run:\n${commands.map((command) => `- ${command}`).join("\n")}`
        : "You have run none.";
    return `You did not run \`${unrun.command}\`. Each check cites a command exactly as you ran it. ${ran}`;
  }
  if (verdict !== "PASS") return undefined;
  if (checks.length === 0)
    return "A PASS needs at least one command that you ran. Run the work, or say PARTIAL.";
  return checks.every(({ passed }) => passed) ? undefined : "A PASS cannot have a failed check. Say FAIL.";
}

/** A verifier that ends without a verdict is reminded once, and then fails. */
export function demandVerdicts(): Feature {
  const reminded = new Set<string>();
  return {
    objectToEnd({ agentId, runs, owesVerdict, verdict }) {
      if (!owesVerdict || verdict) return Promise.resolve(undefined);
      if (reminded.has(`${agentId}#${runs}`))
        return Promise.reject(new Error("It gave no verdict that could stand."));
      reminded.add(`${agentId}#${runs}`);
      return Promise.resolve(
        "You have given no verdict. Call StructuredOutput with your verdict and checks, then report.",
      );
    },
  };
}
