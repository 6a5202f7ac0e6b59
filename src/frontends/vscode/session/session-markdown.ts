import { subjectOf, type Call, type Result } from "../../../protocol/conversation-text.js";
import { costOf, plural } from "../../../protocol/format.js";
import { describeOutcome } from "../../../protocol/landing.js";
import { agentStatusOf, statusLabels } from "../../../protocol/status.js";
import { readableText } from "../../../protocol/team-message-text.js";
import type { Entry } from "../../../protocol/transcript.js";
import { labelOf, lineageOf, type AgentNode, type Tree } from "../../../protocol/tree.js";

type Part = string | undefined | false;

const SENDERS = { user: "User", brief: "Brief", notification: "Notification", note: "Note from Skein" };

/** Every agent's conversation, without its thinking. `entriesOf` gives an agent's transcript. */
export async function sessionMarkdown(
  tree: Tree,
  entriesOf: (agentId: string) => Promise<Entry[]>,
): Promise<string> {
  const parts: Part[] = [
    `# ${tree.title}`,
    `${new Date(tree.startedAt).toISOString()} · ${tree.status} · ${plural(tree.agents.length, "agent")} · ${costOf(tree)}`,
    tree.label,
  ];
  for (const agent of tree.agents) parts.push(agentMarkdown(tree, agent, await entriesOf(agent.agentId)));
  const landings = tree.landing.landings.flatMap(({ outcome, undone }) =>
    outcome ? `- ${describeOutcome(outcome)}${undone ? " It was undone." : ""}` : [],
  );
  if (landings.length > 0) parts.push("## Landings", landings.join("\n"));
  const notices = tree.notices.map(({ level, text }) => `- **${level}:** ${text.replaceAll("\n", "\n  ")}`);
  if (notices.length > 0) parts.push("## Notices", notices.join("\n"));
  return `${join(parts)}\n`;
}

function agentMarkdown(tree: Tree, agent: AgentNode, entries: Entry[]): string {
  const { agentId, agentType, model, path, end, verdict, inbox } = agent;
  const results = pairResults(entries);
  const script = tree.workflows[agentId]?.script;
  const facts = [agentType, path !== "job" && model, statusLabels[agentStatusOf(tree, agent)], costOf(agent)];
  return join([
    `## ${lineageOf(tree, agentId).map(labelOf).join(" › ")}`,
    facts.filter(Boolean).join(" · "),
    script !== undefined && `**Script**\n\n${fenced(script, "js")}`,
    ...entries.map((entry) =>
      entry.type === "call" ? callMarkdown(entry, results.get(entry)) : markdownOf(entry),
    ),
    ...inbox.map(({ kind, text }) => kind === "user" && `**User**, not delivered yet\n\n${fenced(text)}`),
    verdict && `**Verdict:** ${verdict.verdict}`,
    // A completed agent's report is its last text, which is above.
    end &&
      end.status !== "completed" &&
      `**${end.status === "failed" ? "Failed" : "Stopped"}**\n\n${fenced(end.result)}`,
    end?.status === "completed" && path === "job" && `**Result**\n\n${fenced(end.result)}`,
  ]);
}

/** A result belongs to the earliest call with its id that has none yet, since an endpoint may use an id again. */
function pairResults(entries: Entry[]): Map<Call, Result> {
  const paired = new Map<Call, Result>();
  const waiting: Call[] = [];
  for (const entry of entries) {
    if (entry.type === "call") waiting.push(entry);
    if (entry.type !== "result") continue;
    const index = waiting.findIndex(({ callId }) => callId === entry.callId);
    for (const call of index < 0 ? [] : waiting.splice(index, 1)) paired.set(call, entry);
  }
  return paired;
}

function callMarkdown(call: Call, result: Result | undefined): string {
  const [subject = ""] = subjectOf(call).trim().split("\n", 1);
  const diff = result?.view?.diff;
  return join([
    `**${call.tool}** ${subject && inlineCode(subject.slice(0, 120))}`.trimEnd(),
    fenced(JSON.stringify(call.input, null, 2), "json"),
    result ? (result.isError ? "Error:" : "Result:") : "It has no result.",
    result && (result.text || !diff) && fenced(result.text),
    diff && fenced(diff, "diff"),
  ]);
}

function markdownOf(entry: Exclude<Entry, Call>): Part {
  switch (entry.type) {
    case "message":
      return join([
        `**${entry.kind === "agent" ? `From ${entry.from}` : SENDERS[entry.kind]}**`,
        fenced(readableText(entry)),
        entry.images > 0 && `With ${plural(entry.images, "image")}, which this file leaves out.`,
        ...(entry.attachments ?? []).map((text) => `Attached:\n\n${fenced(text)}`),
      ]);
    case "text":
      // A reply that was cut off inside a code block would turn the rest of the file into code.
      return (entry.text.match(/^ {0,3}```/gm)?.length ?? 0) % 2 === 1 ? fenced(entry.text) : entry.text;
    case "compaction":
      return `**Summary of earlier turns**\n\n${fenced(entry.summary)}`;
    case "result":
    case "thinking":
      return undefined;
  }
}

function join(parts: Part[]): string {
  return parts.filter(Boolean).join("\n\n");
}

/** More backticks than any run of them in the text. */
function backticksFor(text: string, fewest: number): string {
  return "`".repeat((text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length + 1), fewest));
}

function inlineCode(text: string): string {
  const marks = backticksFor(text, 1);
  return marks.length > 1 ? `${marks} ${text} ${marks}` : `${marks}${text}${marks}`;
}

function fenced(text: string, language = ""): string {
  const fence = backticksFor(text, 3);
  return `${fence}${language}\n${text}\n${fence}`;
}
