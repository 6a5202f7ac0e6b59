import assert from "node:assert/strict";
import { foldTree } from "../../../src/protocol/fold.js";
import type { Entry } from "../../../src/protocol/transcript.js";
import { emptyTree } from "../../../src/protocol/tree.js";
import { Feed } from "../../../src/frontends/vscode/sidebar/feed.js";
import { initialState, reduce } from "../../../webview-ui/state.js";
import { until } from "../../support/scratch.js";

/** A feed with the sidebar's own state at its other end. */
function connect() {
  const transcripts: Record<string, Entry[]> = { coordinator: [], worker: [] };
  const session: any = {
    tree: emptyTree,
    transcript: async (agentId: string, from = 0) => ({
      entries: transcripts[agentId].slice(from),
      next: transcripts[agentId].length,
    }),
  };
  const screen = { state: initialState(), messages: [] as unknown[] };
  const feed = new Feed(
    session,
    (message) => {
      screen.messages.push(message);
      screen.state = reduce(screen.state, message);
    },
    assert.ifError,
  );
  const record = (body: object) => {
    const event: any = { ...body, time: new Date(0).toISOString() };
    session.tree = foldTree(session.tree, event);
    feed.record(event);
  };
  const stream = (agentId: string, text: string) =>
    feed.stream({ type: "stream", agentId, kind: "text", text });
  const write = (agentId: string, entries: Entry[]) => {
    transcripts[agentId].push(...entries);
    feed.stream({ type: "transcript.grew", agentId });
  };
  for (const agentId of Object.keys(transcripts)) record({ type: "agent.created", agentId, brief: "" });
  return { feed, session, screen, transcripts, record, stream, write };
}

describe("the feed to the sidebar", () => {
  it("gives a webview that comes back the session's tree, with no event twice", async () => {
    const { feed, session, screen, record } = connect();
    const notice = (text: string) => record({ type: "notice", level: "info", text });
    feed.attach();
    notice("queued for a webview that then goes");
    feed.detach();
    notice("while hidden");
    feed.attach();
    notice("afterwards");
    await until(() => screen.state.tree?.notices.at(-1)?.text === "afterwards");
    assert.deepEqual(screen.state.tree, session.tree);
  });

  it("streams only the agent on screen, and another's reply from its start once it is watched", async () => {
    const { feed, screen, stream } = connect();
    feed.attach();
    stream("worker", "unseen ");
    stream("coordinator", "seen");
    await until(() => screen.state.conversation?.streamed.text === "seen");
    assert.doesNotMatch(JSON.stringify(screen.messages), /unseen/);
    feed.watch("worker");
    stream("worker", "until now");
    await until(() => screen.state.conversation?.streamed.text === "unseen until now");
  });

  it("drops the text of an attempt that is retried, and swaps a finished reply for its entry", async () => {
    const { feed, screen, record, stream, write } = connect();
    feed.attach();
    stream("coordinator", "cut o");
    record({ type: "request.started", agentId: "coordinator", attemptId: "2" });
    stream("coordinator", "whole");
    await until(() => screen.state.conversation?.streamed.text === "whole");
    const entries = Array.from({ length: 1200 }, (_, index): Entry => ({
      type: "text",
      text: String(index),
    }));
    write("coordinator", entries);
    await until(() => screen.state.conversation?.streamed.text === "");
    assert.deepEqual(screen.state.conversation?.entries, entries);
  });

  it("shows a reply once when it ends while the transcript is being read", async () => {
    const { feed, session, screen, stream, write } = connect();
    const read = session.transcript;
    session.transcript = (...args: unknown[]) => {
      session.transcript = read;
      write("coordinator", [{ type: "text", text: "Said once" }]);
      return read(...args);
    };
    feed.attach();
    stream("coordinator", "Said once");
    await until(() => screen.state.conversation?.entries.length === 1);
    assert.equal(JSON.stringify(screen.messages).match(/Said once/g)?.length, 1);
  });

  it("shows a reply once when it is on disk before its last text and its end are heard of", async () => {
    const { feed, screen, transcripts, stream, write } = connect();
    feed.attach();
    stream("coordinator", "Said ");
    transcripts.coordinator.push(
      { type: "text", text: "Said once" },
      { type: "call", callId: "1", tool: "Read", input: {} },
    );
    await until(() => screen.state.conversation?.entries.length === 2);
    assert.equal(screen.state.conversation?.streamed.text, "");

    const count = screen.messages.length;
    stream("coordinator", "once");
    await until(() => screen.messages.length > count);
    assert.equal(screen.state.conversation?.streamed.text, "");

    write("coordinator", [{ type: "result", callId: "1", text: "", isError: false }]);
    stream("coordinator", "Said once");
    await until(() => screen.state.conversation?.entries.length === 3);
    assert.equal(screen.state.conversation?.streamed.text, "Said once", "a new reply may repeat the last");
  });
});
