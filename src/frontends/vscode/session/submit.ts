import { COORDINATOR } from "../../../protocol/agent.js";
import type { SessionChoices, Draft } from "../../../protocol/sidebar.js";
import type { Project } from "../window/project.js";
import type { CurrentSession } from "./window-sessions.js";
import { expandMentions } from "../sidebar/mentions.js";

export interface Submission {
  draft: Draft;
  to?: string;
  /** Starts a new session, and asks for its folder if that is in doubt. Absent: it goes to the open one. */
  fresh?: { choices: Partial<SessionChoices>; cwd?: string };
}

/** False if the user changed their mind. */
export async function submit(
  current: CurrentSession,
  project: Project,
  { draft, to = COORDINATOR, fresh }: Submission,
): Promise<boolean> {
  const cwd = fresh ? (fresh.cwd ?? (await project.pickFolder())) : (await current.requireTree()).cwd;
  if (cwd === undefined) return false;
  const { text, images, attachments } = draft;
  const context = [...attachments.map((one) => one.text), ...(await expandMentions(text, project, cwd))];
  if (fresh) await current.start(cwd, fresh.choices);
  await current.send({ type: "message", text, context, images, ...(to !== COORDINATOR && { to }) });
  return true;
}
