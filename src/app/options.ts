import type { PaneBackend } from "../drivers/panes/index.js";
import type { ModelOptions } from "../features/models/index.js";
import type { JournalEvent, LiveEvent } from "../protocol/events.js";
import type { EditorModels } from "../providers/editor/index.js";
import type { SessionGroup } from "./session-group.js";

/** What only an editor knows. */
export interface EditorLink {
  /** Absolute paths of the files that have unsaved changes. */
  unsavedFiles(): string[];
  /** The editor's problems for a file, or for all files. Lines count from 1. */
  diagnostics(path?: string): Promise<{ path: string; line: number; severity: string; message: string }[]>;
  /** Terminals for teammates. */
  terminals?: PaneBackend;
  models?: EditorModels;
}

export interface SessionOptions extends ModelOptions {
  /** A user answers requests. Otherwise they are denied, and an agent fails when its retries run out. */
  interactive?: boolean;
  /** The session stays open between tasks, so background commands may outlive the coordinator's turn. */
  staysOpen?: boolean;
  /** Consent to upload the code for remote agents. */
  allowUpload?: boolean;
  /** The session opens even if the coordinator's model has no key, for work that may not need that model. */
  mayLackKey?: boolean;
  label?: string;
  editor?: EditorLink;
  /** Sessions that are given one group share its limits, and hear when they change the same file. */
  group?: SessionGroup;
  /** Subscribed before the first event. */
  onEvent?: (event: JournalEvent | LiveEvent) => void;
}
