import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";
import lockfile from "proper-lockfile";
import { FileMailbox, mailSchema, MAX_MAILBOX_BYTES } from "../../../src/features/teams/mailbox.js";
import { launch } from "../../support/cli.js";
import { folder, projectRoot, until } from "../../support/scratch.js";
import { linesIn } from "./support/teams.js";

const mail = (id: string, text = id) => mailSchema.parse({ id, from: "ada", text });

function mailboxWith(content?: string | Buffer) {
  const dir = folder(content === undefined ? {} : { "inboxes/reader.json": content });
  const problems: string[] = [];
  const mailbox = new FileMailbox(dir, "reader", (problem) => problems.push(problem));
  const ids = async () => (await mailbox.read()).map(({ id }) => id);
  return { dir, file: join(dir, "inboxes", "reader.json"), mailbox, problems, ids };
}

describe("a mailbox", () => {
  it("gets every acknowledged message once and in order, from eight processes of which three are killed", async function () {
    this.timeout(180_000);
    const { dir, mailbox, problems } = mailboxWith();
    // Bundled, so that eight processes start quickly.
    const bundle = join(folder(), "mailbox.cjs");
    buildSync({
      entryPoints: [join(projectRoot, "src/features/teams/mailbox.ts")],
      bundle: true,
      platform: "node",
      outfile: bundle,
    });
    // The first dies while it holds the locks, and two more wherever they are.
    const deaths = [["40", "locked"], ["80"], ["120"]];
    const senders = Array.from({ length: 8 }, (_, at) => {
      const args = [
        join(projectRoot, "test/features/teams/support/mail-sender.js"),
        bundle,
        dir,
        `sender${at}`,
        "500",
      ];
      return launch(process.execPath, [...args, ...(deaths[at] ?? [])], { cwd: dir, env: {} });
    });

    const ending = Promise.all(senders.map(({ ended }) => ended));
    let areDone = false;
    void ending.finally(() => (areDone = true));
    const received: { from: string; text: string }[] = [];
    const drain = async () => {
      const isLast = areDone;
      const waiting = await mailbox.read();
      received.push(...waiting);
      await mailbox.archive(new Set(waiting.map(({ id }) => id)));
      return isLast;
    };
    await until(drain, "the last message", 170_000);

    for (const [at, { code, stdout, stderr }] of (await ending).entries()) {
      const acknowledged = stdout.trimEnd().split("\n").length;
      const arrived = received.filter(({ from }) => from === `sender${at}`).map(({ text }) => Number(text));
      assert.deepEqual([code, stderr], [at < 3 ? null : 0, ""]);
      assert.deepEqual(arrived, [...arrived.keys()]);
      assert.ok(at < 3 ? acknowledged <= arrived.length && arrived.length < 500 : arrived.length === 500);
    }
    assert.equal(linesIn(join(dir, "archive", "reader.jsonl")).length, received.length);
    assert.deepEqual(problems, []);
  });

  it("sets a corrupt file aside, whole, and says why", async () => {
    const cases: [string | Buffer, RegExp][] = [
      ['[{"id":"1",', /JSON/],
      ['{"messages":[]}', /expected array/],
      ['[{"id":"1","text":"From nobody"}]', /at \[0\.from\]/],
      ['[{"version":2,"id":"1","from":"a","text":""}]', /at \[0\.version\]/],
      [Buffer.from([0xff, 0xfe, 0]), /JSON/],
      [Buffer.alloc(MAX_MAILBOX_BYTES + 1, " "), /more than 16777216 bytes/],
    ];
    for (const [content, cause] of cases) {
      const { mailbox, problems, ids } = mailboxWith(content);
      await Promise.all([mailbox.append(mail("new")), mailbox.read()]);
      assert.deepEqual([await ids(), problems.length], [["new"], 1]);
      assert.match(problems[0]!, cause);
      assert.ok(readFileSync(/set aside as (.+)\.$/s.exec(problems[0]!)![1]!).equals(Buffer.from(content)));
    }
  });

  it("reads a file as an editor saves it, and keeps fields that it does not know", async () => {
    const { file, mailbox, problems, ids } = mailboxWith(
      '\ufeff[\r\n {"id": "1", "from": "me", "text": "Hi", "color": "red"}\r\n]\r\n',
    );
    await Promise.all([mail("2"), mail("1", "Again"), mail("2")].map((one) => mailbox.append(one)));
    assert.deepEqual([await ids(), problems, await mailboxWith(" \n").ids()], [["1", "2"], [], []]);
    assert.match(readFileSync(file, "utf8"), /"text":"Hi".*"color":"red"/);
  });

  it("refuses a message that would overfill it, and loses nothing", async () => {
    const { file, mailbox, ids } = mailboxWith();
    await mailbox.append(mail("1"));
    await assert.rejects(mailbox.append(mail("2", "x".repeat(MAX_MAILBOX_BYTES))), /is full/);
    await mailbox.append(mail("3"));
    assert.deepEqual([await ids(), statSync(file).mode & 0o777], [["1", "3"], 0o600]);
  });

  it("waits for another program that holds its proper-lockfile lock", async () => {
    const { dir, file, mailbox, ids } = mailboxWith("[]");
    const unlock = await lockfile.lock(file, { update: 1000 });
    const appending = mailbox.append(mail("1"));
    try {
      await until(() => existsSync(join(dir, "locks", "reader")));
      assert.deepEqual(await ids(), []);
    } finally {
      await unlock();
    }
    await appending;
    assert.deepEqual(await ids(), ["1"]);
  });

  it("clears a dead process's locks when it is first read", async () => {
    const dir = folder({ "locks/reader/owner": "torn", "inboxes/reader.json": "[]" });
    const locks = [join(dir, "locks", "reader"), join(dir, "inboxes", "reader.json.lock")] as const;
    mkdirSync(locks[1]);
    utimesSync(locks[1], 0, 0);
    await new FileMailbox(dir, "reader", assert.fail).read();
    assert.deepEqual(locks.map(existsSync), [false, false]);
  });
});
