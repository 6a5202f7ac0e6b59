import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { deferred } from "../../../src/platform/async.js";
import { inBackground } from "../../support/dispatching.js";
import { until } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { byPrompt, call, calls, type Request } from "../../support/stand-in.js";
import { createTeam, teammate } from "./support/teams.js";

const [OLD, NEW] = ["sk-ant-old-0123456789", "sk-ant-new-9876543210"];
const keyOf = ({ headers }: Request) => headers.authorization?.replace("Bearer ", "") ?? headers["x-api-key"];
const todo = call("TodoWrite", { todos: [] });
const storedIn = (dir: string) =>
  readdirSync(dir, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.parentPath, entry.name), "utf8"))
    .join("\n");

describe("a key", () => {
  it("is used from the next request on, by the coordinator, a worker and a pane", async () => {
    const changed = deferred();
    const waits = async () => (await changed.promise, todo);
    const story = await Story.open(
      byPrompt({
        Begin: [
          [createTeam, calls("Agent", [teammate("ada", "Dig in a pane"), inBackground("Dig here")])],
          waits,
          "Done.",
        ],
        Dig: [waits, "Dug."],
      }),
      { apiKey: OLD, settings: { teammateBackend: "tmux" } },
    );
    await story.say("Begin");
    await until(() => story.api.requests.length === 4);
    await assert.rejects(story.session.send({ type: "setApiKey", apiKey: "two\nlines" }), /line break/);
    await story.finish(() => story.session.send({ type: "setApiKey", apiKey: NEW }).then(changed.resolve));
    const later = story.api.requests.slice(4);
    assert.deepEqual([...new Set(later.map(keyOf))], [NEW]);
    assert.equal(new Set(later.map(({ firstText }) => firstText)).size, 3);
    assert.ok(!storedIn(story.options.env!.SKEIN_HOME!).includes(NEW));
  });
});
