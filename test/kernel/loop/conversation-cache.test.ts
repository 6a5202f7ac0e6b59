import assert from "node:assert/strict";
import { readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { transcriptsIn } from "../../../src/app/loop-setup.js";
import type { HostLink } from "../../../src/kernel/loop/host-link.js";
import { OpenTranscript, type CachedConversation } from "../../../src/kernel/loop/open-transcript.js";
import { messageRecord } from "../../../src/kernel/loop/transcript.js";
import { folder } from "../../support/scratch.js";

describe("a conversation that is kept between runs", () => {
  const frame = { model: "", system: "", tools: [], thinking: false };
  const host = {
    opening: async () => ({ frame, shared: [], own: ["Hello"] }),
    tell() {},
  } as unknown as HostLink;

  async function run(dir: string, texts: string[], cached?: CachedConversation) {
    const transcript = await OpenTranscript.open("ada", transcriptsIn(dir), host, cached);
    for (const text of texts) transcript.write(messageRecord({ id: text, kind: "user", text }));
    await transcript.close();
    return { conversation: transcript.conversation, offset: transcript.offset };
  }

  it("catches up with what another thread has written, and equals one read from the start", async () => {
    const dir = folder();
    const kept = await run(dir, ["One"]);
    await run(dir, ["Elsewhere"]);
    const caughtUp = await run(dir, ["Three"], kept);
    assert.deepEqual([...caughtUp.conversation.delivered], ["One", "Elsewhere", "Three"]);
    const contents = ({ conversation, offset }: CachedConversation) => ({
      offset,
      ...conversation,
      additions: conversation.added,
    });
    assert.deepEqual(contents(caughtUp), contents(await run(dir, [])));
  });

  it("leaves alone a transcript that has been cut meanwhile", async () => {
    const dir = folder();
    const kept = await run(dir, ["One"]);
    truncateSync(join(dir, "ada.jsonl"), 10);
    await assert.rejects(run(dir, ["Two"], kept), /has become shorter/);
    assert.equal(readFileSync(join(dir, "ada.jsonl")).length, 10);
  });
});
