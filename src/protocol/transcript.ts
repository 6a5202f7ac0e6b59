import type { Message } from "./agent.js";

/** A tool result's details for the screen. The model gets only the result's text. */
export interface ToolView {
  path?: string;
  line?: number;
  /** A unified diff. */
  diff?: string;
  exitCode?: number;
  count?: number;
  /** The agent that the call dispatched. */
  agentId?: string;
}

/** One item of a transcript, as the screen shows it. */
export type Entry =
  /** `attachments` went to the model with a user's message, such as a mentioned file or a selection. */
  | {
      type: "message";
      kind: Message["kind"];
      from?: string;
      text: string;
      images: number;
      attachments?: string[];
    }
  | { type: "text"; text: string }
  | { type: "thinking"; text: string }
  | { type: "call"; callId: string; tool: string; input: unknown }
  | { type: "result"; callId: string; text: string; isError: boolean; view?: ToolView }
  | { type: "compaction"; summary: string };

export interface EntryPage {
  entries: Entry[];
  /** Where to go on reading when the transcript has grown. */
  next: number;
}
