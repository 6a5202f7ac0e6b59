import * as z from "zod";
import type { OutgoingMessage, Routing } from "../../kernel/session/feature.js";
import { checkMessage, findRecipient } from "../../kernel/session/tasks.js";
import type { HostContext } from "../../kernel/tools/tool.js";
import { messageOf } from "../../platform/errors.js";
import { oneLine } from "../../platform/text.js";
import { COORDINATOR, MODES_STRICTEST_FIRST, type PermissionMode } from "../../protocol/agent.js";
import type { JournalEvent, LiveEvent } from "../../protocol/events.js";
import { memberOf, nameIn } from "../../protocol/team.js";
import { lineageOf } from "../../protocol/tree.js";
import { findInTeam } from "./structured-messages.js";
import type { MailroomParts } from "./mailbox-delivery.js";

/** A message from another session or a terminal. It is only ever text. */
export const noteSchema = z.object({
  id: z.string().min(1).max(200),
  from: z.string().regex(/^(terminal|uds:\w{1,64})$/),
  /** The coordinator, if absent. */
  to: z.string().optional(),
  text: z.string(),
  /** A sending agent's permission mode. */
  mode: z.enum(MODES_STRICTEST_FIRST).optional(),
});
export type Note = z.infer<typeof noteSchema>;

export interface OutsideParts extends MailroomParts {
  staysOpen: boolean;
  /** Starts to listen, unless it does already. */
  listen: () => Promise<unknown>;
  send: (sessionId: string, note: Note) => Promise<string>;
}

/** The `uds:` route: messages to and from the user's other sessions and terminals on this machine. */
export class Outside implements Routing {
  constructor(private readonly parts: OutsideParts) {}

  /** A new session listens once its first request is under way, so that starting takes no longer. */
  start(): Promise<void> {
    const { journal, listen } = this.parts;
    const begin = (): void =>
      void listen().catch((error: unknown) =>
        journal.notice("warning", `"skein send" cannot reach this session: ${messageOf(error)}`),
      );
    if (journal.tree.agents.length > 0) return Promise.resolve(begin());
    const unsubscribe = journal.subscribe(({ type }: JournalEvent | LiveEvent) => {
      if (type !== "request.started") return;
      unsubscribe();
      begin();
    });
    return Promise.resolve();
  }

  sendMessage({ to, message }: OutgoingMessage, { agent, callId }: HostContext): Promise<string> | undefined {
    if (!to.startsWith("uds:")) return undefined;
    const { tree } = this.parts.journal;
    if (typeof message !== "string") throw new Error("Only text goes to another session.");
    const modes = lineageOf(tree, agent.agentId).map(({ readOnly, permissionMode = tree.permissionMode }) =>
      readOnly ? "plan" : permissionMode,
    );
    const from = `uds:${tree.sessionId}`;
    const note = { id: `${agent.agentId}:${callId}`, from, text: message, mode: strictest(modes) };
    return this.parts.send(to.slice("uds:".length), note);
  }

  /** Resolves to what the sender is told, once the message is on the disk. */
  async hear({ id, from, to = COORDINATOR, text, mode }: Note): Promise<string> {
    const { journal, inboxes, settings, staysOpen } = this.parts;
    const { sessionId, status, permissionMode } = journal.tree;
    checkMessage(text, settings());
    // Otherwise an agent could have another session do what it may not do itself.
    if (mode && strictest([mode, permissionMode]) !== permissionMode)
      throw new Error(
        `Session ${sessionId} is in ${permissionMode} mode, which allows more than your ${mode}.`,
      );
    if (!staysOpen && status !== "running" && status !== "suspended")
      throw new Error(`Session ${sessionId} has ended. "skein resume" continues it.`);
    const { agentId, end } = findRecipient(journal.tree, findInTeam(journal.tree, to) ?? to);
    const name = nameIn(journal.tree, agentId);
    const message = { id: `${from}:${id}`, from };
    if (memberOf(journal.tree, agentId))
      journal.record({ type: "team.messaged", ...message, to: name, kind: "text", summary: oneLine(text) });
    // Otherwise two sessions that answer each other could not be stopped one at a time.
    const wakes = from === "terminal" || end?.status !== "killed" || end.continues;
    inboxes.deliver(agentId, { ...message, kind: "agent", text }, wakes);
    const when =
      wakes && journal.tree.status === "running" ? "at its next step" : "when the session is resumed";
    await journal.flush();
    return `In session ${sessionId}, ${name} gets the message ${when}.`;
  }
}

function strictest(modes: PermissionMode[]): PermissionMode | undefined {
  return MODES_STRICTEST_FIRST.find((mode) => modes.includes(mode));
}
