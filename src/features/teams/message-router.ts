import { randomUUID } from "node:crypto";
import { haltOf, type OutgoingMessage } from "../../kernel/session/feature.js";
import type { HostContext } from "../../kernel/tools/tool.js";
import { messageOf } from "../../platform/errors.js";
import { oneLine } from "../../platform/text.js";
import { COORDINATOR } from "../../protocol/agent.js";
import { LEADER, memberOf, nameIn } from "../../protocol/team.js";
import { isLive } from "../../protocol/tree.js";
import { askForPath, type PathRequestParts } from "./allowed-paths.js";
import type { Mailroom } from "./mailbox-delivery.js";
import {
  findInTeam,
  isStructured,
  meaningOf,
  readContent,
  unwrap,
  type Content,
  type PathRequest,
} from "./structured-messages.js";

/** SendMessage within a team. What a structured message does is done here, and never when a file is read. */
export class Courier {
  constructor(
    private readonly parts: PathRequestParts,
    private readonly mailroom: Mailroom,
  ) {}

  /** Undefined for a letter between agents that are not both in the team. */
  carry(letter: OutgoingMessage, context: HostContext): Promise<string> | undefined {
    const { tree } = this.parts.journal;
    const { agentId: sender } = context.agent;
    const { to } = letter;
    const message = unwrap(letter.message);
    if (sender !== COORDINATOR && !memberOf(tree, sender)) {
      // It would do nothing, and yet be shown as an approval or a request.
      if (isStructured(message) && findInTeam(tree, to))
        throw new Error("You are not in the team, so you can send its members only text.");
      return undefined;
    }
    const asksUser = typeof message !== "string" && message.type === "permission_request";
    if (to === "*" || asksUser || findInTeam(tree, to)) return this.send({ ...letter, message }, context);
    const wanted = to.toLowerCase();
    if (
      to.includes(":") ||
      tree.agents.some(({ agentId, name }) => [agentId, name?.toLowerCase()].includes(wanted))
    )
      return undefined;
    const members = [LEADER, ...(tree.team?.members ?? []).map(({ name }) => name)];
    const others = tree.agents
      .filter(({ agentId }) => !findInTeam(tree, agentId))
      .map((one) => one.name ?? one.agentId);
    const rest = others.length > 0 ? ` The other agents are: ${others.join(", ")}.` : "";
    throw new Error(`There is no member or agent "${to}". The members are: ${members.join(", ")}.${rest}`);
  }

  private async send({ to, message, summary }: OutgoingMessage, context: HostContext): Promise<string> {
    const { journal } = this.parts;
    const { agentId: sender } = context.agent;
    const content = readContent(message);
    if (content.type === "permission_request") return askForPath(this.parts, content, context);
    const recipient = findInTeam(journal.tree, to);
    if (recipient === sender) throw new Error("That is you. Give another member's name.");
    if (recipient) return this.post(context, recipient, content, summary);

    if (content.type !== "text" && content.type !== "shutdown_request")
      throw new Error(`A ${content.type} goes to one recipient. Give its name.`);
    const members = (journal.tree.team?.members ?? []).map(({ agentId }) => agentId);
    const all = [COORDINATOR, ...members.filter((id) => isLive(journal.agent(id)))].filter(
      (id) => id !== sender,
    );
    if (all.length === 0) throw new Error("The team has nobody else in it.");
    for (const id of all) meaningOf(journal.tree, sender, id, content);
    const outcomes = await Promise.all(
      all.map((id) =>
        this.post(context, id, content, summary).catch(
          (error: unknown) => `Not sent to ${nameIn(journal.tree, id)}: ${messageOf(error)}`,
        ),
      ),
    );
    return outcomes.join("\n");
  }

  private async post(
    { agent: { agentId: sender }, signal }: HostContext,
    recipient: string,
    content: Exclude<Content, PathRequest>,
    ownSummary: string | undefined,
  ): Promise<string> {
    const { journal } = this.parts;
    const [from, to] = [nameIn(journal.tree, sender), nameIn(journal.tree, recipient)];
    const isThere = (): boolean => recipient === COORDINATOR || isLive(journal.agent(recipient));
    const mayResume = sender === COORDINATOR && content.type !== "shutdown_request";
    const resumes = !isThere();
    if (resumes && !mayResume)
      throw new Error(
        `${to} has ended${sender === COORDINATOR ? " already" : ", and only the leader can resume it"}.`,
      );
    const { kind, effect, quiet, advice, ...meaning } = meaningOf(journal.tree, sender, recipient, content);
    const summary = kind === "text" && ownSummary ? oneLine(ownSummary) : meaning.summary;
    const text = content.type === "text" ? content.text : JSON.stringify(content);
    const id = randomUUID();
    const mail = {
      version: 1,
      id,
      from,
      text,
      summary,
      timestamp: new Date().toISOString(),
      read: false,
    } as const;

    await this.mailroom.write(recipient, mail, signal);
    if (effect) journal.record({ type: "team.memberChanged", ...effect });
    journal.record({ type: "team.messaged", id, from, to, kind, summary });
    // A stop may have come while the mailbox was written, and must not be undone.
    const wakes = !quiet && (isThere() || (mayResume && haltOf(signal)?.kind !== "stop"));
    this.mailroom.hand(recipient, mail, wakes);
    await journal.flush();
    return [resumes && wakes ? `${to} is resumed with your message.` : `Sent to ${to}.`, advice]
      .filter(Boolean)
      .join(" ");
  }
}
