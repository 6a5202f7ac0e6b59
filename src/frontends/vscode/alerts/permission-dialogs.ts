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
import type { WindowSessions } from "../session/window-sessions.js";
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
  const kind = /Edit|Write/.test(request.tool) ? "diff" : request.tool === "Workflow" ? "js" : "txt";
  await reporter.showText(`${request.tool} request.${kind}`, breakLongLines(revealHidden(request.detail)));
}

/**
 * A modal takes the keyboard, and an extension cannot see keys in a terminal, an input box or another webview.
 * So a modal opens only while one of Skein's own views has the keyboard and reports it idle. Otherwise a notification,
 * which does not take the keyboard, leads to the sidebar.
 */
export class PermissionDialogs {
  /** A modal cannot be closed from code, so all sessions together show one at a time. */
  private hasModal = false;
  /** One notification stands for the whole queue, until the queue empties or the user visits the sidebar. */
  private notified = false;
  /** Requests already shown in a modal. Any that are still pending must be answered in the sidebar. */
  private readonly shown = new Set<string>();

  constructor(
    private readonly sessions: WindowSessions,
    private readonly sidebar: Sidebar,
    private readonly reporter: Reporter,
  ) {
    sidebar.onFocusChange(() => {
      if (sidebar.keyboard !== "elsewhere") this.notified = false;
      this.showNext();
    });
  }

  follow(session: EditorSession): void {
    session.onEvent((event) => {
      if (event.type === "permission.answered") this.shown.delete(event.requestId);
      if (event.type !== "permission.asked") return;
      this.notify(session, event);
      this.showNext();
    });
  }

  private get pending(): PermissionRequest[] {
    return this.sessions.all.flatMap(({ tree }) => tree.permissions);
  }

  /** The session's name, where the window has several. */
  private nameOf({ tree }: EditorSession): string | undefined {
    return this.sessions.all.length > 1 ? `"${revealHidden(oneLine(tree.title, 60))}"` : undefined;
  }

  private notify(session: EditorSession, { agentId, action }: PermissionRequest): void {
    const { sidebar } = this;
    const isWanted = isOn("permissionDialogs") || (isOn("notifications") && !sidebar.isVisible);
    if (!isWanted || this.hasModal || sidebar.keyboard !== "elsewhere") return;
    if (this.notified && this.pending.length > 1) return;
    this.notified = true;
    const name = this.nameOf(session);
    const text = `${requesterOf(session.tree, agentId)} wants to ${revealHidden(oneLine(action))}`;
    this.reporter.tell("warning", name ? `${text}, in ${name}.` : `${text}.`, {
      "Show Request": "agents.focus",
    });
  }

  private showNext(): void {
    if (this.hasModal || this.sidebar.keyboard !== "idle" || !isOn("permissionDialogs")) return;
    const [oldest] = this.sessions.all
      .flatMap((session) => distinctRequests(session.tree).map((waiting) => ({ ...waiting, session })))
      .filter(({ request }) => !this.shown.has(request.requestId))
      .sort((a, b) => a.session.turnOf(a.request.requestId) - b.session.turnOf(b.request.requestId));
    if (!oldest) return;
    const { session, request, others } = oldest;
    const wants = others > 0 ? `and ${plural(others, "other")} want` : "wants";
    this.shown.add(request.requestId);
    this.hasModal = true;
    const closed = (): void => {
      this.hasModal = false;
      this.showNext();
    };
    this.reporter.run(() =>
      this.ask(session, `${requesterOf(session.tree, request.agentId)} ${wants}`, request).finally(() =>
        setTimeout(closed, DOUBLE_CLICK_MS),
      ),
    );
  }

  private async ask(session: EditorSession, asker: string, request: PermissionRequest): Promise<void> {
    const { shown, sidebar, reporter } = this;
    const name = this.nameOf(session);
    const { requestId, rules, broader } = request;
    const fits = fitsDialog(revealHidden(request.detail));
    // Space and Enter press the first button, so that button must not allow or deny anything.
    const first: Choice = {
      title: fits ? "Answer in Sidebar" : "Read It",
      answer: () => {
        for (const waiting of this.pending) shown.add(waiting.requestId);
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
      `${asker} to ${revealHidden(request.action)}${name ? `, in ${name}` : ""}`,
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
