import * as vscode from "vscode";
import { oneLine } from "../../../platform/text.js";
import {
  requesterOf,
  DOUBLE_CLICK_MS,
  breakLongLines,
  distinctRequests,
  fitsDialog,
  revealHidden,
} from "../../../protocol/request-display.js";
import { plural } from "../../../protocol/format.js";
import type { PermissionAnswer, PermissionRequest } from "../../../protocol/requests.js";
import type { Documents } from "../window/documents.js";
import { Refusal, type Reporter } from "../window/reporter.js";
import type { CurrentSession } from "../session/window-sessions.js";
import { isOn } from "../window/settings.js";
import type { Sidebar } from "../sidebar/sidebar.js";

interface Choice extends vscode.MessageItem {
  answer(): PromiseLike<PermissionAnswer | undefined> | PermissionAnswer | undefined;
}

const allow = (title: string, scope: "once" | "session" | "always"): Choice => ({
  title,
  answer: () => ({ decision: "allow", scope }),
});

/** A modal has no room for two more buttons, so the broader rule's button asks how long it should hold. */
function allowBroader({ label, rules }: NonNullable<PermissionRequest["broader"]>): Choice {
  const spans = [
    { scope: "session", label: "For This Session" },
    { scope: "always", label: "Always" },
  ] as const;
  return {
    title: "Allow Similar…",
    async answer() {
      const span = await vscode.window.showQuickPick(spans, {
        title: `Allow ${revealHidden(label)}`,
        placeHolder: revealHidden(rules.join(", ")),
        ignoreFocusOut: true,
      });
      return span && { decision: "allow", scope: span.scope, broader: true };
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

/**
 * A modal takes the keyboard, and an extension cannot see keys in a terminal, an input box or another webview.
 * So a modal opens only while Skein's own sidebar has the keyboard and reports it idle. Otherwise a notification,
 * which takes no keys, leads to the sidebar. A modal cannot be closed from code, so there is one at a time.
 */
export class PermissionDialogs implements vscode.Disposable {
  private showing = false;
  /** One notification stands for the whole queue, until the queue empties or the user visits the sidebar. */
  private announced = false;
  /** Requests that have had their dialog. If they still wait, they do so in the sidebar. */
  private readonly shown = new Set<string>();
  private readonly subscriptions: vscode.Disposable[];

  constructor(
    private readonly current: CurrentSession,
    private readonly sidebar: Sidebar,
    private readonly documents: Documents,
    private readonly reporter: Reporter,
  ) {
    this.subscriptions = [
      current.onSwitch(() => this.shown.clear()),
      current.onEvent((event) => {
        if (event.type !== "permission.asked") return;
        this.announce(event);
        this.next();
      }),
      sidebar.onKeyboard(() => {
        if (sidebar.keyboard !== "elsewhere") this.announced = false;
        this.next();
      }),
    ];
  }

  /** Opens a waiting request in a read-only editor. */
  async showWhole(requestId: string | undefined): Promise<void> {
    const request = this.current.tree?.permissions.find((one) => one.requestId === requestId);
    if (!request) throw new Refusal("That request has been settled.");
    const kind = /Edit|Write/.test(request.tool) ? "diff" : "txt";
    await this.documents.show(
      `${request.tool} request.${kind}`,
      breakLongLines(revealHidden(request.detail)),
    );
  }

  dispose(): void {
    for (const subscription of this.subscriptions) subscription.dispose();
  }

  private announce({ agentId, action }: PermissionRequest): void {
    const { tree } = this.current;
    const { keyboard, isVisible } = this.sidebar;
    const isWanted = isOn("permissionDialogs") || (isOn("notifications") && !isVisible);
    if (!tree || !isWanted || this.showing || keyboard !== "elsewhere") return;
    if (this.announced && tree.permissions.length > 1) return;
    this.announced = true;
    const text = `${requesterOf(tree, agentId)} wants to ${revealHidden(oneLine(action))}.`;
    this.reporter.tell("warning", text, { "Show Request": "agents.focus" });
  }

  private next(): void {
    const { tree } = this.current;
    if (!tree || this.showing || this.sidebar.keyboard !== "idle" || !isOn("permissionDialogs")) return;
    const waiting = distinctRequests(tree).find(({ request }) => !this.shown.has(request.requestId));
    if (!waiting) return;
    const { request, others } = waiting;
    const asker =
      requesterOf(tree, request.agentId) + (others > 0 ? ` and ${plural(others, "other")} want` : " wants");
    this.shown.add(request.requestId);
    this.showing = true;
    this.reporter.run(() =>
      this.ask(asker, request).finally(() =>
        setTimeout(() => {
          this.showing = false;
          this.next();
        }, DOUBLE_CLICK_MS),
      ),
    );
  }

  private async ask(asker: string, request: PermissionRequest): Promise<void> {
    const { session } = this.current;
    const { requestId, rules, broader } = request;
    const fits = fitsDialog(revealHidden(request.detail));
    // Space and Enter press the first button, so it must answer nothing.
    const first: Choice = {
      title: fits ? "Answer in Sidebar" : "Read It",
      answer: () => {
        for (const waiting of this.current.tree?.permissions ?? []) this.shown.add(waiting.requestId);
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
    // Nobody reads a request that fast: the click was already on its way. The request gets its modal again.
    const isStray =
      performance.now() - openedAt < DOUBLE_CLICK_MS &&
      choice &&
      choice !== first &&
      !choice.isCloseAffordance;
    if (isStray) this.shown.delete(requestId);
    const answer = isStray ? undefined : await choice?.answer();
    // The editor gives the keyboard back to the webview's outer frame, where no key reaches the sidebar.
    await this.sidebar.reveal();
    if (session !== this.current.session) return;
    if (answer) await this.current.send({ type: "answerPermission", requestId, answer });
    else if (choice === first && !fits) await this.showWhole(requestId);
  }
}
