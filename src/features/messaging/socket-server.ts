/** A session's socket. Other sessions, `skein send` and the session's own panes connect to it. */
import { randomBytes, randomUUID, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { chmod, mkdir, mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as z from "zod";
import { deferred, within } from "../../platform/async.js";
import { messageOf, unlessMissing, UsageError } from "../../platform/errors.js";
import { isAlive, processIdentity, thisProcess } from "../../platform/process/identity.js";
import { rename } from "../../platform/storage/files.js";
import { MODES_STRICTEST_FIRST } from "../../protocol/agent.js";
import { JsonSocket } from "./json-socket.js";

/** macOS has room for 104 bytes in a socket's path, and Linux for 108. */
const MAX_FOLDER_BYTES = 80;
const MAX_MESSAGE_LENGTH = 16 * 1024 * 1024;
const ANSWER_MS = 30_000;

/** A message from another session or a terminal. It is only ever text. */
const externalMessage = z.object({
  id: z.string().min(1).max(200),
  from: z.string().regex(/^(terminal|uds:\w{1,64})$/),
  /** The recipient. The default is the coordinator. */
  to: z.string().optional(),
  text: z.string(),
  /** The sender's permission mode, if the sender is an agent. */
  mode: z.enum(MODES_STRICTEST_FIRST).optional(),
});
export type ExternalMessage = z.infer<typeof externalMessage>;

/** A named pipe has no file mode, so callers authenticate with a token from a file that only the user can read. */
const ticketSchema = z.object({ version: z.literal(1), socket: z.string(), token: z.string() });
const addressSchema = ticketSchema.extend(processIdentity.shape);
const firstMessage = z.union([
  z.object({ token: z.string(), note: externalMessage }),
  z.object({ token: z.string(), pid: z.number() }),
]);
const answerSchema = z.union([z.object({ text: z.string() }), z.object({ error: z.string() })]);

interface TicketHolder {
  connection: JsonSocket;
  pid: number;
}

export interface SocketServer {
  /** A private folder, with a path short enough for sockets. */
  dir: string;
  /** Writes a ticket file, which lets one process connect once and stay connected. */
  issueTicket(): Promise<{ file: string; connected: Promise<TicketHolder>; revoke: () => Promise<void> }>;
  close(): Promise<void>;
}

const socketsIn = (skeinHome: string): string => join(skeinHome, "sockets");
const newToken = (): string => randomBytes(32).toString("hex");
const isSame = (a: Buffer, b: Buffer): boolean => a.length === b.length && timingSafeEqual(a, b);

/** The caller holds the session's lock, so any existing socket folder was left by a dead process and is removed. */
export async function openSocketServer(
  skeinHome: string,
  sessionId: string,
  receive: (message: ExternalMessage) => Promise<string>,
): Promise<SocketServer> {
  const home = join(socketsIn(skeinHome), sessionId);
  await rm(home, { recursive: true, force: true });
  await mkdir(home, { recursive: true, mode: 0o700 });
  const isWindows = process.platform === "win32";
  const fits = isWindows || Buffer.byteLength(home) <= MAX_FOLDER_BYTES;
  const dir = fits ? home : await mkdtemp(join(tmpdir(), "skein-"));
  const socket = isWindows ? `\\\\.\\pipe\\skein-${randomUUID()}` : join(dir, "socket");
  const token = newToken();
  const tickets = new Map<string, (connected: TicketHolder) => void>();
  const clients = new Set<JsonSocket>();

  async function accept(raw: Socket): Promise<void> {
    const connection = new JsonSocket(raw, MAX_MESSAGE_LENGTH);
    clients.add(connection);
    void connection.closed.then(() => clients.delete(connection));
    const first = connection.next();
    const hello = (await within(first, ANSWER_MS)) ? firstMessage.safeParse(await first).data : undefined;
    if (hello && "note" in hello && isSame(Buffer.from(hello.token), Buffer.from(token))) {
      connection.send(
        await receive(hello.note).then(
          (text) => ({ text }),
          (error: unknown) => ({ error: messageOf(error) }),
        ),
      );
      return connection.end();
    }
    const admit = hello && tickets.get(hello.token);
    if (!admit || !("pid" in hello)) return connection.destroy();
    tickets.delete(hello.token);
    connection.limit = Infinity;
    admit({ connection, pid: hello.pid });
  }

  const server = createServer((raw) => void accept(raw)).unref();
  const close = async (): Promise<void> => {
    server.close();
    for (const connection of clients) connection.destroy();
    await Promise.all([home, dir].map((folder) => rm(folder, { recursive: true, force: true })));
  };
  try {
    await once(server.listen(socket), "listening");
    // The server keeps listening if one client cannot be accepted.
    server.on("error", () => undefined);
    if (!isWindows) await chmod(socket, 0o600);
    const address = JSON.stringify({ version: 1, socket, token, ...(await thisProcess()) });
    await writeFile(join(home, "address.new"), address, { mode: 0o600 });
    await rename(join(home, "address.new"), join(home, "address.json"));
  } catch (error) {
    await close();
    throw error;
  }

  return {
    dir,
    close,
    async issueTicket() {
      const ticket = { version: 1, socket, token: newToken() };
      const file = join(home, `ticket-${randomUUID()}.json`);
      const connected = deferred<TicketHolder>();
      await writeFile(file, JSON.stringify(ticket), { mode: 0o600 });
      tickets.set(ticket.token, connected.resolve);
      const revoke = (): Promise<void> => {
        tickets.delete(ticket.token);
        return rm(file, { force: true });
      };
      return { file, connected: connected.promise, revoke };
    },
  };
}

/** Connects a pane to its session. Undefined if the ticket is used up, as when an editor restores an old terminal. */
export async function connectWithTicket<In, Out>(
  ticketFile: string,
): Promise<JsonSocket<In, Out> | undefined> {
  const text = await unlessMissing(readFile(ticketFile, "utf8"));
  if (text === undefined) return undefined;
  const { socket, token } = ticketSchema.parse(JSON.parse(text));
  const connection = await JsonSocket.connect<In, unknown>(socket);
  connection.send({ token, pid: process.pid });
  return connection;
}

/** Sends to the open session whose id starts with `prefix`. Resolves to its reply, once it has stored the message. */
export async function sendToSession(
  skeinHome: string,
  prefix: string,
  message: ExternalMessage,
): Promise<string> {
  const open = await openSessions(skeinHome);
  const [found, ...more] = open.filter(({ id }) => prefix !== "" && id.startsWith(prefix));
  if (!found || more.length > 0) {
    const ids = open.map(({ id }) => id).filter((id) => `uds:${id}` !== message.from);
    const problem = found
      ? `"${prefix}" is the start of several sessions.`
      : `No session "${prefix}" is open.`;
    throw new UsageError(
      `${problem} ${ids.length > 0 ? `Those that are open: ${ids.join(", ")}.` : "Nor is any other."}`,
    );
  }
  if (`uds:${found.id}` === message.from)
    throw new UsageError("That is this session. Give an agent's name or id.");
  const connection = await JsonSocket.connect(found.socket);
  try {
    connection.send({ token: found.token, note: message });
    const reply = connection.next();
    const answer = (await within(reply, ANSWER_MS)) ? answerSchema.safeParse(await reply).data : undefined;
    if (!answer) throw new Error(`Session ${found.id} did not answer, and may not have the message.`);
    if ("error" in answer) throw new UsageError(answer.error);
    return answer.text;
  } finally {
    connection.destroy();
  }
}

async function openSessions(skeinHome: string): Promise<({ id: string } & z.infer<typeof addressSchema>)[]> {
  const root = socketsIn(skeinHome);
  const found = await Promise.all(
    ((await unlessMissing(readdir(root))) ?? []).map(async (id) => {
      const address = await readFile(join(root, id, "address.json"), "utf8")
        .then((text) => addressSchema.parse(JSON.parse(text)))
        .catch(() => undefined);
      return address && (await isAlive(address)) ? [{ id, ...address }] : [];
    }),
  );
  return found.flat();
}
