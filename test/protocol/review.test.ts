import assert from "node:assert/strict";
import { choiceOfWork } from "../../src/protocol/review.js";
import { emptyTree } from "../../src/protocol/tree.js";

function choice(status, differences = {}) {
  const agent = { agentId: "agent-1", name: "parser", end: { status } };
  const work = {
    agentId: "agent-1",
    files: [{ path: "a.txt" }, { path: "b.txt" }],
    leftOut: [],
    isEarlier: false,
    isAlternative: false,
    ...differences,
  };
  return choiceOfWork({ ...emptyTree, agents: [agent] }, work);
}

describe("the list from which the user picks what to land", () => {
  it("ticks completed work, and not that of an agent that failed", () => {
    assert.deepEqual(choice("completed"), { label: "parser", detail: "2 files, completed", picked: true });
    assert.deepEqual(choice("failed"), { label: "parser", detail: "2 files, failed", picked: false });
  });

  it("counts only the files that would land", () => {
    assert.equal(choice("completed", { leftOut: ["b.txt"] }).detail, "1 file, completed");
  });

  it("does not give earlier work the status of the agent's later run", () => {
    assert.deepEqual(choice("failed", { isEarlier: true }), {
      label: "parser, earlier work",
      detail: "2 files",
      picked: true,
    });
  });

  it("ticks none of several attempts at one task", () => {
    assert.equal(choice("completed", { isAlternative: true }).picked, false);
  });
});
