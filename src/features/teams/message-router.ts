import { randomUUID } from "node:crypto";
import { haltOf, type OutgoingMessage } from "../../kernel/session/feature.js";
import type { HostContext } from "../../kernel/tools/tool.js";
import { messageOf } from "../../platform/errors.js";
import { oneLine } from "../../platform/text.js";
import { COORDINATOR } from "../../protocol/agent.js";
import { findInTeam, LEADER, memberOf, nameIn } from "../../protocol/team.js";
import { isLive, type AgentNode } from "../../protocol/tree.js";
import { askForPath, type PathRequestContext } from "./allowed-paths.js";
import { MailboxDelivery } from "./mailbox-delivery.js";
import type { Mail } from "./mailbox.js";
import { isStructured, meaningOf, readContent, unwrap, type MailContent } from "./structured-messages.js";

/** SendMessage within a team. A structured message takes effect here, and never when a mailbox file is read. */
export class TeamMessageRouter {
  constructor(
    private readonly context: PathRequestContext,
    private readonly delivery: MailboxDelivery,
  ) {}

  /** Returns undefined if the sender and the recipient are not both in the team. */
  route({ to, summary, ...given }: OutgoingMessage, call: HostContext): Promise<string> | undefined {
    const { tree } = this.context.journal;
    const { agentId: sender } = call.agent;
    const message = unwrap(given.message);
    const recipient = findInTeam(tree, to);
    if (sender !== COORDINATOR && !memberOf(tree, sender)) {
      // A structured message from a non-member would have no effect, but would look like an approval or request.
      if (isStructured(message) && recipient)
        throw new Error("You are not in the team, so you can send its members only text.");
      return undefined;
    }
    const asksUser = typeof message !== "string" && message.type === "permission_request";
    if (to === "*" || asksUser || recipient) {
      const content = readContent(message);
      if (content.type === "permission_request") return askForPath(this.context, content, call);
      if (recipient === sender) throw new Error("That is you. Give another member's name.");
      return recipient
        ? this.send(call, recipient, content, summary)
        : this.broadcast(call, content, summary);
    }
    const isNamed = ({ agentId, name }: AgentNode): boolean =>
      [agentId, name?.toLowerCase()].includes(to.toLowerCase());
    if (to.includes(":") || tree.agents.some(isNamed)) return undefined;
    const members = [LEADER, ...(tree.team?.members ?? []).map(({ name }) => name)];
    const others = tree.agents
      .filter(({ agentId }) => !findInTeam(tree, agentId))
      .map((one) => one.name ?? one.agentId);
    const rest = others.length > 0 ? ` The other agents are: ${others.join(", ")}.` : "";
    throw new Error(`There is no member or agent "${to}". The members are: ${members.join(", ")}.${rest}`);
  }

  private async broadcast(call: HostContext, content: MailContent, summary?: string): Promise<string> {
    const { journal } = this.context;
    const { agentId: sender } = call.agent;
    if (content.type !== "text" && content.type !== "shutdown_request")
      throw new Error(`A ${content.type} goes to one recipient. Give its name.`);
    const recipients = this.delivery.agentIds().filter((id) => id !== sender && this.isPresent(id));
    if (recipients.length === 0) throw new Error("The team has nobody else in it.");
    // This throws before anything is sent if the message is not valid for every recipient.
    for (const id of recipients) meaningOf(journal.tree, sender, id, content);
    const outcomes = recipients.map((id) =>
      this.send(call, id, content, summary).catch(
        (error: unknown) => `Not sent to ${nameIn(journal.tree, id)}: ${messageOf(error)}`,
      ),
    );
    return (await Promise.all(outcomes)).join("\n");
  }

  private async send(
    call: HostContext,
    recipient: string,
    content: MailContent,
    title?: string,
  ): Promise<string> {
    const { journal } = this.context;
    const { agentId: sender } = call.agent;
    const [from, to] = [nameIn(journal.tree, sender), nameIn(journal.tree, recipient)];
    const mayResume = sender === COORDINATOR && content.type !== "shutdown_request";
    const resumes = !this.isPresent(recipient);
    if (resumes && !mayResume)
      throw new Error(
        `${to} has ended${sender === COORDINATOR ? " already" : ", and only the leader can resume it"}.`,
      );
    const { effect, quiet, advice, ...meaning } = meaningOf(journal.tree, sender, recipient, content);
    const summary = content.type === "text" && title ? oneLine(title) : meaning.summary;
    const text = content.type === "text" ? content.text : JSON.stringify(content);
    const id = randomUUID();
    const timestamp = new Date().toISOString();
    const mail: Mail = { version: 1, id, from, text, summary, timestamp, read: false };

    await this.delivery.write(recipient, mail, call.signal);
    if (effect) journal.record({ type: "team.memberChanged", ...effect });
    journal.record({ type: "team.messaged", id, from, to, kind: content.type, summary });
    // If the sender was stopped during the write, its message must not restart a recipient that has ended.
    const wakes =
      !quiet && (this.isPresent(recipient) || (mayResume && haltOf(call.signal)?.kind !== "stop"));
    this.delivery.deliver(recipient, mail, wakes);
    await journal.flush();
    const outcome = resumes && wakes ? `${to} is resumed with your message.` : `Sent to ${to}.`;
    return advice ? `${outcome} ${advice}` : outcome;
  }

  private isPresent(agentId: string): boolean {
    return agentId === COORDINATOR || isLive(this.context.journal.agent(agentId));
  }
}
