import assert from "node:assert/strict";
import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { openLog, readLog, rewriteLog } from "../../src/platform/storage/json-lines.js";
import { folder } from "../support/scratch.js";

const format = { format: "test", version: 1 };

describe("a JSON Lines log", () => {
  it("cuts off a torn last line, and can be read while it is written", async () => {
    const file = join(folder(), "log é.jsonl");
    const first = await openLog(file, format);
    first.log.append({ type: "one\r\n" });
    await first.log.close();
    appendFileSync(file, '{"type":"to');

    const { log } = await openLog(file, format);
    log.append({ type: "two" });
    await log.flush(true);
    assert.deepEqual((await readLog(file, format)).records, [{ type: "one\r\n" }, { type: "two" }]);
    await log.close();
  });

  it("is replaced in one step, and the old one is kept", async () => {
    const file = join(folder({ "log.jsonl": "damaged\n" }), "log.jsonl");
    const copy = await rewriteLog(file, format, [{ type: "saved" }]);
    assert.deepEqual((await readLog(file, format)).records, [{ type: "saved" }]);
    assert.equal(readFileSync(copy, "utf8"), "damaged\n");
  });
});
