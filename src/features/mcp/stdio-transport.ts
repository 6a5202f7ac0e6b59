import {
  ReadBuffer,
  serializeMessage,
  type JSONRPCMessage,
  type Transport,
} from "@modelcontextprotocol/client";
import type { McpServer } from "../../kernel/setup/setup.js";
import { messageOf } from "../../platform/errors.js";
import { startGroup, type ProcessGroup } from "../../platform/process/process-group.js";
import { findBash } from "../../platform/process/shells.js";
import { oneLine, tail } from "../../platform/text.js";
import type { ConnectionContext } from "./connection.js";

/** A stdio transport that ends the whole process group. The SDK's own ends only the first process, such as `npx`. */
export class GroupTransport implements Transport {
  onclose?: () => void;
  onmessage?: (message: JSONRPCMessage) => void;
  /** Why the server ended, once it has. */
  exitReason?: string;
  private readonly buffer = new ReadBuffer();
  private errors = "";

  constructor(private readonly group: ProcessGroup) {}

  start(): Promise<void> {
    const { stdout, stderr, exited } = this.group;
    stderr.setEncoding("utf8").on("data", (text: string) => (this.errors = tail(this.errors + text, 600)));
    stdout.on("data", (chunk: Buffer) => this.receive(chunk));
    void exited.then((code) => {
      this.exitReason ??= `it exited with code ${code}. ${oneLine(this.errors, 600)}`.trim();
      this.onclose?.();
    });
    return Promise.resolve();
  }

  send(message: JSONRPCMessage): Promise<void> {
    this.group.stdin.write(serializeMessage(message));
    return Promise.resolve();
  }

  async close(): Promise<void> {
    this.group.stdin.end();
    await this.group.end();
  }

  private receive(chunk: Buffer): void {
    try {
      this.buffer.append(chunk);
    } catch (error) {
      this.exitReason ??= `it sent too long a message (${messageOf(error)}).`;
      void this.close();
    }
    for (;;) {
      try {
        const message = this.buffer.readMessage();
        if (message === null) return;
        this.onmessage?.(message);
      } catch {
        // Many servers log to their standard output, between messages.
      }
    }
  }
}

export async function launchServer(
  { command, args, cwd, env: granted }: Extract<McpServer, { type: "stdio" }>,
  { env, setup, track = (group) => group }: ConnectionContext,
): Promise<GroupTransport> {
  const options = { file: command, args, cwd, env, provider: setup.current.settings.provider, granted };
  // On Windows, `npx` and similar commands are scripts that only a shell can start.
  if (process.platform === "win32") {
    options.file = await findBash(env);
    options.args = ["-c", 'exec "$0" "$@"', command, ...args];
    options.env = { ...env, MSYS2_ARG_CONV_EXCL: "*" };
  }
  return new GroupTransport(track(await startGroup(options)));
}
