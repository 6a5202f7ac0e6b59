// Sends COUNT numbered messages to one mailbox, a few at a time, and prints each number once it is acknowledged.
// It kills itself after DIE_AFTER of them; with "locked", once it next holds both of the mailbox's locks.
import { existsSync, readdirSync, readFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";

const [mailboxModule, teamDir, from, count, dieAfter, when] = process.argv.slice(2);
const { FileMailbox } = await import(mailboxModule);
const mailbox = new FileMailbox(teamDir, "reader", (problem) => console.error(problem));
let next = 0;

function holdsLocks() {
  try {
    const lock = join(teamDir, "locks", "reader");
    const { pid } = JSON.parse(readFileSync(join(lock, readdirSync(lock)[0]), "utf8"));
    return pid === process.pid && existsSync(join(teamDir, "inboxes", "reader.json.lock"));
  } catch {
    return false;
  }
}

async function die() {
  do await nextTurn();
  while (when === "locked" && !holdsLocks());
  process.kill(process.pid, "SIGKILL");
}

async function sendOn() {
  while (next < Number(count)) {
    const text = String(next++);
    await mailbox.append({ id: `${from}-${text}`, from, text });
    writeSync(1, `${text}\n`);
    if (text === dieAfter) void die();
  }
}

await Promise.all(Array.from({ length: 10 }, sendOn));
