import { needsSandbox } from "../support/sandbox.js";
import { testTwoAgents } from "./job.js";
import { RECIPES, type ProjectName } from "./recipes.js";

describe("a real project", () => {
  before(function () {
    needsSandbox(this);
  });
  for (const name of Object.keys(RECIPES)) testTwoAgents(name as ProjectName);
});
