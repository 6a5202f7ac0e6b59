import { RateLimits } from "../kernel/budget/backoff.js";
import type { Feature, SessionContext } from "../kernel/session/feature.js";
import { Semaphore } from "../platform/async.js";
import { oneLine } from "../platform/text.js";
import { COORDINATOR } from "../protocol/agent.js";
import { someOf } from "../protocol/landing.js";
import { sharedPaths, type SessionOverlap } from "../protocol/session-list.js";

interface Member extends Pick<SessionContext, "journal" | "inboxes"> {
  /** The top of the checkout that its work lands in. */
  checkout: string;
  /** The overlaps that its coordinator has been told of, each a session's id and a path. */
  told: Set<string>;
}

/**
 * What the sessions of one process share, such as those of an editor's window: each provider's rate limits, the
 * limit on commands that run at once, and warnings when they change the same file. Each keeps its own cap and rules.
 */
export class SessionGroup {
  readonly rateLimits = new RateLimits();
  private readonly slots = new Map<number, Semaphore>();
  private readonly members = new Set<Member>();

  /** Sessions with the same `maxCommands` take turns in the same slots. */
  readonly commandSlots = (limit: number): Semaphore => {
    const slots = this.slots.get(limit) ?? new Semaphore(limit);
    this.slots.set(limit, slots);
    return slots;
  };

  /** The other sessions whose unlanded work changes a file that this one's changes too. */
  overlapsOf(sessionId: string): SessionOverlap[] {
    const member = [...this.members].find(({ journal }) => journal.tree.sessionId === sessionId);
    return (member ? this.neighboursOf(member) : []).flatMap(({ journal: { tree } }) => {
      const paths = member ? sharedPaths(member.journal.tree, tree) : [];
      return paths.length > 0 ? { sessionId: tree.sessionId, title: tree.title, paths } : [];
    });
  }

  /** Keeps a session in the group while it is open. */
  join(session: Omit<Member, "told">): Feature {
    const member = { ...session, told: new Set<string>() };
    const unsubscribe = member.journal.subscribe(({ type }) => {
      if (type !== "worktree.changed") return;
      for (const other of this.neighboursOf(member)) {
        const paths = sharedPaths(member.journal.tree, other.journal.tree);
        tell(member, other, paths);
        tell(other, member, paths);
      }
    });
    this.members.add(member);
    return {
      close: () => {
        unsubscribe();
        this.members.delete(member);
        return Promise.resolve();
      },
    };
  }

  private neighboursOf(member: Member): Member[] {
    return [...this.members].filter((other) => other !== member && other.checkout === member.checkout);
  }
}

/** The note wakes nobody, so an overlap costs a finished session nothing. */
function tell({ inboxes, told }: Member, other: Member, paths: string[]): void {
  const { sessionId, title } = other.journal.tree;
  const fresh = paths.filter((path) => !told.has(`${sessionId} ${path}`));
  if (fresh.length === 0) return;
  for (const path of fresh) told.add(`${sessionId} ${path}`);
  const text = `Overlap: the user's other session, "${oneLine(title, 80)}", also changes ${someOf(fresh, 10)}. Changes to the same lines will conflict when the second one lands.`;
  inboxes.deliver(COORDINATOR, { kind: "note", text }, false);
}
