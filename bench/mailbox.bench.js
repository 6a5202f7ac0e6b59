// The time from sending a message to its recipient's next request, with few and with many messages already read.
import { mkdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import lockfile from "proper-lockfile";
import writeFileAtomic from "write-file-atomic";
import { startSession } from "../dist/engine.js";
import { call, calls, startStandIn, stopWith } from "../dist/stand-in.js";
import { interleave, median, printTable, spread } from "./support/figures.js";
import { MODEL } from "./support/job.js";

const TARGET_MS = 1000 / 20;
const BATCH = 250;

/** A leader, a sender and a reader. `arrivals` has the time of the request that first held each ping. */
async function openTeam(dir, capMs) {
  const arrivals = new Map();
  const member = (name) => ({ description: name, prompt: "Stand by", name, team_name: "crew" });
  let compactions = 0;
  const script = ({ lastText, firstText, turns }) => {
    const now = performance.now();
    if (lastText.includes("Write that summary now")) return (compactions++, "Nothing to note.");
    if (lastText.includes("Hire two"))
      return [call("TeamCreate", { team_name: "crew" }), calls("Agent", ["sender", "reader"].map(member))];
    if (turns > 0 && lastText.includes("Compact")) return stopWith("model_context_window_exceeded");
    const ping = /ping-\d+/.exec(lastText)?.[0];
    if (ping && firstText.includes("Your name is sender"))
      return call("SendMessage", { to: "reader", message: ping });
    if (ping && !arrivals.has(ping)) arrivals.set(ping, now);
    return "Done.";
  };
  const api = await startStandIn({ script });
  const home = join(dir, "home");
  await mkdir(home, { recursive: true });
  const session = await startSession({
    cwd: dir,
    env: {
      PATH: process.env.PATH,
      HOME: home,
      SKEIN_HOME: home,
      ANTHROPIC_BASE_URL: api.url,
      ANTHROPIC_API_KEY: api.apiKey,
    },
    settings: { model: MODEL, maxCostUsd: 1000, models: { [MODEL]: { contextTokens: 60_000 } } },
  });
  let sentAt;
  session.subscribe(
    ({ type, tool }) => type === "tool.started" && tool === "SendMessage" && (sentAt = performance.now()),
  );

  /** Does something, and waits until every agent rests again. */
  async function settle(action) {
    let unsubscribe;
    const ended = new Promise(
      (resolve) => (unsubscribe = session.subscribe(({ type }) => type === "session.ended" && resolve(true))),
    );
    await action();
    if (!(await Promise.race([ended, sleep(capMs, false, { ref: false })])))
      throw new Error("The team never came to rest.");
    unsubscribe();
  }
  const say = (text, to) => settle(() => session.send({ type: "message", text, to }));

  const inbox = join(home, "teams", "crew", "inboxes", "reader.json");
  let count = 0;
  /** As another program would: only the watcher tells the session of it. */
  const write = (texts) =>
    settle(async () => {
      sentAt = performance.now();
      const unlock = await lockfile.lock(inbox, {
        realpath: false,
        retries: { retries: 1000, minTimeout: 1, maxTimeout: 5 },
      });
      const waiting = JSON.parse(await readFile(inbox, "utf8").catch(() => "[]"));
      const added = texts.map((text) => ({ id: `m${count++}`, from: "bench", text }));
      await writeFileAtomic(inbox, JSON.stringify([...waiting, ...added]));
      await unlock();
    });

  return {
    /** The reader really reads them. It then compacts, so that its requests are of one size whatever the number. */
    async fill(messages) {
      await say("Hire two");
      for (let sent = 0; sent < messages; sent += BATCH)
        await write(Array.from({ length: BATCH }, (_, at) => `Note ${sent + at}`));
      const before = compactions;
      await say("Compact", "reader");
      const archive = await readFile(join(home, "teams", "crew", "archive", "reader.jsonl"), "utf8").catch(
        () => "",
      );
      if (archive.split("\n").length - 1 !== messages || compactions === before)
        throw new Error("The reader did not read them all, and compact.");
    },
    async time(route) {
      const ping = `ping-${count++}`;
      await (route === "SendMessage" ? say(ping, "sender") : write([ping]));
      if (!arrivals.has(ping)) throw new Error(`${ping} never reached the reader's request.`);
      return arrivals.get(ping) - sentAt;
    },
    async close() {
      await session.close();
      await api.close();
      if (api.rejections.length > 0) throw new Error(api.rejections[0].message);
    },
  };
}

export async function run({ dir, quick, rounds, capMs }) {
  const [many, each] = quick ? [500, 4] : [10_000, 20];
  const routes = ["SendMessage", "a write to the file"];
  const teams = new Map();
  try {
    for (const read of [0, many]) {
      teams.set(read, await openTeam(join(dir, String(read)), capMs));
      await teams.get(read).fill(read);
    }
    const trials = routes.flatMap((route) =>
      [...teams].map(([read, team]) => [`${route}|${read}`, () => team.time(route)]),
    );
    await interleave(3, Object.fromEntries(trials));
    const results = await interleave(rounds * each, Object.fromEntries(trials));
    printTable(
      Object.entries(results).map(([name, { samples, error }]) => {
        if (error) throw error;
        const [route, read] = name.split("|");
        return {
          "sent by": route,
          "already read": read,
          sends: samples.length,
          "ms to the next request": spread(samples, 1),
          [`under ${TARGET_MS} ms`]: median(samples) < TARGET_MS ? "yes" : "no",
        };
      }),
    );
  } finally {
    for (const team of teams.values()) await team.close();
  }
}
