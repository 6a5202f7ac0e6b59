/** How a terminal shows a permission request, in `skein run` and in the conversation. */
import { requesterOf, revealHidden } from "../../../protocol/request-display.js";
import type { PermissionRequest } from "../../../protocol/requests.js";
import type { Tree } from "../../../protocol/tree.js";
import { diffStyleOf, type Style } from "../screen/output.js";
import { exactLine } from "../screen/sanitize.js";

export type AnswerWord = "yes" | "session" | "always" | "broader" | "no" | "reason";

interface PermissionText {
  heading: string;
  /** How many different requests wait behind this one. */
  more: number;
  detail: { text: string; style?: Style }[];
  /** Each is chosen by the first letter of its word. */
  answers: { word: AnswerWord; label: string }[];
}

const EDITING_TOOLS = ["Edit", "Write", "NotebookEdit"];

export function describePermission(tree: Tree, request: PermissionRequest): PermissionText {
  const alike = tree.permissions.filter(({ key }) => key === request.key);
  const askers = [...new Set(alike.map(({ agentId }) => agentId))].map((id) => requesterOf(tree, id));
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
    heading: `${askers.join(", ")} ${askers.length > 1 ? "want" : "wants"} to ${exactLine(request.action)}`,
    more: tree.permissions.length - alike.length,
    detail: revealHidden(request.detail)
      .split("\n")
      .map((text) => ({ text, style: isEdit ? diffStyleOf(text) : undefined })),
    answers: Object.entries(labels).flatMap(([word, label]) =>
      label ? { word: word as AnswerWord, label } : [],
    ),
  };
}
