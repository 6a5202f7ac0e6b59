/** What a message between members means, as pure decisions. Each throws an error for the model. */
import * as z from "zod";
import { READING_TOOLS, WRITING_TOOLS } from "../../kernel/permissions/rules.js";
import type { OutgoingMessage } from "../../kernel/session/feature.js";
import { oneLine } from "../../platform/text.js";
import { COORDINATOR } from "../../protocol/agent.js";
import { describeStructured, parseStructured } from "../../protocol/team-message-text.js";
import { LEADER, memberOf, type Member, type MessageKind } from "../../protocol/team.js";
import type { Tree } from "../../protocol/tree.js";

const words = z.string().optional();
const structured = z.discriminatedUnion("type", [
  z.object({ type: z.literal("shutdown_request"), reason: words }),
  z.object({ type: z.literal("shutdown_response"), approve: z.boolean(), reason: words }),
  z.object({ type: z.literal("plan_approval_request"), plan: z.string().min(1) }),
  z.object({ type: z.literal("plan_approval_response"), approve: z.boolean(), feedback: words }),
  z.object({
    type: z.literal("permission_request"),
    path: z.string().min(1).max(1000),
    tools: z.array(z.enum([...READING_TOOLS, ...WRITING_TOOLS])).min(1),
    reason: words,
  }),
]);

export type Content = z.infer<typeof structured> | { type: "text"; text: string };
export type PathRequest = Extract<Content, { type: "permission_request" }>;

export interface Meaning {
  kind: MessageKind;
  summary: string;
  /** What it does to the member that sends or gets it. */
  effect?: { agentId: string; changes: Partial<Member> };
  /** Something else is about to wake the recipient. */
  quiet?: boolean;
  /** For the sender. */
  advice?: string;
}

/** Whether it claims to be one of a team's structured messages. */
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

/** The id of the leader or member that a name or id stands for. */
export function findInTeam({ team }: Tree, to: string): string | undefined {
  const wanted = to.toLowerCase();
  if (!team) return undefined;
  if ([LEADER, COORDINATOR, `${LEADER}@${team.name}`].includes(wanted)) return COORDINATOR;
  return team.members.find(({ agentId, name }) => agentId === wanted || name.toLowerCase() === wanted)
    ?.agentId;
}

export function meaningOf(
  tree: Tree,
  from: string,
  to: string,
  content: Exclude<Content, PathRequest>,
): Meaning {
  const kind = content.type;
  if (kind === "text") return { kind, summary: oneLine(content.text) };

  const goesDown = kind === "shutdown_request" || kind === "plan_approval_response";
  const member = memberOf(tree, goesDown ? to : from);
  if (!member || (goesDown ? from : to) !== COORDINATOR)
    throw new Error(`A ${kind} goes from ${goesDown ? `${LEADER} to a member` : `a member to ${LEADER}`}.`);
  const meaning = (changes: Partial<Member>): Meaning => ({
    kind,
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
      // Otherwise an answer to the first plan would approve a second, unseen.
      if (member.plan === "submitted")
        throw new Error("Your plan is with the leader. End your turn, and wait.");
      if (member.plan !== "owed") throw new Error("You need no approval. Go on with the work.");
      return {
        ...meaning({ plan: "submitted" }),
        advice: "End your turn: the answer will wake you.",
      };
    case "plan_approval_response":
      if (member.plan !== "submitted") throw new Error(`No plan of ${member.name} waits for an answer.`);
      return meaning({ plan: content.approve ? "approved" : "owed" });
  }
}
