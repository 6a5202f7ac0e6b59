import assert from "node:assert/strict";
import { join } from "node:path";
import { freeze } from "../../../scripts/soak.js";
import type * as Soak from "../../soak/main.js";
import { CI_SEEDS, formsTeam } from "../../soak/plan.js";
import { folder, projectRoot } from "../../support/scratch.js";

describe("the soak", () => {
  it("passes the seeds that form a team", async function () {
    if (process.platform !== "linux") return this.skip();
    this.timeout(600_000);
    const seeds = CI_SEEDS.filter(formsTeam);
    assert.notDeepEqual(seeds, []);
    const frozen: typeof Soak = await freeze(folder(), join(projectRoot, "dist"));
    const printed: string[] = [];
    assert.deepEqual(await frozen.soak(seeds, 3, (text) => printed.push(text)), [], printed.join("\n"));
  });
});
