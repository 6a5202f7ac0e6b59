/** The commands that move between sessions. */
import { listSessions } from "../../../../app/index.js";
import { UsageError } from "../../../../platform/errors.js";
import { costOf } from "../../../../protocol/format.js";
import { localTime } from "../../screen/layout.js";
import type { CommandHost, SlashCommand } from "./command.js";
import { isAtWork } from "./current-session.js";

async function mayLeave({ current, dialogs }: CommandHost): Promise<boolean> {
  const title = "This session is at work. Leaving it stops its agents, and keeps their work for /resume.";
  return !isAtWork(current.tree) || dialogs.confirm({ title }, "leave it");
}

/** Offers the folder's sessions, and opens the chosen one. */
export async function pickSession(host: CommandHost): Promise<void> {
  const { cwd, env } = host.project;
  const others = (await listSessions({ cwd, env })).filter(({ id }) => id !== host.current.tree.sessionId);
  if (others.length === 0) throw new UsageError("This folder has no earlier session.");
  const options = others.map((one) => ({
    label: one.title.length > 36 ? `${one.title.slice(0, 35).toWellFormed()}…` : one.title,
    detail: `${localTime(one.updatedAt)} · ${one.inUse ? "open elsewhere" : one.status} · ${costOf(one)} · ${one.id}`,
    value: one.id,
  }));
  const id = await host.dialogs.pick({ title: "Resume which session?" }, options);
  if (id !== undefined && (await mayLeave(host))) await host.current.resume(id);
}

export const sessionCommands: SlashCommand[] = [
  {
    names: ["new", "clear"],
    summary: "Start a new session",
    async run(host) {
      // Nothing is awaited before an idle session closes, so that a message typed next goes to the new one.
      if (isAtWork(host.current.tree) && !(await mayLeave(host))) return;
      await host.current.close();
      host.say("The next message starts a new session. /resume lists the earlier ones.", "dim");
    },
  },
  {
    names: ["resume"],
    usage: "[ID]",
    summary: "Open an earlier session of this folder",
    async run(host, id) {
      if (!id) return pickSession(host);
      if (await mayLeave(host)) await host.current.resume(id);
    },
  },
  { names: ["quit", "exit"], summary: "Leave, and keep the session (Ctrl-D)", run: (host) => host.quit() },
];
