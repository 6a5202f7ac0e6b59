import assert from "node:assert/strict";
import { readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { messageRecord } from "../../../src/kernel/loop/blocks.js";
import type { HostLink } from "../../../src/kernel/loop/link.js";
import { Notebook } from "../../../src/kernel/loop/notebook.js";
import type { Shelved } from "../../../src/kernel/loop/shelf.js";
import { transcriptsIn } from "../../../src/app/loop-setup.js";
import { folder } from "../../support/scratch.js";

describe("a conversation that is kept between runs", () => {
  const frame = { model: "", system: "", tools: [], thinking: false };
  const host = {
    opening: async () => ({ frame, shared: [], own: ["Hello"] }),
    tell() {},
  } as unknown as HostLink;

  async function run(dir: string, texts: string[], shelved?: Shelved) {
    const notebook = await Notebook.open("ada", transcriptsIn(dir), host, shelved);
    for (const text of texts) notebook.write(messageRecord({ id: text, kind: "user", text }));
    await notebook.close();
    return { conversation: notebook.conversation, offset: notebook.offset };
  }

  it("catches up with what another thread has written, and equals one read from the start", async () => {
    const dir = folder();
    const kept = await run(dir, ["One"]);
    await run(dir, ["Elsewhere"]);
    const caughtUp = await run(dir, ["Three"], kept);
    assert.deepEqual([...caughtUp.conversation.delivered], ["One", "Elsewhere", "Three"]);
    const contents = ({ conversation, offset }: Shelved) => ({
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
