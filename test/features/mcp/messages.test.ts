import assert from "node:assert/strict";
import type { Connection } from "../../../src/features/mcp/connection.js";
import { withPrompt } from "../../../src/features/mcp/prompts.js";
import { withMentionedResources } from "../../../src/features/mcp/resources.js";
import { withContent } from "../../../src/features/mcp/result.js";

const message = (text: string) => ({ id: "1", kind: "user" as const, text });

/** A connection that notes what it is asked for. */
function connection(name: string, asked: unknown[]) {
  const client = {
    readResource: (uri: string) => (asked.push([name, uri]), { contents: [] }),
    getPrompt: (_name: string, input: object) => (asked.push(input), { messages: [] }),
  };
  const prompts = [{ name: "review", arguments: [{ name: "title" }, { name: "code" }] }];
  const ask = async (request) => request(client);
  return { server: { name }, prompts, ready: async () => client, ask } as unknown as Connection;
}

describe("what a user's message takes from MCP servers", () => {
  it("gives a prompt's last argument the rest of the message as it was typed", async () => {
    const code = `if (a) {\n  say("hi", 'you');\n}`;
    const cases: [string, object][] = [
      [`"Two words" ${code}`, { title: "Two words", code }],
      ['one "in quotes"\n', { title: "one", code: "in quotes" }],
      ['one "a" or "b"', { title: "one", code: '"a" or "b"' }],
      ['"" only', { code: "only" }],
      ["", {}],
    ];
    for (const [text, input] of cases) {
      const asked: unknown[] = [];
      await withPrompt(message(`/mcp__db__review ${text}`), [connection("db", asked)]);
      assert.deepEqual(asked, [input]);
    }
  });

  it("finds each mentioned resource once, in brackets too, and with any kind of URI", async () => {
    const asked: unknown[] = [];
    const text = `See (@db:issue://1), "@db:urn:isbn:42" and @db:issue://1 or @plugin:a:wiki:page://Go_(game).
      Not me@db:issue://2, @other:issue://3, @db:12 or @db: this.`;
    await withMentionedResources(message(text), [
      connection("db", asked),
      connection("plugin:a:wiki", asked),
    ]);
    assert.deepEqual(asked, [
      ["db", "issue://1"],
      ["db", "urn:isbn:42"],
      ["plugin:a:wiki", "page://Go_(game)"],
    ]);
  });

  it("does not tell the model of a PDF that the message cannot hold", () => {
    const blob = Buffer.from("%PDF-1.4\n%%EOF\n").toString("base64");
    const resource = { uri: "docs://a", mimeType: "application/pdf", blob };
    const { context } = withContent(message("Read"), "Heading", [{ type: "resource", resource }]);
    assert.deepEqual(context, ["Heading\n\n[docs://a]\n[Content that cannot be shown: application/pdf]"]);
  });
});
