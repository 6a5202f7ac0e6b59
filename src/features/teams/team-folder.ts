import { watch, type FSWatcher } from "node:fs";
import { mkdir, readdir, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { codeOf, messageOf, unlessMissing } from "../../platform/errors.js";
import { writeFileAtomic } from "../../platform/storage/files.js";
import { COORDINATOR } from "../../protocol/agent.js";
import { LEADER, nameIn } from "../../protocol/team.js";
import { findAgent, type Tree } from "../../protocol/tree.js";
import { FileMailbox, SET_ASIDE } from "./mailbox.js";

const POLL_MS = 1000;
const PRIVATE = { recursive: true, mode: 0o700 };

/** Creates a team's folder and returns its name, with a number appended if `wanted` is already taken. */
export async function reserveTeamName(skeinHome: string, wanted: string): Promise<string> {
  await mkdir(join(skeinHome, "teams"), PRIVATE);
  for (let count = 1; ; count++) {
    const name = count === 1 ? wanted : `${wanted}-${count}`;
    try {
      await mkdir(join(skeinHome, "teams", name), { mode: PRIVATE.mode });
      return name;
    } catch (error) {
      if (codeOf(error) !== "EEXIST") throw error;
    }
  }
}

/** A team's files. `config.json` and `tasks.json` are written from the journal for other programs, and never read. */
export class TeamFolder {
  private readonly inboxes: string;
  private readonly closed = new AbortController();
  private readonly mailboxes = new Map<string, FileMailbox>();
  private readonly written = new Map<string, string>();
  private unsaved?: Tree;
  private saving = Promise.resolve();
  private watcher?: FSWatcher;
  private poll?: NodeJS.Timeout;

  constructor(
    private readonly dir: string,
    private readonly report: (problem: string) => void,
  ) {
    this.inboxes = join(dir, "inboxes");
  }

  async create(): Promise<void> {
    await mkdir(this.inboxes, PRIVATE);
  }

  mailbox(member: string): FileMailbox {
    const name = member.toLowerCase();
    const mailbox =
      this.mailboxes.get(name) ?? new FileMailbox(this.dir, name, this.report, this.closed.signal);
    this.mailboxes.set(name, mailbox);
    return mailbox;
  }

  /** Calls back with the name of each member whose mailbox may have changed. */
  watch(onChange: (member: string) => void): void {
    const note = (file: string | null): void => void (file?.endsWith(".json") && onChange(file.slice(0, -5)));
    const fallBack = (error: unknown): void =>
      this.report(`${this.inboxes} cannot be watched, so it is read each second: ${messageOf(error)}`);
    try {
      this.watcher = watch(this.inboxes, { persistent: false }, (_, file) => note(file)).on(
        "error",
        fallBack,
      );
    } catch (error) {
      fallBack(error);
    }
    const stamps = new Map<string, string>();
    const sweep = async (): Promise<void> => {
      for (const file of (await readdir(this.inboxes)).filter((name) => name.endsWith(".json"))) {
        const { ino, size, mtimeMs } = await stat(join(this.inboxes, file));
        const stamp = `${ino} ${size} ${mtimeMs}`;
        if (this.poll && stamps.get(file) !== stamp) note(file);
        stamps.set(file, stamp);
      }
    };
    // A folder or file that has just gone may be back at the next sweep.
    this.poll = setInterval(() => void sweep().catch(() => undefined), POLL_MS).unref();
  }

  /** Changes that arrive during a write are saved together by the next one. */
  save(tree: Tree): Promise<void> {
    this.unsaved = tree;
    return (this.saving = this.saving.then(async () => {
      const latest = this.unsaved;
      this.unsaved = undefined;
      for (const [name, content] of Object.entries(latest ? filesOf(latest) : {})) {
        const text = `${JSON.stringify({ version: 1, ...content }, null, 2)}\n`;
        if (this.written.get(name) === text) continue;
        await writeFileAtomic(join(this.dir, name), text, { mode: 0o600, fsync: false }).then(
          () => this.written.set(name, text),
          (error: unknown) => this.report(`${join(this.dir, name)} cannot be written: ${codeOf(error)}`),
        );
      }
    }));
  }

  /** Stops watching, and ends every wait for a mailbox's lock. */
  async close(): Promise<void> {
    this.closed.abort();
    this.watcher?.close();
    clearInterval(this.poll);
    this.poll = undefined;
    await Promise.all([this.saving, ...[...this.mailboxes.values()].map((mailbox) => mailbox.settled())]);
  }

  /** Deletes the team's folder, except for corrupt mailboxes, which may hold the only copy of a message. */
  async remove(): Promise<void> {
    const inboxes = (await unlessMissing(readdir(this.inboxes))) ?? [];
    const others = inboxes.filter((name) => !name.includes(SET_ASIDE));
    const paths =
      others.length === inboxes.length
        ? [this.dir]
        : [
            ...(await readdir(this.dir)).filter((name) => name !== "inboxes"),
            ...others.map((name) => join("inboxes", name)),
          ].map((name) => join(this.dir, name));
    await Promise.all(paths.map((path) => rm(path, { recursive: true, force: true })));
  }
}

function filesOf(tree: Tree): Record<string, object> {
  const { team, board, sessionId } = tree;
  if (!team) return {};
  const members = team.members.map(({ agentId, name, color, backend }) => {
    const { agentType, model, cwd, end } = findAgent(tree, agentId) ?? {};
    return {
      agentId,
      name,
      color,
      backend,
      agentType,
      model,
      cwd,
      ended: end?.continues ? undefined : end?.status,
    };
  });
  const tasks = board.tasks.map(({ id, subject, description, status, owner, blockedBy }) => {
    return { id, subject, description, status, owner: owner && nameIn(tree, owner), blockedBy };
  });
  return {
    "config.json": {
      name: team.name,
      sessionId,
      createdAt: new Date(team.createdAt).toISOString(),
      leader: { agentId: COORDINATOR, name: LEADER },
      members,
      allowedPaths: team.paths,
    },
    "tasks.json": { tasks },
  };
}
