import type { SessionOptions } from "../../../../app/index.js";
import type { Style } from "../../screen/output.js";
import type { Dialogs } from "../ui/dialogs.js";
import type { Page } from "../ui/pager.js";
import type { Look } from "../ui/text.js";
import type { CurrentSession } from "./current-session.js";

/** What a `/` command can do to the conversation. */
export interface CommandHost {
  current: CurrentSession;
  project: SessionOptions;
  dialogs: Dialogs;
  /** The agent whose conversation is on screen. */
  shown: string;
  /** Aborts when the user quits. */
  signal: AbortSignal;
  /** Prints untrusted text. */
  say(text: string, style?: Style): void;
  print(draw: (look: Look) => string[]): void;
  page(page: Page): Promise<void>;
  openAgent(agentId: string): void;
  quit(): void;
}

export interface SlashCommand {
  /** The first is listed. The others are names that people know from similar programs. */
  names: string[];
  /** What may follow the name. */
  usage?: string;
  summary: string;
  run(host: CommandHost, argument: string): Promise<void> | void;
}
