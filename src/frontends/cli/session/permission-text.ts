/** How a terminal shows a permission request, in `skein run` and in the conversation. */
import { someOf } from "../../../protocol/landing.js";
import { requesterOf, revealHidden } from "../../../protocol/request-display.js";
import type { PermissionRequest } from "../../../protocol/requests.js";
import type { Tree } from "../../../protocol/tree.js";
import { diffStyleOf, type Style } from "../screen/output.js";
import { exactLine } from "../screen/sanitize.js";

export type AnswerWord = "yes" | "session" | "always" | "broader" | "no" | "reason";

interface PermissionText {
  /** How many different requests wait behind this one. */
  more: number;
  detail: { text: string; style?: Style }[];
  /** Each is chosen by the first letter of its word. */
  answers: { word: AnswerWord; label: string }[];
}

const NAMED_ASKERS = 3;
const EDITING_TOOLS = ["Edit", "Write", "NotebookEdit"];

/** Who asks, counting those whose requests are identical, and for what. */
export function permissionHeading(tree: Tree, { key, action }: PermissionRequest): string {
  const agentIds = new Set(tree.permissions.filter((one) => one.key === key).map(({ agentId }) => agentId));
  const askers = [...agentIds].map((agentId) => requesterOf(tree, agentId));
  return `${someOf(askers, NAMED_ASKERS)} ${askers.length > 1 ? "want" : "wants"} to ${exactLine(action)}`;
}

export function describePermission(tree: Tree, request: PermissionRequest): PermissionText {
  const rules = request.rules.map(exactLine).join(", ");
  const { broader } = request;
  const labels: Record<AnswerWord, string | undefined> = {
    yes: "allow once",
    session: rules && `allow for this session: ${rules}`,
    always: rules && `always allow: ${rules}`,
    broader: broader && `allow ${exactLine(broader.label)}: ${broader.rules.map(exactLine).join(", ")}`,
    no: "deny",
    reason: "deny, and give the agent a reason",
  };
  const isEdit = EDITING_TOOLS.includes(request.tool);
  return {
    more: tree.permissions.filter(({ key }) => key !== request.key).length,
    detail: revealHidden(request.detail)
      .split("\n")
      .map((text) => ({ text, style: isEdit ? diffStyleOf(text) : undefined })),
    answers: Object.entries(labels).flatMap(([word, label]) =>
      label ? { word: word as AnswerWord, label } : [],
    ),
  };
}
