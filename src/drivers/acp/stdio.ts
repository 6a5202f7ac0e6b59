import type { Readable, Writable } from "node:stream";
import { stripVTControlCharacters } from "node:util";
import { DEFAULT_MAX_MESSAGE_BYTES, type AnyMessage, type Stream } from "@agentclientprotocol/sdk/unstable";
import * as z from "zod";
import { Tail } from "../../platform/text.js";

/** Programs print banners and warnings between messages. This much with no message in between is no such thing. */
const MOST_STRAY_CHARACTERS = 256 * 1024;
const KEPT_BYTES = 600;

const envelope = z.looseObject({ jsonrpc: z.literal("2.0") });

/**
 * A program's standard streams as a stream of messages. The SDK's own answers each stray line with an error and then
 * drops it, so the user would never learn what the program had printed.
 */
export class MessageStream implements Stream {
  readonly readable: ReadableStream<AnyMessage>;
  readonly writable: WritableStream<AnyMessage>;
  /** Set if the stream was given up. It completes the sentence "The agent …". */
  problem?: string;
  private stray = new Tail(KEPT_BYTES);
  private strayCharacters = 0;
  private partial = "";
  private isOpen = true;

  constructor(
    stdin: Writable,
    stdout: Readable,
    private readonly onMessage: () => void,
  ) {
    this.writable = new WritableStream({
      write: (message) => void stdin.write(`${JSON.stringify(message)}\n`),
    });
    this.readable = new ReadableStream({
      start: (controller) => {
        const close = (): void => {
          if (this.isOpen) controller.close();
          this.isOpen = false;
        };
        stdout.setEncoding("utf8").on("end", close);
        stdout.on("data", (text: string) => {
          if (!this.isOpen) return;
          for (const message of this.messagesIn(text)) controller.enqueue(message);
          if (this.problem === undefined) return;
          stdout.pause();
          close();
        });
      },
      cancel: () => void (this.isOpen = false),
    });
  }

  /** The end of what the program has printed since its last message. */
  get strayText(): string {
    return stripVTControlCharacters(this.stray.text + this.partial.slice(0, KEPT_BYTES)).trim();
  }

  private *messagesIn(text: string): Generator<AnyMessage> {
    const [first = "", ...rest] = text.split("\n");
    const lines = [this.partial + first, ...rest];
    this.partial = lines.pop() ?? "";
    for (const line of lines) {
      const message = parseMessage(line);
      if (message) {
        this.stray = new Tail(KEPT_BYTES);
        this.strayCharacters = 0;
        this.onMessage();
        yield message;
        continue;
      }
      this.stray.add(`${line}\n`);
      this.strayCharacters += line.length + 1;
    }
    if (this.strayCharacters > MOST_STRAY_CHARACTERS) this.problem = "prints text that is not ACP";
    if (this.partial.length > DEFAULT_MAX_MESSAGE_BYTES) this.problem = "sent a line of more than 32 MB";
  }
}

function parseMessage(line: string): AnyMessage | undefined {
  if (!line.includes("jsonrpc")) return undefined;
  try {
    // The SDK validates the rest.
    return envelope.parse(JSON.parse(line.trim())) as AnyMessage;
  } catch {
    return undefined;
  }
}
