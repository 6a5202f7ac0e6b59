import { COORDINATOR } from "../../protocol/agent.js";
import { nameIn } from "../../protocol/team.js";
import { isLive } from "../../protocol/tree.js";
import { messageOf } from "../../platform/errors.js";
import type { Inboxes } from "../../kernel/session/feature.js";
import type { Journal } from "../../kernel/journal/journal.js";
import type { Settings } from "../../kernel/setup/settings.js";
import { head, oneLine } from "../../platform/text.js";
import { Semaphore, within } from "../../platform/async.js";
import type { Mail, TeamFolder } from "./ports.js";

/** Keeps whoever writes a mailbox from taking the id of a brief or a notification. */
const PREFIX = "mail:";
/** How long closing waits for a locked mailbox. What is not archived by then is archived on resume. */
const CLOSE_WAIT_MS = 1000;

export interface MailroomParts {
  journal: Journal;
  inboxes: Inboxes;
  settings: () => Settings;
}

interface Tray {
  /** Looking and archiving take turns, or a look could find what has just been archived. */
  turn: Semaphore;
  /** In the mailbox, and already with the agent. */
  handed: Set<string>;
  /** In the mailbox, and already in the transcript. */
  read: Set<string>;
}

/** Takes messages from mailbox files to agents, and archives each once it is in its recipient's transcript. */
export class Mailroom {
  private readonly trays = new Map<string, Tray>();
  private readonly unsubscribe: () => void;
  private isClosed = false;

  constructor(
    private readonly parts: MailroomParts,
    readonly folder: TeamFolder,
  ) {
    this.unsubscribe = parts.journal.subscribe((event) => {
      if (event.type === "message.delivered") this.archive(event.agentId, event.ids);
      // Somebody may have written to it before it joined.
      if (event.type === "agent.created" && event.path === "teammate") void this.look(event.agentId);
    });
    folder.watch((name) => {
      const agentId = this.agentIds().find((id) => nameIn(parts.journal.tree, id).toLowerCase() === name);
      if (agentId) void this.look(agentId);
    });
  }

  /** Writes a message of this session's own. The caller hands it over, and need not wait for the watcher. */
  async write(agentId: string, mail: Mail, signal?: AbortSignal): Promise<void> {
    this.tray(agentId).handed.add(mail.id);
    await this.folder.mailbox(nameIn(this.parts.journal.tree, agentId)).append(mail, signal);
  }

  hand(agentId: string, { id, from, text }: Pick<Mail, "id" | "from" | "text">, wakes: boolean): void {
    this.parts.inboxes.deliver(agentId, { id: PREFIX + id, kind: "agent", from, text }, wakes);
  }

  async lookEverywhere(): Promise<void> {
    await Promise.all(this.agentIds().map((agentId) => this.look(agentId)));
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.unsubscribe();
    const finished = Promise.all(
      [...this.trays.values()].map(({ turn }) => turn.run(() => Promise.resolve())),
    );
    await within(finished, CLOSE_WAIT_MS);
    await this.folder.close();
    await finished;
  }

  private agentIds(): string[] {
    return [COORDINATOR, ...(this.parts.journal.tree.team?.members ?? []).map(({ agentId }) => agentId)];
  }

  private look(agentId: string): Promise<void> {
    return this.inTurn(agentId, async (name, { handed }) => {
      const waiting = await this.folder.mailbox(name).read();
      if (this.isClosed) return;
      for (const mail of waiting) {
        if (handed.has(mail.id)) continue;
        handed.add(mail.id);
        if (mail.read) this.archive(agentId, [PREFIX + mail.id]);
        else this.handFound(agentId, name, mail);
      }
    });
  }

  /** Whatever it claims to be, it is only text, and its sender is only a claim. */
  private handFound(agentId: string, to: string, { id, summary, ...mail }: Mail): void {
    const { journal, settings } = this.parts;
    const { maxMessageBytes } = settings();
    const from = `${oneLine(mail.from, 80)} (unverified)`;
    const start = head(mail.text, maxMessageBytes);
    const text =
      start === mail.text
        ? start
        : `${start}\n[Cut at ${maxMessageBytes} bytes, the "maxMessageBytes" setting.]`;
    journal.record({ type: "team.messaged", id, from, to, kind: "text", summary: oneLine(summary || start) });
    // It resumes no member that has ended, and no leader that the user has stopped.
    const agent = journal.agent(agentId);
    this.hand(
      agentId,
      { id, from, text },
      isLive(agent) || (agentId === COORDINATOR && agent.end?.status !== "killed"),
    );
  }

  private archive(agentId: string, delivered: string[]): void {
    const ids = delivered.filter((id) => id.startsWith(PREFIX)).map((id) => id.slice(PREFIX.length));
    if (ids.length === 0) return;
    for (const id of ids) this.tray(agentId).read.add(id);
    void this.inTurn(agentId, async (name, { handed, read }) => {
      const batch = new Set(read);
      if (batch.size > 0) await this.folder.mailbox(name).archive(batch);
      for (const id of batch) for (const set of [handed, read]) set.delete(id);
    });
  }

  private inTurn(agentId: string, work: (name: string, tray: Tray) => Promise<void>): Promise<void> {
    const { journal } = this.parts;
    const name = nameIn(journal.tree, agentId);
    const tray = this.tray(agentId);
    return tray.turn
      .run(() => work(name, tray))
      .catch((error: unknown) => journal.notice("warning", `The mailbox of ${name}: ${messageOf(error)}`));
  }

  private tray(agentId: string): Tray {
    const tray = this.trays.get(agentId) ?? { turn: new Semaphore(1), handed: new Set(), read: new Set() };
    this.trays.set(agentId, tray);
    return tray;
  }
}
