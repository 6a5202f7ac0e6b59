import assert from "node:assert/strict";
import { OPEN_COMMAND, PROJECT, SAVE_COMMAND } from "../../../src/drivers/managed/container.js";
import { ManagedStandIn, type ManagedOptions } from "../../../src/stand-in/managed/server.js";
import type { HostedScript } from "../../../src/stand-in/managed/session.js";
import { afterEveryTest } from "../../support/cleanup.js";
import { notificationsIn, resultsOf, spawn } from "../../support/dispatching.js";
import { repository } from "../../support/scratch.js";
import { Story, type StoryOptions } from "../../support/session.js";
import { byPrompt, call, type Conversation, type Script, type Step } from "../../support/stand-in.js";

const started: ManagedStandIn[] = [];
// A container that is kept goes on writing drafts.
afterEveryTest.push(() => Promise.all(started.splice(0).map((cloud) => cloud.close())));

export const bash = (command: string) => call("bash", { command });
export const open = bash(OPEN_COMMAND);
export const save = bash(SAVE_COMMAND);
export const write = (path: string, content: string) =>
  call("write", { file_path: `${PROJECT}/${path}`, content });
export const edit = (path: string, old_string: string, new_string: string) =>
  call("edit", { file_path: `${PROJECT}/${path}`, old_string, new_string });
export const remotely = (prompt: string, more = {}) => spawn(prompt, { isolation: "remote", ...more });
export const never = () => new Promise<never>(() => undefined);

/** As `byPrompt`, for remote agents. Unless told otherwise, they save when Skein asks them to. */
export function there(roles: Record<string, Step[]>): HostedScript {
  return byPrompt({ "Do nothing else now": [save, "Saved."], ...roles }) as unknown as HostedScript;
}

/** As a step: the coordinator repeats its notifications, or else what its calls returned. */
export const news = (own: Conversation) => notificationsIn(own).join("\n") || resultsOf(own) || "Waiting.";

/** A coordinator that dispatches one remote agent to "Work". */
export const dispatching = (more = {}, roles: Record<string, Step[]> = {}) =>
  byPrompt({ Go: [call("Agent", remotely("Work", more)), news], ...roles });

/** A Managed Agents stand-in that is closed when its test ends. */
export async function managed(script: HostedScript, options: Omit<ManagedOptions, "script"> = {}) {
  const cloud = await ManagedStandIn.start({ script, ...options });
  started.push(cloud);
  return cloud;
}

export const settingsFor = ({ url }: ManagedStandIn) => ({
  remoteUrl: url,
  remoteCreatesPerMinute: 60_000,
  remoteFileCallsPerMinute: 60_000,
  remoteCallsPerMinute: 60_000,
  retryDelayMs: 5,
});

/** A session in a small repository, with consent to upload. */
export function storyWith(cloud: ManagedStandIn, script: Script = dispatching(), options: StoryOptions = {}) {
  const cwd = options.cwd ?? repository({ "a.txt": "one\n", "b.txt": "two\n" });
  return Story.open(script, {
    allowUpload: true,
    ...options,
    cwd,
    settings: { ...settingsFor(cloud), ...options.settings },
  });
}

export function assertTidy(cloud: ManagedStandIn) {
  const { live, files } = cloud.service;
  assert.deepEqual(
    {
      rejections: cloud.rejections,
      sessions: [...live.keys()],
      files: [...files.values()].map(({ metadata }) => metadata.filename),
    },
    { rejections: [], sessions: [], files: [] },
  );
}

export function assertCharged(costUsd: number, cloud: ManagedStandIn) {
  assert.ok(
    cloud.billed > 0 && Math.abs(costUsd - cloud.billed) < 1e-9,
    `charged ${costUsd}, billed ${cloud.billed}`,
  );
}
