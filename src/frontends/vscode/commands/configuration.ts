import * as vscode from "vscode";
import { plural } from "../../../protocol/format.js";
import type { EditorSession } from "../session/editor-session.js";
import { loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";
import { Refusal, showConfirmation } from "../window/reporter.js";
import type { Commands } from "./register.js";

interface Item extends vscode.QuickPickItem {
  revoke?: () => Promise<void>;
}

/** Lists every rule in force, strictest first, and revokes those that the user ticks, wherever they are kept. */
export async function showRules(project: Project, session: EditorSession | undefined): Promise<void> {
  const cwd = session?.tree.cwd ?? (await project.pickFolder());
  if (cwd === undefined) return;
  const setup = await project.setup(cwd);
  await setup.reload();
  const items = (["deny", "ask", "allow"] as const).flatMap((effect): Item[] => {
    const ofSession = session?.tree[effect] ?? [];
    const saved = setup.current.rules.filter((rule) => rule.effect === effect);
    const rules = [...new Set([...ofSession, ...saved.map(({ text }) => text)])].map((text): Item => {
      const copies = saved.filter((rule) => rule.text === text);
      return {
        label: text,
        description:
          copies.map(({ source }) => vscode.workspace.asRelativePath(source)).join(", ") || "this session",
        async revoke() {
          for (const copy of copies) await setup.revokeRule(copy);
          if (ofSession.includes(text)) await session?.send({ type: "revokeRule", rule: text });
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
  showConfirmation(`Revoked ${plural(picked.length, "rule")}`);
}

export function configurationCommands(project: Project): Commands {
  return {
    openFolder: () => vscode.commands.executeCommand("vscode.openFolder"),
    manageTrust: () => vscode.commands.executeCommand("workbench.trust.manage"),

    async newAgent() {
      const cwd = await project.pickFolder();
      if (cwd === undefined) return;
      const title = "Skein: New Agent";
      const name = await vscode.window.showInputBox({
        title,
        prompt: "Its name",
        placeHolder: "code-reviewer",
      });
      if (name === undefined) return;
      const places = [
        { scope: "project", label: "For This Project", description: ".claude/agents" },
        { scope: "user", label: "For All My Projects", description: "~/.claude/agents" },
      ] as const;
      const place = await vscode.window.showQuickPick(places, { title });
      if (!place) return;
      const file = await (await loadEngine()).createAgentFile({ cwd }, name.trim(), place.scope);
      await vscode.window.showTextDocument(vscode.Uri.file(file));
    },
  };
}
