import assert from "node:assert/strict";
import { COORDINATOR } from "../../../src/protocol/agent.js";
import { emptyDraft } from "../../../src/protocol/sidebar.js";
import { emptyTree } from "../../../src/protocol/tree.js";
import { initialState, reduce, type Change } from "../../../webview-ui/state.js";

describe("what the sidebar keeps while it is hidden", () => {
  const snapshot = (sessionId: string): Change => ({ type: "snapshot", tree: { ...emptyTree, sessionId } });
  const draft = (text: string) => ({ ...emptyDraft, text });
  const changes: Change[] = [
    snapshot("first"),
    { type: "write", to: COORDINATOR, draft: draft("The next task") },
    { type: "open", page: "agent-1" },
    { type: "write", to: "agent-1", draft: draft("Delete it all") },
  ];
  const { kept } = changes.reduce(reduce, initialState());

  it("is all there in the same session", () => {
    assert.deepEqual(reduce(initialState(kept), snapshot("first")).kept, kept);
  });

  it("does not pass to another session's agent with the same id", () => {
    const { page, drafts } = reduce(initialState(kept), snapshot("second")).kept;
    assert.equal(page, undefined);
    assert.deepEqual(drafts, { [COORDINATOR]: draft("The next task") });
  });
});
