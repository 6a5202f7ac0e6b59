import { watch, type FSWatcher } from "node:fs";
import { mkdir, readdir, readFile, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { codeOf, messageOf, unlessMissing } from "../../platform/errors.js";
import { COORDINATOR } from "../../protocol/agent.js";
import { LEADER, nameIn } from "../../protocol/team.js";
import { findAgent, type Tree } from "../../protocol/tree.js";
import { FileMailbox, SET_ASIDE } from "./mailbox.js";
import type { Mailbox, TeamFolder, TeamStore } from "./ports.js";

const POLL_MS = 1000;
const PRIVATE = { recursive: true, mode: 0o700 };

export function teamStore(skeinHome: string): TeamStore {
  const root = join(skeinHome, "teams");
  return {
    async reserve(wanted) {
      await mkdir(root, PRIVATE);
      for (let count = 1; ; count++) {
        const name = count === 1 ? wanted : `${wanted}-${count}`;
        try {
          await mkdir(join(root, name), { mode: PRIVATE.mode });
          return name;
        } catch (error) {
          if (codeOf(error) !== "EEXIST") throw error;
        }
      }
    },
    async open(name, report) {
      await mkdir(join(root, name, "inboxes"), PRIVATE);
      return new Folder(join(root, name), report);
    },
  };
}

/** For a session that is pruned: its teams' folders, and the socket that a crash may have left. */
export async function forgetTeams(skeinHome: string, sessionId: string): Promise<void> {
  const root = join(skeinHome, "teams");
  const own = z.object({ sessionId: z.literal(sessionId) });
  for (const name of (await unlessMissing(readdir(root))) ?? []) {
    const isOwn = await readFile(join(root, name, "config.json"), "utf8")
      .then((text) => own.safeParse(JSON.parse(text)).success)
      .catch(() => false);
    if (isOwn) await rm(join(root, name), { recursive: true, force: true });
  }
  await rm(join(skeinHome, "sockets", sessionId), { recursive: true, force: true });
}

class Folder implements TeamFolder {
  private readonly inboxes: string;
  private readonly closed = new AbortController();
  private readonly mailboxes = new Map<string, Mailbox>();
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

  mailbox(member: string): Mailbox {
    const name = member.toLowerCase();
    const mailbox =
      this.mailboxes.get(name) ?? new FileMailbox(this.dir, name, this.report, this.closed.signal);
    this.mailboxes.set(name, mailbox);
    return mailbox;
  }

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

  /** Changes that come while one write is under way share the next. */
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

  async close(): Promise<void> {
    this.closed.abort();
    this.watcher?.close();
    clearInterval(this.poll);
    this.poll = undefined;
    await this.saving;
  }

  /** A mailbox that was set aside may hold the only copy of a message, so it stays. */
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
