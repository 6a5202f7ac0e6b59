import assert from "node:assert/strict";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { listSessions, readEvents, repairSession } from "../../src/app/index.js";
import { foldTree } from "../../src/protocol/fold.js";
import { emptyTree } from "../../src/protocol/tree.js";
import { user } from "../support/cli.js";
import { spawn } from "../support/dispatching.js";
import { folder } from "../support/scratch.js";
import { Story } from "../support/session.js";
import { byPrompt, call, calls, say } from "../support/stand-in.js";

const todo = call("TodoWrite", { todos: [] });
const script = byPrompt({
  Begin: [calls("Agent", [spawn("Dig 1"), spawn("Dig 2")]), "Done."],
  Dig: [[say("word ".repeat(500)), todo], todo, "Dug."],
  More: [call("Agent", spawn("Dig 3")), "Done again."],
});

describe("a damaged session", () => {
  let story: Story;
  let billed: number;
  let lines: string[];
  before(async () => {
    story = await Story.run("Begin", script);
    await story.session.send({ type: "setCap", maxCostUsd: 3 });
    await story.session.close();
    ({ billed } = story.api);
    lines = readFileSync(join(dirIn(story.options.env!.SKEIN_HOME!), "journal.jsonl"), "utf8").split(
      /(?<=\n)/,
    );
  });
  const dirIn = (home: string) => join(home, "sessions", story.session.id);

  /** A copy of the session with another journal. */
  function copyWith(journal: string[], SKEIN_HOME = folder()) {
    cpSync(story.options.env!.SKEIN_HOME!, SKEIN_HOME, { recursive: true });
    const file = join(dirIn(SKEIN_HOME), "journal.jsonl");
    writeFileSync(file, journal.join(""));
    return { file, id: story.session.id, env: { ...story.options.env, SKEIN_HOME } };
  }

  it("is refused if a figure of the cap is negative or no number", async () => {
    for (const [field, value] of [
      ["costUsd", "-5"],
      ["costUsd", '"0.01"'],
      ["costUsd", "null"],
      ["costUsd", "1e999"],
      ["unpricedTokens", "-1"],
      ["maxCostUsd", '"ten"'],
    ]) {
      for (const type of field === "maxCostUsd"
        ? ["session.started", "session.changed"]
        : ["request.started", "request.ended"]) {
        const at = lines.findIndex((line) => line.includes(`"type":"${type}"`));
        const changed = lines[at]!.replace(new RegExp(`"${field}":[^,}]+`), `"${field}":${value}`);
        const { id, env } = copyWith(lines.with(at, changed));
        await assert.rejects(
          readEvents(id, { env }),
          new RegExp(`damaged at byte.*skein sessions repair ${id}`),
        );
      }
    }
  });

  it("counts all that was billed after a repair, whichever lines were damaged or cut off", async () => {
    const first = lines.findIndex((line) => line.includes("agent.created")) + 1;
    const line = fc.integer({ min: first, max: lines.length - 1 });
    await fc.assert(
      fc.asyncProperty(
        fc.array(line, { minLength: 1, maxLength: 20 }),
        fc.option(line, { freq: 2 }),
        async (lost, cut) => {
          const journal = lines
            .map((one, at) => (lost.includes(at) ? "\0\0\0\n" : one))
            .slice(0, cut ?? undefined);
          const { id, env } = copyWith(journal);
          const { costUsd, estimatedUsd } = await repairSession(id, { env });
          assert.ok(
            costUsd >= billed - 1e-9 && costUsd - estimatedUsd <= billed + 1e-9,
            `${costUsd} for ${billed}`,
          );
          assert.equal((await readEvents(id, { env })).reduce(foldTree, emptyTree).agents.length, 3);
          assert.deepEqual((await repairSession(id, { env })).copies, [], "a second repair finds nothing");
        },
      ),
      { seed: 5, numRuns: 30 },
    );
  });

  it("is listed in its folder, repaired by the command, and goes on under the cap that was lowered", async () => {
    const me = user(story.api, story.cwd);
    const hit = /"type":"(session.changed|agent.created","agentId":"agent-1)"/;
    const journal = lines.map((line) => (hit.test(line) ? line.slice(1) : line));
    const { id, env } = copyWith(journal, me.env.SKEIN_HOME);
    assert.match((await listSessions({ env, cwd: story.cwd }))[0]!.problem!, /damaged/);

    const repaired = await me.skein("sessions", "repair", id);
    assert.match(repaired.stdout, /its cap is \$3\.00[^]*cannot go on: agent-1/, repaired.stderr);
    assert.equal(readFileSync(/as it was: (.*)/.exec(repaired.stdout)![1]!, "utf8"), journal.join(""));
    const { json } = await me.skein("resume", id, "More", "--json");
    assert.deepEqual([json[0].maxCostUsd, json.at(-1).result], [3, "Done again."]);
    assert.equal(json.find(({ type }) => type === "agent.created").agentId, "agent-3");
    assert.ok(Math.abs(json.at(-1).costUsd - story.api.billed) < 1e-9);
  });

  it("has a damaged transcript cut off where the damage starts", async () => {
    const { id, env } = copyWith(lines);
    const file = join(dirIn(env.SKEIN_HOME), "agent-1.jsonl");
    const records = readFileSync(file, "utf8").split(/(?<=\n)/);
    writeFileSync(file, records.with(4, "?\n").join(""));
    assert.equal((await repairSession(id, { env })).copies.length, 1);
    assert.equal(readFileSync(file, "utf8"), records.slice(0, 4).join(""));
  });
});
