import type { McpServer } from "../../kernel/setup/setup.js";

export interface RemoteTool {
  name: string;
  description?: string;
  inputSchema?: unknown;
  /** Its schema is not valid JSON Schema 2020-12. */
  hasOddSchema?: boolean;
  annotations?: { readOnlyHint: boolean };
}

export interface RemoteResult {
  content: RemoteContent[];
  structuredContent?: unknown;
  isError?: boolean;
}

export type RemoteContent =
  | { type: "text"; text: string }
  | { type: "image" | "audio"; data: string; mimeType: string }
  | { type: "resource_link"; uri: string; name: string }
  | { type: "resource"; resource: { uri: string; text?: string; blob?: string; mimeType?: string } };

/** One connection to a server, from its handshake to its end. */
export interface McpLink {
  /** What the server says about how to use it. */
  instructions?: string;
  listTools(signal: AbortSignal): Promise<RemoteTool[]>;
  /** Rejects with `SessionLost` only if the server is known not to have run the call. */
  call(
    tool: string,
    input: Record<string, unknown>,
    signal: AbortSignal,
    onProgress: () => void,
  ): Promise<RemoteResult>;
  isResponsive(signal: AbortSignal): Promise<boolean>;
  /** Resolves when its process, if it has one, is gone. */
  close(): Promise<void>;
}

export interface LinkOptions {
  /** Whose process it is, for the journal. */
  agentId: string;
  /** Ends the attempt to connect, and has no effect after it. */
  signal: AbortSignal;
  onToolsChanged(): void;
  onClosed(): void;
}

export type Connect = (server: McpServer, options: LinkOptions) => Promise<McpLink>;

/** The server has restarted, and turned the request away. */
export class SessionLost extends Error {}
