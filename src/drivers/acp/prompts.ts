/** What Skein says to an external agent. */
import type { ContentBlock } from "@agentclientprotocol/sdk/unstable";
import { messageRecord, type TranscriptRecord } from "../../kernel/loop/transcript.js";
import { textOf } from "../../kernel/model/messages.js";
import { element, shorten } from "../../platform/text.js";
import type { Message } from "../../protocol/agent.js";
import type { AgentNode } from "../../protocol/tree.js";
import external from "./external.md";
import type { Refusal } from "./requests.js";

const RECALLED_REPLY_BYTES = 2000;
const RECALLED_REPLIES = 5;

export const GO_ON =
  "Your last turn was interrupted, and a step that was under way may have had all, some or none of its effect. Go on with your task from where you were.";

export function describeRefusals(refusals: Refusal[]): string {
  const lines = refusals.map(({ text }) => `- ${text}`);
  return `These calls were refused:\n${lines.join("\n")}\nGo on with what you can, and end with your whole report.`;
}

/** The start of a new session's first prompt. `history` holds what was said in the agent's earlier sessions. */
export function openingOf(
  agent: AgentNode,
  history: TranscriptRecord[],
  check: string | undefined,
): string[] {
  const { cwd, outputSchema } = agent;
  const lines = [
    external.trim(),
    `Working directory: ${cwd}`,
    check && `The user's check, which must pass before work lands: ${check}`,
    outputSchema &&
      `End your report with your result in a json code block. It must fit this JSON Schema: ${JSON.stringify(outputSchema)}`,
  ];
  const lost =
    "You worked on this before, in a session that cannot be loaded. Look at the files to see how far you got.";
  return [lines.filter(Boolean).join("\n"), ...recall(lost, agent, history)];
}

/** Some agents, such as Gemini CLI, forget the whole of a turn that was cancelled, and with it their task. */
export function reminderOf(agent: AgentNode, history: TranscriptRecord[]): string[] {
  const finished = history.findLastIndex(
    (record) => record.type === "reply" && record.stopReason === "end_turn",
  );
  return recall(
    "In case you have lost it, this is the work that you had begun.",
    agent,
    history.slice(finished + 1),
  );
}

function recall(heading: string, { inbox }: AgentNode, history: TranscriptRecord[]): string[] {
  const recent = history.filter(({ type }) => type === "reply").slice(-RECALLED_REPLIES);
  const earlier = history.flatMap((record) => {
    if (record.type === "message")
      return inbox.some(({ id }) => id === record.id) ? [] : element("you-were-told", textOf(record.blocks));
    const text = record.type === "reply" && recent.includes(record) ? textOf(record.content) : "";
    return text ? element("you-said", shorten(text, RECALLED_REPLY_BYTES)) : [];
  });
  return earlier.length > 0 ? [[heading, ...earlier].join("\n")] : [];
}

/** The JSON in a report's last code block, or the whole report if it is JSON. */
export function valueIn(report: string): unknown {
  const block = [...report.matchAll(/^```\w*\s*\n([^]*?)^```/gm)].at(-1)?.[1];
  try {
    return JSON.parse(block ?? report);
  } catch {
    return undefined;
  }
}

export function textBlock(text: string): ContentBlock {
  // Some agents join a prompt's blocks with nothing between them.
  return { type: "text", text: `${text}\n\n` };
}

export function blocksOf(message: Message, takesImages: boolean): ContentBlock[] {
  const record = messageRecord(message);
  return (record.type === "message" ? record.blocks : []).flatMap((block): ContentBlock[] => {
    if (block.type === "text") return [textBlock(block.text)];
    if (block.type !== "image") return [];
    const { data, media_type: mimeType } = block.source;
    return [
      takesImages
        ? { type: "image", data, mimeType }
        : textBlock("[An image was left out: you cannot take one.]"),
    ];
  });
}
