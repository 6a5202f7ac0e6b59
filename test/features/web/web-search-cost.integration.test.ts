import assert from "node:assert/strict";
import { worstCase } from "../../../src/kernel/budget/prices.js";
import { defaultSettings } from "../../../src/kernel/setup/settings.js";
import { resultsOf } from "../../support/dispatching.js";
import { recordings } from "../../support/recordings.js";
import { Story } from "../../support/session.js";
import { blocks, calls, closeEarly, recorded, say, type Request } from "../../support/stand-in.js";

const limitOf = ({ body }: Request): number => (body.tools![0] as any).max_uses;
const searchOnce = (n: number) => [
  blocks({ type: "server_tool_use", id: `srvtoolu_${n}`, name: "web_search", input: { query: "yarn" } }),
  blocks({ type: "web_search_tool_result", tool_use_id: `srvtoolu_${n}`, content: [] } as any),
];
const useEverySearch = (request: Request) => [
  ...Array.from({ length: limitOf(request) }, (_, n) => searchOnce(n)).flat(),
  say("Found."),
];
const searching = (count: number, search: (request: Request) => any) => (request: Request) => {
  if (request.tools.includes("web_search")) return search(request);
  const queries = Array.from({ length: count }, (_, n) => ({ query: `yarn ${n}` }));
  return request.turns === 0 ? calls("WebSearch", queries) : resultsOf(request);
};

describe("the cost of web searches", () => {
  it("stays under the cap when many run at once, and the last ones make fewer searches", async () => {
    const story = await Story.run("Begin", searching(8, useEverySearch), {
      allow: ["WebSearch"],
      settings: { model: "haiku", maxCostUsd: 0.2 },
    });
    assert.equal(story.end.status, "paused");
    assert.ok(story.api.billed > 0.15 && story.api.billed <= 0.2, `billed $${story.api.billed}`);
    const limits = story.api.requests.slice(1).map(limitOf);
    assert.ok(limits[0] === 5 && limits.at(-1)! < 5, limits.join());
  });

  it("stays reserved when the reply breaks off before the searches are reported", async () => {
    const breaksOnce = (request: Request) =>
      request.attempt === 1 ? [say("Half of this is lost."), closeEarly()] : useEverySearch(request);
    const story = await Story.run("Begin", searching(1, breaksOnce), { allow: ["WebSearch"] });
    const [started, ended] = [story.all("request.started")[1]!, story.all("request.ended")[1]!];
    assert.deepEqual([ended.estimated, ended.costUsd], [true, started.reserved.costUsd]);
  });

  it("is covered by its reservation in a recording of the real service", async function () {
    const search = recordings(this).find(({ name }) => name.includes("web_search"))!;
    const story = await Story.run(
      "Begin",
      searching(1, () => recorded(search.stream!)),
      { allow: ["WebSearch"] },
    );
    const { usage, costUsd } = story.all("request.ended")[1]!;
    const most = worstCase(story.tree.model, 0, usage!.outputTokens, defaultSettings, usage!.webSearches);
    assert.ok(usage!.inputTokens > 20_000 && costUsd <= most.costUsd, `$${costUsd} of $${most.costUsd}`);
  });
});
