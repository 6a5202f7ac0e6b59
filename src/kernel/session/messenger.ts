import { isLive, lineageOf, type AgentNode } from "../../protocol/tree.js";
import type { Journal } from "../journal/journal.js";
import type { HostContext } from "../tools/tool.js";
import { firstOf, type Inboxes, type OutgoingMessage, type Routing } from "./feature.js";
import { checkMessage, checkRecipient, findRecipient } from "./tasks.js";

/** Carries SendMessage from one agent to another. */
export class Messenger {
  constructor(
    private readonly journal: Journal,
    private readonly inboxes: Inboxes,
    private readonly routing: readonly Routing[],
  ) {}

  /** Resolves to what the sender is told. */
  async send(outgoing: OutgoingMessage, context: HostContext): Promise<string> {
    const { to, message } = outgoing;
    const { agent: sender, callId, settings } = context;
    const text = typeof message === "string" ? message : JSON.stringify(message);
    checkMessage(text, settings);
    const handled = firstOf(this.routing, (routing) => routing.sendMessage?.(outgoing, context));
    if (handled) return handled;
    const recipient = findRecipient(this.journal.tree, to);
    const { agentId } = recipient;
    checkRecipient(recipient);
    if (agentId === sender.agentId) throw new Error("That is you. Give another agent's name or id.");
    const hasEnded = !isLive(recipient);
    if (hasEnded && !this.mayResume(sender, recipient))
      throw new Error(`${agentId} has ended, and only an agent above it can resume it.`);

    const id = `${sender.agentId}:${callId}`;
    this.inboxes.deliver(agentId, { id, kind: "agent", from: sender.name ?? sender.agentId, text }, true);
    await this.journal.flush();
    return hasEnded
      ? `${agentId} is resumed with your message. Its report will come as a notification.`
      : `${agentId} gets the message at its next step.`;
  }

  /**
   * Only an ancestor may resume an agent, or two agents could wake each other forever or borrow each other's rights.
   */
  private mayResume(sender: AgentNode, { agentId }: AgentNode): boolean {
    return lineageOf(this.journal.tree, agentId).some((above) => above.agentId === sender.agentId);
  }
}
