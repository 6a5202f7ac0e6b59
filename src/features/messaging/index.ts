import type { Feature, OutgoingMessage, Routing, SessionContext } from "../../kernel/session/feature.js";
import { checkMessage, findRecipient } from "../../kernel/session/tasks.js";
import type { HostContext } from "../../kernel/tools/tool.js";
import { messageOf } from "../../platform/errors.js";
import { oneLine } from "../../platform/text.js";
import { COORDINATOR, strictestMode } from "../../protocol/agent.js";
import { findInTeam, memberOf, nameIn } from "../../protocol/team.js";
import { lineageOf } from "../../protocol/tree.js";
import { openSocketServer, sendToSession, type ExternalMessage, type SocketServer } from "./socket-server.js";

export { JsonSocket } from "./json-socket.js";
export { connectWithTicket, sendToSession } from "./socket-server.js";

/** Messages to and from the user's other sessions (`uds:ID`) and terminals (`skein send`) on this machine. */
export class SessionMessaging implements Feature {
  readonly routing: Routing = { sendMessage: (message, call) => this.send(message, call) };
  /** These run before the socket closes and its folder is removed. */
  readonly beforeClose: (() => Promise<void>)[] = [];
  private server?: Promise<SocketServer>;

  constructor(
    private readonly context: SessionContext,
    private readonly staysOpen: boolean,
  ) {}

  /** The session's socket, which the first call opens. */
  listen(): Promise<SocketServer> {
    const { skeinHome, sessionId } = this.context;
    return (this.server ??= openSocketServer(skeinHome, sessionId, (message) => this.receive(message)));
  }

  /** A new session listens only once its first request is under way, so that it starts no slower. */
  start(): Promise<void> {
    const { journal } = this.context;
    const begin = (): void =>
      void this.listen().catch((error: unknown) =>
        journal.notice("warning", `"skein send" cannot reach this session: ${messageOf(error)}`),
      );
    if (journal.tree.agents.length > 0) return Promise.resolve(begin());
    const unsubscribe = journal.subscribe(({ type }) => {
      if (type !== "request.started") return;
      unsubscribe();
      begin();
    });
    return Promise.resolve();
  }

  async close(): Promise<void> {
    for (const action of this.beforeClose) await action();
    await (await this.server?.catch(() => undefined))?.close();
  }

  private send(
    { to, message }: OutgoingMessage,
    { agent, callId }: HostContext,
  ): Promise<string> | undefined {
    if (!to.startsWith("uds:")) return undefined;
    const { tree } = this.context.journal;
    if (typeof message !== "string") throw new Error("Only text goes to another session.");
    const modes = lineageOf(tree, agent.agentId).map(({ readOnly, permissionMode = tree.permissionMode }) =>
      readOnly ? "plan" : permissionMode,
    );
    const from = `uds:${tree.sessionId}`;
    const outgoing = { id: `${agent.agentId}:${callId}`, from, text: message, mode: strictestMode(modes) };
    return sendToSession(this.context.skeinHome, to.slice("uds:".length), outgoing);
  }

  /** Delivers a message, and resolves to the reply for the sender once the message is on disk. */
  private async receive({ id, from, to = COORDINATOR, text, mode }: ExternalMessage): Promise<string> {
    const { journal, inboxes, setup } = this.context;
    const { sessionId, status, permissionMode } = journal.tree;
    checkMessage(text, setup.current.settings);
    // Without this check, an agent could have another session do what it may not do itself.
    if (mode && strictestMode([mode, permissionMode]) !== permissionMode)
      throw new Error(
        `Session ${sessionId} is in ${permissionMode} mode, which allows more than your ${mode}.`,
      );
    if (!this.staysOpen && status !== "running" && status !== "suspended")
      throw new Error(`Session ${sessionId} has ended. "skein resume" continues it.`);
    const { agentId, end } = findRecipient(journal.tree, findInTeam(journal.tree, to) ?? to);
    const name = nameIn(journal.tree, agentId);
    const message = { id: `${from}:${id}`, from };
    if (memberOf(journal.tree, agentId))
      journal.record({ type: "team.messaged", ...message, to: name, kind: "text", summary: oneLine(text) });
    // Another session cannot wake a stopped agent, or two that answer each other could never be stopped.
    const wakes = from === "terminal" || end?.status !== "killed" || end.continues;
    inboxes.deliver(agentId, { ...message, kind: "agent", text }, wakes);
    const when =
      wakes && journal.tree.status === "running" ? "at its next step" : "when the session is resumed";
    await journal.flush();
    return `In session ${sessionId}, ${name} gets the message ${when}.`;
  }
}
