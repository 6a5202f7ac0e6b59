import type { SessionContext } from "../../kernel/session/feature.js";
import { Semaphore, within } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import { head, oneLine } from "../../platform/text.js";
import { COORDINATOR } from "../../protocol/agent.js";
import { nameIn } from "../../protocol/team.js";
import { isLive } from "../../protocol/tree.js";
import type { Mail } from "./mailbox.js";
import type { TeamFolder } from "./team-folder.js";

/** The prefix keeps a mailbox writer from reusing the id of a brief or a notification. */
const PREFIX = "mail:";
/** How long closing waits for a locked mailbox. What is not archived by then is archived on resume. */
const CLOSE_WAIT_MS = 1000;

interface MailboxState {
  /** Reading and archiving never overlap, or a read could find a message that has just been archived. */
  lock: Semaphore;
  /** The ids of messages that are in the mailbox file and have been queued for the agent. */
  queued: Set<string>;
  /** The ids of messages that are in the mailbox file and in the agent's transcript. */
  read: Set<string>;
}

/** Takes messages from mailbox files to agents, and archives each once it is in its recipient's transcript. */
export class MailboxDelivery {
  private readonly states = new Map<string, MailboxState>();
  private readonly unsubscribe: () => void;
  private isClosed = false;

  constructor(
    private readonly context: SessionContext,
    readonly folder: TeamFolder,
  ) {
    this.unsubscribe = context.journal.subscribe((event) => {
      if (event.type === "message.delivered") this.archive(event.agentId, event.ids);
      // A new teammate's mailbox may already hold messages from before it joined.
      if (event.type === "agent.created" && event.path === "teammate") void this.check(event.agentId);
    });
    folder.watch((name) => {
      const agentId = this.agentIds().find((id) => nameIn(context.journal.tree, id).toLowerCase() === name);
      if (agentId) void this.check(agentId);
    });
  }

  /** Stores a message that this session sends. The caller then calls `deliver`, without waiting for the watcher. */
  async write(agentId: string, mail: Mail, signal?: AbortSignal): Promise<void> {
    this.stateOf(agentId).queued.add(mail.id);
    await this.folder.mailbox(nameIn(this.context.journal.tree, agentId)).append(mail, signal);
  }

  deliver(agentId: string, { id, from, text }: Pick<Mail, "id" | "from" | "text">, wakes: boolean): void {
    this.context.inboxes.deliver(agentId, { id: PREFIX + id, kind: "agent", from, text }, wakes);
  }

  async checkAll(): Promise<void> {
    await Promise.all(this.agentIds().map((agentId) => this.check(agentId)));
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.unsubscribe();
    const finished = Promise.all(
      [...this.states.values()].map(({ lock }) => lock.run(() => Promise.resolve())),
    );
    await within(finished, CLOSE_WAIT_MS);
    await this.folder.close();
    await finished;
  }

  /** The leader and every member. */
  agentIds(): string[] {
    return [COORDINATOR, ...(this.context.journal.tree.team?.members ?? []).map(({ agentId }) => agentId)];
  }

  private check(agentId: string): Promise<void> {
    return this.withLock(agentId, async (name, { queued }) => {
      const waiting = this.isClosed ? [] : await this.folder.mailbox(name).read();
      if (this.isClosed) return;
      for (const mail of waiting) {
        if (queued.has(mail.id)) continue;
        queued.add(mail.id);
        if (mail.read) this.archive(agentId, [PREFIX + mail.id]);
        else this.deliverExternal(agentId, name, mail);
      }
    });
  }

  /** A message that another program wrote is only ever text, and its sender is not verified. */
  private deliverExternal(agentId: string, to: string, { id, summary, ...mail }: Mail): void {
    const { journal, setup } = this.context;
    const { maxMessageBytes } = setup.current.settings;
    const from = `${oneLine(mail.from, 80)} (unverified)`;
    const start = head(mail.text, maxMessageBytes);
    const text =
      start === mail.text
        ? start
        : `${start}\n[Cut at ${maxMessageBytes} bytes, the "maxMessageBytes" setting.]`;
    journal.record({ type: "team.messaged", id, from, to, kind: "text", summary: oneLine(summary || start) });
    // Such a message resumes neither a member that has ended nor a leader that the user has stopped.
    const agent = journal.agent(agentId);
    this.deliver(
      agentId,
      { id, from, text },
      isLive(agent) || (agentId === COORDINATOR && agent.end?.status !== "killed"),
    );
  }

  private archive(agentId: string, delivered: string[]): void {
    const ids = delivered.filter((id) => id.startsWith(PREFIX)).map((id) => id.slice(PREFIX.length));
    if (ids.length === 0) return;
    for (const id of ids) this.stateOf(agentId).read.add(id);
    void this.withLock(agentId, async (name, { queued, read }) => {
      const batch = new Set(read);
      if (batch.size > 0) await this.folder.mailbox(name).archive(batch);
      for (const id of batch) for (const set of [queued, read]) set.delete(id);
    });
  }

  private withLock(
    agentId: string,
    work: (name: string, state: MailboxState) => Promise<void>,
  ): Promise<void> {
    const { journal } = this.context;
    const name = nameIn(journal.tree, agentId);
    const state = this.stateOf(agentId);
    return state.lock
      .run(() => work(name, state))
      .catch((error: unknown) => journal.notice("warning", `The mailbox of ${name}: ${messageOf(error)}`));
  }

  private stateOf(agentId: string): MailboxState {
    const state = this.states.get(agentId) ?? { lock: new Semaphore(1), queued: new Set(), read: new Set() };
    this.states.set(agentId, state);
    return state;
  }
}
