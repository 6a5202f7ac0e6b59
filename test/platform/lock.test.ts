import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { extname, join } from "node:path";
import { startTimeOf, thisProcess } from "../../src/platform/process/identity.js";
import { clearDeadIn, lock, ownerOf, tryLock } from "../../src/platform/storage/lock.js";
import { folder, projectRoot, writeFiles } from "../support/scratch.js";

describe("a lock across processes", () => {
  it("stays with a live owner, and goes to exactly one of many once that owner is killed", async () => {
    const path = join(folder(), "lock");
    // The Windows tests run this file and that one as bundles.
    const holder = join(import.meta.dirname, `hold-lock${extname(import.meta.filename)}`);
    const child = spawn(process.execPath, [...process.execArgv, holder, path], { cwd: projectRoot });
    try {
      await once(child.stdout, "data");
      assert.equal((await tryLock(path)).owner?.pid, child.pid);
    } finally {
      child.kill("SIGKILL");
    }
    await once(child, "exit");
    assert.equal(await startTimeOf(child.pid!), undefined);
    assert.equal(await ownerOf(path), undefined);

    const attempts = await Promise.all(Array.from({ length: 12 }, () => tryLock(path)));
    assert.equal(attempts.filter(({ release }) => release).length, 1);
    assert.deepEqual(await ownerOf(path), await thisProcess());
  });

  it("is taken from an owner whose pid now belongs to another process, or whose file is torn", async () => {
    const dir = folder();
    writeFiles(dir, { "reused/a": JSON.stringify({ pid: process.pid, startTime: "earlier" }), "torn/a": "" });
    assert.ok((await tryLock(join(dir, "reused"))).release);
    assert.ok((await tryLock(join(dir, "torn"))).release);
  });

  it("is cleared away if its owner is dead, and not if it lives or is about to move in", async () => {
    const staged = `next.lock.${randomUUID()}`;
    const dir = folder({
      "dead.lock/a": JSON.stringify({ pid: process.pid, startTime: "earlier" }),
      [`${staged}/a`]: "",
    });
    await lock(join(dir, "live.lock"));
    await clearDeadIn(dir, /\.lock/);
    assert.deepEqual(readdirSync(dir).sort(), ["live.lock", staged]);
  });

  it("makes others wait until it is released, or until they give up", async () => {
    const path = join(folder(), "deep", "lock");
    const release = await lock(path);
    const stop = new AbortController();
    const [impatient, patient] = [lock(path, stop.signal), lock(path)];
    stop.abort(new Error("Gave up"));
    await assert.rejects(impatient, /Gave up/);
    await release();
    await patient;
    await release();
    assert.ok(await ownerOf(path), "a second release must not free the next owner's lock");
  });
});
