import type { PaneBackend } from "../features/teams/index.js";
import type { Settings } from "../kernel/setup/settings.js";
import type { JournalEvent, LiveEvent } from "../protocol/events.js";

/** What only an editor knows. */
export interface EditorLink {
  /** Absolute paths of the files that have unsaved changes. */
  unsavedFiles(): string[];
  /** The editor's problems for a file, or for all files. Lines count from 1. */
  diagnostics(path?: string): Promise<{ path: string; line: number; severity: string; message: string }[]>;
  /** Terminals for teammates. */
  terminals?: PaneBackend;
}

/** Where to find the project and its configuration. */
export interface ProjectOptions {
  cwd: string;
  /** For `ANTHROPIC_*`, `SKEIN_HOME`, `HOME`, proxies, and agents' shells. The process's own if absent. */
  env?: Record<string, string | undefined>;
  /** They beat the settings files, as flags do. */
  settings?: Partial<Settings>;
  allow?: string[];
  ask?: string[];
  deny?: string[];
  /** Trusts the folder for this run, or distrusts it. If absent, what the user has said before. */
  trust?: boolean;
}

export interface SessionOptions extends ProjectOptions {
  /** Beats the environment's key. */
  apiKey?: string;
  /**
   * Somebody answers requests. Otherwise an ask is a denial, and a fault that outlasts its retries is a failure.
   */
  interactive?: boolean;
  /** The session stays open between tasks, so background commands may outlive the coordinator's turn. */
  staysOpen?: boolean;
  /** Consent to upload the code for remote agents. */
  allowUpload?: boolean;
  label?: string;
  editor?: EditorLink;
  /** Subscribed before the first event. */
  onEvent?: (event: JournalEvent | LiveEvent) => void;
}
