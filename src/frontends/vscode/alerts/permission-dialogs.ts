import * as vscode from "vscode";
import { oneLine } from "../../../platform/text.js";
import { plural } from "../../../protocol/format.js";
import {
  breakLongLines,
  distinctRequests,
  DOUBLE_CLICK_MS,
  fitsDialog,
  requesterOf,
  revealHidden,
} from "../../../protocol/request-display.js";
import type { PermissionAnswer, PermissionRequest } from "../../../protocol/requests.js";
import type { EditorSession } from "../session/editor-session.js";
import type { Sidebar } from "../sidebar/sidebar.js";
import { isOn } from "../window/project.js";
import { Refusal, type Reporter } from "../window/reporter.js";

interface Choice extends vscode.MessageItem {
  answer(): PromiseLike<PermissionAnswer | undefined> | PermissionAnswer | undefined;
}

const allow = (title: string, scope: "once" | "session" | "always"): Choice => ({
  title,
  answer: () => ({ decision: "allow", scope }),
});

/** A modal has no room for two more buttons, so the broader rule's button asks how long it should hold. */
function allowBroader({ label, rules }: NonNullable<PermissionRequest["broader"]>): Choice {
  const scopes = [
    { scope: "session", label: "For This Session" },
    { scope: "always", label: "Always" },
  ] as const;
  return {
    title: "Allow Similar…",
    async answer() {
      const picked = await vscode.window.showQuickPick(scopes, {
        title: `Allow ${revealHidden(label)}`,
        placeHolder: revealHidden(rules.join(", ")),
        ignoreFocusOut: true,
      });
      return picked && { decision: "allow", scope: picked.scope, broader: true };
    },
  };
}

function describe({ detail, reason, rules, broader }: PermissionRequest): string {
  const parts = [
    detail,
    reason,
    rules.length > 0 && `"For This Session" and "Always" add the rule:\n${rules.join("\n")}`,
    broader && `"Allow Similar…" allows ${broader.label}:\n${broader.rules.join("\n")}`,
  ];
  return revealHidden(parts.filter(Boolean).join("\n\n"));
}

const refusals: Choice[] = [
  { title: "Deny", answer: () => ({ decision: "deny" }) },
  {
    title: "Deny with a Reason…",
    async answer() {
      const reason = await vscode.window.showInputBox({
        title: "Why not?",
        prompt: "The agent reads this.",
        ignoreFocusOut: true,
      });
      return reason === undefined ? undefined : { decision: "deny", reason: reason.trim() || undefined };
    },
  },
  { title: "Later", isCloseAffordance: true, answer: () => undefined },
];

/** Opens a waiting request in a read-only editor. */
export async function showRequest(
  { tree }: EditorSession,
  requestId: string | undefined,
  reporter: Reporter,
): Promise<void> {
  const request = tree.permissions.find((one) => one.requestId === requestId);
  if (!request) throw new Refusal("That request has been settled.");
  const kind = /Edit|Write/.test(request.tool) ? "diff" : "txt";
  await reporter.showText(`${request.tool} request.${kind}`, breakLongLines(revealHidden(request.detail)));
}

/**
 * A modal takes the keyboard, and an extension cannot see keys in a terminal, an input box or another webview.
 * So a modal opens only while Skein's own sidebar has the keyboard and reports it idle. Otherwise a notification,
 * which does not take the keyboard, leads to the sidebar.
 */
export function showPermissionDialogs(session: EditorSession, sidebar: Sidebar, reporter: Reporter): void {
  /** One notification stands for the whole queue, until the queue empties or the user visits the sidebar. */
  let notified = false;
  /** Requests already shown in a modal. Any that are still pending must be answered in the sidebar. */
  const shown = new Set<string>();

  session.onEvent((event) => {
    if (event.type !== "permission.asked") return;
    notify(event);
    showNext();
  });
  session.own(
    sidebar.onFocusChange(() => {
      if (sidebar.keyboard !== "elsewhere") notified = false;
      showNext();
    }),
  );

  function notify({ agentId, action }: PermissionRequest): void {
    const isWanted = isOn("permissionDialogs") || (isOn("notifications") && !sidebar.isVisible);
    if (!isWanted || sidebar.hasModal || sidebar.keyboard !== "elsewhere") return;
    if (notified && session.tree.permissions.length > 1) return;
    notified = true;
    const text = `${requesterOf(session.tree, agentId)} wants to ${revealHidden(oneLine(action))}.`;
    reporter.tell("warning", text, { "Show Request": "agents.focus" });
  }

  function showNext(): void {
    if (sidebar.hasModal || sidebar.keyboard !== "idle" || !isOn("permissionDialogs")) return;
    const waiting = distinctRequests(session.tree).find(({ request }) => !shown.has(request.requestId));
    if (!waiting) return;
    const { request, others } = waiting;
    const wants = others > 0 ? `and ${plural(others, "other")} want` : "wants";
    shown.add(request.requestId);
    sidebar.hasModal = true;
    reporter.run(() =>
      ask(`${requesterOf(session.tree, request.agentId)} ${wants}`, request).finally(() =>
        setTimeout(() => sidebar.modalClosed(), DOUBLE_CLICK_MS),
      ),
    );
  }

  async function ask(asker: string, request: PermissionRequest): Promise<void> {
    const { requestId, rules, broader } = request;
    const fits = fitsDialog(revealHidden(request.detail));
    // Space and Enter press the first button, so that button must not allow or deny anything.
    const first: Choice = {
      title: fits ? "Answer in Sidebar" : "Read It",
      answer: () => {
        for (const waiting of session.tree.permissions) shown.add(waiting.requestId);
        return undefined;
      },
    };
    const grants = [
      allow("Allow Once", "once"),
      ...(rules.length > 0
        ? [allow("Allow for This Session", "session"), allow("Always Allow", "always")]
        : []),
      ...(broader ? [allowBroader(broader)] : []),
    ];
    const openedAt = performance.now();
    const choice = await vscode.window.showWarningMessage(
      `${asker} to ${revealHidden(request.action)}`,
      {
        modal: true,
        detail: fits
          ? describe(request)
          : "It is too long to show here. Read it in the editor, and answer in the sidebar.",
      },
      first,
      ...(fits ? grants : []),
      ...refusals,
    );
    // Nobody reads a request that fast: the click was meant for something else, so the modal opens again.
    const isAccidental =
      performance.now() - openedAt < DOUBLE_CLICK_MS &&
      choice &&
      choice !== first &&
      !choice.isCloseAffordance;
    if (isAccidental) shown.delete(requestId);
    const answer = isAccidental ? undefined : await choice?.answer();
    // The editor gives the keyboard back to the webview's outer frame, where no key reaches the sidebar.
    await sidebar.reveal();
    if (session.isClosed) return;
    if (answer) await session.send({ type: "answerPermission", requestId, answer });
    else if (choice === first && !fits) await showRequest(session, requestId, reporter);
  }
}
