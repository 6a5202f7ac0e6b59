import { once } from "node:events";
import { rm } from "node:fs/promises";
import { createServer, type AddressInfo, type ListenOptions, type Server, type Socket } from "node:net";
import { join } from "node:path";
import { Semaphore } from "../async.js";
import type { ProcessGroup } from "../process/process-group.js";
import type { ConfinementOptions } from "./confinement.js";
import { waitForOutput, type Namespaces } from "./namespaces.js";

const POLL_MS = 1000;
/** The kernel assigns ports from here up to programs that ask for any free port, such as tests and build tools. */
const FIRST_EPHEMERAL_PORT = 32768;

/** Listening sockets, with the connections that they accept, so that all can be closed at once. */
export class Listeners {
  private readonly servers: Server[] = [];
  private readonly sockets = new Set<Socket>();

  async listen(where: ListenOptions, onConnection: (socket: Socket) => void): Promise<Server> {
    const server = createServer({ allowHalfOpen: true }, (socket) => {
      this.sockets.add(socket);
      socket.on("error", () => socket.destroy()).on("close", () => this.sockets.delete(socket));
      onConnection(socket);
    });
    this.servers.push(server);
    await once(server.listen(where), "listening");
    return server;
  }

  /** Resolves to the free port that it took. */
  async listenOnLoopback(onConnection: (socket: Socket) => void): Promise<number> {
    const server = await this.listen({ host: "127.0.0.1", port: 0 }, onConnection);
    return (server.address() as AddressInfo).port;
  }

  close(): void {
    for (const server of this.servers) server.close();
    for (const socket of this.sockets) socket.destroy();
  }
}

/** Carries connections between an agent's localhost and Skein's process, in both directions. */
export class Relays {
  private readonly listeners = new Listeners();
  private readonly turns = new Semaphore(1);
  private readonly outward = new Map<number, ProcessGroup | undefined>();
  private readonly published = new Set<number>();
  private readonly timer = setInterval(() => void this.publish().catch(() => undefined), POLL_MS).unref();

  constructor(
    private readonly namespaces: Namespaces,
    private readonly options: Pick<ConfinementOptions, "folder" | "onServer">,
  ) {}

  /**
   * Passes the connections to a port inside the sandbox to `onConnection`. A relay that a command has killed is
   * started again.
   */
  relayOut(port: number, onConnection: (socket: Socket) => void): Promise<void> {
    return this.turns.run(async () => {
      if (this.outward.get(port)?.hasExited() === false) return;
      const path = join(this.options.folder, `${port}.sock`);
      if (!this.outward.has(port)) {
        await rm(path, { force: true });
        await this.listeners.listen({ path }, onConnection);
        this.outward.set(port, undefined);
      }
      const from = `TCP4-LISTEN:${port},bind=127.0.0.1,fork,reuseaddr,backlog=512`;
      const logging = ["-d", "-d"];
      const relay = await this.namespaces.start("socat", [
        ...logging,
        "-t",
        "5",
        from,
        `UNIX-CONNECT:${path}`,
      ]);
      await waitForOutput(relay, /listening on/);
      this.outward.set(port, relay);
    });
  }

  close(): Promise<void> {
    clearInterval(this.timer);
    return this.turns.run(() => Promise.resolve(this.listeners.close()));
  }

  /** Exposes each new sandboxed server on a random port of the user's loopback, leaving its own port number free. */
  private publish(): Promise<void> {
    return this.turns.run(async () => {
      for (const port of (await this.namespaces.listeners()).keys()) {
        if (port >= FIRST_EPHEMERAL_PORT || this.outward.has(port) || this.published.has(port)) continue;
        this.published.add(port);
        const outside = await this.listeners.listenOnLoopback((socket) => {
          this.relayIn(socket, port).catch(() => socket.destroy());
        });
        this.options.onServer(port, `http://127.0.0.1:${outside}`);
      }
    });
  }

  private async relayIn(socket: Socket, port: number): Promise<void> {
    const address = (await this.namespaces.listeners()).get(port);
    if (address === undefined) return void socket.destroy();
    const relay = await this.namespaces.start("socat", ["-t", "5", "-", `TCP:${address}:${port}`]);
    relay.stderr.resume();
    socket.pipe(relay.stdin);
    relay.stdout.pipe(socket);
    const end = (): void => void relay.end();
    if (socket.destroyed) end();
    else socket.on("close", end);
    await relay.exited;
    socket.end();
  }
}
