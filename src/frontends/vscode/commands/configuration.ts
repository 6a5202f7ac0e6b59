import * as vscode from "vscode";
import type { OpenSetup } from "../../../features/config/index.js";
import { plural } from "../../../protocol/format.js";
import { confirm, Refusal } from "../window/reporter.js";
import type { CurrentSession } from "../session/window-sessions.js";

interface Item extends vscode.QuickPickItem {
  revoke?: () => Promise<void>;
}

/** Lists every rule in force, strictest first, and revokes those that the user ticks, wherever they are kept. */
export async function showRules(current: CurrentSession, setup: OpenSetup): Promise<void> {
  await setup.reload();
  const items = (["deny", "ask", "allow"] as const).flatMap((effect): Item[] => {
    const ofSession = current.tree?.[effect] ?? [];
    const saved = setup.current.rules.filter((rule) => rule.effect === effect);
    const rules = [...new Set([...ofSession, ...saved.map(({ text }) => text)])].map((text): Item => {
      const copies = saved.filter((rule) => rule.text === text);
      return {
        label: text,
        description:
          copies.map(({ source }) => vscode.workspace.asRelativePath(source)).join(", ") || "this session",
        async revoke() {
          for (const copy of copies) await setup.revokeRule(copy);
          if (ofSession.includes(text)) await current.send({ type: "revokeRule", rule: text });
        },
      };
    });
    return [{ label: effect, kind: vscode.QuickPickItemKind.Separator }, ...rules];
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
  if (!picked?.length) return;
  for (const { revoke } of picked) await revoke?.();
  confirm(`Revoked ${plural(picked.length, "rule")}`);
}
