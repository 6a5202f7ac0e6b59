import * as vscode from "vscode";
import type { Commands } from "../commands/table.js";
import { loadEngine } from "../window/engine.js";
import type { CurrentSession } from "../session/window-sessions.js";
import type { ApiKey } from "../window/api-key.js";
import type { Project } from "../window/project.js";
import { showRules } from "../commands/configuration.js";

export function setupCommands(current: CurrentSession, project: Project, apiKey: ApiKey): Commands {
  return {
    setApiKey: () => apiKey.ask(),
    removeApiKey: () => apiKey.remove(),
    openFolder: () => vscode.commands.executeCommand("vscode.openFolder"),
    manageTrust: () => vscode.commands.executeCommand("workbench.trust.manage"),
    showRules: async () =>
      showRules(current, await project.setup(current.tree?.cwd ?? project.requireFolder())),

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
