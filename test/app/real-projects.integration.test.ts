import { testTwoAgents } from "../projects/job.js";
import { needsSandbox } from "../support/sandbox.js";

// `npm run test:projects` has the others.
describe("a real project", () => {
  before(function () {
    needsSandbox(this);
  });
  testTwoAgents("vite");
  testTwoAgents("pnpm");
});
