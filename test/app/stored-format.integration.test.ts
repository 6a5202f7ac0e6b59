import assert from "node:assert/strict";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { resumeSession } from "../../src/app/index.js";
import { notificationsIn, resultsOf } from "../support/dispatching.js";
import { folder, projectRoot, until } from "../support/scratch.js";
import { isolatedEnvironment } from "../support/session.js";
import { assertNoRejections, standIn } from "../support/stand-in.js";

// A fixture is what a release wrote. Never change one: add another for each new format version.
describe("a session of format version 1", () => {
  it("opens whole, and finishes: a fork, a compacted agent, a waiting edit and an undelivered notification", async () => {
    const api = await standIn((request) => resultsOf(request) || "Done.");
    const env = isolatedEnvironment(api);
    const cwd = folder({ "a.txt": "old\n" });
    const dir = join(env.SKEIN_HOME, "sessions", "stored");
    cpSync(join(projectRoot, "test/fixtures/session-v1"), dir, { recursive: true });
    const journal = join(dir, "journal.jsonl");
    writeFileSync(
      journal,
      readFileSync(journal, "utf8").replaceAll('"cwd":"/tmp/project"', `"cwd":${JSON.stringify(cwd)}`),
    );

    const session = await resumeSession("stored", { env, allow: ["Edit"] });
    try {
      const { title, status, agents, costUsd } = session.tree;
      assert.deepEqual([title, status, costUsd > 0], ["Renew the file", "suspended", true]);
      assert.deepEqual(agents.map(({ path, end }) => `${path} ${end?.result ?? "live"}`).sort(), [
        "background Surveyed.",
        "foreground live",
        "fork live",
        "root live",
      ]);
      const { entries } = await session.transcript(agents.find(({ path }) => path === "background")!.agentId);
      assert.deepEqual(
        entries.map(({ type }) => type),
        ["message", "call", "result", "compaction", "text"],
      );

      await session.send({ type: "resume" });
      await until(() => session.tree.status === "completed");
      assert.ok(session.tree.agents.every(({ end }) => end?.status === "completed"));
      assert.equal(notificationsIn(api.requests.at(-1)!).length, 2);
      assert.equal(readFileSync(join(cwd, "b.txt"), "utf8"), "new\n");
      // The stand-in checks each stored thinking block against the bytes before it.
      assertNoRejections(api);
    } finally {
      await session.close();
    }
  });
});
