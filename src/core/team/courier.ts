import { randomUUID } from "node:crypto";
import { revealHidden } from "../../protocol/asking.js";
import { COORDINATOR } from "../../protocol/agent.js";
import { LEADER, memberOf, nameIn } from "../../protocol/team.js";
import { isLive, labelOf } from "../../protocol/tree.js";
import type { Letter } from "../dispatch/messenger.js";
import { messageOf } from "../errors.js";
import type { Journal } from "../session/journal.js";
import type { Questions } from "../session/questions.js";
import { oneLine } from "../text.js";
import type { HostContext } from "../toolkit/tool.js";
import { findInTeam, meaningOf, readContent, unwrap, type Content, type PathRequest } from "./letters.js";
import type { Mailroom } from "./mailroom.js";

const ALLOW = "Allow for the team";

export interface CourierParts {
  journal: Journal;
  questions: Questions;
  /** The real path that an agent in this folder means. */
  resolvePath: (cwd: string, path: string) => Promise<string>;
}

/** SendMessage within a team. What a structured message does is done here, and never when a file is read. */
export class Courier {
  constructor(
    private readonly parts: CourierParts,
    private readonly mailroom: Mailroom,
  ) {}

  /** Undefined for a letter between agents that are not both in the team. */
  carry(letter: Letter, context: HostContext): Promise<string> | undefined {
    const { tree } = this.parts.journal;
    const { agentId: sender } = context.agent;
    if (sender !== COORDINATOR && !memberOf(tree, sender)) return undefined;
    const { to } = letter;
    const message = unwrap(letter.message);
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

  private async send({ to, message, summary }: Letter, context: HostContext): Promise<string> {
    const { journal } = this.parts;
    const { agentId: sender } = context.agent;
    const content = readContent(message);
    if (content.type === "permission_request") return this.askForPath(content, context);
    const recipient = findInTeam(journal.tree, to);
    if (recipient === sender) throw new Error("That is you. Give another member's name.");
    if (recipient) return this.post(sender, recipient, content, summary);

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
        this.post(sender, id, content, summary).catch(
          (error: unknown) => `Not sent to ${nameIn(journal.tree, id)}: ${messageOf(error)}`,
        ),
      ),
    );
    return outcomes.join("\n");
  }

  private async post(
    sender: string,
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

    await this.mailroom.write(recipient, mail);
    if (effect) journal.record({ type: "team.memberChanged", ...effect });
    journal.record({ type: "team.messaged", id, from, to, kind, summary });
    this.mailroom.hand(recipient, mail, !quiet && (isThere() || mayResume));
    await journal.flush();
    return [resumes ? `${to} is resumed with your message.` : `Sent to ${to}.`, advice]
      .filter(Boolean)
      .join(" ");
  }

  /** The answer comes from the front end, over the host's own connection. */
  private async askForPath(
    { tools, reason, ...request }: PathRequest,
    context: HostContext,
  ): Promise<string> {
    const { journal, questions, resolvePath } = this.parts;
    const { agent, signal } = context;
    const path = await resolvePath(journal.tree.cwd, request.path);
    // A rule's pattern is trimmed, and would then name another path than the user was shown.
    if (path !== path.trim()) throw new Error("A path that ends in a space cannot be allowed for the team.");
    const what = `${tools.join(", ")} on ${path}`;
    const held = journal.tree.team?.paths.find((one) => one.path === path)?.tools ?? [];
    if (tools.every((tool) => held.includes(tool))) return `The team already has ${what}.`;
    if (!questions.canAsk) throw new Error(`Nobody is there to allow ${what}. Go on with what you can.`);

    const from = nameIn(journal.tree, agent.agentId);
    const log = (
      message: { from: string; to: string; summary: string },
      kind: "request" | "response",
    ): void =>
      journal.record({ type: "team.messaged", id: randomUUID(), kind: `permission_${kind}`, ...message });
    log({ from, to: "user", summary: oneLine(`Asks for ${what}`) }, "request");
    context.yieldSlot();
    const [answer] = await questions.ask(
      {
        agentId: agent.agentId,
        title: `Let every member of the team use ${revealHidden(what).replaceAll("\n", "\\n")}, and all below it?`,
        detail: reason && `${labelOf(agent)} says: ${oneLine(reason, 600)}`,
        options: [
          { label: ALLOW, description: "Until the team is deleted, or you take it back" },
          { label: "Deny" },
        ],
      },
      signal,
    );
    const isAllowed = answer === ALLOW;
    log(
      { from: "user", to: from, summary: oneLine(`${isAllowed ? "Allowed" : "Denied"} ${what}`) },
      "response",
    );
    if (!isAllowed) throw new Error(`The user did not allow ${what}. They said: ${answer ?? "nothing"}`);
    journal.record({ type: "team.pathAllowed", path, tools, addedBy: from });
    return `The user has allowed ${what}, for the whole team.`;
  }
}
