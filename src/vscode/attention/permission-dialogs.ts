import * as vscode from "vscode";
import {
  askerOf,
  breakLongLines,
  distinctRequests,
  fitsDialog,
  revealHidden,
} from "../../protocol/asking.js";
import { plural } from "../../protocol/format.js";
import type { PermissionAnswer, PermissionRequest } from "../../protocol/requests.js";
import type { Documents } from "../documents.js";
import { Refusal, type Reporter } from "../reporter.js";
import type { CurrentSession } from "../session/current-session.js";
import { isOn } from "../setup/settings.js";

interface Choice extends vscode.MessageItem {
  answer(): PromiseLike<PermissionAnswer | undefined> | PermissionAnswer | undefined;
}

const allow = (title: string, scope: "once" | "session" | "always"): Choice => ({
  title,
  answer: () => ({ decision: "allow", scope }),
});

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

/** A modal blocks the window and cannot be closed from code, so there is one at a time, chosen as it is shown. */
export class PermissionDialogs implements vscode.Disposable {
  private showing = false;
  /** Requests that have had their dialog. If they still wait, they do so in the sidebar. */
  private readonly shown = new Set<string>();
  private readonly subscriptions: vscode.Disposable[];

  constructor(
    private readonly current: CurrentSession,
    private readonly documents: Documents,
    private readonly reporter: Reporter,
  ) {
    this.subscriptions = [
      current.onSwitch(() => this.shown.clear()),
      current.onEvent(({ type }) => type === "permission.asked" && this.next()),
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

  private next(): void {
    const { tree } = this.current;
    if (!tree || this.showing || !isOn("permissionDialogs")) return;
    const waiting = distinctRequests(tree).find(({ request }) => !this.shown.has(request.requestId));
    if (!waiting) return;
    const { request, others } = waiting;
    const asker =
      askerOf(tree, request.agentId) + (others > 0 ? ` and ${plural(others, "other")} want` : " wants");
    this.shown.add(request.requestId);
    this.showing = true;
    this.reporter.run(() =>
      this.ask(asker, request).finally(() => {
        this.showing = false;
        this.next();
      }),
    );
  }

  private async ask(asker: string, request: PermissionRequest): Promise<void> {
    const { session } = this.current;
    const { requestId, rules } = request;
    const offer =
      rules.length > 0 ? `"For This Session" and "Always" add the rule:\n${rules.join("\n")}` : "";
    const whole = revealHidden([request.detail, request.reason, offer].filter(Boolean).join("\n\n"));
    const fits = fitsDialog(revealHidden(request.detail));
    const read: Choice = {
      title: "Read It",
      answer: async () => {
        await vscode.commands.executeCommand("skein.agents.focus");
        await this.showWhole(requestId);
        return undefined;
      },
    };
    const lasting =
      rules.length > 0 ? [allow("Allow for This Session", "session"), allow("Always Allow", "always")] : [];
    const choice = await vscode.window.showWarningMessage(
      `${asker} to ${revealHidden(request.action)}`,
      {
        modal: true,
        detail: fits
          ? whole
          : "It is too long to show here. Read it in the editor, and answer in the sidebar.",
      },
      ...(fits ? [allow("Allow Once", "once"), ...lasting] : [read]),
      ...refusals,
    );
    const answer = await choice?.answer();
    if (answer && session === this.current.session)
      await this.current.send({ type: "answerPermission", requestId, answer });
  }
}
