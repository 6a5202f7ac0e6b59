import * as vscode from "vscode";
import type { OpenSetup } from "../../engine/parts/setup.js";
import { Refusal } from "../reporter.js";
import type { CurrentSession } from "../session/current-session.js";

interface Item extends vscode.QuickPickItem {
  revoke?: () => Promise<void>;
}

/** Lists every rule in force, strictest first, and revokes those that the user ticks. */
export async function showRules(current: CurrentSession, setup: OpenSetup): Promise<void> {
  const items = (["deny", "ask", "allow"] as const).flatMap((effect): Item[] => {
    const ofSession = (current.tree?.[effect] ?? []).map((rule) => ({
      label: rule,
      description: "this session",
      revoke: () => current.send({ type: "revokeRule", rule }),
    }));
    const saved = setup.current.rules
      .filter((rule) => rule.effect === effect)
      .map((rule) => ({
        label: rule.text,
        description: vscode.workspace.asRelativePath(rule.source),
        revoke: () => setup.revokeRule(rule),
      }));
    return [{ label: effect, kind: vscode.QuickPickItemKind.Separator }, ...ofSession, ...saved];
  });
  if (!items.some(({ revoke }) => revoke)) {
    throw new Refusal('No permission rule is in force. "Always Allow" on a request saves one.');
  }
  const picked = await vscode.window.showQuickPick(items, {
    title: "Skein: Permission Rules",
    placeHolder: "Tick the rules to revoke. Deny beats ask, and ask beats allow.",
    canPickMany: true,
    matchOnDescription: true,
  });
  for (const { revoke } of picked ?? []) await revoke?.();
}
