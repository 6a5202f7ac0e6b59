/** Parses the messages that members send, and decides their effects. The errors are written for the model. */
import * as z from "zod";
import { READING_TOOLS, WRITING_TOOLS } from "../../kernel/permissions/rules.js";
import type { OutgoingMessage } from "../../kernel/session/feature.js";
import { oneLine } from "../../platform/text.js";
import { COORDINATOR } from "../../protocol/agent.js";
import { describeStructured, parseStructured } from "../../protocol/team-message-text.js";
import { LEADER, memberOf, type Member } from "../../protocol/team.js";
import type { Tree } from "../../protocol/tree.js";

const optionalText = z.string().optional();
const structured = z.discriminatedUnion("type", [
  z.object({ type: z.literal("shutdown_request"), reason: optionalText }),
  z.object({ type: z.literal("shutdown_response"), approve: z.boolean(), reason: optionalText }),
  z.object({ type: z.literal("plan_approval_request"), plan: z.string().min(1) }),
  z.object({ type: z.literal("plan_approval_response"), approve: z.boolean(), feedback: optionalText }),
  z.object({
    type: z.literal("permission_request"),
    path: z.string().min(1).max(1000),
    tools: z.array(z.enum([...READING_TOOLS, ...WRITING_TOOLS])).min(1),
    reason: optionalText,
  }),
]);

type Content = z.infer<typeof structured> | { type: "text"; text: string };
export type PathRequest = Extract<Content, { type: "permission_request" }>;
export type MailContent = Exclude<Content, PathRequest>;

interface Meaning {
  summary: string;
  /** The change that the message makes to the state of its sender or recipient. */
  effect?: { agentId: string; changes: Partial<Member> };
  /** If true, the recipient is not woken, because the sender's final report is about to wake it. */
  quiet?: boolean;
  /** What the sender is told to do next. */
  advice?: string;
}

/** Whether the message has the type of one of a team's structured messages. */
export function isStructured(message: OutgoingMessage["message"]): boolean {
  return (
    typeof message !== "string" &&
    /^(shutdown|plan_approval|permission)_(request|response)$/.test(message.type)
  );
}

/** Models now and then send a structured message as a string of JSON. */
export function unwrap(message: OutgoingMessage["message"]): OutgoingMessage["message"] {
  const inside = typeof message === "string" ? parseStructured(message) : undefined;
  return inside && isStructured(inside) ? inside : message;
}

export function readContent(message: OutgoingMessage["message"]): Content {
  if (typeof message === "string") return { type: "text", text: message };
  if (message.type === "permission_response")
    throw new Error("Only the user answers a permission request. No message grants anything.");
  const parsed = structured.safeParse(message);
  if (parsed.success) return parsed.data;
  throw new Error(`The message was not sent. Send text, or correct it.\n${z.prettifyError(parsed.error)}`);
}

export function meaningOf(tree: Tree, from: string, to: string, content: MailContent): Meaning {
  const kind = content.type;
  if (kind === "text") return { summary: oneLine(content.text) };

  const isFromLeader = kind === "shutdown_request" || kind === "plan_approval_response";
  const member = memberOf(tree, isFromLeader ? to : from);
  if (!member || (isFromLeader ? from : to) !== COORDINATOR)
    throw new Error(
      `A ${kind} goes from ${isFromLeader ? `${LEADER} to a member` : `a member to ${LEADER}`}.`,
    );
  const meaning = (changes: Partial<Member>): Meaning => ({
    summary: oneLine(describeStructured(content) ?? kind),
    effect: { agentId: member.agentId, changes },
  });

  switch (kind) {
    case "shutdown_request":
      return meaning(member.shutdown === "agreed" ? {} : { shutdown: "asked" });
    case "shutdown_response":
      if (member.shutdown !== "asked") throw new Error("No request to shut down waits for your answer.");
      if (!content.approve) return meaning({ shutdown: "refused" });
      return {
        ...meaning({ shutdown: "agreed" }),
        quiet: true,
        advice: "End your turn now, with a short report of your work.",
      };
    case "plan_approval_request":
      // With two plans waiting, an answer to the first would approve the second unseen.
      if (member.plan === "submitted")
        throw new Error("Your plan is with the leader. End your turn, and wait.");
      if (member.plan !== "owed") throw new Error("You need no approval. Go on with the work.");
      return { ...meaning({ plan: "submitted" }), advice: "End your turn: the answer will wake you." };
    case "plan_approval_response":
      if (member.plan !== "submitted") throw new Error(`No plan of ${member.name} waits for an answer.`);
      return meaning({ plan: content.approve ? "approved" : "owed" });
  }
}
