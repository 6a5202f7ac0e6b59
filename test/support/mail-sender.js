// Sends COUNT numbered messages to one mailbox, a few at a time, and prints each number once it is acknowledged.
import { writeSync } from "node:fs";

const [mailboxModule, teamDir, from, count] = process.argv.slice(2);
const { FileMailbox } = await import(mailboxModule);
const mailbox = new FileMailbox(teamDir, "reader", (problem) => console.error(problem));
let next = 0;

async function sendOn() {
  while (next < Number(count)) {
    const text = String(next++);
    await mailbox.append({ id: `${from}-${text}`, from, text });
    writeSync(1, `${text}\n`);
  }
}

await Promise.all(Array.from({ length: 5 }, sendOn));
