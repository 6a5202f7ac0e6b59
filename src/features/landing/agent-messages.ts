import { COORDINATOR } from "../../protocol/agent.js";
import {
  describeInstalls,
  describeOutcome,
  leftBehindBy,
  someOf,
  type LandingOutcome,
} from "../../protocol/landing.js";

type Fault = Extract<LandingOutcome, { status: "conflict" | "check-failed" }>;

export function faultIn(outcome: LandingOutcome | undefined): Fault | undefined {
  return outcome?.status === "conflict" || outcome?.status === "check-failed" ? outcome : undefined;
}

/** The message for the agent whose branch failed to land. By now the other work is merged into its worktree. */
export function sendBackMessage(
  fault: Fault,
  earlier: readonly string[],
  conflicts: readonly string[],
): string {
  const others = earlier.length > 0 ? ` and the work of ${someOf(earlier)}` : "";
  const parts = [
    `Your work could not be landed. ${describeOutcome(fault)}`,
    `Your worktree now holds the user's latest files${others}, merged with your own changes. Read a file again before you edit it.`,
  ];
  if (conflicts.length > 0) {
    parts.push(
      `Resolve the conflicts in ${someOf(conflicts, 50)}. Between conflict markers the first side is theirs and the second is yours. Keep what both meant to do, and leave no marker.`,
    );
  }
  if (fault.status === "check-failed") {
    parts.push(
      `Make \`${fault.command}\` pass without undoing the others' work. Its output ended:`,
      fault.output,
    );
  }
  return parts.join("\n\n");
}

/** What the coordinator must know after a landing, whoever made it. */
export function afterLanding(outcome: LandingOutcome): string[] {
  const installs = outcome.status === "landed" && outcome.installs;
  const stale =
    "Until then the project's commands may fail in the user's checkout. Install, or tell the user.";
  return [...leftBehindBy(outcome), ...(installs ? [`${describeInstalls(installs)} ${stale}`] : [])];
}

/** The Land tool's result. */
export function landResult(outcome: LandingOutcome): string {
  const said = describeOutcome(outcome);
  if (outcome.status === "landed") {
    const paths = outcome.files.map(({ path }) => path);
    return [said, `Files: ${someOf(paths, 30)}`, ...afterLanding(outcome)].join("\n");
  }
  const fault = faultIn(outcome);
  if (!fault) return [said, ...afterLanding(outcome)].join("\n");
  return [said, fault.output, nextStep(fault)].filter(Boolean).join("\n\n");
}

function nextStep({ culprit }: Fault): string {
  if (!culprit) return "Have the check fixed first, or tell the user, who can land the work unverified.";
  if (!culprit.agentId || culprit.agentId === COORDINATOR) {
    return "No subagent of this session made that branch. Have it fixed, or land without it.";
  }
  return `To have it fixed, use SendMessage to ${culprit.agentId}. Skein then merges the other work into its worktree and shows it this failure. Land again when it reports.`;
}
