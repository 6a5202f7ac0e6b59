import type { PermissionAnswer, PermissionRequest } from "../../src/protocol/requests.js";
import type { Story } from "./session.js";
import { call } from "./stand-in.js";

export const bash = (command: string, more = {}) => call("Bash", { command, ...more });
export const write = (file_path: string, content = "new\n") => call("Write", { file_path, content });
export const read = (file_path: string) => call("Read", { file_path });

export const allow = (scope: "once" | "session" | "always" = "once") =>
  ({ decision: "allow", scope }) as const;

export const answer = (story: Story, { requestId }: PermissionRequest, answer: PermissionAnswer) =>
  story.session.send({ type: "answerPermission", requestId, answer });

/** The first `count` requests, once they have all been made. */
export async function requests(story: Story, count: number) {
  await story.event("permission.asked", () => story.all("permission.asked").length >= count);
  return story.all("permission.asked").slice(0, count);
}

/** What each call returned to the agent whose brief holds the phrase. */
export const toldTo = (story: Story, phrase: string) => story.lastOf(phrase).calls.map(({ text }) => text);
