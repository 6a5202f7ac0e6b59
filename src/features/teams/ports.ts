import * as z from "zod";
import type { Backend } from "../../protocol/team.js";
import type { Tree } from "../../protocol/tree.js";
import type { LoopRunner } from "../../kernel/loop/host-link.js";

/** One message in a mailbox file. Other programs write these too. */
export const mailSchema = z.looseObject({
  version: z.literal(1).default(1),
  id: z.string().min(1).max(200),
  from: z.string().min(1).max(200),
  text: z.string(),
  summary: z.string().default(""),
  timestamp: z.string().default(() => new Date().toISOString()),
  read: z.boolean().default(false),
});
export type Mail = z.infer<typeof mailSchema>;

export interface Mailbox {
  /** Once it resolves the message is on the disk. An id that is there already is not added again. */
  append(mail: Mail, signal?: AbortSignal): Promise<void>;
  read(): Promise<Mail[]>;
  /** Marks these messages read, and moves them out. */
  archive(ids: ReadonlySet<string>): Promise<void>;
}

/** A team's files. The journal is the record: the team file and the board are written from it, and never read. */
export interface TeamFolder {
  mailbox(member: string): Mailbox;
  /** Calls back with the name of a member whose mailbox may have changed. */
  watch(onChange: (member: string) => void): void;
  save(tree: Tree): Promise<void>;
  /** Stops watching, and ends every wait for a mailbox's lock. */
  close(): Promise<void>;
  remove(): Promise<void>;
}

export interface TeamStore {
  /** Takes this name, or the next that no other session's team has. */
  reserve(name: string): Promise<string>;
  open(name: string, report: (problem: string) => void): Promise<TeamFolder>;
}

/** Where teammates' loops run, if not on worker threads. */
export interface Panes extends LoopRunner {
  /** The back end that the settings and the surroundings give now. */
  backend(): Backend;
  /** Closes an agent's pane, if it has one. */
  release(agentId: string): Promise<void>;
}

/** A terminal that can show a program. */
export interface PaneBackend {
  /** Resolves to the function that closes the pane. */
  open(pane: PaneRequest): Promise<() => Promise<void>>;
  close?(): Promise<void>;
}

export interface PaneRequest {
  title: string;
  color: string;
  /** The program and its arguments. */
  command: [string, ...string[]];
  /** Added to the terminal's own. It holds no secret. */
  env: Record<string, string>;
}
