/** A session's one socket. Messages from other sessions and from `skein send` come in here, and so do its panes. */
import { randomBytes, randomUUID, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { chmod, mkdir, mkdtemp, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as z from "zod";
import { deferred, within } from "../../platform/async.js";
import { messageOf, unlessMissing, UsageError } from "../../platform/errors.js";
import { isAlive, processIdentity, thisProcess } from "../../platform/process/identity.js";
import { JsonSocket } from "./line.js";
import { noteSchema, type Note } from "./outside.js";

/** macOS has room for 104 bytes in a socket's path, and Linux for 108. */
const LONGEST_FOLDER = 80;
const LONGEST_LINE = 16 * 1024 * 1024;
const ANSWER_MS = 30_000;

/** A named pipe has no file mode, so every caller shows a token from a file that only the user can read. */
const ticketSchema = z.object({ version: z.literal(1), socket: z.string(), token: z.string() });
const addressSchema = ticketSchema.extend(processIdentity.shape);
const greeting = z.union([
  z.object({ token: z.string(), note: noteSchema }),
  z.object({ token: z.string(), pid: z.number() }),
]);
const answerSchema = z.union([z.object({ text: z.string() }), z.object({ error: z.string() })]);

export interface Arrival {
  line: JsonSocket;
  pid: number;
}

export interface Switchboard {
  /** A private folder, with a path short enough for sockets. */
  dir: string;
  /** Writes a ticket that admits one pane, once. */
  invite(): Promise<{ file: string; arrival: Promise<Arrival>; withdraw: () => Promise<void> }>;
  close(): Promise<void>;
}

const socketsIn = (skeinHome: string): string => join(skeinHome, "sockets");
const newToken = (): string => randomBytes(32).toString("hex");
const isSame = (a: Buffer, b: Buffer): boolean => a.length === b.length && timingSafeEqual(a, b);

/** The caller holds the session's lock, so whatever is there under its id was left by a dead process. */
export async function openSwitchboard(
  skeinHome: string,
  sessionId: string,
  hear: (note: Note) => Promise<string>,
): Promise<Switchboard> {
  const home = join(socketsIn(skeinHome), sessionId);
  await rm(home, { recursive: true, force: true });
  await mkdir(home, { recursive: true, mode: 0o700 });
  const isWindows = process.platform === "win32";
  const fits = isWindows || Buffer.byteLength(home) <= LONGEST_FOLDER;
  const dir = fits ? home : await mkdtemp(join(tmpdir(), "skein-"));
  const socket = isWindows ? `\\\\.\\pipe\\skein-${randomUUID()}` : join(dir, "socket");
  const token = newToken();
  const invited = new Map<string, (arrival: Arrival) => void>();
  const callers = new Set<JsonSocket>();

  async function greet(connection: Socket): Promise<void> {
    const line = new JsonSocket(connection, LONGEST_LINE);
    callers.add(line);
    void line.closed.then(() => callers.delete(line));
    const first = line.next();
    const hello = (await within(first, ANSWER_MS)) ? greeting.safeParse(await first).data : undefined;
    if (hello && "note" in hello && isSame(Buffer.from(hello.token), Buffer.from(token))) {
      line.send(
        await hear(hello.note).then(
          (text) => ({ text }),
          (error: unknown) => ({ error: messageOf(error) }),
        ),
      );
      return line.end();
    }
    const admit = hello && invited.get(hello.token);
    if (!admit || !("pid" in hello)) return line.destroy();
    invited.delete(hello.token);
    line.limit = Infinity;
    admit({ line, pid: hello.pid });
  }

  const server = createServer((connection) => void greet(connection)).unref();
  const close = async (): Promise<void> => {
    server.close();
    for (const line of callers) line.destroy();
    await Promise.all([home, dir].map((folder) => rm(folder, { recursive: true, force: true })));
  };
  try {
    await once(server.listen(socket), "listening");
    // One caller that cannot be accepted is no reason to stop.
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
    async invite() {
      const ticket = { version: 1, socket, token: newToken() };
      const file = join(home, `ticket-${randomUUID()}.json`);
      const arrival = deferred<Arrival>();
      await writeFile(file, JSON.stringify(ticket), { mode: 0o600 });
      invited.set(ticket.token, arrival.resolve);
      const withdraw = (): Promise<void> => {
        invited.delete(ticket.token);
        return rm(file, { force: true });
      };
      return { file, arrival: arrival.promise, withdraw };
    },
  };
}

/** A pane's way in. Undefined if the ticket has been used, as when an editor restores an old terminal. */
export async function arrive<In, Out>(ticketFile: string): Promise<JsonSocket<In, Out> | undefined> {
  const text = await unlessMissing(readFile(ticketFile, "utf8"));
  if (text === undefined) return undefined;
  const { socket, token } = ticketSchema.parse(JSON.parse(text));
  const line = await JsonSocket.to<In, unknown>(socket);
  line.send({ token, pid: process.pid });
  return line;
}

/** Sends to the open session whose id starts so, and resolves to what it says once the message is in its journal. */
export async function sendToSession(skeinHome: string, prefix: string, note: Note): Promise<string> {
  const open = await openSessions(skeinHome);
  const [found, ...more] = open.filter(({ id }) => prefix !== "" && id.startsWith(prefix));
  if (!found || more.length > 0) {
    const ids = open.map(({ id }) => id).filter((id) => `uds:${id}` !== note.from);
    const problem = found
      ? `"${prefix}" is the start of several sessions.`
      : `No session "${prefix}" is open.`;
    throw new UsageError(
      `${problem} ${ids.length > 0 ? `Those that are open: ${ids.join(", ")}.` : "Nor is any other."}`,
    );
  }
  if (`uds:${found.id}` === note.from)
    throw new UsageError("That is this session. Give an agent's name or id.");
  const line = await JsonSocket.to(found.socket);
  try {
    line.send({ token: found.token, note });
    const reply = line.next();
    const answer = (await within(reply, ANSWER_MS)) ? answerSchema.safeParse(await reply).data : undefined;
    if (!answer) throw new Error(`Session ${found.id} did not answer, and may not have the message.`);
    if ("error" in answer) throw new UsageError(answer.error);
    return answer.text;
  } finally {
    line.destroy();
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
