import * as vscode from "vscode";
import { costOf, plural } from "../../../protocol/format.js";
import { agentStatusOf, statusLabels } from "../../../protocol/status.js";
import type { Entry } from "../../../protocol/transcript.js";
import { labelOf } from "../../../protocol/tree.js";
import type { EditorSession } from "./editor-session.js";

/** Opens every agent's conversation, without its thinking, as a Markdown document. */
export async function exportSession({ tree, engine }: EditorSession): Promise<void> {
  const parts = [
    `# ${tree.title}`,
    `${new Date(tree.startedAt).toISOString()} · ${tree.status} · ${plural(tree.agents.length, "agent")} · ${costOf(tree)}`,
    tree.label,
  ];
  for (const agent of tree.agents) {
    const { entries } = await engine.transcript(agent.agentId);
    parts.push(
      `## ${labelOf(agent)}`,
      `${agent.agentType} · ${agent.model} · ${statusLabels[agentStatusOf(tree, agent)]} · ${costOf(agent)}`,
      ...entries.map(markdownOf),
    );
  }
  const content = `${parts.filter(Boolean).join("\n\n")}\n`;
  const document = await vscode.workspace.openTextDocument({ language: "markdown", content });
  await vscode.window.showTextDocument(document);
}

function markdownOf(entry: Entry): string | undefined {
  switch (entry.type) {
    case "message":
      return `**${entry.from ?? entry.kind}**\n\n${fenced(entry.text)}`;
    case "text":
      return entry.text;
    case "call":
      return `**${entry.tool}**\n\n${fenced(JSON.stringify(entry.input, null, 2), "json")}`;
    case "result":
      return entry.view?.diff ? fenced(entry.view.diff, "diff") : fenced(entry.text);
    case "compaction":
      return `**summary of earlier turns**\n\n${fenced(entry.summary)}`;
    case "thinking":
      return undefined;
  }
}

/** The fence is longer than any run of backticks inside it. */
function fenced(text: string, language = ""): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}${language}\n${text}\n${fence}`;
}
