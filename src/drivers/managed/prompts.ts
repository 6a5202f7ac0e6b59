import { relative, sep } from "node:path";
import { ownFolderOf } from "../../features/worktrees/index.js";
import { entriesOf, type TranscriptRecord } from "../../kernel/loop/transcript.js";
import subagent from "../../kernel/session/prompts/subagent.md";
import { element, head, oneLine, tail } from "../../platform/text.js";
import type { AgentNode } from "../../protocol/tree.js";
import { OPEN_COMMAND, PROJECT, SAVE_COMMAND } from "./container.js";
import { definitionOf, type AttachedAgent, type RemoteContext } from "./context.js";
import type { AgentConfig } from "./shared-resources.js";
import working from "./remote.md";
import { subjectOf } from "./tool-calls.js";

const RECAP_BYTES = 60_000;

/** The result is the same for all agents of one type, so the service keeps one agent for them. */
export function agentConfigOf(context: RemoteContext, agent: AgentNode, asks: string[]): AgentConfig {
  const { agentType, model, tools } = agent;
  const definition = definitionOf(context, agent.agentType);
  if (!definition) throw new Error(`There is no agent type "${agentType}" any more.`);
  const rules = working.replace("OPEN_COMMAND", OPEN_COMMAND).replace("SAVE_COMMAND", SAVE_COMMAND);
  const system = [definition.prompt, rules, subagent].map((part) => part.trim()).join("\n\n");
  const effort = context.traitsOf(model).efforts.find((one) => one === definition.effort);
  return { agentType, model, effort, system: system.trim(), tools, asks };
}

/** The texts that go before the first message of a remote session. */
export async function firstMessageOf(context: AttachedAgent, earlier: TranscriptRecord[]): Promise<string[]> {
  const { journal, setup, features, checkout } = context;
  const agent = journal.agent(context.agentId);
  const top = ownFolderOf(journal.tree, agent) ?? agent.isolation?.from ?? checkout;
  const folder = [PROJECT, ...relative(top, agent.cwd).split(sep)].filter(Boolean).join("/");
  return [
    // Nothing can be added to a remote agent's results, so it gets the instructions for particular paths now.
    ...(definitionOf(context, agent.agentType)?.omitInstructions
      ? []
      : setup.current.instructionFiles.map(({ text }) => text)),
    ...(await features.firstMessage(agent)),
    `Working directory: ${folder}\nA path in ${top} means the same file in ${PROJECT}.\n` +
      `Date: ${new Date().toISOString().slice(0, 10)}.`,
    recapOf(earlier),
  ];
}

/** The service cannot be given a history, so an agent that starts in a new session gets a summary of it. */
function recapOf(records: TranscriptRecord[]): string {
  const [task, ...rest] = records.flatMap(entriesOf).flatMap((entry) => {
    if (entry.type === "message") return `You were told: ${entry.text}`;
    if (entry.type === "text") return `You said: ${entry.text}`;
    if (entry.type === "result") return `It gave: ${head(entry.text, 500)}`;
    if (entry.type !== "call") return [];
    return `You called ${entry.tool}: ${oneLine(subjectOf({ ...entry, input: entry.input as Record<string, unknown> }))}`;
  });
  if (task === undefined) return "";
  return (
    "You have worked on this before, in a container that is gone. The project in this one is as it stands now, " +
    "with the changes that came back from you, unless the user discarded them. Open it again. This is what happened:\n" +
    element("earlier", `${task}\n${tail(rest.join("\n"), RECAP_BYTES)}`)
  );
}
