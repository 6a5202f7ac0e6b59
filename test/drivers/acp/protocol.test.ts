import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { delimiter, join } from "node:path";
import { PassThrough } from "node:stream";
import fc from "fast-check";
import { whyForbidden } from "../../../src/drivers/acp/context.js";
import { MessageStream } from "../../../src/drivers/acp/stdio.js";
import { mapCall } from "../../../src/drivers/acp/tool-calls.js";
import { emptyTree, type AgentNode } from "../../../src/protocol/tree.js";
import { folder } from "../../support/scratch.js";
import { agentFile, setupOf } from "../../support/setup.js";

describe("an external agent's tool call", () => {
  const accessesOf = (call: object, titleIsCommand?: boolean) =>
    mapCall({ toolCallId: "1", ...call }, "/work", titleIsCommand).accesses.map((access) =>
      Object.values(access).slice(0, 2).join(" "),
    );

  it("is a command, however the agent writes it", () => {
    const command = (rawInput: object) => accessesOf({ kind: "execute", title: "Run", rawInput });
    assert.deepEqual(command({ command: "rm -r a" }), ["shell rm -r a"]);
    assert.deepEqual(command({ command: ["/bin/bash", "-lc", "rm -r a"], cwd: "/work" }), ["shell rm -r a"]);
    assert.deepEqual(command({ command: ["rm", "a b; c"] }), ["shell rm 'a b; c'"]);
    assert.deepEqual(command({ cmd: "ls", workdir: "../other" }), ["shell cd '/other' && ls"]);
  });

  it("is not allowed on its title alone, unless the agent is known to put the command there", () => {
    assert.deepEqual(accessesOf({ kind: "execute", title: "ls" }), ["unknown ls", "shell ls"]);
    assert.deepEqual(accessesOf({ kind: "execute", title: "ls" }, true), ["shell ls"]);
  });

  it("writes every file that it names anywhere", () => {
    const call = {
      kind: "move",
      rawInput: { filePath: "a" },
      locations: [{ path: "/work/a" }, { path: "../b" }],
      content: [{ type: "diff", path: "/work/c", newText: "" }],
    };
    assert.deepEqual(accessesOf(call), ["write /work/a", "write /b", "write /work/c"]);
  });

  it("always needs some permission, whatever its input holds", () => {
    const kinds = [
      "read",
      "edit",
      "delete",
      "move",
      "search",
      "execute",
      "think",
      "fetch",
      "switch_mode",
      "other",
      undefined,
    ];
    const input = fc.dictionary(
      fc.constantFrom("command", "cmd", "cwd", "path", "pattern", "url", "query"),
      fc.jsonValue(),
    );
    const call = fc.record({
      kind: fc.constantFrom(...kinds),
      title: fc.option(fc.string()),
      rawInput: fc.oneof(input, fc.jsonValue()),
    });
    fc.assert(
      fc.property(call, (given) => accessesOf(given).length > 0),
      { seed: 20, numRuns: 300 },
    );
  });
});

describe("an external agent's output", () => {
  it("gives the same messages wherever it is cut, with stray lines and either line ending", async () => {
    const line = fc.oneof(
      fc.string({ unit: "grapheme" }).map((text) => ({ jsonrpc: "2.0", method: "m", params: { text } })),
      fc.constantFrom("", "A banner", '{"level":"info"}', '{"jsonrpc":', "[1]"),
    );
    const property = fc.asyncProperty(
      fc.array(line),
      fc.constantFrom("\n", "\r\n"),
      fc.integer({ min: 1, max: 40 }),
      async (lines, end, size) => {
        const stdout = new PassThrough();
        const { readable } = new MessageStream(new PassThrough(), stdout, () => undefined);
        const bytes = Buffer.from(
          `\uFEFF${lines.map((one) => (typeof one === "string" ? one : JSON.stringify(one)) + end).join("")}`,
        );
        for (let at = 0; at < bytes.length; at += size) stdout.write(bytes.subarray(at, at + size));
        stdout.end();
        const messages = [];
        for await (const message of readable) messages.push(message);
        assert.deepEqual(
          messages,
          lines.filter((one) => typeof one !== "string"),
        );
      },
    );
    await fc.assert(property, { seed: 20, numRuns: 60 });
  });
});

describe("the types of external agents", () => {
  const installed = (...names: string[]) => {
    const dir = folder(Object.fromEntries(names.map((name) => [name, "#!/bin/sh\n"])));
    for (const name of names) chmodSync(join(dir, name), 0o755);
    return { PATH: [dir, folder()].join(delimiter) };
  };

  it("include the known agents on the PATH, unless an agent file has the name", async () => {
    const { definitions } = await setupOf(agentFile("gemini"), { env: installed("opencode", "gemini") });
    assert.deepEqual(
      definitions.map(({ name, source, program }) => [name, source, program?.args]),
      [
        ["gemini", "project", undefined],
        ["opencode", "external", ["acp"]],
      ],
    );
  });

  it("know an agent that npx starts, and take a project's entry only with trust", async () => {
    const mine = { command: "npx", args: ["-y", "opencode-ai@latest", "acp"] };
    const files = { ".skein/settings.json": { externalAgents: { mine } } };
    const [definition] = (await setupOf(files, { env: installed(), trust: true })).definitions;
    assert.match(definition!.program!.env.OPENCODE_PERMISSION!, /"bash":"ask"/);
    const untrusted = await setupOf(files, { env: installed() });
    assert.deepEqual([untrusted.definitions, untrusted.withheld.length], [[], 1]);
  });

  it("cannot be dispatched anywhere below a read-only agent", () => {
    const agent = (agentId: string, parentId: string | null, readOnly = false) =>
      ({ agentId, parentId, readOnly }) as AgentNode;
    const tree = {
      ...emptyTree,
      agents: [agent("top", null), agent("reader", "top", true), agent("below", "reader")],
    };
    assert.match(whyForbidden(tree, "below", "other")!, /read-only/);
    assert.equal(whyForbidden(tree, "top", "other"), undefined);
  });
});
