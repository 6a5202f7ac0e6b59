import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { deferred } from "../../platform/async.js";

/** JSON messages over a socket, one to a line. */
export class JsonSocket<In = unknown, Out = unknown> {
  /** Resolves when the connection closes, for whatever reason. */
  readonly closed: Promise<void>;
  private readonly early: In[] = [];
  private receive: (message: In) => void = (message) => void this.early.push(message);

  /** A line with more than `limit` characters, or one that is not JSON, ends the connection. */
  constructor(
    private readonly socket: Socket,
    public limit = Infinity,
  ) {
    this.closed = new Promise((resolve) => socket.on("close", () => resolve()));
    let partial = "";
    socket.setEncoding("utf8").on("error", () => undefined);
    socket.on("data", (chunk: string) => {
      const lines = chunk.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? "";
      for (const line of lines) this.take(line);
      if (partial.length > this.limit) socket.destroy();
    });
  }

  static async connect<In, Out>(path: string): Promise<JsonSocket<In, Out>> {
    const socket = connect(path);
    await once(socket, "connect");
    return new JsonSocket(socket);
  }

  send(message: Out): void {
    if (this.socket.writable) this.socket.write(`${JSON.stringify(message)}\n`);
  }

  /** The listener also gets the messages that arrived before this call. */
  listen(receive: (message: In) => void): void {
    this.receive = receive;
    for (const message of this.early.splice(0)) receive(message);
  }

  /** The next message, or undefined if the connection ends first. */
  next(): Promise<In | undefined> {
    if (this.early.length > 0) return Promise.resolve(this.early.shift());
    const message = deferred<In>();
    const keep = this.receive;
    this.receive = (first) => {
      this.receive = keep;
      message.resolve(first);
    };
    return Promise.race([message.promise, this.closed.then(() => undefined)]);
  }

  /** Flushes queued messages and closes the connection. */
  end(): void {
    this.socket.destroySoon();
  }

  destroy(): void {
    this.socket.destroy();
  }

  private take(line: string): void {
    let message: In;
    try {
      message = JSON.parse(line) as In;
    } catch {
      return this.destroy();
    }
    if (!this.socket.destroyed) this.receive(message);
  }
}
